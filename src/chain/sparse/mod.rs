//! A made-up family for the simulation, and the smallest example of one.
//!
//! Its heights are sparse, its hashes and addresses have case, and no hash covers its transfers.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use alloy_primitives::U256;
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::jsonrpc::{self, request};
use super::{
    Body, Chain, ChainParams, Check, Family, Fetched, Lookup, Movements, NoWallet, Options, Select, Unseen,
    confirmed_height,
};
use crate::dataset::{Batch, Dataset, TRANSFERS};
use crate::model::{Address, BlockHash, ChainHead, Denomination, Header, Height, Identity, Transfer};
use crate::pool::{Answer, EndpointId, Fault, Pool, Reply, Route};
use crate::watch::{Branch, Wallet};

pub struct Sparse;

fn address(text: &str) -> Address {
    Address { key: text.into(), text: text.to_owned() }
}

#[async_trait]
impl Family for Sparse {
    fn name(&self) -> &'static str {
        "sparse"
    }

    fn checks(&self) -> &'static [Check] {
        &[]
    }

    async fn identify(&self, pool: &Pool, endpoint: EndpointId) -> Result<Identity, Fault> {
        let id = jsonrpc::introduce(pool, endpoint, "sparse_id", json!([])).await?;
        Ok(Identity { family: self.name().to_owned(), id, genesis: None })
    }

    fn chain_name(&self, id: &str) -> String {
        id.to_owned()
    }

    fn coin(&self, _id: &str) -> Option<Denomination> {
        None
    }

    fn open(&self, _id: &str, pool: Arc<Pool>, options: Options) -> Result<Arc<dyn Chain>, String> {
        let params = ChainParams {
            block_time: Duration::from_millis(400),
            has_fixed_slots: false,
            least_poll: Duration::ZERO,
            stall_after: Duration::from_mins(5),
            typical_block_bytes: 7 << 20,
            confirmations: options.confirmations,
            has_unproved_transfers: true,
            unseen: Unseen { coin: "", token: "" },
            id_scheme: "",
            assets: options.assets,
            datasets: vec![&TRANSFERS],
            cautions: Vec::new(),
        };
        Ok(Arc::new(Client { pool, params }))
    }

    fn address(&self, _id: Option<&str>, text: &str) -> Result<Address, String> {
        self.resembles_address(text).then(|| address(text)).ok_or("an address starts with @".to_owned())
    }

    /// `raw(@shop)` stands for `@shop0`, `@shop1` and so on.
    fn wallet(&self, _id: Option<&str>, text: &str) -> Result<Wallet, NoWallet> {
        let name = text.strip_prefix("raw(@").and_then(|rest| rest.strip_suffix(')'));
        let name = name.ok_or(NoWallet::Foreign(String::new()))?.to_owned();
        let branch =
            Branch::new(text.as_bytes(), Some(String::new()), move |at| Some(address(&format!("@{name}{at}"))));
        Ok(Wallet { branches: vec![branch], caution: None })
    }

    fn resembles_address(&self, text: &str) -> bool {
        text.starts_with('@')
    }

    fn tx_hash(&self, text: &str) -> Result<String, String> {
        text.starts_with("Tx").then(|| text.to_owned()).ok_or("no signature".to_owned())
    }

    fn asset(&self, _contract: &str, _symbol: &str) -> Result<String, String> {
        Err("this chain has no tokens".to_owned())
    }

    fn read_anything(&self, data: &[u8]) {
        let _ = jsonrpc::optional_result::<Block>(&Reply::ok(data));
    }
}

struct Client {
    pool: Arc<Pool>,
    params: ChainParams,
}

#[derive(Deserialize)]
struct Heads {
    head: Height,
    head_hash: BlockHash,
    finalized: Height,
}

/// It does not say which height it is at.
#[derive(Deserialize)]
struct Block {
    hash: BlockHash,
    parent: BlockHash,
    parent_height: Option<Height>,
    payments: Vec<Payment>,
    /// The memory that it pretends to take.
    bytes: usize,
}

#[derive(Deserialize)]
struct Payment {
    tx_hash: String,
    from: String,
    to: String,
    amount: u64,
}

impl Block {
    fn header(&self, height: Height) -> Header {
        Header {
            height,
            hash: self.hash.clone(),
            parent: self.parent.clone(),
            parent_height: self.parent_height,
            timestamp: 0,
        }
    }
}

thread_local! {
    /// The bytes of the blocks that this thread has in memory, and the most that it ever had.
    static IN_MEMORY: Cell<usize> = const { Cell::new(0) };
    static PEAK: Cell<usize> = const { Cell::new(0) };
}

/// The most memory that this thread's blocks have taken at once.
pub fn peak_bytes() -> usize {
    PEAK.get()
}

/// A block that counts as in memory until it is dropped.
struct Counted(Block);

impl Counted {
    fn new(block: Block) -> Self {
        IN_MEMORY.set(IN_MEMORY.get() + block.bytes);
        PEAK.set(PEAK.get().max(IN_MEMORY.get()));
        Self(block)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        IN_MEMORY.set(IN_MEMORY.get() - self.0.bytes);
    }
}

impl Body for Counted {
    fn movements(&self, select: Select) -> Result<Movements, Fault> {
        let is_wanted = |paid: &&Payment| select.wants(paid.from.as_bytes()) || select.wants(paid.to.as_bytes());
        let transfer = |paid: &Payment| Transfer {
            from: Some(address(&paid.from)),
            to: Some(address(&paid.to)),
            verified: false,
            ..Transfer::native(Some(paid.tx_hash.clone()), "0".to_owned(), U256::from(paid.amount))
        };
        Ok(self.0.payments.iter().filter(is_wanted).map(transfer).collect::<Vec<_>>().into())
    }

    fn rows(&self, dataset: &'static Dataset) -> Batch {
        Batch::new(dataset, 0)
    }

    fn bytes(&self) -> usize {
        self.0.bytes
    }
}

impl Client {
    /// A node answers null both for an empty height and for a block that it has lost.
    async fn ask(&self, method: &'static str, height: Height, route: Route) -> Result<Answer<Option<Block>>, Fault> {
        self.pool.call(route, request(method, json!([height])), |reply| jsonrpc::optional_result(reply)).await
    }
}

#[async_trait]
impl Chain for Client {
    fn params(&self) -> &ChainParams {
        &self.params
    }

    async fn chain_head(&self, endpoint: EndpointId) -> Result<ChainHead, Fault> {
        let asking =
            self.pool.call(Route::probe(endpoint), request("sparse_heads", json!([])), |reply| jsonrpc::result(reply));
        let Heads { head, head_hash, finalized } = asking.await?.value;
        let finalized = self.params.confirmations.map_or(Some(finalized), |count| confirmed_height(head, count));
        Ok(ChainHead { head, head_hash: Some(head_hash), finalized, ..ChainHead::default() })
    }

    async fn header(&self, height: Height, route: Route) -> Result<Lookup<Header>, Fault> {
        let Answer { value, endpoint } = self.ask("sparse_header", height, route).await?;
        Ok(value.map_or(Lookup::Skipped(endpoint), |block| Lookup::Found(block.header(height))))
    }

    async fn block(&self, height: Height, route: Route) -> Result<Lookup<Fetched>, Fault> {
        let Answer { value, endpoint: source } = self.ask("sparse_block", height, route).await?;
        let fetched =
            |block: Block| Fetched { header: block.header(height), body: Box::new(Counted::new(block)), source };
        Ok(value.map_or(Lookup::Skipped(source), |block| Lookup::Found(fetched(block))))
    }
}
