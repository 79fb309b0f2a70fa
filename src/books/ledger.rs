//! The store's side of a reconciliation: from where each account's books run, and what they add up to.

use anyhow::Result;

use super::Books;
use crate::chain::Account;
use crate::error::BadInput;
use crate::model::{Height, Heights, Net};
use crate::store::{AccountKey, Booked, Extent, Opening};
use crate::watch::WatchVersion;

/// An account to reconcile.
#[derive(Clone)]
pub struct Subject {
    pub account: Account,
    /// The first version of the list that had both its address and its asset.
    pub version: WatchVersion,
    /// The user has said that it had never been paid by then.
    pub starts_empty: bool,
}

impl Subject {
    pub fn key(&self) -> AccountKey {
        (self.account.address.key.clone(), self.account.asset.clone())
    }
}

/// Where one account's books start.
#[derive(Clone, Copy, Debug)]
pub struct Start {
    /// All of its movements above this block are kept, up to the checkpoint.
    pub base: Height,
    /// One from which they run without a gap.
    pub opening: Option<Opening>,
}

impl Start {
    /// The block above which its movements count.
    pub fn origin(&self) -> Height {
        self.opening.map_or(self.base, |opening| opening.block)
    }
}

/// One chain's books, as far as they have been loaded.
pub struct Ledger<'a> {
    books: &'a Books,
    booked: Booked,
    /// From the checkpoint down: every block from this one up was read with this version of the list, or a later one.
    steps: Vec<(Height, WatchVersion)>,
    pub checkpoint: Height,
    pub skipped: Vec<Heights>,
}

/// A skipped block counts as read, so that what it has moved shows as a difference.
fn steps(mut booked: Booked, skipped: &[Heights], checkpoint: Height) -> Vec<(Height, WatchVersion)> {
    booked.extend(skipped.iter().map(|heights| (heights.clone(), WatchVersion(i64::MAX))));
    let (mut steps, mut lowest, mut oldest) = (Vec::new(), checkpoint + 1, WatchVersion(i64::MAX));
    for (heights, version) in booked.overlapping(0..=checkpoint).rev() {
        if heights.end() + 1 < lowest {
            break;
        }
        (lowest, oldest) = (*heights.start(), oldest.min(*version));
        steps.push((lowest, oldest));
    }
    steps
}

/// Nothing moves in a chain's first block, so books that start there count from its end.
fn base(steps: &[(Height, WatchVersion)], checkpoint: Height, version: WatchVersion) -> Height {
    let covering = &steps[..steps.partition_point(|(_, oldest)| *oldest >= version)];
    covering.last().map_or(checkpoint, |(first, _)| first.saturating_sub(1))
}

impl<'a> Ledger<'a> {
    /// It fails if the scan holds no block yet.
    pub async fn open(books: &'a Books) -> Result<Self> {
        let mut ledger = Self { books, booked: Booked::new(), steps: Vec::new(), checkpoint: 0, skipped: Vec::new() };
        ledger.refresh().await.map(|()| ledger)
    }

    /// Moves on to the checkpoint of now. A long run would otherwise ask for state that a pruned node has dropped.
    pub async fn refresh(&mut self) -> Result<()> {
        let Books { store, chain, .. } = self.books;
        let Extent { checkpoint, booked, skipped } = store.extent(chain, self.checkpoint).await?;
        let checkpoint = checkpoint.ok_or_else(|| BadInput::NoCheckpoint { chain: chain.clone() })?;
        if checkpoint != self.checkpoint || self.steps.is_empty() {
            self.booked.extend(booked);
            self.steps = steps(self.booked.clone(), &skipped, checkpoint);
            (self.checkpoint, self.skipped) = (checkpoint, skipped);
        }
        Ok(())
    }

    /// One for each subject, for a comparison at no higher a block than this.
    pub async fn starts(&self, subjects: &[Subject], block: Height) -> Result<Vec<Start>> {
        let keys = subjects.iter().map(|subject| subject.account.address.key.clone()).collect();
        let openings = self.books.store.openings(&self.books.chain, keys).await?;
        let start = |subject: &Subject| {
            let base = base(&self.steps, self.checkpoint, subject.version);
            let kept = openings.get(&subject.key()).filter(|opening| (base..=block).contains(&opening.block));
            let empty =
                (subject.starts_empty && base <= block).then_some(Opening { block: base, amount: Net::ZERO, since: 0 });
            Start { base, opening: kept.copied().or(empty) }
        };
        Ok(subjects.iter().map(start).collect())
    }

    /// What each account has moved at its heights, as far as those are no higher than the checkpoint.
    pub async fn moved(&self, spans: impl IntoIterator<Item = (&Subject, Heights)>) -> Result<Vec<Net>> {
        let held = |(subject, heights): (&Subject, Heights)| {
            (subject.key(), *heights.start()..=self.checkpoint.min(*heights.end()))
        };
        self.books.store.moved(&self.books.chain, spans.into_iter().map(held).collect()).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of the accounts that versions 1 to 4 have brought, with the checkpoint at 30.
    fn bases(booked: &[(Heights, i64)], skipped: &[Heights]) -> [Height; 4] {
        let booked = booked.iter().map(|(heights, version)| (heights.clone(), WatchVersion(*version))).collect();
        let steps = steps(booked, skipped, 30);
        [1, 2, 3, 4].map(|version| base(&steps, 30, WatchVersion(version)))
    }

    #[test]
    fn books_start_above_the_last_block_that_was_read_without_their_account() {
        assert_eq!(bases(&[(1..=10, 1), (11..=20, 2), (21..=40, 3)], &[]), [0, 10, 20, 30]);
        assert_eq!(bases(&[(1..=10, 3), (11..=20, 1), (21..=30, 2)], &[]), [0, 20, 30, 30], "a gap was filled late");
        assert_eq!(bases(&[(0..=30, 4)], &[]), [0; 4]);
    }

    #[test]
    fn blocks_without_movements_end_the_books_unless_they_were_skipped() {
        assert_eq!(bases(&[], &[]), [30; 4]);
        assert_eq!(bases(&[(1..=10, 4), (21..=30, 4)], &[]), [20; 4]);
        assert_eq!(bases(&[(1..=10, 4), (21..=29, 4)], &[11..=20, 30..=30]), [0; 4]);
    }
}
