//! Drives the real scanner, channel, store and relays on a paused clock through a seeded schedule of faults.
//!
//! `CHAINTAP_SEEDS=17..18` replays one seed, and `CHAINTAP_SEEDS=0..10000` runs many.

mod bill;
mod model;
mod world;

use std::panic::catch_unwind;
use std::time::Duration;

use rayon::iter::{IntoParallelIterator, ParallelIterator};
use tokio::time::{Instant, sleep};

use self::world::World;
use crate::model::Event;

const FAULTY_FOR: Duration = Duration::from_secs(10);
/// Longer than any back-off, rest or freeze.
const TIME_TO_FINISH: Duration = Duration::from_secs(120);

fn on_paused_clock<T>(story: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(story)
}

async fn finish(world: &mut World) -> Vec<Event> {
    let calm_since = Instant::now();
    while let Err(unfinished) = model::is_finished(world).await {
        assert!(calm_since.elapsed() < TIME_TO_FINISH, "it does not finish: {unfinished}");
        sleep(Duration::from_millis(500)).await;
        world.revive();
    }
    model::check(world).await
}

fn run(seed: u64) -> Vec<Event> {
    on_paused_clock(async {
        let (mut world, started) = (World::new(seed).await, Instant::now());
        if world.rng.bool() {
            world.start_badly();
        }
        while started.elapsed() < FAULTY_FOR {
            sleep(Duration::from_millis(world.rng.u64(..600))).await;
            world.misbehave().await;
            world.revive();
        }
        world.calm_down();
        finish(&mut world).await
    })
}

#[test]
fn the_promises_hold_under_every_schedule() {
    let seeds = std::env::var("CHAINTAP_SEEDS").unwrap_or("0..200".to_owned());
    let (first, end) = seeds.split_once("..").expect("seeds look like 0..200");
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    // A pool of its own, since the other tests' CPU work must not wait behind these runs.
    let pool = rayon::ThreadPoolBuilder::new().stack_size(crate::runtime::STACK_BYTES).build().unwrap();
    let failed: Vec<_> =
        pool.install(|| seeds.into_par_iter().filter(|seed| catch_unwind(|| run(*seed)).is_err()).collect());
    assert!(failed.is_empty(), "{} seeds failed; replay one with CHAINTAP_SEEDS=N..N+1: {failed:?}", failed.len());
}

#[test]
fn a_seed_replays_its_run() {
    for seed in [1, 2] {
        let events = run(seed);
        assert!(events.len() > 10);
        assert_eq!(events, run(seed));
    }
}

#[test]
fn a_deeper_reorg_is_undone_at_any_moment_of_undoing_another() {
    on_paused_clock(async {
        let mut world = World::new(1).await;
        finish(&mut world).await;
        for pause in (0..1200).step_by(15) {
            world.node.reorg(2);
            sleep(Duration::from_millis(pause)).await;
            world.node.reorg(4);
            finish(&mut world).await;
        }
    });
}

#[test]
fn a_block_that_failed_at_the_tip_is_retried_by_the_next_assignee() {
    on_paused_clock(async {
        let mut world = World::new(1).await;
        finish(&mut world).await;
        for depth in [2, 5] {
            world.node.poison([world.node.head() + 6 - depth]);
            world.node.mine(6);
            sleep(Duration::from_secs(30)).await;
            let tip = world.tip().await;
            assert_eq!((tip.len(), tip.last_key_value()), (5, world.node.tip().last_key_value()));
            world.crash_all();
            world.node.poison([]);
            finish(&mut world).await;
        }
    });
}
