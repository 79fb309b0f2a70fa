//! A block's header, transactions and withdrawals, proved against its hash.

use std::ops::Range;

use alloy_primitives::{Address, B256, U256, keccak256};

use super::check;
use super::dialect::{Dialect, Unsigned, Withdrawals};
use super::header::Header;
use super::layout::Role;
use super::rlp::Rlp;
use super::rules::Rules;
use super::transaction::Transaction;
use super::trie::{ordered_root, root_and_hashes};
use super::{sender, wire};
use crate::chain::malformed;
use crate::pool::Fault;

/// A payment from the beacon chain. Its index counts over the whole chain.
pub struct Withdrawal {
    pub index: u64,
    pub validator: u64,
    pub address: Address,
    pub gwei: u64,
}

/// A block as it was agreed on, without what came of running it.
pub struct Block {
    pub header: Header,
    pub dialect: &'static Dialect,
    /// Otherwise the block is of Ethereum's form, which that of most dialects can be.
    pub is_dialect_known: bool,
    pub transactions: Vec<Transaction>,
    /// The transactions that the header commits to.
    pub rooted: Range<usize>,
    pub withdrawals: Vec<Withdrawal>,
    /// The call data of all transactions, one after another.
    pub inputs: Vec<u8>,
    /// Their consensus encodings, likewise.
    encodings: Vec<u8>,
    /// The hash that Polygon's unrooted state-sync transaction has in this block, if there is one.
    pub state_sync_hash: Option<B256>,
}

impl Block {
    /// While [`Self::opaque`] lists transactions, the transactions root is still to be checked.
    pub fn verified(block: &wire::Block<wire::Transaction>, rules: &Rules) -> Result<Self, Fault> {
        let header = Header::verified(block, rules)?;
        let known = rules.dialect_of(block);
        let dialect = known.unwrap_or(rules.dialect);
        let listed = block.transactions.as_deref().ok_or_else(|| malformed("a block without a transaction list"))?;
        let input_bytes = listed.iter().map(|tx| tx.input.digits().map_or(0, <[u8]>::len) / 2).sum();
        let mut inputs = Vec::with_capacity(input_bytes);
        let mut rlp = Rlp::with_capacity(input_bytes + 128 * listed.len());
        let mut transactions = Vec::with_capacity(listed.len());
        for tx in listed {
            transactions.push(Transaction::read(tx, dialect, rules.chain_id, &mut inputs, &mut rlp)?);
        }
        let mut block = Self {
            withdrawals: verified_withdrawals(&block.withdrawals, &header, dialect, rules)?,
            header,
            dialect,
            is_dialect_known: known.is_some(),
            rooted: 0..transactions.len(),
            transactions,
            inputs,
            encodings: rlp.bytes,
            state_sync_hash: None,
        };
        block.set_unrooted_apart();
        block.check_transactions(rules)?;
        if rules.proves_every_sender {
            block.transactions.iter().try_for_each(|tx| block.recover_sender(tx, rules))?;
        }
        Ok(block)
    }

    fn set_unrooted_apart(&mut self) {
        match self.dialect.unsigned {
            Unsigned::StateSync => {
                let Header { number, hash, .. } = self.header;
                let hash = keccak256([&b"matic-bor-receipt-"[..], &number.to_be_bytes(), &hash.0].concat());
                self.state_sync_hash = Some(hash);
                if let Some(last) = self.transactions.last_mut().filter(|last| last.hash == hash) {
                    *last = Transaction::unrooted_state_sync(hash);
                    self.rooted.end -= 1;
                }
            }
            Unsigned::System => {
                let is_system = |tx: &&mut Transaction| tx.kind == 0 && tx.gas_price == Some(U256::ZERO);
                for tx in self.transactions.iter_mut().take_while(is_system) {
                    tx.role = Role::Unproved;
                    self.rooted.start += 1;
                }
            }
            Unsigned::None | Unsigned::Messages => {}
        }
    }

    /// The transactions that the header commits to, which on most networks are all.
    pub fn rooted(&self) -> &[Transaction] {
        &self.transactions[self.rooted.clone()]
    }

    /// The hash of a state sync that may have a receipt although the block does not list it.
    pub fn unlisted_state_sync(&self) -> Option<B256> {
        self.state_sync_hash.filter(|_| self.transactions.last().is_none_or(|last| last.role != Role::StateSync))
    }

