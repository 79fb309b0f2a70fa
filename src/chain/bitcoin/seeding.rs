//! Finds the coins that addresses already hold, so that their spends and their change are known.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use bitcoin::Script;
use tokio::time::sleep;

use super::client::Client;
use crate::chain::{Seed, Seeder};
use crate::error::BadInput;
use crate::model::{Address, Height, Heights, Holding, describe, overlap};
use crate::pool::{Fault, FaultKind, Urgency};

const RETRY: Duration = Duration::from_secs(2);
const RETRIES_BETWEEN_WARNINGS: u32 = 30;
const ADDRESSES_PER_SEARCH: usize = 20_000;
const BLOCKS_PER_STEP: u64 = 100;

#[async_trait]
impl Seeder for Client {
    fn noun(&self) -> &'static str {
        "coins"
    }

    async fn seed(&self, owners: &[Address], first_open: Height) -> Result<Seed> {
        let mut holdings = Vec::new();
        let mut searched_at = 0;
        for owners in owners.chunks(ADDRESSES_PER_SEARCH) {
            // A node below the first block that is read would miss the coins that came in between.
            let unspent =
                persist(|| self.search_unspent(owners, first_open.saturating_sub(1), Urgency::NewlyFinal)).await?;
            holdings.extend(unspent.holdings.into_iter().map(|(coin, _)| coin));
            searched_at = unspent.height.max(searched_at);
        }
        let spent = self.spent_taproot_coins(owners, first_open..=searched_at).await?;
        let blind_through = spent.is_none().then_some(searched_at);
        holdings.extend(spent.unwrap_or_default());
        Ok(Seed { holdings, blind_through })
    }
}

impl Client {
    /// Those that the search came too late for. Any other input shows its owner. `None` if the nodes cannot tell.
    async fn spent_taproot_coins(&self, owners: &[Address], heights: Heights) -> Result<Option<Vec<Holding>>> {
        let owners: Vec<_> = owners.iter().filter(|owner| Script::from_bytes(&owner.key).is_p2tr()).cloned().collect();
        let mut coins = Vec::new();
        if owners.is_empty() {
            return Ok(Some(coins));
        }
        for first in heights.clone().step_by(BLOCKS_PER_STEP as usize) {
            if first > *heights.start() {
                let left = describe(&(first..=*heights.end()));
                tracing::info!("seeding: {left} are still to be searched for spent taproot coins");
            }
            let step = overlap(&heights, &(first..=first + BLOCKS_PER_STEP - 1));
            let Some(spent) = persist(|| self.search_spent(&owners, step.clone())).await? else {
                tracing::warn!(
                    "the node cannot say which taproot coins were spent in {}, so no payment from a taproot coin there \
                     is creditable; look at those by hand, and add new addresses as unused",
                    describe(&heights)
                );
                return Ok(None);
            };
            coins.extend(spent);
        }
        Ok(Some(coins))
    }
}

/// Asks until there is an answer. It fails only if the nodes lack the call.
async fn persist<T, F: Future<Output = Result<T, Fault>>>(ask: impl Fn() -> F) -> Result<T> {
    let mut retries = 0;
    loop {
        match ask().await {
            Ok(answer) => return Ok(answer),
            Err(fault) if fault.kind == FaultKind::Unsupported => {
                let lacking = "a node with scantxoutset, which Dogecoin's lacks";
                return Err(BadInput::CannotSeed { lacking, cause: fault.message }.into());
            }
            Err(fault) if retries % RETRIES_BETWEEN_WARNINGS == 0 => {
                tracing::warn!("cannot seed coins, so no block is confirmed yet: {fault}")
            }
            Err(_) => {}
        }
        retries += 1;
        sleep(RETRY).await;
    }
}
