//! An account's balance, proved against a block's state root.

use alloy_primitives::{Address, B256, Bytes, U256, keccak256};
use alloy_rlp::Decodable;
use alloy_trie::Nibbles;
use alloy_trie::nodes::TrieNode;
use alloy_trie::proof::verify_proof;
use serde::Deserialize;

use super::hex::Hex;
use super::rlp::Rlp;
use crate::chain::list::List;
use crate::chain::malformed;
use crate::pool::{Fault, FaultKind};

/// The nibbles of a hashed address.
const LONGEST_PATH: usize = 64;

/// The reply of `eth_getProof`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct AccountProof<'a> {
    nonce: Hex<'a>,
    balance: Hex<'a>,
    storage_hash: Hex<'a>,
    code_hash: Hex<'a>,
    account_proof: List<Hex<'a>>,
}

/// The library would panic on nodes that make a longer one. No account is small enough to lie inside its parent.
fn fits_a_path(nodes: &[Bytes]) -> bool {
    let nibbles = |node: &Bytes| match TrieNode::decode(&mut &node[..]).ok()? {
        TrieNode::EmptyRoot => Some(0),
        TrieNode::Branch(branch) => branch.stack.iter().all(|child| child.is_hash()).then_some(1),
        TrieNode::Extension(extension) => extension.child.is_hash().then_some(extension.key.len()),
        TrieNode::Leaf(leaf) => Some(leaf.key.len()),
    };
    nodes.iter().map(nibbles).sum::<Option<usize>>().is_some_and(|length| length <= LONGEST_PATH)
}

impl AccountProof<'_> {
    /// The proof must lead from the root to this very account, or show that there is none.
    pub fn balance(&self, address: Address, state_root: B256) -> Result<U256, Fault> {
        let node = |hex: &Hex| const_hex::decode(hex.digits()?).map(Bytes::from).map_err(malformed);
        let nodes = self.account_proof.iter().map(node).collect::<Result<Vec<_>, _>>()?;
        let path = Nibbles::unpack(keccak256(address));
        let leads_to = |leaf| fits_a_path(&nodes) && verify_proof(state_root, path, leaf, &nodes).is_ok();

        let mut leaf = Rlp::default();
        leaf.list(|rlp| rlp.numbers([self.nonce, self.balance])?.data(self.storage_hash)?.data(self.code_hash))?;
        let balance = self.balance.amount()?;
        if leads_to(Some(leaf.bytes)) || (balance.is_zero() && leads_to(None)) {
            return Ok(balance);
        }
        Err(FaultKind::False.because(format!("its proof of {address:#x} does not hold against the block's state root")))
    }
}
