//! One run over a chain's balances, a page of addresses at a time.

use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use super::Books;
use super::bridge::Bridge;
use super::causes::Circumstances;
use super::coins::{Coins, without_guesses};
use super::dated::{Dated, Memory};
use super::head::AtHead;
use super::ledger::{Ledger, Subject};
use super::line::line;
use super::present::Present;
use super::tally::Tally;
use super::verdict::Verdict;
use crate::chain::{Account, Balances};
use crate::error::BadInput;
use crate::model::{Address, Height, MAX_HEIGHT, NATIVE};
use crate::settle::Watchers;
use crate::status::{Agreement, Comparison};
use crate::store::{Note, Standing};
use crate::watch::WatchVersion;

/// A node makes one search of its coins at a time, and confirmations may be waiting for another.
const TURN_FOR_SEEDING: Duration = Duration::from_secs(5);

/// Which balances to compare. By default, all at the checkpoint.
#[derive(Default)]
pub struct Request {
    pub at: Option<Height>,
    pub addresses: Option<Vec<Address>>,
    pub assets: Option<Vec<String>>,
    /// The chain's balance becomes the opening one wherever the books do not agree.
    pub accepts: bool,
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
    has_searched_coins: bool,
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
            has_searched_coins: false,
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
        let recorded = self.store.listed(&self.chain).await?;
        // Until a scan of this format has recorded its list, no block has a token's movements.
        let since = |name: &str| {
            recorded.iter().find(|listed| listed.name == name).map_or(WatchVersion(i64::MAX), |listed| listed.since)
        };
        let tokens = self.heads.chain.params().assets.iter().filter(|(name, _)| *name != NATIVE);
        let all = coin.into_iter().chain(tokens.map(|(name, _)| (name.clone(), since(name))));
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
            starts_empty: watcher.unused && watcher.since >= *listed,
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
        let accepted: Vec<_> = lines.iter().filter(|line| line.outcome == Agreement::Accepted).collect();
        if let Some(Comparison { address, asset, block, difference, .. }) = accepted.first() {
            let (count, by) = (accepted.len(), difference.as_deref().unwrap_or("an unknown amount"));
            let detail =
                format!("{count} balances at block {block}, first {asset} of {address}, which differed by {by}");
            store.note_acceptance(chain, detail).await?;
        }
        Ok(lines)
    }

    async fn verdicts(&mut self, subjects: &[Subject]) -> Result<Vec<Verdict>> {
        let Self { books, request, ledger, bridge, memory, has_searched_coins, .. } = self;
        ledger.refresh().await?;
        let block = request.at.unwrap_or(ledger.checkpoint);
        match self.balances {
            Balances::Dated(node) => {
                let held = books.store.held_hash(&books.chain, block).await?;
                let dated = Dated { ledger, node, block, held, is_latest: request.at.is_none(), rereads: true };
                let verdicts = dated.compare(subjects, memory).await?;
                if request.at.is_some() || !memory.is_gone(block) {
                    return Ok(verdicts);
                }
                // Where finality takes long, a pruned node has dropped the state of every final block.
                let node = &AtHead { node, heads: &books.heads };
                let verdicts = Present { books, node, ledger, bridge, at: None }.compare(subjects).await?;
                Ok(verdicts.into_iter().map(|verdict| verdict.lacking_the_past(memory.why_gone())).collect())
            }
            Balances::Present(node) => Present { books, node, ledger, bridge, at: request.at }.compare(subjects).await,
            Balances::Unspent(node) => {
                if std::mem::replace(has_searched_coins, true) {
                    sleep(TURN_FOR_SEEDING).await;
                }
                let coins = match Coins::load(books, node, subjects, block, ledger, bridge).await? {
                    Ok(coins) => coins,
                    Err(gap) => return Ok(vec![Verdict::unknown(block, gap); subjects.len()]),
                };
                // Its past lacks a coin that was spent unnoticed, which only the opening that is kept still has.
                let dated = Dated { ledger, node: &coins, block, held: None, is_latest: false, rereads: false };
                Ok(dated.compare(subjects, memory).await?.into_iter().map(without_guesses).collect())
            }
        }
    }

    /// The line to show, and what to keep.
    fn conclude(&self, subject: &Subject, verdict: Verdict) -> (Comparison, Note) {
        let mut line = line(&subject.account, &verdict, &self.circumstances());
        let mut opening = verdict.next_opening();
        let is_in_doubt = matches!(line.outcome, Agreement::Differs | Agreement::Unknown);
        if let Some(reading) = verdict.reading().filter(|_| self.request.accepts && is_in_doubt) {
            // No later run looks behind it.
            opening = Some(reading.as_opening(Some(0)));
            line = Comparison { outcome: Agreement::Accepted, advice: None, ..line };
        }
        let standing = match line.outcome {
            Agreement::Differs => Standing::Differs(Box::new(line.clone())),
            Agreement::Unknown => Standing::Unchanged,
            _ if self.request.accepts => Standing::Settled(0..=MAX_HEIGHT),
            _ => Standing::Settled(line.opening_block.unwrap_or(line.block)..=line.block),
        };
        (line, Note { account: subject.key(), opening, standing })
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
