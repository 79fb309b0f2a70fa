//! The blocks above the final height: read in order by one assignee, which undoes and redoes on a reorg.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::sink::Sink;
use crate::mention::Command;
use crate::model::{BlockHash, Height, Heights, describe};
use crate::pool::{Needs, Route, Urgency};
use crate::scanner::{QuorumHead, Reading, Run, Scanner};
use crate::store::{Assignment, FailedBlocks, Outcome, Store, Work};

const RETRY: Duration = Duration::from_millis(250);
const FAILED_BLOCK_RETRY: Duration = Duration::from_secs(2);
/// For a node that does not give its head's hash.
const RECHECK: Duration = Duration::from_secs(5);

pub struct Tip<'a> {
    pub chain: &'a str,
    pub store: &'a Store,
    pub scanner: &'a Scanner,
    pub sink: &'a Sink,
    pub failed: &'a Mutex<BTreeMap<Height, FailedBlocks>>,
}

/// The hashes that the tip has committed.
type Known = BTreeMap<Height, BlockHash>;

enum Step {
    Moved,
    /// Nothing to do until the chain moves.
    Idle,
    Failed,
    Fenced,
}

impl Tip<'_> {
    /// Returns when the post has passed to another, or the chain has halted.
    pub async fn follow(&self, post: Assignment) -> Result<()> {
        let (first, mut known) = self.store.tip(self.chain).await?;
        self.failed.lock().clear();
        let progress = &self.scanner.heads.progress;
        let advance = async {
            let mut is_from_store = true;
            loop {
                let now = progress.wait_for(Clone::clone).await;
                let start = now.finalized.map_or(0, |finalized| finalized + 1).max(first);
                known = known.split_off(&start);
                // What failed above the head was never there, and would keep the tip waiting for the blocks after it.
                let top = known.last_key_value().map_or(0, |(height, _)| *height).max(now.head);
                self.failed.lock().retain(|height, _| (start..=top).contains(height));
                if std::mem::take(&mut is_from_store) {
                    self.adopt_gaps(&known, start);
                }
                // Calls for a head that no endpoint has any more would wait for ever.
                let head_drops = progress.until(|next| next.as_ref().is_none_or(|next| next.head < now.head));
                let step = tokio::select! {
                    biased;
                    step = self.step(&post, &mut known, start, &now) => step?,
                    () = head_drops => {
                        // Its commit may have gone through.
                        (known, is_from_store) = (self.settled_hashes(&post).await?, true);
                        Step::Moved
                    }
                };
                match step {
                    Step::Moved => {}
                    Step::Idle => drop(timeout(RECHECK, progress.until(|next| next.as_ref() != Some(&now))).await),
                    Step::Failed => sleep(RETRY).await,
                    Step::Fenced => return Ok(()),
                }
            }
        };
        tokio::select! {
            biased;
            ended = advance => ended,
            failed = self.retry_failed(&post) => failed,
        }
    }

    /// The store does not record the tip's failures, so those of an earlier assignee show only as gaps.
    fn adopt_gaps(&self, known: &Known, start: Height) {
        let top = known.last_key_value().map_or(start, |(height, _)| *height);
        for block in (start..top).filter(|height| !known.contains_key(height)) {
            let error = "an earlier reading of the tip left it out".to_owned();
            self.failed.lock().entry(block).or_insert(FailedBlocks { block, last_block: block, attempts: 1, error });
        }
    }

    /// What the store holds once all that has been put in the channel is through.
    async fn settled_hashes(&self, post: &Assignment) -> Result<Known> {
        self.commit(post, Run::default(), None).await;
        Ok(self.store.tip(self.chain).await?.1)
    }

    async fn commit(&self, post: &Assignment, run: Run, undo_from: Option<Height>) -> Outcome {
        self.sink
            .deliver(Arc::new(Work { assignment: post.clone(), blocks: run.blocks, failures: Vec::new(), undo_from }))
            .await
    }

    fn run_from(&self, first: Height, head: Height) -> Heights {
        first..=head.min(first + self.scanner.window() - 1)
    }

    async fn step(&self, post: &Assignment, known: &mut Known, start: Height, now: &QuorumHead) -> Result<Step> {
        if now.head < start {
            return self.check_final_head(now).await;
        }
        let highest_failed = self.failed.lock().last_key_value().map(|(height, _)| *height);
        let next = known.last_key_value().map(|(height, _)| *height).max(highest_failed).map_or(start, |top| top + 1);
        // A lower head is lag. Only another hash at a known height is a reorg.
        if next > now.head && known.get(&now.head).is_some_and(|hash| now.head_hashes.contains(hash)) {
            return Ok(Step::Idle);
        }
        let mut run = Run::default();
        if next <= now.head {
            run = self.scanner.read(self.run_from(next, now.head), Reading::Tip).await;
        }
        let lowest = run.blocks.first().map(|block| &block.header);
        let parent = lowest.and_then(|header| Some((known.get(&header.height.checked_sub(1)?)?, &header.parent)));
        let mut fork = None;
        if parent.is_none_or(|(known, named)| known != named) {
            let Some(found) = self.fork_point(known, start, now.head).await else { return Ok(Step::Failed) };
            fork = found;
            match fork {
                Some(fork) => run = self.scanner.read(self.run_from(fork, now.head), Reading::Tip).await,
                None if next > now.head => return Ok(Step::Idle),
                None => {}
            }
        }
        if !self.descends(&run, known).await {
            return Ok(Step::Failed);
        }
        let (blocks, failures) = (run.blocks.clone(), run.failures.clone());
        match self.commit(post, run, fork).await {
            Outcome::Committed => {}
            Outcome::Fenced => return Ok(Step::Fenced),
            Outcome::TooEarly | Outcome::Unreadable(_) => return Ok(Step::Failed),
            Outcome::Conflict { height, held } => return self.investigate(height, &held).await.map(|_| Step::Failed),
        }
        if let Some(fork) = fork {
            let orphans = known.split_off(&fork).len();
            self.failed.lock().retain(|height, _| *height < fork);
            tracing::info!("reorg: {orphans} blocks from {fork} on have left the chain");
        }
        known.extend(blocks.iter().map(|block| (block.header.height, block.header.hash.clone())));
        for failure in failures {
            tracing::warn!("{} failed and will be retried: {}", describe(&failure.heights), failure.error);
            let failed = |block| FailedBlocks { block, last_block: block, attempts: 1, error: failure.error.clone() };
            self.failed.lock().extend(failure.heights.clone().map(|height| (height, failed(height))));
        }
        Ok(Step::Moved)
    }

    /// Whether each block stands on the nearest one below it, as it may not if a reorg came during the reading.
    /// The search for a fork stops at the first hash that still holds, and would leave the orphans under it.
    async fn descends(&self, run: &Run, known: &Known) -> bool {
        let mut below = run.blocks.first().and_then(|lowest| known.range(..lowest.header.height).next_back());
        for header in run.blocks.iter().map(|block| &block.header) {
            let stands = match below.replace((&header.height, &header.hash)) {
                Some((height, hash)) if height + 1 == header.height => *hash == header.parent,
                Some((height, hash)) => self.scanner.hash_below(*height, header.height).await.is_ok_and(|h| h == *hash),
                None => true,
            };
            if !stands {
                return false;
            }
        }
        true
    }

    /// The height from which the known blocks have left the chain, if any have. `None` if the endpoints cannot tell.
    async fn fork_point(&self, known: &Known, start: Height, head: Height) -> Option<Option<Height>> {
        let mut has_forked = false;
        for (height, hash) in known.range(..=head).rev() {
            if self.scanner.hash_below(*height, head).await.ok()? == *hash {
                return Some(has_forked.then_some(height + 1));
            }
            has_forked = true;
        }
        Some(has_forked.then_some(start))
    }

    /// Where the head is itself final, a reorg that keeps the height shows in no new block.
    async fn check_final_head(&self, now: &QuorumHead) -> Result<Step> {
        let held = self.store.final_hashes(self.chain, now.head..=now.head).await?.remove(&now.head);
        if let Some(held) = held.filter(|held| !now.head_hashes.is_empty() && !now.head_hashes.contains(held)) {
            self.investigate(now.head, &held).await?;
        }
        Ok(Step::Idle)
    }

    async fn retry_failed(&self, post: &Assignment) -> Result<()> {
        loop {
            sleep(FAILED_BLOCK_RETRY).await;
            let heights: Vec<_> = self.failed.lock().keys().copied().collect();
            for height in heights {
                let reading = timeout(RECHECK * 6, self.scanner.read(height..=height, Reading::Tip)).await;
                let Ok(mut run) = reading else { continue };
                if let Some(failure) = run.failures.pop() {
                    self.failed.lock().entry(height).and_modify(|failed| {
                        (failed.attempts, failed.error) = (failed.attempts + 1, failure.error);
                    });
                    continue;
                }
                let known = self.store.tip(self.chain).await?.1;
                let stands = timeout(RECHECK, self.descends(&run, &known)).await == Ok(true);
                // After a reorg the height is read again in its turn.
                let is_wanted = self.failed.lock().contains_key(&height);
                if stands && is_wanted && self.commit(post, run, None).await == Outcome::Committed {
                    self.failed.lock().remove(&height);
                }
            }
        }
    }

    /// Finds out who is wrong when a block does not fit a hash that is held as final, and says what was found.
    pub async fn investigate(&self, height: Height, held: &BlockHash) -> Result<String> {
        let ballots = self.scanner.ballots(height, Route::new(Needs::Final(height), Urgency::Tip)).await;
        let (agreeing, others): (Vec<_>, Vec<_>) = ballots.iter().partition(|(_, hash)| hash == held);
        if others.len() <= agreeing.len() || others.len() < self.scanner.heads.quorum {
            self.scanner.set_aside_dissenters(height, held, &ballots);
            return Ok(format!("an endpoint's chain does not pass through block {height} as it is held"));
        }
        let common = self.last_common_block(height).await?;
        let rewind = Command::Rewind { chain: None, to: common };
        let way_out = match common {
            Some(common) => format!("the last common block is {common}. If the nodes are right, run {rewind}"),
            None => format!("if the nodes are right, find the last common block N and run {rewind}"),
        };
        let reason = format!(
            "block {height} is held as final with the hash {held}, but the chain now has {}; {way_out}",
            others[0].1
        );
        self.store.halt(self.chain, reason.clone()).await?;
        Ok(reason)
    }

    async fn last_common_block(&self, conflict: Height) -> Result<Option<Height>> {
        let held: Vec<_> = self.store.final_hashes(self.chain, 0..=conflict).await?.into_iter().collect();
        let (mut common, mut differing) = (0, held.len());
        while common < differing {
            let middle = common.midpoint(differing);
            let (height, hash) = &held[middle];
            match self.scanner.hash_below(*height, conflict).await {
                Ok(now) if now == *hash => common = middle + 1,
                Ok(_) => differing = middle,
                Err(_) => return Ok(None),
            }
        }
        Ok(common.checked_sub(1).map(|index| held[index].0))
    }
}
