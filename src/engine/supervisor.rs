//! Starts a process's scans and relays, exchanges them at a reload, and ends them together.

use std::pin::pin;
use std::sync::Arc;

use anyhow::Result;
use futures::{Stream, StreamExt, TryFutureExt};
use tokio::task::{AbortHandle, JoinSet};
use tokio_util::sync::CancellationToken;

use super::process::{Process, ScanJob};
use super::reload::{self, Reload, Step};
use super::{ChainSetup, Engine, Setup};
use crate::api::{Guard, Tokens};
use crate::job::{self, End, Lists};
use crate::relay::Relay;
use crate::store::Store;

/// Dropping it ends every job as a kill would.
pub struct Supervisor {
    pub process: Arc<Process>,
    /// As it runs now.
    setup: Setup,
    /// Cancelled with the engine's, when a job fails, and when the scans have ended.
    stop: CancellationToken,
    tasks: JoinSet<Result<End>>,
    scans: Vec<RunningScan>,
    relays: Vec<RunningRelay>,
    next_number: u64,
    guard: Option<Guard>,
}

struct RunningScan {
    job: ScanJob,
    /// `None` until it is spawned.
    task: Option<AbortHandle>,
    end: Option<End>,
}

struct RunningRelay {
    relay: Relay,
    stop: CancellationToken,
    task: AbortHandle,
}

/// A reload that can no longer be refused.
struct Accepted {
    setup: Setup,
    steps: Vec<Step>,
    tokens: Option<Tokens>,
}

impl Supervisor {
    /// It starts nothing yet, and counts every chain as connecting. `guard` is that of the API.
    pub fn new(engine: &Engine, setup: Setup, store: Store, guard: Option<Guard>) -> Self {
        let (process, stop) = (Arc::new(Process::new(engine, &setup, store)), engine.stop.child_token());
        let (tasks, scans, relays) = Default::default();
        let mut supervisor = Self { process, setup, stop, tasks, scans, relays, next_number: 0, guard };
        supervisor.process.report.update(|report| report.chains = supervisor.setup.chains.len());
        for (position, chain) in (1..).zip(supervisor.setup.chains.clone()) {
            let job = supervisor.new_job(chain);
            supervisor.process.expect(&job, position);
            supervisor.scans.push(RunningScan { job, task: None, end: None });
        }
        supervisor
    }

    /// Whether every chain of its latest settings has one.
    pub fn has_last_block(&self) -> bool {
        self.setup.has_last_block()
    }

    /// Returns how each scan has ended, once the relays have too.
    pub async fn run(&mut self, reloads: impl Stream<Item = Result<Reload>>) -> Result<Vec<End>> {
        for index in 0..self.scans.len() {
            self.scans[index] = self.spawn_scan(self.scans[index].job.clone(), None);
        }
        self.spawn_relays();
        let mut outcome = self.supervise(reloads).await;
        self.stop.cancel();
        // The others get to hand back their work, even if one has failed.
        while !self.tasks.is_empty() {
            let reaped = self.reap().await;
            outcome = outcome.and_then(|is_delivered| reaped.map(|()| is_delivered));
        }
        let is_undelivered = !outcome? && self.is_complete();
        Ok(self.scans.iter().map(|scan| scan.end.clone().filter(|_| !is_undelivered).unwrap_or(End::Stopped)).collect())
    }

    fn is_complete(&self) -> bool {
        self.scans.iter().all(|scan| scan.end == Some(End::Complete))
    }

