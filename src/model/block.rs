//! A block's place in its chain.

use std::collections::BTreeMap;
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
    pub(crate) fn new(canonical: impl Into<Arc<str>>) -> Self {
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

/// One block of one chain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BlockId {
    pub height: Height,
    pub hash: BlockHash,
}

impl Display for BlockId {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.hash, self.height)
    }
}

/// What the engine needs of a block's header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub height: Height,
    pub hash: BlockHash,
    pub parent: BlockHash,
    /// `None` for a chain's first block. The heights between this and its own have no block.
    pub parent_height: Option<Height>,
    /// Unix seconds.
    pub timestamp: i64,
}

impl Header {
    /// Of a chain that has a block at every height.
    pub fn dense(height: Height, hash: BlockHash, parent: BlockHash, timestamp: i64) -> Self {
        Self { height, hash, parent, parent_height: height.checked_sub(1), timestamp }
    }

    /// Its own height and hash.
    pub fn id(&self) -> BlockId {
        BlockId { height: self.height, hash: self.hash.clone() }
    }

    /// `None` for a chain's first block.
    pub fn parent_id(&self) -> Option<BlockId> {
        Some(BlockId { height: self.parent_height?, hash: self.parent.clone() })
    }
}

/// One height's place in a chain.
///
/// The hash *at* a height is that of the latest block at or below it. So an empty height has one too, the same as the
/// height below, and two chains agree up to a height exactly if their hashes at it do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    pub height: Height,
    pub hash: BlockHash,
    /// The hash at the height below.
    pub parent: BlockHash,
}

/// Hashes by the height that they are at.
pub type Hashes = BTreeMap<Height, BlockHash>;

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
