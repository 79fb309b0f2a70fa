//! One simulated cluster: its chain and endpoints, its store, its processes and their receivers.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use futures::FutureExt;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::networks::{Endpoint, Kind, Network};
use super::operator::{Backup, Records};
use super::receiver::Receiver;
use crate::chain::Options;
use crate::demo::Faults;
use crate::engine::{ChainSetup, Engine, Setup};
use crate::error::{BadInput, NodesNotReady};
use crate::job::{ScanSpec, SourceSpec};
use crate::model::{Event, Hashes, Height, JobId};
use crate::pool::{self, Transport};
use crate::relay::Relay;
use crate::runtime::Runtime;
use crate::status::ChainStatus;
use crate::store::{EventQuery, Location, Store, StoreFaults};

pub const LEASE_TIMEOUT: Duration = Duration::from_secs(2);
pub const LATENCY: Duration = Duration::from_millis(20);
const CHAIN: &str = "simulated";

/// How large a cluster is.
#[derive(Clone, Copy)]
pub struct Cluster {
    pub workers: usize,
    pub endpoints: usize,
    pub quorum: usize,
    pub relays: usize,
}

impl Cluster {
    /// One of each.
    pub const SMALLEST: Self = Self { workers: 1, endpoints: 1, quorum: 1, relays: 1 };
}

/// Dropping it is a kill.
pub struct Process {
    pub name: String,
    pub runtime: Runtime,
    pub faults: Arc<Mutex<StoreFaults>>,
    pub stop: CancellationToken,
    task: AbortOnDropHandle<Result<()>>,
}

pub struct World {
    pub rng: Rng,
    pub kind: Kind,
    pub network: Arc<dyn Network>,
    pub endpoints: Vec<Arc<dyn Endpoint>>,
    /// What processes are started with from now on.
    pub source: SourceSpec,
    /// `None` for a worker that is not running.
    pub processes: Vec<Option<Process>>,
    pub store: Store,
    /// One for each relay.
    pub receivers: Vec<Arc<Receiver>>,
    pub records: Records,
    pub backup: Option<Backup>,
    /// The first relay's receivers from before each restore.
    pub earlier_receivers: Vec<Arc<Receiver>>,
    /// The heights of the rewinds that a restore has undone.
    pub lost_rewinds: Vec<Height>,
    runtime: Runtime,
}

/// Reads from block 1 on, with no other setting.
pub fn source(transports: impl Iterator<Item = Arc<dyn Transport>>) -> SourceSpec {
    let node = |(number, transport): (usize, _)| pool::Node {
        label: number.to_string(),
        secrets: Default::default(),
        caps: Default::default(),
        transport,
    };
    SourceSpec {
        nodes: transports.enumerate().map(node).collect(),
        poll_interval: Duration::ZERO,
        request_timeout: Duration::from_secs(4),
        quorum: 1,
        options: Options::default(),
        assets: None,
        name: Some(CHAIN.to_owned()),
        shares_store: false,
        from: Some(1),
        to: None,
    }
}

/// That of every simulated scan.
pub fn job() -> JobId {
    JobId::scan(CHAIN)
}

/// Whether a process may end on this. Nodes that fail at its start can seem to have no finality.
fn is_expected(error: &anyhow::Error) -> bool {
    error.is::<NodesNotReady>()
        || matches!(error.downcast_ref(), Some(BadInput::NoFinality { .. }))
        || error.root_cause().to_string() == "a simulated crash"
}

impl World {
    /// Its addresses are watched, but no process runs yet.
    pub async fn new(seed: u64, kind: Kind, cluster: Cluster) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self::of(kind.start(&mut rng), kind, cluster, rng).await
    }

    /// The same, on a chain of that kind which is already there.
    pub async fn of(network: Arc<dyn Network>, kind: Kind, cluster: Cluster, mut rng: Rng) -> Self {
        let runtime = Runtime::simulated(rng.u64(..));
        let faults = Faults { latency: LATENCY, ..Faults::default() };
        let endpoints: Vec<_> = (0..cluster.endpoints).map(|_| network.clone().endpoint(faults, rng.u64(..))).collect();
        let transports = endpoints.iter().map(|endpoint| endpoint.clone() as Arc<dyn Transport>);
        let store = Store::open(&Location::Memory, LEASE_TIMEOUT, runtime.clone()).await.unwrap();
        Self {
            source: SourceSpec { quorum: cluster.quorum, options: network.options(), ..source(transports) },
            processes: (0..cluster.workers).map(|_| None).collect(),
            receivers: (0..cluster.relays).map(|_| Arc::new(Receiver::new(rng.fork()))).collect(),
            records: Records::begin(&store, network.addresses()).await,
            backup: None,
            earlier_receivers: Vec::new(),
            lost_rewinds: Vec::new(),
            rng,
            kind,
            network,
            endpoints,
            store,
            runtime,
        }
    }

    /// Starts each worker that is not running, under its old name or a new one.
    pub fn revive(&mut self) {
        for slot in 0..self.processes.len() {
            if let Some(ended) = self.processes[slot].take_if(|process| process.task.is_finished()) {
                let error = ended.task.now_or_never().unwrap().unwrap().err();
                assert!(error.as_ref().is_none_or(is_expected), "a worker failed: {error:?}");
            }
            if self.processes[slot].is_none() {
                let name = format!("worker-{slot}-{}", self.rng.u8(..2));
                self.processes[slot] = Some(self.start(name));
            }
        }
    }

    pub fn kill_all(&mut self) {
        self.processes.fill_with(|| None);
    }

    fn start(&self, name: String) -> Process {
        let (runtime, faults, stop) = (self.runtime.sibling(), Arc::default(), CancellationToken::new());
        let store = self.store.faulty(runtime.clone(), Arc::clone(&faults));
        let relay = |(number, receiver): (usize, &Arc<Receiver>)| Relay {
            name: format!("relay-{number}"),
            filter: Default::default(),
            destination: receiver.clone(),
            fingerprint: Default::default(),
        };
        let setup = Setup {
            chains: vec![ChainSetup {
                source: self.source.clone(),
                scan: ScanSpec::default(),
                fingerprint: Default::default(),
                assets_file: Default::default(),
            }],
            relays: self.receivers.iter().enumerate().map(relay).collect(),
            listen: None,
            worker: name.clone(),
            lease_timeout: LEASE_TIMEOUT,
        };
        let engine = Engine { runtime: runtime.clone(), stop: stop.clone(), explain: ToString::to_string };
        let task =
            tokio::spawn(async move { engine.scan(&setup, async { Ok(store) }, futures::stream::empty()).await });
        Process { name, runtime, faults, stop, task: AbortOnDropHandle::new(task) }
    }

    /// `None` until a scan has begun.
    pub async fn status(&self) -> Option<ChainStatus> {
        self.store.status().await.unwrap().chains.pop()
    }

    /// The whole log.
    pub async fn events(&self) -> Vec<Event> {
        self.store.events(EventQuery { limit: u64::MAX, ..EventQuery::default() }).await.unwrap()
    }

    /// The open heights that the store has.
    pub async fn tip(&self) -> Hashes {
        self.store.tip(&job()).await.unwrap().hashes
    }

    /// Those that the chain has.
    pub fn true_tip(&self) -> Hashes {
        self.network.hashes().split_off(&(self.network.finalized() + 1))
    }
}
