//! Where two chains part, and whom to believe. It is pure: the caller asks the endpoints what a search wants to know.

use crate::model::{BlockHash, Hashes, Height};
use crate::scanner::Ballot;

/// A search either needs the chain's hash at one more height, or has its result.
#[derive(Debug, PartialEq, Eq)]
pub enum Probe<T> {
    Ask(Height),
    Done(T),
}

/// What has become of the tip's blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fork {
    /// They are all on the chain, as far as it reaches.
    None,
    /// Those from this height on have left it.
    From(Height),
}

/// Goes down the tip one height at a time, since nearly every reorg is shallow.
pub struct ForkSearch {
    unchecked: Hashes,
    /// The lowest open height.
    start: Height,
    has_forked: bool,
    highest_common: Option<Height>,
}

impl ForkSearch {
    /// Known heights above the head are left out, since a lower head may only be lag.
    pub fn new(known: &Hashes, start: Height, head: Height) -> Self {
        let unchecked = known.range(..=head).map(|(height, hash)| (*height, hash.clone())).collect();
        Self { unchecked, start, has_forked: false, highest_common: None }
    }

    /// It asks for the same height until it has been answered.
    pub fn probe(&self) -> Probe<Fork> {
        match (self.highest_common, self.unchecked.last_key_value()) {
            (None, Some((height, _))) => Probe::Ask(*height),
            _ if !self.has_forked => Probe::Done(Fork::None),
            (common, _) => Probe::Done(Fork::From(common.map_or(self.start, |common| common + 1))),
        }
    }

    /// Takes the chain's hash at the height that was asked for.
    pub fn answer(&mut self, on_chain: &BlockHash) {
        match self.unchecked.pop_last() {
            Some((height, known)) if known == *on_chain => self.highest_common = Some(height),
            _ => self.has_forked = true,
        }
    }
}

/// Finds by halving the last final block that a chain still has, after a reorg that was too deep.
pub struct CommonSearch {
    held: Vec<(Height, BlockHash)>,
    /// So many of the lowest are on the chain, and those from the other position on are not.
    common: usize,
    differing: usize,
}

impl CommonSearch {
    /// `held` are the hashes that the store holds as final, up to the one in conflict.
    pub fn new(held: Hashes) -> Self {
        Self { common: 0, differing: held.len(), held: held.into_iter().collect() }
    }

    /// The result is `None` if the chain has none of them.
    pub fn probe(&self) -> Probe<Option<Height>> {
        match self.common < self.differing {
            true => Probe::Ask(self.held[self.common.midpoint(self.differing)].0),
            false => Probe::Done(self.held[..self.common].last().map(|(height, _)| *height)),
        }
    }

    /// Takes the chain's hash at the height that was asked for.
    pub fn answer(&mut self, on_chain: &BlockHash) {
        let middle = self.common.midpoint(self.differing);
        if self.held[middle].1 == *on_chain { self.common = middle + 1 } else { self.differing = middle }
    }
}

/// The hash that has replaced one which is held as final, if a majority and a quorum have left that one.
pub fn replacement<'a>(held: &BlockHash, ballots: &'a [Ballot], quorum: usize) -> Option<&'a BlockHash> {
    let others: Vec<_> = ballots.iter().map(|ballot| &ballot.block.hash).filter(|hash| *hash != held).collect();
    let have_left = others.len() >= quorum && 2 * others.len() > ballots.len();
    others.first().copied().filter(|_| have_left)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::BlockId;
    use crate::model::sketch::hashes;

    #[test]
    fn the_fork_lies_above_the_highest_hash_that_still_holds() {
        for (known, chain, expected, asked) in [
            ("", "3a 4a", Fork::None, 0),
            ("3a 4a", "3a 4a 5a", Fork::None, 1),
            ("3a 4a 5a", "3a 4a", Fork::None, 1),
            ("3a 4a 5a", "3a 4b", Fork::From(4), 2),
            ("3a 5a", "3a 4b 5b", Fork::From(4), 2),
            ("4a 5a", "3b 4b 5b", Fork::From(3), 2),
        ] {
            let chain = hashes(chain);
            let (mut search, mut questions) = (ForkSearch::new(&hashes(known), 3, *chain.keys().max().unwrap()), 0);
            while let Probe::Ask(height) = search.probe() {
                search.answer(&chain[&height]);
                questions += 1;
            }
            assert_eq!((search.probe(), questions), (Probe::Done(expected), asked), "{known}");
        }
    }

    #[test]
    fn the_last_common_block_is_found_among_those_held() {
        for (chain, expected) in [("1a 2a 5a 6b", Some(5)), ("1a 2b 5b 6b", Some(1)), ("1b 2b 5b 6b", None)] {
            let mut search = CommonSearch::new(hashes("1a 2a 5a 6a"));
            while let Probe::Ask(height) = search.probe() {
                search.answer(&hashes(chain)[&height]);
            }
            assert_eq!(search.probe(), Probe::Done(expected), "{chain}");
        }
    }

    #[test]
    fn a_final_hash_is_given_up_only_for_a_majority_that_is_a_quorum() {
        for (votes, quorum, expected) in [
            ("", 1, None),
            ("b", 1, Some("b")),
            ("ab", 1, None),
            ("abb", 2, Some("b")),
            ("b", 2, None),
            ("aab", 1, None),
        ] {
            let ballot = |hash: char| Ballot {
                endpoint: 0,
                block: BlockId { height: 1, hash: BlockHash::new(hash.to_string()) },
            };
            let ballots: Vec<_> = votes.chars().map(ballot).collect();
            assert_eq!(replacement(&BlockHash::new("a"), &ballots, quorum).map(BlockHash::as_str), expected, "{votes}");
        }
    }
}
