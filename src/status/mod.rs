//! The state of every job as users see it, and what is wrong with it.
//!
//! The doc comments of these types are published in the OpenAPI document.

mod books;
mod health;
mod process;
#[cfg(test)]
mod tests;
mod warnings;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};
use utoipa::ToSchema;

pub use self::books::{Agreement, BooksStatus, Comparison, Reconciliation};
pub use self::health::Diagnosis;
pub use self::process::{NOT_STARTED, ProcessReport, Unstarted};
pub use self::warnings::of_coverage as coverage_warnings;
use crate::backlog::Halt;
use crate::channel::Counters;
use crate::model::Warning;
use crate::pool::EndpointStatus;
use crate::watch::Edition;

/// The first and the last block.
pub type Range = [u64; 2];

/// How things stand as a whole. Only `failing` makes `/healthz` fail.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    #[default]
    Well,
    /// Something needs attention, or will fail if it lasts.
    Warning,
    /// Deposits are not reported or not delivered, or the books differ.
    Failing,
}

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Status {
    /// The store's clock, in Unix milliseconds, as are all times here.
    pub now: i64,
    pub verdict: Verdict,
    /// Those of every chain, relay and process. Any of them makes the verdict `failing`.
    pub problems: Vec<Diagnosis>,
    /// The same for `warning`.
    pub warnings: Vec<Diagnosis>,
    pub last_seq: u64,
    /// The events up to this `seq` have been pruned.
    pub pruned: u64,
    pub chains: Vec<ChainStatus>,
    /// Exports that share their work through this store.
    pub exports: Vec<ChainStatus>,
    pub relays: Vec<RelayStatus>,
    /// Each with its name.
    #[serde(skip)]
    pub processes: Vec<(String, ProcessReport)>,
}

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct ChainStatus {
    pub chain: String,
    /// An EVM chain's rules. Null while its blocks have shown none but Ethereum's.
    pub dialect: Option<String>,
    pub head: Option<u64>,
    pub finalized: Option<u64>,
    pub first_block: u64,
    /// The highest block with no gap between it and the first.
    pub checkpoint: Option<u64>,
    #[schema(value_type = Vec<Vec<u64>>)]
    pub covered: Vec<Range>,
    #[schema(value_type = Vec<Vec<u64>>)]
    pub skipped: Vec<Range>,
    /// Blocks in the backlog that have no assignee and have not failed.
    #[schema(value_type = Vec<Vec<u64>>)]
    pub waiting: Vec<Range>,
    /// At most the lowest 1,000.
    pub failed: Vec<FailedBlocks>,
    /// The number of blocks in the backlog.
    pub backlog: u64,
    pub blocks_per_second: f64,
    pub block_millis: u64,
    pub head_moved_at: Option<i64>,
    /// When final blocks were last committed, or the backlog was last empty.
    pub progressed_at: Option<i64>,
    /// When the head first moved after the final height last did.
    pub unfinalized_since: Option<i64>,
    pub stall_after_millis: u64,
    /// Up to this block no payment from a taproot coin is creditable, since seeding could not tell it from change.
    pub blind_through: Option<u64>,
    pub stray_payment: Option<StrayPayment>,
    pub books: BooksStatus,
    /// Why the chain stands still until an operator rewinds it.
    pub halted: Option<String>,
    #[serde(skip)]
    pub halt: Option<Halt>,
    /// An operator has taken it out of health, until it is scanned again.
    pub retired: bool,
    /// What makes `/healthz` fail.
    pub problem: Option<&'static str>,
    /// That and any further problem, each with its cause and the next step.
    pub details: Vec<Diagnosis>,
    /// What needs attention, but does not make `/healthz` fail.
    pub warnings: Vec<Diagnosis>,
    pub workers: Vec<WorkerStatus>,
    pub reassignments: u64,
    pub incidents: Vec<Incident>,
}

