//! The calls that tell of a mempool.

use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::super::block::{Hash, parse_shown, show};
use super::super::client::ChainInfo;
use super::super::network::Network;
use super::super::parsed::Parsed;
use crate::chain::jsonrpc::{self, request};
use crate::chain::list::List;
use crate::chain::malformed;
use crate::model::BlockId;
use crate::pool::{EndpointId, Fault, FaultKind, Needs, Pool, Reply, Request, Route, Urgency};

/// A call with so long a timeout is never hedged, and so nothing is asked for twice.
const UNHEDGED: u32 = 10;
/// Several times what a node with the default limit on its mempool can hold.
const MOST_LISTED: usize = 2_000_000;

/// The reply of `getmempoolinfo`. Old nodes have neither field.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Policy {
    pub loaded: Option<bool>,
    pub fullrbf: bool,
}

/// What came of asking for one transaction. `None` is one that can pay no address.
pub type Fetched = Result<Option<Parsed>, Fault>;

/// One endpoint.
pub struct Node<'a> {
    pub pool: &'a Pool,
    pub endpoint: EndpointId,
    pub network: &'static Network,
}

fn checked(id: &Hash, hex: &RawValue, network: &'static Network) -> Fetched {
    let raw = const_hex::decode(hex.get().trim_matches('"')).map_err(malformed)?;
    let transaction = Parsed::unmined(raw, network)?;
    if transaction.iter().flat_map(|parsed| &parsed.transactions.list).any(|tx| tx.id != *id) {
        return Err(FaultKind::False.because("its bytes do not give its id"));
    }
    Ok(transaction)
}

/// Whether it is about the call and not the transaction, and so must slow or shrink the next.
fn is_refusal(fetched: &Fetched) -> bool {
    let refusals = [FaultKind::Throttled, FaultKind::TooLarge, FaultKind::Unsupported];
    fetched.as_ref().is_err_and(|fault| refusals.contains(&fault.kind))
}

impl Node<'_> {
    /// It is made once, since the next look comes soon.
    async fn call<T: Send + 'static>(
        &self,
        request: Request,
        check: impl Fn(&Reply) -> Result<T, Fault> + Send + Sync + 'static,
    ) -> Result<T, Fault> {
        let route = Route::new(Needs::Head(0), Urgency::Background).only(self.endpoint).attempts(1);
        let (name, limit) = (request.name, self.pool.request_timeout());
        let answer =
            timeout(limit, self.pool.call(route, Request { timeout_factor: UNHEDGED, ..request }, check)).await;
        let late = || {
            self.pool
                .attribute(self.endpoint, FaultKind::TimedOut.because(format!("no reply to {name} within {limit:?}")))
        };
        Ok(answer.map_err(|_| late())??.value)
    }

    /// The id of every transaction that waits.
    pub async fn listing(&self) -> Result<Vec<Hash>, Fault> {
        let check = |reply: &Reply| {
            let ids: List<&str> = jsonrpc::result(reply)?;
            if ids.len() > MOST_LISTED {
                return Err(malformed(format!("a mempool of more than {MOST_LISTED} transactions")));
            }
            ids.iter().map(|id| parse_shown(id).ok_or_else(|| malformed("a transaction's id"))).collect()
        };
        self.call(request("getrawmempool", json!([])), check).await
    }

    /// One for each id, and checked against it. One that has left since the listing is no fault of the node's.
    pub async fn transactions(&self, ids: Vec<Hash>) -> Result<Vec<Fetched>, Fault> {
        let (batch, network) =
            (jsonrpc::batch("getrawtransaction", ids.iter().map(|id| json!([show(id)]))), self.network);
        let check = move |reply: &Reply| {
            let outcomes = match jsonrpc::batch_outcomes(reply, ids.len()) {
                Err(fault) if ids.len() == 1 && fault.kind == FaultKind::Absent => vec![Some(Err(fault))],
                outcomes => outcomes?,
            };
            let read = |(id, outcome): (&Hash, jsonrpc::Outcome)| {
                let hex = outcome.unwrap_or_else(|| Err(malformed("the batch leaves it out")));
                let named = |fault: Fault| fault.kind.because(format!("transaction {}: {fault}", show(id)));
                hex.and_then(|hex| checked(id, hex, network)).map_err(named)
            };
            let fetched: Vec<_> = ids.iter().zip(outcomes).map(read).collect();
            match fetched.first() {
                Some(Err(fault)) if fetched.iter().all(is_refusal) => Err(fault.clone()),
                _ => Ok(fetched),
            }
        };
        let fetched = self.call(batch, check).await?;
        Ok(fetched.into_iter().map(|one| one.map_err(|fault| self.pool.attribute(self.endpoint, fault))).collect())
    }

    /// A node without the call has the policy of an old one.
    pub async fn policy(&self) -> Result<Policy, Fault> {
        let check = |reply: &Reply| match jsonrpc::result(reply) {
            Err(fault) if fault.kind == FaultKind::Unsupported => Ok(Policy::default()),
            policy => policy,
        };
        self.call(request("getmempoolinfo", json!([])), check).await
    }

    /// Its latest block.
    pub async fn head(&self) -> Result<BlockId, Fault> {
        self.call(request("getblockchaininfo", json!([])), |reply| jsonrpc::result::<ChainInfo>(reply)?.head()).await
    }
}
