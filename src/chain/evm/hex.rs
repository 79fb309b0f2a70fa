//! A hex field, borrowed from the reply and decoded only where it is used.

use alloy_primitives::{FixedBytes, U256};
use serde::de::{Deserialize, Deserializer, Error, Visitor};

use crate::chain::fill::Fill;
use crate::chain::json::Json;
use crate::chain::malformed;
use crate::pool::Fault;

/// The value of each byte as a hex digit, or 255.
static NIBBLES: [u8; 256] = {
    let (mut nibbles, mut byte) = ([u8::MAX; 256], 0);
    while byte < 128 {
        if let Some(nibble) = (byte as u8 as char).to_digit(16) {
            nibbles[byte] = nibble as u8;
        }
        byte += 1;
    }
    nibbles
};

/// Its digits lack the `0x`, and are not known to be hex until they are decoded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Hex<'a> {
    /// Missing or null. Chains differ in what they send, so only what is used is required.
    #[default]
    Absent,
    Digits(&'a [u8]),
    /// Some nodes send a few quantities as JSON numbers.
    Number(u64),
}

impl<'a> Hex<'a> {
    fn of_text(text: &'a [u8]) -> Self {
        Self::Digits(text.strip_prefix(b"0x").unwrap_or(text))
    }

    /// A value that is no string.
    #[inline(never)]
    fn of_unquoted(json: &mut Json) -> Result<Self, Fault> {
        let words = [("null", Self::Absent), ("false", Self::Number(0)), ("true", Self::Number(1))];
        match words.into_iter().find(|(word, _)| json.takes(word.as_bytes())) {
            Some((_, value)) => Ok(value),
            None => json.unsigned().map(Self::Number),
        }
    }

    /// True even for `0x`, which has no digits.
    pub fn is_present(self) -> bool {
        self != Self::Absent
    }

    /// For a field that nodes give under two names.
    pub fn or(self, other: Self) -> Self {
        if self.is_present() { self } else { other }
    }

    /// The quantity in 32 bytes, big-endian. An absent one is zero.
    pub fn word(self) -> Result<[u8; 32], Fault> {
        let mut word = [0; 32];
        match self {
            Self::Absent => {}
            Self::Number(number) => word[24..].copy_from_slice(&number.to_be_bytes()),
            Self::Digits(digits) => {
                let mut padded = [b'0'; 64];
                let start = 64_usize.checked_sub(digits.len()).ok_or_else(|| malformed("a number above 256 bits"))?;
                padded[start..].copy_from_slice(digits);
                const_hex::decode_to_slice(padded, &mut word).map_err(malformed)?;
            }
        }
        Ok(word)
    }

    /// An absent one is zero, and one above 256 bits is malformed.
    pub fn amount(self) -> Result<U256, Fault> {
        self.if_small().map_or_else(|| self.word().map(U256::from_be_bytes), |small| Ok(U256::from(small)))
    }

    /// `Some` if it is a quantity of at most 16 digits. Most are, and need not be padded to a word.
    #[inline]
    pub fn if_small(self) -> Option<u64> {
        match self {
            Self::Absent => Some(0),
            Self::Number(number) => Some(number),
            Self::Digits(digits) if digits.len() > 16 => None,
            Self::Digits(digits) => {
                let (mut number, mut all_bits) = (0, 0);
                for nibble in digits.iter().map(|digit| NIBBLES[usize::from(*digit)]) {
                    (number, all_bits) = (number << 4 | u64::from(nibble), all_bits | nibble);
                }
                (all_bits < 16).then_some(number)
            }
        }
    }

    /// An absent one is zero, and one above 64 bits is malformed.
    pub fn count(self) -> Result<u64, Fault> {
        self.if_small().map_or_else(|| self.amount()?.try_into().map_err(|_| malformed("a count above 64 bits")), Ok)
    }

    /// Reads the field with `read` unless it is absent.
    pub fn optional<T>(self, read: impl FnOnce(Self) -> Result<T, Fault>) -> Result<Option<T>, Fault> {
        self.is_present().then(|| read(self)).transpose()
    }

