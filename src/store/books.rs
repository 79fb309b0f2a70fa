//! What a reconciliation reads of the books, and what it leaves for the next one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;

use super::jobs::{self, Lock};
use super::movements::{self, Booked};
use super::sql::{Tx, from_row, list, values};
use super::{Store, coverage, incidents, matching};
use crate::model::{BlockHash, Height, Heights, JobId, MAX_HEIGHT, NATIVE, Net};
use crate::settle::Watchers;
use crate::status::{BooksStatus, Comparison, IncidentKind, Reconciliation};
use crate::watch::AddressFormat;

const MOST_DIFFERENCES_SHOWN: u64 = 10;

/// An address's key, and an asset.
pub type AccountKey = (Vec<u8>, String);

/// A balance that is taken to be right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opening {
    pub block: Height,
    pub amount: Net,
    /// The block of the first reading that it goes back to.
    pub since: Height,
}

from_row!(Opening: block, amount, since);
from_row!(Reconciliation: at, balances, unknown, error);

/// How far a scan has come, as of one moment.
pub struct Extent {
    pub checkpoint: Option<Height>,
    /// Those from the height that was asked for on.
    pub booked: Booked,
    pub skipped: Vec<Heights>,
}

/// What is to be kept of one comparison.
pub struct Note {
    pub account: AccountKey,
    pub opening: Option<Opening>,
    pub standing: Standing,
}

/// What becomes of the difference that may be on record.
pub enum Standing {
    Differs(Box<Comparison>),
    /// The two agree from the first of these blocks to the last, so a difference that lay within them is gone.
    Settled(Heights),
    Unchanged,
}

/// Only those of addresses that are still watched, and of assets that are still listed.
fn standing_differences() -> String {
    format!(
        "FROM differences d WHERE d.chain = $1 AND EXISTS (SELECT 1 FROM watch w WHERE w.key = d.key AND w.memo = '' \
         AND w.chain IN ('', d.chain) AND NOT w.removed) AND (d.asset = '{NATIVE}' OR d.asset IN \
         (SELECT asset FROM assets WHERE chain = $1 AND listed_version IS NOT NULL))"
    )
}

fn last_run(tx: &mut Tx, chain: &str) -> Result<Option<Reconciliation>> {
    tx.first("SELECT at, balances, unknown, error FROM reconciliations WHERE chain = $1", &values![chain])
}

/// Of one scan.
pub fn status(tx: &mut Tx, job: &JobId) -> Result<BooksStatus> {
    let (rows, params) = (standing_differences(), values![job, MOST_DIFFERENCES_SHOWN]);
    let lines: Vec<String> = tx.all(&format!("SELECT d.line {rows} ORDER BY d.key, d.asset LIMIT $2"), &params)?;
    Ok(BooksStatus {
        last_run: last_run(tx, &job.to_string())?,
        differences: tx.one(&format!("SELECT COUNT(*) {rows}"), &params[..1])?,
        differing: lines.iter().map(|line| serde_json::from_str(line)).collect::<Result<_, _>>()?,
    })
}

/// Takes the openings above a height down to it, by the movements that are still there, and forgets the differences.
///
/// To open anew would take in whatever was missed, and bring back what was accepted.
pub fn rewind(tx: &mut Tx, chain: &str, height: Height) -> Result<()> {
    let params = values![chain, height];
    tx.execute("DELETE FROM differences WHERE chain = $1 AND block_number > $2", &params)?;
    tx.execute("DELETE FROM openings WHERE chain = $1 AND block_number > $2 AND since > $2", &params)?;
    let undone = "SELECT o.key, o.asset, o.amount, m.amount FROM openings o JOIN movements m \
         ON m.chain = o.chain AND m.key = o.key AND m.asset = o.asset \
         WHERE o.chain = $1 AND m.block_number > $2 AND m.block_number <= o.block_number";
    let mut amounts = BTreeMap::new();
    for (account, opening, moved) in tx.all::<(AccountKey, Net, Net)>(undone, &params)? {
        *amounts.entry(account).or_insert(opening) -= moved;
    }
    for ((key, asset), amount) in amounts {
        let statement = "UPDATE openings SET amount = $4 WHERE chain = $1 AND key = $2 AND asset = $3";
        tx.execute(statement, &values![chain, key, asset, amount])?;
    }
    tx.execute("UPDATE openings SET block_number = $2 WHERE chain = $1 AND block_number > $2", &params).map(drop)
}

fn keep_openings(tx: &mut Tx, chain: &str, notes: &[Note], checkpoint: Option<Height>) -> Result<()> {
    let mut rows = notes.iter().filter_map(|Note { account: (key, asset), opening, .. }| {
        // A rewind may have come in between.
        let Opening { block, amount, since } = opening.filter(|opening| Some(opening.block) <= checkpoint)?;
        Some(values![chain, key, asset, block, amount, since].into())
    });
    let newer = "ON CONFLICT (chain, key, asset) DO UPDATE SET block_number = excluded.block_number, \
         amount = excluded.amount, since = excluded.since \
         WHERE excluded.block_number >= openings.block_number OR excluded.since < openings.since";
    tx.insert("openings", "chain, key, asset, block_number, amount, since", &mut rows, newer).map(drop)
}

