//! PostgreSQL: a pool of connections, each driven from a blocking thread.
//!
//! A pooler may give each transaction another session, so none relies on what an earlier one has set or prepared.

mod connection;
mod keywords;
mod server;
mod tls;
mod value;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::{Condvar, Mutex};
use tokio::runtime::Handle;

use self::connection::{Connection, LockWait};
pub use self::keywords::is_connection_string;
use self::server::Server;
pub use self::server::place_of;
use super::sql::{Access, Driver, Tx};

const MOST_CONNECTIONS: usize = 8;
/// A peer that froze while it was sending or receiving is not idle, so the server's own timeout spares it.
const END_FROZEN_PEERS: &str = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity \
    WHERE datname = current_database() AND usename = current_user AND application_name = 'chaintap' \
    AND state = 'active' AND wait_event IN ('ClientRead', 'ClientWrite') AND backend_xid IS NOT NULL \
    AND query_start < clock_timestamp() - current_setting('idle_in_transaction_session_timeout')::interval";

/// One schema of a server, which many processes may share.
pub struct Postgres {
    server: Arc<Server>,
    /// What each transaction sets for itself.
    settings: String,
    handle: Handle,
    pool: Mutex<Connections>,
    returned: Condvar,
}

/// Together they are never more than `MOST_CONNECTIONS`.
#[derive(Default)]
struct Connections {
    idle: Vec<Connection>,
    in_use: usize,
}

impl Postgres {
    /// It connects with its first transaction.
    pub fn new(url: &str, lease_timeout: Duration) -> Result<Self> {
        let server = Arc::new(Server::parse(url)?);
        // A worker that freezes inside a transaction is cut off well before the others' leases run out.
        let (idle, lock) = ((lease_timeout / 2).as_millis(), (lease_timeout / 4).as_millis());
        let settings = format!(
            "SET LOCAL search_path = \"{}\"; SET LOCAL idle_in_transaction_session_timeout = {idle};
             SET LOCAL lock_timeout = {lock}; SET LOCAL jit = off; SET LOCAL enable_seqscan = off;
             SET LOCAL client_min_messages = error",
            server.schema
        );
        Ok(Self { server, settings, handle: Handle::current(), pool: Mutex::default(), returned: Condvar::new() })
    }

    fn connect(&self) -> Result<Connection> {
        Connection::open(self.server.clone(), self.handle.clone())
    }

    fn take_idle(&self) -> Option<Connection> {
        let mut pool = self.pool.lock();
        self.returned.wait_while(&mut pool, |pool| pool.in_use >= MOST_CONNECTIONS);
        pool.in_use += 1;
        pool.idle.retain(|connection| !connection.is_closed());
        pool.idle.pop()
    }
}

impl Driver for Postgres {
    fn transact(&self, access: Access, work: &mut dyn FnMut(&mut Tx) -> Result<()>) -> Result<()> {
        let mut sound = None;
        let outcome = self.take_idle().map_or_else(|| self.connect(), Ok).and_then(|mut connection| {
            let outcome = connection.begin(access, &self.settings).and_then(|()| work(&mut connection));
            let outcome = outcome.and_then(|()| connection.batch("COMMIT"));
            // Closing the connection rolls back whatever state it is in.
            sound = outcome.is_ok().then_some(connection);
            outcome
        });
        if outcome.as_ref().is_err_and(|error| error.is::<LockWait>()) {
            let script = format!("BEGIN; {}; {END_FROZEN_PEERS}; COMMIT", self.settings);
            let _ = self.connect().and_then(|connection| connection.batch(&script));
        }
        let mut pool = self.pool.lock();
        pool.idle.extend(sound);
        pool.in_use -= 1;
        self.returned.notify_one();
        outcome
    }
}
