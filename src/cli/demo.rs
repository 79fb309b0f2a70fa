//! `chaintap demo`: the real pipeline on the built-in chain.

use std::time::Duration;

use alloy_primitives::U256;
use alloy_primitives::utils::format_ether;
use anyhow::{Result, ensure};
use futures::TryStreamExt;
use tokio::time::sleep;

use super::args::DemoArgs;
use super::{say, serve};
use crate::config::{ChainSettings, Config};
use crate::demo::{self, NFT, Node, TOKEN};
use crate::error::bad_input;
use crate::library::{Cursor, DemoChain, Events, Scan, Settings};
use crate::model::{Direction, Event, JobId, Stage};
use crate::store::{Location, Store};

const FLAKY: &str = "/latency=15/errors=0.1/nulls=0.05/tail=0.01";
const LYING: &str = "/latency=10/lies=0.15";
const DEPOSITS_SHOWN: usize = 12;

#[cfg(feature = "test-node")]
/// Prints the URL, and serves for ever.
pub async fn node(args: demo::NodeArgs) -> Result<()> {
    let server = demo::serve_for_tests(args).await?;
    say!("{}", server.url)?;
    std::future::pending().await
}

/// Refuses a store that holds anything but an earlier demo of the same chain.
async fn check_store(store: &Store) -> Result<()> {
    if store.chains().await?.iter().any(|stored| stored.name != "demo") {
        return Err(bad_input!("this store holds a real chain; give the demo one of its own"));
    }
    // An earlier --follow has mined and replaced blocks that this chain does not have.
    if store.tip(&JobId::scan("demo")).await.is_ok_and(|tip| !tip.hashes.is_empty()) {
        return Err(bad_input!("this store has followed an earlier demo; use a new one"));
    }
    Ok(())
}

/// It fails unless what is reported is exactly what the chain has paid.
pub async fn demo(args: DemoArgs) -> Result<()> {
    let built_in = DemoChain::start(args.blocks).await?;
    let (DemoChain { node, server }, blocks) = (&built_in, u64::from(args.blocks));
    let assets = tempfile::NamedTempFile::new()?;
    std::fs::write(&assets, format!("contract,symbol,decimals\nnative,ETH,18\n{TOKEN:#x},TOKEN,18\n{NFT:#x},ART,\n"))?;
    let chain = ChainSettings {
        assets: Some(assets.path().to_owned()),
        rpc: [FLAKY, LYING].map(|faults| format!("{}{faults}", server.url)).into(),
        from: Some(1),
        to: (!args.follow).then_some(blocks),
        name: Some("demo".to_owned()),
        traces: Some(true),
        ..ChainSettings::default()
    };
    let listen = args.listen.or_else(|| args.follow.then(|| "127.0.0.1:0".to_owned()));
    let config = Config { chains: vec![chain], listen, ..Config::default() };
    let scan = Scan::new(&Settings::new(config, args.store.named()?.unwrap_or(Location::Memory)))?;
    let store = scan.store().await?;
    check_store(&store.0).await?;
    store.watch_list().add(built_in.addresses()).await?;
    say!("Scanning {blocks} blocks through two nodes on loopback. One is slow and fails; the other lies.\n")?;
    let scan = scan.run(serve::interruption()?);
    if !args.follow {
        scan.await?;
        return report(&store.0, store.events(Cursor::START).try_collect().await?, node, blocks).await;
    }
    let life = async {
        for second in 1_u64.. {
            sleep(Duration::from_secs(1)).await;
            node.reorg(if second % 9 == 0 { 2 + second % 5 } else { 0 });
            node.mine(1);
            server.set_down(FLAKY, second % 30 >= 20);
        }
    };
    tokio::select! {
        scanned = scan => Ok(scanned?),
        () = life => Ok(()),
        Err(error) = print_live(store.follow(Cursor::START), blocks) => Err(error),
    }
}

fn line(event: &Event) -> String {
    let coins = || {
        let text = format_ether(event.amount.parse::<U256>().unwrap_or_default());
        format!("{:.*}", text.find('.').unwrap_or(0) + 4, text)
    };
    let amount = match (&event.token_id, event.asset == format!("{TOKEN:#x}")) {
        (Some(id), _) => format!("NFT {id}"),
        (None, true) => format!("{} TOKEN", coins()),
        (None, false) => format!("{} ETH", coins()),
    };
    let (kind, label) = (String::from(event.r#type), event.label.as_deref().unwrap_or_default());
    let credit = if event.creditable { "creditable" } else { "" };
    format!("  block {:<5} {kind:<21} {amount:>15}  {:<9} {credit:<11} {label}", event.block_number, event.kind)
}

async fn print_live(mut events: Events, history: u64) -> Result<()> {
    while let Some(event) = events.try_next().await? {
        if event.block_number > history {
            crate::terminal::above_bars(|| say!("{}", line(&event)))?;
        }
    }
    Ok(())
}

/// Prints the deposits, and checks them against what the chain's generator says that it paid.
async fn report(store: &Store, mut deposits: Vec<Event>, node: &Node, blocks: u64) -> Result<()> {
    deposits.retain(|event| event.r#type.direction == Direction::Deposit && event.r#type.stage == Stage::Confirmed);
    deposits.retain(|event| event.block_number <= blocks);
    deposits.sort_by_key(|event| event.block_number);
    say!("")?;
    deposits.iter().take(DEPOSITS_SHOWN).try_for_each(|event| say!("{}", line(event)))?;
    if deposits.len() > DEPOSITS_SHOWN {
        say!("  … and {} more", deposits.len() - DEPOSITS_SHOWN)?;
    }
    let status = store.status().await?;
    let latest = status.chains.iter().flat_map(|chain| &chain.workers).max_by_key(|worker| worker.last_beat);
    say!("\nFaults survived:")?;
    for e in latest.iter().flat_map(|worker| &worker.report.endpoints) {
        let errors = e.faults + e.throttled - e.lies;
        say!(
            "  node {}: {} calls, {errors} errors, {} false replies caught, {} sent as hedges",
            e.label,
            e.calls,
            e.lies,
            e.hedges
        )?;
    }
    let ours: Vec<_> = demo::watched().into_iter().map(|(address, _)| Some(address)).collect();
    let truth = node.truth(1..=blocks, true).into_iter().filter(|paid| !paid.failed && ours.contains(&paid.to));
    let mut truth: Vec<_> = truth.map(|paid| (paid.block_number, paid.tx_hash, paid.to, paid.amount)).collect();
    let mut found: Vec<_> = deposits.into_iter().map(|e| (e.block_number, e.tx_hash, e.to, e.amount)).collect();
    truth.sort();
    found.sort();
    ensure!(
        found == truth,
        "the chain holds {} deposits, but the {} that were reported differ",
        truth.len(),
        found.len()
    );
    Ok(say!("\nAll {} deposits on the chain were reported: none missed, none invented, none twice.", truth.len())?)
}
