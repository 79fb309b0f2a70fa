//! A scan's watch and assets files. They are read at start, so an edit after that must not pass in silence.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::runtime::Runtime;
use crate::store::Store;
use crate::watch::{Edition, Entries};

const PACE: Duration = Duration::from_secs(2);
const MOST_NAMED: usize = 3;

/// Adds the watch file's addresses to a chain's list.
pub async fn import(store: &Store, chain: &str, path: &Path, entries: Entries) -> Result<()> {
    let (listed, removed) = (entries.summary(), store.removed(chain).await?);
    let added = store.watch(Some(chain.to_owned()), Arc::new(entries), None).await?;
    store.record_watch_file(chain, std::path::absolute(path)?.to_string_lossy().into_owned()).await?;
    tracing::info!("the watch file lists {listed}, of which {added} are new or changed");
    let revived: Vec<_> =
        removed.difference(&store.removed(chain).await?).map(|(address, _)| address.clone()).collect();
    if !revived.is_empty() {
        tracing::warn!(
            "{} addresses that had been removed are watched again, since {} lists them: {}{}",
            revived.len(),
            path.display(),
            revived[..revived.len().min(MOST_NAMED)].join(", "),
            if revived.len() > MOST_NAMED { ", …" } else { "" }
        );
    }
    Ok(())
}

/// The files to keep an eye on.
pub struct Lists {
    assets: Mutex<Option<Edition>>,
    watch: Option<PathBuf>,
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok().filter(|found| found.is_file())?.modified().ok()
}

impl Lists {
    /// `assets` is that file as it was read.
    pub fn new(assets: Option<Edition>, watch: Option<PathBuf>) -> Self {
        Self { assets: Mutex::new(assets), watch }
    }

    /// The assets file as it was last compared.
    pub fn assets(&self) -> Option<Edition> {
        self.assets.lock().clone()
    }

    /// Runs for as long as there is a file to look at.
    pub async fn notice_edits(&self) {
        futures::join!(self.notice_assets(), self.notice_watch());
    }

    async fn notice_assets(&self) {
        while let Some(before) = self.assets() {
            sleep(PACE).await;
            let was_outdated = before.outdated;
            let now = Runtime::real().blocking(|| before.compared()).await;
            if now.outdated && !was_outdated {
                tracing::warn!(
                    "{} was edited; that takes effect at the next start, and for the past by a rescan",
                    now.path
                );
            }
            *self.assets.lock() = Some(now);
        }
    }

    /// By its time, since it can be too large to read again.
    async fn notice_watch(&self) {
        let Some(path) = &self.watch else { return };
        let mut before = modified(path);
        loop {
            sleep(PACE).await;
            let now = modified(path);
            if std::mem::replace(&mut before, now) != now {
                let path = path.display();
                tracing::warn!(
                    "{path} was edited; its new rows are watched only after `chaintap watch import` or a restart"
                );
            }
        }
    }
}
