//! Loads the state of every job from the store alone, so that any process shows the whole cluster.

use anyhow::Result;
use rangemap::RangeInclusiveSet;

use super::backlog::{self, Entry};
use super::sql::{Tx, from_row, values};
use super::workers::IS_LIVE;
use super::{Store, books, coverage, events, incidents, jobs, notices, processes, prune, relays, wallets};
use crate::backlog::{JobState, Lease, WorkerId};
use crate::model::{Heights, JobId, Log, MAX_HEIGHT, count};
use crate::status::{ChainStatus, Diagnosis, FailedBlocks, Range, RelayStatus, Status, WorkerState, WorkerStatus};
use crate::watch::Edition;

const MOST_FAILED_SHOWN: u64 = 1000;

from_row!(FailedBlocks: block, last_block, attempts, error);

impl Store {
    /// As of one moment, by the store's clock.
    pub async fn status(&self) -> Result<Status> {
        self.read(load).await.map(Status::diagnosed)
    }

    /// What may keep a rescan from finding anything, with an edit that the workers have not noticed yet. `None` means
    /// every chain.
    pub async fn warnings(&self, chain: Option<&str>) -> Result<Vec<Diagnosis>> {
        let mut chains = self.status().await?.chains;
        chains.retain(|status| chain.is_none_or(|wanted| wanted == status.chain));
        Ok(self.runtime.blocking(|| chains.into_iter().flat_map(warnings_now).collect()).await)
    }
}

/// It reads each worker's assets file, where this machine has that.
fn warnings_now(mut chain: ChainStatus) -> Vec<Diagnosis> {
    for WorkerStatus { report, .. } in &mut chain.workers {
        report.assets_file = report.assets_file.take().map(Edition::compared);
    }
    crate::status::coverage_warnings(&chain)
}

fn load(tx: &mut Tx) -> Result<Status> {
    let processes = processes::reports(tx)?.into_iter().map(|(id, report)| (id.name().to_owned(), report)).collect();
    let (last_seq, pruned) = (events::last_seq(tx)?, prune::through(tx)?);
    let mut status = Status { now: tx.now(), last_seq, pruned, processes, ..Status::default() };
    for job in jobs::all(tx)? {
        match &job.id {
            JobId::Scan(_) => status.chains.push(chain(tx, job)?),
            JobId::Export { .. } => status.exports.push(chain(tx, job)?),
            JobId::Relay(_) => {}
        }
    }
    for row in tx.all("SELECT name, moved_at, error FROM relays ORDER BY name", &[])? {
        status.relays.push(relay(tx, row)?);
    }
    Ok(status)
}

/// A relay as its own table has it.
struct RelayRow {
    name: String,
    moved_at: i64,
    error: Option<String>,
}

from_row!(RelayRow: name, moved_at, error);

fn relay(tx: &mut Tx, RelayRow { name, moved_at, error }: RelayRow) -> Result<RelayStatus> {
    let (log, cursor) = (Log::of_relay(&name), relays::cursor(tx, &name)?);
    Ok(RelayStatus {
        cursor,
        behind: events::end_of(tx, log)?.saturating_sub(cursor),
        moved_at,
        waiting_since: match log {
            Log::Events => events::next_committed_at(tx, cursor)?,
            Log::Notices => notices::next_written_at(tx, cursor)?,
        },
        stopped: error.is_some() && relays::why_stopped(tx, &name)?.is_some(),
        error,
        assignee: relays::runner(tx, &name)?,
        incidents: incidents::recent(tx, &JobId::relay(&name))?,
        name,
        ..RelayStatus::default()
    })
}

fn ranges(ranges: impl IntoIterator<Item = Heights>) -> Vec<Range> {
    ranges.into_iter().map(|heights| [*heights.start(), *heights.end()]).collect()
}

