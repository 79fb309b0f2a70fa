//! Keeps of a block's logs and transfers only those of some contracts. The block has been verified whole by then.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::chain::Family;
use crate::dataset::{Batch, Cell, Type};
use crate::error::bad_input;

/// The datasets that are filtered, each with the column that names a row's contract.
const FILTERED: [(&str, &str); 3] = [("logs", "address"), ("actions", "account"), ("transfers", "asset")];

/// With none, every row is kept.
#[derive(Default)]
pub struct Contracts {
    /// As events spell them.
    pub names: BTreeSet<String>,
    keys: BTreeSet<Vec<u8>>,
}

/// On Antelope an asset is its contract, a colon and a symbol.
fn contract_of(asset: &str) -> &str {
    asset.split_once(':').map_or(asset, |(contract, _)| contract)
}

impl Contracts {
    /// Takes them in any spelling of the chain with this id.
    pub fn parse(texts: &[String], family: &dyn Family, id: &str) -> Result<Self> {
        let mut contracts = Self::default();
        for (number, text) in (1..).zip(texts) {
            // Any symbol does for a family that asks for one.
            let asset = family.asset(text.trim(), "A");
            let name =
                contract_of(&asset.map_err(|cause| bad_input!("contract {number} is not valid: {cause}"))?).to_owned();
            contracts.keys.extend(family.address(Some(id), &name).map(|address| address.key));
            contracts.names.insert(name);
        }
        Ok(contracts)
    }

    /// Whether the dataset of this name has fewer rows for a filter.
    pub fn bear_on(dataset: &str) -> bool {
        FILTERED.iter().any(|(filtered, _)| *filtered == dataset)
    }

    /// The rows of other datasets all stay.
    pub fn keep(&self, batch: Batch) -> Batch {
        let names_contract = |(column, _): &(&str, Type)| FILTERED.contains(&(batch.dataset.name, column));
        let column = batch.dataset.columns.iter().position(names_contract);
        let Some(column) = column.filter(|_| !self.names.is_empty()) else { return batch };
        batch.only(|row| match (batch.dataset.columns[column].1, batch.columns[column].get(row)) {
            (Type::Id, Cell::Bytes(key)) => self.keys.contains(key),
            (_, Cell::Bytes(text)) => str::from_utf8(text).is_ok_and(|text| self.names.contains(contract_of(text))),
            _ => false,
        })
    }
}
