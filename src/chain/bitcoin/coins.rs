//! The coins that addresses held before a scan knew of them, on the node's word.

use std::sync::Arc;
use std::time::Duration;

use alloy_primitives::utils::parse_units;
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::time::sleep;

use super::block::parse_shown;
use super::client::{Client, hash, hash_at};
use super::network::Network;
use super::parsed::coin_id;
use crate::chain::jsonrpc::{self, request};
use crate::chain::list::List;
use crate::chain::{Unspent, UnspentHoldings, checked_height, malformed};
use crate::model::{Address, BlockHash, Height, Heights, Holding};
use crate::pool::{Fault, FaultKind, Needs, Reply, Request, Route, Urgency};

/// The node reads every unspent output of the chain, which takes minutes.
const SCAN_TIMEOUT_FACTOR: u32 = 90;
/// A node makes one scan at a time. Together these are half an hour.
const WAIT_FOR_ANOTHER_SCAN: Duration = Duration::from_secs(10);
const MOST_WAITS: u32 = 180;
const BLOCKS_AT_ONCE: usize = 4;
/// Each input with the output that it spends. Bitcoin Core has it since version 23; others answer without.
const WITH_PREVOUTS: u8 = 3;

/// What one node's scan of unspent outputs has found.
pub struct Scan {
    /// Each with the block that made it.
    pub coins: Vec<(Holding, Height)>,
    /// The node's height when it began to search. Old nodes leave it out.
    pub height: Option<Height>,
    pub hash: Option<BlockHash>,
}

/// The reply of `scantxoutset`.
#[derive(Deserialize)]
struct Scanned<'a> {
    success: bool,
    height: Option<Height>,
    bestblock: Option<&'a str>,
    #[serde(borrow)]
    unspents: List<Output<'a>>,
}

/// An output as a scan lists it.
#[derive(Deserialize)]
struct Output<'a> {
    txid: &'a str,
    vout: u32,
    #[serde(rename = "scriptPubKey")]
    script: &'a str,
    /// Whole coins, whose digits must not pass through a float.
    amount: &'a RawValue,
    #[serde(default)]
    height: Height,
}

/// A block as `getblock` gives it with [`WITH_PREVOUTS`], down to its inputs.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Spending<'a> {
    tx: List<Inputs<'a>>,
}

/// One transaction of such a block.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Inputs<'a> {
    vin: List<Input<'a>>,
}

/// A coinbase's has none of these.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Input<'a> {
    txid: Option<&'a str>,
    vout: Option<u32>,
    prevout: Option<Prevout<'a>>,
}

/// The output that an input spends, with its value in whole coins.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Prevout<'a> {
    value: &'a RawValue,
    script_pub_key: Lock<'a>,
}

/// An output's script.
#[derive(Deserialize)]
struct Lock<'a> {
    hex: &'a str,
}

impl Output<'_> {
    fn coin(&self, network: &Network) -> Result<Holding, Fault> {
        self.read(network).ok_or_else(|| malformed("an output"))
    }

    fn read(&self, network: &Network) -> Option<Holding> {
        let transaction = parse_shown(self.txid)?;
        let amount = smallest_units(self.amount.get())?;
        let owner = network.address(&const_hex::decode(self.script).ok()?)?;
        Some(Holding { id: coin_id(&transaction, self.vout).to_vec(), owner, amount, verified: false })
    }
}

/// `None` unless `coins` is a decimal that fits. A proxy may have given a small one an exponent.
fn smallest_units(coins: &str) -> Option<u64> {
    let (coins, places) = coins.split_once("e-").unwrap_or((coins, "0"));
    if coins.len() >= 30 || !coins.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        return None;
    }
    parse_units(coins, 8_u8.checked_sub(places.parse().ok()?)?).ok()?.get_absolute().try_into().ok()
}

/// Reads the reply of `scantxoutset`. A scan that was cut short is a fault, since it may lack coins.
pub fn scanned(reply: &Reply, network: &Network) -> Result<Scan, Fault> {
    let Scanned { success, height, bestblock, unspents } = jsonrpc::result(reply)?;
    if !success {
        return Err(FaultKind::Unknown.because("the scan of unspent outputs was aborted"));
    }
    let coins =
        unspents.iter().map(|output| Ok((output.coin(network)?, output.height))).collect::<Result<_, Fault>>()?;
    let hash = bestblock.map(hash).transpose()?.map(BlockHash::new);
    Ok(Scan { coins, height: height.map(checked_height).transpose()?, hash })
}

