//! A scan: final spans from the backlog and the tip above them, both into the store.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use futures::FutureExt;
use futures::future::{pending, try_join, try_join5};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::admission::Seat;
use super::audit::keep_reconciling;
use super::mempool::MempoolWatch;
use super::meter::Meter;
use super::seeding::Seeding;
use super::sink::Sink;
use super::tip::{Tip, TipState};
use super::worker::{Job, Worker};
use super::{Admission, Context, End, Lists, ScanSpec, Source};
use crate::backlog::plan::{self, Plan};
use crate::backlog::{Capacity, Cut, Fence, Lease, Purpose, Span, SpanCapacity};
use crate::books::Books;
use crate::chain::address_format;
use crate::extract::Extraction;
use crate::mention::Setting;
use crate::model::{count, describe};
use crate::pool::{Needs, Urgency};
use crate::scanner::{Reading, Run, Scanner};
use crate::status::Report;
use crate::store::{HeartbeatReply, Outcome, Scope, Work, WorkOf};
use crate::watch::AddressFormat;

/// The plan is renewed this often even if the chain stands still, since an operator may have rewound it.
const PLAN_PACE: Duration = Duration::from_secs(1);
/// How often a span that waits for its turn looks for other workers' commits.
const TURN_PACE: Duration = Duration::from_millis(200);
const EXPIRY_PACE: Duration = Duration::from_mins(10);

/// One worker's part in the scan of one chain.
pub struct Scan {
    source: Source,
    spec: ScanSpec,
    worker: Worker,
    scanner: Scanner,
    sink: Sink,
    meter: Meter,
    lists: Arc<Lists>,
    assets_summary: String,
    format: AddressFormat,
    tip_state: Mutex<TipState>,
    seeding: Option<Seeding>,
    mempool: Option<MempoolWatch>,
}

impl Scan {
    /// Joins the scan, and brings the store in line with the settings: its tables, its lists and its first block.
    pub async fn open(mut admission: Admission, context: Context) -> Result<Arc<Self>> {
        let Seat { worker, first_block: first, asset_change } = admission.join(context).await?;
        if let Err(error) = admission.furnish(&worker.context).await {
            // Or health would take the chain for one that is scanned.
            worker.leave(&Report::default()).await;
            return Err(error);
        }
        let Admission { source, spec, selection, lists, .. } = admission;
        let (store, name, params) = (&worker.context.store, &source.name, source.params());
        let (from, to) = (source.spec.from, source.spec.to);
        asset_change.iter().for_each(|change| tracing::info!("{name}: {change}"));
        // Only now, or workers that are running would read these blocks without the new addresses.
        store.widen(&worker.member.job, first).await?;
        let (filter, format) = (lists.filter.clone(), address_format(std::slice::from_ref(&source.heads.identity)));
        store.refresh(name, &filter).await?;
        if filter.snapshot().is_empty() {
            tracing::warn!("no address is watched yet; {} or run `chaintap watch add`", Setting::Watch.give());
        }
        params.cautions.iter().for_each(|caution| tracing::warn!("{caution}"));
        let range = to.map_or(format!("from block {first}"), |to| describe(&(from.unwrap_or(first)..=to)));
        let coin = source.heads.family.coin(&source.heads.identity.id).and_then(|coin| coin.symbol);
        let coin = coin.map_or(String::new(), |symbol| format!(" ({symbol})"));
        tracing::info!("scanning {name}{coin}, {range}; the head is {}", source.start.head);

        let extraction = Extraction { chain: name.clone(), watch: Some(filter.clone()), selection };
        let (member, assets) = (worker.member.clone(), params.assets.clone());
        Ok(Arc::new(Self {
            scanner: Scanner::new(source.heads.clone(), extraction),
            sink: Sink::new(Scope {
                member,
                filter,
                format: format.clone(),
                assets,
                is_seeded: spec.seeds,
                notify_at: spec.notify_at.iter().copied().collect(),
            }),
            meter: Meter::new(),
            assets_summary: params.assets.summary(),
            lists,
            tip_state: Mutex::default(),
            seeding: spec.seeds.then(Seeding::default),
            mempool: spec.mempool.then(|| source.heads.chain.mempool()).flatten().map(MempoolWatch::new),
            source,
            spec,
            worker,
            format,
        }))
    }

