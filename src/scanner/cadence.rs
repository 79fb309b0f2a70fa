//! When a chain's next block is due. It is pure: the times of new heads go in, and the times to look come out.
//!
//! What has been seen counts for most. A chain that is mined on demand is looked at steadily, whatever it promises.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use crate::model::Height;

const MOVES_KEPT: usize = 16;
const QUICKEST_POLL: Duration = Duration::from_millis(250);
const SLOWEST_POLL: Duration = Duration::from_secs(1);
/// Blocks that come quicker than this are not worth aiming at one by one.
const QUICK: Duration = Duration::from_millis(1250);
/// So much more is slept for each interval that has been regular.
const TRUST_PER_INTERVAL: Duration = Duration::from_secs(1);
const QUICKEST_SPARE_POLL: Duration = Duration::from_secs(10);
const SLOWEST_SPARE_POLL: Duration = Duration::from_secs(60);
/// Where there is no regular interval by which to tell that the others lag.
pub const SPARE_SLOWER: u32 = 3;
const SHORTEST_SILENCE_OF_NOTICES: Duration = Duration::from_secs(5);
const QUICKEST_FINALITY_POLL: Duration = Duration::from_secs(5);
const SLOWEST_FINALITY_POLL: Duration = Duration::from_secs(60);

/// How an endpoint's head is learnt of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Watching {
    Polls,
    /// Its subscription has told of the latest block.
    Notices,
    /// Others are polled in its place, and it is looked at only in case they lag or fail.
    Spare,
}

/// The pattern that the latest blocks have come in.
#[derive(Clone, Copy)]
enum Interval {
    /// A block every so often, on average.
    Quick(Duration),
    Regular {
        period: Duration,
        longest_sleep: Duration,
    },
}

impl Interval {
    fn period(self) -> Duration {
        let (Self::Quick(period) | Self::Regular { period, .. }) = self;
        period
    }
}

/// One for a chain, fed with the quorum's head and shared by all its endpoints.
pub struct Cadence {
    /// Between looks while there is no regular interval.
    steady_poll: Duration,
    /// The interval that the protocol fixes, if it does.
    slot: Option<Duration>,
    head: Option<Height>,
    /// `None` until the head has moved: the first that is seen came at any time before.
    moved_at: Option<Instant>,
    /// When the head is thought to have come, which is a little before it was seen.
    arrived_at: Instant,
    /// The latest ones, oldest first.
    moves: VecDeque<Move>,
}

/// One rise of the head.
struct Move {
    /// Since the rise before.
    took: Duration,
    blocks: u32,
}

fn retry_within(period: Duration) -> Duration {
    (period / 8).clamp(QUICKEST_POLL, SLOWEST_POLL)
}

impl Cadence {
    /// `block_time` sets only how often to look until an interval has been seen.
    pub fn new(block_time: Duration, has_fixed_slots: bool, now: Instant) -> Self {
        let steady_poll = (block_time / 2).clamp(QUICKEST_POLL, SLOWEST_POLL);
        let slot = has_fixed_slots.then_some(block_time);
        Self { steady_poll, slot, head: None, moved_at: None, arrived_at: now, moves: VecDeque::new() }
    }

    /// `at` is when the look that showed this head began.
    pub fn saw(&mut self, head: Height, at: Instant) {
        let Some(before) = self.head.replace(head).filter(|before| *before < head) else { return };
        let blocks = u32::try_from(head - before).unwrap_or(u32::MAX);
        self.arrived_at = self.estimate_arrival(blocks, at);
        if let Some(moved_before) = self.moved_at.replace(at) {
            self.moves.push_back(Move { took: at.duration_since(moved_before), blocks });
        }
        if self.moves.len() > MOVES_KEPT {
            self.moves.pop_front();
        }
    }

    /// When a head came that has risen by `blocks`. It is never later than `seen_at`.
    fn estimate_arrival(&self, blocks: u32, seen_at: Instant) -> Instant {
        let period = match self.interval() {
            Some(Interval::Regular { period, .. }) if blocks == 1 => period,
            _ => return seen_at,
        };
        let due = self.arrived_at + period;
        let step = retry_within(period);
        match seen_at.duration_since(due) {
            // It may have come at any time before, so the next look is a little earlier.
            late if late <= step / 2 => seen_at.min(due) - step / 3,
            // One late block says little of the next.
            late if late < period / 2 => seen_at.min(due + step),
            _ => seen_at,
        }
    }

    /// `None` while the moves are too few or too uneven.
    fn interval(&self) -> Option<Interval> {
        if self.moves.len() < 2 {
            let slot = self.slot.filter(|slot| *slot >= QUICK && self.moved_at.is_some());
            return slot.map(|period| Interval::Regular { period, longest_sleep: period });
        }
        let blocks = self.moves.iter().fold(0_u32, |sum, moved| sum.saturating_add(moved.blocks));
        let mean = self.moves.iter().map(|moved| moved.took).sum::<Duration>() / blocks;
        if mean < QUICK {
            return Some(Interval::Quick(mean.max(QUICKEST_POLL)));
        }
        let mut intervals: Vec<_> = self.moves.iter().map(|moved| moved.took / moved.blocks).collect();
        intervals.sort();
        let median = intervals[intervals.len() / 2];
        intervals.retain(|interval| interval.abs_diff(median) <= median * 3 / 10);
        let kept = intervals.len() as u32;
        let period = intervals.iter().sum::<Duration>() / kept;
        let is_regular = kept >= 2 && 4 * intervals.len() >= 3 * self.moves.len();
        let longest_sleep = (TRUST_PER_INTERVAL * kept).max(self.slot.unwrap_or_default());
        is_regular.then_some(Interval::Regular { period, longest_sleep })
    }

