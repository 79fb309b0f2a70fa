//! The heights above the final one: read in order by one worker, which undoes and redoes on a reorg.
//!
//! This file makes the calls and the commits. `state` and `fork` decide.

mod fork;
mod state;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use self::fork::{CommonSearch, Fork, ForkSearch, Probe};
pub use self::state::TipState;
use self::state::{Descent, Next};
use super::sink::Sink;
use crate::backlog::commit::Conflict;
use crate::backlog::{Fence, Halt};
use crate::extract::Slot;
use crate::model::{Hashes, Height, Heights, JobId, Link, describe};
use crate::pool::{Fault, Needs, Route, Urgency};
use crate::scanner::{QuorumHead, Reading, Run, Scanner};
use crate::store::{Outcome, Store, StoredTip, Work, WorkOf};

const RETRY: Duration = Duration::from_millis(250);
const FAILED_BLOCK_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// For a node that does not give its head's hash.
const RECHECK: Duration = Duration::from_secs(5);

/// The parts of a scan that its tip works with.
pub struct Tip<'a> {
    pub job: &'a JobId,
    pub store: &'a Store,
    pub scanner: &'a Scanner,
    pub sink: &'a Sink,
    pub state: &'a Mutex<TipState>,
}

/// What came of one step.
enum Step {
    Moved,
    /// Nothing to do until the chain moves.
    Idle,
    Failed,
    Fenced,
}

fn links_of(run: &Run) -> Vec<Link> {
    run.slots.iter().map(Slot::link).collect()
}

