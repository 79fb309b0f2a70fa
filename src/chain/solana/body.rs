//! A block as the engine holds it.

use std::sync::Arc;

use alloy_primitives::U256;
use sha2::{Digest, Sha256};

use super::audit::Audit;
use super::block::Block;
use super::changes::{Asset, Change, TokenAccount};
use super::key::{Key, Signature};
use super::network::Rules;
use super::{datasets, transfers};
use crate::chain::{Body, Fate, Movements, Proof, Select};
use crate::dataset::{Batch, Dataset};
use crate::model::{Movement, Transfer, gain};
use crate::pool::Fault;

/// One endpoint's copy of a block.
pub struct Served {
    pub block: Block,
    pub rules: Arc<Rules>,
    pub audit: Arc<Audit>,
}

impl Served {
    /// Of every transaction's changes, so that a quorum finds a liar out before it comes to a watched address.
    fn digest(&self) -> Vec<u8> {
        let mut digest = Sha256::new();
        for transaction in &self.block.transactions {
            let changes = transaction.effects.as_ref().map_or(&[][..], |effects| &effects.changes);
            digest.update(transaction.signature.0);
            digest.update(changes.len().to_le_bytes());
            for Change { asset, address, amount } in changes {
                let mint = if let Asset::Token { mint } = asset { &mint.0[..] } else { &[] };
                for part in [&[mint.len() as u8], mint, &address.0, &amount.to_le_bytes()] {
                    digest.update(part);
                }
            }
        }
        digest.finalize().to_vec()
    }
}

impl Body for Served {
    fn movements(&self, select: Select) -> Result<Movements, Fault> {
        let (slot, mut found) = (self.block.header.slot, Vec::new());
        for transaction in &self.block.transactions {
            let Some(effects) = &transaction.effects else { continue };
            let transfers = transfers::of_transaction(effects, select, &self.rules.checks)?;
            if effects.memos.may_be_incomplete && !transfers.is_empty() {
                self.audit.hidden_memos(slot);
            }
            // An address stays selected once it is removed, so only its owner's arrival can end this warning.
            let is_mistaken = |account: &&TokenAccount| select.wants(&account.key.0) && !select.wants(&account.owner.0);
            if let Some(account) = effects.token_accounts.iter().find(is_mistaken) {
                self.audit.watched_token_account(account, slot);
            }
            let tx_fee = select.is_for_events().then_some(U256::from(transaction.fee));
            found.extend(transfers.into_iter().map(|transfer| Transfer { tx_fee, ..transfer }));
        }
        let rewards = self.block.rewards.iter().filter(|reward| select.wants(&reward.address.0));
        found.extend(rewards.map(|reward| transfers::of_reward(slot, reward)));
        let mut movements = Movements::from(found);
        if let Select::Watched(watched) = select {
            let ours = self.block.charges().filter(|(payer, _)| watched.may_hold(&payer.0));
            let loss = |(payer, lamports): (Key, u64)| Movement::native(payer.address(), -gain(U256::from(lamports)));
            movements.others = ours.map(loss).collect();
        }
        Ok(movements)
    }

    fn fate(&self, tx_hash: &str) -> Option<Fate> {
        let signature = Signature::parse(tx_hash).ok()?;
        let tx = self.block.transactions.iter().find(|tx| tx.signature.0 == signature.0)?;
        let (sender, fee) = (Some(tx.payer.address()), Some(U256::from(tx.fee)));
        Some(Fate { sender, failed: tx.error.is_some(), fee, nonce: None })
    }

    fn rows(&self, dataset: &'static Dataset) -> Batch {
        datasets::rows(&self.block, dataset)
    }

    fn proof(&self) -> Proof {
        let may_be_incomplete = self.block.has_excess_fees() || self.block.header.time.is_none();
        if may_be_incomplete { Proof::Pending } else { Proof::Whole }
    }

    fn premises(&self) -> Vec<u8> {
        // Only a quorum compares them.
        if self.rules.has_quorum { self.digest() } else { Vec::new() }
    }

    fn bytes(&self) -> usize {
        self.block.bytes()
    }
}
