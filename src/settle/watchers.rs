//! What the watch list says of an address, which may have several rows there.

use std::collections::BTreeMap;

use crate::model::{Address, Derived, Role};
use crate::watch::{AddressFormat, WatchVersion};

/// What the watch list says of one address.
#[derive(Clone, Debug, Default)]
pub struct Watcher {
    /// As its chain spells it.
    pub address: String,
    /// The first version of the list that had it.
    pub since: WatchVersion,
    /// It had never been paid when it was added.
    pub unused: bool,
    pub label: Option<String>,
    pub role: Role,
    /// It was watched once.
    pub removed: bool,
    /// `Some` if its customers are told apart by memo. Only the memos that the block uses need be there.
    pub memos: Option<BTreeMap<Vec<u8>, Option<String>>>,
    pub derived: Option<Derived>,
}

/// By the address's key.
pub type Watchers = BTreeMap<Vec<u8>, Watcher>;

/// `None` unless the address is watched now, or will be once its wallet's window has come that far.
pub fn role(watchers: &Watchers, address: &Address) -> Option<Role> {
    let is_ours = |watcher: &&Watcher| !watcher.removed || watcher.derived.iter().any(|derived| derived.is_ahead);
    watchers.get(&address.key).filter(is_ours).map(|watcher| watcher.role)
}

/// The row of one address, for one chain or for all.
pub struct WatchRow {
    pub key: Vec<u8>,
    pub is_for_one_chain: bool,
    /// As it was added.
    pub address: String,
    pub label: Option<String>,
    pub role: Option<Role>,
    pub has_memos: bool,
    pub removed: bool,
    pub added_version: WatchVersion,
    pub unused: bool,
    pub derived: Option<Derived>,
    pub wallet_label: Option<String>,
}

/// Lays the rows that apply to a chain over one another. The labels of memos are still to be filled in.
pub fn watchers(rows: Vec<WatchRow>, format: &AddressFormat) -> Watchers {
    // One key can be an address on several chains, and only that of the chain it was written for is meant.
    let mut rows: Vec<_> = rows.into_iter().filter_map(|row| Some((format(&row.address).ok()?.text, row))).collect();
    // The last word has a row for this chain alone, and before it one in this chain's own spelling.
    rows.sort_by_key(|(own_spelling, row)| (row.is_for_one_chain, *own_spelling == row.address));
    let mut watchers = Watchers::new();
    // What is said of an address itself, in whichever row, goes before what its wallet says.
    for (address, row) in &rows {
        let (address, since) = (address.clone(), row.added_version);
        let first = Watcher { address, since, removed: true, unused: true, ..Watcher::default() };
        let watcher = watchers.entry(row.key.clone()).or_insert(first);
        if let Some(derived) = &row.derived {
            (watcher.role, watcher.label) = (derived.role(), row.wallet_label.clone());
            watcher.derived = Some(derived.clone());
        }
    }
    for (_, row) in rows {
        let watcher = watchers.entry(row.key).or_default();
        watcher.since = watcher.since.min(row.added_version);
        watcher.unused &= row.unused;
        watcher.role = row.role.unwrap_or(watcher.role);
        if !row.removed {
            watcher.removed = false;
            watcher.label = row.label.or(watcher.label.take());
            watcher.memos = watcher.memos.take().or(row.has_memos.then(BTreeMap::new));
        }
    }
    watchers
}
