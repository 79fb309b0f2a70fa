//! What only an operator may ask for: a rescan, a rewind, a skip.

use anyhow::Result;

use super::backlog::{self, Purpose};
use super::jobs::{self, Job, Lock};
use super::settlements::Settlements;
use super::sql::{Tx, values};
use super::workers::UNASSIGN;
use super::{Store, coverage, datasets, history, incidents};
use crate::error::BadInput;
use crate::model::{Height, Heights, MAX_HEIGHT, count, describe, overlap};
use crate::settle::State;

/// The chain that a command means. Block numbers are a chain's own, so a store of several needs to be told.
pub fn pick_chain(tx: &mut Tx, wanted: Option<&str>) -> Result<String> {
    let names: Vec<_> = jobs::chains(tx)?.into_iter().map(|(name, _)| name).collect();
    match (wanted, &names[..]) {
        (_, []) => Err(BadInput::NoChain.into()),
        (None, [only]) => Ok(only.clone()),
        (Some(name), _) if names.iter().any(|known| known == name) => Ok(name.to_owned()),
        _ => Err(BadInput::ChainNotNamed { known: names }.into()),
    }
}

/// Queues blocks to report every address in them, and returns how many of them were held or skipped.
fn queue(tx: &mut Tx, job: &Job, purpose: Purpose, heights: &Heights) -> Result<u64> {
    if heights.is_empty() {
        return Ok(0);
    }
    // A span in work is matched against the watch list when it commits, so it need not be read again.
    backlog::require(tx, &job.name, purpose, heights)?;
    let mut passed = coverage::held(tx, &job.name, heights)?;
    passed.extend(unskip(tx, &job.name, heights)?);
    Ok(passed.iter().map(count).sum())
}

/// Returns the blocks that had been skipped.
fn unskip(tx: &mut Tx, chain: &str, heights: &Heights) -> Result<Vec<Heights>> {
    let mut skipped = coverage::skipped(tx, chain)?;
    let found = skipped.overlapping(heights).map(|passed| overlap(passed, heights)).collect();
    skipped.remove(heights.clone());
    coverage::set_skipped(tx, chain, &skipped)?;
    Ok(found)
}

fn set_first_block(tx: &mut Tx, chain: &str, first: Height) -> Result<()> {
    tx.execute("UPDATE jobs SET first_block = $2 WHERE name = $1", &values![chain, first]).map(drop)
}

/// What a rewind did.
pub struct Rewound {
    pub reverted: u64,
    /// The scan goes on from here, which is never below its first block.
    pub next_block: Height,
}

impl Store {
    /// Queues exactly these blocks, and returns how many of them were held or skipped.
    pub async fn rescan(&self, chain: Option<String>, heights: Heights) -> Result<u64> {
        if heights.is_empty() || *heights.end() > MAX_HEIGHT {
            return Err(BadInput::ImpossibleRange.into());
        }
        self.write(move |tx| {
            let chain = pick_chain(tx, chain.as_deref())?;
            let job = jobs::lock(tx, &chain, Lock::Exclusive)?;
            let queued = queue(tx, &job, Purpose::Rescan, &job.planned(&heights))?;
            if (heights.start() + 1..=heights.end() + 1).contains(&job.first_block) {
                set_first_block(tx, &chain, *heights.start())?;
            }
            if job.in_order {
                // What these blocks receive may have been spent since, and its change must be known when that is spent.
                history::queue(tx, &job, job.first_block.max(heights.end() + 1))?;
            }
            Ok(queued)
        })
        .await
    }

    /// Makes `first` the scan's first block, if it lies below it.
    pub async fn widen(&self, chain: &str, first: Height) -> Result<()> {
        let chain = chain.to_owned();
        self.write(move |tx| {
            let job = jobs::lock(tx, &chain, Lock::Exclusive)?;
            if first >= job.first_block {
                return Ok(());
            }
            let added = first..=job.first_block - 1;
            set_first_block(tx, &chain, first)?;
            if job.next_block == job.first_block {
                // Nothing is planned yet, so these may not be final. The plan takes each on when it is.
                backlog::withdraw(tx, &chain, &added)?;
                unskip(tx, &chain, &added)?;
                return tx.execute("UPDATE jobs SET next_block = $2 WHERE name = $1", &values![chain, first]).map(drop);
            }
            queue(tx, &job, Purpose::New, &added)?;
            if job.in_order {
                // What these blocks receive may be spent in any later one.
                queue(tx, &job, Purpose::Rescan, &job.planned(&(job.first_block..=MAX_HEIGHT)))?;
            }
            Ok(())
        })
        .await
    }

    /// Reverts and forgets everything above a height, and ends a halt.
    pub async fn rewind(&self, chain: Option<String>, height: Height) -> Result<Rewound> {
        self.write(move |tx| {
            let chain = pick_chain(tx, chain.as_deref())?;
            let (job, above) = (jobs::lock(tx, &chain, Lock::Exclusive)?, height + 1..=MAX_HEIGHT);
            backlog::withdraw(tx, &chain, &above)?;
            tx.execute(&format!("UPDATE backlog SET {UNASSIGN} WHERE job = $1"), &values![chain])?;
            coverage::drop_above(tx, &chain, height)?;
            unskip(tx, &chain, &above)?;
            let tables = datasets::names(tx)?;
            datasets::delete(tx, &chain, &tables, &above)?;
            let next_block = (height + 1).clamp(job.first_block, job.next_block);
            tx.execute(
                "UPDATE jobs SET next_block = $2, head = NULL, finalized = NULL, halted = NULL WHERE name = $1",
                &values![chain, next_block],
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
            Ok(Rewound { reverted, next_block })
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
                return Err(BadInput::NothingToSkip { heights: heights.clone() }.into());
            }
            coverage::set_skipped(tx, &chain, &skipped)?;
            settlements.save(tx)?;
            Ok(passed)
        })
        .await
    }
}
