//! What a commit does with the heights that have been read.

use rangemap::RangeInclusiveSet;

use super::{JobState, Purpose, Span};
use crate::model::{BlockHash, Failure, Hashes, Height, Heights, Link, overlap};
use crate::settle::Finality;

const FIRST_RETRY_MILLIS: i64 = 1000;
const MOST_DOUBLINGS: u64 = 4;
/// So many of the latest final hashes are kept, to name the fork point of a reorg that is too deep.
pub const KEPT_HASHES: u64 = 4096;

/// What the backlog holds below some height.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Below {
    Nothing,
    /// Spans that are being read, and so should be done in a moment.
    InWork,
    Gap,
}

/// What becomes of consecutive heights of a span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposition {
    /// They are settled as final, and held.
    Hold,
    /// Their transfers are only seen, and they go back to be read again once the gap below has closed.
    Park,
    /// They are settled for the addresses whose past was asked for, and for nothing else.
    ReportHistory,
    /// They go back untouched.
    DeferHistory,
}

/// Whether a span should wait for those below it rather than be parked. `below` counts only where order does.
pub fn is_too_early(job: &JobState, below: Below) -> bool {
    job.in_order && below == Below::InWork
}

/// `below` is what is left there once the span itself is out of the backlog, and its failures are in.
pub fn disposition(job: &JobState, purpose: Purpose, below: Below) -> Disposition {
    let is_above_gap = job.in_order && below != Below::Nothing;
    match (purpose, is_above_gap) {
        (Purpose::History, true) => Disposition::DeferHistory,
        (Purpose::History, false) => Disposition::ReportHistory,
        (_, true) => Disposition::Park,
        (_, false) => Disposition::Hold,
    }
}

/// How final heights are settled. The chain has come at least as far as they reach.
pub fn finality(job: &JobState, heights: &Heights) -> Finality {
    Finality::Final { head: job.head.latest.unwrap_or(0).max(*heights.end()) }
}

/// The store holds another hash as final at this height.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    pub height: Height,
    pub held: BlockHash,
}

/// The lowest height at which two sets of hashes differ.
pub fn conflict(held: &Hashes, read: &Hashes) -> Option<Conflict> {
    let differing = held.iter().find(|(height, hash)| read.get(height).is_some_and(|read| read != *hash));
    differing.map(|(height, hash)| Conflict { height: *height, held: hash.clone() })
}

/// All that consecutive links say: the hash at each, and at the height below the first.
pub fn hashes_of(links: &[Link]) -> Hashes {
    let below = links.first().and_then(|first| Some((first.height.checked_sub(1)?, first.parent.clone())));
    below.into_iter().chain(links.iter().map(|link| (link.height, link.hash.clone()))).collect()
}

/// The heights of the tip to undo, highest first: those of `open` that the links do not repeat.
pub fn orphans(open: &Hashes, links: &[Link]) -> Vec<Height> {
    let repeated: Hashes = links.iter().map(|link| (link.height, link.hash.clone())).collect();
    open.iter().rev().filter(|(height, hash)| repeated.get(height) != Some(hash)).map(|(height, _)| *height).collect()
}

/// The last of these final links, whose hashes are worth keeping.
pub fn worth_keeping<'a>(job: &JobState, links: &'a [Link]) -> &'a [Link] {
    &links[links.partition_point(|link| link.height + KEPT_HASHES < job.next_block)..]
}

/// Failed heights as they go back into the backlog.
#[derive(Debug, PartialEq, Eq)]
pub struct Retry {
    pub heights: RangeInclusiveSet<Height>,
    /// Waiting spans that give up the heights of the failure, which are then part of this.
    pub absorbed: Vec<Span>,
    pub purpose: Purpose,
    pub attempts: u64,
    pub wait_millis: i64,
}

/// `waiting` are the spans without a lease that the failure reaches into, which only missing history does.
pub fn retry(span: &Span, failure: &Failure, mut waiting: Vec<Span>) -> Retry {
    let purpose = span.purpose.after_failure();
    waiting.retain(|other| other.purpose.after_failure() == purpose);
    let heights = waiting.iter().chain([span]).map(|span| overlap(&span.heights, &failure.heights)).collect();
    let wait_millis = FIRST_RETRY_MILLIS << span.attempts.min(MOST_DOUBLINGS);
    Retry { heights, absorbed: waiting, purpose, attempts: span.attempts + 1, wait_millis }
}

#[cfg(test)]
mod tests {
    use super::super::tests::{job, span};
    use super::*;
    use crate::model::sketch::{hashes, link};

    #[test]
    fn a_span_is_held_unless_order_matters_and_something_lies_below() {
        for (in_order, purpose, below, waits, expected) in [
            (false, Purpose::New, Below::Gap, false, Disposition::Hold),
            (false, Purpose::Urgent, Below::InWork, false, Disposition::Hold),
            (false, Purpose::History, Below::Gap, false, Disposition::ReportHistory),
            (true, Purpose::Parked, Below::Nothing, false, Disposition::Hold),
            (true, Purpose::Rescan, Below::Gap, false, Disposition::Park),
            (true, Purpose::New, Below::InWork, true, Disposition::Park),
            (true, Purpose::History, Below::Nothing, false, Disposition::ReportHistory),
            (true, Purpose::History, Below::Gap, false, Disposition::DeferHistory),
        ] {
            let job = job(1..=9, in_order);
            let decided = (is_too_early(&job, below), disposition(&job, purpose, below));
            assert_eq!(decided, (waits, expected), "{in_order} {purpose:?} {below:?}");
        }
    }

    #[test]
    fn links_conflict_with_any_final_hash_from_their_parent_up() {
        let read = hashes_of(&[link("4a", "3a"), link("5a", "4a")]);
        for (held, expected) in [("", None), ("2b 3a 5a 6b", None), ("3b 5b", Some(3)), ("3a 5b", Some(5))] {
            assert_eq!(conflict(&hashes(held), &read).map(|conflict| conflict.height), expected, "{held}");
        }
    }

    #[test]
    fn what_the_new_links_do_not_repeat_is_undone_from_the_top() {
        let empty_after_3a = Link { height: 4, ..link("3a", "3a") };
        for (open, links, expected) in [
            ("3a 4a", vec![link("3a", "2a"), link("4a", "3a")], vec![]),
            ("3a 4a 5a", vec![link("3a", "2a"), link("4b", "3a")], vec![5, 4]),
            ("3a 4a", vec![link("3a", "2a"), empty_after_3a], vec![4]),
        ] {
            assert_eq!(orphans(&hashes(open), &links), expected, "{open}");
        }
    }

    #[test]
    fn a_failure_waits_longer_each_time_and_takes_in_like_spans() {
        let waits =
            [0, 1, 4, 99].map(|tries| retry(&span(Purpose::New, 1..=4, tries), &Failure::new(2..=2, ""), vec![]));
        assert_eq!(
            waits.map(|retry| (retry.attempts, retry.wait_millis)),
            [(1, 1000), (2, 2000), (5, 16_000), (100, 16_000)]
        );

        let waiting =
            vec![span(Purpose::Parked, 5..=8, 0), span(Purpose::History, 9..=9, 0), span(Purpose::New, 10..=99, 0)];
        let pruned = retry(&span(Purpose::Urgent, 1..=4, 0), &Failure::new(1..=20, ""), waiting);
        assert_eq!(
            (pruned.purpose, Vec::from_iter(pruned.heights), pruned.absorbed.len()),
            (Purpose::New, vec![1..=8, 10..=20], 2)
        );
    }
}
