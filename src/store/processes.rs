//! What processes say beside their jobs. It is in the store so that every reader comes to the same verdict.

use std::time::Duration;

use anyhow::Result;

use super::sql::{Tx, values};
use super::{Store, workers};
use crate::backlog::WorkerId;
use crate::host::{Liveness, ProcessId};
use crate::status::ProcessReport;

/// The reports that have been renewed in time, unless their process is known to be gone.
pub fn reports(tx: &mut Tx) -> Result<Vec<(WorkerId, ProcessReport)>> {
    let statement = "SELECT name, host, pid, report FROM processes WHERE heard_until >= $1 ORDER BY name";
    let mut heard: Vec<(WorkerId, ProcessId, String)> = tx.all(statement, &values![tx.now()])?;
    heard.retain(|(_, process, _)| process.liveness() != Liveness::Gone);
    heard.into_iter().map(|(id, _, report)| Ok((id, serde_json::from_str(&report)?))).collect()
}

/// One that works on a job, or waits to start one.
pub fn any_running(tx: &mut Tx) -> Result<Option<WorkerId>> {
    Ok(workers::any_running(tx)?.or(reports(tx)?.pop().map(|(id, _)| id)))
}

impl Store {
    /// Replaces this process's report with one that stands for so long, or with none if it says nothing.
    pub async fn publish(&self, id: &WorkerId, report: ProcessReport, standing: Duration) -> Result<()> {
        let (id, ProcessId { space, pid }) = (id.clone(), ProcessId::own());
        self.write(move |tx| {
            tx.execute("DELETE FROM processes WHERE name = $1 OR heard_until < $2", &values![id, tx.now()])?;
            if !report.is_empty() {
                let (until, report) = (tx.now() + standing.as_millis() as i64, serde_json::to_string(&report)?);
                tx.execute(
                    "INSERT INTO processes VALUES ($1, $2, $3, $4, $5)",
                    &values![id, space, pid, until, report],
                )?;
            }
            Ok(())
        })
        .await
    }
}
