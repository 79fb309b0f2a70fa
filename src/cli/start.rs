//! The steps from settings to a scan that is about to fetch. `scan`, `run` and `doctor` all take them.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::error::BadInput;
use crate::job::{Admission, Context, ScanSpec, Source, SourceSpec, Stored};
use crate::relay::Relay;
use crate::runtime::Runtime;
use crate::store::Store;

/// Settings that are good, as far as can be told without a node or a store.
pub struct Setup {
    pub chains: Vec<(SourceSpec, ScanSpec)>,
    pub relays: Vec<Relay>,
    pub listen: Option<SocketAddr>,
    worker: String,
    lease_timeout: Duration,
}

impl Setup {
    pub fn new(config: &Config) -> Result<Self> {
        let is_alone = config.chains.len() == 1;
        let mut chains = Vec::new();
        for settings in &config.chains {
            let source = SourceSpec { shares_store: !is_alone, ..settings.source()? };
            chains.push((source, settings.scan(is_alone && config.listen.is_none())));
        }
        let relays = config.relays.iter().map(|settings| settings.relay()).collect::<Result<Vec<_>>>()?;
        if relays.iter().map(|relay| &relay.name).collect::<BTreeSet<_>>().len() < relays.len() {
            return Err(BadInput::RelaysShareName.into());
        }
        let (worker, lease_timeout) = (config.worker()?, config.lease_timeout()?);
        Ok(Self { chains, relays, listen: config.listen()?, worker, lease_timeout })
    }
}

/// Starts the jobs of one process on a store.
pub struct Starter {
    pub store: Store,
    pub context: Context,
    admitted: Mutex<BTreeSet<String>>,
}

impl Starter {
    pub fn new(setup: &Setup, store: Store, stop: CancellationToken) -> Self {
        let context = Context::new(&store, &setup.worker, setup.lease_timeout, stop);
        Self { store, context, admitted: Mutex::default() }
    }

    pub async fn connect(&self, source: &SourceSpec) -> Result<Source> {
        Source::connect(source.clone(), &Stored::of(&self.store).await?, Runtime::real()).await
    }

    pub async fn admit(&self, source: Source, scan: &ScanSpec) -> Result<Admission> {
        if !self.admitted.lock().insert(source.name.clone()) {
            return Err(BadInput::ChainListedTwice { chain: source.name }.into());
        }
        Admission::new(self.context.clone(), source, scan.clone()).await
    }

    pub async fn chain_names(&self) -> Result<Vec<String>> {
        Ok(self.store.chains().await?.into_iter().map(|(name, _)| name).collect())
    }
}
