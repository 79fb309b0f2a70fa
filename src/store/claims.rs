//! Loads what it takes to say whose a block's transfers are: the watch list, and the state that its family carries.

use std::sync::Arc;

use anyhow::Result;

use super::sql::Tx;
use super::{holdings, matching};
use crate::backlog::{JobState, Member};
use crate::chain::{Movements, Past};
use crate::extract::{Segment, Slot};
use crate::settle::{Claim, Claimant};
use crate::watch::{AddressFilter, AddressFormat, Assets};

/// Who commits, and what makes an event.
pub struct Scope {
    pub member: Member,
    pub filter: Arc<AddressFilter>,
    pub format: AddressFormat,
    pub assets: Assets,
    /// Addresses are seeded as they are added, so a block may have to wait for that.
    pub is_seeded: bool,
}

impl Scope {
    fn movements(&self, slot: &Slot) -> Result<Arc<Movements>> {
        Ok(slot.block().map(|block| block.matches.movements(&self.filter)).transpose()?.unwrap_or_default())
    }
}

/// Whether the family needs an address seeded, to judge these slots, that has not been yet.
pub fn await_seeding(tx: &mut Tx, scope: &Scope, slots: &[Slot]) -> Result<bool> {
    if !scope.is_seeded {
        return Ok(false);
    }
    let mut keys = Vec::new();
    for slot in slots {
        let movements = scope.movements(slot)?;
        let needed = movements.dependent.iter().flat_map(|part| part.needs_seeded(&movements.transfers));
        keys.extend(needed.map(|address| address.key.clone()));
    }
    holdings::is_any_unseeded(tx, scope.member.job.name(), keys)
}

/// The claims of each slot. It saves on the way the holdings that their blocks create.
pub fn of(tx: &mut Tx, scope: &Scope, job: &JobState, segment: Segment) -> Result<Vec<Vec<Claim>>> {
    let chain = job.id.name();
    let movements = segment.slots().iter().map(|slot| scope.movements(slot)).collect::<Result<Vec<_>>>()?;
    let dependents = || movements.iter().filter_map(|found| found.dependent.as_ref());
    holdings::add(tx, chain, dependents().flat_map(|part| part.creates()))?;
    let holdings = holdings::find(tx, chain, dependents().flat_map(|part| part.refers_to()).collect())?;

    let transfers: Vec<_> = movements.iter().flat_map(|found| &found.transfers).collect();
    let others = dependents().flat_map(|part| part.parties()).chain(holdings.values().map(|held| &held.owner));
    let watchers = matching::watchers(tx, chain, &scope.format, &transfers, others)?;
    let claimant = Claimant { chain, watchers: &watchers, assets: &scope.assets };

    let claims_of = |(slot, found): (&Slot, &Arc<Movements>)| {
        let Some(block) = slot.block() else { return Vec::new() };
        let may_lack_holdings = Some(block.header.height) <= job.blind_through;
        let past = Past { holdings: &holdings, role_of: &|address| claimant.role(address), may_lack_holdings };
        let resolved = found.dependent.as_ref().map(|part| part.resolve(&found.transfers, &past));
        claimant.claims(&block.header, resolved.as_ref().unwrap_or(&found.transfers))
    };
    Ok(segment.slots().iter().zip(&movements).map(claims_of).collect())
}
