//! The workers of each job.

use anyhow::Result;

use super::assets::{self, ListClaim, ScanRules};
use super::backlog::RELEASE;
use super::jobs::{self, Lock};
use super::sql::{Tx, from_row, values};
use super::{Store, watch};
use crate::backlog::member::{Peer, Settings};
use crate::backlog::stale::LiveWorker;
use crate::backlog::{Capacity, Member, SpanCapacity, WorkerId};
use crate::error::BadInput;
use crate::host::{Liveness, ProcessId};
use crate::model::{Height, Heights, JobId};
use crate::status::Report;

const FORGOTTEN_AFTER_MILLIS: i64 = 86_400_000;
/// The condition for a worker to count as live at the time `$2`.
pub const IS_LIVE: &str = "NOT stopped AND beat_at + lease_millis >= $2";
/// How the table says that a worker can read no height.
const NO_HEIGHTS: (Height, Height) = (1, 0);

/// A worker as one that joins needs it.
struct WorkerRow {
    id: WorkerId,
    process: ProcessId,
    is_live: bool,
    blocks: u64,
}

from_row!(ProcessId: space, pid);
from_row!(WorkerRow: id, process, is_live, blocks);

/// The workers of every job whose heartbeat is within their lease, unless their process is known to be gone.
fn running(tx: &mut Tx) -> Result<impl Iterator<Item = (JobId, WorkerId)> + use<>> {
    let statement = "SELECT job, name, host, pid FROM workers WHERE NOT stopped AND ABS(beat_at - $1) <= lease_millis";
    let heard: Vec<((JobId, WorkerId), ProcessId)> = tx.all(statement, &values![tx.now()])?;
    Ok(heard.into_iter().filter(|(_, process)| process.liveness() != Liveness::Gone).map(|(worker, _)| worker))
}

/// One of any job.
pub fn any_running(tx: &mut Tx) -> Result<Option<WorkerId>> {
    Ok(running(tx)?.next().map(|(_, id)| id))
}

/// For what an operator may do only to a job that nobody runs.
pub fn refuse_running(tx: &mut Tx, job: &JobId) -> Result<()> {
    match running(tx)?.find(|(run, _)| run == job) {
        Some((job, worker)) => Err(BadInput::StillRunning { job, worker: worker.name().to_owned() }.into()),
        None => Ok(()),
    }
}

/// A job's live workers, by id.
pub fn live(tx: &mut Tx, job: &JobId) -> Result<Vec<LiveWorker>> {
    let statement = format!(
        "SELECT name, lease_millis, takes_post, lowest_block, highest_block FROM workers \
         WHERE job = $1 AND {IS_LIVE} ORDER BY name"
    );
    let worker = |(id, lease_millis, can_lead, heights): (_, _, _, Heights)| {
        let readable = ((*heights.start(), *heights.end()) != NO_HEIGHTS).then_some(heights);
        LiveWorker { id, lease_millis, can_lead, readable }
    };
    Ok(tx.all(&statement, &values![job, tx.now()])?.into_iter().map(worker).collect())
}

/// Adds a worker that is not on record, and has committed so many blocks in an earlier life.
pub fn register(tx: &mut Tx, member: &Member, blocks: u64) -> Result<()> {
    let (ProcessId { space, pid }, settings) = (ProcessId::own(), serde_json::to_string(&member.settings)?);
    tx.execute(
        "INSERT INTO workers (job, name, host, pid, settings, lease_millis, beat_at, blocks) \
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
        &values![member.job, member.id, space, pid, settings, member.lease_millis(), tx.now(), blocks],
    )
    .map(drop)
}

/// `None` if the worker is not on record.
pub fn last_heartbeat(tx: &mut Tx, member: &Member) -> Result<Option<i64>> {
    tx.first("SELECT beat_at FROM workers WHERE job = $1 AND name = $2", &values![member.job, member.id])
}

/// It is left out if the worker's own commit has the row locked.
pub fn record_heartbeat(tx: &mut Tx, member: &Member, capacity: &Capacity, report: &str) -> Result<()> {
    let readable = capacity.spans.as_ref().and_then(SpanCapacity::readable);
    let (lowest, highest) = readable.map_or(NO_HEIGHTS, Heights::into_inner);
    let statement = format!(
        "UPDATE workers SET beat_at = $3, takes_post = $4, lowest_block = $5, highest_block = $6, report = $7, \
         stopped = FALSE WHERE (job, name) IN (SELECT job, name FROM workers WHERE job = $1 AND name = $2 {})",
        tx.syntax().for_update_skip_locked
    );
    let params = values![member.job, member.id, tx.now(), capacity.can_lead, lowest, highest, report];
    tx.execute(&statement, &params).map(drop)
}

/// Adds to the final blocks that a worker has committed.
pub fn count_blocks(tx: &mut Tx, member: &Member, blocks: u64) -> Result<()> {
    if blocks > 0 {
        let statement = "UPDATE workers SET blocks = blocks + $3 WHERE job = $1 AND name = $2";
        tx.execute(statement, &values![member.job, member.id, blocks])?;
        jobs::note_progress(tx, &member.job)?;
    }
    Ok(())
}

fn leave(tx: &mut Tx, job: &JobId, id: &WorkerId) -> Result<()> {
    tx.execute(&format!("UPDATE backlog SET {RELEASE} WHERE job = $1 AND assignee = $2"), &values![job, id])?;
    tx.execute("UPDATE workers SET stopped = TRUE WHERE job = $1 AND name = $2", &values![job, id]).map(drop)
}

