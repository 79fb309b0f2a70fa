//! TRC-10 tokens, which the protocol itself keeps.

use std::fmt::{self, Display, Formatter};
use std::ops::RangeInclusive;

/// They are numbered in the order of their issue. There are some thousands.
const IDS: RangeInclusive<u64> = 1_000_001..=1_999_999;

/// It displays as its asset's name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Token {
    Id(u64),
    /// From before there were ids. Its issuer chose it, and could have chosen `native`.
    Name(Box<[u8]>),
}

impl Token {
    /// From the text that a block or an info has, which is an id's digits once the network `has_ids`.
    pub fn read(text: &[u8], has_ids: bool) -> Self {
        let is_plain_number = text.iter().all(u8::is_ascii_digit) && !text.starts_with(b"0");
        let id = str::from_utf8(text).ok().filter(|_| has_ids && is_plain_number).and_then(|id| id.parse().ok());
        id.map_or_else(|| Self::Name(text.into()), Self::Id)
    }

    /// An id as a user writes it.
    pub fn parse(text: &str) -> Result<Self, String> {
        let id = text.parse().ok().filter(|id| IDS.contains(id));
        id.map(Self::Id).ok_or_else(|| "a TRC-10 token's id has seven digits, such as 1002000".to_owned())
    }
}

impl Display for Token {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => id.fmt(f),
            Self::Name(name) => write!(f, "name:{}", name.escape_ascii()),
        }
    }
}
