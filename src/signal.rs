//! A shared value that tasks can wait on. Unlike Tokio's `watch`, it wakes them in a fixed order, so a seed replays.

use parking_lot::Mutex;
use tokio::sync::Notify;

/// Keeps only its latest value, so a waiter may miss one that is soon replaced.
#[derive(Default)]
pub struct Signal<T> {
    value: Mutex<T>,
    changed: Notify,
}

impl<T: Clone + PartialEq> Signal<T> {
    /// A copy, which may be out of date at once.
    pub fn get(&self) -> T {
        self.value.lock().clone()
    }

    /// Wakes the waiters only if the value now differs. `change` runs under the lock.
    pub fn update(&self, change: impl FnOnce(&mut T)) {
        let mut value = self.value.lock();
        let before = value.clone();
        change(&mut value);
        if *value != before {
            self.changed.notify_waiters();
        }
    }

    /// Wakes nobody if the value is the same.
    pub fn set(&self, new: T) {
        self.update(|value| *value = new);
    }

    /// Waits until `pick` finds what it wants in the value.
    pub async fn wait_for<R>(&self, mut pick: impl FnMut(&T) -> Option<R>) -> R {
        loop {
            let changed = self.changed.notified();
            if let Some(picked) = pick(&self.value.lock()) {
                return picked;
            }
            changed.await;
        }
    }

    /// Returns at once if it already holds.
    pub async fn until(&self, mut holds: impl FnMut(&T) -> bool) {
        self.wait_for(|value| holds(value).then_some(())).await;
    }
}
