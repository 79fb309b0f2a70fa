//! Who gets a new lease, and how much of a span.

use super::Span;
use crate::model::{Height, Heights, count, overlap};

/// A failed span waits this much longer for the worker on which it failed, so that another gets to try it.
const YIELD_MILLIS: i64 = 1000;
/// The rest of a failed range waits so long for what comes of a try of its first part.
pub const REST_WAITS_MILLIS: i64 = 20_000;
const SMALLEST_SHARE: u64 = 4;

/// What a worker is ready to take.
#[derive(Clone, Debug)]
pub struct Capacity {
    pub can_lead: bool,
    /// `None` for a job that has no spans.
    pub spans: Option<SpanCapacity>,
}

/// The spans that a worker is ready to take. Its counts are of heights.
#[derive(Clone, Debug)]
pub struct SpanCapacity {
    /// The heights that are its job. What an operator has asked for is taken outside these bounds too.
    pub within: Heights,
    /// The highest that it can read. `None` while it can read none.
    pub finalized: Option<Height>,
    pub blocks: u64,
    pub urgent_blocks: u64,
    /// The part of `blocks` that may go to blocks that have failed.
    pub retry_blocks: u64,
    pub cut: Cut,
}

/// Where a claim ends.
#[derive(Clone, Copy, Debug)]
pub enum Cut {
    /// After so many heights at most.
    Shared { longest: u64 },
    /// Before a multiple of this, however many workers there are.
    Aligned { size: u64 },
}

/// The kinds of waiting spans, in the order in which they are claimed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    /// Lowest first.
    Urgent,
    /// Those that have failed, the longest due first. By height, low blocks that keep failing would take every retry.
    Retry,
    /// The others, lowest first. Where blocks settle in order, none is read again above one that has failed.
    Fresh,
}

impl SpanCapacity {
    /// The heights of which it could take over a stale span.
    pub fn readable(&self) -> Option<Heights> {
        Some(overlap(&self.within, &(0..=self.finalized?)))
    }

    /// Whether a claim could come of asking.
    pub fn has_room(&self) -> bool {
        self.blocks + self.urgent_blocks > 0
    }
}

/// One worker's claims in one heartbeat.
pub struct Claims<'a> {
    capacity: &'a SpanCapacity,
    finalized: Height,
    /// The live workers that read blocks.
    readers: u64,
    urgent: u64,
    retried: u64,
    fresh: u64,
}

impl<'a> Claims<'a> {
    /// `finalized` is the capacity's.
    pub fn new(capacity: &'a SpanCapacity, finalized: Height, readers: u64) -> Self {
        Self { capacity, finalized, readers, urgent: 0, retried: 0, fresh: 0 }
    }

    /// The last claim of a queue may go past its room, since a span that is cut short costs a commit more.
    pub fn has_room_in(&self, queue: Queue) -> bool {
        match queue {
            Queue::Urgent => self.urgent < self.capacity.urgent_blocks,
            Queue::Retry => self.retried < self.capacity.retry_blocks.min(self.capacity.blocks),
            Queue::Fresh => self.retried + self.fresh < self.capacity.blocks,
        }
    }

    /// The time by which a span must have been due that has failed on this very worker.
    pub fn own_failures_due_by(&self, now: i64) -> i64 {
        if self.readers > 1 { now - YIELD_MILLIS } else { now }
    }

    /// The part of a waiting span that the worker takes.
    pub fn take(&mut self, queue: Queue, span: &Span) -> Heights {
        let part = self.first_part(span);
        *match queue {
            Queue::Urgent => &mut self.urgent,
            Queue::Retry => &mut self.retried,
            Queue::Fresh => &mut self.fresh,
        } += count(&part);
        part
    }

    fn first_part(&self, span: &Span) -> Heights {
        let wanted = match span.purpose.is_requested() {
            true => span.heights.clone(),
            false => overlap(&span.heights, &self.capacity.within),
        };
        let first = *wanted.start();
        let last = match self.capacity.cut {
            Cut::Aligned { size } => first - first % size + size - 1,
            Cut::Shared { longest } => {
                // Spans shrink towards the end, so that all workers finish together.
                let share =
                    if self.readers > 1 { (count(&wanted) / (2 * self.readers)).max(SMALLEST_SHARE) } else { longest };
                self.finalized.min(first + share.min(longest) - 1)
            }
        };
        first..=last.min(*wanted.end())
    }
}

#[cfg(test)]
mod tests {
    use super::super::Purpose::{New, Rescan};
    use super::super::tests::span;
    use super::*;

    const SHARED: Cut = Cut::Shared { longest: 16 };

    fn capacity(cut: Cut) -> SpanCapacity {
        SpanCapacity { within: 10..=200, finalized: Some(300), blocks: 20, urgent_blocks: 4, retry_blocks: 10, cut }
    }

    #[test]
    fn a_claim_is_the_lowest_part_of_a_span_that_the_worker_can_read() {
        for (case, purpose, heights, cut, readers, expected) in [
            ("a long span", New, 50..=150, SHARED, 1, 50..=65),
            ("a short one", New, 50..=52, SHARED, 1, 50..=52),
            ("below its bounds", New, 1..=150, SHARED, 1, 10..=25),
            ("above them", New, 195..=400, SHARED, 1, 195..=200),
            ("a request outside them", Rescan, 1..=5, SHARED, 1, 1..=5),
            ("a request above what is final", Rescan, 298..=400, SHARED, 1, 298..=300),
            ("the last blocks of a cluster", New, 50..=89, SHARED, 4, 50..=54),
            ("its very last", New, 50..=59, SHARED, 4, 50..=53),
            ("a partition", New, 50..=150, Cut::Aligned { size: 40 }, 4, 50..=79),
        ] {
            let part = Claims::new(&capacity(cut), 300, readers).take(Queue::Fresh, &span(purpose, heights, 0));
            assert_eq!(part, expected, "{case}");
        }
    }

    #[test]
    fn retries_take_only_their_part_of_the_room_and_new_final_blocks_have_their_own() {
        let capacity = capacity(SHARED);
        let mut claims = Claims::new(&capacity, 300, 1);
        let room = |claims: &Claims| [Queue::Urgent, Queue::Retry, Queue::Fresh].map(|queue| claims.has_room_in(queue));
        for (queue, heights, expected) in [
            (Queue::Retry, 10..=19, [true, false, true]),
            (Queue::Fresh, 20..=29, [true, false, false]),
            (Queue::Urgent, 30..=33, [false, false, false]),
        ] {
            claims.take(queue, &span(New, heights, 0));
            assert_eq!(room(&claims), expected, "{queue:?}");
        }
    }

    #[test]
    fn a_worker_leaves_its_own_failure_to_others_for_a_moment() {
        let due_by = |readers| Claims::new(&capacity(SHARED), 300, readers).own_failures_due_by(5000);
        assert_eq!([due_by(1), due_by(2)], [5000, 4000]);
    }
}
