//! What the tip does next, and what it remembers. It is pure: heads and links go in, and steps come out.

use std::collections::BTreeMap;

use crate::model::{BlockHash, Failure, Hashes, Height, Heights, Link};
use crate::scanner::QuorumHead;
use crate::status::FailedBlocks;

/// What the head asks of the tip.
#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    /// No height is open. Where the head is itself final, a reorg that keeps its height shows in no new block.
    CheckFinalHead,
    Wait,
    /// Nothing is new, but the head is not the one that is known.
    SearchFork,
    Read(Heights),
}

/// The open heights as far as they have been committed.
#[derive(Default)]
pub struct TipState {
    /// The lowest height that is neither final nor in the backlog.
    start: Height,
    known: Hashes,
    failed: BTreeMap<Height, FailedBlocks>,
}

fn failed_once(block: Height, error: &str) -> FailedBlocks {
    FailedBlocks { block, last_block: block, attempts: 1, error: error.to_owned() }
}

impl TipState {
    /// The committed hashes, from the lowest open height up.
    pub fn known(&self) -> &Hashes {
        &self.known
    }

    /// The lowest open height.
    pub fn start(&self) -> Height {
        self.start
    }

    /// The heights that could not be read, lowest first.
    pub fn failures(&self) -> Vec<FailedBlocks> {
        self.failed.values().cloned().collect()
    }

    fn highest_known(&self) -> Option<Height> {
        self.known.last_key_value().map(|(height, _)| *height)
    }

    /// Takes the store's word for what is committed. It records no failures, so earlier ones show only as gaps.
    pub fn adopt(&mut self, stored: Hashes, first_unplanned: Height, now: &QuorumHead) {
        self.known = stored;
        self.move_to(first_unplanned, now);
        for height in self.start..self.highest_known().unwrap_or(self.start) {
            if !self.known.contains_key(&height) {
                self.failed
                    .entry(height)
                    .or_insert_with(|| failed_once(height, "an earlier reading of the tip left it out"));
            }
        }
    }

    /// Forgets what has become final, which the backlog settles.
    pub fn move_to(&mut self, first_unplanned: Height, now: &QuorumHead) {
        self.start = now.finalized.map_or(0, |finalized| finalized + 1).max(first_unplanned);
        self.known = self.known.split_off(&self.start);
        // What failed above the head was never there, and would keep the tip waiting for the blocks after it.
        let open = self.start..=self.highest_known().unwrap_or(0).max(now.head);
        self.failed.retain(|height, _| open.contains(height));
    }

    /// A read has at most `window` heights, and passes over those that have failed.
    pub fn next(&self, now: &QuorumHead, window: u64) -> Next {
        let highest_failed = self.failed.last_key_value().map(|(height, _)| *height);
        let unread = self.highest_known().max(highest_failed).map_or(self.start, |highest| highest + 1);
        if now.head < self.start {
            Next::CheckFinalHead
        } else if unread <= now.head {
            Next::Read(run_from(unread, now.head, window))
        } else if self.known.get(&now.head).is_some_and(|hash| now.head_hashes.contains(hash)) {
            // A lower head is lag. Only another hash at a known height is a reorg.
            Next::Wait
        } else {
            Next::SearchFork
        }
    }

    /// Whether this is the child of a known height, so that no fork lies below it.
    pub fn is_extended_by(&self, link: &Link) -> bool {
        link.height.checked_sub(1).and_then(|below| self.known.get(&below)) == Some(&link.parent)
    }

    /// Takes in a commit, and returns how many blocks it has undone.
    pub fn committed(&mut self, fork: Option<Height>, links: &[Link], failures: &[Failure]) -> usize {
        let mut orphans = 0;
        if let Some(fork) = fork {
            orphans = self.known.split_off(&fork).len();
            self.failed.retain(|height, _| *height < fork);
        }
        self.known.extend(links.iter().map(|link| (link.height, link.hash.clone())));
        for failure in failures {
            self.failed.extend(failure.heights.clone().map(|height| (height, failed_once(height, &failure.error))));
        }
        orphans
    }

    /// Whether a retry of this height is still wanted. After a reorg it is read again in its turn.
    pub fn has_failed(&self, height: Height) -> bool {
        self.failed.contains_key(&height)
    }

    /// Counts a retry that failed, unless the height is no longer wanted.
    pub fn failed_again(&mut self, height: Height, error: String) {
        if let Some(failed) = self.failed.get_mut(&height) {
            failed.attempts += 1;
            failed.error = error;
        }
    }

    /// The height then shows as a gap in what is known, which the next fork search passes over.
    pub fn healed(&mut self, height: Height) {
        self.failed.remove(&height);
    }
}

