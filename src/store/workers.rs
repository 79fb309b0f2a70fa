//! Workers joining and leaving a job.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::Store;
use super::jobs::{self, Lock};
use super::sql::{Tx, from_row, values};
use crate::error::BadInput;
use crate::mention::Setting;

const FORGOTTEN_AFTER_MILLIS: i64 = 86_400_000;
/// The condition for a worker to count as live at the time `$2`.
pub const IS_LIVE: &str = "NOT stopped AND beat_at + lease_millis >= $2";
pub const UNASSIGN: &str = "assignee = NULL, assigned_at = NULL, renewed_at = NULL, token = token + 1";

/// One process's part in one job.
#[derive(Clone)]
pub struct Member {
    pub job: String,
    /// From [`Store::worker_id`]. Work is assigned to this, since two processes may be given one name.
    pub id: String,
    pub lease_timeout: Duration,
    /// What all live workers of the job must agree on.
    pub settings: BTreeMap<String, String>,
}

impl Member {
    /// The host's name and the process's id.
    pub fn default_name() -> String {
        format!("{}-{}", host(), std::process::id())
    }
}

fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Containers can share a host's name but not its process ids.
fn process_space() -> String {
    format!("{} {}", host(), std::fs::read_link("/proc/self/ns/pid").unwrap_or_default().display())
}

/// The name that a worker was given.
pub fn name_of(id: &str) -> &str {
    id.split_once('/').map_or(id, |(name, _)| name)
}

/// A worker's row.
struct Peer {
    id: String,
    host: String,
    pid: i64,
    is_live: bool,
    blocks: u64,
}

from_row!(Peer: id, host, pid, is_live, blocks);

impl Peer {
    /// `None` unless it runs where this process can look.
    fn is_running(&self) -> Option<bool> {
        let pid = Pid::from_raw(self.pid.try_into().ok()?).filter(|_| self.host == process_space())?;
        // A process that was killed answers to its id until its parent has waited for it.
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid)).unwrap_or_default();
        Some(test_kill_process(pid) != Err(Errno::SRCH) && !status.contains("State:\tZ"))
    }

    /// Of one that cannot be looked at, a restart is the likelier, and must not wait for its lease.
    fn is_surely_another(&self) -> bool {
        self.is_live && self.pid != i64::from(std::process::id()) && self.is_running() == Some(true)
    }
}

/// The name of a worker of any job that has beaten within its lease, unless its process is known to be gone.
pub fn any_running(tx: &mut Tx) -> Result<Option<String>> {
    let statement =
        "SELECT name, host, pid, TRUE, blocks FROM workers WHERE NOT stopped AND ABS(beat_at - $1) <= lease_millis";
    let beating: Vec<Peer> = tx.all(statement, &values![tx.now()])?;
    Ok(beating.into_iter().find(|peer| peer.is_running() != Some(false)).map(|peer| peer.id))
}

pub fn register(tx: &mut Tx, member: &Member, blocks: u64) -> Result<()> {
    let (pid, settings) = (u64::from(std::process::id()), serde_json::to_string(&member.settings)?);
    let lease = member.lease_timeout.as_millis() as u64;
    tx.execute(
        "INSERT INTO workers (job, name, host, pid, settings, lease_millis, beat_at, blocks) \
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
        &values![member.job, member.id, process_space(), pid, settings, lease, tx.now(), blocks],
    )
    .map(drop)
}

pub fn warn_of_namesake(member: &Member) {
    let name = name_of(&member.id);
    let worker = Setting::Worker;
    tracing::warn!("another process is named {name} too; they share the work, but give each a {worker} of its own");
}

fn leave(tx: &mut Tx, job: &str, id: &str) -> Result<()> {
    tx.execute(&format!("UPDATE backlog SET {UNASSIGN} WHERE job = $1 AND assignee = $2"), &values![job, id])?;
    tx.execute("UPDATE workers SET stopped = TRUE WHERE job = $1 AND name = $2", &values![job, id]).map(drop)
}

