//! Starts a process's scans and relays, and ends them together.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::{join, join_all};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{Engine, Setup, Starter};
use crate::api::{Desk, Starting};
use crate::error::{BadInput, NodesNotReady};
use crate::job::{self, End, Scan, Source};
use crate::relay::Relay;
use crate::store::Store;

const CONNECT_AGAIN_AFTER: Duration = Duration::from_secs(5);

/// Dropping it, or the future of its run, ends every job as a kill would.
pub struct Supervisor<'a> {
    engine: &'a Engine,
    setup: &'a Setup,
    starter: Starter,
    /// Cancelled with the engine's, when a job fails, and when the scans have ended.
    stop: CancellationToken,
    starting: Starting,
    desk: Arc<Desk>,
}

impl<'a> Supervisor<'a> {
    /// It starts nothing yet, and counts every chain as connecting.
    pub fn new(engine: &'a Engine, setup: &'a Setup, store: Store) -> Self {
        let (stop, starting) = (engine.stop.child_token(), Starting::default());
        starting.set((0..setup.chains.len()).map(|index| (index, "it is connecting".to_owned())).collect());
        Self {
            engine,
            setup,
            starter: Starter::new(setup, store, engine.runtime.clone(), stop.clone()),
            stop,
            starting,
            desk: Arc::default(),
        }
    }

    /// The chains that have not opened yet, for health to show.
    pub fn starting(&self) -> Starting {
        self.starting.clone()
    }

    /// The chains that have, for transactions to be looked for on.
    pub fn desk(&self) -> Arc<Desk> {
        self.desk.clone()
    }

    /// Returns how each scan has ended, once the relays have too.
    pub async fn run(&self) -> Result<Vec<End>> {
        let scans = async {
            let ends = self.scan_and_drain().await;
            self.stop.cancel();
            ends
        };
        let relays = self.until_all_end(self.setup.relays.iter().map(|relay| self.deliver(relay)));
        let (scanned, delivered) = join(scans, relays).await;
        delivered.and(scanned)
    }

    /// Scans are complete only once the relays have delivered their events.
    async fn scan_and_drain(&self) -> Result<Vec<End>> {
        let mut ends = self.until_all_end((0..self.setup.chains.len()).map(|index| self.scan(index))).await?;
        if ends.iter().all(|end| *end == End::Complete) {
            let relays: Vec<_> = self.setup.relays.iter().map(|relay| relay.name.clone()).collect();
            match self.stop.run_until_cancelled(job::drained(&self.starter.context, &relays)).await {
                Some(drained) => drained?,
                None => ends.fill(End::Stopped),
            }
        }
        Ok(ends)
    }

    /// The first to fail stops everything, and the others get to hand back their work.
    async fn until_all_end<T>(&self, jobs: impl Iterator<Item = impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
        let stop_on_failure = |job: _| futures::TryFutureExt::inspect_err(job, |_| self.stop.cancel());
        join_all(jobs.map(stop_on_failure)).await.into_iter().collect()
    }

    /// A relay that names a chain which the store lacks waits until all have started, since that may be one of them.
    async fn deliver(&self, relay: &Relay) -> Result<()> {
        loop {
            let starting = self.starting.get();
            match relay.check_chains(&self.starter.chain_names().await?) {
                Ok(()) => break,
                Err(error) if starting.is_empty() => return Err(error),
                Err(_) if self.stop.is_cancelled() => return Ok(()),
                Err(_) => drop(self.stop.run_until_cancelled(self.starting.until(|now| *now != starting)).await),
            }
        }
        job::deliver(self.starter.context.clone(), relay.clone(), self.engine.runtime.clone()).await
    }

    async fn scan(&self, index: usize) -> Result<End> {
        let opening = async {
            let source = self.connect(index).await?;
            Scan::open(self.starter.admit(source, &self.setup.chains[index].scan).await?).await
        };
        let Some(scan) = self.stop.run_until_cancelled(opening).await.transpose()? else { return Ok(End::Stopped) };
        self.desk.add(scan.books());
        self.starting.update(|chains| drop(chains.remove(&index)));
        AbortOnDropHandle::new(tokio::spawn(scan.run())).await?
    }

    /// Among several chains, one whose nodes are away at start is tried again rather than ending the others.
    /// So is any that must wait for its nodes to sync.
    async fn connect(&self, index: usize) -> Result<Source> {
        let (spec, is_alone) = (&self.setup.chains[index].source, self.setup.chains.len() == 1);
        loop {
            let error = match self.starter.connect(spec).await {
                Ok(source) => return Ok(source),
                Err(error) => error,
            };
            let is_syncing = matches!(error.downcast_ref(), Some(NodesNotReady::Syncing { .. }));
            if !is_syncing && (is_alone || error.is::<BadInput>()) {
                return Err(error);
            }
            let cause = (self.engine.explain)(&error);
            tracing::error!("{}: {cause}; trying again", spec.name.as_deref().unwrap_or("a chain"));
            self.starting.update(|chains| drop(chains.insert(index, cause)));
            sleep(CONNECT_AGAIN_AFTER).await;
        }
    }
}
