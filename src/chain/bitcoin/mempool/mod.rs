//! Follows one node's mempool by its listings, one request at a time.

mod calls;
mod contents;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::Instant;

use self::calls::Node;
use self::contents::Contents;
use super::block::{CoinId, Hash, parse_shown, show};
use super::network::Network;
use crate::chain::{Departure, Look, Mempool, Select, Spend, Unmined};
use crate::pool::{EndpointId, Fault, FaultKind, Needs, Pool};
use crate::watch::{AddressFilter, WatchVersion};

const FETCHING_TIME: Duration = Duration::from_millis(700);
/// A payment that is missing for less may come back, or its rival may be about to show.
const MISSING_UNTIL_GONE: Duration = Duration::from_secs(3);

/// The mempool of a chain of Bitcoin's family.
pub struct Follower {
    /// The scan's, which knows the endpoints that are well.
    scanning: Arc<Pool>,
    pool: Arc<Pool>,
    network: &'static Network,
    /// Mempools differ, so it keeps to one endpoint until that fails.
    endpoint: EndpointId,
    /// Whether that one replaces any transaction, once it has said.
    replaces_any: Option<bool>,
    contents: Arc<Mutex<Contents>>,
    payments: BTreeMap<Hash, Arc<Unmined>>,
    payments_version: WatchVersion,
    missing_since: BTreeMap<Hash, Instant>,
}

impl Follower {
    /// It makes no call yet.
    pub fn new(scanning: Arc<Pool>, network: &'static Network) -> Self {
        let (pool, contents) = (scanning.beside(), Arc::new(Mutex::new(Contents::new(network))));
        let (payments, payments_version, missing_since) = Default::default();
        Self {
            scanning,
            pool,
            network,
            endpoint: 0,
            replaces_any: None,
            contents,
            payments,
            payments_version,
            missing_since,
        }
    }

