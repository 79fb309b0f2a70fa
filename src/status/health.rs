//! What keeps deposits from being reported or delivered. It is pure: a status goes in, and its problems come out.

use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;

use super::{ChainStatus, FailedBlocks, RelayStatus};
use crate::mention::Command;
use crate::model::describe;
use crate::pool::EndpointStatus;

/// The head is stale when it has stood still for a minute and for this many block times.
const STALE_MILLIS: u64 = 60_000;
const STALE_BLOCKS: u64 = 12;
const STUCK_MILLIS: u64 = 120_000;
/// About two minutes of retries.
const STUCK_ATTEMPTS: u64 = 9;
/// How long a call may keep failing, unless a chain's stall time is shorter.
const FAILING_MILLIS: u64 = 60_000;

/// One reason for `/healthz` to fail, or for a warning. It clears by itself once its cause has.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Diagnosis {
    /// A chain's name, or `relay` and a relay's.
    pub subject: String,
    /// In a few words, which are always the same.
    pub problem: &'static str,
    pub cause: String,
    pub next_step: String,
}

impl Diagnosis {
    /// `problem` is what alerts match on, so it holds no figure or name.
    pub fn new(subject: &str, problem: &'static str, cause: impl ToString, next_step: impl ToString) -> Self {
        Self { subject: subject.to_owned(), problem, cause: cause.to_string(), next_step: next_step.to_string() }
    }
}

impl std::fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}; {}", self.problem, self.cause, self.next_step)
    }
}

fn age(then: Option<i64>, now: i64) -> u64 {
    then.map_or(0, |then| (now - then).max(0) as u64)
}

fn spelt(millis: u64) -> impl std::fmt::Display {
    humantime::format_duration(Duration::from_secs(millis / 1000))
}

/// The most pressing first.
pub fn of_chain(chain: &ChainStatus, now: i64) -> Vec<Diagnosis> {
    let check = HealthCheck { chain, now };
    match check.halted().or_else(|| check.deserted()).or_else(|| check.cut_off()) {
        // All else follows from these.
        Some(root) => vec![root],
        None => [
            check.syncing().or_else(|| check.stale()),
            check.stuck(),
            check.failing(),
            check.unfinalized(),
            check.unbalanced(),
        ]
        .into_iter()
        .flatten()
        .collect(),
    }
}

/// `None` unless it is syncing.
pub fn syncing_cause(endpoint: &EndpointStatus) -> Option<String> {
    let head = endpoint.head.filter(|_| endpoint.syncing)?;
    Some(format!("endpoint {} is still syncing, and has come to block {head}", endpoint.label))
}

/// It is a warning at first, and a problem if it lasts.
pub fn on_failed_block(problem: &'static str, chain: &ChainStatus, failed: &FailedBlocks) -> Diagnosis {
    let heights = failed.block..=failed.last_block;
    let others = match chain.failed.len() {
        1 => String::new(),
        count => format!(" (and {} more)", count - 1),
    };
    let cause = format!("{}{others}: {}", describe(&heights), failed.error);
    let skip = Command::Skip { chain: chain.chain.clone(), heights };
    let step = format!("mend what the error names, or add a node that serves the block; {skip} gives up its deposits");
    Diagnosis::new(&chain.chain, problem, cause, step)
}

/// Each method looks for one problem of a chain.
struct HealthCheck<'a> {
    chain: &'a ChainStatus,
    now: i64,
}

