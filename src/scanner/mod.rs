//! Reads runs of blocks: all at once, each verified by itself, then linked from an agreed hash downwards.
//!
//! A job keeps a window of runs in flight and starts another whenever one ends, so no block waits for a slow neighbour
//! outside its own run. Dropping a read cancels its calls.

mod belief;
mod cadence;
mod fetch;
mod follow;
mod heads;
mod quorum;
mod vote;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::{OptionFuture, join, join_all};
use parking_lot::Mutex;

pub use self::heads::{Heads, QuorumHead};
use crate::chain::Proof;
use crate::extract::{Block, Extraction};
use crate::model::{BlockHash, Failure, Height, Heights};
use crate::pool::{EndpointId, Fault, FaultKind, Needs, Route, Urgency};

/// The memory for blocks in flight, as they are once decoded. Their replies take about three times as much.
const WINDOW_BYTES: usize = 16 << 20;
/// The memory for blocks of the tip, which need not be fetched again when they become final.
const RECENT_BYTES: usize = 32 << 20;
const RUNS_IN_WINDOW: u64 = 6;
const LONGEST_RUN: u64 = 128;
/// Each run costs one more call and a commit.
const SHORTEST_RUN_OF_SMALL_BLOCKS: u64 = 16;

#[derive(Default)]
pub struct Run {
    /// In order. Consecutive ones are linked.
    pub blocks: Vec<Arc<Block>>,
    pub failures: Vec<Failure>,
}

#[derive(Clone, Copy)]
pub enum Reading {
    Final(Urgency),
    Tip,
}

pub struct Scanner {
    pub heads: Arc<Heads>,
    extraction: Arc<Extraction>,
    /// A running mean.
    block_bytes: AtomicUsize,
    recent: Mutex<BTreeMap<Height, Arc<Block>>>,
    missing: tokio::sync::Mutex<fetch::Missing>,
}

impl Scanner {
    pub fn new(heads: Arc<Heads>, extraction: Extraction) -> Self {
        let (block_bytes, recent, missing) = Default::default();
        Self { heads, extraction: Arc::new(extraction), block_bytes, recent, missing }
    }

    fn note_size(&self, bytes: usize) {
        let mean = self.block_bytes.load(Ordering::Relaxed);
        // It rises quickly and falls slowly, since too large a window costs memory.
        let mean = if mean == 0 {
            bytes
        } else if bytes > mean {
            (3 * mean + bytes) / 4
        } else {
            (15 * mean + bytes) / 16
        };
        self.block_bytes.store(mean, Ordering::Relaxed);
    }

    fn affordable_blocks(&self) -> u64 {
        match self.block_bytes.load(Ordering::Relaxed) {
            0 => 16,
            bytes => (WINDOW_BYTES / bytes).max(8) as u64,
        }
    }

    /// How many blocks to keep in flight: enough to keep the endpoints busy while some wait to be committed.
    pub fn window(&self) -> u64 {
        (u64::from(self.heads.pool.concurrency()) * 4)
            .max(3 * SHORTEST_RUN_OF_SMALL_BLOCKS)
            .min(self.affordable_blocks())
    }

    pub fn run_length(&self) -> u64 {
        let shortest = SHORTEST_RUN_OF_SMALL_BLOCKS.min(self.affordable_blocks() / RUNS_IN_WINDOW);
        (self.window() / RUNS_IN_WINDOW).clamp(shortest, LONGEST_RUN)
    }

    pub async fn read(&self, heights: Heights, reading: Reading) -> Run {
        let top = *heights.end();
        let route = |height| match reading {
            Reading::Final(urgency) => Route::new(Needs::Final(height), urgency),
            // An endpoint that lags may still be on the fork that the others have left.
            Reading::Tip => Route::new(Needs::Head(top), Urgency::Tip),
        };
        let is_final = matches!(reading, Reading::Final(_));
        let needs_vote = is_final || self.heads.quorum > 1;
        let block = async |height| match is_final.then(|| self.recent.lock().remove(&height)).flatten() {
            Some(block) => Ok((block, None)),
            None => self.fetch(height, route(height)).await.map(|copy| (Arc::new(copy.block), Some(copy.source))),
        };
        let anchor = OptionFuture::from(needs_vote.then(|| self.anchor(top, route(top))));
        let (fetched, anchor) = join(join_all(heights.clone().map(block)), anchor).await;

        let (mut run, mut expected) = (Run::default(), anchor.and_then(Result::ok));
        // The blocks from the last failure down, which stand or fall together.
        let mut linked: Vec<Arc<Block>> = Vec::new();
        for (height, fetched) in heights.rev().zip(fetched.into_iter().rev()) {
            let outcome = match fetched {
                Ok((block, source)) => {
                    let link = Link { height, route: route(height), source, needs_vote };
                    self.link(link, block, expected.take(), &mut linked, &mut run.failures).await
                }
                Err(failure) => Err(failure),
            };
            match outcome {
                Ok(block) => {
                    expected = Some(block.header.parent.clone());
                    linked.push(block);
                }
                Err(failure) => {
                    expected = None;
                    run.blocks.append(&mut linked);
                    run.fail(height, failure);
                }
            }
        }
        run.blocks.append(&mut linked);
        run.blocks.reverse();
        if !is_final {
            self.keep(&run.blocks);
        }
        run
    }

