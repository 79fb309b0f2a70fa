//! Copies a store whole, between databases of either kind.
//!
//! The source is read as of one moment. The target is first marked as unfinished, and one transaction then fills it,
//! compares it and takes the mark away. So whatever ends a copy early leaves a store that no command opens.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::backlog::RELEASE;
use super::sql::{Access, Row, Tx, Value};
use super::{Location, Store, datasets, processes, schema};
use crate::error::BadInput;
use crate::runtime::Runtime;

/// A table that only an unfinished copy has.
const MARK: &str = "unfinished_copy";
/// Those that have rows in a new store.
const PRESET: [&str; 2] = ["chaintap_format", "counters"];
/// Each side's transaction is idle while the other works, which must not pass for a frozen worker.
const TIMEOUT: Duration = Duration::from_hours(48);
/// So much of a table is in memory at once.
const BATCH_BYTES: usize = 4 << 20;

/// Whether the source may be in use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scans {
    /// The target is to take the source's place, so nothing may be left behind.
    MustHaveStopped,
    /// The target is a backup.
    MayRun,
}

/// How far a copy has come. Each row counts twice: when it is written, and when it is compared.
pub struct CopyProgress<'a> {
    /// Such as `copying` or `comparing`.
    pub step: &'static str,
    pub table: &'a str,
    pub done: u64,
    pub total: u64,
}

/// What has arrived, and was found equal.
pub struct Copied {
    pub events: u64,
    pub rows: u64,
    /// The source's tables that are not chaintap's.
    pub left_out: Vec<String>,
}

/// Stands for the rows of a table, in whatever order.
#[derive(Default, PartialEq)]
struct Checksum {
    rows: u64,
    sum: u64,
}

impl Checksum {
    fn add(&mut self, row: &[Value]) {
        let mut hasher = DefaultHasher::new();
        row.hash(&mut hasher);
        self.rows += 1;
        self.sum = self.sum.wrapping_add(hasher.finish());
    }
}

impl Store {
    /// Copies one store into another that is new or empty. A source of an older format is upgraded first.
    pub async fn copy(
        from: &Location,
        to: &Location,
        scans: Scans,
        on_progress: impl FnMut(CopyProgress) + Send + 'static,
    ) -> Result<Copied> {
        // Opening would make a store of a mistyped schema.
        let format = async { Self::connect(from, TIMEOUT, Runtime::real())?.read(schema::version).await };
        if format.await.with_context(|| format!("cannot open the store {from}"))? == 0 {
            return Err(BadInput::NoStore { place: from.to_string() }.into());
        }
        let unfit = || format!("cannot copy to {to}");
        // Before the source is upgraded for nothing. A new file is made only once the source is found fit.
        if to.clone().existing().is_ok() {
            async { Self::connect(to, TIMEOUT, Runtime::real())?.read(refuse_data).await }.await.with_context(unfit)?;
        }
        let source = Self::open(from, TIMEOUT, Runtime::real()).await?;
        if scans == Scans::MustHaveStopped {
            source.read(refuse_running).await?;
        }
        let target = Self::connect(to, TIMEOUT, Runtime::real()).with_context(unfit)?;
        source.copy_into(&target, scans, on_progress).await.with_context(unfit)
    }

    /// `target` need not have any format yet.
    pub(super) async fn copy_into(
        &self,
        target: &Self,
        scans: Scans,
        mut on_progress: impl FnMut(CopyProgress) + Send + 'static,
    ) -> Result<Copied> {
        target.transact(Access::Schema, mark_unfinished).await?;
        let (source, target) = (self.driver.clone(), target.driver.clone());
        let copying = move || {
            let mut copied = None;
            source.transact(Access::Read, &mut |from| {
                target.transact(Access::Write, &mut |to| {
                    copied = Some(fill(from, to, &mut on_progress)?);
                    match scans {
                        Scans::MayRun => dismiss_workers(to),
                        Scans::MustHaveStopped => source.transact(Access::Read, &mut |now| refuse_change(from, now)),
                    }
                })
            })?;
            copied.context("a transaction commits only after its work")
        };
        self.runtime.blocking(copying).await
    }
}

/// A scan on it would start anew, and miss what lies between.
pub fn refuse_unfinished(tx: &mut Tx) -> Result<()> {
    if tx.columns(MARK)?.is_empty() { Ok(()) } else { Err(BadInput::UnfinishedCopy.into()) }
}

fn refuse_running(tx: &mut Tx) -> Result<()> {
    match processes::any_running(tx)? {
        Some(worker) => Err(BadInput::SourceInUse { worker: worker.name().to_owned() }.into()),
        None => Ok(()),
    }
}

/// Every start of a scan, every event and every change of the watch list moves a counter.
fn refuse_change(then: &mut Tx, now: &mut Tx) -> Result<()> {
    refuse_running(now)?;
    let counters = |tx: &mut Tx| tx.query("SELECT name, value FROM counters ORDER BY name", &[]);
    ensure!(counters(then)? == counters(now)?, "the source has changed meanwhile; copy it again");
    Ok(())
}

