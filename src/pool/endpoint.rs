//! What the pool has learnt about one endpoint: its head, what it offers and how it has behaved.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use utoipa::ToSchema;

use super::limiter::{Caps, Limiter};
use super::method::Method;
use super::{Fault, FaultKind, Needs};
use crate::model::ChainHead;

const STRIKES_TO_REST: u32 = 3;
const FIRST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(900);
const LARGEST_BATCH: u32 = 100;

/// An endpoint as `status` shows it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct EndpointStatus {
    /// Its number and host; the rest of a URL may hold a key.
    pub label: String,
    /// `up`, `rested`, `paused`, `set aside` or `down`.
    pub state: String,
    pub head: Option<u64>,
    /// The node says that its head is not yet the chain's.
    #[serde(default)]
    pub syncing: bool,
    pub latency_ms: f64,
    pub concurrency: u32,
    pub in_flight: u32,
    /// Each call of a batch counts, as do retries and hedges. A subscription does not.
    pub calls: u64,
    #[serde(default)]
    pub calls_by_method: BTreeMap<String, u64>,
    pub faults: u64,
    pub throttled: u64,
    pub lies: u64,
    pub hedges: u64,
    pub last_error: Option<String>,
    /// Set while it names its head but not its final block.
    pub finality_failure: Option<FinalityFailure>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FinalityFailure {
    pub error: String,
    /// How long it has lasted.
    pub millis: u64,
}

/// Displays as [`EndpointStatus::state`]. Of several that hold, the first counts.
#[derive(strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Health {
    #[strum(to_string = "set aside")]
    SetAside,
    Down,
    Paused,
    Rested,
    Up,
}

impl EndpointStatus {
    /// Whether it gives its head and has not been set aside.
    pub fn is_usable(&self) -> bool {
        self.head.is_some() && self.state != Health::SetAside.to_string()
    }
}

/// Counts since the pool was made. They only grow.
#[derive(Default)]
pub struct Tally {
    /// By the name that the provider bills.
    pub calls: BTreeMap<&'static str, u64>,
    pub faults: u64,
    pub throttled: u64,
    pub lies: u64,
    pub hedges: u64,
}

/// One endpoint's state. It reads no clock, and lives under the queue's lock.
pub struct Endpoint {
    pub limiter: Limiter,
    /// `None` while it does not answer for its head.
    pub chain_head: Option<ChainHead>,
    pub tally: Tally,
    /// When it last answered for its head.
    pub heard_at: Option<Instant>,
    finality_failing_since: Option<Instant>,
    /// It gets calls only if no other endpoint can take them.
    rested_until: Instant,
    /// It asked to be left alone, and gets no call at all.
    pub paused_until: Instant,
    /// The end of the last pause that was a suspension.
    pub suspended_until: Option<Instant>,
    /// It was outvoted, and gets only probes.
    pub aside_until: Instant,
    strikes: u32,
    rests: u32,
    methods: BTreeMap<&'static str, Method>,
    batch: f64,
    batch_ceiling: u32,
    last_error: Option<String>,
}

impl Endpoint {
    /// It starts as down, with nothing held against it.
    pub fn new(caps: Caps, now: Instant) -> Self {
        Self {
            limiter: Limiter::new(caps, now),
            chain_head: None,
            tally: Tally::default(),
            heard_at: None,
            finality_failing_since: None,
            rested_until: now,
            paused_until: now,
            suspended_until: None,
            aside_until: now,
            strikes: 0,
            rests: 0,
            methods: BTreeMap::new(),
            batch: LARGEST_BATCH.into(),
            batch_ceiling: LARGEST_BATCH,
            last_error: None,
        }
    }

    /// Records its head, or with `None` that it is down.
    pub fn reported(&mut self, chain_head: Option<ChainHead>, now: Instant) {
        let is_failing = chain_head.as_ref().is_some_and(|chain_head| chain_head.finality_error.is_some());
        self.finality_failing_since = is_failing.then(|| self.finality_failing_since.unwrap_or(now));
        self.heard_at = chain_head.is_some().then_some(now);
        self.chain_head = chain_head;
    }

    fn finality_failure(&self, now: Instant) -> Option<FinalityFailure> {
        let error = self.chain_head.as_ref()?.finality_error.clone()?;
        Some(FinalityFailure { error, millis: (now - self.finality_failing_since?).as_millis() as u64 })
    }

    /// `None` while it is down or set aside.
    pub fn trusted_head(&self, now: Instant) -> Option<&ChainHead> {
        self.chain_head.as_ref().filter(|_| self.aside_until <= now)
    }

    /// Whether its trusted head meets the need. A pause or a rest makes no difference.
    pub fn covers(&self, needs: Needs, now: Instant) -> bool {
        match needs {
            Needs::Nothing => true,
            Needs::Head(height) => self.trusted_head(now).is_some_and(|chain_head| chain_head.head >= height),
            Needs::Final(height) => {
                self.trusted_head(now).is_some_and(|chain_head| chain_head.finalized >= Some(height))
            }
        }
    }

    /// The record of one kind of call, which starts empty.
    pub fn method(&mut self, name: &'static str) -> &mut Method {
        self.methods.entry(name).or_default()
    }

    /// Whether this kind of call is being avoided here for now.
    pub fn lacks(&self, method: &str, now: Instant) -> bool {
        self.methods.get(method).is_some_and(|method| method.is_avoided(now))
    }

    /// Whether recent faults have put it behind the other endpoints.
    pub fn is_rested(&self, now: Instant) -> bool {
        self.rested_until > now
    }

