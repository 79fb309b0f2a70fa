//! The steps from settings to a scan that is about to fetch. The doctor and a reload take them too.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::error::BadInput;
use crate::job::{Admission, Context, Lists, ScanSpec, Source, SourceSpec};
use crate::model::Fingerprint;
use crate::relay::Relay;
use crate::runtime::Runtime;
use crate::store::{ListClaim, Store};

/// All that one process scans, relays and serves. It is good as far as can be told without a node or a store.
#[derive(Clone)]
pub struct Setup {
    pub chains: Vec<ChainSetup>,
    /// Their names differ.
    pub relays: Vec<Relay>,
    pub listen: Option<SocketAddr>,
    pub worker: String,
    pub lease_timeout: Duration,
}

impl Setup {
    /// Whether every chain has one, so that the process ends by itself.
    pub(super) fn has_last_block(&self) -> bool {
        self.chains.iter().all(|chain| chain.source.to.is_some())
    }
}

/// One scan.
#[derive(Clone)]
pub struct ChainSetup {
    pub source: SourceSpec,
    pub scan: ScanSpec,
    /// A reload leaves the scan running if both of these are the same.
    pub fingerprint: Fingerprint,
    /// Of what the file says, and of when it was saved.
    pub assets_file: Fingerprint,
}

/// Starts the jobs of one process on a store.
pub struct Starter {
    pub context: Context,
    pub(super) store: Store,
    pub(super) runtime: Runtime,
    /// The number of the job that has each chain.
    taken: Mutex<BTreeMap<String, u64>>,
}

impl Starter {
    /// The jobs that it starts end once `stop` is cancelled.
    pub fn new(setup: &Setup, store: Store, runtime: Runtime, stop: CancellationToken) -> Self {
        let context = Context::new(&store, &setup.worker, setup.lease_timeout, stop);
        Self { context, store, runtime, taken: Mutex::default() }
    }

    /// It writes nothing, so it can be tried again.
    pub async fn connect(&self, source: &SourceSpec) -> Result<Source> {
        Source::connect(source.clone(), &self.store.chains().await?, self.runtime.clone()).await
    }

    /// The same, and then checks every input of a scan that is new to this process.
    pub async fn admit(&self, chain: &ChainSetup) -> Result<Admission> {
        let source = self.connect(&chain.source).await?;
        let lists = Lists::new(&source);
        Admission::new(source, chain.scan.clone(), lists, ListClaim::Agree).await
    }

    /// One process takes each chain once.
    pub fn take(&self, job: u64, chain: &str) -> Result<()> {
        let is_ours = *self.taken.lock().entry(chain.to_owned()).or_insert(job) == job;
        if is_ours { Ok(()) } else { Err(BadInput::ChainListedTwice { chain: chain.to_owned() }.into()) }
    }

    /// Lets another job take the chain of one that has ended.
    pub(super) fn release(&self, job: u64) {
        self.taken.lock().retain(|_, taker| *taker != job);
    }

    /// For a store that is a stand-in: goes as far as a scan can be refused, and says what it would do.
    pub async fn rehearse(&self, job: u64, admission: &Admission) -> Result<String> {
        self.take(job, &admission.lists.chain)?;
        admission.rehearse(&self.context).await
    }

    /// Of every chain that the store has.
    pub async fn chain_names(&self) -> Result<Vec<String>> {
        Ok(self.store.chains().await?.into_iter().map(|stored| stored.name).collect())
    }
}
