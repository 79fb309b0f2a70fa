//! What only an operator may ask for: a rescan, a rewind, a skip, or that a chain be retired.

use anyhow::Result;

use super::jobs::{self, Lock};
use super::settlements::Settlements;
use super::sql::{Tx, values};
use super::{
    Store, backlog, books, coverage, datasets, history, holdings, incidents, movements, prune, wallets, watch, workers,
};
use crate::backlog::operator::{self, Widening};
use crate::backlog::{JobState, Purpose, RecordedHead};
use crate::error::{BadInput, bad_input};
use crate::model::{Height, Heights, JobId, MAX_HEIGHT, count, describe, overlap};
use crate::settle::State;
use crate::status::IncidentKind;

/// The scan that a command means, with all other work on it shut out, and every change of its wallets.
fn lock_scan(tx: &mut Tx, chain: Option<&str>) -> Result<JobState> {
    watch::lock(tx)?;
    let chain = operator::pick_chain(jobs::chains(tx)?, chain)?;
    jobs::lock(tx, &JobId::Scan(chain), Lock::Exclusive)
}

/// Queues heights to report every address in them, and returns how many of them were held or skipped.
fn queue(tx: &mut Tx, job: &JobId, purpose: Purpose, heights: &Heights) -> Result<u64> {
    // A span in work is matched against the watch list when it commits, so it need not be read again.
    backlog::require(tx, job, purpose, heights)?;
    wallets::reach_back(tx, job, heights)?;
    let mut passed = coverage::held(tx, job, heights)?;
    passed.extend(unskip(tx, job, heights)?);
    Ok(passed.iter().map(count).sum())
}

/// Returns the heights that had been skipped.
fn unskip(tx: &mut Tx, job: &JobId, heights: &Heights) -> Result<Vec<Heights>> {
    let mut skipped = coverage::skipped(tx, job)?;
    let found = skipped.overlapping(heights).map(|passed| overlap(passed, heights)).collect();
    skipped.remove(heights.clone());
    coverage::set_skipped(tx, job, &skipped)?;
    Ok(found)
}

/// Takes back what the tip has seen at heights that will never be settled.
fn abandon(tx: &mut Tx, job: &JobId, settlements: &mut Settlements, heights: &Heights) -> Result<()> {
    for key in settlements.load_seen(tx, heights)? {
        settlements.ledger.set(&key, State::Reverted);
    }
    datasets::delete(tx, job.name(), heights)?;
    coverage::forget_hashes(tx, job, heights)
}

/// What a rewind did.
pub struct Rewound {
    pub reverted: u64,
    /// The scan goes on from here, which is never below its first block.
    pub next_block: Height,
}

/// What a retired chain leaves undone.
pub struct Retired {
    /// Deposits and withdrawals that are seen, and neither confirmed nor reverted.
    pub unsettled: u64,
    /// The blocks in its backlog.
    pub unread: u64,
}

impl Store {
    /// Queues exactly these blocks, and returns how many of them were held or skipped.
    pub async fn rescan(&self, chain: Option<String>, heights: Heights) -> Result<u64> {
        if heights.is_empty() || *heights.end() > MAX_HEIGHT {
            return Err(BadInput::ImpossibleRange.into());
        }
        self.write(move |tx| {
            let job = lock_scan(tx, chain.as_deref())?;
            let rescan = operator::rescan(&job, &heights);
            let queued = rescan.queued.map_or(Ok(0), |heights| queue(tx, &job.id, Purpose::Rescan, &heights))?;
            jobs::set_first_block(tx, &job.id, rescan.first_block)?;
            if let Some(first) = rescan.history_from {
                history::queue(tx, &job, first)?;
            }
            Ok(queued)
        })
        .await
    }

    /// Makes `first` the scan's first block, if it lies below it.
    pub async fn widen(&self, job: &JobId, first: Height) -> Result<()> {
        let id = job.clone();
        self.write(move |tx| {
            watch::lock(tx)?;
            match operator::widen(&jobs::lock(tx, &id, Lock::Exclusive)?, first) {
                None => return Ok(()),
                Some(Widening::Replan { added }) => {
                    backlog::withdraw(tx, &id, &added)?;
                    unskip(tx, &id, &added)?;
                    wallets::reach_back(tx, &id, &added)?;
                    jobs::set_next_block(tx, &id, first)?;
                }
                Some(Widening::Queue { added, again }) => {
                    queue(tx, &id, Purpose::New, &added)?;
                    if let Some(again) = again {
                        queue(tx, &id, Purpose::Rescan, &again)?;
                    }
                }
            }
            jobs::set_first_block(tx, &id, first)
        })
        .await
    }

