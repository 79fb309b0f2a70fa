//! A verified block on its way to a destination.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Dependent;
use crate::dataset::{Batch, Dataset, TRANSFERS, transfer_rows};
use crate::model::{Header, Transfer};
use crate::pool::{EndpointId, Fault, FaultKind};
use crate::watch::{AddressFilter, Snapshot, WatchVersion};

#[derive(Clone, Copy)]
pub enum Select<'a> {
    Watched(&'a Snapshot),
    Everything,
}

impl Select<'_> {
    pub fn wants(self, key: &[u8]) -> bool {
        match self {
            Self::Watched(snapshot) => snapshot.may_hold(key),
            Self::Everything => true,
        }
    }
}

/// How far the checks that are on could be made on a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    Whole,
    /// The rest takes blocks that come later, so it is read again when it is final.
    Pending,
    Partial,
}

/// What in a block may concern the addresses that were selected.
#[derive(Default)]
pub struct Movements {
    pub transfers: Vec<Transfer>,
    /// `Some` on a chain that carries state from block to block.
    pub dependent: Option<Box<dyn Dependent>>,
}

impl From<Vec<Transfer>> for Movements {
    fn from(transfers: Vec<Transfer>) -> Self {
        Self { transfers, dependent: None }
    }
}

/// A block's content, in the family's own form.
pub trait Body: Send + Sync {
    fn movements(&self, select: Select) -> Result<Movements, Fault>;

    /// The rows of one of the family's own datasets.
    fn rows(&self, dataset: &'static Dataset) -> Batch;

    fn proof(&self) -> Proof {
        Proof::Whole
    }

    /// What it takes on a node's word beside transfers, in any form by which two copies can be compared.
    fn premises(&self) -> Vec<u8> {
        Vec::new()
    }

    /// The name of the rules under which it was read, where a family has several and these are known to be the chain's.
    fn dialect(&self) -> Option<&'static str> {
        None
    }

    /// The memory that it takes.
    fn bytes(&self) -> usize;
}

pub struct Fetched {
    pub header: Header,
    pub body: Box<dyn Body>,
    pub source: EndpointId,
}

/// What a job takes from each block.
pub struct Extraction {
    pub chain: String,
    /// `None` for an export, which makes no events.
    pub watch: Option<Arc<AddressFilter>>,
    pub datasets: Vec<&'static Dataset>,
}

pub struct Block {
    pub header: Header,
    pub source: EndpointId,
    pub proof: Proof,
    pub dialect: Option<&'static str>,
    premises: Vec<u8>,
    pub rows: Vec<Batch>,
    /// The memory that it took once it was decoded, by which the work in flight is bounded.
    pub decoded_bytes: usize,
    /// Kept to match again if the watch list changes: one from each endpoint that had to agree.
    bodies: Vec<Box<dyn Body>>,
    matched: Mutex<(Option<WatchVersion>, Arc<Movements>)>,
}

impl Block {
    pub fn new(Fetched { header, body, source }: Fetched, extraction: &Extraction) -> Result<Self, Fault> {
        let mut matched = (None, Movements::default());
        let mut rows = Vec::new();
        for dataset in &extraction.datasets {
            rows.push(if std::ptr::eq(*dataset, &TRANSFERS) {
                matched.1 = body.movements(Select::Everything)?;
                transfer_rows(&extraction.chain, &header, &matched.1.transfers)
            } else {
                body.rows(dataset)
            });
        }
        let (decoded_bytes, proof, dialect, premises) = (body.bytes(), body.proof(), body.dialect(), body.premises());
        let mut bodies = Vec::new();
        match &extraction.watch {
            Some(filter) => {
                let snapshot = filter.snapshot();
                matched = (Some(snapshot.version), body.movements(Select::Watched(&snapshot))?);
                bodies.push(body);
            }
            None => matched.1 = Movements { transfers: unproved(&matched.1).cloned().collect(), dependent: None },
        }
        let matched = Mutex::new((matched.0, Arc::new(matched.1)));
        Ok(Self { header, source, proof, dialect, premises, rows, decoded_bytes, bodies, matched })
    }

    pub fn bytes(&self) -> usize {
        let bodies: usize = self.bodies.iter().map(|body| body.bytes()).sum();
        512 + bodies + self.rows.iter().map(Batch::bytes).sum::<usize>()
    }

    /// What concerns the watch list as it is now.
    pub fn movements(&self, filter: &AddressFilter) -> Result<Arc<Movements>, Fault> {
        let (snapshot, mut matched) = (filter.snapshot(), self.matched.lock());
        if matched.0 != Some(snapshot.version) {
            let mut versions = self.bodies.iter().map(|body| body.movements(Select::Watched(&snapshot)));
            let first = versions.next().transpose()?.unwrap_or_default();
            for other in versions {
                if !unproved(&first).eq(unproved(&other?)) {
                    return Err(FaultKind::Unknown.because("the endpoints disagree on a transfer that no root covers"));
                }
            }
            *matched = (Some(snapshot.version), Arc::new(first));
        }
        Ok(matched.1.clone())
    }

    /// Whether agreeing on its hash is to agree on all of it, where its chain has no transfers outside the hash.
    pub fn follows_from_its_hash(&self) -> bool {
        self.proof == Proof::Whole && self.premises.is_empty()
    }

    /// Whether another endpoint's copy has the same hash and the same transfers where no hash covers them.
    pub fn agrees_with(&self, other: &Self, extraction: &Extraction) -> bool {
        let view = |block: &Self| match &extraction.watch {
            Some(filter) => block.movements(filter).ok(),
            None => Some(block.matched.lock().1.clone()),
        };
        let is_same = |(ours, theirs): (Arc<Movements>, Arc<Movements>)| unproved(&ours).eq(unproved(&theirs));
        // The list can grow between the two views, so a difference is looked at twice.
        (&self.header.hash, &self.premises) == (&other.header.hash, &other.premises)
            && (0..2).any(|_| view(self).zip(view(other)).is_some_and(is_same))
    }

    pub fn witnessed_by(mut self, others: impl IntoIterator<Item = Self>) -> Self {
        for other in others {
            if other.matched.lock().0 != self.matched.lock().0 {
                self.matched.lock().0 = None;
            }
            self.bodies.extend(other.bodies);
        }
        self
    }
}

fn unproved(movements: &Movements) -> impl Iterator<Item = &Transfer> {
    movements.transfers.iter().filter(|transfer| !transfer.verified)
}
