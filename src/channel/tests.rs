use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::time::Instant;

use super::*;

const LIMITS: Limits = Limits { items: 6, bytes: 100, items_per_transaction: 3, wait: Duration::from_secs(1) };

#[derive(Clone, Debug)]
enum Step {
    Put { sizes: Vec<usize>, commit: bool },
    Take { sink: usize },
    End { sink: usize, commit: bool },
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        (prop::collection::vec(0..70_usize, 1..5), prop::bool::weighted(0.8))
            .prop_map(|(sizes, commit)| Step::Put { sizes, commit }),
        (0..2_usize).prop_map(|sink| Step::Take { sink }),
        (0..2_usize, any::<bool>()).prop_map(|(sink, commit)| Step::End { sink, commit }),
    ]
}

struct Item {
    id: u64,
    size: usize,
    taken_by: Option<usize>,
}

/// The model is one list of items in order.
async fn follows_the_model(steps: Vec<Step>) {
    let channel = Channel::new(LIMITS);
    let mut takes = [channel.begin_take(), channel.begin_take()];
    let mut model: Vec<Item> = Vec::new();
    let mut counters = Counters::default();
    for step in steps {
        match step {
            Step::Put { sizes, commit } => {
                let mut put = channel.begin_put();
                let mut staged = Vec::new();
                for size in sizes {
                    counters.put_attempts += 1;
                    let outcome = put.put(Arc::new(counters.put_attempts), size);
                    assert_eq!(outcome, if staged.len() < 3 { Ok(()) } else { Err(Full::Transaction) });
                    staged.extend(outcome.ok().map(|()| Item { id: counters.put_attempts, size, taken_by: None }));
                }
                if commit {
                    let bytes: usize = model.iter().chain(&staged).map(|item| item.size).sum();
                    let fits = model.len() + staged.len() <= 6 && (model.is_empty() || bytes <= 100);
                    assert_eq!(put.commit().await, if fits { Ok(()) } else { Err(Full::Channel) });
                    if fits {
                        counters.put_successes += staged.len() as u64;
                        model.extend(staged);
                    }
                }
            }
            Step::Take { sink } => {
                let room = 3 - model.iter().filter(|item| item.taken_by == Some(sink)).count();
                let mut expected = Vec::new();
                for item in model.iter_mut().filter(|item| item.taken_by.is_none()).take(room) {
                    item.taken_by = Some(sink);
                    expected.push(Arc::new(item.id));
                }
                counters.take_attempts += expected.len().max(1) as u64;
                assert_eq!(takes[sink].take().await, expected);
            }
            Step::End { sink, commit } => {
                let take = std::mem::replace(&mut takes[sink], channel.begin_take());
                if commit {
                    take.commit();
                    counters.take_successes += model.extract_if(.., |item| item.taken_by == Some(sink)).count() as u64;
                }
                model.iter_mut().filter(|item| item.taken_by == Some(sink)).for_each(|item| item.taken_by = None);
            }
        }
        assert_eq!(channel.counters(), counters);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_order_of_transactions_agrees_with_a_list(steps in prop::collection::vec(step(), 0..60)) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(follows_the_model(steps));
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_channel_holds_the_source_until_a_take_commits() {
    let channel = Channel::new(LIMITS);
    let start = Instant::now();
    assert!(channel.begin_take().take().await.is_empty());
    assert_eq!(start.elapsed(), LIMITS.wait);

    channel.send(Arc::new(1), 100).await;
    let source = async {
        channel.send(Arc::new(2), 1).await;
        start.elapsed()
    };
    let sink = async {
        let mut take = channel.begin_take();
        take.take().await;
        tokio::time::sleep(Duration::from_millis(4500)).await;
        take.commit();
    };
    assert_eq!(tokio::join!(source, sink).0, Duration::from_millis(5500));
}
