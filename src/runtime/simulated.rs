//! A runtime whose time is the paused clock's, and whose work runs on the calling thread.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::Runtime;

const FIRST_MILLIS: i64 = 1_800_000_000_000;

/// One simulated process.
#[derive(Clone)]
pub struct Process {
    epoch: Instant,
    /// Until then none of its work runs.
    thaws_at: Arc<Mutex<Instant>>,
}

impl Process {
    fn new(epoch: Instant) -> Self {
        Self { epoch, thaws_at: Arc::new(Mutex::new(epoch)) }
    }

    /// It moves only with the paused clock.
    pub(super) fn unix_millis(&self) -> i64 {
        FIRST_MILLIS + self.epoch.elapsed().as_millis() as i64
    }

    /// Lets other tasks run first, as they would while real work waits for a thread.
    pub(super) async fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        let thaws_at = *self.thaws_at.lock();
        if thaws_at > Instant::now() {
            sleep_until(thaws_at).await
        } else {
            tokio::task::yield_now().await
        }
        work()
    }
}

impl Runtime {
    /// All that it does follows from the seed.
    pub fn simulated(seed: u64) -> Self {
        Self {
            rng: Arc::new(Mutex::new(fastrand::Rng::with_seed(seed))),
            simulated: Some(Process::new(Instant::now())),
        }
    }

    /// Another simulated process, with the same clock.
    pub fn sibling(&self) -> Self {
        Self { rng: self.rng.clone(), simulated: self.simulated.as_ref().map(|process| Process::new(process.epoch)) }
    }

    /// Keeps this process from the store and from CPU work for so long.
    pub fn freeze(&self, time: Duration) {
        *self.simulated.as_ref().expect("a simulated runtime").thaws_at.lock() = Instant::now() + time;
    }
}