/// The heights that one reading takes, from `first` towards the head.
pub fn run_from(first: Height, head: Height, window: u64) -> Heights {
    first..=head.min(first + window - 1)
}

/// That the chain which leads to the height `top` has this hash at a lower one. Only the endpoints can say.
#[derive(Debug, PartialEq, Eq)]
pub struct Ancestry {
    pub height: Height,
    pub hash: BlockHash,
    pub top: Height,
}

/// Whether each link stands on the nearest one below it, as it may not if a reorg came during the reading.
#[derive(Debug, PartialEq, Eq)]
pub enum Descent {
    Broken,
    /// One for each gap.
    HoldsIf(Vec<Ancestry>),
}

/// The search for a fork stops at the first hash that still holds, so it would leave orphans under a broken descent.
pub fn descent(known: &Hashes, links: &[Link]) -> Descent {
    let mut below = links.first().and_then(|lowest| known.range(..lowest.height).next_back());
    let mut gaps = Vec::new();
    for link in links {
        match below.replace((&link.height, &link.hash)) {
            Some((height, hash)) if height + 1 < link.height => {
                gaps.push(Ancestry { height: *height, hash: hash.clone(), top: link.height });
            }
            Some((_, hash)) if *hash != link.parent => return Descent::Broken,
            Some(_) | None => {}
        }
    }
    Descent::HoldsIf(gaps)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::sketch::{hashes, link};

    fn head(hash: &str, finalized: Height) -> QuorumHead {
        let Link { height, hash, .. } = link(hash, "");
        QuorumHead { head: height, head_hashes: vec![hash], finalized: Some(finalized), is_syncing: false }
    }

    fn state(stored: &str, now: &QuorumHead) -> TipState {
        let mut state = TipState::default();
        state.adopt(hashes(stored), 0, now);
        state
    }

    fn failed(state: &TipState) -> Vec<Height> {
        state.failures().iter().map(|failed| failed.block).collect()
    }

    #[test]
    fn the_head_decides_the_next_step() {
        for (case, stored, now, expected) in [
            ("a start", "", head("4a", 2), Next::Read(3..=4)),
            ("a long way", "", head("9a", 2), Next::Read(3..=5)),
            ("a new block", "3a 4a", head("5a", 2), Next::Read(5..=5)),
            ("downtime", "3a 4a", head("9a", 7), Next::Read(8..=9)),
            ("no news", "3a 4a", head("4a", 2), Next::Wait),
            ("a node that lags", "3a 4a", head("3a", 2), Next::Wait),
            ("another head", "3a 4a", head("4b", 2), Next::SearchFork),
            ("a shorter fork", "3a 4a", head("3b", 2), Next::SearchFork),
            ("a final head", "3a 4a", head("4a", 4), Next::CheckFinalHead),
        ] {
            assert_eq!(state(stored, &now).next(&now, 3), expected, "{case}");
        }
    }

    #[test]
    fn a_failed_height_is_passed_over_until_it_is_final_orphaned_or_above_the_head() {
        let now = head("7a", 2);
        let with_failures = || {
            let mut state = state("3a 5a", &now);
            state.committed(None, &[], &[Failure::new(6..=6, "bad")]);
            state
        };
        assert_eq!((failed(&with_failures()), with_failures().next(&now, 9)), (vec![4, 6], Next::Read(7..=7)));
        for (moved_to, expected) in [(head("7a", 4), [6]), (head("5a", 2), [4])] {
            let mut state = with_failures();
            state.move_to(0, &moved_to);
            assert_eq!(failed(&state), expected);
        }
        let mut state = with_failures();
        assert_eq!(state.committed(Some(5), &[link("5b", "4a")], &[]), 1);
        state.failed_again(6, "too late".to_owned());
        assert_eq!((failed(&state), state.known()), (vec![4], &hashes("3a 5b")));
    }

    #[test]
    fn each_link_must_stand_on_the_nearest_one_below() {
        let ancestry = |hash, top| Ancestry { height: link(hash, "").height, hash: BlockHash::new(hash), top };
        for (known, links, expected) in [
            ("", vec![link("4a", "3a")], Descent::HoldsIf(vec![])),
            ("3a 4x", vec![link("4a", "3a"), link("5a", "4a")], Descent::HoldsIf(vec![])),
            ("3a", vec![link("4b", "3b")], Descent::Broken),
            (
                "2a",
                vec![link("4a", "3a"), link("7a", "6a")],
                Descent::HoldsIf(vec![ancestry("2a", 4), ancestry("4a", 7)]),
            ),
        ] {
            assert_eq!(descent(&hashes(known), &links), expected, "{known}");
        }
    }
}
