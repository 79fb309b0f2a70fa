//! What the doctor finds out about an endpoint, by making each call on real blocks.

use super::Client;
use super::audit::Evidence;
use crate::chain::{Chain, Finding, traces_finding};
use crate::model::Height;
use crate::pool::{EndpointId, Needs, Route, Urgency};

/// On mainnet the first or the second tells.
const BLOCKS_SEARCHED: usize = 20;

impl Client {
    /// Only this endpoint is asked, and only about blocks near its head.
    pub(super) async fn findings(&self, endpoint: EndpointId, head: Height) -> Vec<Finding> {
        let route = Route::new(Needs::Head(head), Urgency::Backlog).only(endpoint).attempts(4);
        let ranges = match self.range(head.saturating_sub(1)..=head, route).await {
            Ok(_) => "offered, which nearly halves the calls of catching up".to_owned(),
            Err(fault) => format!("not offered, so catching up takes two calls a block ({fault})"),
        };
        vec![("ranges", Ok(ranges)), self.internal_transactions(head, route).await]
    }

    async fn internal_transactions(&self, head: Height, route: Route) -> Finding {
        let mut evidence = Evidence::default();
        for height in (1..=head).rev().take(BLOCKS_SEARCHED) {
            let read = async { self.with_infos(self.bare_block(height, route).await?.value.into(), route).await };
            match read.await {
                Ok(executed) => evidence.add(&executed.value),
                // The head may not have reached every node behind the URL.
                Err(_) if height == head => {}
                Err(_) => break,
            }
            if evidence.has_listed_any {
                return traces_finding(self.tracer(), None);
            }
            if evidence.seems_not_to_keep_them() {
                return traces_finding(self.tracer(), Some("recent calls list no internal transaction".to_owned()));
            }
        }
        ("traces", Ok("not known, since recent blocks have too few calls to tell".to_owned()))
    }
}
