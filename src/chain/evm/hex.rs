//! A hex field, borrowed from the reply and decoded only where it is used.

use alloy_primitives::{FixedBytes, U256};
use serde::de::{Deserialize, Deserializer, Error, Visitor};

use crate::chain::malformed;
use crate::pool::Fault;

/// Its digits lack the `0x`, and are not known to be hex until they are decoded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Hex<'a> {
    /// Missing or null. Chains differ in what they send, so only what is used is required.
    #[default]
    Absent,
    Digits(&'a str),
    /// Some nodes send a few quantities as JSON numbers.
    Number(u64),
}

impl<'a> Hex<'a> {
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
                padded[start..].copy_from_slice(digits.as_bytes());
                const_hex::decode_to_slice(padded, &mut word).map_err(malformed)?;
            }
        }
        Ok(word)
    }

    /// An absent one is zero, and one above 256 bits is malformed.
    pub fn amount(self) -> Result<U256, Fault> {
        self.word().map(U256::from_be_bytes)
    }

    /// An absent one is zero, and one above 64 bits is malformed.
    pub fn count(self) -> Result<u64, Fault> {
        match self {
            Self::Absent => Ok(0),
            Self::Number(number) => Ok(number),
            Self::Digits("") => Ok(0),
            Self::Digits(digits) => u64::from_str_radix(digits, 16).map_err(malformed),
        }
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
    pub fn digits(self) -> Result<&'a str, Fault> {
        match self {
            Self::Absent => Ok(""),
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
        Ok(Hex::Digits(text.strip_prefix("0x").unwrap_or(text)))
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
