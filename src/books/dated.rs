//! Compares balances where the chain can be asked about a block of our choice.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::ledger::{Ledger, Start, Subject};
use super::verdict::{Reading, Verdict};
use crate::chain::{Answers, Balance, DatedBalances};
use crate::model::{BlockHash, Height, gain};
use crate::pool::{Fault, FaultKind};
use crate::store::Opening;

const OPENINGS_AT_ONCE: usize = 16;
/// Each step reads the store, whose connections the scan needs too.
const SEARCHES_AT_ONCE: usize = 2;
/// A search takes some twenty calls, and a token that rebases makes every balance differ.
const MOST_SEARCHES: usize = 100;

/// What one run has learnt and spent so far.
#[derive(Default)]
pub struct Memory {
    /// The highest block whose state is gone, as that of all below it is then.
    gone: Mutex<Option<(Height, Fault)>>,
    searches: usize,
}

impl Memory {
    fn note(&self, height: Height, balances: &Answers<Balance>) {
        if let Some(Err(fault @ Fault { kind: FaultKind::Absent, .. })) = balances.first()
            && !self.is_gone(height)
        {
            *self.gone.lock() = Some((height, fault.clone()));
        }
    }

    /// Whether the nodes are known to have dropped a block's state.
    pub fn is_gone(&self, height: Height) -> bool {
        self.gone.lock().as_ref().is_some_and(|(gone, _)| height <= *gone)
    }

    /// In a node's words, if one has said so.
    pub fn why_gone(&self) -> String {
        self.gone.lock().as_ref().map(|(_, fault)| fault.to_string()).unwrap_or_default()
    }
}

/// One comparison of some accounts.
pub struct Dated<'a> {
    pub ledger: &'a Ledger<'a>,
    pub node: &'a dyn DatedBalances,
    pub block: Height,
    pub held: Option<BlockHash>,
    /// The block is the checkpoint, at which every listed token should exist.
    pub is_latest: bool,
    /// An opening that is kept gives way to an older one of the node's, where the books reach further back.
    pub rereads: bool,
}

