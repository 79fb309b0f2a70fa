//! A block whose id and transaction ids hold, and how it stands to its root.

use foldhash::HashSet;
use sha2::{Digest, Sha256};

use super::header::Header;
use super::network::Rules;
use super::transaction::{Decoder, Transaction};
use super::{Hash, check, wire};
use crate::chain::malformed;
use crate::pool::Fault;

/// Of the bytes under its transactions' ids. The protocol allows a whole block 2 MB.
const MAX_BYTES: usize = 32 << 20;

/// A block without what came of its transactions.
pub struct Block {
    pub header: Header,
    pub transactions: Vec<Transaction>,
    /// The root that its JSON gives, if that is not the header's. An honest node's may lack a field that was hashed, and
    /// from one reading that looks exactly like a transaction that was dropped or made up.
    pub stray_root: Option<Hash>,
}

impl Block {
    /// One with a stray root must not be used until a second reading has borne it out.
    pub fn verified(block: &wire::Block, rules: &Rules) -> Result<Self, Fault> {
        let header = Header::verified(block, &rules.checks)?;
        let height = header.height;
        if block.transactions.iter().map(|tx| tx.raw_data_hex.0.len() / 2).sum::<usize>() > MAX_BYTES {
            return Err(malformed(format!("the transactions of block {height} pass {} MB", MAX_BYTES >> 20)));
        }
        let mut decoder = Decoder::new(rules, height);
        let count = block.transactions.len();
        let (mut transactions, mut leaves) = (Vec::with_capacity(count), Vec::with_capacity(count));
        for (index, tx) in block.transactions.iter().enumerate() {
            let (decoded, leaf) = decoder.decode(tx).map_err(|fault| within(&header, index, fault))?;
            transactions.push(decoded);
            leaves.push(leaf);
        }

        let distinct: HashSet<_> = transactions.iter().map(|tx| &tx.id).collect();
        // Block 0 is written by hand, and pays nobody.
        if distinct.len() < transactions.len() && height > 0 {
            return Err(malformed(format!("block {height} has a transaction twice")));
        }
        let stray_root = if rules.checks.include(check::TRANSACTIONS) { stray_root(&header, leaves)? } else { None };
        Ok(Self { header, transactions, stray_root })
    }

    /// Whether a node is to be asked for them. Block 0 has none.
    pub fn has_infos(&self) -> bool {
        self.header.height > 0 && !self.transactions.is_empty()
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        let memo = |tx: &Transaction| tx.memo.bytes().unwrap_or_default().len();
        let of = |tx: &Transaction| size_of::<Transaction>() + tx.contract.input.len() + memo(tx);
        size_of::<Self>() + self.transactions.iter().map(of).sum::<usize>()
    }
}

/// Names the transaction that a fault was found in.
pub fn within(header: &Header, index: usize, fault: Fault) -> Fault {
    fault.kind.because(format_args!("transaction {index} of block {}: {fault}", header.height))
}

fn stray_root(header: &Header, leaves: Vec<Hash>) -> Result<Option<Hash>, Fault> {
    let should_be_empty = header.transactions_root.iter().all(|byte| *byte == 0);
    match merkle_root(leaves) {
        None if should_be_empty => Ok(None),
        Some(root) if !should_be_empty => Ok((root[..] != header.transactions_root).then_some(root)),
        // No hidden field can explain these.
        None | Some(_) => Err(check::TRANSACTIONS
            .failed(format_args!("the transactions of block {} do not give its txTrieRoot", header.height))),
    }
}

/// An odd last node moves up as it is.
fn merkle_root(mut level: Vec<Hash>) -> Option<Hash> {
    while level.len() > 1 {
        let parent = |pair: &[Hash]| if let [only] = pair { *only } else { Sha256::digest(pair.as_flattened()).into() };
        level = level.chunks(2).map(parent).collect();
    }
    level.pop()
}
