//! What a block adds to the books: one net amount for each watched address and listed asset.
//!
//! So a flood of dust takes no more room than one payment, and tokens that anyone can make take none.

use std::collections::BTreeMap;

use super::Claimant;
use crate::model::{Address, Movement, Net, Transfer, gain};
use crate::watch::Listing;

/// A line of the books within one block.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub key: Vec<u8>,
    pub asset: String,
    /// What traces show is kept apart, so that a rescan without them leaves it be.
    pub is_traced: bool,
}

/// What moved in one block. An amount may be zero.
pub type Entries = BTreeMap<Entry, Net>;

impl Claimant<'_> {
    /// An address that has been removed counts too, so that its books have no gap if it comes back.
    pub fn entries(&self, transfers: &[Transfer], others: &[Movement]) -> Entries {
        let mut entries = Entries::new();
        let mut enter = |address: &Address, asset: &str, is_traced, amount: Net| {
            if !amount.is_zero() && self.watchers.contains_key(&address.key) {
                let entry = Entry { key: address.key.clone(), asset: asset.to_owned(), is_traced };
                *entries.entry(entry).or_default() += amount;
            }
        };
        let is_listed = |transfer| matches!(self.assets.listing(transfer), Listing::Accepted | Listing::BelowMinimum);
        for transfer in transfers.iter().filter(|transfer| !transfer.failed && is_listed(transfer)) {
            let Transfer { from, to, asset, amount, is_traced, .. } = transfer;
            from.iter().for_each(|from| enter(from, asset, *is_traced, -gain(*amount)));
            to.iter().for_each(|to| enter(to, asset, *is_traced, gain(*amount)));
        }
        for Movement { address, asset, amount, is_traced } in others.iter().filter(|m| self.assets.lists(&m.asset)) {
            enter(address, asset, *is_traced, *amount);
        }
        entries
    }
}
