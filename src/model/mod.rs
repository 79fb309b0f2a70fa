//! The plain values that pass between modules.

mod event;
mod role;
mod transfer;

pub use event::{Direction, Event, EventType, Stage};
pub use role::Role;
pub use transfer::{Address, Coin, CoinId, Kind, Movements, NATIVE, Spender, Transfer};

pub type Height = u64;
pub type Heights = std::ops::RangeInclusive<Height>;

/// Heights above this are refused wherever they enter, so that they fit every database, JSON reader and sum.
pub const MAX_HEIGHT: Height = (1 << 53) - 1;

pub fn count(heights: &Heights) -> u64 {
    (heights.end() + 1).saturating_sub(*heights.start())
}

/// The heights that both hold, which may be none.
pub fn overlap(a: &Heights, b: &Heights) -> Heights {
    *a.start().max(b.start())..=*a.end().min(b.end())
}

/// `block 7` or `blocks 7 to 9`.
pub fn describe(heights: &Heights) -> String {
    match (heights.start(), heights.end()) {
        (first, last) if first == last => format!("block {first}"),
        (first, last) => format!("blocks {first} to {last}"),
    }
}

/// A block's place in its chain. Hashes are in the family's own spelling.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub height: Height,
    pub hash: String,
    pub parent: String,
    /// Unix seconds.
    pub timestamp: i64,
}

/// How far a node, or the agreeing nodes together, have come.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ChainHead {
    pub head: Height,
    pub head_hash: Option<String>,
    /// The head's hash covers its height.
    pub is_height_proved: bool,
    /// `None` on a chain too young to have a final block.
    pub finalized: Option<Height>,
    pub finalized_hash: Option<String>,
    /// Why the node did not say what is final.
    pub finality_error: Option<String>,
    /// The node knows that its head is not the chain's.
    pub is_syncing: bool,
}

impl ChainHead {
    pub fn hash_at(&self, height: Height) -> Option<&String> {
        let named = [(self.finalized, &self.finalized_hash), (Some(self.head), &self.head_hash)];
        named.into_iter().filter(|(at, _)| *at == Some(height)).find_map(|(_, hash)| hash.as_ref())
    }
}

/// What tells one chain from another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub family: String,
    pub id: String,
    /// Tells apart chains that share an id. A pruned node may not know it.
    pub genesis: Option<String>,
}

impl Identity {
    pub fn same_id(&self, other: &Self) -> bool {
        self.family == other.family && self.id == other.id
    }

    pub fn may_be(&self, other: &Self) -> bool {
        self.same_id(other) && self.genesis.iter().zip(&other.genesis).all(|(ours, theirs)| ours == theirs)
    }
}

impl std::fmt::Display for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} chain {}", self.family, self.id)?;
        self.genesis.iter().try_for_each(|hash| write!(f, " (genesis {hash:.14}…)"))
    }
}

/// Blocks that could not be read although their nodes answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub heights: Heights,
    pub error: String,
    /// No endpoint holds these blocks. The range may reach past the span in which it was met.
    pub missing_history: bool,
}

impl Failure {
    pub fn new(heights: Heights, error: impl ToString) -> Self {
        Self { heights, error: error.to_string(), missing_history: false }
    }
}