    /// Reverts and forgets everything above a height, and ends a halt.
    pub async fn rewind(&self, chain: Option<String>, height: Height) -> Result<Rewound> {
        self.write(move |tx| {
            let (job, above) = (lock_scan(tx, chain.as_deref())?, height + 1..=MAX_HEIGHT);
            backlog::withdraw(tx, &job.id, &above)?;
            backlog::release(tx, &job.id, "TRUE")?;
            coverage::drop_above(tx, &job.id, height)?;
            unskip(tx, &job.id, &above)?;
            wallets::reach_back(tx, &job.id, &above)?;
            datasets::delete(tx, job.id.name(), &above)?;
            books::rewind(tx, job.id.name(), height)?;
            movements::drop_above(tx, job.id.name(), height)?;
            holdings::undate_above(tx, job.id.name(), height)?;

            let next_block = operator::next_block_after_rewind(&job, height);
            jobs::set_next_block(tx, &job.id, next_block)?;
            jobs::set_head(tx, &job.id, RecordedHead { latest: None, finalized: None, ..job.head })?;
            tx.execute("UPDATE jobs SET halted = NULL WHERE name = $1", &values![job.id])?;

            prune::hold(tx)?;
            let mut settlements = Settlements::new(job.id.name());
            settlements.revert_above(tx, height)?;
            let reverted = settlements.save(tx)?;
            let detail = format!("to block {height}, which reverted {reverted} transfers");
            incidents::record(tx, &job.id, IncidentKind::Rewind, &detail)?;
            Ok(Rewound { reverted, next_block })
        })
        .await
    }

    /// Takes a chain that nobody scans out of health, until it is scanned again. All that it has stays.
    pub async fn retire(&self, chain: String) -> Result<Retired> {
        self.write(move |tx| {
            let known: Vec<_> = jobs::chains(tx)?.into_iter().map(|stored| stored.name).collect();
            if !known.contains(&chain) {
                return Err(bad_input!("the store has no chain {chain:?}; it has: {}", known.join(", ")));
            }
            let job = lock_scan(tx, Some(&chain))?;
            workers::refuse_running(tx, &job.id)?;
            if !job.is_retired {
                tx.execute("UPDATE jobs SET retired = TRUE WHERE name = $1", &values![job.id])?;
                tx.execute("DELETE FROM pending WHERE chain = $1", &values![job.id])?;
                incidents::record(tx, &job.id, IncidentKind::Retire, "until it is scanned again")?;
            }
            let open = "SELECT COUNT(*) FROM settlements WHERE chain = $1 AND state IN ('seen', 'maturing')";
            let spans = backlog::overlapping(tx, &job.id, &(0..=MAX_HEIGHT))?;
            let unread = spans.iter().map(|span| count(&span.heights)).sum();
            Ok(Retired { unsettled: tx.one(open, &values![job.id])?, unread })
        })
        .await
    }

    /// Passes over blocks that wait in the backlog, and returns how many.
    pub async fn skip(&self, chain: Option<String>, heights: Heights) -> Result<u64> {
        self.write(move |tx| {
            let job = lock_scan(tx, chain.as_deref())?.id;
            let spans = backlog::overlapping(tx, &job, &heights)?;
            if spans.is_empty() {
                return Err(BadInput::NothingToSkip { heights: heights.clone() }.into());
            }
            let (mut skipped, mut settlements) = (coverage::skipped(tx, &job)?, Settlements::new(job.name()));
            let mut passed = 0;
            for span in spans {
                let part = backlog::cut(tx, &span, &heights)?;
                passed += count(&part);
                incidents::record(tx, &job, IncidentKind::Skip, &describe(&part))?;
                // Blocks that were only to be read again stay held.
                for unheld in coverage::held(tx, &job, &part)?.gaps(&part) {
                    abandon(tx, &job, &mut settlements, &unheld)?;
                    skipped.insert(unheld);
                }
            }
            coverage::set_skipped(tx, &job, &skipped)?;
            settlements.save(tx)?;
            Ok(passed)
        })
        .await
    }
}
