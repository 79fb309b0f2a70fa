//! One simulated cluster with its chain, and the things that can go wrong in it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use fastrand::Rng;
use futures::future::try_join;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::chain::{Options, address_format};
use crate::demo::{self, Faults, Node, Provider, Shape};
use crate::job::{self, Admission, Context, Scan, ScanSpec, Source, SourceSpec};
use crate::model::Event;
use crate::pool;
use crate::relay::{Destination, Relay};
use crate::runtime::Runtime;
use crate::store::{Location, Store, StoreFaults};
use crate::watch::{Entries, Row};

const FINALITY: u64 = 6;
const LEASE_TIMEOUT: Duration = Duration::from_secs(2);

/// Fails now and then, before or after it has taken an event.
pub struct Receiver {
    pub received: Mutex<Vec<Event>>,
    failures: Mutex<(Rng, f64)>,
}

#[async_trait]
impl Destination for Receiver {
    fn batch_size(&self) -> usize {
        3
    }

    async fn send(&self, events: &[&Event]) -> Result<(), (usize, crate::relay::Refusal)> {
        tokio::time::sleep(Duration::from_millis(2)).await;
        let (rng, share) = &mut *self.failures.lock();
        for (sent, event) in events.iter().enumerate() {
            let fails = rng.f64() < *share;
            if !fails || rng.bool() {
                self.received.lock().push((*event).clone());
            }
            if fails {
                return Err((sent, "a simulated failure".to_owned().into()));
            }
        }
        Ok(())
    }

    async fn probe(&self) -> Result<String, String> {
        Ok(String::new())
    }
}

struct Process {
    runtime: Runtime,
    faults: Arc<Mutex<StoreFaults>>,
    stop: CancellationToken,
    task: AbortOnDropHandle<Result<()>>,
}

pub struct World {
    pub rng: Rng,
    pub node: Arc<Node>,
    pub store: Store,
    pub receiver: Arc<Receiver>,
    /// Every transfer of these must be reported. Those that were removed may have been, up to some point.
    pub watched: Vec<String>,
    pub removed: Vec<String>,
    unwatched: Vec<String>,
    pub has_rescanned: bool,
    may_rescan: bool,
    runtime: Runtime,
    providers: Vec<Arc<Provider>>,
    quorum: usize,
    processes: Vec<Option<Process>>,
}

fn entries(address: &str) -> Arc<Entries> {
    Arc::new(Entries::from_list([Row { address, ..Row::default() }], address_format(&[])).unwrap())
}

/// Reads from block 1 on, with no flags.
pub fn source(providers: &[Arc<Provider>]) -> SourceSpec {
    let node = |(number, provider): (usize, &Arc<Provider>)| pool::Node {
        label: number.to_string(),
        secrets: Default::default(),
        caps: Default::default(),
        transport: provider.clone(),
    };
    SourceSpec {
        nodes: providers.iter().enumerate().map(node).collect(),
        poll_interval: Duration::ZERO,
        request_timeout: Duration::from_secs(4),
        quorum: 1,
        options: Options::default(),
        assets: None,
        name: None,
        shares_store: false,
        from: Some(1),
        to: None,
    }
}

impl World {
    pub async fn new(seed: u64) -> Self {
        let (mut rng, runtime) = (Rng::with_seed(seed), Runtime::simulated(seed));
        let node = Node::new(Shape { blocks: rng.u64(10..60), txs: 2, finality: FINALITY, watched_share: 0.5, seed });
        let store = Store::open(&Location::Memory, LEASE_TIMEOUT, runtime.clone()).await.unwrap();
        let mut watched: Vec<_> = demo::watched().into_iter().map(|(address, _)| address).collect();
        let unwatched = watched.split_off(30);
        for address in &watched {
            store.watch(None, entries(address), None).await.unwrap();
        }
        let quorum = if rng.u8(..4) == 0 { 2 } else { 1 };
        let providers: Vec<_> = (0..if quorum == 2 { 3 } else { rng.usize(1..3) })
            .map(|_| {
                Provider::new(
                    node.clone(),
                    Faults { latency: Duration::from_millis(20), ..Faults::default() },
                    rng.u64(..),
                )
            })
            .collect();
        if quorum == 2 {
            let view = &mut providers[rng.usize(..3)].faults.lock().view;
            *if rng.bool() { &mut view.is_forged } else { &mut view.inflates_traces } = true;
        }
        let mut world = Self {
            receiver: Arc::new(Receiver { received: Mutex::default(), failures: Mutex::new((rng.fork(), 0.0)) }),
            processes: (0..rng.usize(1..=5)).map(|_| None).collect(),
            removed: Vec::new(),
            has_rescanned: false,
            may_rescan: rng.bool(),
            rng,
            node,
            store,
            watched,
            unwatched,
            runtime,
            providers,
            quorum,
        };
        world.revive();
        world
    }

