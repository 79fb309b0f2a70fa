//! What only an operator may ask for: a rescan, a rewind, a skip.

use anyhow::Result;

use super::backlog::{self, Purpose};
use super::jobs::{self, Lock};
use super::settlements::Settlements;
use super::sql::{Tx, values};
use super::workers::UNASSIGN;
use super::{Store, coverage, datasets, incidents};
use crate::error::bad_input;
use crate::model::{Height, Heights, MAX_HEIGHT, count, describe, overlap};
use crate::settle::State;

/// The chain that a command means. Block numbers are a chain's own, so a store of several needs to be told.
pub fn pick_chain(tx: &mut Tx, wanted: Option<&str>) -> Result<String> {
    let names: Vec<_> = jobs::chains(tx)?.into_iter().map(|(name, _)| name).collect();
    match (wanted, &names[..]) {
        (_, []) => Err(bad_input!("the store has no chain yet; run a scan first")),
        (None, [only]) => Ok(only.clone()),
        (Some(name), _) if names.iter().any(|known| known == name) => Ok(name.to_owned()),
        _ => Err(bad_input!("name the chain with --chain; the store has {}", names.join(", "))),
    }
}

/// Queues blocks to be read again, and returns how many of them were held or skipped.
pub fn rescan(tx: &mut Tx, chain: &str, heights: &Heights) -> Result<u64> {
    let job = jobs::lock(tx, chain, Lock::Exclusive)?;
    // What a block receives may be spent in any later one.
    let heights = if job.in_order { *heights.start()..=MAX_HEIGHT } else { heights.clone() };
    jobs::widen(tx, &job, *heights.start())?;
    tx.execute("UPDATE jobs SET progressed_at = $2 WHERE name = $1", &values![chain, tx.now()])?;
    let mut again = coverage::held(tx, chain, &heights)?;
    let mut queued = again.iter().map(count).sum();
    // A span in work is matched against the watch list when it commits, so it need not be read again.
    for span in backlog::overlapping(tx, chain, &heights, "TRUE")? {
        again.remove(span.heights);
    }
    for part in again {
        backlog::add(tx, chain, Purpose::Rescan, &part)?;
    }
    let mut skipped = coverage::skipped(tx, chain)?;
    for part in skipped.overlapping(&heights).map(|passed| overlap(passed, &heights)) {
        backlog::add(tx, chain, Purpose::New, &part)?;
        queued += count(&part);
    }
    skipped.remove(heights);
    coverage::set_skipped(tx, chain, &skipped)?;
    Ok(queued)
}

impl Store {
    pub async fn rescan(&self, chain: Option<String>, heights: Heights) -> Result<u64> {
        if heights.is_empty() || *heights.end() > MAX_HEIGHT {
            return Err(bad_input!("from must not lie above to, nor to above {MAX_HEIGHT}"));
        }
        self.write(move |tx| {
            let chain = pick_chain(tx, chain.as_deref())?;
            rescan(tx, &chain, &heights)
        })
        .await
    }

    /// Reverts and forgets everything above a height, and ends a halt. Returns the number of reverted transfers.
    pub async fn rewind(&self, chain: Option<String>, height: Height) -> Result<u64> {
        self.write(move |tx| {
            let chain = pick_chain(tx, chain.as_deref())?;
            let (job, above) = (jobs::lock(tx, &chain, Lock::Exclusive)?, height + 1..=MAX_HEIGHT);
            for span in backlog::overlapping(tx, &chain, &above, "TRUE")? {
                backlog::cut(tx, &span, &above)?;
            }
            tx.execute(&format!("UPDATE backlog SET {UNASSIGN} WHERE job = $1"), &values![chain])?;
            coverage::drop_above(tx, &chain, height)?;
            let mut skipped = coverage::skipped(tx, &chain)?;
            skipped.remove(above.clone());
            coverage::set_skipped(tx, &chain, &skipped)?;
            let tables = datasets::names(tx)?;
            datasets::delete(tx, &chain, &tables, &above)?;
            tx.execute(
                "UPDATE jobs SET next_block = $2, head = NULL, finalized = NULL, halted = NULL WHERE name = $1",
                &values![chain, (height + 1).clamp(job.first_block, job.next_block)],
            )?;
            let mut settlements = Settlements::new(&chain);
            settlements.revert_above(tx, height)?;
            let reverted = settlements.save(tx)?;
            incidents::record(
                tx,
                &chain,
                "rewind",
                &format!("to block {height}, which reverted {reverted} transfers"),
            )?;
            Ok(reverted)
        })
        .await
    }

    /// Passes over blocks that wait in the backlog, and returns how many.
    pub async fn skip(&self, chain: Option<String>, heights: Heights) -> Result<u64> {
        self.write(move |tx| {
            let chain = pick_chain(tx, chain.as_deref())?;
            jobs::lock(tx, &chain, Lock::Exclusive)?;
            let (mut skipped, mut settlements) = (coverage::skipped(tx, &chain)?, Settlements::new(&chain));
            let (tables, mut passed) = (datasets::names(tx)?, 0);
            for span in backlog::overlapping(tx, &chain, &heights, "TRUE")? {
                let part = backlog::cut(tx, &span, &heights)?;
                passed += count(&part);
                incidents::record(tx, &chain, "skip", &describe(&part))?;
                // Blocks that were only to be read again stay held.
                for part in coverage::held(tx, &chain, &part)?.gaps(&part) {
                    for key in settlements.load_seen(tx, &part)? {
                        settlements.ledger.set(&key, State::Reverted);
                    }
                    datasets::delete(tx, &chain, &tables, &part)?;
                    let statement = "DELETE FROM hashes WHERE chain = $1 AND block_number BETWEEN $2 AND $3";
                    tx.execute(statement, &values![chain, part.start(), part.end()])?;
                    skipped.insert(part);
                }
            }
            if passed == 0 {
                let blocks = describe(&heights);
                return Err(bad_input!("cannot skip {blocks}: only what is final and not yet held can be skipped"));
            }
            coverage::set_skipped(tx, &chain, &skipped)?;
            settlements.save(tx)?;
            Ok(passed)
        })
        .await
    }
}
