//! The balances of the demo chain, and proofs of them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use alloy_primitives::{Address, B256, Bytes, KECCAK256_EMPTY, U256, keccak256};
use alloy_rlp::EMPTY_STRING_CODE;
use alloy_trie::EMPTY_ROOT_HASH;
use serde_json::{Value, json};

use crate::demo::chain::{Block, Chain};
use crate::demo::traffic::{FEE, GAS_USED, account, list};

/// What every address starts with, of the coin and of each token.
const FIRST_BALANCE: U256 = U256::from_limbs([0, 0, 1, 0]);
const NATIVE: &str = "native";

/// The addresses whose balances the state root covers, where a chain has a true one.
pub fn accounts(count: u64) -> impl Iterator<Item = Address> {
    (0..count).map(account)
}

/// The chain's state after one block.
pub struct State {
    pub block: B256,
    /// Those that have changed, by address and asset as events spell them.
    balances: HashMap<(String, String), U256>,
    /// Each node by the nibbles that lead to it.
    tree: HashMap<Vec<u8>, Vec<u8>>,
}

fn nibbles(address: Address) -> Vec<u8> {
    keccak256(address).iter().flat_map(|byte| [byte >> 4, byte & 15]).collect()
}

/// A path in its hex-prefix form.
fn packed(path: &[u8], is_leaf: bool) -> Bytes {
    let flag = 2 * u8::from(is_leaf);
    let prefix = if path.len() % 2 == 1 { vec![flag + 1] } else { vec![flag, 0] };
    [&prefix, path].concat().chunks(2).map(|pair| pair[0] << 4 | pair[1]).collect()
}

impl State {
    /// `blocks` start with the first. Its tree holds so many `accounts`.
    pub fn after(blocks: &[Arc<Block>], proved: u64) -> Self {
        let block = blocks.last().map_or(B256::ZERO, |last| last.hash);
        let mut state = Self { block, balances: HashMap::new(), tree: HashMap::new() };
        for block in &blocks[1..] {
            for paid in block.payments().filter(|paid| !paid.failed) {
                let amount: U256 = paid.amount.parse().expect("an amount is a number");
                paid.from.into_iter().for_each(|from| *state.held(from, &paid.asset) -= amount);
                paid.to.into_iter().for_each(|to| *state.held(to, &paid.asset) += amount);
            }
            for tx in &block.transactions {
                *state.held(format!("{:#x}", tx.from), NATIVE) -= U256::from(FEE * GAS_USED);
            }
        }
        let leaf = |address| list(&[&0_u8, &state.balance(address, NATIVE), &EMPTY_ROOT_HASH, &KECCAK256_EMPTY]);
        let leaves: BTreeMap<_, _> = accounts(proved).map(|address| (nibbles(address), leaf(address))).collect();
        if !leaves.is_empty() {
            state.grow(&Vec::from_iter(leaves), 0);
        }
        state
    }

    fn held(&mut self, address: String, asset: &str) -> &mut U256 {
        self.balances.entry((address, asset.to_owned())).or_insert(FIRST_BALANCE)
    }

    /// Adds the node above these leaves, which are in order and share `depth` nibbles, and returns its hash.
    fn grow(&mut self, leaves: &[(Vec<u8>, Vec<u8>)], depth: usize) -> B256 {
        let (first, last) = (&leaves[0].0, &leaves[leaves.len() - 1].0);
        let shared = first.iter().zip(last).take_while(|(a, b)| a == b).count();
        let node = match leaves {
            [(path, value)] => list(&[&packed(&path[depth..], true), &Bytes::from(value.clone())]),
            _ if shared > depth => list(&[&packed(&first[depth..shared], false), &self.grow(leaves, shared)]),
            _ => {
                let mut children = vec![Bytes::new(); 17];
                for below in leaves.chunk_by(|a, b| a.0[depth] == b.0[depth]) {
                    children[usize::from(below[0].0[depth])] = self.grow(below, depth + 1).into();
                }
                alloy_rlp::encode(children)
            }
        };
        let hash = keccak256(&node);
        self.tree.insert(first[..depth].to_vec(), node);
        hash
    }

    fn root(&self) -> B256 {
        keccak256(self.tree.get(&Vec::new()).map_or(&[EMPTY_STRING_CODE][..], Vec::as_slice))
    }

    /// `asset` is `native` or a token's contract.
    pub fn balance(&self, address: Address, asset: &str) -> U256 {
        self.balances.get(&(format!("{address:#x}"), asset.to_owned())).copied().unwrap_or(FIRST_BALANCE)
    }

    /// As `eth_getProof` gives it. It holds only for one of the `accounts`.
    pub fn proof(&self, address: Address) -> Value {
        let path = nibbles(address);
        let nodes = (0..=path.len()).filter_map(|depth| self.tree.get(&path[..depth]));
        json!({
            "balance": format!("{:#x}", self.balance(address, NATIVE)), "nonce": "0x0",
            "storageHash": EMPTY_ROOT_HASH.to_string(), "codeHash": KECCAK256_EMPTY.to_string(),
            "accountProof": nodes.map(const_hex::encode_prefixed).collect::<Vec<_>>(), "storageProof": [],
        })
    }
}

/// Gives each block so far the true root of so many `accounts`, and with that a new hash.
pub fn prove(chain: &mut Chain, proved: u64) {
    for height in 1..chain.blocks.len() {
        let (state_root, parent) =
            (State::after(&chain.blocks[..=height], proved).root(), chain.blocks[height - 1].hash);
        let block = Arc::new(Block { state_root, parent, ..Block::clone(&chain.blocks[height]) }.sealed());
        chain.by_hash.insert(block.hash, block.clone());
        chain.blocks[height] = block;
    }
}
