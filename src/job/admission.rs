//! Everything for which a scan can be refused at start. The doctor and a reload go this far on a stand-in store.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::worker::{OnHalt, Worker};
use super::{Context, Lists, Source, WatchFile};
use crate::backlog::JobSpec;
use crate::error::BadInput;
use crate::extract::{ByDefault, RowSpec, Selection};
use crate::mention::Setting;
use crate::model::{Height, JobId};
use crate::status::Report;
use crate::store::{ListClaim, Tables};
use crate::watch::Gap;

/// What a scan does beside reading its chain.
#[derive(Clone, Default)]
pub struct ScanSpec {
    pub watch: Option<PathBuf>,
    /// For the wallets in that file that name none.
    pub gap: Option<Gap>,
    pub rows: RowSpec,
    /// Whether to look up what watched addresses held before the scan knew of them.
    pub seeds: bool,
    /// `None` leaves it to the chain.
    pub stall_after: Option<Duration>,
    pub reconcile_every: Option<Duration>,
    pub mempool: bool,
    pub notify_at: BTreeSet<u64>,
    pub on_halt: OnHalt,
}

impl ScanSpec {
    /// What only the leader does. Any worker that follows the chain may become that.
    fn leaders_settings(&self) -> [(&'static str, String); 3] {
        let interval = self.reconcile_every.map(|every| humantime::format_duration(every).to_string());
        [
            ("reconcile-every", interval.unwrap_or("never".to_owned())),
            ("mempool", if self.mempool { "on" } else { "off" }.to_owned()),
            ("notify-at", format!("{:?}", Vec::from_iter(&self.notify_at))),
        ]
    }

    fn warn_of_idle_settings(&self, has_last_block: bool, confirmations: Option<u64>) {
        for (setting, is_set, way_out) in [
            (Setting::ReconcileEvery, self.reconcile_every.is_some(), "run `chaintap reconcile` after it"),
            (Setting::Mempool, self.mempool, "it reads only final blocks"),
            (Setting::NotifyAt, !self.notify_at.is_empty(), "it reads only final blocks"),
        ] {
            if is_set && has_last_block {
                tracing::warn!("{setting} does nothing in a scan with a last block; {way_out}");
            }
        }
        if let Some(depth) = confirmations.and_then(|needed| self.notify_at.range(needed..).next()) {
            tracing::warn!("{} gives no notice at {depth}, since a deposit is confirmed by then", Setting::NotifyAt);
        }
    }
}

/// A scan whose inputs are good, and which has not touched the store yet.
pub struct Admission {
    pub lists: Arc<Lists>,
    pub(super) source: Source,
    pub(super) spec: ScanSpec,
    pub(super) selection: Selection,
    claim: ListClaim,
    /// `None` once it has been imported.
    watch_file: Option<WatchFile>,
}

/// A scan's place in the store.
pub(super) struct Seat {
    pub worker: Worker,
    pub first_block: Height,
    /// What its list of assets has changed.
    pub asset_change: Option<String>,
}

impl Admission {
    /// Checks every input. `lists` are those of the source's chain.
    pub async fn new(source: Source, spec: ScanSpec, lists: Arc<Lists>, claim: ListClaim) -> Result<Self> {
        let mut admission = Self::again(source, spec, lists)?;
        let Self { source, spec, lists, .. } = &admission;
        if spec.seeds && !source.confirms_in_order() {
            return Err(BadInput::NothingToSeed { chain: source.name.clone() }.into());
        }
        if spec.mempool && source.heads.chain.mempool().is_none() {
            return Err(BadInput::NoMempool { chain: source.name.clone() }.into());
        }
        let watch_file = lists.read_watch_file(spec).await?;
        let lacks_wallets =
            spec.watch.is_none() || watch_file.as_ref().is_some_and(|file| file.entries.branches().is_empty());
        if spec.gap.is_some() && lacks_wallets {
            tracing::warn!("{} is for the wallets of a watch file, so it does nothing here", Setting::Gap);
        }
        spec.warn_of_idle_settings(source.spec.to.is_some(), source.params().confirmations);
        (admission.watch_file, admission.claim) = (watch_file, claim);
        Ok(admission)
    }

