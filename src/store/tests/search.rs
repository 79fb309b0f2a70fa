//! Searches of a log that is long enough for several zones.

use super::bench::{Bench, at, pay};
use crate::model::Event;
use crate::store::{EventQuery, events};

const EVENTS: usize = 36_000;

fn passes(query: &EventQuery, event: &Event) -> bool {
    let is_among = |values: &[String], value: &str| values.is_empty() || values.iter().any(|listed| listed == value);
    Some(event.seq) > query.after
        && query.before.is_none_or(|before| event.seq < before)
        && query.times.as_ref().is_none_or(|times| times.contains(&event.timestamp))
        && is_among(&query.tx_hash, event.tx_hash.as_deref().unwrap())
        && is_among(&query.address, &event.address)
        && is_among(&query.asset, &event.asset)
        && is_among(&query.r#type, &String::from(event.r#type))
        && is_among(&query.chain, &event.chain)
}

pub async fn every_search_finds_what_a_walk_of_the_log_does(bench: Bench) {
    bench.start(4, false).await;
    bench.read_next(&[at(1, [pay("t", "ours")])]).await;
    let (sample, mut rng) = (bench.events().await.remove(0), fastrand::Rng::with_seed(1));
    let types = ["deposit.seen", "deposit.confirmed", "withdrawal.failed"];
    let varied = |index: usize| Event {
        // Old blocks are filled in while new ones come.
        timestamp: if rng.bool() { index as i64 } else { rng.i64(0..EVENTS as i64) },
        tx_hash: Some(rng.u16(..50).to_string()),
        address: rng.u16(..50).to_string(),
        asset: rng.u16(..4).to_string(),
        chain: rng.u16(..2).to_string(),
        r#type: rng.choice(types).unwrap().parse().unwrap(),
        ..sample.clone()
    };
    let more: Vec<_> = (0..EVENTS).map(varied).collect();
    bench.store.write(move |tx| events::append(tx, &more)).await.unwrap();
    let log = bench.store.events(EventQuery { limit: u64::MAX, ..EventQuery::default() }).await.unwrap();

    let mut with_results = 0;
    for _ in 0..150 {
        let mut some_of = |most: u16| -> Vec<_> {
            let count = rng.usize(..8).saturating_sub(5);
            (0..count).map(|_| rng.u16(..most).to_string()).collect()
        };
        let [tx_hash, address, asset, chain] = [50, 50, 5, 3].map(&mut some_of);
        let r#type = some_of(3).iter().map(|index| types[index.parse::<usize>().unwrap()].to_owned()).collect();
        let (first_time, length) = (rng.i64(0..EVENTS as i64), 1 << rng.u8(..16));
        let query = EventQuery {
            after: Some(rng.u64(..EVENTS as u64)).filter(|_| rng.u64(..2) == 1),
            after_id: None,
            before: (rng.u8(..4) == 0).then(|| rng.u64(..EVENTS as u64)),
            limit: 1 << rng.u8(..9),
            newest_first: rng.bool(),
            times: rng.bool().then_some(first_time..=first_time + length),
            tx_hash,
            address,
            asset,
            r#type,
            chain,
        };
        let mut expected: Vec<_> = log.iter().filter(|event| passes(&query, event)).map(|event| event.seq).collect();
        if query.newest_first {
            expected.reverse();
        }
        expected.truncate(query.limit as usize);
        let found: Vec<_> = bench.store.events(query).await.unwrap().iter().map(|event| event.seq).collect();
        assert_eq!(found, expected);
        with_results += usize::from(!found.is_empty());
    }
    assert!(with_results > 50);
}
