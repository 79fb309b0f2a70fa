//! Keeps the backlog in step with what is final.

use super::stale::LiveWorker;
use super::{JobState, Purpose, RecordedHead};
use crate::model::{Height, Heights};

/// Workers' endpoints differ in lag, so a lower head counts only when no higher one has come for this long.
const HIGHEST_HEAD_HOLDS_MILLIS: i64 = 30_000;
/// Blocks that have just become final go before the backlog. A longer step is a gap, of which only the last few do.
const LONGEST_STEP: u64 = 4096;
const URGENT_AFTER_DOWNTIME: u64 = 8;

/// One worker's word on how far the chain has come.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub head: Height,
    pub finalized: Option<Height>,
    /// The last height to put in the backlog.
    pub through: Option<Height>,
    /// So many of the last of them go before the gap below them.
    pub urgent: u64,
}

/// How many heights are urgent for a worker that follows the chain, and had planned up to `before`.
pub fn urgent_count(before: Option<Height>, through: Option<Height>) -> u64 {
    let step = through.zip(before).map(|(now, before)| now.saturating_sub(before));
    step.filter(|step| *step <= LONGEST_STEP).unwrap_or(URGENT_AFTER_DOWNTIME)
}

impl Plan {
    /// The record once it has taken this in.
    pub fn record(&self, before: RecordedHead, now: i64) -> RecordedHead {
        let is_stale = before.moved_at.is_none_or(|at| now - at > HIGHEST_HEAD_HOLDS_MILLIS);
        let has_moved = Some(self.head) > before.latest || (Some(self.head) < before.latest && is_stale);
        let finalized = if has_moved && is_stale { self.finalized } else { self.finalized.max(before.finalized) };
        let mut after = RecordedHead { finalized, ..before };
        if has_moved {
            after.latest = Some(self.head);
            after.moved_at = Some(now);
            after.unfinalized_since = before.unfinalized_since.or(Some(now));
        }
        if finalized != before.finalized {
            after.unfinalized_since = None;
        }
        after
    }

    /// The spans to add, lowest first. They follow what is planned without a gap.
    pub fn additions(&self, job: &JobState) -> Vec<(Purpose, Heights)> {
        let Some(through) = self.through else { return Vec::new() };
        let first_urgent = (through + 1).saturating_sub(self.urgent).max(job.next_block);
        let new = first_urgent.checked_sub(1).map(|last| (Purpose::New, job.next_block..=last));
        let spans = new.into_iter().chain([(Purpose::Urgent, first_urgent..=through)]);
        spans.filter(|(_, heights)| !heights.is_empty()).collect()
    }

    /// Whether the job has planned heights above this head, as it does on a false one.
    pub fn is_overshot_by(&self, job: &JobState) -> bool {
        job.id.is_scan() && job.next_block > self.head + 1
    }

    /// The first height to take back from a job that has overshot, unless a live worker knows a higher head than this.
    /// What is held or skipped stays.
    pub fn true_end(&self, job: &JobState, live: &[LiveWorker], last_passed: Option<Height>) -> Option<Height> {
        if live.iter().flat_map(|worker| &worker.readable).any(|heights| *heights.end() > self.head) {
            return None;
        }
        let end = last_passed.max(self.finalized).map_or(0, |last| last + 1).max(job.first_block);
        (end < job.next_block).then_some(end)
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::job;
    use super::*;

    fn plan(head: Height, finalized: Height) -> Plan {
        Plan { head, finalized: Some(finalized), through: Some(finalized), urgent: 0 }
    }

    #[test]
    fn a_lower_head_is_recorded_only_once_the_highest_is_stale() {
        let before = RecordedHead { latest: Some(20), finalized: Some(10), moved_at: Some(0), unfinalized_since: None };
        for (told, now, expected) in [
            (plan(20, 10), 5, (20, 10, 0, None)),
            (plan(21, 10), 5, (21, 10, 5, Some(5))),
            (plan(21, 11), 5, (21, 11, 5, None)),
            (plan(20, 12), 5, (20, 12, 0, None)),
            (plan(21, 9), 5, (21, 10, 5, Some(5))),
            (plan(15, 5), 30_000, (20, 10, 0, None)),
            (plan(15, 5), 30_001, (15, 5, 30_001, None)),
        ] {
            let (latest, finalized, moved_at, unfinalized_since) =
                (Some(expected.0), Some(expected.1), Some(expected.2), expected.3);
            assert_eq!(
                told.record(before, now),
                RecordedHead { latest, finalized, moved_at, unfinalized_since },
                "{told:?}"
            );
        }
    }

    #[test]
    fn the_last_of_what_has_become_final_is_urgent() {
        for (through, urgent, expected) in [
            (9, 5, vec![]),
            (20, 0, vec![(Purpose::New, 10..=20)]),
            (20, 3, vec![(Purpose::New, 10..=17), (Purpose::Urgent, 18..=20)]),
            (11, 8, vec![(Purpose::Urgent, 10..=11)]),
        ] {
            assert_eq!(Plan { urgent, ..plan(99, through) }.additions(&job(1..=9, false)), expected);
        }
        let counts = [None, Some(9000), Some(8997), Some(1)].map(|before| urgent_count(before, Some(9000)));
        assert_eq!(counts, [8, 0, 3, 8]);
    }

    #[test]
    fn a_plan_past_the_head_ends_above_what_is_final_or_held() {
        let job = job(5..=99, false);
        assert_eq!([98, 99].map(|head| plan(head, 10).is_overshot_by(&job)), [true, false]);
        let ends = [(10, None), (10, Some(30)), (1, None), (10, Some(99))]
            .map(|(finalized, held)| plan(50, finalized).true_end(&job, &[], held));
        assert_eq!(ends, [Some(11), Some(31), Some(5), None]);
        let reading_to =
            |last| LiveWorker { id: "w".to_owned().into(), lease_millis: 0, can_lead: true, readable: Some(0..=last) };
        assert_eq!([50, 51].map(|last| plan(50, 10).true_end(&job, &[reading_to(last)], None)), [Some(11), None]);
    }
}
