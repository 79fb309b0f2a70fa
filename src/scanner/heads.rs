//! Keeps asking every endpoint how far it has come.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{join, join_all};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::cadence::Cadence;
use super::follow::Notice;
use crate::chain::{Chain, ChainParams, Family};
use crate::model::{BlockHash, ChainHead, Height, Identity};
use crate::pool::{EndpointId, FaultKind, Needs, Pool};
use crate::signal::Signal;

const DOWN_POLL: Duration = Duration::from_millis(500);
const REFUSED_POLL: Duration = Duration::from_secs(15);
const WRONG_CHAIN_POLL: Duration = Duration::from_secs(30);
const OUTAGE_REMINDER: Duration = Duration::from_secs(60);
/// An endpoint that is up answers for its head within this time of being urged.
const HEARING: Duration = Duration::from_millis(2500);
const HEARING_PACE: Duration = Duration::from_millis(100);

/// How far a quorum of endpoints has come.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QuorumHead {
    pub head: Height,
    /// What the endpoints that stand exactly at the head call it.
    pub head_hashes: Vec<BlockHash>,
    pub finalized: Option<Height>,
    /// Fewer than a quorum of them are in sync.
    pub is_syncing: bool,
}

impl QuorumHead {
    /// `None` if there are fewer heads than the quorum, which must be at least 1.
    fn of(mut chain_heads: Vec<ChainHead>, quorum: usize) -> Option<Self> {
        chain_heads.sort_by_key(|chain_head| std::cmp::Reverse(chain_head.finalized));
        let finalized = chain_heads.get(quorum - 1)?.finalized;
        chain_heads.sort_by_key(|chain_head| std::cmp::Reverse(chain_head.head));
        let head = chain_heads[quorum - 1].head;
        let is_syncing = chain_heads.iter().filter(|chain_head| !chain_head.is_syncing).count() < quorum;
        let head_hashes = chain_heads
            .into_iter()
            .filter(|chain_head| chain_head.head == head)
            .filter_map(|chain_head| chain_head.head_hash);
        Some(Self { head, head_hashes: head_hashes.collect(), finalized, is_syncing })
    }
}

/// One chain's endpoints and how far they have come. Nothing moves unless [`Self::watch`] runs.
pub struct Heads {
    pub pool: Arc<Pool>,
    pub family: &'static dyn Family,
    pub chain: Arc<dyn Chain>,
    pub identity: Identity,
    pub quorum: usize,
    /// The last block of the job. Once it is final, the head matters little.
    pub last_wanted: Option<Height>,
    /// The least time between two looks at one endpoint.
    pub poll_interval: Duration,
    /// `None` during an outage.
    pub quorum_head: Signal<Option<QuorumHead>>,
    pub(super) cadence: Mutex<Cadence>,
    /// Counts the times that all endpoints were to be looked at out of turn.
    pub(super) urgings: Signal<u64>,
}

impl Heads {
    /// For a job that follows one endpoint's word without end. Other settings are fields.
    pub fn new(pool: Arc<Pool>, family: &'static dyn Family, chain: Arc<dyn Chain>, identity: Identity) -> Self {
        let &ChainParams { block_time, has_fixed_slots, .. } = chain.params();
        let cadence = Mutex::new(Cadence::new(block_time, has_fixed_slots, Instant::now()));
        Self {
            pool,
            family,
            chain,
            identity,
            quorum: 1,
            last_wanted: None,
            poll_interval: Duration::ZERO,
            quorum_head: Signal::default(),
            cadence,
            urgings: Signal::default(),
        }
    }

    /// Has every endpoint looked at soon. The spare ones may otherwise not be known to have a new block.
    pub(super) fn urge(&self) {
        self.urgings.update(|urgings| *urgings += 1);
    }

    /// Urges, and says whether an endpoint with such blocks has answered.
    pub(super) async fn hear_any(&self, needs: Needs) -> bool {
        self.hear(HEARING + self.poll_interval, |since| !self.pool.heard_since(needs, since).is_empty()).await
    }

    /// Whether an endpoint has come to this block. They are looked at anew if none is known to have.
    pub async fn has_block(&self, height: Height) -> bool {
        let needs = Needs::Head(height);
        !self.pool.covering(needs).is_empty() || self.hear_any(needs).await
    }

