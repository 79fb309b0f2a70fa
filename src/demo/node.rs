//! Answers calls from the demo chain.

use std::collections::BTreeSet;
use std::sync::Arc;

use alloy_primitives::B256;
use parking_lot::Mutex;
use serde_json::Value;

use super::chain::{Block, Chain, Shape};
use super::json;
use super::traffic::{CHAIN_ID, Payment, watched};
use crate::model::Heights;

/// Its code and message.
type RpcError = (i64, &'static str);
/// The endpoint's head, and the block that a call is about.
pub type Found = Result<(u64, Option<Arc<Block>>), RpcError>;
/// The result of one call, as JSON text.
pub type Answer = Result<String, RpcError>;
/// May change a block before it is written out.
pub type Tamper<'a> = &'a mut dyn FnMut(&mut Arc<Block>);

pub const UNKNOWN_METHOD: RpcError = (-32601, "the method does not exist/is not available");

/// One JSON-RPC call.
pub struct Query<'a> {
    pub method: &'a str,
    pub params: &'a Value,
    /// A tag, a block's number or hash, or a transaction's hash.
    pub which: &'a str,
}

impl<'a> Query<'a> {
    /// Reads any JSON: what is no call asks for an unknown method.
    pub fn of(call: &'a Value) -> Self {
        let (method, params) = (call["method"].as_str().unwrap_or_default(), &call["params"]);
        Self { method, params, which: params[0].as_str().unwrap_or("latest") }
    }

    /// The block that the call is about, on a node that has the chain up to `head`.
    pub fn block(&self, chain: &Chain, head: u64) -> Option<Arc<Block>> {
        let at = |height: u64| chain.blocks.get(height as usize);
        let block = match (self.which, self.which.parse::<B256>()) {
            ("latest", _) => at(head),
            ("finalized", _) => at(head.saturating_sub(chain.shape.finality)),
            (_, Ok(hash)) if self.method == "eth_getTransactionReceipt" => {
                chain.blocks.iter().find(|block| block.transactions.iter().any(|tx| tx.hash == hash))
            }
            (_, Ok(hash)) => chain.by_hash.get(&hash),
            (number, _) => u64::from_str_radix(number.trim_start_matches("0x"), 16).ok().and_then(at),
        };
        block.filter(|block| block.number <= head).cloned()
    }

    /// Answers from what was found. A call that needs no block does not fail with the search.
    pub fn answer(&self, found: Found, tamper: Tamper) -> Answer {
        let tampered = |mut block| {
            tamper(&mut block);
            block
        };
        let text = match self.method {
            "eth_chainId" => Some(format!(r#""{CHAIN_ID:#x}""#)),
            "eth_blockNumber" => Some(format!(r#""{:#x}""#, found?.0)),
            "eth_getBlockByNumber" => found?.1.map(tampered).map(|block| json::block(&block, self.params[1] == true)),
            "eth_getBlockReceipts" => found?.1.map(tampered).map(|block| json::receipts(&block)),
            "eth_getTransactionReceipt" => found?.1.map(tampered).and_then(|block| {
                let index = block.transactions.iter().position(|tx| tx.hash.to_string() == self.which)?;
                Some(json::receipt(&block, index))
            }),
            // No root covers a trace, so a lie in one could not be caught.
            "debug_traceBlockByHash" => found?.1.map(|block| json::traces(&block)),
            _ => return Err(UNKNOWN_METHOD),
        };
        Ok(text.unwrap_or_else(|| "null".to_owned()))
    }
}

/// The one chain that all endpoints serve. It changes only when it is told to.
pub struct Node {
    pub(super) chain: Mutex<Chain>,
    #[cfg(feature = "test-node")]
    pub(super) sabotage: Mutex<super::test_node::view::Sabotage>,
}

impl Node {
    /// The same shape always gives the same blocks.
    pub fn new(shape: Shape) -> Arc<Self> {
        let chain = Chain::new(shape);
        Arc::new(Self {
            #[cfg(feature = "test-node")]
            sabotage: Mutex::new(super::test_node::view::Sabotage::new(&chain)),
            chain: Mutex::new(chain),
        })
    }

    /// Adds so many blocks.
    pub fn mine(&self, count: u64) {
        self.chain.lock().mine(count);
    }

    /// Replaces so many blocks at the head, final or not.
    pub fn reorg(&self, depth: u64) {
        self.chain.lock().reorg(depth);
    }

    /// Every payment in these blocks, or only those that touch a watched address.
    pub fn truth(&self, heights: Heights, only_watched: bool) -> Vec<Payment> {
        let ours: BTreeSet<_> = watched().into_iter().map(|(address, _)| Some(address)).collect();
        let chain = self.chain.lock();
        let blocks = chain.blocks.iter().filter(|block| heights.contains(&block.number));
        let is_wanted = |paid: &Payment| !only_watched || ours.contains(&paid.from) || ours.contains(&paid.to);
        blocks.flat_map(|block| block.payments()).filter(is_wanted).collect()
    }

    /// Answers as a node that has the whole chain.
    pub(super) fn answer(&self, query: &Query, tamper: Tamper) -> Answer {
        let chain = self.chain.lock();
        let (head, block) = (chain.head(), query.block(&chain, chain.head()));
        drop(chain);
        query.answer(Ok((head, block)), tamper)
    }
}
