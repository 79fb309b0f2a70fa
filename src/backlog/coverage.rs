//! The final heights that a job holds, and the hashes by which others must link to them.

use crate::model::{BlockHash, Hashes, Height, Heights, Link};

/// What is known of the hash at one end of a held range.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edge {
    Known(BlockHash),
    /// That height was not read: a file held it already, or a rewind has cut the range there.
    Unknown,
}

/// Consecutive heights that are held.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeldRange {
    pub heights: Heights,
    /// At the height below its first.
    pub lower: Edge,
    /// At its last height.
    pub upper: Edge,
}

impl Edge {
    /// `None` if it is unknown.
    pub fn hash(&self) -> Option<&BlockHash> {
        match self {
            Self::Known(hash) => Some(hash),
            Self::Unknown => None,
        }
    }
}

impl From<Option<BlockHash>> for Edge {
    fn from(hash: Option<BlockHash>) -> Self {
        hash.map_or(Self::Unknown, Self::Known)
    }
}

impl HeldRange {
    /// Nothing is known of its edges until it has seen their links.
    pub fn new(heights: Heights) -> Self {
        Self { heights, lower: Edge::Unknown, upper: Edge::Unknown }
    }

    /// Takes an edge from a link, if that lies at one.
    pub fn see(&mut self, link: &Link) {
        if link.height == *self.heights.start() {
            self.lower = Edge::Known(link.parent.clone());
        }
        if link.height == *self.heights.end() {
            self.upper = Edge::Known(link.hash.clone());
        }
    }

    /// The hashes that its edges give, by the height that they are at.
    pub fn hashes(&self) -> Hashes {
        let lower = self.heights.start().checked_sub(1).zip(self.lower.hash());
        let upper = self.upper.hash().map(|hash| (*self.heights.end(), hash));
        lower.into_iter().chain(upper).map(|(height, hash)| (height, hash.clone())).collect()
    }

    /// One range in place of this and of those that overlap or touch it.
    pub fn merged(mut self, touching: &[Self]) -> Self {
        for other in touching {
            if other.heights.start() < self.heights.start() {
                self.heights = *other.heights.start()..=*self.heights.end();
                self.lower = other.lower.clone();
            }
            if other.heights.end() > self.heights.end() {
                self.heights = *self.heights.start()..=*other.heights.end();
                self.upper = other.upper.clone();
            }
        }
        self
    }

    /// What is left of it if it ends at `last`, where the edge is `upper`.
    pub fn cut_at(&self, last: Height, upper: Edge) -> Option<Self> {
        let heights = *self.heights.start()..=last;
        (!heights.is_empty()).then(|| Self { heights, lower: self.lower.clone(), upper })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn held(heights: Heights, lower: &str, upper: &str) -> HeldRange {
        let edge = |hash: &str| Edge::from((!hash.is_empty()).then(|| BlockHash::new(hash)));
        HeldRange { heights, lower: edge(lower), upper: edge(upper) }
    }

    #[test]
    fn a_merged_range_has_the_outermost_edges() {
        for (touching, expected) in [
            (vec![], held(5..=8, "4", "8")),
            (vec![held(1..=4, "0", "4"), held(9..=12, "8", "")], held(1..=12, "0", "")),
            (vec![held(1..=20, "", "20")], held(1..=20, "", "20")),
            (vec![held(5..=8, "", "")], held(5..=8, "4", "8")),
        ] {
            assert_eq!(held(5..=8, "4", "8").merged(&touching), expected);
        }
    }

    #[test]
    fn edges_give_the_hashes_below_the_first_height_and_at_the_last() {
        let heights = |range: HeldRange| range.hashes().into_keys().collect::<Vec<_>>();
        assert_eq!(heights(held(5..=8, "4", "8")), [4, 8]);
        assert_eq!(heights(held(0..=8, "none", "8")), [8]);
        assert_eq!(heights(held(5..=8, "4", "8").cut_at(6, Edge::Unknown).unwrap()), [4]);
        assert_eq!(held(5..=8, "4", "8").cut_at(4, Edge::Unknown), None);
    }
}
