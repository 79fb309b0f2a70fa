//! Drives the real engine on a paused clock through a seeded schedule of faults and operator's commands.
//!
//! `CHAINTAP_SEEDS=17..18` replays one seed, and `CHAINTAP_SEEDS=0..10000` runs many.

mod bill;
mod isolation;
mod memory;
mod mischief;
mod model;
mod networks;
mod operator;
mod receiver;
mod stories;
mod world;

use std::collections::BTreeSet;
use std::panic::catch_unwind;
use std::time::Duration;

use fastrand::Rng;
use rayon::iter::{IntoParallelIterator, ParallelIterator};
use tokio::time::{Instant, sleep};

use self::networks::{FINALITY, Kind};
use self::world::{Cluster, World};
use crate::model::Event;

const FAULTY_FOR: Duration = Duration::from_secs(10);
/// Longer than any back-off, rest or freeze.
const TIME_TO_FINISH: Duration = Duration::from_secs(120);
/// Under a quorum an endpoint that has lied once is set aside for this long, and a dishonest one cannot stand in for it.
const SET_ASIDE_FOR: Duration = Duration::from_secs(600);

fn on_paused_clock<T>(story: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(story)
}

/// Keeps every worker running until all is done, and then checks the promises.
async fn finish(world: &mut World) -> Vec<Event> {
    let calm_since = Instant::now();
    let has_unchecked_lies = world.kind == Kind::Slots && world.source.quorum > 1;
    let patience = TIME_TO_FINISH + if has_unchecked_lies { SET_ASIDE_FOR } else { Duration::ZERO };
    world.revive();
    while let Some(unfinished) = model::unfinished(world).await {
        assert!(calm_since.elapsed() < patience, "it does not finish: {unfinished}");
        sleep(Duration::from_millis(500)).await;
        world.revive();
    }
    model::check(world).await
}

fn kind_of(seed: u64) -> Kind {
    Kind::ALL[seed as usize % Kind::ALL.len()]
}

async fn random_world(seed: u64) -> World {
    let mut rng = Rng::with_seed(!seed);
    let (quorum, endpoints) = if rng.u8(..4) == 0 { (2, 3) } else { (1, rng.usize(1..3)) };
    let mut world =
        World::new(seed, kind_of(seed), Cluster { workers: rng.usize(1..=5), endpoints, quorum, relays: 1 }).await;
    if rng.u8(..3) == 0 {
        world.watch_wallet().await;
    }
    world.revive();
    if quorum > 1 {
        world.corrupt_an_endpoint();
    }
    if rng.bool() {
        world.start_badly();
    }
    world
}

fn run(seed: u64) -> Vec<Event> {
    on_paused_clock(async {
        let (mut world, started) = (random_world(seed).await, Instant::now());
        // Without an operator, every block must be committed exactly once.
        let has_operator = world.rng.u8(..3) > 0;
        while started.elapsed() < FAULTY_FOR {
            sleep(Duration::from_millis(world.rng.u64(..600))).await;
            match world.rng.u8(..6) {
                0 if has_operator => world.operate().await,
                _ => world.misbehave(),
            }
            world.revive();
        }
        world.calm_down();
        world.network.mine(world.rng.u64(..=FINALITY));
        finish(&mut world).await
    })
}

#[test]
fn the_promises_hold_under_every_schedule() {
    let seeds = std::env::var("CHAINTAP_SEEDS").unwrap_or("0..200".to_owned());
    let (first, end) = seeds.split_once("..").expect("seeds look like 0..200");
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    assert!(!seeds.is_empty(), "there is no seed to run");
    // A pool of its own, since the other tests' CPU work must not wait behind these runs.
    let pool = rayon::ThreadPoolBuilder::new().stack_size(crate::runtime::STACK_BYTES).build().unwrap();
    let failed: Vec<_> =
        pool.install(|| seeds.into_par_iter().filter(|seed| catch_unwind(|| run(*seed)).is_err()).collect());
    assert!(failed.is_empty(), "{} seeds failed; replay one with CHAINTAP_SEEDS=N..N+1: {failed:?}", failed.len());
}

#[test]
fn a_seed_replays_its_run() {
    for seed in 0..3 {
        let events = run(seed);
        assert!(events.len() > 10);
        assert_eq!(events, run(seed));
    }
}

#[test]
fn the_schedules_meet_every_verdict_on_every_chain() {
    for kind in Kind::ALL {
        let events: Vec<_> = (0..12).filter(|seed| kind_of(*seed) == kind).flat_map(run).collect();
        let types: BTreeSet<_> = events.iter().map(|event| String::from(event.r#type)).collect();
        assert!(types.len() >= 6, "{kind:?} has only {types:?}");
        let verdicts: BTreeSet<_> = events.iter().map(|event| (event.creditable, event.own_funds)).collect();
        assert_eq!(verdicts.len(), 4, "{kind:?} has only {verdicts:?}");
    }
}
