//! Everything that is kept: progress, the backlog, the watch list and the event log. No other module knows SQL.
//! It loads and saves; `backlog`, `settle` and `status` decide.
//!
//! Each operation is one transaction, and may be repeated if the reply to its commit is lost. On PostgreSQL, locks are
//! taken in this order: the watch list's import, the job, its spans, the counters.

mod assets;
mod backlog;
mod books;
mod claims;
mod commit;
mod copy;
mod coverage;
mod datasets;
mod events;
#[cfg(test)]
mod faulty;
mod format1;
mod history;
mod holdings;
mod incidents;
mod jobs;
mod leases;
mod location;
mod matching;
mod movements;
mod notices;
mod operator;
mod plan;
mod postgres;
mod processes;
mod prune;
mod relays;
mod schema;
mod scratch;
mod search;
mod settlements;
mod sql;
mod sqlite;
mod status;
#[cfg(test)]
mod tests;
mod wallets;
mod watch;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

pub use self::assets::{Denominations, ListClaim, Listed, ScanRules};
pub use self::books::{AccountKey, Extent, Note, Opening, Standing};
pub use self::claims::Scope;
pub use self::commit::{Committed, Outcome, Work, WorkOf};
pub use self::copy::{Copied, CopyProgress, Scans};
pub use self::coverage::StoredTip;
pub use self::datasets::Tables;
pub use self::events::StrayCursor;
#[cfg(test)]
pub use self::faulty::StoreFaults;
pub use self::holdings::Lifetime;
pub use self::jobs::Progress;
pub use self::leases::{Heartbeat, HeartbeatReply};
pub use self::location::Location;
pub use self::movements::Booked;
pub use self::notices::NoticeQuery;
pub use self::notices::pending::MempoolNews;
pub use self::operator::{Retired, Rewound};
pub use self::prune::{Pruned, PrunedEvent};
pub use self::search::{AtTheEnd, EventPage, EventQuery};
use self::sql::{Access, Driver, Transient, Tx};
pub use self::wallets::{HandOut, HandedOut, WatchedBranch};
pub use self::watch::{Removed, Watched};
pub use self::workers::Joined;
use crate::error::BadInput;
use crate::runtime::Runtime;

const PATIENCE: Duration = Duration::from_secs(10);
/// Bounds how long a process without a lease can keep a lock while it is frozen.
const OPERATORS_TIMEOUT: Duration = Duration::from_secs(10);
/// How soon events that another process has committed are noticed.
const EVENT_POLL: Duration = Duration::from_millis(200);

/// A handle on one database. Clones share its connections.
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
            let store = Self::connect(location, lease_timeout, runtime)?;
            store.read(copy::refuse_unfinished).await?;
            if store.read(schema::version).await? < schema::LATEST {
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

    /// The database as it is, which may have another format or none.
    fn connect(location: &Location, lease_timeout: Duration, runtime: Runtime) -> Result<Self> {
        let driver: Arc<dyn Driver> = match location {
            Location::Memory => Arc::new(sqlite::Sqlite::open(None, runtime.clone())?),
            Location::File(path) => Arc::new(sqlite::Sqlite::open(Some(path), runtime.clone())?),
            Location::Postgres(url) => Arc::new(postgres::Postgres::new(url, lease_timeout)?),
        };
        Ok(Self { driver, runtime, patience: PATIENCE, appended: Arc::default() })
    }

    /// Opens it for a process that holds no lease.
    pub async fn open_to_operate(location: &Location) -> Result<Self> {
        Self::open(location, OPERATORS_TIMEOUT, Runtime::real()).await
    }

    /// The same store, which retries a failure that may pass for so long.
    pub fn with_patience(&self, patience: Duration) -> Self {
        Self { patience, ..self.clone() }
    }

    /// Whether an error may pass, so that its operation is worth repeating.
    pub fn may_pass(error: &anyhow::Error) -> bool {
        error.is::<Transient>()
    }

    /// Ends when there may be events or notices that were not there when this was called.
    pub fn news(&self) -> impl Future<Output = ()> {
        let appended = self.appended.notified();
        async { drop(timeout(EVENT_POLL, appended).await) }
    }

    fn announce(&self, new_entries: u64) {
        if new_entries > 0 {
            self.appended.notify_waiters();
        }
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
