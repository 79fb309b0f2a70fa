//! A worker's beat: it renews what it works on, hands stale work to others, and claims more.

use anyhow::Result;

use super::backlog::{self, Assignment, COLUMNS, IS_REQUESTED, Purpose};
use super::sql::{Tx, list, values};
use super::workers::{self, IS_LIVE, Member, UNASSIGN, check_settings, name_of};
use super::{Report, Store, incidents};
use crate::model::{Height, Heights, count, describe, overlap};

/// A failed span waits this much longer for the worker on which it failed, so that another gets to try it.
const YIELD_MILLIS: i64 = 1000;
/// The orders in which spans are claimed. By height alone, low blocks that keep failing would take every retry.
const LOWEST: &str = "first_block";
const LONGEST_DUE: &str = "next_try, first_block";

/// What a worker is ready to take.
#[derive(Clone, Debug)]
pub struct Capacity {
    pub post: bool,
    /// The blocks that it can read. What an operator has asked for is taken outside these bounds too, up to `finalized`.
    pub within: Heights,
    pub finalized: Option<Height>,
    pub blocks: u64,
    pub urgent_blocks: u64,
    /// The part of `blocks` that may go to blocks that have failed.
    pub retry_blocks: u64,
    pub span_length: u64,
    /// Spans end on multiples of `span_length`, and are never made shorter to share them out.
    pub aligned: bool,
}

impl Capacity {
    pub fn only_post(post: bool) -> Self {
        Self {
            post,
            within: 0..=0,
            finalized: None,
            blocks: 0,
            urgent_blocks: 0,
            retry_blocks: 0,
            span_length: 1,
            aligned: false,
        }
    }
}

#[derive(Clone)]
pub struct Heartbeat {
    pub member: Member,
    /// The ids of the assignments on which it makes progress.
    pub renew: Vec<i64>,
    pub wants: Capacity,
    pub report: Report,
}

#[derive(Clone, Default, PartialEq)]
pub struct HeartbeatReply {
    pub assignments: Vec<Assignment>,
    pub halted: Option<String>,
    /// Every block within the worker's bounds has been planned, and none is left in the backlog.
    pub is_complete: bool,
    /// The highest final block that any worker has reported.
    pub finalized: Option<Height>,
}

impl Store {
    pub async fn beat(&self, beat: Heartbeat) -> Result<HeartbeatReply> {
        let (report, luck) = (serde_json::to_string(&beat.report)?, self.runtime.random());
        let member = beat.member.clone();
        let beating = self.write(move |tx| {
            let (Heartbeat { member, wants, .. }, now) = (&beat, tx.now());
            let (job, worker) = (&member.job, &member.id);
            let statement = "SELECT next_block, finalized, halted FROM jobs WHERE name = $1 FOR KEY SHARE";
            let (next_block, finalized, halted): (Height, _, Option<String>) = tx.one(statement, &values![job])?;
            let statement = "SELECT beat_at FROM workers WHERE job = $1 AND name = $2";
            let own_row: Option<i64> = tx.first(statement, &values![job, worker])?;
            let last_beat = own_row.unwrap_or_default();
            let lease = member.lease_timeout.as_millis() as i64;
            if now - last_beat > lease {
                // Others may have joined with other settings while this worker seemed dead.
                check_settings(tx, member)?;
            }
            // A process of the same name has taken this one for its own earlier life.
            let was_displaced = own_row.is_none();
            if was_displaced {
                workers::register(tx, member, 0)?;
            }
            tx.execute(
                "UPDATE backlog SET renewed_at = $3 WHERE id IN \
                 (SELECT id FROM backlog WHERE id = ANY($1) AND assignee = $2 FOR UPDATE SKIP LOCKED)",
                &values![list(&beat.renew), worker, now],
            )?;
            // After a gap in its own beats the database may have been away, and nobody could renew.
            if now - last_beat <= lease / 2 {
                reassign_stale(tx, member, luck)?;
            }
            if halted.is_none() {
                claim(tx, member, wants)?;
            }
            let readable = wants.finalized.map(|finalized| overlap(&wants.within, &(0..=finalized)));
            let (lowest, highest) = readable.map_or((1, 0), Heights::into_inner);
            tx.execute(
                "UPDATE workers SET beat_at = $3, takes_post = $4, lowest_block = $5, highest_block = $6, report = $7, \
                 stopped = FALSE WHERE (job, name) IN \
                 (SELECT job, name FROM workers WHERE job = $1 AND name = $2 FOR UPDATE SKIP LOCKED)",
                &values![job, worker, now, wants.post, lowest, highest, report],
            )?;
            let statement =
                format!("SELECT {COLUMNS} FROM backlog WHERE job = $1 AND assignee = $2 ORDER BY first_block");
            let assignments = tx.all(&statement, &values![job, worker])?;
            let left = format!(
                "SELECT id FROM backlog WHERE job = $1 \
                 AND ({IS_REQUESTED} OR (last_block >= $2 AND first_block <= $3)) LIMIT 1"
            );
            let is_complete = next_block > *wants.within.end()
                && tx.first::<i64>(&left, &values![job, wants.within.start(), wants.within.end()])?.is_none();
            Ok((HeartbeatReply { assignments, halted, is_complete, finalized }, was_displaced))
        });
        let (standing, was_displaced) = beating.await?;
        if was_displaced {
            workers::warn_of_namesake(&member);
        }
        Ok(standing)
    }
}

