//! Changes of the watch list.

use std::fmt::{self, Debug, Formatter};
use std::sync::Arc;

use anyhow::Result;

use super::Error;
use crate::config::check_height;
use crate::error::bad_input;
use crate::model::Role;
use crate::store::{Removed, Store};
use crate::watch::{Entries, Gap, Row};

/// An address, an output descriptor or an extended public key, with what is said of it. A text converts into one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    address: String,
    label: String,
    memo: String,
    role: Option<Role>,
    gap: Option<u64>,
}

impl Entry {
    /// It is checked when it is added or removed.
    pub fn new(address: impl Into<String>) -> Self {
        Self { address: address.into(), label: String::new(), memo: String::new(), role: None, gap: None }
    }

    /// Comes with each of its events, such as a customer's number.
    pub fn label(self, label: impl Into<String>) -> Self {
        Self { label: label.into(), ..self }
    }

    /// On Antelope, Tron and Solana: the label is for deposits with this memo.
    pub fn memo(self, memo: impl Into<String>) -> Self {
        Self { memo: memo.into(), ..self }
    }

    /// Without it, an address keeps the role that it has, or is for deposits.
    pub fn role(self, role: Role) -> Self {
        Self { role: Some(role), ..self }
    }

    /// How many unused addresses of a wallet are watched. Without it, as many as before, or 20.
    pub fn gap(self, gap: u64) -> Self {
        Self { gap: Some(gap), ..self }
    }

    fn row(&self) -> Result<Row<'_>> {
        let gap = self.gap.map(Gap::try_from).transpose().map_err(|cause| bad_input!("{cause}"))?;
        Ok(Row { address: &self.address, label: &self.label, memo: &self.memo, role: self.role, gap })
    }
}

impl From<&str> for Entry {
    fn from(address: &str) -> Self {
        Self::new(address)
    }
}

impl From<String> for Entry {
    fn from(address: String) -> Self {
        Self::new(address)
    }
}

/// A store's watch list. Each change is whole or refused, and holds for every block that commits after it, in any worker.
#[derive(Clone)]
#[must_use = "it changes nothing by itself"]
pub struct WatchList {
    store: Store,
    chain: Option<String>,
}

impl WatchList {
    /// For every chain.
    pub(super) fn new(store: Store) -> Self {
        Self { store, chain: None }
    }

    /// The list of one chain alone, which the store must have.
    pub fn of_chain(self, name: impl Into<String>) -> Self {
        Self { chain: Some(name.into()), ..self }
    }

    /// Watches these from now on, and returns how many are new or changed. Hand out an address only after this.
    pub async fn add(&self, entries: impl IntoIterator<Item: Into<Entry>>) -> Result<u64, Error> {
        self.watch(listed(entries), None).await.map_err(Error::new)
    }

    /// The same, and what they received and sent from this block on is reported too.
    pub async fn add_since(&self, block: u64, entries: impl IntoIterator<Item: Into<Entry>>) -> Result<u64, Error> {
        self.watch(listed(entries), Some(block)).await.map_err(Error::new)
    }

    /// Stops watching these, and returns how many were watched. What has been seen of them is still settled.
    pub async fn remove(&self, entries: impl IntoIterator<Item: Into<Entry>>) -> Result<u64, Error> {
        self.unwatch(listed(entries)).await.map_err(Error::new)
    }

    async fn watch(&self, entries: Vec<Entry>, since: Option<u64>) -> Result<u64> {
        check_height(since)?;
        self.store.watch(self.chain.clone(), self.checked(entries).await?, since).await
    }

    async fn unwatch(&self, entries: Vec<Entry>) -> Result<u64> {
        let Removed { removed, warnings } =
            self.store.unwatch(self.chain.clone(), self.checked(entries).await?).await?;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(removed)
    }

    /// A long list takes seconds, which the caller's threads must not wait.
    async fn checked(&self, entries: Vec<Entry>) -> Result<Arc<Entries>> {
        let formats = self.store.formats(self.chain.as_deref()).await?;
        let check = move || Entries::from_list(entries.iter().map(Entry::row).collect::<Result<Vec<_>>>()?, formats);
        crate::runtime::Runtime::real().compute(check).await.map(Arc::new)
    }
}

fn listed(entries: impl IntoIterator<Item: Into<Entry>>) -> Vec<Entry> {
    entries.into_iter().map(Into::into).collect()
}

impl Debug for WatchList {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.debug_struct("WatchList").field("chain", &self.chain).finish_non_exhaustive()
    }
}
