//! One run over a chain's balances, a page of addresses at a time.

use anyhow::Result;

use super::Books;
use super::bridge::Bridge;
use super::causes::{Circumstances, Difference};
use super::coins::Coins;
use super::dated::{Dated, Memory};
use super::ledger::{Ledger, Subject};
use super::present::Present;
use super::verdict::{Reading, Verdict};
use crate::chain::{Account, Balances};
use crate::error::BadInput;
use crate::model::{Address, Height, NATIVE};
use crate::settle::Watchers;
use crate::status::{Agreement, Comparison};
use crate::store::{Note, Standing};
use crate::watch::WatchVersion;

/// Which balances to compare. By default, all at the checkpoint.
#[derive(Default)]
pub struct Request {
    pub at: Option<Height>,
    pub addresses: Option<Vec<Address>>,
    pub assets: Option<Vec<String>>,
    /// The chain's balance becomes the opening one wherever the books do not agree.
    pub accepts: bool,
}

/// How a run has gone so far.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// About how many balances there are in all.
    pub expected: u64,
    pub agreeing: u64,
    pub differing: u64,
    pub opened: u64,
    pub accepted: u64,
    pub unknown: u64,
    /// Why the first unknown one is.
    pub error: Option<String>,
}

impl Tally {
    /// How many balances it has come to.
    pub fn done(&self) -> u64 {
        self.agreeing + self.differing + self.opened + self.accepted + self.unknown
    }

    fn count(&mut self, line: &Comparison) {
        *match line.outcome {
            Agreement::Agrees => &mut self.agreeing,
            Agreement::Differs => &mut self.differing,
            Agreement::Opened => &mut self.opened,
            Agreement::Accepted => &mut self.accepted,
            Agreement::Unknown => &mut self.unknown,
        } += 1;
        if line.outcome == Agreement::Unknown && self.error.is_none() {
            self.error.clone_from(&line.cause);
        }
    }
}

impl std::fmt::Display for Tally {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} balances, of which {} agree", self.done(), self.agreeing)?;
        let others = [
            (self.differing, "differ"),
            (self.opened, "are read for the first time"),
            (self.accepted, "are accepted"),
            (self.unknown, "could not be compared"),
        ];
        others.iter().filter(|(count, _)| *count > 0).try_for_each(|(count, what)| write!(f, ", {count} {what}"))
    }
}

/// Takes the lines of each page, and the tally with them.
pub type Report<'a> = &'a mut (dyn FnMut(&[Comparison], &Tally) -> Result<()> + Send);

/// The state of one run.
struct Run<'a> {
    books: &'a Books,
    request: &'a Request,
    balances: Balances<'a>,
    ledger: Ledger<'a>,
    bridge: Bridge<'a>,
    memory: Memory,
    /// Whether the chain has such a thing.
    has_traces: bool,
}

impl Books {
    /// What agrees becomes the opening balance of the next run, and what differs stays on record until it agrees.
    pub async fn reconcile(&self, request: &Request, report: Report<'_>) -> Result<Tally> {
        let unfit = || BadInput::UnfitChain { cause: format!("the nodes of {} tell no balances", self.chain) };
        let (balances, ledger) = (self.heads.chain.balances().ok_or_else(unfit)?, Ledger::open(self).await?);
        if let Some(at) = request.at.filter(|at| *at > ledger.checkpoint) {
            return Err(BadInput::AboveCheckpoint { at, checkpoint: ledger.checkpoint }.into());
        }
        let mut run = Run {
            books: self,
            request,
            balances,
            ledger,
            bridge: Bridge::new(self),
            memory: Memory::default(),
            has_traces: self.opened_with_traces(true).is_some(),
        };
        let assets = self.assets(request).await?;
        let addresses = match &request.addresses {
            Some(addresses) => addresses.len() as u64,
            None => self.store.watched_count(&self.chain).await?,
        };
        let mut tally = Tally { expected: addresses * assets.len() as u64, ..Tally::default() };
        let page = (run.balances_a_page() / assets.len().max(1)).max(1) as u64;
        let mut after = Vec::new();
        loop {
            let keys = match &request.addresses {
                Some(addresses) => addresses.iter().map(|address| address.key.clone()).collect(),
                None => self.store.watched_keys(&self.chain, after, page).await?,
            };
            let Some(last) = keys.last().cloned() else { break };
            let watchers = self.store.watchers(&self.chain, self.format(), keys).await?;
            let lines = run.page(&subjects(watchers, &assets)).await?;
            lines.iter().for_each(|line| tally.count(line));
            report(&lines, &tally)?;
            if request.addresses.is_some() {
                break;
            }
            after = last;
        }
        if request.at.is_none() && request.addresses.is_none() && request.assets.is_none() {
            self.store.note_reconciliation(&self.chain, tally.done(), tally.unknown, tally.error.clone()).await?;
        }
        Ok(tally)
    }

