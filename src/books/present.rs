//! Compares balances where a node knows only its latest ones.
//!
//! Such a reading may be of a fork, or hold a payment that is in no block yet. So whatever does not agree counts only
//! once a second reading has shown the same.

use anyhow::Result;
use tokio::time::sleep;

use super::Books;
use super::bridge::Bridge;
use super::ledger::{Ledger, Start, Subject};
use super::verdict::{Reading, Verdict};
use crate::chain::{Balance, PresentBalance, PresentBalances};
use crate::model::{Height, Heights, Net};

const ROUNDS: usize = 5;
const RESTLESS: &str = "it has changed each time that it was read";

/// One comparison of some accounts.
pub struct Present<'a, 'b> {
    pub books: &'a Books,
    pub node: &'a dyn PresentBalances,
    pub ledger: &'a mut Ledger<'b>,
    pub bridge: &'a mut Bridge<'b>,
    /// The one block that will do.
    pub at: Option<Height>,
}

/// What one round has made of an account.
enum Step {
    Settled(Verdict),
    /// It stands if the next round finds the same amount that the movements since this block do not account for.
    Doubted(Verdict, (Height, Net)),
    Again(Verdict),
}

impl Present<'_, '_> {
    /// One for each subject.
    pub async fn compare(&mut self, subjects: &[Subject]) -> Result<Vec<Verdict>> {
        let mut verdicts = vec![Verdict::unknown(self.ledger.checkpoint, RESTLESS); subjects.len()];
        let mut open: Vec<_> = (0..subjects.len()).map(|index| (index, None)).collect();
        for round in 0..ROUNDS {
            if open.is_empty() {
                break;
            } else if round > 0 {
                sleep(self.books.heads.chain.params().block_time).await;
            }
            let steps = self.round(open.iter().map(|(index, _)| subjects[*index].clone()).collect()).await?;
            for ((index, doubt), step) in std::mem::take(&mut open).into_iter().zip(steps) {
                match step {
                    Step::Settled(verdict) => verdicts[index] = verdict,
                    Step::Doubted(verdict, unexplained) if doubt == Some(unexplained) => verdicts[index] = verdict,
                    Step::Doubted(_, unexplained) => open.push((index, Some(unexplained))),
                    Step::Again(verdict) => {
                        verdicts[index] = verdict;
                        open.push((index, doubt));
                    }
                }
            }
        }
        Ok(verdicts)
    }

    async fn round(&mut self, subjects: Vec<Subject>) -> Result<Vec<Step>> {
        let balances = self.node.now(subjects.iter().map(|subject| subject.account.clone()).collect()).await;
        self.ledger.refresh().await?;
        let checkpoint = self.ledger.checkpoint;
        let reached = match balances.iter().flatten().max_by_key(|balance| balance.heights.end()) {
            Some(latest) => self.bridge.reach(checkpoint, *latest.heights.end(), latest.hash.as_ref()).await?,
            None => Ok(()),
        };
        let starts = self.ledger.starts(&subjects, checkpoint).await?;
        let heights =
            |index: usize| balances[index].as_ref().map_or(checkpoint..=checkpoint, |read| read.heights.clone());
        let since_start = self.moved(&subjects, |index| starts[index].origin() + 1..=*heights(index).end()).await?;
        let while_read = self.moved(&subjects, |index| heights(index).start() + 1..=*heights(index).end()).await?;

        let step = |(index, subject): (usize, &Subject)| match (&balances[index], &reached) {
            (Err(fault), _) => Step::Settled(Verdict::unknown(checkpoint, fault)),
            (Ok(balance), Err(gap)) => Step::Again(Verdict::unknown(*balance.heights.end(), gap)),
            (Ok(balance), Ok(())) => {
                self.judge(subject, balance, starts[index], since_start[index], !while_read[index].is_zero())
            }
        };
        Ok(subjects.iter().enumerate().map(step).collect())
    }

    /// By the store up to its checkpoint, and by the bridge above that.
    async fn moved(&self, subjects: &[Subject], heights_of: impl Fn(usize) -> Heights) -> Result<Vec<Net>> {
        let spans: Vec<_> = subjects.iter().enumerate().map(|(index, subject)| (subject, heights_of(index))).collect();
        let held = self.ledger.moved(spans.clone()).await?;
        Ok(spans.into_iter().zip(held).map(|((subject, heights), held)| held + self.unheld(subject, heights)).collect())
    }

    fn unheld(&self, subject: &Subject, heights: Heights) -> Net {
        self.bridge.moved(subject, (self.ledger.checkpoint + 1).max(*heights.start())..=*heights.end())
    }

    fn judge(&self, subject: &Subject, balance: &PresentBalance, start: Start, moved: Net, is_blurred: bool) -> Step {
        let block = *balance.heights.end();
        if self.at.is_some_and(|at| at != block) {
            return Step::Settled(Verdict::unknown(
                block,
                format!("the node knows only its present, which is block {block}"),
            ));
        } else if block < start.origin() {
            return Step::Again(Verdict::unknown(
                block,
                format!("the node has not come to block {} yet", start.origin()),
            ));
        }
        let held = (block.min(self.ledger.checkpoint), self.unheld(subject, 0..=block));
        let reading = Reading { block, balance: Balance::unproved(balance.amount), held };
        match start.opening.map_or(Verdict::Opened(reading), |opening| Verdict::of(reading, opening, moved)) {
            agrees @ Verdict::Agrees { .. } => Step::Settled(agrees),
            _ if is_blurred => Step::Again(Verdict::unknown(block, RESTLESS)),
            verdict => Step::Doubted(verdict, (start.origin(), reading.amount() - moved)),
        }
    }
}
