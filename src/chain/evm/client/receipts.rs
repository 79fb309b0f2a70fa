//! A block's receipts, by the cheapest call that an endpoint really serves.
//!
//! Providers break `eth_getBlockReceipts` in many ways and word it as they like, so only the outcome counts.

use std::sync::Arc;

use futures::future::try_join_all;
use serde_json::json;
use serde_json::value::RawValue;

use super::{Client, quantity};
use crate::chain::evm::block::Block;
use crate::chain::evm::receipts::Receipts;
use crate::chain::fill::Fill;
use crate::chain::json::Json;
use crate::chain::jsonrpc::{self, request};
use crate::chain::list::{self, List};
use crate::pool::{Answer, EndpointId, Fault, FaultKind, Reply, Request, Route};

const BY_HASH: &str = "eth_getBlockReceipts";
const BY_NUMBER: &str = "eth_getBlockReceipts by number";
const SINGLE: &str = "eth_getTransactionReceipt";

/// The fault to show of two ways that both failed.
fn telling(earlier: Fault, later: Fault) -> Fault {
    if matches!(earlier.kind, FaultKind::Unsupported | FaultKind::Throttled) { later } else { earlier }
}

impl Client {
    /// They are verified against the block. One call for each transaction is the last resort.
    pub(super) async fn receipts(&self, block: &Arc<Block>, route: Route) -> Result<Receipts, Fault> {
        if block.transactions.is_empty() && block.state_sync_hash.is_none() {
            return Ok(Receipts::default());
        }
        let mut fault = match self.all_at_once(block, route).await {
            Ok(receipts) => return Ok(receipts),
            Err(fault) if fault.kind == FaultKind::Unprovable => return Err(fault),
            // With no receipt to try the node on, its null for a state sync would pass for none.
            Err(fault) if fault.kind == FaultKind::Absent && block.transactions.is_empty() => return Err(fault),
            Err(fault) => fault,
        };
        for endpoint in self.pool.endpoints_for(route) {
            match self.fall_back(block, endpoint, route.only(endpoint)).await {
                Ok(receipts) => return Ok(receipts),
                Err(failure) => fault = telling(fault, failure),
            }
        }
        Err(fault)
    }

    /// By hash, which cannot give another fork's, or else by number, which is all that some nodes take.
    pub(super) async fn all_at_once(&self, block: &Arc<Block>, route: Route) -> Result<Receipts, Fault> {
        let ask = |method, which: String, route: Route| {
            let (block, rules) = (block.clone(), self.rules.clone());
            let check = move |reply: &Reply| Receipts::verified(&jsonrpc::filled::<List<_>>(reply)?, &block, &rules);
            self.pool.call(route.with_substitute(), Request { method, ..request(BY_HASH, json!([which])) }, check)
        };
        let fault = match ask(BY_HASH, block.header.hash.to_string(), route).await {
            Ok(answer) => return Ok(answer.value),
            Err(fault) if matches!(fault.kind, FaultKind::TooLarge | FaultKind::TimedOut) => return Err(fault),
            Err(fault) => fault,
        };
        match ask(BY_NUMBER, quantity(block.header.number), route.attempts(route.attempts.min(2))).await {
            Ok(Answer { value, endpoint }) => {
                self.pool.avoid(endpoint, BY_HASH);
                Ok(value)
            }
            Err(other) => Err(telling(fault, other)),
        }
    }

    /// The whole set comes from one endpoint, since only the whole can be proved.
    async fn fall_back(&self, block: &Arc<Block>, endpoint: EndpointId, route: Route) -> Result<Receipts, Fault> {
        let mut found: Vec<Option<Box<RawValue>>> = vec![None; block.transactions.len()];
        if let Some((first, tx)) = found.first_mut().zip(block.transactions.first()) {
            let request = request(SINGLE, json!([tx.hash.to_string()]));
            *first = Some(self.pool.call(route, request, |reply| jsonrpc::result(reply)).await?.value);
            // Now that it answers, what failed may have been the endpoint as a whole, and a hundred calls are saved.
            if let Ok(receipts) = self.all_at_once(block, route.attempts(1)).await {
                return Ok(receipts);
            }
        }
        self.fill_in(&mut found, block, endpoint, route).await?;
        // Nothing else tells of a state sync that the block does not list.
        if let Some(hash) = block.unlisted_state_sync() {
            let request = request(SINGLE, json!([hash.to_string()]));
            found.push(self.pool.call(route, request, |reply| jsonrpc::optional_result(reply)).await?.value);
        }
        let (block, rules) = (block.clone(), self.rules.clone());
        let verify = move || {
            list::allow_for(found.iter().flatten().map(|raw| raw.get().len()).sum());
            let parsed: Result<Vec<_>, _> =
                found.iter().flatten().map(|raw| Fill::read(&mut Json::new(raw.get().as_bytes()))).collect();
            Receipts::verified(&parsed?, &block, &rules)
        };
        let receipts = self.pool.runtime().compute(verify).await.map_err(|fault| self.pool.blame(endpoint, fault))?;
        [BY_HASH, BY_NUMBER].into_iter().for_each(|method| self.pool.avoid(endpoint, method));
        Ok(receipts)
    }

    /// Asks in batches for the receipts that are still `None`, until none is.
    async fn fill_in(
        &self,
        found: &mut [Option<Box<RawValue>>],
        block: &Block,
        endpoint: EndpointId,
        route: Route,
    ) -> Result<(), Fault> {
        loop {
            let missing: Vec<_> = (0..found.len()).filter(|index| found[*index].is_none()).collect();
            if missing.is_empty() {
                return Ok(());
            }
            let batches = missing.chunks(self.pool.batch_size(endpoint) as usize).map(|indices| async move {
                let params = indices.iter().map(|index| json!([block.transactions[*index].hash.to_string()]));
                let batch = jsonrpc::batch(SINGLE, params);
                let calls = indices.len();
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
    }
}
