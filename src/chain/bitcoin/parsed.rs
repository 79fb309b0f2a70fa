//! The transactions of a block, or one of a mempool, and what they move.

use std::collections::BTreeSet;
use std::ops::Range;

use alloy_primitives::U256;

use super::block::{self, CoinId, MWEB_FLAG, Place, Transaction, Transactions, show};
use super::network::{Flavour, Network};
use super::owner::Unlocking;
use super::spends::{Spender, Spends};
use crate::chain::reader::Reader;
use crate::chain::{Movements, Select, malformed};
use crate::model::{self, Height, Holding, Transfer};
use crate::pool::Fault;

const PEG_OUT_MATURITY: u64 = 6;
/// An input with a lower sequence allows its transaction to be replaced.
const FIRST_FINAL_SEQUENCE: u32 = 0xffff_fffe;

/// It keeps the raw bytes, into which its scripts point.
pub struct Parsed {
    pub network: &'static Network,
    pub is_verified: bool,
    pub raw: Vec<u8>,
    pub transactions: Transactions,
}

/// An output with its script at hand.
pub struct IndexedOutput<'a> {
    /// Among those of its transaction.
    pub index: u32,
    pub value: u64,
    pub script: &'a [u8],
}

/// The same bytes by which an input names this output.
pub fn coin_id(transaction: &block::Hash, index: u32) -> CoinId {
    let mut id = [0; 36];
    id[..32].copy_from_slice(transaction);
    id[32..].copy_from_slice(&index.to_le_bytes());
    id
}

impl Parsed {
    /// One transaction that is in no block. `None` if it lies wholly within MWEB, where no address can be seen.
    pub fn unmined(raw: Vec<u8>, network: &'static Network) -> Result<Option<Self>, Fault> {
        if network.flavour == Flavour::Litecoin && matches!(raw[..], [_, _, _, _, 0, MWEB_FLAG, 0, 0, ..]) {
            return Ok(None);
        }
        let (mut reader, mut transactions) = (Reader::new(&raw), Transactions::default());
        transactions.read_one(&mut reader, &raw, network.flavour, Place::Alone)?;
        if !reader.rest().is_empty() {
            return Err(malformed("bytes follow the transaction"));
        }
        // The id covers what it pays, so its coins are as certain as a block's.
        Ok(Some(Self { network, is_verified: true, raw, transactions }))
    }

    /// The bytes that its transactions' ids cover.
    pub fn without_witnesses(&self) -> Box<[u8]> {
        let stripped = |tx: &Transaction| {
            [&tx.version.to_le_bytes(), &self.raw[tx.body.clone()], &tx.lock_time.to_le_bytes()].concat()
        };
        self.transactions.list.iter().flat_map(stripped).collect()
    }

    /// Whether any output may be to one of these addresses.
    pub fn pays(&self, select: Select) -> bool {
        self.transactions.outputs.iter().any(|output| select.wants(&self.raw[output.script.clone()]))
    }

    /// Whether any input says so itself (BIP 125).
    pub fn signals_replacement(&self) -> bool {
        self.transactions.inputs.iter().any(|input| input.sequence < FIRST_FINAL_SEQUENCE)
    }

    /// The transactions whose outputs it spends, some perhaps more than once.
    pub fn parents(&self) -> impl Iterator<Item = block::Hash> {
        self.transactions.inputs.iter().filter_map(|input| input.spends.first_chunk().copied())
    }

    /// In their order.
    pub fn outputs(&self, tx: &Transaction) -> impl Iterator<Item = IndexedOutput<'_>> {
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
    pub fn is_mweb_carrier(&self, script: &[u8]) -> bool {
        self.network.flavour == Flavour::Litecoin && script.len() == 34 && matches!(script, [0x58 | 0x59, 32, ..])
    }

    /// The head from which the outputs of the transaction at this position can be spent, if not at once.
    fn matures_at(&self, height: Height, position: usize, tx: &Transaction) -> Option<Height> {
        match position {
            0 => Some(self.network.coinbase_matures_at(height)),
            _ => tx.is_hogex.then_some(height + PEG_OUT_MATURITY),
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

    /// `height` is that of their block, whose first transaction is a coinbase.
    pub fn movements(&self, select: Select, height: Option<Height>) -> Movements {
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
                transfers.push(Transfer {
                    to,
                    verified,
                    locked_until: height.and_then(|height| self.matures_at(height, position, tx)),
                    ..transfer
                });
            }
            if is_watching && (position > 0 || height.is_none()) {
                spends.spenders.push(self.spender(tx, tx_hash, first_output..transfers.len(), select));
            }
        }
        Movements { dependent: Some(Box::new(spends)), ..transfers.into() }
    }
}
