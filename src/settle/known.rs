//! What the store knows that bears on some blocks.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::Watchers;
use crate::chain::{Movements, Past};
use crate::model::{Address, Height, Holding, HoldingId, Role, Transfer};

/// The watch list and the holdings, as far as those blocks need them.
pub struct Known {
    pub watchers: Watchers,
    pub holdings: BTreeMap<HoldingId, Holding>,
    /// Blocks up to this one may refer to holdings that seeding could not find.
    pub blind_through: Option<Height>,
}

impl Known {
    /// `None` unless the address is watched now.
    pub fn role(&self, address: &Address) -> Option<Role> {
        super::watchers::role(&self.watchers, address)
    }

    /// All transfers of one of the blocks, with those that only earlier blocks make plain.
    pub fn transfers<'a>(&self, height: Height, movements: &'a Movements) -> Cow<'a, [Transfer]> {
        let Some(dependent) = &movements.dependent else { return Cow::Borrowed(&movements.transfers) };
        let may_lack_holdings = Some(height) <= self.blind_through;
        let derived = |address: &Address| self.watchers.get(&address.key)?.derived.clone();
        let role_of = |address: &Address| self.role(address);
        let past = Past { holdings: &self.holdings, role_of: &role_of, derived: &derived, may_lack_holdings };
        Cow::Owned(dependent.resolve(&movements.transfers, &past))
    }

    /// The known holdings that one of the blocks uses up.
    pub fn spent<'a>(&'a self, movements: &'a Movements) -> impl Iterator<Item = &'a Holding> {
        movements.dependent.iter().flat_map(|part| part.refers_to()).filter_map(|id| self.holdings.get(id))
    }
}
