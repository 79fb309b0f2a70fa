//! Records how far a chain has come, and keeps the backlog in step with what is final.

use anyhow::Result;

use super::Store;
use super::backlog::{self, Below, Purpose};
use super::coverage::{self, KEPT_HASHES};
use super::jobs::{self, Job, Lock};
use super::settlements::Settlements;
use super::sql::{Tx, values};
use super::workers::{IS_LIVE, UNASSIGN};
use crate::model::{ChainHead, Height, MAX_HEIGHT};

/// Workers' endpoints differ in lag, so a lower head counts only when no higher one has come for this long.
const HIGHEST_HEAD_HOLDS_MILLIS: i64 = 30_000;

#[derive(Clone)]
pub struct Plan {
    pub chain_head: ChainHead,
    /// The last block to put in the backlog.
    pub through: Option<Height>,
    /// So many of the last of them go before the gap below them.
    pub urgent: u64,
}

fn record_head(tx: &mut Tx, job: &Job, &ChainHead { head, finalized, .. }: &ChainHead) -> Result<()> {
    let is_stale = job.head_moved_at.is_none_or(|at| tx.now() - at > HIGHEST_HEAD_HOLDS_MILLIS);
    let has_moved = Some(head) > job.head || (Some(head) < job.head && is_stale);
    let finalized = if has_moved && is_stale { finalized } else { finalized.max(job.finalized) };
    if !has_moved && finalized == job.finalized {
        return Ok(());
    }
    let (head, moved_at) = if has_moved { (Some(head), Some(tx.now())) } else { (job.head, job.head_moved_at) };
    let unfinalized_since = (finalized == job.finalized).then(|| job.unfinalized_since.unwrap_or(tx.now()));
    let statement =
        "UPDATE jobs SET head = $2, finalized = $3, head_moved_at = $4, unfinalized_since = $5 WHERE name = $1";
    tx.execute(statement, &values![job.name, head, finalized, moved_at, unfinalized_since]).map(drop)
}

fn extend(tx: &mut Tx, job: &Job, through: Height, urgent: u64) -> Result<()> {
    let name = &job.name;
    if backlog::below(tx, name, job.next_block)? == Below::Nothing {
        tx.execute("UPDATE jobs SET progressed_at = $2 WHERE name = $1", &values![name, tx.now()])?;
    }
    let first_urgent = (through + 1).saturating_sub(urgent).max(job.next_block);
    if first_urgent > job.next_block {
        backlog::add(tx, name, Purpose::New, &(job.next_block..=first_urgent - 1))?;
    }
    backlog::add(tx, name, Purpose::Urgent, &(first_urgent..=through))?;
    tx.execute("UPDATE jobs SET next_block = $2 WHERE name = $1", &values![name, through + 1])?;
    let old = values![name, through.saturating_sub(KEPT_HASHES)];
    tx.execute("DELETE FROM hashes WHERE chain = $1 AND block_number < $2 AND is_final", &old).map(drop)
}

/// Where the plan should end, if it reaches past every head that a live worker knows.
fn true_end(tx: &mut Tx, job: &Job, chain_head: &ChainHead) -> Result<Option<Height>> {
    if job.next_block <= chain_head.head + 1 || !job.is_scan() {
        return Ok(None);
    }
    let statement = format!("SELECT name FROM workers WHERE job = $1 AND {IS_LIVE} AND highest_block > $3 LIMIT 1");
    if tx.first::<String>(&statement, &values![job.name, tx.now(), chain_head.head])?.is_some() {
        return Ok(None);
    }
    let mut passed = coverage::held(tx, &job.name, &(0..=MAX_HEIGHT))?;
    passed.extend(coverage::skipped(tx, &job.name)?);
    let last = passed.last().map(|heights| *heights.end()).max(chain_head.finalized);
    Ok(Some(last.map_or(0, |last| last + 1).max(job.first_block)).filter(|end| *end < job.next_block))
}

/// Takes back what was planned on a false head. Blocks that are real after all are planned again once they are final.
fn retract(tx: &mut Tx, name: &str, chain_head: &ChainHead) -> Result<()> {
    let job = jobs::lock(tx, name, Lock::Exclusive)?;
    let Some(end) = true_end(tx, &job, chain_head)? else { return Ok(()) };
    backlog::withdraw(tx, name, &(end..=MAX_HEIGHT))?;
    // The tip starts where the plan ends.
    tx.execute(&format!("UPDATE backlog SET {UNASSIGN} WHERE job = $1 AND purpose = 'post'"), &values![name])?;
    let statement = "UPDATE jobs SET next_block = $2, head = $3, finalized = $4 WHERE name = $1";
    tx.execute(statement, &values![name, end, chain_head.head, chain_head.finalized]).map(drop)
}

impl Store {
    /// Also confirms what has matured.
    pub async fn plan(&self, job: &str, plan: Plan) -> Result<()> {
        let (name, chain_head) = (job.to_owned(), plan.chain_head.clone());
        let planning = self.write(move |tx| {
            let job = jobs::lock(tx, &name, Lock::Commit)?;
            record_head(tx, &job, &plan.chain_head)?;
            if job.halted.is_some() {
                return Ok((0, false));
            }
            if let Some(through) = plan.through.filter(|through| *through >= job.next_block) {
                extend(tx, &job, through, plan.urgent)?;
            }
            let has_overshot = true_end(tx, &job, &plan.chain_head)?.is_some();
            let mut settlements = Settlements::new(&name);
            settlements.confirm_unlocked(tx, plan.chain_head.head)?;
            Ok((settlements.save(tx)?, has_overshot))
        });
        let (events, has_overshot) = planning.await?;
        if events > 0 {
            self.appended.notify_waiters();
        }
        // It needs a stronger lock than every plan should take.
        if has_overshot {
            let name = job.to_owned();
            self.write(move |tx| retract(tx, &name, &chain_head)).await?;
        }
        Ok(())
    }
}
