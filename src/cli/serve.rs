//! The commands that keep running: `scan`, `run` and `export`.

use std::time::Duration;

use anyhow::{Result, bail};
use futures::future::join_all;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::args::ExportArgs;
use super::start::{Setup, Starter};
use crate::api::{Api, Starting};
use crate::config::Config;
use crate::error::{BadInput, NodesNotReady, bad_input};
use crate::job::{self, Context, End, ExportSpec, Scan, Source, Stored};
use crate::relay::Relay;
use crate::runtime::Runtime;
use crate::store::{Location, Store};

const RESTART_AFTER: Duration = Duration::from_secs(5);

/// The first Ctrl-C or SIGTERM asks for a clean stop. The second ends the process, which is as safe.
pub fn stop_on_signal() -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let (mut signals, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                if stop.is_cancelled() {
                    std::process::exit(1);
                }
                stop.cancel();
            }
        });
    }
    Ok(stop)
}

/// With `--to`, status 0 means that the whole range is held.
fn ended(end: End, has_last_block: bool) -> Result<()> {
    match end {
        End::Halted(reason) => bail!("halted: {reason}"),
        End::Stopped if has_last_block => bail!("stopped before the last block; run the same command to go on"),
        End::Stopped | End::Complete => Ok(()),
    }
}

pub async fn scan(config: &Config, location: &Location) -> Result<()> {
    let store = async { Store::open(location, config.lease_timeout()?, Runtime::real()).await };
    scan_into(store, config, stop_on_signal()?).await
}

/// The store is opened once the settings have been checked, so that a wrong call leaves no file behind.
pub async fn scan_into(
    store: impl Future<Output = Result<Store>>,
    config: &Config,
    stop: CancellationToken,
) -> Result<()> {
    let setup = Setup::new(config)?;
    let api = futures::future::OptionFuture::from(setup.listen.map(Api::bind)).await.transpose()?;
    let has_last_block = config.chains.iter().all(|chain| chain.to.is_some());
    let Some(store) = stop.run_until_cancelled(store).await.transpose()? else {
        return ended(End::Stopped, has_last_block);
    };
    let ending = stop.child_token();
    let starter = Starter::new(&setup, store.clone(), ending.clone());
    let process = Process { setup: &setup, starter, stop: &ending, starting: Starting::default() };
    process.starting.set((0..setup.chains.len()).map(|index| (index, "it is connecting".to_owned())).collect());

    let scans = async {
        let scans = (0..setup.chains.len()).map(|index| process.keep_scanning(index));
        let names: Vec<_> = setup.relays.iter().map(|relay| relay.name.clone()).collect();
        let mut ends = process.until_all_end(scans).await?;
        if ends.iter().all(|end| *end == End::Complete)
            && ending.run_until_cancelled(job::drained(&process.starter.context, &names)).await.transpose()?.is_none()
        {
            ends.fill(End::Stopped);
        }

        ends.into_iter().try_for_each(|end| ended(end, has_last_block))
    };
    let deliveries = setup.relays.iter().map(|relay| process.deliver(relay));
    let deliveries = async { process.until_all_end(deliveries).await.map(drop) };
    let work = futures::future::join(async { (scans.await, ending.cancel()).0 }, deliveries);
    let serving = async {
        match api {
            Some(api) => api.serve(store.clone(), process.starting.clone()).await,
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        (scanned, delivered) = work => delivered.and(scanned),
        error = serving => Err(error),
    }
}

struct Process<'a> {
    setup: &'a Setup,
    starter: Starter,
    stop: &'a CancellationToken,
    starting: Starting,
}

impl Process<'_> {
    /// The first to fail stops everything, and the others get to hand back their work.
    async fn until_all_end<T>(&self, jobs: impl Iterator<Item = impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
        join_all(jobs.map(async |job| job.await.inspect_err(|_| self.stop.cancel()))).await.into_iter().collect()
    }

    /// A relay that names a chain which the store lacks waits until all have started, since that may be one of them.
    async fn deliver(&self, relay: &Relay) -> Result<()> {
        loop {
            let starting = self.starting.get();
            match relay.check_chains(&self.starter.chain_names().await?) {
                Ok(()) => return job::deliver(self.starter.context.clone(), relay.clone(), Runtime::real()).await,
                Err(error) if starting.is_empty() => return Err(error),
                Err(_) if self.stop.is_cancelled() => return Ok(()),
                Err(_) => drop(self.stop.run_until_cancelled(self.starting.until(|now| *now != starting)).await),
            }
        }
    }

    /// Among several chains, one whose nodes are away at start is tried again rather than ending the others.
    /// So is any that must wait for its nodes to sync.
    async fn keep_scanning(&self, index: usize) -> Result<End> {
        let ((source, scan), is_alone) = (&self.setup.chains[index], self.setup.chains.len() == 1);
        let connecting = async {
            loop {
                match self.starter.connect(source).await {
                    Err(error)
                        if matches!(error.downcast_ref(), Some(NodesNotReady::Syncing { .. }))
                            || (!is_alone && !error.is::<BadInput>()) =>
                    {
                        tracing::error!(
                            "{}: {}; trying again",
                            source.name.as_deref().unwrap_or("a chain"),
                            super::advice::explain(&error)
                        );
                        self.starting.update(|chains| drop(chains.insert(index, super::advice::explain(&error))));
                        tokio::time::sleep(RESTART_AFTER).await;
                    }
                    outcome => break outcome,
                }
            }
        };
        let opening = async { Scan::open(self.starter.admit(connecting.await?, scan).await?).await };
        match self.stop.run_until_cancelled(opening).await.transpose()? {
            Some(scan) => {
                self.starting.update(|chains| drop(chains.remove(&index)));
                tokio::spawn(scan.run()).await?
            }
            None => Ok(End::Stopped),
        }
    }
}

pub async fn export(ExportArgs { out, format, partition_size, chain, store, process }: ExportArgs) -> Result<()> {
    let has_lists = chain.watch.is_some() || chain.assets.is_some();
    if has_lists || chain.seed_coins || chain.stall_after.is_some() || process.listen.is_some() {
        return Err(bad_input!(
            "--watch, --assets, --seed-coins, --stall-after and --listen belong to scan; an export holds every transfer"
        ));
    }
    let (source, stop, shared) = (chain.source()?, stop_on_signal()?, store.named()?);
    let (is_shared, location) = (shared.is_some(), shared.unwrap_or(Location::Memory));
    let store = Store::open(&location, process.lease_timeout()?, Runtime::real()).await?;
    let context = Context::new(&store, &process.worker()?, process.lease_timeout()?, stop.clone());
    let spec =
        ExportSpec { out, format, datasets: chain.datasets(), partition_size: partition_size.get().into(), is_shared };
    let end = match stop.run_until_cancelled(Source::connect(source, &Stored::default(), Runtime::real())).await {
        Some(source) => job::export(context, source?, spec).await?,
        None => End::Stopped,
    };
    ended(end, chain.to.is_some())
}
