//! A worker's heartbeat: it renews what it works on, hands stale work to others, and claims more.

use anyhow::Result;
use fastrand::Rng;

use super::backlog::{self, COLUMNS, IS_LEADER, IS_REQUESTED, IS_SPAN, RELEASE};
use super::jobs::{self, Lock};
use super::sql::{Syntax, Tx, from_row, list, values};
use super::workers::{self, IS_LIVE};
use super::{Store, incidents};
use crate::backlog::claim::{Claims, Queue, REST_WAITS_MILLIS};
use crate::backlog::stale::{self, Overdue, Silence, Verdict};
use crate::backlog::{Capacity, JobState, Lease, LeaseId, Member, Span, SpanCapacity, WorkerId};
use crate::model::{Height, Heights, describe};
use crate::status::{IncidentKind, Report};

/// What a worker tells the store, several times within its lease timeout.
#[derive(Clone)]
pub struct Heartbeat {
    pub member: Member,
    /// The leases on which it makes progress.
    pub renew: Vec<LeaseId>,
    pub capacity: Capacity,
    pub report: Report,
}

/// What the worker is to do from now on.
#[derive(Clone, Default, PartialEq)]
pub struct HeartbeatReply {
    /// All that it holds, lowest first.
    pub leases: Vec<Lease>,
    pub halted: Option<String>,
    /// The summary of the list of assets that is in force. A worker with another must not work on these leases.
    pub assets: Option<String>,
    /// Every block within the worker's bounds has been planned, and none is left in the backlog.
    pub is_complete: bool,
    /// The highest final block that any worker has reported.
    pub finalized: Option<Height>,
    /// A process of the same name had taken this one for its own earlier life.
    pub was_displaced: bool,
}

from_row!(Overdue: lease, holder, renewed_at, reassignments);

impl Store {
    /// It never waits for a commit: rows that one has locked are passed over.
    pub async fn heartbeat(&self, heartbeat: Heartbeat) -> Result<HeartbeatReply> {
        let (report, seed) = (serde_json::to_string(&heartbeat.report)?, self.runtime.random());
        self.write(move |tx| {
            let Heartbeat { member, capacity, .. } = &heartbeat;
            let job = jobs::lock(tx, &member.job, Lock::Heartbeat)?;
            let last_heartbeat = workers::last_heartbeat(tx, member)?;
            let silence = Silence::since(last_heartbeat, tx.now(), member.lease_millis());
            if silence == Silence::PastItsLease {
                workers::check_settings(tx, member)?;
            }
            if last_heartbeat.is_none() {
                workers::register(tx, member, 0)?;
            }
            renew(tx, member, &heartbeat.renew)?;
            // Nobody renews a lease of a halted chain, so each would pass on again and again.
            if silence == Silence::Short && job.halted.is_none() {
                reassign_stale(tx, member, &mut Rng::with_seed(seed))?;
            }
            if job.halted.is_none() {
                claim(tx, member, capacity)?;
            }
            workers::record_heartbeat(tx, member, capacity, &report)?;
            let held = format!("SELECT {COLUMNS} FROM backlog WHERE job = $1 AND assignee = $2 ORDER BY first_block");
            Ok(HeartbeatReply {
                leases: tx.all(&held, &values![member.job, member.id])?,
                is_complete: is_complete(tx, &job, capacity)?,
                finalized: job.head.finalized,
                halted: job.halted.map(|halt| halt.reason(job.id.name())),
                assets: job.assets,
                was_displaced: last_heartbeat.is_none(),
            })
        })
        .await
    }
}

fn renew(tx: &mut Tx, member: &Member, leases: &[LeaseId]) -> Result<()> {
    let Syntax { any, for_update_skip_locked, .. } = tx.syntax();
    let statement = format!(
        "UPDATE backlog SET renewed_at = $3 WHERE id IN \
         (SELECT id FROM backlog WHERE id = {any}($1) AND assignee = $2 {for_update_skip_locked})"
    );
    tx.execute(&statement, &values![list(leases), member.id, tx.now()]).map(drop)
}

fn is_complete(tx: &mut Tx, job: &JobState, capacity: &Capacity) -> Result<bool> {
    let Some(SpanCapacity { within, .. }) = &capacity.spans else { return Ok(false) };
    let left = format!(
        "SELECT id FROM backlog WHERE job = $1 AND ({IS_REQUESTED} OR (last_block >= $2 AND first_block <= $3)) LIMIT 1"
    );
    Ok(job.next_block > *within.end()
        && tx.first::<i64>(&left, &values![job.id, within.start(), within.end()])?.is_none())
}

