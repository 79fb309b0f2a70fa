//! What following a chain costs in calls. `--nocapture` prints the figures behind the manual's table.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::{on_paused_clock, world};
use crate::chain::Options;
use crate::demo::{Faults, Node, Provider, Shape};
use crate::job::{Admission, Context, Lists, Scan, ScanSpec, Source, SourceSpec};
use crate::pool::Pool;
use crate::runtime::Runtime;
use crate::store::{ListClaim, Location, Store};

const MS: Duration = Duration::from_millis(1);
const BLOCKS_TO_LEARN: u32 = 20;
const BLOCKS_COUNTED: u32 = 60;

struct Following {
    node: Arc<Node>,
    providers: Vec<Arc<Provider>>,
    store: Store,
    pool: Arc<Pool>,
    _scan: AbortOnDropHandle<()>,
}

impl Following {
    async fn start(finality: u64, endpoints: u64, adjust: impl Fn(SourceSpec) -> SourceSpec) -> Self {
        let node = Node::new(Shape { blocks: finality + 1, txs: 1, finality, watched_share: 0.0, seed: 1 });
        let faults = Faults { latency: 20 * MS, ..Faults::default() };
        let providers: Vec<_> = (0..endpoints).map(|seed| Provider::new(node.clone(), faults, seed)).collect();
        let (runtime, lease_timeout) = (Runtime::simulated(1), 5000 * MS);
        let store = Store::open(&Location::Memory, lease_timeout, runtime.clone()).await.unwrap();
        let source = Source::connect(
            adjust(world::source(providers.iter().map(|provider| provider.clone() as _))),
            &[],
            runtime,
        )
        .await
        .unwrap();
        let (pool, context) = (source.heads.pool.clone(), Context::new(&store, "w", lease_timeout, Default::default()));
        let lists = Lists::new(&source);
        let admission = Admission::new(source, ScanSpec::default(), lists, ListClaim::Agree).await.unwrap();
        let scan = Scan::open(admission, context).await.unwrap();
        let _scan = AbortOnDropHandle::new(tokio::spawn(async { drop(scan.run().await) }));
        sleep(3000 * MS).await;
        Self { node, providers, store, pool, _scan }
    }

    async fn mine(&self, blocks: u32, period: Duration) {
        let start = Instant::now();
        for block in 1..=blocks {
            sleep_until(start + period * block).await;
            self.node.mine(1);
        }
    }

    /// The calls a block to each endpoint, once the scan has learnt the block interval.
    async fn calls_a_block(&self, period: Duration) -> Vec<f64> {
        let calls = || self.pool.status().into_iter().map(|endpoint| endpoint.calls);
        self.mine(BLOCKS_TO_LEARN, period).await;
        let before: Vec<_> = calls().collect();
        self.mine(BLOCKS_COUNTED, period).await;
        calls().zip(before).map(|(now, before)| (now - before) as f64 / f64::from(BLOCKS_COUNTED)).collect()
    }

    async fn has_read_the_head(&self) -> bool {
        self.store.tip(&world::job()).await.unwrap().hashes.contains_key(&self.node.head())
    }
}

#[test]
fn following_takes_under_four_and_a_half_calls_a_block_at_any_pace() {
    for (millis, finality) in
        [(12_000, 80), (5000, 40), (2000, 600), (2000, 2), (1000, 1200), (1000, 0), (450, 2), (250, 1200)]
    {
        let calls = on_paused_clock(async {
            Following::start(finality, 1, |spec| spec).await.calls_a_block(millis * MS).await
        });
        println!("a block every {millis} ms, final {finality} below the head: {:.2} calls a block", calls[0]);
        assert!((2.0..4.5).contains(&calls[0]), "{millis} ms: {calls:?}");
    }
}

#[test]
fn a_spare_endpoint_is_seldom_asked_until_the_other_stands_still_or_hangs() {
    let troubles: [fn(&mut Faults); 2] = [|faults| faults.view.behind = 5, |faults| faults.hangs = 1.0];
    for trouble in troubles {
        on_paused_clock(async {
            let following = Following::start(64, 3, |spec| spec).await;
            let calls = following.calls_a_block(2000 * MS).await;
            assert!(calls.iter().sum::<f64>() < 4.5 && calls[1..].iter().all(|spare| *spare < 0.6), "{calls:?}");
            sleep(1000 * MS).await;
            trouble(&mut following.providers[0].faults.lock());
            following.mine(1, 1000 * MS).await;
            sleep(2500 * MS).await;
            assert!(following.has_read_the_head().await);
        });
    }
}

#[test]
fn a_head_that_a_spare_endpoint_gave_before_a_reorg_confirms_nothing() {
    on_paused_clock(async {
        let options = Options { confirmations: Some(2), ..Options::default() };
        let following = Following::start(64, 2, |spec| SourceSpec { options: options.clone(), ..spec }).await;
        for _ in 0..12 {
            following.mine(3, 2000 * MS).await;
            sleep(1000 * MS).await;
            following.node.reorg(1);
            following.node.mine(1);
            sleep(3000 * MS).await;
        }
        let status = following.store.status().await.unwrap().chains.remove(0);
        assert_eq!((status.halted, status.checkpoint), (None, Some(following.node.head() - 1)));
    });
}

#[test]
fn no_look_comes_sooner_than_the_poll_interval() {
    on_paused_clock(async {
        let following = Following::start(64, 1, |spec| SourceSpec { poll_interval: 20_000 * MS, ..spec }).await;
        let calls = following.calls_a_block(2000 * MS).await;
        assert!(calls[0] <= 2.25, "two calls a block, and two a look: {calls:?}");
        sleep(21_000 * MS).await;
        assert!(following.has_read_the_head().await);
    });
}
