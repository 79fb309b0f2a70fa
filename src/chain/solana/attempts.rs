//! What a failed transaction was to send. It has changed no balance, so only its instructions can tell.

use std::collections::BTreeMap;

use super::changes::Asset;
use super::execution::Execution;
use super::key::Key;
use super::programs::{SYSTEM, TOKEN, TOKEN_2022};
use super::signed::Instruction;
use super::wire::TokenBalance;
use crate::pool::Fault;

/// All that one signer was to send of one asset by plain transfers.
#[derive(Debug, PartialEq, Eq)]
pub struct Attempt {
    pub asset: Asset,
    pub from: Key,
    /// `None` unless there is one recipient, and it is known.
    pub to: Option<Key>,
    pub amount: u128,
}

/// An account as the transaction found it.
struct End<'a> {
    key: Key,
    tokens: Option<TokenBalance<'a>>,
}

/// One instruction that is a plain transfer.
struct Order<'a> {
    source: End<'a>,
    destination: End<'a>,
    /// Who must have signed.
    authority: Key,
    /// Some token instructions name it.
    mint: Option<Key>,
    amount: u64,
}

fn order<'a>(execution: &Execution<'a>, program: Key, instruction: &Instruction) -> Option<Order<'a>> {
    // The positions are among the instruction's accounts.
    let ([source, destination, authority], mint, rest) = match (program, instruction.data) {
        // Transfer and TransferWithSeed.
        (SYSTEM, [2, 0, 0, 0, rest @ ..]) => ([0, 1, 0], None, rest),
        (SYSTEM, [11, 0, 0, 0, rest @ ..]) => ([0, 2, 1], None, rest),
        // Transfer, TransferChecked and TransferCheckedWithFee.
        (TOKEN | TOKEN_2022, [3, rest @ ..]) => ([0, 1, 2], None, rest),
        (TOKEN | TOKEN_2022, [12, rest @ ..]) | (TOKEN_2022, [26, 1, rest @ ..]) => ([0, 2, 3], Some(1), rest),
        _ => return None,
    };
    let account = |position: usize| {
        let among_keys = *instruction.accounts.get(position)?;
        let tokens = execution.tokens.get(usize::from(among_keys)).and_then(|tokens| tokens.before);
        Some(End { key: execution.key(among_keys)?, tokens })
    };
    Some(Order {
        source: account(source)?,
        destination: account(destination)?,
        authority: account(authority)?.key,
        mint: mint.and_then(account).map(|mint| mint.key),
        amount: u64::from_le_bytes(*rest.first_chunk()?),
    })
}

impl Order<'_> {
    /// Anyone can write a transfer out of another's account, and have it fail.
    fn of_lamports(&self) -> Option<Attempt> {
        let (to, amount) = (Some(self.destination.key), self.amount.into());
        (self.source.key == self.authority).then_some(Attempt { asset: Asset::Sol, from: self.authority, to, amount })
    }

    /// Either account may not exist, which may be why it failed.
    fn of_tokens(&self) -> Result<Option<Attempt>, Fault> {
        let (source, destination) = (self.source.tokens, self.destination.tokens);
        let listed_mint = source.or(destination).map(|balance| Key::from_reply(balance.mint)).transpose()?;
        let [owner, to] =
            [source, destination].map(|side| side.map(|balance| Key::from_reply(balance.owner)).transpose());
        let (from, to, amount) = (self.authority, to?, self.amount.into());
        let is_its_own = owner?.is_none_or(|owner| owner == from);
        let mint = self.mint.or(listed_mint).filter(|_| is_its_own);
        Ok(mint.map(|mint| Attempt { asset: Asset::Token { mint }, from, to, amount }))
    }
}

/// In the order of their assets, and then of their senders.
pub fn attempts(execution: &Execution) -> Result<Vec<Attempt>, Fault> {
    let mut merged = BTreeMap::<_, Attempt>::new();
    for (program, instruction) in execution.signed.instructions() {
        let is_signed = |order: &Order| execution.signed.signers().any(|signer| signer == order.authority);
        let Some(order) = order(execution, program, instruction).filter(is_signed) else { continue };
        let attempt = if program == SYSTEM { order.of_lamports() } else { order.of_tokens()? };
        let Some(attempt) = attempt.filter(|attempt| attempt.amount > 0) else { continue };
        let sum = merged.entry((attempt.asset, attempt.from)).or_insert(Attempt { amount: 0, ..attempt });
        sum.amount += attempt.amount;
        sum.to = sum.to.filter(|to| Some(*to) == attempt.to);
    }
    Ok(merged.into_values().collect())
}
