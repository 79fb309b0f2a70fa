//! The promises, checked against what the chain says that it paid.

use std::collections::{BTreeMap, BTreeSet};

use rangemap::RangeInclusiveSet;

use super::networks::Truth;
use super::operator::Records;
use super::world::World;
use crate::demo::Payment;
use crate::model::{Direction, Event, Height, Role, Stage};

/// One end of a payment, as both the chain and an event can state it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fact {
    pub direction: Direction,
    pub payment: Payment,
}

impl Fact {
    pub fn of(event: &Event) -> Self {
        let Event { block_number, tx_hash, kind, asset, from, to, amount, r#type, .. } = event.clone();
        let failed = r#type.stage == Stage::Failed;
        Self {
            direction: r#type.direction,
            payment: Payment { block_number, tx_hash, kind, asset, from, to, amount, failed },
        }
    }

    fn address(&self) -> &Option<String> {
        match self.direction {
            Direction::Deposit => &self.payment.to,
            Direction::Withdrawal => &self.payment.from,
        }
    }

    fn height(&self) -> Height {
        self.payment.block_number
    }
}

/// A deposit or a withdrawal that the chain holds, of an address that is watched or has been.
pub struct Expected {
    pub fact: Fact,
    truth: Truth,
}

/// All of them, in the order of the chain.
pub fn expected(world: &World) -> Vec<Expected> {
    let Records { watched, removed, .. } = &world.records;
    let mut expected = Vec::new();
    for truth in world.network.truth() {
        for direction in [Direction::Withdrawal, Direction::Deposit] {
            let fact = Fact { direction, payment: truth.payment.clone() };
            let is_ours =
                fact.address().as_ref().is_some_and(|ours| watched.contains_key(ours) || removed.contains(ours));
            if is_ours && (direction == Direction::Withdrawal || !fact.payment.failed) {
                expected.push(Expected { fact, truth: truth.clone() });
            }
        }
    }
    expected
}

impl Expected {
    /// Otherwise it may be reported, but need not be.
    pub fn is_required(&self, records: &Records) -> bool {
        let is_watched = self.fact.address().as_ref().is_some_and(|address| records.watched.contains_key(address));
        is_watched && !records.given_up.contains(&self.fact.height())
    }

    pub fn is_spendable(&self, world: &World) -> bool {
        self.truth.unlocks_at <= world.network.head()
    }

    fn is_settled(&self, world: &World) -> bool {
        self.fact.height() <= world.network.finalized() && self.is_spendable(world)
    }

    /// Whether any address that bears on it was not watched throughout, or not unwatched throughout.
    fn has_changed_party(&self, records: &Records) -> bool {
        let Truth { payment, signer, funders, payees, .. } = &self.truth;
        let mut parties = payment.from.iter().chain(signer).chain(funders).chain(payees);
        parties.any(|address| records.late.contains(address) || records.removed.contains(address))
    }

    fn is_creditable(&self, watched: &BTreeMap<String, Role>) -> bool {
        let Truth { payment, signer, funders, .. } = &self.truth;
        let mut payers = payment.from.iter().chain(signer).chain(funders).filter_map(|address| watched.get(address));
        self.fact.direction == Direction::Deposit
            && payment.to.as_ref().and_then(|to| watched.get(to)) == Some(&Role::Deposit)
            && payment.asset == "native"
            && payers.all(|role| *role == Role::Payout)
    }

