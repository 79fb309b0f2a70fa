//! What each chain's latest scan has covered: its list of assets, and whether it has read traces.
//!
//! One list is in force for all workers. The transaction that changes it takes every lease away, and a worker learns of
//! a new lease only together with the list's summary. So no block commits under the old list after that.

use std::collections::BTreeMap;

use anyhow::Result;

use super::sql::{FromRow, Row, Tx, from_row, values};
use super::{Store, backlog, coverage, incidents, jobs};
use crate::backlog::{JobState, WorkerId};
use crate::chain::family;
use crate::error::BadInput;
use crate::mention::Command;
use crate::model::{Denomination, JobId, MAX_HEIGHT, NATIVE};
use crate::status::IncidentKind;
use crate::watch::{Asset, Assets, WatchVersion};

/// By chain and asset.
pub type Denominations = BTreeMap<(String, String), Denomination>;

/// What decides, beside the watch list, which transfers a scan reports.
#[derive(Clone)]
pub struct ScanRules {
    pub assets: Assets,
    pub reads_traces: bool,
}

/// What a worker that joins a scan wants of the list of assets that it brings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ListClaim {
    /// It has just started. Its list holds, unless live workers go by another.
    Agree,
    /// Its file was edited and reloaded, so its list holds for all.
    Replace,
    /// The list that is in force stays.
    Defer,
}

impl ListClaim {
    /// Whether the list is to be put in force. `peer` is a worker that is live already.
    pub(super) fn prevails(self, job: &JobState, assets: &Assets, peer: Option<&WorkerId>) -> Result<bool> {
        let ours = assets.summary();
        match (self, peer, job.assets.as_ref().filter(|theirs| **theirs != ours)) {
            (Self::Agree, Some(peer), Some(theirs)) => Err(BadInput::SettingsDiffer {
                worker: peer.name().to_owned(),
                job: job.id.clone(),
                differences: vec![format!("assets is {theirs} there, but {ours} here")],
            }
            .into()),
            _ => Ok(self != Self::Defer),
        }
    }
}

/// An asset on a chain's list.
pub struct Listed {
    pub name: String,
    pub asset: Asset,
    /// Every commit from this version of the watch list on has had it listed.
    pub since: WatchVersion,
}

impl FromRow for Asset {
    fn from_row(row: &mut Row) -> Result<Self> {
        let (symbol, decimals, minimum): (_, Option<u64>, String) = row.get()?;
        Ok(Self { symbol, decimals: decimals.map(u8::try_from).transpose()?, minimum: minimum.parse()? })
    }
}

from_row!(Listed: name, asset, since);

/// Empty if the scan has no list.
fn listed(tx: &mut Tx, chain: &str) -> Result<Vec<Listed>> {
    let statement = "SELECT asset, symbol, decimals, minimum, listed_version FROM assets \
                     WHERE chain = $1 AND listed_version IS NOT NULL ORDER BY asset";
    tx.all(statement, &values![chain])
}

fn list_of(listed: &[Listed]) -> Assets {
    let assets = listed.iter().map(|listed| (listed.name.clone(), listed.asset.clone()));
    if listed.is_empty() { Assets::default() } else { Assets::only(assets) }
}

