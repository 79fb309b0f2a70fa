//! Workers joining and leaving a job.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::Store;
use super::jobs::{self, Lock};
use super::sql::{Tx, values};
use crate::error::bad_input;

const FORGOTTEN_AFTER_MILLIS: i64 = 86_400_000;
/// The condition for a worker to count as live at the time `$2`.
pub const IS_LIVE: &str = "NOT stopped AND beat_at + lease_millis >= $2";
pub const UNASSIGN: &str = "assignee = NULL, assigned_at = NULL, renewed_at = NULL, token = token + 1";

/// One process's part in one job.
#[derive(Clone)]
pub struct Member {
    pub job: String,
    pub name: String,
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

fn has_died(pid: i64) -> bool {
    i32::try_from(pid).ok().and_then(Pid::from_raw).is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH))
}

/// The name of a worker of any job that has beaten within its lease, unless its process is known to be gone.
pub fn any_running(tx: &mut Tx) -> Result<Option<String>> {
    let statement = "SELECT name, host, pid FROM workers WHERE NOT stopped AND ABS(beat_at - $1) <= lease_millis";
    let beating: Vec<(String, String, i64)> = tx.all(statement, &values![tx.now()])?;
    Ok(beating.into_iter().find(|(_, host, pid)| *host != process_space() || !has_died(*pid)).map(|(name, ..)| name))
}

fn leave(tx: &mut Tx, job: &str, name: &str) -> Result<()> {
    tx.execute(&format!("UPDATE backlog SET {UNASSIGN} WHERE job = $1 AND assignee = $2"), &values![job, name])?;
    tx.execute("UPDATE workers SET stopped = TRUE WHERE job = $1 AND name = $2", &values![job, name]).map(drop)
}

/// Refuses a member whose settings differ from a live worker's. Returns whether there is a live one.
pub fn check_settings(tx: &mut Tx, member: &Member) -> Result<bool> {
    let statement = format!("SELECT name, settings FROM workers WHERE job = $1 AND {IS_LIVE} AND name <> $3");
    let others: Vec<(String, String)> = tx.all(&statement, &values![member.job, tx.now(), member.name])?;
    for (name, settings) in &others {
        let theirs: BTreeMap<String, String> = serde_json::from_str(settings)?;
        let difference = |(key, ours): (&String, &String)| {
            theirs
                .get(key)
                .filter(|theirs| *theirs != ours)
                .map(|theirs| format!("{key} is {theirs} there, but {ours} here"))
        };
        let differences: Vec<_> = member.settings.iter().filter_map(difference).collect();
        if !differences.is_empty() {
            return Err(bad_input!(
                "worker {name} runs {} with other settings: {}",
                member.job,
                differences.join("; ")
            ));
        }
    }
    Ok(!others.is_empty())
}

impl Store {
    /// Registers a worker, and frees at once the work of its own earlier life and of dead processes on this host.
    ///
    /// With `restart_at`, a worker that finds itself alone discards the job's progress and plans anew from there.
    pub async fn join(&self, member: &Member, restart_at: Option<u64>) -> Result<()> {
        let member = member.clone();
        self.write(move |tx| {
            let Member { job, name, .. } = &member;
            jobs::lock(tx, job, Lock::Exclusive)?;
            let statement = "SELECT name, pid FROM workers WHERE job = $1 AND host = $2 AND NOT stopped";
            let neighbours: Vec<(String, i64)> = tx.all(statement, &values![job, process_space()])?;
            for (dead, _) in neighbours.iter().filter(|(_, pid)| has_died(*pid)) {
                leave(tx, job, dead)?;
            }
            leave(tx, job, name)?;
            if let (false, Some(first)) = (check_settings(tx, &member)?, restart_at) {
                tx.execute("DELETE FROM backlog WHERE job = $1", &values![job])?;
                tx.execute("DELETE FROM coverage WHERE job = $1", &values![job])?;
                tx.execute("UPDATE jobs SET first_block = $2, next_block = $2 WHERE name = $1", &values![job, first])?;
            }
            let long_ago = tx.now() - FORGOTTEN_AFTER_MILLIS;
            tx.execute("DELETE FROM workers WHERE job = $1 AND beat_at < $2", &values![job, long_ago])?;
            let (pid, settings) = (u64::from(std::process::id()), serde_json::to_string(&member.settings)?);
            tx.execute(
                "INSERT INTO workers (job, name, host, pid, settings, lease_millis, beat_at) \
                 VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (job, name) DO UPDATE \
                 SET host = $3, pid = $4, settings = $5, lease_millis = $6, beat_at = $7, stopped = FALSE",
                &values![job, name, process_space(), pid, settings, member.lease_timeout.as_millis() as u64, tx.now()],
            )?;
            Ok(())
        })
        .await
    }

    /// Hands back everything that a worker holds.
    pub async fn leave(&self, member: &Member, report: &super::Report) -> Result<()> {
        let (Member { job, name, .. }, report) = (member.clone(), serde_json::to_string(report)?);
        self.write(move |tx| {
            jobs::lock(tx, &job, Lock::Exclusive)?;
            tx.execute("UPDATE workers SET report = $3 WHERE job = $1 AND name = $2", &values![job, name, report])?;
            leave(tx, &job, &name)
        })
        .await
    }
}
