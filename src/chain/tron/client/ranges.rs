//! Fetches the blocks of a run by the range call, which nearly halves its calls. Infos have no such call.
//!
//! A range is only a first try: a block that it lacks, or that fails its check there, is asked for by itself.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};

use super::Client;
use super::calls::{RANGE, ask};
use crate::chain::tron::block::Block;
use crate::chain::tron::{reply, wire};
use crate::chain::{Bundle, Fetched, Lookup};
use crate::model::{Height, Heights, count};
use crate::pool::{Answer, EndpointId, Fault, FaultKind, Needs, Reply, Route, Urgency};

/// Nodes give up to 100. So many busy blocks already make 4 MB, and save 90% of the calls that any range can.
const LONGEST: usize = 10;

/// The replies of a backlog's ranges at one time. Without this, those of a whole window would come at once.
const ROOM_BYTES: usize = 12 << 20;
const BUSY_BLOCK_BYTES: usize = 400 << 10;

/// Keeps the backlog's ranges within their memory, by the size of the last one's blocks.
pub struct Room {
    bytes: Semaphore,
    block_bytes: AtomicUsize,
}

impl Default for Room {
    fn default() -> Self {
        Self { bytes: Semaphore::new(ROOM_BYTES), block_bytes: BUSY_BLOCK_BYTES.into() }
    }
}

impl Room {
    /// New blocks take none, so that they never wait for old ones.
    async fn reserve(&self, heights: &Heights, urgency: Urgency) -> Option<SemaphorePermit<'_>> {
        let expected = self.block_bytes.load(Ordering::Relaxed).saturating_mul(count(heights) as usize);
        let bytes = if urgency == Urgency::Backlog { expected.min(ROOM_BYTES) } else { return None };
        self.bytes.acquire_many(bytes as u32).await.ok()
    }
}

/// The blocks of one reply that have not been handed out.
type Unclaimed = Mutex<BTreeMap<Height, Answer<Block>>>;

/// A range by its first height, and the one endpoint that it was asked of. Each of a quorum gives its own.
type Asking = (Height, Option<EndpointId>);

/// The ranges of one run. Each is fetched when the first of its blocks is asked for.
pub struct Ranges<'a> {
    client: &'a Client,
    ranges: Vec<Heights>,
    replies: Mutex<BTreeMap<Asking, Arc<OnceCell<Unclaimed>>>>,
}

/// Cuts heights that are in order into ranges of about equal length. A lone one gets none.
fn cut(heights: &[Height]) -> Vec<Heights> {
    let unbroken = heights.chunk_by(|below, above| below + 1 == *above);
    let parts = unbroken.flat_map(|all| all.chunks(all.len().div_ceil(all.len().div_ceil(LONGEST))));
    parts.filter(|part| part.len() > 1).map(|part| part[0]..=part[part.len() - 1]).collect()
}

impl<'a> Ranges<'a> {
    /// Makes no call.
    pub fn new(client: &'a Client, heights: &[Height]) -> Self {
        Self { client, ranges: cut(heights), replies: Mutex::default() }
    }

    async fn take(&self, height: Height, route: Route) -> Option<Answer<Block>> {
        let range = self.ranges.iter().find(|range| range.contains(&height))?;
        let reply = self.replies.lock().entry((*range.start(), route.only)).or_default().clone();
        let fetch = async || Mutex::new(self.client.range(range.clone(), route).await.unwrap_or_default());
        reply.get_or_init(fetch).await.lock().remove(&height)
    }
}

#[async_trait]
impl Bundle for Ranges<'_> {
    async fn block(&self, height: Height, route: Route) -> Result<Lookup<Fetched>, Fault> {
        self.client.complete(height, self.take(height, route).await, route).await
    }
}

impl Client {
    /// Those of these blocks that a node gives in one call, and that pass their checks.
    pub(super) async fn range(&self, heights: Heights, route: Route) -> Result<BTreeMap<Height, Answer<Block>>, Fault> {
        let (first, last) = (*heights.start(), *heights.end());
        let needs = if let Needs::Final(_) = route.needs { Needs::Final(last) } else { route.needs };
        let route = Route { needs, ..route.attempts(2).with_substitute() };
        let (rules, _room) = (self.rules.clone(), self.room.reserve(&heights, route.urgency).await);
        let check = move |reply: &Reply| {
            let wire::Range { block: blocks } = reply::parse(reply)?;
            let verified: Vec<_> = blocks.iter().take(LONGEST).map(|block| Block::verified(block, &rules)).collect();
            Ok((verified, reply.body.len() / blocks.len().max(1)))
        };
        let asked = ask(&self.pool, route, RANGE, json!({ "startNum": first, "endNum": last + 1 }), check).await;
        let Answer { value: (blocks, block_bytes), endpoint } =
            asked.inspect_err(|fault| self.do_without_ranges(fault))?;
        self.room.block_bytes.store(block_bytes, Ordering::Relaxed);
        let mut passed = BTreeMap::new();
        for block in blocks {
            match block {
                Ok(value) => drop(passed.insert(value.header.height, Answer { value, endpoint })),
                Err(fault) => drop(self.pool.blame(endpoint, fault)),
            }
        }
        Ok(passed)
    }

    /// Spares an endpoint the call for a while, unless one bad block or a passing fault may be the cause.
    fn do_without_ranges(&self, fault: &Fault) {
        use FaultKind::{Refused, Throttled, TimedOut, TooLarge};

        if let (Refused | Throttled | TimedOut | TooLarge, Some(endpoint)) = (fault.kind, fault.endpoint) {
            self.pool.avoid(endpoint, RANGE.full);
            self.pool.avoid(endpoint, RANGE.solid);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn ranges_are_unbroken_and_even() {
        assert_eq!(cut(&[1, 2, 3, 5, 7, 8]), [1..=3, 7..=8]);
        assert_eq!(cut(&(1..=11).collect::<Vec<_>>()), [1..=6, 7..=11]);
        assert_eq!(cut(&[]), []);
    }

    #[test]
    fn only_the_backlog_waits_for_room_and_a_range_of_any_size_gets_it_in_turn() {
        let room = Room::default();
        let reserve = |urgency| room.reserve(&(1..=10), urgency).now_or_never();
        let held: Vec<_> = std::iter::from_fn(|| reserve(Urgency::Backlog)).take(9).collect();
        assert!(held.len() == 3 && reserve(Urgency::Tip).is_some());
        drop(held);
        room.block_bytes.store(usize::MAX, Ordering::Relaxed);
        assert!(reserve(Urgency::Backlog).is_some());
    }
}
