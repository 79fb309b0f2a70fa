//! A verified block's token transfers, and its datasets.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use alloy_primitives::U256;

use super::Rules;
use super::block::{Action, Transaction};
use super::header::Header;
use super::name::Name;
use super::wire::Status;
use crate::chain::Movements;
use crate::chain::reader::Reader;
use crate::chain::{Body, Select};
use crate::dataset::Type::{Bytes, Count, Flag, Text, Time};
use crate::dataset::{Batch, Cell, Dataset};
use crate::model::{Address, Kind, Transfer};
use crate::pool::{Fault, FaultKind};

const TRANSFER: Name = Name::parse("transfer").expect("a name");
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

pub struct Block {
    pub rules: Arc<Rules>,
    pub header: Arc<Header>,
    pub transactions: Vec<Transaction>,
}

struct Payment<'a> {
    from: Name,
    to: Name,
    amount: u64,
    precision: u8,
    symbol: &'a str,
    memo: &'a [u8],
    has_trailing_bytes: bool,
}

/// Reads the standard token's layout from the bytes, since a node decodes with whatever ABI the contract has today.
fn payment(data: &[u8]) -> Option<Payment<'_>> {
    let mut reader = Reader::new(data);
    let (from, to, amount) = (Name(reader.u64().ok()?), Name(reader.u64().ok()?), reader.u64().ok()?);
    let (precision, symbol) =
        (reader.u8().ok()?, std::str::from_utf8(reader.take(7).ok()?).ok()?.trim_end_matches('\0'));
    let length = reader.varuint().ok()?;
    let (memo, has_trailing_bytes) = (reader.take(length).ok()?, !reader.rest().is_empty());
    let is_sane = amount < 1 << 62 && precision <= 18 && super::is_symbol(symbol);
    is_sane.then_some(Payment { from, to, amount, precision, symbol, memo, has_trailing_bytes })
}

impl Block {
    fn payments<'a>(&self, tx: &'a Transaction) -> Result<Vec<(usize, &'a Action, Payment<'a>)>, Fault> {
        let mut found = Vec::new();
        for (index, action) in tx.actions.iter().enumerate().filter(|(_, action)| action.name == TRANSFER) {
            match (payment(&action.data), self.rules.contracts.contains(&action.account)) {
                (Some(payment), is_listed) if is_listed || !payment.has_trailing_bytes => {
                    found.push((index, action, payment))
                }
                (None, true) => {
                    let (contract, id) = (action.account, const_hex::encode(tx.id));
                    let cause =
                        format!("a transfer of the listed contract {contract} in {id} is not in the standard layout");
                    return Err(FaultKind::Unprovable.because(cause));
                }
                // Other contracts use the name for other things.
                _ => {}
            }
        }
        Ok(found)
    }
}

/// Whether a payment is an account's own funds on their way to or from the other token, or the system's keeping.
fn is_conversion(tx: &Transaction, action: &Action, payment: &Payment) -> bool {
    let asked_for_it =
        || tx.actions.iter().flat_map(|action| &action.authorization).any(|(actor, _)| *actor == payment.to);
    let is_kept = [payment.from, payment.to].iter().any(|end| KEEPERS.contains(&Some(*end)));
    [SYSTEM_TOKEN, SWAPPER].contains(&action.account)
        && (is_kept || payment.to == SWAPPER || (payment.from == SWAPPER && asked_for_it()))
}

/// The accounts that authorised the transaction itself. An inline action's authority is only its contract's.
fn signers(tx: &Transaction) -> Vec<Address> {
    // The block does not show a deferred transaction's actions, of which the first is surely its own.
    let own = tx.actions.iter().enumerate().filter(|(index, action)| action.is_proved || *index == 0);
    let actors: BTreeSet<_> = own.flat_map(|(_, action)| &action.authorization).map(|(actor, _)| *actor).collect();
    actors.into_iter().map(Name::address).collect()
}

impl Body for Block {
    fn movements(&self, select: Select) -> Result<Movements, Fault> {
        let mut transfers = Vec::new();
        for tx in &self.transactions {
            let signers = LazyCell::new(|| signers(tx));
            for (index, action, payment) in self.payments(tx)? {
                if !select.wants(&payment.from.key()) && !select.wants(&payment.to.key()) {
                    continue;
                }

                transfers.push(Transfer {
                    kind: Kind::Token,
                    asset: format!("{}:{}", action.account, payment.symbol),
                    decimals: Some(payment.precision),
                    from: Some(payment.from.address()),
                    to: Some(payment.to.address()),
                    signers: if let Select::Watched(_) = select { signers.clone() } else { Vec::new() },
                    memo: Some(payment.memo.to_vec()),
                    verified: action.is_proved && self.rules.checks.are_complete(),
                    is_conversion: is_conversion(tx, action, &payment),
                    ..Transfer::native(
                        Some(const_hex::encode(tx.id)),
                        format!("action:{index}"),
                        U256::from(payment.amount),
                    )
                });
            }
        }
        Ok(transfers.into())
    }

    fn rows(&self, dataset: &'static Dataset) -> Batch {
        let (Header { summary, millis, producer, schedule_version, .. }, mut batch) =
            (&*self.header, Batch::new(dataset, 0));
        let mut push =
            |cells: &[Cell]| batch.push(&[&[summary.height.into(), Cell::Number(*millis as u64)], cells].concat());
        let receipts = || self.transactions.iter().filter_map(|tx| Some((const_hex::encode(tx.id), tx.receipt?)));
        if dataset.name == BLOCKS.name {
            let (hash, parent, version) =
                (summary.hash.as_str(), summary.parent.as_str(), u64::from(*schedule_version));
            push(&[
                hash.into(),
                parent.into(),
                (&producer.to_string()).into(),
                version.into(),
                receipts().count().into(),
            ]);
        } else if dataset.name == TRANSACTIONS.name {
            for (index, (id, (status, cpu, net))) in receipts().enumerate() {
                let status = match status {
                    Status::Executed => "executed",
                    Status::SoftFail => "soft_fail",
                    Status::HardFail => "hard_fail",
                    Status::Delayed => "delayed",
                    Status::Expired => "expired",
                };
                push(&[index.into(), (&id).into(), status.into(), u64::from(cpu).into(), u64::from(net).into()]);
            }
        } else {
            for (tx, (index, action)) in
                self.transactions.iter().flat_map(|tx| tx.actions.iter().enumerate().map(move |a| (tx, a)))
            {
                let levels: Vec<_> =
                    action.authorization.iter().map(|(actor, permission)| format!("{actor}@{permission}")).collect();
                push(&[
                    (&const_hex::encode(tx.id)).into(),
                    index.into(),
                    action.global_sequence.into(),
                    (&action.account.to_string()).into(),
                    (&action.name.to_string()).into(),
                    (&levels.join(",")).into(),
                    (&action.data).into(),
                    (action.is_proved && self.rules.checks.are_complete()).into(),
                ]);
            }
        }
        batch
    }

    fn bytes(&self) -> usize {
        let actions = self.transactions.iter().flat_map(|tx| &tx.actions);
        512 + size_of_val(&self.transactions[..])
            + actions.map(|action| 32 + size_of::<Action>() + action.data.len()).sum::<usize>()
    }
}
