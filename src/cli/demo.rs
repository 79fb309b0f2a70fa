//! `chaintap demo`: the real pipeline on the built-in chain.

use std::sync::Arc;
use std::time::Duration;

use alloy_primitives::U256;
use alloy_primitives::utils::format_ether;
use anyhow::{Result, ensure};
use tokio::time::sleep;

use super::args::DemoArgs;
use super::operate::open;
use super::{say, serve};
use crate::config::{ChainSettings, Config};
use crate::demo::{self, Node, Shape, TOKEN};
use crate::error::bad_input;
use crate::model::{Direction, Event, JobId, Role, Stage};
use crate::store::{EventQuery, Location, Store};
use crate::watch::{Entries, Row};

const FINALITY: u64 = 12;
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

/// Refuses a store that holds anything but an earlier demo of the same chain, and watches the demo's addresses.
async fn prepare(store: &Store) -> Result<()> {
    if store.chains().await?.iter().any(|stored| stored.name != "demo") {
        return Err(bad_input!("this store holds a real chain; give the demo one of its own"));
    }
    // An earlier --follow has mined and replaced blocks that this chain does not have.
    if store.tip(&JobId::scan("demo")).await.is_ok_and(|tip| !tip.hashes.is_empty()) {
        return Err(bad_input!("this store has followed an earlier demo; use a new one"));
    }
    let watched = demo::watched();
    let role = |label: &str| label.starts_with("hot wallet").then_some(Role::Payout);
    let rows = watched.iter().map(|(address, label)| Row { address, label, role: role(label), ..Row::default() });
    let entries = Entries::from_list(rows, store.formats(None).await?)?;
    store.watch(None, Arc::new(entries), None).await.map(drop)
}

/// It fails unless what is reported is exactly what the chain has paid.
pub async fn demo(args: DemoArgs) -> Result<()> {
    let store = open(args.store.named()?.unwrap_or(Location::Memory)).await?;
    prepare(&store).await?;
    let node =
        Node::new(Shape { blocks: args.blocks + FINALITY, txs: 6, finality: FINALITY, watched_share: 0.06, seed: 1 });
    let server = demo::serve(node.clone(), 0).await?;
    say!("Scanning {} blocks through two nodes on loopback. One is slow and fails; the other lies.\n", args.blocks)?;
    let chain = ChainSettings {
        rpc: [FLAKY, LYING].map(|faults| format!("{}{faults}", server.url)).into(),
        from: Some(1),
        to: (!args.follow).then_some(args.blocks),
        name: Some("demo".to_owned()),
        traces: Some(true),
        ..ChainSettings::default()
    };
    let listen = args.listen.or_else(|| args.follow.then(|| "127.0.0.1:0".to_owned()));
    let config = Config { chains: vec![chain], listen, ..Config::default() };
    let (engine, setup) = (serve::engine()?, config.setup()?);
    let scan = engine.scan(&setup, async { Ok(store.clone()) });
    if !args.follow {
        scan.await?;
        return report(&store, &node, args.blocks).await;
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
        scanned = scan => scanned,
        () = life => Ok(()),
        Err(error) = print_live(&store, args.blocks) => Err(error),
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

async fn print_live(store: &Store, history: u64) -> Result<()> {
    let mut after = 0;
    loop {
        for event in store.events(EventQuery { after, limit: 1000, ..EventQuery::default() }).await? {
            after = event.seq;
            if event.block_number > history {
                crate::terminal::above_bars(|| say!("{}", line(&event)))?;
            }
        }
        store.news().await;
    }
}

/// Prints the deposits, and checks them against what the chain's generator says that it paid.
async fn report(store: &Store, node: &Node, blocks: u64) -> Result<()> {
    let mut deposits = store.events(EventQuery { limit: u64::MAX, ..EventQuery::default() }).await?;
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
