//! A raw block, parsed in place and proved against its hash.

use std::ops::Range;

use sha2::{Digest, Sha256};

use super::auxpow::AuxPow;
use super::check;
use super::network::{Flavour, Network};
use super::work;
use crate::chain::reader::Reader;
use crate::chain::{Checks, malformed};
use crate::model::{self, BlockHash, Height};
use crate::pool::Fault;

/// In the order in which it is hashed, which [`show`] reverses.
pub type Hash = [u8; 32];
/// A transaction's id followed by an output's index.
pub type CoinId = [u8; 36];

const HEADER_BYTES: usize = 80;
const AUXPOW_BIT: u32 = 0x100;
const WITNESS_FLAG: u8 = 1;
pub const MWEB_FLAG: u8 = 8;
const COMMITMENT_MARK: [u8; 6] = [0x6a, 0x24, 0xaa, 0x21, 0xa9, 0xed];
/// Eight times what any of these chains allows.
pub const MAX_BLOCK_BYTES: usize = 32 << 20;

/// Of the parts one after another, without copying them together.
pub fn double_sha256(parts: &[&[u8]]) -> Hash {
    Sha256::digest(parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize()).into()
}

fn merkle_root(mut level: Vec<Hash>) -> Option<Hash> {
    while level.len() > 1 {
        level = level.chunks(2).map(|pair| double_sha256(&[&pair[0], &pair[pair.len() - 1]])).collect();
    }
    level.pop()
}

/// Hashes are shown with their bytes reversed.
pub fn show(hash: &[u8]) -> String {
    const_hex::encode(hash.iter().rev().copied().collect::<Vec<_>>())
}

/// The reverse of [`show`].
pub fn parse_shown(text: &str) -> Option<Hash> {
    let mut hash: Hash = const_hex::decode_to_array(text).ok()?;
    hash.reverse();
    Some(hash)
}

/// Where a transaction's bytes lie.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// Others follow it.
    InBlock,
    /// It may carry MWEB data of its own, which reaches up to its lock time.
    Alone,
}

/// The 80 bytes that open a block. `hash` is computed from them, and is not the node's word.
pub struct Header {
    pub bytes: [u8; HEADER_BYTES],
    pub hash: Hash,
    pub version: u32,
    pub parent: Hash,
    pub merkle_root: Hash,
    pub time: u32,
    pub bits: u32,
    pub nonce: u32,
}

impl Header {
    /// Checks nothing, and leaves an AuxPoW unread.
    pub fn read(reader: &mut Reader) -> Result<Self, Fault> {
        let bytes = reader.array()?;
        let mut fields = Reader::new(&bytes);
        Ok(Self {
            bytes,
            hash: double_sha256(&[&bytes]),
            version: fields.u32()?,
            parent: fields.array()?,
            merkle_root: fields.array()?,
            time: fields.u32()?,
            bits: fields.u32()?,
            nonce: fields.u32()?,
        })
    }

    /// `hash` is what the node calls the block.
    pub fn check_hash(&self, hash: &str, checks: &Checks) -> Result<(), Fault> {
        if checks.include(check::HEADER) && show(&self.hash) != hash {
            return Err(check::HEADER.failed("the header's bytes do not give the block's hash"));
        }
        Ok(())
    }

    /// No header holds its height, so that is the caller's word, as is `hash`.
    pub fn summary(&self, height: Height, hash: &str) -> model::Header {
        let (hash, parent) = (BlockHash::new(hash), BlockHash::new(show(&self.parent)));
        model::Header::dense(height, hash, parent, self.time.into())
    }
}

/// Its `inputs` and `outputs` are ranges in those of [`Transactions`]. Its `size` includes the witnesses.
pub struct Transaction {
    pub id: Hash,
    pub version: u32,
    pub lock_time: u32,
    pub size: usize,
    pub inputs: Range<usize>,
    pub outputs: Range<usize>,
    /// The bytes of its inputs and outputs.
    pub body: Range<usize>,
    /// Its inputs, outputs and witnesses, if it has witnesses.
    witnessed: Option<Range<usize>>,
    /// It moves coins into and out of MWEB.
    pub is_hogex: bool,
}

