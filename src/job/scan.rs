//! A scan: final spans from the backlog and the tip above them, both into the store.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use futures::FutureExt;
use futures::future::try_join5;
use parking_lot::Mutex;
use tokio::time::timeout;
use tracing::Instrument;

use super::lists::{self, Lists};
use super::meter::Meter;
use super::seeding::Seeding;
use super::sink::Sink;
use super::tip::{Tip, TipState};
use super::worker::{Job, Worker};
use super::{Admission, End, ScanSpec, Source};
use crate::extract::Extraction;
use crate::mention::Setting;
use crate::model::{ChainHead, count, describe};
use crate::pool::{Needs, Urgency};
use crate::scanner::{Reading, Run, Scanner};
use crate::store::{Assignment, Capacity, Outcome, Plan, Purpose, Report, Scope, Work};
use crate::watch::{AddressFilter, AddressFormat};

/// The plan is renewed this often even if the chain stands still, since an operator may have rewound it.
const PLAN_PACE: Duration = Duration::from_secs(1);
/// How often a span that waits for its turn looks for other workers' commits.
const TURN_PACE: Duration = Duration::from_millis(200);
/// Blocks that have just become final go before the backlog. A longer step is a gap, of which only the last few do.
const LONGEST_STEP: u64 = 4096;
const URGENT_AFTER_DOWNTIME: u64 = 8;

pub struct Scan {
    source: Source,
    spec: ScanSpec,
    worker: Worker,
    scanner: Scanner,
    sink: Sink,
    meter: Meter,
    lists: Lists,
    filter: Arc<AddressFilter>,
    format: AddressFormat,
    tip_state: Mutex<TipState>,
    seeding: Option<Seeding>,
}

impl Scan {
    pub async fn open(admission: Admission) -> Result<Arc<Self>> {
        let Admission { source, spec, worker, datasets, format, entries, first } = admission;
        let (store, name, params) = (&worker.context.store, &source.name, source.params());
        let (from, to) = (source.spec.from, source.spec.to);
        if !datasets.is_empty() {
            store.create_datasets(datasets.clone()).await?;
        }
        if let Some((path, entries)) = spec.watch.as_deref().zip(entries) {
            lists::import(store, name, path, entries).await?;
        }
        // Only now, or workers that are running would read these blocks without the new addresses.
        store.widen(name, first).await?;
        let filter = Arc::new(AddressFilter::default());
        store.refresh(name, &filter).await?;
        if filter.snapshot().is_empty() {
            tracing::warn!("no address is watched yet; {} or run `chaintap watch add`", Setting::Watch.give());
        }
        params.cautions.iter().for_each(|caution| tracing::warn!("{caution}"));
        let range = to.map_or(format!("from block {first}"), |to| describe(&(from.unwrap_or(first)..=to)));
        tracing::info!("scanning {name} ({}), {range}; the head is {}", params.native_symbol, source.start.head);

        let wants = Extraction { chain: name.clone(), watch: Some(filter.clone()), datasets };
        let (member, assets) = (worker.member.clone(), params.assets.clone());
        Ok(Arc::new(Self {
            scanner: Scanner::new(source.heads.clone(), wants),
            sink: Sink::new(Scope {
                member,
                filter: filter.clone(),
                format: format.clone(),
                assets,
                is_seeded: spec.seeds,
            }),
            meter: Meter::new(),
            lists: Lists::new(source.assets_file.clone(), spec.watch.clone()),
            tip_state: Mutex::default(),
            seeding: spec.seeds.then(Seeding::default),
            source,
            spec,
            worker,
            filter,
            format,
        }))
    }

    pub async fn run(self: Arc<Self>) -> Result<End> {
        let span = tracing::info_span!("job", chain = %self.source.name);
        let store = &self.worker.context.store;
        let beside = async {
            try_join5(
                self.sink.drain(store, &self.meter),
                self.plan(),
                self.keep_seeding(),
                self.lists.notice_edits().map(Ok),
                self.meter.show(&self.source, &self.worker),
            )
            .await
            .map(drop)
        };
        let end = self.worker.serve(self.clone(), self.spec.ends_on_halt, beside).instrument(span.clone()).await?;
        let word = if end == End::Complete { "done" } else { "stopped" };
        span.in_scope(|| {
            tracing::info!("{word}: {} new events from {}", self.sink.events(), self.meter.summary(&self.source))
        });
        Ok(end)
    }

    /// Puts blocks in the backlog as they become final, and keeps up with the watch list. It never returns.
    async fn plan(&self) -> Result<()> {
        let (store, progress, to) = (&self.worker.context.store, &self.source.heads.progress, self.source.spec.to);
        let mut planned = None;
        loop {
            let now = progress.wait_for(Clone::clone).await;
            let through = now.finalized.map(|finalized| finalized.min(to.unwrap_or(finalized)));
            let chain_head = ChainHead { head: now.head, finalized: now.finalized, ..ChainHead::default() };
            store.refresh(&self.source.name, &self.filter).await?;
            let step =
                through.zip(std::mem::replace(&mut planned, through)).map(|(now, before)| now.saturating_sub(before));
            let urgent = step.filter(|step| *step <= LONGEST_STEP).unwrap_or(URGENT_AFTER_DOWNTIME);
            store
                .plan(&self.source.name, Plan { chain_head, through, urgent: if to.is_none() { urgent } else { 0 } })
                .await?;
            self.worker.wake.notify_one();
            let _ = timeout(PLAN_PACE, progress.until(|next| next.as_ref() != Some(&now))).await;
        }
    }