    /// The transactions without whose raw bytes the root cannot be checked.
    pub fn opaque(&self, rules: &Rules) -> Vec<usize> {
        let is_opaque = |index: &usize| self.transactions[*index].encoded.is_empty();
        self.rooted.clone().filter(|_| rules.checks_transactions_root()).filter(is_opaque).collect()
    }

    /// `raw` has the transaction's hash and its type.
    pub fn supply_raw(&mut self, index: usize, raw: &[u8]) {
        self.transactions[index].encoded = self.encodings.len()..self.encodings.len() + raw.len();
        self.encodings.extend_from_slice(raw);
    }

    /// Each hash that can be rebuilt, and the root unless a transaction is opaque.
    pub fn check_transactions(&self, rules: &Rules) -> Result<(), Fault> {
        let encoding = |tx: &Transaction| &self.encodings[tx.encoded.clone()];
        let checks_hashes = rules.checks.include(check::TRANSACTIONS);
        let checks_root = rules.checks_transactions_root() && self.opaque(rules).is_empty();
        let rebuilt = || self.transactions.iter().filter(|tx| checks_hashes && !tx.encoded.is_empty());
        let rooted: Vec<_> = self.rooted().iter().filter(|_| checks_root).map(encoding).collect();
        let (root, hashes) = root_and_hashes(&rooted, &rebuilt().map(encoding).collect::<Vec<_>>());
        if let Some((tx, _)) = rebuilt().zip(hashes).find(|(tx, hash)| tx.hash != *hash) {
            let cause = format!("the fields of transaction {} do not give its hash", tx.hash);
            return Err(check::TRANSACTIONS.failed(cause));
        }
        if checks_root && Some(root) != self.header.transactions_root {
            return Err(check::TRANSACTIONS.failed("the transactions do not give the header's transactions root"));
        }
        Ok(())
    }

    /// Proves that the sender which the node names has signed the transaction.
    pub fn check_sender(&self, tx: &Transaction, rules: &Rules) -> Result<(), Fault> {
        if rules.proves_every_sender { Ok(()) } else { self.recover_sender(tx, rules) }
    }

    fn recover_sender(&self, tx: &Transaction, rules: &Rules) -> Result<(), Fault> {
        let is_checked = tx.role == Role::Signed && rules.checks.include(check::SENDERS);
        if is_checked && sender::recover(&self.encodings[tx.encoded.clone()]) != Some(tx.from) {
            return Err(check::SENDERS.failed(format!("transaction {} is not signed by its named sender", tx.hash)));
        }
        Ok(())
    }

    /// The memory that its lists take.
    pub fn bytes(&self) -> usize {
        self.inputs.len()
            + self.encodings.len()
            + size_of_val(&self.transactions[..])
            + size_of_val(&self.withdrawals[..])
    }
}

fn verified_withdrawals(
    listed: &[wire::Withdrawal],
    header: &Header,
    dialect: &Dialect,
    rules: &Rules,
) -> Result<Vec<Withdrawal>, Fault> {
    let mut rlp = Rlp::default();
    let mut ranges = Vec::new();
    let mut withdrawals = Vec::new();
    for item in listed {
        if ![item.index, item.validator_index, item.amount].iter().all(|field| field.is_present()) {
            return Err(malformed("a withdrawal without its index, its validator or its amount"));
        }
        ranges.push(rlp.typed(0, |rlp| {
            rlp.numbers([item.index, item.validator_index])?.data(item.address)?.number(item.amount)
        })?);
        withdrawals.push(Withdrawal {
            index: item.index.count()?,
            validator: item.validator_index.count()?,
            address: item.address.fixed()?,
            gwei: item.amount.count()?,
        });
    }
    let encoded: Vec<_> = ranges.into_iter().map(|range| &rlp.bytes[range]).collect();
    let holds = match header.withdrawals_root {
        Some(root) if dialect.withdrawals != Withdrawals::None => ordered_root(&encoded) == root,
        _ => listed.is_empty(),
    };
    if !holds && rules.checks.include(check::WITHDRAWALS) {
        return Err(check::WITHDRAWALS.failed("the withdrawals do not give the header's withdrawals root"));
    }
    Ok(withdrawals)
}
