//! The transfers of a verified block. A token moves by its log, never by the data of a call.

use alloy_primitives::U256;

use super::account::Account;
use super::body::Executed;
use super::infos::Info;
use super::token::Token;
use super::transaction::Transaction;
use crate::chain::Select;
use crate::model::{Kind, Movement, NATIVE, Transfer, gain};
use crate::watch::Snapshot;

const TRC10: Kind = Kind::new("trc10");
const TRC20: Kind = Kind::new("trc20");
const TRC721: Kind = Kind::new("trc721");

/// Those that `select` wants, in the block's order.
pub fn transfers(executed: &Executed, select: Select) -> Vec<Transfer> {
    let mut found = Vec::new();
    // The transactions of block 0 only write down the first balances.
    for (tx, info) in executed.transactions().filter(|_| executed.block.header.height > 0) {
        let finder = Finder { tx, fee: info.fee, select, is_verified: executed.is_verified() };
        if tx.has_succeeded() {
            found.extend(finder.trx().into_iter().chain(finder.trc10()));
            found.extend(finder.internal(info).chain(finder.logged(info)));
        } else {
            found.extend(finder.failure());
        }
    }
    found
}

/// What its own transactions do to a watched account's TRX beside paying others: fees, stake and rewards.
pub fn movements(executed: &Executed, watched: &Snapshot) -> Vec<Movement> {
    let movement = |(tx, info): (&Transaction, &Info)| {
        let owner = tx.contract.owner.filter(|owner| watched.may_hold(owner.key()))?;
        let [paid_back, staked, fee] =
            [info.paid_back, tx.contract.staked, info.fee.unwrap_or(0)].map(U256::from).map(gain);
        Some(Movement::native(owner.address(), paid_back - staked - fee))
    };
    executed.transactions().filter_map(movement).collect()
}

/// Finds what is wanted of one transaction.
struct Finder<'a> {
    tx: &'a Transaction,
    fee: Option<u64>,
    select: Select<'a>,
    /// Whether the transaction itself is proved. Its info never is.
    is_verified: bool,
}

impl Finder<'_> {
    /// An unproved transfer of TRX, to be refined. `None` unless either end is wanted.
    fn between(
        &self,
        from: Option<Account>,
        to: Option<Account>,
        amount: U256,
        place: impl FnOnce() -> String,
    ) -> Option<Transfer> {
        [from, to].iter().flatten().find(|end| self.select.wants(end.key()))?;
        // Rows of a dataset name no signer.
        let signer = self.tx.contract.owner.filter(|_| self.select.is_for_events());
        Some(Transfer {
            from: from.map(Account::address),
            to: to.map(Account::address),
            signers: signer.into_iter().map(Account::address).collect(),
            memo: self.tx.memo.clone(),
            verified: false,
            tx_fee: self.fee.filter(|_| self.select.is_for_events()).map(U256::from),
            ..Transfer::native(Some(const_hex::encode(self.tx.id)), place(), amount)
        })
    }

    fn sent_to(&self, to: Option<Account>, amount: u64, place: &str) -> Option<Transfer> {
        let transfer = self.between(self.tx.contract.owner, to, U256::from(amount), || place.to_owned())?;
        Some(Transfer { verified: self.is_verified, ..transfer })
    }

    fn trx(&self) -> Option<Transfer> {
        let contract = &self.tx.contract;
        if contract.trx == 0 { None } else { self.sent_to(contract.recipient, contract.trx, "value") }
    }

    fn trc10(&self) -> Option<Transfer> {
        let (token, amount) = self.tx.contract.tokens.as_ref()?;
        let transfer = self.sent_to(self.tx.contract.recipient, *amount, "token")?;
        Some(Transfer { kind: TRC10, asset: token.to_string(), ..transfer })
    }

    /// It is reported only to a watched sender, and only once, whatever the call was to move.
    fn failure(&self) -> Option<Transfer> {
        let contract = &self.tx.contract;
        contract.owner.filter(|owner| self.select.is_for_events() && self.select.wants(owner.key()))?;
        let called = contract.recipient.filter(|_| !contract.r#type.creates());
        Some(Transfer { failed: true, ..self.sent_to(called, contract.trx, "value")? })
    }

    /// A token's place has its id, since a node lists the tokens of one payment in no set order.
    fn internal(&self, info: &Info) -> impl Iterator<Item = Transfer> {
        info.payments.iter().filter_map(|payment| {
            let place = || match &payment.token {
                Some(token) => format!("call:{}:{token}", payment.number),
                None => format!("call:{}", payment.number),
            };
            let transfer = self.between(payment.from, payment.to, U256::from(payment.amount), place)?;
            let asset = payment.token.as_ref().map_or_else(|| NATIVE.to_owned(), Token::to_string);
            Some(Transfer { kind: Kind::INTERNAL, asset, is_traced: true, ..transfer })
        })
    }

    fn logged(&self, info: &Info) -> impl Iterator<Item = Transfer> {
        info.logs.iter().enumerate().filter_map(|(position, log)| {
            let token = log.token_transfer()?;
            let transfer =
                self.between(Some(token.from), Some(token.to), token.amount, || format!("log:{position}"))?;
            let kind = if token.token_id.is_some() { TRC721 } else { TRC20 };
            let (asset, log_index) = (log.emitter.to_string(), Some(position as u64));
            Some(Transfer { kind, asset, token_id: token.token_id, log_index, ..transfer })
        })
    }
}
