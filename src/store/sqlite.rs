//! SQLite: one writer at a time, so it needs no row locks, and any number of readers beside it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, ToSql, params_from_iter};

use super::sql::{Access, Driver, Rows, Sql, Syntax, Transient, Tx, Value};
use crate::error::bad_input;
use crate::runtime::Runtime;

const BUSY_POLL: Duration = Duration::from_millis(2);
/// A minute of polls: another process may be importing millions of addresses.
const BUSY_POLLS: i32 = 30_000;
const IDLE_READERS: usize = 4;
/// For readers too: status, the API and the relays share them, and status alone nearly fills the default of 16.
const CACHED_STATEMENTS: usize = 128;

/// Its one writer needs no locks. It has no lists, so `Session` runs a statement once for each item.
const SYNTAX: Syntax = Syntax {
    for_update: "",
    for_update_skip_locked: "",
    for_no_key_update: "",
    for_key_share: "",
    any: "",
    avoid_sorting: None,
    serial: "INTEGER PRIMARY KEY AUTOINCREMENT",
    integer: "INTEGER",
    bytes: "BLOB",
    amount: "TEXT",
    time: "TEXT",
    clustered: "WITHOUT ROWID",
    tables: "SELECT lower(name) FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'",
    indexes: "SELECT name, sql FROM sqlite_schema WHERE type = 'index' AND lower(tbl_name) = $1 AND sql IS NOT NULL",
    resume_serials: None,
};

/// A database in a file or in memory.
pub struct Sqlite {
    /// `None` for a store in memory, whose one connection also reads.
    path: Option<PathBuf>,
    writer: Mutex<Connection>,
    readers: Mutex<Vec<Connection>>,
    runtime: Runtime,
}

impl Sqlite {
    /// Creates the file if it is not there. With no path the store is in memory.
    pub fn open(path: Option<&Path>, runtime: Runtime) -> Result<Self> {
        let writer = match path {
            Some(path) => connect(path)?,
            None => Connection::open_in_memory()?,
        };
        writer.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        Ok(Self { path: path.map(Path::to_owned), writer: Mutex::new(writer), readers: Mutex::default(), runtime })
    }

    fn run(&self, db: &Connection, access: Access, work: &mut dyn FnMut(&mut Tx) -> Result<()>) -> Result<()> {
        if access == Access::Schema {
            db.execute_batch("PRAGMA journal_mode = WAL").map_err(classify)?;
        }
        db.execute_batch(if access == Access::Read { "BEGIN" } else { "BEGIN IMMEDIATE" }).map_err(classify)?;
        let outcome = work(&mut Session { db, now: self.runtime.unix_millis() });
        let outcome = outcome.and_then(|()| db.execute_batch("COMMIT").map_err(classify));
        if !db.is_autocommit() {
            db.execute_batch("ROLLBACK").map_err(classify)?;
        }
        outcome
    }
}

fn connect(path: &Path) -> Result<Connection> {
    let flags = OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI;
    let mut db = Connection::open_with_flags(path, flags).map_err(classify)?;
    db.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    // SQLite's own handler backs off, and would starve behind a scan that commits without pause.
    db.busy_handler(Some(|polls| {
        std::thread::sleep(BUSY_POLL);
        polls < BUSY_POLLS
    }))?;
    db.execute_batch("PRAGMA synchronous = FULL; PRAGMA cache_size = -16384; PRAGMA journal_size_limit = 67108864")
        .map_err(classify)?;
    Ok(db)
}

fn classify(error: rusqlite::Error) -> anyhow::Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Transient(error.to_string()).into(),
        Some(ErrorCode::NotADatabase | ErrorCode::CannotOpen) => bad_input!("{error}"),
        _ => anyhow::anyhow!("the store failed: {error}"),
    }
}

impl Driver for Sqlite {
    fn transact(&self, access: Access, work: &mut dyn FnMut(&mut Tx) -> Result<()>) -> Result<()> {
        let (Some(path), Access::Read) = (&self.path, access) else {
            return self.run(&self.writer.lock(), access, work);
        };
        let idle = self.readers.lock().pop();
        let reader = idle.map_or_else(|| connect(path), Ok)?;
        self.run(&reader, access, work)?;
        let mut readers = self.readers.lock();
        if readers.len() < IDLE_READERS {
            readers.push(reader);
        }
        Ok(())
    }

    fn compact(&self) -> Result<()> {
        self.writer.lock().execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)").map_err(classify)
    }
}

/// One open transaction.
struct Session<'a> {
    db: &'a Connection,
    now: i64,
}