    /// The interval, unless a block is overdue by it.
    fn kept_interval(&self, now: Instant) -> Option<Interval> {
        self.interval().filter(|interval| match *interval {
            Interval::Quick(mean) => now < self.arrived_at + mean * 2 + SLOWEST_POLL,
            Interval::Regular { period, .. } => now < self.arrived_at + period * 3 / 2,
        })
    }

    /// When to look at a head that was `last` heard of then. It may come nearer as time passes.
    pub fn next_look(&self, watching: Watching, last: Instant, now: Instant) -> Instant {
        // A chain that has long stood still is in no hurry.
        let steady = self.steady_poll.max(now.duration_since(self.arrived_at) / 30).min(SLOWEST_POLL);
        match (watching, self.kept_interval(now)) {
            (Watching::Notices, Some(interval)) => last + (interval.period() * 2).max(SHORTEST_SILENCE_OF_NOTICES),
            (Watching::Notices, None) => last + SHORTEST_SILENCE_OF_NOTICES,
            (Watching::Spare, Some(interval)) => {
                last + (interval.period() * 8).clamp(QUICKEST_SPARE_POLL, SLOWEST_SPARE_POLL)
            }
            (Watching::Spare, None) => last + steady * SPARE_SLOWER,
            (Watching::Polls, None) => last + steady,
            (Watching::Polls, Some(Interval::Quick(mean))) => last + (mean * 3 / 4).max(QUICKEST_POLL),
            (Watching::Polls, Some(Interval::Regular { period, longest_sleep })) => match self.arrived_at + period {
                due if last < due => due.min(last + longest_sleep),
                _ => last + retry_within(period),
            },
        }
    }

    /// Whether to ask for the final block, which lay `lag` below the head when it was `last` asked for.
    ///
    /// One that lies far behind moves in long steps, and a sixteenth more is no delay to speak of.
    pub fn is_finality_due(&self, lag: u64, blocks_since: u64, last: Instant, now: Instant) -> bool {
        let period = self.kept_interval(now).map(Interval::period);
        let sixteenth_of_lag = period.unwrap_or_default().mul_f64(lag.min(1 << 20) as f64 / 16.0);
        let every_third_slot = self.slot.unwrap_or_default() * 5 / 2;
        let pause = sixteenth_of_lag.max(every_third_slot).clamp(QUICKEST_FINALITY_POLL, SLOWEST_FINALITY_POLL);
        let may_have_moved = blocks_since > 0 && (lag == 0 || period.is_none());
        let has_leapt = period
            .is_some_and(|period| blocks_since > 8 + 2 * now.duration_since(last).div_duration_f64(period) as u64);
        may_have_moved || has_leapt || now >= last + pause
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    fn follow(arrivals: &[u32]) -> (f64, u32) {
        follow_with(Cadence::new(1000 * MS, false, Instant::now()), arrivals)
    }

    /// Polls a chain whose blocks come at these milliseconds. Returns the looks a block, and the longest delay.
    fn follow_with(mut cadence: Cadence, arrivals: &[u32]) -> (f64, u32) {
        let (start, mut last, mut seen) = (cadence.arrived_at, 0, 0);
        let (mut looks, mut longest) = (0, 0);
        cadence.saw(0, start);
        for now in (0..).step_by(5) {
            if start + now * MS >= cadence.next_look(Watching::Polls, start + last * MS, start + now * MS) {
                let head = arrivals.partition_point(|arrival| *arrival <= now);
                longest = longest.max(if head > seen { now - arrivals[seen] } else { 0 });
                cadence.saw(head as u64, start + now * MS);
                (looks, last, seen) = (looks + 1, now, head);
            }
            if seen == arrivals.len() {
                break;
            }
        }
        (f64::from(looks) / arrivals.len() as f64, longest)
    }

    #[test]
    fn a_chain_with_a_regular_interval_takes_little_more_than_a_look_a_block() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (period, jitter, most_looks, longest_delay) in [
            (250, 0, 1.1, 500),
            (450, 50, 1.4, 500),
            (1000, 50, 1.4, 800),
            (2000, 20, 1.5, 550),
            (5000, 500, 1.6, 1300),
            (12_000, 2000, 1.9, 3000),
        ] {
            // One slot in a hundred is missed.
            let slots = (1..300).filter(|slot| slot % 100 != 50);
            let arrivals: Vec<_> = slots.map(|slot| 137 + slot * period + rng.u32(..=jitter)).collect();
            let (looks, delay) = follow(&arrivals);
            assert!(looks <= most_looks && delay <= longest_delay, "{period}: {looks} {delay}");
        }
    }

    #[test]
    fn fixed_slots_need_no_learning_and_are_believed_only_while_they_hold() {
        let with_slots = |arrivals: &[u32]| follow_with(Cadence::new(3000 * MS, true, Instant::now()), arrivals);
        for first in [100, 1500, 2900] {
            let (looks, delay) = with_slots(&(0..10).map(|slot| first + slot * 3000).collect::<Vec<_>>());
            assert!(looks <= 1.5 && delay <= 1000, "{first}: {looks} {delay}");
        }
        assert!(with_slots(&[9000, 9400, 30_000, 31_000, 95_000, 95_001, 99_000, 400_000]).1 <= 3000);
    }

    #[test]
    fn a_chain_without_one_is_never_slept_through() {
        assert!(follow(&[9000, 9400, 30_000, 31_000, 95_000, 95_001, 99_000, 400_000, 400_900]).1 <= 1000);
        let chance = follow(&[20_000, 40_000, 60_000, 60_100]).1;
        assert!(chance <= 2000, "two like intervals earn two seconds, not {chance} ms");
    }
}