    /// For a scan that has run with these settings, and takes up the list of assets that is in force. It reads no file.
    pub fn again(source: Source, spec: ScanSpec, lists: Arc<Lists>) -> Result<Self> {
        let selection = source.select(&spec.rows, ByDefault::Nothing)?;
        Ok(Self { lists, source, spec, selection, claim: ListClaim::Defer, watch_file: None })
    }

    /// Joins the scan on a stand-in for the store, and says what it would do.
    pub async fn rehearse(&self, stand_in: &Context) -> Result<String> {
        let first = self.join(stand_in.clone()).await?.first_block;
        self.create_tables(stand_in).await?;
        let addresses = self.watch_file.as_ref().map(|file| format!(", with {} from its file", file.entries.summary()));
        Ok(format!("it scans {} from block {first}{}", self.source.name, addresses.unwrap_or_default()))
    }

    /// Records the job, and joins it in the place of any earlier scan of it by this process.
    pub(super) async fn join(&self, context: Context) -> Result<Seat> {
        let Self { source, spec, .. } = self;
        let first_block = self.record(&context).await?;
        let mut settings = source.settings(&self.selection);
        if source.spec.to.is_none() {
            settings.extend(spec.leaders_settings());
        }
        let member = context.member(JobId::scan(&source.name), settings);
        // Without a report, it would seem for a moment that no endpoint answers.
        let report = Report { endpoints: source.heads.pool.status(), ..Report::default() };
        let joined = context.store.join_scan(&member, source.rules(), self.claim, report).await?;
        Ok(Seat { worker: Worker::new(context, member, &joined), first_block, asset_change: joined.asset_change })
    }

    /// Returns the job's first block.
    async fn record(&self, Context { store, .. }: &Context) -> Result<Height> {
        let (source, params) = (&self.source, self.source.params());
        let (from, to) = (source.spec.from, source.spec.to);
        let default_from = source.start.finalized.unwrap_or(0);
        let is_new = !store.chains().await?.iter().any(|stored| stored.name == source.name);
        if let Some(to) = to.filter(|to| is_new && from.is_none() && *to < default_from) {
            return Err(BadInput::NewScanStartsAboveEnd { first: default_from, last: to }.into());
        }
        let job = JobSpec {
            id: JobId::scan(&source.name),
            is_named: source.spec.is_named(),
            identity: source.heads.identity.clone(),
            id_scheme: params.id_scheme,
            confirms_in_order: source.confirms_in_order(),
            block_time: params.block_time,
            stall_after: self.spec.stall_after.unwrap_or(params.stall_after),
            first: from.unwrap_or(default_from),
        };
        let stored_first = store.open_job(job).await?;
        let first = stored_first.min(from.unwrap_or(stored_first));
        match to {
            Some(to) if to < first => Err(BadInput::ScanStartsAboveEnd { first, last: to }.into()),
            _ => Ok(first),
        }
    }

    /// Returns a warning for each way in which their new rows will differ from those that they have.
    async fn create_tables(&self, Context { store, .. }: &Context) -> Result<Vec<String>> {
        let (chain, selection) = (self.source.name.clone(), &self.selection);
        let (datasets, events, contracts) = (selection.datasets(), selection.declarations(), selection.contracts());
        if datasets.is_empty() {
            return Ok(Vec::new());
        }
        store.create_datasets(Tables { chain, datasets, events, contracts }).await
    }

    /// Gives a store that has the chain its tables and its watch list. That may take long, so a reload does it while
    /// the earlier scan still runs. A second call finds nothing to do.
    pub async fn furnish(&mut self, context: &Context) -> Result<()> {
        let (store, chain) = (&context.store, &self.source.name);
        self.create_tables(context).await?.iter().for_each(|warning| tracing::warn!("{warning}"));
        // Before the file, which may list the same wallets with less said of them.
        if let Some(cause) = store.adopt_wallets(chain).await? {
            tracing::warn!("a wallet of the list is watched on no chain, and on {chain} it cannot be: {cause}");
        }
        match self.watch_file.take() {
            Some(file) => self.lists.import(context, file).await,
            None => Ok(()),
        }
    }
}
