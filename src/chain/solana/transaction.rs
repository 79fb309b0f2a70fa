//! What is kept of a transaction once its reply is gone. Most are votes or move nothing, and take little room.

use super::attempts::{Attempt, attempts};
use super::changes::{self, Change, TokenAccount};
use super::execution::Execution;
use super::key::{Key, Signature};
use super::memo::Memos;
use super::signed::Version;
use crate::pool::Fault;

pub struct Transaction {
    pub signature: Signature,
    pub version: Version,
    pub payer: Key,
    pub fee: u64,
    /// What accounts paid on the side, in an old block.
    pub rents: Box<[(Key, u64)]>,
    pub compute_units: Option<u64>,
    /// The node's JSON. `None` for a success.
    pub error: Option<Box<str>>,
    /// `None` if it could make no event, whoever is watched.
    pub effects: Option<Box<Effects>>,
}

/// A success has only changes, and a failure only attempts.
pub struct Effects {
    pub changes: Vec<Change>,
    pub attempts: Vec<Attempt>,
    pub token_accounts: Vec<TokenAccount>,
    pub memos: Memos,
    /// The whole transaction, whose signatures are checked only if it makes an event.
    pub signed: Box<[u8]>,
}

impl Transaction {
    /// `signed` are the bytes that the execution was read from.
    pub fn new(execution: &Execution, changes: Vec<Change>, signed: &[u8]) -> Result<Self, Fault> {
        let (changes, attempts) = match execution.meta.error {
            None => (changes, Vec::new()),
            Some(_) if execution.fee > 0 => (Vec::new(), attempts(execution)?),
            // Having paid no fee, it may be run again under the same signature, and succeed.
            Some(_) => Default::default(),
        };
        let effects = if changes.is_empty() && attempts.is_empty() {
            None
        } else {
            let (token_accounts, memos) = (changes::token_accounts(execution)?, Memos::of(execution)?);
            Some(Box::new(Effects { changes, attempts, token_accounts, memos, signed: signed.into() }))
        };
        Ok(Self {
            signature: execution.signed.signature(),
            version: execution.signed.version,
            payer: execution.accounts[0].key,
            fee: execution.fee,
            rents: execution.accounts.iter().filter(|paid| paid.rent > 0).map(|paid| (paid.key, paid.rent)).collect(),
            compute_units: execution.meta.compute_units,
            error: execution.meta.error.map(|json| String::from_utf8_lossy(json).into()),
            effects,
        })
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        let effects = self.effects.as_deref().map_or(0, |effects| {
            let lists = size_of_val(&*effects.changes)
                + size_of_val(&*effects.attempts)
                + size_of_val(&*effects.token_accounts);
            size_of::<Effects>() + lists + effects.memos.bytes() + effects.signed.len()
        });
        size_of::<Self>() + size_of_val(&*self.rents) + self.error.as_deref().map_or(0, str::len) + effects
    }
}
