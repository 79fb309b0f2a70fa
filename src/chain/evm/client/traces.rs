//! A block's traces, from whichever tracer a node has.

use std::sync::Arc;

use alloy_primitives::B256;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{Client, quantity};
use crate::chain::evm::block::Block;
use crate::chain::evm::layout::Role;
use crate::chain::evm::receipts::Receipts;
use crate::chain::evm::traces::{CallTrace, FlatTrace, Traces};
use crate::chain::jsonrpc::{self, request};
use crate::chain::list::List;
use crate::model::Height;
use crate::pool::{EndpointId, Fault, FaultKind, Reply, Request, Route};

/// A node runs the whole block again to trace it.
const TIMEOUT_FACTOR: u32 = 4;

fn flat_tracer(height: Height) -> Request {
    Request { timeout_factor: TIMEOUT_FACTOR, ..request("trace_block", json!([quantity(height)])) }
}

impl Client {
    /// Left to itself, geth gives up on a transaction after 5 s, and with it on the block.
    fn call_tracer(&self, hash: B256) -> Request {
        let timeout = format!("{}s", (self.pool.request_timeout() * TIMEOUT_FACTOR).as_secs().max(5));
        let params = json!([hash.to_string(), { "tracer": "callTracer", "timeout": timeout }]);
        Request { timeout_factor: TIMEOUT_FACTOR, ..request("debug_traceBlockByHash", params) }
    }

    /// Empty unless traces are read.
    pub(super) async fn traces(
        &self,
        block: &Arc<Block>,
        receipts: &Arc<Receipts>,
        route: Route,
    ) -> Result<Traces, Fault> {
        if !self.reads_traces || block.transactions.iter().all(|tx| tx.role == Role::StateSync) {
            return Ok(Traces::default());
        }
        self.trace(block, receipts, route).await
    }

    /// By `callTracer`, or else by `trace_block`, whether or not the user has asked for traces.
    pub(super) async fn trace(
        &self,
        block: &Arc<Block>,
        receipts: &Arc<Receipts>,
        route: Route,
    ) -> Result<Traces, Fault> {
        let check = {
            let (block, receipts) = (block.clone(), receipts.clone());
            move |reply: &Reply| Traces::from_calls(&jsonrpc::deep_result::<List<CallTrace>>(reply)?, &block, &receipts)
        };
        let fault = match self.pool.call(route, self.call_tracer(block.header.hash), check).await {
            Ok(answer) => return Ok(answer.value),
            Err(fault) => fault,
        };
        let check = {
            let (block, receipts) = (block.clone(), receipts.clone());
            move |reply: &Reply| Traces::from_flat(&jsonrpc::result::<List<FlatTrace>>(reply)?, &block, &receipts)
        };
        match self.pool.call(route, flat_tracer(block.header.number), check).await {
            Ok(answer) => Ok(answer.value),
            Err(other) => Err(if fault.kind == FaultKind::Unsupported { other } else { fault }),
        }
    }

    /// Only a plain "no such method" counts, since the blocks that are asked for need not exist.
    pub(super) async fn why_no_tracer(&self, endpoint: EndpointId) -> Option<String> {
        let denial = async |request| {
            let check = |reply: &Reply| match jsonrpc::result::<IgnoredAny>(reply) {
                Err(fault) if fault.kind != FaultKind::Absent => Err(fault),
                _ => Ok(()),
            };
            let fault = self.pool.call(Route::probe(endpoint), request, check).await.err()?;
            (fault.kind == FaultKind::Unsupported).then_some(fault.message)
        };
        let first = denial(self.call_tracer(B256::ZERO)).await?;
        denial(flat_tracer(1)).await.map(|_| first)
    }
}
