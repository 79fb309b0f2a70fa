//! Follows one endpoint's head, with as few calls as tell of each block at once. Providers charge for every one.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join;
use tokio::time::{Instant, sleep_until};

use super::Heads;
use super::cadence::{SPARE_SLOWER, Watching};
use crate::model::{ChainHead, Height};
use crate::pool::{EndpointId, Fault, FaultKind};
use crate::signal::Signal;

/// Whose turn it is to be polled is thought over this often.
const RETHINK: Duration = Duration::from_millis(250);
const AFTER_A_MISS: Duration = Duration::from_millis(100);
/// However many blocks fail, they cause no more looks than one in this time.
const WHEN_URGED: Duration = Duration::from_millis(250);
const PAST_THE_END: Duration = Duration::from_secs(5);

/// The latest message of a subscription that has not been looked at.
pub type Notice = Signal<Option<Arc<[u8]>>>;

/// Why the head is looked at.
enum Cue {
    Time,
    Notice(Arc<[u8]>),
    /// The scanner needs to know how the endpoints stand now.
    Urged,
}

/// The last time that an endpoint was asked for its final block.
#[derive(Clone, Copy)]
struct FinalityAsked {
    at: Instant,
    /// Its head then.
    head: Height,
}

/// What is known of one endpoint since it last came up.
struct Follower<'a> {
    heads: &'a Heads,
    endpoint: EndpointId,
    notice: &'a Notice,
    /// What is believed of it.
    last: Option<ChainHead>,
    looked_at: Instant,
    finality_asked: FinalityAsked,
    /// The latest block was told of by a notice, and no poll has found a later one.
    is_noticed: bool,
    /// The last look failed. A second failure in a row means that it is down.
    has_missed: bool,
    /// The count of [`Heads::urgings`] at the last look.
    urgings: u64,
}

impl Heads {
    /// Returns when the endpoint is down.
    pub(super) async fn follow(&self, endpoint: EndpointId, notice: &Notice) {
        let looked_at = Instant::now();
        let mut follower = Follower {
            heads: self,
            endpoint,
            notice,
            last: None,
            looked_at,
            finality_asked: FinalityAsked { at: looked_at, head: 0 },
            is_noticed: false,
            has_missed: false,
            urgings: self.urgings.get(),
        };
        let mut cue = Cue::Time;
        loop {
            match follower.look(cue).await {
                Ok(()) => follower.has_missed = false,
                Err(fault) if fault.kind == FaultKind::Throttled => {}
                Err(fault) if follower.has_missed || matches!(fault.kind, FaultKind::Refused | FaultKind::TimedOut) => {
                    tracing::warn!("{fault}; it is taken to be down");
                    return self.report(endpoint, None, follower.looked_at);
                }
                Err(_) => follower.has_missed = true,
            }
            cue = follower.next_cue().await;
        }
    }
}

impl Follower<'_> {
    async fn look(&mut self, cue: Cue) -> Result<(), Fault> {
        let Self { heads, endpoint, .. } = *self;
        let noticed = if let Cue::Notice(message) = &cue { heads.chain.head_in_notice(message) } else { None };
        // A notice that brings no news must neither pass for a head that has gone back, nor put off the next poll.
        if let Some((noticed, last)) = noticed.as_ref().zip(self.last.as_ref())
            && (noticed.head < last.head || noticed.head_hash == last.head_hash)
        {
            self.is_noticed |= noticed.head == last.head;
            return Ok(());
        }
        self.looked_at = Instant::now();
        self.urgings = heads.urgings.get();
        let told = match noticed {
            Some(noticed) => noticed,
            None => heads.chain.chain_head(endpoint).await?,
        };
        let has_moved = self.last.as_ref().is_some_and(|last| told.head > last.head);
        self.is_noticed = matches!(cue, Cue::Notice(_)) || (self.is_noticed && !has_moved);
        self.last = Some(match self.last.clone() {
            Some(last) => {
                let believed = heads.believed(endpoint, told, Some(&last)).await?;
                self.with_finality(believed, matches!(cue, Cue::Urged)).await
            }
            None => self.first_belief(told).await?,
        });
        heads.report(endpoint, self.last.clone(), self.looked_at);
        Ok(())
    }

    /// Every start waits for this, so the final block is asked for while the head is being borne out.
    async fn first_belief(&mut self, told: ChainHead) -> Result<ChainHead, Fault> {
        let believing = self.heads.believed(self.endpoint, told.clone(), None);
        let (believed, with_finality) = join(believing, self.with_finality(told.clone(), false)).await;
        Ok(match believed? {
            believed if believed.head == told.head => with_finality,
            lower => self.with_finality(lower, false).await,
        })
    }

    /// Asks for the final block if that is due, and otherwise carries over the last one, cut to the head.
    async fn with_finality(&mut self, chain_head: ChainHead, is_urged: bool) -> ChainHead {
        let Some(last @ &ChainHead { finalized: Some(finalized), .. }) = self.last.as_ref() else {
            self.finality_asked = FinalityAsked { at: Instant::now(), head: chain_head.head };
            return self.heads.chain.with_finality(self.endpoint, chain_head).await;
        };
        let asked = self.finality_asked;
        let now = Instant::now();
        let lag = asked.head.saturating_sub(finalized);
        let blocks_since = chain_head.head.abs_diff(asked.head);
        let is_due = self.heads.cadence.lock().is_finality_due(lag, blocks_since, asked.at, now);
        let mut chain_head = if is_due || (is_urged && blocks_since > 0) {
            self.finality_asked = FinalityAsked { at: now, head: chain_head.head };
            self.heads.chain.with_finality(self.endpoint, chain_head).await
        } else {
            ChainHead { finality_error: last.finality_error.clone(), ..chain_head }
        };
        if chain_head.finalized.is_none() {
            chain_head.finalized = Some(finalized.min(chain_head.head));
            chain_head.finalized_hash = last.finalized_hash.clone().filter(|_| finalized <= chain_head.head);
        }
        chain_head
    }

    /// When it is looked at if nothing else happens.
    fn next_look(&self) -> Instant {
        let heads = self.heads;
        let watching = match self.is_noticed {
            true => Watching::Notices,
            false if heads.pool.is_among_furthest(self.endpoint, heads.quorum) => Watching::Polls,
            false => Watching::Spare,
        };
        let finalized = self.last.as_ref().and_then(|last| last.finalized);
        let is_past_the_end = heads.last_wanted.is_some() && finalized >= heads.last_wanted;
        let least = if is_past_the_end { PAST_THE_END } else { heads.chain.params().least_poll };
        let least = if watching == Watching::Spare { least * SPARE_SLOWER } else { least };
        heads.cadence.lock().next_look(watching, self.looked_at, Instant::now()).max(self.looked_at + least)
    }

    async fn next_cue(&self) -> Cue {
        sleep_until(self.looked_at + self.heads.poll_interval).await;
        if self.has_missed || self.last.is_none() {
            sleep_until(Instant::now() + AFTER_A_MISS).await;
            return Cue::Time;
        }
        let urged = async {
            self.heads.urgings.until(|urgings| *urgings != self.urgings).await;
            sleep_until(self.looked_at + WHEN_URGED).await;
        };
        let time = async {
            while let due = self.next_look()
                && due > Instant::now()
            {
                sleep_until(due.min(Instant::now() + RETHINK)).await;
            }
        };
        tokio::select! {
            biased;
            () = urged => Cue::Urged,
            message = self.notice.wait_for(Clone::clone) => {
                self.notice.set(None);
                Cue::Notice(message)
            }
            () = time => Cue::Time,
        }
    }
}
