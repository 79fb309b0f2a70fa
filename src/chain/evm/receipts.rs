//! A block's receipts and logs, proved against its header.

use std::ops::Range;

use alloy_primitives::{Address, B256, Bloom, U256};

use super::block::Block;
use super::check;
use super::dialect::Dialect;
use super::fees::surcharge;
use super::hex::Hex;
use super::layout::ReceiptTail;
use super::rlp::Rlp;
use super::rules::Rules;
use super::transaction::Transaction;
use super::trie::ordered_root;
use super::wire;
use crate::chain::malformed;
use crate::pool::{Fault, FaultKind};

/// Its `data` is a range of [`Receipts::data`].
pub struct Log {
    pub address: Address,
    topics: [B256; 4],
    topic_count: usize,
    pub data: Range<usize>,
}

impl Log {
    /// Appends its data to `buffer`.
    fn read(log: &wire::Log, buffer: &mut Vec<u8>) -> Result<Self, Fault> {
        let mut topics = [B256::ZERO; 4];
        let mut topic_count = 0;
        for topic in log.topics.0.into_iter().take_while(|topic| topic.is_present()) {
            topics[topic_count] = topic.fixed()?;
            topic_count += 1;
        }
        let data = log.data.append_to(buffer)?;
        Ok(Self { address: log.address.fixed()?, topics, topic_count, data })
    }

    /// From none to four.
    pub fn topics(&self) -> &[B256] {
        &self.topics[..self.topic_count]
    }
}

/// What came of one transaction. Its `logs` are a range of [`Receipts::logs`].
pub struct Receipt {
    /// `None` before Byzantium, when the receipt does not tell.
    pub succeeded: Option<bool>,
    pub gas_used: u64,
    pub cumulative_gas_used: u64,
    pub effective_gas_price: Option<U256>,
    /// What it cost beside its gas.
    pub surcharge: U256,
    pub contract_address: Option<Address>,
    /// The block and the receipt name different senders, so the signature must decide.
    pub disputes_sender: bool,
    pub logs: Range<usize>,
}

/// How a block's receipts stand to its header.
#[derive(Default, PartialEq, Eq)]
pub enum Root {
    /// They give its root, or that is not checked.
    #[default]
    Holds,
    /// A later header commits to them, in these encodings.
    Later(Vec<Vec<u8>>),
    /// They do not give it, which may be for a transaction of an unknown type.
    Unknown,
}

/// What stands first in a receipt's encoding.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Era {
    /// Before Byzantium, when nothing told whether a transaction had succeeded.
    StateRoot,
    Status,
}

/// One receipt for each transaction. On Polygon, one more may follow for a state sync that the block does not list.
#[derive(Default)]
pub struct Receipts {
    pub list: Vec<Receipt>,
    pub logs: Vec<Log>,
    pub data: Vec<u8>,
    pub root: Root,
}

impl Receipts {
    /// Each transaction has its own receipt, in order, whatever the checks. `root` says how far they are proved.
    pub fn verified(listed: &[wire::Receipt], block: &Block, rules: &Rules) -> Result<Self, Fault> {
        check_order(listed, block)?;
        if block.header.number < rules.profile.byzantium {
            return Self::verified_in(Era::StateRoot, listed, block, rules);
        }
        // Nodes add a meaningless root to later receipts, and a meaningless status to early ones.
        let has_both = |receipt: &wire::Receipt| receipt.status.is_present() && state_root(receipt).is_some();
        match Self::verified_in(Era::Status, listed, block, rules) {
            Err(fault) if listed.iter().any(has_both) => {
                Self::verified_in(Era::StateRoot, listed, block, rules).map_err(|_| fault)
            }
            outcome => outcome,
        }
    }

