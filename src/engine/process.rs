//! What the jobs of a process share, and the life of each.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{ChainSetup, Engine, Setup, Starter};
use crate::api::Desk;
use crate::error::{BadInput, NodesNotReady};
use crate::job::{self, Admission, End, Lists, Scan, Source};
use crate::relay::Relay;
use crate::signal::Signal;
use crate::status::{ProcessReport, Unstarted};
use crate::store::Store;

const CONNECT_AGAIN_AFTER: Duration = Duration::from_secs(5);
const PATIENCE_TO_WITHDRAW: Duration = Duration::from_secs(1);
const REPORTS_IN_A_LEASE: u32 = 4;

/// Its jobs have numbers, none of which is given twice.
pub struct Process {
    pub starter: Starter,
    pub desk: Arc<Desk>,
    pub report: Signal<ProcessReport>,
    /// Those of each scan that has been opened, by its job.
    lists: Mutex<BTreeMap<u64, Arc<Lists>>>,
    /// From then on, a scan that cannot be opened ends no other.
    has_reloaded: AtomicBool,
    lease_timeout: Duration,
    explain: fn(&anyhow::Error) -> String,
}

/// The scan of one chain of the settings.
#[derive(Clone)]
pub struct ScanJob {
    pub number: u64,
    pub setup: ChainSetup,
    pub stop: CancellationToken,
}

impl Process {
    /// It has no job yet.
    pub fn new(engine: &Engine, setup: &Setup, store: Store) -> Self {
        let starter = Starter::new(setup, store, engine.runtime.clone(), engine.stop.clone());
        let (desk, report, lists, has_reloaded) = Default::default();
        Self { starter, desk, report, lists, has_reloaded, lease_timeout: setup.lease_timeout, explain: engine.explain }
    }

    /// `None` if that job's scan has never been open.
    pub fn lists_of(&self, job: u64) -> Option<Arc<Lists>> {
        self.lists.lock().get(&job).cloned()
    }

    /// Health shows the chain as starting until its scan is open.
    pub fn expect(&self, job: &ScanJob, position: usize) {
        self.desk.set(job.number, None);
        let unstarted = Unstarted { position, name: job.setup.source.name.clone(), failure: None };
        self.report.update(|report| drop(report.unstarted.insert(job.number, unstarted)));
    }

    /// A chain that has not started is known by its place in the config, which a reload may change.
    pub fn move_to(&self, job: u64, position: usize) {
        self.report.update(|report| {
            report.unstarted.entry(job).and_modify(|chain| chain.position = position);
        });
    }

    /// For a scan that has ended, and is no longer in the settings.
    pub fn forget(&self, job: u64) {
        self.desk.remove(job);
        self.lists.lock().remove(&job);
        self.report.update(|report| drop(report.unstarted.remove(&job)));
    }

    /// Says how a reload has gone, in the log and in health.
    pub fn note_reload(&self, outcome: Result<String>) {
        self.has_reloaded.store(true, Ordering::Relaxed);
        let refusal = outcome.map(|changes| tracing::info!("reloaded: {changes}")).err().as_ref().map(self.explain);
        refusal.iter().for_each(|cause| tracing::error!("the reload has changed nothing: {cause}"));
        self.report.update(|report| report.refusal = refusal);
    }

    /// Puts the report in the store, and returns it.
    pub async fn publish(&self) -> Result<ProcessReport> {
        let report = self.report.get();
        self.starter.context.publish(report.clone()).await.map(|()| report)
    }

    /// Keeps the store up with the report. Returns only if that fails.
    pub async fn keep_publishing(&self, mut published: ProcessReport) -> Result<()> {
        loop {
            let change = self.report.until(|now| *now != published);
            match published.is_empty() {
                true => change.await,
                false => drop(timeout(self.lease_timeout / REPORTS_IN_A_LEASE, change).await),
            }
            published = self.publish().await?;
        }
    }

