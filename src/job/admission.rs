//! Everything for which a scan can be refused at start. The doctor goes this far too.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::worker::{OnHalt, Worker};
use super::{Context, Source};
use crate::backlog::JobSpec;
use crate::chain::formats;
use crate::dataset::Dataset;
use crate::error::BadInput;
use crate::mention::Setting;
use crate::model::{Height, JobId};
use crate::watch::{AddressFormat, Entries, Gap};

/// What a scan does beside reading its chain.
#[derive(Clone, Default)]
pub struct ScanSpec {
    pub watch: Option<PathBuf>,
    /// For the wallets in that file that name none.
    pub gap: Option<Gap>,
    pub datasets: Vec<String>,
    /// Whether to look up what watched addresses held before the scan knew of them.
    pub seeds: bool,
    /// `None` leaves it to the chain.
    pub stall_after: Option<Duration>,
    pub reconcile_every: Option<Duration>,
    pub on_halt: OnHalt,
}

/// A scan whose inputs are good, and whose worker has joined.
pub struct Admission {
    pub(super) source: Source,
    pub(super) spec: ScanSpec,
    pub(super) worker: Worker,
    pub(super) datasets: Vec<&'static Dataset>,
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
        let (datasets, formats) = (source.datasets(&spec.datasets)?, formats(std::slice::from_ref(&identity)));
        if spec.seeds && !source.confirms_in_order() {
            return Err(BadInput::NothingToSeed { chain: name.clone() }.into());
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
        let mut settings = source.settings(&datasets);
        // Only the leader reconciles, and any worker that follows the chain may become that.
        let interval =
            spec.reconcile_every.map_or("never".to_owned(), |every| humantime::format_duration(every).to_string());
        settings.extend(to.is_none().then_some(("reconcile-every", interval)));
        let worker = Worker::join(context.clone(), context.member(JobId::scan(name), settings), None).await?;
        Ok(Self { source, spec, worker, datasets, format: formats.address, entries, first })
    }

    /// What the scan would do, for the doctor.
    pub fn summary(&self) -> String {
        let addresses = self.entries.as_ref().map(|entries| format!(", with {} from its file", entries.summary()));
        format!("it scans {} from block {}{}", self.source.name, self.first, addresses.unwrap_or_default())
    }
}
