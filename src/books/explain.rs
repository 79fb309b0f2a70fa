//! Finds a transaction, reads its block as a scan would, and holds each of its transfers against the store.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::{join_all, try_join_all};

use super::advice::Situation;
use super::explanation::{ExplainedTransfer, Explanation, Finding, Status};
use super::transaction::Transaction;
use super::{Books, in_time};
use crate::chain::{Chain, Fate, Fetched, Lookup, Movements, Select, Whereabouts};
use crate::error::bad_input;
use crate::model::{Event, Header, Height, Stage};
use crate::pool::{Fault, FaultKind, Needs, Route, Urgency};
use crate::store::EventQuery;

/// Far above what one transaction can make.
const MOST_EVENTS: u64 = 1_000_000;

/// Looks on every chain that has such hashes. `block` is where the user says that it is.
pub async fn explain(chains: &[Books], hash: &str, block: Option<Height>) -> Result<Explanation> {
    let spelt = chains.iter().filter_map(|books| Some((books, books.heads.family.tx_hash(hash).ok()?)));
    let inquiries: Vec<_> = spelt.map(|(books, tx_hash)| Inquiry { books, tx_hash }.run(block)).collect();
    let mut found = try_join_all(inquiries).await?;
    found.sort_by_key(|(finding, _)| finding.status);
    let (chains, transfers): (Vec<Finding>, Vec<_>) = found.into_iter().unzip();
    let status =
        chains.first().ok_or_else(|| bad_input!("this is the hash of another kind of chain's transaction"))?.status;
    Ok(Explanation { status, chains, transfers: transfers.into_iter().flatten().collect() })
}

/// A block that has the transaction.
struct Mined {
    header: Header,
    fate: Fate,
    /// Those of the whole block.
    movements: Arc<Movements>,
    /// Why it was read without a trace, on a chain that has them.
    untraced: Option<Fault>,
}

/// One transaction on one chain.
struct Inquiry<'a> {
    books: &'a Books,
    tx_hash: String,
}

type Found = (Finding, Vec<ExplainedTransfer>);