impl HealthCheck<'_> {
    fn found(&self, problem: &'static str, cause: impl ToString, next_step: impl ToString) -> Diagnosis {
        Diagnosis::new(&self.chain.chain, problem, cause, next_step)
    }

    fn last_error(&self) -> String {
        let error =
            self.chain.endpoints().find_map(|e| Some(format!("; endpoint {}: {}", e.label, e.last_error.as_ref()?)));
        error.unwrap_or_default()
    }

    fn halted(&self) -> Option<Diagnosis> {
        self.chain.halt.as_ref().map(|halt| self.found("halted", &halt.cause, halt.way_out(&self.chain.chain)))
    }

    fn deserted(&self) -> Option<Diagnosis> {
        let cause = "no process that scans it has been heard from within its lease";
        let step = format!(
            "start `chaintap scan` or `chaintap run`; if the chain is no longer wanted, run `chaintap chain retire {}`",
            self.chain.chain
        );
        (!self.chain.is_scanned()).then(|| self.found("no worker is running", cause, step))
    }

    fn cut_off(&self) -> Option<Diagnosis> {
        self.chain.endpoints().all(|endpoint| endpoint.head.is_none()).then(|| {
            let cause = format!("no node gives its head{}", self.last_error());
            self.found("no endpoint answers", cause, "check the nodes and their credentials, or add another")
        })
    }

    fn syncing(&self) -> Option<Diagnosis> {
        let mut answering = self.chain.endpoints().filter(|endpoint| endpoint.head.is_some());
        let cause = syncing_cause(answering.next()?)?;
        let step = "wait for it, or add a node that is in sync; until then new deposits are not seen";
        answering.all(|endpoint| endpoint.syncing).then(|| self.found("the nodes are syncing", cause, step))
    }

    fn stale(&self) -> Option<Diagnosis> {
        let still = age(self.chain.head_moved_at, self.now);
        (still > STALE_MILLIS.max(STALE_BLOCKS * self.chain.block_millis)).then(|| {
            let cause = format!("no new block has come for {}{}", spelt(still), self.last_error());
            self.found("the head is stale", cause, "check that the nodes are in sync, or add another")
        })
    }

    fn stuck(&self) -> Option<Diagnosis> {
        let (backlog, still) = (self.chain.backlog, age(self.chain.progressed_at, self.now));
        (backlog > 0 && still > STUCK_MILLIS).then(|| {
            let cause = format!("{backlog} blocks wait, and none was read for {}{}", spelt(still), self.last_error());
            self.found("the scan is stuck", cause, "see the failed blocks and the endpoints in `chaintap status`")
        })
    }

    fn failing(&self) -> Option<Diagnosis> {
        let failed = self.chain.failed.iter().find(|failed| failed.attempts >= STUCK_ATTEMPTS)?;
        Some(on_failed_block("a block keeps failing", self.chain, failed))
    }

    /// It names no address, since health needs no token.
    fn unbalanced(&self) -> Option<Diagnosis> {
        let cause = format!("{} balances are not what the movements add up to", self.chain.books.differences);
        let step = "see each one's cause and cure on the status page or in `chaintap status`; \
                    `chaintap reconcile` then clears it";
        (self.chain.books.differences > 0).then(|| self.found("the books differ", cause, step))
    }

    fn unfinalized(&self) -> Option<Diagnosis> {
        let (limit, still) = (self.chain.stall_after_millis, age(self.chain.unfinalized_since, self.now));
        let failures: Vec<_> =
            self.chain.endpoints().filter(|e| e.head.is_some()).map(|e| &e.finality_failure).collect();
        let all_fail = failures.iter().all(|f| f.as_ref().is_some_and(|f| f.millis > limit.min(FAILING_MILLIS)));
        let finalized = self.chain.finalized.map_or("none".to_owned(), |height| height.to_string());
        let (cause, step) = match failures.into_iter().flatten().next() {
            Some(failure) if all_fail || still > limit => (
                format!("the call for the finalized block has failed for {}: {}", spelt(failure.millis), failure.error),
                "mend that node, or add one that answers it; nothing is confirmed until then",
            ),
            None if still > limit => (
                format!("the head moves, but the finalized block has stood at {finalized} for {}", spelt(still)),
                "compare with another node, and mend or replace this one if it lags; if the chain itself has stopped \
                 finalizing, deposits wait for it",
            ),
            _ => return None,
        };
        Some(self.found("finality has stalled", cause, step))
    }
}

/// A relay that works through a long queue is well, and so is one whose receiver is away for a moment.
pub fn of_relay(relay: &RelayStatus, chains: &[ChainStatus], now: i64) -> Option<Diagnosis> {
    let stall_times = chains.iter().filter(|chain| !chain.retired).map(|chain| chain.stall_after_millis);
    let (limit, waited) = (stall_times.fold(FAILING_MILLIS, u64::min), age(relay.waiting_since, now));
    let subject = format!("relay {}", relay.name);
    if let Some(error) = relay.error.as_ref().filter(|_| relay.stopped) {
        let replay = Command::Replay { relay: relay.name.clone(), from: relay.cursor + 1 };
        let step = format!("mend the receiver, then run {replay} or restart");
        return Some(Diagnosis::new(&subject, "the relay has stopped", error, step));
    }
    if waited <= limit || (relay.error.is_none() && age(Some(relay.moved_at), now) <= limit) {
        return None;
    }
    let silence = || ("no delivery has ended", "check the receiver, and the worker that runs the relay".to_owned());
    let (why, step) = obstacle(relay).unwrap_or_else(silence);
    let cause = format!("the oldest of {} events has waited {}: {why}", relay.behind, spelt(waited));
    Some(Diagnosis::new(&subject, "events are not delivered", cause, step))
}

/// What is known to keep a relay from delivering, and the next step.
pub fn obstacle(relay: &RelayStatus) -> Option<(&str, String)> {
    let (name, next) = (&relay.name, relay.cursor + 1);
    if relay.assignee.is_none() {
        let step = format!("start one that has it, or run `chaintap relay remove {name}` if it is no longer wanted");
        return Some(("no worker runs the relay", step));
    }
    let step = format!("mend the receiver; if it refuses that event alone, run `chaintap relay skip {name} {next}`");
    Some((relay.error.as_deref()?, step))
}
