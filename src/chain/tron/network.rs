//! The networks that are built in, and how the blocks of one are read.

use std::collections::BTreeSet;

use super::account::Account;
use crate::chain::{Checks, Options};
use crate::model::Height;

/// Its addresses look like those of every other.
pub struct Network {
    /// The id of block 0.
    pub id: &'static str,
    pub name: &'static str,
    /// Below this height a TRC-10 token went by its name, which may look like another's id.
    token_ids_from: Height,
}

pub const NETWORKS: [Network; 3] = [
    Network {
        id: "00000000000000001ebf88508a03865c71d452e25f4d51194196a1d22b6653dc",
        name: "tron",
        token_ids_from: 5_537_806,
    },
    Network {
        id: "0000000000000000d698d4192c56cb6be724a558448e2684802de4d6cd8690dc",
        name: "tron-nile",
        token_ids_from: 0,
    },
    Network {
        id: "0000000000000000de1aa88295e1fcf982742f773e0419c5a9c134c994a9059e",
        name: "tron-shasta",
        token_ids_from: 0,
    },
];

impl Network {
    /// `None` for a private one.
    pub fn of(id: &str) -> Option<&'static Self> {
        NETWORKS.iter().find(|network| network.id == id)
    }
}

/// The last four bytes of a network's id, by which wallets know it.
pub fn short_id(id: &str) -> &str {
    id.get(id.len().saturating_sub(8)..).unwrap_or(id)
}

/// All that reading a block depends on.
#[derive(Default)]
pub struct Rules {
    pub checks: Checks,
    pub token_ids_from: Height,
    pub reads_internal: bool,
    pub has_quorum: bool,
    /// The contracts of the assets file.
    pub listed: BTreeSet<Account>,
}

impl Rules {
    /// Those of the network with this id.
    pub fn new(id: &str, options: &Options) -> Self {
        Self {
            checks: options.checks.clone(),
            token_ids_from: Network::of(id).map_or(0, |network| network.token_ids_from),
            reads_internal: options.traces.unwrap_or(false),
            has_quorum: options.has_quorum,
            listed: options.assets.iter().filter_map(|(asset, _)| Account::parse(asset).ok()).collect(),
        }
    }
}
