//! What needs attention, though it does not make health fail, or not yet. It is pure.

use std::collections::BTreeSet;

use super::health::{obstacle, on_failed_block, syncing_cause};
use super::{ChainStatus, Diagnosis, RelayStatus};
use crate::mention::Command;
use crate::model::Warning;
use crate::pool::EndpointStatus;

/// The chain's problems are known by now. What one of those already says is left out.
pub fn of_chain(chain: &ChainStatus) -> Vec<Diagnosis> {
    let mut warnings = of_coverage(chain);
    if chain.details.is_empty() {
        warnings.extend(chain.failed.first().map(|failed| on_failed_block("a block has failed", chain, failed)));
    }
    // Where no endpoint is in sync, that is a problem.
    if chain.endpoints().any(|endpoint| endpoint.head.is_some() && !endpoint.syncing) {
        let is_cluster = chain.live_workers().count() > 1;
        for worker in chain.live_workers() {
            let of_worker = if is_cluster { format!(" of worker {}", worker.name) } else { String::new() };
            warnings
                .extend(worker.report.endpoints.iter().filter_map(|endpoint| of_endpoint(chain, endpoint, &of_worker)));
        }
    }
    warnings
}

fn of_endpoint(chain: &ChainStatus, endpoint: &EndpointStatus, of_worker: &str) -> Option<Diagnosis> {
    let error = endpoint.last_error.as_deref().unwrap_or("it has not answered yet");
    let cause = format!("endpoint {}{of_worker}: {error}", endpoint.label);
    let (problem, cause, step) = match endpoint.head {
        None => ("an endpoint is down", cause, "check that node and its credentials, or take it out of the settings"),
        Some(_) if !endpoint.is_usable() => {
            ("an endpoint is set aside", cause, "the others have outvoted it; check that it is on the right chain")
        }
        Some(_) => ("a node is syncing", syncing_cause(endpoint)?, "wait for it"),
    };
    Some(Diagnosis::new(&chain.chain, problem, cause, step))
}

/// What the scan does not cover, or cannot prove.
pub fn of_coverage(chain: &ChainStatus) -> Vec<Diagnosis> {
    let mut warnings = Vec::new();
    let mut warn = |problem, cause: &str, step: &str| warnings.push(Diagnosis::new(&chain.chain, problem, cause, step));
    for worker in chain.live_workers() {
        if let Some(file) = worker.report.assets_file.as_ref().filter(|file| file.outdated) {
            let cause = format!("worker {} goes by another list than {} has now", worker.name, file.path);
            let step = "save the list that you want there, and send that worker SIGHUP or restart the scan; only then \
                        rescan the blocks that the edit should apply to";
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
    warnings
}

/// From the first delivery that fails, until that has lasted long enough to be a problem.
pub fn of_relay(relay: &RelayStatus) -> Option<Diagnosis> {
    let (why, step) = obstacle(relay).filter(|_| relay.behind > 0 && relay.details.is_empty())?;
    let cause = format!("{} are not delivered yet: {why}", relay.behind);
    Some(Diagnosis::new(&format!("relay {}", relay.name), "events are waiting", cause, step))
}
