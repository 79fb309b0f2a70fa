//! The chain as an endpoint shows it that is late, pruned, old or dishonest.

use std::collections::BTreeSet;
use std::sync::Arc;

use alloy_primitives::{B256, U256};
use fastrand::Rng;
use serde_json::Value;

use crate::demo::chain::{Block, Chain};
use crate::demo::json;
use crate::demo::mishaps::setting;
use crate::demo::node::{Answer, Found, Node, Query, Tamper, UNKNOWN_METHOD};

/// The blocks that the forged chain shares with the true one.
const SHARED_BLOCKS: usize = 3;

/// What a node holds only to mislead.
pub struct Sabotage {
    forged: Chain,
    poisoned: BTreeSet<u64>,
}

impl Sabotage {
    /// No block is poisoned. The forged chain grows only when it is asked for.
    pub fn new(chain: &Chain) -> Self {
        let blocks: Vec<_> = chain.blocks.iter().take(SHARED_BLOCKS).cloned().collect();
        let by_hash = blocks.iter().map(|block| (block.hash, block.clone())).collect();
        let forged = Chain { blocks, by_hash, shape: chain.shape, rng: Rng::with_seed(!chain.shape.seed) };
        Self { forged, poisoned: BTreeSet::new() }
    }
}

impl Node {
    /// The height of the last block.
    pub fn head(&self) -> u64 {
        self.chain.lock().head()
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
            is_old: is_set("old"),
            has_no_finality: is_set("untagged"),
            is_forged: is_set("forged"),
            inflates_traces: is_set("inflated"),
        }
    }

    /// Answers one call. It knows two more than the demo's node, for other tools that the benchmarks run.
    pub fn answer(&self, node: &Node, query: &Query, tamper: Tamper) -> Answer {
        match query.method {
            "eth_getBlockByHash" => self.answer(node, &Query { method: "eth_getBlockByNumber", ..*query }, tamper),
            "eth_getLogs" => Ok(logs(node, &query.params[0])),
            "eth_getBlockReceipts" | "debug_traceBlockByHash" if self.is_old => Err(UNKNOWN_METHOD),
            "debug_traceBlockByHash" if self.inflates_traces => {
                let (head, block) = self.find(node, query)?;
                query.answer(Ok((head, block.map(inflated))), tamper)
            }
            _ => query.answer(self.find(node, query), tamper),
        }
    }

    fn find(&self, node: &Node, query: &Query) -> Found {
        if self.has_no_finality && query.which == "finalized" {
            return Err((-32602, "invalid block tag"));
        }
        let (honest, mut sabotage) = (node.chain.lock(), node.sabotage.lock());
        let Sabotage { forged, poisoned } = &mut *sabotage;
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

/// Every log of the filter's range, whatever else it asks for.
fn logs(node: &Node, filter: &Value) -> String {
    let height = |name: &str| usize::from_str_radix(filter[name].as_str()?.trim_start_matches("0x"), 16).ok();
    let range = height("fromBlock").unwrap_or(0)..=height("toBlock").unwrap_or(0);
    let blocks = node.chain.lock().blocks.get(range).unwrap_or_default().to_vec();
    let transactions = blocks.iter().flat_map(|block| (0..block.transactions.len()).map(move |index| (block, index)));
    let logs =
        transactions.flat_map(|(block, i)| (0..block.transactions[i].logs.len()).map(move |log| (block, i, log)));
    json::array(logs, |out, (block, index, position)| json::write_log(out, block, index, position))
}
