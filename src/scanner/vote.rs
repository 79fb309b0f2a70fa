//! Asks endpoints for the latest block at or below a height. Roots prove that a block is whole; only this says that it
//! is the chain's.

use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use tokio::time::timeout;

use super::{QuorumHead, Scanner};
use crate::chain::Lookup;
use crate::model::{BlockHash, BlockId, Header, Height};
use crate::pool::{EndpointId, Fault, FaultKind, Needs, Route};

/// After so long without an answer one more endpoint is asked, or those that are left are given up on.
const STAGGER: Duration = Duration::from_secs(1);
const FINALITY_WAIT: Duration = Duration::from_secs(20);
/// So many heights that are called empty are tried one by one. After them the endpoint is asked where to look.
const HEIGHTS_WALKED: u64 = 5;

/// The first block above a height.
struct Child {
    header: Header,
    /// It was final when it was asked for.
    is_final: bool,
}

/// One endpoint's word on the latest block at or below a height.
pub struct Ballot {
    pub endpoint: EndpointId,
    pub block: BlockId,
}

/// Who is asked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Voters {
    /// A quorum, and everyone only if those disagree.
    Enough,
    All,
}

/// The block that most ballots name, and how many do.
fn leader(ballots: &[Ballot]) -> Option<(&BlockId, usize)> {
    let votes = |block: &BlockId| ballots.iter().filter(|other| other.block == *block).count();
    ballots.iter().map(|ballot| (&ballot.block, votes(&ballot.block))).max_by_key(|(_, votes)| *votes)
}

impl Scanner {
    /// The first header above a height, if this endpoint gives it.
    async fn child(&self, height: Height, route: Route, endpoint: EndpointId) -> Option<Child> {
        let (pool, chain) = (&self.heads.pool, &self.heads.chain);
        let mut above = height + 1;
        // It ends at the endpoint's head, above which the pool asks for nothing.
        loop {
            let is_final =
                matches!(route.needs, Needs::Final(_)) && pool.covering(Needs::Final(above)).contains(&endpoint);
            let needs = if is_final { Needs::Final(above) } else { Needs::Head(route.needs.height().max(above)) };
            let route = Route { needs, ..route.only(endpoint).attempts(2) };
            above = match chain.header(above, route).await.ok()? {
                Lookup::Found(header) => return Some(Child { header, is_final }),
                Lookup::Skipped(_) if above < height + HEIGHTS_WALKED => above + 1,
                Lookup::Skipped(_) => chain.next_height(above, route).await?.max(above + 1),
            };
        }
    }

    /// A block's child vouches for it where there is one, so that a node has to lie twice.
    async fn vouch(&self, height: Height, route: Route, endpoint: EndpointId) -> Result<Ballot, Fault> {
        let route = route.only(endpoint);
        if let Some(Child { header: child, is_final }) = self.child(height, route, endpoint).await
            && let Some(block) = child.parent_id().filter(|parent| parent.height <= height)
        {
            if block.height < height && matches!(route.needs, Needs::Final(_)) && !is_final {
                // A fork below the child could still put a block here, so it is asked for again once it is final.
                let has_become_final =
                    |now: &Option<QuorumHead>| now.as_ref().is_some_and(|now| now.finalized >= Some(child.height));
                let _ = timeout(FINALITY_WAIT, self.heads.quorum_head.until(has_become_final)).await;
                return Err(FaultKind::WarmingUp.because(format!("block {} is not final yet", child.height)));
            }
            return Ok(Ballot { endpoint, block });
        }
        match self.heads.chain.header(height, route).await? {
            Lookup::Found(header) => Ok(Ballot { endpoint, block: header.id() }),
            Lookup::Skipped(_) => Err(FaultKind::Unknown.because(format!(
                "endpoint {} says that there is no block {height}, but gives none above that shows it",
                self.heads.pool.label(endpoint)
            ))),
        }
    }

