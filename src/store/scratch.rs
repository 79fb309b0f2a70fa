//! A stand-in for a store, on which a start can be tried without a trace.

use anyhow::Result;

use super::sql::{Value, values};
use super::{Location, PATIENCE, Store, datasets};

const JOBS: &str = "name, family, chain_id, genesis, id_scheme, first_block, next_block, assets";
const WORKERS: &str = "job, name, host, pid, settings";
/// A worker that is live now stays so for as long as the copy is used.
const LEASE_MILLIS: i64 = 86_400_000;

impl Store {
    /// A store in memory with what can make a start be refused: this one's chains, tables of datasets and live workers.
    pub async fn scratch_copy(&self) -> Result<Self> {
        let reading = self.read(|tx| {
            let live = format!("SELECT {WORKERS} FROM workers WHERE NOT stopped AND beat_at + lease_millis >= $1");
            let tables: Vec<(String, Option<String>)> = tx.all("SELECT name, event FROM datasets", &[])?;
            Ok((tx.query(&format!("SELECT {JOBS} FROM jobs"), &[])?, tables, tx.query(&live, &values![tx.now()])?))
        });
        let (jobs, tables, workers) = reading.await?;
        let copy = Self::open(&Location::Memory, PATIENCE, self.runtime.clone()).await?;
        let writing = copy.write(move |tx| {
            tx.copy("jobs", JOBS, &mut jobs.iter().cloned())?;
            tables.iter().try_for_each(|(table, event)| datasets::claim(tx, table, event.as_ref()).map(drop))?;
            let lease = values![LEASE_MILLIS, tx.now()];
            let mut rows = workers.iter().map(|worker: &Vec<Value>| [&worker[..], &lease].concat());
            tx.copy("workers", &format!("{WORKERS}, lease_millis, beat_at"), &mut rows)
        });
        writing.await?;
        Ok(copy)
    }
}