    fn verified_in(era: Era, listed: &[wire::Receipt], block: &Block, rules: &Rules) -> Result<Self, Fault> {
        let logs = || listed.iter().flat_map(|receipt| receipt.logs.iter());
        let data_bytes = logs().map(|log| log.data.digits().map_or(0, <[u8]>::len) / 2).sum();
        let mut receipts = Self {
            list: Vec::with_capacity(listed.len()),
            logs: Vec::with_capacity(logs().count()),
            data: Vec::with_capacity(data_bytes),
            root: Root::Holds,
        };
        let is_checked = rules.checks.include(check::RECEIPTS);
        for (index, receipt) in listed.iter().enumerate() {
            let rooted = block.transactions.get(index).filter(|_| block.rooted.contains(&index));
            // What no root covers must not change the gas of what one does.
            let gas_before = match index.checked_sub(1).filter(|before| block.rooted.contains(before)) {
                Some(before) => receipts.list[before].cumulative_gas_used,
                None => 0,
            };
            receipts.read(receipt, rooted, block.dialect, era, is_checked.then_some(gas_before))?;
        }
        if is_checked {
            receipts.root = receipts.check_root(era, listed, block, rules)?;
        }
        Ok(receipts)
    }

    /// `gas_before` is the running total, if that is proved.
    fn read(
        &mut self,
        receipt: &wire::Receipt,
        tx: Option<&Transaction>,
        dialect: &Dialect,
        era: Era,
        gas_before: Option<u64>,
    ) -> Result<(), Fault> {
        let first_log = self.logs.len();
        for log in receipt.logs.iter() {
            self.logs.push(Log::read(log, &mut self.data)?);
        }
        let cumulative_gas_used = receipt.cumulative_gas_used.count()?;
        // No root covers `gasUsed`, but one covers the running total.
        let proved_gas = gas_before.and_then(|before| cumulative_gas_used.checked_sub(before));
        let gas_used = proved_gas.unwrap_or(receipt.gas_used.count()?);
        let succeeded = match era.state_root(receipt, tx) {
            // In those days a failure burnt all gas and left no log.
            Some(_) => (tx.is_some_and(|tx| gas_used < tx.gas) || self.logs.len() > first_log).then_some(true),
            None if receipt.status.is_present() => Some(receipt.status.count()? == 1),
            None => return Err(malformed("a receipt with neither status nor root")),
        };
        let named_sender = receipt.from.if_fixed::<20, Address>();
        self.list.push(Receipt {
            succeeded,
            gas_used,
            cumulative_gas_used,
            effective_gas_price: receipt.effective_gas_price.optional(Hex::amount)?,
            // A fee that cannot be read must hold up no deposit. The books will differ by it.
            surcharge: tx.and_then(|tx| surcharge(receipt, tx, gas_used, dialect).ok()).unwrap_or_default(),
            contract_address: receipt.contract_address.if_fixed::<20, Address>().filter(|address| !address.is_zero()),
            disputes_sender: named_sender.zip(tx).is_some_and(|(named, tx)| named != tx.from),
            logs: first_log..self.logs.len(),
        });
        Ok(())
    }

    /// `listed` has passed [`check_order`], and `self` was read from it.
    fn check_root(&self, era: Era, listed: &[wire::Receipt], block: &Block, rules: &Rules) -> Result<Root, Fault> {
        let mut rlp = Rlp::with_capacity(self.data.len() + 170 * self.logs.len() + 280 * listed.len());
        let mut ranges = Vec::with_capacity(listed.len());
        for index in block.rooted.clone() {
            let (tx, receipt) = (&block.transactions[index], &listed[index]);
            let state_root = era.state_root(receipt, Some(tx));
            if state_root.is_none() && block.header.number < rules.profile.byzantium {
                return Err(check::RECEIPTS.impossible("the node leaves out the state root of these early receipts"));
            }
            let logs = &self.logs[self.list[index].logs.clone()];
            ranges.push(self.encode(tx, receipt, state_root, logs, &mut rlp)?);
        }
        let encoded: Vec<_> = ranges.into_iter().map(|range| &rlp.bytes[range]).collect();
        if block.header.settled.is_some() {
            Ok(Root::Later(encoded.into_iter().map(<[u8]>::to_vec).collect()))
        } else if Some(ordered_root(&encoded)) == block.header.receipts_root {
            Ok(Root::Holds)
        } else if block.rooted().iter().any(|tx| tx.layout.is_none()) {
            Ok(Root::Unknown)
        } else {
            Err(check::RECEIPTS.failed("the receipts do not give the header's receipts root"))
        }
    }

