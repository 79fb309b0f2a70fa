//! How far an endpoint has come: its head, by a call or a notice, and its final block.

use serde::de::IgnoredAny;
use serde_json::json;

use super::Client;
use crate::chain::evm::check;
use crate::chain::evm::header::{Header, block_hash};
use crate::chain::evm::hex::Hex;
use crate::chain::evm::rules::Rules;
use crate::chain::evm::wire;
use crate::chain::fill::{Fill, object};
use crate::chain::json::Json;
use crate::chain::jsonrpc::{self, request};
use crate::chain::{checked_height, confirmed_height, list};
use crate::model::ChainHead;
use crate::pool::{EndpointId, Fault, FaultKind, Pool, Reply, Request, Route};

/// How far a quick chain's final block can pass a head that was read a moment before.
const FINALITY_LEAD: u64 = 64;

/// A block whose transactions are passed over.
pub type WireHeader<'a> = wire::Block<'a, IgnoredAny>;

object! {
    /// A message of the `newHeads` subscription.
    Notice<'a> {
        b"params" params: NewHead<'a>,
    }
}

object! {
    /// The parameters of such a message.
    NewHead<'a> {
        b"result" result: WireHeader<'a>,
    }
}

/// `tag` may be a height.
pub fn header_at(tag: &str) -> Request {
    request("eth_getBlockByNumber", json!([tag, false]))
}

/// The header at a tag or a height, on the node's word.
pub async fn tagged(pool: &Pool, tag: &str, route: Route) -> Result<Header, Fault> {
    Ok(pool.call(route, header_at(tag), |reply| Header::read(&jsonrpc::filled::<WireHeader>(reply)?)).await?.value)
}

fn chain_head_of(block: &WireHeader, rules: &Rules) -> Result<ChainHead, Fault> {
    let Header { number, hash, .. } = Header::read(block)?;
    let is_height_proved = rules.checks.include(check::HEADER) && Header::verified(block, rules).is_ok();
    Ok(ChainHead { head: number, head_hash: Some(block_hash(hash)), is_height_proved, ..ChainHead::default() })
}

/// Some providers leave fields out of a notice, and where no hash can be checked its own may not be the block's.
pub fn noticed(notice: &[u8], rules: &Rules) -> Option<ChainHead> {
    list::allow_for(notice.len());
    let notice = Notice::read(&mut Json::new(notice)).ok()?;
    chain_head_of(&notice.params.result, rules).ok().filter(|chain_head| chain_head.is_height_proved)
}

impl Client {
    /// The endpoint's head, with no final block yet. It lacks a hash if only `eth_blockNumber` answers.
    pub(super) async fn latest(&self, endpoint: EndpointId) -> Result<ChainHead, Fault> {
        let route = Route::probe(endpoint);
        let rules = self.rules.clone();
        let check = move |reply: &Reply| chain_head_of(&jsonrpc::filled(reply)?, &rules);
        match self.pool.call(route, header_at("latest"), check).await {
            // One unreadable block at the head is no outage.
            Err(fault) if matches!(fault.kind, FaultKind::Absent | FaultKind::Unknown) => {
                let check = |reply: &Reply| checked_height(jsonrpc::result::<Hex>(reply)?.count()?);
                let head = self.pool.call(route, request("eth_blockNumber", json!([])), check).await?.value;
                Ok(ChainHead { head, ..ChainHead::default() })
            }
            outcome => outcome.map(|answer| answer.value),
        }
    }

    /// Adds the final height, where that goes by a count of confirmations.
    pub(super) fn counted(&self, chain_head: ChainHead) -> ChainHead {
        ChainHead {
            finalized: self.params.confirmations.and_then(|count| confirmed_height(chain_head.head, count)),
            ..chain_head
        }
    }

    /// A false number here would confirm blocks that are not final, so it is proved wherever the head's was.
    pub(super) async fn finalized(&self, endpoint: EndpointId, chain_head: ChainHead) -> ChainHead {
        let ChainHead { head, is_height_proved, .. } = chain_head;
        let rules = self.rules.clone();
        let check = move |reply: &Reply| {
            let block = jsonrpc::filled::<WireHeader>(reply)?;
            let Header { number, hash, .. } = Header::read(&block)?;
            // A genesis block is written by hand, and need not be of the form that the later ones have.
            if is_height_proved && number > 0 {
                Header::verified(&block, &rules)?;
            }
            if number > head + FINALITY_LEAD {
                return Err(FaultKind::False.because(format!("it calls block {number} final, far above its head")));
            }
            Ok((Some(number.min(head)), (number <= head).then(|| block_hash(hash))))
        };
        // Under a name of its own, or a node that lacks the tag would be taken to lack the call.
        let request = Request { method: "finalized", ..header_at("finalized") };
        match self.pool.call(Route::probe(endpoint), request, check).await.map(|answer| answer.value) {
            Ok((finalized, finalized_hash)) => ChainHead { finalized, finalized_hash, ..chain_head },
            Err(fault) => ChainHead { finality_error: Some(fault.message), ..chain_head },
        }
    }
}
