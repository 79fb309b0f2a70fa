//! The rows of the backlog. The leader's lease is kept as format 1 has it: the purpose `post`, at the heights -1.

use anyhow::Result;
use rangemap::RangeInclusiveSet;

use super::sql::{FromRow, Row, Tx, from_row, named_column, values};
use super::{incidents, jobs};
use crate::backlog::commit::{self, Below};
use crate::backlog::{Fence, FencingToken, Lease, Member, Purpose, Span, WorkerId};
use crate::model::{Failure, Height, Heights, JobId, describe, overlap};
use crate::status::IncidentKind;

/// Those of a [`Lease`], and of a [`Span`].
pub const COLUMNS: &str = "id, token, NULLIF(purpose, 'post'), first_block, last_block, attempts";
pub const IS_LEADER: &str = "first_block = -1";
pub const IS_SPAN: &str = "first_block >= 0";
/// The condition for a span that an operator has asked for.
pub const IS_REQUESTED: &str = "purpose IN ('rescan', 'history')";
/// Takes a lease from its holder, and fences that.
pub const RELEASE: &str = "assignee = NULL, assigned_at = NULL, renewed_at = NULL, token = token + 1";

named_column!(Purpose);
from_row!(Fence: id, token);
from_row!(Span: fence, purpose, heights, attempts);

impl FromRow for Lease {
    fn from_row(row: &mut Row) -> Result<Self> {
        let (fence, purpose, heights, attempts): (_, Option<Purpose>, _, _) = row.get()?;
        Ok(purpose.map_or(Self::Leader(fence), |purpose| Self::Span(Span { fence, purpose, heights, attempts })))
    }
}

/// A lease, and who holds it.
pub struct Entry {
    pub lease: Lease,
    pub assignee: Option<WorkerId>,
}

from_row!(Entry: lease, assignee);

/// All of a job's, lowest first.
pub fn entries(tx: &mut Tx, job: &JobId) -> Result<Vec<Entry>> {
    tx.all(&format!("SELECT {COLUMNS}, assignee FROM backlog WHERE job = $1 ORDER BY first_block"), &values![job])
}

/// The fencing check. The row stays locked until the transaction ends.
pub fn is_held(tx: &mut Tx, fence: Fence) -> Result<bool> {
    let statement = format!("SELECT token FROM backlog WHERE id = $1 {}", tx.syntax().for_update);
    let token: Option<FencingToken> = tx.first(&statement, &values![fence.id])?;
    Ok(token == Some(fence.token))
}

/// A repeat of the span's commit then finds nothing to do.
pub fn remove(tx: &mut Tx, span: &Span) -> Result<()> {
    tx.execute("DELETE FROM backlog WHERE id = $1", &values![span.fence.id]).map(drop)
}

/// Takes away those of a job's leases that meet a condition.
pub fn release(tx: &mut Tx, job: &JobId, condition: &str) -> Result<()> {
    tx.execute(&format!("UPDATE backlog SET {RELEASE} WHERE job = $1 AND {condition}"), &values![job]).map(drop)
}

/// Gives a job its leader's lease, unless it has one.
pub fn add_leader(tx: &mut Tx, job: &JobId) -> Result<()> {
    if tx.first::<i64>(&format!("SELECT id FROM backlog WHERE job = $1 AND {IS_LEADER}"), &values![job])?.is_none() {
        let statement = "INSERT INTO backlog (job, purpose, first_block, last_block) VALUES ($1, 'post', -1, -1)";
        tx.execute(statement, &values![job])?;
    }
    Ok(())
}

/// Adds heights that no span holds. They join a like span that waits just below them, so that the table stays small.
pub fn add(tx: &mut Tx, job: &JobId, purpose: Purpose, heights: &Heights) -> Result<()> {
    let params = values![job, purpose, heights.start(), heights.end()];
    let joined = tx.execute(
        "UPDATE backlog SET last_block = $4 \
         WHERE id = (SELECT id FROM backlog WHERE job = $1 AND first_block < $3 ORDER BY first_block DESC LIMIT 1) \
         AND purpose = $2 AND last_block + 1 = $3 AND assignee IS NULL AND attempts = 0",
        &params,
    )?;
    if joined == 0 {
        tx.execute("INSERT INTO backlog (job, purpose, first_block, last_block) VALUES ($1, $2, $3, $4)", &params)?;
    }
    Ok(())
}

