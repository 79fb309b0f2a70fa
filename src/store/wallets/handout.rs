//! Gives out a wallet's next address. The lock of the watch list keeps two workers from giving the same.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;
use utoipa::ToSchema;

use super::LATER_CHAINS;
use super::branch::BranchRow;
use super::windows::Change;
use crate::error::{BadInput, bad_input};
use crate::model::{Address, Height, JobId};
use crate::store::sql::{Tx, Value, list, values};
use crate::store::{Store, jobs, watch};
use crate::watch::{BranchId, check_label, resembles_wallet};

/// Which address is wanted.
pub struct HandOut {
    pub chain: Option<String>,
    /// The wallet or its label. Without it, the only one that is for deposits.
    pub wallet: Option<String>,
    pub label: Option<String>,
}

/// An address that is watched, and is never handed out again.
#[derive(Debug, Serialize, ToSchema)]
pub struct HandedOut {
    pub address: String,
    /// Its path below the wallet's key, such as `0/17`.
    pub derivation: Option<String>,
    /// What its events will have.
    pub label: Option<String>,
    /// Those on which it is watched.
    pub chains: Vec<String>,
    /// Why it may have been paid before after all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub warnings: Vec<String>,
}

/// The one receiving branch whose column has the one value in the list.
fn pick(tx: &mut Tx, chain: Option<&str>, column: &str, wanted: &Value) -> Result<BranchId> {
    let any = tx.syntax().any;
    let statement = format!(
        "SELECT DISTINCT id FROM branches WHERE chain = COALESCE($1, chain) AND chain <> '' AND NOT removed \
         AND NOT is_change AND {column} = {any}($2) LIMIT 2"
    );
    let mut ids: Vec<BranchId> = tx.all(&statement, &values![chain, wanted])?;
    match (ids.pop(), ids.is_empty()) {
        (Some(only), true) => Ok(only),
        (Some(_), false) => Err(BadInput::WalletNotNamed.into()),
        (None, _) if jobs::chains(tx)?.is_empty() => Err(BadInput::NoChain.into()),
        (None, _) => Err(BadInput::NoWallet.into()),
    }
}

/// An address that was labelled or removed by hand is someone's already.
fn is_taken(tx: &mut Tx, address: &Address) -> Result<bool> {
    let statement = "SELECT address FROM watch WHERE key = $1 AND (label IS NOT NULL OR used_at IS NOT NULL \
        OR role <> 'deposit' OR (removed AND position < (SELECT watched FROM branches \
        WHERE branches.id = watch.branch AND branches.chain = watch.chain))) LIMIT 1";
    Ok(tx.first::<String>(statement, &values![address.key])?.is_some())
}

/// The next free position of a branch, and its address on these rows' chains, which must all spell it alike.
fn next_free(tx: &mut Tx, change: &Change, rows: &[&BranchRow]) -> Result<(u64, Address)> {
    let branches = rows.iter().map(|row| change.reader.branch(row)).collect::<Result<Vec<_>>>()?;
    let mut position = rows.iter().map(|row| row.usage.used).max().unwrap_or(0);
    loop {
        let mut addresses: Vec<_> = branches.iter().filter_map(|branch| branch.address(position)).collect();
        if addresses.iter().map(|address| &address.text).collect::<BTreeSet<_>>().len() > 1 {
            return Err(BadInput::ChainNotNamed { known: rows.iter().map(|row| row.chain.clone()).collect() }.into());
        }
        let address = addresses.pop().ok_or(BadInput::WalletExhausted)?;
        if !is_taken(tx, &address)? {
            return Ok((position, address));
        }
        position += 1;
    }
}

/// One for each chain that has yet to read some of a used wallet's past.
fn warnings(tx: &mut Tx, rows: &[&BranchRow]) -> Result<Vec<String>> {
    let statement = "SELECT MIN(first_block) FROM backlog \
        WHERE job = $1 AND last_block >= $2 AND purpose NOT IN ('post', 'urgent')";
    let mut warnings = Vec::new();
    for row in rows.iter().filter(|row| !row.unused) {
        let unread: Option<Height> = tx.one(statement, &values![row.chain, row.since])?;
        let warning = |first| format!("{} is still to be read from block {first}, which may have paid it", row.chain);
        warnings.extend(unread.map(warning));
    }
    Ok(warnings)
}

/// What comes after the head is the customer's payment, and tells of no other giver of addresses.
fn mark(tx: &mut Tx, row: &BranchRow, position: u64, label: &Option<String>) -> Result<()> {
    let job = jobs::get(tx, &JobId::scan(&row.chain))?;
    let statement = "UPDATE watch SET label = $4, used_at = $5 WHERE branch = $1 AND chain = $2 AND position = $3";
    match tx.execute(statement, &values![row.id, row.chain, position, label, job.first_unmined()])? {
        0 => Err(BadInput::WalletsOverlap.into()),
        _ => Ok(()),
    }
}

impl Store {
    /// If the reply to its commit is lost, an address is passed over.
    pub async fn hand_out(&self, HandOut { chain, wallet, label }: HandOut) -> Result<HandedOut> {
        let label = label.filter(|label| !label.is_empty());
        check_label(label.as_deref().unwrap_or_default()).map_err(|cause| bad_input!("{cause}"))?;
        let (formats, runtime) = (self.formats(chain.as_deref()).await?, self.runtime.clone());
        let (column, wanted) = match wallet.as_deref().map(str::trim) {
            Some(text) if resembles_wallet(text) => {
                let wallet = (formats.wallet)(text).map_err(|cause| bad_input!("{cause}"))?;
                ("id", list(wallet.branches.first().map(|branch| &branch.id)))
            }
            Some(label) => {
                check_label(label).map_err(|cause| bad_input!("{cause}"))?;
                ("label", list([label]))
            }
            None => ("COALESCE(role, 'deposit')", list(["deposit"])),
        };
        self.write(move |tx| {
            let version = watch::begin_change(tx)?;
            let id = pick(tx, chain.as_deref(), column, &wanted)?;
            let mut change = Change::new(tx, &runtime, version)?;
            change.load(tx, [&id])?;
            let mut watching = change.rows_mut(&id).clone();
            watching.retain(|row| row.chain != LATER_CHAINS && !row.removed);
            let meant: Vec<_> = watching.iter().filter(|row| chain.iter().all(|name| *name == row.chain)).collect();
            let (position, address) = next_free(tx, &change, &meant)?;
            let handed_out = HandedOut {
                address: address.text,
                derivation: change.reader.branch(meant[0])?.derivation(position),
                label: label.clone().or(meant[0].label.clone()),
                chains: meant.iter().map(|row| row.chain.clone()).collect(),
                warnings: warnings(tx, &meant)?,
            };

            change.rows_mut(&id).iter_mut().for_each(|row| row.usage.used = position + 1);
            change.save(tx)?;
            watching.iter().try_for_each(|row| mark(tx, row, position, &label))?;
            watch::publish(tx, version).map(|()| handed_out)
        })
        .await
    }
}