impl Inquiry<'_> {
    async fn run(self, block: Option<Height>) -> Result<Found> {
        let Books { store, chain, .. } = self.books;
        let (tx_hash, chain) = (vec![self.tx_hash.clone()], vec![chain.clone()]);
        let events = store.events(EventQuery { tx_hash, chain, limit: MOST_EVENTS, ..EventQuery::default() }).await?;
        let words = self.ask_endpoints().await;
        let named = words
            .iter()
            .filter_map(|word| if let Ok(Whereabouts::Block(height)) = word { Some(*height) } else { None });
        let reported =
            events.last().filter(|event| event.r#type.stage != Stage::Reverted).map(|event| event.block_number);

        let mut failure = None;
        for height in block.into_iter().chain(named).chain(reported).collect::<BTreeSet<_>>() {
            match self.read(height).await {
                Ok(Some(mined)) => return self.look_up(mined, &events).await,
                Ok(None) => {}
                Err(fault) => failure = Some(format!("block {height} cannot be read: {fault}")),
            }
        }
        let (status, mut advice) = without_block(&words, failure, block);
        if let Some(Event { seq, r#type, block_number, .. }) = events.last() {
            advice += &format!("; its latest event is {seq}, {} in block {block_number}", String::from(*r#type));
        }
        Ok((Finding { advice: Some(advice), ..Finding::new(&self.books.chain, &self.tx_hash, status) }, Vec::new()))
    }

    /// Every one that is up, since any may lag, or lack an index.
    async fn ask_endpoints(&self) -> Vec<Result<Whereabouts, Fault>> {
        let (pool, chain) = (&self.books.heads.pool, &self.books.heads.chain);
        let route = Route::new(Needs::Head(0), Urgency::NewlyFinal);
        let ask = |endpoint| async move { in_time(chain.whereabouts(&self.tx_hash, route.only(endpoint))).await? };
        join_all(pool.covering(route.needs).into_iter().map(ask)).await
    }

    /// With traces if they can be had. `None` if the block lacks the transaction.
    async fn read(&self, height: Height) -> Result<Option<Mined>, Fault> {
        let route = Route::new(Needs::Head(height), Urgency::NewlyFinal);
        let mut untraced = None;
        if let Some(traced) = self.books.opened_with_traces(true) {
            match self.read_from(&*traced, height, route.attempts(3)).await {
                Err(fault) => untraced = Some(fault),
                read => return read,
            }
        }
        let plain = self.books.opened_with_traces(false).unwrap_or_else(|| self.books.heads.chain.clone());
        Ok(self.read_from(&*plain, height, route).await?.map(|mined| Mined { untraced, ..mined }))
    }

    async fn read_from(&self, chain: &dyn Chain, height: Height, route: Route) -> Result<Option<Mined>, Fault> {
        if !self.books.heads.has_block(height).await {
            return Err(FaultKind::Absent.because("no endpoint has come to it"));
        }
        let Lookup::Found(Fetched { header, body, .. }) = in_time(chain.block(height, route)).await?? else {
            return Ok(None);
        };
        let Some(fate) = body.fate(&self.tx_hash) else { return Ok(None) };
        let movements = self.books.heads.pool.runtime().compute(move || body.movements(Select::Anyone)).await?;
        Ok(Some(Mined { header, fate, movements: Arc::new(movements), untraced: None }))
    }

    /// Loads what the store knows of the block, and holds the transaction against it.
    async fn look_up(&self, Mined { header, fate, movements, untraced }: Mined, events: &[Event]) -> Result<Found> {
        let (Books { store, chain, heads, reads_traces, .. }, height) = (self.books, header.height);
        let known = store.known(chain, self.books.format(), vec![movements.clone()]).await?;
        let mut transfers = known.transfers(height, &movements).into_owned();
        transfers.retain(|transfer| transfer.tx_hash.as_ref() == Some(&self.tx_hash));
        let (mut watchers, sender) = (known.watchers, fate.sender.iter().map(|sender| sender.key.clone()).collect());
        watchers.extend(store.watchers(chain, self.books.format(), sender).await?);

        let status = store.status().await?.chains.into_iter().find(|status| status.chain == *chain);
        let situation = Situation {
            height,
            status: &status.context("the store has lost the chain")?,
            watchers: &watchers,
            assets: &heads.chain.params().assets,
            listed: &store.listed(chain).await?,
            pruned: &store.pruned_events(transfers.iter().map(|transfer| transfer.id(chain)).collect()).await?,
            reads_traces: *reads_traces,
            ids_depend_on_traces: !heads.chain.params().id_scheme.is_empty(),
            version: store.booked_version(chain, height).await?,
        };
        let transaction = Transaction { hash: &self.tx_hash, header, fate, transfers, untraced };
        Ok((transaction.finding(&situation), transaction.explained(events, &situation)))
    }
}

/// What it comes to where no block was found to have it. `unread` is why one could not be looked at.
fn without_block(
    words: &[Result<Whereabouts, Fault>],
    unread: Option<String>,
    given: Option<Height>,
) -> (Status, String) {
    let (best, failure) = (words.iter().flatten().min(), words.iter().find_map(|word| word.as_ref().err()));
    let unknown = match (best, unread) {
        (Some(Whereabouts::Pending), _) => {
            return (Status::Pending, "it waits to be mined, and makes no event until it is".to_owned());
        }
        (_, Some(cause)) => return (Status::Unanswered, cause),
        (None, None) => {
            return (Status::Unanswered, failure.map_or("no endpoint answers".to_owned(), Fault::to_string));
        }
        (Some(Whereabouts::Block(_)), None) => "it has just left its block in a reorg; ask again".to_owned(),
        (Some(Whereabouts::Unknown), None) => {
            "it is of another network, was dropped or never sent, or is older than the node's index".to_owned()
        }
        (Some(Whereabouts::Unindexed(cause)), None) => match given {
            Some(height) => format!("block {height} does not have it, and {cause}"),
            None => format!("{cause}; if it is mined, name its block too"),
        },
    };
    let unheard = failure.map_or(String::new(), |fault| format!("; not every node has answered ({fault})"));
    (Status::Unknown, format!("it is unknown on this chain: {unknown}{unheard}"))
}
