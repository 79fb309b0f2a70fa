//! The rows of the backlog: spans of blocks that are still to be read, and standing posts.

use std::time::Duration;

use anyhow::{Result, bail};
use rangemap::RangeInclusiveSet;

use super::incidents;
use super::sql::{FromRow, Row, ToValue, Tx, Value, from_row, values};
use crate::model::{Failure, Height, Heights, describe};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(16);
pub const COLUMNS: &str = "id, token, purpose, first_block, last_block, attempts";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The tip of a scan, or a relay. It has no blocks and never ends.
    Post,
    New,
    /// Blocks that have just become final, which go before the gap below them.
    Urgent,
    /// Blocks that an operator has asked for, whether or not they are held.
    Rescan,
    /// Blocks that are read only for the addresses whose past is asked for. They add nothing to what is held.
    History,
    /// Blocks whose deposits are seen, and which are read again to be confirmed once the gap below them has closed.
    Parked,
}

/// The condition for a span that an operator has asked for, which a worker takes even outside its own bounds.
pub const IS_REQUESTED: &str = "purpose IN ('rescan', 'history')";

impl Purpose {
    pub fn is_requested(self) -> bool {
        matches!(self, Self::Rescan | Self::History)
    }

    fn after_failure(self) -> Self {
        if self.is_requested() { self } else { Self::New }
    }
}

const PURPOSES: [(Purpose, &str); 6] = [
    (Purpose::Post, "post"),
    (Purpose::New, "new"),
    (Purpose::Urgent, "urgent"),
    (Purpose::Rescan, "rescan"),
    (Purpose::History, "history"),
    (Purpose::Parked, "parked"),
];

impl ToValue for Purpose {
    fn to_value(&self) -> Value {
        PURPOSES.iter().find(|(purpose, _)| purpose == self).map(|(_, name)| *name).to_value()
    }
}

impl FromRow for Purpose {
    fn from_row(row: &mut Row) -> Result<Self> {
        let text: String = row.get()?;
        match PURPOSES.iter().find(|(_, name)| *name == text) {
            Some((purpose, _)) => Ok(*purpose),
            None => bail!("the backlog holds the unknown purpose {text:?}"),
        }
    }
}

/// A row of the backlog as its assignee knows it. Nothing commits under an old token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    pub id: i64,
    pub token: i64,
    pub purpose: Purpose,
    pub heights: Heights,
    pub attempts: u64,
}

from_row!(Assignment: id, token, purpose, heights, attempts);

/// The fencing check. The row stays locked until the transaction ends.
pub fn is_held(tx: &mut Tx, assignment: &Assignment) -> Result<bool> {
    let token: Option<i64> = tx.first("SELECT token FROM backlog WHERE id = $1 FOR UPDATE", &values![assignment.id])?;
    Ok(token == Some(assignment.token))
}

pub fn remove(tx: &mut Tx, span: &Assignment) -> Result<()> {
    tx.execute("DELETE FROM backlog WHERE id = $1", &values![span.id]).map(drop)
}

pub fn open_post(tx: &mut Tx, job: &str) -> Result<()> {
    if tx.first::<i64>("SELECT id FROM backlog WHERE job = $1 AND first_block = -1", &values![job])?.is_none() {
        tx.execute(
            "INSERT INTO backlog (job, purpose, first_block, last_block) VALUES ($1, 'post', -1, -1)",
            &values![job],
        )?;
    }
    Ok(())
}

