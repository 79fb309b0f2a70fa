//! The demo's chain.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Endpoint, FINALITY, Network, Truth};
use crate::chain::Options;
use crate::demo::{self, Faults, Node, Payment, Provider, Shape};
use crate::model::{BlockHash, Hashes, Height};

pub struct Accounts(Arc<Node>);

impl Accounts {
    pub fn new(blocks: u64, seed: u64) -> Self {
        Self(Node::new(Shape { blocks, txs: 2, finality: FINALITY, watched_share: 0.5, seed }))
    }
}

impl Endpoint for Provider {
    fn faults(&self) -> &Mutex<Faults> {
        &self.faults
    }
}

impl Network for Accounts {
    fn options(&self) -> Options {
        Options { traces: Some(true), ..Options::default() }
    }

    fn addresses(&self) -> Vec<String> {
        demo::watched().into_iter().map(|(address, _)| address).collect()
    }

    fn endpoint(self: Arc<Self>, faults: Faults, seed: u64) -> Arc<dyn Endpoint> {
        Provider::new(self.0.clone(), faults, seed)
    }

    fn mine(&self, blocks: u64) {
        self.0.mine(blocks);
    }

    fn reorg(&self, depth: u64) {
        self.0.reorg(depth);
    }

    fn poison(&self, heights: &[Height]) {
        self.0.poison(heights.iter().copied());
    }

    fn hashes(&self) -> Hashes {
        (0..).zip(self.0.hashes().into_iter().map(BlockHash::new)).collect()
    }

    fn head(&self) -> Height {
        self.0.head()
    }

    fn truth(&self) -> Vec<Truth> {
        let signers = self.0.signers();
        let truth = |payment: Payment| {
            let signer = payment.tx_hash.as_ref().map(|hash| signers[hash].clone());
            Truth { signer, ..payment.into() }
        };
        self.0.truth(1..=self.head(), false).into_iter().map(truth).collect()
    }
}