    /// The coin and the listed tokens that are asked for, each with the version of the list that has brought it.
    async fn assets(&self, request: &Request) -> Result<Vec<(String, WatchVersion)>> {
        let coin =
            self.heads.family.coin(&self.heads.identity.id).map(|_| (NATIVE.to_owned(), WatchVersion::default()));
        let listed = self.store.listed(&self.chain).await?.into_iter().filter(|listed| listed.name != NATIVE);
        let all = coin.into_iter().chain(listed.map(|listed| (listed.name, listed.since)));
        Ok(all.filter(|(name, _)| request.assets.as_ref().is_none_or(|wanted| wanted.contains(name))).collect())
    }
}

fn subjects(watchers: Watchers, assets: &[(String, WatchVersion)]) -> Vec<Subject> {
    let mut subjects = Vec::new();
    for (key, watcher) in watchers.into_iter().filter(|(_, watcher)| !watcher.removed) {
        let address = Address { key, text: watcher.address };
        subjects.extend(assets.iter().map(|(asset, listed)| Subject {
            account: Account { address: address.clone(), asset: asset.clone() },
            version: watcher.since.max(*listed),
        }));
    }
    subjects
}

impl Run<'_> {
    fn balances_a_page(&self) -> usize {
        match self.balances {
            Balances::Dated(_) => 2000,
            Balances::Present(_) => 1000,
            // The node reads all of the chain's coins for each page.
            Balances::Unspent(_) => 20_000,
        }
    }

    async fn page(&mut self, subjects: &[Subject]) -> Result<Vec<Comparison>> {
        if subjects.is_empty() {
            return Ok(Vec::new());
        }
        let verdicts = self.verdicts(subjects).await?;
        let (lines, notes): (Vec<_>, Vec<_>) =
            subjects.iter().zip(verdicts).map(|(subject, verdict)| self.conclude(subject, verdict)).unzip();
        let Books { store, chain, .. } = self.books;
        store.keep_notes(chain, notes).await?;
        let mut accepted = lines.iter().filter(|line| line.outcome == Agreement::Accepted);
        if let Some(Comparison { address, asset, block, difference, .. }) = accepted.next() {
            let by =
                difference.as_ref().map_or(String::new(), |difference| format!(", which differed by {difference}"));
            let more = Some(accepted.count())
                .filter(|more| *more > 0)
                .map_or(String::new(), |more| format!(", and {more} more"));
            store.note_acceptance(chain, format!("{asset} of {address} at block {block}{by}{more}")).await?;
        }
        Ok(lines)
    }

    async fn verdicts(&mut self, subjects: &[Subject]) -> Result<Vec<Verdict>> {
        let Self { books, request, ledger, bridge, memory, .. } = self;
        ledger.refresh().await?;
        let block = request.at.unwrap_or(ledger.checkpoint);
        match self.balances {
            Balances::Dated(node) => {
                let held = books.store.held_hash(&books.chain, block).await?;
                Dated { ledger, node, block, held }.compare(subjects, memory).await
            }
            Balances::Present(node) => Present { books, node, ledger, bridge, at: request.at }.compare(subjects).await,
            Balances::Unspent(node) => match Coins::load(books, node, subjects, block, ledger, bridge).await? {
                Ok(coins) => {
                    let verdicts = Dated { ledger, node: &coins, block, held: None }.compare(subjects, memory).await?;
                    Ok(verdicts.into_iter().map(super::coins::without_guesses).collect())
                }
                Err(gap) => Ok(vec![Verdict::unknown(block, gap); subjects.len()]),
            },
        }
    }

    /// The line to show, and what to keep.
    fn conclude(&self, subject: &Subject, verdict: Verdict) -> (Comparison, Note) {
        let mut line = self.line(&subject.account, &verdict);
        let mut opening = verdict.next_opening();
        let is_in_doubt = matches!(line.outcome, Agreement::Differs | Agreement::Unknown);
        if let Some(reading) = verdict.reading().filter(|_| self.request.accepts && is_in_doubt) {
            // No later run looks behind it.
            opening = Some(reading.as_opening(Some(0)));
            line = Comparison { outcome: Agreement::Accepted, advice: None, ..line };
        }
        let standing = match line.outcome {
            Agreement::Differs => Standing::Differs(Box::new(line.clone())),
            Agreement::Agrees | Agreement::Accepted => Standing::SettledAt(line.block),
            Agreement::Opened | Agreement::Unknown => Standing::Unchanged,
        };
        (line, Note { account: subject.key(), opening, standing })
    }

    fn line(&self, account: &Account, verdict: &Verdict) -> Comparison {
        let reading = verdict.reading();
        let actual = reading.map(|reading| reading.amount().to_string());
        let at = |block, outcome| Comparison {
            chain: self.books.chain.clone(),
            address: account.address.text.clone(),
            asset: account.asset.clone(),
            block,
            outcome,
            expected: None,
            actual: actual.clone(),
            difference: None,
            verified: reading.is_some_and(|reading| reading.balance.verified),
            opening_block: None,
            first_difference: None,
            cause: None,
            advice: None,
        };
        let even = |reading: &Reading, outcome, opening_block| Comparison {
            expected: actual.clone(),
            difference: Some("0".to_owned()),
            opening_block: Some(opening_block),
            ..at(reading.block, outcome)
        };
        match verdict {
            Verdict::Agrees { reading, opening } => even(reading, Agreement::Agrees, opening.block),
            Verdict::Opened(reading) => even(reading, Agreement::Opened, reading.block),
            Verdict::Differs { reading, opening, expected, first_difference } => {
                let (amount, heights) = (reading.amount() - *expected, opening.block + 1..=reading.block);
                let (cause, advice) =
                    self.circumstances().diagnose(Difference { account, amount, heights, first: *first_difference });
                Comparison {
                    expected: Some(expected.to_string()),
                    difference: Some(amount.to_string()),
                    opening_block: Some(opening.block),
                    first_difference: *first_difference,
                    cause: Some(cause),
                    advice: Some(advice),
                    ..at(reading.block, Agreement::Differs)
                }
            }
            Verdict::TooOld { reading, base, cause } => Comparison {
                cause: Some(format!("the node has no state of block {base}, where the books start ({cause})")),
                advice: Some(
                    "the next run counts from this reading; an archive node can check the time before".to_owned(),
                ),
                ..at(reading.block, Agreement::Unknown)
            },
            Verdict::Unknown { block, cause, .. } => {
                Comparison { cause: Some(cause.clone()), ..at(*block, Agreement::Unknown) }
            }
        }
    }

    fn circumstances(&self) -> Circumstances<'_> {
        let Books { chain, heads, reads_traces, .. } = self.books;
        Circumstances {
            chain,
            params: heads.chain.params(),
            skipped: &self.ledger.skipped,
            reads_traces: self.has_traces.then_some(*reads_traces),
            has_holdings: heads.chain.seeder().is_some(),
        }
    }
}
