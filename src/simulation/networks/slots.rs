//! A chain on which many heights have no block, and whose nodes say the same of a block that they have lost.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};

use super::flaky::{Answer, Call, Flaky, NO_SUCH_METHOD, POISONED, Serves};
use super::{Endpoint, FINALITY, Network, Truth, native, wallet_positions};
use crate::chain::Options;
use crate::demo::Faults;
use crate::model::{BlockHash, Hashes, Height};

const OURS: u8 = 16;

#[derive(Clone, Serialize)]
struct Payment {
    tx_hash: String,
    from: String,
    to: String,
    amount: u64,
}

#[derive(Clone, Default, Serialize)]
struct Block {
    hash: String,
    parent: String,
    parent_height: Option<Height>,
    payments: Vec<Payment>,
    bytes: usize,
}

struct State {
    blocks: BTreeMap<Height, Block>,
    poisoned: Vec<Height>,
    /// Of each block that is mined from now on.
    block_bytes: usize,
    rng: Rng,
}

pub struct Slots(Mutex<State>);

/// Each of ours has a stranger's that differs only in case.
fn address(number: u8, is_ours: bool) -> String {
    format!("@{}{number}", if is_ours { "Owner" } else { "owner" })
}

fn wallet_addresses() -> Vec<String> {
    wallet_positions().map(|position| format!("@shop{position}")).collect()
}

impl State {
    /// The latest block at or below a height.
    fn latest(&self, height: Height) -> (Height, &Block) {
        self.blocks.range(..=height).next_back().map(|(height, block)| (*height, block)).unwrap()
    }

    fn head(&self) -> Height {
        self.latest(Height::MAX).0
    }

    fn finalized(&self, head: Height) -> Height {
        self.latest(head.saturating_sub(FINALITY)).0
    }

    /// Hashes differ only in case.
    fn random_hash(&mut self) -> String {
        (0..48).map(|_| if self.rng.bool() { 'h' } else { 'H' }).collect()
    }

    fn random_payment(&mut self) -> Payment {
        let from = address(self.rng.u8(..4), self.rng.u8(..3) == 0);
        let to = address(self.rng.u8(..OURS), self.rng.u8(..4) > 0);
        let [from, to] = [(from, 10), (to, 3)].map(|(usual, rarity)| match self.rng.u8(..rarity) {
            0 => self.rng.choice(wallet_addresses()).unwrap(),
            _ => usual,
        });
        Payment { tx_hash: format!("Tx{}", self.random_hash()), from, to, amount: self.rng.u64(1..1 << 40) }
    }

    /// Mines the next block above a height. A few gaps are longer than a span.
    fn add(&mut self, above: Height, waiting: Option<Payment>) {
        let gap = match self.rng.u8(..40) {
            0 => self.rng.u64(5..25),
            1..12 => self.rng.u64(1..3),
            _ => 0,
        };
        let payments = waiting.into_iter().chain([self.random_payment()]).collect();
        let bytes = self.block_bytes;
        let (hash, (parent_height, parent)) = (self.random_hash(), self.latest(above));
        let block = Block { hash, parent: parent.hash.clone(), parent_height: Some(parent_height), payments, bytes };
        self.blocks.insert(above + 1 + gap, block);
    }
}

impl Slots {
    pub fn new(height: Height, rng: Rng) -> Self {
        let genesis = Block { hash: "genesis".to_owned(), ..Block::default() };
        let slots =
            Self(Mutex::new(State { blocks: [(0, genesis)].into(), poisoned: Vec::new(), block_bytes: 1000, rng }));
        while slots.finalized() < height {
            slots.mine(1);
        }
        slots
    }

    /// The blocks that are mined from now on take this much memory.
    pub fn set_block_bytes(&self, bytes: usize) {
        self.0.lock().block_bytes = bytes;
    }
}

impl Serves for Slots {
    fn answer(&self, call: &Call) -> Answer {
        let mut state = self.0.lock();
        let (head, head_hash) = {
            let (head, block) = state.latest(state.head().saturating_sub(call.behind));
            (head, block.hash.clone())
        };
        let height = match call.method {
            "sparse_id" => return Ok(json!("slots")),
            "sparse_heads" => {
                return Ok(json!({ "head": head, "head_hash": head_hash, "finalized": state.finalized(head) }));
            }
            "sparse_header" | "sparse_block" => call.argument.as_u64().unwrap(),
            _ => return NO_SUCH_METHOD,
        };
        if height > head {
            return Err((-32000, "block not available"));
        }
        let Some(mut block) = state.blocks.get(&height).filter(|_| !call.is_lost).cloned() else {
            return Ok(Value::Null);
        };
        if state.poisoned.contains(&height) {
            return POISONED;
        }
        let is_lie = call.is_lie && call.method == "sparse_block";
        if is_lie {
            block.hash = state.random_hash();
        }
        if is_lie || call.is_dishonest {
            block.payments.iter_mut().for_each(|paid| paid.amount *= 2);
        }
        Ok(json!(block))
    }
}

impl Network for Slots {
    fn options(&self) -> Options {
        Options::default()
    }

    fn addresses(&self) -> Vec<String> {
        (0..OURS).map(|number| address(number, true)).collect()
    }

    fn wallet(&self) -> Option<(String, Vec<String>)> {
        Some(("raw(@shop)".to_owned(), wallet_addresses()))
    }

    fn endpoint(self: Arc<Self>, faults: Faults, seed: u64) -> Arc<dyn Endpoint> {
        Arc::new(Flaky::new(self, faults, seed))
    }

    fn mine(&self, blocks: u64) {
        let mut state = self.0.lock();
        for _ in 0..blocks {
            let head = state.head();
            state.add(head, None);
        }
    }

    fn reorg(&self, depth: u64) {
        let mut state = self.0.lock();
        let old_head = state.head();
        let orphans = state.blocks.split_off(&(old_head + 1 - depth));
        let mut waiting: Vec<_> = orphans.into_values().flat_map(|block| block.payments).collect();
        while state.head() < old_head {
            let above = state.head().max(old_head - depth);
            state.add(above, waiting.pop());
        }
    }

    fn poison(&self, heights: &[Height]) {
        self.0.lock().poisoned = heights.to_vec();
    }

    fn hashes(&self) -> Hashes {
        let state = self.0.lock();
        (0..=state.head()).map(|height| (height, BlockHash::new(&*state.latest(height).1.hash))).collect()
    }

    fn head(&self) -> Height {
        self.0.lock().head()
    }

    fn finalized(&self) -> Height {
        let state = self.0.lock();
        state.finalized(state.head())
    }

    fn truth(&self) -> Vec<Truth> {
        let mut truth = Vec::new();
        for (height, block) in &self.0.lock().blocks {
            let payment =
                |paid: &Payment| native(*height, &paid.tx_hash, Some(&paid.from), Some(&paid.to), paid.amount);
            truth.extend(block.payments.iter().map(payment).map(Truth::from));
        }
        truth
    }
}
