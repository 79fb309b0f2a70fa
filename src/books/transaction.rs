//! A mined transaction, held against what the store knows. It is pure.

use super::advice::Situation;
use super::explanation::{ExplainedTransfer, Finding, Paid, Status};
use crate::chain::Fate;
use crate::model::{Address, Direction, Event, Header, Stage, Transfer};
use crate::pool::Fault;

/// As a node has given it.
pub struct Transaction<'a> {
    pub hash: &'a str,
    pub header: Header,
    pub fate: Fate,
    pub transfers: Vec<Transfer>,
    /// Why it was read without a trace, on a chain that has them.
    pub untraced: Option<Fault>,
}

fn text(end: &Option<Address>) -> Option<String> {
    end.as_ref().map(|address| address.text.clone())
}

impl Transaction<'_> {
    /// What came of it as a whole.
    pub fn finding(&self, situation: &Situation) -> Finding {
        let Self { header, fate, transfers, .. } = self;
        let is_payout = situation.is_watched(&fate.sender) || transfers.iter().any(|paid| situation.is_from_us(paid));
        let fee = fate.fee.or(transfers.iter().find_map(|transfer| transfer.tx_fee));
        let status = if fate.failed { Status::Failed } else { Status::Mined };
        Finding {
            block_number: Some(header.height),
            block_hash: Some(header.hash.to_string()),
            timestamp: Some(header.timestamp),
            sender: text(&fate.sender),
            tx_fee: fee.map(|fee| fee.to_string()),
            nonce: fate.nonce,
            is_payout,
            paid: if is_payout { self.paid(situation) } else { Vec::new() },
            advice: self.caveat(situation),
            ..Finding::new(&situation.status.chain, self.hash, status)
        }
    }

    /// What has left our addresses for others'. Where a transfer has no one sender, it is the transaction's.
    fn paid(&self, situation: &Situation) -> Vec<Paid> {
        let paid = |Transfer { from, to, asset, amount, failed, .. }: &Transfer| {
            let leaves_us = (from.is_none() || situation.is_watched(from)) && !situation.is_watched(to);
            let paid = Paid { to: text(to)?, asset: asset.clone(), amount: amount.to_string() };
            (leaves_us && !failed && !amount.is_zero()).then_some(paid)
        };
        self.transfers.iter().filter_map(paid).collect()
    }

    fn caveat(&self, situation: &Situation) -> Option<String> {
        if let Some(fault) = &self.untraced {
            return Some(format!("no trace could be read, so what a contract has sent is not shown ({fault})"));
        }
        // A transfer that cannot be read is none of them, and fails its block.
        let block = situation.why_not_held().map_or(String::new(), |cause| format!("; {cause}"));
        self.transfers.is_empty().then(|| format!("it shows no transfer{block}"))
    }

    /// One for each transfer. `events` are all that it has made.
    pub fn explained(&self, events: &[Event], situation: &Situation) -> Vec<ExplainedTransfer> {
        let (chain, mut unclaimed) = (&situation.status.chain, events.iter().collect());
        let has_own_ids = !situation.ids_depend_on_traces || situation.reads_traces == self.untraced.is_none();
        let explained = |transfer: &Transfer| {
            let events = claim_events(transfer, chain, &mut unclaimed);
            let standing = standing(&events);
            let (outcome, advice) = situation.judge(transfer, &standing);
            let watched = situation.watched_end(transfer).map(|(address, _)| address.text.clone());
            let stored_id = events.first().map(|event| event.transfer_id.clone());
            ExplainedTransfer {
                transfer_id: stored_id.or(has_own_ids.then(|| transfer.id(chain))),
                chain: chain.clone(),
                block_number: self.header.height,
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
        };
        self.transfers.iter().map(explained).collect()
    }
}

/// The latest event of each end of a transfer, unless that is a reversal.
fn standing<'e>(events: &[&'e Event]) -> Vec<&'e Event> {
    let latest = |direction| events.iter().rfind(|event| event.r#type.direction == direction).copied();
    let ends = [Direction::Deposit, Direction::Withdrawal].into_iter().filter_map(latest);
    ends.filter(|event| event.r#type.stage != Stage::Reverted).collect()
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
