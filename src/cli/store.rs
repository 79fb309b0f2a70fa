//! `chaintap store`.

use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish};

use super::args::StoreCommand;
use super::operate::existing;
use super::say;
use crate::config::StoreChoice;
use crate::store::{Copied, CopyProgress, Location, Pruned, Scans, Store};
use crate::terminal;

const LOG_PACE: Duration = Duration::from_secs(2);

/// Both show their progress.
pub async fn store(store: StoreChoice, command: StoreCommand) -> Result<()> {
    match command {
        StoreCommand::Copy { to, live } => {
            let scans = if live { Scans::MayRun } else { Scans::MustHaveStopped };
            copy(store.for_operating()?.existing()?, Location::parse(&to)?, scans).await
        }
        StoreCommand::Prune { before } => prune(existing(&store).await?, before).await,
    }
}

async fn copy(from: Location, to: Location, scans: Scans) -> Result<()> {
    let mut progress = Progress::new("copy");
    let show = move |CopyProgress { step, table, done, total }: CopyProgress| {
        progress.show(&format!("{step} {table}"), done, total);
    };
    let Copied { events, rows, left_out } = Store::copy(&from, &to, scans, show).await?;
    if !left_out.is_empty() {
        tracing::warn!("these tables are not chaintap's, and were left out: {}", left_out.join(", "));
    }
    Ok(say!("copied {events} events from {from} to {to}; all {rows} rows of the store were compared, and are equal")?)
}

async fn prune(store: Store, before: u64) -> Result<()> {
    let mut progress = Progress::new("prune");
    let pruning = store.prune(before, move |done, total| progress.show("dropping events", done, total));
    let Pruned { dropped, first_seq, held_by } = pruning.await?;
    if let Some(relay) = held_by {
        tracing::warn!("relay {relay} has not delivered event {first_seq}, so that and the later ones stay");
    }
    if dropped > 0
        && let Err(error) = store.compact_if_idle().await
    {
        tracing::warn!("the file keeps its size, and new events will fill the room: {error:#}");
    }
    Ok(say!("dropped {dropped} events; the log starts at {first_seq}")?)
}

/// A bar on a terminal, and else a line in the log now and then.
struct Progress {
    bar: Option<ProgressBar>,
    logged_at: Option<Instant>,
}

impl Progress {
    fn new(name: &str) -> Self {
        Self { bar: terminal::progress_bar(name).map(|bar| bar.with_finish(ProgressFinish::AndClear)), logged_at: None }
    }

    fn show(&mut self, doing: &str, done: u64, total: u64) {
        let text = format!("{doing}, {}% done", 100 * done / total.max(1));
        if let Some(bar) = &self.bar {
            bar.set_length(total);
            bar.set_position(done);
            bar.set_message(text);
        } else if self.logged_at.is_none_or(|then| then.elapsed() >= LOG_PACE) {
            self.logged_at = Some(Instant::now());
            tracing::info!("{text}");
        }
    }
}
