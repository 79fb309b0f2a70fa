//! What a folder holds: `<dataset>/<first>-<last>.<format>`.

use std::sync::Arc;

use anyhow::Result;
use rangemap::RangeInclusiveSet;

use super::{Encoding, Format, ObjectStore};
use crate::dataset::Dataset;
use crate::model::{Height, Heights};

/// The blocks for which one dataset has files.
struct Held {
    dataset: &'static Dataset,
    heights: RangeInclusiveSet<Height>,
}

/// A file that is still to be written.
pub(super) struct MissingFile {
    /// Its dataset's position in a block's rows.
    pub index: usize,
    pub dataset: &'static Dataset,
    pub heights: Heights,
}

/// An object store, and which blocks it held when it was listed. Later files are not seen.
pub struct Archive {
    pub(super) objects: Arc<dyn ObjectStore>,
    pub(super) encoding: Encoding,
    held: Vec<Held>,
}

fn heights_of(name: &str, format: Format) -> Option<Heights> {
    let (first, last) = name.strip_suffix(format.extension())?.strip_suffix('.')?.split_once('-')?;
    Some(first.parse().ok()?..=last.parse().ok()?).filter(|heights| !heights.is_empty() && *heights.end() < u64::MAX)
}

impl Archive {
    /// `datasets` must be in the order of a block's rows. Files with other names than an export's are ignored.
    pub async fn list(
        objects: Arc<dyn ObjectStore>,
        encoding: Encoding,
        datasets: &[&'static Dataset],
    ) -> Result<Self> {
        let mut held = Vec::new();
        for dataset in datasets {
            let names = objects.list(dataset.name).await?;
            let heights = names.iter().filter_map(|name| heights_of(name, encoding.format)).collect();
            held.push(Held { dataset, heights });
        }
        Ok(Self { objects, encoding, held })
    }

    /// How many it is to hold. There is at least one.
    pub fn datasets(&self) -> usize {
        self.held.len()
    }

    /// One file for each gap that a dataset has within the partition.
    pub(super) fn missing_files(&self, partition: &Heights) -> Vec<MissingFile> {
        let mut missing = Vec::new();
        for (index, Held { dataset, heights }) in self.held.iter().enumerate() {
            missing.extend(heights.gaps(partition).map(|gap| MissingFile { index, dataset, heights: gap }));
        }
        missing
    }

    /// The first block from `from` on that some dataset lacks.
    pub fn first_lacking(&self, from: Height) -> Height {
        let first_gap = |held: &Held| held.heights.get(&from).map_or(from, |heights| heights.end() + 1);
        self.held.iter().map(first_gap).min().unwrap_or(from)
    }

    /// The heights are padded, so that names sort in the order of the chain.
    pub(super) fn name(&self, dataset: &Dataset, heights: &Heights) -> String {
        let extension = self.encoding.format.extension();
        format!("{}/{:010}-{:010}.{extension}", dataset.name, heights.start(), heights.end())
    }
}
