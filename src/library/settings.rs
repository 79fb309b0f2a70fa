//! The settings of a scan.

use std::fmt::{self, Debug, Formatter};
use std::path::Path;

use super::Error;
use crate::config::Config;
use crate::store::Location;

/// The store, the chains and the relays of a [`Scan`](crate::Scan), with the keys that the config file has.
#[derive(Clone)]
pub struct Settings {
    pub(super) config: Config,
    pub(super) location: Location,
}

impl Settings {
    /// Reads a config file as `chaintap run` does. Its paths are taken from its folder.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::of(Config::from_file(path.as_ref()))
    }

    /// Reads the text of one. `${NAME}` is replaced from the environment here too.
    ///
    /// ```
    /// let settings = chaintap::Settings::from_toml(
    ///     r#"
    ///     store = "deposits.db"
    ///     [[chain]]
    ///     rpc = "http://127.0.0.1:8545"
    ///     confirmations = 12
    ///     "#,
    /// )?;
    /// # Ok::<(), chaintap::Error>(())
    /// ```
    pub fn from_toml(text: &str) -> Result<Self, Error> {
        Self::of(Config::from_toml(text))
    }

    fn of(config: anyhow::Result<Config>) -> Result<Self, Error> {
        let config = config.map_err(Error::new)?;
        let location = config.location().map_err(Error::new)?;
        Ok(Self::new(config, location))
    }

    /// The command line may name another store than the file does.
    pub(crate) fn new(config: Config, location: Location) -> Self {
        Self { config, location }
    }
}

/// It leaves out the URLs, which may hold keys.
impl Debug for Settings {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").field("store", &self.location.to_string()).finish_non_exhaustive()
    }
}
