//! The transfers of a verified block.
//!
//! Native value has one source on each chain, and a transfer's place names neither the block nor the kind of trace.

use alloy_primitives::{Address, U256, address};

use super::body::Executed;
use super::profile::Dialect;
use super::receipts::{Log, Receipt};
use super::tokens::{TokenLog, bridge_deposit, possible_parties};
use super::transaction::{Role, Transaction};
use super::wrapped::Wrapping;
use crate::chain::Select;
use crate::model::{self, Kind, Transfer};
use crate::pool::{Fault, FaultKind};

/// Logs every native payment since EIP-7708.
const PAYMENT_LOGGER: Address = address!("fffffffffffffffffffffffffffffffffffffffe");
/// Takes and refunds fees on zkSync.
const BOOTLOADER: Address = address!("0000000000000000000000000000000000008001");
const WEI_PER_GWEI: u64 = 1_000_000_000;

pub fn canonical(address: Address) -> model::Address {
    model::Address { key: address.to_vec(), text: const_hex::encode_prefixed(address) }
}

pub fn transfers(executed: &Executed, select: Select) -> Result<Vec<Transfer>, Fault> {
    let mut finder = Finder { executed, select, found: Vec::new() };
    for (index, (tx, receipt)) in executed.transactions().enumerate() {
        let before = finder.found.len();
        finder.transaction(index, tx, receipt)?;
        let must_prove_sender = match select {
            Select::Watched(_) => finder.found.len() > before,
            Select::Everything => finder.found[before..].iter().any(|found| found.kind == Kind::Native),
        };
        // A false sender would also hide the address of a contract that is created with value.
        if must_prove_sender || receipt.disputes_sender || (tx.to.is_none() && !tx.value.is_zero()) {
            executed.block.check_sender(tx, &executed.rules)?;
        }
    }
    // Gnosis pays withdrawals in a token, whose transfer is logged when it is claimed.
    if executed.rules.profile.dialect != Dialect::Gnosis {
        for withdrawal in &executed.block.withdrawals {
            let amount = U256::from(withdrawal.gwei) * U256::from(WEI_PER_GWEI);
            let place = || format!("stake:{}", withdrawal.index);
            if let Some(transfer) = finder.add(None, place, None, Some(withdrawal.address), amount) {
                transfer.kind = Kind::Stake;
            }
        }
    }
    Ok(finder.found)
}

struct Finder<'a> {
    executed: &'a Executed,
    select: Select<'a>,
    found: Vec<Transfer>,
}

impl<'a> Finder<'a> {
    /// Adds a native transfer if either end is wanted, and returns it to be refined.
    fn add(
        &mut self,
        tx: Option<&Transaction>,
        place: impl FnOnce() -> String,
        from: Option<Address>,
        to: Option<Address>,
        amount: U256,
    ) -> Option<&mut Transfer> {
        [from, to].iter().flatten().find(|end| self.select.wants(&end[..]))?;
        // Rows of a dataset name no signer, and so need not prove one.
        let signer = tx.and_then(Transaction::sender).filter(|_| matches!(self.select, Select::Watched(_)));
        self.found.push(Transfer {
            from: from.map(canonical),
            to: to.map(canonical),
            signers: signer.into_iter().map(canonical).collect(),
            verified: self.executed.rules.checks.are_complete()
                && tx.is_none_or(|tx| tx.role != Role::UnrootedStateSync),
            ..Transfer::native(tx.map(|tx| tx.hash.to_string()), place(), amount)
        });
        self.found.last_mut()
    }

    fn transaction(&mut self, index: usize, tx: &Transaction, receipt: &Receipt) -> Result<(), Fault> {
        let executed = self.executed;
        if !tx.mint.is_zero() {
            self.add(Some(tx), || "mint".to_owned(), None, Some(tx.from), tx.mint);
        }
        let succeeded = executed.succeeded(index);
        let has_native_ledger = executed.rules.profile.native_ledger.is_some();
        if succeeded == Some(false) || !(tx.value.is_zero() || has_native_ledger) {
            self.value(tx, receipt, succeeded)?;
        }
        if succeeded == Some(false) {
            return Ok(());
        }
        let logs = &executed.receipts.logs[receipt.logs.clone()];
        let wrapping = Wrapping::of(executed.rules.profile.wrapped_coins, logs, &executed.receipts.data);
        for (position, log) in logs.iter().enumerate() {
            let token = match wrapping.counts(position) {
                true => TokenLog::decode_wrap(log.topics(), self.data(log)),
                false => self.token_transfer(tx, log)?,
            };
            let before = self.found.len();
            self.log(tx, position, log, token);
            self.found[before..].iter_mut().for_each(|found| found.is_conversion = wrapping.is_wrap(position));
        }
        if !has_native_ledger && tx.role != Role::Bookkeeping {
            self.internal(index, tx, logs, &wrapping);
        }
        Ok(())
    }

