//! The final blocks that a job holds, and the hashes by which others must link to them.

use std::collections::BTreeMap;

use anyhow::Result;
use rangemap::RangeInclusiveSet;

use super::Store;
use super::sql::{Tx, values};
use crate::model::{BlockHash, Height, Heights, MAX_HEIGHT, overlap};

/// So many of the latest final hashes are kept, to name the fork point of a reorg that is too deep.
pub const KEPT_HASHES: u64 = 4096;

/// A range with the parent of its first block and the hash of its last, where those are known.
type Held = (Heights, Option<BlockHash>, Option<BlockHash>);

/// The ranges that overlap or touch these heights. Ranges never touch one another, so at most one starts below.
fn touching(tx: &mut Tx, job: &str, heights: &Heights) -> Result<Vec<Held>> {
    tx.all(
        "SELECT first_block, last_block, first_parent, last_hash FROM coverage \
         WHERE job = $1 AND last_block + 1 >= $2 AND first_block - 1 <= $3 AND first_block >= \
         (SELECT COALESCE(MAX(first_block), 0) FROM coverage WHERE job = $1 AND first_block <= $2) \
         ORDER BY first_block",
        &values![job, heights.start(), heights.end()],
    )
}

fn replace(tx: &mut Tx, job: &str, old: &[Held], new: Option<Held>) -> Result<()> {
    for (heights, ..) in old {
        tx.execute("DELETE FROM coverage WHERE job = $1 AND first_block = $2", &values![job, heights.start()])?;
    }
    if let Some((heights, parent, hash)) = new {
        let row = values![job, heights.start(), heights.end(), parent, hash];
        tx.execute("INSERT INTO coverage VALUES ($1, $2, $3, $4, $5)", &row)?;
    }
    Ok(())
}

pub fn add(tx: &mut Tx, job: &str, mut merged: Held) -> Result<()> {
    let neighbours = touching(tx, job, &merged.0)?;
    for (heights, parent, hash) in &neighbours {
        if heights.start() < merged.0.start() {
            (merged.0, merged.1) = (*heights.start()..=*merged.0.end(), parent.clone());
        }
        if heights.end() > merged.0.end() {
            (merged.0, merged.2) = (*merged.0.start()..=*heights.end(), hash.clone());
        }
    }
    replace(tx, job, &neighbours, Some(merged))
}

pub fn drop_above(tx: &mut Tx, job: &str, height: Height) -> Result<()> {
    let hash = final_hashes(tx, job, &(height..=height))?.remove(&height);
    let above = touching(tx, job, &(height + 1..=MAX_HEIGHT))?;
    let kept = above.first().filter(|(heights, ..)| *heights.start() <= height);
    replace(tx, job, &above, kept.map(|(heights, parent, _)| (*heights.start()..=height, parent.clone(), hash)))?;
    tx.execute("DELETE FROM hashes WHERE chain = $1 AND block_number > $2", &values![job, height]).map(drop)
}

pub fn held(tx: &mut Tx, job: &str, within: &Heights) -> Result<RangeInclusiveSet<Height>> {
    let parts = touching(tx, job, within)?.into_iter().map(|(heights, ..)| overlap(&heights, within));
    Ok(parts.filter(|heights| !heights.is_empty()).collect())
}

pub fn skipped(tx: &mut Tx, job: &str) -> Result<RangeInclusiveSet<Height>> {
    Ok(tx.all("SELECT first_block, last_block FROM skipped WHERE job = $1", &values![job])?.into_iter().collect())
}

/// The highest block with no gap between it and the job's first. A skipped block is no gap.
pub fn checkpoint(tx: &mut Tx, job: &str, first: Height) -> Result<Option<Height>> {
    let mut passed = held(tx, job, &(first..=MAX_HEIGHT))?;
    passed.extend(skipped(tx, job)?);
    Ok(passed.get(&first).map(|heights| *heights.end()))
}

pub fn set_skipped(tx: &mut Tx, job: &str, ranges: &RangeInclusiveSet<Height>) -> Result<()> {
    tx.execute("DELETE FROM skipped WHERE job = $1", &values![job])?;
    let mut rows = ranges.iter().map(|heights| values![job, heights.start(), heights.end()].into());
    tx.insert("skipped", "job, first_block, last_block", &mut rows, "").map(drop)
}

/// Every hash at these heights that the store holds as final.
pub fn final_hashes(tx: &mut Tx, job: &str, heights: &Heights) -> Result<BTreeMap<Height, BlockHash>> {
    let mut known = hashes(tx, job, heights, true)?;
    for (held, parent, hash) in touching(tx, job, heights)? {
        let edges = held.start().checked_sub(1).zip(parent).into_iter().chain(Some(*held.end()).zip(hash));
        known.extend(edges.filter(|(height, _)| heights.contains(height)));
    }
    Ok(known)
}

pub fn hashes(tx: &mut Tx, chain: &str, heights: &Heights, is_final: bool) -> Result<BTreeMap<Height, BlockHash>> {
    let statement =
        "SELECT block_number, hash FROM hashes WHERE chain = $1 AND block_number BETWEEN $2 AND $3 AND is_final = $4";
    Ok(tx.all(statement, &values![chain, heights.start(), heights.end(), is_final])?.into_iter().collect())
}

impl Store {
    /// The first block that the backlog has not taken on, and the hashes of the blocks that the tip has committed.
    pub async fn tip(&self, chain: &str) -> Result<(Height, BTreeMap<Height, BlockHash>)> {
        let chain = chain.to_owned();
        self.read(move |tx| {
            let first = tx.one("SELECT next_block FROM jobs WHERE name = $1", &values![chain])?;
            Ok((first, hashes(tx, &chain, &(0..=MAX_HEIGHT), false)?))
        })
        .await
    }

    pub async fn final_hashes(&self, chain: &str, heights: Heights) -> Result<BTreeMap<Height, BlockHash>> {
        let chain = chain.to_owned();
        self.read(move |tx| final_hashes(tx, &chain, &heights)).await
    }
}
