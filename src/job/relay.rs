//! A relay's loop: take events from the log, deliver them in order, and commit by moving the cursor.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use tokio::time::{Instant, sleep};
use tracing::Instrument;

use super::Context;
use super::worker::{Job, Worker};
use crate::model::Event;
use crate::relay::{Refusal, Relay, Retry};
use crate::runtime::Runtime;
use crate::store::{Assignment, Capacity, Report, Store};

const BATCH: u64 = 500;
/// The cursor is saved this often at least, which bounds what a kill makes a receiver get twice.
const COMMIT_PACE: Duration = Duration::from_millis(50);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

struct RelayJob {
    relay: Relay,
    store: Store,
    runtime: Runtime,
}

async fn join(context: Context, relay: &Relay) -> Result<Worker> {
    let job = context.store.open_relay(&relay.name).await?;
    let member = context.member(&job, [("its filter", relay.filter.to_string())]);
    Worker::join(context, member, None).await
}

/// Goes as far as a relay can be refused at start.
pub async fn admit_relay(context: Context, relay: &Relay) -> Result<()> {
    join(context, relay).await.map(drop)
}

/// Delivers whenever this process holds the relay's post, until it is stopped.
pub async fn deliver(context: Context, relay: Relay, runtime: Runtime) -> Result<()> {
    let (span, store) = (tracing::info_span!("job", relay = %relay.name), context.store.clone());
    let worker = join(context, &relay).await?;
    worker.serve(Arc::new(RelayJob { relay, store, runtime }), false, async { Ok(()) }).instrument(span).await.map(drop)
}

/// Waits until these relays have delivered every event that there is now. It fails if one has stopped.
pub async fn drained(context: &Context, relays: &[String]) -> Result<()> {
    let last = context.store.last_seq().await?;
    for relay in relays {
        context.store.open_relay(relay).await?;
        while context.store.take_events(relay, 1).await?.first().is_some_and(|event| event.seq <= last) {
            if let Some(cause) = context.store.why_stopped(relay).await? {
                bail!("relay {relay} has stopped at {cause}; mend the receiver, and run the same command to go on");
            }
            sleep(COMMIT_PACE).await;
        }
    }
    Ok(())
}

impl RelayJob {
    /// Sends events until one fails or it is time to commit. Returns the last that is dealt with, and the error.
    async fn send<'a>(&self, mut events: &'a [Event]) -> (Option<&'a Event>, Option<Refusal>) {
        let (started, mut done) = (Instant::now(), None);
        while !events.is_empty() && started.elapsed() < COMMIT_PACE {
            let (part, rest) = events.split_at(events.len().min(self.relay.destination.batch_size()));
            let wanted: Vec<_> = part.iter().filter(|event| self.relay.filter.admits(event)).collect();
            if let Err((sent, refusal)) = self.relay.destination.send(&wanted).await {
                let before = part.iter().take_while(|event| event.seq < wanted[sent].seq).last();
                let cause = format!("event {}: {}", wanted[sent].seq, refusal.cause);
                return (before.or(done), Some(Refusal { cause, ..refusal }));
            }
            (done, events) = (part.last(), rest);
        }
        (done, None)
    }

    /// Keeps the post, so that no other worker sends either. A replay or a restart takes it away.
    async fn stop(&self, post: &Assignment, cause: &str) -> Result<()> {
        self.store.stop_relay(&self.relay.name, post).await?;
        tracing::error!("{cause}; the relay has stopped, and `chaintap status` says how to go on");
        std::future::pending().await
    }
}

#[async_trait]
impl Job for RelayJob {
    fn wants(&self, _running: &[Assignment]) -> Capacity {
        Capacity::only_post(true)
    }

    /// Every send has a timeout, and a receiver that is down is down for other workers too.
    fn is_progressing(&self, _assignment: &Assignment) -> bool {
        true
    }

    fn report(&self) -> Report {
        Report::default()
    }

    async fn work(self: Arc<Self>, post: Assignment) -> Result<()> {
        let (name, mut failures) = (&self.relay.name, 0);
        let mut events: Vec<Event> = Vec::new();
        loop {
            if events.is_empty() {
                let news = self.store.news();
                events = self.store.take_events(name, BATCH).await?;
                if events.is_empty() {
                    news.await;
                    continue;
                }
            }
            let (delivered, refusal) = self.send(&events).await;
            let error = refusal.as_ref().map(|refusal| refusal.cause.clone());
            if !self.store.commit_events(name, &post, delivered, error).await? {
                return Ok(());
            }
            let delivered = delivered.map(|event| event.seq);
            events.retain(|event| Some(event.seq) > delivered);
            if delivered.is_some() && std::mem::take(&mut failures) > 2 {
                tracing::info!("delivering again");
            }
            let Some(Refusal { cause, retry }) = refusal else { continue };
            let Retry::After(asked) = retry else { return self.stop(&post, &cause).await };
            failures += 1;
            if failures % 10 == 3 {
                tracing::warn!("{cause}; it is retried until it is delivered or skipped");
            }
            sleep(self.runtime.backoff(failures, FIRST_RETRY, LONGEST_RETRY).max(asked)).await;
        }
    }
}