/// Sees to it that these heights are read for this purpose, if need be by adding them.
pub fn require(tx: &mut Tx, job: &JobId, purpose: Purpose, heights: &Heights) -> Result<()> {
    let mut lacking = RangeInclusiveSet::from([heights.clone()]);
    for span in overlapping(tx, job, heights)? {
        if span.purpose.gives_way_to(purpose) {
            cut(tx, &span, heights)?;
        } else {
            lacking.remove(span.heights);
        }
    }
    jobs::note_progress(tx, job)?;
    lacking.iter().try_for_each(|part| add(tx, job, purpose, part))
}

/// Adds waiting copies of a span for its heights below and above a part of it.
pub fn split_around(tx: &mut Tx, span: &Span, part: &Heights) -> Result<()> {
    for rest in RangeInclusiveSet::from([part.clone()]).gaps(&span.heights) {
        tx.execute(
            "INSERT INTO backlog (job, purpose, first_block, last_block, attempts, error, failed_by, next_try) \
             SELECT job, purpose, $2, $3, attempts, error, failed_by, next_try FROM backlog WHERE id = $1",
            &values![span.fence.id, rest.start(), rest.end()],
        )?;
    }
    Ok(())
}

/// The spans that hold any of these heights, lowest first. They stay locked.
pub fn overlapping(tx: &mut Tx, job: &JobId, heights: &Heights) -> Result<Vec<Span>> {
    overlapping_where(tx, job, heights, "TRUE")
}

fn overlapping_where(tx: &mut Tx, job: &JobId, heights: &Heights, condition: &str) -> Result<Vec<Span>> {
    let statement = format!(
        "SELECT {COLUMNS} FROM backlog WHERE job = $1 AND last_block >= $2 AND first_block <= $3 AND {condition} \
         ORDER BY first_block {}",
        tx.syntax().for_update
    );
    tx.all(&statement, &values![job, heights.start(), heights.end()])
}

/// Takes heights out of a span that has some of them, which fences its holder. Returns those that it had.
pub fn cut(tx: &mut Tx, span: &Span, heights: &Heights) -> Result<Heights> {
    let common = overlap(&span.heights, heights);
    split_around(tx, span, &common)?;
    remove(tx, span)?;
    Ok(common)
}

/// Takes heights out of every span that holds them.
pub fn withdraw(tx: &mut Tx, job: &JobId, heights: &Heights) -> Result<()> {
    overlapping(tx, job, heights)?.iter().try_for_each(|span| cut(tx, span, heights).map(drop))
}

/// Makes failed heights of a span, which has been removed, a span of their own.
pub fn fail(tx: &mut Tx, member: &Member, span: &Span, failure: &Failure) -> Result<()> {
    let mut waiting = Vec::new();
    if failure.missing_history {
        waiting = overlapping_where(tx, &member.job, &failure.heights, "assignee IS NULL")?;
    }
    let commit::Retry { heights, absorbed, purpose, attempts, wait_millis } = commit::retry(span, failure, waiting);
    for other in &absorbed {
        cut(tx, other, &failure.heights)?;
    }
    let next_try = tx.now() + wait_millis;
    let row = |heights: Heights| {
        values![member.job, purpose, heights.start(), heights.end(), attempts, failure.error, member.id, next_try]
            .into()
    };
    let columns = "job, purpose, first_block, last_block, attempts, error, failed_by, next_try";
    tx.insert("backlog", columns, &mut heights.into_iter().map(row), "").map(drop)
}

/// Records that heights which had failed are read. What failed together with them is worth trying at once.
pub fn heal(tx: &mut Tx, job: &JobId, span: &Span, heights: &Heights) -> Result<()> {
    if span.attempts > 0 {
        let detail = format!("{} after {} failed tries", describe(heights), span.attempts);
        incidents::record(tx, job, IncidentKind::Healed, &detail)?;
        tx.execute(
            "UPDATE backlog SET attempts = 0, error = NULL, next_try = 0 \
             WHERE job = $1 AND first_block = $2 AND last_block > first_block AND assignee IS NULL",
            &values![job, span.heights.end() + 1],
        )?;
    }
    Ok(())
}

/// What the backlog holds that starts below a height.
pub fn below(tx: &mut Tx, job: &JobId, height: Height) -> Result<Below> {
    let spans = format!("SELECT id FROM backlog WHERE job = $1 AND {IS_SPAN} AND first_block < $2");
    let mut any = |condition| tx.first::<i64>(&format!("{spans} {condition} LIMIT 1"), &values![job, height]);
    Ok(if any("")?.is_none() {
        Below::Nothing
    } else if any("AND (assignee IS NULL OR attempts > 0)")?.is_none() {
        Below::InWork
    } else {
        Below::Gap
    })
}
