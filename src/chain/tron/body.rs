//! A block together with what came of it.

use std::sync::Arc;

use alloy_primitives::U256;
use sha2::{Digest, Sha256};

use super::account::Account;
use super::block::Block;
use super::infos::Info;
use super::network::Rules;
use super::transaction::Transaction;
use super::{datasets, transfers, usdt};
use crate::chain::{Body, Fate, Movements, Proof, Select};
use crate::dataset::{Batch, Dataset};
use crate::pool::Fault;

/// All that a block's transfers and rows are made from.
pub struct Executed {
    pub rules: Arc<Rules>,
    pub block: Arc<Block>,
    /// One for each transaction.
    pub infos: Vec<Info>,
}

impl Executed {
    /// Each with its info, in order.
    pub fn transactions(&self) -> impl Iterator<Item = (&Transaction, &Info)> {
        self.block.transactions.iter().zip(&self.infos)
    }

    /// Whether its id proves its transactions.
    pub fn is_verified(&self) -> bool {
        self.block.stray_root.is_none() && self.rules.checks.are_complete()
    }

    /// The first transaction whose transfer of USDT its info lacks.
    pub fn unlogged_usdt(&self) -> Option<&Transaction> {
        self.transactions().find(|(tx, info)| usdt::is_unlogged(tx, info)).map(|(tx, _)| tx)
    }

    /// Whether its infos are of a node that keeps internal transactions, as far as they show.
    pub fn lists_internal(&self) -> bool {
        self.infos.iter().any(|info| info.lists_internal)
    }

    /// Those that have run code and succeeded, each with its info.
    pub fn calls(&self) -> impl Iterator<Item = (&Transaction, &Info)> {
        self.transactions().filter(|(tx, _)| tx.contract.r#type.runs_code() && tx.has_succeeded())
    }

    /// Of the logs alone, since honest nodes differ in the rest of an info.
    fn digest_of_logs(&self) -> Vec<u8> {
        let mut digest = Sha256::new();
        for (tx, info) in self.transactions() {
            for log in &info.logs {
                let lengths = [log.topics.len(), log.data.len()].map(usize::to_le_bytes);
                for part in [&tx.id, log.emitter.key(), lengths.as_flattened(), log.topics.as_flattened(), &log.data] {
                    digest.update(part);
                }
            }
        }
        digest.finalize().to_vec()
    }
}

impl Body for Executed {
    fn movements(&self, select: Select) -> Result<Movements, Fault> {
        let mut movements = Movements::from(transfers::transfers(self, select));
        if let Select::Watched(watched) = select {
            movements.others = transfers::movements(self, watched);
        }
        Ok(movements)
    }

    fn fate(&self, tx_hash: &str) -> Option<Fate> {
        let (tx, info) = self.transactions().find(|(tx, _)| const_hex::encode(tx.id) == tx_hash)?;
        let sender = tx.contract.owner.map(Account::address);
        Some(Fate { sender, failed: !tx.has_succeeded(), fee: info.fee.map(U256::from), nonce: None })
    }

    fn rows(&self, dataset: &'static Dataset) -> Batch {
        datasets::rows(self, dataset)
    }

    fn proof(&self) -> Proof {
        if self.block.stray_root.is_some() || self.unlogged_usdt().is_some() { Proof::Partial } else { Proof::Whole }
    }

    fn premises(&self) -> Vec<u8> {
        // Only a quorum compares them.
        let mut premises = if self.rules.has_quorum { self.digest_of_logs() } else { Vec::new() };
        premises.extend(self.block.stray_root.iter().flatten());
        premises
    }

    fn bytes(&self) -> usize {
        self.block.bytes() + self.infos.iter().map(Info::bytes).sum::<usize>()
    }
}
