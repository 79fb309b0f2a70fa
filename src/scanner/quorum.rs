//! Compares endpoints' copies of one block, where agreeing on its hash is not to agree on all of it.

use crate::chain::{Fetched, Proof};
use crate::extract::{Block, Extraction};
use crate::pool::{EndpointId, Fault};

/// One endpoint's copy of a block.
pub struct Candidate {
    pub block: Block,
    pub source: EndpointId,
    /// The most memory that it has taken, which may have been before its body was dropped.
    pub peak_bytes: usize,
    /// What it takes on the node's word beside transfers.
    premises: Vec<u8>,
}

impl Candidate {
    /// It is CPU work.
    pub fn new(Fetched { header, body, source }: Fetched, extraction: &Extraction) -> Result<Self, Fault> {
        let (decoded_bytes, premises) = (body.bytes(), body.premises());
        let block = extraction.apply(header, body)?;
        Ok(Self { peak_bytes: decoded_bytes.max(block.bytes()), block, source, premises })
    }

    /// Whether agreeing on its hash is to agree on all of it, where its chain has no transfers outside the hash.
    pub fn follows_from_its_hash(&self) -> bool {
        self.block.proof == Proof::Whole && self.premises.is_empty()
    }

    fn agrees_with(&self, other: &Self, extraction: &Extraction) -> bool {
        let (ours, theirs) = (&self.block, &other.block);
        if ours.header != theirs.header || self.premises != other.premises {
            return false;
        }
        let Some(filter) = &extraction.watch else {
            return ours.transfer_rows().map(|rows| &rows.columns) == theirs.transfer_rows().map(|rows| &rows.columns);
        };
        let have_same_matches = || match (ours.matches.movements(filter), theirs.matches.movements(filter)) {
            (Ok(ours), Ok(theirs)) => ours.agrees_with(&theirs),
            _ => false,
        };
        // The list can grow between the two looks, so a difference is looked at twice.
        have_same_matches() || have_same_matches()
    }
}

/// Copies of one block, in groups that agree. No group is empty, and the largest is last.
#[derive(Default)]
pub struct Camps(Vec<Vec<Candidate>>);

impl Camps {
    /// Puts a copy with those that it agrees with.
    pub fn add(&mut self, copy: Candidate, extraction: &Extraction) {
        match self.0.iter_mut().find(|camp| camp[0].agrees_with(&copy, extraction)) {
            Some(camp) => camp.push(copy),
            None => self.0.push(vec![copy]),
        }
        self.0.sort_by_key(Vec::len);
    }

    /// How many copies agree at most.
    pub fn largest(&self) -> usize {
        self.0.last().map_or(0, Vec::len)
    }

    /// One endpoint of each group.
    pub fn spokesmen(&self) -> Vec<EndpointId> {
        self.0.iter().map(|camp| camp[0].source).collect()
    }

    /// The largest group as one copy, and the endpoints of all other groups.
    pub fn winner(mut self) -> Option<(Candidate, Vec<EndpointId>)> {
        let mut agreeing = self.0.pop()?.into_iter();
        let mut winner = agreeing.next()?;
        for copy in agreeing {
            winner.block.matches.join(copy.block.matches);
        }
        winner.peak_bytes = winner.peak_bytes.max(winner.block.bytes());
        Some((winner, self.0.iter().flatten().map(|copy| copy.source).collect()))
    }
}
