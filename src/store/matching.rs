//! The exact match of a block's addresses against the stored watch list.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;

use super::Store;
use super::sql::{Tx, from_row, list, values};
use crate::model::{Address, Derived, Memo, Transfer};
use crate::settle::{self, WatchRow, Watcher, Watchers};
use crate::watch::WatchVersion;
use crate::watch::{AddressFilter, AddressFormat};

const PAGE: u64 = 20_000;

const VERSION: &str = "SELECT value FROM counters WHERE name = 'watch'";

/// That of the list as it is now.
pub fn version(tx: &mut Tx) -> Result<WatchVersion> {
    tx.one(VERSION, &[])
}

/// The same, and no change of the list commits before this transaction has ended.
pub fn hold_version(tx: &mut Tx) -> Result<WatchVersion> {
    tx.one(&format!("{VERSION} {}", tx.syntax().for_key_share), &[])
}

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

from_row!(Derived: derivation, is_ahead, is_change, wallet_role, since);

from_row!(WatchRow: key, is_for_one_chain, address, label, role, has_memos, removed, added_version, unused,
    wallet_label, derived);

/// What the list says of the addresses with these keys. The labels of memos are left out.
pub fn rows_of(tx: &mut Tx, chain: &str, format: &AddressFormat, keys: BTreeSet<&Vec<u8>>) -> Result<Watchers> {
    if keys.is_empty() {
        return Ok(Watchers::new());
    }
    let any = tx.syntax().any;
    let statement = format!(
        "SELECT key, w.chain <> '', address, w.label, w.role, has_memos, w.removed, added_version, w.unused, b.label, \
         derivation, position >= watched AND NOT b.removed, is_change, COALESCE(b.role, 'deposit'), COALESCE(since, 0) \
         FROM watch w LEFT JOIN branches b ON b.id = w.branch AND b.chain = w.chain \
         WHERE key = {any}($1) AND memo = '' AND (w.chain = '' OR w.chain = $2)"
    );
    Ok(settle::watchers(tx.all(&statement, &values![list(keys), chain])?, format))
}

/// What the list says of the parties to these transfers, and of some others.
pub fn watchers<'a>(
    tx: &mut Tx,
    chain: &str,
    format: &AddressFormat,
    transfers: &[&'a Transfer],
    others: impl Iterator<Item = &'a Address>,
) -> Result<Watchers> {
    let parties = transfers.iter().flat_map(|transfer| transfer.parties());
    let mut watchers = rows_of(tx, chain, format, parties.chain(others).map(|address| &address.key).collect())?;
    for (key, watcher) in &mut watchers {
        load_memos(tx, chain, key, watcher, transfers)?;
    }
    Ok(watchers)
}

/// Fills in the labels of the memos with which these transfers pay an address, if it has any.
fn load_memos(tx: &mut Tx, chain: &str, key: &Vec<u8>, watcher: &mut Watcher, transfers: &[&Transfer]) -> Result<()> {
    const ROWS: &str = "SELECT memo, label FROM watch WHERE key = $1 AND (chain = '' OR chain = $2) AND NOT removed";
    let Some(labels) = &mut watcher.memos else { return Ok(()) };
    let paid = transfers.iter().filter(|transfer| transfer.to.as_ref().is_some_and(|to| to.key == *key));
    let memos = paid.filter_map(|transfer| std::str::from_utf8(transfer.memo.bytes()?).ok());
    let memos: BTreeSet<_> = memos.filter(|memo| !memo.is_empty() && !memo.contains('\0')).collect();
    let statement = format!("{ROWS} AND memo = {}($3) ORDER BY chain", tx.syntax().any);
    let found: Vec<(String, Option<String>)> = tx.all(&statement, &values![key, chain, list(memos)])?;
    labels.extend(found.into_iter().map(|(memo, label)| (memo.into_bytes(), label)));
    // On a chain without memos, the column is only a note beside the label.
    if watcher.label.is_none() && transfers.iter().all(|transfer| transfer.memo == Memo::Unsupported) {
        let found: Vec<(String, Option<String>)> =
            tx.all(&format!("{ROWS} AND memo > '' LIMIT 2"), &values![key, chain])?;
        watcher.label = if let [(_, label)] = &found[..] { label.clone() } else { None };
    }
    Ok(())
}

impl Store {
    /// Brings a scan's filter up to date, which saves matching its blocks again when they commit.
    pub async fn refresh(&self, chain: &str, filter: &Arc<AddressFilter>) -> Result<()> {
        let (chain, filter) = (chain.to_owned(), filter.clone());
        self.read(move |tx| {
            let version = version(tx)?;
            refresh(tx, &chain, &filter, version)
        })
        .await
    }
}