/// Records a chain's list as of this version. If it reports other transfers than the one before, that is said in words.
pub fn put_in_force(tx: &mut Tx, job: &JobState, assets: &Assets, version: WatchVersion) -> Result<Option<String>> {
    let (chain, summary) = (job.id.name(), assets.summary());
    let before = listed(tx, chain)?;
    let since: BTreeMap<_, _> = before.iter().map(|old| (&old.name, old.since)).collect();
    tx.execute("UPDATE assets SET listed_version = NULL WHERE chain = $1", &values![chain])?;
    let row = |(name, Asset { symbol, decimals, minimum }): (&String, &Asset)| {
        let since = since.get(name).unwrap_or(&version);
        values![chain, name, symbol, decimals.map(u64::from), minimum.to_string(), since].into()
    };
    tx.insert(
        "assets",
        "chain, asset, symbol, decimals, minimum, listed_version",
        &mut assets.iter().map(row),
        "ON CONFLICT (chain, asset) DO UPDATE SET symbol = excluded.symbol, decimals = excluded.decimals, \
         minimum = excluded.minimum, listed_version = excluded.listed_version",
    )?;
    tx.execute("UPDATE jobs SET assets = $2 WHERE name = $1", &values![chain, summary])?;
    if job.assets.as_ref().is_none_or(|earlier| *earlier == summary) {
        return Ok(None);
    }
    backlog::release(tx, &job.id, "TRUE")?;
    let change = format!("{}; {}", assets.changes_from(&list_of(&before)), reach_of_change(tx, job)?);
    incidents::record(tx, &job.id, IncidentKind::Assets, &change).map(|()| Some(change))
}

/// Every block that is not held yet is read under the new list. But what was seen is settled as it was reported.
fn reach_of_change(tx: &mut Tx, job: &JobState) -> Result<String> {
    let held = coverage::held(tx, &job.id, &(0..=MAX_HEIGHT))?;
    let reach = match held.first().zip(held.last()) {
        Some((first, last)) => {
            let rescan = Command::Rescan { chain: job.id.name().to_owned(), heights: *first.start()..=*last.end() };
            format!("this holds from block {} on, and for earlier blocks after {rescan}", last.end() + 1)
        }
        None => format!("this holds from block {} on", job.first_block),
    };
    let seen = "SELECT COUNT(*) FROM settlements WHERE chain = $1 AND state = 'seen' AND direction = 'deposit'";
    Ok(match tx.one::<u64>(seen, &values![job.id])? {
        0 => reach,
        seen => format!("{reach}; {seen} deposits that are already seen stay as creditable as they were"),
    })
}

impl Store {
    /// Empty if the chain's scan has no list.
    pub async fn listed(&self, chain: &str) -> Result<Vec<Listed>> {
        let chain = chain.to_owned();
        self.read(move |tx| listed(tx, &chain)).await
    }

    /// By chain, for those that have been scanned in this format.
    pub async fn scan_rules(&self) -> Result<BTreeMap<String, ScanRules>> {
        self.read(|tx| {
            let mut rules = BTreeMap::new();
            for (chain, reads_traces) in
                tx.all::<(String, bool)>("SELECT name, reads_traces FROM jobs WHERE reads_traces IS NOT NULL", &[])?
            {
                let assets = list_of(&listed(tx, &chain)?);
                rules.insert(chain, ScanRules { assets, reads_traces });
            }
            Ok(rules)
        })
        .await
    }

    /// The latest change of a chain's list, in words.
    pub async fn last_asset_change(&self, chain: &str) -> Result<Option<String>> {
        let job = JobId::scan(chain);
        let incidents = self.read(move |tx| incidents::recent(tx, &job)).await?;
        Ok(incidents.into_iter().find(|incident| incident.kind == IncidentKind::Assets).map(|change| change.detail))
    }

    /// Those of each chain's coin, and of every token that has ever been listed.
    pub async fn denominations(&self) -> Result<Denominations> {
        self.read(|tx| {
            let mut all = Denominations::new();
            let rows =
                tx.all::<(String, String, Asset)>("SELECT chain, asset, symbol, decimals, minimum FROM assets", &[])?;
            for (chain, name, Asset { symbol, decimals, .. }) in rows {
                // An Antelope token's name ends in its symbol.
                let symbol = name.split_once(':').map(|(_, symbol)| symbol.to_owned()).or(symbol);
                all.insert((chain, name), Denomination { symbol, decimals });
            }
            for chain in jobs::chains(tx)? {
                if let Some(coin) = family(&chain.identity.family).and_then(|family| family.coin(&chain.identity.id)) {
                    let listed = all.entry((chain.name, NATIVE.to_owned())).or_default();
                    *listed = listed.clone().or(coin);
                }
            }
            Ok(all)
        })
        .await
    }
}
