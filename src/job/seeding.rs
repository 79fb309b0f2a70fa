//! Looks up the coins that watched addresses already hold, so that their spends are known.
//!
//! A search takes minutes. A block waits for the addresses that there were when it was ready, and for later ones
//! only if it pays them from an input whose owner is hidden.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{sleep, timeout};

use crate::chain::Chain;
use crate::error::BadInput;
use crate::model::{Address, Coin, Heights, describe, overlap};
use crate::pool::{Fault, FaultKind};
use crate::signal::Signal;
use crate::store::{Seed, Store, Unseeded};
use crate::watch::AddressFormat;
use crate::watch::WatchVersion;

const PACE: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(2);
const RETRIES_BETWEEN_WARNINGS: u32 = 30;
const ADDRESSES_PER_SEARCH: usize = 20_000;
const BLOCKS_PER_STEP: u64 = 100;

/// Versions of the watch list.
#[derive(Default)]
pub struct Seeding {
    wanted: Signal<WatchVersion>,
    seeded: Signal<WatchVersion>,
}

impl Seeding {
    pub async fn until_seeded(&self, version: WatchVersion) {
        self.wanted.update(|wanted| *wanted = version.max(*wanted));
        self.seeded.until(|seeded| *seeded >= version).await;
    }

    /// The node knows only what is unspent now, so an address is seeded as soon as it has been added. It never returns.
    pub async fn run(&self, store: &Store, name: &str, chain: &dyn Chain, format: &AddressFormat) -> Result<()> {
        loop {
            let unseeded = store.unseeded(name).await?;
            if !unseeded.addresses.is_empty() {
                let owners: Vec<_> = unseeded.addresses.iter().filter_map(|text| format(text).ok()).collect();
                let seed = search(chain, &owners, &unseeded).await?;
                let coins = seed.coins.len();
                store.seed(name, seed).await?;
                tracing::info!("seeded {coins} coins of {} addresses", owners.len());
            }
            self.seeded.set(unseeded.version);
            let _ = timeout(PACE, self.wanted.until(|wanted| *wanted > unseeded.version)).await;
        }
    }
}

async fn search(chain: &dyn Chain, owners: &[Address], unseeded: &Unseeded) -> Result<Seed> {
    let (mut coins, mut searched_at) = (Vec::new(), 0);
    for owners in owners.chunks(ADDRESSES_PER_SEARCH) {
        // A node below the first block that is read would miss the coins that came in between.
        let unspent = persist(|| chain.unspent_coins(owners, unseeded.first_open.saturating_sub(1))).await?;
        coins.extend(unspent.coins);
        searched_at = unspent.height.max(searched_at);
    }
    let spent = spent_coins(chain, owners, unseeded.first_open..=searched_at).await?;
    let blind_through = spent.is_none().then_some(searched_at);
    coins.extend(spent.unwrap_or_default());
    Ok(Seed { coins, version: unseeded.version, blind_through })
}

/// Those that the search came too late for. `None` if the nodes cannot tell.
async fn spent_coins(chain: &dyn Chain, owners: &[Address], heights: Heights) -> Result<Option<Vec<Coin>>> {
    let owners: Vec<_> = owners.iter().filter(|owner| chain.may_spend_unseen(owner)).cloned().collect();
    let mut coins = Vec::new();
    for first in heights.clone().step_by(BLOCKS_PER_STEP as usize).take_while(|_| !owners.is_empty()) {
        if first > *heights.start() {
            tracing::info!(
                "seeding: {} are still to be searched for spent taproot coins",
                describe(&(first..=*heights.end()))
            );
        }
        let step = overlap(&heights, &(first..=first + BLOCKS_PER_STEP - 1));
        let Some(spent) = persist(|| chain.spent_coins(&owners, step.clone())).await? else {
            tracing::warn!(
                "the node cannot say which taproot coins were spent in {}, so no payment from a taproot coin there is \
                 creditable; look at those by hand, and add new addresses as unused",
                describe(&heights)
            );
            return Ok(None);
        };
        coins.extend(spent);
    }
    Ok(Some(coins))
}

async fn persist<T, F: Future<Output = Result<T, Fault>>>(ask: impl Fn() -> F) -> Result<T> {
    let mut retries = 0;
    loop {
        match ask().await {
            Ok(answer) => return Ok(answer),
            Err(fault) if fault.kind == FaultKind::Unsupported => {
                return Err(BadInput::CannotSeed {
                    lacking: "a node with scantxoutset, which Dogecoin's lacks",
                    cause: fault.message,
                }
                .into());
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
