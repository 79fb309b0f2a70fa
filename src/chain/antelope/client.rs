//! The calls of an Antelope node.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::block::{self, Transaction};
use super::header::{Header, block_hash, hash};
use super::{Rules, body, wire};
use crate::chain::{
    Balances, Chain, ChainParams, Fetched, Finding, Lookup, Tracer, Whereabouts, checked_height, confirmed_height,
    expect_height, jsonrpc, traces_finding,
};
use crate::mention::Setting;
use crate::model::{self, ChainHead, Height};
use crate::pool::{Answer, EndpointId, Fault, FaultKind, Pool, Reply, Request, Route};

const RAW_BLOCK: &str = "/v1/chain/get_raw_block";
const DECODED_BLOCK: &str = "/v1/chain/get_block";

/// An Antelope chain as the engine reads it. Every height has a block.
pub struct Client {
    pub pool: Arc<Pool>,
    pub rules: Arc<Rules>,
    pub params: ChainParams,
    pub reads_traces: bool,
}

pub fn request(path: &'static str, body: Value) -> Request {
    Request::at_path(path, body.to_string(), jsonrpc::opens_as_error)
}

fn trace_request(height: Height) -> Request {
    request("/v1/trace_api/get_block", json!({ "block_num": height }))
}

/// A transaction's trace or its status, as far as that says where it is.
#[derive(Deserialize)]
struct Located {
    #[serde(alias = "block_number")]
    block_num: Option<Height>,
    state: Option<String>,
}

impl Located {
    fn whereabouts(self) -> Result<Whereabouts, Fault> {
        Ok(match (self.state.as_deref(), self.block_num) {
            (Some("LOCALLY_APPLIED" | "FORKED_OUT"), _) => Whereabouts::Pending,
            (_, Some(height)) => Whereabouts::Block(checked_height(height)?),
            (_, None) => Whereabouts::Unknown,
        })
    }
}

/// What a node says of itself.
pub struct Info {
    /// In lower-case hex.
    pub chain_id: String,
    /// Its final block is the last irreversible one, whatever the user counts as final.
    pub chain_head: ChainHead,
}

/// Fails if the node calls a block irreversible that it does not have.
pub async fn info(pool: &Pool, route: Route) -> Result<Info, Fault> {
    let check = |reply: &Reply| {
        let info: wire::Info = wire::parse(reply)?;
        let chain_head = chain_head_of(&info)?;
        Ok(Info { chain_id: const_hex::encode(hash(info.chain_id)?), chain_head })
    };
    Ok(pool.call(route, request("/v1/chain/get_info", json!({})), check).await?.value)
}

/// A block's id starts with its number, which shows whether the two belong together.
fn chain_head_of(info: &wire::Info) -> Result<ChainHead, Fault> {
    let (head, finalized) = (info.head_block_num, info.last_irreversible_block_num);
    let head_id = hash(info.head_block_id)?;
    if finalized > head {
        return Err(FaultKind::False.because(format!("it calls block {finalized} irreversible, above its head")));
    }
    let finalized_id = info.last_irreversible_block_id.and_then(|id| hash(id).ok());
    Ok(ChainHead {
        head: head.into(),
        head_hash: Some(block_hash(head_id)),
        is_height_proved: head_id.starts_with(&head.to_be_bytes()),
        finalized: Some(finalized.into()),
        finalized_hash: finalized_id.filter(|id| id.starts_with(&finalized.to_be_bytes())).map(block_hash),
        ..ChainHead::default()
    })
}

impl Client {
    /// The raw call spares the node the decoding and keeps the header's bytes, but older nodes lack it.
    async fn read<T: Send + 'static>(
        &self,
        height: Height,
        route: Route,
        verify: impl Fn(&wire::Block, &Rules) -> Result<T, Fault> + Copy + Send + Sync + 'static,
    ) -> Result<Answer<T>, Fault> {
        let call = |path| {
            let rules = self.rules.clone();
            let check = move |reply: &Reply| verify(&wire::parse(reply)?, &rules);
            self.pool.call(route, request(path, json!({ "block_num_or_id": height.to_string() })), check)
        };
        match call(RAW_BLOCK).await {
            Err(fault) if fault.kind != FaultKind::TimedOut => call(DECODED_BLOCK).await,
            outcome => outcome,
        }
    }

    async fn traced(
        &self,
        header: Arc<Header>,
        packed: Vec<Transaction>,
        route: Route,
    ) -> Result<Vec<Transaction>, Fault> {
        let request = trace_request(header.summary.height);
        let check = move |reply: &Reply| block::with_trace(&header, &packed, &wire::parse_trace(reply)?);
        Ok(self.pool.call(route, request, check).await?.value)
    }

    async fn try_trace(&self, endpoint: EndpointId, chain_head: &ChainHead) -> Result<(), Fault> {
        // The first block has no trace.
        let height = chain_head.finalized.unwrap_or(chain_head.head).max(2);
        let check = |reply: &Reply| wire::parse_trace(reply).map(drop);
        self.pool.call(Route::probe(endpoint), trace_request(height), check).await.map(drop)
    }
}

