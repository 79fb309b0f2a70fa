//! Records how far a chain has come, and adds to the backlog what has become final.

use anyhow::Result;

use super::backlog::{self, IS_LEADER};
use super::coverage::{self, Kept};
use super::jobs::{self, Lock};
use super::settlements::Settlements;
use super::sql::Tx;
use super::{Store, workers};
use crate::backlog::commit::{Below, KEPT_HASHES};
use crate::backlog::plan::Plan;
use crate::backlog::{JobState, RecordedHead};
use crate::model::{Height, JobId, MAX_HEIGHT};

/// What is left to do once a plan has been committed.
#[derive(Default)]
struct Planned {
    events: u64,
    has_overshot: bool,
}

impl Store {
    /// Also confirms what has been unlocked, and takes back what was planned on a false head.
    pub async fn plan(&self, job: &JobId, plan: Plan) -> Result<()> {
        let id = job.clone();
        let planned = self.write(move |tx| save(tx, &id, &plan)).await?;
        self.announce(planned.events);
        // It needs a stronger lock than every plan should take.
        if planned.has_overshot {
            let id = job.clone();
            self.write(move |tx| retract(tx, &id, &plan)).await?;
        }
        Ok(())
    }
}

fn save(tx: &mut Tx, id: &JobId, plan: &Plan) -> Result<Planned> {
    let job = jobs::lock(tx, id, Lock::Commit)?;
    let head = plan.record(job.head, tx.now());
    if head != job.head {
        jobs::set_head(tx, id, head)?;
    }
    if job.halted.is_some() {
        return Ok(Planned::default());
    }
    extend(tx, &job, plan)?;
    let mut planned = Planned { has_overshot: true_end(tx, &job, plan)?.is_some(), events: 0 };
    if let JobId::Scan(chain) = id {
        let mut settlements = Settlements::new(chain);
        settlements.confirm_unlocked(tx, plan.head)?;
        planned.events = settlements.save(tx)?;
    }
    Ok(planned)
}

fn extend(tx: &mut Tx, job: &JobState, plan: &Plan) -> Result<()> {
    let additions = plan.additions(job);
    let Some(last) = additions.last().map(|(_, heights)| *heights.end()) else { return Ok(()) };
    if backlog::below(tx, &job.id, job.next_block)? == Below::Nothing {
        jobs::note_progress(tx, &job.id)?;
    }
    for (purpose, heights) in &additions {
        backlog::add(tx, &job.id, *purpose, heights)?;
    }
    jobs::set_next_block(tx, &job.id, last + 1)?;
    match last.checked_sub(KEPT_HASHES + 1) {
        Some(too_old) => coverage::forget_kept(tx, &job.id, &(0..=too_old), Kept::Final),
        None => Ok(()),
    }
}

/// Where the plan should end, if it reaches past every head that a live worker knows.
fn true_end(tx: &mut Tx, job: &JobState, plan: &Plan) -> Result<Option<Height>> {
    if !plan.is_overshot_by(job) {
        return Ok(None);
    }
    let live = workers::live(tx, &job.id)?;
    let last_passed = coverage::passed(tx, &job.id, 0)?.last().map(|heights| *heights.end());
    Ok(plan.true_end(job, &live, last_passed))
}

/// Blocks that are real after all are planned again once they are final.
fn retract(tx: &mut Tx, id: &JobId, plan: &Plan) -> Result<()> {
    let job = jobs::lock(tx, id, Lock::Exclusive)?;
    let Some(end) = true_end(tx, &job, plan)? else { return Ok(()) };
    backlog::withdraw(tx, id, &(end..=MAX_HEIGHT))?;
    // The tip starts where the plan ends.
    backlog::release(tx, id, IS_LEADER)?;
    jobs::set_next_block(tx, id, end)?;
    jobs::set_head(tx, id, RecordedHead { latest: Some(plan.head), finalized: plan.finalized, ..job.head })
}
