//! The calls that make up an EVM block. Each reply is verified by itself, so the pool knows whom to blame.

use std::sync::Arc;

use alloy_primitives::{B256, keccak256};
use async_trait::async_trait;
use futures::future::try_join_all;
use serde::de::IgnoredAny;
use serde_json::json;
use serde_json::value::RawValue;

use super::block::Block;
use super::body::Executed;
use super::header::Header;
use super::hex::Hex;
use super::receipts::Receipts;
use super::traces::{CallTrace, FlatTrace, Traces};
use super::{Rules, wire};
use crate::chain::jsonrpc::{self, request};
use crate::chain::list::{self, List};
use crate::chain::{Chain, Check, Facts, Feature, Fetched, checked_height, confirmed_height, expect_height, malformed};
use crate::model::{self, Height, Reach};
use crate::pool::{EndpointId, Fault, FaultKind, Pool, Reply, Request, Route};

const BLOCK_RECEIPTS: &str = "eth_getBlockReceipts";
const CALL_TRACER: &str = "debug_traceBlockByHash";
const FLAT_TRACER: &str = "trace_block";
/// A node runs the whole block again to trace it.
const TRACE_PATIENCE: u32 = 4;
/// How far a quick chain's final block can pass a head that was read a moment before.
const FINALITY_LEAD: u64 = 64;

pub struct Client {
    pub pool: Arc<Pool>,
    pub rules: Arc<Rules>,
    pub facts: Facts,
}

fn quantity(number: u64) -> String {
    format!("{number:#x}")
}

/// The header at a tag or a height, on the node's word.
pub async fn tagged(pool: &Pool, tag: &str, route: Route) -> Result<Header, Fault> {
    let check = |reply: &Reply| Header::read(&jsonrpc::result::<wire::Block<IgnoredAny>>(reply)?);
    Ok(pool.call(route, request("eth_getBlockByNumber", json!([tag, false])), check).await?.value)
}

async fn number(pool: &Pool, method: &'static str, route: Route) -> Result<u64, Fault> {
    Ok(pool.call(route, request(method, json!([])), |reply| jsonrpc::result::<Hex>(reply)?.count()).await?.value)
}

impl Client {
    /// The head's header, and whether its fields are known to give its hash.
    async fn latest(&self, route: Route) -> Result<(Header, bool), Fault> {
        let rules = self.rules.clone();
        let check = move |reply: &Reply| {
            let block = jsonrpc::result::<wire::Block<IgnoredAny>>(reply)?;
            let is_proved = rules.checks.include(Check::Header) && Header::verified(&block, &rules).is_ok();
            Ok((Header::read(&block)?, is_proved))
        };
        Ok(self.pool.call(route, request("eth_getBlockByNumber", json!(["latest", false])), check).await?.value)
    }

    /// A false number here would confirm blocks that are not final, so it is proved wherever the head's was.
    async fn finalized(&self, reach: &Reach, route: Route) -> Result<Height, Fault> {
        let (rules, head, is_provable) = (self.rules.clone(), reach.head, reach.is_height_proved);
        let check = move |reply: &Reply| {
            let block = jsonrpc::result::<wire::Block<IgnoredAny>>(reply)?;
            let Header { number, .. } = Header::read(&block)?;
            // A genesis block is written by hand, and need not be of the form that the later ones have.
            if is_provable && number > 0 {
                Header::verified(&block, &rules)?;
            }
            if number > head + FINALITY_LEAD {
                return Err(FaultKind::False.because(format!("it calls block {number} final, far above its head")));
            }
            Ok(number.min(head))
        };
        // Under a name of its own, or a node that lacks the tag would be taken to lack the call.
        let request = Request { method: "finalized", ..request("eth_getBlockByNumber", json!(["finalized", false])) };
        Ok(self.pool.call(route, request, check).await?.value)
    }

