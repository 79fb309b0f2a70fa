//! A scan's watch and assets files. They are read at start and at a reload, so no other edit may pass in silence.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::{Context, ScanSpec, Source};
use crate::chain::formats;
use crate::model::Identity;
use crate::runtime::Runtime;
use crate::watch::{AddressFilter, Edition, Entries, Gap};

const PACE: Duration = Duration::from_secs(2);
const MOST_NAMED: usize = 3;

/// One that has been read, and is good.
pub struct WatchFile {
    path: PathBuf,
    reading: Reading,
    pub(super) entries: Entries,
}

/// Two readings of a watch file that are equal give the same entries.
#[derive(Clone, Copy, PartialEq)]
struct Reading {
    stamp: Option<Stamp>,
    gap: Option<Gap>,
}

/// It changes whenever a file does, which can be too large to read for that.
#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    inode: u64,
    bytes: u64,
    changed: (i64, i64),
}

impl Stamp {
    /// `None` for what is missing, or is no file, as a pipe.
    fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok().filter(|found| found.is_file())?;
        Some(Self { inode: file.ino(), bytes: file.len(), changed: (file.ctime(), file.ctime_nsec()) })
    }
}

/// What one chain of a process watches. It outlives a scan that a reload replaces, which saves loading it again.
pub struct Lists {
    pub chain: String,
    identity: Identity,
    pub(super) filter: Arc<AddressFilter>,
    assets: Mutex<Option<Edition>>,
    imported: Mutex<Option<Reading>>,
}

impl Lists {
    /// With nothing in them yet.
    pub fn new(source: &Source) -> Arc<Self> {
        let (filter, assets, imported) = Default::default();
        let (chain, identity) = (source.name.clone(), source.heads.identity.clone());
        Arc::new(Self { chain, identity, filter, assets, imported })
    }

    /// `None` if the scan has none, or it is as it was imported: to import it again would undo what was changed through
    /// the API since, and hold up every commit on SQLite for as long as it takes.
    pub async fn read_watch_file(&self, spec: &ScanSpec) -> Result<Option<WatchFile>> {
        let Some(path) = spec.watch.clone() else { return Ok(None) };
        let reading = Reading { stamp: Stamp::of(&path), gap: spec.gap };
        if *self.imported.lock() == Some(reading) {
            return Ok(None);
        }
        let formats = formats(std::slice::from_ref(&self.identity));
        let read =
            move || Ok(WatchFile { entries: Entries::from_file(&path, formats, None, reading.gap)?, path, reading });
        Runtime::real().blocking(read).await.map(Some)
    }

    /// Adds the file's addresses to the chain's list.
    pub async fn import(&self, Context { store, .. }: &Context, file: WatchFile) -> Result<()> {
        let (chain, WatchFile { path, reading, entries }) = (&self.chain, file);
        let (listed, removed) = (entries.summary(), store.removed(chain).await?);
        let added = store.watch(Some(chain.to_owned()), Arc::new(entries), None).await?;
        store.record_watch_file(chain, std::path::absolute(&path)?.to_string_lossy().into_owned()).await?;
        *self.imported.lock() = Some(reading);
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

    async fn notice_watch(&self, path: Option<&Path>) {
        let Some(path) = path else { return };
        let imported = || self.imported.lock().and_then(|reading| reading.stamp);
        let mut before = imported();
        loop {
            sleep(PACE).await;
            let now = Stamp::of(path);
            if std::mem::replace(&mut before, now) != now && now != imported() {
                let path = path.display();
                tracing::warn!(
                    "{path} was edited; its new rows are watched only after SIGHUP or `chaintap watch import`"
                );
            }
        }
    }
}
