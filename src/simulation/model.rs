//! The promises, checked against what the chain's generator says that it paid.

use std::collections::{BTreeMap, BTreeSet};

use super::world::World;
use crate::demo::Payment;
use crate::model::{Direction, Event, Heights, Stage};
use crate::store::EventQuery;

type Fact = (Direction, Payment);

fn fact(event: &Event) -> Fact {
    let Event { block_number, tx_hash, kind, asset, from, to, amount, r#type, .. } = event.clone();
    (
        r#type.direction,
        Payment { block_number, tx_hash, kind, asset, from, to, amount, failed: r#type.stage == Stage::Failed },
    )
}

fn truth(world: &World, heights: Heights, addresses: &[String]) -> Vec<Fact> {
    let is_ours = |end: &Option<String>| end.as_ref().is_some_and(|address| addresses.contains(address));
    let facts = |paid: Payment| {
        let withdrawal = is_ours(&paid.from).then(|| (Direction::Withdrawal, paid.clone()));
        withdrawal.into_iter().chain((is_ours(&paid.to) && !paid.failed).then_some((Direction::Deposit, paid)))
    };
    let mut facts: Vec<_> = world.node.truth(heights, false).into_iter().flat_map(facts).collect();
    facts.sort();
    facts
}

async fn events(world: &World) -> Vec<Event> {
    world.store.events(EventQuery { limit: u64::MAX, ..EventQuery::default() }).await.unwrap()
}

/// The latest event of each deposit and withdrawal. It panics if one moves in a way that it must not.
fn latest(events: &[Event]) -> Vec<&Event> {
    let mut latest: BTreeMap<_, &Event> = BTreeMap::new();
    for event in events {
        let before = latest.insert((&event.transfer_id, event.r#type.direction), event);
        let is_allowed = match (before.map(|before| before.r#type.stage), event.r#type.stage) {
            (None | Some(Stage::Reverted), stage) => stage != Stage::Reverted,
            (Some(Stage::Seen), Stage::Confirmed | Stage::Reverted) => {
                before.is_some_and(|seen| (&seen.block_hash, seen.creditable) == (&event.block_hash, event.creditable))
            }
            _ => false,
        };
        assert!(is_allowed, "{event:?} follows {before:?}");
    }
    latest.into_values().collect()
}

pub async fn is_finished(world: &World) -> Result<(), String> {
    let (status, finalized, head) = (world.store.status().await.unwrap(), world.node.finalized(), world.node.head());
    let chain = status.chains.first().ok_or("the scan has not begun")?;
    assert_eq!(chain.halted, None);
    if chain.covered != [[1, finalized]] || chain.backlog > 0 {
        return Err(format!("{finalized} is final, but the store has {chain:?}"));
    }
    let tip = world.tip().await;
    if tip != world.node.tip() {
        return Err(format!("the tip is {tip:?}, but the chain has {:?}", world.node.tip()));
    }
    let open = truth(world, finalized + 1..=head, &[&world.watched[..], &world.removed].concat());
    if let Some(stale) =
        latest(&events(world).await).iter().find(|e| e.r#type.stage == Stage::Seen && !open.contains(&fact(e)))
    {
        return Err(format!("{stale:?} is not in the tip, yet is neither confirmed nor reverted"));
    }
    match status.relays.first() {
        Some(relay) if relay.behind == 0 => Ok(()),
        relay => Err(format!("the relay has not delivered: {relay:?}")),
    }
}

pub async fn check(world: &World) -> Vec<Event> {
    let (events, finalized) = (events(world).await, world.node.finalized());
    assert!(events.iter().map(|event| event.seq).eq(1..=events.len() as u64), "seq has holes");
    assert_eq!(events.iter().map(|event| &event.id).collect::<BTreeSet<_>>().len(), events.len(), "ids repeat");

    let settled =
        latest(&events).into_iter().filter(|event| matches!(event.r#type.stage, Stage::Confirmed | Stage::Failed));
    let (of_removed, of_watched): (Vec<_>, Vec<_>) = settled.partition(|event| world.removed.contains(&event.address));
    let mut reported: Vec<_> = of_watched.into_iter().map(fact).collect();
    reported.sort();
    assert!(reported == truth(world, 1..=finalized, &world.watched), "something is missed, invented or reported twice");
    let possible = truth(world, 1..=finalized, &world.removed);
    assert!(of_removed.into_iter().all(|event| possible.contains(&fact(event))), "something is invented");

    let committed: u64 = world.store.status().await.unwrap().chains[0].workers.iter().map(|worker| worker.blocks).sum();
    assert!(committed == finalized || world.has_rescanned, "{committed} commits for {finalized} blocks");

    let mut delivered = 0;
    for event in world.receiver.received.lock().iter() {
        assert!(event.seq <= delivered + 1, "event {} came after {delivered}", event.seq);
        assert_eq!(*event, events[event.seq as usize - 1]);
        delivered = delivered.max(event.seq);
    }
    assert_eq!(delivered, events.len() as u64);
    events
}