    async fn keep_seeding(&self) -> Result<()> {
        let (Some(seeding), Some(seeder)) = (&self.seeding, self.source.heads.chain.seeder()) else { return Ok(()) };
        seeding.run(&self.worker.context.store, &self.source.name, seeder, &self.format).await
    }

    async fn span(&self, span: Assignment) -> Result<()> {
        let urgency = if span.purpose == Purpose::Urgent { Urgency::NewlyFinal } else { Urgency::Backlog };
        let Run { slots, failures, _reservation } =
            self.scanner.read(span.heights.clone(), Reading::Final(urgency)).await;
        for failure in failures.iter().filter(|_| span.attempts == 0) {
            tracing::warn!("{} failed and will be retried: {}", describe(&failure.heights), failure.error);
        }
        let work = Arc::new(Work { assignment: span.clone(), slots, failures, undo_from: None });
        if let Some(seeding) = &self.seeding {
            self.worker.context.store.refresh(&self.source.name, &self.filter).await?;
            let version = self.filter.snapshot().version;
            seeding.until_seeded(version).await;
        }
        let error = loop {
            let commits = self.sink.commits.get();
            match self.sink.deliver(work.clone()).await {
                Outcome::Committed => break None,
                Outcome::Fenced => return Ok(()),
                Outcome::TooEarly => drop(timeout(TURN_PACE, self.sink.commits.until(|now| *now != commits)).await),
                Outcome::Unreadable(error) => break Some(error),
                Outcome::Conflict { height, held } => break Some(self.tip().investigate(height, &held).await?),
            }
        };
        if let Some(error) = error {
            return self.worker.context.store.finish(&self.worker.member, span, Err(error)).await;
        }
        if span.attempts > 0 && work.failures.is_empty() {
            tracing::info!("{} healed", describe(&span.heights));
        }
        Ok(())
    }

    fn tip(&self) -> Tip<'_> {
        let (chain, store) = (&self.source.name, &self.worker.context.store);
        Tip { chain, store, scanner: &self.scanner, sink: &self.sink, state: &self.tip_state }
    }

    /// A node that has stopped syncing still answers, but must leave the tip to a worker whose nodes have not.
    fn can_follow(&self) -> bool {
        self.source.spec.to.is_none() && self.is_able(Needs::Head(self.worker.standing.get().finalized.unwrap_or(0)))
    }

    fn is_able(&self, needs: Needs) -> bool {
        let lease_timeout = self.worker.member.lease_timeout;
        self.source.can_serve(needs, lease_timeout) && !self.sink.is_stuck(lease_timeout)
    }
}

#[async_trait]
impl Job for Scan {
    fn wants(&self, running: &[Assignment]) -> Capacity {
        let is_able = self.is_able(Needs::Head(0));
        let in_flight = |is_urgent| {
            let spans =
                running.iter().filter(|a| a.purpose != Purpose::Post && (a.purpose == Purpose::Urgent) == is_urgent);
            spans.map(|span| count(&span.heights)).sum::<u64>()
        };
        let (window, span_length) = (self.scanner.window(), self.scanner.run_length());
        let mut wants = self.source.bounds(is_able);
        if self.source.confirms_in_order() {
            wants.within = 0..=*wants.within.end();
        }
        Capacity {
            post: self.can_follow(),
            // Retries get half of the window at most, so that many bad blocks cannot hold up the good ones.
            retry_blocks: (window / 2)
                .saturating_sub(running.iter().filter(|a| a.attempts > 0).map(|a| count(&a.heights)).sum()),
            blocks: self.scanner.room(in_flight(false)),
            urgent_blocks: (window / 2).saturating_sub(in_flight(true)),
            span_length,
            ..wants
        }
    }

    fn is_progressing(&self, assignment: &Assignment) -> bool {
        match assignment.purpose {
            Purpose::Post => self.can_follow(),
            _ => self.is_able(Needs::Final(*assignment.heights.end())),
        }
    }

    fn report(&self) -> Report {
        let failed_at_tip = self.tip_state.lock().failures();
        let (channel, assets_file) = (self.sink.counters(), self.lists.assets());
        Report { channel, failed_at_tip, assets_file, ..self.meter.report(&self.source) }
    }

    fn awaits_commit(&self) -> bool {
        self.sink.is_writing() && !self.sink.is_stuck(self.worker.member.lease_timeout)
    }

    async fn work(self: Arc<Self>, assignment: Assignment) -> Result<()> {
        match assignment.purpose {
            Purpose::Post => self.tip().follow(assignment).await,
            _ => self.span(assignment).await,
        }
    }
}
