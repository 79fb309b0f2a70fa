//! An export: each span of the backlog is one partition, whose runs go through a channel into its files.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use futures::future::try_join;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::meter::Meter;
use super::worker::{Job, Worker};
use super::{Context, End, Source};
use crate::channel::{Channel, Limits};
use crate::extract::{Extraction, Slot};

use crate::files::{self, Archive, Format, Manifest, Partition, Unavailable};
use crate::model::{BlockHash, ChainHead, Height, Heights, count, describe};
use crate::pool::{Needs, Urgency};
use crate::scanner::{Reading, Run, Scanner};
use crate::signal::Signal;
use crate::store::{Assignment, Capacity, Edges, JobSpec, Plan, Report};

/// One partition is read while the one before it is finished and published.
const PARTITIONS_AT_ONCE: usize = 3;
const CHANNEL_BYTES: usize = 16 << 20;
/// A disk or a bucket that takes longer than this over one step is stuck.
const LONGEST_WRITE: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct ExportSpec {
    pub out: String,
    pub format: Format,
    /// Empty for all that the chain has.
    pub datasets: Vec<String>,
    pub partition_size: u64,
    pub is_shared: bool,
}

/// A partition that is worth reading again later.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Unread(String);

struct Export {
    source: Source,
    spec: ExportSpec,
    worker: Worker,
    scanner: Arc<Scanner>,
    archive: Arc<Archive>,
    meter: Meter,
    /// Blocks that are being fetched, and partitions that have runs still to start.
    in_flight: Signal<u64>,
    starting: Signal<u64>,
    /// When each partition's current write began.
    writing: Mutex<std::collections::BTreeMap<i64, Instant>>,
    files: AtomicU64,
}

pub async fn export(context: Context, mut source: Source, spec: ExportSpec) -> Result<End> {
    let datasets =
        if spec.datasets.is_empty() { source.params().datasets.clone() } else { source.datasets(&spec.datasets)? };
    let objects = files::object_store(&spec.out, spec.is_shared, source.heads.pool.runtime().clone())?;
    let identity = source.heads.identity.clone();
    // A folder keeps the name that its chain had before that was built in.
    let numbered = format!("{}-{}", identity.family, identity.id);
    if source.spec.name.is_none() && Archive::chain_name(&*objects).await?.as_ref() == Some(&numbered) {
        source.name = numbered;
    }
    let params = source.params();
    let manifest =
        Manifest::new(&source.name, &identity, spec.format, source.heads.chain.tracer().is_some(), &params.datasets);
    let name = format!("export/{}/{}", source.name, Archive::claim(&*objects, &manifest).await?);
    let from = source.spec.from.unwrap_or(0);
    let job = JobSpec {
        name: name.clone(),
        is_named: true,
        identity,
        id_scheme: "",
        confirms_in_order: false,
        block_time: params.block_time,
        stall_after: params.stall_after,
        first: from,
    };
    context.store.open_job(job).await?;
    // No token can fence a bucket, so workers must cut the same partitions.
    let mut settings = source.settings(&datasets);
    settings.extend([
        ("from", from.to_string()),
        ("to", source.spec.to.map_or("open".to_owned(), |to| to.to_string())),
        ("partition-size", spec.partition_size.to_string()),
    ]);
    let before = Archive::list(objects, spec.format, &datasets).await?;
    let worker =
        Worker::join(context.clone(), context.member(&name, settings), Some(before.first_lacking(from))).await?;
    tracing::info!("exporting {} from block {from} to {}", source.name, spec.out);
    let wants = Extraction { chain: source.name.clone(), watch: None, datasets };
    let (in_flight, starting, writing, files) = Default::default();
    let (scanner, archive) = (Arc::new(Scanner::new(source.heads.clone(), wants)), Arc::new(before));
    let job = Arc::new(Export {
        source,
        spec,
        worker,
        scanner,
        archive,
        meter: Meter::new(),
        in_flight,
        starting,
        writing,
        files,
    });
    let beside = async { try_join(job.plan(), job.meter.show(&job.source, &job.worker)).await.map(drop) };
    let end = job.worker.serve(job.clone(), true, beside).await?;
    let word = if end == End::Complete { "done" } else { "stopped" };
    tracing::info!("{word}: {} files from {}", job.files.load(Ordering::Relaxed), job.meter.summary(&job.source));
    Ok(end)
}

/// Holds a part of a shared count until it is dropped.
struct Share<'a>(&'a Signal<u64>, u64);

impl<'a> Share<'a> {
    fn of(total: &'a Signal<u64>, part: u64) -> Self {
        total.update(|total| *total += part);
        Self(total, part)
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.0.update(|total| *total -= self.1);
    }
}

impl Export {
    /// Puts each partition in the backlog once all of it is final. It never returns.
    async fn plan(&self) -> Result<()> {
        let (progress, size) = (&self.source.heads.progress, self.spec.partition_size);
        loop {
            let now = progress.wait_for(Clone::clone).await;
            let through = now.finalized.and_then(|finalized| match self.source.spec.to {
                Some(to) if to <= finalized => Some(to),
                _ => ((finalized + 1) / size * size).checked_sub(1),
            });
            let chain_head = ChainHead { head: now.head, finalized: now.finalized, ..ChainHead::default() };
            self.worker.context.store.plan(&self.worker.member.job, Plan { chain_head, through, urgent: 0 }).await?;
            self.worker.wake.notify_one();
            let _ = timeout(Duration::from_secs(5), progress.until(|next| next.as_ref() != Some(&now))).await;
        }
    }

