//! Learns how many calls one endpoint takes at once, and keeps to the user's caps.
//!
//! The limit is reviewed once per round trip. It falls by the share of calls that were refused, so that a stray 429
//! costs little, and it stops growing when the node starts to queue.

use std::collections::VecDeque;
use std::num::NonZeroU32;
use std::time::Duration;

use tokio::time::Instant;

use super::pace::Pace;

const FIRST_LIMIT: f64 = 16.0;
const HIGHEST_LIMIT: u32 = 512;
const SHORTEST_ROUND: Duration = Duration::from_millis(25);
const LONGEST_COOLING: Duration = Duration::from_millis(250);
/// Longer than the window of most rate limiters, so that it averages over their bursts.
const THROUGHPUT_MEMORY: Duration = Duration::from_secs(2);
/// Probes and hedges may pass the learnt limit by this many calls, so that hung calls cannot shut them out.
const RESERVE: f64 = 2.0;

/// The user's bounds for one endpoint. `None` leaves it to what is learnt.
#[derive(Clone, Copy, Default)]
pub struct Caps {
    pub concurrency: Option<NonZeroU32>,
    /// Calls a second.
    pub rate: Option<NonZeroU32>,
}

/// What has ended since the limit was last reviewed.
#[derive(Default)]
struct Round {
    served: u32,
    refused: u32,
    busy: Duration,
    quickest: Option<Duration>,
    limit_reached: bool,
}

/// What a round's latency says of the node, and so whether the limit may grow, must stay or must fall.
enum Load {
    Light,
    Slowing,
    Queueing,
}

/// Places that stay taken after their calls were refused.
struct Cooldown {
    until: Instant,
    calls: u32,
}

/// Admits calls to one endpoint. Each call of a batch counts as one.
pub struct Limiter {
    caps: Caps,
    pub pace: Pace,
    limit: f64,
    in_flight: u32,
    /// A refusal comes back at once. Its place stays taken for a round trip, or the next call would spin on it.
    cooling: VecDeque<Cooldown>,
    next_start: Instant,
    served_at: Option<Instant>,
    latency: Duration,
    unloaded_latency: Option<Duration>,
    /// The mean number of calls that the node was really serving.
    served_at_once: f64,
    round: Round,
    round_started: Instant,
    /// `None` until the first pushback; the limit doubles until then.
    calm_rounds: Option<u32>,
    refusals_in_a_row: u32,
}

impl Limiter {
    /// Starts with a modest limit, or with the cap if that is lower.
    pub fn new(caps: Caps, now: Instant) -> Self {
        let mut limiter = Self {
            caps,
            pace: Pace::default(),
            limit: FIRST_LIMIT,
            in_flight: 0,
            cooling: VecDeque::new(),
            next_start: now,
            served_at: None,
            latency: Duration::ZERO,
            unloaded_latency: None,
            served_at_once: 0.0,
            round: Round::default(),
            round_started: now,
            calm_rounds: None,
            refusals_in_a_row: 0,
        };
        limiter.set_limit(FIRST_LIMIT);
        limiter
    }

    /// How many calls may be in flight now: at least 1, and never above the cap.
    pub fn limit(&self) -> u32 {
        self.limit as u32
    }

    /// The most calls that a batch can hold and still keep to the limit and the rate.
    pub fn largest_batch(&self) -> u32 {
        self.limit().min(self.caps.rate.map_or(u32::MAX, NonZeroU32::get))
    }

    /// The calls that have started and not ended.
    pub fn in_flight(&self) -> u32 {
        self.in_flight
    }

    /// A running mean, which is zero until a call has been served.
    pub fn latency(&self) -> Duration {
        self.latency
    }

    /// A measure by which to compare endpoints: the latency, as if the calls in flight were served one by one.
    pub fn expected_wait(&self) -> Duration {
        self.latency * (1 + self.in_flight)
    }

    fn cap(&self) -> f64 {
        self.caps.concurrency.map_or(HIGHEST_LIMIT, NonZeroU32::get).into()
    }

