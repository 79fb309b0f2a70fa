//! A scan's watch and assets files. They are read at start and at a reload, so no other edit may pass in silence.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::{Context, ScanSpec, Source};
use crate::chain::formats;
use crate::model::Identity;
use crate::runtime::Runtime;
use crate::watch::{AddressFilter, Edition, Entries};

const PACE: Duration = Duration::from_secs(2);
const MOST_NAMED: usize = 3;

/// One that has been read, and is good.
pub struct WatchFile {
    path: PathBuf,
    modified: Option<SystemTime>,
    pub(super) entries: Entries,
}

/// What one chain of a process watches. It outlives a scan that a reload replaces, which saves loading it again.
pub struct Lists {
    pub chain: String,
    identity: Identity,
    pub(super) filter: Arc<AddressFilter>,
    assets: Mutex<Option<Edition>>,
    /// The time of the watch file that has been imported, or warned of.
    watch_modified: Mutex<Option<SystemTime>>,
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok().filter(|found| found.is_file())?.modified().ok()
}

impl Lists {
    /// With nothing in them yet.
    pub fn new(source: &Source) -> Arc<Self> {
        let (filter, assets, watch_modified) = Default::default();
        let (chain, identity) = (source.name.clone(), source.heads.identity.clone());
        Arc::new(Self { chain, identity, filter, assets, watch_modified })
    }

    /// `None` if the scan has none. It changes nothing.
    pub async fn read_watch_file(&self, spec: &ScanSpec) -> Result<Option<WatchFile>> {
        let Some(path) = spec.watch.clone() else { return Ok(None) };
        let (formats, gap) = (formats(std::slice::from_ref(&self.identity)), spec.gap);
        let read = move || {
            let modified = modified(&path);
            Ok(Some(WatchFile { entries: Entries::from_file(&path, formats, None, gap)?, path, modified }))
        };
        Runtime::real().blocking(read).await
    }

    /// Adds the file's addresses to the chain's list.
    pub async fn import(&self, Context { store, .. }: &Context, file: WatchFile) -> Result<()> {
        let (chain, WatchFile { path, modified, entries }) = (&self.chain, file);
        *self.watch_modified.lock() = modified;
        let (listed, removed) = (entries.summary(), store.removed(chain).await?);
        let added = store.watch(Some(chain.to_owned()), Arc::new(entries), None).await?;
        store.record_watch_file(chain, std::path::absolute(&path)?.to_string_lossy().into_owned()).await?;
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

    /// The assets file as it was last compared.
    pub(super) fn assets(&self) -> Option<Edition> {
        self.assets.lock().clone()
    }

    /// Runs for as long as there is a file to look at. `assets` is that file as it was read.
    pub(super) async fn notice_edits(&self, assets: Option<Edition>, watch: Option<&Path>) {
        *self.assets.lock() = assets;
        futures::join!(self.notice_assets(), self.notice_watch(watch));
    }

    async fn notice_assets(&self) {
        while let Some(before) = self.assets() {
            sleep(PACE).await;
            let was_outdated = before.outdated;
            let now = Runtime::real().blocking(|| before.compared()).await;
            if now.outdated && !was_outdated {
                tracing::warn!("{} was edited; that takes effect at SIGHUP or the next start", now.path);
            }
            *self.assets.lock() = Some(now);
        }
    }

    /// By its time, since it can be too large to read again.
    async fn notice_watch(&self, path: Option<&Path>) {
        let Some(path) = path else { return };
        loop {
            sleep(PACE).await;
            let now = modified(path);
            if std::mem::replace(&mut *self.watch_modified.lock(), now) != now {
                let path = path.display();
                tracing::warn!(
                    "{path} was edited; its new rows are watched only after SIGHUP or `chaintap watch import`"
                );
            }
        }
    }
}
