//! Schedules that are too particular to come by chance.

use std::time::Duration;

use tokio::time::sleep;

use super::networks::{FINALITY, Kind};
use super::world::{Cluster, World};
use super::{finish, model, on_paused_clock};
use crate::model::{Event, Height, Stage};
use crate::status::ChainStatus;

const SETTLED: Duration = Duration::from_secs(30);

async fn caught_up(seed: u64, kind: Kind) -> World {
    let mut world = World::new(seed, kind, Cluster::SMALLEST).await;
    finish(&mut world).await;
    world
}

/// Whether the chain has a block at a height.
fn is_filled(world: &World, height: Height) -> bool {
    let hashes = world.network.hashes();
    hashes[&height] != hashes[&(height - 1)]
}

#[test]
fn a_deeper_reorg_is_undone_at_any_moment_of_undoing_another() {
    for kind in [Kind::Accounts, Kind::Slots] {
        on_paused_clock(async {
            let mut world = caught_up(1, kind).await;
            for pause in (0..1200).step_by(15) {
                world.network.reorg(2);
                sleep(Duration::from_millis(pause)).await;
                world.network.reorg(4);
                finish(&mut world).await;
            }
        });
    }
}

#[test]
fn orphans_are_taken_back_even_while_the_blocks_in_their_place_cannot_be_read() {
    on_paused_clock(async {
        let mut world = caught_up(1, Kind::Coins).await;
        let orphans = world.true_tip();
        let standing = async |world: &World| {
            let events = world.events().await;
            let is_in_orphan = |event: &Event| orphans.get(&event.block_number) == Some(&event.block_hash);
            let latest = model::latest(&events, &world.records);
            latest.iter().filter(|event| is_in_orphan(event) && event.r#type.stage != Stage::Reverted).count()
        };
        assert!(standing(&world).await > 0);
        // Its headers stay true, which is all that the search for the fork needs.
        world.endpoints[0].faults().lock().lies = 1.0;
        world.network.reorg(FINALITY);
        sleep(SETTLED).await;
        assert_eq!(standing(&world).await, 0);
        world.calm_down();
        finish(&mut world).await;
    });
}

#[test]
fn a_block_that_failed_at_the_tip_is_retried_by_the_next_leader() {
    on_paused_clock(async {
        let mut world = caught_up(1, Kind::Accounts).await;
        for depth in [2, 5] {
            world.network.poison(&[world.network.head() + 6 - depth]);
            world.network.mine(6);
            sleep(SETTLED).await;
            let tip = world.tip().await;
            assert_eq!((tip.len(), tip.last_key_value()), (5, world.true_tip().last_key_value()));
            world.kill_all();
            world.network.poison(&[]);
            finish(&mut world).await;
        }
    });
}

#[test]
fn a_reorg_of_final_blocks_halts_the_chain_until_the_rewind_that_it_names() {
    for kind in Kind::ALL {
        on_paused_clock(async {
            let mut world = caught_up(2, kind).await;
            let (before, depth) = (world.network.hashes(), world.network.head() - world.network.finalized() + 3);
            world.network.reorg(depth);
            world.network.mine(FINALITY);
            sleep(SETTLED).await;
            let after = world.network.hashes();
            let common = *before.iter().rfind(|(height, hash)| after[height] == **hash).unwrap().0;
            let reason = world.status().await.unwrap().halted.expect("it has halted");
            assert!(reason.contains(&format!("the last common block is {common};")), "{kind:?}: {reason}");
            world.rewind(common).await;
            finish(&mut world).await;
        });
    }
}

#[test]
fn a_skipped_block_reports_nothing_until_it_is_rescanned() {
    on_paused_clock(async {
        let mut world = World::new(3, Kind::Accounts, Cluster::SMALLEST).await;
        world.network.poison(&[3]);
        world.revive();
        sleep(SETTLED).await;
        world.skip(3..=3).await;
        assert!(finish(&mut world).await.iter().all(|event| event.block_number != 3));
        world.network.poison(&[]);
        world.rescan(3..=3).await;
        assert!(finish(&mut world).await.iter().any(|event| event.block_number == 3));
    });
}

#[test]
fn a_store_from_a_backup_confirms_the_same_transfers_under_the_same_ids() {
    for kind in Kind::ALL {
        on_paused_clock(async {
            let mut world = caught_up(4, kind).await;
            world.back_up().await;
            let confirmed_ids = async |world: &mut World| {
                let mut events = finish(world).await;
                events.retain(|event| event.r#type.stage == Stage::Confirmed);
                events.into_iter().map(|event| event.id).collect::<std::collections::BTreeSet<_>>()
            };
            let at_backup = confirmed_ids(&mut world).await;
            world.network.reorg(3);
            finish(&mut world).await;
            world.network.mine(2 * FINALITY);
            let at_loss = confirmed_ids(&mut world).await;
            let backup = world.backup.take().unwrap();
            world.restore(backup).await;
            assert!(at_loss.len() > at_backup.len());
            assert_eq!(confirmed_ids(&mut world).await, at_loss, "{kind:?}");
        });
    }
}

#[test]
fn change_that_passed_for_a_deposit_above_a_gap_is_taken_back() {
    on_paused_clock(async {
        let mut world = World::new(5, Kind::Coins, Cluster::SMALLEST).await;
        world.network.poison(&Vec::from_iter(1..30));
        world.revive();
        sleep(4 * SETTLED).await;
        let above_the_gap = world.events().await;
        assert!(!above_the_gap.is_empty() && above_the_gap.iter().all(|event| event.r#type.stage != Stage::Confirmed));
        world.network.poison(&[]);
        let since = finish(&mut world).await.split_off(above_the_gap.len());
        assert!(since.iter().any(|event| event.r#type.stage == Stage::Reverted && event.creditable));
    });
}

#[test]
fn a_block_that_a_node_calls_skipped_is_never_held_as_empty() {
    on_paused_clock(async {
        let mut world = World::new(6, Kind::Slots, Cluster::SMALLEST).await;
        finish(&mut world).await;
        world.kill_all();
        let held = world.network.finalized();
        world.network.mine(40);
        world.endpoints[0].faults().lock().nulls = 0.3;
        world.revive();
        let mut has_failed = false;
        for _ in 0..100 {
            sleep(Duration::from_millis(100)).await;
            let (status, events) = (world.status().await.unwrap(), world.events().await);
            has_failed |= !status.failed.is_empty();
            for one in model::expected(&world).iter().filter(|one| one.fact.payment.block_number > held) {
                let is_held = status
                    .covered
                    .iter()
                    .any(|[first, last]| (*first..=*last).contains(&one.fact.payment.block_number));
                assert!(!is_held || events.iter().any(|event| event.tx_hash == one.fact.payment.tx_hash));
            }
        }
        assert!(has_failed);
        world.calm_down();
        finish(&mut world).await;
    });
}

#[test]
fn a_last_height_that_is_empty_is_held_only_once_the_block_above_it_is_final() {
    on_paused_clock(async {
        let mut world = World::new(7, Kind::Slots, Cluster::SMALLEST).await;
        while is_filled(&world, world.network.head() - 1) {
            world.network.mine(1);
        }
        let last = world.network.head() - 1;
        world.source.to = Some(last);
        world.source.options.confirmations = Some(2);
        world.revive();
        sleep(SETTLED).await;
        let waiting = world.status().await.unwrap();
        sleep(SETTLED).await;
        let calls = |status: &ChainStatus| status.workers[0].report.endpoints[0].calls;
        let calls_meanwhile = calls(&world.status().await.unwrap()) - calls(&waiting);
        assert!(calls_meanwhile < 20, "{calls_meanwhile} calls were made only to wait");
        assert!(
            waiting.finalized == Some(last) && waiting.checkpoint < Some(last) && waiting.failed.is_empty(),
            "{waiting:?}"
        );
        world.network.mine(1);
        sleep(SETTLED).await;
        let ended = world.status().await.unwrap();
        assert_eq!((ended.live_workers().count(), ended.covered), (0, vec![[1, last]]));
    });
}