    /// Returns true if every scan is complete, and the relays have delivered their events.
    async fn supervise(&mut self, reloads: impl Stream<Item = Result<Reload>>) -> Result<bool> {
        let (mut reloads, stop, process) = (pin!(reloads.fuse()), self.stop.clone(), self.process.clone());
        while self.is_complete() || self.scans.iter().any(|scan| scan.end.is_none()) {
            let (is_complete, has_tasks) = (self.is_complete(), !self.tasks.is_empty());
            let relays: Vec<_> = self.setup.relays.iter().map(|relay| relay.name.clone()).collect();
            tokio::select! {
                biased;
                reaped = self.reap(), if has_tasks => reaped?,
                drained = job::drained(&process.starter.context, &relays), if is_complete => {
                    return drained.map(|()| true);
                }
                () = stop.cancelled() => break,
                Some(reload) = reloads.next() => self.reload(reload).await?,
            }
        }
        Ok(false)
    }

    /// Waits for the next task to end, and fails if that has.
    async fn reap(&mut self) -> Result<()> {
        let (id, end) = match self.tasks.join_next_with_id().await {
            Some(Err(error)) if !error.is_cancelled() => return Err(error.into()),
            Some(Ok((id, end))) => (id, end?),
            _ => return Ok(()),
        };
        if let Some(scan) = self.scans.iter_mut().find(|scan| scan.task.as_ref().is_some_and(|task| task.id() == id)) {
            scan.end = Some(end);
        }
        Ok(())
    }

    fn new_job(&mut self, setup: ChainSetup) -> ScanJob {
        self.next_number += 1;
        ScanJob { number: self.next_number, setup, stop: self.stop.child_token() }
    }

    /// The first to fail stops everything.
    fn spawn(&mut self, job: impl Future<Output = Result<End>> + Send + 'static) -> AbortHandle {
        let stop = self.stop.clone();
        self.tasks.spawn(job.inspect_err(move |_| stop.cancel()))
    }

    fn spawn_scan(&mut self, job: ScanJob, admitted: Option<job::Admission>) -> RunningScan {
        let task = self.spawn(self.process.clone().scan(job.clone(), admitted));
        RunningScan { job, task: Some(task), end: None }
    }

    /// Those of the settings that are not running. Returns how many.
    fn spawn_relays(&mut self) -> usize {
        let before = self.relays.len();
        for relay in self.setup.relays.clone() {
            if !self.relays.iter().any(|running| running.relay.name == relay.name) {
                let stop = self.stop.child_token();
                let task = self.spawn(self.process.clone().deliver(relay.clone(), stop.clone()));
                self.relays.push(RunningRelay { relay, stop, task });
            }
        }
        self.relays.len() - before
    }

    /// It fails only if a job does meanwhile. A stop cuts it short only before any scan is out of the list.
    async fn reload(&mut self, reload: Result<Reload>) -> Result<()> {
        let Some(accepted) = self.stop.run_until_cancelled(self.accept(reload)).await else { return Ok(()) };
        let outcome = match accepted {
            Ok(accepted) => Ok(self.carry_out(accepted).await?),
            Err(refusal) => Err(refusal),
        };
        self.process.note_reload(outcome);
        Ok(())
    }

    async fn accept(&self, reload: Result<Reload>) -> Result<Accepted> {
        let (reload, tokens) = (reload?, self.guard.as_ref().map(Guard::read_again).transpose()?);
        let awaiting_restart = reload.awaiting_restart(&self.setup);
        let setup = Setup { chains: reload.setup.chains, relays: reload.setup.relays, ..self.setup.clone() };
        let steps = reload::plan(&self.process, self.scans.iter().map(|scan| &scan.job).collect(), &setup).await?;
        if !awaiting_restart.is_empty() {
            tracing::warn!("only a restart can change {}", awaiting_restart.join(", "));
        }
        self.process.report.update(|report| report.awaiting_restart = awaiting_restart);
        Ok(Accepted { setup, steps, tokens })
    }

