//! A job is one chain and one destination. This module owns the loops and wires the other modules together.

mod admission;
mod audit;
mod export;
mod lists;
mod mempool;
mod meter;
mod relay;
mod scan;
mod seeding;
mod sink;
mod source;
mod tip;
mod worker;

use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

pub use self::admission::{Admission, ScanSpec};
pub use self::export::{ExportSpec, export};
pub use self::lists::{Lists, WatchFile};
pub use self::relay::{admit_relay, deliver, drained};
pub use self::scan::Scan;
pub use self::source::{Source, SourceSpec};
pub use self::worker::OnHalt;
use crate::backlog::{Member, WorkerId};
use crate::model::JobId;
use crate::status::ProcessReport;
use crate::store::Store;

/// What the jobs of one process share.
#[derive(Clone)]
pub struct Context {
    /// It waits for a lost database for as long as it takes.
    store: Store,
    worker_id: WorkerId,
    lease_timeout: Duration,
    stop: CancellationToken,
}

impl Context {
    /// Every job hands back its work and ends once `stop` is cancelled.
    pub fn new(store: &Store, worker: &str, lease_timeout: Duration, stop: CancellationToken) -> Self {
        Self { store: store.with_patience(Duration::MAX), worker_id: store.worker_id(worker), lease_timeout, stop }
    }

    /// The same, for a job that can be stopped by itself.
    pub fn stopped_by(&self, stop: &CancellationToken) -> Self {
        Self { stop: stop.clone(), ..self.clone() }
    }

    /// Puts what the process has to say in the store, where it stands for one lease.
    pub async fn publish(&self, report: ProcessReport) -> Result<()> {
        self.store.publish(&self.worker_id, report, self.lease_timeout).await
    }

    fn member<'a>(&self, job: JobId, settings: impl IntoIterator<Item = (&'a str, String)>) -> Member {
        let settings = settings.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        Member { job, id: self.worker_id.clone(), lease_timeout: self.lease_timeout, settings }
    }
}

/// How a job ended without an error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    Complete,
    Stopped,
    Halted(String),
    /// Another worker has changed the list of assets, so the scan must be opened again with that.
    Overruled,
}
