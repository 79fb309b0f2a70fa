//! State that a family carries from block to block.
//!
//! A block may create [`Holding`]s, which the store keeps, and may refer to earlier ones. The engine commits such a
//! chain's final blocks in order, looks up what each refers to, and lets the family say what that means.

use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;

use crate::model::{Address, Derived, Height, Holding, HoldingId, Role, Transfer};

/// The part of a block that means something only together with earlier blocks.
pub trait Dependent: Send + Sync {
    /// The holdings that the block gives to watched addresses.
    fn creates(&self) -> &[Holding];

    /// The ids that it refers to. Most are of no holding that is known.
    fn refers_to(&self) -> Vec<&HoldingId>;

    /// The same, each with the hash of the transaction that uses it up. Only a family with a mempool need say.
    fn spends(&self) -> Vec<(&str, &HoldingId)> {
        Vec::new()
    }

    /// The addresses whose roles matter, beside the parties to its transfers and the owners of holdings.
    fn parties(&self) -> Vec<&Address>;

    /// The addresses that must have been seeded before these transfers of the block can be judged.
    fn needs_seeded<'a>(&self, transfers: &'a [Transfer]) -> Vec<&'a Address>;

    /// All of the block's transfers, given those that it shows by itself.
    fn resolve(&self, transfers: &[Transfer], past: &Past) -> Vec<Transfer>;
}

/// What the store knows as a block commits.
pub struct Past<'a> {
    /// Those that the block refers to, and perhaps others.
    pub holdings: &'a BTreeMap<HoldingId, Holding>,
    /// `None` for an address that is not watched now.
    pub role_of: &'a dyn Fn(&Address) -> Option<Role>,
    /// `None` for an address of no wallet.
    pub derived: &'a dyn Fn(&Address) -> Option<Derived>,
    /// Seeding could not find every holding that this block may refer to.
    pub may_lack_holdings: bool,
}

/// Finds what addresses held before a scan knew of them.
#[async_trait]
pub trait Seeder: Sync {
    /// What the family calls its holdings.
    fn noun(&self) -> &'static str;

    /// Every holding of these addresses that a block from `first_open` on may refer to. It waits for nodes that are
    /// away, and fails only if none can ever tell.
    async fn seed(&self, owners: &[Address], first_open: Height) -> Result<Seed>;
}

/// What seeding has found, on a node's word.
pub struct Seed {
    pub holdings: Vec<Holding>,
    /// Set if holdings that blocks up to this one refer to could not be found.
    pub blind_through: Option<Height>,
}
