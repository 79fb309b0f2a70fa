//! The EVM's datasets. Each row is written right below its columns, in their order.

use alloy_primitives::U256;

use super::body::Executed;
use crate::dataset::Type::{Amount, Bytes, Count, Flag, Id, Text, Time};
use crate::dataset::{Batch, Cell, Dataset};

pub static BLOCKS: Dataset = Dataset {
    name: "blocks",
    columns: &[
        ("block_number", Count),
        ("block_hash", Id),
        ("parent_hash", Id),
        ("timestamp", Time),
        ("miner", Id),
        ("state_root", Id),
        ("transactions_root", Id),
        ("receipts_root", Id),
        ("gas_limit", Count),
        ("gas_used", Count),
        ("base_fee_per_gas", Amount),
        ("extra_data", Bytes),
        ("transaction_count", Count),
    ],
};

fn blocks(executed: &Executed) -> Batch {
    let header = &executed.block.header;
    let mut batch = Batch::new(&BLOCKS, 1);
    batch.push(&[
        header.number.into(),
        (&header.hash).into(),
        (&header.parent_hash).into(),
        Cell::time(header.timestamp),
        header.miner.as_ref().into(),
        header.state_root.as_ref().into(),
        header.transactions_root.as_ref().into(),
        header.receipts_root.as_ref().into(),
        header.gas_limit.into(),
        header.gas_used.into(),
        header.base_fee.into(),
        (&header.extra_data).into(),
        executed.receipts.list.len().into(),
    ]);
    batch
}

pub static TRANSACTIONS: Dataset = Dataset {
    name: "transactions",
    columns: &[
        ("block_number", Count),
        ("timestamp", Time),
        ("transaction_index", Count),
        ("transaction_hash", Id),
        ("transaction_type", Count),
        ("nonce", Count),
        ("from_address", Id),
        ("to_address", Id),
        ("value", Amount),
        ("input", Bytes),
        ("gas_limit", Count),
        ("gas_price", Amount),
        ("max_fee_per_gas", Amount),
        ("max_priority_fee_per_gas", Amount),
        ("success", Flag),
        ("gas_used", Count),
        ("cumulative_gas_used", Count),
        ("effective_gas_price", Amount),
        ("contract_address", Id),
    ],
};

fn transactions(executed: &Executed) -> Batch {
    let header = &executed.block.header;
    let mut batch = Batch::new(&TRANSACTIONS, executed.receipts.list.len());
    for (index, (tx, receipt)) in executed.transactions().enumerate() {
        batch.push(&[
            header.number.into(),
            Cell::time(header.timestamp),
            index.into(),
            (&tx.hash).into(),
            u64::from(tx.kind).into(),
            tx.nonce.into(),
            (&tx.from).into(),
            tx.to.as_ref().into(),
            tx.value.into(),
            (&executed.block.inputs[tx.input.clone()]).into(),
            tx.gas.into(),
            tx.gas_price.into(),
            tx.max_fee.into(),
            tx.max_priority_fee.into(),
            executed.succeeded(index).into(),
            receipt.gas_used.into(),
            receipt.cumulative_gas_used.into(),
            receipt.effective_gas_price.into(),
            receipt.contract_address.as_ref().into(),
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
        ("transaction_hash", Id),
        ("address", Id),
        ("topic0", Id),
        ("topic1", Id),
        ("topic2", Id),
        ("topic3", Id),
        ("data", Bytes),
    ],
};

fn logs(executed: &Executed) -> Batch {
    let header = &executed.block.header;
    let mut batch = Batch::new(&LOGS, executed.receipts.logs.len());
    for (index, (tx, receipt)) in executed.transactions().enumerate() {
        for log_index in receipt.logs.clone() {
            let log = &executed.receipts.logs[log_index];
            batch.push(&[
                header.number.into(),
                Cell::time(header.timestamp),
                index.into(),
                log_index.into(),
                (&tx.hash).into(),
                (&log.address).into(),
                log.topics().first().into(),
                log.topics().get(1).into(),
                log.topics().get(2).into(),
                log.topics().get(3).into(),
                (&executed.receipts.data[log.data.clone()]).into(),
            ]);
        }
    }
    batch
}

pub static WITHDRAWALS: Dataset = Dataset {
    name: "withdrawals",
    columns: &[
        ("block_number", Count),
        ("timestamp", Time),
        ("withdrawal_index", Count),
        ("validator_index", Count),
        ("address", Id),
        ("amount_gwei", Amount),
    ],
};

fn withdrawals(executed: &Executed) -> Batch {
    let header = &executed.block.header;
    let mut batch = Batch::new(&WITHDRAWALS, executed.block.withdrawals.len());
    for withdrawal in &executed.block.withdrawals {
        batch.push(&[
            header.number.into(),
            Cell::time(header.timestamp),
            withdrawal.index.into(),
            withdrawal.validator.into(),
            (&withdrawal.address).into(),
            U256::from(withdrawal.gwei).into(),
        ]);
    }
    batch
}

pub static TRACES: Dataset = Dataset {
    name: "traces",
    columns: &[
        ("block_number", Count),
        ("timestamp", Time),
        ("transaction_index", Count),
        ("transaction_hash", Id),
        ("trace_address", Text),
        ("call_type", Text),
        ("from_address", Id),
        ("to_address", Id),
        ("value", Amount),
        ("gas", Count),
        ("gas_used", Count),
        ("input", Bytes),
        ("output", Bytes),
        ("error", Text),
        ("reverted", Flag),
    ],
};

fn traces(executed: &Executed) -> Batch {
    let (header, traces) = (&executed.block.header, &executed.traces);
    let mut batch = Batch::new(&TRACES, traces.frames.iter().map(Vec::len).sum());
    for (index, (tx, frames)) in executed.block.transactions.iter().zip(&traces.frames).enumerate() {
        let mut path: Vec<usize> = Vec::new();
        for frame in frames {
            if let Some(level) = frame.depth.checked_sub(1) {
                let position = path.get(level).map_or(0, |sibling| sibling + 1);
                path.truncate(level);
                path.push(position);
            }
            batch.push(&[
                header.number.into(),
                Cell::time(header.timestamp),
                index.into(),
                (&tx.hash).into(),
                (&path.iter().map(usize::to_string).collect::<Vec<_>>().join("_")).into(),
                frame.kind.name().into(),
                frame.from.as_ref().into(),
                frame.to.as_ref().into(),
                frame.value.into(),
                frame.gas.into(),
                frame.gas_used.into(),
                (&traces.data[frame.input.clone()]).into(),
                (&traces.data[frame.output.clone()]).into(),
                frame.error.as_ref().into(),
                frame.reverted.into(),
            ]);
        }
    }
    batch
}

/// `dataset` must be one of those in this module.
pub fn rows(executed: &Executed, dataset: &'static Dataset) -> Batch {
    match dataset.name {
        "blocks" => blocks(executed),
        "transactions" => transactions(executed),
        "logs" => logs(executed),
        "withdrawals" => withdrawals(executed),
        "traces" => traces(executed),
        other => unreachable!("{other} is not among the datasets that an EVM chain offers"),
    }
}