impl Session<'_> {
    /// Runs a statement once, or once for each item of its list parameter.
    fn for_each(
        &self,
        statement: &str,
        params: &[Value],
        mut run: impl FnMut(&mut rusqlite::Statement, &[&Value]) -> rusqlite::Result<()>,
    ) -> Result<()> {
        let mut prepared = self.db.prepare_cached(statement).map_err(classify)?;
        let mut bound = in_order_of_use(&prepared, params)?;
        let list = bound.iter().enumerate().find_map(|(position, param)| match param {
            Value::List(items) => Some((position, items)),
            _ => None,
        });
        let Some((position, items)) = list else { return run(&mut prepared, &bound).map_err(classify) };
        for item in items {
            bound[position] = item;
            run(&mut prepared, &bound).map_err(classify)?;
        }
        Ok(())
    }
}

/// To SQLite `$2` is a name, and it numbers names as they first appear.
fn in_order_of_use<'a>(prepared: &rusqlite::Statement, params: &'a [Value]) -> Result<Vec<&'a Value>> {
    let param = |position| {
        let number: usize = prepared.parameter_name(position)?.strip_prefix('$')?.parse().ok()?;
        params.get(number.checked_sub(1)?)
    };
    let in_order: Option<_> = (1..=prepared.parameter_count()).map(param).collect();
    in_order.context("a statement lacks a parameter")
}

impl Sql for Session<'_> {
    fn syntax(&self) -> &'static Syntax {
        &SYNTAX
    }

    fn now(&self) -> i64 {
        self.now
    }

    fn define(&mut self, script: &str) -> Result<()> {
        self.db.execute_batch(script).map_err(classify)
    }

    fn columns(&mut self, table: &str) -> Result<Vec<String>> {
        (self as &mut Tx).all("SELECT name FROM pragma_table_info($1)", &[Value::Text(table.to_owned())])
    }

    fn execute(&mut self, statement: &str, params: &[Value]) -> Result<u64> {
        let mut changed = 0;
        self.for_each(statement, params, |prepared, params| {
            prepared.execute(params_from_iter(params)).map(|rows| changed += rows as u64)
        })?;
        Ok(changed)
    }

    fn query(&mut self, statement: &str, params: &[Value]) -> Result<Vec<Vec<Value>>> {
        let mut found = Vec::new();
        self.for_each(statement, params, |prepared, params| {
            let width = prepared.column_count();
            let mut rows = prepared.query(params_from_iter(params))?;
            while let Some(row) = rows.next()? {
                found.push(cells(row, width)?);
            }
            Ok(())
        })?;
        Ok(found)
    }

    fn stream(&mut self, statement: &str, each: &mut dyn FnMut(Vec<Value>) -> Result<()>) -> Result<()> {
        let mut prepared = self.db.prepare(statement).map_err(classify)?;
        let width = prepared.column_count();
        let mut rows = prepared.query_map([], |row| cells(row, width)).map_err(classify)?;
        rows.try_for_each(|row| each(row.map_err(classify)?))
    }

    fn insert(&mut self, table: &str, columns: &str, rows: Rows, on_conflict: &str) -> Result<u64> {
        let marks = vec!["?"; columns.split(',').count()].join(", ");
        let statement = format!("INSERT INTO {table} ({columns}) VALUES ({marks}) {on_conflict}");
        let mut prepared = self.db.prepare_cached(&statement).map_err(classify)?;
        rows.map(|row| Ok(prepared.execute(params_from_iter(row)).map_err(classify)? as u64)).sum()
    }
}

fn cells(row: &rusqlite::Row, width: usize) -> rusqlite::Result<Vec<Value>> {
    let mut values = Vec::with_capacity(width);
    for index in 0..width {
        values.push(owned(row.get_ref(index)?));
    }
    Ok(values)
}

fn owned(value: ValueRef) -> Value {
    match value {
        ValueRef::Null | ValueRef::Real(_) => Value::Null,
        ValueRef::Integer(number) => Value::Int(number),
        ValueRef::Text(text) => Value::Text(String::from_utf8_lossy(text).into_owned()),
        ValueRef::Blob(bytes) => Value::Bytes(bytes.to_vec()),
    }
}

impl ToSql for Value {
    fn to_sql(&self, target: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Null | Self::List(_) => ValueRef::Null.to_sql(target),
            Self::Int(number) => number.to_sql(target),
            Self::Text(text) => text.to_sql(target),
            Self::Bytes(bytes) => bytes.to_sql(target),
            Self::Time(millis) => crate::dataset::time_text(*millis).to_sql(target),
        }
    }
}
