//! A relay's loop: take events from the log, deliver them in order, and commit by moving the cursor.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use tokio::time::{Instant, sleep};
use tracing::Instrument;

use super::Context;
use super::worker::{Job, OnHalt, Worker};
use crate::backlog::{Capacity, Fence, Lease, Span};
use crate::error::Unfinished;
use crate::model::{Log, Message};
use crate::relay::{Refusal, Relay, Retry, Undelivered};
use crate::runtime::Runtime;
use crate::status::Report;
use crate::store::Store;

const BATCH: u64 = 500;
/// The cursor is saved this often at least, which bounds what a kill makes a receiver get twice.
const COMMIT_PACE: Duration = Duration::from_millis(50);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// One worker's part in one relay. Only the leader sends.
struct RelayJob {
    relay: Relay,
    store: Store,
    runtime: Runtime,
}

/// How far one round of sending came.
struct Sent<'a> {
    /// The last event that is dealt with, sent or filtered out.
    delivered: Option<&'a Message>,
    /// Why the next was not.
    refusal: Option<Refusal>,
}

async fn join(context: Context, relay: &Relay) -> Result<Worker> {
    let job = context.store.open_relay(&relay.name).await?;
    let member = context.member(job, [("its filter", relay.filter.to_string())]);
    Worker::join(context, member, None).await
}

/// Goes as far as a relay can be refused at start.
pub async fn admit_relay(context: Context, relay: &Relay) -> Result<()> {
    join(context, relay).await.map(drop)
}

/// Delivers whenever this process holds the relay's lease, until it is stopped.
pub async fn deliver(context: Context, relay: Relay, runtime: Runtime) -> Result<()> {
    let (span, store) = (tracing::info_span!("job", relay = %relay.name), context.store.clone());
    let worker = join(context, &relay).await?;
    worker
        .serve(Arc::new(RelayJob { relay, store, runtime }), OnHalt::WaitForOperator, async { Ok(()) })
        .instrument(span)
        .await
        .map(drop)
}

/// Waits until these relays have delivered every event that there is now. It fails if one has stopped.
pub async fn drained(context: &Context, relays: &[String]) -> Result<()> {
    for relay in relays {
        let last = context.store.last_seq(Log::of_relay(relay)).await?;
        context.store.open_relay(relay).await?;
        while context.store.take(relay, 1).await?.first().is_some_and(|event| event.seq <= last) {
            if let Some(cause) = context.store.why_stopped(relay).await? {
                return Err(Unfinished::RelayStopped { relay: relay.clone(), cause }.into());
            }
            sleep(COMMIT_PACE).await;
        }
    }
    Ok(())
}

impl RelayJob {
    /// Sends events until one fails or it is time to commit.
    async fn send<'a>(&self, mut events: &'a [Message]) -> Sent<'a> {
        let (started, mut done) = (Instant::now(), None);
        while !events.is_empty() && started.elapsed() < COMMIT_PACE {
            let (part, rest) = events.split_at(events.len().min(self.relay.destination.batch_size()));
            let wanted: Vec<_> = part.iter().filter(|event| self.relay.filter.admits(event)).collect();
            if let Err(Undelivered { sent, refusal }) = self.relay.destination.send(&wanted).await {
                let before = part.iter().take_while(|event| event.seq < wanted[sent].seq).last();
                let cause = format!("{} {}: {}", wanted[sent].r#type.log(), wanted[sent].seq, refusal.cause);
                return Sent { delivered: before.or(done), refusal: Some(Refusal { cause, ..refusal }) };
            }
            (done, events) = (part.last(), rest);
        }
        Sent { delivered: done, refusal: None }
    }

    /// Keeps the lease, so that no other worker sends either. A replay or a restart takes it away.
    async fn stop(&self, fence: Fence, cause: &str) -> Result<()> {
        self.store.stop_relay(&self.relay.name, fence).await?;
        tracing::error!("{cause}; the relay has stopped, and `chaintap status` says how to go on");
        std::future::pending().await
    }
}

#[async_trait]
impl Job for RelayJob {
    fn capacity(&self, _running: &[&Span]) -> Capacity {
        Capacity { can_lead: true, spans: None }
    }

    /// Every send has a timeout, and a receiver that is down is down for other workers too.
    fn is_progressing(&self, _lease: &Lease) -> bool {
        true
    }

    fn report(&self) -> Report {
        Report::default()
    }

    async fn lead(self: Arc<Self>, fence: Fence) -> Result<()> {
        let (name, mut failures) = (&self.relay.name, 0);
        let mut events: Vec<Message> = Vec::new();
        loop {
            if events.is_empty() {
                let news = self.store.news();
                events = self.store.take(name, BATCH).await?;
                if events.is_empty() {
                    news.await;
                    continue;
                }
            }
            let Sent { delivered, refusal } = self.send(&events).await;
            let error = refusal.as_ref().map(|refusal| refusal.cause.clone());
            if !self.store.commit_take(name, fence, delivered, error).await? {
                return Ok(());
            }
            let delivered = delivered.map(|event| event.seq);
            events.retain(|event| Some(event.seq) > delivered);
            if delivered.is_some() && std::mem::take(&mut failures) > 2 {
                tracing::info!("delivering again");
            }
            let Some(Refusal { cause, retry }) = refusal else { continue };
            let Retry::After(asked) = retry else { return self.stop(fence, &cause).await };
            if Log::of_relay(name) == Log::Notices {
                // They may expire while it waits.
                events.clear();
            }
            failures += 1;
            if failures % 10 == 3 {
                tracing::warn!("{cause}; it is retried until it is delivered or skipped");
            }
            sleep(self.runtime.backoff(failures, FIRST_RETRY, LONGEST_RETRY).max(asked)).await;
        }
    }
}
