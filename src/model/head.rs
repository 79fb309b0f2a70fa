//! How far a chain has come.

use super::{BlockHash, Height};

/// The latest block and the latest final one, as one endpoint reports them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ChainHead {
    pub head: Height,
    /// `None` if the node gave only a number.
    pub head_hash: Option<BlockHash>,
    /// The head's hash covers its height.
    pub is_height_proved: bool,
    /// `None` on a chain too young to have a final block.
    pub finalized: Option<Height>,
    pub finalized_hash: Option<BlockHash>,
    /// Why the node did not say what is final.
    pub finality_error: Option<String>,
    /// The node knows that its head is not the chain's.
    pub is_syncing: bool,
}

impl ChainHead {
    /// The hash that the report names for this height, if it names one.
    pub fn hash_at(&self, height: Height) -> Option<&BlockHash> {
        let as_final = self.finalized_hash.as_ref().filter(|_| self.finalized == Some(height));
        let as_head = self.head_hash.as_ref().filter(|_| self.head == height);
        as_final.or(as_head)
    }
}
