//! What keeps deposits from being reported or delivered. It is pure: a status goes in, and its problems come out.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;

use super::{ChainStatus, RelayStatus};
use crate::mention::Command;
use crate::model::{Warning, describe};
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

fn syncing_cause(endpoint: &EndpointStatus) -> Option<String> {
    let head = endpoint.head.filter(|_| endpoint.syncing)?;
    Some(format!("endpoint {} is still syncing, and has come to block {head}", endpoint.label))
}

/// What needs attention, though deposits are still reported.
pub fn warnings(chain: &ChainStatus) -> Vec<Diagnosis> {
    let mut warnings = Vec::new();
    let mut warn = |problem, cause: &str, step: &str| warnings.push(Diagnosis::new(&chain.chain, problem, cause, step));
    for worker in chain.live_workers() {
        if let Some(file) = worker.report.assets_file.as_ref().filter(|file| file.outdated) {
            let cause = format!("worker {} still goes by {} as it was at its start", worker.name, file.path);
            let step = "restart the scan, and only then rescan the blocks that the edit should apply to";
            warn("the assets file was edited", &cause, step);
        }
    }
    for worker in chain.live_workers().filter(|worker| worker.follows_tip) {
        if let Some(error) = &worker.report.mempool_error {
            let step = "if it lasts, check that the node answers getrawmempool and getrawtransaction; \
                        blocks are read all the same";
            warn("pending payments may not be noticed", error, step);
        }
    }
    let met: BTreeSet<_> = chain.live_workers().flat_map(|worker| &worker.report.warnings).collect();
    for Warning { concern, cause, next_step } in met {
        warn(concern.into(), cause, next_step);
    }
    if let Some(error) = chain.books.last_run.as_ref().and_then(|run| run.error.as_ref()) {
        warn("balances could not be compared", error, "mend what the error names, and run `chaintap reconcile`");
    }
    // While blocks wait, the payments that lead up to it may be among them.
    if let Some(stray) = chain.stray_payment.as_ref().filter(|_| chain.backlog == 0) {
        let cause = format!("a wallet's address {} has been paid", stray.derivation.as_deref().unwrap_or_default());
        let step =
            format!("run {}, which reports it", Command::Widen { chain: chain.chain.clone(), gap: stray.gap_needed });
        warn("a payment lies beyond the gap", &cause, &step);
    }
    // If none is in sync, that is a problem rather than a warning.
    if endpoints(chain).any(|endpoint| endpoint.head.is_some() && !endpoint.syncing) {
        for cause in endpoints(chain).filter_map(syncing_cause) {
            warn("a node is syncing", &cause, "wait for it");
        }
    }
    warnings
}

