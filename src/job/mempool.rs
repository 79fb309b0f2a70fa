//! Tells of payments that wait to be mined. The worker that follows a chain's tip does that, beside it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::backlog::Fence;
use crate::chain::{Look, Mempool, Unmined};
use crate::pool::Fault;
use crate::store::{MempoolNews, Scope, Store};
use crate::watch::WatchVersion;

const PACE: Duration = Duration::from_millis(400);
/// A failure shows once it has lasted so long.
const PATIENCE: Duration = Duration::from_secs(3);
/// A block's commit waits for no more than so many.
const PAYMENTS_IN_A_WRITE: usize = 100;

/// It outlasts a lease, so that a worker which leads again fetches nothing again.
pub struct MempoolWatch {
    mempool: tokio::sync::Mutex<Box<dyn Mempool>>,
    trouble: Mutex<Option<(Instant, String)>>,
}

/// The transactions that the store has been told of, under one version of the watch list.
#[derive(Default)]
struct Told {
    version: WatchVersion,
    tx_hashes: BTreeSet<String>,
}

fn trouble_in(look: &Result<Look, Fault>) -> Option<String> {
    match look {
        Err(fault) | Ok(Look { trouble: Some(fault), .. }) => Some(fault.to_string()),
        Ok(Look { unfetched: 0, .. }) => None,
        Ok(Look { unfetched, .. }) => Some(format!("{unfetched} transactions are still to be fetched")),
    }
}

impl MempoolWatch {
    /// It makes no call until it is followed.
    pub fn new(mempool: Box<dyn Mempool>) -> Self {
        Self { mempool: mempool.into(), trouble: Mutex::default() }
    }

    /// Why payments may not be noticed.
    pub fn trouble(&self) -> Option<String> {
        self.trouble.lock().clone().filter(|(since, _)| since.elapsed() > PATIENCE).map(|(_, cause)| cause)
    }

    fn note(&self, cause: Option<String>) {
        let mut trouble = self.trouble.lock();
        let since = trouble.as_ref().map_or_else(Instant::now, |(since, _)| *since);
        *trouble = cause.map(|cause| (since, cause));
    }

    /// Returns when the lease has passed to another, or the chain has halted. No fault of a node ends it.
    pub async fn follow(&self, store: &Store, scope: &Arc<Scope>, fence: Fence) -> Result<()> {
        let (chain, mut mempool) = (scope.member.job.name(), self.mempool.lock().await);
        let (mut told, mut has_warned) = (Told::default(), false);
        self.note(None);
        loop {
            store.refresh(chain, &scope.filter).await?;
            let version = scope.filter.snapshot().version;
            let awaited = store.awaited(chain).await?;
            let pending = awaited.iter().map(|spend| spend.tx_hash.clone()).collect();
            let look = mempool.look(&scope.filter, awaited).await;
            self.note(trouble_in(&look));
            let trouble = self.trouble();
            if let (false, Some(cause)) = (std::mem::replace(&mut has_warned, trouble.is_some()), trouble) {
                tracing::warn!("payments in the mempool may not be noticed: {cause}");
            }
            let is_behind = look.as_ref().is_ok_and(|look| look.unfetched > 0);
            for news in look.map_or(Vec::new(), |look| told.news(look, version, &pending)) {
                if !store.notice(scope.clone(), fence, news).await? {
                    return Ok(());
                }
            }
            if !is_behind {
                sleep(PACE).await;
            }
        }
    }
}

impl Told {
    /// What the store has to hear of a look, in parts. What has left comes before what has replaced it.
    fn news(&mut self, look: Look, version: WatchVersion, pending: &BTreeSet<String>) -> Vec<MempoolNews> {
        let Look { mut payments, departures, .. } = look;
        let tx_hashes = payments.iter().map(|payment| payment.tx_hash.clone()).collect();
        let before = std::mem::replace(self, Self { version, tx_hashes });
        let is_told = |payment: &Unmined| before.version == version && before.tx_hashes.contains(&payment.tx_hash);
        // A change of the list can add nothing to a notice of the one output that concerns it.
        let is_done = |payment: &Unmined| payment.movements.transfers.len() == 1 && pending.contains(&payment.tx_hash);
        payments.retain(|payment| !is_told(payment) && !is_done(payment));
        payments.sort_by_key(|payment| before.tx_hashes.contains(&payment.tx_hash));
        let left = (!departures.is_empty()).then(|| MempoolNews { payments: Vec::new(), departures });
        let come = payments
            .chunks(PAYMENTS_IN_A_WRITE)
            .map(|part| MempoolNews { payments: part.into(), departures: Vec::new() });
        left.into_iter().chain(come).collect()
    }
}
