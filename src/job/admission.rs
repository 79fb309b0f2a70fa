//! Everything for which a scan can be refused at start. The doctor goes this far too.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::worker::{OnHalt, Worker};
use super::{Context, Source};
use crate::backlog::JobSpec;
use crate::chain::formats;
use crate::error::BadInput;
use crate::extract::{ByDefault, RowSpec, Selection};
use crate::mention::Setting;
use crate::model::{Height, JobId};
use crate::watch::{AddressFormat, Entries, Gap};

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

/// A scan whose inputs are good, and whose worker has joined.
pub struct Admission {
    pub(super) source: Source,
    pub(super) spec: ScanSpec,
    pub(super) worker: Worker,
    pub(super) selection: Selection,
    pub(super) format: AddressFormat,
    /// Those of the watch file.
    pub(super) entries: Option<Entries>,
    pub(super) first: Height,
}

impl Admission {
    /// Checks every input, and only then records the job with its first block.
    pub async fn new(context: Context, source: Source, spec: ScanSpec) -> Result<Self> {
        let (store, name, params) = (&context.store, &source.name, source.params());
        let identity = source.heads.identity.clone();
        let selection = source.select(&spec.rows, ByDefault::Nothing)?;
        let formats = formats(std::slice::from_ref(&identity));
        if spec.seeds && !source.confirms_in_order() {
            return Err(BadInput::NothingToSeed { chain: name.clone() }.into());
        }
        if spec.mempool && source.heads.chain.mempool().is_none() {
            return Err(BadInput::NoMempool { chain: name.clone() }.into());
        }
        let read = |path| Entries::from_file(path, formats.clone(), None, spec.gap);
        let entries = spec.watch.as_deref().map(read).transpose()?;
        if spec.gap.is_some() && entries.iter().all(|entries| entries.branches().is_empty()) {
            tracing::warn!("{} is for the wallets of a watch file, so it does nothing here", Setting::Gap);
        }
        let (from, to) = (source.spec.from, source.spec.to);
        let default_from = source.start.finalized.unwrap_or(0);
        let is_new = !store.chains().await?.iter().any(|stored| stored.name == *name);
        if let Some(to) = to.filter(|to| is_new && from.is_none() && *to < default_from) {
            return Err(BadInput::NewScanStartsAboveEnd { first: default_from, last: to }.into());
        }
        let job = JobSpec {
            id: JobId::scan(name),
            is_named: source.spec.is_named(),
            identity,
            id_scheme: params.id_scheme,
            confirms_in_order: source.confirms_in_order(),
            block_time: params.block_time,
            stall_after: spec.stall_after.unwrap_or(params.stall_after),
            first: from.unwrap_or(default_from),
        };
        let stored_first = store.open_job(job).await?;
        let first = stored_first.min(from.unwrap_or(stored_first));
        if let Some(to) = to.filter(|to| *to < first) {
            return Err(BadInput::ScanStartsAboveEnd { first, last: to }.into());
        }
        let mut settings = source.settings(&selection);
        if to.is_none() {
            settings.extend(spec.leaders_settings());
        }
        spec.warn_of_idle_settings(to.is_some(), params.confirmations);
        let worker = Worker::join(context.clone(), context.member(JobId::scan(name), settings), None).await?;
        Ok(Self { source, spec, worker, selection, format: formats.address, entries, first })
    }

    /// What the scan would do, for the doctor.
    pub fn summary(&self) -> String {
        let addresses = self.entries.as_ref().map(|entries| format!(", with {} from its file", entries.summary()));
        format!("it scans {} from block {}{}", self.source.name, self.first, addresses.unwrap_or_default())
    }
}
