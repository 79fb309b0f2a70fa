//! Decides which events a block causes. It is pure: the store loads a [`Ledger`], and saves what changed in it.

mod claims;
mod id;
mod known;
mod movements;
#[cfg(test)]
mod tests;
mod watchers;

use std::collections::{BTreeMap, BTreeSet};

use strum::{EnumString, IntoStaticStr};

pub use self::claims::{Claim, Claimant};
pub use self::id::Tag;
pub use self::known::Known;
pub use self::movements::{Entries, Entry};
pub use self::watchers::{WatchRow, Watcher, Watchers, watchers};
use crate::model::{Direction, Event, EventType, Height, Link, Stage};

/// Where a deposit or a withdrawal stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Seen,
    /// Seen in a final block, and confirmed once its funds can be moved.
    #[strum(serialize = "maturing")]
    Locked,
    Confirmed,
    Reverted,
    Failed,
}

impl State {
    /// As readers are told of it.
    pub fn stage(self) -> Stage {
        match self {
            Self::Seen | Self::Locked => Stage::Seen,
            Self::Confirmed => Stage::Confirmed,
            Self::Reverted => Stage::Reverted,
            Self::Failed => Stage::Failed,
        }
    }
}

/// A transfer's id, and the end of it that is watched.
pub type Key = (String, Direction);

/// The state of one deposit or withdrawal, with its latest event.
#[derive(Clone, Debug)]
pub struct Settlement {
    pub state: State,
    pub event: Event,
    pub locked_until: Option<Height>,
    /// One for each event before the latest.
    pub superseded: Vec<Tag>,
}

impl Settlement {
    fn key(&self) -> Key {
        (self.event.transfer_id.clone(), self.event.r#type.direction)
    }
}

/// Whether a block can still leave the chain. `head` decides which funds are unlocked.
#[derive(Clone, Copy, Debug)]
pub enum Finality {
    Open,
    Final { head: Height },
}

impl Finality {
    fn state(self, locked_until: Option<Height>) -> State {
        match self {
            Self::Open => State::Seen,
            Self::Final { head } if locked_until > Some(head) => State::Locked,
            Self::Final { .. } => State::Confirmed,
        }
    }
}

/// The settlements that one commit may touch.
#[derive(Default)]
pub struct Ledger {
    settlements: BTreeMap<Key, Settlement>,
    /// Those that have ended, and of which no event is left.
    pruned: BTreeSet<Key>,
    seen: BTreeMap<Height, BTreeSet<Key>>,
    /// In order, and still without `seq`.
    pub events: Vec<Event>,
    /// The settlements that changed, each with the index of its latest event if that is new.
    changed: BTreeMap<Key, Option<usize>>,
}

impl Ledger {
    /// Takes in a stored settlement, unless the ledger has its own.
    pub fn load(&mut self, settlement: Settlement) -> Key {
        let key = settlement.key();
        if !self.settlements.contains_key(&key) {
            self.put(settlement);
        }
        key
    }

    /// Takes in one whose events are gone. If it has ended, it is never reported again.
    pub fn load_pruned(&mut self, key: Key, state: State) {
        if matches!(state, State::Confirmed | State::Failed) {
            self.pruned.insert(key);
        }
    }

    /// The settlements to save, each with the index of its latest event if that is new.
    pub fn changes(&self) -> impl Iterator<Item = (&Settlement, Option<usize>)> {
        self.changed.iter().map(|(key, event)| (&self.settlements[key], *event))
    }

    fn put(&mut self, settlement: Settlement) {
        let (key, height, state) = (settlement.key(), settlement.event.block_number, settlement.state);
        if let Some(old) = self.settlements.insert(key.clone(), settlement) {
            self.seen.entry(old.event.block_number).or_default().remove(&key);
        }
        if state == State::Seen {
            self.seen.entry(height).or_default().insert(key);
        }
    }

