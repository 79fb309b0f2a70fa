//! Wraps and unwraps of a chain's own coin, which mint and burn its token and may log no `Transfer` for that.

use std::collections::{BTreeMap, VecDeque};

use alloy_primitives::Address;

use super::receipts::Log;
use super::tokens::{Payment, TokenLog};

/// A mint or a burn of one contract's token.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Movement {
    contract: Address,
    payment: Payment,
}

/// What one transaction wrapped and unwrapped.
#[derive(Default)]
pub struct Wrapping {
    /// The positions of the `Deposit` and `Withdrawal` logs that no `Transfer` repeats.
    unrepeated: Vec<usize>,
    /// The position of the one log that counts for each wrap.
    wraps: Vec<usize>,
    burns: Vec<Movement>,
}

fn movement(contract: Address, token: &TokenLog) -> Option<Movement> {
    Some(Movement { contract, payment: token.payment()? })
}

impl Wrapping {
    /// `data` is what the logs' ranges point into.
    pub fn of(contracts: &[&[Address]], logs: &[Log], data: &[u8]) -> Self {
        let mut wrapping = Self::default();
        let mut announced = Vec::new();
        let mut transfers: BTreeMap<Movement, VecDeque<usize>> = BTreeMap::new();
        let is_wrapped = |log: &Log| contracts.iter().any(|list| list.contains(&log.address));
        for (position, log) in logs.iter().enumerate().filter(|(_, log)| is_wrapped(log)) {
            let (topics, data) = (log.topics(), &data[log.data.clone()]);
            if let Some(token) = TokenLog::decode_wrap(topics, data) {
                announced.extend(movement(log.address, &token).map(|moved| (position, moved)));
            } else if let Some(token) = TokenLog::decode(topics, data).filter(|t| t.from.is_zero() || t.to.is_zero())
                && let Some(moved) = movement(log.address, &token)
            {
                transfers.entry(moved).or_default().push_back(position);
                wrapping.burns.extend(token.to.is_zero().then_some(moved));
            }
        }
        for (position, moved) in announced {
            let repeat = transfers.get_mut(&moved).and_then(VecDeque::pop_front);
            wrapping.unrepeated.extend(repeat.is_none().then_some(position));
            match moved.payment.from.is_zero() {
                true => wrapping.wraps.push(repeat.unwrap_or(position)),
                false => wrapping.burns.push(moved),
            }
        }
        wrapping
    }

    /// Whether this log is all that tells of a wrap or an unwrap.
    pub fn counts(&self, position: usize) -> bool {
        self.unrepeated.contains(&position)
    }

    /// Whether this log mints tokens for coins that their recipient has just paid in.
    pub fn is_wrap(&self, position: usize) -> bool {
        self.wraps.contains(&position)
    }

    /// Whether a payment of coins is what its recipient has just burnt tokens for.
    pub fn is_unwrap(&self, coins: Payment) -> bool {
        let burn = Payment { from: coins.to, to: Address::ZERO, amount: coins.amount };
        self.burns.contains(&Movement { contract: coins.from, payment: burn })
    }
}
