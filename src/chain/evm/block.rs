//! A block's header, transactions and withdrawals, proved against its hash.

use alloy_primitives::{Address, B256, keccak256};

use super::header::Header;
use super::keccak::hash_all;
use super::profile::Dialect;
use super::rlp::Rlp;
use super::transaction::{Role, Transaction};
use super::trie::ordered_root;
use super::{Rules, sender, wire};
use crate::chain::{Check, malformed};
use crate::pool::Fault;

pub struct Withdrawal {
    pub index: u64,
    pub validator: u64,
    pub address: Address,
    pub gwei: u64,
}

pub struct Block {
    pub header: Header,
    pub transactions: Vec<Transaction>,
    pub withdrawals: Vec<Withdrawal>,
    pub inputs: Vec<u8>,
    encodings: Vec<u8>,
    /// The hash that Polygon's unrooted state-sync transaction has in this block, if there is one.
    pub state_sync_hash: Option<B256>,
}

impl Block {
    /// While [`Self::opaque`] lists transactions, the transactions root is still to be checked.
    pub fn verified(block: &wire::Block<wire::Transaction>, rules: &Rules) -> Result<Self, Fault> {
        let header = Header::verified(block, rules)?;
        let listed = block.transactions.as_deref().ok_or_else(|| malformed("a block without a transaction list"))?;
        let input_bytes = listed.iter().map(|tx| tx.input.digits().map_or(0, str::len) / 2).sum();
        let (mut inputs, mut rlp) =
            (Vec::with_capacity(input_bytes), Rlp::with_capacity(input_bytes + 128 * listed.len()));
        let mut transactions = Vec::with_capacity(listed.len());
        for tx in listed {
            transactions.push(Transaction::read(tx, rules.profile.dialect, &mut inputs, &mut rlp)?);
        }
        let state_sync_hash = (rules.profile.dialect == Dialect::Polygon)
            .then(|| keccak256([&b"matic-bor-receipt-"[..], &header.number.to_be_bytes(), &header.hash.0].concat()));
        if let Some(last) = transactions.last_mut().filter(|last| Some(last.hash) == state_sync_hash) {
            *last = Transaction::unrooted_state_sync(last.hash);
        }
        let withdrawals = verified_withdrawals(&block.withdrawals, &header, rules)?;
        let block = Self { header, transactions, withdrawals, inputs, encodings: rlp.bytes, state_sync_hash };
        if block.opaque(rules).is_empty() {
            block.check_transactions(rules)?;
        }
        if rules.proves_every_sender {
            block.transactions.iter().try_for_each(|tx| block.recover_sender(tx, rules))?;
        }
        Ok(block)
    }

    /// The transactions whose raw bytes must be fetched before the root can be checked.
    pub fn opaque(&self, rules: &Rules) -> Vec<usize> {
        let is_opaque = |index: &usize| self.transactions[*index].role == Role::StateSync;
        (0..self.transactions.len()).filter(is_opaque).filter(|_| rules.checks.include(Check::Transactions)).collect()
    }

    pub fn supply_raw(&mut self, index: usize, raw: &[u8]) {
        self.transactions[index].encoded = self.encodings.len()..self.encodings.len() + raw.len();
        self.encodings.extend_from_slice(raw);
    }

    /// The transactions that the header commits to.
    pub fn rooted(&self) -> &[Transaction] {
        match self.transactions.split_last() {
            Some((last, others)) if last.role == Role::UnrootedStateSync => others,
            _ => &self.transactions,
        }
    }

    /// The hash of a state sync that may have a receipt although the block does not list it.
    pub fn unlisted_state_sync(&self) -> Option<B256> {
        let is_listed = |tx: &Transaction| matches!(tx.role, Role::StateSync | Role::UnrootedStateSync);
        self.state_sync_hash.filter(|_| !self.transactions.last().is_some_and(is_listed))
    }

    pub fn check_transactions(&self, rules: &Rules) -> Result<(), Fault> {
        if !rules.checks.include(Check::Transactions) {
            return Ok(());
        }
        if let Some(tx) = self.rooted().iter().find(|tx| tx.encoded.is_empty()) {
            return Err(Check::Transactions.impossible(format!("transaction type {:#x} is unknown", tx.kind)));
        }
        let encoded: Vec<_> = self.rooted().iter().map(|tx| &self.encodings[tx.encoded.clone()]).collect();
        if let Some((tx, _)) = self.rooted().iter().zip(hash_all(&encoded)).find(|(tx, hash)| tx.hash != *hash) {
            return Err(
                Check::Transactions.failed(format!("the fields of transaction {} do not give its hash", tx.hash))
            );
        }
        if Some(ordered_root(&encoded)) != self.header.transactions_root {
            return Err(Check::Transactions.failed("the transactions do not give the header's transactions root"));
        }
        Ok(())
    }

    /// Proves that the sender which the node names has signed the transaction.
    pub fn check_sender(&self, tx: &Transaction, rules: &Rules) -> Result<(), Fault> {
        if rules.proves_every_sender { Ok(()) } else { self.recover_sender(tx, rules) }
    }

    fn recover_sender(&self, tx: &Transaction, rules: &Rules) -> Result<(), Fault> {
        let is_checked = tx.role == Role::Signed && rules.checks.include(Check::Senders);
        if is_checked && sender::recover(&self.encodings[tx.encoded.clone()]) != Some(tx.from) {
            return Err(Check::Senders.failed(format!("transaction {} is not signed by its named sender", tx.hash)));
        }
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.inputs.len()
            + self.encodings.len()
            + size_of_val(&self.transactions[..])
            + size_of_val(&self.withdrawals[..])
    }
}

fn verified_withdrawals(listed: &[wire::Withdrawal], header: &Header, rules: &Rules) -> Result<Vec<Withdrawal>, Fault> {
    let (mut rlp, mut ranges, mut withdrawals) = (Rlp::default(), Vec::new(), Vec::new());
    for item in listed {
        ranges.push(rlp.typed(0, |rlp| {
            rlp.numbers([item.index, item.validator_index])?.data(item.address)?.number(item.amount)
        })?);
        let (index, validator) = (item.index.count()?, item.validator_index.count()?);
        withdrawals.push(Withdrawal { index, validator, address: item.address.fixed()?, gwei: item.amount.count()? });
    }
    let encoded: Vec<_> = ranges.into_iter().map(|range| &rlp.bytes[range]).collect();
    let holds = match header.withdrawals_root {
        // The OP Stack has no withdrawals, and uses the field for a storage root.
        Some(root) if rules.profile.dialect != Dialect::Optimism => ordered_root(&encoded) == root,
        _ => listed.is_empty(),
    };
    if !holds && rules.checks.include(Check::Withdrawals) {
        return Err(Check::Withdrawals.failed("the withdrawals do not give the header's withdrawals root"));
    }
    Ok(withdrawals)
}
