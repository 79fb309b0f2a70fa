//! A verified block's outputs and spends, and its datasets.

use std::collections::BTreeSet;
use std::ops::Range;

use alloy_primitives::U256;

use super::block::{self, CoinId, Header, MAX_BLOCK_BYTES, Output, Transaction, Transactions, show};
use super::network::{Flavour, Network};
use super::owner::Unlocking;
use super::spends::{Spender, Spends};
use crate::chain::{Body, Checks, Movements, Select, malformed};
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

pub struct Block {
    pub summary: model::Header,
    network: &'static Network,
    is_verified: bool,
    raw: Vec<u8>,
    pub header: Header,
    transactions: Transactions,
}

pub fn coin_id(transaction: &block::Hash, index: u32) -> CoinId {
    let mut id = [0; 36];
    id[..32].copy_from_slice(transaction);
    id[32..].copy_from_slice(&index.to_le_bytes());
    id
}

impl Block {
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
        let (header, transactions) = block::verified(&raw, (height, hash), network, checks)?;
        let summary = header.summary(height, hash);
        Ok(Self { summary, network, is_verified: checks.are_complete(), raw, header, transactions })
    }

    fn outputs(&self, tx: &Transaction) -> impl Iterator<Item = (u32, &Output, &[u8])> {
        let outputs = (0..).zip(&self.transactions.outputs[tx.outputs.clone()]);
        outputs.map(|(index, output)| (index, output, &self.raw[output.script.clone()]))
    }

    fn unlockings(&self, tx: &Transaction) -> impl Iterator<Item = Unlocking<'_>> {
        self.transactions.inputs[tx.inputs.clone()].iter().map(|input| Unlocking {
            script: &self.raw[input.script.clone()],
            witness_items: input.witness.0,
            last_witness_item: &self.raw[input.witness.1.clone()],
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
            payees: self.outputs(tx).filter(|(_, output, _)| output.value > 0).count(),
            verified: self.is_verified,
        }
    }
}

impl Body for Block {
    fn movements(&self, select: Select) -> Result<Movements, Fault> {
        // The genesis output can never be spent.
        if self.summary.height == 0 {
            return Ok(Movements::default());
        }
        let (mut transfers, mut spends) = (Vec::new(), Spends::default());
        let is_watching = matches!(select, Select::Watched(_));
        for (position, tx) in self.transactions.list.iter().enumerate() {
            let (tx_hash, first_output) = (show(&tx.id), transfers.len());
            let selected =
                self.outputs(tx).filter(|(.., script)| select.wants(script) && !self.is_mweb_carrier(script));
            for (index, output, script) in selected {
                let (to, amount, verified) = (self.network.address(script), output.value, self.is_verified);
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
        Ok(Movements { transfers, dependent: Some(Box::new(spends)) })
    }

    fn rows(&self, dataset: &'static Dataset) -> Batch {
        let (Transactions { list, inputs, .. }, summary) = (&self.transactions, &self.summary);
        let (mut batch, number) = (Batch::new(dataset, 0), |number: u32| Cell::from(u64::from(number)));
        let mut push = |cells: &[&[Cell]]| {
            batch.push(&[&[summary.height.into(), Cell::time(summary.timestamp)][..], &cells.concat()].concat());
        };
        if dataset.name == BLOCKS.name {
            let Header { version, merkle_root, bits, nonce, .. } = self.header;
            let hashes = [summary.hash.as_str(), summary.parent.as_str(), &show(&merkle_root)];
            push(&[
                &hashes.map(Cell::from),
                &[version, bits, nonce].map(number),
                &[self.raw.len().into(), list.len().into()],
            ]);
            return batch;
        }
        for (position, tx) in list.iter().enumerate() {
            let tx_hash = show(&tx.id);
            let place = [position.into(), (&tx_hash).into()];
            if dataset.name == TRANSACTIONS.name {
                let total: U256 = self.outputs(tx).map(|(_, output, _)| U256::from(output.value)).sum();
                let counts = [tx.size.into(), (position == 0).into(), tx.inputs.len().into(), tx.outputs.len().into()];
                push(&[&place, &[tx.version, tx.lock_time].map(number), &counts, &[total.into()]]);
            } else if dataset.name == INPUTS.name {
                for (index, input) in inputs[tx.inputs.clone()].iter().enumerate() {
                    let [.., a, b, c, d] = input.spends;
                    let spent = (position > 0).then(|| (show(&input.spends[..32]), u32::from_le_bytes([a, b, c, d])));
                    let spent = spent.as_ref().map_or([Cell::Null; 2], |(hash, index)| [hash.into(), number(*index)]);
                    push(&[
                        &place,
                        &[index.into()],
                        &spent,
                        &[(&self.raw[input.script.clone()]).into(), number(input.sequence)],
                    ]);
                }
            } else {
                for (index, output, script) in self.outputs(tx) {
                    let address =
                        self.network.address(script).filter(|_| !self.is_mweb_carrier(script)).map(|a| a.text);
                    push(&[
                        &place,
                        &[number(index), U256::from(output.value).into(), address.as_ref().into(), script.into()],
                    ]);
                }
            }
        }
        batch
    }

    fn bytes(&self) -> usize {
        let Transactions { list, inputs, outputs } = &self.transactions;
        // The inputs are held once more, as the block's spends.
        self.raw.len() + 2 * size_of_val(&list[..]) + 2 * size_of_val(&inputs[..]) + size_of_val(&outputs[..])
    }
}
