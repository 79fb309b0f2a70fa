//! Fetches the blocks of a run by the range call, which nearly halves its calls. Infos have no such call.
//!
//! A range is only a first try: a block that it lacks, or that fails its check there, is asked for by itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::OnceCell;

use super::Client;
use super::calls::{RANGE, ask};
use crate::chain::tron::block::Block;
use crate::chain::tron::{reply, wire};
use crate::chain::{Bundle, Fetched, Lookup};
use crate::model::{Height, Heights};
use crate::pool::{Answer, EndpointId, Fault, FaultKind, Needs, Reply, Route};

/// Nodes give up to 100. So many busy blocks already make 10 MB, and save 95% of the calls that any range can.
const LONGEST: usize = 20;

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
        let rules = self.rules.clone();
        let check = move |reply: &Reply| {
            let wire::Range { block: blocks } = reply::parse(reply)?;
            Ok(blocks.iter().take(LONGEST).map(|block| Block::verified(block, &rules)).collect::<Vec<_>>())
        };
        let asked = ask(&self.pool, route, RANGE, json!({ "startNum": first, "endNum": last + 1 }), check).await;
        let Answer { value: blocks, endpoint } = asked.inspect_err(|fault| self.do_without_ranges(fault))?;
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
    use super::*;

    #[test]
    fn ranges_are_unbroken_and_even() {
        assert_eq!(cut(&[1, 2, 3, 5, 7, 8]), [1..=3, 7..=8]);
        assert_eq!(cut(&(1..=21).collect::<Vec<_>>()), [1..=11, 12..=21]);
        assert_eq!(cut(&[]), []);
    }
}
