//! What each chain's latest scan has covered: its list of assets, and whether it has read traces.

use std::collections::BTreeMap;

use anyhow::Result;

use super::sql::{FromRow, Row, Tx, from_row, values};
use super::{Store, jobs, watch};
use crate::chain::family;
use crate::model::{Denomination, NATIVE};
use crate::watch::{Asset, Assets, WatchVersion};

/// By chain and asset.
pub type Denominations = BTreeMap<(String, String), Denomination>;

/// What decides, beside the watch list, which transfers a scan reports.
#[derive(Clone)]
pub struct ScanRules {
    pub assets: Assets,
    pub reads_traces: bool,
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
                let listed: Vec<_> =
                    listed(tx, &chain)?.into_iter().map(|listed| (listed.name, listed.asset)).collect();
                let assets = if listed.is_empty() { Assets::default() } else { Assets::only(listed) };
                rules.insert(chain, ScanRules { assets, reads_traces });
            }
            Ok(rules)
        })
        .await
    }

    /// The caller has joined the chain's scan, so no live worker has others.
    pub async fn record_scan_rules(&self, chain: &str, ScanRules { assets, reads_traces }: ScanRules) -> Result<()> {
        let chain = chain.to_owned();
        self.write(move |tx| {
            let version = watch::begin_change(tx)?;
            tx.execute("UPDATE jobs SET reads_traces = $2 WHERE name = $1", &values![chain, reads_traces])?;
            let before: BTreeMap<_, _> = listed(tx, &chain)?.into_iter().map(|old| (old.name, old.since)).collect();
            tx.execute("UPDATE assets SET listed_version = NULL WHERE chain = $1", &values![chain])?;
            let row = |(name, Asset { symbol, decimals, minimum }): (&String, &Asset)| {
                let since = before.get(name).unwrap_or(&version);
                values![chain, name, symbol, decimals.map(u64::from), minimum.to_string(), since].into()
            };
            tx.insert(
                "assets",
                "chain, asset, symbol, decimals, minimum, listed_version",
                &mut assets.iter().map(row),
                "ON CONFLICT (chain, asset) DO UPDATE SET symbol = excluded.symbol, decimals = excluded.decimals, \
                 minimum = excluded.minimum, listed_version = excluded.listed_version",
            )?;
            watch::publish(tx, version)
        })
        .await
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
