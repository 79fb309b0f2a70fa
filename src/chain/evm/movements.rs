//! What changes a balance in a block, though it is no transfer: fees, tips, and the far side of a wrap.

use alloy_primitives::Address;

use super::body::Executed;
use super::dialect::Contract;
use super::receipts::{Log, Receipt};
use super::tokens::{Payment, TokenLog};
use super::transaction::Transaction;
use super::transfers::{BOOTLOADER, PAYMENT_LOGGER, canonical};
use crate::model::{Movement, Net, gain};
use crate::watch::Snapshot;

/// Those of the watched addresses. The search for their transfers has proved the senders among them.
pub fn movements(executed: &Executed, watched: &Snapshot) -> Vec<Movement> {
    let mut finder = Finder { executed, watched, found: Vec::new() };
    let producer = executed.block.header.miner.filter(|miner| watched.may_hold(&miner[..]));
    for (tx, receipt) in executed.transactions() {
        finder.fee(tx, receipt);
        finder.wraps(tx, receipt);
        if let Some(producer) = producer {
            finder.add(producer, gain(executed.tip(tx, receipt)));
        }
    }
    finder.found
}

struct Finder<'a> {
    executed: &'a Executed,
    watched: &'a Snapshot,
    found: Vec<Movement>,
}

impl<'a> Finder<'a> {
    /// Adds a change of coins if its address is watched, and returns it to be refined.
    fn add(&mut self, address: Address, amount: Net) -> Option<&mut Movement> {
        let is_wanted = self.watched.may_hold(&address[..]);
        is_wanted.then(|| self.found.push_mut(Movement::native(canonical(address), amount)))
    }

    fn logs(&self, receipt: &Receipt) -> &'a [Log] {
        &self.executed.receipts.logs[receipt.logs.clone()]
    }

    fn data(&self, log: &Log) -> &'a [u8] {
        &self.executed.receipts.data[log.data.clone()]
    }

    fn payment(&self, log: &Log) -> Option<Payment> {
        TokenLog::decode(log.topics(), self.data(log))?.payment()
    }

    fn fee(&mut self, tx: &Transaction, receipt: &Receipt) {
        let block = &self.executed.block;
        if block.dialect.has_ledger() {
            // Someone else may pay, so only the ledger tells whose fee it is.
            for log in
                self.logs(receipt).iter().filter(|log| block.dialect.contract(log.address) == Some(Contract::Ledger))
            {
                if let Some(paid) = self.payment(log).filter(|paid| [paid.from, paid.to].contains(&BOOTLOADER)) {
                    self.add(paid.from, -gain(paid.amount));
                    self.add(paid.to, gain(paid.amount));
                }
            }
        } else if self.watched.may_hold(&tx.from[..])
            && let Some(fee) = self.executed.fee(tx, receipt)
        {
            self.add(tx.from, -gain(fee));
        }
    }

    /// The `Deposit` and `Withdrawal` logs of wrapped coins. A listed token counts as one if it mints and burns by them.
    fn wraps(&mut self, tx: &Transaction, receipt: &Receipt) {
        let (Executed { block, rules, traces, .. }, logs) = (self.executed, self.logs(receipt));
        for log in logs {
            let Some(wrap) = TokenLog::decode_wrap(log.topics(), self.data(log)).and_then(|wrap| wrap.payment()) else {
                continue;
            };
            let is_wrap = wrap.from.is_zero();
            let (owner, tokens) = if is_wrap { (wrap.to, gain(wrap.amount)) } else { (wrap.from, -gain(wrap.amount)) };
            let is_built_in = self.executed.wrapped_coins().iter().any(|coins| coins.contains(&log.address));
            if !is_built_in {
                if !rules.listed.contains_key(&log.address) || self.mints_by_transfer(log.address, logs) {
                    continue;
                }
                if let Some(movement) = self.add(owner, tokens) {
                    movement.asset = canonical(log.address).text;
                }
            }
            let is_own_value = is_wrap && (tx.from, tx.to) == (owner, Some(log.address));
            let shows_payments = !traces.frames.is_empty()
                || block.dialect.has_ledger()
                || logs.iter().any(|log| log.address == PAYMENT_LOGGER);
            if !is_own_value
                && !shows_payments
                && let Some(movement) = self.add(owner, -tokens)
            {
                movement.is_traced = true;
            }
        }
    }

    fn mints_by_transfer(&self, token: Address, logs: &[Log]) -> bool {
        let mut transfers = logs.iter().filter(|log| log.address == token).filter_map(|log| self.payment(log));
        transfers.any(|transfer| transfer.from.is_zero() || transfer.to.is_zero())
    }
}
