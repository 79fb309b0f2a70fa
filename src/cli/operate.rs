//! The commands that read or change the store and then end.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::args::{RelayCommand, Target, WatchCommand};
use super::say;
use crate::config::StoreChoice;
use crate::error::bad_input;
use crate::model::Height;
use crate::runtime::Runtime;
use crate::store::{Location, Removed, Rewound, Store};
use crate::watch::{Entries, Row, as_text_cell};

const PAGE: u64 = 5000;
/// These commands hold no lease. The time bounds how long one that is frozen can keep a lock.
const LEASE_TIMEOUT: Duration = Duration::from_secs(10);

/// Creates the store if it is not there.
pub async fn open(location: Location) -> Result<Store> {
    Store::open(&location, LEASE_TIMEOUT, Runtime::real()).await
}

/// The store that a command means, which must be there.
pub async fn existing(store: &StoreChoice) -> Result<Store> {
    open(store.for_operating()?.existing()?).await
}

/// Only adding creates a store.
pub async fn watch(Target { store, chain }: Target, command: WatchCommand) -> Result<()> {
    let store = match command {
        WatchCommand::Add { .. } | WatchCommand::Import { .. } => open(store.for_operating()?).await?,
        WatchCommand::Remove { .. } | WatchCommand::List => existing(&store).await?,
    };
    let format = store.address_format(chain.as_deref()).await?;
    let listed = |addresses: &[String], label: &Option<String>, memo: &Option<String>, role| {
        let (label, memo) = (label.as_deref().unwrap_or_default(), memo.as_deref().unwrap_or_default());
        Entries::from_list(addresses.iter().map(|address| Row { address, label, memo, role }), format.clone())
    };
    let (mut entries, since, unused) = match &command {
        WatchCommand::Add { addresses, label, memo, role, since, unused } => {
            (listed(addresses, label, memo, *role)?, *since, *unused)
        }
        WatchCommand::Import { file, role, since, unused } => {
            (Entries::from_file(file, format.clone(), *role)?, *since, *unused)
        }
        WatchCommand::Remove { addresses, memo } => {
            let entries = Arc::new(listed(addresses, &None, memo, None)?);
            let Removed { removed, warnings } = store.unwatch(chain, entries).await?;
            warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            return Ok(say!("removed {removed} of {} addresses", addresses.len())?);
        }
        WatchCommand::List => return list(&store, chain).await,
    };
    entries.are_unused = unused;
    let count = entries.len();
    let added = store.watch(chain, Arc::new(entries), since).await?;
    let rescan = since.map_or(String::new(), |since| {
        format!("; the running or the next scan reports their past from block {since} on")
    });
    Ok(say!("watching {count} addresses, of which {added} are new or changed{rescan}")?)
}

async fn list(store: &Store, chain: Option<String>) -> Result<()> {
    let (mut after, mut page) = (String::new(), csv::Writer::from_writer(Vec::new()));
    page.write_record(["address", "label", "memo", "chain", "role"])?;
    loop {
        let entries = store.watched(&after, PAGE).await?;
        for entry in entries.iter().filter(|entry| chain.is_none() || entry.chain.is_none() || entry.chain == chain) {
            let [label, memo, chain] =
                [&entry.label, &entry.memo, &entry.chain].map(|cell| cell.as_deref().unwrap_or(""));
            let cells = [&entry.address, label, memo, chain, entry.role.name()];
            page.write_record(cells.map(|cell| as_text_cell(cell).into_owned()))?;
        }
        std::io::stdout()
            .write_all(&std::mem::replace(&mut page, csv::Writer::from_writer(Vec::new())).into_inner()?)?;
        let Some(last) = entries.last() else { return Ok(()) };
        after = last.cursor.clone();
    }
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
