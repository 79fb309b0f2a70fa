//! The books: what final blocks have moved, and under which version of the watch list each was read.
//!
//! Blocks commit in any order while the list grows, so only that version tells whose movements a block has left.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rangemap::RangeInclusiveMap;

use super::sql::{FromRow, Row, ToValue, Tx, Value, list, values};
use super::{AccountKey, Store};
use crate::model::{Height, Heights, MAX_HEIGHT, Net, overlap};
use crate::settle::{Entries, Entry};
use crate::watch::WatchVersion;

/// So many rows of a busy account are in memory at once.
const ROWS_A_PAGE: u64 = 50_000;

/// By height, the version of the list whose addresses and assets all have their movements there.
pub type Booked = RangeInclusiveMap<Height, WatchVersion>;

impl ToValue for Net {
    fn to_value(&self) -> Value {
        Value::Text(self.to_string())
    }
}

impl FromRow for Net {
    fn from_row(row: &mut Row) -> Result<Self> {
        Ok(row.get::<String>()?.parse()?)
    }
}

/// A block that is read again replaces its amounts.
pub fn keep<'a>(tx: &mut Tx, chain: &str, blocks: impl Iterator<Item = (Height, &'a Entries)>) -> Result<()> {
    let row = |height: Height, (Entry { key, asset, is_traced }, amount): (&Entry, &Net)| {
        values![chain, key, asset, height, is_traced, amount].into()
    };
    let mut rows = blocks.flat_map(|(height, entries)| entries.iter().map(move |entry| row(height, entry))).peekable();
    if rows.peek().is_some() {
        let replace = "ON CONFLICT (chain, key, asset, block_number, traced) DO UPDATE SET amount = excluded.amount";
        tx.insert("movements", "chain, key, asset, block_number, traced, amount", &mut rows, replace)?;
    }
    Ok(())
}

/// The ranges that overlap or touch these heights, and perhaps the one below.
pub fn booked(tx: &mut Tx, chain: &str, heights: &Heights) -> Result<Booked> {
    let statement = "SELECT first_block, last_block, version FROM booked WHERE chain = $1 AND first_block <= $3 \
         AND first_block >= (SELECT COALESCE(MAX(first_block), 0) FROM booked WHERE chain = $1 AND first_block < $2)";
    let params = values![chain, heights.start(), heights.end() + 1];
    Ok(tx.all::<(Heights, WatchVersion)>(statement, &params)?.into_iter().collect())
}

fn change_booked(tx: &mut Tx, chain: &str, heights: &Heights, change: impl FnOnce(&mut Booked)) -> Result<()> {
    let mut ranges = booked(tx, chain, heights)?;
    if let Some(((lowest, _), (highest, _))) = ranges.first_range_value().zip(ranges.last_range_value()) {
        let statement = "DELETE FROM booked WHERE chain = $1 AND first_block BETWEEN $2 AND $3";
        tx.execute(statement, &values![chain, lowest.start(), highest.end()])?;
    }
    change(&mut ranges);
    let mut rows =
        ranges.iter().map(|(heights, version)| values![chain, heights.start(), heights.end(), version].into());
    tx.insert("booked", "chain, first_block, last_block, version", &mut rows, "").map(drop)
}

/// Records that the movements of these heights have been kept for this version of the list.
pub fn book(tx: &mut Tx, chain: &str, heights: Heights, version: WatchVersion) -> Result<()> {
    change_booked(tx, chain, &heights.clone(), |ranges| ranges.insert(heights, version))
}

/// Forgets the books above a height.
pub fn drop_above(tx: &mut Tx, chain: &str, height: Height) -> Result<()> {
    let above = height + 1..=MAX_HEIGHT;
    change_booked(tx, chain, &above.clone(), |ranges| ranges.remove(above))?;
    tx.execute("DELETE FROM movements WHERE chain = $1 AND block_number > $2", &values![chain, height]).map(drop)
}

/// The accounts of these addresses that have moved at all in these blocks, each with its first block and its last.
fn active(
    tx: &mut Tx,
    chain: &str,
    keys: BTreeSet<&Vec<u8>>,
    heights: Heights,
) -> Result<BTreeMap<AccountKey, Heights>> {
    let statement = format!(
        "SELECT key, asset, MIN(block_number), MAX(block_number) FROM movements \
         WHERE chain = $1 AND key = {}($2) AND block_number BETWEEN $3 AND $4 GROUP BY key, asset",
        tx.syntax().any
    );
    Ok(tx.all(&statement, &values![chain, list(keys), heights.start(), heights.end()])?.into_iter().collect())
}

fn sum(tx: &mut Tx, chain: &str, (key, asset): &AccountKey, heights: Heights) -> Result<Net> {
    let statement = "SELECT block_number, traced, amount FROM movements WHERE chain = $1 AND key = $2 AND asset = $3 \
         AND (block_number, traced) > ($4, $5) AND block_number <= $6 ORDER BY block_number, traced LIMIT $7";
    let (mut sum, mut after) = (Net::ZERO, (*heights.start() as i64 - 1, true));
    loop {
        let params = values![chain, key, asset, after.0, after.1, heights.end(), ROWS_A_PAGE];
        let page: Vec<(i64, bool, Net)> = tx.all(statement, &params)?;
        sum += page.iter().map(|(.., amount)| *amount).sum::<Net>();
        match page.last() {
            Some((height, is_traced, _)) if page.len() as u64 == ROWS_A_PAGE => after = (*height, *is_traced),
            _ => return Ok(sum),
        }
    }
}

impl Store {
    /// The net amount that each account has moved at its heights.
    pub async fn moved(&self, chain: &str, spans: Vec<(AccountKey, Heights)>) -> Result<Vec<Net>> {
        let chain = chain.to_owned();
        self.read(move |tx| {
            if let [(account, heights)] = &spans[..] {
                return Ok(vec![sum(tx, &chain, account, heights.clone())?]);
            }
            // Most addresses of an exchange are idle, and one statement rules those out.
            let filled = || spans.iter().filter(|(_, heights)| !heights.is_empty());
            let lowest = filled().map(|(_, heights)| *heights.start()).min().unwrap_or(0);
            let highest = filled().map(|(_, heights)| *heights.end()).max().unwrap_or(0);
            let active = active(tx, &chain, filled().map(|((key, _), _)| key).collect(), lowest..=highest)?;
            let moved = |(account, heights): &(AccountKey, Heights)| match active.get(account) {
                Some(busy) if !overlap(busy, heights).is_empty() => sum(tx, &chain, account, heights.clone()),
                _ => Ok(Net::ZERO),
            };
            spans.iter().map(moved).collect()
        })
        .await
    }

    /// The version of the watch list with which a final block was last read. `None` if it is not booked.
    pub async fn booked_version(&self, chain: &str, height: Height) -> Result<Option<WatchVersion>> {
        let chain = chain.to_owned();
        self.read(move |tx| Ok(booked(tx, &chain, &(height..=height))?.get(&height).copied())).await
    }
}