fn reassign_stale(tx: &mut Tx, member: &Member, rng: &mut Rng) -> Result<()> {
    let (job, now) = (&member.job, tx.now());
    let statement = format!(
        "SELECT {COLUMNS}, assignee, renewed_at, reassignments FROM backlog \
         WHERE job = $1 AND assignee IS NOT NULL AND renewed_at < $2 ORDER BY id {}",
        tx.syntax().for_update_skip_locked
    );
    let all_overdue: Vec<Overdue> = tx.all(&statement, &values![job, now - member.lease_millis()])?;
    if all_overdue.is_empty() {
        return Ok(());
    }
    let live = workers::live(tx, job)?;
    for overdue in &all_overdue {
        let verdict = stale::judge(overdue, &live, now, rng);
        let id = overdue.lease.fence().id;
        if verdict != Verdict::Keep {
            tx.execute(
                &format!("UPDATE backlog SET {RELEASE}, reassignments = reassignments + 1 WHERE id = $1"),
                &values![id],
            )?;
        }
        if let Verdict::Give(heir) = verdict {
            assign(tx, id, heir)?;
            let what = overdue.lease.span().map_or("the leader's lease".to_owned(), |span| describe(&span.heights));
            let detail = format!("{what} from {} to {}", overdue.holder.name(), heir.name());
            incidents::record(tx, job, IncidentKind::Reassigned, &detail)?;
        }
    }
    Ok(())
}

fn assign(tx: &mut Tx, lease: LeaseId, worker: &WorkerId) -> Result<()> {
    let statement =
        "UPDATE backlog SET assignee = $2, assigned_at = $3, renewed_at = $3, token = token + 1 WHERE id = $1";
    tx.execute(statement, &values![lease, worker, tx.now()]).map(drop)
}

fn claim(tx: &mut Tx, member: &Member, capacity: &Capacity) -> Result<()> {
    if capacity.can_lead {
        let lock = tx.syntax().for_update_skip_locked;
        let statement = format!("SELECT id FROM backlog WHERE job = $1 AND {IS_LEADER} AND assignee IS NULL {lock}");
        if let Some(lease) = tx.first(&statement, &values![member.job])? {
            assign(tx, lease, &member.id)?;
        }
    }
    match &capacity.spans {
        Some(spans @ SpanCapacity { finalized: Some(finalized), .. }) if spans.has_room() => {
            claim_spans(tx, member, spans, *finalized)
        }
        _ => Ok(()),
    }
}

fn claim_spans(tx: &mut Tx, member: &Member, capacity: &SpanCapacity, finalized: Height) -> Result<()> {
    let statement = format!("SELECT COUNT(*) FROM workers WHERE job = $1 AND {IS_LIVE} AND highest_block > 0");
    let mut claims = Claims::new(capacity, finalized, tx.one(&statement, &values![member.job, tx.now()])?);
    let (within, own_due_by) = (&capacity.within, claims.own_failures_due_by(tx.now()));
    let params = values![member.job, finalized, within.start(), within.end(), tx.now(), member.id, own_due_by];
    for queue in [Queue::Urgent, Queue::Retry, Queue::Fresh] {
        let statement = next_in(queue, tx.syntax());
        while claims.has_room_in(queue)
            && let Some(span) = tx.first::<Span>(&statement, &params)?
        {
            let part = claims.take(queue, &span);
            if part != span.heights {
                shorten(tx, &span, &part)?;
            }
            assign(tx, span.fence.id, &member.id)?;
        }
    }
    Ok(())
}

/// Selects the first span of a queue that is due and that the worker can read.
fn next_in(queue: Queue, syntax: &Syntax) -> String {
    let (condition, order) = match queue {
        Queue::Urgent => ("purpose = 'urgent'", "first_block"),
        Queue::Retry => ("attempts > 0", "next_try, first_block"),
        Queue::Fresh => (
            "attempts = 0 AND (purpose NOT IN ('parked', 'history') OR NOT (SELECT in_order FROM jobs WHERE name = $1) \
             OR NOT EXISTS (SELECT 1 FROM backlog AS lower \
             WHERE lower.job = $1 AND lower.first_block < backlog.first_block AND lower.attempts > 0))",
            "first_block",
        ),
    };
    format!(
        "SELECT {COLUMNS} FROM backlog WHERE job = $1 AND {IS_SPAN} AND first_block <= $2 AND assignee IS NULL \
         AND ({IS_REQUESTED} OR (last_block >= $3 AND first_block <= $4 AND $3 <= $2)) \
         AND next_try <= $5 AND (attempts = 0 OR failed_by <> $6 OR next_try <= $7) AND {condition} \
         ORDER BY {order} LIMIT 1 {}",
        syntax.for_update_skip_locked
    )
}

/// Leaves a span with only this part. The rest waits as spans of its own.
fn shorten(tx: &mut Tx, span: &Span, part: &Heights) -> Result<()> {
    let statement = "UPDATE backlog SET next_try = $2 WHERE id = $1 AND attempts > 0";
    tx.execute(statement, &values![span.fence.id, tx.now() + REST_WAITS_MILLIS])?;
    backlog::split_around(tx, span, part)?;
    let statement = "UPDATE backlog SET first_block = $2, last_block = $3, next_try = 0 WHERE id = $1";
    tx.execute(statement, &values![span.fence.id, part.start(), part.end()]).map(drop)
}
