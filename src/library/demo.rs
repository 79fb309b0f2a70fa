//! The built-in chain, for a first try and for a program's own tests.

use std::fmt::{self, Debug, Formatter};
use std::sync::Arc;

use super::{Entry, Error};
use crate::demo::{self, Endpoints, Node, Server, Shape};
use crate::model::Role;
use crate::runtime::Runtime;

const FINALITY: u64 = 12;

/// A small EVM chain with true signatures and roots, served on loopback until this is dropped. It is the same every time.
pub struct DemoChain {
    pub(crate) node: Arc<Node>,
    pub(crate) server: Server<Endpoints>,
}

impl DemoChain {
    /// The blocks from 1 to `blocks` are final. It needs no network.
    pub async fn start(blocks: u32) -> Result<Self, Error> {
        let blocks = u64::from(blocks) + FINALITY;
        let shape = Shape { blocks, txs: 6, finality: FINALITY, watched_share: 0.06, seed: 1 };
        let node = Runtime::real().blocking(move || Node::new(shape)).await;
        let server = demo::serve(node.clone(), 0).await.map_err(|error| Error::new(error.into()))?;
        Ok(Self { node, server })
    }

    /// That of its node, for the key `rpc`.
    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// An exchange's customers, who are paid on this chain, and its hot wallets.
    pub fn addresses(&self) -> Vec<Entry> {
        let entry = |(address, label): (String, String)| match label.starts_with("hot wallet") {
            true => Entry::new(address).label(label).role(Role::Payout),
            false => Entry::new(address).label(label),
        };
        demo::watched().into_iter().map(entry).collect()
    }
}

impl Debug for DemoChain {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.debug_struct("DemoChain").field("url", &self.url()).finish_non_exhaustive()
    }
}
