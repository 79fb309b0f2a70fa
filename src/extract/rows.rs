//! Which rows a job takes from each block: of which datasets, of which contracts, and decoded by which ABI.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;

use super::contracts::Contracts;
use crate::abi::{Abi, Decoder, UNDECODED};
use crate::chain::{Body, Family, Select};
use crate::dataset::{Batch, Dataset, TRANSFERS, transfer_rows};
use crate::error::BadInput;
use crate::mention::Setting;
use crate::model::Header;
use crate::pool::Fault;

/// What the user has asked for, before the chain is known.
#[derive(Clone, Default)]
pub struct RowSpec {
    pub datasets: Vec<String>,
    pub contracts: Vec<String>,
    pub abi: Option<Arc<Abi>>,
}

/// The chain whose rows are asked for.
pub struct Offer<'a> {
    pub name: &'a str,
    pub family: &'a dyn Family,
    pub id: &'a str,
    pub datasets: &'a [&'static Dataset],
}

/// Which of a chain's own datasets are kept if none is named.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ByDefault {
    All,
    Nothing,
}

/// By default it takes no rows.
#[derive(Default)]
pub struct Selection {
    /// The chain's own datasets that are kept, in its order.
    own: Vec<&'static Dataset>,
    contracts: Contracts,
    events: Option<Events>,
}

/// The part that comes of an ABI.
struct Events {
    abi: Arc<Abi>,
    decoder: Decoder,
    logs: &'static Dataset,
    /// In the decoder's order.
    kept: Vec<&'static Dataset>,
}

impl Events {
    /// All are kept unless some are named. What does not fit always is, so that no log is dropped without a word.
    fn new(abi: &Arc<Abi>, offer: &Offer, is_named: impl Fn(&Dataset) -> bool) -> Result<Self> {
        let logs = offer.datasets.iter().find(|dataset| dataset.name == "logs");
        let Some((logs, addresses)) = logs.zip(offer.family.abi_addresses()) else {
            return Err(BadInput::NothingToDecode { chain: offer.name.to_owned() }.into());
        };
        let decoder = Decoder::new(abi.clone(), logs, addresses);
        let keeps_all = !decoder.datasets().any(&is_named);
        let kept = decoder.datasets().filter(|dataset| keeps_all || is_named(dataset) || dataset.name == UNDECODED);
        Ok(Self { abi: abi.clone(), kept: kept.collect(), decoder, logs })
    }
}

impl Selection {
    /// It refuses a dataset, a contract or an ABI that the chain cannot have.
    pub fn new(spec: &RowSpec, offer: &Offer, by_default: ByDefault) -> Result<Self> {
        let is_called = |dataset: &Dataset, name: &str| name.trim().eq_ignore_ascii_case(dataset.name);
        let is_named = |dataset: &Dataset| spec.datasets.iter().any(|name| is_called(dataset, name));
        let keeps_all = spec.datasets.is_empty() && by_default == ByDefault::All;
        let selection = Self {
            own: offer.datasets.iter().copied().filter(|dataset| keeps_all || is_named(dataset)).collect(),
            contracts: Contracts::parse(&spec.contracts, offer.family, offer.id)?,
            events: spec.abi.as_ref().map(|abi| Events::new(abi, offer, is_named)).transpose()?,
        };
        let offered = selection.offered(offer.datasets);
        if let Some(name) = spec.datasets.iter().find(|name| !offered.iter().any(|dataset| is_called(dataset, name))) {
            let offered = offered.iter().map(|dataset| dataset.name).collect();
            return Err(BadInput::UnknownDataset { chain: offer.name.to_owned(), name: name.clone(), offered }.into());
        }
        let filters_some = selection.events.is_some() || selection.own.iter().any(|own| Contracts::bear_on(own.name));
        if !spec.contracts.is_empty() && !filters_some {
            tracing::warn!(
                "{} filters only the datasets of logs and transfers, so it does nothing here",
                Setting::Contract
            );
        }
        Ok(selection)
    }

    /// Every row of these datasets of a chain's own.
    #[cfg(test)]
    pub fn whole(own: Vec<&'static Dataset>) -> Self {
        Self { own, ..Self::default() }
    }

    /// In the order of a block's rows.
    pub fn datasets(&self) -> Vec<&'static Dataset> {
        self.own.iter().chain(self.events.iter().flat_map(|events| &events.kept)).copied().collect()
    }

    /// All that could be kept of a chain that has these of its own.
    pub fn offered(&self, own: &[&'static Dataset]) -> Vec<&'static Dataset> {
        own.iter().copied().chain(self.events.iter().flat_map(|events| events.decoder.datasets())).collect()
    }

    /// In order, as events spell them. Empty if all are kept.
    pub fn contracts(&self) -> Vec<String> {
        self.contracts.names.iter().cloned().collect()
    }

    /// Those of the ABI's events, by dataset.
    pub fn declarations(&self) -> BTreeMap<String, String> {
        self.events.as_ref().map(|events| events.abi.declarations()).unwrap_or_default()
    }

    /// One batch for each of its datasets.
    pub(super) fn rows(&self, chain: &str, header: &Header, body: &dyn Body) -> Result<Vec<Batch>, Fault> {
        let rows_of = |dataset: &'static Dataset| {
            let all = match std::ptr::eq(dataset, &TRANSFERS) {
                true => transfer_rows(chain, header, &body.movements(Select::Everything)?.transfers),
                false => body.rows(dataset),
            };
            Ok(self.contracts.keep(all))
        };
        let mut batches = self.own.iter().copied().map(rows_of).collect::<Result<Vec<_>, Fault>>()?;
        if let Some(Events { decoder, logs, kept, .. }) = &self.events {
            let decoded = match batches.iter().find(|batch| std::ptr::eq(batch.dataset, *logs)) {
                Some(logs) => decoder.decode(logs),
                None => decoder.decode(&rows_of(logs)?),
            };
            let is_kept = |batch: &Batch| kept.iter().any(|dataset| std::ptr::eq(*dataset, batch.dataset));
            batches.extend(decoded.into_iter().filter(is_kept));
        }
        Ok(batches)
    }
}
