//! The payments that have been noticed in a mempool, until a block has them or they are dropped.
//!
//! Every change here holds the chain's lock, as a block's commit does. So no notice follows the block that ends them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;

use super::append;
use crate::backlog::{Fence, JobState};
use crate::chain::{Departure, Movements, Spend, Unmined};
use crate::model::{BlockId, Event, Height, Notice};
use crate::store::coverage::{self, Kept};
use crate::store::jobs::{self, Lock};
use crate::store::sql::{Tx, list, values};
use crate::store::{Scope, Store, backlog, claims, wallets};

/// What a look at a mempool has brought.
pub struct MempoolNews {
    pub payments: Vec<Arc<Unmined>>,
    pub departures: Vec<Departure>,
}

fn awaited(tx: &mut Tx, chain: &str) -> Result<Vec<Spend>> {
    let rows: Vec<(String, String)> =
        tx.all("SELECT DISTINCT tx_hash, spends FROM pending WHERE chain = $1", &values![chain])?;
    let spend = |(tx_hash, ids): (String, String)| {
        Ok(Spend { tx_hash, inputs: ids.split_whitespace().map(const_hex::decode).collect::<Result<_, _>>()? })
    };
    rows.into_iter().map(spend).collect()
}

/// Forgets a transaction, and returns its deposits.
fn forget(tx: &mut Tx, chain: &str, tx_hash: &str) -> Result<Vec<Event>> {
    let statement = "DELETE FROM pending WHERE chain = $1 AND tx_hash = $2 RETURNING seq, deposit";
    let deposits: BTreeMap<u64, String> = tx.all(statement, &values![chain, tx_hash])?.into_iter().collect();
    deposits.values().map(|json| Ok(serde_json::from_str(json)?)).collect()
}

fn drop_payment(tx: &mut Tx, chain: &str, tx_hash: &str, replaced_by: Option<&str>) -> Result<u64> {
    let dropped = |deposit| Notice::dropped(deposit, replaced_by.map(str::to_owned));
    let notices = forget(tx, chain, tx_hash)?.into_iter().map(dropped).collect();
    Ok(append(tx, notices)?.count() as u64)
}

/// Ends the payments whose coins these blocks spend: in silence if they are mined, and else with a notice. Returns how
/// many notices that makes.
pub fn end_with(tx: &mut Tx, chain: &str, blocks: impl Iterator<Item = Arc<Movements>>) -> Result<u64> {
    let awaited = awaited(tx, chain)?;
    if awaited.is_empty() {
        return Ok(0);
    }
    let mut by_coin = BTreeMap::<_, Vec<_>>::new();
    for Spend { tx_hash, inputs } in &awaited {
        inputs.iter().for_each(|coin| by_coin.entry(coin).or_default().push(tx_hash));
    }
    let mut ended = BTreeMap::new();
    for block in blocks {
        for (mined, coin) in block.dependent.iter().flat_map(|part| part.spends()) {
            ended.extend(by_coin.get(coin).into_iter().flatten().map(|payment| (*payment, mined.to_owned())));
        }
    }
    let end = |(payment, mined): (&String, String)| match *payment == mined {
        true => forget(tx, chain, payment).map(|_| 0),
        false => drop_payment(tx, chain, payment, Some(&mined)),
    };
    ended.into_iter().map(end).sum()
}

/// Whether every block from `first` up to this head has been committed, on that head's own fork.
fn has_read(tx: &mut Tx, job: &JobState, first: Height, head: &BlockId) -> Result<bool> {
    let open = coverage::hashes(tx, &job.id, &(job.next_block..=head.height), Kept::Open)?;
    let mut read = coverage::passed(tx, &job.id, first)?;
    read.extend(open.keys().map(|height| *height..=*height));
    let held = coverage::final_hashes(tx, &job.id, &(head.height..=head.height))?;
    let is_ours = open.get(&head.height).or(held.get(&head.height)) == Some(&head.hash);
    Ok(is_ours
        && read.gaps(&(first.clamp(job.first_block.min(head.height), head.height)..=head.height)).next().is_none())
}

