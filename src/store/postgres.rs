//! PostgreSQL: a pool of connections, each driven from a blocking thread.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use parking_lot::{Condvar, Mutex};
use tokio::runtime::Handle;
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, SimpleQueryMessage, Statement};
use tokio_util::task::AbortOnDropHandle;

use super::postgres_server::Server;
use super::sql::{Access, Driver, Rows, Sql, Transient, Tx, Value};
use crate::redact::with_causes;

const MOST_CONNECTIONS: usize = 8;
/// A server that is silent for this long is taken to be gone.
const SILENCE: Duration = Duration::from_secs(120);
const ROWS_PER_INSERT: usize = 10_000;
const NOW: &str = "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint";
/// A peer that froze while it was sending or receiving is not idle, so the server's own timeout spares it.
const END_FROZEN_PEERS: &str = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity \
    WHERE datname = current_database() AND usename = current_user AND application_name = 'chaintap' \
    AND state = 'active' AND wait_event IN ('ClientRead', 'ClientWrite') AND backend_xid IS NOT NULL \
    AND query_start < clock_timestamp() - current_setting('idle_in_transaction_session_timeout')::interval";

pub struct Postgres {
    server: Arc<Server>,
    lease_timeout: Duration,
    handle: Handle,
    /// The idle connections, and how many are in use.
    pool: Mutex<(Vec<Connection>, usize)>,
    returned: Condvar,
}

struct Connection {
    client: Client,
    statements: HashMap<String, Statement>,
    server: Arc<Server>,
    handle: Handle,
    now: i64,
    _socket: AbortOnDropHandle<()>,
}

impl Postgres {
    pub fn new(url: &str, lease_timeout: Duration) -> Result<Self> {
        let server = Arc::new(Server::parse(url)?);
        Ok(Self { server, lease_timeout, handle: Handle::current(), pool: Mutex::default(), returned: Condvar::new() })
    }

    fn connect(&self) -> Result<Connection> {
        let (client, socket) = wait(&self.handle, &self.server, self.server.config.connect(self.server.tls.clone()))?;
        let _socket = AbortOnDropHandle::new(self.handle.spawn(async { drop(socket.await) }));
        let (server, handle) = (self.server.clone(), self.handle.clone());
        let connection = Connection { client, statements: HashMap::new(), server, handle, now: 0, _socket };
        // A worker that freezes inside a transaction is cut off well before the others' leases run out.
        let (idle, lock) = ((self.lease_timeout / 2).as_millis(), (self.lease_timeout / 4).as_millis());
        connection.batch(&format!(
            "SET search_path = \"{}\"; SET idle_in_transaction_session_timeout = {idle}; SET lock_timeout = {lock};
             SET jit = off; SET enable_seqscan = off; SET client_min_messages = error",
            self.server.schema
        ))?;
        Ok(connection)
    }

    fn take_idle(&self) -> Option<Connection> {
        let mut pool = self.pool.lock();
        self.returned.wait_while(&mut pool, |(_, in_use)| *in_use >= MOST_CONNECTIONS);
        pool.1 += 1;
        pool.0.retain(|connection| !connection.client.is_closed());
        pool.0.pop()
    }
}

impl Driver for Postgres {
    fn transact(&self, access: Access, work: &mut dyn FnMut(&mut Tx) -> Result<()>) -> Result<()> {
        let mut sound = None;
        let outcome = self.take_idle().map_or_else(|| self.connect(), Ok).and_then(|mut connection| {
            let outcome = connection.begin(access).and_then(|()| work(&mut connection));
            let outcome = outcome.and_then(|()| connection.batch("COMMIT"));
            // Closing the connection rolls back whatever state it is in.
            sound = outcome.is_ok().then_some(connection);
            outcome
        });
        if outcome.as_ref().is_err_and(|error| error.is::<LockWait>()) {
            let _ = self.connect().and_then(|connection| connection.batch(END_FROZEN_PEERS));
        }
        let mut pool = self.pool.lock();
        pool.0.extend(sound);
        pool.1 -= 1;
        self.returned.notify_one();
        outcome
    }
}

#[derive(Debug, thiserror::Error)]
#[error("another process holds a lock")]
struct LockWait;

fn wait<T>(
    handle: &Handle,
    server: &Server,
    call: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T> {
    let error = match handle.block_on(async { tokio::time::timeout(SILENCE, call).await }) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error,
        Err(_) => return Err(Transient(format!("PostgreSQL has not answered for {SILENCE:?}")).into()),
    };
    let message = format!("PostgreSQL: {}", server.secrets.scrub(&with_causes(&error)));
    // Lost connections, ended transactions, spent resources, locks, shutdowns, I/O errors, and a standby's refusals.
    const PASSING: [&str; 7] = ["08", "25", "40", "53", "55", "57", "58"];
    Err(match error.code() {
        Some(&SqlState::LOCK_NOT_AVAILABLE) => anyhow::Error::new(Transient(message)).context(LockWait),
        Some(state) if !PASSING.iter().any(|class| state.code().starts_with(class)) => anyhow!(message),
        None if message.contains("error serializing") || message.contains("error deserializing") => anyhow!(message),
        _ => Transient(message).into(),
    })
}

impl Connection {
    fn wait<T>(&self, call: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
        wait(&self.handle, &self.server, call)
    }

    fn batch(&self, statements: &str) -> Result<()> {
        self.wait(self.client.batch_execute(statements))
    }

    fn begin(&mut self, access: Access) -> Result<()> {
        let begin = match access {
            Access::Read => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            Access::Write => "BEGIN ISOLATION LEVEL READ COMMITTED",
            Access::Schema => {
                "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(hashtext('chaintap'))"
            }
        };
        for message in self.wait(self.client.simple_query(&format!("{begin}; {NOW}")))? {
            if let SimpleQueryMessage::Row(row) = message {
                self.now = row.get(0).and_then(|text| text.parse().ok()).unwrap_or(self.now);
            }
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

impl Sql for Connection {
    fn now(&self) -> i64 {
        self.now
    }

    fn define(&mut self, script: &str) -> Result<()> {
        let types = [
            ("{serial}", "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"),
            ("{bytes}", "BYTEA"),
            ("{amount}", "NUMERIC(78,0)"),
            ("{time}", "TIMESTAMPTZ"),
            ("{clustered}", ""),
        ];
        self.batch(&types.iter().fold(script.to_owned(), |script, (name, kind)| script.replace(name, kind)))
    }

    fn columns(&mut self, table: &str) -> Result<Vec<String>> {
        let params = [Value::Text(self.server.schema.clone()), Value::Text(table.to_owned())];
        let statement = "SELECT attname FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid \
            JOIN pg_namespace ON pg_namespace.oid = relnamespace \
            WHERE nspname = $1 AND relname = $2 AND attnum > 0 AND NOT attisdropped";
        (self as &mut Tx).all(statement, &params)
    }

    fn execute(&mut self, statement: &str, params: &[Value]) -> Result<u64> {
        let statement = self.prepare(statement)?;
        self.wait(self.client.execute_raw(&statement, params))
    }

    fn query(&mut self, statement: &str, params: &[Value]) -> Result<Vec<Vec<Value>>> {
        let statement = self.prepare(statement)?;
        let params: Vec<_> = params.iter().map(|value| value as _).collect();
        let rows = self.wait(self.client.query(&statement, &params))?;
        rows.iter().map(|row| (0..row.len()).map(|index| Ok(row.try_get(index)?)).collect()).collect()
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