/// Refuses a member whose settings differ from a live worker's. Returns another that is live, if there is one.
pub fn check_settings(tx: &mut Tx, member: &Member) -> Result<Option<WorkerId>> {
    let statement = format!("SELECT name, settings FROM workers WHERE job = $1 AND {IS_LIVE} AND name <> $3");
    let others: Vec<(WorkerId, String)> = tx.all(&statement, &values![member.job, tx.now(), member.id])?;
    for (id, settings) in &others {
        let differences = member.differences(&serde_json::from_str::<Settings>(settings)?);
        if !differences.is_empty() {
            let (worker, job) = (id.name().to_owned(), member.job.clone());
            return Err(BadInput::SettingsDiffer { worker, job, differences }.into());
        }
    }
    Ok(others.into_iter().next().map(|(id, _)| id))
}

/// What a worker finds as it joins.
#[derive(Debug, Default)]
pub struct Joined {
    /// Another process runs under its name.
    pub has_namesake: bool,
    /// What has changed with the list of assets that it has brought.
    pub asset_change: Option<String>,
    /// Another worker that is live.
    peer: Option<WorkerId>,
    inherited_blocks: u64,
}

/// Frees the leases of a worker's earlier life, and of dead processes on this host.
fn meet_peers(tx: &mut Tx, member: &Member) -> Result<Joined> {
    let (job, mut joined) = (&member.job, Joined::default());
    let statement = format!("SELECT name, host, pid, {IS_LIVE}, blocks FROM workers WHERE job = $1");
    for row in tx.all::<WorkerRow>(&statement, &values![job, tx.now()])? {
        match member.judge(&row.id, row.is_live, row.process.liveness()) {
            Peer::Other => {}
            Peer::Namesake => joined.has_namesake = true,
            Peer::Dead => leave(tx, job, &row.id)?,
            Peer::EarlierLife => {
                leave(tx, job, &row.id)?;
                tx.execute("DELETE FROM workers WHERE job = $1 AND name = $2", &values![job, row.id])?;
                joined.inherited_blocks += row.blocks;
            }
        }
    }
    Ok(joined)
}

/// The caller holds the job's exclusive lock.
fn enter(tx: &mut Tx, member: &Member) -> Result<Joined> {
    let met = meet_peers(tx, member)?;
    let joined = Joined { peer: check_settings(tx, member)?, ..met };
    let long_ago = tx.now() - FORGOTTEN_AFTER_MILLIS;
    tx.execute("DELETE FROM workers WHERE job = $1 AND beat_at < $2", &values![member.job, long_ago])?;
    register(tx, member, joined.inherited_blocks).map(|()| joined)
}

fn set_report(tx: &mut Tx, Member { job, id, .. }: &Member, report: &Report) -> Result<()> {
    let statement = "UPDATE workers SET report = $3 WHERE job = $1 AND name = $2";
    tx.execute(statement, &values![job, id, serde_json::to_string(report)?]).map(drop)
}

fn restart(tx: &mut Tx, job: &JobId, first: Height) -> Result<()> {
    tx.execute("DELETE FROM backlog WHERE job = $1", &values![job])?;
    tx.execute("DELETE FROM coverage WHERE job = $1", &values![job])?;
    jobs::set_first_block(tx, job, first)?;
    jobs::set_next_block(tx, job, first)
}

impl Store {
    /// A new id for a process of this name.
    pub fn worker_id(&self, name: &str) -> WorkerId {
        WorkerId::new(name, self.runtime.random() as u32)
    }

    /// Registers a worker, and frees at once the work of its own earlier life and of dead processes on this host.
    ///
    /// With `restart_at`, a worker that finds itself alone discards the job's progress and plans anew from there.
    pub async fn join(&self, member: &Member, restart_at: Option<Height>) -> Result<Joined> {
        let member = member.clone();
        self.write(move |tx| {
            jobs::lock(tx, &member.job, Lock::Exclusive)?;
            let joined = enter(tx, &member)?;
            if let Some(first) = restart_at.filter(|_| joined.peer.is_none()) {
                restart(tx, &member.job, first)?;
            }
            Ok(joined)
        })
        .await
    }

    /// The same for a scan, whose rules are recorded with it. `report` stands until its first heartbeat.
    pub async fn join_scan(
        &self,
        member: &Member,
        rules: ScanRules,
        claim: ListClaim,
        report: Report,
    ) -> Result<Joined> {
        let member = member.clone();
        self.write(move |tx| {
            let version = watch::begin_change(tx)?;
            let job = jobs::lock(tx, &member.job, Lock::Exclusive)?;
            let mut joined = enter(tx, &member)?;
            set_report(tx, &member, &report)?;
            let statement = "UPDATE jobs SET reads_traces = $2, retired = FALSE WHERE name = $1";
            tx.execute(statement, &values![job.id, rules.reads_traces])?;
            if claim.prevails(&job, &rules.assets, joined.peer.as_ref())? {
                joined.asset_change = assets::put_in_force(tx, &job, &rules.assets, version)?;
            }
            watch::publish(tx, version).map(|()| joined)
        })
        .await
    }

    /// Hands back everything that a worker holds.
    pub async fn leave(&self, member: &Member, report: &Report) -> Result<()> {
        let (member, report) = (member.clone(), report.clone());
        self.write(move |tx| {
            jobs::lock(tx, &member.job, Lock::Exclusive)?;
            set_report(tx, &member, &report)?;
            leave(tx, &member.job, &member.id)
        })
        .await
    }
}
