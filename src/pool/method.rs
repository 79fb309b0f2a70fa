//! What one endpoint has made of one kind of call.
//!
//! One URL can front nodes of several kinds, so no call is given up on for one answer, and none for good.

use std::time::Duration;

use tokio::time::Instant;

const MISSES_TO_DOUBT: u32 = 3;
/// Refusals come back sooner than answers, so a burst of them shows nothing.
const SHORTEST_FAILING: Duration = Duration::from_secs(1);
/// A call that was answered this lately is offered, whatever some node behind the URL says.
const VOUCHED_FOR: Duration = Duration::from_secs(60);
const FIRST_AVOIDANCE: Duration = Duration::from_secs(2);
const LONGEST_AVOIDANCE: Duration = Duration::from_secs(60);

/// A running mean and deviation of latency, as TCP keeps for its timeouts.
struct Latency {
    mean: Duration,
    deviation: Duration,
}

/// The latency and the recent failures of one kind of call at one endpoint.
#[derive(Default)]
pub struct Method {
    latency: Option<Latency>,
    answered_at: Option<Instant>,
    /// All of these count from its last good answer.
    misses: u32,
    first_miss: Option<Instant>,
    avoidances: u32,
    avoided_until: Option<Instant>,
    is_replaced: bool,
}

impl Method {
    /// How long a call may run before it counts as slow, once that is known.
    pub fn slow_after(&self) -> Option<Duration> {
        let Latency { mean, deviation } = self.latency.as_ref()?;
        Some((*mean + *deviation * 4).max(*mean * 3 / 2 + Duration::from_millis(50)))
    }

    /// Adds a served call's time to the running latency.
    pub fn took(&mut self, time: Duration) {
        let latency = self.latency.get_or_insert(Latency { mean: time, deviation: time / 4 });
        latency.deviation = (latency.deviation * 15 + latency.mean.abs_diff(time)) / 16;
        latency.mean = (latency.mean * 15 + time) / 16;
    }

    /// Forgets every failure, and keeps the latency.
    pub fn answered(&mut self, now: Instant) {
        *self = Self { latency: self.latency.take(), answered_at: Some(now), ..Self::default() };
    }

    /// Counts a failure of any kind. That alone never has the call avoided.
    pub fn missed(&mut self, now: Instant) {
        self.misses = self.misses.saturating_add(1);
        self.first_miss.get_or_insert(now);
    }

    /// Follows a miss in which the node said that it has no such call.
    pub fn denied(&mut self, now: Instant) {
        if self.misses >= MISSES_TO_DOUBT && self.answered_at.is_none_or(|at| now - at > VOUCHED_FOR) {
            self.avoid(now);
        }
    }

    /// Follows a success of its substitute.
    pub fn replaced(&mut self, now: Instant) {
        if self.misses > 0 {
            self.is_replaced = true;
            self.avoid(now);
        }
    }

    /// Does without the call for a while, and for longer each time.
    fn avoid(&mut self, now: Instant) {
        if !self.is_avoided(now) {
            self.avoided_until = Some(now + (FIRST_AVOIDANCE * (1 << self.avoidances.min(8))).min(LONGEST_AVOIDANCE));
            self.avoidances += 1;
        }
    }

    /// Whether only a probe that has no substitute may make this call now.
    pub fn is_avoided(&self, now: Instant) -> bool {
        self.avoided_until.is_some_and(|until| until > now)
    }

    /// Its failures are known, and say nothing of the endpoint as a whole.
    pub fn is_known_broken(&self) -> bool {
        self.is_replaced
    }

    /// Whether it has failed several times in a row, and for longer than one burst.
    pub fn keeps_failing(&self, now: Instant) -> bool {
        self.misses >= MISSES_TO_DOUBT && self.first_miss.is_some_and(|at| now - at >= SHORTEST_FAILING)
    }
}
