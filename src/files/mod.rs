//! Datasets as files, which are their own record of progress: a file appears whole or not at all, and never changes.

mod bucket;
mod folder;
mod layout;
mod manifest;
mod parquet;
mod partition;
mod text;

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

pub use self::layout::Archive;
pub use self::manifest::{Contents, Manifest};
pub use self::partition::Partition;
use crate::dataset::Batch;
use crate::error::BadInput;
use crate::runtime::Runtime;

/// How rows are encoded. A folder keeps to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    Parquet,
    Jsonl,
    Csv,
}

impl Format {
    /// Without the dot.
    pub fn extension(self) -> &'static str {
        self.into()
    }
}

/// How a folder's files are written.
#[derive(Clone, Copy)]
pub struct Encoding {
    pub format: Format,
    /// Parquet has hashes, addresses and other bytes as text, as the other formats always do.
    pub is_hex: bool,
}

impl Encoding {
    fn encoder(self, dataset: &'static crate::dataset::Dataset, file: std::fs::File) -> Result<Box<dyn Encoder>> {
        Ok(match self.format {
            Format::Parquet => Box::new(parquet::Parquet::new(dataset, file, self.is_hex)?),
            Format::Jsonl => Box::new(text::JsonLines::new(file)),
            Format::Csv => Box::new(text::Csv::new(dataset, file)?),
        })
    }
}

/// Writes one dataset's rows to one file, in the order given.
trait Encoder: Send {
    /// Writes one group of rows.
    fn write(&mut self, batches: &[&Batch]) -> Result<()>;

    /// The file is whole only after this.
    fn finish(self: Box<Self>) -> Result<()>;
}

/// A bucket failed in a way that may pass.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(String);

/// A folder or a bucket. Names are relative, with `/` between their parts.
#[async_trait]
pub trait ObjectStore: Send + Sync {
    /// The names of the files directly in a folder.
    async fn list(&self, folder: &str) -> Result<Vec<String>>;

    /// `None` if there is no such file.
    async fn read(&self, name: &str) -> Result<Option<Vec<u8>>>;

    /// A file that no reader sees, and that is removed when it is dropped.
    fn draft(&self) -> Result<NamedTempFile>;

    /// Is told that a draft has grown. It must not wait.
    fn grown(&self, _draft: &NamedTempFile) {}

    /// Makes a draft appear under a name, unless that is taken.
    async fn publish(&self, name: &str, draft: NamedTempFile) -> Result<()>;

    /// Tries to write without leaving anything behind, and says what it found.
    async fn probe(&self) -> Result<String>;
}

/// A bucket for `s3://…`, and a folder for a path. `is_shared` says that other workers may write there at the same
/// time.
pub fn object_store(out: &str, is_shared: bool, runtime: Runtime) -> Result<Arc<dyn ObjectStore>> {
    Ok(match out.split_once("://") {
        Some(("s3", place)) => Arc::new(bucket::Bucket::new(place)?),
        Some(_) => return Err(BadInput::UnknownDestination.into()),
        None => Arc::new(folder::Folder::open(out.into(), is_shared, runtime)?),
    })
}
