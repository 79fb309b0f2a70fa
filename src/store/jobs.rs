//! A job's own row: which chain it reads, from where, and how far the backlog has been planned.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};

use super::backlog::{self, Purpose};
use super::sql::{Tx, from_row, values};
use super::{Store, coverage, history, incidents};
use crate::chain::address_format;
use crate::error::BadInput;
use crate::model::{Height, Heights, Identity, count, overlap};

pub struct Job {
    pub name: String,
    pub in_order: bool,
    pub first_block: Height,
    pub next_block: Height,
    pub head: Option<Height>,
    pub finalized: Option<Height>,
    pub head_moved_at: Option<i64>,
    pub progressed_at: Option<i64>,
    pub unfinalized_since: Option<i64>,
    pub block_millis: u64,
    pub stall_millis: u64,
    pub halted: Option<String>,
    pub dialect: Option<String>,
    pub blind_through: Option<Height>,
}

pub const COLUMNS: &str = "name, in_order, first_block, next_block, head, finalized, head_moved_at, progressed_at, \
    unfinalized_since, block_millis, stall_millis, halted, dialect, blind_through";
from_row!(Job: name, in_order, first_block, next_block, head, finalized, head_moved_at, progressed_at,
    unfinalized_since, block_millis, stall_millis, halted, dialect, blind_through);
from_row!(Identity: family, id, genesis);

impl Job {
    pub fn is_scan(&self) -> bool {
        !self.name.contains('/')
    }

    /// Those of these blocks that the plan has passed, and that nothing reads unless it is asked to.
    pub fn planned(&self, heights: &Heights) -> Heights {
        match self.next_block.checked_sub(1) {
            Some(last) => *heights.start()..=last.min(*heights.end()),
            None => heights.start() + 1..=0,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Lock {
    /// Shuts out other commits, but not beats.
    Commit,
    /// Shuts out beats too, for work that cuts spans which others hold.
    Exclusive,
}

pub fn lock(tx: &mut Tx, name: &str, lock: Lock) -> Result<Job> {
    let mode = match lock {
        Lock::Commit => "NO KEY UPDATE",
        Lock::Exclusive => "UPDATE",
    };
    tx.one(&format!("SELECT {COLUMNS} FROM jobs WHERE name = $1 FOR {mode}"), &values![name])
}

pub fn chains(tx: &mut Tx) -> Result<Vec<(String, Identity)>> {
    tx.all("SELECT name, family, chain_id, genesis FROM jobs WHERE name NOT LIKE '%/%' ORDER BY name", &[])
}

#[derive(Clone)]
pub struct JobSpec {
    pub name: String,
    /// The user chose the name, and so means the store to hold several chains.
    pub is_named: bool,
    pub identity: Identity,
    pub id_scheme: &'static str,
    pub confirms_in_order: bool,
    pub block_time: Duration,
    pub stall_after: Duration,
    /// The first block, if the job is new.
    pub first: Height,
}

/// Refuses a node of another chain than the store has under this name.
pub fn check_identity(chains: &[(String, Identity)], our_name: &str, is_named: bool, ours: &Identity) -> Result<()> {
    let same_name = chains.iter().find(|(name, _)| name == our_name);
    let same_chain = chains.iter().find(|(_, stored)| stored.may_be(ours));
    match (same_name, same_chain, chains.first()) {
        (Some((name, stored)), ..) if !stored.may_be(ours) => {
            Err(BadInput::WrongChain { name: name.clone(), stored: stored.clone(), served: ours.clone() }.into())
        }
        (None, Some((name, _)), _) => Err(BadInput::SecondName { stored_name: name.clone() }.into()),
        (None, None, Some((name, stored))) if !is_named => Err(BadInput::UnnamedSecondChain {
            stored_name: name.clone(),
            stored: stored.clone(),
            name: our_name.to_owned(),
            served: ours.clone(),
        }
        .into()),
        _ => Ok(()),
    }
}

impl Store {
    pub async fn chains(&self) -> Result<Vec<(String, Identity)>> {
        self.read(chains).await
    }

    /// By chain, for those that have one on record.
    pub async fn dialects(&self) -> Result<BTreeMap<String, String>> {
        let statement = "SELECT name, dialect FROM jobs WHERE dialect IS NOT NULL";
        self.read(move |tx| Ok(tx.all(statement, &[])?.into_iter().collect())).await
    }

    /// Records a job, or checks it against the record, and returns its first block.
    pub async fn open_job(&self, spec: JobSpec) -> Result<Height> {
        self.write(move |tx| {
            let is_scan = !spec.name.contains('/');
            if is_scan {
                // The lock orders this with other chains that open, and with requests for history.
                tx.one::<i64>("SELECT value FROM counters WHERE name = 'import' FOR UPDATE", &[])?;
                check_identity(&chains(tx)?, &spec.name, spec.is_named, &spec.identity)?;
            }
            let Identity { family, id, genesis } = &spec.identity;
            let millis = spec.block_time.as_millis() as u64;
            tx.execute(
                "INSERT INTO jobs (name, family, chain_id, genesis, id_scheme, in_order, block_millis, first_block, \
                 next_block) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $8) \
                 ON CONFLICT (name) DO UPDATE SET genesis = COALESCE(jobs.genesis, excluded.genesis)",
                &values![spec.name, family, id, genesis, spec.id_scheme, spec.confirms_in_order, millis, spec.first],
            )?;
            let stall_millis = spec.stall_after.as_millis() as u64;
            tx.execute("UPDATE jobs SET stall_millis = $2 WHERE name = $1", &values![spec.name, stall_millis])?;
            let scheme: String = tx.one("SELECT id_scheme FROM jobs WHERE name = $1", &values![spec.name])?;
            if scheme != spec.id_scheme {
                return Err(BadInput::IdSchemeDiffers {
                    chain: spec.name.clone(),
                    stored: scheme,
                    wanted: spec.id_scheme,
                }
                .into());
            }
            let job = lock(tx, &spec.name, Lock::Commit)?;

            if is_scan {
                history::adopt(tx, &spec.name, &address_format(std::slice::from_ref(&spec.identity)))?;
                backlog::open_post(tx, &spec.name)?;
            }
            Ok(job.first_block)
        })
        .await
    }

    /// Stops all commits for a chain until an operator rewinds it.
    pub async fn halt(&self, chain: &str, reason: String) -> Result<()> {
        let chain = chain.to_owned();
        self.write(move |tx| {
            if lock(tx, &chain, Lock::Commit)?.halted.is_none() {
                tx.execute("UPDATE jobs SET halted = $2 WHERE name = $1", &values![chain, reason])?;
                incidents::record(tx, &chain, "halted", &reason)?;
            }
            Ok(())
        })
        .await
    }

    /// The highest block with no gap below it, and how many blocks of the backlog lie within these bounds.
    pub async fn progress(&self, job: &str, lowest: Height, highest: Height) -> Result<(Option<Height>, u64)> {
        let name = job.to_owned();
        self.read(move |tx| {
            let first =
                tx.first("SELECT first_block FROM jobs WHERE name = $1", &values![name])?.context("no such job")?;
            let spans: Vec<(Purpose, Heights)> = tx.all(
                "SELECT purpose, first_block, last_block FROM backlog WHERE job = $1 AND first_block >= 0",
                &values![name],
            )?;
            let wanted = |(purpose, heights): &(Purpose, _)| match purpose.is_requested() {
                true => count(heights),
                false => count(&overlap(heights, &(lowest..=highest))),
            };
            Ok((coverage::checkpoint(tx, &name, first)?, spans.iter().map(wanted).sum()))
        })
        .await
    }
}
