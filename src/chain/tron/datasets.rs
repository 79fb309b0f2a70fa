//! Tron's datasets. Each row is written right below its columns, in their order.
//!
//! Hashes and addresses are text, spelt as events spell them.

use alloy_primitives::U256;

use super::account::Account;
use super::body::Executed;
use super::contract::amount;
use super::ret::Outcome;
use crate::dataset::Type::{Amount, Bytes, Count, Flag, Text, Time};
use crate::dataset::{Batch, Cell, Dataset};

/// The rows of one of the three below.
pub fn rows(executed: &Executed, dataset: &'static Dataset) -> Batch {
    match dataset.name {
        "blocks" => blocks(executed),
        "transactions" => transactions(executed),
        "logs" => logs(executed),
        other => unreachable!("{other} is not among the datasets that Tron offers"),
    }
}

fn time(executed: &Executed) -> Cell<'static> {
    Cell::time(executed.block.header.millis / 1000)
}

fn text(account: Option<Account>) -> Option<String> {
    account.map(|account| account.to_string())
}

pub static BLOCKS: Dataset = Dataset {
    name: "blocks",
    columns: &[
        ("block_number", Count),
        ("timestamp", Time),
        ("block_hash", Text),
        ("parent_hash", Text),
        ("producer", Text),
        ("transactions_root", Text),
        ("version", Count),
        ("transaction_count", Count),
        ("verified", Flag),
    ],
};

fn blocks(executed: &Executed) -> Batch {
    let header = &executed.block.header;
    let mut batch = Batch::new(&BLOCKS, 1);
    batch.push(&[
        header.height.into(),
        time(executed),
        (&const_hex::encode(header.id)).into(),
        (&const_hex::encode(&header.parent)).into(),
        text(header.producer).as_ref().into(),
        (&const_hex::encode(&header.transactions_root)).into(),
        amount(header.version.into()).into(),
        executed.block.transactions.len().into(),
        executed.is_verified().into(),
    ]);
    batch
}

pub static TRANSACTIONS: Dataset = Dataset {
    name: "transactions",
    columns: &[
        ("block_number", Count),
        ("timestamp", Time),
        ("transaction_index", Count),
        ("transaction_hash", Text),
        ("contract_type", Text),
        ("from_address", Text),
        ("to_address", Text),
        ("value", Amount),
        ("token", Text),
        ("token_value", Amount),
        ("input", Bytes),
        ("memo", Text),
        ("result", Text),
        ("success", Flag),
        ("fee_limit", Amount),
        ("fee", Amount),
        ("energy_used", Count),
    ],
};

fn transactions(executed: &Executed) -> Batch {
    let mut batch = Batch::new(&TRANSACTIONS, executed.infos.len());
    for (index, (tx, info)) in executed.transactions().enumerate() {
        let contract = &tx.contract;
        batch.push(&[
            executed.block.header.height.into(),
            time(executed),
            index.into(),
            (&const_hex::encode(tx.id)).into(),
            (&contract.r#type.to_string()).into(),
            text(contract.owner).as_ref().into(),
            text(contract.recipient).as_ref().into(),
            U256::from(contract.trx).into(),
            contract.tokens.as_ref().map(|(token, _)| token.to_string()).as_ref().into(),
            contract.tokens.as_ref().map(|(_, amount)| U256::from(*amount)).into(),
            (&contract.input).into(),
            tx.memo.text().as_ref().into(),
            (tx.outcome != Outcome::Default).then(|| <&str>::from(tx.outcome)).into(),
            tx.has_succeeded().into(),
            U256::from(tx.fee_limit).into(),
            info.fee.map(U256::from).into(),
            info.energy_used.into(),
        ]);
    }
    batch
}

pub static LOGS: Dataset = Dataset {
    name: "logs",
    columns: &[
        ("block_number", Count),
        ("timestamp", Time),
        ("transaction_index", Count),
        ("log_index", Count),
        ("transaction_hash", Text),
        ("address", Text),
        ("topic0", Text),
        ("topic1", Text),
        ("topic2", Text),
        ("topic3", Text),
        ("data", Bytes),
    ],
};

fn logs(executed: &Executed) -> Batch {
    let mut batch = Batch::new(&LOGS, executed.infos.iter().map(|info| info.logs.len()).sum());
    for (index, (tx, info)) in executed.transactions().enumerate() {
        for (position, log) in info.logs.iter().enumerate() {
            let topic = |number: usize| log.topics.get(number).map(const_hex::encode);
            batch.push(&[
                executed.block.header.height.into(),
                time(executed),
                index.into(),
                position.into(),
                (&const_hex::encode(tx.id)).into(),
                (&log.emitter.to_string()).into(),
                topic(0).as_ref().into(),
                topic(1).as_ref().into(),
                topic(2).as_ref().into(),
                topic(3).as_ref().into(),
                (&log.data).into(),
            ]);
        }
    }
    batch
}
