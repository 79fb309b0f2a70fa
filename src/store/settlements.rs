//! Loads into a ledger the settlements that a commit may touch, and saves what changed.

use std::collections::BTreeMap;

use anyhow::Result;

use super::events::{self, SELECTED};
use super::sql::{FromRow, Row, Tx, Value, from_row, list, named_column, values};
use crate::error::BadInput;
use crate::model::{Direction, Event, Height, Heights};
use crate::settle::{Claim, Key, Ledger, Settlement, State, Tag};

named_column!(State);
named_column!(Direction);

impl FromRow for Vec<Tag> {
    fn from_row(row: &mut Row) -> Result<Self> {
        Ok(row.get::<Option<Vec<u8>>>()?.unwrap_or_default().as_chunks().0.to_vec())
    }
}

/// A settlement as its table has it.
pub struct Stored {
    key: Key,
    block_number: Height,
    state: State,
    locked_until: Option<Height>,
    superseded: Vec<Tag>,
    seq: u64,
    /// Its latest. `None` once that has been pruned for good.
    pub event: Option<Event>,
}

from_row!(Stored: key, block_number, state, locked_until, superseded, seq, event);

/// Those that meet a condition on the table `s`.
pub fn select(tx: &mut Tx, condition: &str, params: &[Value]) -> Result<Vec<Stored>> {
    let statement = format!(
        "SELECT s.transfer_id, s.direction, s.block_number, s.state, s.matures_at, s.superseded, s.seq, {SELECTED} \
         FROM settlements s LEFT JOIN events e ON e.seq = s.seq WHERE {condition}"
    );
    let mut found: Vec<Stored> = tx.all(&statement, params)?;
    let mut pruned: BTreeMap<_, _> =
        found.iter_mut().filter(|stored| stored.event.is_none()).map(|stored| (stored.seq, stored)).collect();
    if !pruned.is_empty() {
        let statement = format!("SELECT {SELECTED} FROM retained e WHERE e.seq = {}($1)", tx.syntax().any);
        for event in tx.all::<Event>(&statement, &[list(pruned.keys())])? {
            pruned.entry(event.seq).and_modify(|stored| stored.event = Some(event));
        }
    }
    Ok(found)
}

/// One chain's ledger for one transaction. The caller holds the chain's lock.
pub struct Settlements<'a> {
    chain: &'a str,
    pub ledger: Ledger,
}

impl<'a> Settlements<'a> {
    /// Nothing is loaded yet.
    pub fn new(chain: &'a str) -> Self {
        Self { chain, ledger: Ledger::default() }
    }

    fn load(&mut self, tx: &mut Tx, condition: &str, params: &[Value]) -> Result<Vec<Key>> {
        Ok(self.take_in(select(tx, condition, params)?))
    }

    /// Returns the keys of those that can still change.
    fn take_in(&mut self, stored: Vec<Stored>) -> Vec<Key> {
        let mut keys = Vec::new();
        for Stored { key, state, locked_until, superseded, event, .. } in stored {
            match event {
                Some(event) => keys.push(self.ledger.load(Settlement { state, event, locked_until, superseded })),
                None => self.ledger.load_pruned(key, state),
            }
        }
        keys
    }

    /// Loads what is seen at these heights, and returns its keys.
    pub fn load_seen(&mut self, tx: &mut Tx, heights: &Heights) -> Result<Vec<Key>> {
        let condition = "s.chain = $1 AND s.state = 'seen' AND s.block_number BETWEEN $2 AND $3";
        self.load(tx, condition, &values![self.chain, heights.start(), heights.end()])
    }

    /// Loads what is on record of these transfers, at whatever height.
    pub fn load_claimed<'c>(&mut self, tx: &mut Tx, claims: impl Iterator<Item = &'c Claim>) -> Result<()> {
        let ids: Vec<_> = claims.map(|claim| &claim.event.transfer_id).collect();
        if !ids.is_empty() {
            let condition = format!("s.transfer_id = {}($1)", tx.syntax().any);
            self.load(tx, &condition, &[list(ids)])?;
        }
        Ok(())
    }

    /// Confirms what was waiting for this head or a lower one.
    pub fn confirm_unlocked(&mut self, tx: &mut Tx, head: Height) -> Result<()> {
        let condition = "s.chain = $1 AND s.state = 'maturing' AND s.matures_at <= $2 ORDER BY s.matures_at, s.seq";
        for key in self.load(tx, condition, &values![self.chain, head])? {
            self.ledger.set(&key, State::Confirmed);
        }
        Ok(())
    }

    /// Reverts all that was reported above a height, the latest first. It fails if any of that has been pruned.
    pub fn revert_above(&mut self, tx: &mut Tx, height: Height) -> Result<()> {
        let condition = "s.chain = $1 AND s.block_number > $2 AND s.state <> 'reverted' ORDER BY s.seq DESC";
        let reported = select(tx, condition, &values![self.chain, height])?;
        let pruned = reported.iter().filter(|stored| stored.event.is_none());
        if let Some(highest) = pruned.map(|stored| stored.block_number).max() {
            return Err(BadInput::RewindIntoPruned { highest }.into());
        }
        for key in self.take_in(reported) {
            self.ledger.set(&key, State::Reverted);
        }
        Ok(())
    }

    /// Returns the number of new events.
    pub fn save(self, tx: &mut Tx) -> Result<u64> {
        if self.ledger.changes().next().is_none() {
            return Ok(0);
        }
        let first_seq = events::append(tx, &self.ledger.events)?;
        let row = |(Settlement { state, event, locked_until, superseded }, index): (&Settlement, Option<usize>)| {
            let seq = index.map_or(event.seq, |index| first_seq + index as u64);
            values![
                event.transfer_id,
                event.r#type.direction,
                self.chain,
                event.block_number,
                state,
                locked_until,
                seq,
                (!superseded.is_empty()).then(|| superseded.concat()),
            ]
            .into()
        };
        tx.insert(
            "settlements",
            "transfer_id, direction, chain, block_number, state, matures_at, seq, superseded",
            &mut self.ledger.changes().map(row),
            "ON CONFLICT (transfer_id, direction) DO UPDATE SET block_number = excluded.block_number, \
             state = excluded.state, matures_at = excluded.matures_at, seq = excluded.seq, \
             superseded = excluded.superseded, depth = 0",
        )?;
        Ok(self.ledger.events.len() as u64)
    }
}
