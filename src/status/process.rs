//! What a process knows that none of its jobs can say, and what that means for health. It is pure.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Diagnosis, Status};

pub const NOT_STARTED: &str = "it has not started";

/// By default it says nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessReport {
    /// How many its settings list.
    pub chains: usize,
    /// Those that it is not scanning, by the number of their job.
    pub unstarted: BTreeMap<u64, Unstarted>,
    /// Why the latest reload has changed nothing.
    pub refusal: Option<String>,
    /// The keys that were edited, and that no reload can change.
    pub awaiting_restart: Vec<String>,
}

/// A chain that may be missing from the store, since only its nodes can say which it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unstarted {
    /// In the config, from 1.
    pub position: usize,
    pub name: Option<String>,
    /// Why its last try has failed. `None` during the first.
    pub failure: Option<String>,
}

impl ProcessReport {
    /// Whether there is nothing to be told.
    pub fn is_empty(&self) -> bool {
        self.unstarted.is_empty() && self.refusal.is_none() && self.awaiting_restart.is_empty()
    }

    /// Adds them to a status whose chains have been diagnosed.
    pub(super) fn add_findings(&self, process: &str, status: &mut Status) {
        self.unstarted.values().for_each(|unstarted| self.add_unstarted(unstarted, process, status));
        let mut warn = |problem, cause: &str, step| {
            status.warnings.push(Diagnosis::new(&format!("worker {process}"), problem, cause, step));
        };
        if let Some(cause) = &self.refusal {
            warn(
                "a reload was refused",
                cause,
                "it runs on as before; mend what the error names, and send SIGHUP again",
            );
        }
        if !self.awaiting_restart.is_empty() {
            let cause = format!("a reload cannot change {}", self.awaiting_restart.join(", "));
            warn("a setting awaits a restart", &cause, "restart the worker, or take the edit back");
        }
    }

    /// It is only a warning where other workers have the chain, so that one which restarts fails no other's health.
    fn add_unstarted(&self, Unstarted { position, name, failure }: &Unstarted, process: &str, status: &mut Status) {
        let subject = name.clone().unwrap_or_else(|| format!("chain {position} of the config"));
        let cause = match failure {
            Some(failure) => format!("worker {process} keeps trying: {failure}"),
            None => format!("worker {process} is connecting"),
        };
        let step = "check its nodes with `chaintap doctor`, or take it out of the config";
        let found = Diagnosis::new(&subject, NOT_STARTED, cause, step);
        let are_all_scanned = status.chains.iter().filter(|chain| chain.is_scanned()).count() >= self.chains;
        match status.chains.iter_mut().find(|chain| Some(&chain.chain) == name.as_ref()) {
            Some(chain) if chain.is_scanned() || chain.retired || chain.halt.is_some() => chain.warnings.push(found),
            // This is why no worker is running.
            Some(chain) => chain.details = vec![found],
            None if name.is_none() && failure.is_none() && are_all_scanned => status.warnings.push(found),
            None => status.problems.push(found),
        }
    }
}
