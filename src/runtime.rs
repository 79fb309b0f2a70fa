//! The clock, the randomness and the executors that every other module is handed.
//!
//! Timers are Tokio's, which a test can pause. With a paused clock and a seeded runtime, a run replays exactly.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

/// Room for the deepest call trace that a reply may hold.
pub const STACK_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub struct Runtime {
    rng: Arc<Mutex<fastrand::Rng>>,
    /// Set in a simulation, where time counts from this instant and all work runs on the calling thread.
    simulated_since: Option<Instant>,
    /// A simulated process is frozen until then: none of its work runs.
    thaws_at: Arc<Mutex<Option<Instant>>>,
}

impl Runtime {
    pub fn real() -> Self {
        Self { rng: Arc::new(Mutex::new(fastrand::Rng::new())), simulated_since: None, thaws_at: Arc::default() }
    }

    #[cfg(test)]
    pub fn simulated(seed: u64) -> Self {
        let rng = Arc::new(Mutex::new(fastrand::Rng::with_seed(seed)));
        Self { rng, simulated_since: Some(Instant::now()), thaws_at: Arc::default() }
    }

    /// Another simulated process, with the same clock.
    #[cfg(test)]
    pub fn sibling(&self) -> Self {
        Self { thaws_at: Arc::default(), ..self.clone() }
    }

    #[cfg(test)]
    pub fn freeze(&self, time: Duration) {
        *self.thaws_at.lock() = Some(Instant::now() + time);
    }

    /// Lets other tasks run first, as they would while real work waits for a thread.
    async fn simulate<T>(&self, work: impl FnOnce() -> T) -> T {
        let thaws_at = *self.thaws_at.lock();
        match thaws_at.filter(|at| *at > Instant::now()) {
            Some(at) => tokio::time::sleep_until(at).await,
            None => tokio::task::yield_now().await,
        }
        work()
    }

    pub fn unix_millis(&self) -> i64 {
        match self.simulated_since {
            Some(start) => 1_800_000_000_000 + start.elapsed().as_millis() as i64,
            None => jiff::Timestamp::now().as_millisecond(),
        }
    }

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
        if self.simulated_since.is_some() {
            return self.simulate(work).await;
        }
        let (sender, receiver) = oneshot::channel();
        rayon::spawn_fifo(move || {
            if !sender.is_closed() {
                let _ = sender.send(work());
            }
        });
        receiver.await.expect("a panic in CPU work aborts the process")
    }

    /// Runs work that waits for a disk or a database.
    pub async fn blocking<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        if self.simulated_since.is_some() {
            return self.simulate(work).await;
        }
        match tokio::task::spawn_blocking(work).await {
            Ok(value) => value,
            Err(error) if error.is_panic() => resume_unwind(error.into_panic()),
            // The process is shutting down, and this task is about to be dropped.
            Err(_) => std::future::pending().await,
        }
    }
}
