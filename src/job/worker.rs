//! The loop of a worker: send a heartbeat, start what it has been given, and drop what has been taken away.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use tokio::sync::Notify;
use tokio::task::{AbortHandle, JoinError, JoinSet};
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::{Context, End};
use crate::backlog::{Capacity, Fence, Lease, Member, Span};
use crate::mention::Setting;
use crate::model::Height;
use crate::signal::Signal;
use crate::status::Report;
use crate::store::{Heartbeat, HeartbeatReply, Joined};

const SHORTEST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const HEARTBEATS_IN_A_LEASE: u32 = 6;
const PATIENCE_TO_LEAVE: Duration = Duration::from_secs(2);

/// What a worker does with its leases. An error from either kind of work ends the job, and work that is still held when
/// it returns is started again.
#[async_trait]
pub trait Job: Send + Sync + 'static {
    /// What it can take beside the spans that it is reading.
    fn capacity(&self, running: &[&Span]) -> Capacity;

    /// Only then is the lease renewed. Waiting for a reply, on back-off or for news counts.
    fn is_progressing(&self, lease: &Lease) -> bool;

    /// What status shows of this worker.
    fn report(&self) -> Report;

    /// A heartbeat can see the job complete before the last commit's reply has come and been counted.
    fn awaits_commit(&self) -> bool {
        false
    }

    /// Whether the job now goes by other rules than this worker, which must then not work on it.
    fn is_overruled(&self, _reply: &HeartbeatReply) -> bool {
        false
    }

    /// Runs for as long as the worker leads. A job that never offers to needs none.
    async fn lead(self: Arc<Self>, _fence: Fence) -> Result<()> {
        bail!("this job has no leader")
    }

    /// Reads a span and commits it. A job that offers to take none needs none.
    async fn read(self: Arc<Self>, _span: Span) -> Result<()> {
        bail!("this job has no spans")
    }
}

/// What a worker does when its chain has halted.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum OnHalt {
    #[default]
    WaitForOperator,
    End,
}

/// This process as a member of one job.
pub struct Worker {
    pub context: Context,
    pub member: Member,
    /// Asks for a heartbeat at once, because there may be work to claim.
    pub wake: Notify,
    pub last_reply: Signal<HeartbeatReply>,
}

impl Worker {
    /// With `restart_at`, the job starts anew from there unless another worker is live.
    pub async fn join(context: Context, member: Member, restart_at: Option<Height>) -> Result<Self> {
        let joined = context.store.join(&member, restart_at).await?;
        Ok(Self::new(context, member, &joined))
    }

    /// One that has joined.
    pub fn new(context: Context, member: Member, joined: &Joined) -> Self {
        if joined.has_namesake {
            warn_of_namesake(&member);
        }
        Self { context, member, wake: Notify::new(), last_reply: Signal::default() }
    }

    /// Serves until the job ends or `beside` fails, then hands back what it holds.
    pub async fn serve(
        &self,
        job: Arc<impl Job>,
        on_halt: OnHalt,
        beside: impl Future<Output = Result<()>>,
    ) -> Result<End> {
        let end = tokio::select! {
            biased;
            () = self.context.stop.cancelled() => Ok(End::Stopped),
            end = self.work(&job, on_halt) => end,
            Err(error) = beside => Err(error),
        };
        self.leave(&job.report()).await;
        end
    }

    /// It does not wait long for a store that is away.
    pub async fn leave(&self, report: &Report) {
        let store = self.context.store.with_patience(PATIENCE_TO_LEAVE);
        let left = timeout(PATIENCE_TO_LEAVE * 2, store.leave(&self.member, report)).await;
        if !matches!(left, Ok(Ok(()))) {
            tracing::warn!("could not hand back the work; it passes on after the lease timeout");
        }
    }

    async fn work(&self, job: &Arc<impl Job>, on_halt: OnHalt) -> Result<End> {
        let longest_pause = (self.member.lease_timeout / HEARTBEATS_IN_A_LEASE).min(LONGEST_PAUSE);
        let (mut tasks, mut idle_pause) = (Tasks::default(), longest_pause);
        loop {
            tasks.reap()?;
            let mut reply = self.send_heartbeat(&**job, &tasks).await?;
            if job.is_overruled(&reply) {
                return Ok(End::Overruled);
            }
            if let Some(reason) = &reply.halted {
                if on_halt == OnHalt::End {
                    return Ok(End::Halted(reason.clone()));
                } else if self.last_reply.get().halted.is_none() {
                    tracing::error!("halted: {reason}");
                }
                reply.leases.clear();
            }
            tasks.keep_to(&reply.leases, job);
            let is_complete = reply.is_complete && reply.halted.is_none();
            self.last_reply.set(reply);
            if is_complete && !job.awaits_commit() {
                return Ok(End::Complete);
            }
            // One that has just run out of work looks again soon, since the others are about to end the job.
            let pause = if tasks.running.is_empty() { idle_pause } else { longest_pause };
            idle_pause = if tasks.running.is_empty() { longest_pause.min(2 * pause) } else { SHORTEST_PAUSE };
            tokio::select! {
                biased;
                Some(ended) = tasks.set.join_next() => outcome(ended)?,
                () = self.wake.notified() => {}
                () = sleep(pause) => {}
            }
        }
    }

    async fn send_heartbeat(&self, job: &impl Job, tasks: &Tasks) -> Result<HeartbeatReply> {
        let held = || tasks.running.values().map(|task| &task.lease);
        let renew = held().filter(|lease| job.is_progressing(lease)).map(|lease| lease.fence().id).collect();
        let capacity = job.capacity(&held().filter_map(Lease::span).collect::<Vec<_>>());
        let heartbeat = Heartbeat { member: self.member.clone(), renew, capacity, report: job.report() };
        let reply = self.context.store.heartbeat(heartbeat).await?;
        if reply.was_displaced {
            warn_of_namesake(&self.member);
        }
        Ok(reply)
    }
}

fn warn_of_namesake(member: &Member) {
    let (name, worker) = (member.id.name(), Setting::Worker);
    tracing::warn!("another process is named {name} too; they share the work, but give each a {worker} of its own");
}

/// One task for each lease. Dropping it cancels them all.
#[derive(Default)]
struct Tasks {
    set: JoinSet<Result<()>>,
    running: BTreeMap<Fence, Task>,
}

/// The work on one lease.
struct Task {
    lease: Lease,
    handle: AbortHandle,
}

impl Tasks {
    /// Forgets those that have ended, and fails if one has.
    fn reap(&mut self) -> Result<()> {
        while let Some(ended) = self.set.try_join_next() {
            outcome(ended)?;
        }
        self.running.retain(|_, task| !task.handle.is_finished());
        Ok(())
    }

    /// Cancels the work on any lease but these, and starts on those of them that have no task.
    fn keep_to(&mut self, leases: &[Lease], job: &Arc<impl Job>) {
        for (_, lost) in self.running.extract_if(.., |_, task| !leases.contains(&task.lease)) {
            lost.handle.abort();
        }
        for lease in leases {
            self.running.entry(lease.fence()).or_insert_with(|| {
                let work = match lease.clone() {
                    Lease::Leader(fence) => job.clone().lead(fence),
                    Lease::Span(span) => job.clone().read(span),
                };
                Task { lease: lease.clone(), handle: self.set.spawn(work.in_current_span()) }
            });
        }
    }
}

fn outcome(ended: Result<Result<()>, JoinError>) -> Result<()> {
    match ended {
        Err(error) if error.is_cancelled() => Ok(()),
        ended => ended?,
    }
}
