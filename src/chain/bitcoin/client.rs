//! The calls of Bitcoin Core and its forks.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use super::block::Header;
use super::body::Block;
use super::check;
use super::mempool::Follower;
use super::network::Network;
use super::work;
use crate::chain::jsonrpc::{self, request};
use crate::chain::reader::Reader;
use crate::chain::{
    Balances, Chain, ChainParams, Checks, Fetched, Lookup, Mempool, Seeder, Whereabouts, checked_height,
    confirmed_height, malformed,
};
use crate::model::{self, BlockHash, BlockId, ChainHead, Height};
use crate::pool::{Answer, EndpointId, Fault, FaultKind, Pool, Reply, Route};

/// A node has a block's header a moment before the block.
const MOST_BLOCKS_IN_TRANSIT: u64 = 2;

/// A chain of Bitcoin's family as the engine reads it. Every height has a block.
pub struct Client {
    pub pool: Arc<Pool>,
    pub network: &'static Network,
    pub checks: Checks,
    pub params: ChainParams,
    /// By endpoint, the head up to which it is known to be on none of the forks.
    pub checked_heads: Mutex<BTreeMap<EndpointId, Height>>,
}

/// In lower case. Anything but 32 bytes of hex is a malformed reply.
pub fn hash(text: &str) -> Result<String, Fault> {
    const_hex::decode_to_array::<_, 32>(text).map(const_hex::encode).map_err(malformed)
}

/// On the node's word, which only the links between blocks bear out.
pub async fn hash_at(pool: &Pool, height: Height, route: Route) -> Result<String, Fault> {
    Ok(pool.call(route, request("getblockhash", json!([height])), |reply| hash(jsonrpc::result(reply)?)).await?.value)
}

/// The first of these checkpoints at which an endpoint has another block.
pub async fn parting(
    pool: &Pool,
    endpoint: EndpointId,
    checkpoints: &[(Height, &str)],
) -> Result<Option<Height>, Fault> {
    for (height, ours) in checkpoints {
        let check = |reply: &Reply| match jsonrpc::result(reply) {
            Err(fault) if fault.kind == FaultKind::Absent => Ok(None),
            found => hash(found?).map(Some),
        };
        let theirs = pool.call(Route::probe(endpoint), request("getblockhash", json!([height])), check).await?.value;
        if theirs.is_some_and(|theirs| theirs != *ours) {
            return Ok(Some(*height));
        }
    }
    Ok(None)
}

/// The reply of `getblockchaininfo`.
#[derive(Deserialize)]
pub struct ChainInfo<'a> {
    blocks: u64,
    bestblockhash: &'a str,
    /// Dogecoin's can be -1.
    #[serde(default)]
    headers: i64,
    #[serde(default)]
    initialblockdownload: bool,
}

impl ChainInfo<'_> {
    /// The node's latest block.
    pub fn head(&self) -> Result<BlockId, Fault> {
        Ok(BlockId { height: checked_height(self.blocks)?, hash: BlockHash::new(hash(self.bestblockhash)?) })
    }

    fn is_syncing(&self, network: &Network) -> bool {
        let lag = u64::try_from(self.headers).unwrap_or(0).saturating_sub(self.blocks);
        // The flag is also set on a regtest node that has been idle for a day.
        lag > MOST_BLOCKS_IN_TRANSIT || (self.initialblockdownload && (lag > 0 || !network.is_regtest()))
    }
}

impl Client {
    async fn header_of(&self, hash: &str, route: Route) -> Result<Header, Fault> {
        let (hash, checks) = (hash.to_owned(), self.checks.clone());
        let request = request("getblockheader", json!([hash, false]));
        let check = move |reply: &Reply| {
            let raw = const_hex::decode(jsonrpc::result::<&str>(reply)?).map_err(malformed)?;
            let header = Header::read(&mut Reader::new(&raw))?;
            header.check_hash(&hash, &checks).map(|()| header)
        };
        Ok(self.pool.call(route, request, check).await?.value)
    }

