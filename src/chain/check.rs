//! The proofs that a block undergoes. Each family names its own, and a user can turn any of them off.

use std::fmt::Display;

use serde::Deserialize;

use super::FAMILIES;
use crate::mention::Setting;
use crate::pool::{Fault, FaultKind};

/// One proof, by the name that users know it by. Families may share a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Check {
    #[serde(skip)]
    name: &'static str,
}

impl Check {
    pub(super) const fn new(name: &'static str) -> Self {
        Self { name }
    }

    /// Those of every family, each once.
    pub fn all() -> Vec<Self> {
        let mut all = Vec::new();
        for check in FAMILIES.iter().flat_map(|family| family.checks()) {
            if !all.contains(check) {
                all.push(*check);
            }
        }
        all
    }

    /// As a user writes it.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// The reply contradicts the block's own hashes.
    pub(super) fn failed(self, what: impl Display) -> Fault {
        self.fault(FaultKind::False, what)
    }

    /// The reply may be true, but lacks what the proof takes.
    pub(super) fn impossible(self, why: impl Display) -> Fault {
        self.fault(FaultKind::Unprovable, why)
    }

    fn fault(self, kind: FaultKind, what: impl Display) -> Fault {
        let (name, skip_one, skip_all) = (self.name, Setting::SkipCheck(self.name), Setting::NoVerify);
        kind.because(format!(
            "{what} (the {name} check; try another node first. If all fail it, {skip_one} or {skip_all} takes a \
             node's word, so a false reply could invent or hide a deposit)"
        ))
    }
}

impl TryFrom<String> for Check {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let all = Self::all();
        let names: Vec<_> = all.iter().map(|check| check.name).collect();
        let unknown = || format!("there is no check `{name}`; there are {}", names.join(", "));
        all.into_iter().find(|check| check.name == name).ok_or_else(unknown)
    }
}

/// All checks are made but those that are turned off.
#[derive(Clone, Debug, Default)]
pub struct Checks {
    skipped: Vec<Check>,
}

impl Checks {
    /// Every check is off.
    pub fn none() -> Self {
        Self { skipped: Check::all() }
    }

    /// With these turned off too.
    pub fn without(mut self, checks: &[Check]) -> Self {
        self.skipped.extend(checks);
        self
    }

    /// Whether this check is to be made.
    pub(super) fn include(&self, check: Check) -> bool {
        !self.skipped.contains(&check)
    }

    /// Whether none is off. Only then can a transfer say `verified`.
    pub fn are_complete(&self) -> bool {
        self.skipped.is_empty()
    }

    /// The names of those that are off, in an order that does not depend on the user's.
    pub fn skipped(&self) -> Vec<&'static str> {
        Check::all().into_iter().filter(|check| !self.include(*check)).map(Check::name).collect()
    }
}
