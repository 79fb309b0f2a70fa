//! An export: each span of the backlog is one partition, whose runs go through a channel into its files.

mod partition;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use futures::future::try_join;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use self::partition::Unread;
use super::meter::Meter;
use super::worker::{Job, OnHalt, Worker};
use super::{Context, End, Source};
use crate::backlog::plan::Plan;
use crate::backlog::{Capacity, Cut, JobSpec, Lease, LeaseId, Span, SpanCapacity};
use crate::error::BadInput;
use crate::extract::{ByDefault, Extraction, RowSpec, Selection};
use crate::files::{self, Archive, Contents, Encoding, Manifest, ObjectStore, Unavailable};
use crate::model::{Height, JobId, Moment, describe};
use crate::pool::Needs;
use crate::scanner::{RangeEnd, Scanner};
use crate::signal::Signal;
use crate::status::Report;

/// One partition is read while the one before it is finished and published.
const PARTITIONS_AT_ONCE: u64 = 3;
const SMALL_PARTITIONS_AT_ONCE: u64 = 32;
/// Each is an open file, and an ABI may have hundreds of events.
const MOST_DRAFTS: u64 = 256;
const PLAN_PACE: Duration = Duration::from_secs(5);
/// A disk or a bucket that takes longer than this over one step is stuck.
const LONGEST_WRITE: Duration = Duration::from_secs(600);

/// Where an export writes, and what.
#[derive(Clone)]
pub struct ExportSpec {
    pub out: String,
    pub encoding: Encoding,
    pub rows: RowSpec,
    /// Each takes the place of the source's first or last block.
    pub from_time: Option<Moment>,
    pub to_time: Option<Moment>,
    pub partition_size: u64,
    /// Other workers may write there at the same time.
    pub is_shared: bool,
}

/// One worker's part in one export.
struct Export {
    source: Source,
    spec: ExportSpec,
    worker: Worker,
    scanner: Arc<Scanner>,
    archive: Arc<Archive>,
    meter: Meter,
    /// Blocks that are being fetched.
    in_flight: Signal<u64>,
    /// Partitions that have runs still to start.
    starting: Signal<u64>,
    /// When each partition's current write began.
    writing: Mutex<BTreeMap<LeaseId, Instant>>,
    files: AtomicU64,
}

/// Writes the files that the destination lacks. It ends when it has its last block, or is stopped.
pub async fn export(context: Context, mut source: Source, spec: ExportSpec) -> Result<End> {
    let selection = source.select(&spec.rows, ByDefault::All)?;
    let Some(found) = context.stop.run_until_cancelled(find_range(&mut source, &spec)).await else {
        return Ok(End::Stopped);
    };
    found?;
    let job = Arc::new(Export::open(context, source, spec, selection).await?);
    let beside = async { try_join(job.plan(), job.meter.show(&job.source, &job.worker)).await.map(drop) };
    let end = job.worker.serve(job.clone(), OnHalt::End, beside).await?;
    let word = if end == End::Complete { "done" } else { "stopped" };
    tracing::info!("{word}: {} files from {}", job.files.load(Ordering::Relaxed), job.meter.summary(&job.source));
    Ok(end)
}

/// Gives the source the blocks that the times stand for.
async fn find_range(source: &mut Source, spec: &ExportSpec) -> Result<()> {
    if let Some(time) = spec.from_time {
        source.spec.from = Some(source.heads.height_of(time.first, RangeEnd::Lower).await?);
    }
    if let Some(time) = spec.to_time {
        let first_after = source.heads.height_of(time.last + 1, RangeEnd::Upper).await?;
        source.spec.to = Some(first_after.checked_sub(1).ok_or(BadInput::NoBlockInRange)?);
    }
    if source.bounds().is_empty() { Err(BadInput::NoBlockInRange.into()) } else { Ok(()) }
}

/// Makes the destination this chain's, or checks that it is, and returns the job that fills it.
async fn claim(
    objects: &dyn ObjectStore,
    source: &mut Source,
    encoding: Encoding,
    selection: &Selection,
) -> Result<JobId> {
    let identity = &source.heads.identity;
    // A folder keeps the name that its chain had before that was built in.
    let numbered = format!("{}-{}", identity.family, identity.id);
    if source.spec.name.is_none() && Manifest::chain_name(objects).await?.as_ref() == Some(&numbered) {
        source.name = numbered;
    }
    let contents = Contents {
        datasets: selection.offered(&source.params().datasets),
        has_traces: source.heads.chain.tracer().is_some(),
        contracts: selection.contracts(),
        events: selection.declarations(),
    };
    let manifest = Manifest::new(&source.name, identity, encoding, contents);
    Ok(JobId::Export { chain: source.name.clone(), folder: manifest.claim(objects).await? })
}

