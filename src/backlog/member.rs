//! Workers joining a job.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::host::Liveness;
use crate::model::JobId;

/// A worker's name, and after a slash what tells its process from any other of that name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkerId(String);

impl WorkerId {
    /// `nonce` is random, and new with each start.
    pub fn new(name: &str, nonce: u32) -> Self {
        Self(format!("{name}/{nonce:08x}"))
    }

    /// The name that the worker was given.
    pub fn name(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(name, _)| name)
    }

    /// As the store holds it.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for WorkerId {
    fn from(stored: String) -> Self {
        Self(stored)
    }
}

/// By name, the settings on which all live workers of a job must agree.
pub type Settings = BTreeMap<String, String>;

/// One process's part in one job.
#[derive(Clone)]
pub struct Member {
    pub job: JobId,
    pub id: WorkerId,
    pub lease_timeout: Duration,
    pub settings: Settings,
}

/// What a worker that joins makes of one that the job has on record.
#[derive(Debug, PartialEq, Eq)]
pub enum Peer {
    Other,
    /// Its leases are freed at once.
    Dead,
    /// So are these, and the new one takes its place on record.
    EarlierLife,
    /// It runs under the same name, and the two share the work.
    Namesake,
}

impl Member {
    /// The lease timeout as the store keeps it.
    pub fn lease_millis(&self) -> i64 {
        self.lease_timeout.as_millis() as i64
    }

    /// `is_live` says that the peer's heartbeat is within its lease.
    pub fn judge(&self, peer: &WorkerId, is_live: bool, process: Liveness) -> Peer {
        match (peer.name() == self.id.name(), process) {
            (true, Liveness::Running) if is_live => Peer::Namesake,
            // Of one that cannot be looked at, a restart is the likelier, and must not wait for its lease.
            (true, _) => Peer::EarlierLife,
            (false, Liveness::Gone) => Peer::Dead,
            (false, _) => Peer::Other,
        }
    }

    /// One phrase for each setting that both have and that differs.
    pub fn differences(&self, theirs: &Settings) -> Vec<String> {
        let mut differences = Vec::new();
        for (name, ours) in &self.settings {
            if let Some(theirs) = theirs.get(name).filter(|theirs| *theirs != ours) {
                differences.push(format!("{name} is {theirs} there, but {ours} here"));
            }
        }
        differences
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_process_that_is_seen_to_run_keeps_a_name_and_only_one_that_is_gone_loses_its_work() {
        let (job, id) = (JobId::scan("c"), WorkerId::new("w", 1));
        let member = Member { job, id, lease_timeout: Duration::ZERO, settings: Settings::new() };
        for (name, is_live, process, expected) in [
            ("w", true, Liveness::Running, Peer::Namesake),
            ("w", false, Liveness::Running, Peer::EarlierLife),
            ("w", true, Liveness::Unknown, Peer::EarlierLife),
            ("w", true, Liveness::ThisProcess, Peer::EarlierLife),
            ("x", true, Liveness::Gone, Peer::Dead),
            ("x", false, Liveness::Unknown, Peer::Other),
            ("x", true, Liveness::Running, Peer::Other),
        ] {
            assert_eq!(
                member.judge(&WorkerId::new(name, 2), is_live, process),
                expected,
                "{name} {is_live} {process:?}"
            );
        }
    }
}
