//! A chain as a job reads it: found by asking the endpoints, and watched from then on.

use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::backlog::check_identity;
use crate::books::Books;
use crate::chain::{self, Chain, ChainParams, Family, Options};
use crate::error::{BadInput, NodesNotReady};
use crate::extract::{ByDefault, Offer, RowSpec, Selection};
use crate::model::{Height, Heights, Identity, MAX_HEIGHT, StoredChain};
use crate::pool::{Needs, Node, Pool};
use crate::runtime::Runtime;
use crate::scanner::{Heads, QuorumHead};
use crate::store::{ScanRules, Store};
use crate::watch::{Assets, Edition};

const PATIENCE: Duration = Duration::from_secs(10);
const PATIENCE_FOR_FINALITY: Duration = Duration::from_secs(4);
const PATIENCE_FOR_OTHERS: Duration = Duration::from_secs(2);

/// Which chain to read, through which endpoints, and how.
#[derive(Clone)]
pub struct SourceSpec {
    pub nodes: Vec<Node>,
    pub request_timeout: Duration,
    pub poll_interval: Duration,
    pub quorum: usize,
    pub options: Options,
    pub assets: Option<PathBuf>,
    pub name: Option<String>,
    /// The process scans other chains into the same store.
    pub shares_store: bool,
    pub from: Option<Height>,
    pub to: Option<Height>,
}

impl SourceSpec {
    /// Whether the user means the store to hold other chains too.
    pub fn is_named(&self) -> bool {
        self.name.is_some() || self.shares_store
    }
}

/// An open chain. Its endpoints are watched until it is dropped.
pub struct Source {
    pub heads: Arc<Heads>,
    pub name: String,
    pub spec: SourceSpec,
    /// Where the chain stood at start.
    pub start: QuorumHead,
    pub assets_file: Option<Edition>,
    /// Those that its chain was opened with.
    options: Options,
    /// Whether the scan that it is or looks at does.
    reads_traces: bool,
    _watching: AbortOnDropHandle<()>,
}

/// Of chains that share an id, the one in the store is meant, or else the one that most endpoints serve.
fn meant(found: &[Option<Identity>], stored: &[StoredChain]) -> Option<Identity> {
    let found = || found.iter().flatten();
    let rank = |identity: &&Identity| {
        let is_stored = stored.iter().any(|stored| stored.identity.may_be(identity));
        (identity.genesis.is_some(), is_stored, found().filter(|other| other == identity).count())
    };
    found().rev().max_by_key(rank).cloned()
}

/// The user's options, with what the store has on record and what the assets file lists.
fn options(spec: &SourceSpec, family: &dyn Family, stored: Option<&StoredChain>) -> Result<Options> {
    let recorded_dialect = stored.and_then(|stored| stored.dialect.clone());
    let mut options = Options { has_quorum: spec.quorum > 1, recorded_dialect, ..spec.options.clone() };
    if !options.checks.are_complete() {
        tracing::warn!(
            "these checks are off, so transfers are the node's word: {}",
            options.checks.skipped().join(", ")
        );
    }
    if let Some(path) = &spec.assets {
        options.assets = read_assets(path, family)?;
    }
    Ok(options)
}

fn read_assets(path: &Path, family: &dyn Family) -> Result<Assets> {
    Assets::from_file(path, &|contract, symbol| family.asset(contract, symbol))
}

/// If traces are read, a quorum of the endpoints that have answered must offer them.
async fn check_traces(chain: &dyn Chain, found: &[Option<Identity>], quorum: usize) -> Result<()> {
    let Some(tracer) = chain.tracer() else { return Ok(()) };
    let answering = (0..found.len()).filter(|endpoint| found[*endpoint].is_some());
    let causes = join_all(answering.map(|endpoint| tracer.why_not_offered(endpoint))).await;
    if causes.iter().filter(|cause| cause.is_none()).count() < quorum {
        let causes = causes.into_iter().flatten().collect();
        return Err(BadInput::NoTraces { way_out: tracer.way_out(), causes }.into());
    }
    Ok(())
}

/// The endpoints, once they have named their chain.
struct Discovered {
    pool: Arc<Pool>,
    family: &'static dyn Family,
    identity: Identity,
    /// What each has said, if it has answered.
    found: Vec<Option<Identity>>,
}

impl Discovered {
    async fn new(spec: &SourceSpec, stored: &[StoredChain], runtime: Runtime) -> Result<Self> {
        let pool = Pool::new(spec.nodes.clone(), spec.request_timeout, runtime);
        let (family, found) = chain::discover(&pool, spec.quorum).await?;
        Ok(Self { identity: meant(&found, stored).expect("an endpoint has answered"), pool, family, found })
    }