/// The end of the last partition of which every height is final.
fn last_whole_height(finalized: Height, to: Option<Height>, partition_size: u64) -> Option<Height> {
    match to {
        Some(to) if to <= finalized => Some(to),
        _ => ((finalized + 1) / partition_size * partition_size).checked_sub(1),
    }
}

impl Export {
    async fn open(context: Context, mut source: Source, spec: ExportSpec, selection: Selection) -> Result<Self> {
        let objects = files::object_store(&spec.out, spec.is_shared, source.heads.pool.runtime().clone())?;
        let id = claim(&*objects, &mut source, spec.encoding, &selection).await?;
        let from = source.spec.from.unwrap_or(0);
        let job = JobSpec {
            id: id.clone(),
            is_named: true,
            identity: source.heads.identity.clone(),
            id_scheme: "",
            confirms_in_order: false,
            block_time: source.params().block_time,
            stall_after: source.params().stall_after,
            first: from,
        };
        context.store.open_job(job).await?;
        // No token can fence a bucket, so workers must cut the same partitions.
        let mut settings = source.settings(&selection);
        settings.extend([
            ("from", from.to_string()),
            ("to", source.spec.to.map_or("open".to_owned(), |to| to.to_string())),
            ("partition-size", spec.partition_size.to_string()),
        ]);
        let archive = Arc::new(Archive::list(objects, spec.encoding, &selection.datasets()).await?);
        let member = context.member(id, settings);
        let worker = Worker::join(context, member, Some(archive.first_lacking(from))).await?;
        let range = source.spec.to.map_or(format!("from block {from}"), |to| describe(&(from..=to)));
        tracing::info!("exporting {}, {range}, to {}", source.name, spec.out);

        let extraction = Extraction { chain: source.name.clone(), watch: None, selection };
        let scanner = Arc::new(Scanner::new(source.heads.clone(), extraction));
        let (in_flight, starting, writing, files) = Default::default();
        Ok(Self { source, spec, worker, scanner, archive, meter: Meter::new(), in_flight, starting, writing, files })
    }

    /// Puts each partition in the backlog once all of it is final. It returns only if it fails.
    async fn plan(&self) -> Result<()> {
        let (heads, to) = (&self.source.heads.quorum_head, self.source.spec.to);
        loop {
            let now = heads.wait_for(Clone::clone).await;
            let through =
                now.finalized.and_then(|finalized| last_whole_height(finalized, to, self.spec.partition_size));
            let plan = Plan { head: now.head, finalized: now.finalized, through, urgent: 0 };
            self.worker.context.store.plan(&self.worker.member.job, plan).await?;
            self.worker.wake.notify_one();
            let _ = timeout(PLAN_PACE, heads.until(|next| next.as_ref() != Some(&now))).await;
        }
    }
}

#[async_trait]
impl Job for Export {
    fn capacity(&self, running: &[&Span]) -> Capacity {
        let (size, window) = (self.spec.partition_size, self.scanner.window());
        // Small partitions fill the window together. Large ones follow one another.
        let most = (window / size).clamp(PARTITIONS_AT_ONCE, SMALL_PARTITIONS_AT_ONCE);
        let most = most.min(MOST_DRAFTS.div_ceil(self.archive.datasets() as u64));
        let room = most.saturating_sub(running.len() as u64) * size;
        let free = window.saturating_sub(self.in_flight.get()).max(1);
        let is_retrying = running.iter().any(|span| span.attempts > 0);
        let is_able = self.source.can_serve(Needs::Head(0), self.worker.member.lease_timeout);
        let spans = SpanCapacity {
            within: self.source.bounds(),
            finalized: self.source.finalized().filter(|_| is_able),
            blocks: if self.starting.get() == 0 { room.min(free) } else { 0 },
            urgent_blocks: 0,
            retry_blocks: u64::from(!is_retrying),
            cut: Cut::Aligned { size },
        };
        Capacity { can_lead: false, spans: Some(spans) }
    }

    fn is_progressing(&self, lease: &Lease) -> bool {
        let Lease::Span(span) = lease else { return false };
        let is_stuck = self.writing.lock().get(&span.fence.id).is_some_and(|since| since.elapsed() > LONGEST_WRITE);
        !is_stuck && self.source.can_serve(Needs::Final(*span.heights.start()), self.worker.member.lease_timeout)
    }

    fn report(&self) -> Report {
        self.meter.report(&self.source)
    }

    async fn read(self: Arc<Self>, span: Span) -> Result<()> {
        let (store, member) = (&self.worker.context.store, &self.worker.member);
        match self.write_partition(&span).await {
            Ok(held) => store.finish(member, span, held).await,
            Err(error) if error.is::<Unread>() || error.is::<Unavailable>() => {
                tracing::warn!("{} will be tried again: {error:#}", describe(&span.heights));
                store.fail(member, span, format!("{error:#}")).await
            }
            Err(error) => Err(error),
        }
    }
}
