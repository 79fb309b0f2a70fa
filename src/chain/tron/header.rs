//! A block's header, and the id that it gives.

use sha2::{Digest, Sha256};

use super::account::Account;
use super::protobuf::Writer;
use super::{Hash, check, wire};
use crate::chain::{Checks, checked_height};
use crate::model::{self, BlockHash, BlockId, Height};
use crate::pool::Fault;

/// Its producer's signature is not checked, since the key is in the producer's account and may be any.
pub struct Header {
    pub height: Height,
    pub id: Hash,
    pub parent: Vec<u8>,
    pub millis: i64,
    pub transactions_root: Vec<u8>,
    pub producer: Option<Account>,
    pub version: i32,
}

/// A block's id starts with its height, in place of so much of its hash.
pub fn height_in(id: &Hash) -> Height {
    Height::from_be_bytes(*id.first_chunk().expect("an id has 32 bytes"))
}

/// In lower case and without `0x`.
pub fn block_hash(id: &[u8]) -> BlockHash {
    BlockHash::new(const_hex::encode(id))
}

impl Header {
    /// It says nothing of the block's transactions.
    pub fn verified<T>(block: &wire::Block<T>, checks: &Checks) -> Result<Self, Fault> {
        let raw = &block.block_header.raw_data;
        let (height, id) = (checked_height(raw.number)?, block.id.hash()?);
        let (transactions_root, parent) = (raw.transactions_root.bytes()?, raw.parent.bytes()?);
        let producer = raw.witness_address.bytes()?;

        let mut encoded = Writer::default();
        encoded.number(1, raw.timestamp);
        encoded.bytes(2, &transactions_root);
        encoded.bytes(3, &parent);
        encoded.number(7, height as i64);
        encoded.number(8, raw.witness_id);
        encoded.bytes(9, &producer);
        encoded.number(10, raw.version.into());
        encoded.bytes(11, &raw.state_root.bytes()?);
        let gives_id = height_in(&id) == height && Sha256::digest(&encoded.0)[8..] == id[8..];
        if !gives_id && checks.include(check::HEADER) {
            return Err(check::HEADER.failed(format_args!("the header of block {height} does not give its id")));
        }
        let producer = Account::from_bytes(&producer);
        Ok(Self { height, id, parent, millis: raw.timestamp, transactions_root, producer, version: raw.version })
    }

    /// Its height and id, as the engine holds them.
    pub fn block_id(&self) -> BlockId {
        BlockId { height: self.height, hash: block_hash(&self.id) }
    }

    /// A slot that is missed takes no height, so every height has a block.
    pub fn summary(&self) -> model::Header {
        model::Header::dense(self.height, block_hash(&self.id), block_hash(&self.parent), self.millis / 1000)
    }
}
