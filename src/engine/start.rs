//! The steps from settings to a scan that is about to fetch. The doctor takes them too.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::error::BadInput;
use crate::job::{Admission, Context, ScanSpec, Source, SourceSpec};
use crate::relay::Relay;
use crate::runtime::Runtime;
use crate::store::Store;

/// All that one process scans, relays and serves. It is good as far as can be told without a node or a store.
pub struct Setup {
    pub chains: Vec<ChainSetup>,
    /// Their names differ.
    pub relays: Vec<Relay>,
    pub listen: Option<SocketAddr>,
    pub worker: String,
    pub lease_timeout: Duration,
}

/// One scan.
pub struct ChainSetup {
    pub source: SourceSpec,
    pub scan: ScanSpec,
}

/// Starts the jobs of one process on a store.
pub struct Starter {
    pub context: Context,
    store: Store,
    runtime: Runtime,
    admitted: Mutex<BTreeSet<String>>,
}

impl Starter {
    /// The jobs that it starts end once `stop` is cancelled.
    pub fn new(setup: &Setup, store: Store, runtime: Runtime, stop: CancellationToken) -> Self {
        let context = Context::new(&store, &setup.worker, setup.lease_timeout, stop);
        Self { context, store, runtime, admitted: Mutex::default() }
    }

    /// It writes nothing, so it can be tried again.
    pub async fn connect(&self, source: &SourceSpec) -> Result<Source> {
        Source::connect(source.clone(), &self.store.chains().await?, self.runtime.clone()).await
    }

    /// Records the scan in the store, and joins it. One process takes each chain once.
    pub async fn admit(&self, source: Source, scan: &ScanSpec) -> Result<Admission> {
        if !self.admitted.lock().insert(source.name.clone()) {
            return Err(BadInput::ChainListedTwice { chain: source.name }.into());
        }
        Admission::new(self.context.clone(), source, scan.clone()).await
    }

    /// Of every chain that the store has.
    pub async fn chain_names(&self) -> Result<Vec<String>> {
        Ok(self.store.chains().await?.into_iter().map(|stored| stored.name).collect())
    }
}