    fn value(&mut self, tx: &Transaction, receipt: &Receipt, succeeded: Option<bool>) -> Result<(), Fault> {
        let from = tx.sender();
        let created = if tx.role == Role::Signed { Some(tx.from.create(tx.nonce)) } else { receipt.contract_address };
        let is_watching = matches!(self.select, Select::Watched(_));
        if succeeded == Some(false) && !(is_watching && from.is_some_and(|from| self.select.wants(&from[..]))) {
            return Ok(());
        }
        let to = if succeeded == Some(false) { tx.to } else { tx.to.or(created) };
        let Some(transfer) = self.add(Some(tx), || "value".to_owned(), from, to, tx.value) else { return Ok(()) };
        transfer.failed = succeeded == Some(false);
        transfer.verified &=
            receipt.succeeded.is_some() && tx.role != Role::Unproved && (tx.to.is_some() || tx.role == Role::Signed);
        if succeeded.is_none() && is_watching {
            return Err(FaultKind::Unprovable.because(format!(
                "transaction {} used all its gas before receipts had a status, so only a trace can tell whether it \
                 succeeded; pass --traces",
                tx.hash
            )));
        }
        Ok(())
    }

    fn data(&self, log: &Log) -> &'a [u8] {
        &self.executed.receipts.data[log.data.clone()]
    }

    fn token_log(&self, log: &'a Log) -> Option<TokenLog<'a>> {
        TokenLog::decode(log.topics(), self.data(log))
    }

    /// A listed token is the user's money, so a `Transfer` of it that may be ours is read or fails the block.
    fn token_transfer(&self, tx: &Transaction, log: &'a Log) -> Result<Option<TokenLog<'a>>, Fault> {
        let standard = self.token_log(log);
        let (None, Some(asset)) = (&standard, self.executed.rules.listed.get(&log.address)) else {
            return Ok(standard);
        };
        let unindexed = TokenLog::decode_unindexed(log.topics(), self.data(log));
        if unindexed.is_some() && asset.decimals > Some(0) {
            return Ok(unindexed);
        }
        let Select::Watched(watched) = self.select else { return Ok(None) };
        if !possible_parties(log.topics(), self.data(log)).iter().any(|party| watched.may_hold(&party[..])) {
            return Ok(None);
        }
        let way_out = match unindexed {
            Some(_) => "if it moves amounts and not NFTs, give its decimals in the assets file, or else unlist it",
            None => "book that transfer by hand, and take the token out of the assets file",
        };
        Err(FaultKind::Unprovable.because(format!(
            "the listed token {:#x} logs a Transfer of no standard shape in transaction {}; {way_out}",
            log.address, tx.hash
        )))
    }

    fn log(&mut self, tx: &Transaction, position: usize, log: &'a Log, token: Option<TokenLog>) {
        let profile = &self.executed.rules.profile;
        if Some(log.address) == profile.native_mirror {
            let deposit = bridge_deposit(log.topics(), self.data(log));
            if let (Some((to, amount)), Role::StateSync | Role::UnrootedStateSync) = (deposit, tx.role) {
                self.add(Some(tx), || format!("log:{position}"), None, Some(to), amount);
            }
            return;
        }
        let Some(token) = token.filter(|_| log.address != PAYMENT_LOGGER) else { return };
        let is_native = Some(log.address) == profile.native_ledger;
        if is_native && [token.from, token.to].contains(&BOOTLOADER) {
            return;
        }
        for (item, (token_id, amount)) in token.items().enumerate() {
            let place = || if token.is_batch { format!("log:{position}:{item}") } else { format!("log:{position}") };
            let Some(transfer) = self.add(Some(tx), place, Some(token.from), Some(token.to), amount) else { return };
            if !is_native {
                (transfer.kind, transfer.token_id) = (token.kind, token_id);
                transfer.asset = canonical(log.address).text;
            }
        }
    }

    /// Internal payments are numbered among themselves, since tracers differ in which other frames they show.
    fn internal(&mut self, index: usize, tx: &Transaction, logs: &'a [Log], wrapping: &Wrapping) {
        let logged = logs.iter().filter(|log| log.address == PAYMENT_LOGGER).filter_map(|log| self.token_log(log));
        let mut payments: Vec<_> = logged.filter_map(|log| Some((log.from, log.to, log.items().next()?.1))).collect();
        let is_logged = !payments.is_empty();
        let is_own_value = |(from, to, amount): &(_, _, _)| {
            (*from, *amount) == (tx.from, tx.value) && tx.to.is_none_or(|recipient| recipient == *to)
        };
        if payments.first().is_some_and(is_own_value) {
            payments.remove(0);
        }
        if !is_logged && let Some(frames) = self.executed.traces.frames.get(index) {
            payments.extend(frames.iter().filter_map(|frame| frame.payment()));
        }
        for (number, (from, to, amount)) in payments.into_iter().enumerate() {
            if let Some(transfer) = self.add(Some(tx), || format!("call:{number}"), Some(from), Some(to), amount) {
                transfer.kind = Kind::Internal;
                transfer.verified &= is_logged;
                transfer.is_conversion = wrapping.is_unwrap(from, to, amount);
            }
        }
    }
}
