//! The chain as an endpoint shows it that is late, pruned, old or dishonest.

use std::collections::BTreeSet;
use std::sync::Arc;

use alloy_primitives::{B256, U256};
use fastrand::Rng;
use serde_json::Value;

use super::state::{self, State};
use crate::demo::chain::{Block, Chain};
use crate::demo::json;
use crate::demo::mishaps::setting;
use crate::demo::node::{Answer, Found, Node, Query, Tamper, UNKNOWN_METHOD};

/// The blocks that the forged chain shares with the true one.
const SHARED_BLOCKS: usize = 3;
const STATES_KEPT: usize = 4;

/// What a node holds only for the tests.
pub struct Sabotage {
    forged: Chain,
    poisoned: BTreeSet<u64>,
    /// How many accounts the state roots cover.
    proved: u64,
    /// The latest that were asked for.
    states: Vec<Arc<State>>,
}

impl Sabotage {
    /// No block is poisoned. The forged chain grows only when it is asked for.
    pub fn new(chain: &Chain) -> Self {
        let blocks: Vec<_> = chain.blocks.iter().take(SHARED_BLOCKS).cloned().collect();
        let by_hash = blocks.iter().map(|block| (block.hash, block.clone())).collect();
        let forged = Chain { blocks, by_hash, shape: chain.shape, rng: Rng::with_seed(!chain.shape.seed) };
        Self { forged, poisoned: BTreeSet::new(), proved: 0, states: Vec::new() }
    }
}

impl Node {
    /// The height of the last block.
    pub fn head(&self) -> u64 {
        self.chain.lock().head()
    }

    /// Gives the blocks so far the true state root of so many accounts.
    pub fn prove(&self, accounts: u64) {
        state::prove(&mut self.chain.lock(), accounts);
        self.sabotage.lock().proved = accounts;
    }

    fn state(&self, height: usize) -> Option<Arc<State>> {
        let (chain, mut kept) = (self.chain.lock(), self.sabotage.lock());
        let hash = chain.blocks.get(height)?.hash;
        if let Some(state) = kept.states.iter().find(|state| state.block == hash) {
            return Some(state.clone());
        }
        let state = Arc::new(State::after(&chain.blocks[..=height], kept.proved));
        kept.states.insert(0, state.clone());
        kept.states.truncate(STATES_KEPT);
        Some(state)
    }

    /// Makes these blocks, and no others, fail on every endpoint.
    pub fn poison(&self, heights: impl IntoIterator<Item = u64>) {
        self.sabotage.lock().poisoned = heights.into_iter().collect();
    }
}

/// What is wrong with the chain as one endpoint shows it.
#[derive(Clone, Copy, Debug, Default)]
pub struct View {
    /// Its head is so many blocks late.
    pub behind: u64,
    /// It holds no block below this one.
    pub pruned: u64,
    /// It has the state of no block below this one.
    pub stateless: u64,
    /// It has neither `eth_getBlockReceipts` nor traces.
    pub is_old: bool,
    pub has_no_finality: bool,
    /// It serves another chain, whole and consistent, from block 3 on.
    pub is_forged: bool,
    /// Its traces double what contracts pay, which no root can show.
    pub inflates_traces: bool,
}

impl View {
    /// Reads a URL's path, such as `/behind=3/old=1`.
    pub fn parse(path: &str) -> Self {
        let is_set = |name| setting(path, name) > 0.0;
        Self {
            behind: setting(path, "behind") as u64,
            pruned: setting(path, "pruned") as u64,
            stateless: setting(path, "stateless") as u64,
            is_old: is_set("old"),
            has_no_finality: is_set("untagged"),
            is_forged: is_set("forged"),
            inflates_traces: is_set("inflated"),
        }
    }

