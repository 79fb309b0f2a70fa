//! The state of every job, read from the store alone, so that any process shows the whole cluster.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::backlog::Purpose;
use super::incidents::{self, Incident};
use super::jobs::{self, Job};
use super::sql::{Tx, from_row, values};
use super::workers::{IS_LIVE, name_of};
use super::{Store, coverage, events, relays};
use crate::channel::Counters;
use crate::model::{Heights, MAX_HEIGHT, count};
use crate::pool::EndpointStatus;

const MOST_FAILED_SHOWN: u64 = 1000;
/// The head is stale when it has stood still for a minute and for this many block times.
const STALE_MILLIS: i64 = 60_000;
const STALE_BLOCKS: i64 = 12;
const STUCK_MILLIS: i64 = 120_000;
/// About two minutes of retries.
const STUCK_ATTEMPTS: u64 = 9;

/// The first and the last block.
type Range = [u64; 2];

fn range(heights: Heights) -> Range {
    [*heights.start(), *heights.end()]
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Status {
    /// The store's clock, in Unix milliseconds, as are all times here.
    pub now: i64,
    pub last_seq: u64,
    pub chains: Vec<ChainStatus>,
    /// Exports that share their work through this store.
    pub exports: Vec<ChainStatus>,
    pub relays: Vec<RelayStatus>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ChainStatus {
    pub chain: String,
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
    /// Why the chain stands still until an operator rewinds it.
    pub halted: Option<String>,
    /// What makes `/healthz` fail.
    pub problem: Option<&'static str>,
    pub workers: Vec<WorkerStatus>,
    pub reassignments: u64,
    pub incidents: Vec<Incident>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FailedBlocks {
    pub block: u64,
    /// Above `block` where a whole range has failed, as with history that no endpoint holds.
    pub last_block: u64,
    pub attempts: u64,
    pub error: String,
}

from_row!(FailedBlocks: block, last_block, attempts, error);

#[derive(Debug, Serialize, ToSchema)]
pub struct WorkerStatus {
    /// Where processes share a name, each has a slash and a code after it.
    pub name: String,
    /// `live`, `stopped` or `lost`.
    pub state: String,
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
}

#[derive(Debug, Serialize, ToSchema)]
pub struct RelayStatus {
    pub name: String,
    /// The `seq` up to which it has delivered.
    pub cursor: u64,
    pub behind: u64,
    pub moved_at: i64,
    pub error: Option<String>,
    pub assignee: Option<String>,
    pub incidents: Vec<Incident>,
}

impl Store {
    pub async fn status(&self) -> Result<Status> {
        self.read(|tx| {
            let last_seq = events::last_seq(tx)?;
            let statement = format!("SELECT {} FROM jobs WHERE family <> '' ORDER BY name", jobs::COLUMNS);
            let jobs = tx.all(&statement, &[])?.into_iter().map(|job| chain(tx, job)).collect::<Result<Vec<_>>>()?;
            let (exports, chains) = jobs.into_iter().partition(|job| job.chain.contains('/'));
            let relays = tx.all("SELECT name, delivered, moved_at, error FROM relays ORDER BY name", &[])?;
            let relay = |(name, cursor, moved_at, error): (String, u64, _, _)| {
                let job = relays::job_of(&name);
                let assignee: Option<String> = tx.one("SELECT assignee FROM backlog WHERE job = $1", &values![job])?;
                let assignee = assignee.map(|id| name_of(&id).to_owned());
                let (behind, incidents) = (last_seq.saturating_sub(cursor), incidents::recent(tx, &job)?);
                Ok(RelayStatus { name, cursor, behind, moved_at, error, assignee, incidents })
            };
            let relays = relays.into_iter().map(relay).collect::<Result<_>>()?;
            Ok(Status { now: tx.now(), last_seq, chains, exports, relays })
        })
        .await
    }
}

type Span = (Purpose, Heights, Option<String>, u64);

fn chain(tx: &mut Tx, job: Job) -> Result<ChainStatus> {
    let name = &job.name;
    let statement = "SELECT purpose, first_block, last_block, assignee, attempts FROM backlog WHERE job = $1";
    let rows: Vec<Span> = tx.all(&format!("{statement} ORDER BY first_block"), &values![name])?;
    let spans = || rows.iter().filter(|(purpose, ..)| *purpose != Purpose::Post);
    let waiting = spans().filter(|(.., assignee, attempts)| assignee.is_none() && *attempts == 0);
    let waiting: rangemap::RangeInclusiveSet<_> = waiting.map(|(_, heights, ..)| heights.clone()).collect();
    let workers = workers(tx, name, &rows)?;
    let live = || workers.iter().filter(|worker| worker.state == "live").map(|worker| &worker.report);
    let mut failed: Vec<FailedBlocks> = tx.all(
        "SELECT first_block, last_block, attempts, error FROM backlog WHERE job = $1 AND attempts > 0 \
         ORDER BY first_block LIMIT $2",
        &values![name, MOST_FAILED_SHOWN],
    )?;
    failed.extend(live().flat_map(|report| &report.failed_at_tip).filter(|at| at.block >= job.next_block).cloned());
    let mut status = ChainStatus {
        head: job.head,
        finalized: job.finalized,
        first_block: job.first_block,
        checkpoint: coverage::checkpoint(tx, name, job.first_block)?,
        covered: coverage::held(tx, name, &(0..=MAX_HEIGHT))?.into_iter().map(range).collect(),
        skipped: coverage::skipped(tx, name)?.into_iter().map(range).collect(),
        waiting: waiting.into_iter().map(range).collect(),
        failed,
        backlog: spans().map(|(_, heights, ..)| count(heights)).sum(),
        blocks_per_second: live().fold(0.0, |sum, report| sum + report.blocks_per_second),
        block_millis: job.block_millis,
        head_moved_at: job.head_moved_at,
        progressed_at: job.progressed_at,
        halted: job.halted,
        problem: None,
        workers,
        reassignments: tx
            .one("SELECT COUNT(*) FROM incidents WHERE job = $1 AND kind = 'reassigned'", &values![name])?,
        incidents: incidents::recent(tx, name)?,
        chain: job.name,
    };
    status.problem = status.find_problem(tx.now());
    Ok(status)
}

impl ChainStatus {
    fn find_problem(&self, now: i64) -> Option<&'static str> {
        let live = || self.workers.iter().filter(|worker| worker.state == "live");
        let age = |at: Option<i64>| at.map_or(0, |at| now - at);
        let waited = age(self.progressed_at);
        let problems = [
            (self.halted.is_some(), "halted"),
            (live().next().is_none(), "no worker is running"),
            (live().flat_map(|w| &w.report.endpoints).all(|e| e.head.is_none()), "no endpoint answers"),
            (age(self.head_moved_at) > STALE_MILLIS.max(STALE_BLOCKS * self.block_millis as i64), "the head is stale"),
            (self.backlog > 0 && waited > STUCK_MILLIS, "the scan is stuck"),
            (self.failed.iter().any(|failed| failed.attempts >= STUCK_ATTEMPTS), "a block keeps failing"),
        ];
        problems.into_iter().find(|(holds, _)| *holds).map(|(_, problem)| problem)
    }
}

fn workers(tx: &mut Tx, job: &str, rows: &[Span]) -> Result<Vec<WorkerStatus>> {
    let statement = format!(
        "SELECT name, CASE WHEN {IS_LIVE} THEN 'live' WHEN stopped THEN 'stopped' ELSE 'lost' END, blocks, beat_at, \
         report FROM workers WHERE job = $1 ORDER BY name"
    );
    let found: Vec<(String, _, _, _, String)> = tx.all(&statement, &values![job, tx.now()])?;
    let is_shared = |name| found.iter().filter(|(id, ..)| name_of(id) == name).count() > 1;
    let names: Vec<_> =
        found.iter().map(|(id, ..)| if is_shared(name_of(id)) { id } else { name_of(id) }.to_owned()).collect();
    let worker = |((id, state, blocks, last_beat, report), name): ((String, _, _, _, String), _)| {
        let held = rows.iter().filter(|(_, _, assignee, _)| assignee.as_ref() == Some(&id));
        let (posts, spans): (Vec<&Span>, Vec<&Span>) = held.partition(|(purpose, ..)| *purpose == Purpose::Post);
        let spans = spans.into_iter().map(|(_, heights, ..)| range(heights.clone())).collect();
        let report = serde_json::from_str(&report).unwrap_or_default();
        WorkerStatus { name, state, blocks, last_beat, follows_tip: !posts.is_empty(), spans, report }
    };
    Ok(found.into_iter().zip(names).map(worker).collect())
}