    fn is_own_funds(&self, watched: &BTreeMap<String, Role>) -> bool {
        let Truth { payment, signer, funders, payees, .. } = &self.truth;
        let is_watched = |address: &String| watched.contains_key(address);
        match self.fact.direction {
            Direction::Deposit => payment.from.iter().chain(funders).any(is_watched) || *signer == payment.to,
            Direction::Withdrawal => payees.iter().all(is_watched),
        }
    }
}

/// Whether an event may follow the one before it of the same deposit or withdrawal.
fn may_follow(before: Option<&Event>, event: &Event, records: &Records) -> bool {
    let Some(before) = before else { return event.r#type.stage != Stage::Reverted };
    let mut rewinds = records.rewinds.iter().filter(|rewind| rewind.to < before.block_number);
    match (before.r#type.stage, event.r#type.stage) {
        (Stage::Reverted, stage) => stage != Stage::Reverted,
        (Stage::Seen, Stage::Confirmed | Stage::Reverted) => {
            (&before.block_hash, before.creditable) == (&event.block_hash, event.creditable)
        }
        (Stage::Confirmed, Stage::Reverted) => rewinds.any(|rewind| rewind.seqs.contains(&event.seq)),
        (Stage::Failed, Stage::Failed) => {
            rewinds.any(|rewind| before.seq <= *rewind.seqs.end() && *rewind.seqs.start() <= event.seq)
        }
        _ => false,
    }
}

/// The latest event of each deposit and withdrawal. It panics if one moves in a way that it must not.
pub fn latest<'a>(events: &'a [Event], records: &Records) -> Vec<&'a Event> {
    let mut latest = BTreeMap::new();
    for event in events {
        let before = latest.insert((&event.transfer_id, event.r#type.direction), event);
        assert!(may_follow(before, event, records), "{event:?} follows {before:?}");
    }
    latest.into_values().collect()
}

/// What is still to happen before the promises can be checked.
pub async fn unfinished(world: &World) -> Option<String> {
    let (status, finalized) = (world.store.status().await.unwrap(), world.network.finalized());
    let Some(chain) = status.chains.first() else { return Some("the scan has not begun".to_owned()) };
    assert_eq!(chain.halted, None);
    let passed: RangeInclusiveSet<_> =
        chain.covered.iter().chain(&chain.skipped).map(|[first, last]| *first..=*last).collect();
    if passed != [1..=finalized].into() || chain.backlog > 0 {
        return Some(format!("{finalized} is final, but the store has {chain:?}"));
    }
    let tip = world.tip().await;
    if tip != world.true_tip() {
        return Some(format!("the tip is {tip:?}, but the chain has {:?}", world.true_tip()));
    }
    let (events, expected) = (world.events().await, expected(world));
    let unsettled: BTreeSet<_> = expected.iter().filter(|one| !one.is_settled(world)).map(|one| &one.fact).collect();
    let is_stale = |event: &&Event| event.r#type.stage == Stage::Seen && !unsettled.contains(&Fact::of(event));
    if let Some(stale) = latest(&events, &world.records).into_iter().find(is_stale) {
        return Some(format!("{stale:?} is neither open nor locked, yet neither confirmed nor reverted"));
    }
    let have_delivered = status.relays.iter().filter(|relay| relay.cursor == events.len() as u64).count();
    (have_delivered < world.receivers.len()).then(|| format!("a relay has not delivered: {:?}", status.relays))
}

/// Panics unless every promise has been kept. Returns the log.
pub async fn check(world: &World) -> Vec<Event> {
    let events = world.events().await;
    assert!(events.iter().map(|event| event.seq).eq(1..=events.len() as u64), "seq has holes");
    assert_eq!(events.iter().map(|event| &event.id).collect::<BTreeSet<_>>().len(), events.len(), "ids repeat");
    check_reports(world, &events);
    check_progress(world).await;
    check_deliveries(world, &events);
    events
}

/// Those of the wallet's addresses that lie above the first which no final block has paid.
fn beyond_gap(world: &World) -> &[String] {
    let Records { wallet, given_up, .. } = &world.records;
    let is_read = |height: Height| height <= world.network.finalized() && !given_up.contains(&height);
    let payments = world.network.truth().into_iter().map(|truth| truth.payment);
    let paid: BTreeSet<_> = payments.filter(|paid| is_read(paid.block_number)).filter_map(|paid| paid.to).collect();
    wallet.iter().position(|address| !paid.contains(address)).map_or(&[], |unpaid| &wallet[unpaid + 1..])
}

fn check_reports(world: &World, events: &[Event]) {
    let records = &world.records;
    let mut unreported = expected(world);
    assert!(!unreported.is_empty(), "the chain has paid nobody");
    for event in latest(events, records).into_iter().filter(|event| event.r#type.stage != Stage::Reverted) {
        let fact = Fact::of(event);
        let position = unreported.iter().position(|one| one.fact == fact);
        let one =
            unreported.swap_remove(position.unwrap_or_else(|| panic!("{event:?} is invented, or reported twice")));
        assert_eq!(
            event.r#type.stage != Stage::Seen,
            one.is_settled(world),
            "{event:?} is settled too early or too late"
        );
        if one.is_settled(world) && !one.has_changed_party(records) {
            let judged = (one.is_creditable(&records.watched), one.is_own_funds(&records.watched));
            assert_eq!((event.creditable, event.own_funds), judged, "{event:?} is misjudged");
        }
    }
    let beyond_gap = beyond_gap(world);
    let is_within_gap = |one: &&Expected| one.fact.address().iter().all(|address| !beyond_gap.contains(address));
    for one in unreported.iter().filter(|one| one.is_required(records)).filter(is_within_gap) {
        // A withdrawal may not show before it is final, nor may anything of an address that was added since.
        let is_late = one.fact.address().as_ref().is_some_and(|address| records.late.contains(address));
        let may_wait =
            one.fact.height() > world.network.finalized() && (one.fact.direction == Direction::Withdrawal || is_late);
        assert!(may_wait, "{:?} is missed", one.fact);
    }
}

async fn check_progress(world: &World) {
    let status = world.status().await.unwrap();
    for height in status.skipped.iter().flat_map(|[first, last]| *first..=*last) {
        assert!(world.records.given_up.contains(&height), "{height} is skipped, though nobody has asked for that");
    }
    let committed: u64 = status.workers.iter().map(|worker| worker.blocks).sum();
    let finalized = world.network.finalized();
    assert!(committed == finalized || world.records.has_interfered, "{committed} commits for {finalized} blocks");
}

fn check_deliveries(world: &World, events: &[Event]) {
    let mut delivered = world.records.restored_cursor;
    for event in world.receivers[0].received.lock().iter() {
        assert!(event.seq <= delivered + 1, "event {} came after {delivered}", event.seq);
        assert_eq!(*event, events[event.seq as usize - 1]);
        delivered = delivered.max(event.seq);
    }
    assert_eq!(delivered, events.len() as u64, "an event was not delivered");

    // A back end drops the ids that it has had, so through any restore only a rewind may make it credit again.
    let lowest_rewind =
        world.records.rewinds.iter().map(|rewind| rewind.to).chain(world.lost_rewinds.iter().copied()).min();
    let is_credit = |event: &&Event| {
        event.r#type.stage == Stage::Confirmed && lowest_rewind.is_none_or(|to| event.block_number <= to)
    };
    let mut credited = BTreeMap::new();
    for receiver in world.earlier_receivers.iter().chain(&world.receivers) {
        for event in receiver.received.lock().iter().filter(is_credit) {
            let first_id =
                credited.entry((event.transfer_id.clone(), event.r#type.direction)).or_insert(event.id.clone());
            assert_eq!(*first_id, event.id, "{event:?} is confirmed under two ids");
        }
    }
}