    async fn open(&self, options: &Options, quorum: usize) -> Result<Arc<dyn Chain>> {
        let opened = self.family.open(&self.identity.id, self.pool.clone(), options.clone());
        let chain = opened.map_err(|cause| BadInput::UnfitChain { cause })?;
        check_traces(&*chain, &self.found, quorum).await.map(|()| chain)
    }
}

impl Source {
    /// Returns once a quorum has said how far the chain has come. `stored` are the chains that the destination holds.
    pub async fn connect(spec: SourceSpec, stored: &[StoredChain], runtime: Runtime) -> Result<Self> {
        let nodes = Discovered::new(&spec, stored, runtime).await?;
        let Discovered { family, identity, .. } = &nodes;
        let stored_name = stored.iter().find(|stored| stored.identity.may_be(identity)).map(|stored| &stored.name);
        let name = spec.name.as_ref().or(stored_name).cloned().unwrap_or_else(|| family.chain_name(&identity.id));
        check_identity(stored, &name, spec.is_named(), identity)?;

        let stored = stored.iter().find(|stored| stored.name == name);
        let assets_file = spec.assets.as_deref().and_then(Edition::of);
        let options = options(&spec, *family, stored)?;
        let chain = nodes.open(&options, spec.quorum).await?;
        let mut source = Self { assets_file, ..Self::watch(spec, nodes, name, chain, options).await? };
        if source.start.is_syncing && source.spec.from.is_none() && stored.is_none() {
            let synced = source.heads.quorum_head.wait_for(|now| now.clone().filter(|now| !now.is_syncing));
            let head = source.start.head;
            source.start = timeout(PATIENCE_FOR_OTHERS, synced).await.map_err(|_| NodesNotReady::Syncing { head })?;
        }
        Ok(source)
    }

    /// Connects to one of a store's chains with the list of assets that is in force there, whatever its file says.
    pub async fn rejoin(mut spec: SourceSpec, chain: &str, store: &Store, runtime: Runtime) -> Result<Self> {
        let path = spec.assets.take();
        spec.name = Some(chain.to_owned());
        spec.options.assets = store.scan_rules().await?.remove(chain).map(|rules| rules.assets).unwrap_or_default();
        let source = Self::connect(spec, &store.chains().await?, runtime).await?;
        let edition = |path: PathBuf| {
            let (edition, own) = (Edition::of(&path)?, read_assets(&path, source.heads.family));
            let agrees = own.is_ok_and(|own| own.summary() == source.params().assets.summary());
            Some(if agrees { edition } else { edition.overruled() })
        };
        Ok(Self { assets_file: path.and_then(edition), ..source })
    }

    /// Opens one of a store's chains as its latest scan has read it, but to look at it rather than to scan it.
    pub async fn look_in(mut spec: SourceSpec, store: &Store, runtime: Runtime) -> Result<Self> {
        let chains = store.chains().await?;
        let nodes = Discovered::new(&spec, &chains, runtime).await?;
        let stored = chains.iter().find(|stored| stored.identity.may_be(&nodes.identity));
        let stored = stored.ok_or_else(|| BadInput::UnscannedChain { served: nodes.identity.clone() })?;
        let rules = store.scan_rules().await?.remove(&stored.name);
        spec.assets = spec.assets.filter(|_| rules.is_none());
        spec.to = None;
        let mut options = options(&spec, nodes.family, Some(stored))?;
        if let Some(ScanRules { assets, reads_traces }) = rules {
            (options.assets, options.traces) = (assets, Some(reads_traces));
        }
        // What is final is the store's to say, so the nodes need not.
        options.confirmations = Some(1);
        let (chain, lacks_traces) = match nodes.open(&options, spec.quorum).await {
            Err(error) if matches!(error.downcast_ref(), Some(BadInput::NoTraces { .. })) => {
                (nodes.open(&Options { traces: Some(false), ..options.clone() }, spec.quorum).await?, true)
            }
            opened => (opened?, false),
        };
        let answering = nodes.found.iter().flatten().count();
        let source = Self::watch(spec, nodes, stored.name.clone(), chain, options).await?;
        // The slowest may be the one with the index or the archive.
        source.heads.hear_from(answering).await;
        Ok(Self { reads_traces: source.reads_traces || lacks_traces, ..source })
    }

    async fn watch(
        spec: SourceSpec,
        nodes: Discovered,
        name: String,
        chain: Arc<dyn Chain>,
        options: Options,
    ) -> Result<Self> {
        let (Discovered { pool, family, identity, found }, reads_traces) = (nodes, chain.tracer().is_some());
        let mut heads = Heads::new(pool, family, chain, identity);
        heads.quorum = spec.quorum;
        heads.last_wanted = spec.to;
        heads.poll_interval = spec.poll_interval;
        let heads = Arc::new(heads);
        let watched = heads.clone();
        let watching = async move { watched.watch(found).await }.instrument(tracing::info_span!("job", chain = %name));
        let _watching = AbortOnDropHandle::new(tokio::spawn(watching));

        let start = first_head(&heads).await?;
        Ok(Self { start, heads, name, spec, assets_file: None, options, reads_traces, _watching })
    }

