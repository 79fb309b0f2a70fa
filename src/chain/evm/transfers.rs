//! The transfers of a verified block.
//!
//! Native value has one source on each chain, and a transfer's place names neither the block nor the kind of trace.

use alloy_primitives::{Address, U256, address};

use super::body::Executed;
use super::dialect::{Contract, Withdrawals};
use super::layout::Role;
use super::receipts::{Log, Receipt};
use super::retryable::Outcome;
use super::tokens::{Minted, Payment, TokenLog, added_receiver, bridge_deposit, possible_parties};
use super::transaction::Transaction;
use super::wrapped::Wrapping;
use crate::chain::{Proof, Select};
use crate::mention::Setting;
use crate::model::{self, Kind, Transfer};
use crate::pool::{Fault, FaultKind};

/// Logs every native payment since EIP-7708.
pub const PAYMENT_LOGGER: Address = address!("fffffffffffffffffffffffffffffffffffffffe");
/// Takes and refunds fees on zkSync.
pub const BOOTLOADER: Address = address!("0000000000000000000000000000000000008001");
const WEI_PER_GWEI: u64 = 1_000_000_000;

/// In lower case, which is how every event and row spells an address.
pub fn canonical(address: Address) -> model::Address {
    model::Address { key: address.to_vec(), text: const_hex::encode_prefixed(address) }
}

/// Those that `select` wants, in the block's order. It fails if a sender that they rest on is false, or if a watched
/// one cannot be read for sure.
pub fn transfers(executed: &Executed, select: Select) -> Result<Vec<Transfer>, Fault> {
    let is_checked = executed.rules.checks.are_complete();
    let mut finder = Finder { executed, select, is_proved: false, found: Vec::new() };
    for (index, (tx, receipt)) in executed.transactions().enumerate() {
        let before = finder.found.len();
        // Even a log under a root that holds takes its transfer's id from a transaction, which must be proved too.
        finder.is_proved = is_checked && executed.proof == Proof::Whole && executed.block.rooted.contains(&index);
        finder.transaction(index, tx, receipt)?;
        for transfer in finder.found[before..].iter_mut().filter(|_| select.is_for_events()) {
            (transfer.tx_fee, transfer.nonce) = (executed.fee(tx, receipt), tx.signed_nonce());
        }
        let must_prove_sender = match select {
            // A watched sender is charged the fee, whatever else moves.
            Select::Watched(watched) => finder.found.len() > before || watched.may_hold(&tx.from[..]),
            Select::Anyone => finder.found.len() > before,
            Select::Everything => finder.found[before..].iter().any(|found| found.kind == Kind::NATIVE),
        };
        // A false sender would also hide the address of a contract that is created with value.
        if must_prove_sender || receipt.disputes_sender || (tx.to.is_none() && !tx.value.is_zero()) {
            executed.block.check_sender(tx, &executed.rules)?;
        }
    }
    finder.is_proved = is_checked;
    finder.withdrawals();
    Ok(finder.found)
}

