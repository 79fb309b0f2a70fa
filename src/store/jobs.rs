//! A job's own row: which chain it reads, from where, and how far the backlog has been planned.

use anyhow::Result;

use super::sql::{Tx, from_row, values};
use super::{Store, backlog, coverage, history, incidents, watch};
use crate::backlog::{Halt, JobSpec, JobState, RecordedHead, Span, check_identity};
use crate::chain::address_format;
use crate::error::BadInput;
use crate::model::{Height, Heights, Identity, JobId, StoredChain, count, overlap};
use crate::status::IncidentKind;

const SELECT: &str = "SELECT name, in_order, first_block, next_block, head, finalized, head_moved_at, \
    unfinalized_since, progressed_at, block_millis, stall_millis, dialect, blind_through, retired, assets, halted, \
    last_common_block FROM jobs";

from_row!(RecordedHead: latest, finalized, moved_at, unfinalized_since);
from_row!(JobState: id, in_order, first_block, next_block, head, progressed_at, block_millis, stall_millis, dialect,
    blind_through, is_retired, assets, halted);
from_row!(Halt: cause, last_common_block);
from_row!(Identity: family, id, genesis);
from_row!(StoredChain: name, identity, dialect);

/// What a transaction shuts out until it ends.
#[derive(Clone, Copy)]
pub enum Lock {
    /// Only what is exclusive.
    Heartbeat,
    /// Other commits too, but not heartbeats.
    Commit,
    /// Everything, for work that cuts spans which others hold.
    Exclusive,
}

/// Reads a job that must be there, and locks it.
pub fn lock(tx: &mut Tx, job: &JobId, lock: Lock) -> Result<JobState> {
    let mode = match lock {
        Lock::Heartbeat => tx.syntax().for_key_share,
        Lock::Commit => tx.syntax().for_no_key_update,
        Lock::Exclusive => tx.syntax().for_update,
    };
    tx.one(&format!("{SELECT} WHERE name = $1 {mode}"), &values![job])
}

/// Reads a job that must be there.
pub fn get(tx: &mut Tx, job: &JobId) -> Result<JobState> {
    tx.one(&format!("{SELECT} WHERE name = $1"), &values![job])
}

/// Every job, by name.
pub fn all(tx: &mut Tx) -> Result<Vec<JobState>> {
    tx.all(&format!("{SELECT} ORDER BY name"), &[])
}

/// Those that are scanned, by name.
pub fn chains(tx: &mut Tx) -> Result<Vec<StoredChain>> {
    tx.all("SELECT name, family, chain_id, genesis, dialect FROM jobs WHERE name NOT LIKE '%/%' ORDER BY name", &[])
}

/// Health counts from now how long the backlog has stood still.
pub fn note_progress(tx: &mut Tx, job: &JobId) -> Result<()> {
    tx.execute("UPDATE jobs SET progressed_at = $2 WHERE name = $1", &values![job, tx.now()]).map(drop)
}

/// The caller sees to it that every height from there on is held, skipped, in the backlog or not yet planned.
pub fn set_first_block(tx: &mut Tx, job: &JobId, first: Height) -> Result<()> {
    tx.execute("UPDATE jobs SET first_block = $2 WHERE name = $1", &values![job, first]).map(drop)
}

/// The caller sees to it that every height below it is held, skipped or in the backlog.
pub fn set_next_block(tx: &mut Tx, job: &JobId, next: Height) -> Result<()> {
    tx.execute("UPDATE jobs SET next_block = $2 WHERE name = $1", &values![job, next]).map(drop)
}

/// It replaces the record, whatever that was.
pub fn set_head(tx: &mut Tx, job: &JobId, head: RecordedHead) -> Result<()> {
    let statement =
        "UPDATE jobs SET head = $2, finalized = $3, head_moved_at = $4, unfinalized_since = $5 WHERE name = $1";
    tx.execute(statement, &values![job, head.latest, head.finalized, head.moved_at, head.unfinalized_since]).map(drop)
}

/// Inserts a new job, or brings a known one up to date. Returns the id scheme that is on record.
fn record(tx: &mut Tx, spec: &JobSpec) -> Result<String> {
    let Identity { family, id, genesis } = &spec.identity;
    let [block_millis, stall_millis] = [spec.block_time, spec.stall_after].map(|time| time.as_millis() as u64);
    tx.one(
        "INSERT INTO jobs (name, family, chain_id, genesis, id_scheme, in_order, block_millis, stall_millis, \
         first_block, next_block) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $9) ON CONFLICT (name) DO UPDATE SET \
         genesis = COALESCE(jobs.genesis, excluded.genesis), stall_millis = excluded.stall_millis RETURNING id_scheme",
        &values![
            spec.id,
            family,
            id,
            genesis,
            spec.id_scheme,
            spec.confirms_in_order,
            block_millis,
            stall_millis,
            spec.first
        ],
    )
}

/// How far a job has come.
pub struct Progress {
    pub checkpoint: Option<Height>,
    /// The heights in the backlog that are a worker's to read.
    pub left: u64,
}

impl Store {
    /// Those that are scanned, by name.
    pub async fn chains(&self) -> Result<Vec<StoredChain>> {
        self.read(chains).await
    }

    /// Records a job, or checks it against the record, and returns its first block.
    pub async fn open_job(&self, spec: JobSpec) -> Result<Height> {
        self.write(move |tx| {
            let name = spec.id.name();
            if spec.id.is_scan() {
                // The lock orders this with other chains that open, and with requests for history.
                watch::lock(tx)?;
                check_identity(&chains(tx)?, name, spec.is_named, &spec.identity)?;
            }
            let stored = record(tx, &spec)?;
            if stored != spec.id_scheme {
                return Err(BadInput::IdSchemeDiffers { chain: name.to_owned(), stored, wanted: spec.id_scheme }.into());
            }
            let job = lock(tx, &spec.id, Lock::Commit)?;
            if spec.id.is_scan() {
                history::adopt(tx, name, &address_format(std::slice::from_ref(&spec.identity)))?;
                backlog::add_leader(tx, &spec.id)?;
            }
            Ok(job.first_block)
        })
        .await
    }

    /// Stops all commits for a chain until an operator rewinds it.
    pub async fn halt(&self, job: &JobId, halt: Halt) -> Result<()> {
        let job = job.clone();
        self.write(move |tx| {
            if lock(tx, &job, Lock::Commit)?.halted.is_none() {
                let statement = "UPDATE jobs SET halted = $2, last_common_block = $3 WHERE name = $1";
                tx.execute(statement, &values![job, halt.cause, halt.last_common_block])?;
                incidents::record(tx, &job, IncidentKind::Halted, &halt.cause)?;
            }
            Ok(())
        })
        .await
    }

    /// For a worker that reads the heights `within`, and whatever an operator has asked for.
    pub async fn progress(&self, job: &JobId, within: Heights) -> Result<Progress> {
        let job = job.clone();
        self.read(move |tx| {
            let wanted = |span: &Span| match span.purpose.is_requested() {
                true => count(&span.heights),
                false => count(&overlap(&span.heights, &within)),
            };
            let left = backlog::entries(tx, &job)?.iter().filter_map(|entry| entry.lease.span()).map(wanted).sum();
            let first = get(tx, &job)?.first_block;
            Ok(Progress { checkpoint: coverage::checkpoint(tx, &job, first)?, left })
        })
        .await
    }
}
