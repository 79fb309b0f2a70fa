//! The transactions that wait at a node to be mined.

use std::sync::Arc;

use async_trait::async_trait;

use super::Movements;
use crate::model::{BlockId, HoldingId};
use crate::pool::Fault;
use crate::watch::AddressFilter;

/// A transaction, and the holdings that it uses up. Two that share one cannot both be mined.
pub struct Spend {
    pub tx_hash: String,
    pub inputs: Vec<HoldingId>,
}

/// A transaction in a mempool that may pay a watched address.
pub struct Unmined {
    pub tx_hash: String,
    pub movements: Arc<Movements>,
    pub is_replaceable: bool,
}

/// How a transaction has left a mempool.
#[derive(Debug, PartialEq, Eq)]
pub enum Departure {
    Replaced {
        tx_hash: String,
        by: String,
    },
    /// It was evicted, unless a block up to the node's head has it.
    Gone {
        tx_hash: String,
        head: BlockId,
    },
}

/// How things stand, rather than what has changed, so that a look which is lost loses nothing.
pub struct Look {
    pub payments: Vec<Arc<Unmined>>,
    pub departures: Vec<Departure>,
    /// The transactions for which there was no time.
    pub unfetched: usize,
    /// Why one that is listed keeps failing.
    pub trouble: Option<Fault>,
}

/// It remembers what it has fetched.
#[async_trait]
pub trait Mempool: Send {
    /// Fetches what is new, for a second at most. Of the `awaited` transactions it tells which have left.
    async fn look(&mut self, filter: &Arc<AddressFilter>, awaited: Vec<Spend>) -> Result<Look, Fault>;
}
