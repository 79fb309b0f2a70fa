//! The state of every job, read from the store alone, so that any process shows the whole cluster.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::backlog::Purpose;
use super::health::{self, Diagnosis};
use super::incidents::{self, Incident};
use super::jobs::{self, Job};
use super::sql::{Tx, from_row, values};
use super::workers::{IS_LIVE, name_of};
use super::{Store, coverage, events, relays};
use crate::channel::Counters;
use crate::model::{Heights, MAX_HEIGHT, count};
use crate::pool::EndpointStatus;
use crate::watch::Edition;

const MOST_FAILED_SHOWN: u64 = 1000;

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
    /// Why the chain stands still until an operator rewinds it.
    pub halted: Option<String>,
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
    pub assets_file: Option<Edition>,
    /// What it has met in the chain's blocks and could not prove.
    pub unproved: Vec<String>,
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
    pub incidents: Vec<Incident>,
}

impl Store {
    pub async fn status(&self) -> Result<Status> {
        self.read(|tx| {
            let last_seq = events::last_seq(tx)?;
            let statement = format!("SELECT {} FROM jobs WHERE family <> '' ORDER BY name", jobs::COLUMNS);
            let jobs = tx.all(&statement, &[])?.into_iter().map(|job| chain(tx, job)).collect::<Result<Vec<_>>>()?;
            let (exports, chains): (_, Vec<_>) = jobs.into_iter().partition(|job| job.chain.contains('/'));
            let rows = tx.all("SELECT name, delivered, moved_at, error FROM relays ORDER BY name", &[])?;
            let relays = rows.into_iter().map(|row| relay(tx, row, last_seq, &chains)).collect::<Result<_>>()?;
            Ok(Status { now: tx.now(), last_seq, chains, exports, relays })
        })
        .await
    }

    /// A chain's warnings, with an edit that its workers have not noticed yet. `None` means every chain.
    pub async fn warnings(&self, chain: Option<&str>) -> Result<Vec<Diagnosis>> {
        let mut chains = self.status().await?.chains;
        chains.retain(|status| chain.is_none_or(|wanted| wanted == status.chain));
        let looking = self.runtime.blocking(move || {
            for WorkerStatus { report, .. } in chains.iter_mut().flat_map(|chain| &mut chain.workers) {
                report.assets_file = report.assets_file.take().map(Edition::compared);
            }
            chains.iter().flat_map(health::warnings).collect()
        });
        Ok(looking.await)
    }
}

type RelayRow = (String, u64, i64, Option<String>);

fn relay(tx: &mut Tx, row: RelayRow, last_seq: u64, chains: &[ChainStatus]) -> Result<RelayStatus> {
    let (name, cursor, moved_at, error) = row;
    let mut status = RelayStatus {
        behind: last_seq.saturating_sub(cursor),
        waiting_since: events::next_committed_at(tx, cursor)?,
        stopped: error.is_some() && relays::why_stopped(tx, &name)?.is_some(),
        assignee: relays::runner(tx, &name)?,
        incidents: incidents::recent(tx, &relays::job_of(&name))?,
        name,
        cursor,
        moved_at,
        error,
        ..RelayStatus::default()
    };
    status.details.extend(health::of_relay(&status, chains, tx.now()));
    status.problem = status.details.first().map(|found| found.problem);
    Ok(status)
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
        unfinalized_since: job.unfinalized_since,
        stall_after_millis: job.stall_millis,
        halted: job.halted,
        dialect: job.dialect,
        blind_through: job.blind_through,
        problem: None,
        details: Vec::new(),
        warnings: Vec::new(),
        workers,
        reassignments: tx
            .one("SELECT COUNT(*) FROM incidents WHERE job = $1 AND kind = 'reassigned'", &values![name])?,
        incidents: incidents::recent(tx, name)?,
        chain: job.name,
    };
    status.details = health::of_chain(&status, tx.now());
    status.warnings = health::warnings(&status);
    status.problem = status.details.first().map(|found| found.problem);
    Ok(status)
}

impl ChainStatus {
    pub fn live_workers(&self) -> impl Iterator<Item = &WorkerStatus> {
        self.workers.iter().filter(|worker| worker.state == "live")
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