/// Refuses a member whose settings differ from a live worker's. Returns whether there is a live one.
pub fn check_settings(tx: &mut Tx, member: &Member) -> Result<bool> {
    let statement = format!("SELECT name, settings FROM workers WHERE job = $1 AND {IS_LIVE} AND name <> $3");
    let others: Vec<(String, String)> = tx.all(&statement, &values![member.job, tx.now(), member.id])?;
    for (id, settings) in &others {
        let theirs: BTreeMap<String, String> = serde_json::from_str(settings)?;
        let difference = |(key, ours): (&String, &String)| {
            theirs
                .get(key)
                .filter(|theirs| *theirs != ours)
                .map(|theirs| format!("{key} is {theirs} there, but {ours} here"))
        };
        let differences: Vec<_> = member.settings.iter().filter_map(difference).collect();
        if !differences.is_empty() {
            return Err(BadInput::SettingsDiffer {
                worker: name_of(id).to_owned(),
                job: member.job.clone(),
                differences,
            }
            .into());
        }
    }
    Ok(!others.is_empty())
}

impl Store {
    /// A name, and after a slash what tells this process from any other of that name.
    pub fn worker_id(&self, name: &str) -> String {
        format!("{name}/{:08x}", self.runtime.random() as u32)
    }

    /// Registers a worker, and frees at once the work of its own earlier life and of dead processes on this host.
    ///
    /// With `restart_at`, a worker that finds itself alone discards the job's progress and plans anew from there.
    pub async fn join(&self, member: &Member, restart_at: Option<u64>) -> Result<()> {
        let joining = member.clone();
        let join = self.write(move |tx| {
            let (member, job) = (&joining, &joining.job);
            jobs::lock(tx, job, Lock::Exclusive)?;
            let statement = format!("SELECT name, host, pid, {IS_LIVE}, blocks FROM workers WHERE job = $1");
            let (mut inherited_blocks, mut has_namesake) = (0, false);
            for peer in tx.all::<Peer>(&statement, &values![job, tx.now()])? {
                let is_namesake = name_of(&peer.id) == name_of(&member.id);
                if is_namesake && peer.is_surely_another() {
                    has_namesake = true;
                } else if is_namesake {
                    leave(tx, job, &peer.id)?;
                    tx.execute("DELETE FROM workers WHERE job = $1 AND name = $2", &values![job, peer.id])?;
                    inherited_blocks += peer.blocks;
                } else if peer.is_running() == Some(false) {
                    leave(tx, job, &peer.id)?;
                }
            }
            if let (false, Some(first)) = (check_settings(tx, member)?, restart_at) {
                tx.execute("DELETE FROM backlog WHERE job = $1", &values![job])?;
                tx.execute("DELETE FROM coverage WHERE job = $1", &values![job])?;
                tx.execute("UPDATE jobs SET first_block = $2, next_block = $2 WHERE name = $1", &values![job, first])?;
            }
            let long_ago = tx.now() - FORGOTTEN_AFTER_MILLIS;
            tx.execute("DELETE FROM workers WHERE job = $1 AND beat_at < $2", &values![job, long_ago])?;
            register(tx, member, inherited_blocks)?;
            Ok(has_namesake)
        });
        if join.await? {
            warn_of_namesake(member);
        }
        Ok(())
    }

    /// Hands back everything that a worker holds.
    pub async fn leave(&self, member: &Member, report: &super::Report) -> Result<()> {
        let (Member { job, id, .. }, report) = (member.clone(), serde_json::to_string(report)?);
        self.write(move |tx| {
            jobs::lock(tx, &job, Lock::Exclusive)?;
            tx.execute("UPDATE workers SET report = $3 WHERE job = $1 AND name = $2", &values![job, id, report])?;
            leave(tx, &job, &id)
        })
        .await
    }
}