    /// Their nodes answer for as long as the scan is there.
    pub fn books(&self) -> Books {
        self.source.books(&self.worker.context.store)
    }

    /// Ends when its last block is held, or when it is stopped.
    pub async fn run(self: Arc<Self>) -> Result<End> {
        let span = tracing::info_span!("job", chain = %self.source.name);
        let store = &self.worker.context.store;
        let beside = async {
            try_join5(
                self.sink.drain(store, &self.meter),
                self.plan(),
                try_join(self.keep_seeding(), self.keep_expiring_notices()),
                self.lists.notice_edits(self.source.assets_file.clone(), self.spec.watch.as_deref()).map(Ok),
                self.meter.show(&self.source, &self.worker),
            )
            .await
            .map(drop)
        };
        let end = self.worker.serve(self.clone(), self.spec.on_halt, beside).instrument(span.clone()).await?;
        let outcome = || format!("{} new events from {}", self.sink.events(), self.meter.summary(&self.source));
        let news = match end {
            End::Complete => format!("done: {}", outcome()),
            End::Overruled => {
                let change = self.worker.context.stop.run_until_cancelled(store.last_asset_change(&self.source.name));
                format!("following another worker: {}", change.await.transpose()?.flatten().unwrap_or_default())
            }
            End::Stopped | End::Halted(_) => format!("stopped: {}", outcome()),
        };
        span.in_scope(|| tracing::info!("{news}"));
        Ok(end)
    }

    /// Puts blocks in the backlog as they become final, and keeps up with the watch list. It never returns.
    async fn plan(&self) -> Result<()> {
        let (store, heads, to) = (&self.worker.context.store, &self.source.heads.quorum_head, self.source.spec.to);
        let mut planned = None;
        loop {
            let now = heads.wait_for(Clone::clone).await;
            let through = now.finalized.map(|finalized| finalized.min(to.unwrap_or(finalized)));
            let urgent = if to.is_none() { plan::urgent_count(planned, through) } else { 0 };
            store.refresh(&self.source.name, &self.lists.filter).await?;
            store
                .plan(&self.worker.member.job, Plan { head: now.head, finalized: now.finalized, through, urgent })
                .await?;
            planned = through;
            self.worker.wake.notify_one();
            let _ = timeout(PLAN_PACE, heads.until(|next| next.as_ref() != Some(&now))).await;
        }
    }

    async fn keep_seeding(&self) -> Result<()> {
        let (Some(seeding), Some(seeder)) = (&self.seeding, self.source.heads.chain.seeder()) else { return Ok(()) };
        seeding.run(&self.worker.context.store, &self.source.name, seeder, &self.format).await
    }

    async fn keep_reconciling(&self) -> Result<()> {
        let Some(every) = self.spec.reconcile_every else { return pending().await };
        keep_reconciling(&self.books(), every).await
    }

    async fn follow_mempool(&self, fence: Fence) -> Result<()> {
        let store = &self.worker.context.store;
        match &self.mempool {
            Some(mempool) => mempool.follow(store, &self.sink.scope, fence).await,
            None => {
                store.forget_pending(&self.source.name).await?;
                pending().await
            }
        }
    }

    /// Also in a scan that writes none, since an earlier one may have. It never returns.
    async fn keep_expiring_notices(&self) -> Result<()> {
        loop {
            self.worker.context.store.expire_notices().await?;
            sleep(EXPIRY_PACE).await;
        }
    }

    /// Waits until every address that is watched now has been seeded, if addresses are.
    async fn until_seeded(&self) -> Result<()> {
        let Some(seeding) = &self.seeding else { return Ok(()) };
        self.worker.context.store.refresh(&self.source.name, &self.lists.filter).await?;
        let version = self.lists.filter.snapshot().version;
        seeding.until_seeded(version).await;
        Ok(())
    }

    /// Offers work to the store until it is no longer too early.
    async fn deliver_in_turn(&self, work: Arc<Work>) -> Outcome {
        loop {
            let commits = self.sink.commits.get();
            match self.sink.deliver(work.clone()).await {
                Outcome::TooEarly => drop(timeout(TURN_PACE, self.sink.commits.until(|now| *now != commits)).await),
                outcome => return outcome,
            }
        }
    }

