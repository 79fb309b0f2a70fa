//! Which network a node is on, also where it passes for an EVM node.

use serde::de::IgnoredAny;
use serde_json::json;

use super::calls::{BLOCK, ask, request};
use crate::chain::tron::header::Header;
use crate::chain::tron::network::{NETWORKS, short_id};
use crate::chain::tron::{reply, wire};
use crate::chain::{Checks, expect_height};
use crate::model::Identity;
use crate::pool::{EndpointId, Fault, FaultKind, Pool, Reply, Route};

const JSON_RPC: &str = "/jsonrpc";
/// For a URL whose path goes one step too far.
const BLOCK_ONE_STEP_BACK: &str = "/../wallet/getblockbynum";

fn id_of_block_0(reply: &Reply) -> Result<String, Fault> {
    let header = Header::verified(&reply::parse_unless_foreign::<wire::Block<IgnoredAny>>(reply)?, &Checks::default())?;
    expect_height(0, header.height).map(|()| const_hex::encode(header.id))
}

/// The id of block 0, which a pruned node keeps too.
pub async fn network_id(pool: &Pool, endpoint: EndpointId) -> Result<String, Fault> {
    let answer = ask(pool, Route::probe(endpoint).attempts(1), BLOCK, json!({ "num": 0 }), id_of_block_0).await;
    if answer.is_err()
        && let Some(instead) = ["/wallet", "/walletsolidity"].iter().find_map(|end| pool.url_before(endpoint, end))
        && network_id_one_step_back(pool, endpoint).await.is_some()
    {
        let advice = format!("its URL ends in a part of each call's path; use {instead} instead");
        return Err(pool.blame(endpoint, FaultKind::Refused.because(advice)));
    }
    Ok(answer?.value)
}

async fn network_id_one_step_back(pool: &Pool, endpoint: EndpointId) -> Option<String> {
    let request = request(BLOCK_ONE_STEP_BACK, &json!({ "num": 0 }));
    Some(pool.call(Route::probe(endpoint), request, id_of_block_0).await.ok()?.value)
}

/// A node's JSON-RPC gives the end of its network's id as `eth_chainId`, and blocks that are not Ethereum's.
pub async fn refuse_json_rpc(pool: &Pool, endpoint: EndpointId, passed_for: &Identity) -> Result<(), String> {
    let Ok(chain_id) = passed_for.id.parse::<u32>() else { return Ok(()) };
    let is_its_network = |id: &str| id.starts_with(&"0".repeat(16)) && short_id(id) == format!("{chain_id:08x}");
    let instead = pool.url_before(endpoint, JSON_RPC);
    let is_tron = match &passed_for.genesis {
        _ if NETWORKS.iter().any(|network| is_its_network(network.id)) => true,
        Some(genesis) => is_its_network(genesis.trim_start_matches("0x")),
        None if instead.is_some() => {
            network_id_one_step_back(pool, endpoint).await.is_some_and(|id| is_its_network(&id))
        }
        None => false,
    };
    if !is_tron {
        return Ok(());
    }
    let instead = instead.unwrap_or_else(|| "the URL of its HTTP API".to_owned());
    Err(format!(
        "this is a Tron node's JSON-RPC, whose blocks cannot be verified; use {instead} instead (a node of your own \
         serves its HTTP API on port 8090)"
    ))
}
