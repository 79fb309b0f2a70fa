//! Filecoin's heights at which nobody made a block. No call is made here on any other chain.

use serde_json::json;

use super::heads::{WireHeader, header_at};
use super::{Client, quantity};
use crate::chain::evm::header::{Header, block_hash};
use crate::chain::jsonrpc::{self, request};
use crate::model::{self, Height};
use crate::pool::{EndpointId, Fault, FaultKind, Reply, Route};

/// Lotus has given this error several codes, but always these words.
pub fn is_null_round(reply: &Reply) -> bool {
    jsonrpc::filled::<WireHeader>(reply).is_err_and(|fault| fault.message.contains("was a null round"))
}

impl Client {
    /// The endpoint that says so of this height, if the one that is asked does.
    pub(super) async fn says_null_round(&self, height: Height, route: Route) -> Result<Option<EndpointId>, Fault> {
        if !self.rules.profile.has_null_rounds {
            return Ok(None);
        }
        let check = |reply: &Reply| match is_null_round(reply) {
            true => Ok(true),
            false => jsonrpc::filled::<WireHeader>(reply).map(|_| false),
        };
        let answer = self.pool.call(route, header_at(&quantity(height)), check).await?;
        Ok(answer.value.then_some(answer.endpoint))
    }

    /// A header names only its parent's hash, so where heights may be empty the parent is asked for its number.
    pub(super) async fn with_parent_height(&self, header: model::Header, route: Route) -> Result<model::Header, Fault> {
        if !self.rules.profile.has_null_rounds || header.height == 0 {
            return Ok(header);
        }
        let (height, parent) = (header.height, header.parent.clone());
        let check = move |reply: &Reply| match Header::read(&jsonrpc::filled::<WireHeader>(reply)?)? {
            found if block_hash(found.hash) == parent && found.number < height => Ok(found.number),
            _ => Err(FaultKind::False.because(format!("sent another block for the parent of block {height}"))),
        };
        let request = request("eth_getBlockByHash", json!([header.parent, false]));
        Ok(model::Header { parent_height: Some(self.pool.call(route, request, check).await?.value), ..header })
    }
}
