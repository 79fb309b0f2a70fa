//! Solana's datasets. Each row is written right below its columns, in their order.
//!
//! Hashes, signatures and addresses are text, spelt as events spell them. An empty slot has no row.

use alloy_primitives::U256;

use super::block::Block;
use crate::dataset::Type::{Amount, Count, Flag, Text, Time};
use crate::dataset::{Batch, Cell, Dataset};

/// The rows of one of the two below.
pub fn rows(block: &Block, dataset: &'static Dataset) -> Batch {
    match dataset.name {
        "blocks" => blocks(block),
        "transactions" => transactions(block),
        other => unreachable!("{other} is not among the datasets that Solana offers"),
    }
}

fn time(block: &Block) -> Cell<'static> {
    block.header.time.map_or(Cell::Null, Cell::time)
}

pub static BLOCKS: Dataset = Dataset {
    name: "blocks",
    columns: &[
        ("block_number", Count),
        ("timestamp", Time),
        ("block_hash", Text),
        ("parent_hash", Text),
        ("parent_slot", Count),
        ("block_height", Count),
        ("transaction_count", Count),
    ],
};

fn blocks(block: &Block) -> Batch {
    let header = &block.header;
    let mut batch = Batch::new(&BLOCKS, 1);
    batch.push(&[
        header.slot.into(),
        time(block),
        (&header.hash.to_string()).into(),
        (&header.parent.to_string()).into(),
        header.parent_slot.into(),
        header.block_height.into(),
        block.transactions.len().into(),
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
        ("message_version", Text),
        ("fee_payer", Text),
        ("fee", Amount),
        ("compute_units", Count),
        ("success", Flag),
        ("error", Text),
    ],
};

fn transactions(block: &Block) -> Batch {
    let mut batch = Batch::new(&TRANSACTIONS, block.transactions.len());
    for (index, transaction) in block.transactions.iter().enumerate() {
        batch.push(&[
            block.header.slot.into(),
            time(block),
            index.into(),
            (&transaction.signature.to_string()).into(),
            <&str>::from(transaction.version).into(),
            (&transaction.payer.to_string()).into(),
            U256::from(transaction.fee).into(),
            transaction.compute_units.into(),
            transaction.error.is_none().into(),
            transaction.error.as_deref().into(),
        ]);
    }
    batch
}
