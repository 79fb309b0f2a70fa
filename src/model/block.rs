//! A block's place in its chain.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Height, Heights};

/// A block's hash as its family spells it. Each family has one spelling, so equal hashes are equal text, case included.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct BlockHash(Arc<str>);

impl BlockHash {
    /// `canonical` must be in the family's one spelling.
    pub fn new(canonical: impl Into<Arc<str>>) -> Self {
        Self(canonical.into())
    }

    /// The text that events, rows and the store hold.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Display for BlockHash {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What the engine needs of a block's header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub height: Height,
    pub hash: BlockHash,
    pub parent: BlockHash,
    /// Unix seconds.
    pub timestamp: i64,
}

/// Blocks that could not be read although their nodes answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub heights: Heights,
    pub error: String,
    /// No endpoint holds these blocks. The range may reach past the span in which it was met.
    pub missing_history: bool,
}

impl Failure {
    /// Of blocks that some endpoint may hold.
    pub fn new(heights: Heights, error: impl ToString) -> Self {
        Self { heights, error: error.to_string(), missing_history: false }
    }
}
