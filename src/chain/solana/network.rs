//! The networks that are built in, and how the blocks of one are read.

use crate::chain::{Checks, Options};
use crate::model::{Height, NATIVE};

const MAINNET: &str = "5eykt4UsFv8P8NJdTREpY1vzqKqZKvdpKuc147dw2N9d";
/// Each by its genesis hash.
const NETWORKS: [(&str, &str); 3] = [
    (MAINNET, "solana"),
    ("EtWTRABZaYq6iMfeYKouRu166VU2xqa1wcaWoxPkrZBG", "solana-devnet"),
    ("4uhcVJyU9pJkvQyS88uRDiswHXSCkY3zQawwpjk2NsNY", "solana-testnet"),
];
/// No release recorded the owner of a token balance before 13 October 2021, which is about this slot.
const MAINNET_HAS_NO_OWNERS_BELOW: Height = 101_000_000;

/// That of the network with this genesis hash.
pub fn name(id: &str) -> String {
    match NETWORKS.iter().find(|(genesis, _)| *genesis == id) {
        Some((_, name)) => (*name).to_owned(),
        None => format!("solana-{id:.8}"),
    }
}

/// All that reading a block depends on.
#[derive(Default)]
pub struct Rules {
    pub checks: Checks,
    pub has_quorum: bool,
    /// From this slot on, a token balance without an owner fails its block. Below it no node could give more, and no
    /// token that is left out could have been credited.
    pub needs_owners_from: Height,
}

impl Rules {
    /// Those of the network with this id.
    pub fn new(id: &str, options: &Options) -> Self {
        let lists_a_token = options.assets.iter().any(|(asset, _)| asset != NATIVE);
        Self {
            checks: options.checks.clone(),
            has_quorum: options.has_quorum,
            needs_owners_from: if id == MAINNET && !lists_a_token { MAINNET_HAS_NO_OWNERS_BELOW } else { 0 },
        }
    }
}