/// Its ranges point into the raw block.
pub struct Input {
    pub spends: CoinId,
    pub script: Range<usize>,
    pub sequence: u32,
    pub witness: Witness,
}

/// As much of an input's witness as tells whose coin it spends. Both fields are empty if it has none.
#[derive(Default)]
pub struct Witness {
    pub items: usize,
    pub last_item: Range<usize>,
}

impl Witness {
    fn read(reader: &mut Reader) -> Result<Self, Fault> {
        let mut witness = Self { items: reader.compact_size()?, last_item: 0..0 };
        for _ in 0..witness.items {
            witness.last_item = counted(reader)?;
        }
        Ok(witness)
    }
}

/// The value is in the coin's smallest unit, and the script a range of the raw block.
pub struct Output {
    pub value: u64,
    pub script: Range<usize>,
}

/// A block's transactions, with all their inputs and outputs in one list each, so that none allocates.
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

/// The flags after a transaction's version, which are 0 where it has none.
fn read_flags(reader: &mut Reader, flavour: Flavour) -> Result<u8, Fault> {
    let flags = if reader.rest().first() == Some(&0) { reader.array::<2>()?[1] } else { 0 };
    let known = if flavour == Flavour::Litecoin { WITNESS_FLAG | MWEB_FLAG } else { WITNESS_FLAG };
    if flags & !known != 0 {
        return Err(malformed(format!("a transaction has the unknown flags {flags:#x}")));
    }
    Ok(flags)
}

impl Transactions {
    /// Appends the next transaction, which has at least one input. `raw` is all that `reader` was made from.
    pub fn read_one(&mut self, reader: &mut Reader, raw: &[u8], flavour: Flavour, place: Place) -> Result<(), Fault> {
        let start = reader.position;
        let version = reader.u32()?;
        let flags = read_flags(reader, flavour)?;
        let body_start = reader.position;
        let inputs = self.read_inputs(reader)?;
        let outputs = self.read_outputs(reader)?;
        let body = body_start..reader.position;
        if inputs.is_empty() {
            return Err(malformed("a transaction has no input"));
        }
        let mut witnessed = None;
        if flags & WITNESS_FLAG != 0 {
            for input in &mut self.inputs[inputs.clone()] {
                input.witness = Witness::read(reader)?;
            }
            witnessed = Some(body_start..reader.position);
        }
        if flags & MWEB_FLAG != 0 && reader.u8()? != 0 {
            if place == Place::InBlock {
                return Err(malformed("a transaction in a block carries MWEB data of its own"));
            }
            reader.take(reader.rest().len().saturating_sub(size_of::<u32>()))?;
        }
        let lock_time = reader.u32()?;
        // The flag is not hashed and may be left out, so the HogEx is known by its first output.
        let first_script = self.outputs.get(outputs.start).map_or(&[][..], |output| &raw[output.script.clone()]);
        let is_hogex =
            flavour == Flavour::Litecoin && matches!(first_script, [0x58, 32, ..]) && first_script.len() == 34;
        let id = double_sha256(&[&version.to_le_bytes(), &raw[body.clone()], &lock_time.to_le_bytes()]);
        let size = reader.position - start;
        self.list.push(Transaction { id, version, lock_time, size, inputs, outputs, body, witnessed, is_hogex });
        Ok(())
    }

    /// Returns where they lie in `self.inputs`. Their witnesses come later.
    fn read_inputs(&mut self, reader: &mut Reader) -> Result<Range<usize>, Fault> {
        let first = self.inputs.len();
        for _ in 0..reader.compact_size()? {
            self.inputs.push(Input {
                spends: reader.array()?,
                script: counted(reader)?,
                sequence: reader.u32()?,
                witness: Witness::default(),
            });
        }
        Ok(first..self.inputs.len())
    }

    /// Returns where they lie in `self.outputs`.
    fn read_outputs(&mut self, reader: &mut Reader) -> Result<Range<usize>, Fault> {
        let first = self.outputs.len();
        for _ in 0..reader.compact_size()? {
            self.outputs.push(Output { value: reader.u64()?, script: counted(reader)? });
        }
        Ok(first..self.outputs.len())
    }

