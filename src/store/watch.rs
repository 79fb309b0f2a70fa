//! Changing and listing the watch list.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use utoipa::ToSchema;

use super::sql::{Tx, from_row, list, values};
use super::wallets::{self, Change, Since};
use super::{Store, history, jobs};
use crate::backlog::operator::pick_chain;
use crate::chain::{self, address_format, portable_formats};
use crate::error::{BadInput, bad_input};
use crate::model::{Height, Role};
use crate::watch::{AddressFormat, Entries, Entry, Formats, WatchVersion};

pub const COLUMNS: &str = "key, memo, chain, address, label, has_memos, removed, version, role, unused, added_version";
/// A row that says nothing new keeps its version, so importing a file again costs running scans nothing.
const MERGE: &str = "ON CONFLICT (key, memo, chain, address) DO UPDATE SET removed = FALSE, \
    version = excluded.version, unused = excluded.unused, \
    has_memos = excluded.has_memos OR (watch.has_memos AND NOT watch.removed), \
    label = COALESCE(excluded.label, CASE WHEN watch.removed THEN NULL ELSE watch.label END), \
    role = COALESCE(excluded.role, watch.role) \
    WHERE watch.removed OR excluded.has_memos > watch.has_memos OR excluded.label <> COALESCE(watch.label, '') \
    OR excluded.role <> COALESCE(watch.role, '') OR watch.unused > excluded.unused";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct Watched {
    pub address: String,
    pub label: Option<String>,
    pub memo: Option<String>,
    /// Null if it is watched on every chain where it is an address.
    pub chain: Option<String>,
    pub role: Role,
    /// Where it lies below its wallet's key, such as `0/17`. Without a label, it has the wallet's in events.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub derivation: Option<String>,
    /// Its place in the list, from which the next page starts.
    #[serde(skip)]
    pub cursor: String,
}

#[derive(Serialize, ToSchema)]
pub struct Removed {
    /// How many were watched.
    pub removed: u64,
    /// One for each watch file from which they can come back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub warnings: Vec<String>,
}

/// A row's place in the order of the list.
struct Position {
    key: Vec<u8>,
    memo: String,
    chain: String,
    address: String,
}

from_row!(Position: key, memo, chain, address);

impl Position {
    fn cursor(&self) -> String {
        [&self.key[..], self.memo.as_bytes(), self.chain.as_bytes(), self.address.as_bytes()]
            .map(const_hex::encode)
            .join("-")
    }

    fn parse(cursor: &str) -> Option<Self> {
        let mut parts = cursor.split('-').map(|part| const_hex::decode(part).ok());
        let key = parts.next()??;
        let mut text =
            || String::from_utf8(parts.next().unwrap_or(Some(Vec::new()))?).ok().filter(|t| !t.contains('\0'));
        Some(Self { key, memo: text()?, chain: text()?, address: text()? })
    }
}

/// Takes the lock that orders changes of the list.
pub fn lock(tx: &mut Tx) -> Result<()> {
    tx.one::<i64>(&format!("SELECT value FROM counters WHERE name = 'import' {}", tx.syntax().for_update), &[])
        .map(drop)
}

/// Takes that lock, and returns the next version.
pub fn begin_change(tx: &mut Tx) -> Result<WatchVersion> {
    tx.one("UPDATE counters SET value = value + 1 WHERE name = 'import' RETURNING value", &[])
}

/// Waits for the commits that matched against the old list. This comes last, so a long import holds none up.
pub fn publish(tx: &mut Tx, version: WatchVersion) -> Result<()> {
    tx.one::<i64>(&format!("SELECT value FROM counters WHERE name = 'watch' {}", tx.syntax().for_update), &[])?;
    tx.execute("UPDATE counters SET value = $1 WHERE name = 'watch'", &values![version]).map(drop)
}

/// Each chain's own reader of addresses: those of all chains, or of the one that is named.
fn formats(tx: &mut Tx, chain: Option<&str>) -> Result<Vec<(String, AddressFormat)>> {
    let chains = jobs::chains(tx)?.into_iter().filter(|stored| chain.is_none_or(|wanted| wanted == stored.name));
    Ok(chains.map(|stored| (stored.name, address_format(&[stored.identity]))).collect())
}

