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
    /// The height of the last final block.
    pub fn finalized(&self) -> u64 {
        let chain = self.chain.lock();
        chain.head().saturating_sub(chain.shape.finality)
    }

    /// The hashes of the blocks that are not final.
    pub fn tip(&self) -> BTreeMap<u64, String> {
        let chain = self.chain.lock();
        let open = chain.blocks.iter().rev().take(chain.shape.finality as usize);
        open.map(|block| (block.number, block.hash.to_string())).collect()
    }
}
