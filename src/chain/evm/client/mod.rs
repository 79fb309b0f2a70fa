//! The calls that make up an EVM block. Each reply is verified by itself, so the pool knows whom to blame.

mod balances;
mod examine;
mod heads;
mod novelties;
mod null_rounds;
mod receipts;
mod settlement;
mod traces;

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

pub use self::heads::tagged;
use self::heads::{WireHeader, header_at};
use self::novelties::Novelties;
use self::null_rounds::is_null_round;
use self::settlement::Recent;
use super::block::Block;
use super::body::Executed;
use super::header::Header;
use super::hex::Hex;
use super::rules::Rules;
use crate::chain::jsonrpc::{self, request};
use crate::chain::{
    Balances, Chain, ChainParams, Fetched, Finding, Lookup, Proof, Tracer, Whereabouts, checked_height, expect_height,
};
use crate::mention::Setting;
use crate::model::{self, ChainHead, Height, Warning};
use crate::pool::{Answer, EndpointId, Fault, FaultKind, Pool, Reply, Route};

const NEW_HEADS: &str = r#"{"jsonrpc":"2.0","id":1,"method":"eth_subscribe","params":["newHeads"]}"#;

/// An EVM chain as the engine reads it.
pub struct Client {
    pool: Arc<Pool>,
    rules: Arc<Rules>,
    params: ChainParams,
    reads_traces: bool,
    novelties: Novelties,
    recent: Recent,
}

/// A transaction or its receipt, as far as that says where it is.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Placed<'a> {
    #[serde(borrow, default)]
    block_number: Hex<'a>,
}

fn quantity(number: u64) -> String {
    format!("{number:#x}")
}

impl Client {
    /// Makes no call.
    pub fn new(pool: Arc<Pool>, rules: Arc<Rules>, params: ChainParams, reads_traces: bool) -> Self {
        Self { pool, rules, params, reads_traces, novelties: Novelties::default(), recent: Recent::default() }
    }

    /// The block with its transactions, but not what came of them.
    async fn bare_block(&self, height: Height, route: Route) -> Result<Answer<Block>, Fault> {
        let rules = self.rules.clone();
        let check = move |reply: &Reply| {
            let block = Block::verified(&jsonrpc::filled(reply)?, &rules)?;
            expect_height(height, block.header.number).map(|()| block)
        };
        let mut answer =
            self.pool.call(route, request("eth_getBlockByNumber", json!([quantity(height), true])), check).await?;
        self.supply_opaque(&mut answer.value, answer.endpoint, route).await?;
        Ok(answer)
    }

    /// One reading of a block and of what came of it.
    async fn read(&self, height: Height, route: Route) -> Result<Answer<Executed>, Fault> {
        let parts = self.parts(height, route);
        let (block, endpoint) = parts.block(self, route).await?;
        let receipts = parts.receipts(self, route).await?;
        let traces = self.traces(&block, &receipts, route).await?;
        Ok(Answer { value: Executed::new(self.rules.clone(), block, receipts, traces), endpoint })
    }
}

#[async_trait]
impl Chain for Client {
    fn params(&self) -> &ChainParams {
        &self.params
    }

    async fn chain_head(&self, endpoint: EndpointId) -> Result<ChainHead, Fault> {
        Ok(self.counted(self.latest(endpoint).await?))
    }

    fn head_in_notice(&self, notice: &[u8]) -> Option<ChainHead> {
        heads::noticed(notice, &self.rules).map(|chain_head| self.counted(chain_head))
    }

    async fn with_finality(&self, endpoint: EndpointId, chain_head: ChainHead) -> ChainHead {
        if self.params.confirmations.is_some() { chain_head } else { self.finalized(endpoint, chain_head).await }
    }

    async fn header(&self, height: Height, route: Route) -> Result<Lookup<model::Header>, Fault> {
        let rules = self.rules.clone();
        let check = move |reply: &Reply| {
            if rules.profile.has_null_rounds && is_null_round(reply) {
                return Ok(None);
            }
            let header = Header::verified(&jsonrpc::filled::<WireHeader>(reply)?, &rules)?;
            expect_height(height, header.number).map(|()| Some(header.summary()))
        };
        match self.pool.call(route, header_at(&quantity(height)), check).await? {
            Answer { value: Some(header), .. } => Ok(Lookup::Found(self.with_parent_height(header, route).await?)),
            Answer { value: None, endpoint } => Ok(Lookup::Skipped(endpoint)),
        }
    }

    async fn block(&self, height: Height, route: Route) -> Result<Lookup<Fetched>, Fault> {
        if let Some(endpoint) = self.says_null_round(height, route).await? {
            return Ok(Lookup::Skipped(endpoint));
        }
        let first = self.read(height, route).await?;
        let Answer { value: executed, endpoint: source } = match first.value.proof {
            Proof::Whole => first,
            Proof::Partial => self.read_again(first, route).await?,
            Proof::Pending => self.settled(first, route).await?,
        };
        self.novelties.note(&executed);
        let header = self.with_parent_height(executed.block.header.summary(), route).await?;
        Ok(Lookup::Found(Fetched { header, body: Box::new(executed), source }))
    }

    fn warnings(&self) -> Vec<Warning> {
        self.novelties.warnings()
    }

    fn subscription(&self) -> Option<&'static str> {
        Some(NEW_HEADS)
    }

    fn tracer(&self) -> Option<&dyn Tracer> {
        self.reads_traces.then_some(self)
    }

    fn balances(&self) -> Option<Balances<'_>> {
        Some(Balances::Dated(self))
    }

    /// Some nodes have only the receipt of what the system adds to a block, and none has that of a pending one.
    async fn whereabouts(&self, tx_hash: &str, route: Route) -> Result<Whereabouts, Fault> {
        let check = |reply: &Reply| {
            let Some(placed) = jsonrpc::optional_result::<Placed>(reply)? else { return Ok(Whereabouts::Unknown) };
            let height = placed.block_number.optional(|number| checked_height(number.count()?))?;
            Ok(height.map_or(Whereabouts::Pending, Whereabouts::Block))
        };
        let ask = async |method| Ok(self.pool.call(route, request(method, json!([tx_hash])), check).await?.value);
        let by_receipt = ask("eth_getTransactionReceipt").await;
        if let Ok(Whereabouts::Block(_)) = by_receipt {
            return by_receipt;
        }
        match ask("eth_getTransactionByHash").await {
            Err(Fault { kind: FaultKind::Unsupported, .. }) => by_receipt,
            found => found,
        }
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        let dialect = self.rules.dialect;
        let name = if dialect.is_found_from_blocks() { "as the blocks show" } else { dialect.name };
        vec![("dialect", name.to_owned())]
    }

    async fn examine(&self, endpoint: EndpointId, chain_head: &ChainHead) -> Vec<Finding> {
        self.findings(endpoint, chain_head.head).await
    }
}

#[async_trait]
impl Tracer for Client {
    async fn why_not_offered(&self, endpoint: EndpointId) -> Option<String> {
        self.why_no_tracer(endpoint).await
    }

    fn way_out(&self) -> String {
        format!("use a node with debug_traceBlockByHash or trace_block, or leave out {}", Setting::Traces)
    }
}