    /// Appends a receipt's consensus encoding, and says where it lies. A `state_root` takes the place of its status.
    fn encode(
        &self,
        tx: &Transaction,
        receipt: &wire::Receipt,
        state_root: Option<Hex>,
        logs: &[Log],
        rlp: &mut Rlp,
    ) -> Result<Range<usize>, Fault> {
        rlp.typed(tx.kind, |rlp| {
            match state_root {
                Some(root) => rlp.data(root)?,
                None => rlp.number(receipt.status)?,
            };
            rlp.number(receipt.cumulative_gas_used)?;
            if receipt.logs_bloom.is_present() {
                rlp.data(receipt.logs_bloom)?
            } else {
                rlp.string(&bloom(logs)[..])
            };
            rlp.list_of(logs, |rlp, log| self.encode_log(log, rlp))?;
            match tx.layout.map(|layout| layout.receipt_tail).unwrap_or_default() {
                ReceiptTail::DepositNonceAndVersion if receipt.deposit_receipt_version.is_present() => {
                    rlp.numbers([receipt.deposit_nonce, receipt.deposit_receipt_version])
                }
                ReceiptTail::BaseFee if receipt.base_fee.is_present() => rlp.number(receipt.base_fee),
                _ => Ok(rlp),
            }
        })
    }

    fn encode_log<'w>(&self, log: &Log, rlp: &'w mut Rlp) -> Result<&'w mut Rlp, Fault> {
        rlp.list(|rlp| {
            rlp.string(&log.address[..]).list_of(log.topics(), |rlp, topic| Ok(rlp.string(&topic[..])))?;
            Ok(rlp.string(&self.data[log.data.clone()]))
        })
    }

    /// The memory that its lists take.
    pub fn bytes(&self) -> usize {
        let encodings = if let Root::Later(encoded) = &self.root { encoded.iter().map(Vec::len).sum() } else { 0 };
        encodings + self.data.len() + size_of_val(&self.list[..]) + size_of_val(&self.logs[..])
    }
}

fn state_root<'a>(receipt: &wire::Receipt<'a>) -> Option<Hex<'a>> {
    let root = receipt.root.if_fixed::<32, B256>()?;
    // Some later nodes fill the field with a placeholder.
    (!root.is_zero() && root != alloy_trie::EMPTY_ROOT_HASH).then_some(receipt.root)
}

impl Era {
    /// The state root that a receipt holds in place of a status. There were no typed transactions then.
    fn state_root<'a>(self, receipt: &wire::Receipt<'a>, tx: Option<&Transaction>) -> Option<Hex<'a>> {
        let counts = (self == Self::StateRoot || !receipt.status.is_present()) && tx.is_some_and(|tx| tx.kind == 0);
        counts.then(|| state_root(receipt)).flatten()
    }
}

fn bloom(logs: &[Log]) -> Bloom {
    let mut bloom = Bloom::ZERO;
    logs.iter().for_each(|log| bloom.accrue_raw_log(log.address, log.topics()));
    bloom
}

/// Even with every proof turned off, each transaction must have its own receipt, from this block.
fn check_order(listed: &[wire::Receipt], block: &Block) -> Result<(), Fault> {
    let mut expected: Vec<_> = block.transactions.iter().map(|tx| tx.hash).collect();
    if listed.len() > expected.len() {
        expected.extend(block.unlisted_state_sync());
    }
    if listed.len() != expected.len() {
        let (receipts, transactions) = (listed.len(), block.transactions.len());
        return Err(FaultKind::False.because(format!("{receipts} receipts for {transactions} transactions")));
    }
    for (receipt, hash) in listed.iter().zip(expected) {
        if receipt.block_hash.optional(Hex::fixed::<32, B256>)?.is_some_and(|hash| hash != block.header.hash) {
            return Err(FaultKind::Absent.because("the receipts belong to another block"));
        }
        if receipt.transaction_hash.fixed::<32, B256>()? != hash {
            return Err(FaultKind::False.because(format!("the receipt of transaction {hash} is missing or misplaced")));
        }
    }
    Ok(())
}
