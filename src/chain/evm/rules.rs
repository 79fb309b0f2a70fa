//! How the blocks of one chain are read: its network's rules, its dialect's, and the user's.

use std::collections::BTreeMap;

use alloy_primitives::Address;

use super::check;
use super::dialect::{Dialect, Provable};
use super::dialects::{ALL, ETHEREUM};
use super::header::HeaderForm;
use super::profile::Profile;
use super::wire;
use crate::chain::{Checks, Options};
use crate::mention::Setting;
use crate::watch::Asset;

/// They do not change while a chain is open.
pub struct Rules {
    pub chain_id: u64,
    pub profile: Profile,
    /// That of every block if it `is_fixed`, and otherwise that of the blocks which show none.
    pub dialect: &'static Dialect,
    pub is_fixed: bool,
    /// Those that the user has left on, and that can hold.
    pub checks: Checks,
    /// Otherwise only the senders of transactions that make an event are proved, and a node could hide a withdrawal.
    pub proves_every_sender: bool,
    /// The tokens of the assets file.
    pub listed: BTreeMap<Address, Asset>,
}

/// All that a user or a store may name.
pub fn dialect_names() -> Vec<&'static str> {
    ALL.iter().map(|dialect| dialect.name).collect()
}

fn known(name: &Option<String>) -> Result<Option<&'static Dialect>, String> {
    let unknown = |name| format!("there is no dialect {name:?}; there are {}", dialect_names().join(", "));
    name.as_ref().map(|name| Dialect::named(&name.to_ascii_lowercase()).ok_or_else(|| unknown(name))).transpose()
}

/// The dialect, and whether it is fixed. The user's word goes first, then the store's, then the chain id's.
fn choose(options: &Options, built_in: Option<&'static Dialect>) -> Result<(&'static Dialect, bool), String> {
    Ok(match (known(&options.dialect)?, known(&options.recorded_dialect)?, built_in) {
        (Some(given), Some(recorded), _) if !given.may_follow(recorded) => {
            return Err(format!(
                "the store holds blocks that were read in the dialect {}, and {} could report their transfers again or \
                 not at all; leave out {}, or use a new store",
                recorded.name,
                given.name,
                Setting::Dialect
            ));
        }
        (Some(given), ..) => (given, true),
        (None, recorded, Some(built_in)) => (recorded.filter(|r| !built_in.may_follow(r)).unwrap_or(built_in), true),
        (None, recorded, None) => {
            let presumed = recorded.unwrap_or(&ETHEREUM);
            (presumed, !presumed.is_found_from_blocks())
        }
    })
}

impl Rules {
    /// Fails with the reason if a dialect is unknown, or cannot follow the one that the store has recorded.
    pub fn new(chain_id: u64, options: &Options) -> Result<Self, String> {
        let profile = Profile::of(chain_id);
        let (dialect, is_fixed) = choose(options, profile.dialect)?;
        let checks = options.checks.clone().without(dialect.provable.impossible_checks());
        let listed = options.assets.iter().filter_map(|(name, asset)| Some((name.parse().ok()?, asset.clone())));
        let proves_every_sender = options.has_quorum;
        Ok(Self { chain_id, profile, dialect, is_fixed, checks, proves_every_sender, listed: listed.collect() })
    }

    /// The dialect under which to hash a header, for which its transactions are not needed.
    pub fn dialect_of_header<T>(&self, block: &wire::Block<T>) -> &'static Dialect {
        if self.is_fixed { self.dialect } else { Dialect::shown_by_header(block).unwrap_or(self.dialect) }
    }

    /// `None` if it is neither fixed nor shown by this block.
    pub fn dialect_of(&self, block: &wire::Block<wire::Transaction>) -> Option<&'static Dialect> {
        if self.is_fixed { Some(self.dialect) } else { Dialect::shown_by(block, self.dialect, self.chain_id) }
    }

    /// Whether a header's state root is that of Ethereum's tree of accounts after that block.
    pub fn has_plain_state(&self) -> bool {
        self.dialect.header != HeaderForm::Avalanche && !self.profile.has_own_state
    }

    /// False also where the check is on, but the dialect lets only single transactions be proved.
    pub fn checks_transactions_root(&self) -> bool {
        self.checks.include(check::TRANSACTIONS) && self.dialect.provable == Provable::Everything
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_dialect_is_the_users_the_stores_or_the_ids() {
        for (id, given, recorded, expected) in [
            (10, None, None, Some(("op", true))),
            (901, None, None, Some(("ethereum", false))),
            (901, Some("OP"), None, Some(("op", true))),
            (901, None, Some("op"), Some(("op", false))),
            (901, None, Some("polygon"), Some(("polygon", true))),
            (901, None, Some("gnosis"), Some(("gnosis", true))),
            (901, Some("celo"), Some("op"), Some(("celo", true))),
            (901, Some("cronos"), Some("ethereum"), Some(("cronos", true))),
            (42220, None, Some("op"), Some(("celo", true))),
            (999, None, Some("op"), Some(("op", true))),
            (1, None, Some("cronos"), Some(("ethereum", true))),
            (901, Some("ethereum"), Some("cronos"), Some(("ethereum", true))),
            (901, Some("arbitrum"), Some("op"), None),
            (901, Some("ethereum"), Some("op"), None),
            (901, Some("zksync"), Some("ethereum"), None),
            (901, Some("solana"), None, None),
        ] {
            let (dialect, recorded_dialect) = (given.map(str::to_owned), recorded.map(str::to_owned));
            let rules = Rules::new(id, &Options { dialect, recorded_dialect, ..Options::default() });
            assert_eq!(rules.ok().map(|rules| (rules.dialect.name, rules.is_fixed)), expected, "{id} {given:?}");
        }
    }
}