    /// If this fails, the report runs out with its lease.
    pub async fn withdraw(&self) {
        let _ = timeout(PATIENCE_TO_WITHDRAW, self.starter.context.publish(ProcessReport::default())).await;
    }

    /// A relay that names a chain which the store lacks waits until all have started, since that may be one of them.
    pub async fn deliver(self: Arc<Self>, relay: Relay, stop: CancellationToken) -> Result<End> {
        loop {
            let unstarted = self.report.get().unstarted;
            match relay.check_chains(&self.starter.chain_names().await?) {
                Ok(()) => break,
                Err(error) if unstarted.is_empty() => return Err(error),
                Err(_) if stop.is_cancelled() => return Ok(End::Stopped),
                Err(_) => drop(stop.run_until_cancelled(self.report.until(|now| now.unstarted != unstarted)).await),
            }
        }
        job::deliver(self.starter.context.stopped_by(&stop), relay, self.starter.runtime.clone()).await?;
        Ok(End::Stopped)
    }

    /// Opens the scan anew whenever another worker has changed the list of assets. A reload may have it `admitted`.
    pub async fn scan(self: Arc<Self>, job: ScanJob, mut admitted: Option<Admission>) -> Result<End> {
        loop {
            let Some(scan) = job.stop.run_until_cancelled(self.open(&job, admitted.take())).await else {
                return Ok(End::Stopped);
            };
            match scan?.run().await? {
                End::Overruled => {}
                end => return Ok(end),
            }
        }
    }

    async fn open(&self, job: &ScanJob, mut admitted: Option<Admission>) -> Result<Arc<Scan>> {
        let mut name = admitted.as_ref().map(|admission| admission.lists.chain.clone());
        loop {
            let error = match self.try_to_open(job, admitted.take()).await {
                Ok(scan) => return Ok(scan),
                Err(error) if self.ends_the_process(job, &error) => return Err(error),
                Err(error) => error,
            };
            let opened_as = self.lists_of(job.number).map(|lists| lists.chain.clone());
            name = name.or(opened_as).or(job.setup.source.name.clone());
            let failure = (self.explain)(&error);
            tracing::error!("{}: {failure}; trying again", name.as_deref().unwrap_or("a chain"));
            self.report.update(|report| {
                let position = report.unstarted.get(&job.number).map_or(0, |before| before.position);
                report.unstarted.insert(job.number, Unstarted { position, name: name.clone(), failure: Some(failure) });
            });
            sleep(CONNECT_AGAIN_AFTER).await;
        }
    }

    async fn try_to_open(&self, job: &ScanJob, admitted: Option<Admission>) -> Result<Arc<Scan>> {
        let Starter { context, store, runtime, .. } = &self.starter;
        let admission = match (admitted, self.lists_of(job.number)) {
            (Some(admission), _) => admission,
            (None, None) => self.starter.admit(&job.setup).await?,
            (None, Some(lists)) => {
                let source = Source::rejoin(job.setup.source.clone(), &lists.chain, store, runtime.clone()).await?;
                Admission::again(source, job.setup.scan.clone(), lists)?
            }
        };
        let lists = admission.lists.clone();
        self.starter.take(job.number, &lists.chain)?;
        let scan = Scan::open(admission, context.stopped_by(&job.stop)).await?;
        self.lists.lock().insert(job.number, lists);
        self.desk.set(job.number, Some(scan.books()));
        self.report.update(|report| drop(report.unstarted.remove(&job.number)));
        Ok(scan)
    }

    /// Only a mistake at start does, or a lone chain's nodes that are away then. Nodes that sync are waited for.
    fn ends_the_process(&self, job: &ScanJob, error: &anyhow::Error) -> bool {
        let is_at_start = !self.has_reloaded.load(Ordering::Relaxed) && self.lists_of(job.number).is_none();
        let is_syncing = matches!(error.downcast_ref(), Some(NodesNotReady::Syncing { .. }));
        is_at_start && !is_syncing && (self.report.get().chains == 1 || error.is::<BadInput>())
    }
}
