//! Links a run from its top downwards, each height to the block that the one above it names. It is pure.
//!
//! A height is empty only if the block that is named lies below it. An endpoint's word that it is counts for nothing.

use std::sync::Arc;

use crate::extract::{Block, Slot};
use crate::model::{BlockId, Failure, Height};
use crate::pool::EndpointId;

/// What there is for one height before it is linked.
pub enum Found {
    Fetched {
        block: Arc<Block>,
        source: EndpointId,
    },
    /// The block was read at the tip, and may simply have been orphaned since.
    Kept(Arc<Block>),
    Skipped {
        source: EndpointId,
    },
    Failed(Failure),
}

/// What to do about one height.
pub enum Verdict {
    Accept(Slot),
    Fail(Failure),
    /// Nothing names the block that belongs here, so the endpoints must.
    Vote,
    Refetch,
    /// Either the endpoint or the chain above is wrong.
    Dispute {
        source: EndpointId,
        cause: String,
    },
}

/// A run as far down as it has been linked.
pub struct Linker {
    /// The latest block at or below the next height.
    expected: Option<BlockId>,
    /// Otherwise a block that nothing names is taken as it is.
    needs_vote: bool,
    /// Highest first, as are the next two.
    settled: Vec<Slot>,
    /// The slots below the last failure, which stand or fall together.
    pending: Vec<Slot>,
    failures: Vec<Failure>,
}

impl Linker {
    /// `anchor` is the latest block at or below the top of the run, if the endpoints have agreed on one.
    pub fn new(anchor: Option<BlockId>, needs_vote: bool) -> Self {
        Self { expected: anchor, needs_vote, settled: Vec::new(), pending: Vec::new(), failures: Vec::new() }
    }

    /// `height` is the one below the last that was accepted or failed.
    pub fn judge(&self, height: Height, found: &Found) -> Verdict {
        let accept = |block: &Arc<Block>| Verdict::Accept(Slot::Block(block.clone()));
        match (&self.expected, found) {
            (Some(latest), Found::Skipped { .. } | Found::Failed(_)) if latest.height < height => {
                Verdict::Accept(Slot::Empty { height, latest: latest.hash.clone() })
            }
            (_, Found::Failed(failure)) => Verdict::Fail(failure.clone()),
            (None, Found::Fetched { block, .. } | Found::Kept(block)) if !self.needs_vote => accept(block),
            (None, _) => Verdict::Vote,
            (Some(named), Found::Fetched { block, .. } | Found::Kept(block)) if block.header.id() == *named => {
                accept(block)
            }
            (Some(_), Found::Kept(_)) => Verdict::Refetch,
            (Some(named), Found::Fetched { block, source }) => {
                let cause = format!("its hash is {}, but the chain above it links to {named}", block.header.hash);
                Verdict::Dispute { source: *source, cause }
            }
            (Some(_), Found::Skipped { source }) => {
                let cause = format!("it says that there is no block {height}, but the chain above links to one");
                Verdict::Dispute { source: *source, cause }
            }
        }
    }

    /// The next height must then fit below it.
    pub fn accept(&mut self, slot: Slot) {
        if let Some(block) = slot.block() {
            self.expected = block.header.parent_id();
        }
        self.pending.push(slot);
    }

    /// Takes in what the endpoints have agreed on at a height, if anything. Slots above that say otherwise fail.
    pub fn voted(&mut self, height: Height, agreed: Option<BlockId>) {
        if agreed.is_none() || agreed != self.expected {
            self.reject(0, format!("they do not link to block {height} as the endpoints have it"));
        }
        self.expected = agreed;
    }

    /// The block on which the lowest slots rest, if those are empty.
    pub fn parent_of_empty(&self) -> Option<&BlockId> {
        self.expected.as_ref().filter(|_| matches!(self.pending.last(), Some(Slot::Empty { .. })))
    }

    /// Fails the lowest slots as far up as they are empty, since their parent is not what it was said to be.
    pub fn refute_empty(&mut self) {
        let above_them = self.pending.iter().rposition(|slot| slot.block().is_some()).map_or(0, |index| index + 1);
        self.reject(above_them, "the parent that would make them empty is not the block at its height".to_owned());
    }

    /// Ends a dispute that no endpoint could settle. Another block where one was named refutes the empty heights above.
    pub fn give_up(&mut self, last_found: &Found) {
        if let Found::Fetched { .. } = last_found {
            self.refute_empty();
        }
    }

    /// Fails the pending slots from this position down.
    fn reject(&mut self, position: usize, cause: String) {
        let rejected = self.pending.split_off(position);
        if let (Some(highest), Some(lowest)) = (rejected.first(), rejected.last()) {
            self.failures.push(Failure::new(lowest.height()..=highest.height(), cause));
        }
    }

    /// Adds the failure of one height. Missing history is one failure, however long.
    pub fn fail(&mut self, height: Height, mut failure: Failure) {
        self.expected = None;
        self.settled.append(&mut self.pending);
        // Its range may reach over heights of this run that were read after all.
        let covers_a_slot = self.settled.last().is_some_and(|slot| failure.heights.contains(&slot.height()));
        failure.heights = height..=if covers_a_slot { height } else { *failure.heights.end() };
        match self.failures.last_mut() {
            Some(above) if *above.heights.start() == height + 1 && above.missing_history && failure.missing_history => {
                *above = Failure { heights: height..=*above.heights.end(), ..failure };
            }
            Some(above) if failure.heights.contains(above.heights.start()) => {
                self.failures.push(Failure { heights: height..=height, ..failure });
            }
            _ => self.failures.push(failure),
        }
    }

