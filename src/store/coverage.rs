//! The final heights that a job holds or has skipped, and the hashes that it keeps.

use anyhow::Result;
use rangemap::RangeInclusiveSet;

use super::sql::{FromRow, Row, Tx, from_row, values};
use super::{Store, jobs};
use crate::backlog::{Edge, HeldRange};
use crate::model::{BlockHash, Hashes, Height, Heights, JobId, Link, MAX_HEIGHT, overlap};

impl FromRow for Edge {
    fn from_row(row: &mut Row) -> Result<Self> {
        row.get::<Option<BlockHash>>().map(Self::from)
    }
}

from_row!(HeldRange: heights, lower, upper);

/// Which of the kept hashes are meant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kept {
    /// Those that the tip has committed.
    Open,
    Final,
}

/// The ranges that overlap or touch these heights. Ranges never touch one another, so at most one starts below.
fn touching(tx: &mut Tx, job: &JobId, heights: &Heights) -> Result<Vec<HeldRange>> {
    tx.all(
        "SELECT first_block, last_block, first_parent, last_hash FROM coverage \
         WHERE job = $1 AND last_block + 1 >= $2 AND first_block - 1 <= $3 AND first_block >= \
         (SELECT COALESCE(MAX(first_block), 0) FROM coverage WHERE job = $1 AND first_block <= $2) \
         ORDER BY first_block",
        &values![job, heights.start(), heights.end()],
    )
}

fn replace(tx: &mut Tx, job: &JobId, old: &[HeldRange], new: Option<HeldRange>) -> Result<()> {
    for HeldRange { heights, .. } in old {
        tx.execute("DELETE FROM coverage WHERE job = $1 AND first_block = $2", &values![job, heights.start()])?;
    }
    if let Some(HeldRange { heights, lower, upper }) = new {
        let row = values![job, heights.start(), heights.end(), lower.hash(), upper.hash()];
        tx.execute("INSERT INTO coverage VALUES ($1, $2, $3, $4, $5)", &row)?;
    }
    Ok(())
}

/// Holds a range, some or all of which may be held already.
pub fn add(tx: &mut Tx, job: &JobId, range: HeldRange) -> Result<()> {
    let neighbours = touching(tx, job, &range.heights)?;
    replace(tx, job, &neighbours, Some(range.merged(&neighbours)))
}

/// Forgets what is held above a height, and every hash there.
pub fn drop_above(tx: &mut Tx, job: &JobId, height: Height) -> Result<()> {
    let upper = final_hashes(tx, job, &(height..=height))?.remove(&height).into();
    let above = height + 1..=MAX_HEIGHT;
    let ranges = touching(tx, job, &above)?;
    replace(tx, job, &ranges, ranges.first().and_then(|lowest| lowest.cut_at(height, upper)))?;
    forget_hashes(tx, job, &above)
}

/// Those of these heights that are held.
pub fn held(tx: &mut Tx, job: &JobId, within: &Heights) -> Result<RangeInclusiveSet<Height>> {
    let parts = touching(tx, job, within)?.into_iter().map(|range| overlap(&range.heights, within));
    Ok(parts.filter(|heights| !heights.is_empty()).collect())
}

/// The heights that an operator has given up.
pub fn skipped(tx: &mut Tx, job: &JobId) -> Result<RangeInclusiveSet<Height>> {
    Ok(tx.all("SELECT first_block, last_block FROM skipped WHERE job = $1", &values![job])?.into_iter().collect())
}

/// The heights that the backlog is done with, held or skipped. Some below `lowest` may be left out.
pub fn passed(tx: &mut Tx, job: &JobId, lowest: Height) -> Result<RangeInclusiveSet<Height>> {
    let mut passed = held(tx, job, &(lowest..=MAX_HEIGHT))?;
    passed.extend(skipped(tx, job)?);
    Ok(passed)
}

