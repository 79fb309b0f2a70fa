//! A shared value that tasks can wait on. Unlike Tokio's `watch`, it wakes them in a fixed order, so a seed replays.

use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Default)]
pub struct Signal<T> {
    value: Mutex<T>,
    changed: Notify,
}

impl<T: Clone + PartialEq> Signal<T> {
    pub fn get(&self) -> T {
        self.value.lock().clone()
    }

    pub fn update(&self, change: impl FnOnce(&mut T)) {
        let mut value = self.value.lock();
        let before = value.clone();
        change(&mut value);
        if *value != before {
            self.changed.notify_waiters();
        }
    }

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

    pub async fn until(&self, mut holds: impl FnMut(&T) -> bool) {
        self.wait_for(|value| holds(value).then_some(())).await;
    }
}
