//! One connection, its statements and its failures.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::StreamExt;
use tokio::runtime::Handle;
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error, Row, SimpleQueryMessage, Statement};
use tokio_util::task::AbortOnDropHandle;

use super::server::Server;
use super::tls;
use crate::error::bad_input;
use crate::redact::with_causes;
use crate::store::sql::{Access, Rows, Sql, Syntax, Transient, Tx, Value};

/// A server that is silent for this long is taken to be gone.
const SILENCE: Duration = Duration::from_secs(120);
/// A migration may have to index every event, and a copy to count or sort a whole table before its first row.
const LONGEST_WORK: Duration = Duration::from_hours(2);
const ROWS_PER_INSERT: usize = 10_000;
const ROWS_PER_WAIT: usize = 256;
const NOW_AND_MARK: &str =
    "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint, current_setting('chaintap.mark', TRUE)";
/// SQL_ASCII takes any bytes.
const WHOLE_ENCODINGS: [&str; 2] = ["UTF8", "SQL_ASCII"];
const ENCODING_ADVICE: &str = "use a database made by `createdb --encoding UTF8 --template template0`";

const SYNTAX: Syntax = Syntax {
    for_update: "FOR UPDATE",
    for_update_skip_locked: "FOR UPDATE SKIP LOCKED",
    for_no_key_update: "FOR NO KEY UPDATE",
    for_key_share: "FOR KEY SHARE",
    any: "ANY",
    avoid_sorting: Some("SET LOCAL enable_sort = off"),
    serial: "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    integer: "BIGINT",
    bytes: "BYTEA",
    amount: "NUMERIC(78,0)",
    time: "TIMESTAMPTZ",
    clustered: "",
    tables: "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()",
    indexes: "SELECT indexname, indexdef FROM pg_indexes WHERE schemaname = current_schema() AND tablename = $1 \
        AND indexname <> tablename || '_pkey'",
    resume_serials: Some(
        "SELECT setval(pg_get_serial_sequence('backlog', 'id'), MAX(id)) FROM backlog;
         SELECT setval(pg_get_serial_sequence('incidents', 'id'), MAX(id)) FROM incidents",
    ),
};

/// It is closed after any failure, so one that is idle has no transaction open.
pub struct Connection {
    client: Client,
    /// Is set in the one session in which its statements are prepared.
    mark: u64,
    statements: HashMap<String, Statement>,
    server: Arc<Server>,
    handle: Handle,
    now: i64,
    _socket: AbortOnDropHandle<()>,
}

/// Marks a failure that a frozen peer may be the cause of.
#[derive(Debug, thiserror::Error)]
#[error("another process holds a lock")]
pub struct LockWait;

/// `pg_hba.conf` admits no such connection.
const NO_RULE: SqlState = SqlState::INVALID_AUTHORIZATION_SPECIFICATION;

/// A failed handshake, or a login that the server's rules may judge otherwise with or without TLS.
fn may_be_about_tls(error: &Error) -> bool {
    error.code().map_or(error.to_string().contains("TLS handshake"), |state| state.code().starts_with("28"))
}

fn wait<T>(handle: &Handle, server: &Server, call: impl Future<Output = Result<T, Error>>) -> Result<T> {
    wait_up_to(SILENCE, handle, server, call)
}

fn wait_up_to<T>(
    limit: Duration,
    handle: &Handle,
    server: &Server,
    call: impl Future<Output = Result<T, Error>>,
) -> Result<T> {
    let error = match handle.block_on(async { tokio::time::timeout(limit, call).await }) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error,
        Err(_) => return Err(Transient(format!("PostgreSQL has not answered for {limit:?}")).into()),
    };
    let message = format!("PostgreSQL: {}", server.secrets.scrub(&with_causes(&error)));
    // Lost connections, ended transactions, spent resources, locks, shutdowns, I/O errors, and a standby's refusals.
    const PASSING: [&str; 7] = ["08", "25", "40", "53", "55", "57", "58"];
    Err(match error.code() {
        Some(&SqlState::LOCK_NOT_AVAILABLE) => anyhow::Error::new(Transient(message)).context(LockWait),
        Some(&SqlState::UNTRANSLATABLE_CHARACTER) => anyhow!("{message}; {ENCODING_ADVICE}"),
        None if message.contains("invalid peer certificate") => {
            Transient(format!("{message}; {}", tls::CERTIFICATE_ADVICE)).into()
        }
        Some(state) if !PASSING.iter().any(|class| state.code().starts_with(class)) => anyhow!(message),
        None if message.contains("error serializing") || message.contains("error deserializing") => anyhow!(message),
        _ => Transient(message).into(),
    })
}