    /// Answers one call. It knows more than the demo's node: balances, and what other tools ask in the benchmarks.
    pub fn answer(&self, node: &Node, query: &Query, tamper: Tamper) -> Answer {
        match query.method {
            "eth_getBlockByHash" => self.answer(node, &Query { method: "eth_getBlockByNumber", ..*query }, tamper),
            "eth_getBalance" | "eth_getProof" | "eth_call" => self.balance(node, query),
            "eth_getLogs" => Ok(logs(node, &query.params[0])),
            "eth_getBlockReceipts" | "debug_traceBlockByHash" if self.is_old => Err(UNKNOWN_METHOD),
            "debug_traceBlockByHash" if self.inflates_traces => {
                let (head, block) = self.find(node, query)?;
                query.answer(Ok((head, block.map(inflated))), tamper)
            }
            _ => query.answer(self.find(node, query), tamper),
        }
    }

    fn balance(&self, node: &Node, Query { method, params, which }: &Query) -> Answer {
        let height = params
            .as_array()
            .and_then(|params| height_in(params.last()?))
            .filter(|height| *height as u64 >= self.stateless);
        let state = node.state(height.ok_or((-32000, "missing trie node"))?).ok_or((-32000, "header not found"))?;
        let called = params[0]["data"].as_str().and_then(|data| data.get(data.len().checked_sub(40)?..));
        let address = called.unwrap_or(which).parse().map_err(|_| (-32602, "invalid address"))?;
        match *method {
            "eth_getBalance" => Ok(format!(r#""{:#x}""#, state.balance(address, "native"))),
            "eth_call" => {
                Ok(format!(r#""0x{:064x}""#, state.balance(address, params[0]["to"].as_str().unwrap_or_default())))
            }
            _ if node.sabotage.lock().proved > 0 => Ok(state.proof(address).to_string()),
            _ => Err(UNKNOWN_METHOD),
        }
    }

    fn find(&self, node: &Node, query: &Query) -> Found {
        if self.has_no_finality && query.which == "finalized" {
            return Err((-32602, "invalid block tag"));
        }
        let (honest, mut sabotage) = (node.chain.lock(), node.sabotage.lock());
        let Sabotage { forged, poisoned, .. } = &mut *sabotage;
        if self.is_forged {
            forged.mine(honest.head().saturating_sub(forged.head()));
        }
        let (shown, other) = if self.is_forged { (&*forged, &*honest) } else { (&*honest, &*forged) };
        let head = shown.head().saturating_sub(self.behind);
        // To each chain the other's blocks are orphans, which a node gives when it is asked by hash.
        let orphan = || other.by_hash.get(&query.which.parse::<B256>().ok()?).cloned();
        match query.block(shown, head).or_else(|| orphan().filter(|block| block.number <= head)) {
            Some(block) if block.number < self.pruned => Err((4444, "pruned history unavailable")),
            Some(block) if query.which.starts_with("0x") && poisoned.contains(&block.number) => {
                Err((-32000, "internal error"))
            }
            block => Ok((head, block)),
        }
    }
}

fn inflated(mut block: Arc<Block>) -> Arc<Block> {
    let calls = Arc::make_mut(&mut block).transactions.iter_mut().flat_map(|tx| &mut tx.calls);
    calls.for_each(|call| call.value *= U256::from(2));
    block
}

fn height_in(quantity: &Value) -> Option<usize> {
    usize::from_str_radix(quantity.as_str()?.trim_start_matches("0x"), 16).ok()
}

/// Every log of the filter's range, whatever else it asks for.
fn logs(node: &Node, filter: &Value) -> String {
    let height = |name: &str| height_in(&filter[name]);
    let range = height("fromBlock").unwrap_or(0)..=height("toBlock").unwrap_or(0);
    let blocks = node.chain.lock().blocks.get(range).unwrap_or_default().to_vec();
    let transactions = blocks.iter().flat_map(|block| (0..block.transactions.len()).map(move |index| (block, index)));
    let logs =
        transactions.flat_map(|(block, i)| (0..block.transactions[i].logs.len()).map(move |log| (block, i, log)));
    json::array(logs, |out, (block, index, position)| json::write_log(out, block, index, position))
}
