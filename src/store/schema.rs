//! Numbered migrations. A released one is never edited.

use anyhow::{Result, bail};

use super::sql::{Tx, values};
use crate::error::bad_input;

const MIGRATIONS: &[&str] = &[include_str!("migrations/1.sql")];

/// How many migrations the store has had.
pub fn version(tx: &mut Tx) -> Result<usize> {
    if tx.columns("chaintap_format")?.is_empty() {
        if !tx.columns("events")?.is_empty() || !tx.columns("jobs")?.is_empty() {
            return Err(bad_input!("this database belongs to another program"));
        }
        return Ok(0);
    }
    let version = tx.one::<u64>("SELECT version FROM chaintap_format", &[])? as usize;
    if version > MIGRATIONS.len() {
        bail!("it has format {version}, from a newer chaintap; this one reads up to format {}", MIGRATIONS.len());
    }
    Ok(version)
}

pub fn is_current(version: usize) -> bool {
    version == MIGRATIONS.len()
}

/// `store_id` goes into event ids, so that those of two stores differ.
pub fn migrate(tx: &mut Tx, store_id: u64) -> Result<()> {
    for script in &MIGRATIONS[version(tx)?..] {
        tx.define(script)?;
    }
    tx.execute("UPDATE chaintap_format SET version = $1", &values![MIGRATIONS.len() as u64])?;
    tx.execute("UPDATE counters SET value = $1 WHERE name = 'store' AND value IS NULL", &values![store_id >> 1])?;
    Ok(())
}