    /// The slots from the lowest up, and the failures from the highest down.
    pub fn finish(mut self) -> (Vec<Slot>, Vec<Failure>) {
        self.settled.append(&mut self.pending);
        self.settled.reverse();
        (self.settled, self.failures)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::sketch::id;
    use crate::model::{BlockHash, Header, Heights};

    fn slot(hash: &str, parent: &str) -> Slot {
        let (BlockId { height, hash }, parent) = (id(hash), id(parent));
        Slot::bare(Header { height, hash, parent: parent.hash, parent_height: Some(parent.height), timestamp: 0 })
    }

    fn block(hash: &str) -> Arc<Block> {
        let Slot::Block(block) = slot(hash, "0a") else { unreachable!() };
        block
    }

    fn empty(height: Height, latest: &str) -> Slot {
        Slot::Empty { height, latest: BlockHash::new(latest) }
    }

    fn outcome(linker: Linker) -> (Vec<Height>, Vec<Heights>) {
        let (slots, failures) = linker.finish();
        (slots.iter().map(Slot::height).collect(), failures.into_iter().map(|failure| failure.heights).collect())
    }

    #[test]
    fn a_height_is_judged_by_the_block_that_is_named_for_it() {
        let fetched = |hash| Found::Fetched { block: block(hash), source: 0 };
        let (skipped, failed) = (|| Found::Skipped { source: 0 }, || Found::Failed(Failure::new(5..=5, "")));
        for (row, (named, needs_vote, found, expected)) in [
            (Some("5a"), true, fetched("5a"), "block"),
            (Some("5a"), true, Found::Kept(block("5a")), "block"),
            (Some("5a"), true, fetched("5b"), "dispute"),
            (Some("5a"), true, Found::Kept(block("5b")), "refetch"),
            (Some("5a"), true, skipped(), "dispute"),
            (Some("5a"), true, failed(), "fail"),
            (Some("3a"), true, skipped(), "empty after 3a"),
            (Some("3a"), true, failed(), "empty after 3a"),
            (Some("3a"), true, fetched("5a"), "dispute"),
            (Some("3a"), true, Found::Kept(block("5a")), "refetch"),
            (Some("7a"), true, skipped(), "dispute"),
            (None, true, fetched("5a"), "vote"),
            (None, false, fetched("5a"), "block"),
            (None, false, skipped(), "vote"),
            (None, true, failed(), "fail"),
        ]
        .into_iter()
        .enumerate()
        {
            let verdict = match Linker::new(named.map(id), needs_vote).judge(5, &found) {
                Verdict::Accept(Slot::Block(_)) => "block".to_owned(),
                Verdict::Accept(Slot::Empty { latest, .. }) => format!("empty after {latest}"),
                Verdict::Fail(_) => "fail".to_owned(),
                Verdict::Vote => "vote".to_owned(),
                Verdict::Refetch => "refetch".to_owned(),
                Verdict::Dispute { .. } => "dispute".to_owned(),
            };
            assert_eq!(verdict, expected, "row {row}");
        }
    }

    #[test]
    fn slots_that_a_vote_does_not_bear_out_fail_back_to_the_last_failure() {
        for (agreed, expected) in [
            (Some("5a"), (vec![6, 7, 9], vec![8..=8])),
            (Some("5b"), (vec![9], vec![8..=8, 6..=7])),
            (None, (vec![9], vec![8..=8, 6..=7])),
        ] {
            let mut linker = Linker::new(None, true);
            linker.accept(slot("9a", "8a"));
            linker.fail(8, Failure::new(8..=8, ""));
            linker.accept(slot("7a", "6a"));
            linker.accept(slot("6a", "5a"));
            linker.voted(5, agreed.map(id));
            assert_eq!(outcome(linker), expected, "{agreed:?}");
        }
    }

    #[test]
    fn empty_heights_fall_with_the_parent_that_they_rest_on() {
        let mut linker = Linker::new(None, true);
        linker.accept(slot("9a", "6a"));
        assert_eq!(linker.parent_of_empty(), None);
        linker.accept(empty(8, "6a"));
        linker.accept(empty(7, "6a"));
        assert_eq!(linker.parent_of_empty(), Some(&id("6a")));
        linker.refute_empty();
        assert_eq!(outcome(linker), (vec![9], vec![7..=8]));
    }

    #[test]
    fn missing_history_is_one_failure_that_covers_no_slot() {
        let missing = |heights| Failure { missing_history: true, ..Failure::new(heights, "") };
        let mut linker = Linker::new(None, true);
        linker.fail(9, missing(9..=20));
        linker.fail(8, missing(8..=20));
        linker.accept(slot("7a", "6a"));
        linker.fail(6, missing(6..=20));
        assert_eq!(outcome(linker), (vec![7], vec![8..=20, 6..=6]));
    }
}
