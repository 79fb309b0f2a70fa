//! One partition's way: its runs are read side by side, put in a channel in order, and taken into its files.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::Result;
use futures::future::try_join;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::Export;
use crate::backlog::{HeldRange, Span, commit};
use crate::channel::{Channel, Limits};
use crate::extract::Slot;
use crate::files::Partition;
use crate::model::{Failure, Height, Heights, Link, count, describe};
use crate::pool::Urgency;
use crate::scanner::{Reading, Run};
use crate::signal::Signal;

const CHANNEL_BYTES: usize = 16 << 20;

/// Why a partition is worth reading again later.
#[derive(Debug, thiserror::Error)]
pub enum Unread {
    #[error("{}: {}", describe(&.0.heights), .0.error)]
    Failed(Failure),
    #[error("block {0} does not link to the one before it")]
    Unlinked(Height),
    #[error("block {0} does not link to the published file beside it, which may be of a fork")]
    UnlinkedToFile(Height),
}

/// Holds a part of a shared count until it is dropped.
struct Share<'a> {
    total: &'a Signal<u64>,
    part: u64,
}

impl<'a> Share<'a> {
    fn of(total: &'a Signal<u64>, part: u64) -> Self {
        total.update(|total| *total += part);
        Self { total, part }
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.total.update(|total| *total -= self.part);
    }
}

/// A run that is being read. Dropping it cancels that.
struct Started<'a> {
    heights: Heights,
    reading: AbortOnDropHandle<Run>,
    _in_flight: Share<'a>,
}

/// Takes the lowest heights that are still needed, so many at most.
fn next_run(needed: &mut VecDeque<Heights>, length: u64) -> Option<Heights> {
    let (first, last_needed) = needed.pop_front()?.into_inner();
    let last = last_needed.min(first + length - 1);
    if last < last_needed {
        needed.push_front(last + 1..=last_needed);
    }
    Some(first..=last)
}

/// Puts a run's slots in the channel. `previous` is the link that was put last.
async fn put(run: Run, previous: &mut Option<Link>, channel: &Channel<Slot>) -> Result<(), Unread> {
    if let Some(lowest) = run.failures.last() {
        return Err(Unread::Failed(lowest.clone()));
    }
    for slot in run.slots {
        let link = slot.link();
        if previous.as_ref().is_some_and(|below| below.height + 1 == link.height && below.hash != link.parent) {
            return Err(Unread::Unlinked(link.height));
        }
        *previous = Some(link);
        let bytes = slot.bytes();
        channel.send(Arc::new(slot), bytes).await;
    }
    Ok(())
}

impl Export {
    /// Publishes the files of a span that are not there yet, and returns what is then held.
    pub(super) async fn write_partition(&self, span: &Span) -> Result<HeldRange> {
        let partition = Partition::begin(self.archive.clone(), &span.heights)?;
        let channel = Channel::new(Limits { bytes: CHANNEL_BYTES, ..Limits::default() });
        let needed = partition.needed().into_iter().collect();
        let outcome = try_join(self.fetch(needed, &channel), self.write(span, partition, &channel)).await;
        self.writing.lock().remove(&span.fence.id);
        outcome.map(|((), held)| held)
    }

    fn start(&self, heights: Heights) -> Started<'_> {
        let (scanner, _in_flight) = (self.scanner.clone(), Share::of(&self.in_flight, count(&heights)));
        let to_read = heights.clone();
        let reading = async move { scanner.read(to_read, Reading::Final(Urgency::Backlog)).await };
        Started { heights, reading: AbortOnDropHandle::new(tokio::spawn(reading.in_current_span())), _in_flight }
    }

    /// The source: it keeps the window full of runs.
    async fn fetch(&self, mut needed: VecDeque<Heights>, channel: &Channel<Slot>) -> Result<()> {
        let mut starting = Some(Share::of(&self.starting, 1));
        let (mut runs, mut previous) = (VecDeque::new(), None);
        let mut longest = u64::MAX;
        let has_room = |in_flight: &u64| self.scanner.room(*in_flight) > 0;
        loop {
            while (runs.is_empty() || has_room(&self.in_flight.get()))
                && let Some(heights) = next_run(&mut needed, self.scanner.run_length().min(longest))
            {
                runs.push_back(self.start(heights));
            }
            if needed.is_empty() && starting.take().is_some() {
                self.worker.wake.notify_one();
            }
            let Some(lowest) = runs.front_mut() else { return Ok(()) };
            let run = tokio::select! {
                biased;
                run = &mut lowest.reading => run?,
                () = self.in_flight.until(has_room), if !needed.is_empty() => continue,
            };
            if run.is_overdrawn {
                // To start the partition again would come to the same blocks with the same estimate.
                longest = count(&lowest.heights) / 2;
                runs.drain(..).rev().for_each(|started| needed.push_front(started.heights.clone()));
                continue;
            }
            put(run, &mut previous, channel).await?;
            runs.pop_front();
        }
    }

    /// The sink: a take commits once its blocks are with the encoders.
    async fn write(&self, span: &Span, mut partition: Partition, channel: &Channel<Slot>) -> Result<HeldRange> {
        let mut held = HeldRange::new(span.heights.clone());
        let mut left: u64 = partition.needed().iter().map(count).sum();
        while left > 0 {
            let mut take = channel.begin_take();
            let slots = take.take().await;
            slots.iter().for_each(|slot| held.see(&slot.link()));
            let taken = slots.len() as u64;
            left -= taken;
            self.writing.lock().insert(span.fence.id, Instant::now());
            let encode = move || partition.write(&slots, left == 0).map(|()| partition);
            partition = self.source.heads.pool.runtime().blocking(encode).await?;
            self.writing.lock().remove(&span.fence.id);
            take.commit();
            self.meter.add(taken);
        }
        self.check_edges(&held).await?;
        self.writing.lock().insert(span.fence.id, Instant::now());
        self.files.fetch_add(partition.publish().await?, Ordering::Relaxed);
        Ok(held)
    }

    async fn check_edges(&self, held: &HeldRange) -> Result<()> {
        let around = held.heights.start().saturating_sub(1)..=*held.heights.end();
        let published = self.worker.context.store.final_hashes(&self.worker.member.job, around).await?;
        match commit::conflict(&published, &held.hashes()) {
            Some(conflict) => Err(Unread::UnlinkedToFile(conflict.height).into()),
            None => Ok(()),
        }
    }
}
