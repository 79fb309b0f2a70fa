//! The store as the sink of a channel: take a batch, commit it with its progress, then commit the take.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::meter::Meter;
use crate::channel::{Channel, Counters, Limits};
use crate::extract::Slot;
use crate::signal::Signal;
use crate::store::{Committed, Outcome, Scope, Store, Work};

const RETRY: Duration = Duration::from_millis(200);
const RETRIES_BETWEEN_WARNINGS: u32 = 50;

/// Work in the channel, and the place for what comes of it.
struct Delivery {
    work: Arc<Work>,
    outcome: Signal<Option<Outcome>>,
}

/// A scan's one way into the store. Work that waits together is committed together.
pub struct Sink {
    channel: Channel<Delivery>,
    pub scope: Arc<Scope>,
    /// When the transaction that is under way began.
    writing_since: Mutex<Option<Instant>>,
    /// Counts the batches in which something was committed.
    pub commits: Signal<u64>,
    events: AtomicU64,
}

impl Sink {
    /// Nothing is committed until it is drained.
    pub fn new(scope: Scope) -> Self {
        let (writing_since, commits, events) = Default::default();
        Self { channel: Channel::new(Limits::default()), scope: Arc::new(scope), writing_since, commits, events }
    }

    /// Puts work in the channel, and waits for what comes of it.
    pub async fn deliver(&self, work: Arc<Work>) -> Outcome {
        let bytes = work.slots.iter().map(Slot::bytes).sum();
        let delivery = Arc::new(Delivery { work, outcome: Signal::default() });
        self.channel.send(delivery.clone(), bytes).await;
        delivery.outcome.wait_for(Clone::clone).await
    }

    /// Runs until the store fails for good.
    pub async fn drain(&self, store: &Store, meter: &Meter) -> Result<()> {
        let (store, mut failures) = (store.with_patience(Duration::ZERO), 0);
        loop {
            let mut take = self.channel.begin_take();
            let mut batch = take.take().await;
            if batch.is_empty() {
                continue;
            }
            batch.sort_by_key(|delivery| delivery.work.slots.first().map(Slot::height));
            *self.writing_since.lock() = Some(Instant::now());
            let committed = store.commit(self.scope.clone(), batch.iter().map(|d| d.work.clone()).collect()).await;
            *self.writing_since.lock() = None;
            match committed {
                Ok(Committed { outcomes, blocks, events, .. }) => {
                    take.commit();
                    failures = 0;
                    meter.add(blocks);
                    self.events.fetch_add(events, Ordering::Relaxed);
                    self.commits.update(|count| *count += u64::from(outcomes.contains(&Outcome::Committed)));
                    batch.iter().zip(outcomes).for_each(|(delivery, outcome)| delivery.outcome.set(Some(outcome)));
                }
                // The take rolls back. If the commit went through after all, the next try finds its spans gone.
                Err(error) if Store::may_pass(&error) => {
                    drop(take);
                    failures += 1;
                    if failures % RETRIES_BETWEEN_WARNINGS == 2 {
                        tracing::warn!("waiting for the store: {error:#}");
                    }
                    sleep(RETRY).await;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Whether a transaction is under way.
    pub fn is_writing(&self) -> bool {
        self.writing_since.lock().is_some()
    }

    /// Whether one has been for longer than this.
    pub fn is_stuck(&self, limit: Duration) -> bool {
        self.writing_since.lock().is_some_and(|since| since.elapsed() > limit)
    }

    /// Its channel's.
    pub fn counters(&self) -> Counters {
        self.channel.counters()
    }

    /// How many it has committed since the start.
    pub fn events(&self) -> u64 {
        self.events.load(Ordering::Relaxed)
    }
}
