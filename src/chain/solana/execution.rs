//! A transaction beside what the node says came of it, while the reply is still at hand.

use std::fmt::Display;

use super::key::{Key, KnownKeys};
use super::programs::{TOKEN, TOKEN_2022};
use super::signed::{Lookups, Signed};
use super::wire::{self, Meta, TokenBalance};
use crate::chain::malformed;
use crate::pool::{Fault, FaultKind};

/// One of a transaction's keys, with its lamports.
#[derive(Clone, Copy)]
pub struct Account {
    pub key: Key,
    pub before: u64,
    pub after: u64,
    /// What it paid on the side, in an old block.
    pub rent: u64,
}

/// One key's token balance. `None` while it is no token account.
#[derive(Clone, Copy, Default)]
pub struct Tokens<'a> {
    pub before: Option<TokenBalance<'a>>,
    pub after: Option<TokenBalance<'a>>,
}

impl<'a> Tokens<'a> {
    pub fn have_changed(&self) -> bool {
        let state = |balance: TokenBalance<'a>| (balance.amount, balance.owner, balance.mint);
        self.before.map(state) != self.after.map(state)
    }
}

/// Its lists are known to fit one another.
pub struct Execution<'a> {
    pub signed: Signed<'a>,
    /// In the order in which instructions name them. The first pays the fee.
    pub accounts: Vec<Account>,
    /// One for each account, or none at all where the node lists none or they cannot matter.
    pub tokens: Vec<Tokens<'a>>,
    /// Its token balances are left out, since they do not say whose they are.
    pub lacks_owners: bool,
    /// What was paid, which a failed transaction may not have.
    pub fee: u64,
    pub meta: &'a Meta<'a>,
}

/// For what old history lacks. To take it for empty would hide deposits.
pub fn unrecorded(what: impl Display) -> Fault {
    FaultKind::Unprovable.because(format_args!("{what}, so its deposits cannot be known; use a node that has more"))
}

fn misfit(what: &str, signed: &Signed) -> Fault {
    malformed(format_args!("the {what} of transaction {} do not fit its keys", signed.signature()))
}

fn accounts<'a>(signed: &Signed, meta: &Meta<'a>, known: &mut KnownKeys<'a>) -> Result<Vec<Account>, Fault> {
    if (Lookups { writable: meta.loaded_writable.len(), readonly: meta.loaded_readonly.len() }) != signed.lookups {
        return Err(misfit("loaded addresses", signed));
    }
    if meta.pre_balances.len() != signed.key_count() || meta.post_balances.len() != signed.key_count() {
        return Err(misfit("balances", signed));
    }
    let loaded = meta.loaded_writable.iter().chain(&meta.loaded_readonly).map(|text| known.read(text));
    let lamports = meta.pre_balances.iter().zip(&meta.post_balances);
    let mut accounts = Vec::with_capacity(signed.key_count());
    for (key, (&before, &after)) in signed.own_keys().map(Ok).chain(loaded).zip(lamports) {
        accounts.push(Account { key: key?, before, after, rent: 0 });
    }
    for debit in meta.rewards.iter().filter(|reward| reward.lamports < 0) {
        let key = Key::from_reply(debit.pubkey.as_bytes())?;
        let payer = accounts.iter_mut().find(|account| account.key == key).ok_or_else(|| misfit("rents", signed))?;
        payer.rent = payer.rent.saturating_add(debit.lamports.unsigned_abs());
    }
    Ok(accounts)
}

fn tokens<'a>(signed: &Signed, meta: &Meta<'a>) -> Result<Vec<Tokens<'a>>, Fault> {
    let (Some(before), Some(after)) = (meta.pre_token_balances, meta.post_token_balances) else {
        return Err(unrecorded(format_args!("transaction {} has no token balances", signed.signature())));
    };
    // Most that are listed are of swaps that have failed.
    let may_order_a_transfer = || signed.instructions().any(|(program, _)| matches!(program, TOKEN | TOKEN_2022));
    if meta.error.is_some() && before == after && !may_order_a_transfer() {
        return Ok(Vec::new());
    }
    let before = wire::token_balances(before, &[])?;
    let after = wire::token_balances(after, &before)?;
    let mut tokens =
        vec![Tokens::default(); if before.is_empty() && after.is_empty() { 0 } else { signed.key_count() }];
    for (balances, is_before) in [(before, true), (after, false)] {
        for balance in balances {
            let sides = tokens.get_mut(usize::from(balance.account_index));
            match sides.map(|sides| if is_before { &mut sides.before } else { &mut sides.after }) {
                Some(unlisted @ None) => *unlisted = Some(balance),
                _ => return Err(misfit("token balances", signed)),
            }
        }
    }
    Ok(tokens)
}

impl<'a> Execution<'a> {
    /// It fails if the node's lists do not fit the transaction's keys.
    pub fn new<'reply: 'a>(
        signed: Signed<'a>,
        meta: &'a Meta<'reply>,
        known: &mut KnownKeys<'reply>,
    ) -> Result<Self, Fault> {
        let (accounts, tokens) = (accounts(&signed, meta, known)?, tokens(&signed, meta)?);
        let mut balances = tokens.iter().flat_map(|tokens| tokens.before.iter().chain(&tokens.after));
        let lacks_owners = balances.any(|balance| balance.owner.is_empty());
        let tokens = if lacks_owners { Vec::new() } else { tokens };
        let has_paid = meta.error.is_none() || accounts[0].before != accounts[0].after;
        Ok(Self { signed, accounts, tokens, lacks_owners, fee: if has_paid { meta.fee } else { 0 }, meta })
    }

    pub fn has_failed(&self) -> bool {
        self.meta.error.is_some()
    }

    /// Whether the node has not recorded them. A transaction that failed before it ran has none either way.
    pub fn lacks_inner_instructions(&self) -> bool {
        !self.has_failed() && self.meta.inner_instructions.is_none()
    }

    /// At a position that an instruction gives.
    pub fn key(&self, position: u8) -> Option<Key> {
        self.accounts.get(usize::from(position)).map(|account| account.key)
    }
}
