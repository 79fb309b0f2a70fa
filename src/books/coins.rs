//! Past balances where a node lists only what is unspent now.
//!
//! A coin names the block that made it, and the store knows when each of its own was spent. So an address held, at any
//! block, the coins that were made by then and are unspent, and those that were made by then and spent later.

use std::collections::BTreeMap;

use alloy_primitives::U256;
use anyhow::Result;
use async_trait::async_trait;

use super::Books;
use super::bridge::{Bridge, Gap};
use super::ledger::{Ledger, Start, Subject};
use super::verdict::Verdict;
use crate::chain::{Account, Answers, Balance, DatedBalances, Unspent, UnspentHoldings};
use crate::model::{BlockHash, Height, HoldingId, MAX_HEIGHT};
use crate::store::Lifetime;

/// By their owner's key.
pub struct Coins(BTreeMap<Vec<u8>, BTreeMap<HoldingId, Lifetime>>);

impl Coins {
    /// Those of the subjects, as far back as a comparison at this block looks.
    pub async fn load(
        books: &Books,
        node: &dyn UnspentHoldings,
        subjects: &[Subject],
        block: Height,
        ledger: &Ledger<'_>,
        bridge: &mut Bridge<'_>,
    ) -> Result<Result<Self, Gap>> {
        let owners: Vec<_> = subjects.iter().map(|subject| subject.account.address.clone()).collect();
        let Unspent { holdings, height, hash } = match node.unspent(&owners, ledger.checkpoint).await {
            Ok(unspent) => unspent,
            Err(fault) => return Ok(Err(format!("the node does not list the unspent coins: {fault}"))),
        };
        if let Err(gap) = bridge.reach(ledger.checkpoint, height, hash.as_ref()).await? {
            return Ok(Err(gap));
        }
        let keys = owners.into_iter().map(|owner| owner.key).collect();
        let oldest = ledger.starts(subjects, block).await?.iter().map(Start::origin).fold(block, Height::min);
        let mut coins = books.store.holdings_spent_above(&books.chain, keys, oldest).await?;

        let above = || bridge.blocks(ledger.checkpoint + 1..=height);
        let made_above: BTreeMap<_, _> =
            above().flat_map(|(at, block)| block.created.iter().map(move |id| (id, at))).collect();
        let spent_above: Vec<_> =
            above().flat_map(|(at, block)| block.spent.iter().map(move |coin| (coin, at))).collect();
        let dates = books
            .store
            .creation_dates(&books.chain, spent_above.iter().map(|(coin, _)| coin.id.clone()).collect())
            .await?;
        for (coin, spent_at) in spent_above {
            let created_at = made_above.get(&coin.id).or(dates.get(&coin.id)).copied().unwrap_or(0);
            coins.push((
                coin.owner.key.clone(),
                coin.id.clone(),
                Lifetime { amount: coin.amount, created_at, spent_at },
            ));
        }
        for (coin, created_at) in holdings {
            coins.push((coin.owner.key, coin.id, Lifetime { amount: coin.amount, created_at, spent_at: MAX_HEIGHT }));
        }
        // Of a coin that comes twice the node's word is the last, and counts.
        let mut by_owner: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        for (owner, id, lifetime) in coins {
            by_owner.entry(owner).or_default().insert(id, lifetime);
        }
        Ok(Ok(Self(by_owner)))
    }
}

#[async_trait]
impl DatedBalances for Coins {
    async fn at(&self, height: Height, _held: Option<&BlockHash>, accounts: Vec<Account>) -> Answers<Balance> {
        let balance = |account: Account| {
            let coins = self.0.get(&account.address.key).into_iter().flat_map(BTreeMap::values);
            let held = coins.filter(|coin| (coin.created_at..coin.spent_at).contains(&height));
            Ok(Balance::unproved(held.map(|coin| U256::from(coin.amount)).sum()))
        };
        accounts.into_iter().map(balance).collect()
    }
}

/// A coin whose spend was missed is lacking from the block that made it on, so a search would name the wrong one.
pub fn without_guesses(mut verdict: Verdict) -> Verdict {
    if let Verdict::Differs { reading, expected, first_difference, .. } = &mut verdict
        && reading.amount() < *expected
    {
        *first_difference = None;
    }
    verdict
}
