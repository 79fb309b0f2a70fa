//! How far an endpoint has come: its head, and its solid block, which is the final one.
//!
//! While the chain is followed, a look at the head asks for the whole block, which saves the call for it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use serde::de::IgnoredAny;
use serde_json::json;

use super::Client;
use super::calls::{HEADER, LATEST_BLOCK, NODE_INFO, or_else, request};
use crate::chain::tron::block::Block;
use crate::chain::tron::header::{Header, block_hash, height_in};
use crate::chain::tron::wire::{self, Hex};
use crate::chain::tron::{check, reply};
use crate::chain::{checked_height, confirmed_height, malformed};
use crate::model::{BlockId, ChainHead, Height};
use crate::pool::{Answer, EndpointId, Fault, FaultKind, Reply, Route};

/// The blocks that came with the latest looks. Each is handed out once, so that a retry reads afresh.
#[derive(Default)]
pub struct HeadBlocks {
    are_wanted: AtomicBool,
    by_endpoint: Mutex<BTreeMap<EndpointId, Block>>,
}

impl HeadBlocks {
    /// A job that only reads old blocks never calls this, and its looks stay small.
    pub fn want(&self) {
        self.are_wanted.store(true, Ordering::Relaxed);
    }

    fn forget_unless(&self, endpoint: EndpointId, head: &BlockId) {
        self.by_endpoint.lock().retain(|other, block| *other != endpoint || block.header.block_id() == *head);
    }

    /// The block at this height, if it is the head of one of these endpoints.
    pub fn take(&self, height: Height, endpoints: &[EndpointId]) -> Option<Answer<Block>> {
        let mut blocks = self.by_endpoint.lock();
        let has_it = |endpoint: &&EndpointId| blocks.get(endpoint).is_some_and(|block| block.header.height == height);
        let endpoint = *endpoints.iter().find(has_it)?;
        Some(Answer { value: blocks.remove(&endpoint)?, endpoint })
    }
}

/// Reads `Num:N,ID:hex`.
fn named_block(text: &str) -> Result<BlockId, Fault> {
    let parts = text.strip_prefix("Num:").and_then(|rest| rest.split_once(",ID:"));
    let (number, id) = parts.ok_or_else(|| malformed(format_args!("{text:?} names no block")))?;
    let id = Hex(id.as_bytes()).hash()?;
    match number.parse() {
        Ok(height) if height == height_in(&id) => {
            Ok(BlockId { height: checked_height(height)?, hash: block_hash(&id) })
        }
        _ => Err(malformed(format_args!("the id in {text:?} is not of that height"))),
    }
}

fn route(endpoint: EndpointId) -> Route {
    Route::probe(endpoint).with_substitute()
}

impl Client {
    /// The endpoint's head, with a final block only where that goes by a count of confirmations.
    pub(super) async fn latest(&self, endpoint: EndpointId) -> Result<ChainHead, Fault> {
        let (head, is_height_proved) = match self.latest_block(endpoint).await {
            Ok(head) => (head, self.rules.checks.include(check::HEADER)),
            // One unreadable block at the head is no outage.
            Err(fault) if matches!(fault.kind, FaultKind::Absent | FaultKind::Unknown) => {
                (self.named_by_node_info(endpoint, |info| info.block).await.map_err(|_| fault)?, false)
            }
            Err(fault) => return Err(fault),
        };
        self.head_blocks.forget_unless(endpoint, &head);
        let finalized = self.params.confirmations.and_then(|count| confirmed_height(head.height, count));
        Ok(ChainHead {
            head: head.height,
            head_hash: Some(head.hash),
            is_height_proved,
            finalized,
            ..ChainHead::default()
        })
    }

    async fn latest_block(&self, endpoint: EndpointId) -> Result<BlockId, Fault> {
        let (whole, bare) = (self.latest_whole(endpoint), self.latest_header(endpoint, HEADER.full));
        let outcome = match self.head_blocks.are_wanted.load(Ordering::Relaxed) {
            // A whole block may time out on a busy line that a header gets through.
            true => or_else(whole, bare, |kind| kind != FaultKind::Unreachable).await,
            false => or_else(bare, whole, |kind| kind == FaultKind::Unsupported).await,
        };
        // A port that serves only final blocks has the solid one for its head.
        let solid = self.latest_header(endpoint, HEADER.solid);
        or_else(async { outcome }, solid, |kind| kind == FaultKind::Unsupported).await
    }

    /// Transactions that fail their check do not fail the look. The block is then fetched like any other.
    async fn latest_whole(&self, endpoint: EndpointId) -> Result<BlockId, Fault> {
        let rules = self.rules.clone();
        let check = move |reply: &Reply| {
            let block = reply::parse(reply)?;
            Ok((Header::verified(&block, &rules.checks)?.block_id(), Block::verified(&block, &rules).ok()))
        };
        let (head, block) = self.pool.call(route(endpoint), request(LATEST_BLOCK.full, &json!({})), check).await?.value;
        self.head_blocks.by_endpoint.lock().extend(block.map(|block| (endpoint, block)));
        Ok(head)
    }

    pub(super) async fn latest_header(&self, endpoint: EndpointId, path: &'static str) -> Result<BlockId, Fault> {
        let rules = self.rules.clone();
        let check = move |reply: &Reply| {
            Ok(Header::verified(&reply::parse::<wire::Block<IgnoredAny>>(reply)?, &rules.checks)?.block_id())
        };
        Ok(self.pool.call(route(endpoint), request(path, &json!({ "detail": false })), check).await?.value)
    }

    async fn named_by_node_info(
        &self,
        endpoint: EndpointId,
        which: for<'a> fn(wire::NodeInfo<'a>) -> &'a str,
    ) -> Result<BlockId, Fault> {
        let check = move |reply: &Reply| named_block(which(reply::parse(reply)?));
        Ok(self.pool.call(route(endpoint), request(NODE_INFO.full, &json!({})), check).await?.value)
    }

    /// A node serves `/walletsolidity` on a port of its own, but names its solid block on the other too.
    pub(super) async fn with_solid_block(&self, endpoint: EndpointId, chain_head: ChainHead) -> ChainHead {
        let named = async {
            let solid = self.named_by_node_info(endpoint, |info| info.solid_block).await?;
            self.pool.avoid(endpoint, HEADER.solid);
            Ok(solid)
        };
        let failure = match or_else(self.latest_header(endpoint, HEADER.solid), named, |_| true).await {
            Ok(BlockId { height, hash }) if height <= chain_head.head => {
                return ChainHead { finalized: Some(height), finalized_hash: Some(hash), ..chain_head };
            }
            // The head may be that of a stale node behind the same URL, and an orphan.
            Ok(solid) => format!("its solid block {} lies above its head {}", solid.height, chain_head.head),
            Err(fault) => fault.message,
        };
        ChainHead { finality_error: Some(failure), ..chain_head }
    }
}
