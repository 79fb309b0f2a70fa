//! A chain as a job reads it: found by asking the endpoints, and watched from then on.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::chain::{self, ChainParams, Options};
use crate::dataset::Dataset;
use crate::error::{BadInput, NodesNotReady};
use crate::model::{Height, Identity};
use crate::pool::{Needs, Node, Pool};
use crate::runtime::Runtime;
use crate::scanner::{Heads, QuorumHead};
use crate::store::{Capacity, Store, check_identity};
use crate::watch::{Assets, Edition};

const PATIENCE: Duration = Duration::from_secs(10);
const PATIENCE_FOR_FINALITY: Duration = Duration::from_secs(4);
const PATIENCE_FOR_OTHERS: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct SourceSpec {
    pub nodes: Vec<Node>,
    pub request_timeout: Duration,
    pub poll_interval: Duration,
    pub quorum: usize,
    pub options: Options,
    pub assets: Option<std::path::PathBuf>,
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

pub struct Source {
    pub heads: Arc<Heads>,
    pub name: String,
    pub spec: SourceSpec,
    /// Where the chain stood at start.
    pub start: QuorumHead,
    pub assets_file: Option<Edition>,
    _watching: AbortOnDropHandle<()>,
}

/// What the destination holds of the chains that it has met.
#[derive(Default)]
pub struct Stored {
    pub chains: Vec<(String, Identity)>,
    /// By the chain's name.
    pub dialects: BTreeMap<String, String>,
}

impl Stored {
    pub async fn of(store: &Store) -> Result<Self> {
        Ok(Self { chains: store.chains().await?, dialects: store.dialects().await? })
    }
}

/// Of chains that share an id, the one in the store is meant, or else the one that most endpoints serve.
fn meant(found: &[Option<Identity>], stored: &[(String, Identity)]) -> Option<Identity> {
    let found = || found.iter().flatten();
    let rank = |identity: &&Identity| {
        let is_stored = stored.iter().any(|(_, stored)| stored.may_be(identity));
        (identity.genesis.is_some(), is_stored, found().filter(|other| other == identity).count())
    };
    found().rev().max_by_key(rank).cloned()
}

impl Source {
    pub async fn connect(spec: SourceSpec, stored: &Stored, runtime: Runtime) -> Result<Self> {
        let pool = Pool::new(spec.nodes.clone(), spec.request_timeout, runtime);
        let (family, found) = chain::discover(&pool, spec.quorum).await?;
        let identity = meant(&found, &stored.chains).expect("an endpoint has answered");
        let stored_name =
            stored.chains.iter().find(|(_, stored)| stored.may_be(&identity)).map(|(name, _)| name.clone());
        let name = spec.name.clone().or(stored_name).unwrap_or_else(|| family.chain_name(&identity.id));
        check_identity(&stored.chains, &name, spec.is_named(), &identity)?;
        let recorded_dialect = stored.dialects.get(&name).cloned();
        let mut options = Options { has_quorum: spec.quorum > 1, recorded_dialect, ..spec.options.clone() };
        if !options.checks.are_complete() {
            tracing::warn!(
                "these checks are off, so transfers are the node's word: {}",
                options.checks.skipped().join(", ")
            );
        }
        let assets_file = spec.assets.as_deref().and_then(Edition::of);
        if let Some(path) = &spec.assets {
            options.assets = Assets::from_file(path, &|contract, symbol| family.asset(contract, symbol))?;
        }
        let chain = family.open(&identity.id, pool.clone(), options).map_err(|cause| BadInput::UnfitChain { cause })?;
        if let Some(tracer) = chain.tracer() {
            let answering = (0..pool.len()).filter(|endpoint| found[*endpoint].is_some());
            let causes = join_all(answering.map(|endpoint| tracer.why_not_offered(endpoint))).await;
            if causes.iter().filter(|cause| cause.is_none()).count() < spec.quorum {
                let causes: Vec<_> = causes.into_iter().flatten().collect();
                return Err(BadInput::NoTraces { way_out: tracer.way_out(), causes }.into());
            }
        }
        let mut heads = Heads::new(pool, family, chain, identity);
        (heads.quorum, heads.last_wanted, heads.poll_interval) = (spec.quorum, spec.to, spec.poll_interval);
        let heads = Arc::new(heads);
        let watched = heads.clone();
        let watching = async move { watched.watch(found).await }.instrument(tracing::info_span!("job", chain = %name));
        let _watching = AbortOnDropHandle::new(tokio::spawn(watching));
        let mut start = first_progress(&heads).await?;
        if start.is_syncing && spec.from.is_none() && !stored.chains.iter().any(|(stored, _)| *stored == name) {
            let synced = heads.progress.wait_for(|progress| progress.clone().filter(|now| !now.is_syncing));
            start =
                timeout(PATIENCE_FOR_OTHERS, synced).await.map_err(|_| NodesNotReady::Syncing { head: start.head })?;
        }
        Ok(Self { start, heads, name, spec, assets_file, _watching })
    }

    pub fn params(&self) -> &ChainParams {
        self.heads.chain.params()
    }

    pub fn datasets(&self, names: &[String]) -> Result<Vec<&'static Dataset>> {
        let offered = &self.params().datasets;
        let is_named = |dataset: &&Dataset| names.iter().any(|name| name.trim().eq_ignore_ascii_case(dataset.name));
        if let Some(unknown) =
            names.iter().find(|name| !offered.iter().any(|d| name.trim().eq_ignore_ascii_case(d.name)))
        {
            let offered = offered.iter().map(|dataset| dataset.name).collect();
            return Err(BadInput::UnknownDataset { chain: self.name.clone(), name: unknown.clone(), offered }.into());
        }
        Ok(offered.iter().copied().filter(is_named).collect())
    }

    /// What the workers of any job on this chain must agree on.
    pub(super) fn settings(&self, datasets: &[&Dataset]) -> Vec<(&'static str, String)> {
        let params = self.params();
        let or_none = |names: Vec<&str>| if names.is_empty() { "none".to_owned() } else { names.join(",") };
        let mut settings = self.heads.chain.settings();
        settings.extend([
            ("finality", params.confirmations.map_or("the chain's own".to_owned(), |n| format!("{n} confirmations"))),
            ("traces", if self.heads.chain.tracer().is_some() { "on" } else { "off" }.to_owned()),
            ("assets", params.assets.summary()),
            ("skip-check", or_none(self.spec.options.checks.skipped())),
            ("datasets", or_none(datasets.iter().map(|dataset| dataset.name).collect())),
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

    /// The bounds of what this worker may claim, with no room yet.
    pub(super) fn bounds(&self, is_able: bool) -> Capacity {
        let lowest = self.spec.from.filter(|_| self.spec.to.is_some()).unwrap_or(0);
        let finalized = self.heads.progress.get().filter(|_| is_able).and_then(|progress| progress.finalized);
        Capacity {
            within: lowest..=self.spec.to.unwrap_or(crate::model::MAX_HEIGHT),
            finalized,
            ..Capacity::only_post(false)
        }
    }
}

async fn first_progress(heads: &Heads) -> Result<QuorumHead> {
    let Ok(progress) = timeout(PATIENCE, heads.progress.wait_for(Clone::clone)).await else {
        let errors = heads.pool.status().into_iter().filter_map(|e| Some(format!("{}: {}", e.label, e.last_error?)));
        return Err(NodesNotReady::NoHead { causes: errors.collect() }.into());
    };
    if heads.chain.params().confirmations.is_some() {
        return Ok(progress);
    }
    let with_finality = heads.progress.wait_for(|progress| progress.clone().filter(|p| p.finalized.is_some()));
    timeout(PATIENCE_FOR_FINALITY, with_finality).await.map_err(|_| {
        let failure = heads.pool.status().into_iter().find_map(|endpoint| endpoint.finality_failure);
        BadInput::NoFinality { cause: failure.map(|failure| failure.error) }.into()
    })
}