impl Connection {
    /// Connects, and tries the other way of TLS if the settings allow one.
    pub fn open(server: Arc<Server>, handle: Handle) -> Result<Self> {
        let connecting = async {
            let first = server.config.connect(server.tls.clone()).await;
            match (first, &server.fallback) {
                (Err(error), Some(fallback)) if may_be_about_tls(&error) => {
                    let second = fallback.connect(server.tls.clone()).await;
                    // A server with no rule for the second way has given its real reason to the first.
                    let has_no_rule = |second: &Error| second.code() == Some(&NO_RULE) && error.code().is_some();
                    if second.as_ref().is_err_and(has_no_rule) { Err(error) } else { second }
                }
                (first, _) => first,
            }
        };
        let (client, socket) = wait(&handle, &server, connecting)?;
        let _socket = AbortOnDropHandle::new(handle.spawn(async { drop(socket.await) }));
        Ok(Self { client, mark: fastrand::u64(..), statements: HashMap::new(), server, handle, now: 0, _socket })
    }

    /// Whether the server has ended it.
    pub fn is_closed(&self) -> bool {
        self.client.is_closed()
    }

    fn wait<T>(&self, call: impl Future<Output = Result<T, Error>>) -> Result<T> {
        wait(&self.handle, &self.server, call)
    }

    fn wait_long<T>(&self, call: impl Future<Output = Result<T, Error>>) -> Result<T> {
        wait_up_to(LONGEST_WORK, &self.handle, &self.server, call)
    }

    /// Runs statements that take no parameters.
    pub fn batch(&self, statements: &str) -> Result<()> {
        self.wait(self.client.batch_execute(statements))
    }

    /// `settings` are statements that hold for this transaction.
    pub fn begin(&mut self, access: Access, settings: &str) -> Result<()> {
        let begin = match access {
            Access::Read => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            Access::Write | Access::Schema => "BEGIN ISOLATION LEVEL READ COMMITTED",
        };
        let lock = if access == Access::Schema { "SELECT pg_advisory_xact_lock(hashtext('chaintap'));" } else { "" };
        let replies = self.wait(self.client.simple_query(&format!("{begin}; {settings}; {lock} {NOW_AND_MARK}")))?;
        let last_row = replies.iter().rev().find_map(|reply| match reply {
            SimpleQueryMessage::Row(row) => Some((row.try_get(0).ok()??.parse().ok()?, row.try_get(1).ok()?)),
            _ => None,
        });
        let (now, mark) = last_row.ok_or_else(|| anyhow!("PostgreSQL did not give its time"))?;
        self.now = now;
        if mark != Some(&self.mark.to_string()) {
            // Another process's statements have the same names as ours.
            self.statements.clear();
            self.mark = fastrand::u64(..);
            self.batch(&format!("DEALLOCATE ALL; SET chaintap.mark = '{}'", self.mark))?;
        }
        // Asking first lets a user who may not create schemas use one that was made for them.
        let name = [Value::Text(self.server.schema.clone())];
        if access == Access::Schema && self.query("SELECT 1 FROM pg_namespace WHERE nspname = $1", &name)?.is_empty() {
            self.batch(&format!("CREATE SCHEMA \"{}\"", self.server.schema))?;
        }
        Ok(())
    }

    fn prepare(&mut self, text: &str) -> Result<Statement> {
        if !self.statements.contains_key(text) {
            self.statements.insert(text.to_owned(), self.wait(self.client.prepare(text))?);
        }
        Ok(self.statements[text].clone())
    }

