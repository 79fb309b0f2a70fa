//! Blocks, and the mining and reorgs that make a chain of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use alloy_primitives::{Address, B64, B256, Bloom, Bytes, U256, keccak256};
use alloy_trie::root::ordered_trie_root_with_encoder;
use fastrand::Rng;

use super::traffic::{FEE, GAS_USED, Payment, Transaction, list, recipient};

pub const GAS_LIMIT: u64 = 60_000_000;
const FIRST_TIMESTAMP: u64 = 1_767_225_600;

/// All that decides which blocks a chain has.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The height of the head.
    pub blocks: u64,
    /// Transactions in each block; 200 make it the size of a mainnet block.
    pub txs: usize,
    /// How far the finalized block lies below the head.
    pub finality: u64,
    /// The share of recipients that are watched.
    pub watched_share: f64,
    pub seed: u64,
}

/// Its hash and roots are true, until an endpoint lies about a copy.
#[derive(Clone, Default)]
pub struct Block {
    pub number: u64,
    pub hash: B256,
    pub parent: B256,
    /// Random, so that two blocks at one height always differ.
    pub state_root: B256,
    pub transactions_root: B256,
    pub receipts_root: B256,
    pub withdrawals_root: B256,
    pub bloom: Bloom,
    pub transactions: Vec<Transaction>,
    /// One beacon withdrawal, in gwei. Its index is the block's number.
    pub withdrawal: (Address, u64),
}

fn root(encodings: impl Iterator<Item = Vec<u8>>) -> B256 {
    ordered_trie_root_with_encoder(&encodings.collect::<Vec<_>>(), |bytes, out| out.extend_from_slice(bytes))
}

impl Block {
    /// Blocks are one second apart.
    pub fn timestamp(&self) -> u64 {
        FIRST_TIMESTAMP + self.number
    }

    /// Every transaction uses the same gas.
    pub fn gas_used(&self) -> u64 {
        GAS_USED * self.transactions.len() as u64
    }

    /// With the roots and the hash that its content gives.
    pub fn sealed(mut self) -> Self {
        let receipt = |(tx, count): (&Transaction, u64)| {
            [vec![2], list(&[&tx.succeeded, &(GAS_USED * count), &tx.bloom, &tx.logs])].concat()
        };
        self.transactions_root = root(self.transactions.iter().map(|tx| tx.encode(true)));
        self.receipts_root = root(self.transactions.iter().zip(1..).map(receipt));
        self.withdrawals_root =
            root([list(&[&self.number, &1_u8, &self.withdrawal.0, &self.withdrawal.1])].into_iter());
        self.bloom = self.transactions.iter().fold(Bloom::ZERO, |all, tx| all | tx.bloom);
        #[rustfmt::skip]
        let header = list(&[
            &self.parent, &keccak256([0xc0]), &Address::ZERO, &self.state_root, &self.transactions_root,
            &self.receipts_root, &self.bloom, &0_u8, &self.number, &GAS_LIMIT, &self.gas_used(), &self.timestamp(),
            &Bytes::new(), &B256::ZERO, &B64::ZERO, &FEE, &self.withdrawals_root,
        ]);
        Self { hash: keccak256(header), ..self }
    }

    /// Those of its transactions in their order, and then the beacon withdrawal.
    pub fn payments(&self) -> impl Iterator<Item = Payment> {
        let stake = Payment {
            block_number: self.number,
            tx_hash: None,
            kind: "stake".to_owned(),
            asset: "native".to_owned(),
            from: None,
            to: Some(format!("{:#x}", self.withdrawal.0)),
            amount: (U256::from(self.withdrawal.1) * U256::from(1_000_000_000)).to_string(),
            failed: false,
        };
        self.transactions.iter().flat_map(|tx| tx.payments(self.number)).chain([stake])
    }
}

/// The blocks from 0 to the head, each at the index of its height.
pub struct Chain {
    pub blocks: Vec<Arc<Block>>,
    /// Orphans too, as a real node keeps them.
    pub by_hash: BTreeMap<B256, Arc<Block>>,
    pub shape: Shape,
    pub rng: Rng,
}

impl Chain {
    /// Mines up to the head that the shape names.
    pub fn new(shape: Shape) -> Self {
        let mut chain = Self { blocks: Vec::new(), by_hash: BTreeMap::new(), shape, rng: Rng::with_seed(shape.seed) };
        chain.mine(shape.blocks + 1);
        chain
    }

    /// The height of the last block.
    pub fn head(&self) -> u64 {
        self.blocks.len() as u64 - 1
    }

    /// Adds so many blocks of new transactions.
    pub fn mine(&mut self, count: u64) {
        (0..count).for_each(|_| self.add(Vec::new()));
    }

    fn add(&mut self, mut transactions: Vec<Transaction>) {
        let (number, Shape { txs, watched_share, .. }) = (self.blocks.len() as u64, self.shape);
        while number > 0 && transactions.len() < txs {
            transactions.push(Transaction::random(&mut self.rng, watched_share));
        }
        // As on the beacon chain, a withdrawal does not depend on the fork that it is in.
        let mut beacon = Rng::with_seed(number);
        let block = Block {
            number,
            parent: self.blocks.last().map_or(B256::ZERO, |parent| parent.hash),
            state_root: keccak256(self.rng.u64(..).to_be_bytes()),
            transactions,
            withdrawal: (recipient(&mut beacon, watched_share / 2.0), beacon.u64(10_000_000..20_000_000)),
            ..Block::default()
        };
        let block = Arc::new(block.sealed());
        self.by_hash.insert(block.hash, block.clone());
        self.blocks.push(block);
    }

    /// Replaces the last blocks with as many. Half of their transactions are mined again, in another order.
    pub fn reorg(&mut self, depth: u64) {
        let orphans = self.blocks.split_off(self.blocks.len() - depth.min(self.head()) as usize);
        let mut again: Vec<_> = orphans.iter().flat_map(|block| block.transactions.clone()).collect();
        self.rng.shuffle(&mut again);
        for _ in &orphans {
            let kept = again.split_off(again.len().saturating_sub(self.shape.txs.div_ceil(2)));
            self.add(kept);
        }
    }
}
