//! A store that fails on cue and can be restored, for the simulation.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use fastrand::Rng;
use parking_lot::Mutex;

use super::sql::{Access, Driver, Rows, Sql, Syntax, Transient, Tx, Value};
use super::{Location, Scans, Store};
use crate::runtime::Runtime;

/// What goes wrong next between one process and the store.
#[derive(Default)]
pub struct StoreFaults {
    /// The process dies at this statement or commit, counted from now, and never reaches the store again.
    pub crash_in: Option<u32>,
    /// So many writes are rolled back with an error.
    pub refusals: u32,
    /// So many writes commit, but seem to have failed.
    pub lost_replies: u32,
    /// So does this share of all writes.
    pub lost_share: Option<(Rng, f64)>,
}

impl StoreFaults {
    fn step(&mut self) -> Result<()> {
        self.crash_in = self.crash_in.map(|steps| steps.saturating_sub(1));
        if self.crash_in == Some(0) { Err(anyhow!("a simulated crash")) } else { Ok(()) }
    }

    fn loses_reply(&mut self) -> bool {
        happens(&mut self.lost_replies) || self.lost_share.as_mut().is_some_and(|(rng, share)| rng.f64() < *share)
    }
}

fn happens(count: &mut u32) -> bool {
    std::mem::replace(count, count.saturating_sub(1)) > 0
}

impl Store {
    /// A copy in memory of a store on SQLite, as of one moment.
    pub async fn backup(&self) -> Result<Self> {
        let copy = Self::connect(&Location::Memory, self.patience, self.runtime.clone())?;
        self.copy_into(&copy, Scans::MayRun, |_| ()).await?;
        Ok(copy)
    }

    /// The same database as another process sees it.
    pub fn faulty(&self, runtime: Runtime, faults: Arc<Mutex<StoreFaults>>) -> Self {
        Self { driver: Arc::new(Faulty { inner: self.driver.clone(), faults }), runtime, ..self.clone() }
    }
}

/// A database as one unlucky process sees it.
struct Faulty {
    inner: Arc<dyn Driver>,
    faults: Arc<Mutex<StoreFaults>>,
}

impl Driver for Faulty {
    fn transact(&self, access: Access, work: &mut dyn FnMut(&mut Tx) -> Result<()>) -> Result<()> {
        let is_write = access != Access::Read;
        self.inner.transact(access, &mut |tx| {
            work(&mut Counted { tx, faults: &self.faults })?;
            self.faults.lock().step()?;
            let is_refused = is_write && happens(&mut self.faults.lock().refusals);
            if is_refused { Err(Transient("a simulated refusal".to_owned()).into()) } else { Ok(()) }
        })?;
        self.faults.lock().step()?;
        let is_lost = is_write && self.faults.lock().loses_reply();
        if is_lost { Err(Transient("a simulated lost reply".to_owned()).into()) } else { Ok(()) }
    }
}

/// A transaction in which each statement may be the one that the process dies at.
struct Counted<'a, 'tx> {
    tx: &'a mut Tx<'tx>,
    faults: &'a Mutex<StoreFaults>,
}

impl Sql for Counted<'_, '_> {
    fn syntax(&self) -> &'static Syntax {
        self.tx.syntax()
    }

    fn now(&self) -> i64 {
        self.tx.now()
    }

    fn define(&mut self, script: &str) -> Result<()> {
        self.tx.define(script)
    }

    fn columns(&mut self, table: &str) -> Result<Vec<String>> {
        self.tx.columns(table)
    }

    fn execute(&mut self, statement: &str, params: &[Value]) -> Result<u64> {
        self.faults.lock().step().and_then(|()| self.tx.execute(statement, params))
    }

    fn query(&mut self, statement: &str, params: &[Value]) -> Result<Vec<Vec<Value>>> {
        self.faults.lock().step().and_then(|()| self.tx.query(statement, params))
    }

    fn stream(&mut self, statement: &str, each: &mut dyn FnMut(Vec<Value>) -> Result<()>) -> Result<()> {
        self.faults.lock().step().and_then(|()| self.tx.stream(statement, each))
    }

    fn insert(&mut self, table: &str, columns: &str, rows: Rows, on_conflict: &str) -> Result<u64> {
        self.faults.lock().step().and_then(|()| self.tx.insert(table, columns, rows, on_conflict))
    }
}
