//! The work that a worker can hold.

use strum::{EnumString, IntoStaticStr};

use crate::model::Heights;

/// A row of the backlog. Ids are never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LeaseId(pub i64);

/// Grows each time that a lease changes hands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FencingToken(pub i64);

/// What a worker shows with each commit. Nothing commits once the row is gone or has another token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fence {
    pub id: LeaseId,
    pub token: FencingToken,
}

/// Work that one worker holds for as long as it renews it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lease {
    /// Its holder follows the tip of a scan, or runs a relay. A job has one at most, and it never ends.
    Leader(Fence),
    Span(Span),
}

/// Final heights that are still to be read. There is at least one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub fence: Fence,
    pub purpose: Purpose,
    pub heights: Heights,
    /// How often they have failed.
    pub attempts: u64,
}

/// Why a span is in the backlog.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Purpose {
    New,
    /// Blocks that have just become final, which go before the gap below them.
    Urgent,
    /// Blocks that an operator has asked for, whether or not they are held.
    Rescan,
    /// Blocks that are read only for the addresses whose past is asked for. They add nothing to what is held.
    History,
    /// Blocks whose deposits are seen, and which are read again to be confirmed once the gap below them has closed.
    Parked,
}

impl Lease {
    /// It tells this lease from every other, and from itself in other hands.
    pub fn fence(&self) -> Fence {
        match self {
            Self::Leader(fence) | Self::Span(Span { fence, .. }) => *fence,
        }
    }

    /// `None` for the leader's.
    pub fn span(&self) -> Option<&Span> {
        match self {
            Self::Leader(_) => None,
            Self::Span(span) => Some(span),
        }
    }
}

impl Purpose {
    /// Whether an operator has asked for it, so that a worker takes it even outside its own bounds.
    pub fn is_requested(self) -> bool {
        matches!(self, Self::Rescan | Self::History)
    }

    /// Blocks that have failed are urgent or parked no more.
    pub fn after_failure(self) -> Self {
        if self.is_requested() { self } else { Self::New }
    }

    /// Whether a span for this gives up heights that are wanted for `other`. One for history reports less than any.
    pub fn gives_way_to(self, other: Self) -> bool {
        self == Self::History && other != Self::History
    }
}
