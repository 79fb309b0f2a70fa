//! The note by which a sender tells apart the customers of one address.

use super::storable_text;

/// A transfer's memo, as far as its chain has such a thing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Memo {
    /// Its chain has no memos, so one in the watch list is only a remark.
    Unsupported,
    /// Its sender could have given one.
    LeftOut,
    Given(Vec<u8>),
}

impl Memo {
    /// What picks a label. `None` only on a chain without memos.
    pub fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Unsupported => None,
            Self::LeftOut => Some(&[]),
            Self::Given(bytes) => Some(bytes),
        }
    }

    /// As text that every database takes. Labels are never picked by this.
    pub fn text(&self) -> Option<String> {
        let Self::Given(bytes) = self else { return None };
        Some(storable_text(bytes))
    }
}