fn endpoints(chain: &ChainStatus) -> impl Iterator<Item = &EndpointStatus> {
    chain.live_workers().flat_map(|worker| &worker.report.endpoints)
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
            endpoints(self.chain).find_map(|e| Some(format!("; endpoint {}: {}", e.label, e.last_error.as_ref()?)));
        error.unwrap_or_default()
    }

    fn halted(&self) -> Option<Diagnosis> {
        let rewind = Command::Rewind { chain: Some(self.chain.chain.clone()), to: None };
        let step = format!("check the nodes, and if they are right run {rewind}");
        Some(self.found("halted", self.chain.halted.as_ref()?, step))
    }

    fn deserted(&self) -> Option<Diagnosis> {
        let cause = "no process that scans it has been heard from within its lease";
        let is_deserted = self.chain.live_workers().next().is_none();
        is_deserted.then(|| self.found("no worker is running", cause, "start `chaintap scan` or `chaintap run`"))
    }

    fn cut_off(&self) -> Option<Diagnosis> {
        endpoints(self.chain).all(|endpoint| endpoint.head.is_none()).then(|| {
            let cause = format!("no node gives its head{}", self.last_error());
            self.found("no endpoint answers", cause, "check the nodes and their credentials, or add another")
        })
    }

    fn syncing(&self) -> Option<Diagnosis> {
        let mut answering = endpoints(self.chain).filter(|endpoint| endpoint.head.is_some());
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
        let cause = format!("{}: {}", describe(&(failed.block..=failed.last_block)), failed.error);
        let step =
            "mend what the error names, or add a node that serves the block; `chaintap skip` gives up its deposits";
        Some(self.found("a block keeps failing", cause, step))
    }

    /// It names no address, since health needs no token.
    fn unbalanced(&self) -> Option<Diagnosis> {
        let cause = format!("{} balances are not what the movements add up to", self.chain.books.differences);
        let step = "see each one's cause and cure in `chaintap status`; `chaintap reconcile` then clears it";
        (self.chain.books.differences > 0).then(|| self.found("the books differ", cause, step))
    }

    fn unfinalized(&self) -> Option<Diagnosis> {
        let (limit, still) = (self.chain.stall_after_millis, age(self.chain.unfinalized_since, self.now));
        let failures: Vec<_> =
            endpoints(self.chain).filter(|e| e.head.is_some()).map(|e| &e.finality_failure).collect();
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
    let limit = chains.iter().map(|chain| chain.stall_after_millis).fold(FAILING_MILLIS, u64::min);
    let (name, next, waited) = (&relay.name, relay.cursor + 1, age(relay.waiting_since, now));
    if let Some(error) = relay.error.as_ref().filter(|_| relay.stopped) {
        let replay = Command::Replay { relay: name.clone(), from: next };
        let step = format!("mend the receiver, then run {replay} or restart");
        return Some(Diagnosis::new(&format!("relay {name}"), "the relay has stopped", error, step));
    }
    if waited <= limit || (relay.error.is_none() && age(Some(relay.moved_at), now) <= limit) {
        return None;
    }
    let (why, step) = match (&relay.assignee, &relay.error) {
        (Some(_), Some(error)) => (
            error.as_str(),
            format!("mend the receiver; if it refuses that event alone, run `chaintap relay skip {name} {next}`"),
        ),
        (Some(_), None) => {
            ("no delivery has ended", "check the receiver, and the worker that runs the relay".to_owned())
        }
        (None, _) => (
            "no worker runs the relay",
            format!("start one that has it, or run `chaintap relay remove {name}` if it is no longer wanted"),
        ),
    };
    let cause = format!("the oldest of {} events has waited {}: {why}", relay.behind, spelt(waited));
    Some(Diagnosis::new(&format!("relay {name}"), "events are not delivered", cause, step))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::{FailedBlocks, Report, WorkerState, WorkerStatus};
    use super::*;

    const NOW: i64 = 1_000_000;

    /// One that is up and in sync, but for these fields.
    fn endpoint(changes: Value) -> EndpointStatus {
        let mut fields = serde_json::to_value(EndpointStatus { head: Some(9), ..EndpointStatus::default() }).unwrap();
        fields.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        serde_json::from_value(fields).unwrap()
    }

    fn served_by(endpoints: Vec<EndpointStatus>) -> ChainStatus {
        let worker = WorkerStatus {
            name: "w".to_owned(),
            state: WorkerState::Live,
            blocks: 0,
            last_beat: NOW,
            follows_tip: true,
            spans: Vec::new(),
            report: Report { endpoints, ..Report::default() },
        };
        ChainStatus { workers: vec![worker], block_millis: 1000, stall_after_millis: 300_000, ..ChainStatus::default() }
    }

    #[test]
    fn a_chain_has_each_problem_only_past_its_limit_and_a_root_cause_alone() {
        let well = || served_by(vec![endpoint(json!({}))]);
        let ago = |millis: i64| Some(NOW - millis);
        let failed = |attempts| vec![FailedBlocks { block: 5, last_block: 5, attempts, error: String::new() }];
        let untagged = |millis| endpoint(json!({ "finality_failure": { "millis": millis, "error": "" } }));
        let syncing = || endpoint(json!({ "syncing": true }));
        let table: [(ChainStatus, &[&str]); 18] = [
            (well(), &[]),
            (ChainStatus { halted: Some(String::new()), failed: failed(9), ..well() }, &["halted"]),
            (ChainStatus { workers: Vec::new(), failed: failed(9), ..well() }, &["no worker is running"]),
            (served_by(vec![endpoint(json!({ "head": null }))]), &["no endpoint answers"]),
            (ChainStatus { head_moved_at: ago(61_000), ..served_by(vec![syncing()]) }, &["the nodes are syncing"]),
            (served_by(vec![syncing(), endpoint(json!({}))]), &[]),
            (ChainStatus { head_moved_at: ago(60_000), ..well() }, &[]),
            (ChainStatus { head_moved_at: ago(61_000), ..well() }, &["the head is stale"]),
            (ChainStatus { head_moved_at: ago(61_000), block_millis: 12_000, ..well() }, &[]),
            (ChainStatus { progressed_at: ago(121_000), ..well() }, &[]),
            (ChainStatus { progressed_at: ago(120_000), backlog: 1, ..well() }, &[]),
            (ChainStatus { failed: failed(8), ..well() }, &[]),
            (
                ChainStatus { progressed_at: ago(121_000), backlog: 1, failed: failed(9), ..well() },
                &["the scan is stuck", "a block keeps failing"],
            ),
            (ChainStatus { unfinalized_since: ago(300_000), ..well() }, &[]),
            (ChainStatus { unfinalized_since: ago(301_000), ..well() }, &["finality has stalled"]),
            (served_by(vec![untagged(60_000)]), &[]),
            (served_by(vec![untagged(61_000)]), &["finality has stalled"]),
            (served_by(vec![untagged(61_000), endpoint(json!({}))]), &[]),
        ];
        for (chain, expected) in table {
            let problems: Vec<_> = of_chain(&chain, NOW).iter().map(|found| found.problem).collect();
            assert_eq!(problems, expected, "{chain:?}");
        }
    }

    #[test]
    fn a_relay_ails_when_its_oldest_event_has_waited_long_and_it_fails_or_stands_still() {
        for (waited, still, error, assignee, advice) in [
            (None, NOW, None, None, None),
            (Some(59_000), NOW, Some("503"), Some("w"), None),
            (Some(NOW), 10, None, Some("w"), None),
            (Some(61_000), 10, Some("503"), Some("w"), Some("relay skip r 8")),
            (Some(61_000), 61_000, None, Some("w"), Some("check the receiver")),
            (Some(61_000), 61_000, Some("503"), None, Some("relay remove r")),
        ] {
            let relay = RelayStatus {
                name: "r".to_owned(),
                cursor: 7,
                waiting_since: waited.map(|waited| NOW - waited),
                moved_at: NOW - still,
                error: error.map(str::to_owned),
                assignee: assignee.map(str::to_owned),
                ..RelayStatus::default()
            };
            let step = of_relay(&relay, &[], NOW).map(|found| found.next_step);
            assert_eq!(step.is_some(), advice.is_some(), "{relay:?}");
            assert!(step.zip(advice).is_none_or(|(step, advice)| step.contains(advice)), "{relay:?}");
        }
    }
}
