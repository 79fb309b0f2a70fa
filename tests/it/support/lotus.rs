//! A Filecoin node as its Ethereum calls show it. Its hashes are made up, since nobody could recompute real ones.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};

use super::{serve_json_rpc, text};

/// An error's code and message.
type Refusal = (i64, &'static str);

const NULL_ROUND: Refusal = (12, "requested epoch was a null round");
const FUTURE_EPOCH: Refusal = (1, "requested a future epoch (beyond 'latest')");

/// A chain whose head is final, and in which each block pays [`Lotus::PAYEE`] as much as its height.
#[derive(Clone)]
pub struct Lotus {
    chain_id: u64,
    null_rounds: BTreeSet<u64>,
    head: Arc<AtomicU64>,
    /// A block that it passes off as a null round when it is asked by height.
    denied: Option<u64>,
}

fn block_hash(height: u64) -> String {
    format!("0xb{height:063x}")
}

fn tx_hash(height: u64) -> String {
    format!("0xa{height:063x}")
}

/// The height in a quantity, or in one of the hashes above.
fn height_in(hex: &str) -> u64 {
    let digits = hex.trim_start_matches("0x");
    u64::from_str_radix(&digits[digits.len().saturating_sub(16)..], 16).unwrap()
}

impl Lotus {
    pub const PAYEE: &str = "0x00000000000000000000000000000000000000aa";

    /// Neither 0 nor the head may be a null round.
    pub fn new(chain_id: u64, head: u64, null_rounds: impl IntoIterator<Item = u64>) -> Self {
        Self { chain_id, null_rounds: null_rounds.into_iter().collect(), head: Arc::new(head.into()), denied: None }
    }

    /// Another node of the same chain, which calls this block a null round although its child names it.
    pub fn denying(&self, height: u64) -> Self {
        Self { denied: Some(height), ..self.clone() }
    }

    pub fn advance_to(&self, head: u64) {
        self.head.store(head, SeqCst);
    }

    /// Those of these heights that have a block.
    pub fn blocks(&self, heights: impl Iterator<Item = u64>) -> Vec<u64> {
        heights.filter(|height| !self.null_rounds.contains(height)).collect()
    }

    /// Returns the URL of a new endpoint.
    pub fn serve(&self) -> String {
        let node = self.clone();
        serve_json_rpc(move |method, params| node.answer(method, text(&params[0])))
    }

    fn answer(&self, method: &str, which: &str) -> Result<Value, Refusal> {
        match method {
            "eth_chainId" => Ok(json!(format!("{:#x}", self.chain_id))),
            "eth_getBlockByNumber" | "eth_getBlockByHash" => Ok(self.block(self.resolve(which)?)),
            "eth_getBlockReceipts" => {
                Ok(json!([{ "transactionHash": tx_hash(self.resolve(which)?), "status": "0x1", "logs": [] }]))
            }
            _ => Err((-32601, "method not found")),
        }
    }

    /// The height of the block that a tag, a hash or a number stands for.
    fn resolve(&self, which: &str) -> Result<u64, Refusal> {
        let head = self.head.load(SeqCst);
        if !which.starts_with("0x") {
            return Ok(head);
        }
        match height_in(which) {
            height if which == block_hash(height) => Ok(height),
            height if height > head => Err(FUTURE_EPOCH),
            height if self.null_rounds.contains(&height) || self.denied == Some(height) => Err(NULL_ROUND),
            height => Ok(height),
        }
    }

    fn block(&self, height: u64) -> Value {
        let parent = (0..height).rfind(|below| !self.null_rounds.contains(below));
        let number = format!("{height:#x}");
        let payment = json!({
            "hash": tx_hash(height), "type": "0x2", "from": format!("0x{:040x}", 1), "to": Self::PAYEE, "value": number,
        });
        json!({
            "number": number, "hash": block_hash(height), "timestamp": format!("{:#x}", 30 * height),
            "parentHash": parent.map_or(format!("0x{:064x}", 0), block_hash), "transactions": [payment],
        })
    }
}
