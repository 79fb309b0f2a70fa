//! The bearer tokens, and what each may do.

use anyhow::Result;
use subtle::ConstantTimeEq;

use crate::error::bad_input;
use crate::secret;

pub const TOKEN_VARIABLE: &str = "CHAINTAP_API_TOKEN";
const READ_TOKEN_VARIABLE: &str = "CHAINTAP_API_READ_TOKEN";
/// A text with a shorter part is one token that has a space or a comma in it. Such a part alone could be guessed.
const SHORTEST_OF_SEVERAL: usize = 8;

/// What the holder of a token may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    Read,
    Write,
}

/// There may be none.
pub struct Tokens(Vec<(String, Right)>);

impl Tokens {
    /// From the environment, or from the files that it names.
    pub fn read() -> Result<Self> {
        let [writing, reading] = [TOKEN_VARIABLE, READ_TOKEN_VARIABLE].map(secret::variable);
        Self::parse(&writing?.unwrap_or_default(), &reading?.unwrap_or_default())
    }

    fn parse(writing: &str, reading: &str) -> Result<Self> {
        let (writing, reading) = (tokens_in(writing, TOKEN_VARIABLE)?, tokens_in(reading, READ_TOKEN_VARIABLE)?);
        if reading.iter().any(|token| writing.contains(token)) {
            return Err(bad_input!(
                "{READ_TOKEN_VARIABLE} has a token of {TOKEN_VARIABLE}, which could then write too"
            ));
        }
        let with = |right| move |token: &str| (token.to_owned(), right);
        Ok(Self(
            writing.into_iter().map(with(Right::Write)).chain(reading.into_iter().map(with(Right::Read))).collect(),
        ))
    }

    /// Whether the API is without one.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `None` if it is none of them.
    pub fn right_of(&self, given: &[u8]) -> Option<Right> {
        self.0.iter().find(|(token, _)| token.as_bytes().ct_eq(given).into()).map(|(_, right)| *right)
    }
}

/// Each line is a token. So is each of its parts, if all are long enough.
fn tokens_in<'a>(text: &'a str, variable: &str) -> Result<Vec<&'a str>> {
    let (mut tokens, lines) = (Vec::new(), text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()));
    let has_several = lines.clone().count() > 1;
    for line in lines {
        // A comment would be a token that is easily guessed, and a token that is commented out would still work.
        if line.starts_with("# ") || (has_several && line.starts_with('#')) {
            return Err(bad_input!("{variable} has a line that starts with #; it takes tokens only, and no comments"));
        }
        let parts: Vec<_> = line.split([' ', '\t', ',']).filter(|part| !part.is_empty() && *part != line).collect();
        tokens.push(line);
        if parts.iter().all(|part| part.len() >= SHORTEST_OF_SEVERAL) {
            tokens.extend(parts);
        } else {
            tracing::warn!(
                "{variable} has a space or a comma within one token; to be several, each needs {SHORTEST_OF_SEVERAL} \
                 characters or a line of its own"
            );
        }
    }
    Ok(tokens)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn several_are_told_apart_but_a_phrase_is_never_opened_by_one_of_its_words() {
        for (text, valid, invalid) in [
            ("old-token new-token", vec!["old-token", "new-token", "old-token new-token"], vec!["old", ""]),
            ("old-token, new-token,", vec!["old-token", "new-token"], vec!["old-token,", ""]),
            ("a\r\n\r\n b\n", vec!["a", "b"], vec![""]),
            ("open sesame-street", vec!["open sesame-street"], vec!["open", "sesame-street"]),
        ] {
            let tokens = Tokens::parse(text, "reader").unwrap();
            assert!(valid.iter().all(|token| tokens.right_of(token.as_bytes()) == Some(Right::Write)), "{text}");
            assert!(invalid.iter().all(|token| tokens.right_of(token.as_bytes()).is_none()), "{text}");
            assert_eq!(tokens.right_of(b"reader"), Some(Right::Read));
        }
        for (writing, reading) in [("old-token new-token", "new-token"), ("#old\nnew", ""), ("", "# none yet")] {
            assert!(Tokens::parse(writing, reading).is_err(), "{writing} {reading}");
        }
    }
}