    fn node(&self) -> Node<'_> {
        // A cap holds for all calls together.
        let pool = if self.scanning.cap(self.endpoint).is_some() { &self.scanning } else { &self.pool };
        Node { pool, endpoint: self.endpoint, network: self.network }
    }

    /// Takes the first endpoint from this one on that is up and in sync.
    fn choose(&mut self, first: EndpointId) -> Result<(), Fault> {
        let mut in_turn = (first..first + self.pool.len()).map(|endpoint| endpoint % self.pool.len());
        let able = self.scanning.covering(Needs::Head(0));
        let is_in_sync = |endpoint| self.scanning.chain_head_of(endpoint).is_some_and(|head| !head.is_syncing);
        let chosen = in_turn.find(|endpoint| able.contains(endpoint) && is_in_sync(*endpoint));
        let chosen = chosen.ok_or_else(|| FaultKind::Unreachable.because("no node is up and in sync"))?;
        if std::mem::replace(&mut self.endpoint, chosen) != chosen {
            (self.replaces_any, self.missing_since) = Default::default();
        }
        Ok(())
    }

    async fn read(&mut self, filter: &Arc<AddressFilter>, awaited: &BTreeMap<Hash, Vec<CoinId>>) -> Result<(), Fault> {
        let ids = self.node().listing().await?;
        let (contents, watched, started) = (self.contents.clone(), filter.clone(), Instant::now());
        contents.lock().await_only(awaited);
        // Not among the CPU work of blocks, which would wait for it.
        let take_in = move || {
            let mut contents = contents.lock();
            contents.list(&ids, started);
            contents.match_again(&watched);
        };
        self.pool.runtime().blocking(take_in).await;
        loop {
            let wanted = self.contents.lock().wanted(self.node().pool.lone_batch_size(self.endpoint) as usize);
            if wanted.is_empty() {
                return Ok(());
            }
            for (id, outcome) in wanted.iter().zip(self.node().transactions(wanted.clone()).await?) {
                self.contents.lock().fetched(*id, outcome, filter);
            }
            if started.elapsed() > FETCHING_TIME {
                return Ok(());
            }
        }
    }

    async fn payments(&mut self, filter: &AddressFilter) -> Vec<Arc<Unmined>> {
        if self.replaces_any.is_none() {
            self.replaces_any = self.node().policy().await.ok().map(|policy| policy.fullrbf);
        }
        let (contents, snapshot) = (self.contents.lock(), filter.snapshot());
        let mut known = std::mem::take(&mut self.payments);
        if std::mem::replace(&mut self.payments_version, snapshot.version) != snapshot.version {
            known.clear();
        }
        for (id, transaction) in contents.paying() {
            let read = || Unmined {
                tx_hash: show(id),
                movements: Arc::new(transaction.movements(Select::Watched(&snapshot), None)),
                is_replaceable: self.replaces_any != Some(false) || contents.is_replaceable(transaction),
            };
            self.payments.insert(*id, known.remove(id).unwrap_or_else(|| Arc::new(read())));
        }
        self.payments.values().cloned().collect()
    }

    /// Nothing is gone while its rival may be among what is still to be fetched, or the node loads its mempool.
    async fn departures(
        &mut self,
        awaited: impl Iterator<Item = &Hash>,
        is_behind: bool,
    ) -> Result<Vec<Departure>, Fault> {
        let (mut departures, mut gone) = (Vec::new(), Vec::new());
        let earlier = std::mem::take(&mut self.missing_since);
        for id in awaited.filter(|id| !self.contents.lock().is_listed(id)) {
            let since = earlier.get(id).copied().unwrap_or_else(Instant::now);
            self.missing_since.insert(*id, since);
            match self.contents.lock().rival(id) {
                Some(rival) => departures.push(Departure::Replaced { tx_hash: show(id), by: show(rival) }),
                None if since.elapsed() > MISSING_UNTIL_GONE && !is_behind => gone.push(show(id)),
                None => {}
            }
        }
        let is_any_unexplained = self.missing_since.len() > departures.len();
        if is_any_unexplained && !self.node().policy().await.is_ok_and(|policy| policy.loaded != Some(false)) {
            self.missing_since.clear();
        } else if !gone.is_empty() {
            let head = self.node().head().await?;
            departures.extend(gone.into_iter().map(|tx_hash| Departure::Gone { tx_hash, head: head.clone() }));
        }
        Ok(departures)
    }

    async fn look_at_one(&mut self, filter: &Arc<AddressFilter>, awaited: Vec<Spend>) -> Result<Look, Fault> {
        let coins = |inputs: Vec<Vec<u8>>| inputs.into_iter().filter_map(|coin| coin.try_into().ok()).collect();
        let by_id = |Spend { tx_hash, inputs }| Some((parse_shown(&tx_hash)?, coins(inputs)));
        let awaited: BTreeMap<_, _> = awaited.into_iter().filter_map(by_id).collect();
        self.read(filter, &awaited).await?;
        let (unfetched, trouble) = {
            let contents = self.contents.lock();
            (contents.unfetched(), contents.trouble())
        };
        let departures = self.departures(awaited.keys(), unfetched > 0).await?;
        Ok(Look { payments: self.payments(filter).await, departures, unfetched, trouble })
    }
}

#[async_trait]
impl Mempool for Follower {
    async fn look(&mut self, filter: &Arc<AddressFilter>, awaited: Vec<Spend>) -> Result<Look, Fault> {
        self.choose(self.endpoint)?;
        let look = self.look_at_one(filter, awaited).await;
        let has_lied = |look: &Look| look.trouble.as_ref().is_some_and(|fault| fault.kind == FaultKind::False);
        if look.as_ref().map_or(true, has_lied) {
            // A node that has restarted may have other settings, and an empty mempool for a moment.
            (self.replaces_any, self.missing_since) = Default::default();
            self.choose(self.endpoint + 1)?;
        }
        look
    }
}