    /// As [`Self::vote`], but it takes no call if the endpoints have named that block with their heads.
    pub(super) async fn anchor(&self, height: Height, route: Route) -> Result<BlockId, Fault> {
        let pool = &self.heads.pool;
        // The head of one that is behind may have been orphaned since it was looked at.
        let heads: Vec<_> = pool.covering(route.needs).into_iter().filter_map(|id| pool.chain_head_of(id)).collect();
        let named: Vec<_> = heads.iter().filter_map(|chain_head| chain_head.hash_at(height)).collect();
        match &named[..] {
            [first, ..] if named.len() >= self.heads.quorum && named.iter().all(|hash| hash == first) => {
                Ok(BlockId { height, hash: (*first).clone() })
            }
            _ => self.vote(height, route, Voters::Enough).await,
        }
    }

    /// The block on which a quorum agrees. Where more have voted, it must be a majority too.
    pub(super) async fn vote(&self, height: Height, route: Route, voters: Voters) -> Result<BlockId, Fault> {
        let (ballots, fault) = self.collect_ballots(height, route, voters).await;
        match leader(&ballots) {
            Some((block, votes)) if votes >= self.heads.quorum && 2 * votes > ballots.len() => {
                // Above the final height, honest nodes differ for a moment.
                if matches!(route.needs, Needs::Final(_)) {
                    self.set_aside_dissenters(height, &block.hash, &ballots);
                }
                Ok(block.clone())
            }
            Some((_, votes)) if votes < ballots.len() => Err(self.disagreement(height, &ballots)),
            _ => Err(fault.unwrap_or_else(|| FaultKind::Unreachable.because("too few endpoints cover the block"))),
        }
    }

    /// Asks until the outcome is clear or nobody is left. It also returns the last fault, if there was one.
    async fn collect_ballots(&self, height: Height, route: Route, voters: Voters) -> (Vec<Ballot>, Option<Fault>) {
        if voters == Voters::All {
            self.heads.hear_all().await;
        }
        let quorum = self.heads.quorum;
        let mut unasked = self.heads.pool.covering(route.needs).into_iter();
        let mut asking = FuturesUnordered::new();
        let (mut ballots, mut fault) = (Vec::new(), None);
        loop {
            let votes = leader(&ballots).map_or(0, |(_, votes)| votes);
            let is_disputed = voters == Voters::All || votes < ballots.len();
            let wanted = if is_disputed { usize::MAX } else { quorum.saturating_sub(votes + asking.len()) };
            asking.extend(unasked.by_ref().take(wanted).map(|endpoint| self.vouch(height, route, endpoint)));
            if votes >= quorum && !is_disputed {
                break;
            }
            match timeout(STAGGER, asking.next()).await {
                Ok(Some(Ok(ballot))) => ballots.push(ballot),
                Ok(Some(Err(failure))) => fault = Some(failure),
                Ok(None) => break,
                Err(_) if votes >= quorum && 2 * votes > ballots.len() + asking.len() => break,
                Err(_) => asking.extend(unasked.next().map(|endpoint| self.vouch(height, route, endpoint))),
            }
        }
        (ballots, fault)
    }

    fn disagreement(&self, height: Height, ballots: &[Ballot]) -> Fault {
        let word = |ballot: &Ballot| format!("{} has {}", self.heads.pool.label(ballot.endpoint), ballot.block.hash);
        let words: Vec<_> = ballots.iter().map(word).collect();
        FaultKind::Unknown.because(format!("the endpoints disagree on block {height}: {}", words.join(", ")))
    }

    /// Stops using, for a while, the endpoints that have another hash at a final height.
    pub fn set_aside_dissenters(&self, height: Height, agreed: &BlockHash, ballots: &[Ballot]) {
        for Ballot { endpoint, block } in ballots.iter().filter(|ballot| ballot.block.hash != *agreed) {
            self.heads.pool.set_aside(*endpoint, &format!("its block {height} is {}, not {agreed}", block.hash));
        }
    }

    /// What every endpoint that answers has at a height.
    pub async fn ballots(&self, height: Height, route: Route) -> Vec<Ballot> {
        self.heads.hear_all().await;
        let endpoints = self.heads.pool.covering(route.needs);
        let answers = join_all(endpoints.into_iter().map(|endpoint| self.vouch(height, route, endpoint))).await;
        answers.into_iter().flatten().collect()
    }
}