    async fn supply_opaque(&self, block: &mut Block, source: EndpointId, route: Route) -> Result<(), Fault> {
        let opaque = block.opaque(&self.rules);
        for index in &opaque {
            let hash = block.transactions[*index].hash;
            let check = move |reply: &Reply| {
                let mut raw = Vec::new();
                jsonrpc::result::<Hex>(reply)?.append_to(&mut raw)?;
                (keccak256(&raw) == hash).then_some(raw).ok_or_else(|| Check::Transactions.failed("wrong raw bytes"))
            };
            match self.pool.call(route, request("eth_getRawTransactionByHash", json!([hash.to_string()])), check).await
            {
                Ok(raw) => block.supply_raw(*index, &raw.value),
                Err(fault) => return Err(Check::Transactions.impossible(format!("no raw bytes of {hash}: {fault}"))),
            }
        }
        if opaque.is_empty() {
            Ok(())
        } else {
            block.check_transactions(&self.rules).map_err(|f| self.pool.blame(source, f))
        }
    }

    async fn receipts(&self, block: &Arc<Block>, route: Route) -> Result<Receipts, Fault> {
        if block.transactions.is_empty() && block.state_sync_hash.is_none() {
            return Ok(Receipts::default());
        }
        let (shared, rules) = (block.clone(), self.rules.clone());
        let check = move |reply: &Reply| Receipts::verified(&jsonrpc::result::<List<_>>(reply)?, &shared, &rules);
        let whole = request(BLOCK_RECEIPTS, json!([block.header.hash.to_string()]));
        let mut fault = match self.pool.call(route, whole, check).await {
            Ok(answer) => return Ok(answer.value),
            Err(fault) => fault,
        };
        let mut endpoints = self.pool.covering(route.needs);
        let lacking = self.pool.lacking(BLOCK_RECEIPTS);
        endpoints.retain(|id| route.only.is_none_or(|only| only == *id));
        endpoints.retain(|id| fault.kind == FaultKind::TooLarge || lacking.contains(id));
        for endpoint in endpoints {
            match self.receipts_by_transaction(block, endpoint, route.only(endpoint)).await {
                Ok(receipts) => return Ok(receipts),
                Err(failure) => fault = failure,
            }
        }
        Err(fault)
    }

    /// The whole set comes from one endpoint, since only the whole can be proved.
    async fn receipts_by_transaction(
        &self,
        block: &Arc<Block>,
        endpoint: EndpointId,
        route: Route,
    ) -> Result<Receipts, Fault> {
        let mut found: Vec<Option<Box<RawValue>>> = vec![None; block.transactions.len()];
        loop {
            let missing: Vec<_> = (0..found.len()).filter(|index| found[*index].is_none()).collect();
            if missing.is_empty() {
                break;
            }
            let batches = missing.chunks(self.pool.batch_size(endpoint) as usize).map(|indices| async move {
                let params = indices.iter().map(|index| json!([block.transactions[*index].hash.to_string()]));
                let (batch, calls) = (jsonrpc::batch("eth_getTransactionReceipt", params), indices.len());
                match self.pool.call(route, batch, move |reply| jsonrpc::batch_results(reply, calls)).await {
                    Ok(answer) => Ok(indices.iter().copied().zip(answer.value).collect()),
                    // The next round asks for these in smaller batches.
                    Err(_) if calls > self.pool.batch_size(endpoint) as usize => Ok(Vec::new()),
                    Err(fault) => Err(fault),
                }
            });
            for (index, receipt) in try_join_all(batches).await?.into_iter().flatten() {
                found[index] = receipt;
            }
        }
        let (block, rules) = (block.clone(), self.rules.clone());
        let verify = move || {
            list::allow_for(found.iter().flatten().map(|raw| raw.get().len()).sum());
            let parsed: Result<Vec<_>, _> = found.iter().flatten().map(|raw| serde_json::from_str(raw.get())).collect();
            Receipts::verified(&parsed.map_err(malformed)?, &block, &rules)
        };
        self.pool.runtime().compute(verify).await.map_err(|fault| self.pool.blame(endpoint, fault))
    }

    async fn traces(&self, block: &Arc<Block>, receipts: &Arc<Receipts>, route: Route) -> Result<Traces, Fault> {
        if self.facts.traces.is_none() || block.rooted().is_empty() {
            return Ok(Traces::default());
        }
        let parts = (block.clone(), receipts.clone());
        let check = move |reply: &Reply| {
            Traces::from_calls(&jsonrpc::deep_result::<List<CallTrace>>(reply)?, &parts.0, &parts.1)
        };
        let fault = match self.pool.call(route, call_tracer(block.header.hash), check).await {
            Ok(answer) => return Ok(answer.value),
            Err(fault) => fault,
        };
        let parts = (block.clone(), receipts.clone());
        let check =
            move |reply: &Reply| Traces::from_flat(&jsonrpc::result::<List<FlatTrace>>(reply)?, &parts.0, &parts.1);
        match self.pool.call(route, flat_tracer(block.header.number), check).await {
            Ok(answer) => Ok(answer.value),
            Err(other) => Err(if fault.kind == FaultKind::Unsupported { other } else { fault }),
        }
    }