    fn set_limit(&mut self, limit: f64) {
        self.limit = limit.clamp(1.0, self.cap());
    }

    /// Whether so many calls may start now. An idle endpoint takes a batch of any size. Only a limit that has held
    /// calls back here can grow.
    pub fn has_room(&mut self, calls: u32, may_use_reserve: bool, now: Instant) -> bool {
        self.cooling.retain(|cooldown| cooldown.until > now);
        let taken = self.in_flight + self.cooling.iter().map(|cooldown| cooldown.calls).sum::<u32>();
        let is_stuck = self.reserve_opens().is_none_or(|at| at <= now);
        let limit = (self.limit + if may_use_reserve && is_stuck { RESERVE } else { 0.0 }).min(self.cap());
        let fits = taken == 0 || f64::from(taken + calls) <= limit;
        self.round.limit_reached |= !fits;
        fits && self.next_start <= now
    }

    /// When room may appear without any call ending.
    pub fn next_change(&self, now: Instant) -> Option<Instant> {
        let cooled = self.cooling.iter().map(|cooldown| cooldown.until);
        cooled.chain([self.next_start]).chain(self.reserve_opens()).filter(|at| *at > now).min()
    }

    /// While calls are being answered a place comes free soon, and one beyond the limit would likely be refused.
    fn reserve_opens(&self) -> Option<Instant> {
        self.served_at.map(|at| at + self.latency)
    }

    /// Takes places, which [`Self::end`] must give back.
    pub fn start(&mut self, calls: u32, now: Instant) {
        self.in_flight += calls;
        let capped = self.caps.rate.map(|rate| Duration::from_secs(calls.into()) / rate.get());
        let paced = self.pace.rate(now).map(|rate| Duration::from_secs(calls.into()).div_f64(rate));
        if let Some(interval) = capped.max(paced) {
            // Timers fire late, so a start may make up for a little of the time since the last one was due.
            let due = self.next_start.max(now.checked_sub(Duration::from_millis(2)).unwrap_or(now));
            self.next_start = due + interval;
        }
    }

    /// Gives back the places of a [`Self::start`], however the calls ended.
    pub fn end(&mut self, calls: u32) {
        self.in_flight -= calls;
    }

    /// Counts calls that were answered after `took`. It frees no place.
    pub fn served(&mut self, calls: u32, took: Duration, now: Instant) {
        self.latency = if self.latency.is_zero() { took } else { (self.latency * 15 + took) / 16 };
        self.served_at = Some(now);
        self.refusals_in_a_row = 0;
        self.round.served += calls;
        self.round.busy += took * calls;
        self.round.quickest = Some(self.round.quickest.map_or(took, |quickest| quickest.min(took)));
        self.review(now);
    }

    /// Counts calls that were throttled or timed out, and keeps as many places shut for a while.
    pub fn refused(&mut self, calls: u32, now: Instant) {
        self.refusals_in_a_row += 1;
        let insisting = SHORTEST_ROUND * (1 + self.refusals_in_a_row / self.limit());
        let until = now + self.latency.max(insisting.min(LONGEST_COOLING));
        self.cooling.push_back(Cooldown { until, calls });
        self.round.refused += calls;
        self.review(now);
    }

    /// Moves the limit, if a round trip has passed since it last did.
    fn review(&mut self, now: Instant) {
        let length = now - self.round_started;
        if length < self.latency.max(SHORTEST_ROUND) {
            return;
        }
        let round = std::mem::take(&mut self.round);
        self.round_started = now;
        let weight = length.div_duration_f64(THROUGHPUT_MEMORY).min(1.0);
        self.served_at_once += (round.busy.div_duration_f64(length) - self.served_at_once) * weight;

        let refused_share = f64::from(round.refused) / f64::from(round.refused + round.served);
        if round.refused > 0 {
            self.calm_rounds = Some(0);
            self.lower_limit((self.limit * (1.0 - refused_share.min(0.3))).max(self.served_at_once.min(self.limit)));
        }
        let Some(quickest) = round.quickest else { return };
        match self.load(quickest, weight) {
            Load::Queueing => {
                self.calm_rounds = Some(0);
                self.set_limit((self.limit * 0.9).max(FIRST_LIMIT));
            }
            Load::Light if round.limit_reached && refused_share < 0.05 => self.raise_limit(),
            Load::Light | Load::Slowing => {}
        }
    }

