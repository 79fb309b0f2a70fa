//! One transaction: where a node says it is, and what came of it.

use alloy_primitives::U256;

use crate::model::{Address, Height};

/// One endpoint's word on a transaction. It only says where to look. The more that a variant says, the earlier it is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Whereabouts {
    Block(Height),
    /// It waits to be mined.
    Pending,
    Unknown,
    /// The node has not found it, but could not have found every one, for this reason.
    Unindexed(&'static str),
}

/// What came of a transaction as a whole.
#[derive(Clone, Debug, Default)]
pub struct Fate {
    /// `None` where it has no one sender.
    pub sender: Option<Address>,
    pub failed: bool,
    /// In the chain's own coin, where the block alone tells it.
    pub fee: Option<U256>,
    pub nonce: Option<u64>,
}
