//! Keeps asking every endpoint how far it has come.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{join, join_all};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::chain::{Chain, Family};
use crate::model::{Height, Identity, Reach};
use crate::pool::{EndpointId, FaultKind, Pool};
use crate::signal::Signal;

const QUICKEST_POLL: Duration = Duration::from_millis(100);
const SLOWEST_POLL: Duration = Duration::from_secs(1);
/// The final height can move while the head stands still, so it is asked for this often at least.
const FINALITY_POLL: Duration = Duration::from_secs(3);
const REFUSED_POLL: Duration = Duration::from_secs(15);
const WRONG_CHAIN_POLL: Duration = Duration::from_secs(30);
const OUTAGE_REMINDER: Duration = Duration::from_secs(60);

/// How far a quorum of endpoints has come.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub head: Height,
    /// What the endpoints that stand exactly at the head call it.
    pub head_hashes: Vec<String>,
    pub finalized: Option<Height>,
}

impl Progress {
    fn of(mut reaches: Vec<Reach>, quorum: usize) -> Option<Self> {
        reaches.sort_by_key(|reach| std::cmp::Reverse(reach.finalized));
        let finalized = reaches.get(quorum - 1)?.finalized;
        reaches.sort_by_key(|reach| std::cmp::Reverse(reach.head));
        let head = reaches[quorum - 1].head;
        let head_hashes = reaches.into_iter().filter(|reach| reach.head == head).filter_map(|reach| reach.head_hash);
        Some(Self { head, head_hashes: head_hashes.collect(), finalized })
    }
}

pub struct Heads {
    pub pool: Arc<Pool>,
    pub family: &'static dyn Family,
    pub chain: Arc<dyn Chain>,
    pub identity: Identity,
    pub quorum: usize,
    /// The last block of the job. Once it is final, the head matters little.
    pub last_wanted: Option<Height>,
    /// `None` during an outage.
    pub progress: Signal<Option<Progress>>,
}

impl Heads {
    /// Runs for ever. `found` is what each endpoint has said of its chain so far.
    pub async fn watch(&self, found: Vec<Option<Identity>>) {
        let endpoint = async |(endpoint, found)| {
            let hint = Notify::new();
            let hints = async {
                if let Some(subscription) = self.chain.facts().subscription {
                    self.pool.subscribe(endpoint, subscription, &|| hint.notify_one()).await;
                }
            };
            join(self.poll(endpoint, found, &hint), hints).await
        };
        join(join_all(found.into_iter().enumerate().map(endpoint)), self.tell_of_outages()).await;
    }

    fn report(&self, endpoint: EndpointId, reach: Option<Reach>) {
        self.pool.report(endpoint, reach);
        self.progress.set(Progress::of(self.pool.reaches(), self.quorum));
    }

    async fn poll(&self, endpoint: EndpointId, mut found: Option<Identity>, hint: &Notify) {
        loop {
            match found.take() {
                Some(identity) if identity.may_be(&self.identity) => self.follow(endpoint, hint).await,
                Some(identity) => {
                    let label = self.pool.label(endpoint);
                    tracing::warn!("endpoint {label} is not used: it serves {identity}, not {}", self.identity);
                    sleep(WRONG_CHAIN_POLL).await;
                }
                None => sleep(SLOWEST_POLL / 2).await,
            }
            // What comes back under the same URL may be another node.
            match self.family.identify(&self.pool, endpoint).await {
                Ok(identity) => found = Some(identity),
                Err(fault) if fault.kind == FaultKind::Refused => sleep(REFUSED_POLL).await,
                Err(_) => {}
            }
        }
    }

    /// Returns when the endpoint is down.
    async fn follow(&self, endpoint: EndpointId, hint: &Notify) {
        let mut block_time = self.chain.facts().block_time;
        let mut last: Option<Reach> = None;
        let (mut moved_at, mut asked_all_at, mut misses) = (Instant::now(), Instant::now(), 0);
        loop {
            let recent =
                last.as_ref().filter(|last| last.finalized.is_some() && asked_all_at.elapsed() < FINALITY_POLL);
            if recent.is_none() {
                asked_all_at = Instant::now();
            }
            let told = self.chain.reach(endpoint, recent);
            match async { self.believed(endpoint, told.await?, last.as_ref()).await }.await {
                Ok(mut reach) => {
                    let before = last.as_ref();
                    reach.finalized = reach.finalized.or(before.and_then(|last| Some(last.finalized?.min(reach.head))));
                    if let Some(blocks) = before.and_then(|last| reach.head.checked_sub(last.head + 1)) {
                        let each = moved_at.elapsed().div_f64((blocks + 1) as f64);
                        (block_time, moved_at) = ((block_time * 7 + each.min(block_time * 4)) / 8, Instant::now());
                    }
                    (last, misses) = (Some(reach), 0);
                    self.report(endpoint, last.clone());
                }
                Err(fault) if fault.kind == FaultKind::Throttled => {}
                Err(fault) if misses == 0 && !matches!(fault.kind, FaultKind::Refused | FaultKind::TimedOut) => {
                    misses += 1
                }
                Err(fault) => {
                    tracing::warn!("{fault}; it is taken to be down");
                    return self.report(endpoint, None);
                }
            }
            let is_past_the_end =
                self.last_wanted.is_some() && last.as_ref().and_then(|r| r.finalized) >= self.last_wanted;
            let pace = if is_past_the_end { SLOWEST_POLL } else { (block_time / 4).clamp(QUICKEST_POLL, SLOWEST_POLL) };
            let _ = timeout(if misses > 0 { QUICKEST_POLL } else { pace }, hint.notified()).await;
        }
    }

    async fn tell_of_outages(&self) {
        self.progress.until(Option::is_some).await;
        loop {
            self.progress.until(Option::is_none).await;
            loop {
                match self.quorum {
                    1 => tracing::warn!("no endpoint answers; waiting for one to come back"),
                    quorum => tracing::warn!("fewer than the quorum of {quorum} endpoints can be used; waiting"),
                }
                if timeout(OUTAGE_REMINDER, self.progress.until(Option::is_some)).await.is_ok() {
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
    fn progress_is_the_nth_highest_report() {
        let reach =
            |head, finalized| Reach { head, head_hash: Some(format!("h{head}")), finalized, ..Reach::default() };
        let reaches = vec![reach(90, Some(80)), reach(1000, Some(990)), reach(100, None)];
        let at = |quorum| Progress::of(reaches.clone(), quorum).map(|p| (p.head, p.head_hashes.concat(), p.finalized));
        assert_eq!(at(1), Some((1000, "h1000".to_owned(), Some(990))));
        assert_eq!(at(2), Some((100, "h100".to_owned(), Some(80))));
        assert_eq!(at(3), Some((90, "h90".to_owned(), None)));
        assert_eq!(at(4), None);
    }
}
