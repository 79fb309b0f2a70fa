//! Has a family look up what watched addresses already hold, as soon as they have been added.
//!
//! That can take minutes. A block waits for the addresses that there were when it was ready, and for later ones only
//! if its family says that it needs them.

use std::time::Duration;

use anyhow::Result;
use tokio::time::timeout;

use crate::chain::Seeder;
use crate::signal::Signal;
use crate::store::Store;
use crate::watch::{AddressFormat, WatchVersion};

const PACE: Duration = Duration::from_secs(1);

/// How far the watch list has been seeded, and how far a block needs it to be.
#[derive(Default)]
pub struct Seeding {
    wanted: Signal<WatchVersion>,
    seeded: Signal<WatchVersion>,
}

impl Seeding {
    /// Ends once every address of this version of the list is seeded.
    pub async fn until_seeded(&self, version: WatchVersion) {
        self.wanted.update(|wanted| *wanted = version.max(*wanted));
        self.seeded.until(|seeded| *seeded >= version).await;
    }

    /// Returns only if it fails.
    pub async fn run(&self, store: &Store, chain: &str, seeder: &dyn Seeder, format: &AddressFormat) -> Result<()> {
        loop {
            let unseeded = store.unseeded(chain).await?;
            if !unseeded.addresses.is_empty() {
                let owners: Vec<_> = unseeded.addresses.iter().filter_map(|text| format(text).ok()).collect();
                let seed = seeder.seed(&owners, unseeded.first_open).await?;
                let found = seed.holdings.len();
                store.seed(chain, unseeded.version, seed).await?;
                tracing::info!("seeded {found} {} of {} addresses", seeder.noun(), owners.len());
            }
            self.seeded.set(unseeded.version);
            let _ = timeout(PACE, self.wanted.until(|wanted| *wanted > unseeded.version)).await;
        }
    }
}
