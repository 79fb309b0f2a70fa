//! Walks through a reply value by value. A general parser looks at every string, which takes most of the time that a
//! block may cost. This asks no more of what it passes over than that strings and brackets are closed.

use std::borrow::Cow;

use memchr::{memchr, memchr_iter, memchr2, memchr3};
use serde::Deserialize;
use wide::u8x32;

use super::malformed;
use crate::pool::Fault;

/// What is left of a reply. Each method takes one value.
pub struct Json<'a>(&'a [u8]);

#[cold]
fn expected(what: &str) -> Fault {
    malformed(format_args!("its JSON lacks {what}"))
}

/// The place of the first quote or backslash. Most strings are so short that a call of the library would double their cost.
#[inline(always)]
fn next_mark(text: &[u8]) -> Option<usize> {
    const LONGEST_HASH: usize = 96;
    let Some((start, rest)) = text.split_first_chunk::<LONGEST_HASH>() else { return memchr2(b'"', b'\\', text) };
    for (number, bytes) in start.as_chunks().0.iter().enumerate() {
        let bytes = u8x32::from_array(*bytes);
        let marks = (bytes.simd_eq(u8x32::splat(b'"')) | bytes.simd_eq(u8x32::splat(b'\\'))).to_bitmask();
        if marks != 0 {
            return Some(32 * number + marks.trailing_zeros() as usize);
        }
    }
    Some(LONGEST_HASH + memchr2(b'"', b'\\', rest)?)
}

impl<'a> Json<'a> {
    pub fn new(reply: &'a [u8]) -> Self {
        Self(reply)
    }

    /// Takes any white space, and then this text if it comes next.
    #[inline(always)]
    pub fn takes(&mut self, text: &[u8]) -> bool {
        // Few nodes send any white space.
        let Some(rest) = self.0.strip_prefix(text).or_else(|| self.0.trim_ascii_start().strip_prefix(text)) else {
            return false;
        };
        self.0 = rest;
        true
    }

    #[inline(always)]
    fn expect(&mut self, mark: &str) -> Result<(), Fault> {
        if self.takes(mark.as_bytes()) { Ok(()) } else { Err(expected(mark)) }
    }

    #[inline]
    fn between(
        &mut self,
        [opening, closing]: [&str; 2],
        mut read: impl FnMut(&mut Self) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.expect(opening)?;
        if self.takes(closing.as_bytes()) {
            return Ok(());
        }
        loop {
            read(self)?;
            if !self.takes(b",") {
                return self.expect(closing);
            }
        }
    }

    /// `read` must take one item each time.
    #[inline]
    pub fn array(&mut self, read: impl FnMut(&mut Self) -> Result<(), Fault>) -> Result<(), Fault> {
        self.between(["[", "]"], read)
    }

    /// `read` is given each field's name, and must take its value.
    #[inline]
    pub fn object(&mut self, mut read: impl FnMut(&mut Self, &[u8]) -> Result<(), Fault>) -> Result<(), Fault> {
        self.between(["{", "}"], |json| {
            let name = json.word()?;
            json.expect(":")?;
            read(json, name)
        })
    }

