//! The exact match of a block's addresses against the stored watch list.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::sql::{Tx, from_row, list, values};
use crate::model::{Address, Role, Transfer};
use crate::settle::{Watcher, Watchers};
use crate::watch::WatchVersion;
use crate::watch::{AddressFilter, AddressFormat};

const PAGE: u64 = 20_000;

/// Brings a filter up to a version of the list.
pub fn refresh(tx: &mut Tx, chain: &str, filter: &AddressFilter, version: WatchVersion) -> Result<()> {
    let mut after = (WatchVersion(filter.snapshot().version.0 + 1), Vec::<u8>::new(), String::new());
    if after.0 > version {
        return Ok(());
    }
    filter.extend(version, |add| {
        loop {
            let mut page: Vec<(WatchVersion, Vec<u8>, String)> = tx.all(
                "SELECT version, key, chain FROM watch WHERE memo = '' AND (version, key, chain) > ($1, $2, $3) \
                 ORDER BY version, key, chain LIMIT $4",
                &values![after.0, after.1, after.2, PAGE],
            )?;
            page.iter().filter(|(.., scope)| scope.is_empty() || scope == chain).for_each(|(_, key, _)| add(key));
            match page.pop() {
                Some(last) => after = last,
                None => return Ok(()),
            }
        }
    })
}

struct WatchRow {
    key: Vec<u8>,
    chain: String,
    address: String,
    label: Option<String>,
    role: Option<Role>,
    has_memos: bool,
    removed: bool,
}

from_row!(WatchRow: key, chain, address, label, role, has_memos, removed);

/// What the list says of the parties to these transfers, and of some others.
pub fn watchers<'a>(
    tx: &mut Tx,
    chain: &str,
    format: &AddressFormat,
    transfers: &[&'a Transfer],
    others: impl Iterator<Item = &'a Address>,
) -> Result<Watchers> {
    let parties =
        transfers.iter().flat_map(|transfer| transfer.from.iter().chain(&transfer.to).chain(&transfer.signers));
    let keys: BTreeSet<_> = parties.chain(others).map(|address| &address.key).collect();
    let mut watchers = Watchers::new();
    if keys.is_empty() {
        return Ok(watchers);
    }
    let mut rows: Vec<WatchRow> = tx.all(
        "SELECT key, chain, address, label, role, has_memos, removed FROM watch \
         WHERE key = ANY($1) AND memo = '' AND (chain = '' OR chain = $2)",
        &values![list(keys), chain],
    )?;
    // One script is an address on several coins, and only that of the coin it was written for is meant.
    rows.retain(|row| format(&row.address).is_ok());
    // The last word has a row for this chain alone, and before it one in this chain's own spelling.
    rows.sort_by_cached_key(|row| {
        (!row.chain.is_empty(), format(&row.address).is_ok_and(|own| own.text == row.address))
    });
    for row in rows {
        let watcher = watchers.entry(row.key).or_insert(Watcher { removed: row.removed, ..Watcher::default() });
        watcher.role = row.role.unwrap_or(watcher.role);
        if !row.removed {
            (watcher.removed, watcher.label) = (false, row.label.or(watcher.label.take()));
            watcher.memos = watcher.memos.take().or(row.has_memos.then(BTreeMap::new));
        }
    }
    for (key, watcher) in &mut watchers {
        let Some(labels) = &mut watcher.memos else { continue };
        let paid = transfers.iter().filter(|transfer| transfer.to.as_ref().is_some_and(|to| to.key == *key));
        let memos = paid.filter_map(|transfer| std::str::from_utf8(transfer.memo.as_ref()?).ok());
        let memos: BTreeSet<_> = memos.filter(|memo| !memo.is_empty() && !memo.contains('\0')).collect();
        let rows = "SELECT memo, label FROM watch WHERE key = $1 AND (chain = '' OR chain = $2) AND NOT removed";
        let found: Vec<(String, Option<String>)> =
            tx.all(&format!("{rows} AND memo = ANY($3) ORDER BY chain"), &values![key, chain, list(memos)])?;
        labels.extend(found.into_iter().map(|(memo, label)| (memo.into_bytes(), label)));
        // On a chain without memos, the column is only a note beside the label.
        if watcher.label.is_none() && transfers.iter().all(|transfer| transfer.memo.is_none()) {
            let found: Vec<(String, Option<String>)> =
                tx.all(&format!("{rows} AND memo > '' LIMIT 2"), &values![key, chain])?;
            watcher.label = if let [(_, label)] = &found[..] { label.clone() } else { None };
        }
    }
    Ok(watchers)
}
