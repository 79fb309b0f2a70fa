//! What the simulation needs to use the node without a socket, and to check a store against it.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::provider::Provider;
use crate::demo::Node;
use crate::pool::{Fault, Reply, Request, Transport};

#[async_trait]
impl Transport for Provider {
    async fn send(&self, request: &Request) -> Result<Reply, Fault> {
        self.respond(&request.body).await
    }
}

impl Node {
    /// The hash of every block, by its height.
    pub fn hashes(&self) -> Vec<String> {
        self.chain.lock().blocks.iter().map(|block| block.hash.to_string()).collect()
    }

    /// Who signed each transaction, by its hash.
    pub fn signers(&self) -> BTreeMap<String, String> {
        let chain = self.chain.lock();
        let transactions = chain.blocks.iter().flat_map(|block| &block.transactions);
        transactions.map(|tx| (tx.hash.to_string(), format!("{:#x}", tx.from))).collect()
    }
}