/// An address that has been paid, and makes no event since it lies beyond its wallet's gap.
#[derive(Debug, Serialize, ToSchema)]
pub struct StrayPayment {
    pub address: String,
    pub derivation: Option<String>,
    /// The least gap that reaches it.
    pub gap_needed: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FailedBlocks {
    pub block: u64,
    /// Above `block` where a whole range has failed, as with history that no endpoint holds.
    pub last_block: u64,
    pub attempts: u64,
    pub error: String,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct WorkerStatus {
    /// Where processes share a name, each has a slash and a code after it.
    pub name: String,
    /// `live`, `stopped` or `lost`.
    #[schema(value_type = String)]
    pub state: WorkerState,
    /// The final blocks that it has committed.
    pub blocks: u64,
    pub last_beat: i64,
    pub follows_tip: bool,
    #[schema(value_type = Vec<Vec<u64>>)]
    pub spans: Vec<Range>,
    #[serde(flatten)]
    pub report: Report,
}

/// What a worker says of itself with each beat.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Report {
    pub blocks_per_second: f64,
    pub endpoints: Vec<EndpointStatus>,
    pub channel: Counters,
    /// Blocks of the tip that cannot be read. They reach the backlog when they are final.
    pub failed_at_tip: Vec<FailedBlocks>,
    pub assets_file: Option<Edition>,
    /// Why it cannot read the mempool that it follows.
    pub mempool_error: Option<String>,
    /// What it has met in the chain's blocks that leaves transfers unproved, or may hide some.
    pub warnings: Vec<Warning>,
}

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct RelayStatus {
    pub name: String,
    /// The `seq` up to which it has delivered.
    pub cursor: u64,
    pub behind: u64,
    pub moved_at: i64,
    /// When the oldest event that it has not delivered was committed.
    pub waiting_since: Option<i64>,
    pub error: Option<String>,
    /// The receiver has answered 410 Gone, so nothing is sent until a replay or a restart.
    pub stopped: bool,
    /// The live worker that runs it.
    pub assignee: Option<String>,
    /// What makes `/healthz` fail.
    pub problem: Option<&'static str>,
    pub details: Vec<Diagnosis>,
    /// What makes it fail if it lasts.
    pub warnings: Vec<Diagnosis>,
    pub incidents: Vec<Incident>,
}

/// Whether a worker's heartbeat is within its lease, and if not, whether it said goodbye.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum WorkerState {
    Live,
    Stopped,
    Lost,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Incident {
    /// Unix milliseconds.
    pub at: i64,
    /// `healed`, `reassigned`, `halted`, `rewind`, `skip`, `replay`, `accept`, `assets` or `retire`.
    #[schema(value_type = String)]
    pub kind: IncidentKind,
    pub detail: String,
}

/// What went wrong, or what an operator did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display, EnumIter, EnumString, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum IncidentKind {
    Healed,
    Reassigned,
    Halted,
    Rewind,
    Skip,
    Replay,
    Accept,
    Assets,
    Retire,
}

impl Status {
    /// Fills in every problem and warning from the rest, and the verdict from those. Exports have no part in that.
    pub fn diagnosed(mut self) -> Self {
        for chain in self.chains.iter_mut().chain(&mut self.exports).filter(|chain| !chain.retired) {
            chain.details = health::of_chain(chain, self.now);
            chain.warnings = warnings::of_chain(chain);
        }
        for relay in &mut self.relays {
            relay.details = health::of_relay(relay, &self.chains, self.now).into_iter().collect();
            relay.warnings = warnings::of_relay(relay).into_iter().collect();
            relay.problem = relay.details.first().map(|found| found.problem);
        }
        for (name, report) in std::mem::take(&mut self.processes) {
            report.add_findings(&name, &mut self);
        }
        for chain in self.chains.iter_mut().chain(&mut self.exports) {
            chain.problem = chain.details.first().map(|found| found.problem);
        }
        let of_chains = self.chains.iter().map(|chain| (&chain.details, &chain.warnings));
        for (problems, warnings) in of_chains.chain(self.relays.iter().map(|relay| (&relay.details, &relay.warnings))) {
            self.problems.extend_from_slice(problems);
            self.warnings.extend_from_slice(warnings);
        }
        self.verdict = match (self.problems.is_empty(), self.warnings.is_empty()) {
            (false, _) => Verdict::Failing,
            (true, false) => Verdict::Warning,
            (true, true) => Verdict::Well,
        };
        self
    }
}

impl ChainStatus {
    /// Only their reports say how things stand now.
    pub fn live_workers(&self) -> impl Iterator<Item = &WorkerStatus> {
        self.workers.iter().filter(|worker| worker.state == WorkerState::Live)
    }

    /// Whether any worker is live.
    pub fn is_scanned(&self) -> bool {
        self.live_workers().next().is_some()
    }

    /// Those of its live workers.
    fn endpoints(&self) -> impl Iterator<Item = &EndpointStatus> {
        self.live_workers().flat_map(|worker| &worker.report.endpoints)
    }
}