/// A payment that has left a mempool for no known rival may be in a block that is still to be read.
fn depart(tx: &mut Tx, job: &JobState, departure: &Departure) -> Result<u64> {
    let chain = job.id.name();
    match departure {
        Departure::Replaced { tx_hash, by } => drop_payment(tx, chain, tx_hash, Some(by)),
        Departure::Gone { tx_hash, head } => {
            let statement = "SELECT first_block FROM pending WHERE chain = $1 AND tx_hash = $2";
            match tx.first(statement, &values![chain, tx_hash])? {
                Some(first) if has_read(tx, job, first, head)? => drop_payment(tx, chain, tx_hash, None),
                _ => Ok(0),
            }
        }
    }
}

/// Those of these transfers that have a notice which stands, or an event.
fn known<'a>(tx: &mut Tx, deposits: impl Iterator<Item = &'a Event>) -> Result<BTreeSet<String>> {
    let (any, ids) = (tx.syntax().any, [list(deposits.map(|deposit| &deposit.transfer_id))]);
    let mut known = BTreeSet::new();
    for table in ["pending", "settlements"] {
        known
            .extend(tx.all::<String>(&format!("SELECT transfer_id FROM {table} WHERE transfer_id = {any}($1)"), &ids)?);
    }
    Ok(known)
}

fn announce(tx: &mut Tx, scope: &Scope, job: &JobState, payments: &[Arc<Unmined>]) -> Result<u64> {
    let (chain, first_block) = (job.id.name(), job.next_block);
    let movements: Vec<_> = payments.iter().map(|payment| payment.movements.clone()).collect();
    let deposits = claims::of_unmined(tx, scope, job, &movements)?;
    let known = known(tx, deposits.iter().flatten())?;
    let (mut notices, mut rows) = (Vec::new(), Vec::new());
    for (payment, deposits) in payments.iter().zip(deposits) {
        let spends = payment.movements.dependent.iter().flat_map(|part| part.refers_to());
        let spends = spends.map(const_hex::encode).collect::<Vec<_>>().join(" ");
        for deposit in deposits.into_iter().filter(|deposit| !known.contains(&deposit.transfer_id)) {
            rows.push(values![deposit.transfer_id, chain, payment.tx_hash, spends, first_block, deposit.to_json()]);
            notices.push(Notice::pending(deposit, payment.is_replaceable));
        }
    }
    let seqs = append(tx, notices)?;
    let mut rows = rows.into_iter().zip(seqs).map(|(row, seq)| row.into_iter().chain(values![seq]).collect());
    tx.insert("pending", "transfer_id, chain, tx_hash, spends, first_block, deposit, seq", &mut rows, "")
}

impl Store {
    /// The transactions of a chain whose payments are pending.
    pub async fn awaited(&self, chain: &str) -> Result<Vec<Spend>> {
        let chain = chain.to_owned();
        self.read(move |tx| awaited(tx, &chain)).await
    }

    /// Writes the notices that are due. Returns false instead if the lease has passed on, or the chain has halted.
    pub async fn notice(&self, scope: Arc<Scope>, fence: Fence, news: MempoolNews) -> Result<bool> {
        let id = scope.member.job.clone();
        let writing = self.write_within_windows(id.name(), move |tx| {
            let job = jobs::lock(tx, &scope.member.job, Lock::Commit)?;
            if job.halted.is_some() || !backlog::is_held(tx, fence)? {
                return Ok(None);
            }
            let next = job.first_unmined();
            wallets::require_noted(tx, job.id.name(), |uses| {
                uses.are_unmined = true;
                news.payments.iter().for_each(|payment| uses.add_ends(&payment.movements.transfers, next));
            })?;
            let dropped = news.departures.iter().map(|departure| depart(tx, &job, departure)).sum::<Result<u64>>()?;
            Ok(Some(dropped + announce(tx, &scope, &job, &news.payments)?))
        });
        Ok(writing.await?.inspect(|notices| self.announce(*notices)).is_some())
    }

    /// For a scan that follows no mempool, and so could never say what has become of them.
    pub async fn forget_pending(&self, chain: &str) -> Result<()> {
        let chain = chain.to_owned();
        self.write(move |tx| tx.execute("DELETE FROM pending WHERE chain = $1", &values![chain]).map(drop)).await
    }
}