    /// Keeps the window full of runs, and puts their blocks in the channel in order.
    async fn fetch(&self, needed: Vec<Heights>, channel: &Channel<Slot>) -> Result<()> {
        let mut starting = Some(Share::of(&self.starting, 1));
        let mut needed = VecDeque::from(needed);
        let mut runs: VecDeque<(AbortOnDropHandle<Run>, Share)> = VecDeque::new();
        let mut previous: Option<(Height, BlockHash)> = None;
        loop {
            while (runs.is_empty() || self.scanner.room(self.in_flight.get()) > 0)
                && let Some(rest) = needed.pop_front()
            {
                let heights = *rest.start()..=(rest.start() + self.scanner.run_length() - 1).min(*rest.end());
                if heights.end() < rest.end() {
                    needed.push_front(heights.end() + 1..=*rest.end());
                }
                let (scanner, share) = (self.scanner.clone(), Share::of(&self.in_flight, count(&heights)));
                let reading = async move { scanner.read(heights, Reading::Final(Urgency::Backlog)).await };
                runs.push_back((AbortOnDropHandle::new(tokio::spawn(reading.in_current_span())), share));
            }
            if needed.is_empty() && starting.take().is_some() {
                self.worker.wake.notify_one();
            }
            let Some((reading, _)) = runs.front_mut() else { return Ok(()) };
            let run = tokio::select! {
                biased;
                run = reading => run?,
                () = self.in_flight.until(|blocks| self.scanner.room(*blocks) > 0), if !needed.is_empty() => continue,
            };
            if let Some(failure) = run.failures.last() {
                return Err(Unread(format!("{}: {}", describe(&failure.heights), failure.error)).into());
            }
            for slot in run.slots {
                let header = slot.link();
                let before = previous.replace((header.height, header.hash.clone()));
                if before.is_some_and(|(height, hash)| height + 1 == header.height && hash != header.parent) {
                    return Err(Unread(format!("block {} does not link to the one before it", header.height)).into());
                }
                let bytes = slot.bytes();
                channel.send(Arc::new(slot), bytes).await;
            }
            runs.pop_front();
        }
    }

    /// The sink: a take commits once its blocks are with the encoders.
    async fn write(&self, span: &Assignment, mut partition: Partition, channel: &Channel<Slot>) -> Result<Edges> {
        let mut edges = Edges::default();
        let mut left: u64 = partition.needed().iter().map(count).sum();
        while left > 0 {
            let mut take = channel.begin_take();
            let blocks = take.take().await;
            for header in blocks.iter().map(|slot| slot.link()) {
                edges.0 = edges.0.or_else(|| (header.height == *span.heights.start()).then(|| header.parent.clone()));
                edges.1 = (header.height == *span.heights.end()).then(|| header.hash.clone());
            }
            let taken = blocks.len() as u64;
            left -= taken;
            self.writing.lock().insert(span.id, Instant::now());
            let encode = move || partition.write(&blocks, left == 0).map(|()| partition);
            partition = self.source.heads.pool.runtime().blocking(encode).await?;
            self.writing.lock().remove(&span.id);
            take.commit();
            self.meter.add(taken);
        }
        self.check_links(&span.heights, &edges).await?;
        self.writing.lock().insert(span.id, Instant::now());
        self.files.fetch_add(partition.publish().await?, Ordering::Relaxed);
        Ok(edges)
    }

    async fn check_links(&self, heights: &Heights, (parent, hash): &Edges) -> Result<()> {
        let below = heights.start().saturating_sub(1);
        let held = self.worker.context.store.final_hashes(&self.worker.member.job, below..=*heights.end()).await?;
        for (height, ours) in [(below, parent), (*heights.end(), hash)] {
            if held.get(&height).zip(ours.as_ref()).is_some_and(|(held, ours)| held != ours) {
                let cause =
                    format!("block {height} does not link to the published file beside it, which may be of a fork");
                return Err(Unread(cause).into());
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Job for Export {
    fn wants(&self, running: &[Assignment]) -> Capacity {
        let is_able = self.source.can_serve(Needs::Head(0), self.worker.member.lease_timeout);
        let (size, free) = (self.spec.partition_size, self.scanner.window().saturating_sub(self.in_flight.get()));
        // Small partitions fill the window together. Large ones follow one another.
        let most = PARTITIONS_AT_ONCE.max((self.scanner.window() / size).min(32) as usize);
        let room = most.saturating_sub(running.len()) as u64 * size;
        let blocks = if self.starting.get() == 0 { room.min(free.max(1)) } else { 0 };
        Capacity {
            blocks,
            retry_blocks: blocks.min(u64::from(running.iter().all(|span| span.attempts == 0))),
            span_length: size,
            aligned: true,
            ..self.source.bounds(is_able)
        }
    }

    fn is_progressing(&self, span: &Assignment) -> bool {
        let is_stuck = self.writing.lock().get(&span.id).is_some_and(|since| since.elapsed() > LONGEST_WRITE);
        !is_stuck && self.source.can_serve(Needs::Final(*span.heights.start()), self.worker.member.lease_timeout)
    }

    fn report(&self) -> Report {
        self.meter.report(&self.source)
    }

    async fn work(self: Arc<Self>, span: Assignment) -> Result<()> {
        let partition = Partition::begin(self.archive.clone(), &span.heights)?;
        let channel = Channel::new(Limits { bytes: CHANNEL_BYTES, ..Limits::default() });
        let needed = partition.needed().into_iter().collect();
        let outcome = try_join(self.fetch(needed, &channel), self.write(&span, partition, &channel)).await;
        self.writing.lock().remove(&span.id);
        let outcome = match outcome {
            Err(error) if error.is::<Unread>() || error.is::<Unavailable>() => {
                tracing::warn!("{} will be tried again: {error:#}", describe(&span.heights));
                Err(format!("{error:#}"))
            }
            outcome => Ok(outcome?.1),
        };
        self.worker.context.store.finish(&self.worker.member, span, outcome).await
    }
}