fn refuse_data(tx: &mut Tx) -> Result<()> {
    schema::version(tx)?;
    for table in tables(tx)?.into_iter().filter(|table| !PRESET.contains(&&**table)) {
        if tx.first::<i64>(&format!("SELECT 1 FROM {} LIMIT 1", quoted(&table)), &[])?.is_some() {
            return Err(BadInput::TargetHoldsData { table }.into());
        }
    }
    Ok(())
}

fn mark_unfinished(tx: &mut Tx) -> Result<()> {
    refuse_data(tx)?;
    schema::migrate(tx)?;
    tx.define(&format!("CREATE TABLE IF NOT EXISTS {MARK} (unused TEXT)"))
}

/// Those of a snapshot go on in the source, and would seem to hold their work here too.
fn dismiss_workers(tx: &mut Tx) -> Result<()> {
    tx.define(&format!(
        "UPDATE workers SET stopped = TRUE; DELETE FROM processes; \
         UPDATE backlog SET {RELEASE} WHERE assignee IS NOT NULL"
    ))
}

fn tables(tx: &mut Tx) -> Result<Vec<String>> {
    tx.all(tx.syntax().tables, &[])
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Streamed, since to count a dataset can take longer than a query may.
fn count(tx: &mut Tx, table: &str) -> Result<u64> {
    let mut rows = 0;
    tx.stream(&format!("SELECT COUNT(*) FROM {}", quoted(table)), &mut |row| {
        rows = Row::from(row).get()?;
        Ok(())
    })?;
    Ok(rows)
}

fn fill(from: &mut Tx, to: &mut Tx, on_progress: &mut dyn FnMut(CopyProgress)) -> Result<Copied> {
    // First, so that of two copies into one target the second waits here, and then fails.
    to.define(&format!("DROP TABLE {MARK}"))?;
    datasets::create_alike(from, to)?;
    let known = tables(to)?;
    let (ours, left_out): (Vec<_>, _) = tables(from)?.into_iter().partition(|table| known.contains(table));
    let rows = ours.iter().map(|table| count(from, table)).sum::<Result<u64>>()?;
    let mut done = 0;
    for table in &ours {
        let mut advance = |step, by: u64| {
            done += by;
            on_progress(CopyProgress { step, table, done, total: 2 * rows });
        };
        copy_table(from, to, table, &mut advance).with_context(|| format!("the table {table}"))?;
    }
    if let Some(script) = to.syntax().resume_serials {
        to.define(script)?;
    }
    Ok(Copied { events: count(to, "events")?, rows, left_out })
}

/// `advance` is told each step, with the rows that it has dealt with since.
fn copy_table(from: &mut Tx, to: &mut Tx, table: &str, advance: &mut dyn FnMut(&'static str, u64)) -> Result<()> {
    let columns = to.columns(table)?.iter().map(|column| quoted(column)).collect::<Vec<_>>().join(", ");
    let (name, select) = (quoted(table), format!("SELECT {columns} FROM {}", quoted(table)));
    // To build an index is several times quicker than to keep it up.
    let indexes: Vec<(String, String)> = to.all(to.syntax().indexes, &[Value::Text(table.to_owned())])?;
    indexes.iter().try_for_each(|(index, _)| to.define(&format!("DROP INDEX {}", quoted(index))))?;
    to.define(&format!("DELETE FROM {name}"))?;

    // Keys start with the first column, and rows in their order fill the target's pages one by one.
    let sent = in_batches(from, &format!("{select} ORDER BY 1"), |rows| {
        advance("copying", to.copy(&name, &columns, &mut rows.into_iter())?);
        Ok(())
    })?;
    for (_, definition) in indexes {
        advance("indexing", 0);
        to.define(&definition)?;
    }
    let arrived = in_batches(to, &select, |rows| {
        advance("comparing", rows.len() as u64);
        Ok(())
    })?;
    ensure!(sent == arrived, "its copy differs: {} rows were sent, and {} have arrived", sent.rows, arrived.rows);
    Ok(())
}

fn in_batches(tx: &mut Tx, select: &str, mut take: impl FnMut(Vec<Vec<Value>>) -> Result<()>) -> Result<Checksum> {
    let (mut checksum, mut batch, mut bytes) = (Checksum::default(), Vec::new(), 0);
    tx.stream(select, &mut |row| {
        checksum.add(&row);
        bytes += row.iter().map(memory_of).sum::<usize>();
        batch.push(row);
        if bytes >= BATCH_BYTES {
            bytes = 0;
            take(std::mem::take(&mut batch))?;
        }
        Ok(())
    })?;
    take(batch).map(|()| checksum)
}

fn memory_of(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::Text(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            _ => 0,
        }
}
