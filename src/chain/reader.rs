//! Reads a binary encoding from front to back, without trusting any length in it.

use super::malformed;
use crate::pool::Fault;

/// A place in some bytes. A read past their end is a malformed reply, never a panic.
pub struct Reader<'a> {
    bytes: &'a [u8],
    pub position: usize,
}

impl<'a> Reader<'a> {
    /// Starts at the first byte.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    /// What has not been read.
    pub fn rest(&self) -> &'a [u8] {
        &self.bytes[self.position..]
    }

    /// The position stays if fewer bytes are left.
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Fault> {
        let taken = self.rest().get(..length).ok_or_else(|| malformed("the bytes end too early"))?;
        self.position += length;
        Ok(taken)
    }

    /// As [`Self::take`], but copied.
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        Ok(self.take(N)?.try_into().expect("N bytes were taken"))
    }

    /// Fails at the end of the bytes.
    pub fn u8(&mut self) -> Result<u8, Fault> {
        self.array().map(u8::from_le_bytes)
    }

    /// Little-endian.
    pub fn u32(&mut self) -> Result<u32, Fault> {
        self.array().map(u32::from_le_bytes)
    }

    /// Little-endian.
    pub fn u64(&mut self) -> Result<u64, Fault> {
        self.array().map(u64::from_le_bytes)
    }

    /// Bitcoin's CompactSize.
    pub fn compact_size(&mut self) -> Result<usize, Fault> {
        Ok(match self.u8()? {
            0xfd => u16::from_le_bytes(self.array()?).into(),
            0xfe => self.u32()? as usize,
            0xff => usize::try_from(self.u64()?).unwrap_or(usize::MAX),
            small => small.into(),
        })
    }

    /// LEB128. Like Antelope's nodes, this takes padded forms and drops what passes 32 bits.
    pub fn varuint(&mut self) -> Result<usize, Fault> {
        let mut number = 0_u32;
        for shift in (0..32).step_by(7) {
            let byte = self.u8()?;
            number |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        Ok(number as usize)
    }
}
