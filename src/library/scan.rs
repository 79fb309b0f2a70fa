//! A scan of all the chains that some settings name.

use std::fmt::{self, Debug, Formatter};
use std::future::pending;

use futures::{Stream, StreamExt, stream};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::{Error, Settings, Store, speak_of_keys};
use crate::config::advice;
use crate::engine::{Engine, Reload, Setup};
use crate::runtime::Runtime;
use crate::store::{self, Location};

/// What `chaintap run` does: it scans chains into a store, and runs the relays and the API that its settings name.
pub struct Scan {
    setup: Setup,
    location: Location,
    /// Opened when it is first needed, so that a wrong call leaves no file behind.
    store: OnceCell<store::Store>,
}

/// Hands `work` an engine that is asked to stop once `stop` has ended, and waits for the work.
pub async fn run_until<T, F: Future<Output = T>>(stop: impl Future, work: impl FnOnce(Engine) -> F) -> T {
    let token = CancellationToken::new();
    let engine = Engine { runtime: Runtime::real(), stop: token.clone(), explain: advice::explain };
    let stopping = async {
        stop.await;
        token.cancel();
        pending().await
    };
    tokio::select! {
        biased;
        never = stopping => never,
        outcome = work(engine) => outcome,
    }
}

impl Scan {
    /// Checks all that can be without a node or the store. It starts nothing.
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        speak_of_keys();
        let setup = settings.config.setup().map_err(Error::new)?;
        Ok(Self { setup, location: settings.location.clone(), store: OnceCell::new() })
    }

    /// Its store, which is created or upgraded if need be. It can be used before, during and after a run.
    pub async fn store(&self) -> Result<Store, Error> {
        self.open().await.map(Store).map_err(Error::new)
    }

    /// Scans until `stop` ends, and then hands back its work. If every chain has a `to`, it ends by itself once those
    /// blocks are held and the relays have delivered; stopping it before that is [`Stopped`](crate::ErrorKind::Stopped).
    ///
    /// `stop` is any future, such as a cancellation token's or [`std::future::pending`]. To drop this future instead
    /// is as safe as a kill: nothing is lost or doubled, and the next run takes the work back.
    pub async fn run(&self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        self.run_with_reloads(stop, stream::empty()).await
    }

    /// The same, and each of `reloads` takes the place of its settings.
    pub(crate) async fn run_with_reloads(
        &self,
        stop: impl Future<Output = ()>,
        reloads: impl Stream<Item = anyhow::Result<Settings>>,
    ) -> Result<(), Error> {
        let reloads = reloads.map(|settings| {
            let Settings { config, location } = settings?;
            Ok(Reload { setup: config.setup()?, moves_store: !location.is(&self.location) })
        });
        let scan = |engine: Engine| async move { engine.scan(&self.setup, self.open(), reloads).await };
        run_until(stop, scan).await.map_err(Error::new)
    }

    async fn open(&self) -> anyhow::Result<store::Store> {
        let open = || store::Store::open(&self.location, self.setup.lease_timeout, Runtime::real());
        self.store.get_or_try_init(open).await.cloned()
    }
}

impl Debug for Scan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scan").field("store", &self.location.to_string()).finish_non_exhaustive()
    }
}
