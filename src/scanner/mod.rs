//! Reads runs of heights: all at once, each block verified by itself, then linked from an agreed block downwards.
//!
//! A job keeps a window of runs in flight and starts another whenever one ends, so no block waits for a slow neighbour
//! outside its own run. Dropping a read cancels its calls.

mod belief;
mod cadence;
mod dates;
mod fetch;
mod follow;
mod heads;
mod link;
mod quorum;
mod run;
mod vote;
mod window;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

pub use self::dates::RangeEnd;
pub use self::heads::{Heads, QuorumHead};
pub use self::run::{Reading, Run};
pub use self::vote::Ballot;
use self::window::Window;
use crate::chain::Proof;
use crate::extract::{Block, Extraction, Slot};
use crate::model::{BlockHash, Height};
use crate::pool::{Fault, Needs, Route, Urgency};

/// The memory for blocks of the tip, which need not be fetched again when they become final.
const RECENT_BYTES: usize = 32 << 20;
/// Large blocks get room for so many, but no more than these bytes. With too few, each is gone just before it is wanted.
const LEAST_RECENT_BLOCKS: usize = 64;
const MOST_RECENT_BYTES: usize = 128 << 20;
const RUNS_IN_WINDOW: u64 = 6;
const LONGEST_RUN: u64 = 128;
/// Each run costs one more call and a commit.
const SHORTEST_RUN_OF_SMALL_BLOCKS: u64 = 16;

/// Reads one chain for one job.
pub struct Scanner {
    pub heads: Arc<Heads>,
    extraction: Arc<Extraction>,
    window: Window,
    recent: Mutex<BTreeMap<Height, Arc<Block>>>,
    missing: tokio::sync::Mutex<Option<fetch::Missing>>,
}

impl Scanner {
    /// It makes no call until it is asked to read.
    pub fn new(heads: Arc<Heads>, extraction: Extraction) -> Self {
        let window = Window::new(heads.chain.params().typical_block_bytes);
        let (recent, missing) = Default::default();
        Self { heads, extraction: Arc::new(extraction), window, recent, missing }
    }

    /// How many blocks to keep in flight: enough to keep the endpoints busy while some wait to be committed.
    pub fn window(&self) -> u64 {
        let to_keep_busy = (u64::from(self.heads.pool.concurrency()) * 4).max(3 * SHORTEST_RUN_OF_SMALL_BLOCKS);
        to_keep_busy.min(self.window.blocks())
    }

    /// How many more blocks of the backlog to start on, with so many in flight and the memory that runs have reserved.
    pub fn room(&self, in_flight: u64) -> u64 {
        self.window().saturating_sub(in_flight).min(self.window.free_blocks())
    }

    /// How many heights to read as one run. It is never 0.
    pub fn run_length(&self) -> u64 {
        let shortest = (self.window.blocks() / RUNS_IN_WINDOW).clamp(1, SHORTEST_RUN_OF_SMALL_BLOCKS);
        (self.window() / RUNS_IN_WINDOW).clamp(shortest, LONGEST_RUN)
    }

    /// The hash at a height on the chain that leads to `head`.
    pub async fn hash_at(&self, height: Height, head: Height) -> Result<BlockHash, Fault> {
        Ok(self.vote(height, Route::new(Needs::Head(head), Urgency::Tip), vote::Voters::Enough).await?.hash)
    }

    fn keep(&self, slots: &[Slot]) {
        let mut recent = self.recent.lock();
        for slot in slots {
            // The others are read again when they are final, and more may be known of them.
            if let Slot::Block(block) = slot
                && block.proof == Proof::Whole
            {
                recent.insert(block.header.height, block.clone());
            }
        }
        let block_bytes = self.window.block_bytes().max(4096);
        let most = (LEAST_RECENT_BLOCKS * block_bytes).clamp(RECENT_BYTES, MOST_RECENT_BYTES) / block_bytes;
        while recent.len() > most {
            recent.pop_first();
        }
    }
}
