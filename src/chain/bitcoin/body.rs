//! A verified block, and its datasets.

use alloy_primitives::U256;

use super::block::{self, Header, MAX_BLOCK_BYTES, Transactions, show};
use super::network::Network;
use super::parsed::{IndexedOutput, Parsed};
use crate::chain::{Body, Checks, Fate, Movements, Select, malformed};
use crate::dataset::Type::{Amount, Bytes, Count, Flag, Text, Time};
use crate::dataset::{Batch, Cell, Dataset};
use crate::model::{self, Height};
use crate::pool::Fault;

pub static BLOCKS: Dataset = Dataset {
    name: "blocks",
    columns: &[
        ("block_number", Count),
        ("timestamp", Time),
        ("block_hash", Text),
        ("parent_hash", Text),
        ("merkle_root", Text),
        ("version", Count),
        ("bits", Count),
        ("nonce", Count),
        ("size", Count),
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
        ("version", Count),
        ("lock_time", Count),
        ("size", Count),
        ("is_coinbase", Flag),
        ("input_count", Count),
        ("output_count", Count),
        ("output_value", Amount),
    ],
};

pub static INPUTS: Dataset = Dataset {
    name: "inputs",
    columns: &[
        ("block_number", Count),
        ("timestamp", Time),
        ("transaction_index", Count),
        ("transaction_hash", Text),
        ("input_index", Count),
        ("spent_transaction_hash", Text),
        ("spent_output_index", Count),
        ("script", Bytes),
        ("sequence", Count),
    ],
};

pub static OUTPUTS: Dataset = Dataset {
    name: "outputs",
    columns: &[
        ("block_number", Count),
        ("timestamp", Time),
        ("transaction_index", Count),
        ("transaction_hash", Text),
        ("output_index", Count),
        ("value", Amount),
        ("address", Text),
        ("script", Bytes),
    ],
};

/// A block that has passed its checks.
pub struct Block {
    pub summary: model::Header,
    pub header: Header,
    parsed: Parsed,
}

impl Block {
    /// `hex` is the raw block, and `hash` what the node calls it. Its target is not yet held against its parent's.
    pub fn verified(
        hex: &str,
        height: Height,
        hash: &str,
        network: &'static Network,
        checks: &Checks,
    ) -> Result<Self, Fault> {
        if hex.len() / 2 > MAX_BLOCK_BYTES {
            return Err(malformed(format!("a block of more than {} MB", MAX_BLOCK_BYTES >> 20)));
        }
        let raw = const_hex::decode(hex).map_err(malformed)?;
        let (header, transactions) = block::verified(&raw, height, hash, network, checks)?;
        let summary = header.summary(height, hash);
        Ok(Self { summary, header, parsed: Parsed { network, is_verified: checks.are_complete(), raw, transactions } })
    }
}

/// Each row is written in the order of its dataset's columns.
impl Block {
    fn push_block(&self, batch: &mut Batch) {
        batch.push(&[
            self.summary.height.into(),
            Cell::time(self.summary.timestamp),
            self.summary.hash.as_str().into(),
            self.summary.parent.as_str().into(),
            (&show(&self.header.merkle_root)).into(),
            u64::from(self.header.version).into(),
            u64::from(self.header.bits).into(),
            u64::from(self.header.nonce).into(),
            self.parsed.raw.len().into(),
            self.parsed.transactions.list.len().into(),
        ]);
    }

    fn push_transactions(&self, batch: &mut Batch) {
        for (position, tx) in self.parsed.transactions.list.iter().enumerate() {
            let output_value: U256 = self.parsed.outputs(tx).map(|output| U256::from(output.value)).sum();
            batch.push(&[
                self.summary.height.into(),
                Cell::time(self.summary.timestamp),
                position.into(),
                (&show(&tx.id)).into(),
                u64::from(tx.version).into(),
                u64::from(tx.lock_time).into(),
                tx.size.into(),
                (position == 0).into(),
                tx.inputs.len().into(),
                tx.outputs.len().into(),
                output_value.into(),
            ]);
        }
    }

    fn push_inputs(&self, batch: &mut Batch) {
        for (position, tx) in self.parsed.transactions.list.iter().enumerate() {
            let tx_hash = show(&tx.id);
            let spends_coins = position > 0;
            for (index, input) in self.parsed.transactions.inputs[tx.inputs.clone()].iter().enumerate() {
                let [spent_id @ .., a, b, c, d] = &input.spends;
                let spent_hash = spends_coins.then(|| show(spent_id));
                let spent_index = spends_coins.then_some(u64::from(u32::from_le_bytes([*a, *b, *c, *d])));
                batch.push(&[
                    self.summary.height.into(),
                    Cell::time(self.summary.timestamp),
                    position.into(),
                    (&tx_hash).into(),
                    index.into(),
                    spent_hash.as_ref().into(),
                    spent_index.into(),
                    (&self.parsed.raw[input.script.clone()]).into(),
                    u64::from(input.sequence).into(),
                ]);
            }
        }
    }

    fn push_outputs(&self, batch: &mut Batch) {
        for (position, tx) in self.parsed.transactions.list.iter().enumerate() {
            let tx_hash = show(&tx.id);
            for IndexedOutput { index, value, script } in self.parsed.outputs(tx) {
                let address = self.parsed.network.address(script).filter(|_| !self.parsed.is_mweb_carrier(script));
                batch.push(&[
                    self.summary.height.into(),
                    Cell::time(self.summary.timestamp),
                    position.into(),
                    (&tx_hash).into(),
                    u64::from(index).into(),
                    U256::from(value).into(),
                    address.as_ref().map(|address| &address.text).into(),
                    script.into(),
                ]);
            }
        }
    }
}

impl Body for Block {
    fn movements(&self, select: Select) -> Result<Movements, Fault> {
        // The genesis output can never be spent.
        if self.summary.height == 0 {
            return Ok(Movements::default());
        }
        Ok(self.parsed.movements(select, Some(self.summary.height)))
    }

    fn fate(&self, tx_hash: &str) -> Option<Fate> {
        self.parsed.transactions.list.iter().any(|tx| show(&tx.id) == tx_hash).then(Fate::default)
    }

    fn rows(&self, dataset: &'static Dataset) -> Batch {
        let mut batch = Batch::new(dataset, 0);
        match dataset.name {
            "blocks" => self.push_block(&mut batch),
            "transactions" => self.push_transactions(&mut batch),
            "inputs" => self.push_inputs(&mut batch),
            "outputs" => self.push_outputs(&mut batch),
            other => unreachable!("{other} is not among the datasets that a chain of Bitcoin's family offers"),
        }
        batch
    }

    fn bytes(&self) -> usize {
        let Transactions { list, inputs, outputs } = &self.parsed.transactions;
        // The inputs are held once more, as the block's spends.
        self.parsed.raw.len() + 2 * size_of_val(&list[..]) + 2 * size_of_val(&inputs[..]) + size_of_val(&outputs[..])
    }
}
