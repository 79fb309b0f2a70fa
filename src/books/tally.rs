//! The count of a reconciliation's outcomes.

use crate::status::{Agreement, Comparison};

/// How a run has gone so far.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// About how many balances there are in all.
    pub expected: u64,
    pub agreeing: u64,
    pub differing: u64,
    pub opened: u64,
    pub accepted: u64,
    pub unknown: u64,
    /// Why the first unknown one is.
    pub error: Option<String>,
}

impl Tally {
    /// How many balances it has come to.
    pub fn done(&self) -> u64 {
        self.agreeing + self.differing + self.opened + self.accepted + self.unknown
    }

    pub(super) fn count(&mut self, line: &Comparison) {
        *match line.outcome {
            Agreement::Agrees => &mut self.agreeing,
            Agreement::Differs => &mut self.differing,
            Agreement::Opened => &mut self.opened,
            Agreement::Accepted => &mut self.accepted,
            Agreement::Unknown => &mut self.unknown,
        } += 1;
        if line.outcome == Agreement::Unknown && self.error.is_none() {
            self.error.clone_from(&line.cause);
        }
    }
}

impl std::fmt::Display for Tally {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} balances, of which {} agree", self.done(), self.agreeing)?;
        let others = [
            (self.differing, "differ"),
            (self.opened, "are read for the first time"),
            (self.accepted, "are accepted"),
            (self.unknown, "could not be compared"),
        ];
        others.iter().filter(|(count, _)| *count > 0).try_for_each(|(count, what)| write!(f, ", {count} {what}"))
    }
}
