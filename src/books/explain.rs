//! Finds a transaction, reads its block as a scan would, and holds each of its transfers against the store.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::{join_all, try_join_all};

use super::advice::Situation;
use super::explanation::{ExplainedTransfer, Explanation, Finding, Paid, Status};
use super::{Books, in_time};
use crate::chain::{Chain, Fate, Fetched, Lookup, Movements, Select, Whereabouts, pasted_tx_hash};
use crate::error::bad_input;
use crate::model::{Direction, Event, Header, Height, Stage, Transfer};
use crate::pool::{Fault, FaultKind, Needs, Route, Urgency};
use crate::store::EventQuery;

/// Far above what one transaction can make.
const MOST_EVENTS: u64 = 1_000_000;

/// Looks on every chain that has such hashes. `block` is where the user says that it is.
pub async fn explain(chains: &[Books], pasted: &str, block: Option<Height>) -> Result<Explanation> {
    let hash = pasted_tx_hash(pasted).map_err(|cause| bad_input!("{cause}"))?;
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
                Ok(Some(mined)) => return self.judge(mined, &events).await,
                Ok(None) => {}
                Err(fault) => failure = Some(format!("block {height} cannot be read: {fault}")),
            }
        }
        let (status, mut advice) = failure.map_or_else(|| without_block(&words), |cause| (Status::Unanswered, cause));
        if let Some(Event { seq, r#type, block_number, .. }) = events.last() {
            advice += &format!("; its latest event is {seq}, {} in block {block_number}", String::from(*r#type));
        }
        Ok((Finding { advice: Some(advice), ..self.finding(status) }, Vec::new()))
    }

    fn finding(&self, status: Status) -> Finding {
        Finding {
            chain: self.books.chain.clone(),
            tx_hash: self.tx_hash.clone(),
            status,
            block_number: None,
            block_hash: None,
            timestamp: None,
            sender: None,
            tx_fee: None,
            nonce: None,
            is_payout: false,
            paid: Vec::new(),
            advice: None,
        }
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

    async fn judge(&self, Mined { header, fate, movements, untraced }: Mined, events: &[Event]) -> Result<Found> {
        let (Books { store, chain, heads, reads_traces, .. }, height) = (self.books, header.height);
        let known = store.known(chain, self.books.format(), vec![movements.clone()]).await?;
        let mut transfers = known.transfers(height, &movements).into_owned();
        transfers.retain(|transfer| transfer.tx_hash.as_ref() == Some(&self.tx_hash));
        let mut watchers = known.watchers;
        watchers.extend(
            store
                .watchers(chain, self.books.format(), fate.sender.iter().map(|sender| sender.key.clone()).collect())
                .await?,
        );

        let status = store.status().await?.chains.into_iter().find(|status| status.chain == *chain);
        let situation = Situation {
            height,
            status: &status.context("the store has lost the chain")?,
            watchers: &watchers,
            assets: &heads.chain.params().assets,
            listed: &store.listed(chain).await?,
            reads_traces: *reads_traces,
            can_add_traces: heads.chain.params().id_scheme.is_empty(),
            version: store.booked_version(chain, height).await?,
        };
        let is_ours = |end: &Option<_>| end.as_ref().is_some_and(|address| situation.watcher(address).is_some());
        let is_payout = is_ours(&fate.sender) || transfers.iter().any(|transfer| is_ours(&transfer.from));
        let is_paid_out = |transfer: &&Transfer| {
            is_payout
                && !transfer.failed
                && !transfer.amount.is_zero()
                && !is_ours(&transfer.to)
                && (transfer.from.is_none() || is_ours(&transfer.from))
        };
        let paid = |Transfer { to, asset, amount, .. }: &Transfer| {
            Some(Paid { to: to.clone()?.text, asset: asset.clone(), amount: amount.to_string() })
        };
        let no_trace =
            untraced.map(|fault| format!("no trace could be read, so what a contract has sent is not shown ({fault})"));
        let no_transfer = transfers.is_empty().then(|| "it has moved nothing that makes an event".to_owned());
        let finding = Finding {
            block_number: Some(height),
            block_hash: Some(header.hash.to_string()),
            timestamp: Some(header.timestamp),
            tx_fee: fate.fee.or(transfers.iter().find_map(|transfer| transfer.tx_fee)).map(|fee| fee.to_string()),
            nonce: fate.nonce,
            is_payout,
            paid: transfers.iter().filter(is_paid_out).filter_map(paid).collect(),
            sender: fate.sender.map(|sender| sender.text),
            advice: no_trace.or(no_transfer),
            ..self.finding(if fate.failed { Status::Failed } else { Status::Mined })
        };
        let mut unclaimed: Vec<_> = events.iter().collect();
        let explained = transfers.iter().map(|transfer| {
            let own = claim_events(transfer, chain, &mut unclaimed);
            explained(transfer, &own, &situation)
        });
        Ok((finding, explained.collect()))
    }
}

/// What the endpoints' words come to where none has led to a block.
fn without_block(words: &[Result<Whereabouts, Fault>]) -> (Status, String) {
    let answers = || words.iter().flatten();
    if answers().any(|word| *word == Whereabouts::Pending) {
        return (Status::Pending, "it waits to be mined, and makes no event until it is".to_owned());
    } else if answers().any(|word| matches!(word, Whereabouts::Block(_))) {
        return (Status::Unknown, "it has just left its block in a reorg; ask again".to_owned());
    } else if answers().any(|word| *word == Whereabouts::Unknown) {
        let causes = "it is of another network, was dropped or never sent, or is older than the node's index";
        return (Status::Unknown, format!("it is unknown on this chain: {causes}"));
    }
    match (answers().next(), words.first()) {
        (Some(Whereabouts::Unindexed(cause)), _) => {
            (Status::Unknown, format!("it is unknown here, but {cause}; if it is mined, name its block too"))
        }
        (_, Some(Err(fault))) => (Status::Unanswered, fault.to_string()),
        _ => (Status::Unanswered, "no endpoint answers".to_owned()),
    }
}

/// Takes a transfer's events out of those of its transaction. They go by what it moves, and by its id only among
/// equals, since a chain may number transfers otherwise with traces than without.
fn claim_events<'e>(transfer: &Transfer, chain: &str, unclaimed: &mut Vec<&'e Event>) -> Vec<&'e Event> {
    let (id, amount, token_id) =
        (transfer.id(chain), transfer.amount.to_string(), transfer.token_id.map(|id| id.to_string()));
    let is_alike = |event: &Event| {
        let end = if event.r#type.direction == Direction::Deposit { &transfer.to } else { &transfer.from };
        end.as_ref().is_some_and(|end| end.text == event.address)
            && (&*event.kind, &event.asset, &event.amount, &event.token_id)
                == (transfer.kind.name(), &transfer.asset, &amount, &token_id)
    };
    let alike = || unclaimed.iter().filter(|event| is_alike(event));
    let Some(first) =
        alike().find(|event| event.transfer_id == id).or_else(|| alike().next().filter(|_| !transfer.is_traced))
    else {
        return Vec::new();
    };
    let stored_id = first.transfer_id.clone();
    unclaimed.extract_if(.., |event| event.transfer_id == stored_id).collect()
}

