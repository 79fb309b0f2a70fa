//! Numbered migrations. A released one is never edited.

use anyhow::{Result, bail};

use super::sql::{Transient, Tx, values};
use super::workers;
use crate::error::BadInput;

const MIGRATIONS: &[&str] = &[include_str!("migrations/1.sql"), include_str!("migrations/2.sql")];
pub const LATEST: usize = MIGRATIONS.len();

/// How many migrations the store has had.
pub fn version(tx: &mut Tx) -> Result<usize> {
    if tx.columns("chaintap_format")?.is_empty() {
        tx.check_encoding()?;
        if !tx.columns("events")?.is_empty() || !tx.columns("jobs")?.is_empty() {
            return Err(BadInput::ForeignDatabase.into());
        }
        return Ok(0);
    }
    let version = tx.one::<u64>("SELECT version FROM chaintap_format", &[])? as usize;
    if version > LATEST {
        bail!("it has format {version}, from a newer chaintap; this one reads up to format {LATEST}");
    }
    Ok(version)
}

pub fn is_current(version: usize) -> bool {
    version == LATEST
}

/// Brings the store to the latest format, and returns the one that it had. The caller's transaction holds all of it.
pub fn migrate(tx: &mut Tx) -> Result<usize> {
    let found = version(tx)?;
    if found > 0 && !is_current(found) {
        refuse_older_workers(tx, found)?;
    }
    for script in &MIGRATIONS[found..] {
        tx.define(script)?;
    }
    if found == 1 {
        super::format1::mark_creditable(tx)?;
    }
    tx.execute("UPDATE chaintap_format SET version = $1", &values![LATEST as u64])?;
    Ok(found)
}

/// A worker reads the format only when it starts, so one that is running would go on under the old rules.
fn refuse_older_workers(tx: &mut Tx, format: usize) -> Result<()> {
    match workers::any_running(tx)? {
        Some(name) => Err(Transient(format!(
            "it has format {format}, and the older worker {name} is running; stop that, and this chaintap upgrades it"
        ))
        .into()),
        None => Ok(()),
    }
}