/// The monitor. A span's timeout doubles each time that a live worker loses it, since it may just be slow to read.
fn reassign_stale(tx: &mut Tx, member: &Member, luck: u64) -> Result<()> {
    let (job, now) = (&member.job, tx.now());
    let statement = format!(
        "SELECT {COLUMNS}, assignee, renewed_at, reassignments FROM backlog \
         WHERE job = $1 AND assignee IS NOT NULL AND renewed_at < $2 ORDER BY id FOR UPDATE SKIP LOCKED"
    );
    let lease = member.lease_timeout.as_millis() as i64;
    let stale: Vec<(Assignment, String, i64, u64)> = tx.all(&statement, &values![job, now - lease])?;
    if stale.is_empty() {
        return Ok(());
    }
    let statement = format!(
        "SELECT name, lease_millis, takes_post, lowest_block, highest_block FROM workers \
         WHERE job = $1 AND {IS_LIVE} ORDER BY name"
    );
    let live: Vec<(String, i64, bool, Heights)> = tx.all(&statement, &values![job, now])?;
    let mut rng = fastrand::Rng::with_seed(luck);
    for (span, holder, renewed_at, reassignments) in stale {
        let is_post = span.purpose == Purpose::Post;
        let doublings = if is_post { 0 } else { reassignments.min(10) };
        let holders_lease = live.iter().find(|(name, ..)| *name == holder).map(|(_, lease, ..)| *lease);
        if holders_lease.is_some_and(|lease| now - renewed_at <= lease << doublings) {
            continue;
        }
        let can_take = |(_, _, takes_post, readable): &&(String, i64, bool, Heights)| {
            if is_post { *takes_post } else { overlap(readable, &span.heights) == span.heights }
        };
        let (same, others): (Vec<_>, Vec<_>) = live.iter().filter(can_take).partition(|(name, ..)| *name == holder);
        let heir = rng.choice(others).or(same.first().copied()).map(|(name, ..)| name);
        tx.execute(
            &format!("UPDATE backlog SET {UNASSIGN}, reassignments = reassignments + 1 WHERE id = $1"),
            &values![span.id],
        )?;
        if let Some(heir) = heir {
            assign(tx, &span, heir)?;
            let what = if is_post { "the post".to_owned() } else { describe(&span.heights) };
            incidents::record(
                tx,
                job,
                "reassigned",
                &format!("{what} from {} to {}", name_of(&holder), name_of(heir)),
            )?;
        }
    }
    Ok(())
}

fn assign(tx: &mut Tx, span: &Assignment, worker: &str) -> Result<()> {
    let statement =
        "UPDATE backlog SET assignee = $2, assigned_at = $3, renewed_at = $3, token = token + 1 WHERE id = $1";
    tx.execute(statement, &values![span.id, worker, tx.now()]).map(drop)
}