    fn check(&self, header: &Header) -> Result<(), Fault> {
        let level: Vec<_> = self.list.iter().map(|tx| tx.id).collect();
        // A list with its tail repeated has the same root, and would credit twice.
        if level.iter().collect::<foldhash::HashSet<_>>().len() < level.len() {
            return Err(check::TRANSACTIONS.failed("the block holds one transaction twice"));
        }
        if merkle_root(level) != Some(header.merkle_root) {
            return Err(check::TRANSACTIONS.failed("the transactions do not give the header's merkle root"));
        }
        // This rules out inner nodes of the tree that are passed off as transactions of 64 bytes.
        if self.list[0].inputs.len() != 1 || self.inputs[0].spends[..32] != [0; 32] {
            return Err(check::TRANSACTIONS.failed("the first transaction is no coinbase"));
        }
        Ok(())
    }

    /// The header covers the witnesses only through the coinbase's last output of a certain form.
    fn check_witnesses(&self, raw: &[u8], is_segwit_active: bool) -> Result<(), Fault> {
        let Some((coinbase, others)) = self.list.split_first() else { return Ok(()) };
        let mut scripts = self.outputs[coinbase.outputs.clone()].iter().rev().map(|output| &raw[output.script.clone()]);
        let commitment = scripts.find_map(|script| script.strip_prefix(&COMMITMENT_MARK)?.first_chunk::<32>());
        if self.list.iter().all(|tx| tx.witnessed.is_none()) && !(is_segwit_active && commitment.is_some()) {
            return Ok(());
        }
        // Litecoin leaves its MWEB flag out of these ids.
        let id = |tx: &Transaction| match tx.witnessed.clone() {
            Some(part) => {
                double_sha256(&[&tx.version.to_le_bytes(), &[0, WITNESS_FLAG], &raw[part], &tx.lock_time.to_le_bytes()])
            }
            None => tx.id,
        };
        let root = merkle_root([[0; 32]].into_iter().chain(others.iter().map(id)).collect());
        let Witness { items, last_item: nonce } = &self.inputs[0].witness;
        let has_nonce = *items == 1 && nonce.len() == 32;
        let found = root.filter(|_| has_nonce).map(|root| double_sha256(&[&root, &raw[nonce.clone()]]));
        if commitment.is_none() || found.as_ref() != commitment {
            return Err(
                check::WITNESSES.failed("the witnesses are missing, or are not those that the coinbase commits to")
            );
        }
        Ok(())
    }
}

/// Parses a whole block and makes every check that needs no other. `hash` is what the node calls it.
pub fn verified(
    raw: &[u8],
    height: Height,
    hash: &str,
    network: &Network,
    checks: &Checks,
) -> Result<(Header, Transactions), Fault> {
    let flavour = network.flavour;
    let mut reader = Reader::new(raw);
    let header = Header::read(&mut reader)?;
    header.check_hash(hash, checks)?;
    let has_auxpow = flavour == Flavour::Dogecoin && header.version & AUXPOW_BIT != 0;
    let auxpow = has_auxpow.then(|| AuxPow::read(&mut reader, raw)).transpose()?;
    let mut transactions = Transactions::default();
    for _ in 0..reader.compact_size()? {
        transactions.read_one(&mut reader, raw, flavour, Place::InBlock)?;
    }
    // Only the last transaction can be the HogEx, and the coinbase never is.
    let count = transactions.list.len();
    for (position, tx) in transactions.list.iter_mut().enumerate() {
        tx.is_hogex &= position > 0 && position + 1 == count;
    }
    if !reader.rest().is_empty() && !transactions.list.last().is_some_and(|tx| tx.is_hogex) {
        return Err(malformed("bytes follow the last transaction"));
    }
    if checks.include(check::TRANSACTIONS) {
        transactions.check(&header)?;
    }
    if checks.include(check::WITNESSES) {
        transactions.check_witnesses(raw, height >= network.segwit_from)?;
    }
    work::check(&header, auxpow.as_ref(), height, network, checks)?;
    Ok((header, transactions))
}
