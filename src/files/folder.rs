//! A folder on a disk.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use async_trait::async_trait;
use tempfile::NamedTempFile;

use super::ObjectStore;
use crate::error::{BadInput, bad_input};
use crate::runtime::Runtime;

/// Drafts are hidden and have no format's extension, so no reader's pattern finds them.
const DRAFT_PREFIX: &str = ".draft-";
const LOCK_POLL: std::time::Duration = std::time::Duration::from_millis(20);

/// Holds a lock on its folder for as long as it lives. A file is synced before it gets its name.
pub struct Folder {
    root: PathBuf,
    runtime: Runtime,
    _lock: File,
}

impl Folder {
    /// Creates the folder if need be. It fails if another export writes there, unless both are shared.
    pub fn open(root: PathBuf, is_shared: bool, runtime: Runtime) -> Result<Self> {
        let unusable = |error| bad_input!("cannot use the folder {}: {error}", root.display());
        fs::create_dir_all(&root).map_err(unusable)?;
        let lock = File::open(&root).map_err(unusable)?;
        let is_alone = !is_taken(lock.try_lock());
        if is_alone && !is_shared {
            remove_drafts(&root).map_err(unusable)?;
        }
        let may_write = if is_shared { share_lock(&lock) } else { is_alone };
        if !may_write {
            return Err(BadInput::FolderInUse { folder: root }.into());
        }
        Ok(Self { root, runtime, _lock: lock })
    }
}

/// Some network file systems have no locks, which is no refusal. A published file is still never replaced.
fn is_taken(outcome: Result<(), TryLockError>) -> bool {
    matches!(outcome, Err(TryLockError::WouldBlock))
}

/// Tries for a while, since a worker that starts at the same time holds the whole lock for a moment.
fn share_lock(lock: &File) -> bool {
    for _ in 0..20 {
        if !is_taken(lock.try_lock_shared()) {
            return true;
        }
        std::thread::sleep(LOCK_POLL);
    }
    false
}

/// Clears what a killed export left. Nobody else may be writing.
fn remove_drafts(root: &Path) -> std::io::Result<()> {
    for entry in fs::read_dir(root)?.flatten() {
        if entry.file_name().to_string_lossy().starts_with(DRAFT_PREFIX) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

fn unless_absent<T>(outcome: std::io::Result<T>) -> std::io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

#[async_trait]
impl ObjectStore for Folder {
    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let entries = unless_absent(fs::read_dir(self.root.join(folder)))?.into_iter().flatten();
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    async fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(unless_absent(fs::read(self.root.join(name)))?)
    }

    fn draft(&self) -> Result<NamedTempFile> {
        let readable = fs::Permissions::from_mode(0o666);
        let draft = tempfile::Builder::new().prefix(DRAFT_PREFIX).permissions(readable).tempfile_in(&self.root);
        draft.with_context(|| format!("cannot write in {}", self.root.display()))
    }

    /// This has the disk start on it, so that the sync at its end finds little left to do.
    #[cfg(target_os = "linux")]
    fn grown(&self, draft: &NamedTempFile) {
        let _ = rustix::fs::fadvise(draft, 0, None, rustix::fs::Advice::DontNeed);
    }

    async fn publish(&self, name: &str, draft: NamedTempFile) -> Result<()> {
        let path = self.root.join(name);
        let publish = move || {
            let folder = path.parent().expect("a file lies in a folder");
            fs::create_dir_all(folder)?;
            draft.as_file().sync_all()?;
            match draft.persist_noclobber(&path) {
                Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
                _ => File::open(folder)?.sync_all(),
            }
        };
        self.runtime.blocking(publish).await.with_context(|| format!("cannot write {name} in {}", self.root.display()))
    }

    async fn probe(&self) -> Result<String> {
        self.draft().map(|_| "a file can be written".to_owned())
    }
}
