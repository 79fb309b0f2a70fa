//! Everything that is kept: progress, the backlog, the watch list and the event log. No other module knows SQL.
//!
//! Each operation is one transaction, and may be repeated if the reply to its commit is lost. On PostgreSQL, locks are
//! taken in this order: the watch list's import, the job, its spans, the counters.

mod backlog;
mod commit;
mod coverage;
mod datasets;
mod events;
#[cfg(test)]
mod faulty;
mod format1;
mod health;
mod history;
mod holdings;
mod incidents;
mod jobs;
mod leases;
mod matching;
mod operator;
mod plan;
mod postgres;
mod relays;
mod schema;
mod scratch;
mod settlements;
mod sql;
mod sqlite;
mod status;
#[cfg(test)]
mod tests;
mod watch;
mod workers;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

pub use self::backlog::{Assignment, Purpose};
pub use self::commit::{Committed, Edges, Outcome, Scope, Work};
pub use self::events::{EventQuery, StrayCursor};
#[cfg(test)]
pub use self::faulty::StoreFaults;
pub use self::health::Diagnosis;
pub use self::incidents::Incident;
pub use self::jobs::{JobSpec, check_identity};
pub use self::leases::{Capacity, Heartbeat, HeartbeatReply};
pub use self::operator::Rewound;
pub use self::plan::Plan;
use self::sql::{Access, Driver, Transient, Tx};
pub use self::status::{ChainStatus, FailedBlocks, Report, Status};
pub use self::watch::{Removed, Watched};
pub use self::workers::Member;
use crate::error::{BadInput, bad_input};
use crate::runtime::Runtime;

const PATIENCE: Duration = Duration::from_secs(10);
/// How soon events that another process has committed are noticed.
const EVENT_POLL: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub enum Location {
    Memory,
    File(PathBuf),
    Postgres(String),
}

impl Location {
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_in(Path::new(""), text)
    }

    /// A relative path starts at `folder`.
    pub fn parse_in(folder: &Path, text: &str) -> Result<Self> {
        if postgres::is_connection_string(text) {
            return match folder.join(text).is_file() {
                false => Ok(Self::Postgres(text.to_owned())),
                true => Err(bad_input!(
                    "the store is named as a PostgreSQL server, but an earlier chaintap made a SQLite file of that \
                     name, which holds its events; to go on with that file, rename it and give its path"
                )),
            };
        }
        if text.is_empty() || text == ":memory:" || text.contains("://") || text.contains("password=") {
            return Err(bad_input!("a store is the path of a SQLite file or a postgres:// URL"));
        }
        Ok(Self::File(folder.join(text)))
    }

    /// Whether both are one store, however its path is spelt.
    pub fn is(&self, other: &Self) -> bool {
        let full = |path| std::fs::canonicalize(path).or_else(|_| std::path::absolute(path)).ok();
        match (self, other) {
            (Self::File(ours), Self::File(theirs)) => full(ours) == full(theirs),
            (Self::Postgres(ours), Self::Postgres(theirs)) => ours == theirs,
            _ => false,
        }
    }

    /// For commands that have nothing to do on a new store, where a new one is most likely a mistyped path.
    pub fn existing(self) -> Result<Self> {
        match &self {
            Self::File(path) if !path.exists() => Err(BadInput::NoStore { path: path.clone() }.into()),
            _ => Ok(self),
        }
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Memory => f.write_str("memory"),
            Self::File(path) => path.display().fmt(f),
            Self::Postgres(text) => write!(f, "postgres://{}", postgres::place_of(text)),
        }
    }
}

#[derive(Clone)]
pub struct Store {
    driver: Arc<dyn Driver>,
    runtime: Runtime,
    /// How long a failure that may pass is retried.
    patience: Duration,
    appended: Arc<Notify>,
}

impl Store {
    /// Opens a store, and creates or migrates it if need be.
    pub async fn open(location: &Location, lease_timeout: Duration, runtime: Runtime) -> Result<Self> {
        let opening = async {
            let driver: Arc<dyn Driver> = match location {
                Location::Memory => Arc::new(sqlite::Sqlite::open(None, runtime.clone())?),
                Location::File(path) => Arc::new(sqlite::Sqlite::open(Some(path), runtime.clone())?),
                Location::Postgres(url) => Arc::new(postgres::Postgres::new(url, lease_timeout)?),
            };
            let store = Self { driver, runtime, patience: PATIENCE, appended: Arc::default() };
            if !schema::is_current(store.read(schema::version).await?) {
                match store.transact(Access::Schema, schema::migrate).await? {
                    0 if matches!(location, Location::Memory) => {}
                    0 => tracing::info!("created a new store at {location}"),
                    schema::LATEST => {}
                    format => tracing::info!("upgraded the store from format {format} to {}", schema::LATEST),
                }
            }
            // A new store has been refused for this, but one that holds events must open.
            match store.read(|tx| tx.check_encoding()).await {
                Err(error) if error.is::<BadInput>() => tracing::warn!("{error}, and move the store with pg_dump"),
                checked => checked?,
            }
            anyhow::Ok(store)
        };
        opening.await.with_context(|| format!("cannot open the store {location}"))
    }

    pub fn with_patience(&self, patience: Duration) -> Self {
        Self { patience, ..self.clone() }
    }

    /// Whether an error may pass, so that its operation is worth repeating.
    pub fn may_pass(error: &anyhow::Error) -> bool {
        error.is::<Transient>()
    }

    /// Ends when there may be events that were not there when this was called.
    pub fn news(&self) -> impl Future<Output = ()> {
        let appended = self.appended.notified();
        async { drop(timeout(EVENT_POLL, appended).await) }
    }

    async fn read<T: Send + 'static>(&self, work: impl Fn(&mut Tx) -> Result<T> + Send + Sync + 'static) -> Result<T> {
        self.transact(Access::Read, work).await
    }

    async fn write<T: Send + 'static>(&self, work: impl Fn(&mut Tx) -> Result<T> + Send + Sync + 'static) -> Result<T> {
        self.transact(Access::Write, work).await
    }

    async fn transact<T: Send + 'static>(
        &self,
        access: Access,
        work: impl Fn(&mut Tx) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let (work, started) = (Arc::new(work), Instant::now());
        let mut failures = 0;
        loop {
            let (driver, work) = (self.driver.clone(), work.clone());
            let attempt = move || {
                let mut value = None;
                driver.transact(access, &mut |tx| work(tx).map(|result| value = Some(result)))?;
                value.context("a transaction commits only after its work")
            };
            match self.runtime.blocking(attempt).await {
                Err(error) if Self::may_pass(&error) && started.elapsed() < self.patience => {
                    failures += 1;
                    if failures % 30 == 4 {
                        tracing::warn!("waiting for the store: {error:#}");
                    }
                    sleep(self.runtime.backoff(failures, Duration::from_millis(50), Duration::from_millis(500))).await;
                }
                outcome => return outcome,
            }
        }
    }
}
