//! A block together with what came of running it.

use std::sync::Arc;

use alloy_primitives::{Address, B256};

use super::block::Block;
use super::receipts::{Receipt, Receipts, Root};
use super::rules::Rules;
use super::traces::Traces;
use super::transaction::Transaction;
use super::{datasets, movements, transfers};
use crate::chain::{Body, Fate, Movements, Proof, Select};
use crate::dataset::{Batch, Dataset};
use crate::pool::Fault;

/// All that a block's transfers and rows are made from.
pub struct Executed {
    pub rules: Arc<Rules>,
    pub block: Arc<Block>,
    pub receipts: Arc<Receipts>,
    /// Empty unless traces are read.
    pub traces: Traces,
    /// How far its transactions and its receipts are proved by the checks that are on.
    pub proof: Proof,
    /// The later header that proves its receipts. Anyone can make a child of a block, so a quorum must agree on it.
    pub settled_by: Option<B256>,
    /// Polygon's state sync, where only the receipts show it.
    unlisted: Option<Transaction>,
}

impl Executed {
    /// The receipts and the traces must have been checked against this block.
    pub fn new(rules: Arc<Rules>, block: Arc<Block>, receipts: Arc<Receipts>, traces: Traces) -> Self {
        let unlisted = block.state_sync_hash.filter(|_| receipts.list.len() > block.transactions.len());
        let proof = match receipts.root {
            _ if !block.opaque(&rules).is_empty() => Proof::Partial,
            Root::Holds => Proof::Whole,
            Root::Later(_) => Proof::Pending,
            Root::Unknown => Proof::Partial,
        };
        Self {
            rules,
            block,
            receipts,
            traces,
            proof,
            settled_by: None,
            unlisted: unlisted.map(Transaction::unrooted_state_sync),
        }
    }

    /// Each with its receipt, in order. A state sync that the block does not list comes last.
    pub fn transactions(&self) -> impl Iterator<Item = (&Transaction, &Receipt)> {
        self.block.transactions.iter().chain(&self.unlisted).zip(&self.receipts.list)
    }

    /// The contracts that are known to hold the chain's coin and give a token for it.
    pub fn wrapped_coins(&self) -> [&'static [Address]; 2] {
        [self.rules.profile.wrapped_coins, self.block.dialect.wrapped_coins]
    }

    /// `None` if neither the receipt nor a trace tells.
    pub fn succeeded(&self, index: usize) -> Option<bool> {
        self.receipts.list[index].succeeded.or_else(|| Some(!self.traces.frames.get(index)?.first()?.reverted))
    }
}

impl Body for Executed {
    fn movements(&self, select: Select) -> Result<Movements, Fault> {
        let mut movements = Movements::from(transfers::transfers(self, select)?);
        if let Select::Watched(watched) = select {
            movements.others = movements::movements(self, watched);
        }
        Ok(movements)
    }

    fn fate(&self, tx_hash: &str) -> Option<Fate> {
        let hash: B256 = tx_hash.parse().ok()?;
        let (index, (tx, receipt)) = self.transactions().enumerate().find(|(_, (tx, _))| tx.hash == hash)?;
        let (sender, failed) = (tx.sender().map(transfers::canonical), self.succeeded(index) == Some(false));
        Some(Fate { sender, failed, fee: self.fee(tx, receipt), nonce: tx.signed_nonce() })
    }

    fn rows(&self, dataset: &'static Dataset) -> Batch {
        datasets::rows(self, dataset)
    }

    fn proof(&self) -> Proof {
        self.proof
    }

    fn premises(&self) -> Vec<u8> {
        let unknown = self.block.rooted().iter().filter(|tx| tx.layout.is_none());
        unknown.flat_map(|tx| tx.from.0).chain(self.settled_by.into_iter().flatten()).collect()
    }

    fn dialect(&self) -> Option<&'static str> {
        let is_proved = self.rules.is_fixed || self.block.opaque(&self.rules).is_empty();
        (self.block.is_dialect_known && is_proved).then_some(self.block.dialect.name)
    }

    fn bytes(&self) -> usize {
        size_of::<Block>() + self.block.bytes() + self.receipts.bytes() + self.traces.bytes()
    }
}
