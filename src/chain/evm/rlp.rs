//! Writes RLP straight from the hex of a reply, with no values in between.

use std::ops::Range;

use alloy_rlp::{Encodable, Header};

use super::hex::Hex;
use crate::pool::Fault;

/// A buffer that may hold many encodings, one after another. After a fault its content is of no use.
#[derive(Default)]
pub struct Rlp {
    pub bytes: Vec<u8>,
}

impl Rlp {
    /// The size is a guess, and no limit.
    pub fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes) }
    }

    /// Keeps leading zeros.
    pub fn string(&mut self, bytes: &[u8]) -> &mut Self {
        bytes.encode(&mut self.bytes);
        self
    }

    /// Writes bytes that need no encoding, and says where they lie.
    pub fn raw(&mut self, parts: &[&[u8]]) -> Range<usize> {
        let start = self.bytes.len();
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        start..self.bytes.len()
    }

    /// Drops leading zeros. An absent field is zero.
    pub fn number(&mut self, field: Hex) -> Result<&mut Self, Fault> {
        if let Some(small) = field.if_small() {
            small.encode(&mut self.bytes);
            return Ok(self);
        }
        let word = field.word()?;
        Ok(self.string(&word[word.iter().take_while(|byte| **byte == 0).count()..]))
    }

    /// One after another, with no list around them.
    pub fn numbers<const N: usize>(&mut self, fields: [Hex; N]) -> Result<&mut Self, Fault> {
        fields.into_iter().try_fold(self, Self::number)
    }

    /// Keeps leading zeros. An absent field is the empty string.
    pub fn data(&mut self, field: Hex) -> Result<&mut Self, Fault> {
        let digits = field.digits()?;
        if digits.len() == 2 {
            return Ok(self.string(&field.fixed::<1, alloy_primitives::FixedBytes<1>>()?.0));
        }
        Header { list: false, payload_length: digits.len() / 2 }.encode(&mut self.bytes);
        field.append_to(&mut self.bytes)?;
        Ok(self)
    }

    /// Wraps what `items` writes in a list.
    pub fn list(&mut self, items: impl FnOnce(&mut Self) -> Result<&mut Self, Fault>) -> Result<&mut Self, Fault> {
        let start = self.bytes.len();
        items(self)?;
        self.close_list(start);
        Ok(self)
    }

    /// A list of what `write` makes of each item.
    pub fn list_of<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        write: impl for<'w> FnMut(&'w mut Self, T) -> Result<&'w mut Self, Fault>,
    ) -> Result<&mut Self, Fault> {
        self.list(|rlp| items.into_iter().try_fold(rlp, write))
    }

    /// Makes a list of everything from `start` on.
    pub fn close_list(&mut self, start: usize) {
        let header = Header { list: true, payload_length: self.bytes.len() - start };
        let (end, width) = (self.bytes.len(), header.length());
        self.bytes.resize(end + width, 0);
        self.bytes.copy_within(start..end, start + width);
        header.encode(&mut &mut self.bytes[start..start + width]);
    }

    /// Writes a transaction or a receipt: a list, after its type unless that is 0.
    pub fn typed(
        &mut self,
        kind: u8,
        items: impl FnOnce(&mut Self) -> Result<&mut Self, Fault>,
    ) -> Result<Range<usize>, Fault> {
        let start = self.bytes.len();
        self.bytes.extend((kind != 0).then_some(kind));
        self.list(items)?;
        Ok(start..self.bytes.len())
    }
}
