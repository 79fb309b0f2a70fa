//! Numbered migrations. A released one is never edited.

use anyhow::{Result, bail};

use super::sql::{Syntax, Transient, Tx, values};
use super::{format1, workers};
use crate::error::BadInput;

/// Each gives its script in one database's words.
const MIGRATIONS: &[fn(&Syntax) -> String] = &[format1::script, format_2];
pub const LATEST: usize = MIGRATIONS.len();

fn format_2(Syntax { integer, bytes, amount, clustered, .. }: &Syntax) -> String {
    format!(include_str!("migrations/2.sql"), integer = integer, bytes = bytes, amount = amount, clustered = clustered)
}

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

/// Brings the store to the latest format, and returns the one that it had. The caller's transaction holds all of it.
pub fn migrate(tx: &mut Tx) -> Result<usize> {
    let found = version(tx)?;
    if found > 0 && found < LATEST {
        refuse_older_workers(tx, found)?;
    }
    for script in &MIGRATIONS[found..] {
        tx.define(&script(tx.syntax()))?;
    }
    if found == 1 {
        format1::mark_creditable(tx)?;
        format1::record_column_types(tx)?;
    }
    tx.execute("UPDATE chaintap_format SET version = $1", &values![LATEST as u64])?;
    Ok(found)
}

/// A worker reads the format only when it starts, so one that is running would go on under the old rules.
fn refuse_older_workers(tx: &mut Tx, format: usize) -> Result<()> {
    match workers::any_running(tx)? {
        Some(worker) => Err(Transient(format!(
            "it has format {format}, and the older worker {} is running; stop that, and this chaintap upgrades it",
            worker.name()
        ))
        .into()),
        None => Ok(()),
    }
}
