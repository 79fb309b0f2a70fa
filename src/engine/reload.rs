//! Works out what new settings mean for a process that runs, and finds whatever is wrong with them before any job ends.

use std::sync::Arc;

use anyhow::Result;
use futures::future::join_all;
use tokio_util::sync::CancellationToken;

use super::process::{Process, ScanJob};
use super::{ChainSetup, Setup, Starter};
use crate::error::BadInput;
use crate::job::{self, Admission, Lists, WatchFile};
use crate::relay::Relay;
use crate::store::ListClaim;

/// Settings that have been read again.
pub struct Reload {
    pub setup: Setup,
    /// They name another store than the one that is open.
    pub moves_store: bool,
}

/// What becomes of one chain of the new settings.
pub enum Step {
    /// This job runs on.
    Keep(u64),
    /// It has been tried out, and may take the place of a job.
    Start { admission: Box<Admission>, replaces: Option<u64> },
    /// It is new, and its nodes are away.
    Await,
}

impl Reload {
    /// The keys that differ, and that hold for the life of a process.
    pub(super) fn awaiting_restart(&self, running: &Setup) -> Vec<String> {
        let keys = [
            ("store", self.moves_store),
            ("listen", self.setup.listen != running.listen),
            ("worker", self.setup.worker != running.worker),
            ("lease-timeout", self.setup.lease_timeout != running.lease_timeout),
        ];
        keys.into_iter().filter(|(_, differs)| *differs).map(|(key, _)| format!("`{key}`")).collect()
    }
}

/// One reload, up to the point from which it cannot be refused.
struct Planner<'a> {
    process: &'a Process,
    /// On a stand-in for the store.
    rehearsal: Starter,
    /// The jobs that no chain of the new settings has kept or replaced so far.
    left: Vec<&'a ScanJob>,
    /// Those of the jobs that run on.
    watch_files: Vec<(Arc<Lists>, WatchFile)>,
}

/// Gives a step for each chain of `setup`. Only when all is found good does it import the watch files.
pub async fn plan(process: &Process, jobs: Vec<&ScanJob>, setup: &Setup) -> Result<Vec<Step>> {
    let Starter { context, store, runtime, .. } = &process.starter;
    let rehearsal = Starter::new(setup, store.scratch_copy().await?, runtime.clone(), CancellationToken::new());
    let mut planner = Planner { process, rehearsal, left: jobs, watch_files: Vec::new() };
    let mut steps = planner.chains(&setup.chains).await?;
    for relay in &setup.relays {
        planner.relay(relay, &setup.chains).await?;
    }

    for step in &mut steps {
        if let Step::Start { admission, replaces: Some(_) } = step {
            admission.furnish(context).await?;
        }
    }
    for (lists, file) in planner.watch_files {
        lists.import(context, file).await?;
    }
    Ok(steps)
}

impl Planner<'_> {
    async fn chains(&mut self, chains: &[ChainSetup]) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        for (position, chain) in (0..).zip(chains) {
            steps.push(self.keep(position, chain).await?.map_or(Step::Await, Step::Keep));
        }
        let changed: Vec<_> =
            (0..).zip(chains).zip(&mut steps).filter(|(_, step)| matches!(step, Step::Await)).collect();
        let sources = join_all(changed.iter().map(|((_, chain), _)| self.process.starter.connect(&chain.source))).await;
        let mut outage = None;
        for (((position, chain), step), source) in changed.into_iter().zip(sources) {
            match source {
                Ok(source) => *step = self.start(position, chain, source).await?,
                Err(error) if error.is::<BadInput>() => return Err(error),
                Err(error) => outage = Some(error.context(format!("chain {} of the config", position + 1))),
            }
        }
        // Only its nodes can say which chain it is, so it may be one that runs, with a slip in its new URL.
        let ends_a_scan = self.left.iter().any(|job| self.process.lists_of(job.number).is_some());
        outage.filter(|_| ends_a_scan).map_or(Ok(steps), Err)
    }

    /// The job that has these very settings, if there is one.
    async fn keep(&mut self, position: u64, chain: &ChainSetup) -> Result<Option<u64>> {
        let is_same = |job: &mut &ScanJob| {
            job.setup.fingerprint == chain.fingerprint && job.setup.assets_file == chain.assets_file
        };
        let Some(job) = self.left.extract_if(.., is_same).next() else { return Ok(None) };
        if let Some(lists) = self.process.lists_of(job.number) {
            self.rehearsal.take(position, &lists.chain)?;
            self.watch_files.extend(lists.read_watch_file(&chain.scan).await?.map(|file| (lists, file)));
        }
        Ok(Some(job.number))
    }

    async fn start(&mut self, position: u64, chain: &ChainSetup, source: job::Source) -> Result<Step> {
        let lists_of = |job: &ScanJob| self.process.lists_of(job.number).filter(|lists| lists.chain == source.name);
        let earlier = self.left.extract_if(.., |job| lists_of(job).is_some()).next();
        // A file that nobody has saved since must not undo what another worker has put in force.
        let claim = match earlier {
            None => ListClaim::Agree,
            Some(job) if job.setup.assets_file == chain.assets_file => ListClaim::Defer,
            Some(_) => ListClaim::Replace,
        };
        let lists = earlier.and_then(lists_of).unwrap_or_else(|| Lists::new(&source));
        let admission = Admission::new(source, chain.scan.clone(), lists, claim).await?;
        self.rehearsal.rehearse(position, &admission).await?;
        Ok(Step::Start { admission: Box::new(admission), replaces: earlier.map(|job| job.number) })
    }

    async fn relay(&self, relay: &Relay, chains: &[ChainSetup]) -> Result<()> {
        let mut known = self.rehearsal.chain_names().await?;
        known.extend(chains.iter().filter_map(|chain| chain.source.name.clone()));
        relay.check_chains(&known)?;
        job::admit_relay(self.rehearsal.context.clone(), relay).await
    }
}
