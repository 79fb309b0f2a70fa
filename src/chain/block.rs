//! A verified block as its family hands it over.

use async_trait::async_trait;

use super::{Dependent, Fate};
use crate::dataset::{Batch, Dataset};
use crate::model::{Header, Height, Holding, Movement, Transfer};
use crate::pool::{EndpointId, Fault, Route};
use crate::watch::Snapshot;

/// Whose transfers are wanted from a block.
#[derive(Clone, Copy)]
pub enum Select<'a> {
    Watched(&'a Snapshot),
    /// Everyone's, as though they were watched.
    Anyone,
    /// Everyone's, as rows of a dataset.
    Everything,
}

impl Select<'_> {
    /// It may pass a key that is not watched, but never refuses one that is.
    pub fn wants(self, key: &[u8]) -> bool {
        match self {
            Self::Watched(snapshot) => snapshot.may_hold(key),
            Self::Anyone | Self::Everything => true,
        }
    }

    /// Whether transfers need what only an event has, such as signers, failures and fees.
    pub fn is_for_events(self) -> bool {
        !matches!(self, Self::Everything)
    }
}

/// How far the checks that are on could be made on a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    Whole,
    /// The rest takes blocks that come later, so it is read again when it is final.
    Pending,
    /// Another endpoint may give more, so it too is read again.
    Partial,
}

/// What in a block may concern the addresses that were selected.
#[derive(Default)]
pub struct Movements {
    pub transfers: Vec<Transfer>,
    /// Every other change of a watched address's balance that the block shows.
    pub others: Vec<Movement>,
    /// `Some` on a chain that carries state from block to block.
    pub dependent: Option<Box<dyn Dependent>>,
}

impl Movements {
    /// Whether two copies of one block have the same transfers where its hash does not cover them.
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.unproved().eq(other.unproved())
    }

    /// Without their fees, which honest nodes may word differently, and which must hold up no deposit.
    fn unproved(&self) -> impl Iterator<Item = Transfer> {
        let unproved = self.transfers.iter().filter(|transfer| !transfer.verified);
        unproved.map(|transfer| Transfer { tx_fee: None, ..transfer.clone() })
    }

    /// The holdings that the block gives to watched addresses.
    pub fn created(&self) -> &[Holding] {
        self.dependent.as_ref().map_or(&[], |part| part.creates())
    }
}

impl From<Vec<Transfer>> for Movements {
    fn from(transfers: Vec<Transfer>) -> Self {
        Self { transfers, ..Self::default() }
    }
}

/// A block's content, in the family's own form.
pub trait Body: Send + Sync {
    /// It fails if a transfer that is wanted cannot be worked out or proved.
    fn movements(&self, select: Select) -> Result<Movements, Fault>;

    /// `None` if the block has no such transaction.
    fn fate(&self, _tx_hash: &str) -> Option<Fate> {
        None
    }

    /// The rows of one of the family's own datasets.
    fn rows(&self, dataset: &'static Dataset) -> Batch;

    /// Nothing but a whole proof spares it a second reading.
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

/// One reading of a block that has passed its checks.
pub struct Fetched {
    pub header: Header,
    pub body: Box<dyn Body>,
    pub source: EndpointId,
}

/// An endpoint's answer for one height.
pub enum Lookup<T> {
    Found(T),
    /// This endpoint says that the chain has no block there. That proves nothing, since it may have lost the block.
    Skipped(EndpointId),
}

/// The blocks of one run, on a chain whose nodes give several in one call. Dropping it frees those that are left.
#[async_trait]
pub trait Bundle: Send + Sync {
    /// As [`Chain::block`](super::Chain::block). Asking for a block again must fetch it again.
    async fn block(&self, height: Height, route: Route) -> Result<Lookup<Fetched>, Fault>;
}