fn explained(transfer: &Transfer, events: &[&Event], situation: &Situation) -> ExplainedTransfer {
    let latest = |direction| events.iter().rfind(|event| event.r#type.direction == direction).copied();
    let ends = [Direction::Deposit, Direction::Withdrawal].into_iter().filter_map(latest);
    let standing: Vec<_> = ends.filter(|event| event.r#type.stage != Stage::Reverted).collect();
    let (outcome, advice) = situation.judge(transfer, &standing);
    let (chain, text) =
        (&situation.status.chain, |end: &Option<crate::model::Address>| end.clone().map(|address| address.text));
    let watched = situation.watched_end(transfer).map(|(address, _)| address.text.clone());
    ExplainedTransfer {
        transfer_id: events.first().map_or_else(|| transfer.id(chain), |event| event.transfer_id.clone()),
        chain: chain.clone(),
        block_number: situation.height,
        tx_hash: transfer.tx_hash.clone(),
        kind: transfer.kind.name().to_owned(),
        asset: transfer.asset.clone(),
        from: text(&transfer.from),
        to: text(&transfer.to),
        amount: transfer.amount.to_string(),
        token_id: transfer.token_id.map(|id| id.to_string()),
        memo: transfer.memo.text(),
        log_index: transfer.log_index,
        tx_fee: transfer.tx_fee.map(|fee| fee.to_string()),
        address: watched.or(standing.first().map(|event| event.address.clone())),
        outcome,
        advice,
        events: events.iter().map(|event| event.seq).collect(),
    }
}