fn claim(tx: &mut Tx, member: &Member, wants: &Capacity) -> Result<()> {
    if wants.post {
        let statement = format!(
            "SELECT {COLUMNS} FROM backlog WHERE job = $1 AND first_block = -1 AND assignee IS NULL \
             FOR UPDATE SKIP LOCKED"
        );
        if let Some(post) = tx.first(&statement, &values![member.job])? {
            assign(tx, &post, &member.id)?;
        }
    }
    let Some(finalized) = wants.finalized.filter(|_| wants.blocks + wants.urgent_blocks > 0) else { return Ok(()) };
    let statement = format!("SELECT COUNT(*) FROM workers WHERE job = $1 AND {IS_LIVE} AND highest_block > 0");
    let workers = tx.one::<u64>(&statement, &values![member.job, tx.now()])?.max(1);
    let claimer = Claimer { member, wants, finalized, workers };
    claimer.claim(tx, "purpose = 'urgent'", LOWEST, wants.urgent_blocks)?;

    let retried = claimer.claim(tx, "attempts > 0", LONGEST_DUE, wants.retry_blocks.min(wants.blocks))?;
    // Where blocks settle in order, reading these above a failed one would be in vain.
    let unblocked = "attempts = 0 AND (purpose NOT IN ('parked', 'history') \
        OR NOT (SELECT in_order FROM jobs WHERE name = $1) OR NOT EXISTS (SELECT 1 FROM backlog AS lower \
        WHERE lower.job = $1 AND lower.first_block < backlog.first_block AND lower.attempts > 0))";
    claimer.claim(tx, unblocked, LOWEST, wants.blocks.saturating_sub(retried)).map(drop)
}

struct Claimer<'a> {
    member: &'a Member,
    wants: &'a Capacity,
    finalized: Height,
    workers: u64,
}

impl Claimer<'_> {
    /// Claims spans that meet a condition, in an order, until they hold `room` blocks. Returns how many they hold.
    fn claim(&self, tx: &mut Tx, condition: &str, order: &str, room: u64) -> Result<u64> {
        let (Member { job, id: worker, .. }, within) = (self.member, &self.wants.within);
        let statement = format!(
            "SELECT {COLUMNS} FROM backlog WHERE job = $1 AND first_block BETWEEN 0 AND $2 AND assignee IS NULL \
             AND ({IS_REQUESTED} OR (last_block >= $3 AND first_block <= $4 AND $3 <= $2)) \
             AND next_try <= $5 AND (attempts = 0 OR failed_by <> $6 OR next_try <= $7) AND {condition} \
             ORDER BY {order} LIMIT 1 FOR UPDATE SKIP LOCKED"
        );
        let own_retries = tx.now() - if self.workers > 1 { YIELD_MILLIS } else { 0 };
        let params = values![job, self.finalized, within.start(), within.end(), tx.now(), worker, own_retries];
        let mut claimed = 0;
        while claimed < room {
            let Some(span) = tx.first::<Assignment>(&statement, &params)? else { break };
            let part = self.first_part(&span);
            if part != span.heights {
                // The rest of a failed range waits for what comes of this try.
                tx.execute(
                    "UPDATE backlog SET next_try = $2 WHERE id = $1 AND attempts > 0",
                    &values![span.id, tx.now() + 20_000],
                )?;
                if let Some(below) = part.start().checked_sub(1) {
                    backlog::split_off(tx, &span, &(*span.heights.start()..=below))?;
                }
                backlog::split_off(tx, &span, &(part.end() + 1..=*span.heights.end()))?;
                let statement = "UPDATE backlog SET first_block = $2, last_block = $3, next_try = 0 WHERE id = $1";
                tx.execute(statement, &values![span.id, part.start(), part.end()])?;
            }
            assign(tx, &span, worker)?;
            claimed += count(&part);
        }
        Ok(claimed)
    }

    fn first_part(&self, span: &Assignment) -> Heights {
        let Capacity { span_length, aligned, within, .. } = self.wants;
        let wanted = if span.purpose.is_requested() { span.heights.clone() } else { overlap(&span.heights, within) };
        let (first, last) = (*wanted.start(), self.finalized.min(*wanted.end()));
        if *aligned {
            return first..=(first - first % span_length + span_length - 1).min(*wanted.end());
        }
        // Spans shrink towards the end, so that all workers finish together.
        let share = if self.workers > 1 { (count(&wanted) / (2 * self.workers)).max(4) } else { u64::MAX };
        first..=last.min(first + share.min(*span_length) - 1)
    }
}
