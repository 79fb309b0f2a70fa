//! What the doctor finds out about an endpoint, by making each call on a real block.

use std::sync::Arc;

use serde::de::IgnoredAny;
use serde_json::json;

use super::{Client, quantity};
use crate::chain::evm::block::Block;
use crate::chain::evm::dialect::Unsigned;
use crate::chain::jsonrpc::{self, request};
use crate::chain::list::List;
use crate::chain::{Chain, Finding, traces_finding};
use crate::model::Height;
use crate::pool::{EndpointId, Needs, Reply, Route, Urgency};

/// A node that is no archive can trace only so far below its head.
const BLOCKS_SEARCHED: usize = 64;

impl Client {
    /// Only this endpoint is asked, and only about blocks near its head.
    pub(super) async fn findings(&self, endpoint: EndpointId, head: Height) -> Vec<Finding> {
        let route = Route::new(Needs::Head(head), Urgency::Tip).only(endpoint).attempts(4);
        let mut findings = self.calls(endpoint, head, route).await;
        if self.rules.dialect.unsigned == Unsigned::System {
            findings.push(("system txs", self.system_transactions(head, route).await));
        }
        findings
    }

    /// No header shows that they are hidden. Only one that is listed, or one that another call gives, tells.
    async fn system_transactions(&self, head: Height, route: Route) -> Result<String, String> {
        if let Some(block) = self.search(head, route, |block| block.rooted.start > 0).await {
            return Ok(format!("system transactions are listed, as in block {}", block.header.number));
        }
        let way_out = "deposits from HyperCore would be missed; use a node that lists them, such as nanoreth without \
            --hl-node-compliant";
        for method in ["eth_getSystemTxsByBlockNumber", "eth_getEvmSystemTxsByBlockNumber"] {
            for height in (1..=head).rev().take(BLOCKS_SEARCHED) {
                let count = |reply: &Reply| Ok(jsonrpc::result::<List<IgnoredAny>>(reply)?.len());
                match self.pool.call(route, request(method, json!([quantity(height)])), count).await {
                    Ok(answer) if answer.value == 0 => {}
                    Ok(_) => return Err(format!("it hides the system transactions of block {height}, so {way_out}")),
                    Err(_) => break,
                }
            }
        }
        Ok(format!("no recent block lists a system transaction. If the node hides them, {way_out}"))
    }

    async fn calls(&self, endpoint: EndpointId, head: Height, route: Route) -> Vec<Finding> {
        let Some(block) = self.search(head, route, |block| !block.rooted().is_empty()).await else {
            return vec![match self.why_no_tracer(endpoint).await {
                Some(cause) => traces_finding(self.tracer(), Some(cause)),
                None => ("traces", Ok("not tried, since no recent block with a transaction could be read".to_owned())),
            }];
        };
        let (way, receipts) = match self.all_at_once(&block, route).await {
            Ok(receipts) => ("a block's in one call".to_owned(), Ok(receipts)),
            Err(fault) => (
                format!("one call a transaction; eth_getBlockReceipts would be far cheaper, but fails ({fault})"),
                self.receipts(&block, route).await,
            ),
        };
        let receipts = match receipts {
            Ok(receipts) => Arc::new(receipts),
            Err(fault) => return vec![("receipts", Err(format!("block {}: {fault}", block.header.number)))],
        };
        let failure = self.trace(&block, &receipts, route).await.err().map(|fault| fault.message);
        vec![
            ("dialect", Ok(block.dialect.name.to_owned())),
            ("receipts", Ok(way)),
            traces_finding(self.tracer(), failure),
        ]
    }

    /// The newest block that `fits`.
    async fn search(&self, head: Height, route: Route, fits: impl Fn(&Block) -> bool) -> Option<Arc<Block>> {
        for height in (1..=head).rev().take(BLOCKS_SEARCHED) {
            match self.bare_block(height, route).await {
                Ok(answer) if fits(&answer.value) => return Some(Arc::new(answer.value)),
                // The head may not have reached every node behind the URL.
                Err(_) if height < head => break,
                Ok(_) | Err(_) => {}
            }
        }
        None
    }
}
