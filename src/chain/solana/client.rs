//! The calls to a Solana node: for how far it has come, for a header, and for a whole block.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::audit::{Audit, HOW_TO_SHOW_MEMOS};
use super::balances::balances;
use super::block::Block;
use super::body::Served;
use super::check;
use super::header::Header;
use super::network::Rules;
use super::reply::{self, Commitment};
use super::signed::NEWEST_VERSION;
use crate::chain::jsonrpc::{self, request};
use crate::chain::list::List;
use crate::chain::{
    Account, Answers, Balances, Chain, ChainParams, Fetched, Finding, Lookup, PresentBalance, PresentBalances,
    Whereabouts, checked_height, confirmed_height, from_any,
};
use crate::model::{self, ChainHead, Height, Warning};
use crate::pool::{Answer, EndpointId, Fault, Needs, Pool, Reply, Request, Route, Urgency};

/// A Solana cluster as the engine reads it.
pub struct Client {
    pool: Arc<Pool>,
    rules: Arc<Rules>,
    params: ChainParams,
    audit: Arc<Audit>,
}

/// The result of `getSignatureStatuses` for one signature.
#[derive(Deserialize)]
struct Statuses {
    value: (Option<Status>,),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    slot: Height,
    confirmation_status: Option<String>,
}

impl Client {
    /// Makes no call.
    pub fn new(pool: Arc<Pool>, rules: Rules, params: ChainParams) -> Self {
        Self { pool, rules: Arc::new(rules), params, audit: Arc::default() }
    }

    /// A block that is final by a count of confirmations may not yet be so for the node.
    fn commitment(&self, route: Route) -> Commitment {
        match (route.needs, self.params.confirmations) {
            (Needs::Final(_), None) => Commitment::Finalized,
            _ => Commitment::Confirmed,
        }
    }

    async fn latest_slot(&self, endpoint: EndpointId, commitment: Commitment) -> Result<Height, Fault> {
        let request = request("getSlot", json!([{ "commitment": commitment }]));
        let check = |reply: &Reply| checked_height(jsonrpc::result(reply)?);
        Ok(self.pool.call(Route::probe(endpoint), request, check).await?.value)
    }

    async fn ask_for_header(&self, slot: Height, route: Route) -> Result<Answer<Option<Header>>, Fault> {
        let commitment = self.commitment(route);
        let config = json!({
            "commitment": commitment, "maxSupportedTransactionVersion": NEWEST_VERSION,
            "transactionDetails": "none", "rewards": false,
        });
        let request = Request { method: "getBlock header", ..request("getBlock", json!([slot, config])) };
        let check = move |reply: &Reply| reply::open(reply, commitment, |json| Header::read(json, slot));
        self.pool.call(route, request, check).await
    }

    async fn ask_for_block(&self, slot: Height, route: Route) -> Result<Answer<Option<Block>>, Fault> {
        let (commitment, rules) = (self.commitment(route), self.rules.clone());
        let config = json!({
            "commitment": commitment, "maxSupportedTransactionVersion": NEWEST_VERSION,
            "transactionDetails": "full", "rewards": true, "encoding": "base64",
        });
        let check = move |reply: &Reply| reply::open(reply, commitment, |json| Block::read(json, slot, &rules));
        self.pool.call(route, request("getBlock", json!([slot, config])), check).await
    }

