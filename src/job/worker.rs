//! The loop of a worker: beat, start what has been assigned, and drop what has been taken away.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use tokio::sync::Notify;
use tokio::task::{AbortHandle, JoinError, JoinSet};
use tokio::time::sleep;
use tracing::Instrument;

use super::{Context, End};
use crate::signal::Signal;
use crate::store::{Assignment, Capacity, Heartbeat, HeartbeatReply, Member, Report};

const LONGEST_BEAT: Duration = Duration::from_millis(500);
const PATIENCE_TO_LEAVE: Duration = Duration::from_secs(2);

#[async_trait]
pub trait Job: Send + Sync + 'static {
    fn wants(&self, running: &[Assignment]) -> Capacity;

    /// Only then is the assignment renewed. Waiting for a reply, on back-off or for news counts.
    fn is_progressing(&self, assignment: &Assignment) -> bool;

    fn report(&self) -> Report;

    /// A beat can see the job complete before the last commit's reply has come and been counted.
    fn awaits_commit(&self) -> bool {
        false
    }

    /// An error ends the job. Work that is still assigned when this returns is started again.
    async fn work(self: Arc<Self>, assignment: Assignment) -> Result<()>;
}

pub struct Worker {
    pub context: Context,
    pub member: Member,
    /// Asks for a beat at once, because there may be work to claim.
    pub wake: Notify,
    pub standing: Signal<HeartbeatReply>,
}

impl Worker {
    pub async fn join(context: Context, member: Member, restart_at: Option<u64>) -> Result<Self> {
        context.store.join(&member, restart_at).await?;
        Ok(Self { context, member, wake: Notify::new(), standing: Signal::default() })
    }

    /// Serves until the job ends or `beside` fails, then hands back what it holds.
    pub async fn serve(
        &self,
        duty: Arc<impl Job>,
        ends_on_halt: bool,
        beside: impl Future<Output = Result<()>>,
    ) -> Result<End> {
        let end = tokio::select! {
            biased;
            () = self.context.stop.cancelled() => Ok(End::Stopped),
            end = self.beat(&duty, ends_on_halt) => end,
            Err(error) = beside => Err(error),
        };
        let store = self.context.store.with_patience(PATIENCE_TO_LEAVE);
        if !matches!(
            tokio::time::timeout(PATIENCE_TO_LEAVE * 2, store.leave(&self.member, &duty.report())).await,
            Ok(Ok(()))
        ) {
            tracing::warn!("could not hand back the work; it passes on after the lease timeout");
        }
        end
    }

    async fn beat(&self, duty: &Arc<impl Job>, ends_on_halt: bool) -> Result<End> {
        let mut tasks = JoinSet::new();
        let mut running: BTreeMap<(i64, i64), (Assignment, AbortHandle)> = BTreeMap::new();
        loop {
            while let Some(ended) = tasks.try_join_next() {
                outcome(ended)?;
            }
            running.retain(|_, (_, task)| !task.is_finished());
            let held: Vec<_> = running.values().map(|(assignment, _)| assignment.clone()).collect();
            let renew = held.iter().filter(|assignment| duty.is_progressing(assignment)).map(|a| a.id).collect();
            let beat =
                Heartbeat { member: self.member.clone(), renew, wants: duty.wants(&held), report: duty.report() };
            let mut standing = self.context.store.beat(beat).await?;
            if let Some(reason) = &standing.halted {
                if ends_on_halt {
                    return Ok(End::Halted(reason.clone()));
                } else if self.standing.get().halted.is_none() {
                    tracing::error!("halted: {reason}");
                }
                standing.assignments.clear();
            }
            for (_, (_, task)) in
                running.extract_if(.., |_, (assignment, _)| !standing.assignments.contains(assignment))
            {
                task.abort();
            }
            for assignment in &standing.assignments {
                running.entry((assignment.id, assignment.token)).or_insert_with(|| {
                    (assignment.clone(), tasks.spawn(duty.clone().work(assignment.clone()).in_current_span()))
                });
            }
            let is_complete = standing.is_complete && standing.halted.is_none();
            self.standing.set(standing);
            if is_complete && !duty.awaits_commit() {
                return Ok(End::Complete);
            }
            tokio::select! {
                biased;
                Some(ended) = tasks.join_next() => outcome(ended)?,
                () = self.wake.notified() => {}
                () = sleep((self.member.lease_timeout / 6).min(LONGEST_BEAT)) => {}
            }
        }
    }
}

fn outcome(ended: Result<Result<()>, JoinError>) -> Result<()> {
    match ended {
        Err(error) if error.is_cancelled() => Ok(()),
        ended => ended?,
    }
}