    /// Only a plain "no such method" counts as no: the block that is asked for need not exist.
    async fn knows(&self, endpoint: EndpointId, request: Request) -> bool {
        let check = |reply: &Reply| match jsonrpc::result::<IgnoredAny>(reply) {
            Err(fault) if fault.kind != FaultKind::Absent => Err(fault),
            _ => Ok(()),
        };
        let outcome = self.pool.call(Route::probe(endpoint).attempts(2), request, check).await;
        !outcome.is_err_and(|fault| fault.kind == FaultKind::Unsupported)
    }
}

fn call_tracer(hash: B256) -> Request {
    Request { patience: TRACE_PATIENCE, ..request(CALL_TRACER, json!([hash.to_string(), { "tracer": "callTracer" }])) }
}

fn flat_tracer(height: Height) -> Request {
    Request { patience: TRACE_PATIENCE, ..request(FLAT_TRACER, json!([quantity(height)])) }
}

#[async_trait]
impl Chain for Client {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    async fn reach(&self, endpoint: EndpointId, last: Option<&Reach>) -> Result<Reach, Fault> {
        let route = Route::probe(endpoint);
        let mut reach = match self.latest(route).await {
            Ok((header, is_height_proved)) => Reach {
                head: header.number,
                head_hash: Some(header.hash.to_string()),
                is_height_proved,
                ..Reach::default()
            },
            // One unreadable block at the head is no outage.
            Err(fault) if matches!(fault.kind, FaultKind::Absent | FaultKind::Unknown) => {
                Reach { head: checked_height(number(&self.pool, "eth_blockNumber", route).await?)?, ..Reach::default() }
            }
            Err(fault) => return Err(fault),
        };
        match (self.facts.confirmations, last) {
            (Some(confirmations), _) => reach.finalized = confirmed_height(reach.head, confirmations),
            (None, Some(last)) if (last.head, &last.head_hash) == (reach.head, &reach.head_hash) => {
                reach = last.clone()
            }
            (None, _) => match self.finalized(&reach, route).await {
                Ok(finalized) => reach.finalized = Some(finalized),
                Err(fault) => reach.finality_error = Some(fault.message),
            },
        }
        Ok(reach)
    }

    async fn header(&self, height: Height, route: Route) -> Result<model::Header, Fault> {
        let rules = self.rules.clone();
        let check = move |reply: &Reply| {
            let header = Header::verified(&jsonrpc::result::<wire::Block<IgnoredAny>>(reply)?, &rules)?;
            expect_height(height, header.number).map(|()| header.summary())
        };
        Ok(self.pool.call(route, request("eth_getBlockByNumber", json!([quantity(height), false])), check).await?.value)
    }

    async fn block(&self, height: Height, route: Route) -> Result<Fetched, Fault> {
        let rules = self.rules.clone();
        let check = move |reply: &Reply| {
            let block = Block::verified(&jsonrpc::result(reply)?, &rules)?;
            expect_height(height, block.header.number).map(|()| block)
        };
        let answer =
            self.pool.call(route, request("eth_getBlockByNumber", json!([quantity(height), true])), check).await?;
        let (mut block, source) = (answer.value, answer.endpoint);
        self.supply_opaque(&mut block, source, route).await?;
        let block = Arc::new(block);
        let receipts = Arc::new(self.receipts(&block, route).await?);
        let traces = self.traces(&block, &receipts, route).await?;
        let header = block.header.summary();
        Ok(Fetched { header, body: Box::new(Executed::new(self.rules.clone(), block, receipts, traces)), source })
    }

    async fn offers(&self, endpoint: EndpointId, feature: Feature) -> Option<bool> {
        Some(match feature {
            Feature::BlockReceipts => self.knows(endpoint, request(BLOCK_RECEIPTS, json!(["latest"]))).await,
            Feature::Traces => {
                self.knows(endpoint, call_tracer(B256::ZERO)).await || self.knows(endpoint, flat_tracer(1)).await
            }
        })
    }
}
