//! The event log.

use anyhow::{Result, anyhow};

use super::sql::{FromRow, Row, Tx, from_row, named_column, values};
use super::{Store, notices, prune};
use crate::model::{Event, EventType, Log, Role};

pub const WRITTEN: &str = "seq, id, type, transfer_id, chain, block_number, block_hash, timestamp, tx_hash, kind, \
    asset, \"from\", \"to\", amount, token_id, address, label, memo, own_funds, verified, role, creditable, \
    tx_fee, nonce, log_index, derivation";
/// For a statement that names the table `e`.
pub const SELECTED: &str = "e.seq, e.id, e.type, e.transfer_id, e.chain, e.block_number, e.block_hash, e.timestamp, \
    e.tx_hash, e.kind, e.asset, e.\"from\", e.\"to\", CAST(e.amount AS TEXT), CAST(e.token_id AS TEXT), e.address, \
    e.label, e.memo, e.own_funds, e.verified, e.role, e.creditable, CAST(e.tx_fee AS TEXT), e.nonce, e.log_index, \
    e.derivation";

from_row!(Event: seq, id, r#type, transfer_id, chain, block_number, block_hash, timestamp, tx_hash, kind, asset,
    from, to, amount, token_id, address, label, memo, own_funds, verified, role, creditable, tx_fee, nonce, log_index,
    derivation);

impl FromRow for EventType {
    fn from_row(row: &mut Row) -> Result<Self> {
        row.get::<String>()?.parse().map_err(|cause: String| anyhow!(cause))
    }
}

named_column!(Role);

/// A reader cannot go on from where it stands.
#[derive(Debug, thiserror::Error)]
pub enum StrayCursor {
    #[error("the cursor {seq} lies past the last {log}, which is {last}; {}", read_again(*.log))]
    PastTheEnd { log: Log, seq: u64, last: u64 },
    #[error("{log} {seq} has another id than the cursor names; {}", read_again(*.log))]
    OtherId { log: Log, seq: u64 },
    #[error(
        "the events up to {through} have been pruned, and the cursor {seq} has not read them all; take them from a \
         backup, or go on without them after {through}"
    )]
    Pruned { seq: u64, through: u64 },
}

fn read_again(log: Log) -> String {
    format!("if the store was restored or rebuilt, read again from an earlier {log}, and pass over the ids you have")
}

/// The `seq` of a log's last entry, or 0.
pub fn end_of(tx: &mut Tx, log: Log) -> Result<u64> {
    match log {
        Log::Events => last_seq(tx),
        Log::Notices => notices::last_seq(tx),
    }
}

/// Without this a reader would pass over what was pruned, or wait while new entries take numbers that it has passed.
pub fn check_cursor(tx: &mut Tx, log: Log, seq: u64, id: Option<&str>) -> Result<()> {
    let last = end_of(tx, log)?;
    if seq > last {
        return Err(StrayCursor::PastTheEnd { log, seq, last }.into());
    }
    let through = if log == Log::Events { prune::through(tx)? } else { 0 };
    if seq < through {
        return Err(StrayCursor::Pruned { seq, through }.into());
    }
    let Some(id) = id else { return Ok(()) };
    let stored = id_of(tx, log, seq)?;
    let has_expired = stored.is_none() && log == Log::Notices;
    if has_expired || stored.as_deref() == Some(id) { Ok(()) } else { Err(StrayCursor::OtherId { log, seq }.into()) }
}

/// Of the pruned events, it knows the last one's.
pub fn id_of(tx: &mut Tx, log: Log, seq: u64) -> Result<Option<String>> {
    let statement = match log {
        Log::Events => "SELECT id FROM events WHERE seq = $1 UNION ALL SELECT id FROM retained WHERE seq = $1",
        Log::Notices => "SELECT id FROM notices WHERE seq = $1",
    };
    tx.first(statement, &values![seq])
}

/// 0 while there is no event.
pub fn last_seq(tx: &mut Tx) -> Result<u64> {
    tx.one("SELECT value FROM counters WHERE name = 'seq'", &[])
}

/// Appends events and returns the first one's `seq`. The counter stays locked until the commit, so `seq` is in commit
/// order and has no holes.
pub fn append(tx: &mut Tx, events: &[Event]) -> Result<u64> {
    let count = events.len() as u64;
    let last: u64 =
        tx.one("UPDATE counters SET value = value + $1 WHERE name = 'seq' RETURNING value", &values![count])?;
    let first = last + 1 - count;
    let row = |(seq, e): (u64, &Event)| {
        let kind = String::from(e.r#type);
        let block =
            values![seq, e.id, kind, e.transfer_id, e.chain, e.block_number, e.block_hash, e.timestamp, e.tx_hash];
        let transfer = values![e.kind, e.asset, e.from, e.to, e.amount, e.token_id];
        let matched = values![e.address, e.label, e.memo, e.own_funds, e.verified, e.role, e.creditable];
        let details = values![e.tx_fee, e.nonce, e.log_index, e.derivation];
        block.into_iter().chain(transfer).chain(matched).chain(details).collect()
    };
    tx.insert("events", WRITTEN, &mut (first..).zip(events).map(row), "")?;
    if count > 0 {
        tx.execute("INSERT INTO commits VALUES ($1, $2)", &values![last, tx.now()])?;
    }
    Ok(first)
}

/// When the event after `seq` was committed, if there is one.
pub fn next_committed_at(tx: &mut Tx, seq: u64) -> Result<Option<i64>> {
    tx.first("SELECT at FROM commits WHERE last_seq > $1 ORDER BY last_seq LIMIT 1", &values![seq])
}

impl Store {
    /// 0 while the log has had no entry.
    pub async fn last_seq(&self, log: Log) -> Result<u64> {
        self.read(move |tx| end_of(tx, log)).await
    }
}