    /// Starts each worker that is not running, under its old name or a new one.
    pub fn revive(&mut self) {
        for slot in 0..self.processes.len() {
            if let Some(ended) = self.processes[slot].take_if(|process| process.task.is_finished()) {
                let error =
                    futures::FutureExt::now_or_never(ended.task).unwrap().unwrap().err().map(|e| format!("{e:#}"));
                let is_expected = |error: &String| {
                    ["simulated crash", "endpoint", "finalized"].iter().any(|cause| error.contains(cause))
                };
                assert!(error.as_ref().is_none_or(is_expected), "a worker failed: {error:?}");
            }
            if self.processes[slot].is_none() {
                let name = format!("worker-{slot}-{}", self.rng.u8(..2));
                self.processes[slot] = Some(self.start(name));
            }
        }
    }

    pub async fn tip(&self) -> std::collections::BTreeMap<u64, String> {
        self.store
            .tip(&crate::model::JobId::scan("evm-1337"))
            .await
            .unwrap()
            .hashes
            .into_iter()
            .map(|(height, hash)| (height, hash.to_string()))
            .collect()
    }

    pub fn crash_all(&mut self) {
        self.processes.fill_with(|| None);
    }

    fn start(&self, name: String) -> Process {
        let (runtime, faults, stop) = (self.runtime.sibling(), Arc::default(), CancellationToken::new());
        let context =
            Context::new(&self.store.faulty(runtime.clone(), Arc::clone(&faults)), &name, LEASE_TIMEOUT, stop.clone());
        let options = Options { traces: Some(true), ..Options::default() };
        let spec = SourceSpec { quorum: self.quorum, options, ..source(&self.providers) };
        let relay =
            Relay { name: "receiver".to_owned(), filter: Default::default(), destination: self.receiver.clone() };
        let own = runtime.clone();
        let life = async move {
            let source = Source::connect(spec, &[], own.clone()).await?;
            let scan = Scan::open(Admission::new(context.clone(), source, ScanSpec::default()).await?).await?;
            try_join(scan.run(), job::deliver(context, relay, own)).await.map(drop)
        };
        Process { runtime, faults, stop, task: AbortOnDropHandle::new(tokio::spawn(life)) }
    }

    /// Spoils the catch-up, in which most blocks are read, and which is over too soon for other faults to hit it.
    pub fn start_badly(&mut self) {
        for provider in &self.providers {
            let mut faults = provider.faults.lock();
            (faults.latency, faults.lies) = (Duration::from_millis(self.rng.u64(20..200)), self.rng.f64() * 0.2);
        }
        for process in self.processes.iter().flatten() {
            process.faults.lock().lost_share = Some((self.rng.fork(), self.rng.f64() * 0.3));
        }
    }

    pub async fn misbehave(&mut self) {
        let rng = &mut self.rng;
        let (slot, provider) = (rng.usize(..self.processes.len()), &self.providers[rng.usize(..self.providers.len())]);
        let process = self.processes[slot].as_ref().expect("it was revived");
        let mut share = |most: f64| if rng.bool() { most * rng.f64() } else { 0.0 };
        let (errors, nulls, lies, hangs) = (share(0.4), share(0.2), share(0.5), share(0.05));
        match rng.u8(..24) {
            0..5 => self.node.mine(rng.u64(1..4)),
            5..9 => self.node.reorg(rng.u64(1..=FINALITY)),
            9..12 => {
                let mut faults = provider.faults.lock();
                *faults = Faults { errors, nulls, lies, hangs, is_down: rng.u8(..5) == 0, ..*faults };
                (faults.latency, faults.view.behind) =
                    (Duration::from_millis(rng.u64(1..300)), rng.u64(..3) * rng.u64(..3));
            }
            12 => self.node.poison((0..rng.u8(..4)).map(|_| rng.u64(1..self.node.head() + 3))),
            13 => self.processes[slot] = None,
            14 => process.stop.cancel(),
            15 | 16 => process.faults.lock().crash_in = Some(rng.u32(1..120)),
            17 => process.faults.lock().refusals = rng.u32(1..10),
            18 => process.faults.lock().lost_replies = rng.u32(1..20),
            19 | 20 => process.runtime.freeze(Duration::from_millis(rng.u64(500..6000))),
            21 => self.receiver.failures.lock().1 = rng.f64(),
            22 if self.may_rescan => {
                if let Some(address) = self.unwatched.pop() {
                    self.store.watch(None, entries(&address), Some(1)).await.unwrap();
                    self.watched.push(address);
                    self.has_rescanned = true;
                }
            }
            _ => {
                let address = self.watched.swap_remove(rng.usize(..self.watched.len()));
                self.store.unwatch(None, entries(&address)).await.unwrap();
                self.removed.push(address);
            }
        }
    }

    /// Ends the faults, but for a provider that is dishonest throughout, and makes all that has happened final.
    pub fn calm_down(&mut self) {
        for provider in &self.providers {
            let mut faults = provider.faults.lock();
            *faults = Faults { latency: Duration::from_millis(20), view: faults.view, ..Faults::default() };
            faults.view.behind = 0;
        }
        self.processes.iter().flatten().for_each(|process| process.faults.lock().lost_share = None);
        self.node.poison([]);
        self.receiver.failures.lock().1 = 0.0;
        self.node.mine(self.rng.u64(..=FINALITY));
    }
}
