//! The commands that keep running: `scan`, `run` and `export`. They only start the engine.

use anyhow::Result;
use futures::{StreamExt, stream};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::args::ExportArgs;
use crate::engine::{Engine, ExportSetup};
use crate::error::bad_input;
use crate::files::{Encoding, Format};
use crate::job::ExportSpec;
use crate::library::{Scan, Settings, run_until};
use crate::model::Moment;
use crate::store::{Location, Store};

/// Ends with the first Ctrl-C or SIGTERM, which asks for a clean stop. The second ends the process, which is as safe.
pub fn interruption() -> Result<impl Future<Output = ()>> {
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
    Ok(stop.cancelled_owned())
}

/// `scan` and `run`, which differ only in where their settings come from. Each SIGHUP has those read again.
pub async fn scan(settings: impl Fn() -> Result<Settings>) -> Result<()> {
    let (stop, mut hangups) = (interruption()?, signal(SignalKind::hangup())?);
    let reloads = stream::poll_fn(|context| hangups.poll_recv(context)).map(|()| settings());
    Ok(Scan::new(&settings()?)?.run_with_reloads(stop, reloads).await?)
}

/// Without a store to share, its backlog is in memory.
pub async fn export(args: ExportArgs) -> Result<()> {
    let ExportArgs { out, format, hex, from_time, to_time, partition_size, chain, store, process } = args;
    let chain = chain.with_secrets()?;
    let has_lists = chain.watch.is_some() || chain.assets.is_some();
    let has_times = chain.stall_after.is_some() || chain.reconcile_every.is_some();
    if has_lists || has_times || chain.seed_coins || process.listen.is_some() {
        return Err(bad_input!(
            "--watch, --assets, --seed-coins, --stall-after, --reconcile-every and --listen belong to scan; \
             an export holds every transfer"
        ));
    }
    if chain.has_wallet_settings() {
        return Err(bad_input!("--gap, --mempool and --notify-at belong to scan; an export holds final blocks"));
    }
    Moment::range(from_time, to_time).map_err(|cause| bad_input!("{cause}"))?;
    if hex && format != Format::Parquet {
        tracing::warn!("--hex does nothing here, since only Parquet has bytes that are not text");
    }
    let (source, shared, rows) = (chain.source()?, store.named()?, chain.rows()?);
    let encoding = Encoding { format, is_hex: hex && format == Format::Parquet };
    let (partition_size, is_shared) = (partition_size.get().into(), shared.is_some());
    let export = ExportSpec { out, encoding, rows, from_time, to_time, partition_size, is_shared };
    let setup = ExportSetup { source, export, worker: process.worker()?, lease_timeout: process.lease_timeout()? };
    let export = async |engine: Engine| {
        let store =
            Store::open(&shared.unwrap_or(Location::Memory), setup.lease_timeout, engine.runtime.clone()).await?;
        engine.export(setup, &store).await
    };
    run_until(interruption()?, export).await
}
