//! The log of notices. Nothing here writes an event, or takes the lock of their `seq`.

pub mod depth;
pub mod pending;

use anyhow::{Result, anyhow};

use super::sql::{FromRow, Row, ToValue, Tx, from_row, values};
use super::{EventQuery, Store};
use crate::model::{Log, Message, MessageType, Notice};

/// A week.
const KEPT_MILLIS: i64 = 7 * 86_400_000;

from_row!(Message: seq, id, r#type, chain, address, json);

impl FromRow for MessageType {
    fn from_row(row: &mut Row) -> Result<Self> {
        row.get::<String>()?.parse().map_err(|cause: String| anyhow!(cause))
    }
}

/// Which notices to read.
#[derive(Clone, Default)]
pub struct NoticeQuery {
    /// Notices have no asset or time to go by.
    pub search: EventQuery,
    /// Only the `deposit.pending` of payments that still wait.
    pub is_for_pending: bool,
}

/// 0 while there has been none.
pub fn last_seq(tx: &mut Tx) -> Result<u64> {
    tx.one("SELECT value FROM counters WHERE name = 'notice'", &[])
}

/// The `seq` up to which they have expired.
pub fn expired(tx: &mut Tx) -> Result<u64> {
    let first: Option<u64> = tx.one("SELECT MIN(seq) FROM notices", &[])?;
    first.map_or_else(|| last_seq(tx), |first| Ok(first - 1))
}

/// When the notice after `seq` was written, if there is one.
pub fn next_written_at(tx: &mut Tx, seq: u64) -> Result<Option<i64>> {
    tx.first("SELECT at FROM notices WHERE seq > $1 ORDER BY seq LIMIT 1", &values![seq])
}

/// Returns their `seq`s. The counter stays locked until the commit, so `seq` is in commit order.
fn append(tx: &mut Tx, notices: Vec<Notice>) -> Result<std::ops::Range<u64>> {
    let (count, now) = (notices.len() as u64, tx.now());
    if count == 0 {
        return Ok(0..0);
    }
    let statement = "UPDATE counters SET value = value + $1 WHERE name = 'notice' RETURNING value";
    let end = tx.one::<u64>(statement, &values![count])? + 1;
    let row = |(seq, notice): (u64, Notice)| {
        let tx_hash = notice.deposit().tx_hash.clone();
        let Message { id, r#type, chain, address, json, .. } = notice.numbered(seq, now);
        values![seq, id, r#type.to_string(), chain, address, tx_hash, now, json].into()
    };
    let mut rows = (end - count..).zip(notices).map(row);
    tx.insert("notices", "seq, id, type, chain, address, tx_hash, at, notice", &mut rows, "")?;
    Ok(end - count..end)
}

/// It does not check the cursor.
pub fn select(tx: &mut Tx, NoticeQuery { search, is_for_pending }: &NoticeQuery) -> Result<Vec<Message>> {
    let mut params = Vec::from(values![search.after.unwrap_or(0), search.before.unwrap_or(u64::MAX), search.limit]);
    let mut conditions = "seq > $1 AND seq < $2".to_owned();
    for (column, values) in search.filters() {
        let marks: Vec<_> = (params.len() + 1..).take(values.len()).map(|number| format!("${number}")).collect();
        params.extend(values.iter().map(ToValue::to_value));
        conditions += &format!(" AND {column} IN ({})", marks.join(", "));
    }
    if *is_for_pending {
        conditions += " AND seq IN (SELECT seq FROM pending)";
    }
    let order = if search.newest_first { "DESC" } else { "ASC" };
    let statement = "SELECT seq, id, type, chain, address, notice FROM notices";
    tx.all(&format!("{statement} WHERE {conditions} ORDER BY seq {order} LIMIT $3"), &params)
}

impl Store {
    /// A cursor among those that have expired goes on with the oldest that is left.
    pub async fn notices(&self, query: NoticeQuery) -> Result<Vec<Message>> {
        self.read(move |tx| {
            query.search.check_cursor(tx, Log::Notices)?;
            select(tx, &query)
        })
        .await
    }

    /// Drops those that are over a week old, delivered or not. It writes only if there are any.
    pub async fn expire_notices(&self) -> Result<()> {
        let statement = "SELECT MAX(seq + 0) FROM notices WHERE at < $1";
        let last: Option<u64> = self.read(move |tx| tx.one(statement, &values![tx.now() - KEPT_MILLIS])).await?;
        let Some(last) = last else { return Ok(()) };
        self.write(move |tx| tx.execute("DELETE FROM notices WHERE seq <= $1", &values![last]).map(drop)).await
    }
}
