//! A bounded queue between a source and a sink, with put and take transactions.
//!
//! Commit publishes the puts and frees the takes. Dropping a transaction rolls it back: puts are discarded, and takes
//! return to the front in their order. A taken item counts against the capacity until its take commits, so a rollback
//! always has room.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use utoipa::ToSchema;

#[cfg(test)]
mod tests;

/// What a channel holds at most, counting items that are taken but not yet committed.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub items: usize,
    /// An empty channel takes one transaction of any size, so that a huge block cannot be stuck for ever.
    pub bytes: usize,
    pub items_per_transaction: usize,
    /// How long a put waits for room, and a take for its first item.
    pub wait: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { items: 256, bytes: 32 << 20, items_per_transaction: 64, wait: Duration::from_secs(3) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = ChannelCounters)]
pub struct Counters {
    pub put_attempts: u64,
    pub put_successes: u64,
    pub take_attempts: u64,
    pub take_successes: u64,
}

/// Why a put was refused.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Full {
    #[error("the transaction is full")]
    Transaction,
    #[error("the channel stayed full")]
    Channel,
}

/// An item with the size that its source declared.
struct Entry<T> {
    item: Arc<T>,
    bytes: usize,
}

/// `items` and `bytes` count what is ready and what open takes hold.
struct State<T> {
    /// Keyed by the order of publication, which a rollback restores.
    ready: BTreeMap<u64, Entry<T>>,
    published: u64,
    items: usize,
    bytes: usize,
    counters: Counters,
}

/// Hands out items in the order of their commits, each to one take at a time. It lives in memory only.
pub struct Channel<T> {
    limits: Limits,
    state: Mutex<State<T>>,
    changed: Notify,
}

impl<T> Channel<T> {
    /// An empty channel, whose limits never change.
    pub fn new(limits: Limits) -> Self {
        let state = State { ready: BTreeMap::new(), published: 0, items: 0, bytes: 0, counters: Counters::default() };
        Self { limits, state: Mutex::new(state), changed: Notify::new() }
    }

    /// Reserves no room: the commit waits for that.
    pub fn begin_put(&self) -> Put<'_, T> {
        Put { channel: self, entries: Vec::new() }
    }

    /// Holds nothing until [`Take::take`] is called. Several may be open at once.
    pub fn begin_take(&self) -> Take<'_, T> {
        Take { channel: self, entries: Vec::new() }
    }

    /// Items since the channel was made. A take that found nothing counts as one attempt.
    pub fn counters(&self) -> Counters {
        self.state.lock().counters
    }

    /// Puts one item in a transaction of its own, and waits for room for as long as it takes.
    pub async fn send(&self, item: Arc<T>, bytes: usize) {
        loop {
            let mut put = self.begin_put();
            if put.put(item.clone(), bytes).is_ok() && put.commit().await.is_ok() {
                return;
            }
        }
    }

    /// Tries `step` after every change until it gives a value or the wait limit has passed.
    async fn wait_for<R>(&self, mut step: impl FnMut(&mut State<T>) -> Option<R>) -> Option<R> {
        let attempts = async {
            loop {
                let changed = self.changed.notified();
                if let Some(value) = step(&mut self.state.lock()) {
                    return value;
                }
                changed.await;
            }
        };
        tokio::time::timeout(self.limits.wait, attempts).await.ok()
    }
}

/// Items that no take sees until they are committed.
#[must_use = "dropping a put discards its items"]
pub struct Put<'a, T> {
    channel: &'a Channel<T>,
    entries: Vec<Entry<T>>,
}

impl<T> Put<'_, T> {
    /// Never waits. It fails only with [`Full::Transaction`], which leaves the earlier items in place.
    pub fn put(&mut self, item: Arc<T>, bytes: usize) -> Result<(), Full> {
        self.channel.state.lock().counters.put_attempts += 1;
        if self.entries.len() >= self.channel.limits.items_per_transaction {
            return Err(Full::Transaction);
        }
        self.entries.push(Entry { item, bytes });
        Ok(())
    }

    /// Publishes every item, or with [`Full::Channel`] none, if no room came within the wait limit.
    pub async fn commit(mut self) -> Result<(), Full> {
        let limits = self.channel.limits;
        let items = self.entries.len();
        let bytes: usize = self.entries.iter().map(|entry| entry.bytes).sum();
        let publish = |state: &mut State<T>| {
            let fits = state.items + items <= limits.items && (state.items == 0 || state.bytes + bytes <= limits.bytes);
            (fits || items == 0).then(|| {
                state.ready.extend((state.published..).zip(self.entries.drain(..)));
                state.published += items as u64;
                state.items += items;
                state.bytes += bytes;
                state.counters.put_successes += items as u64;
            })
        };
        self.channel.wait_for(publish).await.ok_or(Full::Channel)?;
        self.channel.changed.notify_waiters();
        Ok(())
    }
}

/// Items that no other take sees, and that still count against the limits.
#[must_use = "dropping a take returns its items to the channel"]
pub struct Take<'a, T> {
    channel: &'a Channel<T>,
    entries: Vec<(u64, Entry<T>)>,
}

impl<T> Take<'_, T> {
    /// Takes what is ready, as far as the transaction has room. It is empty if nothing came within the wait limit.
    pub async fn take(&mut self) -> Vec<Arc<T>> {
        let before = self.entries.len();
        let room = self.channel.limits.items_per_transaction - before;
        let take = |state: &mut State<T>| {
            self.entries.extend(std::iter::from_fn(|| state.ready.pop_first()).take(room));
            (room == 0 || self.entries.len() > before).then_some(())
        };
        self.channel.wait_for(take).await;
        let taken: Vec<_> = self.entries[before..].iter().map(|(_, entry)| entry.item.clone()).collect();
        self.channel.state.lock().counters.take_attempts += taken.len().max(1) as u64;
        taken
    }

    /// Removes the taken items for good, and wakes the puts that wait for their room.
    pub fn commit(mut self) {
        let entries = std::mem::take(&mut self.entries);
        let mut state = self.channel.state.lock();
        state.items -= entries.len();
        state.bytes -= entries.iter().map(|(_, entry)| entry.bytes).sum::<usize>();
        state.counters.take_successes += entries.len() as u64;
    }
}

impl<T> Drop for Take<'_, T> {
    fn drop(&mut self) {
        self.channel.state.lock().ready.extend(self.entries.drain(..));
        self.channel.changed.notify_waiters();
    }
}
