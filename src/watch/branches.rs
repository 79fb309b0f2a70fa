//! The wallets of a list or a file, taken apart into their branches.

use std::collections::{BTreeMap, BTreeSet};

use super::entries::Row;
use super::wallet::{BranchId, Wallet};
use crate::model::Role;

pub const DEFAULT_GAP: u64 = 20;
const LARGEST_GAP: u64 = 100_000;
/// What one list may come to. It takes minutes to derive so many.
const MOST_ADDRESSES: u64 = 10_000_000;
const MOST_CAUTIONS: usize = 3;

/// How many unused addresses are watched after the last that is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
#[serde(try_from = "u64")]
pub struct Gap(pub u64);

impl TryFrom<u64> for Gap {
    type Error = String;

    fn try_from(gap: u64) -> Result<Self, String> {
        let is_sane = (1..=LARGEST_GAP).contains(&gap);
        is_sane.then_some(Self(gap)).ok_or_else(|| format!("a gap is a whole number from 1 to {LARGEST_GAP}"))
    }
}

impl std::str::FromStr for Gap {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A column with empty cells is often saved as one of fractions.
        text.strip_suffix(".0").unwrap_or(text).parse::<u64>().unwrap_or(0).try_into()
    }
}

/// Whether a branch is for change. Of two mentions of it, the later variant counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BranchKind {
    /// It stands alone, and only its path says so.
    LikelyChange,
    Receiving,
    Change,
}

/// One branch of a wallet. What is `None` stays as the list has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BranchEntry {
    /// As it was written.
    pub wallet: String,
    pub kind: BranchKind,
    pub label: Option<String>,
    /// That of the wallet. Change is the treasury's whatever it is.
    pub role: Option<Role>,
    pub gap: Option<u64>,
}

/// Each branch once, although wallets export theirs both together and apart.
#[derive(Default)]
pub struct Branches {
    pub by_id: BTreeMap<BranchId, BranchEntry>,
    pub cautions: BTreeSet<String>,
    addresses: u64,
}

impl BranchEntry {
    /// Takes in another mention of the branch. It fails with what the two differ in.
    fn join(&mut self, other: Self) -> Result<(), &'static str> {
        fn one<T: PartialEq>(ours: &mut Option<T>, theirs: Option<T>, what: &'static str) -> Result<(), &'static str> {
            if ours.is_some() && theirs.is_some() && *ours != theirs {
                return Err(what);
            }
            *ours = ours.take().or(theirs);
            Ok(())
        }
        self.kind = self.kind.max(other.kind);
        self.gap = self.gap.max(other.gap);
        one(&mut self.label, other.label, "label").and(one(&mut self.role, other.role, "role"))
    }
}

impl Branches {
    /// `wallet` is what the row's address reads as.
    pub fn push(&mut self, row: Row, wallet: Wallet) -> Result<(), String> {
        if !row.memo.is_empty() && !wallet.branches.is_empty() {
            return Err("a wallet takes no memo, since each customer gets an address".to_owned());
        }
        let (gap, has_two) = (row.gap.map(|gap| gap.0), wallet.branches.len() > 1);
        self.addresses += wallet.branches.len() as u64 * gap.unwrap_or(DEFAULT_GAP);
        if self.addresses > MOST_ADDRESSES {
            return Err(format!("the wallets come to over {MOST_ADDRESSES} addresses; add them in parts"));
        }
        self.cautions.extend(wallet.caution.filter(|_| self.cautions.len() < MOST_CAUTIONS));
        for branch in wallet.branches {
            let entry = BranchEntry {
                wallet: row.address.to_owned(),
                kind: match (branch.is_change, has_two, row.role) {
                    (true, true, _) | (true, false, Some(Role::Treasury)) => BranchKind::Change,
                    (true, false, None) => BranchKind::LikelyChange,
                    _ => BranchKind::Receiving,
                },
                label: Some(row.label.to_owned()).filter(|label| !label.is_empty()),
                role: row.role,
                gap,
            };
            let joined = self.by_id.entry(branch.id).or_insert_with(|| entry.clone()).join(entry);
            joined.map_err(|what| format!("this wallet is listed before with another {what}; keep one of them"))?;
        }
        Ok(())
    }

    /// Those that bring no branch of their own are not counted.
    pub fn wallets(&self) -> usize {
        self.by_id.values().map(|entry| &entry.wallet).collect::<BTreeSet<_>>().len()
    }
}
