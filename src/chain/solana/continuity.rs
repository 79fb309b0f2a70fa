//! Within a block, each transaction finds an account as the one before left it. Between blocks, rewards break that.
//!
//! Anyone can send a transaction, so no honest one may ever fail this.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;

use super::check;
use super::execution::{Execution, Tokens};
use super::wire::TokenBalance;
use crate::pool::Fault;

/// A quarter the size of a key, so that a block's accounts fit the processor's cache. Each reading draws its own seed,
/// so two that should ever collide cost one retry.
type Fingerprint = u64;

/// How the transactions so far have left the accounts of one block.
#[derive(Default)]
pub struct Continuity {
    seed: RandomState,
    lamports: HashMap<Fingerprint, u64>,
    /// Only of those that are known to be token accounts.
    holdings: HashMap<Fingerprint, Option<Fingerprint>>,
}

impl Continuity {
    /// An empty account is as good as none: while its mint is closed it is not listed, and can change hands unseen.
    fn holding(&self, balance: Option<TokenBalance>) -> Option<Fingerprint> {
        let balance = balance.filter(|balance| balance.amount > 0)?;
        Some(self.seed.hash_one((balance.amount, balance.owner, balance.mint)))
    }

    fn tokens_follow(&mut self, account: Fingerprint, &Tokens { before, after }: &Tokens) -> bool {
        let left = match after {
            Some(_) => self.holdings.insert(account, self.holding(after)),
            None => self.holdings.remove(&account),
        };
        left.is_none_or(|left| left == self.holding(before))
    }

    /// Takes in the block's next transaction.
    pub fn follow(&mut self, execution: &Execution) -> Result<(), Fault> {
        // One that calls a token account as a program fails, and leaves that account out.
        let mut tokens = if execution.has_failed() { [].iter() } else { execution.tokens.iter() };
        for account in &execution.accounts {
            let fingerprint = self.seed.hash_one(account.key.0);
            let lamports_follow =
                self.lamports.insert(fingerprint, account.after).is_none_or(|left| left == account.before);
            if !lamports_follow || tokens.next().is_some_and(|tokens| !self.tokens_follow(fingerprint, tokens)) {
                return Err(check::CONTINUITY.failed(format_args!(
                    "transaction {} finds another balance in {} than the one before left",
                    execution.signed.signature(),
                    account.key
                )));
            }
        }
        Ok(())
    }
}
