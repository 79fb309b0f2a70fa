//! Drops the oldest events. Settlements stay, and with them the knowledge of what has been reported.
//!
//! A transfer's next event repeats its last one. So that one moves to the table `retained`, for as long as the transfer
//! is open or a rewind after a halt could reach it.

use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use super::events::{self, WRITTEN};
use super::sql::{Tx, from_row, list, values};
use super::{Store, processes};
use crate::backlog::commit::KEPT_HASHES;
use crate::error::BadInput;
use crate::model::{Direction, Log};
use crate::settle::State;

/// Events in one transaction. On SQLite a scan's commits wait for it, and get their turn in the pause.
const BATCH: u64 = 2000;
const PAUSE: Duration = Duration::from_millis(5);

/// What a prune did.
pub struct Pruned {
    pub dropped: u64,
    /// The log now starts here.
    pub first_seq: u64,
    /// The relay that has not delivered that event, if more was asked for.
    pub held_by: Option<String>,
}

/// What is left of the latest event of a deposit or a withdrawal.
pub struct PrunedEvent {
    pub transfer_id: String,
    pub direction: Direction,
    pub state: State,
    pub seq: u64,
}

from_row!(PrunedEvent: transfer_id, direction, state, seq);

const THROUGH: &str = "SELECT value FROM counters WHERE name = 'pruned'";

/// The `seq` up to which events have been dropped.
pub fn through(tx: &mut Tx) -> Result<u64> {
    tx.one(THROUGH, &[])
}

/// The same, and none is dropped before this transaction has ended.
pub fn hold(tx: &mut Tx) -> Result<u64> {
    tx.one(&format!("{THROUGH} {}", tx.syntax().for_update), &[])
}

/// The condition for the event `e` to be one that a later event may repeat.
fn is_needed() -> String {
    format!(
        "EXISTS (SELECT 1 FROM settlements s JOIN jobs j ON j.name = s.chain \
         WHERE s.transfer_id = e.transfer_id AND s.seq = e.seq \
         AND (s.state NOT IN ('confirmed', 'failed') OR s.block_number + {KEPT_HASHES} >= j.next_block))"
    )
}

/// The relay of events that has delivered the fewest, with its cursor.
fn slowest_relay(tx: &mut Tx) -> Result<Option<(String, u64)>> {
    let relays: Vec<(String, u64)> = tx.all("SELECT name, delivered FROM relays ORDER BY delivered, name", &[])?;
    Ok(relays.into_iter().find(|(name, _)| Log::of_relay(name) == Log::Events))
}

/// Drops one batch of the events up to `last`.
fn drop_some(tx: &mut Tx, last: u64) -> Result<Pruned> {
    let before = hold(tx)?;
    let behind = slowest_relay(tx)?.filter(|(_, delivered)| *delivered < last);
    let after = behind.as_ref().map_or(last, |(_, delivered)| *delivered).clamp(before, before + BATCH);
    if after > before {
        let retain = format!(
            "INSERT INTO retained ({WRITTEN}) SELECT {WRITTEN} FROM events e \
             WHERE seq > $1 AND seq <= $2 AND (seq = $2 OR {})",
            is_needed()
        );
        tx.execute(&retain, &values![before, after])?;
        tx.execute("DELETE FROM events WHERE seq > $1 AND seq <= $2", &values![before, after])?;
        tx.execute("DELETE FROM commits WHERE last_seq > $1 AND last_seq <= $2", &values![before, after])?;
        tx.execute("UPDATE counters SET value = $1 WHERE name = 'pruned'", &values![after])?;
    }
    Ok(Pruned { dropped: after - before, first_seq: after + 1, held_by: behind.map(|(name, _)| name) })
}

/// Lets go of one batch of the retained events above `after`, as far as they are no longer needed. Returns its last.
fn release_some(tx: &mut Tx, after: u64) -> Result<Option<u64>> {
    let statement =
        "SELECT MAX(seq) FROM (SELECT seq FROM retained WHERE seq > $1 AND seq < $2 ORDER BY seq LIMIT $3) AS batch";
    let last_pruned = hold(tx)?;
    let last: Option<u64> = tx.one(statement, &values![after, last_pruned, BATCH])?;
    let release = format!("DELETE FROM retained AS e WHERE seq > $1 AND seq <= $2 AND NOT {}", is_needed());
    tx.execute(&release, &values![after, last]).map(|_| last)
}

impl Store {
    /// Drops the events below a `seq`, as far as every relay has delivered them. It may be stopped at any point.
    pub async fn prune(&self, before: u64, mut on_progress: impl FnMut(u64, u64)) -> Result<Pruned> {
        let (start, last_seq) = self.read(|tx| Ok((through(tx)?, events::last_seq(tx)?))).await?;
        let last = before.saturating_sub(1);
        if last > last_seq {
            return Err(BadInput::PrunePastTheEnd { last_seq }.into());
        }
        let pruned = loop {
            let batch = self.write(move |tx| drop_some(tx, last)).await?;
            let dropped = batch.first_seq - 1 - start;
            if batch.dropped == 0 {
                break Pruned { dropped, ..batch };
            }
            on_progress(dropped, last - start);
            sleep(PAUSE).await;
        };
        let mut released = Some(0);
        while let Some(after) = released {
            released = self.write(move |tx| release_some(tx, after)).await?;
            sleep(PAUSE).await;
        }
        Ok(pruned)
    }

    /// Makes a SQLite file as small as what it holds, unless a process is at work, which that would hold up.
    pub async fn compact_if_idle(&self) -> Result<()> {
        if self.read(processes::any_running).await?.is_some() {
            return Ok(());
        }
        let driver = self.driver.clone();
        self.runtime.blocking(move || driver.compact()).await
    }

    /// Those of these transfers' ends that have been reported and not reverted, and whose events are all pruned.
    pub async fn pruned_events(&self, transfer_ids: Vec<String>) -> Result<Vec<PrunedEvent>> {
        self.read(move |tx| {
            let statement = format!(
                "SELECT transfer_id, direction, state, seq FROM settlements \
                 WHERE transfer_id = {}($1) AND state <> 'reverted' AND seq <= ({THROUGH})",
                tx.syntax().any
            );
            tx.all(&statement, &[list(&transfer_ids)])
        })
        .await
    }
}