impl Tip<'_> {
    /// Returns when the lease has passed to another, or the chain has halted.
    pub async fn follow(&self, fence: Fence) -> Result<()> {
        *self.state.lock() = TipState::default();
        tokio::select! {
            biased;
            ended = self.advance(fence) => ended,
            failed = self.retry_failed(fence) => failed,
        }
    }

    async fn advance(&self, fence: Fence) -> Result<()> {
        let StoredTip { first_unplanned, hashes: stored } = self.store.tip(self.job).await?;
        let (heads, mut to_adopt) = (&self.scanner.heads.quorum_head, Some(stored));
        loop {
            let now = heads.wait_for(Clone::clone).await;
            match to_adopt.take() {
                Some(stored) => self.state.lock().adopt(stored, first_unplanned, &now),
                None => self.state.lock().move_to(first_unplanned, &now),
            }
            // Calls for a head that no endpoint has any more would wait for ever.
            let head_drops = heads.until(|next| next.as_ref().is_none_or(|next| next.head < now.head));
            let step = tokio::select! {
                biased;
                step = self.step(fence, &now) => step?,
                () = head_drops => {
                    // Its commit may have gone through.
                    to_adopt = Some(self.settled_hashes(fence).await?);
                    Step::Moved
                }
            };
            match step {
                Step::Moved => {}
                Step::Idle => drop(timeout(RECHECK, heads.until(|next| next.as_ref() != Some(&now))).await),
                Step::Failed => sleep(RETRY).await,
                Step::Fenced => return Ok(()),
            }
        }
    }

    /// What the store holds once all that has been put in the channel is through.
    async fn settled_hashes(&self, fence: Fence) -> Result<Hashes> {
        self.commit(fence, &[], None).await;
        Ok(self.store.tip(self.job).await?.hashes)
    }

    async fn commit(&self, fence: Fence, slots: &[Slot], undo_from: Option<Height>) -> Outcome {
        let open_from = self.state.lock().start();
        let work = Work { slots: slots.to_vec(), of: WorkOf::Tip { fence, undo_from, open_from } };
        self.sink.deliver(Arc::new(work)).await
    }

    async fn read(&self, heights: Heights) -> Run {
        self.scanner.read(heights, Reading::Tip).await
    }

    async fn step(&self, fence: Fence, now: &QuorumHead) -> Result<Step> {
        let next = self.state.lock().next(now, self.scanner.window());
        let new_run = match next {
            Next::CheckFinalHead => return self.check_final_head(now).await.map(|()| Step::Idle),
            Next::Wait => return Ok(Step::Idle),
            Next::SearchFork => None,
            Next::Read(heights) => Some(self.read(heights).await),
        };
        let lowest = new_run.as_ref().and_then(|run| run.slots.first());
        let is_extension = lowest.is_some_and(|slot| self.state.lock().is_extended_by(&slot.link()));
        let fork = if is_extension { Ok(Fork::None) } else { self.find_fork(now.head).await };
        match (fork, new_run) {
            (Err(_), _) => Ok(Step::Failed),
            (Ok(Fork::None), None) => Ok(Step::Idle),
            (Ok(Fork::None), Some(run)) => self.apply(fence, run, None).await,
            (Ok(Fork::From(fork)), stale_run) => {
                drop(stale_run);
                let run = self.read(state::run_from(fork, now.head, self.scanner.window())).await;
                self.apply(fence, run, Some(fork)).await
            }
        }
    }

    /// Commits a run, after undoing in the same transaction what lies above a fork.
    async fn apply(&self, fence: Fence, run: Run, fork: Option<Height>) -> Result<Step> {
        let links = links_of(&run);
        let descent = state::descent(self.state.lock().known(), &links);
        if !self.holds(descent).await {
            return Ok(Step::Failed);
        }
        match self.commit(fence, &run.slots, fork).await {
            Outcome::Committed => {}
            Outcome::Fenced => return Ok(Step::Fenced),
            Outcome::TooEarly | Outcome::Unreadable(_) => return Ok(Step::Failed),
            Outcome::Conflict(conflict) => return self.investigate(conflict).await.map(|_| Step::Failed),
        }
        let orphans = self.state.lock().committed(fork, &links, &run.failures);
        if let Some(fork) = fork {
            tracing::info!("reorg: {orphans} blocks from {fork} on have left the chain");
        }
        for failure in &run.failures {
            tracing::warn!("{} failed and will be retried: {}", describe(&failure.heights), failure.error);
        }
        Ok(Step::Moved)
    }

    async fn holds(&self, descent: Descent) -> bool {
        let Descent::HoldsIf(ancestries) = descent else { return false };
        for ancestry in ancestries {
            if self.scanner.hash_at(ancestry.height, ancestry.top).await.ok() != Some(ancestry.hash) {
                return false;
            }
        }
        true
    }

    async fn find_fork(&self, head: Height) -> Result<Fork, Fault> {
        let mut search = {
            let state = self.state.lock();
            ForkSearch::new(state.known(), state.start(), head)
        };
        loop {
            match search.probe() {
                Probe::Ask(height) => search.answer(&self.scanner.hash_at(height, head).await?),
                Probe::Done(fork) => return Ok(fork),
            }
        }
    }

    async fn check_final_head(&self, now: &QuorumHead) -> Result<()> {
        let held = self.store.final_hashes(self.job, now.head..=now.head).await?.remove(&now.head);
        if let Some(held) = held.filter(|held| !now.head_hashes.is_empty() && !now.head_hashes.contains(held)) {
            self.investigate(Conflict { height: now.head, held }).await?;
        }
        Ok(())
    }

    /// Returns only if the store fails.
    async fn retry_failed(&self, fence: Fence) -> Result<()> {
        loop {
            sleep(FAILED_BLOCK_RETRY).await;
            let failures = self.state.lock().failures();
            for failed in failures {
                self.retry(fence, failed.block).await?;
            }
        }
    }

    async fn retry(&self, fence: Fence, height: Height) -> Result<()> {
        let Ok(mut run) = timeout(LONGEST_RETRY, self.read(height..=height)).await else { return Ok(()) };
        if let Some(failure) = run.failures.pop() {
            self.state.lock().failed_again(height, failure.error);
            return Ok(());
        }
        let descent = state::descent(&self.store.tip(self.job).await?.hashes, &links_of(&run));
        let stands = timeout(RECHECK, self.holds(descent)).await == Ok(true);
        let is_wanted = self.state.lock().has_failed(height);
        if stands && is_wanted && self.commit(fence, &run.slots, None).await == Outcome::Committed {
            self.state.lock().healed(height);
        }
        Ok(())
    }

    /// Finds out who is wrong when a block does not fit a hash that is held as final, and says what was found.
    pub async fn investigate(&self, Conflict { height, held }: Conflict) -> Result<String> {
        let ballots = self.scanner.ballots(height, Route::new(Needs::Final(height), Urgency::Tip)).await;
        let Some(on_chain) = fork::replacement(&held, &ballots, self.scanner.heads.quorum) else {
            self.scanner.set_aside_dissenters(height, &held, &ballots);
            return Ok(format!("an endpoint's chain does not pass through block {height} as it is held"));
        };
        let last_common_block = self.last_common_block(height).await?;
        let common = last_common_block.map_or(String::new(), |common| format!("; the last common block is {common}"));
        let cause =
            format!("block {height} is held as final with the hash {held}, but the chain now has {on_chain}{common}");
        self.store.halt(self.job, Halt { cause: cause.clone(), last_common_block }).await?;
        Ok(cause)
    }

    /// `None` if there is none among the hashes that are kept, or the endpoints cannot tell.
    async fn last_common_block(&self, conflict: Height) -> Result<Option<Height>> {
        let mut search = CommonSearch::new(self.store.final_hashes(self.job, 0..=conflict).await?);
        loop {
            match search.probe() {
                Probe::Done(common) => return Ok(common),
                Probe::Ask(height) => match self.scanner.hash_at(height, conflict).await {
                    Ok(on_chain) => search.answer(&on_chain),
                    Err(_) => return Ok(None),
                },
            }
        }
    }
}
