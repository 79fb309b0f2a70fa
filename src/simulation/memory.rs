//! Bounded memory, on a chain whose blocks are large, or become so at once.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::{sleep, timeout};

use super::networks::{Kind, Network, Slots};
use super::on_paused_clock;
use super::world::{Cluster, LEASE_TIMEOUT, World};
use crate::chain::sparse;
use crate::engine::{Engine, ExportSetup};
use crate::files::{Encoding, Format};
use crate::job::ExportSpec;
use crate::runtime::Runtime;

const LONG_ENOUGH: Duration = Duration::from_secs(120);

/// So many small blocks and then 100 large ones, to be read up to the last that is final.
async fn world(small_blocks: u64, large_megabytes: usize) -> World {
    let network = Arc::new(Slots::new(0, Rng::with_seed(8)));
    network.mine(small_blocks);
    network.set_block_bytes(large_megabytes << 20);
    network.mine(100);
    let mut world = World::of(network, Kind::Slots, Cluster::SMALLEST, Rng::with_seed(8)).await;
    // Real replies of that size would be held back by the pool's own budget.
    world.source.nodes[0].caps.concurrency = NonZeroU32::new(2);
    // So there is no tip, whose blocks would show at once how large the later ones are.
    world.source.to = Some(world.network.finalized());
    world
}

/// The most that the blocks of a scan of such a world take at once.
fn peak_megabytes(small_blocks: u64, large_megabytes: usize) -> usize {
    let scan = async move {
        let mut world = world(small_blocks, large_megabytes).await;
        world.revive();
        sleep(LONG_ENOUGH).await;
        assert_eq!(world.status().await.unwrap().covered, [[1, world.network.finalized()]]);
    };
    let on_a_new_thread = std::thread::spawn(|| {
        on_paused_clock(scan);
        sparse::peak_bytes() >> 20
    });
    on_a_new_thread.join().unwrap()
}

#[test]
fn large_blocks_stay_within_the_window_even_after_small_ones() {
    let large_throughout = peak_megabytes(0, 7);
    assert!((14..=64).contains(&large_throughout), "{large_throughout} MB");
    // A run that was cut for small blocks is given up, with the few that arrive together.
    let large_all_at_once = peak_megabytes(100, 50);
    assert!((128..=128 + 3 * 50).contains(&large_all_at_once), "{large_all_at_once} MB");
}

#[test]
fn an_export_gets_past_large_blocks_in_the_middle_of_a_partition() {
    on_paused_clock(async {
        let (world, folder) = (world(300, 50).await, tempfile::tempdir().unwrap());
        let out = folder.path().to_str().unwrap().to_owned();
        let encoding = Encoding { format: Format::Csv, is_hex: false };
        let export = ExportSpec {
            out,
            encoding,
            rows: Default::default(),
            from_time: None,
            to_time: None,
            partition_size: 1000,
            is_shared: false,
        };
        let setup =
            ExportSetup { source: world.source.clone(), export, worker: "w".to_owned(), lease_timeout: LEASE_TIMEOUT };
        let engine = Engine { runtime: Runtime::simulated(1), stop: Default::default(), explain: ToString::to_string };
        timeout(LONG_ENOUGH, engine.export(setup, &world.store)).await.expect("it ends").unwrap();

        let file = std::fs::read_dir(folder.path().join("transfers")).unwrap().next().unwrap().unwrap().path();
        let rows = std::fs::read_to_string(file).unwrap().lines().skip(1).count();
        let truth = world.network.truth();
        assert_eq!(rows, truth.iter().filter(|paid| paid.payment.block_number <= world.network.finalized()).count());
    });
}