/// The highest block with no gap between it and the job's first. A skipped block is no gap.
pub fn checkpoint(tx: &mut Tx, job: &JobId, first: Height) -> Result<Option<Height>> {
    Ok(passed(tx, job, first)?.get(&first).map(|heights| *heights.end()))
}

/// The block after the checkpoint, or the job's first.
pub fn first_open(tx: &mut Tx, job: &JobId) -> Result<Height> {
    let first = jobs::get(tx, job)?.first_block;
    Ok(checkpoint(tx, job, first)?.map_or(first, |checkpoint| checkpoint + 1))
}

/// These are then all that is skipped.
pub fn set_skipped(tx: &mut Tx, job: &JobId, ranges: &RangeInclusiveSet<Height>) -> Result<()> {
    tx.execute("DELETE FROM skipped WHERE job = $1", &values![job])?;
    let mut rows = ranges.iter().map(|heights| values![job, heights.start(), heights.end()].into());
    tx.insert("skipped", "job, first_block, last_block", &mut rows, "").map(drop)
}

/// Every hash at these heights that the store holds as final: the kept ones, and the edges of ranges.
pub fn final_hashes(tx: &mut Tx, job: &JobId, heights: &Heights) -> Result<Hashes> {
    let mut known = hashes(tx, job, heights, Kept::Final)?;
    for range in touching(tx, job, heights)? {
        known.extend(range.hashes().into_iter().filter(|(height, _)| heights.contains(height)));
    }
    Ok(known)
}

/// The kept hashes at these heights.
pub fn hashes(tx: &mut Tx, job: &JobId, heights: &Heights, kept: Kept) -> Result<Hashes> {
    let statement =
        "SELECT block_number, hash FROM hashes WHERE chain = $1 AND block_number BETWEEN $2 AND $3 AND is_final = $4";
    Ok(tx.all(statement, &values![job, heights.start(), heights.end(), kept == Kept::Final])?.into_iter().collect())
}

/// A height that has a hash already keeps that one.
pub fn keep_hashes(tx: &mut Tx, job: &JobId, links: &[Link], kept: Kept) -> Result<()> {
    let mut rows = links.iter().map(|link| values![job, link.height, link.hash, kept == Kept::Final].into());
    tx.insert("hashes", "chain, block_number, hash, is_final", &mut rows, "ON CONFLICT DO NOTHING").map(drop)
}

const FORGET: &str = "DELETE FROM hashes WHERE chain = $1 AND block_number BETWEEN $2 AND $3";

/// Of both kinds.
pub fn forget_hashes(tx: &mut Tx, job: &JobId, heights: &Heights) -> Result<()> {
    tx.execute(FORGET, &values![job, heights.start(), heights.end()]).map(drop)
}

/// Of one kind only.
pub fn forget_kept(tx: &mut Tx, job: &JobId, heights: &Heights, kept: Kept) -> Result<()> {
    let params = values![job, heights.start(), heights.end(), kept == Kept::Final];
    tx.execute(&format!("{FORGET} AND is_final = $4"), &params).map(drop)
}

/// What a scan has committed above its plan.
pub struct StoredTip {
    /// The first height that the backlog has not taken on.
    pub first_unplanned: Height,
    pub hashes: Hashes,
}

impl Store {
    /// It fails if the store has no such job.
    pub async fn tip(&self, job: &JobId) -> Result<StoredTip> {
        let job = job.clone();
        self.read(move |tx| {
            let first_unplanned = jobs::get(tx, &job)?.next_block;
            Ok(StoredTip { first_unplanned, hashes: hashes(tx, &job, &(0..=MAX_HEIGHT), Kept::Open)? })
        })
        .await
    }

    /// Those that are known at these heights: the latest few thousand, and the edges of what is held.
    pub async fn final_hashes(&self, job: &JobId, heights: Heights) -> Result<Hashes> {
        let job = job.clone();
        self.read(move |tx| final_hashes(tx, &job, &heights)).await
    }
}
