//! Which store a command means: that of `--store`, of `--config`, of the environment, or of this folder.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;

use super::file;
use crate::secret;
use crate::store::Location;

const STORE_VARIABLE: &str = "CHAINTAP_STORE";
const DEFAULT_STORE: &str = "chaintap.db";
pub const DEFAULT_CONFIG: &str = "chaintap.toml";

#[derive(Clone, Default, Args)]
pub struct StoreChoice {
    /// A SQLite file or a postgres:// URL [default: CHAINTAP_STORE, or chaintap.db]
    #[arg(long, global = true)]
    pub store: Option<String>,

    /// Use the store that `run` uses with this file
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl StoreChoice {
    /// The store that the flags name, if they do.
    pub fn named(&self) -> Result<Option<Location>> {
        match (&self.store, &self.config) {
            (Some(store), _) => Location::parse(store).map(Some),
            (None, Some(path)) => or_default(file::store_of(path)?.as_deref()).map(Some),
            (None, None) => Ok(None),
        }
    }

    /// For a scan by flags. It never takes a config file's store unasked, where its blocks would become live events.
    pub fn for_scan(&self) -> Result<Location> {
        if let Some(named) = self.named()? {
            return Ok(named);
        }
        let default = or_default(None)?;
        // A file that is not used is no reason to fail.
        if let Some(other) = configured_here().ok().flatten().filter(|other| !other.is(&default)) {
            tracing::warn!(
                "using the store {default}, but {DEFAULT_CONFIG} has {other}; for that pass --config {DEFAULT_CONFIG}"
            );
        }
        Ok(default)
    }

    /// For a command that looks at or steers a scan. Where nothing else is there, the folder's config file is meant.
    pub fn for_operating(&self) -> Result<Location> {
        let has_default = secret::variable(STORE_VARIABLE)?.is_some() || Path::new(DEFAULT_STORE).exists();
        if self.store.is_none()
            && self.config.is_none()
            && !has_default
            && let Some(configured) = configured_here()?
        {
            return Ok(configured);
        }
        self.for_scan()
    }
}

/// The store that `chaintap run` would use in this folder, if its config file names one.
fn configured_here() -> Result<Option<Location>> {
    let path = Path::new(DEFAULT_CONFIG);
    let store = if path.exists() { file::store_of(path)? } else { None };
    store.as_deref().map(Location::parse).transpose()
}

/// The store that is named, or else that of the environment, or else the default file.
pub(super) fn or_default(store: Option<&str>) -> Result<Location> {
    match store {
        Some(named) => Location::parse(named),
        None => Location::parse(secret::variable(STORE_VARIABLE)?.as_deref().unwrap_or(DEFAULT_STORE)),
    }
}