#[async_trait]
impl Chain for Client {
    fn params(&self) -> &ChainParams {
        &self.params
    }

    async fn chain_head(&self, endpoint: EndpointId) -> Result<ChainHead, Fault> {
        let chain_head = info(&self.pool, Route::probe(endpoint)).await?.chain_head;
        Ok(match self.params.confirmations {
            Some(count) => {
                ChainHead { finalized: confirmed_height(chain_head.head, count), finalized_hash: None, ..chain_head }
            }
            None => chain_head,
        })
    }

    async fn header(&self, height: Height, route: Route) -> Result<Lookup<model::Header>, Fault> {
        let verify = move |block: &wire::Block, rules: &Rules| {
            let header = Header::verified(block, &rules.checks)?.summary;
            expect_height(height, header.height).map(|()| header)
        };
        Ok(Lookup::Found(self.read(height, route, verify).await?.value))
    }

    async fn block(&self, height: Height, route: Route) -> Result<Lookup<Fetched>, Fault> {
        let verify = move |block: &wire::Block, rules: &Rules| {
            let (header, transactions) = block::verified(block, &rules.checks)?;
            expect_height(height, header.summary.height).map(|()| (Arc::new(header), transactions))
        };
        let Answer { value: (header, mut transactions), endpoint: source } = self.read(height, route, verify).await?;
        // The first block is never applied, and so has no trace.
        if self.reads_traces && height > 1 {
            transactions = self.traced(header.clone(), transactions, route).await?;
        }
        let summary = header.summary.clone();
        let body = Box::new(body::Block { rules: self.rules.clone(), header, transactions });
        Ok(Lookup::Found(Fetched { header: summary, body, source }))
    }

    fn balances(&self) -> Option<Balances<'_>> {
        Some(Balances::Present(self))
    }

    /// Only the trace plugin has an index. A node may also track its latest transactions for some minutes.
    async fn whereabouts(&self, tx_hash: &str, route: Route) -> Result<Whereabouts, Fault> {
        let ask = async |path| {
            let check = |reply: &Reply| match wire::parse::<Located>(reply) {
                Err(fault) if fault.kind == FaultKind::Absent || fault.message.contains("id missing") => {
                    Ok(Whereabouts::Unknown)
                }
                located => located?.whereabouts(),
            };
            self.pool.call(route, request(path, json!({ "id": tx_hash })), check).await.map(|answer| answer.value)
        };
        let traced = ask("/v1/trace_api/get_transaction_trace").await;
        if let Ok(Whereabouts::Block(_)) = traced {
            return traced;
        }
        match (ask("/v1/chain/get_transaction_status").await, traced) {
            (Ok(known @ (Whereabouts::Block(_) | Whereabouts::Pending)), _) => Ok(known),
            (_, Err(fault)) if fault.kind == FaultKind::Unsupported => {
                Ok(Whereabouts::Unindexed("the node lacks the trace_api plugin, which alone finds a transaction"))
            }
            (_, traced) => traced,
        }
    }

    fn tracer(&self) -> Option<&dyn Tracer> {
        self.reads_traces.then_some(self)
    }

    async fn examine(&self, endpoint: EndpointId, chain_head: &ChainHead) -> Vec<Finding> {
        let failure = self.try_trace(endpoint, chain_head).await.err().map(|fault| fault.message);
        vec![traces_finding(self.tracer(), failure)]
    }
}

#[async_trait]
impl Tracer for Client {
    async fn why_not_offered(&self, endpoint: EndpointId) -> Option<String> {
        let fault = self.try_trace(endpoint, &self.chain_head(endpoint).await.ok()?).await.err()?;
        matches!(fault.kind, FaultKind::Unsupported | FaultKind::Unprovable).then_some(fault.message)
    }

    fn way_out(&self) -> String {
        format!("use a node with the trace_api plugin, or {} to read top-level actions only", Setting::NoTraces.give())
    }
}