impl Dated<'_> {
    /// One for each subject.
    pub async fn compare(&self, subjects: &[Subject], memory: &mut Memory) -> Result<Vec<Verdict>> {
        let accounts = subjects.iter().map(|subject| subject.account.clone()).collect();
        let actuals = self.node.at(self.block, self.held.as_ref(), accounts).await;
        memory.note(self.block, &actuals);
        let mut starts = self.ledger.starts(subjects, self.block).await?;
        let lacks = self.read_openings(subjects, &actuals, &mut starts, memory).await;

        let span = |start: &Start| start.origin() + 1..=self.block;
        let moved = self.ledger.moved(subjects.iter().zip(starts.iter().map(span)).collect::<Vec<_>>()).await?;
        let mut verdicts = Vec::new();
        for (index, actual) in actuals.into_iter().enumerate() {
            let (Start { base, opening }, moved) = (starts[index], moved[index]);
            let reading = match actual.and_then(|balance| if self.is_latest { balance.existing() } else { Ok(balance) })
            {
                Ok(balance) => Reading::at(self.block, balance),
                Err(fault) => {
                    verdicts.push(Verdict::unknown(self.block, fault));
                    continue;
                }
            };
            let unknown = |cause| Verdict::Unknown { block: self.block, reading: Some(reading), cause };
            verdicts.push(match (opening, lacks.get(&index)) {
                (Some(opening), _) => Verdict::of(reading, opening, moved),
                (None, Some(fault)) if fault.kind == FaultKind::Absent => {
                    Verdict::without_opening(reading, base, moved, fault.to_string())
                }
                (None, Some(fault)) => unknown(format!("its opening balance cannot be read: {fault}")),
                (None, None) if base == self.block => Verdict::Opened(reading),
                (None, None) => unknown(format!("its movements are kept only above block {base}")),
            });
        }
        self.search_all(subjects, &mut verdicts, memory).await?;
        Ok(verdicts)
    }

    /// Reads the balances from before the books, where no opening goes back that far. Returns why some could not be.
    async fn read_openings(
        &self,
        subjects: &[Subject],
        actuals: &Answers<Balance>,
        starts: &mut [Start],
        memory: &Memory,
    ) -> BTreeMap<usize, Fault> {
        let mut by_base: BTreeMap<Height, Vec<usize>> = BTreeMap::new();
        for (index, start) in starts.iter().enumerate() {
            let is_wanted = start.opening.is_none_or(|kept| self.rereads && kept.since > start.base);
            if is_wanted && actuals[index].is_ok() && start.base < self.block {
                by_base.entry(start.base).or_default().push(index);
            }
        }
        let read = |(base, indices): (Height, Vec<usize>)| async move {
            let balances = self.past(base, indices.iter().map(|index| &subjects[*index]).collect(), memory).await;
            indices.into_iter().zip(balances).map(|(index, balance)| (index, base, balance)).collect::<Vec<_>>()
        };
        let mut lacks = BTreeMap::new();
        for (index, base, balance) in
            stream::iter(by_base.into_iter().rev()).map(read).buffered(OPENINGS_AT_ONCE).concat().await
        {
            match balance {
                Ok(Balance { amount, .. }) => {
                    starts[index].opening = Some(Opening { block: base, amount: gain(amount), since: base })
                }
                Err(fault) => drop(lacks.insert(index, fault)),
            }
        }
        lacks
    }

    /// On the node's word. It makes no call for state that is known to be gone.
    async fn past(&self, height: Height, subjects: Vec<&Subject>, memory: &Memory) -> Answers<Balance> {
        if let Some((_, fault)) = memory.gone.lock().as_ref().filter(|(gone, _)| height <= *gone) {
            return vec![Err(fault.clone()); subjects.len()];
        }
        let balances =
            self.node.at(height, None, subjects.iter().map(|subject| subject.account.clone()).collect()).await;
        memory.note(height, &balances);
        balances
    }

    async fn search_all(&self, subjects: &[Subject], verdicts: &mut [Verdict], memory: &mut Memory) -> Result<()> {
        let differing = verdicts.iter_mut().zip(subjects).filter_map(|(verdict, subject)| match verdict {
            Verdict::Differs { opening, first_difference, .. } => Some((subject, *opening, first_difference)),
            _ => None,
        });
        let wanted: Vec<_> = differing.take(MOST_SEARCHES - memory.searches).collect();
        memory.searches += wanted.len();
        let searches = wanted.iter().map(|(subject, opening, _)| self.search(subject, *opening, memory));
        let found =
            stream::iter(searches.collect::<Vec<_>>()).buffered(SEARCHES_AT_ONCE).try_collect::<Vec<_>>().await?;
        wanted.into_iter().zip(found).for_each(|((.., first_difference), found)| *first_difference = found);
        Ok(())
    }

    /// By halving. `None` unless the block before is seen to agree.
    async fn search(&self, subject: &Subject, opening: Opening, memory: &Memory) -> Result<Option<Height>> {
        let (mut low, mut high, mut expected, mut low_agrees) = (opening.block, self.block, opening.amount, true);
        while low + 1 < high {
            let middle = low.midpoint(high);
            let there = expected + self.ledger.moved([(subject, low + 1..=middle)]).await?[0];
            match self.past(middle, vec![subject], memory).await.remove(0) {
                Ok(balance) if gain(balance.amount) != there => high = middle,
                Ok(_) => (low, expected, low_agrees) = (middle, there, true),
                Err(fault) if fault.kind == FaultKind::Absent => (low, expected, low_agrees) = (middle, there, false),
                Err(_) => return Ok(None),
            }
        }
        Ok((low_agrees && low < high).then_some(high))
    }
}
