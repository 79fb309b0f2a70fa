//! Takes from a fetched block what a job wants of it: rows for its datasets, and what concerns the watch list.

mod contracts;
mod matches;
mod rows;
mod slot;

use std::sync::Arc;

pub use self::matches::Matches;
pub use self::rows::{ByDefault, Offer, RowSpec, Selection};
pub use self::slot::{Segment, Slot};
use crate::chain::{Body, Proof};
use crate::dataset::{Batch, TRANSFERS};
use crate::model::Header;
use crate::pool::Fault;
use crate::watch::AddressFilter;

/// A header and its allocations, roughly.
const BYTES_OF_ANY_BLOCK: usize = 512;

/// What a job takes from each block.
pub struct Extraction {
    pub chain: String,
    /// `None` for an export, which makes no events.
    pub watch: Option<Arc<AddressFilter>>,
    pub selection: Selection,
}

/// A verified block on its way to a destination.
pub struct Block {
    pub header: Header,
    pub proof: Proof,
    /// The rules under which it was read, where these are known to be the chain's.
    pub dialect: Option<&'static str>,
    /// One batch for each of the job's datasets, in their order.
    pub rows: Vec<Batch>,
    pub matches: Matches,
}

impl Extraction {
    /// It is CPU work. The body is kept only if the watch list may have to be matched again.
    pub fn apply(&self, header: Header, body: Box<dyn Body>) -> Result<Block, Fault> {
        let rows = self.selection.rows(&self.chain, &header, &*body)?;
        let (proof, dialect) = (body.proof(), body.dialect());
        let matches = match &self.watch {
            Some(filter) => Matches::new(body, filter)?,
            None => Matches::default(),
        };
        Ok(Block { header, proof, dialect, rows, matches })
    }
}

impl Block {
    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        BYTES_OF_ANY_BLOCK + self.matches.bytes() + self.rows.iter().map(Batch::bytes).sum::<usize>()
    }

    /// `None` unless the job keeps that dataset.
    pub fn transfer_rows(&self) -> Option<&Batch> {
        self.rows.iter().find(|batch| std::ptr::eq(batch.dataset, &TRANSFERS))
    }
}
