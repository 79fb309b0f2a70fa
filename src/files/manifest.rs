//! A folder's manifest, which says what all of its files have in common.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Encoding, Format, ObjectStore};
use crate::dataset::Dataset;
use crate::error::{BadInput, bad_input};
use crate::mention::Setting;
use crate::model::Identity;

const MANIFEST: &str = "_chaintap.json";
/// A folder has the lowest version that can describe it, so that a program of format 1 refuses only what it would spoil.
const PLAIN_VERSION: u32 = 1;
const LATEST_VERSION: u32 = 2;

/// What decides which rows a file has.
pub struct Contents {
    /// All that could be asked for, so that a later run may add any of them.
    pub datasets: Vec<&'static Dataset>,
    pub has_traces: bool,
    pub contracts: Vec<String>,
    /// The declaration of each event, by dataset.
    pub events: BTreeMap<String, String>,
}

/// It is written once and never changed.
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
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    hex: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    contracts: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    events: BTreeMap<String, String>,
    /// The name and the type of each column, by dataset.
    columns: BTreeMap<String, Vec<String>>,
}

fn with_or_without(is_with: bool) -> &'static str {
    if is_with { "with" } else { "without" }
}

impl Manifest {
    /// It has a new id.
    pub fn new(chain: &str, identity: &Identity, encoding: Encoding, contents: Contents) -> Self {
        let Identity { family, id: chain_id, genesis } = identity.clone();
        let Contents { datasets, has_traces, contracts, events } = contents;
        let schema = |dataset: &&Dataset| {
            (dataset.name.to_owned(), dataset.columns.iter().map(|(name, kind)| format!("{name} {kind:?}")).collect())
        };
        let is_plain = !encoding.is_hex && contracts.is_empty() && events.is_empty();
        Self {
            version: if is_plain { PLAIN_VERSION } else { LATEST_VERSION },
            id: format!("{:016x}", fastrand::u64(..)),
            chain: chain.to_owned(),
            family,
            chain_id,
            genesis,
            format: encoding.format,
            traces: has_traces,
            hex: encoding.is_hex,
            contracts,
            events,
            columns: datasets.iter().map(schema).collect(),
        }
    }

    /// The name under which a folder holds its chain, if it holds one.
    pub async fn chain_name(objects: &dyn ObjectStore) -> Result<Option<String>> {
        let manifest = objects.read(MANIFEST).await?.and_then(|bytes| serde_json::from_slice::<Manifest>(&bytes).ok());
        Ok(manifest.map(|manifest| manifest.chain))
    }

    /// Writes it to a new folder, and refuses a folder whose own differs. Returns the folder's id.
    pub async fn claim(&self, objects: &dyn ObjectStore) -> Result<String> {
        if objects.read(MANIFEST).await?.is_none() {
            for dataset in self.columns.keys() {
                if objects.list(dataset).await?.iter().any(|name| !name.starts_with('.'))
                    && objects.read(MANIFEST).await?.is_none()
                {
                    return Err(bad_input!("the folder holds files in {dataset}/ but no {MANIFEST}; use an empty one"));
                }
            }
            let mut draft = objects.draft()?;
            draft.write_all(&serde_json::to_vec_pretty(self)?)?;
            objects.publish(MANIFEST, draft).await?;
        }
        let theirs: Manifest = serde_json::from_slice(&objects.read(MANIFEST).await?.unwrap_or_default())
            .map_err(|error| bad_input!("the folder's {MANIFEST} is damaged or of another version: {error}"))?;
        match theirs.difference(self) {
            Some(difference) => Err(BadInput::FolderDiffers { difference }.into()),
            None => Ok(theirs.id),
        }
    }

    fn identity(&self) -> Identity {
        Identity { family: self.family.clone(), id: self.chain_id.clone(), genesis: self.genesis.clone() }
    }

    /// How a folder with this manifest differs from what `ours` would write.
    fn difference(&self, ours: &Self) -> Option<String> {
        let other_columns =
            ours.columns.iter().find(|(name, c)| self.columns.get(*name).is_some_and(|theirs| theirs != *c));
        Some(if self.version > LATEST_VERSION {
            "was written by a newer chaintap".to_owned()
        } else if !self.identity().may_be(&ours.identity()) {
            format!("holds another chain: {}, while the node serves {}", self.identity(), ours.identity())
        } else if self.chain != ours.chain {
            format!("holds this chain under the name {}", self.chain)
        } else if self.format != ours.format {
            format!("holds {} files", self.format.extension())
        } else if self.traces != ours.traces {
            format!("was written {} traces", with_or_without(self.traces))
        } else if self.hex != ours.hex {
            format!("was written {} {}", with_or_without(self.hex), Setting::Hex)
        } else if self.contracts != ours.contracts {
            format!(
                "was written {} {} {}",
                with_or_without(!self.contracts.is_empty()),
                Setting::Contract,
                self.contracts.join(",")
            )
            .trim_end()
            .to_owned()
        } else if let Some(difference) = self.difference_of_events(ours) {
            difference
        } else {
            format!("holds {} with another schema", other_columns?.0)
        })
    }

    fn difference_of_events(&self, ours: &Self) -> Option<String> {
        if self.events.is_empty() != ours.events.is_empty() {
            return Some(format!("was written {} {}", with_or_without(ours.events.is_empty()), Setting::Abi));
        }
        let only_in = |one: &Self, other: &Self| {
            one.events
                .iter()
                .find(|(name, event)| other.events.get(*name) != Some(event))
                .map(|(_, event)| event.clone())
        };
        let theirs = only_in(self, ours).map(|event| format!("was written with another ABI, which has `{event}`"));
        theirs.or_else(|| Some(format!("was written with another ABI, which lacks `{}`", only_in(ours, self)?)))
    }
}
