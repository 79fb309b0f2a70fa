//! The commands that read or change the store and then end.

use anyhow::Result;

use super::args::{RelayCommand, Target};
use super::say;
use crate::config::StoreChoice;
use crate::error::bad_input;
use crate::model::Height;
use crate::store::{Retired, Rewound, Store};

/// The store that a command means, which must be there.
pub async fn existing(store: &StoreChoice) -> Result<Store> {
    Store::open_to_operate(&store.for_operating()?.existing()?).await
}

/// Queues the blocks, and warns of what may keep the rescan from finding anything.
pub async fn rescan(Target { store, chain }: Target, from: Height, to: Height) -> Result<()> {
    let store = existing(&store).await?;
    let queued = store.rescan(chain.clone(), from..=to).await?;
    store.warnings(chain.as_deref()).await?.iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(say!("the running or the next scan reads {queued} blocks again, and any of the range that it has not read yet")?)
}

/// It says so if the scan will not read all that it has reverted.
pub async fn rewind(Target { store, chain }: Target, to: Height) -> Result<()> {
    let Rewound { reverted, next_block } = existing(&store).await?.rewind(chain, to).await?;
    if next_block > to + 1 {
        tracing::warn!(
            "the scan starts at block {next_block}; what was reported below it comes again only by a rescan"
        );
    }
    Ok(say!("rewound to block {to}, which reverted {reverted} deposits and withdrawals")?)
}

/// One block, or those up to `to`.
pub async fn skip(Target { store, chain }: Target, block: Height, to: Option<Height>) -> Result<()> {
    if to.is_some_and(|to| to < block) {
        return Err(bad_input!("--to lies below the first block to skip"));
    }
    let skipped = existing(&store).await?.skip(chain, block..=to.unwrap_or(block)).await?;
    Ok(say!("skipped {skipped} blocks; their deposits are not reported unless you rescan them")?)
}

/// It warns of the money that is left open.
pub async fn retire(store: StoreChoice, chain: String) -> Result<()> {
    let Retired { unsettled, unread } = existing(&store).await?.retire(chain.clone()).await?;
    if unsettled > 0 || unread > 0 {
        tracing::warn!(
            "{unsettled} deposits and withdrawals are only seen, and {unread} final blocks are not read; they stay so \
             until {chain} is scanned again"
        );
    }
    Ok(say!("retired {chain}; its events stay, and health leaves it out")?)
}

/// Each of them takes the lease from the worker that runs the relay.
pub async fn relay(store: StoreChoice, command: RelayCommand) -> Result<()> {
    let store = existing(&store).await?;
    match command {
        RelayCommand::Replay { name, from } => {
            store.replay(name.clone(), from).await?;
            Ok(say!("{name} delivers again from event {from}")?)
        }
        RelayCommand::Skip { name, seq } => {
            store.skip_event(name.clone(), seq).await?;
            Ok(say!("{name} has passed over event {seq}")?)
        }
        RelayCommand::Remove { name } => {
            let undelivered = store.remove_relay(name.clone()).await?;
            Ok(say!("removed {name}, which had not delivered {undelivered} events")?)
        }
    }
}