    /// The books that a store keeps of its chain. Their nodes answer for as long as it is open.
    pub fn books(&self, store: &Store) -> Books {
        let (chain, heads, options) = (self.name.clone(), self.heads.clone(), self.options.clone());
        Books { chain, store: store.clone(), heads, options, reads_traces: self.reads_traces }
    }

    /// What it covers beside the watch list.
    pub(super) fn rules(&self) -> ScanRules {
        ScanRules { assets: self.params().assets.clone(), reads_traces: self.reads_traces }
    }

    /// Those of its chain.
    pub fn params(&self) -> &ChainParams {
        self.heads.chain.params()
    }

    /// The rows that a job is to take from its chain.
    pub(super) fn select(&self, rows: &RowSpec, by_default: ByDefault) -> Result<Selection> {
        let Heads { family, identity, .. } = &*self.heads;
        let offer = Offer { name: &self.name, family: *family, id: &identity.id, datasets: &self.params().datasets };
        Selection::new(rows, &offer, by_default)
    }

    /// What the workers of any job on this chain must agree on.
    pub(super) fn settings(&self, selection: &Selection) -> Vec<(&'static str, String)> {
        let params = self.params();
        let or_none = |names: Vec<&str>| if names.is_empty() { "none".to_owned() } else { names.join(",") };
        let mut settings = self.heads.chain.settings();
        settings.extend([
            ("finality", params.confirmations.map_or("the chain's own".to_owned(), |n| format!("{n} confirmations"))),
            ("traces", if self.reads_traces { "on" } else { "off" }.to_owned()),
            ("skip-check", or_none(self.spec.options.checks.skipped())),
            ("datasets", or_none(selection.datasets().iter().map(|dataset| dataset.name).collect())),
            ("contract", or_none(selection.contracts().iter().map(String::as_str).collect())),
            ("abi", digest(selection.declarations().into_values().collect())),
        ]);
        settings
    }

    /// Whether its events depend on earlier blocks, so that none is confirmed above a gap.
    pub(super) fn confirms_in_order(&self) -> bool {
        self.heads.chain.seeder().is_some()
    }

    /// Whether the endpoints could be asked for such blocks before a lease runs out.
    pub(super) fn can_serve(&self, needs: Needs, lease_timeout: Duration) -> bool {
        self.heads.pool.ready_within(needs, lease_timeout) >= self.spec.quorum
    }

    /// The heights that are this worker's job. One that follows the chain takes any.
    pub(super) fn bounds(&self) -> Heights {
        match self.spec.to {
            Some(to) => self.spec.from.unwrap_or(0)..=to,
            None => 0..=MAX_HEIGHT,
        }
    }

    /// The highest final height that a quorum has. `None` during an outage.
    pub(super) fn finalized(&self) -> Option<Height> {
        self.heads.quorum_head.get()?.finalized
    }
}

/// Short enough to be shown where workers differ.
fn digest(declarations: Vec<String>) -> String {
    let hash = alloy_primitives::keccak256(declarations.join(";"));
    format!("{} events ({})", declarations.len(), const_hex::encode(&hash[..4]))
}

/// `None` if the time runs out. It starts afresh once an endpoint's suspension is over.
async fn within<T>(patience: Duration, pool: &Pool, awaited: impl Future<Output = T>) -> Option<T> {
    let mut awaited = pin!(awaited);
    loop {
        match timeout(patience, &mut awaited).await {
            Err(_) if pool.is_start_delayed(patience) => {}
            outcome => return outcome.ok(),
        }
    }
}

async fn first_head(heads: &Heads) -> Result<QuorumHead> {
    let Some(progress) = within(PATIENCE, &heads.pool, heads.quorum_head.wait_for(Clone::clone)).await else {
        let errors = heads.pool.status().into_iter().filter_map(|e| Some(format!("{}: {}", e.label, e.last_error?)));
        return Err(NodesNotReady::NoHead { causes: errors.collect() }.into());
    };
    if heads.chain.params().confirmations.is_some() {
        return Ok(progress);
    }
    let with_finality = heads.quorum_head.wait_for(|progress| progress.clone().filter(|p| p.finalized.is_some()));
    within(PATIENCE_FOR_FINALITY, &heads.pool, with_finality).await.ok_or_else(|| {
        let failure = heads.pool.status().into_iter().find_map(|endpoint| endpoint.finality_failure);
        BadInput::NoFinality { cause: failure.map(|failure| failure.error) }.into()
    })
}