/// `None` if the reply does not say whose coins are spent.
fn spent_from(
    scripts: &foldhash::HashSet<String>,
    reply: &Reply,
    network: &Network,
) -> Result<Option<Vec<Holding>>, Fault> {
    let block: Spending = jsonrpc::result(reply)?;
    let mut coins = Vec::new();
    for input in block.tx.iter().flat_map(|tx| tx.vin.iter()) {
        let Some((txid, vout)) = input.txid.zip(input.vout) else { continue };
        let Some(Prevout { value: amount, script_pub_key: Lock { hex: script } }) = input.prevout else {
            return Ok(None);
        };
        if scripts.contains(script) {
            coins.push(Output { txid, vout, script, amount, height: 0 }.coin(network)?);
        }
    }
    Ok(Some(coins))
}

#[async_trait]
impl UnspentHoldings for Client {
    async fn unspent(&self, owners: &[Address], least_height: Height) -> Result<Unspent, Fault> {
        let mut waits = 0;
        loop {
            match self.search_unspent(owners, least_height, Urgency::Background).await {
                Err(fault) if fault.message.contains("already in progress") && waits < MOST_WAITS => waits += 1,
                outcome => return outcome,
            }
            sleep(WAIT_FOR_ANOTHER_SCAN).await;
        }
    }
}

impl Client {
    /// The outputs of these addresses, from a node that is in sync and no lower than this.
    pub(super) async fn search_unspent(
        &self,
        owners: &[Address],
        least_height: Height,
        urgency: Urgency,
    ) -> Result<Unspent, Fault> {
        let scripts: Vec<_> = owners.iter().map(|owner| format!("raw({})", const_hex::encode(&owner.key))).collect();
        let request =
            Request { timeout_factor: SCAN_TIMEOUT_FACTOR, ..request("scantxoutset", json!(["start", scripts])) };
        let route = Route::new(Needs::Head(least_height), urgency).attempts(3);
        let network = self.network;
        let mut faults = Vec::new();
        for endpoint in self.pool.endpoints_for(route) {
            let Some(chain_head) = self.pool.chain_head_of(endpoint).filter(|chain_head| !chain_head.is_syncing) else {
                continue;
            };
            let answer = self.pool.call(route.only(endpoint), request.clone(), move |reply| scanned(reply, network));
            match answer.await.map(|answer| answer.value) {
                // Another node behind the same URL may have answered.
                Ok(scan) if scan.height.is_some_and(|height| height < least_height) => {}
                Ok(Scan { coins, height, hash }) => {
                    return Ok(Unspent { holdings: coins, height: height.unwrap_or(chain_head.head), hash });
                }
                Err(fault) => faults.push(fault),
            }
        }
        // That one node lacks the call says nothing of another that is behind for a moment.
        if faults.len() < self.pool.len() || faults.iter().any(|fault| fault.kind != FaultKind::Unsupported) {
            faults.retain(|fault| fault.kind != FaultKind::Unsupported);
        }
        let none = || FaultKind::WarmingUp.because(format!("no node is in sync and has block {least_height}"));
        Err(faults.pop().unwrap_or_else(none))
    }

    /// The outputs of these addresses that these blocks spend. `None` if the nodes cannot tell.
    pub(super) async fn search_spent(
        &self,
        owners: &[Address],
        heights: Heights,
    ) -> Result<Option<Vec<Holding>>, Fault> {
        let scripts = Arc::new(owners.iter().map(|owner| const_hex::encode(&owner.key)).collect());
        let in_block = |height| self.spent_in_block(Arc::clone(&scripts), height);
        let mut blocks = stream::iter(heights).map(in_block).buffered(BLOCKS_AT_ONCE);
        let mut coins = Vec::new();
        while let Some(found) = blocks.try_next().await? {
            let Some(found) = found else { return Ok(None) };
            coins.extend(found);
        }
        Ok(Some(coins))
    }

    /// The same for one block. `scripts` are in hex.
    async fn spent_in_block(
        &self,
        scripts: Arc<foldhash::HashSet<String>>,
        height: Height,
    ) -> Result<Option<Vec<Holding>>, Fault> {
        let route = Route::new(Needs::Head(height), Urgency::NewlyFinal);
        let request = request("getblock", json!([hash_at(&self.pool, height, route).await?, WITH_PREVOUTS]));
        let network = self.network;
        Ok(self.pool.call(route, request, move |reply| spent_from(&scripts, reply, network)).await?.value)
    }
}
