//! Loads what it takes to say whose a block's transfers are: the watch list, and the state that its family carries.

use std::sync::Arc;

use anyhow::Result;

use super::sql::Tx;
use super::{Store, holdings, jobs, matching, movements};
use crate::backlog::{JobState, Member};
use crate::chain::Movements;
use crate::extract::{Segment, Slot};
use crate::model::{Event, Heights, JobId, MAX_HEIGHT};
use crate::settle::{Claim, Claimant, Entries, Known};
use crate::watch::{AddressFilter, AddressFormat, Assets, WatchVersion};

/// Who commits, and what makes an event.
pub struct Scope {
    pub member: Member,
    pub filter: Arc<AddressFilter>,
    pub format: AddressFormat,
    pub assets: Assets,
    /// Addresses are seeded as they are added, so a block may have to wait for that.
    pub is_seeded: bool,
    /// The numbers of confirmations at which a deposit gets a notice, lowest first.
    pub notify_at: Vec<u64>,
}

/// Whether the family needs an address seeded, to judge these slots, that has not been yet.
pub fn await_seeding(tx: &mut Tx, scope: &Scope, slots: &[Slot]) -> Result<bool> {
    if !scope.is_seeded {
        return Ok(false);
    }
    let mut keys = Vec::new();
    for slot in slots {
        let movements = slot.movements(&scope.filter)?;
        let needed = movements.dependent.iter().flat_map(|part| part.needs_seeded(&movements.transfers));
        keys.extend(needed.map(|address| address.key.clone()));
    }
    holdings::is_any_unseeded(tx, scope.member.job.name(), keys)
}

/// What the store knows of the parties to these movements, and of the holdings that they refer to.
fn known(tx: &mut Tx, job: &JobState, format: &AddressFormat, movements: &[Arc<Movements>]) -> Result<Known> {
    let dependents = || movements.iter().filter_map(|found| found.dependent.as_ref());
    let holdings = holdings::find(tx, job.id.name(), dependents().flat_map(|part| part.refers_to()).collect())?;
    let transfers: Vec<_> = movements.iter().flat_map(|found| &found.transfers).collect();
    let moved = movements.iter().flat_map(|found| &found.others).map(|movement| &movement.address);
    let others = dependents().flat_map(|part| part.parties()).chain(holdings.values().map(|held| &held.owner));
    let watchers = matching::watchers(tx, job.id.name(), format, &transfers, others.chain(moved))?;
    Ok(Known { watchers, holdings, blind_through: job.blind_through })
}

/// What a segment's blocks mean to the watch list.
pub struct Matched {
    /// For each slot.
    pub claims: Vec<Vec<Claim>>,
    entries: Vec<Entries>,
    movements: Vec<Arc<Movements>>,
    known: Known,
}

/// It saves on the way the holdings that the blocks create.
pub fn of(tx: &mut Tx, scope: &Scope, job: &JobState, segment: Segment) -> Result<Matched> {
    let chain = job.id.name();
    let movements = segment.slots().iter().map(|slot| slot.movements(&scope.filter)).collect::<Result<Vec<_>, _>>()?;
    holdings::add(tx, chain, movements.iter().flat_map(|found| found.created()))?;
    let known = known(tx, job, &scope.format, &movements)?;

    let claimant = Claimant { chain, watchers: &known.watchers, assets: &scope.assets };
    let judge = |(slot, found): (&Slot, &Arc<Movements>)| {
        let Some(block) = slot.block() else { return Default::default() };
        let transfers = known.transfers(slot.height(), found);
        (claimant.claims(&block.header, &transfers), claimant.entries(&transfers, &found.others))
    };
    let (claims, entries) = segment.slots().iter().zip(&movements).map(judge).unzip();
    Ok(Matched { claims, entries, movements, known })
}

/// The deposits that each of these transactions would make in the next block. Their coins are saved too, so that change
/// which is spent before it is mined is known as ours.
pub fn of_unmined(tx: &mut Tx, scope: &Scope, job: &JobState, movements: &[Arc<Movements>]) -> Result<Vec<Vec<Event>>> {
    let chain = job.id.name();
    holdings::add(tx, chain, movements.iter().flat_map(|found| found.created()))?;
    let known = known(tx, job, &scope.format, movements)?;
    let claimant = Claimant { chain, watchers: &known.watchers, assets: &scope.assets };
    Ok(movements.iter().map(|found| claimant.unmined_deposits(&known.transfers(MAX_HEIGHT, found))).collect())
}

impl Matched {
    /// Enters the segment in the books. Its heights are final, and were matched against this version of the list.
    pub fn book(&self, tx: &mut Tx, chain: &str, heights: Heights, version: WatchVersion) -> Result<()> {
        movements::keep(tx, chain, heights.clone().zip(&self.entries))?;
        for (height, found) in heights.clone().zip(&self.movements) {
            let created = found.created().iter().map(|holding| &holding.id).collect();
            holdings::date(tx, chain, height, created, self.known.spent(found).map(|holding| &holding.id).collect())?;
        }
        movements::book(tx, chain, heights, version)
    }
}

impl Store {
    /// What it knows that bears on some blocks, which it need not hold. It changes nothing.
    pub async fn known(&self, chain: &str, format: AddressFormat, movements: Vec<Arc<Movements>>) -> Result<Known> {
        let job = JobId::scan(chain);
        self.read(move |tx| {
            let job = jobs::get(tx, &job)?;
            known(tx, &job, &format, &movements)
        })
        .await
    }
}
