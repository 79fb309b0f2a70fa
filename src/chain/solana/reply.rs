//! Opens a reply to `getBlock`. Its error codes mean other things than they do at EVM providers.

use serde::{Deserialize, Serialize};

use super::signed::newer_version;
use crate::chain::json::Json;
use crate::chain::jsonrpc;
use crate::pool::{Fault, FaultKind, Reply};

const CLEANED_UP: i64 = -32001;
const NOT_AVAILABLE: i64 = -32004;
const UNHEALTHY: i64 = -32005;
const SKIPPED_OR_LOST: i64 = -32007;
const SKIPPED_OR_NOT_ARCHIVED: i64 = -32009;
const NO_HISTORY: i64 = -32011;
const NEWER_VERSION: i64 = -32015;

/// How sure a node must be of a block to give it.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Commitment {
    Confirmed,
    Finalized,
}

#[derive(Deserialize)]
struct Refusal {
    error: RpcError,
}

#[derive(Deserialize)]
struct RpcError {
    code: i64,
    message: String,
}

/// `None` if the node says that the slot is empty, which it also says of a block that it has lost.
pub fn open<T>(
    reply: &Reply,
    commitment: Commitment,
    read: impl Fn(&mut Json) -> Result<T, Fault>,
) -> Result<Option<T>, Fault> {
    if let Some(found) = jsonrpc::walk_result(reply, read)? {
        return Ok(Some(found));
    }
    let fault = jsonrpc::why_no_result(reply);
    let Ok(Refusal { error: RpcError { code, message } }) = serde_json::from_slice(&reply.body) else {
        return Err(fault);
    };
    // Providers use some of the same codes for their rate limits.
    let says = |word: &str| message.to_lowercase().contains(word);
    Err(match code {
        SKIPPED_OR_LOST | SKIPPED_OR_NOT_ARCHIVED if says("skipped") => return Ok(None),
        // Above its final slot, a node does not call a slot skipped.
        NOT_AVAILABLE if says("not available") && commitment == Commitment::Confirmed => return Ok(None),
        CLEANED_UP if says("cleaned up") => Fault { kind: FaultKind::Absent, ..fault },
        UNHEALTHY if says("behind") || says("unhealthy") => Fault { kind: FaultKind::Unknown, ..fault },
        NO_HISTORY if says("history") => FaultKind::Unprovable
            .because("the node keeps no blocks; give it the flag enable-rpc-transaction-history, or use another"),
        NEWER_VERSION if says("version") => newer_version(format_args!("error {code} {message}")),
        _ => fault,
    })
}
