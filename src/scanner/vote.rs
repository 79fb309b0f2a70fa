//! Asks endpoints for the hash at a height. Roots prove that a block is whole; only this says that it is the chain's.

use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use tokio::time::timeout;

use super::Scanner;
use crate::model::{BlockHash, Height};
use crate::pool::{EndpointId, Fault, FaultKind, Needs, Route};

/// After so long without an answer one more endpoint is asked, or those that are left are given up on.
const STAGGER: Duration = Duration::from_secs(1);

pub type Ballots = Vec<(EndpointId, BlockHash)>;

fn leader(ballots: &Ballots) -> Option<(&BlockHash, usize)> {
    let votes = |hash| ballots.iter().filter(|(_, other)| other == hash).count();
    ballots.iter().map(|(_, hash)| (hash, votes(hash))).max_by_key(|(_, votes)| *votes)
}

impl Scanner {
    /// A block's child vouches for it where there is one, so that a node has to lie twice.
    async fn vouch(
        &self,
        height: Height,
        route: Route,
        endpoint: EndpointId,
    ) -> Result<(EndpointId, BlockHash), Fault> {
        let (chain, route) = (&self.heads.chain, route.only(endpoint));
        let child = Route { needs: Needs::Head(route.needs.height().max(height + 1)), ..route.attempts(2) };
        match chain.header(height + 1, child).await {
            Ok(child) => Ok((endpoint, child.parent)),
            Err(_) => Ok((endpoint, chain.header(height, route).await?.hash)),
        }
    }

    /// As [`Self::vote`], but it takes no call if the endpoints have named that hash with their heads.
    pub(super) async fn anchor(&self, height: Height, route: Route) -> Result<BlockHash, Fault> {
        let pool = &self.heads.pool;
        // The head of one that is behind may have been orphaned since it was looked at.
        let chain_heads: Vec<_> =
            pool.covering(route.needs).into_iter().filter_map(|id| pool.chain_head_of(id)).collect();
        let named: Vec<_> = chain_heads.iter().filter_map(|chain_head| chain_head.hash_at(height)).collect();
        match &named[..] {
            [first, ..] if named.len() >= self.heads.quorum && named.iter().all(|hash| hash == first) => {
                Ok((*first).clone())
            }
            _ => self.vote(height, route, false).await,
        }
    }

    /// The hash on which a quorum agrees. In a dispute, and with `ask_all`, it must be a majority too.
    pub(super) async fn vote(&self, height: Height, route: Route, ask_all: bool) -> Result<BlockHash, Fault> {
        let (pool, quorum) = (&self.heads.pool, self.heads.quorum);
        if ask_all {
            self.heads.hear_all().await;
        }
        let mut unasked = pool.covering(route.needs).into_iter();
        let mut asking = FuturesUnordered::new();
        let (mut ballots, mut fault) = (Ballots::new(), None);
        loop {
            let votes = leader(&ballots).map_or(0, |(_, votes)| votes);
            let is_disputed = ask_all || votes < ballots.len();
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
        match leader(&ballots) {
            Some((hash, votes)) if votes >= quorum && 2 * votes > ballots.len() => {
                // Above the final height, honest nodes differ for a moment.
                if matches!(route.needs, Needs::Final(_)) {
                    self.set_aside_dissenters(height, hash, &ballots);
                }
                Ok(hash.clone())
            }
            Some((_, votes)) if votes < ballots.len() => {
                Err(FaultKind::Unknown.because(self.disagreement(height, &ballots)))
            }
            _ => Err(fault.unwrap_or_else(|| FaultKind::Unreachable.because("too few endpoints cover the block"))),
        }
    }

    fn disagreement(&self, height: Height, ballots: &Ballots) -> String {
        let ballot = |(endpoint, hash): &(_, BlockHash)| format!("{} has {hash}", self.heads.pool.label(*endpoint));
        format!(
            "the endpoints disagree on block {height}: {}",
            ballots.iter().map(ballot).collect::<Vec<_>>().join(", ")
        )
    }

    pub fn set_aside_dissenters(&self, height: Height, agreed: &BlockHash, ballots: &Ballots) {
        for (endpoint, hash) in ballots.iter().filter(|(_, hash)| hash != agreed) {
            self.heads.pool.set_aside(*endpoint, &format!("its block {height} is {hash}, not {agreed}"));
        }
    }

    /// What every endpoint that answers has at a height.
    pub async fn ballots(&self, height: Height, route: Route) -> Ballots {
        self.heads.hear_all().await;
        let asked =
            self.heads.pool.covering(route.needs).into_iter().map(|endpoint| self.vouch(height, route, endpoint));
        join_all(asked).await.into_iter().flatten().collect()
    }
}
