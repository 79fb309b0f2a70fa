//! The clock, the randomness and the executors that every other module is handed.
//!
//! Timers are Tokio's, which a test can pause. With a paused clock and a simulated runtime, a run replays exactly.

#[cfg(test)]
mod simulated;

use std::panic::resume_unwind;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use rayon::iter::{IntoParallelRefIterator, ParallelIterator};
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::oneshot;

/// Room for the deepest call trace that a reply may hold.
pub const STACK_BYTES: usize = 16 << 20;

/// Not rayon's global pool, which is left to a program that has chaintap inside it.
static CORES: LazyLock<ThreadPool> = LazyLock::new(|| {
    let pool = ThreadPoolBuilder::new().stack_size(STACK_BYTES).thread_name(|number| format!("chaintap-{number}"));
    pool.build().expect("the system gives a thread for each core")
});

/// Runs work whose parallel iterators are to use the cores. It is for work that is itself [`Runtime::blocking`].
pub fn on_cores<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    CORES.install(work)
}

/// Clones share one source of randomness.
#[derive(Clone)]
pub struct Runtime {
    rng: Arc<Mutex<fastrand::Rng>>,
    #[cfg(test)]
    simulated: Option<simulated::Process>,
}

impl Runtime {
    /// The machine's clock and threads, and a random seed.
    pub fn real() -> Self {
        Self {
            rng: Arc::default(),
            #[cfg(test)]
            simulated: None,
        }
    }

    /// The time of day. It may step, so lengths of time are measured with Tokio's clock.
    pub fn unix_millis(&self) -> i64 {
        #[cfg(test)]
        if let Some(process) = &self.simulated {
            return process.unix_millis();
        }
        jiff::Timestamp::now().as_millisecond()
    }

    /// Not for secrets.
    pub fn random(&self) -> u64 {
        self.rng.lock().u64(..)
    }

    /// The wait after `failures` failures in a row: it doubles from `first` to `longest`, less up to half as jitter.
    pub fn backoff(&self, failures: u32, first: Duration, longest: Duration) -> Duration {
        let full = first.saturating_mul(1 << failures.saturating_sub(1).min(20)).min(longest);
        full.mul_f64(1.0 - self.rng.lock().f64() / 2.0)
    }

    /// Runs CPU work on one of the cores. Work that is dropped before it starts never runs.
    pub async fn compute<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        #[cfg(test)]
        if let Some(process) = &self.simulated {
            return process.run(work).await;
        }
        let (sender, receiver) = oneshot::channel();
        CORES.spawn_fifo(move || {
            if !sender.is_closed() {
                let _ = sender.send(work());
            }
        });
        receiver.await.expect("a panic in CPU work aborts the process")
    }

    /// Maps items on all cores, for work that is itself [`Self::blocking`].
    pub fn map<T: Sync, U: Send>(&self, items: &[T], work: impl Fn(&T) -> U + Send + Sync) -> Vec<U> {
        #[cfg(test)]
        if self.simulated.is_some() {
            return items.iter().map(work).collect();
        }
        on_cores(|| items.par_iter().map(work).collect())
    }

    /// Runs `other` on another core while this thread runs `own`, for work that is itself [`Self::blocking`].
    pub fn beside<T: Send, U>(&self, other: impl FnOnce() -> T + Send, own: impl FnOnce() -> U) -> (T, U) {
        #[cfg(test)]
        if self.simulated.is_some() {
            return (other(), own());
        }
        let mut of_other = None;
        let of_own = CORES.in_place_scope(|scope| {
            scope.spawn(|_| of_other = Some(other()));
            own()
        });
        (of_other.expect("a scope waits for its work"), of_own)
    }

    /// Runs work that waits for a disk or a database.
    pub async fn blocking<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        #[cfg(test)]
        if let Some(process) = &self.simulated {
            return process.run(work).await;
        }
        match tokio::task::spawn_blocking(work).await {
            Ok(value) => value,
            Err(error) if error.is_panic() => resume_unwind(error.into_panic()),
            // The process is shutting down, and this task is about to be dropped.
            Err(_) => std::future::pending().await,
        }
    }
}
