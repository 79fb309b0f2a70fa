//! A verified block's token transfers, and its datasets.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use alloy_primitives::U256;

use super::Rules;
use super::block::{Action, Receipt, Transaction};
use super::header::Header;
use super::name::Name;
use super::token::{Payment, TRANSFER, payment, supply_change};
use super::wire::Status;
use crate::chain::{Body, Fate, Movements, Select};
use crate::dataset::Type::{Bytes, Count, Flag, Text, Time};
use crate::dataset::{Batch, Cell, Dataset};
use crate::model::{Address, Kind, Memo, Transfer};
use crate::pool::{Fault, FaultKind};

/// It pays back EOS for A and A for EOS, one for one.
const SWAPPER: Name = Name::parse("core.vaulta").expect("a name");
const SYSTEM_TOKEN: Name = Name::parse("eosio.token").expect("a name");
/// They hold what an account has put into stake, RAM, REX and bids for names, and pay it back to that account alone.
const KEEPERS: [Option<Name>; 4] =
    [Name::parse("eosio.stake"), Name::parse("eosio.ram"), Name::parse("eosio.rex"), Name::parse("eosio.names")];

pub static BLOCKS: Dataset = Dataset {
    name: "blocks",
    columns: &[
        ("block_number", Count),
        ("timestamp", Time),
        ("block_hash", Text),
        ("parent_hash", Text),
        ("producer", Text),
        ("schedule_version", Count),
        ("transaction_count", Count),
    ],
};

pub static TRANSACTIONS: Dataset = Dataset {
    name: "transactions",
    columns: &[
        ("block_number", Count),
        ("timestamp", Time),
        ("transaction_index", Count),
        ("transaction_hash", Text),
        ("status", Text),
        ("cpu_usage_us", Count),
        ("net_usage_words", Count),
    ],
};

pub static ACTIONS: Dataset = Dataset {
    name: "actions",
    columns: &[
        ("block_number", Count),
        ("timestamp", Time),
        ("transaction_hash", Text),
        ("action_index", Count),
        ("global_sequence", Count),
        ("account", Text),
        ("name", Text),
        ("authorizers", Text),
        ("data", Bytes),
        ("verified", Flag),
    ],
};

/// A block that has passed its checks, with its traced actions if traces are read.
pub struct Block {
    pub rules: Arc<Rules>,
    pub header: Arc<Header>,
    pub transactions: Vec<Transaction>,
}

impl Block {
    /// `None` if the action is no token's transfer. One of a listed contract that cannot be read fails the block.
    fn payment_in<'a>(&self, tx: &Transaction, action: &'a Action) -> Result<Option<Payment<'a>>, Fault> {
        if action.name != TRANSFER {
            return Ok(None);
        }
        let is_listed = self.rules.contracts.contains(&action.account);
        match payment(&action.data) {
            None if is_listed => Err(FaultKind::Unprovable.because(format!(
                "a transfer of the listed contract {} in {} is not in the standard layout",
                action.account,
                const_hex::encode(tx.id)
            ))),
            // Other contracts use the name for other things.
            read => Ok(read.filter(|payment| is_listed || !payment.has_trailing_bytes)),
        }
    }

    fn is_verified(&self, action: &Action) -> bool {
        action.is_proved && self.rules.checks.are_complete()
    }

    /// The transactions that the block lists, which are all but `onblock`.
    fn listed(&self) -> impl Iterator<Item = (&Transaction, Receipt)> {
        self.transactions.iter().filter_map(|tx| Some((tx, tx.receipt?)))
    }

    fn time(&self) -> Cell<'_> {
        Cell::Number(self.header.millis as u64)
    }

    fn push_block(&self, batch: &mut Batch) {
        let Header { summary, producer, schedule_version, .. } = &*self.header;
        batch.push(&[
            summary.height.into(),
            self.time(),
            summary.hash.as_str().into(),
            summary.parent.as_str().into(),
            (&producer.to_string()).into(),
            u64::from(*schedule_version).into(),
            self.listed().count().into(),
        ]);
    }

    fn push_transactions(&self, batch: &mut Batch) {
        for (index, (tx, receipt)) in self.listed().enumerate() {
            batch.push(&[
                self.header.summary.height.into(),
                self.time(),
                index.into(),
                (&const_hex::encode(tx.id)).into(),
                <&str>::from(receipt.status).into(),
                u64::from(receipt.cpu_usage_us).into(),
                u64::from(receipt.net_usage_words).into(),
            ]);
        }
    }

    fn push_actions(&self, tx: &Transaction, batch: &mut Batch) {
        for (index, action) in tx.actions.iter().enumerate() {
            let authorizers: Vec<_> =
                action.authorization.iter().map(|level| format!("{}@{}", level.actor, level.permission)).collect();
            batch.push(&[
                self.header.summary.height.into(),
                self.time(),
                (&const_hex::encode(tx.id)).into(),
                index.into(),
                action.global_sequence.into(),
                (&action.account.to_string()).into(),
                (&action.name.to_string()).into(),
                (&authorizers.join(",")).into(),
                (&action.data).into(),
                self.is_verified(action).into(),
            ]);
        }
    }
}

