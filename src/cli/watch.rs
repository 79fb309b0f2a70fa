//! `chaintap watch`.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Arc;

use anyhow::Result;

use super::args::{Adding, Target, WatchCommand};
use super::operate::existing;
use super::say;
use crate::store::{HandOut, Removed, Store};
use crate::watch::{Entries, Row, as_text_cell};

const PAGE: u64 = 5000;
const COLUMNS: [&str; 7] = ["address", "label", "memo", "chain", "role", "gap", "derivation"];
/// A list without wallets has no more.
const PLAIN_COLUMNS: usize = 5;

/// Only adding creates a store.
pub async fn watch(Target { store, chain }: Target, command: WatchCommand) -> Result<()> {
    let store = match command {
        WatchCommand::Add { .. } | WatchCommand::Import { .. } => {
            Store::open_to_operate(&store.for_operating()?).await?
        }
        WatchCommand::Next { .. } | WatchCommand::Remove { .. } | WatchCommand::List => existing(&store).await?,
    };
    let formats = store.formats(chain.as_deref()).await?;
    let listed = |addresses: &[String], shared: Row| {
        Entries::from_list(addresses.iter().map(|address| Row { address, ..shared }), formats.clone())
    };
    match command {
        WatchCommand::Add { addresses, label, memo, role, adding } => {
            let (label, memo) = (&label.unwrap_or_default(), &memo.unwrap_or_default());
            let entries = listed(&addresses, Row { address: "", label, memo, role, gap: adding.gap })?;
            add(&store, chain, entries, adding).await
        }
        WatchCommand::Import { file, role, adding } => {
            add(&store, chain, Entries::from_file(&file, formats, role, adding.gap)?, adding).await
        }
        WatchCommand::Next { wallet, label, json } => {
            let handed_out = store.hand_out(HandOut { chain, wallet, label }).await?;
            handed_out.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            Ok(say!("{}", if json { serde_json::to_string(&handed_out)? } else { handed_out.address })?)
        }
        WatchCommand::Remove { addresses, memo } => {
            let entries = listed(&addresses, Row { memo: &memo.unwrap_or_default(), ..Row::default() })?;
            let what = if entries.wallets() == 0 { "addresses" } else { "wallets and addresses" };
            let Removed { removed, warnings } = store.unwatch(chain, Arc::new(entries)).await?;
            warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            Ok(say!("removed {removed} of {} {what}", addresses.len())?)
        }
        WatchCommand::List => list(&store, chain).await,
    }
}

async fn add(store: &Store, chain: Option<String>, mut entries: Entries, flags: Adding) -> Result<()> {
    if flags.gap.is_some() && entries.wallets() == 0 {
        tracing::warn!("--gap is for descriptors and extended keys, so it does nothing here");
    }
    entries.are_unused = flags.unused;
    let summary = entries.summary();
    let added = store.watch(chain, Arc::new(entries), flags.since).await?;
    let rescan = flags.since.map_or(String::new(), |since| {
        format!("; the running or the next scan reports their past from block {since} on")
    });
    Ok(say!("watching {summary}, of which {added} are new or changed{rescan}")?)
}

type Line = [String; COLUMNS.len()];

/// Prints those that are for this chain, or for every one.
fn print(lines: impl IntoIterator<Item = Line>, width: usize, chain: &Option<String>) -> Result<()> {
    let mut page = csv::Writer::from_writer(Vec::new());
    for line @ [_, _, _, own_chain, ..] in &Vec::from_iter(lines) {
        if own_chain.is_empty() || chain.iter().all(|wanted| wanted == own_chain) {
            page.write_record(line[..width].iter().map(|cell| as_text_cell(cell).into_owned()))?;
        }
    }
    Ok(std::io::stdout().write_all(&page.into_inner()?)?)
}

/// One for each wallet on each chain.
async fn wallets(store: &Store) -> Result<BTreeSet<Line>> {
    let (mut after, mut lines) = (String::new(), BTreeSet::new());
    loop {
        let branches = store.branches(&after, PAGE).await?;
        let Some(last) = branches.last() else { return Ok(lines) };
        after = last.cursor.clone();
        for branch in branches {
            let role = branch.role.map(|role| role.name().to_owned());
            let cells =
                [Some(branch.wallet), branch.label, None, branch.chain, role, Some(branch.gap.to_string()), None];
            lines.insert(cells.map(Option::unwrap_or_default));
        }
    }
}

async fn list(store: &Store, chain: Option<String>) -> Result<()> {
    let (wallets, mut after) = (wallets(store).await?, String::new());
    let width = if wallets.is_empty() { PLAIN_COLUMNS } else { COLUMNS.len() };
    say!("{}", COLUMNS[..width].join(","))?;
    print(wallets, width, &chain)?;
    loop {
        let entries = store.watched(&after, PAGE).await?;
        let Some(last) = entries.last() else { return Ok(()) };
        after = last.cursor.clone();
        let lines = entries.into_iter().map(|entry| {
            let role = Some(entry.role.name().to_owned());
            [Some(entry.address), entry.label, entry.memo, entry.chain, role, None, entry.derivation]
        });
        print(lines.map(|cells| cells.map(Option::unwrap_or_default)), width, &chain)?;
    }
}
