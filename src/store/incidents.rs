//! The record of what went wrong, and of what operators did.

use anyhow::Result;
use strum::IntoEnumIterator;

use super::sql::{Tx, from_row, named_column, values};
use crate::model::JobId;
use crate::status::{Incident, IncidentKind};

const SHOWN_OF_EACH_KIND: u64 = 20;

named_column!(IncidentKind);
from_row!(Incident: at, kind, detail);

/// It is kept for as long as its job.
pub fn record(tx: &mut Tx, job: &JobId, kind: IncidentKind, detail: &str) -> Result<()> {
    let row = values![job, tx.now(), kind, detail];
    tx.execute("INSERT INTO incidents (job, at, kind, detail) VALUES ($1, $2, $3, $4)", &row).map(drop)
}

/// The latest of each kind, newest first.
pub fn recent(tx: &mut Tx, job: &JobId) -> Result<Vec<Incident>> {
    let statement = "SELECT at, kind, detail FROM incidents WHERE job = $1 AND kind = $2 ORDER BY id DESC LIMIT $3";
    let mut found: Vec<Incident> = Vec::new();
    for kind in IncidentKind::iter() {
        found.extend(tx.all(statement, &values![job, kind, SHOWN_OF_EACH_KIND])?);
    }
    found.sort_by_key(|incident| std::cmp::Reverse(incident.at));
    Ok(found)
}

/// How many stale leases have ever passed on.
pub fn reassignments(tx: &mut Tx, job: &JobId) -> Result<u64> {
    tx.one("SELECT COUNT(*) FROM incidents WHERE job = $1 AND kind = $2", &values![job, IncidentKind::Reassigned])
}
