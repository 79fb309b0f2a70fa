//! Makes text from outside safe to log and to store: no secrets, no control characters, no great length.

use percent_encoding::percent_decode_str;
use url::Url;

const LONGEST_EXCERPT: usize = 400;
/// Shorter parts of a path or a query, such as `v3`, are no keys, and masking them would garble messages.
const SHORTEST_KEY: usize = 6;
pub const BEFORE_SECRETS: [&str; 2] = ["://", "password="];

/// The parts of a URL and its headers that a server might echo in an error.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Takes the password, and each part of the path, query, user and host that is long enough to be a key.
    pub fn of(url: &Url) -> Self {
        let mut secrets = Self::default();
        let query = url.query().unwrap_or_default().split('&');
        let values = query.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        let host_keys = url.host_str().unwrap_or_default().split('.').filter(|label| is_key_like(label));
        let parts = url.path().split('/').chain(values).chain(host_keys).chain([url.username()]);
        for part in parts.filter(|part| part.len() >= SHORTEST_KEY).chain(url.password()) {
            secrets.add(part);
            secrets.add(&percent_decode_str(part).decode_utf8_lossy());
        }
        secrets
    }

    /// One of under three bytes is ignored, since masking it would garble every message.
    pub fn add(&mut self, secret: &str) {
        if secret.len() >= 3 {
            self.0.push(secret.to_owned());
            self.0.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        }
    }

    /// Masks each secret, the longest first, and only then cuts the text to an [`excerpt`].
    pub fn scrub(&self, text: &str) -> String {
        excerpt(&self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***")))
    }
}

fn is_key_like(label: &str) -> bool {
    label.len() >= 20 && label.bytes().any(|byte| byte.is_ascii_digit())
}

/// The host and port of a URL, which is all of it that may be shown.
pub fn host_of(url: &Url) -> String {
    let labels = url.host_str().unwrap_or_default().split('.');
    let host = labels.map(|label| if is_key_like(label) { "***" } else { label }).collect::<Vec<_>>().join(".");
    url.port().map_or(host.clone(), |port| format!("{host}:{port}"))
}

/// Masks whatever follows a scheme or `password=`, for messages of libraries that quote their input.
pub fn without_urls(text: &str) -> String {
    let mask = |word: &str| match BEFORE_SECRETS.iter().find_map(|mark| Some(word.find(mark)? + mark.len())) {
        Some(end) => format!("{}…{}", &word[..end], &word[word.trim_end().len()..]),
        None => word.to_owned(),
    };
    text.split_inclusive(char::is_whitespace).map(mask).collect()
}

/// A parser quotes a text of the wrong type, as in `invalid type: string "…", expected u64`.
pub fn without_values(message: &str) -> String {
    let parts = message.split_once("string \"").and_then(|(before, rest)| Some((before, rest.rsplit_once('"')?.1)));
    excerpt(&without_urls(&parts.map_or(message.to_owned(), |(before, after)| format!("{before}a text{after}"))))
}

/// One line of bounded length.
pub fn excerpt(text: &str) -> String {
    cut(text, LONGEST_EXCERPT)
}

/// The same, with room for advice that spells out several descriptors.
pub fn long_excerpt(text: &str) -> String {
    cut(text, 2 * LONGEST_EXCERPT)
}

fn cut(text: &str, length: usize) -> String {
    let mut line = printable(&text.chars().take(length).collect::<String>());
    if text.chars().nth(length).is_some() {
        line.push('…');
    }
    line
}

fn printable(text: &str) -> String {
    text.trim().replace(char::is_control, " ")
}

/// An error and its causes, on one line.
pub fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut causes: Vec<_> = anyhow::Chain::new(error).map(ToString::to_string).collect();
    causes.dedup();
    causes.join(": ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_of_a_url_that_can_hold_a_key_is_masked() {
        let url = Url::parse("https://tenant7:p%40ss@a1b2c3d4e5f6a7b8c9d0e1.node.example/v3/PATHKEY1?token=QUERYKEY");
        let url = url.unwrap();
        let echoed = "tenant7 p@ss p%40ss a1b2c3d4e5f6a7b8c9d0e1 /v3/PATHKEY1 QUERYKEY\n\u{1b}[2J";
        assert_eq!(Secrets::of(&url).scrub(echoed), "*** *** *** *** /v3/*** ***  [2J");
        assert_eq!(host_of(&url), "***.node.example");
    }

    #[test]
    fn a_key_is_masked_before_the_text_is_cut() {
        let secrets = Secrets::of(&Url::parse("http://node/SECRETSECRET").unwrap());
        let filler = "x".repeat(LONGEST_EXCERPT - 6);
        assert_eq!(secrets.scrub(&format!("{filler}SECRETSECRET")), format!("{filler}***"));
    }

    #[test]
    fn quoted_urls_lose_all_but_their_scheme() {
        assert_eq!(without_urls("bad 'https://u:p@h/key' here\nok"), "bad 'https://… here\nok");
    }
}
