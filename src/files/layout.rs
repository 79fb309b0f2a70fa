//! What a folder holds: `<dataset>/<first>-<last>.<format>`, and a manifest that says of which chain.

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use rangemap::RangeInclusiveSet;
use serde::{Deserialize, Serialize};

use super::{Format, ObjectStore, Schemas};
use crate::dataset::Dataset;
use crate::error::{BadInput, bad_input};
use crate::model::{Height, Heights, Identity};

const MANIFEST: &str = "_chaintap.json";
const LAYOUT_VERSION: u32 = 1;

/// What every file in a folder has in common. It is written once and never changed.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    version: u32,
    /// Workers know by it that they write to one place, however each spells the path.
    id: String,
    chain: String,
    family: String,
    chain_id: String,
    genesis: Option<String>,
    format: Format,
    /// Traces add transfers, so files with them and without must not mix.
    traces: bool,
    columns: Schemas,
}

impl Manifest {
    /// `datasets` are all that the chain has, so that a later run may add any of them.
    pub fn new(chain: &str, identity: &Identity, format: Format, traces: bool, datasets: &[&Dataset]) -> Self {
        let Identity { family, id: chain_id, genesis } = identity.clone();
        let schema = |dataset: &&Dataset| {
            (dataset.name.to_owned(), dataset.columns.iter().map(|(name, kind)| format!("{name} {kind:?}")).collect())
        };
        let columns = datasets.iter().map(schema).collect();
        Self {
            version: LAYOUT_VERSION,
            id: format!("{:016x}", fastrand::u64(..)),
            chain: chain.to_owned(),
            family,
            chain_id,
            genesis,
            format,
            traces,
            columns,
        }
    }

    fn identity(&self) -> Identity {
        Identity { family: self.family.clone(), id: self.chain_id.clone(), genesis: self.genesis.clone() }
    }

    /// How a folder with this manifest differs from what `ours` would write.
    fn difference(&self, ours: &Self) -> Option<String> {
        let other_columns =
            ours.columns.iter().find(|(name, c)| self.columns.get(*name).is_some_and(|theirs| theirs != *c));
        Some(if self.version > ours.version {
            "was written by a newer chaintap".to_owned()
        } else if !self.identity().may_be(&ours.identity()) {
            format!("holds another chain: {}, while the node serves {}", self.identity(), ours.identity())
        } else if self.chain != ours.chain {
            format!("holds this chain under the name {}", self.chain)
        } else if self.format != ours.format {
            format!("holds {} files", self.format.extension())
        } else if self.traces != ours.traces {
            format!("was written {} traces", if self.traces { "with" } else { "without" })
        } else {
            format!("holds {} with another schema", other_columns?.0)
        })
    }
}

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
    pub(super) format: Format,
    held: Vec<Held>,
}

fn heights_of(name: &str, format: Format) -> Option<Heights> {
    let (first, last) = name.strip_suffix(format.extension())?.strip_suffix('.')?.split_once('-')?;
    Some(first.parse().ok()?..=last.parse().ok()?).filter(|heights| !heights.is_empty() && *heights.end() < u64::MAX)
}

impl Archive {
    /// The name under which a folder holds its chain, if it holds one.
    pub async fn chain_name(objects: &dyn ObjectStore) -> Result<Option<String>> {
        let manifest = objects.read(MANIFEST).await?.and_then(|bytes| serde_json::from_slice::<Manifest>(&bytes).ok());
        Ok(manifest.map(|manifest| manifest.chain))
    }

    /// Writes the manifest of a new folder, and refuses a folder of another chain or schema. Returns its id.
    pub async fn claim(objects: &dyn ObjectStore, ours: &Manifest) -> Result<String> {
        if objects.read(MANIFEST).await?.is_none() {
            for dataset in ours.columns.keys() {
                if objects.list(dataset).await?.iter().any(|name| !name.starts_with('.'))
                    && objects.read(MANIFEST).await?.is_none()
                {
                    return Err(bad_input!("the folder holds files in {dataset}/ but no {MANIFEST}; use an empty one"));
                }
            }
            let mut draft = objects.draft()?;
            draft.write_all(&serde_json::to_vec_pretty(ours)?)?;
            objects.publish(MANIFEST, draft).await?;
        }
        let theirs: Manifest = serde_json::from_slice(&objects.read(MANIFEST).await?.unwrap_or_default())
            .map_err(|error| bad_input!("the folder's {MANIFEST} is damaged or of another version: {error}"))?;
        match theirs.difference(ours) {
            Some(difference) => Err(BadInput::FolderDiffers { difference }.into()),
            None => Ok(theirs.id),
        }
    }

    /// `datasets` must be in the order of a block's rows. Files with other names than an export's are ignored.
    pub async fn list(objects: Arc<dyn ObjectStore>, format: Format, datasets: &[&'static Dataset]) -> Result<Self> {
        let mut held = Vec::new();
        for dataset in datasets {
            let names = objects.list(dataset.name).await?;
            let heights = names.iter().filter_map(|name| heights_of(name, format)).collect();
            held.push(Held { dataset, heights });
        }
        Ok(Self { objects, format, held })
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
        format!("{}/{:010}-{:010}.{}", dataset.name, heights.start(), heights.end(), self.format.extension())
    }
}
