//! A raw block, parsed in place and proved against its hash.

use std::ops::Range;

use sha2::{Digest, Sha256};

use super::network::Flavour;
use crate::chain::reader::Reader;
use crate::chain::{Check, Checks, malformed};
use crate::model::{self, CoinId, Height};
use crate::pool::Fault;

pub type Hash = [u8; 32];

const HEADER_BYTES: usize = 80;
const AUXPOW_BIT: u32 = 0x100;
const WITNESS_FLAG: u8 = 1;
const MWEB_FLAG: u8 = 8;
/// Eight times what any of these chains allows.
pub const MAX_BLOCK_BYTES: usize = 32 << 20;

fn double_sha256(parts: &[&[u8]]) -> Hash {
    Sha256::digest(parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize()).into()
}

/// Hashes are shown with their bytes reversed.
pub fn show(hash: &[u8]) -> String {
    const_hex::encode(hash.iter().rev().copied().collect::<Vec<_>>())
}

pub struct Header {
    pub hash: Hash,
    pub version: u32,
    pub parent: Hash,
    pub merkle_root: Hash,
    pub time: u32,
    pub bits: u32,
    pub nonce: u32,
}

impl Header {
    pub fn read(reader: &mut Reader) -> Result<Self, Fault> {
        let bytes = reader.take(HEADER_BYTES)?;
        let mut fields = Reader::new(bytes);
        Ok(Self {
            hash: double_sha256(&[bytes]),
            version: fields.u32()?,
            parent: fields.array()?,
            merkle_root: fields.array()?,
            time: fields.u32()?,
            bits: fields.u32()?,
            nonce: fields.u32()?,
        })
    }

    /// `hash` is what the node calls the block.
    pub fn checked(&self, height: Height, hash: &str, checks: &Checks) -> Result<model::Header, Fault> {
        if checks.include(Check::Header) && show(&self.hash) != hash {
            return Err(Check::Header.failed("the header's bytes do not give the block's hash"));
        }
        Ok(model::Header { height, hash: hash.to_owned(), parent: show(&self.parent), timestamp: self.time.into() })
    }
}

pub struct Transaction {
    pub id: Hash,
    pub version: u32,
    pub lock_time: u32,
    pub size: usize,
    pub inputs: Range<usize>,
    pub outputs: Range<usize>,
    /// It moves coins into and out of MWEB.
    pub is_hogex: bool,
}

pub struct Input {
    pub spends: CoinId,
    pub script: Range<usize>,
    pub sequence: u32,
}

pub struct Output {
    pub value: u64,
    pub script: Range<usize>,
}

#[derive(Default)]
pub struct Transactions {
    pub list: Vec<Transaction>,
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
}

/// Passes over bytes that follow their length, and returns where they lie.
fn counted(reader: &mut Reader) -> Result<Range<usize>, Fault> {
    let length = reader.compact_size()?;
    reader.take(length)?;
    Ok(reader.position - length..reader.position)
}

impl Transactions {
    fn read_one(&mut self, reader: &mut Reader, raw: &[u8], flavour: Flavour) -> Result<(), Fault> {
        let (start, version) = (reader.position, reader.u32()?);
        let flags = if reader.rest().first() == Some(&0) { reader.array::<2>()?[1] } else { 0 };
        if flags & !(WITNESS_FLAG | if flavour == Flavour::Litecoin { MWEB_FLAG } else { 0 }) != 0 {
            return Err(malformed(format!("a transaction has the unknown flags {flags:#x}")));
        }
        let (body_start, first_input, first_output) = (reader.position, self.inputs.len(), self.outputs.len());
        for _ in 0..reader.compact_size()? {
            self.inputs.push(Input { spends: reader.array()?, script: counted(reader)?, sequence: reader.u32()? });
        }
        for _ in 0..reader.compact_size()? {
            self.outputs.push(Output { value: reader.u64()?, script: counted(reader)? });
        }
        let (body, inputs) = (&raw[body_start..reader.position], first_input..self.inputs.len());
        if inputs.is_empty() {
            return Err(malformed("a transaction has no input"));
        }
        for _ in inputs.clone().filter(|_| flags & WITNESS_FLAG != 0) {
            (0..reader.compact_size()?).try_for_each(|_| counted(reader).map(drop))?;
        }
        if flags & MWEB_FLAG != 0 && reader.u8()? != 0 {
            return Err(malformed("a transaction in a block carries MWEB data of its own"));
        }
        let (lock_time, outputs) = (reader.u32()?, first_output..self.outputs.len());
        // The flag is not hashed and may be left out, so the HogEx is known by its first output.
        let first_script = self.outputs.get(first_output).map_or(&[][..], |output| &raw[output.script.clone()]);
        let is_hogex =
            flavour == Flavour::Litecoin && matches!(first_script, [0x58, 32, ..]) && first_script.len() == 34;
        let id = double_sha256(&[&version.to_le_bytes(), body, &lock_time.to_le_bytes()]);
        self.list.push(Transaction {
            id,
            version,
            lock_time,
            size: reader.position - start,
            inputs,
            outputs,
            is_hogex,
        });
        Ok(())
    }

    fn check(&self, header: &Header) -> Result<(), Fault> {
        let mut level: Vec<_> = self.list.iter().map(|tx| tx.id).collect();
        // A list with its tail repeated has the same root, and would credit twice.
        if level.iter().collect::<foldhash::HashSet<_>>().len() < level.len() {
            return Err(Check::Transactions.failed("the block holds one transaction twice"));
        }
        while level.len() > 1 {
            level = level.chunks(2).map(|pair| double_sha256(&[&pair[0], &pair[pair.len() - 1]])).collect();
        }
        if level != [header.merkle_root] {
            return Err(Check::Transactions.failed("the transactions do not give the header's merkle root"));
        }
        // This rules out inner nodes of the tree that are passed off as transactions of 64 bytes.
        if self.list[0].inputs.len() != 1 || self.inputs[0].spends[..32] != [0; 32] {
            return Err(Check::Transactions.failed("the first transaction is no coinbase"));
        }
        Ok(())
    }
}

/// The proof of work on another chain's block, whose coinbase pays nobody here.
fn skip_auxpow(reader: &mut Reader, raw: &[u8]) -> Result<(), Fault> {
    Transactions::default().read_one(reader, raw, Flavour::Bitcoin)?;
    reader.take(32)?;
    for _branch in 0..2 {
        let hashes = reader.compact_size()?;
        reader.take(hashes.saturating_mul(32).saturating_add(4))?;
    }
    reader.take(HEADER_BYTES).map(drop)
}

pub fn verified(raw: &[u8], flavour: Flavour, checks: &Checks) -> Result<(Header, Transactions), Fault> {
    let mut reader = Reader::new(raw);
    let (header, mut transactions) = (Header::read(&mut reader)?, Transactions::default());
    if flavour == Flavour::Dogecoin && header.version & AUXPOW_BIT != 0 {
        skip_auxpow(&mut reader, raw)?;
    }
    for _ in 0..reader.compact_size()? {
        transactions.read_one(&mut reader, raw, flavour)?;
    }
    let count = transactions.list.len();
    transactions.list.iter_mut().zip(1..).for_each(|(tx, number)| tx.is_hogex &= number == count && number > 1);
    if !reader.rest().is_empty() && !transactions.list.last().is_some_and(|tx| tx.is_hogex) {
        return Err(malformed("bytes follow the last transaction"));
    }
    if checks.include(Check::Transactions) {
        transactions.check(&header)?;
    }
    Ok((header, transactions))
}