/// Whether two texts stand for the same address on each of these chains.
fn are_synonyms(formats: &[(String, AddressFormat)], ours: &str, theirs: &str) -> bool {
    let readings = |text| formats.iter().map(|(_, format)| format(text).ok()).collect::<Vec<_>>();
    ours == theirs || (!formats.is_empty() && readings(ours) == readings(theirs))
}

/// Writes the entries for one chain, or with an empty `scope` for all. Returns how many are new or changed.
fn insert(tx: &mut Tx, scope: &str, entries: &Entries, version: WatchVersion) -> Result<u64> {
    let (removed, unused) = (false, entries.are_unused);
    let row = |Entry { address, role, .. }: &Entry, memo: &str, label: &Option<String>, has_memos: bool| {
        values![address.key, memo, scope, address.text, label, has_memos, removed, version, role, unused, version]
            .into()
    };
    let mut with_memos: Vec<Entry> = Vec::new();
    let mut rows = entries.iter().map(|entry| {
        if entry.memo.is_some() && with_memos.last().is_none_or(|last| last.address != entry.address) {
            with_memos.push(entry.clone());
        }
        row(&entry, entry.memo.as_deref().unwrap_or_default(), &entry.label, false)
    });
    let changed = tx.insert("watch", COLUMNS, &mut rows, MERGE)?;
    tx.insert("watch", COLUMNS, &mut with_memos.iter().map(|entry| row(entry, "", &None, true)), MERGE)?;
    Ok(changed)
}

/// A role that is given for every chain replaces those of single chains. Returns how many it did.
fn spread_roles(tx: &mut Tx, entries: &Entries) -> Result<u64> {
    let statement = format!(
        "UPDATE watch SET role = $2 WHERE key = {}($1) AND memo = '' AND chain = $3 AND COALESCE(role, '') <> $2",
        tx.syntax().any
    );
    let mut replaced = 0;
    for (chain, format) in formats(tx, None)? {
        for role in entries.roles() {
            let named = entries.iter().filter(|entry| entry.role == Some(role) && format(&entry.address.text).is_ok());
            replaced += tx.execute(&statement, &values![list(named.map(|entry| entry.address.key)), role, chain])?;
        }
    }
    Ok(replaced)
}

impl Store {
    /// Reads the addresses and wallets of one of the store's chains, or of any of them.
    pub async fn formats(&self, chain: Option<&str>) -> Result<Formats> {
        let mut chains = self.chains().await?;
        let known = chains.iter().map(|stored| stored.name.clone()).collect();
        chains.retain(|stored| chain.is_none_or(|wanted| wanted == stored.name));
        if let (Some(name), true) = (chain, chains.is_empty()) {
            return Err(BadInput::UnknownChain { name: name.to_owned(), known }.into());
        }
        let identities: Vec<_> = chains.into_iter().map(|stored| stored.identity).collect();
        Ok(if chain.is_some() { chain::formats(&identities) } else { portable_formats(&identities) })
    }

    /// Adds addresses and wallets, to one chain or to all, and returns how many are new or changed.
    pub async fn watch(&self, chain: Option<String>, entries: Arc<Entries>, since: Option<Height>) -> Result<u64> {
        if entries.are_unused && since.is_some() {
            return Err(BadInput::UnusedHasNoPast.into());
        }
        let runtime = self.runtime.clone();
        self.write(move |tx| {
            let version = begin_change(tx)?;
            let mut changed = insert(tx, chain.as_deref().unwrap_or_default(), &entries, version)?;
            if chain.is_none() {
                changed = changed.max(spread_roles(tx, &entries)?);
            }
            let chains = jobs::chains(tx)?;
            let has_past = since.is_some() && !chains.is_empty();
            let past_on = has_past.then(|| pick_chain(chains, chain.as_deref())).transpose()?;
            if !entries.branches().is_empty() {
                let change = Change::new(tx, &runtime, version)?;
                let since = since.map(|height| Since { chain: past_on.as_deref(), height });
                changed += wallets::add(tx, change, chain.as_deref(), &entries, since)?;
            }
            if let Some(since) = since {
                history::request(tx, past_on.as_deref(), &entries, since)?;
            }
            publish(tx, version)?;
            Ok(changed)
        })
        .await
    }