    /// Exactly `N` bytes. Anything else is malformed, an absent field too.
    pub fn fixed<const N: usize, T: From<FixedBytes<N>>>(self) -> Result<T, Fault> {
        self.if_fixed().ok_or_else(|| malformed(format!("not {N} bytes of hex")))
    }

    /// For a field that may be anything else without fault. Most receipts have two, so no message is built.
    pub fn if_fixed<const N: usize, T: From<FixedBytes<N>>>(self) -> Option<T> {
        let Self::Digits(digits) = self else { return None };
        let mut bytes = FixedBytes::ZERO;
        const_hex::decode_to_slice(digits, &mut bytes.0).ok()?;
        Some(bytes.into())
    }

    /// Empty for an absent field. A JSON number is malformed.
    pub fn digits(self) -> Result<&'a [u8], Fault> {
        match self {
            Self::Absent => Ok(&[]),
            Self::Digits(digits) => Ok(digits),
            Self::Number(_) => Err(malformed("a number in place of bytes")),
        }
    }

    /// Appends the bytes and says where they lie.
    pub fn append_to(self, buffer: &mut Vec<u8>) -> Result<std::ops::Range<usize>, Fault> {
        let (digits, start) = (self.digits()?, buffer.len());
        buffer.resize(start + digits.len() / 2, 0);
        const_hex::decode_to_slice(digits, &mut buffer[start..]).map_err(malformed)?;
        Ok(start..buffer.len())
    }
}

impl<'a> Fill<'a> for Hex<'a> {
    #[inline]
    fn fill(&mut self, json: &mut Json<'a>) -> Result<(), Fault> {
        *self = if json.takes(b"\"") { Self::of_text(json.rest_of_word()?) } else { Self::of_unquoted(json)? };
        Ok(())
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Hex<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(HexVisitor)
    }
}

/// Borrows from the reply, so it takes no string that has an escape in it.
struct HexVisitor;

impl<'de> Visitor<'de> for HexVisitor {
    type Value = Hex<'de>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("hex digits after 0x")
    }

    fn visit_borrowed_str<E: Error>(self, text: &'de str) -> Result<Hex<'de>, E> {
        Ok(Hex::of_text(text.as_bytes()))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Hex<'de>, E> {
        Ok(Hex::Number(number))
    }

    fn visit_bool<E: Error>(self, flag: bool) -> Result<Hex<'de>, E> {
        Ok(Hex::Number(flag.into()))
    }

    fn visit_unit<E: Error>(self) -> Result<Hex<'de>, E> {
        Ok(Hex::Absent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantity_reads_the_same_whatever_its_length_and_its_parser() {
        let amount = |text: &str| {
            let (walked, parsed) = (Hex::read(&mut Json::new(text.as_bytes())), serde_json::from_str::<Hex>(text));
            assert_eq!(walked.as_ref().ok(), parsed.as_ref().ok(), "{text}");
            let field = walked.ok()?;
            assert_eq!(field.count().ok(), field.amount().ok().and_then(|amount| amount.try_into().ok()), "{text}");
            field.amount().ok()
        };
        for length in 1..=64 {
            let digits = &"9aF0".repeat(16)[..length];
            assert_eq!(amount(&format!(r#""0x{digits}""#)), U256::from_str_radix(digits, 16).ok());
            assert_eq!(amount(&format!(r#""0x{}g""#, &digits[1..])), None);
        }
        let padded = format!(r#""0x{:064x}""#, 7);
        for (text, number) in [("null", 0), (r#""0x""#, 0), (" true", 1), ("12", 12), (&padded, 7)] {
            assert_eq!(amount(text), Some(U256::from(number)), "{text}");
        }
        for text in [r#""0x+1""#, r#""0xé""#, "-1", "[]", &format!(r#""0x1{:064x}""#, 0)] {
            assert_eq!(amount(text), None, "{text}");
        }
    }
}
