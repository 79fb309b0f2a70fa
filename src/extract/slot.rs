//! One height as it has been read.

use std::sync::Arc;

use super::Block;
use crate::chain::Movements;
use crate::model::{BlockHash, Height, Heights, Link};
use crate::pool::Fault;
use crate::watch::AddressFilter;

/// A height with its block, or one that is known to have none.
#[derive(Clone)]
pub enum Slot {
    Block(Arc<Block>),
    /// A block above names the block `latest` as its parent, and that lies below.
    Empty {
        height: Height,
        latest: BlockHash,
    },
}

impl Slot {
    /// It is never above [`crate::model::MAX_HEIGHT`].
    pub fn height(&self) -> Height {
        match self {
            Self::Block(block) => block.header.height,
            Self::Empty { height, .. } => *height,
        }
    }

    /// Its place in the chain, which an empty one has too.
    pub fn link(&self) -> Link {
        let (hash, parent) = match self {
            Self::Block(block) => (&block.header.hash, &block.header.parent),
            Self::Empty { latest, .. } => (latest, latest),
        };
        Link { height: self.height(), hash: hash.clone(), parent: parent.clone() }
    }

    /// `None` if it is empty.
    pub fn block(&self) -> Option<&Block> {
        match self {
            Self::Block(block) => Some(block),
            Self::Empty { .. } => None,
        }
    }

    /// What in it concerns the watch list as it is now.
    pub fn movements(&self, filter: &AddressFilter) -> Result<Arc<Movements>, Fault> {
        Ok(self.block().map(|block| block.matches.movements(filter)).transpose()?.unwrap_or_default())
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.block().map_or(size_of::<Self>(), Block::bytes)
    }
}

/// Slots of consecutive heights, each linked to the one before. There is at least one.
#[derive(Clone, Copy)]
pub struct Segment<'a>(&'a [Slot]);

impl<'a> Segment<'a> {
    /// Cuts slots that are in order wherever a height is missing.
    pub fn all_of(slots: &'a [Slot]) -> impl Iterator<Item = Self> {
        slots.chunk_by(|below, above| below.height() + 1 == above.height()).map(Self)
    }

    /// From its lowest slot to its highest.
    pub fn heights(self) -> Heights {
        self.0[0].height()..=self.0[self.0.len() - 1].height()
    }

    /// In order.
    pub fn slots(self) -> &'a [Slot] {
        self.0
    }

    /// Those of its slots that are not empty, in order.
    pub fn blocks(self) -> impl DoubleEndedIterator<Item = &'a Block> {
        self.0.iter().filter_map(Slot::block)
    }

    /// One for each slot, in order.
    pub fn links(self) -> Vec<Link> {
        self.0.iter().map(Slot::link).collect()
    }
}

#[cfg(test)]
impl Slot {
    /// A block with nothing in it.
    pub fn bare(header: crate::model::Header) -> Self {
        let (proof, matches) = (crate::chain::Proof::Whole, super::Matches::default());
        Self::Block(Arc::new(Block { header, proof, dialect: None, rows: Vec::new(), matches }))
    }
}