    /// The places that it takes away are those that were refused, so as many need cool no longer.
    fn lower_limit(&mut self, limit: f64) {
        let before = self.limit();
        self.set_limit(limit);
        let mut taken_away = before - self.limit();
        while let Some(cooldown) = self.cooling.pop_back_if(|cooldown| cooldown.calls <= taken_away) {
            taken_away -= cooldown.calls;
        }
    }

    /// Moves the baseline by a round's quickest call, and compares the two.
    fn load(&mut self, quickest: Duration, weight: f64) -> Load {
        // The baseline creeps up, since blocks grow and routes change.
        let unloaded = self.unloaded_latency.map_or(quickest, |known| known.mul_f64(1.0 + weight / 20.0).min(quickest));
        self.unloaded_latency = Some(unloaded);
        // Slowness never cuts the limit below the first one, so it must not hold it there after refusals did.
        let may_queue = self.limit >= FIRST_LIMIT;
        if may_queue && quickest > unloaded * 3 + SHORTEST_ROUND * 2 {
            Load::Queueing
        } else if may_queue && quickest > unloaded * 2 + SHORTEST_ROUND {
            Load::Slowing
        } else {
            Load::Light
        }
    }

    /// The longer ago the last pushback, the larger the step.
    fn raise_limit(&mut self) {
        let growth = self.calm_rounds.map_or(1.0, |calm| (0.02 * 1.2_f64.powf(calm.into())).min(0.5));
        self.calm_rounds = self.calm_rounds.map(|calm| calm.saturating_add(1));
        self.set_limit(self.limit + self.limit.max(8.0) * growth);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_cut_by_refusals_recovers_though_calls_have_become_slower() {
        let (quick, slow) = (Duration::from_millis(2), Duration::from_millis(45));
        let mut now = Instant::now();
        let mut limiter = Limiter::new(Caps::default(), now);
        now += SHORTEST_ROUND;
        limiter.served(1, quick, now);
        for _ in 0..20 {
            now += SHORTEST_ROUND;
            limiter.refused(1, now);
        }
        assert_eq!(limiter.limit(), 1);

        for _ in 0..40 {
            now += slow;
            while limiter.has_room(1, false, now) {
                limiter.start(1, now);
            }
            let calls = limiter.in_flight();
            limiter.end(calls);
            limiter.served(calls, slow, now);
        }
        assert!((16..32).contains(&limiter.limit()), "{}", limiter.limit());
    }

    /// One whose places are all taken, a moment after a call of 100 ms has been served.
    fn full(now: Instant) -> Limiter {
        let mut limiter = Limiter::new(Caps::default(), now);
        limiter.served(1, Duration::from_millis(100), now);
        limiter.start(limiter.limit(), now);
        limiter
    }

    #[test]
    fn refused_places_are_not_lost_both_to_the_limit_and_to_cooling() {
        let start = Instant::now();
        let (mut limiter, now) = (full(start), start + Duration::from_millis(90));
        for _ in 0..4 {
            limiter.end(1);
            limiter.refused(1, now);
        }
        let now = now + Duration::from_millis(10);
        limiter.end(12);
        limiter.served(11, Duration::from_millis(100), now);
        assert_eq!(limiter.limit(), 12);
        limiter.start(11, now);
        assert!(limiter.has_room(1, false, now) && !limiter.has_room(2, false, now));
    }

    #[test]
    fn the_reserve_opens_once_nothing_has_been_answered_for_a_round_trip() {
        let now = Instant::now();
        let (mut limiter, later) = (full(now), now + Duration::from_millis(100));
        assert_eq!((limiter.has_room(1, true, now), limiter.next_change(now)), (false, Some(later)));
        assert!(limiter.has_room(1, true, later) && !limiter.has_room(1, false, later));
    }
}
