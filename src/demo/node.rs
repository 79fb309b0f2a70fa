//! Answers calls from the demo chain.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use alloy_primitives::{B256, U256};
use parking_lot::Mutex;
use serde_json::Value;

use super::chain::{Block, Chain, Shape};
use super::json;
use super::traffic::{CHAIN_ID, Payment, watched};

/// Its code and message.
type RpcError = (i64, &'static str);

/// What is wrong with the chain as one endpoint shows it.
#[derive(Clone, Copy, Debug, Default)]
pub struct View {
    /// Its head is so many blocks late.
    pub behind: u64,
    /// It holds no block below this one.
    pub pruned: u64,
    /// It has neither `eth_getBlockReceipts` nor traces.
    pub is_old: bool,
    pub has_no_finality: bool,
    /// It serves another chain, whole and consistent, from block 3 on.
    pub is_forged: bool,
    /// Its traces double what contracts pay, which no root can show.
    pub inflates_traces: bool,
}

struct State {
    chain: Chain,
    forged: Chain,
    /// Orphans too, as a real node keeps them.
    by_hash: BTreeMap<B256, Arc<Block>>,
    poisoned: BTreeSet<u64>,
}

pub struct Node {
    state: Mutex<State>,
    finality: u64,
}

impl State {
    /// Indexes the blocks of both chains that are new.
    fn index(&mut self) {
        for chain in [&self.chain, &self.forged] {
            let new = chain.blocks.iter().rev().take_while(|block| !self.by_hash.contains_key(&block.hash));
            let new: Vec<_> = new.map(|block| (block.hash, block.clone())).collect();
            self.by_hash.extend(new);
        }
    }
}

impl Node {
    pub fn new(shape: Shape) -> Arc<Self> {
        let chain = Chain::new(shape);
        let mut state = State { forged: chain.forgery(), chain, by_hash: BTreeMap::new(), poisoned: BTreeSet::new() };
        state.index();
        Arc::new(Self { state: Mutex::new(state), finality: shape.finality })
    }

    pub fn head(&self) -> u64 {
        self.state.lock().chain.head()
    }

    #[cfg(test)]
    pub fn finalized(&self) -> u64 {
        self.head().saturating_sub(self.finality)
    }

    /// The hashes of the blocks that are not final.
    #[cfg(test)]
    pub fn tip(&self) -> BTreeMap<u64, String> {
        let state = self.state.lock();
        let open = state.chain.blocks.iter().rev().take(self.finality as usize);
        open.map(|block| (block.number, block.hash.to_string())).collect()
    }

    pub fn mine(&self, count: u64) {
        let mut state = self.state.lock();
        state.chain.mine(count);
        state.index();
    }

    pub fn reorg(&self, depth: u64) {
        let mut state = self.state.lock();
        state.chain.reorg(depth);
        state.index();
    }

    /// Makes these blocks, and no others, fail on every endpoint.
    pub fn poison(&self, heights: impl IntoIterator<Item = u64>) {
        self.state.lock().poisoned = heights.into_iter().collect();
    }

    /// Every payment in these blocks, or only those that touch a watched address.
    pub fn truth(&self, heights: crate::model::Heights, only_watched: bool) -> Vec<Payment> {
        let ours: BTreeSet<_> = watched().into_iter().map(|(address, _)| Some(address)).collect();
        let state = self.state.lock();
        let blocks = state.chain.blocks.iter().filter(|block| heights.contains(&block.number));
        let is_wanted = |paid: &Payment| !only_watched || ours.contains(&paid.from) || ours.contains(&paid.to);
        blocks.flat_map(|block| block.payments()).filter(is_wanted).collect()
    }

    /// The head, and the block that a tag, a number, a block's hash or a transaction's hash names.
    fn find(&self, view: View, which: &str, is_transaction: bool) -> Result<(u64, Option<Arc<Block>>), RpcError> {
        let mut state = self.state.lock();
        if view.is_forged {
            let lacking = state.chain.head().saturating_sub(state.forged.head());
            state.forged.mine(lacking);
            state.index();
        }
        let chain = if view.is_forged { &state.forged } else { &state.chain };
        let head = chain.head().saturating_sub(view.behind);
        let at = |height: u64| chain.blocks.get(height as usize);
        let block = match (which, which.parse::<B256>()) {
            ("latest", _) => at(head),
            ("finalized", _) if view.has_no_finality => return Err((-32602, "invalid block tag")),
            ("finalized", _) => at(head.saturating_sub(self.finality)),
            (_, Ok(hash)) if is_transaction => {
                chain.blocks.iter().find(|b| b.transactions.iter().any(|tx| tx.hash == hash))
            }
            (_, Ok(hash)) => state.by_hash.get(&hash),
            _ => u64::from_str_radix(which.trim_start_matches("0x"), 16).ok().and_then(at),
        };
        match block.filter(|block| block.number <= head) {
            Some(block) if block.number < view.pruned => Err((4444, "pruned history unavailable")),
            Some(block) if which.starts_with("0x") && state.poisoned.contains(&block.number) => {
                Err((-32000, "internal error"))
            }
            block => Ok((head, block.cloned())),
        }
    }

    /// The result of one call as JSON text. `tamper` may change the block first.
    pub(super) fn answer(
        &self,
        view: View,
        call: &Value,
        tamper: impl FnOnce(&mut Arc<Block>),
    ) -> Result<String, RpcError> {
        const UNKNOWN: RpcError = (-32601, "the method does not exist/is not available");
        let (method, which) =
            (call["method"].as_str().unwrap_or_default(), call["params"][0].as_str().unwrap_or("latest"));
        let found = self.find(view, which, method == "eth_getTransactionReceipt");
        let write: &dyn Fn(&Block) -> Option<String> = match method {
            "eth_chainId" => return Ok(format!(r#""{CHAIN_ID:#x}""#)),
            "eth_blockNumber" => return Ok(format!(r#""{:#x}""#, found?.0)),
            "eth_getBlockByNumber" | "eth_getBlockByHash" => {
                &|block| Some(json::block(block, call["params"][1] == true))
            }
            "eth_getBlockReceipts" if !view.is_old => &|block| Some(json::receipts(block)),
            "eth_getTransactionReceipt" => &|block| {
                Some(json::receipt(block, block.transactions.iter().position(|tx| tx.hash.to_string() == which)?))
            },
            "debug_traceBlockByHash" if !view.is_old => {
                let Some(mut block) = found?.1 else { return Ok("null".to_owned()) };
                if view.inflates_traces {
                    let calls = Arc::make_mut(&mut block).transactions.iter_mut().flat_map(|tx| &mut tx.calls);
                    calls.for_each(|call| call.value *= U256::from(2));
                }
                return Ok(json::traces(&block));
            }
            "eth_getLogs" => return Ok(self.logs(&call["params"][0])),
            _ => return Err(UNKNOWN),
        };
        let text = found?.1.and_then(|mut block| {
            tamper(&mut block);
            write(&block)
        });
        Ok(text.unwrap_or_else(|| "null".to_owned()))
    }

    /// Every log of a range, for other tools that the benchmark runs.
    fn logs(&self, filter: &Value) -> String {
        let height = |name: &str| usize::from_str_radix(filter[name].as_str()?.trim_start_matches("0x"), 16).ok();
        let range = height("fromBlock").unwrap_or(0)..=height("toBlock").unwrap_or(0);
        let blocks = self.state.lock().chain.blocks.get(range).unwrap_or_default().to_vec();
        json::logs(&blocks)
    }
}
