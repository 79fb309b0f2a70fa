//! The wallets of the watch list. Each has rows in `watch` for the addresses that have been derived of it.

mod addresses;
mod branch;
mod handout;
mod payments;
mod reader;
mod windows;

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use utoipa::ToSchema;

use self::branch::BranchRow;
pub use self::handout::{HandOut, HandedOut};
pub use self::payments::require_noted;
pub use self::windows::Change;
use super::sql::{Tx, from_row, values};
use super::{Store, coverage, watch};
use crate::error::bad_input;
use crate::model::{Height, Heights, JobId, Role};
use crate::status::StrayPayment;
use crate::watch::{BranchEntry, BranchId, Entries};

/// Stands for every chain that is still to be scanned.
const LATER_CHAINS: &str = "";

/// One branch of a wallet on one chain.
#[derive(Serialize, ToSchema)]
pub struct WatchedBranch {
    /// The descriptor or the key, as it was given.
    pub wallet: String,
    pub label: Option<String>,
    /// Null for the chains that are still to be scanned.
    pub chain: Option<String>,
    /// That which the wallet was given, or null for `deposit`. The addresses of a change branch are `treasury`.
    pub role: Option<Role>,
    pub is_change: bool,
    pub gap: u64,
    /// How many addresses lie below the next unused one.
    pub used: u64,
    /// Its place in the list, from which the next page starts.
    #[serde(skip)]
    pub cursor: String,
}

impl From<BranchRow> for WatchedBranch {
    fn from(BranchRow { id, chain, wallet, label, role, is_change, window, usage, .. }: BranchRow) -> Self {
        Self {
            cursor: format!("{}-{chain}", const_hex::encode(id)),
            chain: Some(chain).filter(|chain| chain != LATER_CHAINS),
            role,
            gap: window.gap,
            used: usage.used,
            wallet,
            label,
            is_change,
        }
    }
}

/// The past that is asked for together with some wallets, on one chain or on the first to be scanned that reads them.
pub struct Since<'a> {
    pub chain: Option<&'a str>,
    pub height: Height,
}

/// Adds the entries' wallets to one chain, or to every chain that reads them. Returns how many are new or changed.
pub fn add(
    tx: &mut Tx,
    mut change: Change,
    chain: Option<&str>,
    entries: &Entries,
    since: Option<Since>,
) -> Result<u64> {
    let mut chains: Vec<_> = change.reader.chains().filter(|name| chain.is_none_or(|wanted| wanted == name)).collect();
    chains.extend(chain.is_none().then(|| LATER_CHAINS.to_owned()));
    change.load(tx, entries.branches().keys())?;
    for chain in &chains {
        let asked = since.as_ref().filter(|since| since.chain.unwrap_or(LATER_CHAINS) == chain);
        let opens_at = if chain == LATER_CHAINS { None } else { Some(coverage::first_open(tx, &JobId::scan(chain))?) };
        for (id, entry) in change.readable_on(chain, entries.branches()) {
            let row = change.row(id, chain, entry, opens_at);
            row.take_in(entry, entries.are_unused);
            if let Some(since) = asked {
                change.ask_for_past(id, chain, since.height);
            }
        }
    }
    change.save(tx)
}

/// Stops watching the entries' wallets, with all of their addresses. Returns the chains that had each.
pub fn remove(tx: &mut Tx, chain: Option<&str>, entries: &Entries) -> Result<BTreeMap<String, Vec<String>>> {
    let mut removed = BTreeMap::<_, Vec<_>>::new();
    for (id, entry) in entries.branches() {
        let statement = "UPDATE branches SET removed = TRUE, watched = 0, derived = 0, checked = 0, stray = NULL \
            WHERE id = $1 AND chain = COALESCE($2, chain) AND NOT removed RETURNING chain";
        for chain in tx.all::<String>(statement, &values![id, chain])? {
            tx.execute("UPDATE watch SET removed = TRUE WHERE branch = $1 AND chain = $2", &values![id, chain])?;
            removed.entry(entry.wallet.clone()).or_default().push(chain);
        }
    }
    Ok(removed)
}

/// These heights are to be read for every address, so the past of a wallet that came later now starts with them.
pub fn reach_back(tx: &mut Tx, job: &JobId, heights: &Heights) -> Result<()> {
    let statement = "UPDATE branches SET since = $2 WHERE chain = $1 AND since > $2";
    tx.execute(statement, &values![job, heights.start()]).map(drop)
}

from_row!(StrayPayment: address, derivation, gap_needed);

/// One of the addresses beyond a window that have been paid.
pub fn stray_payment(tx: &mut Tx, job: &JobId) -> Result<Option<StrayPayment>> {
    let statement = "SELECT w.address, w.derivation, b.stray + 1 - b.used FROM branches b JOIN watch w \
        ON w.branch = b.id AND w.chain = b.chain AND w.position = b.stray WHERE b.chain = $1 AND b.stray >= 0 LIMIT 1";
    tx.first(statement, &values![job])
}

impl Store {
    /// Gives a chain the wallets that were added for every chain before it was scanned.
    ///
    /// Returns why it cannot read one that no other chain has either.
    pub async fn adopt_wallets(&self, chain: &str) -> Result<Option<String>> {
        let (chain, runtime) = (chain.to_owned(), self.runtime.clone());
        self.write(move |tx| {
            let lacking = "chain = '' AND NOT removed \
                AND NOT EXISTS (SELECT 1 FROM branches own WHERE own.id = branches.id AND own.chain = $1)";
            if tx
                .first::<BranchId>(&format!("SELECT id FROM branches WHERE {lacking} LIMIT 1"), &values![chain])?
                .is_none()
            {
                return Ok(None);
            }
            let version = watch::begin_change(tx)?;
            let (waiting, mut change) =
                (branch::select(tx, lacking, &values![chain])?, Change::new(tx, &runtime, version)?);
            let entries: BTreeMap<BranchId, BranchEntry> =
                waiting.iter().map(|row| (row.id.clone(), row.entry())).collect();
            change.load(tx, entries.keys())?;
            let (opens_at, readable) =
                (coverage::first_open(tx, &JobId::scan(&chain))?, change.readable_on(&chain, &entries));
            for template in waiting.iter().filter(|row| readable.contains_key(&row.id)) {
                let (id, entry) = (&template.id, readable[&template.id]);
                change.row(id, &chain, entry, Some(opens_at)).take_in(entry, template.unused);
                if let Some(since) = change.row(id, LATER_CHAINS, entry, None).since.take() {
                    change.ask_for_past(id, &chain, since);
                }
            }
            let unread = waiting.iter().find(|row| !change.is_on_a_chain(&row.id));
            let cause = unread.and_then(|row| change.reader.read(&chain, &row.wallet).err());
            change.save(tx)?;
            watch::publish(tx, version).map(|()| cause)
        })
        .await
    }

    /// A page of the wallets' branches. `after` is the cursor of the last of the page before, or empty.
    pub async fn branches(&self, after: &str, limit: u64) -> Result<Vec<WatchedBranch>> {
        let (id, chain) = after.split_once('-').unwrap_or((after, ""));
        let id = const_hex::decode(id).ok().filter(|_| !chain.contains('\0'));
        let params = values![id.ok_or_else(|| bad_input!("this is no cursor of the list"))?, chain, limit];
        let condition = "(id, chain) > ($1, $2) AND NOT removed ORDER BY id, chain LIMIT $3";
        self.read(move |tx| Ok(branch::select(tx, condition, &params)?.into_iter().map(Into::into).collect())).await
    }
}