    /// Moves to a state, with an event if that is news to a reader.
    fn enter(&mut self, state: State, mut event: Event, locked_until: Option<Height>) {
        let key = (event.transfer_id.clone(), event.r#type.direction);
        let next = match self.settlements.get(&key) {
            Some(old) if old.state == state => return,
            // A failure moved nothing, so there is nothing to take back.
            Some(old) if old.state.stage() == state.stage() || old.state == State::Failed => {
                self.changed.entry(key).or_default();
                Settlement { state, locked_until, ..old.clone() }
            }
            old => {
                let superseded = old.map_or(Vec::new(), |old| [&old.superseded[..], &[id::tag(&old.event)]].concat());
                event.r#type = EventType { stage: state.stage(), ..event.r#type };
                event.id = id::id(&event, &superseded);
                self.changed.insert(key, Some(self.events.len()));
                self.events.push(event.clone());
                Settlement { state, event, locked_until, superseded }
            }
        };
        self.put(next);
    }

    /// Moves a settlement that has been loaded, with an event if that is news to a reader.
    pub fn set(&mut self, key: &Key, state: State) {
        if let Some(old) = self.settlements.get(key) {
            self.enter(state, old.event.clone(), old.locked_until);
        }
    }

    fn seen_at(&self, height: Height) -> Vec<Settlement> {
        self.seen.get(&height).into_iter().flatten().map(|key| self.settlements[key].clone()).collect()
    }

    /// Reverts everything that is seen at a height.
    pub fn undo(&mut self, height: Height) {
        for seen in self.seen_at(height) {
            self.set(&seen.key(), State::Reverted);
        }
    }

    /// Applies a height with its block's claims, or with none if it is empty. The ledger must hold what is seen at that
    /// height, and the settlements of the claims.
    pub fn apply(&mut self, link: &Link, finality: Finality, claims: Vec<Claim>) {
        for orphan in self.seen_at(link.height).iter().filter(|seen| seen.event.block_hash != link.hash) {
            self.set(&orphan.key(), State::Reverted);
        }
        for claim in claims {
            self.claim(claim, finality);
        }
        if let Finality::Final { .. } = finality {
            // The block's hash proves what was proved before. The node's word counts only if it is repeated.
            for left in self.seen_at(link.height) {
                let state = if left.event.verified { finality.state(left.locked_until) } else { State::Reverted };
                self.set(&left.key(), state);
            }
        }
    }

    fn claim(&mut self, claim: Claim, finality: Finality) {
        let Claim { mut event, failed, lapsed, is_funded_by_us, locked_until, .. } = claim;
        let key = (event.transfer_id.clone(), event.r#type.direction);
        match self.settlements.get(&key) {
            Some(Settlement { state: State::Confirmed | State::Failed | State::Locked, .. }) => return,
            Some(Settlement { state: State::Seen, event: seen, .. }) => {
                // `creditable` never changes within a sighting, so own money that passed for a deposit is taken back.
                let proves_to_be_ours = is_funded_by_us && seen.creditable && !event.creditable;
                if is_same_sighting(seen, &event) && !failed && !proves_to_be_ours {
                    event.own_funds |= seen.own_funds;
                    event.label = event.label.or_else(|| seen.label.clone());
                    (event.role, event.creditable) = (seen.role, seen.creditable);
                } else {
                    self.set(&key, State::Reverted);
                }
            }
            _ if lapsed || self.pruned.contains(&key) => return,
            _ => {}
        }
        match (failed, finality) {
            (true, Finality::Open) => {}
            (true, Finality::Final { .. }) => self.enter(State::Failed, event, locked_until),
            (false, _) => self.enter(finality.state(locked_until), event, locked_until),
        }
    }
}

/// An unproved transfer can differ between two readings of one block.
fn is_same_sighting(a: &Event, b: &Event) -> bool {
    (&a.block_hash, &a.address, &a.asset, &a.amount, &a.token_id)
        == (&b.block_hash, &b.address, &b.asset, &b.amount, &b.token_id)
}
