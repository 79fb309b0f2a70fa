//! The record of what went wrong, and of what operators did.

use anyhow::Result;
use serde::Serialize;
use utoipa::ToSchema;

use super::sql::{Tx, from_row, values};

const KINDS: [&str; 6] = ["healed", "reassigned", "halted", "rewind", "skip", "replay"];
const SHOWN_OF_EACH_KIND: u64 = 20;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Incident {
    /// Unix milliseconds.
    pub at: i64,
    /// `healed`, `reassigned`, `halted`, `rewind`, `skip` or `replay`.
    pub kind: String,
    pub detail: String,
}

from_row!(Incident: at, kind, detail);

pub fn record(tx: &mut Tx, job: &str, kind: &str, detail: &str) -> Result<()> {
    debug_assert!(KINDS.contains(&kind));
    let row = values![job, tx.now(), kind, detail];
    tx.execute("INSERT INTO incidents (job, at, kind, detail) VALUES ($1, $2, $3, $4)", &row).map(drop)
}

/// The latest of each kind, newest first.
pub fn recent(tx: &mut Tx, job: &str) -> Result<Vec<Incident>> {
    let statement = "SELECT at, kind, detail FROM incidents WHERE job = $1 AND kind = $2 ORDER BY id DESC LIMIT $3";
    let mut found: Vec<Incident> = Vec::new();
    for kind in KINDS {
        found.extend(tx.all(statement, &values![job, kind, SHOWN_OF_EACH_KIND])?);
    }
    found.sort_by_key(|incident| std::cmp::Reverse(incident.at));
    Ok(found)
}
