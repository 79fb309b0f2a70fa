//! What a transaction has changed, from the balances before and after it.

use std::collections::BTreeMap;

use super::check;
use super::execution::{Account, Execution, Tokens};
use super::key::Key;
use crate::pool::Fault;

/// SOL comes first in any order. Wrapped SOL is a token like any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Asset {
    Sol,
    Token { mint: Key },
}

/// What one address has gained of one asset, or with a negative amount lost. It is never 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change {
    pub asset: Asset,
    /// For a token, the owner of the accounts that hold it.
    pub address: Key,
    pub amount: i128,
}

/// A token account that a transaction has changed.
pub struct TokenAccount {
    pub key: Key,
    /// Before the transaction, unless that opened it.
    pub owner: Key,
}

/// Each account's gain of lamports, as if it had paid no fee and no rent.
fn lamport_gains<'a>(execution: &'a Execution) -> impl Iterator<Item = (Key, i128)> + 'a {
    execution.accounts.iter().enumerate().map(|(position, &Account { key, before, after, rent })| {
        let paid = i128::from(rent) + if position == 0 { execution.fee.into() } else { 0 };
        (key, i128::from(after) - i128::from(before) + paid)
    })
}

/// In the order of their assets, and then of their addresses.
pub fn changes(execution: &Execution) -> Result<Vec<Change>, Fault> {
    let mut sums = BTreeMap::new();
    for (key, gain) in lamport_gains(execution).filter(|(_, gain)| *gain != 0) {
        *sums.entry((Asset::Sol, key)).or_insert(0) += gain;
    }
    for &Tokens { before, after } in execution.tokens.iter().filter(|tokens| tokens.have_changed()) {
        // Each side counts for its own owner, since an account can change hands.
        for (balance, sign) in [(before, -1), (after, 1)] {
            let Some(balance) = balance else { continue };
            let (mint, owner) = (Key::from_reply(balance.mint)?, Key::from_reply(balance.owner)?);
            *sums.entry((Asset::Token { mint }, owner)).or_insert(0) += sign * i128::from(balance.amount);
        }
    }
    let nonzero = sums.into_iter().filter(|(_, amount)| *amount != 0);
    Ok(nonzero.map(|((asset, address), amount)| Change { asset, address, amount }).collect())
}

/// Tokens need not add up, since they are minted, burnt and withheld.
pub fn check_sums(execution: &Execution, changes: &[Change]) -> Result<(), Fault> {
    let lamports: i128 = changes.iter().filter(|change| change.asset == Asset::Sol).map(|change| change.amount).sum();
    let problem = match execution.meta.error {
        Some(_) if !changes.is_empty() => "has failed, but changes balances",
        None if lamports != 0 => "has balances that do not add up",
        _ => return Ok(()),
    };
    Err(check::BALANCES.failed(format_args!("transaction {} {problem}", execution.signed.signature())))
}

/// Those whose tokens, lamports or owner have changed.
pub fn token_accounts(execution: &Execution) -> Result<Vec<TokenAccount>, Fault> {
    let mut changed = Vec::new();
    for (&Account { key, before, after, .. }, tokens) in execution.accounts.iter().zip(&execution.tokens) {
        if let Some(balance) = tokens.before.or(tokens.after).filter(|_| tokens.have_changed() || before != after) {
            changed.push(TokenAccount { key, owner: Key::from_reply(balance.owner)? });
        }
    }
    Ok(changed)
}