/// Goes through one block and gathers the transfers that are wanted.
struct Finder<'a> {
    executed: &'a Executed,
    select: Select<'a>,
    /// Whether the part of the block that is being read is.
    is_proved: bool,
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
        let signer = tx.and_then(Transaction::sender).filter(|_| self.select.is_for_events());
        self.found.push(Transfer {
            from: from.map(canonical),
            to: to.map(canonical),
            signers: signer.into_iter().map(canonical).collect(),
            verified: self.is_proved,
            ..Transfer::native(tx.map(|tx| tx.hash.to_string()), place(), amount)
        });
        self.found.last_mut()
    }

    fn transaction(&mut self, index: usize, tx: &Transaction, receipt: &Receipt) -> Result<(), Fault> {
        let executed = self.executed;
        if !tx.mint.is_zero()
            && let Some(transfer) = self.add(Some(tx), || "mint".to_owned(), None, Some(tx.from), tx.mint)
        {
            transfer.verified &= tx.role != Role::Unproved;
        }
        let succeeded = executed.succeeded(index);
        let has_native_ledger = executed.block.dialect.has_ledger();
        // It makes no event, but someone may ask why not.
        let is_empty_payment = matches!(self.select, Select::Anyone) && tx.input.is_empty() && tx.value.is_zero();
        if succeeded == Some(false) || is_empty_payment || !(tx.value.is_zero() || has_native_ledger) {
            self.value(tx, receipt, succeeded)?;
        }
        self.refund(tx, receipt);
        let logs = &executed.receipts.logs[receipt.logs.clone()];
        self.bridged_token(tx, receipt, logs);
        if succeeded == Some(false) {
            return Ok(());
        }
        let wrapping = Wrapping::of(&executed.wrapped_coins(), logs, &executed.receipts.data);
        for (position, log) in logs.iter().enumerate() {
            let token = match wrapping.counts(position) {
                true => TokenLog::decode_wrap(log.topics(), self.data(log)),
                false => self.token_transfer(tx, log)?,
            };
            let before = self.found.len();
            self.log(tx, position, log, token);
            for found in &mut self.found[before..] {
                found.is_conversion = wrapping.is_wrap(position);
                found.log_index = Some((receipt.logs.start + position) as u64);
            }
        }
        if !has_native_ledger && tx.role != Role::Ticket {
            self.internal(index, tx, logs, &wrapping);
        }
        Ok(())
    }

    fn withdrawals(&mut self) {
        let block = &self.executed.block;
        if block.dialect.withdrawals != Withdrawals::InCoin {
            return;
        }
        for withdrawal in &block.withdrawals {
            let amount = U256::from(withdrawal.gwei) * U256::from(WEI_PER_GWEI);
            let place = || format!("stake:{}", withdrawal.index);
            if let Some(transfer) = self.add(None, place, None, Some(withdrawal.address), amount) {
                transfer.kind = Kind::STAKE;
            }
        }
    }

    /// The transaction's own value. One that failed is reported only to a watched sender.
    fn value(&mut self, tx: &Transaction, receipt: &Receipt, succeeded: Option<bool>) -> Result<(), Fault> {
        let from = tx.sender();
        let created = if tx.role == Role::Signed { Some(tx.from.create(tx.nonce)) } else { receipt.contract_address };
        let is_watching = self.select.is_for_events();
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
                 succeeded; {}",
                tx.hash,
                Setting::Traces.give()
            )));
        }
        Ok(())
    }

    /// It rests on the node's code and on the fee account being able to pay, which no root shows.
    fn refund(&mut self, tx: &Transaction, receipt: &Receipt) {
        let Some(retryable) = &tx.retryable else { return };
        let amount = retryable.refund(Outcome {
            succeeded: receipt.succeeded == Some(true),
            has_logs: !receipt.logs.is_empty(),
            gas_used: receipt.gas_used,
            base_fee: self.executed.block.header.base_fee.unwrap_or_default(),
        });
        if !amount.is_zero()
            && let Some(transfer) = self.add(Some(tx), || "refund".to_owned(), None, Some(retryable.refund_to), amount)
        {
            transfer.verified = false;
        }
    }

    /// The node logs this before it runs a deposit from layer 1, and the tokens stay even if that fails.
    fn bridged_token(&mut self, tx: &Transaction, receipt: &Receipt, logs: &'a [Log]) {
        if let (Role::Stated, Some(log)) = (tx.role, logs.first())
            && self.executed.block.dialect.contract(log.address) == Some(Contract::BridgedToken)
        {
            let before = self.found.len();
            self.token(tx, 0, Some(log.address), TokenLog::decode_mint(log.topics(), self.data(log)));
            self.found[before..].iter_mut().for_each(|found| found.log_index = Some(receipt.logs.start as u64));
        }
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
        let (topics, data) = (log.topics(), self.data(log));
        let minted = match self.executed.block.dialect.contract(log.address) {
            Some(Contract::Mirror) => bridge_deposit(topics, data).filter(|_| tx.role == Role::StateSync),
            Some(Contract::Minter) => added_receiver(topics, data),
            Some(Contract::Ledger) => {
                let unless_fee = token.filter(|token| ![token.from, token.to].contains(&BOOTLOADER));
                return self.token(tx, position, None, unless_fee);
            }
            Some(Contract::Coin) => return self.token(tx, position, None, token),
            Some(Contract::BridgedToken) | None => {
                return self.token(tx, position, Some(log.address), token.filter(|_| log.address != PAYMENT_LOGGER));
            }
        };
        if let Some(Minted { to, amount }) = minted {
            self.add(Some(tx), || format!("log:{position}"), None, Some(to), amount);
        }
    }

    /// Without a `contract`, what moves is the chain's coin.
    fn token(&mut self, tx: &Transaction, position: usize, contract: Option<Address>, token: Option<TokenLog>) {
        let Some(token) = token else { return };
        for (item, (token_id, amount)) in token.items().enumerate() {
            let place = || if token.is_batch { format!("log:{position}:{item}") } else { format!("log:{position}") };
            let Some(transfer) = self.add(Some(tx), place, Some(token.from), Some(token.to), amount) else { return };
            if let Some(contract) = contract {
                (transfer.kind, transfer.token_id) = (token.kind, token_id);
                transfer.asset = canonical(contract).text;
            }
        }
    }

    /// Internal payments are numbered among themselves, since tracers differ in which other frames they show.
    fn internal(&mut self, index: usize, tx: &Transaction, logs: &'a [Log], wrapping: &Wrapping) {
        let logged = logs.iter().filter(|log| log.address == PAYMENT_LOGGER).filter_map(|log| self.token_log(log));
        let mut payments: Vec<_> = logged.filter_map(|log| log.payment()).collect();
        let is_logged = !payments.is_empty();
        let is_own_value = |payment: &Payment| {
            payment.from == tx.from && payment.amount == tx.value && tx.to.is_none_or(|to| to == payment.to)
        };
        if payments.first().is_some_and(is_own_value) {
            payments.remove(0);
        }
        if !is_logged && let Some(frames) = self.executed.traces.frames.get(index) {
            payments.extend(frames.iter().filter_map(|frame| frame.payment()));
        }
        for (number, payment) in payments.into_iter().enumerate() {
            let Payment { from, to, amount } = payment;
            if let Some(transfer) = self.add(Some(tx), || format!("call:{number}"), Some(from), Some(to), amount) {
                transfer.kind = Kind::INTERNAL;
                transfer.verified &= is_logged;
                transfer.is_traced = !is_logged;
                transfer.is_conversion = wrapping.is_unwrap(payment);
            }
        }
    }
}