    /// Returns the block that has the expected hash. If that hash is outvoted, the blocks `above` it fail.
    async fn link(
        &self,
        Link { height, route, mut source, needs_vote }: Link,
        mut block: Arc<Block>,
        expected: Option<BlockHash>,
        above: &mut Vec<Arc<Block>>,
        failures: &mut Vec<Failure>,
    ) -> Result<Arc<Block>, Failure> {
        let failed = |fault: Fault| Failure::new(height..=height, fault);
        let vote = |ask_all| self.persist(route.needs, move || self.vote(height, route, ask_all));
        let expected = match expected {
            Some(hash) => hash,
            None if needs_vote => vote(false).await.map_err(failed)?,
            None => return Ok(block),
        };
        if source.is_none() && block.header.hash != expected {
            let copy = self.fetch(height, route).await?;
            (block, source) = (Arc::new(copy.block), Some(copy.source));
        }
        if block.header.hash == expected {
            return Ok(block);
        }
        let agreed = vote(true).await;
        if agreed.as_ref().ok() != Some(&expected)
            && let (Some(highest), Some(lowest)) = (above.first(), above.last())
        {
            let heights = lowest.header.height..=highest.header.height;
            failures
                .push(Failure::new(heights, format!("they do not link to block {height} as the endpoints have it")));
            above.clear();
        }
        let agreed = agreed.map_err(failed)?;
        let mut others = self.heads.pool.covering(route.needs).into_iter();
        while block.header.hash != agreed {
            let error = format!("its hash is {}, but the chain above it links to {agreed}", block.header.hash);
            let fault = self.heads.pool.blame(source.unwrap_or_default(), FaultKind::False.because(error));
            let endpoint = others.next().ok_or_else(|| failed(fault))?;
            if let Ok(copy) = self.fetch(height, route.only(endpoint)).await {
                (block, source) = (Arc::new(copy.block), Some(copy.source));
            }
        }
        Ok(block)
    }

    fn keep(&self, blocks: &[Arc<Block>]) {
        let mut recent = self.recent.lock();
        // The others are read again when they are final, and more may be known of them.
        let proved = blocks.iter().filter(|block| block.proof == Proof::Whole);
        recent.extend(proved.map(|block| (block.header.height, block.clone())));
        let most = RECENT_BYTES / self.block_bytes.load(Ordering::Relaxed).max(4096);
        while recent.len() > most {
            recent.pop_first();
        }
    }

    /// The hash at a height on the chain that leads to `head`.
    pub async fn hash_below(&self, height: Height, head: Height) -> Result<BlockHash, Fault> {
        self.vote(height, Route::new(Needs::Head(head), Urgency::Tip), false).await
    }
}

struct Link {
    height: Height,
    route: Route,
    /// The block was read at the tip, and may simply have been orphaned since.
    source: Option<EndpointId>,
    needs_vote: bool,
}

impl Run {
    /// Adds the failure of one block, below those that are there. Missing history is one failure, however long.
    fn fail(&mut self, height: Height, mut failure: Failure) {
        // The range may reach over blocks of this run that were read after all.
        let is_inside = |other: Height| other > height && failure.heights.contains(&other);
        if self.blocks.last().is_some_and(|block| is_inside(block.header.height)) {
            failure.heights = height..=height;
        }
        failure.heights = height..=*failure.heights.end();
        match self.failures.last_mut() {
            Some(above) if *above.heights.start() == height + 1 && above.missing_history && failure.missing_history => {
                *above = Failure { heights: height..=*above.heights.end(), ..failure };
            }
            Some(above) if failure.heights.contains(above.heights.start()) => {
                failure.heights = height..=height;
                self.failures.push(failure);
            }
            _ => self.failures.push(failure),
        }
    }
}