fn chain(tx: &mut Tx, job: JobState) -> Result<ChainStatus> {
    let entries = backlog::entries(tx, &job.id)?;
    let spans = || entries.iter().filter_map(|entry| entry.lease.span());
    let unassigned = entries.iter().filter(|entry| entry.assignee.is_none()).filter_map(|entry| entry.lease.span());
    let waiting: RangeInclusiveSet<_> =
        unassigned.filter(|span| span.attempts == 0).map(|span| span.heights.clone()).collect();
    let workers = workers(tx, &job.id, &entries)?;
    let reports = || workers.iter().filter(|worker| worker.state == WorkerState::Live).map(|worker| &worker.report);

    let statement = "SELECT first_block, last_block, attempts, error FROM backlog WHERE job = $1 AND attempts > 0 \
        ORDER BY first_block LIMIT $2";
    let mut failed: Vec<FailedBlocks> = tx.all(statement, &values![job.id, MOST_FAILED_SHOWN])?;
    let failed_at_tip = reports().flat_map(|report| &report.failed_at_tip);
    failed.extend(failed_at_tip.filter(|failed| failed.block >= job.next_block).cloned());
    Ok(ChainStatus {
        chain: job.id.to_string(),
        dialect: job.dialect,
        head: job.head.latest,
        finalized: job.head.finalized,
        first_block: job.first_block,
        checkpoint: coverage::checkpoint(tx, &job.id, job.first_block)?,
        covered: ranges(coverage::held(tx, &job.id, &(0..=MAX_HEIGHT))?),
        skipped: ranges(coverage::skipped(tx, &job.id)?),
        waiting: ranges(waiting),
        failed,
        backlog: spans().map(|span| count(&span.heights)).sum(),
        blocks_per_second: reports().fold(0.0, |sum, report| sum + report.blocks_per_second),
        block_millis: job.block_millis,
        head_moved_at: job.head.moved_at,
        progressed_at: job.progressed_at,
        unfinalized_since: job.head.unfinalized_since,
        stall_after_millis: job.stall_millis,
        blind_through: job.blind_through,
        stray_payment: wallets::stray_payment(tx, &job.id)?,
        books: books::status(tx, &job.id)?,
        retired: job.is_retired,
        halted: job.halted.as_ref().map(|halt| halt.reason(job.id.name())),
        halt: job.halted,
        workers,
        reassignments: incidents::reassignments(tx, &job.id)?,
        incidents: incidents::recent(tx, &job.id)?,
        ..ChainStatus::default()
    })
}

/// A worker as status needs it.
struct WorkerRow {
    id: WorkerId,
    is_live: bool,
    has_stopped: bool,
    blocks: u64,
    last_beat: i64,
    report: String,
}

from_row!(WorkerRow: id, is_live, has_stopped, blocks, last_beat, report);

fn workers(tx: &mut Tx, job: &JobId, entries: &[Entry]) -> Result<Vec<WorkerStatus>> {
    let statement =
        format!("SELECT name, {IS_LIVE}, stopped, blocks, beat_at, report FROM workers WHERE job = $1 ORDER BY name");
    let rows: Vec<WorkerRow> = tx.all(&statement, &values![job, tx.now()])?;
    let mut workers = Vec::new();
    for row in &rows {
        let shares_name = rows.iter().any(|other| other.id != row.id && other.id.name() == row.id.name());
        let leases =
            || entries.iter().filter(|entry| entry.assignee.as_ref() == Some(&row.id)).map(|entry| &entry.lease);
        workers.push(WorkerStatus {
            name: if shares_name { row.id.as_str() } else { row.id.name() }.to_owned(),
            state: match (row.is_live, row.has_stopped) {
                (true, _) => WorkerState::Live,
                (false, true) => WorkerState::Stopped,
                (false, false) => WorkerState::Lost,
            },
            blocks: row.blocks,
            last_beat: row.last_beat,
            follows_tip: leases().any(|lease| matches!(lease, Lease::Leader(_))),
            spans: ranges(leases().filter_map(Lease::span).map(|span| span.heights.clone())),
            report: serde_json::from_str(&row.report).unwrap_or_default(),
        });
    }
    Ok(workers)
}