    /// Empty slots rest on this header's word, so its height is held against its parent's. A parent that cannot be
    /// read is the engine's concern.
    async fn check_gap(&self, header: &Header, source: EndpointId, route: Route) -> Result<(), Fault> {
        let Some(parent) = header.parent_across_gap().filter(|_| self.rules.checks.include(check::HEADER)) else {
            return Ok(());
        };
        match self.ask_for_header(parent, route.only(source).attempts(2)).await {
            Ok(Answer { value: Some(below), .. }) if header.hides_blocks_above(&below) => {
                let slot = header.slot;
                let lie = format!("slot {slot} names slot {parent} as its parent, but its height does not follow");
                Err(self.pool.blame(source, check::HEADER.failed(lie)))
            }
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Chain for Client {
    fn params(&self) -> &ChainParams {
        &self.params
    }

    async fn chain_head(&self, endpoint: EndpointId) -> Result<ChainHead, Fault> {
        let head = self.latest_slot(endpoint, Commitment::Confirmed).await?;
        // One unreadable block at the head is no outage.
        let header =
            self.ask_for_header(head, Route::probe(endpoint).attempts(1)).await.ok().and_then(|answer| answer.value);
        Ok(ChainHead {
            head,
            head_hash: header.map(|header| header.summary().hash),
            // No hash covers a slot, but asking for its block again would show no more.
            is_height_proved: header.is_some(),
            finalized: self.params.confirmations.and_then(|count| confirmed_height(head, count)),
            ..ChainHead::default()
        })
    }

    async fn with_finality(&self, endpoint: EndpointId, chain_head: ChainHead) -> ChainHead {
        if self.params.confirmations.is_some() {
            return chain_head;
        }
        match self.latest_slot(endpoint, Commitment::Finalized).await {
            Ok(slot) if slot <= chain_head.head => ChainHead { finalized: Some(slot), ..chain_head },
            // Finality has passed the head since that was asked for, and its block may have lost.
            Ok(_) => ChainHead { finalized: Some(chain_head.head), head_hash: None, ..chain_head },
            Err(fault) => ChainHead { finality_error: Some(fault.message), ..chain_head },
        }
    }

    async fn header(&self, slot: Height, route: Route) -> Result<Lookup<model::Header>, Fault> {
        let Answer { value, endpoint } = self.ask_for_header(slot, route).await?;
        let Some(header) = value else { return Ok(Lookup::Skipped(endpoint)) };
        self.check_gap(&header, endpoint, route).await?;
        Ok(Lookup::Found(header.summary()))
    }

    async fn block(&self, slot: Height, route: Route) -> Result<Lookup<Fetched>, Fault> {
        let Answer { value, endpoint: source } = self.ask_for_block(slot, route).await?;
        let Some(block) = value else { return Ok(Lookup::Skipped(source)) };
        self.check_gap(&block.header, source, route).await?;
        if block.has_excess_fees() {
            self.audit.excess_fees(&self.pool, source, slot);
        }
        if block.tally.lacks_owners {
            self.audit.ownerless_tokens(slot);
        }
        let header = block.header.summary();
        let body = Box::new(Served { block, rules: self.rules.clone(), audit: self.audit.clone() });
        Ok(Lookup::Found(Fetched { header, body, source }))
    }

    /// The first slot above that the node holds. Where it does not say, that is taken to be the next.
    async fn next_height(&self, slot: Height, route: Route) -> Option<Height> {
        let request = request("getBlocksWithLimit", json!([slot + 1, 1, { "commitment": Commitment::Confirmed }]));
        let check =
            |reply: &Reply| jsonrpc::result::<List<Height>>(reply)?.first().copied().map(checked_height).transpose();
        self.pool.call(route, request, check).await.map_or(Some(slot + 1), |answer| answer.value)
    }

    fn balances(&self) -> Option<Balances<'_>> {
        Some(Balances::Present(self))
    }

    async fn whereabouts(&self, tx_hash: &str, route: Route) -> Result<Whereabouts, Fault> {
        let request = request("getSignatureStatuses", json!([[tx_hash], { "searchTransactionHistory": true }]));
        let check = |reply: &Reply| match jsonrpc::result::<Statuses>(reply)?.value {
            (None,) => Ok(Whereabouts::Unknown),
            (Some(status),) if status.confirmation_status.as_deref() == Some("processed") => Ok(Whereabouts::Pending),
            (Some(status),) => checked_height(status.slot).map(Whereabouts::Block),
        };
        Ok(self.pool.call(route, request, check).await?.value)
    }

    fn warnings(&self) -> Vec<Warning> {
        self.audit.warnings()
    }

    async fn examine(&self, endpoint: EndpointId, chain_head: &ChainHead) -> Vec<Finding> {
        let slot = chain_head.finalized.unwrap_or(chain_head.head);
        let route = Route::new(Needs::Head(slot), Urgency::Backlog).only(endpoint).attempts(3);
        let memos = match self.ask_for_block(slot, route).await.map(|answer| answer.value) {
            Ok(Some(block)) if block.tally.lacks_inner_instructions => {
                &format!("those that programs write do not show; {HOW_TO_SHOW_MEMOS}")
            }
            Ok(Some(block)) if !block.transactions.is_empty() => "those that programs write show too",
            _ => "not known, since its final block shows no transaction",
        };
        vec![("memos", Ok(memos.to_owned()))]
    }
}

#[async_trait]
impl PresentBalances for Client {
    async fn now(&self, accounts: Vec<Account>) -> Answers<PresentBalance> {
        from_any(&self.pool, Needs::Head(0), &accounts, |_, route, accounts| balances(&self.pool, route, accounts))
            .await
    }
}