    /// The most calls in a batch, by what has failed before.
    pub fn largest_batch(&self) -> u32 {
        self.batch as u32
    }

    /// The same, and by the limiter.
    pub fn batch_size(&self) -> u32 {
        self.largest_batch().min(self.limiter.largest_batch())
    }

    /// When it may take more calls through time alone. `None` if nothing is about to run out.
    pub fn next_change(&self, now: Instant) -> Option<Instant> {
        let ends = [self.rested_until, self.paused_until, self.aside_until];
        ends.into_iter().filter(|at| *at > now).chain(self.limiter.next_change(now)).min()
    }

    /// How long a call may run before it counts as slow.
    pub fn hedge_after(&self, method: &str) -> Duration {
        let known = self.methods.get(method).and_then(Method::slow_after);
        known.unwrap_or(Duration::from_secs(1).max(self.limiter.latency() * 3))
    }

    /// Learns the latency from a reply to real work, and lets batches grow a little.
    pub fn served(&mut self, method: &'static str, calls: u32, took: Duration, now: Instant) {
        self.limiter.served(calls, took, now);
        self.method(method).took(took);
        self.batch = (self.batch + 0.25).min(self.batch_ceiling.into());
    }

    /// Clears its strikes after a reply that passed its check. Long after its last rest, rests start short again.
    pub fn proved_good(&mut self, now: Instant) {
        self.strikes = 0;
        if now > self.rested_until + LONGEST_REST {
            self.rests = 0;
        }
    }

    /// Its tally stays.
    pub fn acquit(&mut self) {
        (self.strikes, self.last_error) = (0, None);
    }

    /// Enough strikes in a row rest it, for twice as long each time up to a limit.
    pub fn strike(&mut self, strikes: u32, now: Instant) {
        self.strikes += strikes;
        if self.strikes >= STRIKES_TO_REST && !self.is_rested(now) {
            self.rested_until = now + (FIRST_REST * (1 << self.rests.min(5))).min(LONGEST_REST);
            self.rests += 1;
        }
    }

    /// The text is shown in the status, so it must hold no secret.
    pub fn set_last_error(&mut self, error: String) {
        self.last_error = Some(error);
    }

    /// Pauses, slows or rests it, or shrinks its batches, as the fault calls for. The fault must be scrubbed.
    pub fn failed(&mut self, fault: &Fault, method: &'static str, calls: u32, now: Instant) {
        if let Some(pause) = fault.retry_after {
            self.paused_until = self.paused_until.max(now + pause.min(LONGEST_PAUSE));
        }
        // The calls that were in flight all tell of the same suspension.
        if let Some(suspension) = fault.suspension
            && self.suspended_until.replace(self.paused_until).is_none_or(|end| end <= now)
        {
            self.limiter.pace.suspended(suspension, self.paused_until - now, now);
        }
        if calls > 1 && fault.kind != FaultKind::Throttled {
            self.batch = self.batch.min((calls / 2).into());
        }
        self.method(method).missed(now);
        match fault.kind {
            FaultKind::Unsupported if calls == 1 => return self.method(method).denied(now),
            _ if self.method(method).is_known_broken() => {}
            FaultKind::Throttled => {
                self.tally.throttled += 1;
                self.limiter.refused(calls, now);
                // A stray refusal is no news, but these may be why the scan stands still.
                if fault.retry_after.is_some() || self.method(method).keeps_failing(now) {
                    self.set_last_error(fault.message.clone());
                }
                return;
            }
            FaultKind::TooLarge | FaultKind::Unsupported if calls > 1 => {
                self.batch_ceiling = self.batch_ceiling.min(calls / 2);
            }
            FaultKind::TimedOut => {
                self.limiter.refused(calls, now);
                self.strike(1, now);
            }
            FaultKind::False => {
                self.tally.lies += 1;
                self.strike(STRIKES_TO_REST, now);
            }
            // A refusal may be of this call alone. If it is of the key, the next look at the head shows that.
            FaultKind::Unreachable
            | FaultKind::WarmingUp
            | FaultKind::Absent
            | FaultKind::Refused
            | FaultKind::Unknown => {
                self.strike(1, now);
            }
            FaultKind::TooLarge | FaultKind::Unsupported | FaultKind::Unprovable => {}
        }
        self.tally.faults += 1;
        self.set_last_error(fault.message.clone());
    }

    fn health(&self, now: Instant) -> Health {
        if self.aside_until > now {
            Health::SetAside
        } else if self.chain_head.is_none() {
            Health::Down
        } else if self.paused_until > now {
            Health::Paused
        } else if self.is_rested(now) {
            Health::Rested
        } else {
            Health::Up
        }
    }

    /// A copy of its state that is safe to store and to show.
    pub fn status(&self, label: &str, now: Instant) -> EndpointStatus {
        EndpointStatus {
            label: label.to_owned(),
            state: self.health(now).to_string(),
            head: self.chain_head.as_ref().map(|chain_head| chain_head.head),
            syncing: self.chain_head.as_ref().is_some_and(|chain_head| chain_head.is_syncing),
            latency_ms: self.limiter.latency().as_micros() as f64 / 1000.0,
            concurrency: self.limiter.limit(),
            in_flight: self.limiter.in_flight(),
            calls: self.tally.calls.values().sum(),
            calls_by_method: self.tally.calls.iter().map(|(name, calls)| ((*name).to_owned(), *calls)).collect(),
            faults: self.tally.faults,
            throttled: self.tally.throttled,
            lies: self.tally.lies,
            hedges: self.tally.hedges,
            last_error: self.last_error.clone(),
            finality_failure: self.finality_failure(now),
        }
    }
}
