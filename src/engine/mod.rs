//! One process: it supervises the scans, the relays and the API, or an export. It prints nothing and reads no flag.

mod process;
mod reload;
mod start;
mod supervisor;

use std::time::Duration;

use anyhow::Result;
use futures::Stream;
use futures::future::OptionFuture;
use tokio_util::sync::CancellationToken;

pub use self::reload::Reload;
pub use self::start::{ChainSetup, Setup, Starter};
use self::supervisor::Supervisor;
use crate::api::Api;
use crate::error::Unfinished;
use crate::job::{self, Context, End, ExportSpec, Source, SourceSpec};
use crate::runtime::Runtime;
use crate::store::Store;

/// What a front end hands to a process.
pub struct Engine {
    pub runtime: Runtime,
    /// Once it is cancelled, every job hands back its work and ends.
    pub stop: CancellationToken,
    /// Words an error that is logged and tried again rather than returned.
    pub explain: fn(&anyhow::Error) -> String,
}

/// One export.
pub struct ExportSetup {
    pub source: SourceSpec,
    pub export: ExportSpec,
    pub worker: String,
    pub lease_timeout: Duration,
}

impl Engine {
    /// Runs until it is stopped, a part of it fails, or every chain has its last block and the relays have delivered.
    ///
    /// The store is opened once the API's address is bound, so that a wrong call leaves no file behind. Each of
    /// `reloads` takes the place of the settings, or is refused as a whole.
    pub async fn scan(
        &self,
        setup: &Setup,
        store: impl Future<Output = Result<Store>>,
        reloads: impl Stream<Item = Result<Reload>>,
    ) -> Result<()> {
        let api = OptionFuture::from(setup.listen.map(Api::bind)).await.transpose()?;
        let opening = async {
            let (store, guard) = (store.await?, api.as_ref().map(|api| api.guard.clone()));
            let supervisor = Supervisor::new(self, setup.clone(), store.clone(), guard);
            // Before the API answers, or health would know nothing of the chains that are still to start.
            supervisor.process.publish().await.map(|published| (store, supervisor, published))
        };
        let Some((store, mut supervisor, published)) = self.stop.run_until_cancelled(opening).await.transpose()? else {
            return outcome(End::Stopped, setup.has_last_block());
        };
        let process = supervisor.process.clone();
        let serving = async {
            match api {
                Some(api) => api.serve(store, process.desk.clone()).await,
                None => std::future::pending().await,
            }
        };
        let ends = tokio::select! {
            biased;
            ends = supervisor.run(reloads) => ends,
            error = serving => return Err(error),
            Err(error) = process.keep_publishing(published) => return Err(error),
        };
        process.withdraw().await;
        ends?.into_iter().try_for_each(|end| outcome(end, supervisor.has_last_block()))
    }

    /// Runs until it is stopped, fails, or has written its last block. The store holds only the backlog.
    pub async fn export(&self, setup: ExportSetup, store: &Store) -> Result<()> {
        let context = Context::new(store, &setup.worker, setup.lease_timeout, self.stop.clone());
        let has_last_block = setup.source.to.is_some() || setup.export.to_time.is_some();
        let end = match self.stop.run_until_cancelled(Source::connect(setup.source, &[], self.runtime.clone())).await {
            Some(source) => job::export(context, source?, setup.export).await?,
            None => End::Stopped,
        };
        outcome(end, has_last_block)
    }
}

/// For a job with a last block, success means that its whole range is held.
fn outcome(end: End, has_last_block: bool) -> Result<()> {
    match end {
        End::Halted(reason) => Err(Unfinished::Halted { reason }.into()),
        End::Stopped | End::Overruled if has_last_block => Err(Unfinished::Stopped.into()),
        End::Stopped | End::Overruled | End::Complete => Ok(()),
    }
}