/// Adds blocks that no span holds. They join a like span that waits just below them, so that the table stays small.
pub fn add(tx: &mut Tx, job: &str, purpose: Purpose, heights: &Heights) -> Result<()> {
    if heights.is_empty() {
        return Ok(());
    }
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

/// Adds those of these blocks that no span holds. A span of history reports less than any other, and so gives way.
pub fn require(tx: &mut Tx, job: &str, purpose: Purpose, heights: &Heights) -> Result<()> {
    if heights.is_empty() {
        return Ok(());
    }
    let mut lacking = RangeInclusiveSet::from([heights.clone()]);
    for span in overlapping(tx, job, heights, "TRUE")? {
        if span.purpose == Purpose::History && purpose != Purpose::History {
            cut(tx, &span, heights)?;
        } else {
            lacking.remove(span.heights);
        }
    }
    tx.execute("UPDATE jobs SET progressed_at = $2 WHERE name = $1", &values![job, tx.now()])?;
    lacking.iter().try_for_each(|part| add(tx, job, purpose, part))
}

/// Adds a waiting copy of a span with other blocks.
pub fn split_off(tx: &mut Tx, span: &Assignment, heights: &Heights) -> Result<()> {
    if !heights.is_empty() {
        tx.execute(
            "INSERT INTO backlog (job, purpose, first_block, last_block, attempts, error, failed_by, next_try) \
             SELECT job, purpose, $2, $3, attempts, error, failed_by, next_try FROM backlog WHERE id = $1",
            &values![span.id, heights.start(), heights.end()],
        )?;
    }
    Ok(())
}

pub fn overlapping(tx: &mut Tx, job: &str, heights: &Heights, condition: &str) -> Result<Vec<Assignment>> {
    let statement = format!(
        "SELECT {COLUMNS} FROM backlog WHERE job = $1 AND last_block >= $2 AND first_block <= $3 AND {condition} \
         ORDER BY first_block FOR UPDATE"
    );
    tx.all(&statement, &values![job, heights.start(), heights.end()])
}

/// Takes blocks out of a span, which fences its assignee, and returns them.
pub fn cut(tx: &mut Tx, span: &Assignment, heights: &Heights) -> Result<Heights> {
    let common = crate::model::overlap(&span.heights, heights);
    if let Some(below) = common.start().checked_sub(1) {
        split_off(tx, span, &(*span.heights.start()..=below))?;
    }
    split_off(tx, span, &(common.end() + 1..=*span.heights.end()))?;
    remove(tx, span)?;
    Ok(common)
}

/// Takes blocks out of every span that holds them.
pub fn withdraw(tx: &mut Tx, job: &str, heights: &Heights) -> Result<()> {
    overlapping(tx, job, heights, "TRUE")?.iter().try_for_each(|span| cut(tx, span, heights).map(drop))
}

/// Makes failed blocks of a span, which has been removed, a span of their own.
pub fn fail(tx: &mut Tx, job: &str, worker: &str, span: &Assignment, failure: &Failure) -> Result<()> {
    let mut failed = RangeInclusiveSet::from([crate::model::overlap(&span.heights, &failure.heights)]);
    let purpose = span.purpose.after_failure();
    if failure.missing_history {
        let mut waiting = overlapping(tx, job, &failure.heights, "assignee IS NULL")?;
        waiting.retain(|other| other.purpose.after_failure() == purpose);
        for other in waiting {
            failed.insert(cut(tx, &other, &failure.heights)?);
        }
    }
    let wait = (FIRST_RETRY * (1 << span.attempts.min(16))).min(LONGEST_RETRY).as_millis() as i64;
    let next_try = tx.now() + wait;
    let row = |heights: Heights| {
        values![job, purpose, heights.start(), heights.end(), span.attempts + 1, failure.error, worker, next_try].into()
    };
    let columns = "job, purpose, first_block, last_block, attempts, error, failed_by, next_try";
    tx.insert("backlog", columns, &mut failed.into_iter().map(row), "").map(drop)
}

/// Records that blocks which had failed are read. What failed together with them is worth trying at once.
pub fn heal(tx: &mut Tx, job: &str, span: &Assignment, heights: &Heights) -> Result<()> {
    if span.attempts > 0 {
        incidents::record(tx, job, "healed", &format!("{} after {} failed tries", describe(heights), span.attempts))?;
        tx.execute(
            "UPDATE backlog SET attempts = 0, error = NULL, next_try = 0 \
             WHERE job = $1 AND first_block = $2 AND last_block > first_block AND assignee IS NULL",
            &values![job, span.heights.end() + 1],
        )?;
    }
    Ok(())
}

#[derive(PartialEq, Eq)]
pub enum Below {
    Nothing,
    /// Spans that are being read, and so should be done in a moment.
    InWork,
    Gap,
}

pub fn below(tx: &mut Tx, job: &str, height: Height) -> Result<Below> {
    let spans = "SELECT id FROM backlog WHERE job = $1 AND first_block >= 0 AND first_block < $2";
    let mut any = |condition| tx.first::<i64>(&format!("{spans} {condition} LIMIT 1"), &values![job, height]);
    Ok(if any("")?.is_none() {
        Below::Nothing
    } else if any("AND (assignee IS NULL OR attempts > 0)")?.is_none() {
        Below::InWork
    } else {
        Below::Gap
    })
}