    fn types(&mut self, table: &str, columns: &str) -> Result<Vec<Type>> {
        let statement = self.prepare(&format!("SELECT {columns} FROM {table}"))?;
        Ok(statement.columns().iter().map(|column| column.type_().clone()).collect())
    }
}

fn cells(row: &Row) -> Result<Vec<Value>> {
    (0..row.len()).map(|index| Ok(row.try_get(index)?)).collect()
}

impl Sql for Connection {
    fn syntax(&self) -> &'static Syntax {
        &SYNTAX
    }

    fn now(&self) -> i64 {
        self.now
    }

    fn check_encoding(&mut self) -> Result<()> {
        match (self as &mut Tx).one::<String>("SELECT current_setting('server_encoding')", &[])? {
            whole if WHOLE_ENCODINGS.contains(&&*whole) => Ok(()),
            narrow => Err(bad_input!(
                "the database's encoding is {narrow}, so one memo, label or error with another letter would stop the \
                 scan; {ENCODING_ADVICE}"
            )),
        }
    }

    fn define(&mut self, script: &str) -> Result<()> {
        self.wait_long(self.client.batch_execute(script))
    }

    fn columns(&mut self, table: &str) -> Result<Vec<String>> {
        let params = [Value::Text(self.server.schema.clone()), Value::Text(table.to_owned())];
        let statement = "SELECT attname FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid \
            JOIN pg_namespace ON pg_namespace.oid = relnamespace \
            WHERE nspname = $1 AND relname = $2 AND attnum > 0 AND NOT attisdropped ORDER BY attnum";
        (self as &mut Tx).all(statement, &params)
    }

    fn execute(&mut self, statement: &str, params: &[Value]) -> Result<u64> {
        let statement = self.prepare(statement)?;
        self.wait(self.client.execute_raw(&statement, params))
    }

    fn query(&mut self, statement: &str, params: &[Value]) -> Result<Vec<Vec<Value>>> {
        let statement = self.prepare(statement)?;
        let params: Vec<_> = params.iter().map(|value| value as _).collect();
        self.wait(self.client.query(&statement, &params))?.iter().map(cells).collect()
    }

    fn stream(&mut self, statement: &str, each: &mut dyn FnMut(Vec<Value>) -> Result<()>) -> Result<()> {
        let rows = self.wait_long(self.client.query_raw(statement, &[] as &[Value]))?;
        let mut arrivals = pin!(rows.ready_chunks(ROWS_PER_WAIT));
        loop {
            let rows: Vec<Row> = self.wait_long(async { arrivals.next().await.into_iter().flatten().collect() })?;
            if rows.is_empty() {
                return Ok(());
            }
            rows.iter().try_for_each(|row| each(cells(row)?))?;
        }
    }

    fn insert(&mut self, table: &str, columns: &str, rows: Rows, on_conflict: &str) -> Result<u64> {
        let types = self.types(table, columns)?;
        let arrays: Vec<_> = (1..).zip(&types).map(|(number, kind)| format!("${number}::{}[]", kind.name())).collect();
        let statement =
            format!("INSERT INTO {table} ({columns}) SELECT * FROM unnest({}) {on_conflict}", arrays.join(","));
        let mut written = 0;
        loop {
            let mut lists = vec![Vec::new(); types.len()];
            for row in (&mut *rows).take(ROWS_PER_INSERT) {
                lists.iter_mut().zip(row).for_each(|(list, value)| list.push(value));
            }
            if lists[0].is_empty() {
                return Ok(written);
            }
            written += self.execute(&statement, &lists.into_iter().map(Value::List).collect::<Vec<_>>())?;
        }
    }

    fn copy(&mut self, table: &str, columns: &str, rows: Rows) -> Result<u64> {
        let types = self.types(table, columns)?;
        let statement = self.prepare(&format!("COPY {table} ({columns}) FROM STDIN BINARY"))?;
        self.wait(async {
            let mut writer = pin!(BinaryCopyInWriter::new(self.client.copy_in(&statement).await?, &types));
            for row in rows {
                writer.as_mut().write_raw(row).await?;
            }
            writer.finish().await
        })
    }
}
