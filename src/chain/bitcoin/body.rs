//! A verified block's outputs and spends, and its datasets.

use std::collections::BTreeSet;
use std::ops::Range;

use alloy_primitives::U256;

use super::block::{self, CoinId, Header, MAX_BLOCK_BYTES, Transaction, Transactions, show};
use super::network::{Flavour, Network};
use super::owner::Unlocking;
use super::spends::{Spender, Spends};
use crate::chain::{Body, Checks, Fate, Movements, Select, malformed};
use crate::dataset::Type::{Amount, Bytes, Count, Flag, Text, Time};
use crate::dataset::{Batch, Cell, Dataset};
use crate::model::{self, Height, Holding, Transfer};
use crate::pool::Fault;

const PEG_OUT_MATURITY: u64 = 6;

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

/// A block that has passed its checks. It keeps its raw bytes, into which its scripts point.
pub struct Block {
    pub summary: model::Header,
    network: &'static Network,
    is_verified: bool,
    raw: Vec<u8>,
    pub header: Header,
    transactions: Transactions,
}

/// An output with its script at hand.
struct IndexedOutput<'a> {
    /// Among those of its transaction.
    index: u32,
    value: u64,
    script: &'a [u8],
}

/// The same bytes by which an input names this output.
pub fn coin_id(transaction: &block::Hash, index: u32) -> CoinId {
    let mut id = [0; 36];
    id[..32].copy_from_slice(transaction);
    id[32..].copy_from_slice(&index.to_le_bytes());
    id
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
        Ok(Self { summary, network, is_verified: checks.are_complete(), raw, header, transactions })
    }

    fn outputs(&self, tx: &Transaction) -> impl Iterator<Item = IndexedOutput<'_>> {
        let outputs = (0..).zip(&self.transactions.outputs[tx.outputs.clone()]);
        outputs.map(|(index, output)| IndexedOutput {
            index,
            value: output.value,
            script: &self.raw[output.script.clone()],
        })
    }

    fn unlockings(&self, tx: &Transaction) -> impl Iterator<Item = Unlocking<'_>> {
        self.transactions.inputs[tx.inputs.clone()].iter().map(|input| Unlocking {
            script: &self.raw[input.script.clone()],
            witness_items: input.witness.items,
            last_witness_item: &self.raw[input.witness.last_item.clone()],
        })
    }

    /// The watched addresses that a transaction's inputs show as their owners, whether or not their coins are known.
    fn signers(&self, tx: &Transaction, select: Select) -> Vec<model::Address> {
        let locks = self.unlockings(tx).flat_map(|unlocking| unlocking.locks());
        let watched: BTreeSet<_> = locks.filter(|lock| select.wants(lock.as_bytes())).collect();
        watched.iter().filter_map(|lock| self.network.address(lock.as_bytes())).collect()
    }

    /// Witness versions 8 and 9 carry MWEB's whole balance and the coins on their way into it.
    fn is_mweb_carrier(&self, script: &[u8]) -> bool {
        self.network.flavour == Flavour::Litecoin && script.len() == 34 && matches!(script, [0x58 | 0x59, 32, ..])
    }

    /// The head from which the outputs of the transaction at this position can be spent, if not at once.
    fn matures_at(&self, position: usize, tx: &Transaction) -> Option<Height> {
        match position {
            0 => Some(self.network.coinbase_matures_at(self.summary.height)),
            _ => tx.is_hogex.then_some(self.summary.height + PEG_OUT_MATURITY),
        }
    }

    fn spender(&self, tx: &Transaction, tx_hash: String, outputs: Range<usize>, select: Select) -> Spender {
        let pays_us = !outputs.is_empty();
        Spender {
            tx_hash,
            inputs: self.transactions.inputs[tx.inputs.clone()].iter().map(|input| input.spends.to_vec()).collect(),
            outputs,
            signers: if pays_us { self.signers(tx, select) } else { Vec::new() },
            hides_an_owner: pays_us && self.unlockings(tx).any(|unlocking| unlocking.hides_its_owner()),
            payees: self.outputs(tx).filter(|output| output.value > 0).count(),
            paid_out: self.outputs(tx).map(|output| u128::from(output.value)).sum(),
            verified: self.is_verified,
        }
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
            self.raw.len().into(),
            self.transactions.list.len().into(),
        ]);
    }

    fn push_transactions(&self, batch: &mut Batch) {
        for (position, tx) in self.transactions.list.iter().enumerate() {
            let output_value: U256 = self.outputs(tx).map(|output| U256::from(output.value)).sum();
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
        for (position, tx) in self.transactions.list.iter().enumerate() {
            let tx_hash = show(&tx.id);
            let spends_coins = position > 0;
            for (index, input) in self.transactions.inputs[tx.inputs.clone()].iter().enumerate() {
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
                    (&self.raw[input.script.clone()]).into(),
                    u64::from(input.sequence).into(),
                ]);
            }
        }
    }

    fn push_outputs(&self, batch: &mut Batch) {
        for (position, tx) in self.transactions.list.iter().enumerate() {
            let tx_hash = show(&tx.id);
            for IndexedOutput { index, value, script } in self.outputs(tx) {
                let address = self.network.address(script).filter(|_| !self.is_mweb_carrier(script));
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
        let mut transfers = Vec::new();
        let mut spends = Spends::default();
        let is_watching = select.is_for_events();
        let verified = self.is_verified;
        for (position, tx) in self.transactions.list.iter().enumerate() {
            let tx_hash = show(&tx.id);
            let first_output = transfers.len();
            for IndexedOutput { index, value: amount, script } in self.outputs(tx) {
                if !select.wants(script) || self.is_mweb_carrier(script) {
                    continue;
                }
                let to = self.network.address(script);
                if let Some(owner) = to.as_ref().filter(|_| is_watching && amount > 0) {
                    let id = coin_id(&tx.id, index).to_vec();
                    spends.coins.push(Holding { id, owner: owner.clone(), amount, verified });
                }
                let transfer = Transfer::native(Some(tx_hash.clone()), format!("out:{index}"), U256::from(amount));
                transfers.push(Transfer { to, verified, locked_until: self.matures_at(position, tx), ..transfer });
            }
            if is_watching && position > 0 {
                spends.spenders.push(self.spender(tx, tx_hash, first_output..transfers.len(), select));
            }
        }
        Ok(Movements { dependent: Some(Box::new(spends)), ..transfers.into() })
    }

    fn fate(&self, tx_hash: &str) -> Option<Fate> {
        self.transactions.list.iter().any(|tx| show(&tx.id) == tx_hash).then(Fate::default)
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
        let Transactions { list, inputs, outputs } = &self.transactions;
        // The inputs are held once more, as the block's spends.
        self.raw.len() + 2 * size_of_val(&list[..]) + 2 * size_of_val(&inputs[..]) + size_of_val(&outputs[..])
    }
}
