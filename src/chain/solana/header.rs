//! A block's place in the chain. Its hash is that of entries which no reply holds, so it cannot be worked out.

use super::key::Key;
use super::wire::required;
use crate::chain::json::Json;
use crate::model::{self, BlockHash, Height};
use crate::pool::{Fault, FaultKind};

#[derive(Clone, Copy)]
pub struct Header {
    /// The one that was asked for. Only the block above can confirm it.
    pub slot: Height,
    pub hash: Key,
    pub parent: Key,
    /// `None` in slot 0.
    pub parent_slot: Option<Height>,
    /// The number of blocks below it, empty slots not counted.
    pub block_height: Option<u64>,
    pub time: Option<i64>,
}

/// A header's fields, as far as a reply has come.
#[derive(Default)]
pub struct HeaderFields {
    hash: Option<Key>,
    parent: Option<Key>,
    parent_slot: Option<Height>,
    block_height: Option<u64>,
    time: Option<i64>,
}

impl HeaderFields {
    /// Takes the value of any of a block's fields.
    pub fn read(&mut self, json: &mut Json, name: &[u8]) -> Result<(), Fault> {
        match name {
            b"blockhash" => self.hash = Some(Key::from_reply(json.word()?)?),
            b"previousBlockhash" => self.parent = Some(Key::from_reply(json.word()?)?),
            b"parentSlot" => self.parent_slot = Some(json.unsigned()?),
            b"blockHeight" => self.block_height = json.parse()?,
            b"blockTime" => self.time = json.parse()?,
            _ => json.skip()?,
        }
        Ok(())
    }

    /// It fails if they cannot be those of a block in this slot.
    pub fn of_slot(self, slot: Height) -> Result<Header, Fault> {
        let (hash, parent) = (required("blockhash", self.hash)?, required("previousBlockhash", self.parent)?);
        let parent_slot = match required("parentSlot", self.parent_slot)? {
            0 if slot == 0 => None,
            above if above >= slot => {
                return Err(FaultKind::False.because(format_args!("sent a child of slot {above} for slot {slot}")));
            }
            _ if parent == Key([0; 32]) => {
                return Err(FaultKind::Unprovable.because(
                    "the block does not give its parent's hash, so it cannot be linked; use a node that has more",
                ));
            }
            below => Some(below),
        };
        Ok(Header { slot, hash, parent, parent_slot, block_height: self.block_height, time: self.time })
    }
}

impl Header {
    /// From the result of `getBlock` for this slot.
    pub fn read(json: &mut Json, slot: Height) -> Result<Self, Fault> {
        let mut fields = HeaderFields::default();
        json.object(|json, name| fields.read(json, name))?;
        fields.of_slot(slot)
    }

    /// Its parent's slot, if it says that there are empty ones between them.
    pub fn parent_across_gap(&self) -> Option<Height> {
        self.parent_slot.filter(|parent| parent + 1 < self.slot)
    }

    /// Whether the two heights show a block between it and the one that it names as its parent.
    pub fn hides_blocks_above(&self, parent: &Self) -> bool {
        let heights = parent.block_height.zip(self.block_height);
        parent.hash == self.parent && heights.is_some_and(|(below, own)| below.checked_add(1) != Some(own))
    }

    /// As the engine holds it.
    pub fn summary(&self) -> model::Header {
        model::Header {
            height: self.slot,
            hash: BlockHash::new(self.hash.to_string()),
            parent: BlockHash::new(self.parent.to_string()),
            parent_height: self.parent_slot,
            timestamp: self.time.unwrap_or(0),
        }
    }
}
