//! Finds a transaction's block, also on a node that keeps no index of them.

use serde::Deserialize;
use serde_json::json;

use super::client::{Client, hash};
use crate::chain::jsonrpc::{self, request};
use crate::chain::{Whereabouts, checked_height};
use crate::model::Height;
use crate::pool::{Fault, FaultKind, Reply, Route};

/// So many of a transaction's outputs are looked for among the unspent ones.
const OUTPUTS_TRIED: u32 = 32;
const NO_INDEX: &str = "the node has no txindex, so it finds a mined transaction only by an output that is unspent";

/// A transaction as `getrawtransaction` gives it. One in the mempool has no block.
#[derive(Deserialize)]
struct Located {
    blockhash: Option<String>,
}

/// The reply of `gettxout`.
#[derive(Deserialize)]
struct UnspentOutput {
    bestblock: String,
    confirmations: u64,
}

#[derive(Deserialize)]
struct Numbered {
    height: Height,
}

impl Client {
    pub(super) async fn find(&self, txid: &str, route: Route) -> Result<Whereabouts, Fault> {
        let check = |reply: &Reply| match jsonrpc::result::<Located>(reply) {
            Err(fault) if fault.kind == FaultKind::Absent => {
                Ok(Err(fault.message.contains("or blockchain transaction")))
            }
            found => found.map(Ok),
        };
        match self.pool.call(route, request("getrawtransaction", json!([txid, 1])), check).await?.value {
            Ok(Located { blockhash: Some(block) }) => Ok(Whereabouts::Block(self.height_of(&block, route).await?)),
            Ok(Located { blockhash: None }) => Ok(Whereabouts::Pending),
            Err(has_index) if has_index => Ok(Whereabouts::Unknown),
            Err(_) => self.find_by_output(txid, route).await,
        }
    }

    async fn find_by_output(&self, txid: &str, route: Route) -> Result<Whereabouts, Fault> {
        for index in 0..OUTPUTS_TRIED {
            let (with_mempool, check) = (false, |reply: &Reply| jsonrpc::optional_result::<UnspentOutput>(reply));
            let found = self.pool.call(route, request("gettxout", json!([txid, index, with_mempool])), check).await?;
            if let Some(UnspentOutput { bestblock, confirmations }) = found.value {
                let head = self.height_of(&bestblock, route).await?;
                return Ok(Whereabouts::Block((head + 1).saturating_sub(confirmations.max(1))));
            }
        }
        Ok(Whereabouts::Unindexed(NO_INDEX))
    }

    async fn height_of(&self, block: &str, route: Route) -> Result<Height, Fault> {
        let check = |reply: &Reply| checked_height(jsonrpc::result::<Numbered>(reply)?.height);
        Ok(self.pool.call(route, request("getblockheader", json!([hash(block)?, true])), check).await?.value)
    }
}
