//! Which chain a node serves.

/// What tells one chain from another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub family: String,
    pub id: String,
    /// Tells apart chains that share an id. A pruned node may not know it.
    pub genesis: Option<String>,
}

impl Identity {
    /// Whether both name the same family and id, whatever their first blocks.
    pub fn same_id(&self, other: &Self) -> bool {
        self.family == other.family && self.id == other.id
    }

    /// Whether nothing that is known of them tells them apart.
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
/// A chain that a store has scanned.
#[derive(Clone, Debug)]
pub struct StoredChain {
    /// It is part of every event and id.
    pub name: String,
    pub identity: Identity,
    /// The rules under which its final blocks were read, if any but its family's plainest.
    pub dialect: Option<String>,
}
