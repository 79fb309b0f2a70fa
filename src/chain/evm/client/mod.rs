//! The calls that make up an EVM block. Each reply is verified by itself, so the pool knows whom to blame.

mod examine;
mod novelties;
mod receipts;
mod settlement;
mod traces;

use std::sync::Arc;

use async_trait::async_trait;
use serde::de::IgnoredAny;
use serde_json::json;

use self::novelties::Novelties;
use self::settlement::Recent;
use super::block::Block;
use super::body::Executed;
use super::header::Header;
use super::hex::Hex;
use super::rules::Rules;
use super::wire;
use crate::chain::jsonrpc::{self, request};
use crate::chain::{Chain, Check, Facts, Fetched, Finding, Proof, checked_height, confirmed_height, expect_height};
use crate::model::{self, Height, Reach};
use crate::pool::{Answer, EndpointId, Fault, FaultKind, Pool, Reply, Request, Route};

/// How far a quick chain's final block can pass a head that was read a moment before.
const FINALITY_LEAD: u64 = 64;

pub struct Client {
    pool: Arc<Pool>,
    rules: Arc<Rules>,
    facts: Facts,
    novelties: Novelties,
    recent: Recent,
}

fn quantity(number: u64) -> String {
    format!("{number:#x}")
}

/// The header at a tag or a height, on the node's word.
pub async fn tagged(pool: &Pool, tag: &str, route: Route) -> Result<Header, Fault> {
    let check = |reply: &Reply| Header::read(&jsonrpc::result::<wire::Block<IgnoredAny>>(reply)?);
    Ok(pool.call(route, request("eth_getBlockByNumber", json!([tag, false])), check).await?.value)
}

async fn number(pool: &Pool, method: &'static str, route: Route) -> Result<u64, Fault> {
    Ok(pool.call(route, request(method, json!([])), |reply| jsonrpc::result::<Hex>(reply)?.count()).await?.value)
}

impl Client {
    pub fn new(pool: Arc<Pool>, rules: Arc<Rules>, facts: Facts) -> Self {
        Self { pool, rules, facts, novelties: Novelties::default(), recent: Recent::default() }
    }

    /// The head's header, and whether its fields are known to give its hash.
    async fn latest(&self, route: Route) -> Result<(Header, bool), Fault> {
        let rules = self.rules.clone();
        let check = move |reply: &Reply| {
            let block = jsonrpc::result::<wire::Block<IgnoredAny>>(reply)?;
            let is_proved = rules.checks.include(Check::Header) && Header::verified(&block, &rules).is_ok();
            Ok((Header::read(&block)?, is_proved))
        };
        Ok(self.pool.call(route, request("eth_getBlockByNumber", json!(["latest", false])), check).await?.value)
    }

    /// A false number here would confirm blocks that are not final, so it is proved wherever the head's was.
    async fn finalized(&self, reach: &Reach, route: Route) -> Result<Height, Fault> {
        let (rules, head, is_provable) = (self.rules.clone(), reach.head, reach.is_height_proved);
        let check = move |reply: &Reply| {
            let block = jsonrpc::result::<wire::Block<IgnoredAny>>(reply)?;
            let Header { number, .. } = Header::read(&block)?;
            // A genesis block is written by hand, and need not be of the form that the later ones have.
            if is_provable && number > 0 {
                Header::verified(&block, &rules)?;
            }
            if number > head + FINALITY_LEAD {
                return Err(FaultKind::False.because(format!("it calls block {number} final, far above its head")));
            }
            Ok(number.min(head))
        };
        // Under a name of its own, or a node that lacks the tag would be taken to lack the call.
        let request = Request { method: "finalized", ..request("eth_getBlockByNumber", json!(["finalized", false])) };
        Ok(self.pool.call(route, request, check).await?.value)
    }

    /// The block with its transactions, but not what came of them.
    async fn bare_block(&self, height: Height, route: Route) -> Result<Answer<Block>, Fault> {
        let rules = self.rules.clone();
        let check = move |reply: &Reply| {
            let block = Block::verified(&jsonrpc::result(reply)?, &rules)?;
            expect_height(height, block.header.number).map(|()| block)
        };
        let mut answer =
            self.pool.call(route, request("eth_getBlockByNumber", json!([quantity(height), true])), check).await?;
        self.supply_opaque(&mut answer.value, answer.endpoint, route).await?;
        Ok(answer)
    }

    /// One reading of a block and of what came of it.
    async fn read(&self, height: Height, route: Route) -> Result<Answer<Executed>, Fault> {
        let parts = self.parts(height, route);
        let (block, endpoint) = parts.block(self, route).await?;
        let receipts = parts.receipts(self, route).await?;
        let traces = self.traces(&block, &receipts, route).await?;
        Ok(Answer { value: Executed::new(self.rules.clone(), block, receipts, traces), endpoint })
    }
}

#[async_trait]
impl Chain for Client {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    async fn reach(&self, endpoint: EndpointId, last: Option<&Reach>) -> Result<Reach, Fault> {
        let route = Route::probe(endpoint);
        let mut reach = match self.latest(route).await {
            Ok((header, is_height_proved)) => Reach {
                head: header.number,
                head_hash: Some(header.hash.to_string()),
                is_height_proved,
                ..Reach::default()
            },
            // One unreadable block at the head is no outage.
            Err(fault) if matches!(fault.kind, FaultKind::Absent | FaultKind::Unknown) => {
                Reach { head: checked_height(number(&self.pool, "eth_blockNumber", route).await?)?, ..Reach::default() }
            }
            Err(fault) => return Err(fault),
        };
        match (self.facts.confirmations, last) {
            (Some(confirmations), _) => reach.finalized = confirmed_height(reach.head, confirmations),
            (None, Some(last)) if (last.head, &last.head_hash) == (reach.head, &reach.head_hash) => {
                reach = last.clone()
            }
            (None, _) => match self.finalized(&reach, route).await {
                Ok(finalized) => reach.finalized = Some(finalized),
                Err(fault) => reach.finality_error = Some(fault.message),
            },
        }
        Ok(reach)
    }

    async fn header(&self, height: Height, route: Route) -> Result<model::Header, Fault> {
        let rules = self.rules.clone();
        let check = move |reply: &Reply| {
            let header = Header::verified(&jsonrpc::result::<wire::Block<IgnoredAny>>(reply)?, &rules)?;
            expect_height(height, header.number).map(|()| header.summary())
        };
        Ok(self.pool.call(route, request("eth_getBlockByNumber", json!([quantity(height), false])), check).await?.value)
    }

    async fn block(&self, height: Height, route: Route) -> Result<Fetched, Fault> {
        let first = self.read(height, route).await?;
        let Answer { value: executed, endpoint: source } = match first.value.proof {
            Proof::Whole => first,
            Proof::Partial => self.read_again(first, route).await?,
            Proof::Pending => self.settled(first, route).await?,
        };
        self.novelties.note(&executed);
        Ok(Fetched { header: executed.block.header.summary(), body: Box::new(executed), source })
    }

    fn warnings(&self) -> Vec<String> {
        self.novelties.warnings()
    }

    async fn why_no_traces(&self, endpoint: EndpointId) -> Option<String> {
        self.why_no_tracer(endpoint).await
    }

    async fn examine(&self, endpoint: EndpointId, reach: &Reach) -> Vec<Finding> {
        self.findings(endpoint, reach.head).await
    }
}
