//! What a balance and the books come to, and what is kept of that. It is pure.

use crate::chain::Balance;
use crate::model::{Height, Net, gain};
use crate::store::Opening;

/// The chain's balance at a block.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub block: Height,
    pub balance: Balance,
    /// The highest block that is held and no higher, and what has moved above it.
    pub held: (Height, Net),
}

impl Reading {
    /// At a block that is held.
    pub fn at(block: Height, balance: Balance) -> Self {
        Self { block, balance, held: (block, Net::ZERO) }
    }

    pub fn amount(&self) -> Net {
        gain(self.balance.amount)
    }

    /// An opening lies at a final block, so that no reorg can make it untrue.
    pub fn as_opening(&self, since: Option<Height>) -> Opening {
        let (block, moved_above) = self.held;
        Opening { block, amount: self.amount() - moved_above, since: since.unwrap_or(block) }
    }
}

/// What has become of one account.
#[derive(Clone, Debug)]
pub enum Verdict {
    Agrees {
        reading: Reading,
        opening: Opening,
    },
    Differs {
        reading: Reading,
        opening: Opening,
        expected: Net,
        first_difference: Option<Height>,
    },
    /// There is nothing to compare yet.
    Opened(Reading),
    /// The node has no state as old as the books, which it should have.
    TooOld {
        reading: Reading,
        cause: String,
    },
    Unknown {
        block: Height,
        reading: Option<Reading>,
        cause: String,
    },
}

impl Verdict {
    /// `moved` is all that the books have from the opening to the reading.
    pub fn of(reading: Reading, opening: Opening, moved: Net) -> Self {
        match opening.amount + moved {
            expected if expected == reading.amount() => Self::Agrees { reading, opening },
            expected => Self::Differs { reading, opening, expected, first_difference: None },
        }
    }

    /// With no opening to be had. An address starts with nothing at the least, and most do with just that.
    pub fn without_opening(reading: Reading, base: Height, moved: Net, cause: String) -> Self {
        if reading.amount() > moved {
            return Self::TooOld { reading, cause };
        }
        Self::of(reading, Opening { block: base, amount: Net::ZERO, since: reading.block }, moved)
    }

    /// On a chain whose nodes can keep their past, a first reading is less than was asked for.
    pub fn lacking_the_past(self, cause: String) -> Self {
        if let Self::Opened(reading) = self { Self::TooOld { reading, cause } } else { self }
    }

    /// The node has given no balance.
    pub fn unknown(block: Height, cause: impl ToString) -> Self {
        Self::Unknown { block, reading: None, cause: cause.to_string() }
    }

    pub fn reading(&self) -> Option<Reading> {
        match self {
            Self::Agrees { reading, .. } | Self::Differs { reading, .. } => Some(*reading),
            Self::Opened(reading) | Self::TooOld { reading, .. } => Some(*reading),
            Self::Unknown { reading, .. } => *reading,
        }
    }

    /// From where the next run counts. A difference keeps its opening, so that it stays until it is mended.
    pub fn next_opening(&self) -> Option<Opening> {
        match self {
            Self::Agrees { reading, opening } => Some(reading.as_opening(Some(opening.since))),
            Self::Differs { opening, .. } => Some(*opening),
            Self::Opened(reading) | Self::TooOld { reading, .. } => Some(reading.as_opening(None)),
            Self::Unknown { .. } => None,
        }
    }
}