    /// Removes addresses and wallets, or only the memos that the entries name.
    pub async fn unwatch(&self, chain: Option<String>, entries: Arc<Entries>) -> Result<Removed> {
        self.write(move |tx| {
            let (version, formats) = (begin_change(tx)?, formats(tx, chain.as_deref())?);
            let any = tx.syntax().any;
            let (mut removed, mut scopes) = (0, BTreeSet::new());
            for Entry { address, memo, .. } in entries.iter() {
                let statement = "SELECT address FROM watch WHERE key = $1 AND memo = ''";
                let mut spellings: Vec<String> = tx.all(statement, &values![address.key])?;
                spellings.retain(|spelling| are_synonyms(&formats, spelling, &address.text));
                let found: Vec<String> = tx.all(
                    &format!(
                        "UPDATE watch SET removed = TRUE WHERE key = $1 AND address = {any}($2) AND NOT removed \
                     AND memo = COALESCE($3, memo) AND chain = COALESCE($4, chain) RETURNING chain"
                    ),
                    &values![address.key, list(spellings), memo, chain],
                )?;
                removed += u64::from(!found.is_empty());
                scopes.extend(found);
            }
            for chains in wallets::remove(tx, chain.as_deref(), &entries)?.into_values() {
                removed += 1;
                scopes.extend(chains);
            }
            let statement = &format!("SELECT watch_file FROM jobs WHERE name = {any}($1) AND watch_file IS NOT NULL");
            let files: BTreeSet<String> = tx.all(statement, &values![list(scopes)])?.into_iter().collect();
            let warning = |file| format!("the next start watches again whatever {file} lists; remove it there too");
            publish(tx, version)?;
            Ok(Removed { removed, warnings: files.into_iter().map(warning).collect() })
        })
        .await
    }

    /// The addresses, with their memos, that were added to this chain alone and then removed.
    pub async fn removed(&self, chain: &str) -> Result<BTreeSet<(String, String)>> {
        let statement = "SELECT address, memo FROM watch WHERE chain = $1 AND removed AND branch IS NULL";
        let chain = chain.to_owned();
        self.read(move |tx| Ok(tx.all(statement, &values![chain])?.into_iter().collect())).await
    }

    /// Notes the file from which a removed address can come back.
    pub async fn record_watch_file(&self, chain: &str, path: String) -> Result<()> {
        let (statement, chain) = ("UPDATE jobs SET watch_file = $2 WHERE name = $1", chain.to_owned());
        self.write(move |tx| tx.execute(statement, &values![chain, path]).map(drop)).await
    }

    /// A page of the list. `after` is the cursor of the last entry of the page before, or empty.
    pub async fn watched(&self, after: &str, limit: u64) -> Result<Vec<Watched>> {
        let after = Position::parse(after).ok_or_else(|| bad_input!("this is no cursor of the list"))?;
        self.read(move |tx| {
            let rows: Vec<(Position, _, _, _)> = tx.all(
                "SELECT key, memo, chain, address, label, COALESCE((SELECT role FROM watch AS own \
                 WHERE own.key = watch.key AND own.memo = '' AND own.chain IN ('', watch.chain) \
                 AND own.address = watch.address AND own.role IS NOT NULL ORDER BY own.chain DESC LIMIT 1), \
                 (SELECT CASE WHEN is_change THEN 'treasury' ELSE role END FROM branches \
                 WHERE id = watch.branch AND branches.chain = watch.chain)), derivation FROM watch \
                 WHERE (key, memo, chain, address) > ($1, $2, $3, $4) AND NOT removed \
                 AND (NOT has_memos OR label IS NOT NULL) ORDER BY key, memo, chain, address LIMIT $5",
                &values![after.key, after.memo, after.chain, after.address, limit],
            )?;
            let filled = |text: String| Some(text).filter(|text| !text.is_empty());
            let watched = |(at, label, role, derivation): (Position, _, Option<Role>, _)| {
                let (cursor, role) = (at.cursor(), role.unwrap_or_default());
                Watched {
                    label,
                    role,
                    derivation,
                    cursor,
                    address: at.address,
                    memo: filled(at.memo),
                    chain: filled(at.chain),
                }
            };
            Ok(rows.into_iter().map(watched).collect())
        })
        .await
    }
}