    /// Returns what it has done, in words.
    async fn carry_out(&mut self, Accepted { setup, steps, tokens }: Accepted) -> Result<String> {
        self.guard.iter().zip(tokens).for_each(|(guard, tokens)| guard.replace(tokens));
        self.setup = setup;
        // First, since one that waits for a chain must not see that go.
        self.end_relays().await?;
        let ended = self.end_scans(&steps).await?;
        let new_scans = self.start_scans(steps);
        // Only now, since a relay that waits for a chain gives up as soon as none is starting.
        ended.into_iter().for_each(|job| self.process.forget(job));
        let new_relays = self.spawn_relays();
        let (scans, relays) = (self.scans.len(), self.relays.len());
        Ok(format!("{new_scans} of {scans} chains and {new_relays} of {relays} relays start anew"))
    }

    async fn until_ended(&mut self, tasks: Vec<AbortHandle>) -> Result<()> {
        while tasks.iter().any(|task| !task.is_finished()) {
            self.reap().await?;
        }
        Ok(())
    }

    /// Those that the settings no longer have as they are.
    async fn end_relays(&mut self) -> Result<()> {
        let wanted = &self.setup.relays;
        let is_wanted =
            |old: &Relay| wanted.iter().any(|new| new.name == old.name && new.fingerprint == old.fingerprint);
        let outgoing: Vec<_> = self.relays.extract_if(.., |running| !is_wanted(&running.relay)).collect();
        for RunningRelay { relay: Relay { name, .. }, stop, .. } in &outgoing {
            stop.cancel();
            if !wanted.iter().any(|new| new.name == *name) {
                tracing::warn!(
                    "relay {name} has ended; if no worker is to have it, run `chaintap relay remove {name}`"
                );
            }
        }
        self.until_ended(outgoing.iter().map(|running| running.task.clone()).collect()).await
    }

    /// Ends those that no step keeps, frees their chains, and returns their numbers.
    async fn end_scans(&mut self, steps: &[Step]) -> Result<Vec<u64>> {
        let is_kept = |number| steps.iter().any(|step| matches!(step, Step::Keep(kept) if *kept == number));
        let is_replaced =
            |number| steps.iter().any(|step| matches!(step, Step::Start { replaces, .. } if *replaces == Some(number)));
        let outgoing: Vec<_> = self.scans.extract_if(.., |scan| !is_kept(scan.job.number)).collect();
        let (replaced, removed): (Vec<_>, Vec<_>) = outgoing.iter().partition(|scan| is_replaced(scan.job.number));
        let tasks = |scans: &[&RunningScan]| scans.iter().filter_map(|scan| scan.task.clone()).collect::<Vec<_>>();
        for RunningScan { job, .. } in &removed {
            job.stop.cancel();
            if let Some(Lists { chain, .. }) = self.process.lists_of(job.number).as_deref() {
                tracing::warn!(
                    "the scan of {chain} has ended; if no worker is to have it, run `chaintap chain retire {chain}`"
                );
            }
        }
        self.until_ended(tasks(&removed)).await?;
        // As by a kill. The next scan takes the work over in one transaction, so the chain is never without a worker.
        tasks(&replaced).iter().for_each(AbortHandle::abort);
        self.until_ended(tasks(&replaced)).await?;
        let ended: Vec<_> = outgoing.iter().map(|scan| scan.job.number).collect();
        ended.iter().for_each(|job| self.process.starter.release(*job));
        Ok(ended)
    }

    /// Returns how many.
    fn start_scans(&mut self, steps: Vec<Step>) -> usize {
        let before = self.scans.len();
        self.process.report.update(|report| report.chains = steps.len());
        for ((position, chain), step) in (1..).zip(self.setup.chains.clone()).zip(steps) {
            let (admitted, is_new) = match step {
                Step::Keep(number) => {
                    self.process.move_to(number, position);
                    continue;
                }
                Step::Start { admission, replaces } => (Some(*admission), replaces.is_none()),
                Step::Await => (None, true),
            };
            let job = self.new_job(chain);
            match is_new {
                true => self.process.expect(&job, position),
                false => self.process.desk.set(job.number, None),
            }
            let running = self.spawn_scan(job, admitted);
            self.scans.push(running);
        }
        self.scans.len() - before
    }
}