    /// Waits a moment for so many endpoints to be up.
    pub async fn hear_from(&self, count: usize) {
        let are_up = |_| self.pool.covering(Needs::Head(0)).len() >= count;
        if !are_up(Instant::now()) {
            self.hear(HEARING, are_up).await;
        }
    }

    /// Comes before a question on which every endpoint should have its say.
    pub(super) async fn hear_all(&self) {
        let up = || self.pool.covering(Needs::Head(0)).len();
        if up() > self.quorum {
            self.hear(HEARING, |since| self.pool.heard_since(Needs::Head(0), since).len() >= up()).await;
        }
    }

    async fn hear(&self, patience: Duration, is_enough: impl Fn(Instant) -> bool) -> bool {
        let since = Instant::now();
        self.urge();
        while !is_enough(since) && since.elapsed() < patience {
            sleep(HEARING_PACE).await;
        }
        is_enough(since)
    }

    /// Runs for ever. `found` is what each endpoint has said of its chain so far.
    pub async fn watch(&self, found: Vec<Option<Identity>>) {
        let endpoint = async |(endpoint, found)| {
            let notice = Notice::default();
            let notices = async {
                if let Some(subscription) = self.chain.subscription() {
                    self.pool.subscribe(endpoint, subscription, &|message| notice.set(Some(message.into()))).await;
                }
            };
            join(self.poll(endpoint, found, &notice), notices).await
        };
        join(join_all(found.into_iter().enumerate().map(endpoint)), self.log_outages()).await;
    }

    /// Records an endpoint's head, or with `None` that it is down, and works out the quorum's anew.
    pub(super) fn report(&self, endpoint: EndpointId, chain_head: Option<ChainHead>, looked_at: Instant) {
        self.pool.report(endpoint, chain_head);
        let quorum_head = QuorumHead::of(self.pool.chain_heads(), self.quorum);
        if let Some(quorum_head) = &quorum_head {
            self.cadence.lock().saw(quorum_head.head, looked_at);
        }
        self.quorum_head.set(quorum_head);
    }

    async fn poll(&self, endpoint: EndpointId, mut found: Option<Identity>, notice: &Notice) {
        loop {
            match found.take() {
                Some(identity) if identity.may_be(&self.identity) => self.follow(endpoint, notice).await,
                Some(identity) => {
                    let label = self.pool.label(endpoint);
                    tracing::warn!("endpoint {label} is not used: it serves {identity}, not {}", self.identity);
                    sleep(WRONG_CHAIN_POLL).await;
                }
                None => sleep(DOWN_POLL.max(self.poll_interval)).await,
            }
            // What comes back under the same URL may be another node.
            match self.family.identify(&self.pool, endpoint).await {
                Ok(identity) => found = Some(identity),
                Err(fault) if fault.kind == FaultKind::Refused => sleep(REFUSED_POLL).await,
                Err(_) => {}
            }
        }
    }

    async fn log_outages(&self) {
        self.quorum_head.until(Option::is_some).await;
        loop {
            self.quorum_head.until(Option::is_none).await;
            loop {
                match self.quorum {
                    1 => tracing::warn!("no endpoint answers; waiting for one to come back"),
                    quorum => tracing::warn!("fewer than the quorum of {quorum} endpoints can be used; waiting"),
                }
                if timeout(OUTAGE_REMINDER, self.quorum_head.until(Option::is_some)).await.is_ok() {
                    break;
                }
            }
            tracing::info!("the endpoints are back");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quorum_head_is_the_nth_highest_report() {
        let chain_head = |head, finalized| ChainHead {
            head,
            head_hash: Some(BlockHash::new(format!("h{head}"))),
            finalized,
            ..ChainHead::default()
        };
        let chain_heads = vec![chain_head(90, Some(80)), chain_head(1000, Some(990)), chain_head(100, None)];
        let at = |quorum| {
            QuorumHead::of(chain_heads.clone(), quorum).map(|p| (p.head, p.head_hashes[0].to_string(), p.finalized))
        };
        assert_eq!(at(1), Some((1000, "h1000".to_owned(), Some(990))));
        assert_eq!(at(2), Some((100, "h100".to_owned(), Some(80))));
        assert_eq!(at(3), Some((90, "h90".to_owned(), None)));
        assert_eq!(at(4), None);
    }
}
