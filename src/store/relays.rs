//! A log as a durable channel: each relay takes the entries after its cursor, and commits by moving it.

use anyhow::Result;

use super::events::{self, StrayCursor};
use super::jobs::{self, Lock};
use super::search::{self, EventQuery};
use super::sql::{Tx, values};
use super::workers::{self, IS_LIVE};
use super::{NoticeQuery, Store, backlog, incidents, notices, prune};
use crate::backlog::{Fence, WorkerId};
use crate::error::BadInput;
use crate::model::{JobId, Log, Message};
use crate::status::IncidentKind;

/// The name of the live worker that holds a relay's lease.
pub fn runner(tx: &mut Tx, relay: &str) -> Result<Option<String>> {
    let holder = "SELECT assignee FROM backlog WHERE job = $1";
    let statement = format!("SELECT name FROM workers WHERE job = $1 AND {IS_LIVE} AND name IN ({holder})");
    Ok(tx.first::<WorkerId>(&statement, &values![JobId::relay(relay), tx.now()])?.map(|id| id.name().to_owned()))
}

/// The error at which a relay has stopped. It goes on once its lease is assigned anew.
pub fn why_stopped(tx: &mut Tx, relay: &str) -> Result<Option<String>> {
    let statement = "SELECT error FROM relays WHERE name = $1 AND error IS NOT NULL \
        AND stopped_token IN (SELECT token FROM backlog WHERE job = $2)";
    tx.first(statement, &values![relay, JobId::relay(relay)])
}

/// The `seq` up to which a relay has delivered, or up to which its notices have expired.
pub fn cursor(tx: &mut Tx, relay: &str) -> Result<u64> {
    let found = tx.first("SELECT delivered FROM relays WHERE name = $1", &values![relay])?;
    let delivered: u64 = found.ok_or_else(|| BadInput::UnknownRelay { relay: relay.to_owned() })?;
    Ok(if Log::of_relay(relay) == Log::Notices { delivered.max(notices::expired(tx)?) } else { delivered })
}

fn move_cursor(tx: &mut Tx, relay: &str, delivered: u64) -> Result<()> {
    let statement = "UPDATE relays SET delivered = $2, moved_at = $3, error = NULL WHERE name = $1";
    tx.execute(statement, &values![relay, delivered, tx.now()]).map(drop)
}

/// Fences the relay's leader, so that it starts again from where the operator puts the cursor.
fn take_over(tx: &mut Tx, relay: &str) -> Result<u64> {
    cursor(tx, relay)?;
    jobs::lock(tx, &JobId::relay(relay), Lock::Exclusive)?;
    backlog::release(tx, &JobId::relay(relay), "TRUE")?;
    cursor(tx, relay)
}

/// The lowest that a relay's cursor can be set to. No prune passes it before the transaction has ended.
fn lowest_cursor(tx: &mut Tx, relay: &str) -> Result<u64> {
    if Log::of_relay(relay) == Log::Events { prune::hold(tx) } else { Ok(0) }
}

/// Returns the cursor with which it is new, or `None` if it was on record.
fn record(tx: &mut Tx, job: &JobId) -> Result<Option<u64>> {
    tx.execute("INSERT INTO jobs (name) VALUES ($1) ON CONFLICT DO NOTHING", &values![job])?;
    jobs::lock(tx, job, Lock::Commit)?;
    backlog::add_leader(tx, job)?;
    if tx.first::<i64>("SELECT 1 FROM relays WHERE name = $1", &values![job.name()])?.is_some() {
        return Ok(None);
    }
    let start = lowest_cursor(tx, job.name())?;
    let statement = "INSERT INTO relays (name, delivered, moved_at) VALUES ($1, $2, $3)";
    tx.execute(statement, &values![job.name(), start, tx.now()]).map(|_| Some(start))
}

impl Store {
    /// Records a relay, which starts at the oldest event, and returns its job.
    pub async fn open_relay(&self, relay: &str) -> Result<JobId> {
        let job = JobId::relay(relay);
        if let Some(pruned @ 1..) = self.write(move |tx| record(tx, &job)).await? {
            tracing::warn!("relay {relay} is new, and does not get the events up to {pruned}, which have been pruned");
        }
        Ok(JobId::relay(relay))
    }