fn keep_differences(tx: &mut Tx, chain: &str, notes: &[Note]) -> Result<()> {
    let statement = format!("SELECT key, asset FROM differences WHERE chain = $1 AND key = {}($2)", tx.syntax().any);
    let keys: BTreeSet<_> = notes.iter().map(|note| &note.account.0).collect();
    let on_record: BTreeSet<AccountKey> = tx.all(&statement, &values![chain, list(keys)])?.into_iter().collect();
    let mut rows = Vec::new();
    for Note { account: account @ (key, asset), standing, .. } in notes {
        match standing {
            Standing::Differs(line) => rows
                .push(values![chain, key, asset, line.opening_block, line.block, serde_json::to_string(line)?].into()),
            Standing::Settled(heights) if on_record.contains(account) => {
                let statement = "DELETE FROM differences WHERE chain = $1 AND key = $2 AND asset = $3 \
                                 AND opening_block >= $4 AND block_number <= $5";
                tx.execute(statement, &values![chain, key, asset, heights.start(), heights.end()])?;
            }
            Standing::Settled(_) | Standing::Unchanged => {}
        }
    }
    let newer = "ON CONFLICT (chain, key, asset) DO UPDATE SET block_number = excluded.block_number, \
         opening_block = excluded.opening_block, line = excluded.line \
         WHERE excluded.block_number >= differences.block_number";
    tx.insert("differences", "chain, key, asset, opening_block, block_number, line", &mut rows.into_iter(), newer)
        .map(drop)
}

impl Store {
    /// It leaves out the booked ranges that end below `from`.
    pub async fn extent(&self, chain: &str, from: Height) -> Result<Extent> {
        let job = JobId::scan(chain);
        self.read(move |tx| {
            let first = jobs::get(tx, &job)?.first_block;
            Ok(Extent {
                checkpoint: coverage::checkpoint(tx, &job, first)?,
                booked: movements::booked(tx, job.name(), &(from..=MAX_HEIGHT))?,
                skipped: coverage::skipped(tx, &job)?.into_iter().collect(),
            })
        })
        .await
    }

    /// `None` unless the store holds that block as final, and still has its hash.
    pub async fn held_hash(&self, chain: &str, height: Height) -> Result<Option<BlockHash>> {
        Ok(self.final_hashes(&JobId::scan(chain), height..=height).await?.remove(&height))
    }

    /// The next keys of a chain's list, in order. Some may be of another coin's addresses, or removed.
    pub async fn watched_keys(&self, chain: &str, after: Vec<u8>, limit: u64) -> Result<Vec<Vec<u8>>> {
        let statement = "SELECT DISTINCT key FROM watch WHERE key > $2 AND memo = '' AND (chain = '' OR chain = $1) \
                         ORDER BY key LIMIT $3";
        let chain = chain.to_owned();
        self.read(move |tx| tx.all(statement, &values![chain, after, limit])).await
    }

    /// About how many addresses a chain watches.
    pub async fn watched_count(&self, chain: &str) -> Result<u64> {
        let statement = "SELECT COUNT(*) FROM watch WHERE memo = '' AND (chain = '' OR chain = $1) AND NOT removed";
        let chain = chain.to_owned();
        self.read(move |tx| tx.one(statement, &values![chain])).await
    }

    /// What the list says of the addresses with these keys, less their memos.
    pub async fn watchers(&self, chain: &str, format: AddressFormat, keys: Vec<Vec<u8>>) -> Result<Watchers> {
        let chain = chain.to_owned();
        self.read(move |tx| matching::rows_of(tx, &chain, &format, keys.iter().collect())).await
    }

    /// Those of every asset of these addresses.
    pub async fn openings(&self, chain: &str, keys: BTreeSet<Vec<u8>>) -> Result<BTreeMap<AccountKey, Opening>> {
        let chain = chain.to_owned();
        self.read(move |tx| {
            let statement = format!(
                "SELECT key, asset, block_number, amount, since FROM openings WHERE chain = $1 AND key = {}($2)",
                tx.syntax().any
            );
            Ok(tx.all(&statement, &values![chain, list(&keys)])?.into_iter().collect())
        })
        .await
    }

    /// Saves what some comparisons have come to. An opening or a difference never gives way to an older one.
    pub async fn keep_notes(&self, chain: &str, notes: Vec<Note>) -> Result<()> {
        let (job, notes) = (JobId::scan(chain), Arc::new(notes));
        self.write(move |tx| {
            let first = jobs::lock(tx, &job, Lock::Heartbeat)?.first_block;
            let checkpoint = coverage::checkpoint(tx, &job, first)?;
            keep_openings(tx, job.name(), &notes, checkpoint)?;
            keep_differences(tx, job.name(), &notes)
        })
        .await
    }

    /// Puts on record that an operator has taken the chain's word.
    pub async fn note_acceptance(&self, chain: &str, detail: String) -> Result<()> {
        let job = JobId::scan(chain);
        self.write(move |tx| incidents::record(tx, &job, IncidentKind::Accept, &detail)).await
    }

    /// Records a run over every balance, which has just ended.
    pub async fn note_reconciliation(
        &self,
        chain: &str,
        balances: u64,
        unknown: u64,
        error: Option<String>,
    ) -> Result<()> {
        let statement = "INSERT INTO reconciliations VALUES ($1, $2, $3, $4, $5) ON CONFLICT (chain) DO UPDATE SET \
             at = excluded.at, balances = excluded.balances, unknown = excluded.unknown, error = excluded.error";
        let chain = chain.to_owned();
        self.write(move |tx| tx.execute(statement, &values![chain, tx.now(), balances, unknown, error]).map(drop)).await
    }

    /// That run's age in milliseconds, by the store's clock, and the run.
    pub async fn last_reconciliation(&self, chain: &str) -> Result<Option<(u64, Reconciliation)>> {
        let chain = chain.to_owned();
        self.read(move |tx| Ok(last_run(tx, &chain)?.map(|run| (tx.now().abs_diff(run.at), run)))).await
    }
}
