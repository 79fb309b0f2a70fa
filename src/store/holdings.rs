//! The state that a family carries from block to block. Its table is `coins`, as format 1 named it.

use std::collections::BTreeMap;

use anyhow::Result;

use super::jobs::{self, Lock};
use super::sql::{Tx, from_row, list, values};
use super::{Store, coverage, matching, wallets};
use crate::chain::Seed;
use crate::model::{Address, Height, Holding, HoldingId, JobId};
use crate::watch::WatchVersion;

/// What a block proves of a holding replaces what a node has said.
const MERGE: &str = "ON CONFLICT (chain, id) DO UPDATE SET owner_key = excluded.owner_key, owner = excluded.owner, \
    amount = excluded.amount, verified = TRUE WHERE excluded.verified AND NOT coins.verified";
const UNSEEDED: &str = "SELECT address FROM watch WHERE memo = '' AND (chain = '' OR chain = $1) AND NOT unused \
    AND (NOT removed OR branch IS NOT NULL) AND version > (SELECT seeded_version FROM jobs WHERE name = $1)";

from_row!(Address: key, text);
from_row!(Holding: id, owner, amount, verified);

/// An id may come more than once, and may be there already.
pub fn add<'a>(tx: &mut Tx, chain: &str, holdings: impl IntoIterator<Item = &'a Holding>) -> Result<()> {
    let distinct: BTreeMap<_, _> = holdings.into_iter().map(|holding| (&holding.id, holding)).collect();
    if !distinct.is_empty() {
        let row = |h: &Holding| values![chain, h.id, h.owner.key, h.owner.text, h.amount, h.verified].into();
        let mut rows = distinct.into_values().map(row);
        tx.insert("coins", "chain, id, owner_key, owner, amount, verified", &mut rows, MERGE)?;
    }
    Ok(())
}

/// Those of these ids that are known.
pub fn find(tx: &mut Tx, chain: &str, ids: Vec<&HoldingId>) -> Result<BTreeMap<HoldingId, Holding>> {
    if ids.is_empty() {
        return Ok(BTreeMap::new());
    }
    let statement = format!(
        "SELECT id, owner_key, owner, amount, verified FROM coins WHERE chain = $1 AND id = {}($2)",
        tx.syntax().any
    );
    let found: Vec<Holding> = tx.all(&statement, &values![chain, list(ids)])?;
    Ok(found.into_iter().map(|holding| (holding.id.clone(), holding)).collect())
}

/// Records which of the known holdings a final block has made, and which it has used up.
pub fn date(tx: &mut Tx, chain: &str, height: Height, created: Vec<&HoldingId>, spent: Vec<&HoldingId>) -> Result<()> {
    for (column, ids) in [("created_at", created), ("spent_at", spent)] {
        if !ids.is_empty() {
            let statement = format!("UPDATE coins SET {column} = $2 WHERE chain = $1 AND id = {}($3)", tx.syntax().any);
            tx.execute(&statement, &values![chain, height, list(ids)])?;
        }
    }
    Ok(())
}

/// Forgets what the blocks above a height have done to holdings, which themselves stay.
pub fn undate_above(tx: &mut Tx, chain: &str, height: Height) -> Result<()> {
    for column in ["created_at", "spent_at"] {
        let statement = format!("UPDATE coins SET {column} = NULL WHERE chain = $1 AND {column} > $2");
        tx.execute(&statement, &values![chain, height])?;
    }
    Ok(())
}

/// Whether any of the addresses with these keys is watched and still to be seeded.
pub fn is_any_unseeded(tx: &mut Tx, chain: &str, keys: Vec<Vec<u8>>) -> Result<bool> {
    let statement = format!("{UNSEEDED} AND key = {}($2) LIMIT 1", tx.syntax().any);
    Ok(!keys.is_empty() && tx.first::<String>(&statement, &values![chain, list(keys)])?.is_some())
}

/// The blocks in which a holding counts: from the one that made it up to the one before it was spent.
#[derive(Clone, Copy)]
pub struct Lifetime {
    pub amount: u64,
    /// 0 if that was before the books.
    pub created_at: Height,
    pub spent_at: Height,
}

from_row!(Lifetime: amount, created_at, spent_at);

/// What seeding has to cover.
pub struct Unseeded {
    pub addresses: Vec<String>,
    /// That of the watch list which holds them.
    pub version: WatchVersion,
    /// From here on, blocks are still to be confirmed with these addresses on the list.
    pub first_open: Height,
}

impl Store {
    /// Those of these owners that booked blocks above a height have spent, each with its owner's key and its id.
    pub async fn holdings_spent_above(
        &self,
        chain: &str,
        keys: Vec<Vec<u8>>,
        height: Height,
    ) -> Result<Vec<(Vec<u8>, HoldingId, Lifetime)>> {
        let chain = chain.to_owned();
        self.read(move |tx| {
            let statement = format!(
                "SELECT owner_key, id, amount, COALESCE(created_at, 0), spent_at FROM coins \
                 WHERE chain = $1 AND owner_key = {}($2) AND spent_at > $3",
                tx.syntax().any
            );
            tx.all(&statement, &values![chain, list(&keys), height])
        })
        .await
    }

    /// The booked blocks that have made these holdings, for those that one has.
    pub async fn creation_dates(&self, chain: &str, ids: Vec<HoldingId>) -> Result<BTreeMap<HoldingId, Height>> {
        let chain = chain.to_owned();
        self.read(move |tx| {
            let statement = format!(
                "SELECT id, created_at FROM coins WHERE chain = $1 AND id = {}($2) AND created_at IS NOT NULL",
                tx.syntax().any
            );
            Ok(tx.all(&statement, &values![chain, list(&ids)])?.into_iter().collect())
        })
        .await
    }

    /// The addresses that were added since the chain was last seeded.
    pub async fn unseeded(&self, chain: &str) -> Result<Unseeded> {
        let job = JobId::scan(chain);
        self.read(move |tx| {
            let addresses = tx.all(UNSEEDED, &values![job])?;
            let first_open = coverage::first_open(tx, &job)?;
            let version = matching::version(tx)?;
            Ok(Unseeded { addresses, version, first_open })
        })
        .await
    }

    /// Saves what seeding has found for the addresses up to this version of the list.
    pub async fn seed(&self, chain: &str, version: WatchVersion, Seed { holdings, blind_through }: Seed) -> Result<()> {
        let id = JobId::scan(chain);
        self.write_within_windows(chain, move |tx| {
            let (job, chain) = (jobs::lock(tx, &id, Lock::Commit)?, id.name());
            wallets::require_noted(tx, chain, |uses| {
                holdings.iter().for_each(|held| uses.add(&held.owner, job.next_block))
            })?;
            let blind_through = job.blind_through.max(blind_through);
            tx.execute("UPDATE jobs SET blind_through = $2 WHERE name = $1", &values![chain, blind_through])?;
            let statement = "UPDATE jobs SET seeded_version = $2 WHERE name = $1 AND seeded_version < $2";
            tx.execute(statement, &values![chain, version])?;
            add(tx, chain, &holdings)
        })
        .await
    }
}