    /// The entries after the cursor. Taking them again without a commit is the rollback.
    pub async fn take(&self, relay: &str, limit: u64) -> Result<Vec<Message>> {
        let relay = relay.to_owned();
        self.read(move |tx| {
            let search = EventQuery { after: Some(cursor(tx, &relay)?), limit, ..EventQuery::default() };
            match Log::of_relay(&relay) {
                Log::Events => Ok(search::select(tx, &search)?.into_iter().map(Message::from).collect()),
                Log::Notices => notices::select(tx, &NoticeQuery { search, is_for_pending: false }),
            }
        })
        .await
    }

    /// Moves the cursor and notes why it goes no further. Returns false if the lease has passed to another, or the
    /// log is no longer the one that the message was taken from.
    pub async fn commit_take(
        &self,
        relay: &str,
        fence: Fence,
        delivered: Option<&Message>,
        error: Option<String>,
    ) -> Result<bool> {
        let (relay, delivered) = (relay.to_owned(), delivered.cloned());
        self.write(move |tx| {
            if !backlog::is_held(tx, fence)? {
                return Ok(false);
            }
            if let Some(Message { seq, id, .. }) = &delivered {
                match events::check_cursor(tx, Log::of_relay(&relay), *seq, Some(id)) {
                    Err(error) if error.is::<StrayCursor>() => return Ok(false),
                    checked => checked?,
                }
                move_cursor(tx, &relay, *seq)?;
            }
            if error.is_some() {
                tx.execute("UPDATE relays SET error = $2 WHERE name = $1", &values![relay, error])?;
            }
            Ok(true)
        })
        .await
    }

    /// Records that a relay sends nothing more under this lease.
    pub async fn stop_relay(&self, relay: &str, fence: Fence) -> Result<()> {
        let (statement, row) = ("UPDATE relays SET stopped_token = $2 WHERE name = $1", values![relay, fence.token]);
        self.write(move |tx| tx.execute(statement, &row).map(drop)).await
    }

    /// `None` unless the relay has stopped.
    pub async fn why_stopped(&self, relay: &str) -> Result<Option<String>> {
        let relay = relay.to_owned();
        self.read(move |tx| why_stopped(tx, &relay)).await
    }

    /// Makes a relay deliver again from this event on.
    pub async fn replay(&self, relay: String, from: u64) -> Result<()> {
        self.write(move |tx| {
            let next = take_over(tx, &relay)? + 1;
            if from > next {
                return Err(BadInput::ReplayAhead { relay: relay.clone(), next }.into());
            }
            let through = lowest_cursor(tx, &relay)?;
            if from.saturating_sub(1) < through {
                return Err(BadInput::ReplayOfPruned { through }.into());
            }
            move_cursor(tx, &relay, from.saturating_sub(1))?;
            incidents::record(tx, &JobId::relay(&relay), IncidentKind::Replay, &format!("from event {from}"))
        })
        .await
    }

    /// Forgets a relay and its cursor. Returns how many events it had not delivered.
    pub async fn remove_relay(&self, relay: String) -> Result<u64> {
        self.write(move |tx| {
            let (delivered, job) = (take_over(tx, &relay)?, JobId::relay(&relay));
            workers::refuse_running(tx, &job)?;
            for table in ["backlog", "workers", "incidents"] {
                tx.execute(&format!("DELETE FROM {table} WHERE job = $1"), &values![job])?;
            }
            tx.execute("DELETE FROM jobs WHERE name = $1", &values![job])?;
            tx.execute("DELETE FROM relays WHERE name = $1", &values![relay])?;
            Ok(events::end_of(tx, Log::of_relay(&relay))?.saturating_sub(delivered))
        })
        .await
    }

    /// Passes over the event at which a relay stands.
    pub async fn skip_event(&self, relay: String, seq: u64) -> Result<()> {
        self.write(move |tx| {
            let next = take_over(tx, &relay)? + 1;
            if next > events::end_of(tx, Log::of_relay(&relay))? {
                return Err(BadInput::NoEventToSkip { relay: relay.clone() }.into());
            }
            if seq != next {
                return Err(BadInput::NotTheNextEvent { relay: relay.clone(), next }.into());
            }
            move_cursor(tx, &relay, seq)?;
            incidents::record(tx, &JobId::relay(&relay), IncidentKind::Skip, &format!("event {seq}"))
        })
        .await
    }
}
