//! Where a store is.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::postgres;
use crate::error::{BadInput, bad_input};

/// It displays without any secret.
#[derive(Clone)]
pub enum Location {
    Memory,
    File(PathBuf),
    Postgres(String),
}

impl Location {
    /// A path, or a connection string of PostgreSQL.
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_in(Path::new(""), text)
    }

    /// A relative path starts at `folder`.
    pub fn parse_in(folder: &Path, text: &str) -> Result<Self> {
        if postgres::is_connection_string(text) {
            return match folder.join(text).is_file() {
                false => Ok(Self::Postgres(text.to_owned())),
                true => Err(bad_input!(
                    "the store is named as a PostgreSQL server, but an earlier chaintap made a SQLite file of that \
                     name, which holds its events; to go on with that file, rename it and give its path"
                )),
            };
        }
        if text.is_empty() || text == ":memory:" || text.contains("://") || text.contains("password=") {
            return Err(bad_input!("a store is the path of a SQLite file or a postgres:// URL"));
        }
        Ok(Self::File(folder.join(text)))
    }

    /// Whether both are one store, however its path is spelt.
    pub fn is(&self, other: &Self) -> bool {
        let full = |path| std::fs::canonicalize(path).or_else(|_| std::path::absolute(path)).ok();
        match (self, other) {
            (Self::File(ours), Self::File(theirs)) => full(ours) == full(theirs),
            (Self::Postgres(ours), Self::Postgres(theirs)) => ours == theirs,
            _ => false,
        }
    }

    /// For commands that have nothing to do on a new store, where a new one is most likely a mistyped path.
    pub fn existing(self) -> Result<Self> {
        match &self {
            Self::File(path) if !path.exists() => Err(BadInput::NoStore { place: self.to_string() }.into()),
            _ => Ok(self),
        }
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Memory => f.write_str("memory"),
            Self::File(path) => path.display().fmt(f),
            Self::Postgres(text) => write!(f, "postgres://{}", postgres::place_of(text)),
        }
    }
}
