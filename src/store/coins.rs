//! The outputs that watched addresses have received, by which their spends are recognised.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};

use super::jobs::{self, Lock};
use super::sql::{Tx, list, values};
use super::{Store, coverage};
use crate::model::{Address, Coin, CoinId, Height};
use crate::watch::WatchVersion;

/// What a block proves of a coin replaces what a node has said.
const MERGE: &str = "ON CONFLICT (chain, id) DO UPDATE SET owner_key = excluded.owner_key, owner = excluded.owner, \
    amount = excluded.amount, verified = TRUE WHERE excluded.verified AND NOT coins.verified";
const UNSEEDED: &str = "SELECT address FROM watch WHERE memo = '' AND (chain = '' OR chain = $1) AND NOT removed \
    AND NOT unused AND version > (SELECT seeded_version FROM jobs WHERE name = $1)";

pub fn add(tx: &mut Tx, chain: &str, coins: &[Coin]) -> Result<()> {
    // Two early coinbases of Bitcoin repeat the ids of others.
    let distinct: BTreeMap<_, _> = coins.iter().map(|coin| (coin.id, coin)).collect();
    if !distinct.is_empty() {
        let row = |c: &Coin| values![chain, c.id.to_vec(), c.owner.key, c.owner.text, c.amount, c.verified].into();
        let mut rows = distinct.into_values().map(row);
        tx.insert("coins", "chain, id, owner_key, owner, amount, verified", &mut rows, MERGE)?;
    }
    Ok(())
}

pub fn find<'a>(tx: &mut Tx, chain: &str, ids: impl Iterator<Item = &'a CoinId>) -> Result<BTreeMap<CoinId, Coin>> {
    let ids: Vec<_> = ids.map(|id| id.to_vec()).collect();
    if ids.is_empty() {
        return Ok(BTreeMap::new());
    }
    let statement = "SELECT id, owner_key, owner, amount, verified FROM coins WHERE chain = $1 AND id = ANY($2)";
    let coin = |(id, key, text, amount, verified): (Vec<u8>, _, _, _, _)| {
        let id = id.try_into().map_err(|_| anyhow!("the store holds a coin with a malformed id"))?;
        Ok((id, Coin { id, owner: Address { key, text }, amount, verified }))
    };
    tx.all(statement, &values![chain, list(ids)])?.into_iter().map(coin).collect()
}

pub fn is_any_unseeded(tx: &mut Tx, chain: &str, keys: Vec<Vec<u8>>) -> Result<bool> {
    let statement = format!("{UNSEEDED} AND key = ANY($2) LIMIT 1");
    Ok(!keys.is_empty() && tx.first::<String>(&statement, &values![chain, list(keys)])?.is_some())
}

/// What a search for coins has to cover.
pub struct Unseeded {
    pub addresses: Vec<String>,
    /// That of the watch list which holds them.
    pub version: WatchVersion,
    /// From here on, blocks are still to be confirmed with these addresses on the list.
    pub first_open: Height,
}

/// What a search has found.
pub struct Seed {
    pub coins: Vec<Coin>,
    pub version: WatchVersion,
    /// Set if coins that were spent up to this block could not be found.
    pub blind_through: Option<Height>,
}

impl Store {
    pub async fn unseeded(&self, chain: &str) -> Result<Unseeded> {
        let chain = chain.to_owned();
        self.read(move |tx| {
            let addresses = tx.all(UNSEEDED, &values![chain])?;
            let first = tx.one("SELECT first_block FROM jobs WHERE name = $1", &values![chain])?;
            let first_open = coverage::checkpoint(tx, &chain, first)?.map_or(first, |checkpoint| checkpoint + 1);
            let version = tx.one("SELECT value FROM counters WHERE name = 'watch'", &[])?;
            Ok(Unseeded { addresses, version, first_open })
        })
        .await
    }

    pub async fn seed(&self, chain: &str, Seed { coins, version, blind_through }: Seed) -> Result<()> {
        let chain = chain.to_owned();
        self.write(move |tx| {
            let blind_through = jobs::lock(tx, &chain, Lock::Commit)?.blind_through.max(blind_through);
            tx.execute("UPDATE jobs SET blind_through = $2 WHERE name = $1", &values![chain, blind_through])?;
            let statement = "UPDATE jobs SET seeded_version = $2 WHERE name = $1 AND seeded_version < $2";
            tx.execute(statement, &values![chain, version])?;
            add(tx, &chain, &coins)
        })
        .await
    }
}