    /// `None` for null.
    #[inline]
    pub fn nullable<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, Fault>) -> Result<Option<T>, Fault> {
        if self.takes(b"null") { Ok(None) } else { read(self).map(Some) }
    }

    /// A string that needs no escapes, such as a key. Any that it has are left in.
    #[inline(always)]
    pub fn word(&mut self) -> Result<&'a [u8], Fault> {
        self.expect("\"")?;
        self.rest_of_word()
    }

    /// The same, once its opening quote has been taken.
    #[inline(always)]
    pub fn rest_of_word(&mut self) -> Result<&'a [u8], Fault> {
        let mut length = 0;
        while let Some(plain) = self.0.get(length..).and_then(next_mark) {
            length += plain;
            if let (word, [b'"', rest @ ..]) = self.0.split_at(length) {
                self.0 = rest;
                return Ok(word);
            }
            length += 2;
        }
        Err(expected("the end of a string"))
    }

    /// Any string.
    pub fn text(&mut self) -> Result<Cow<'a, [u8]>, Fault> {
        match self.with_source(Self::word)? {
            (word, _) if memchr(b'\\', word).is_none() => Ok(word.into()),
            (_, escaped) => Ok(Json(escaped).parse::<String>()?.into_bytes().into()),
        }
    }

    /// A fraction or an exponent is left over, and fails what is read next.
    #[inline]
    pub fn unsigned(&mut self) -> Result<u64, Fault> {
        let text = self.0.trim_ascii_start();
        let (mut rest, mut number) = (text, 0_u64);
        while let [digit @ b'0'..=b'9', after @ ..] = rest {
            let longer = number.checked_mul(10).and_then(|tens| tens.checked_add((digit - b'0').into()));
            (number, rest) = (longer.ok_or_else(|| expected("a number of 64 bits"))?, after);
        }
        self.0 = rest;
        if rest.len() < text.len() { Ok(number) } else { Err(expected("a whole number")) }
    }

    /// As [`Self::unsigned`], in quotes.
    pub fn quoted_unsigned(&mut self) -> Result<u64, Fault> {
        self.expect("\"")?;
        let number = self.unsigned()?;
        self.expect("\"").map(|()| number)
    }

    /// It goes up to the comma or the bracket that follows the value.
    pub fn skip(&mut self) -> Result<(), Fault> {
        let mut depth = 0_usize;
        while let [byte, rest @ ..] = self.0 {
            match byte {
                b'"' => {
                    self.word()?;
                    continue;
                }
                b',' | b']' | b'}' if depth == 0 => break,
                b']' | b'}' => depth -= 1,
                b'[' | b'{' => depth += 1,
                _ => {}
            }
            self.0 = rest;
        }
        if depth == 0 { Ok(()) } else { Err(expected("the end of a list or an object")) }
    }

    /// What `read` makes of a value, and the value as it is written.
    #[inline]
    pub fn with_source<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, Fault>) -> Result<(T, &'a [u8]), Fault> {
        let from = self.0;
        Ok((read(self)?, from[..from.len() - self.0.len()].trim_ascii()))
    }

    /// The value as it is written.
    pub fn source(&mut self) -> Result<&'a [u8], Fault> {
        Ok(self.with_source(Self::skip)?.1)
    }

    /// As [`Self::source`], but at the speed of a search for a list that holds no bracket and no escape.
    pub fn source_of_flat_list(&mut self) -> Result<&'a [u8], Fault> {
        let text = self.0.trim_ascii_start();
        if let [b'[', inside @ ..] = text
            && let Some(end) = memchr3(b']', b'[', b'\\', inside).filter(|end| inside[*end] == b']')
            && memchr_iter(b'"', &inside[..end]).count().is_multiple_of(2)
        {
            let (list, rest) = text.split_at(end + "[]".len());
            self.0 = rest;
            return Ok(list);
        }
        self.source()
    }

    /// For what is small or rare.
    pub fn parse<T: Deserialize<'a>>(&mut self) -> Result<T, Fault> {
        serde_json::from_slice(self.source()?).map_err(malformed)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn any_json() -> impl Strategy<Value = Value> {
        let text = || r#"(a{25,100})?[a"\\/\n,:\[\]{} é]{0,6}"#;
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<u64>().prop_map_into(),
            (-9.0..9.0).prop_map_into(),
            text().prop_map_into()
        ];
        leaf.prop_recursive(4, 32, 4, move |inner| {
            let object = prop::collection::btree_map(text(), inner.clone(), 0..4).prop_map(|fields| json!(fields));
            prop_oneof![prop::collection::vec(inner, 0..4).prop_map_into(), object]
        })
    }

    fn read(reply: &[u8]) -> Result<(Vec<u8>, Vec<u64>), Fault> {
        let (mut text, mut numbers) = (Vec::new(), Vec::new());
        Json::new(reply).object(|json, name| match name {
            b"text" => json.text().map(|found| text = found.into()),
            b"numbers" => json.array(|json| json.unsigned().map(|number| numbers.push(number))),
            b"other" => json.source_of_flat_list().map(drop),
            _ => json.skip(),
        })?;
        Ok((text, numbers))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn it_reads_what_the_library_writes_and_refuses_every_part_of_that(
            (before, after) in (any_json(), any_json()), text in ".*", numbers in any::<[u64; 3]>()
        ) {
            let whole = json!({ "a": before, "numbers": numbers, "other": after, "text": text });
            for reply in [whole.to_string(), format!("{whole:#}")].map(String::into_bytes) {
                prop_assert_eq!(read(&reply).unwrap(), (text.clone().into_bytes(), numbers.to_vec()));
                prop_assert!((0..reply.len()).all(|length| read(&reply[..length]).is_err()));
            }
        }
    }

    #[test]
    fn a_number_that_is_not_whole_or_does_not_fit_is_refused() {
        let numbers = |text: &str| read(format!(r#"{{"numbers":[{text}]}}"#).as_bytes()).map(|read| read.1).ok();
        assert_eq!(numbers("0, 18446744073709551615"), Some(vec![0, u64::MAX]));
        for text in ["18446744073709551616", "1.0", "1e3", "-1", "\"1\"", "null", "1,", "1 2"] {
            assert_eq!(numbers(text), None, "{text}");
        }
    }
}
