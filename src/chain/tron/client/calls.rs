//! The calls of a node. It serves all blocks under `/wallet`, and the final ones again under `/walletsolidity`, which
//! may be all that a port has.

use serde_json::Value;

use crate::chain::tron::reply;
use crate::pool::{Answer, Fault, FaultKind, Pool, Reply, Request, Route};

/// One call by its two paths.
#[derive(Clone, Copy)]
pub struct Call {
    pub full: &'static str,
    pub solid: &'static str,
}

macro_rules! call {
    ($name:literal) => {
        Call { full: concat!("/wallet/", $name), solid: concat!("/walletsolidity/", $name) }
    };
}

/// The latest header, or with `id_or_num` that one. Nodes before 4.6 lack it.
pub const HEADER: Call = call!("getblock");
pub const LATEST_BLOCK: Call = call!("getnowblock");
pub const BLOCK: Call = call!("getblockbynum");
pub const RANGE: Call = call!("getblockbylimitnext");
pub const INFOS: Call = call!("gettransactioninfobyblocknum");
pub const INFO: Call = call!("gettransactioninfobyid");
pub const PENDING: Call = call!("gettransactionfrompending");
pub const ACCOUNT: Call = call!("getaccount");
pub const CONSTANT_CALL: Call = call!("triggerconstantcontract");
pub const NODE_INFO: Call = call!("getnodeinfo");

/// `visible` is left unset, since it would turn addresses and names from hex into text.
pub fn request(path: &'static str, body: &Value) -> Request {
    let timeout_factor = if path == RANGE.full || path == RANGE.solid { 3 } else { 1 };
    Request { timeout_factor, ..Request::at_path(path, body.to_string(), reply::opens_as_error) }
}

/// Makes a call by its second path if the endpoints lack the first.
pub async fn ask<T: Send + 'static>(
    pool: &Pool,
    route: Route,
    call: Call,
    body: Value,
    check: impl Fn(&Reply) -> Result<T, Fault> + Clone + Send + Sync + 'static,
) -> Result<Answer<T>, Fault> {
    let full = pool.call(route, request(call.full, &body), check.clone());
    let solid = async { pool.call(route, request(call.solid, &body), check).await };
    or_else(full, solid, |kind| kind == FaultKind::Unsupported).await
}

/// Makes the second call only if the first fails in a way that it `may_mend`.
pub async fn or_else<T>(
    first: impl Future<Output = Result<T, Fault>>,
    second: impl Future<Output = Result<T, Fault>>,
    may_mend: impl Fn(FaultKind) -> bool,
) -> Result<T, Fault> {
    match first.await {
        Err(fault) if may_mend(fault.kind) => second.await.map_err(|later| clearer(fault, later)),
        outcome => outcome,
    }
}

/// Of the faults of a call and of its substitute, the one that tells more.
fn clearer(first: Fault, second: Fault) -> Fault {
    if first.kind == FaultKind::Unsupported && second.kind != FaultKind::Unsupported { second } else { first }
}
