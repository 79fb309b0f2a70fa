//! Nothing blocks the rest: one stuck block, worker or relay holds up only itself. Times are the paused clock's.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::model::{self, Fact};
use super::networks::{FINALITY, Kind};
use super::receiver::Mood;
use super::world::{Cluster, LEASE_TIMEOUT, World};
use super::{finish, on_paused_clock};
use crate::model::{Direction, Event, Height, Stage};

/// In this time a deposit is reported if nothing is wrong.
const PROMPTLY: Duration = Duration::from_secs(2);
/// In this time a block is found to have failed, and the others of its span go on without it.
const TO_FAIL: Duration = Duration::from_secs(20);

/// The deposits that the chain has at these heights, but for those that are locked.
fn deposits(world: &World, is_wanted: impl Fn(Height) -> bool) -> BTreeSet<Fact> {
    let facts = model::expected(world).into_iter().filter(|one| one.is_spendable(world)).map(|one| one.fact);
    facts.filter(|fact| fact.direction == Direction::Deposit && is_wanted(fact.payment.block_number)).collect()
}

/// Fails unless each of these deposits has reached the first receiver at this stage, or a later one, within the time.
async fn assert_received(world: &World, wanted: &BTreeSet<Fact>, stage: Stage, within: Duration) {
    assert!(!wanted.is_empty());
    let started = Instant::now();
    loop {
        let has_come = |event: &&Event| [stage, Stage::Confirmed].contains(&event.r#type.stage);
        let received: BTreeSet<_> = world.receivers[0].received.lock().iter().filter(has_come).map(Fact::of).collect();
        let Some(lacking) = wanted.difference(&received).next() else { return };
        assert!(started.elapsed() < within, "{:?}: {lacking:?} is not {stage} after {within:?}", world.kind);
        sleep(Duration::from_millis(100)).await;
    }
}

/// Mines blocks, and expects their deposits to be seen, and to reach `when_final` if they are final.
async fn assert_keeps_up(world: &World, when_final: Stage, within: Duration) {
    let old_head = world.network.head();
    world.network.mine(2 * FINALITY);
    let finalized = world.network.finalized();
    let (new, new_and_final) =
        (deposits(world, |at| at > old_head), deposits(world, |at| old_head < at && at <= finalized));
    tokio::join!(
        assert_received(world, &new, Stage::Seen, within),
        assert_received(world, &new_and_final, when_final, within)
    );
}

fn on_every_chain(cluster: Cluster, story: impl AsyncFn(&mut World)) {
    for (seed, kind) in (0..6).zip(Kind::ALL.into_iter().cycle()) {
        on_paused_clock(async {
            let mut world = World::new(seed, kind, cluster).await;
            story(&mut world).await;
        });
    }
}

#[test]
fn a_block_that_keeps_failing_holds_up_no_other() {
    on_every_chain(Cluster::SMALLEST, async |world| {
        let hashes = world.network.hashes();
        let stuck = (2..).find(|height| hashes[height] != hashes[&(height - 1)]).unwrap();
        world.network.poison(&[stuck]);
        world.revive();
        // Coins are confirmed in order, so above the gap they can only be seen.
        let when_final = if world.kind == Kind::Coins { Stage::Seen } else { Stage::Confirmed };
        let others = deposits(world, |at| at != stuck && at <= world.network.finalized());
        assert_received(world, &others, when_final, TO_FAIL).await;
        assert_keeps_up(world, when_final, PROMPTLY).await;
        sleep(TO_FAIL).await;
        let failed = world.status().await.unwrap().failed;
        assert!(failed.iter().any(|failed| failed.block == stuck), "{:?}: {stuck} is not among {failed:?}", world.kind);
        world.calm_down();
        finish(world).await;
    });
}

#[test]
fn a_frozen_worker_holds_up_its_work_for_a_lease_at_most() {
    on_every_chain(Cluster { workers: 2, ..Cluster::SMALLEST }, async |world| {
        finish(world).await;
        let workers = world.status().await.unwrap().workers;
        let leader = &workers.iter().find(|worker| worker.follows_tip).unwrap().name;
        let process = world.processes.iter().flatten().find(|process| process.name == *leader).unwrap();
        process.runtime.freeze(Duration::from_secs(60));
        assert_keeps_up(world, Stage::Confirmed, LEASE_TIMEOUT + PROMPTLY).await;
        assert_keeps_up(world, Stage::Confirmed, PROMPTLY).await;
        sleep(Duration::from_secs(60)).await;
        finish(world).await;
    });
}

#[test]
fn a_relay_that_hangs_holds_up_neither_the_scan_nor_another_relay() {
    on_every_chain(Cluster { relays: 2, ..Cluster::SMALLEST }, async |world| {
        let delivered = finish(world).await.len() as u64;
        *world.receivers[1].mood.lock() = Mood::Hangs;
        assert_keeps_up(world, Stage::Confirmed, PROMPTLY).await;
        assert_keeps_up(world, Stage::Confirmed, PROMPTLY).await;
        assert_eq!(world.store.status().await.unwrap().relays[1].cursor, delivered);
    });
}

#[test]
fn after_downtime_new_deposits_come_before_the_gap() {
    on_every_chain(Cluster::SMALLEST, async |world| {
        finish(world).await;
        world.kill_all();
        world.network.mine(150);
        world.endpoints[0].faults().lock().latency = Duration::from_millis(200);
        world.source.nodes[0].caps.concurrency = std::num::NonZeroU32::new(4);
        world.revive();
        let open = deposits(world, |at| at > world.network.finalized());
        assert_received(world, &open, Stage::Seen, LEASE_TIMEOUT + 4 * PROMPTLY).await;
        assert!(world.status().await.unwrap().backlog > 50, "the gap was filled first");
        finish(world).await;
    });
}