    fn tip(&self) -> Tip<'_> {
        let (job, store) = (&self.worker.member.job, &self.worker.context.store);
        Tip { job, store, scanner: &self.scanner, sink: &self.sink, state: &self.tip_state }
    }

    /// A node that has stopped syncing still answers, but must leave the tip to a worker whose nodes have not.
    fn can_follow(&self) -> bool {
        self.source.spec.to.is_none() && self.is_able(Needs::Head(self.worker.last_reply.get().finalized.unwrap_or(0)))
    }

    fn is_able(&self, needs: Needs) -> bool {
        let lease_timeout = self.worker.member.lease_timeout;
        self.source.can_serve(needs, lease_timeout) && !self.sink.is_stuck(lease_timeout)
    }
}

#[async_trait]
impl Job for Scan {
    fn capacity(&self, running: &[&Span]) -> Capacity {
        let in_flight = |counts: fn(&Span) -> bool| {
            running.iter().filter(|span| counts(span)).map(|span| count(&span.heights)).sum()
        };
        let half = (self.scanner.window() / 2).max(1);
        let bounds = self.source.bounds();
        let spans = SpanCapacity {
            // What lies below would keep these from being confirmed.
            within: if self.source.confirms_in_order() { 0..=*bounds.end() } else { bounds },
            finalized: self.source.finalized().filter(|_| self.is_able(Needs::Head(0))),
            blocks: self.scanner.room(in_flight(|span| span.purpose != Purpose::Urgent)),
            urgent_blocks: half.saturating_sub(in_flight(|span| span.purpose == Purpose::Urgent)),
            // Retries get half of the window at most, so that many bad blocks cannot hold up the good ones.
            retry_blocks: half.saturating_sub(in_flight(|span| span.attempts > 0)),
            cut: Cut::Shared { longest: self.scanner.run_length() },
        };
        Capacity { can_lead: self.can_follow(), spans: Some(spans) }
    }

    fn is_progressing(&self, lease: &Lease) -> bool {
        match lease {
            Lease::Leader(_) => self.can_follow(),
            Lease::Span(span) => self.is_able(Needs::Final(*span.heights.end())),
        }
    }

    fn report(&self) -> Report {
        let failed_at_tip = self.tip_state.lock().failures();
        let (channel, assets_file) = (self.sink.counters(), self.lists.assets());
        let mempool_error = self.mempool.as_ref().and_then(MempoolWatch::trouble);
        Report { channel, failed_at_tip, assets_file, mempool_error, ..self.meter.report(&self.source) }
    }

    fn awaits_commit(&self) -> bool {
        self.sink.is_writing() && !self.sink.is_stuck(self.worker.member.lease_timeout)
    }

    fn is_overruled(&self, reply: &HeartbeatReply) -> bool {
        reply.assets.as_ref().is_some_and(|in_force| *in_force != self.assets_summary)
    }

    async fn lead(self: Arc<Self>, fence: Fence) -> Result<()> {
        let tip = self.tip();
        tokio::select! {
            biased;
            end = tip.follow(fence) => end,
            end = self.follow_mempool(fence) => end,
            failure = self.keep_reconciling() => failure,
        }
    }

    async fn read(self: Arc<Self>, span: Span) -> Result<()> {
        let urgency = if span.purpose == Purpose::Urgent { Urgency::NewlyFinal } else { Urgency::Backlog };
        let Run { slots, failures, _reservation, .. } =
            self.scanner.read(span.heights.clone(), Reading::Final(urgency)).await;
        let is_retry = span.attempts > 0;
        for failure in failures.iter().filter(|_| !is_retry) {
            tracing::warn!("{} failed and will be retried: {}", describe(&failure.heights), failure.error);
        }
        let has_healed = is_retry && failures.is_empty();
        self.until_seeded().await?;
        let work = Work { slots, of: WorkOf::Span { span: span.clone(), failures } };
        let error = match self.deliver_in_turn(Arc::new(work)).await {
            Outcome::Unreadable(error) => error,
            Outcome::Conflict(conflict) => self.tip().investigate(conflict).await?,
            Outcome::Committed if has_healed => {
                tracing::info!("{} healed", describe(&span.heights));
                return Ok(());
            }
            Outcome::Committed | Outcome::Fenced | Outcome::TooEarly => return Ok(()),
        };
        self.worker.context.store.fail(&self.worker.member, span, error).await
    }
}