    /// A node that was below a checkpoint when it was asked for its chain may take the other way there.
    async fn check_fork(&self, endpoint: EndpointId, head: Height) -> Result<(), Fault> {
        let checked = self.checked_heads.lock().get(&endpoint).copied().unwrap_or(0);
        let passed: Vec<_> =
            self.network.checkpoints.iter().copied().filter(|(at, _)| (checked + 1..=head).contains(at)).collect();
        if let Some(height) = parting(&self.pool, endpoint, &passed).await? {
            let fork = format!("it follows a fork that has parted from {} at block {height}", self.network.name);
            return Err(self.pool.blame(endpoint, FaultKind::False.because(fork)));
        }
        self.checked_heads.lock().insert(endpoint, head);
        Ok(())
    }

    /// Holds a block's target against its parent's, if a node has that header.
    async fn check_step(&self, Answer { value: block, endpoint }: &Answer<Block>, route: Route) -> Result<(), Fault> {
        let model::Header { height, parent, .. } = &block.summary;
        if *height == 0 || self.network.difficulty.is_none() || !self.checks.include(check::DIFFICULTY) {
            return Ok(());
        }
        match self.header_of(parent.as_str(), route.attempts(2)).await {
            Ok(parent) => work::check_step(parent.bits, block.header.bits, *height, self.network)
                .map_err(|fault| self.pool.blame(*endpoint, fault)),
            Err(fault) if matches!(fault.kind, FaultKind::Unreachable | FaultKind::TimedOut) => Err(fault),
            Err(_) => Ok(()),
        }
    }
}

#[async_trait]
impl Chain for Client {
    fn params(&self) -> &ChainParams {
        &self.params
    }

    async fn chain_head(&self, endpoint: EndpointId) -> Result<ChainHead, Fault> {
        let confirmations = self.params.confirmations.unwrap_or(1);
        let network = self.network;
        let check = move |reply: &Reply| {
            let info: ChainInfo = jsonrpc::result(reply)?;
            let BlockId { height: head, hash } = info.head()?;
            Ok(ChainHead {
                head,
                head_hash: Some(hash),
                finalized: confirmed_height(head, confirmations),
                is_syncing: info.is_syncing(network),
                ..ChainHead::default()
            })
        };
        let chain_head =
            self.pool.call(Route::probe(endpoint), request("getblockchaininfo", json!([])), check).await?.value;
        self.check_fork(endpoint, chain_head.head).await.map(|()| chain_head)
    }

    async fn header(&self, height: Height, route: Route) -> Result<Lookup<model::Header>, Fault> {
        let hash = hash_at(&self.pool, height, route).await?;
        Ok(Lookup::Found(self.header_of(&hash, route).await?.summary(height, &hash)))
    }

    /// A block's time need only be above the median of the eleven before it, and may be two hours ahead.
    fn time_disorder(&self) -> u64 {
        (7200 / self.params.block_time.as_secs().max(60)).max(11)
    }

    async fn block(&self, height: Height, route: Route) -> Result<Lookup<Fetched>, Fault> {
        let hash = hash_at(&self.pool, height, route).await?;
        let (network, checks) = (self.network, self.checks.clone());
        // Every node of the family takes `false` for raw bytes; not all take 0.
        let request = request("getblock", json!([hash, false]));
        let check = move |reply: &Reply| Block::verified(jsonrpc::result(reply)?, height, &hash, network, &checks);
        let answer = self.pool.call(route, request, check).await?;
        self.check_step(&answer, route).await?;
        let header = answer.value.summary.clone();
        Ok(Lookup::Found(Fetched { header, body: Box::new(answer.value), source: answer.endpoint }))
    }

    fn balances(&self) -> Option<Balances<'_>> {
        Some(Balances::Unspent(self))
    }

    async fn whereabouts(&self, tx_hash: &str, route: Route) -> Result<Whereabouts, Fault> {
        self.find(tx_hash, route).await
    }

    fn mempool(&self) -> Option<Box<dyn Mempool>> {
        Some(Box::new(Follower::new(self.pool.clone(), self.network)))
    }

    fn seeder(&self) -> Option<&dyn Seeder> {
        Some(self)
    }
}