/// Whether a payment is an account's own funds on their way to or from the other token, or the system's keeping.
fn is_conversion(tx: &Transaction, action: &Action, payment: &Payment) -> bool {
    let asked_for_it =
        || tx.actions.iter().flat_map(|action| &action.authorization).any(|level| level.actor == payment.to);
    let is_kept = [payment.from, payment.to].iter().any(|end| KEEPERS.contains(&Some(*end)));
    [SYSTEM_TOKEN, SWAPPER].contains(&action.account)
        && (is_kept || payment.to == SWAPPER || (payment.from == SWAPPER && asked_for_it()))
}

/// The accounts that authorised the transaction itself. An inline action's authority is only its contract's.
fn signers(tx: &Transaction) -> Vec<Address> {
    // The block does not show a deferred transaction's actions, of which the first is surely its own.
    let own = tx.actions.iter().enumerate().filter(|(index, action)| action.is_proved || *index == 0);
    let actors: BTreeSet<_> = own.flat_map(|(_, action)| &action.authorization).map(|level| level.actor).collect();
    actors.into_iter().map(Name::address).collect()
}

impl Body for Block {
    fn movements(&self, select: Select) -> Result<Movements, Fault> {
        let mut transfers = Vec::new();
        for tx in &self.transactions {
            let signers = LazyCell::new(|| signers(tx));
            for (index, action) in tx.actions.iter().enumerate() {
                let Some(payment) = self.payment_in(tx, action)? else { continue };
                if !select.wants(&payment.from.key()) && !select.wants(&payment.to.key()) {
                    continue;
                }

                transfers.push(Transfer {
                    kind: Kind::new("token"),
                    asset: payment.quantity.asset(action.account),
                    decimals: Some(payment.quantity.precision),
                    from: Some(payment.from.address()),
                    to: Some(payment.to.address()),
                    signers: if select.is_for_events() { signers.clone() } else { Vec::new() },
                    memo: Memo::Given(payment.memo.to_vec()),
                    verified: self.is_verified(action),
                    is_traced: !action.is_proved,
                    is_conversion: is_conversion(tx, action, &payment),
                    ..Transfer::native(
                        Some(const_hex::encode(tx.id)),
                        format!("action:{index}"),
                        U256::from(payment.quantity.amount),
                    )
                });
            }
        }
        let mut movements = Movements::from(transfers);
        if let Select::Watched(watched) = select {
            let actions = self.transactions.iter().flat_map(|tx| &tx.actions);
            let issued =
                actions.filter(|action| self.rules.contracts.contains(&action.account)).filter_map(supply_change);
            movements.others = issued.filter(|movement| watched.may_hold(&movement.address.key)).collect();
        }
        Ok(movements)
    }

    fn fate(&self, tx_hash: &str) -> Option<Fate> {
        let tx = self.transactions.iter().find(|tx| const_hex::encode(tx.id) == tx_hash)?;
        let has_failed = |receipt: Receipt| !matches!(receipt.status, Status::Executed | Status::Delayed);
        let first_actor = tx.actions.first().and_then(|action| action.authorization.first());
        let sender = first_actor.map(|level| level.actor.address());
        Some(Fate { sender, failed: tx.receipt.is_some_and(has_failed), ..Fate::default() })
    }

    fn rows(&self, dataset: &'static Dataset) -> Batch {
        let mut batch = Batch::new(dataset, 0);
        match dataset.name {
            "blocks" => self.push_block(&mut batch),
            "transactions" => self.push_transactions(&mut batch),
            "actions" => self.transactions.iter().for_each(|tx| self.push_actions(tx, &mut batch)),
            other => unreachable!("{other} is not among the datasets that an Antelope chain offers"),
        }
        batch
    }

    fn bytes(&self) -> usize {
        let actions = self.transactions.iter().flat_map(|tx| &tx.actions);
        512 + size_of_val(&self.transactions[..])
            + actions.map(|action| 32 + size_of::<Action>() + action.data.len()).sum::<usize>()
    }
}
