//! The calls that make up a Tron block. Each reply is verified by itself, so the pool knows whom to blame.

mod audit;
mod balances;
mod calls;
mod examine;
mod heads;
mod identity;
mod infos;
mod ranges;
mod readings;
mod witness;

use std::sync::Arc;

use async_trait::async_trait;
use serde::de::IgnoredAny;
use serde_json::json;

use self::audit::{Audit, HOW_TO_KEEP_INTERNAL};
use self::calls::{BLOCK, HEADER, INFO, PENDING, ask, request};
use self::heads::HeadBlocks;
pub use self::identity::{network_id, refuse_json_rpc};
use self::ranges::{Ranges, Room};
use super::block::Block;
use super::body::Executed;
use super::header::Header;
use super::infos::Info;
use super::network::Rules;
use super::{reply, wire};
use crate::chain::{
    Balances, Bundle, Chain, ChainParams, Fetched, Finding, Lookup, Tracer, Whereabouts, checked_height, expect_height,
};
use crate::mention::Setting;
use crate::model::{self, ChainHead, Height, Warning};
use crate::pool::{Answer, EndpointId, Fault, FaultKind, Pool, Reply, Route, Urgency};

/// A Tron network as the engine reads it.
pub struct Client {
    pool: Arc<Pool>,
    rules: Arc<Rules>,
    params: ChainParams,
    head_blocks: HeadBlocks,
    room: Room,
    audit: Audit,
}

impl Client {
    /// Makes no call.
    pub fn new(pool: Arc<Pool>, rules: Rules, params: ChainParams) -> Self {
        let (head_blocks, room, audit) = Default::default();
        Self { pool, rules: Arc::new(rules), params, head_blocks, room, audit }
    }

    /// One reading of the block with its transactions, but not of what came of them.
    async fn bare_block(&self, height: Height, route: Route) -> Result<Answer<Block>, Fault> {
        let rules = self.rules.clone();
        let check = move |reply: &Reply| {
            let block = Block::verified(&reply::parse(reply)?, &rules)?;
            expect_height(height, block.header.height).map(|()| block)
        };
        ask(&self.pool, route, BLOCK, json!({ "num": height }), check).await
    }

    /// The whole block, from a first reading of it if there is one `at_hand`.
    async fn complete(
        &self,
        height: Height,
        at_hand: Option<Answer<Block>>,
        route: Route,
    ) -> Result<Lookup<Fetched>, Fault> {
        if route.urgency != Urgency::Backlog {
            self.head_blocks.want();
        }
        let first = match at_hand.or_else(|| self.head_blocks.take(height, &self.pool.endpoints_for(route))) {
            Some(first) => first,
            None => self.bare_block(height, route).await?,
        };
        let Answer { value: block, endpoint: source } =
            if first.value.stray_root.is_some() { self.borne_out(first, route).await? } else { first };
        let (header, block) = (block.header.summary(), Arc::new(block));
        let executed = if block.has_infos() {
            self.with_best_infos(block, route).await?
        } else {
            let infos = block.transactions.iter().map(|_| Info::default()).collect();
            Executed { rules: self.rules.clone(), block, infos }
        };
        Ok(Lookup::Found(Fetched { header, body: Box::new(executed), source }))
    }
}

#[async_trait]
impl Chain for Client {
    fn params(&self) -> &ChainParams {
        &self.params
    }

    async fn chain_head(&self, endpoint: EndpointId) -> Result<ChainHead, Fault> {
        self.latest(endpoint).await
    }

    async fn with_finality(&self, endpoint: EndpointId, chain_head: ChainHead) -> ChainHead {
        if self.params.confirmations.is_some() { chain_head } else { self.with_solid_block(endpoint, chain_head).await }
    }

    async fn header(&self, height: Height, route: Route) -> Result<Lookup<model::Header>, Fault> {
        let rules = self.rules.clone();
        let check = move |reply: &Reply| {
            let header = Header::verified(&reply::parse::<wire::Block<IgnoredAny>>(reply)?, &rules.checks)?;
            expect_height(height, header.height).map(|()| header.summary())
        };
        let bare = json!({ "id_or_num": height.to_string(), "detail": false });
        let answer = match ask(&self.pool, route, HEADER, bare, check.clone()).await {
            Err(fault) if fault.kind == FaultKind::Unsupported => {
                ask(&self.pool, route, BLOCK, json!({ "num": height }), check).await?
            }
            outcome => outcome?,
        };
        Ok(Lookup::Found(answer.value))
    }

    async fn block(&self, height: Height, route: Route) -> Result<Lookup<Fetched>, Fault> {
        self.complete(height, None, route).await
    }

    fn bundle(&self, heights: &[Height]) -> Option<Box<dyn Bundle + '_>> {
        Some(Box::new(Ranges::new(self, heights)))
    }

    fn balances(&self) -> Option<Balances<'_>> {
        Some(Balances::Present(self))
    }

    async fn whereabouts(&self, tx_hash: &str, route: Route) -> Result<Whereabouts, Fault> {
        let id = json!({ "value": tx_hash });
        let mined = |reply: &Reply| {
            reply::parse_optional::<wire::Info>(reply)?.map(|info| checked_height(info.height)).transpose()
        };
        if let Some(height) = ask(&self.pool, route, INFO, id.clone(), mined).await?.value {
            return Ok(Whereabouts::Block(height));
        }
        let is_pending = |reply: &Reply| Ok(reply::parse_optional::<IgnoredAny>(reply)?.is_some());
        // Not every node or provider shows what is pending.
        let pending = self.pool.call(route.attempts(1), request(PENDING.full, &id), is_pending).await;
        Ok(if pending.is_ok_and(|answer| answer.value) { Whereabouts::Pending } else { Whereabouts::Unknown })
    }

    fn tracer(&self) -> Option<&dyn Tracer> {
        self.rules.reads_internal.then_some(self)
    }

    fn warnings(&self) -> Vec<Warning> {
        self.audit.warnings()
    }

    async fn examine(&self, endpoint: EndpointId, chain_head: &ChainHead) -> Vec<Finding> {
        self.findings(endpoint, chain_head.head).await
    }
}

#[async_trait]
impl Tracer for Client {
    /// No reply says that a node keeps none, so the scan starts, and warns once its blocks have shown it.
    async fn why_not_offered(&self, _endpoint: EndpointId) -> Option<String> {
        None
    }

    fn way_out(&self) -> String {
        format!("{HOW_TO_KEEP_INTERNAL}, or leave out {}", Setting::Traces)
    }
}
