//! A block's id and its transaction root, recomputed.

use bitcoin::base58;
use sha2::{Digest, Sha256};

use super::check;
use super::name::Name;
use super::wire;
use crate::chain::{Checks, malformed};
use crate::model;
use crate::pool::Fault;

/// A SHA-256 digest, in the order in which it is shown.
pub type Hash = [u8; 32];

/// Slots are half-seconds since 2000.
const EPOCH_MILLIS: i64 = 946_684_800_000;
const SAVANNA_SCHEDULE: u32 = 1 << 31;

/// Anything but 32 bytes of hex is a malformed reply.
pub fn hash(text: &str) -> Result<Hash, Fault> {
    const_hex::decode_to_array(text).map_err(malformed)
}

/// Anything but hex is a malformed reply.
pub fn bytes(text: &str) -> Result<Vec<u8>, Fault> {
    const_hex::decode(text).map_err(malformed)
}

/// The kinds of keys and signatures, in the order of their codes.
#[derive(Clone, Copy, strum::EnumString)]
#[strum(serialize_all = "UPPERCASE")]
enum Curve {
    K1,
    R1,
    /// WebAuthn.
    Wa,
}

/// Hashes values in Antelope's binary encoding.
#[derive(Default)]
pub struct Packer(Sha256);

impl Packer {
    /// With no length before the bytes.
    pub fn raw(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.update(bytes);
        self
    }

    /// Always in its shortest form.
    pub fn varuint(&mut self, mut number: usize) -> &mut Self {
        while number >= 0x80 {
            self.raw([number as u8 | 0x80]);
            number >>= 7;
        }
        self.raw([number as u8])
    }

    /// The length, and then the bytes.
    pub fn counted(&mut self, bytes: &[u8]) -> &mut Self {
        self.varuint(bytes.len()).raw(bytes)
    }

    /// A key or a signature: a byte for its curve, and its base58 without the checksum.
    pub fn key(&mut self, text: &str) -> Result<&mut Self, Fault> {
        let (curve, digits) = match text.split('_').collect::<Vec<_>>()[..] {
            [_, curve, digits] => (curve.parse().ok(), Some(digits)),
            _ => (Some(Curve::K1), text.get(3..)),
        };
        // Decoding takes time by the square of the length.
        let decoded = digits.filter(|digits| digits.len() <= 1 << 15).and_then(|digits| base58::decode(digits).ok());
        match curve.zip(decoded.as_ref().and_then(|decoded| decoded.split_last_chunk::<4>())) {
            Some((curve, (body, _checksum))) => Ok(self.raw([curve as u8]).raw(body)),
            None => Err(malformed("a key or a signature")),
        }
    }

    /// The digest of all that was written. The packer then starts afresh.
    pub fn finish(&mut self) -> Hash {
        self.0.finalize_reset().into()
    }
}

/// What is kept of a block's header. `millis` counts from 1970.
pub struct Header {
    pub summary: model::Header,
    pub millis: i64,
    pub producer: Name,
    pub schedule_version: u32,
    pub transaction_root: Hash,
}

/// The extensions as bytes. `get_block` gives them only decoded, and the rare ones cannot be encoded again here.
fn extensions(block: &wire::Block) -> Result<Vec<(u16, Vec<u8>)>, Fault> {
    if let Some(given) = block.header_extensions.as_ref().filter(|given| !given.is_empty()) {
        return given.iter().map(|extension| Ok((extension.r#type, bytes(extension.data)?))).collect();
    }
    let finality = block.finality_extension.as_ref();
    let policy = finality.and_then(|finality| finality.new_finalizer_policy_diff.or(finality.new_proposer_policy_diff));
    if block.new_producer_schedule.or(policy).is_some() {
        return Err(check::HEADER.impossible("a block that changes the producers needs a node with get_raw_block"));
    }
    let mut found = Vec::new();
    if let Some(features) = &block.new_protocol_features {
        let digests = features.iter().map(|feature| hash(feature.feature_digest)).collect::<Result<Vec<_>, _>>()?;
        found.push((0, [&[digests.len() as u8][..], digests.as_flattened()].concat()));
    }
    if let Some(wire::Finality { qc_claim: claim, .. }) = finality {
        found.push((2, [&claim.block_num.to_le_bytes()[..], &[claim.is_strong_qc.into(), 0, 0]].concat()));
    }
    Ok(found)
}

/// The half-second in which the block was made.
fn slot(block: &wire::Block) -> Result<u32, Fault> {
    let time: jiff::civil::DateTime = block.timestamp.trim_end_matches('Z').parse().map_err(malformed)?;
    let millis = jiff::tz::Offset::UTC.to_timestamp(time).map_err(malformed)?.as_millisecond();
    u32::try_from((millis - EPOCH_MILLIS) / 500).map_err(malformed)
}

/// The hash of the packed header, with the height in place of its first four bytes.
fn computed_id(block: &wire::Block, slot: u32, height: u32) -> Result<Hash, Fault> {
    let mut packer = Packer::default();
    packer.raw(slot.to_le_bytes()).raw(block.producer.0.to_le_bytes()).raw(block.confirmed.to_le_bytes());
    packer.raw(hash(block.previous)?).raw(hash(block.transaction_mroot)?).raw(hash(block.action_mroot)?);
    packer.raw(block.schedule_version.to_le_bytes()).raw([u8::from(block.new_producers.is_some())]);
    if let Some(schedule) = &block.new_producers {
        packer.raw(schedule.version.to_le_bytes()).varuint(schedule.producers.len());
        for producer in schedule.producers.iter() {
            packer.raw(producer.producer_name.0.to_le_bytes()).key(producer.block_signing_key)?;
        }
    }
    let extensions = extensions(block)?;
    packer.varuint(extensions.len());
    for (kind, data) in extensions {
        packer.raw(kind.to_le_bytes()).counted(&data);
    }
    let mut id = packer.finish();
    id[..4].copy_from_slice(&height.to_be_bytes());
    Ok(id)
}

impl Header {
    /// An id that the reply names must follow from the fields, unless that check is off. A raw block's is computed.
    pub fn verified(block: &wire::Block, checks: &Checks) -> Result<Self, Fault> {
        let slot = slot(block)?;
        let previous = hash(block.previous)?;
        let transaction_root = hash(block.transaction_mroot)?;
        let [a, b, c, d, ..] = previous;
        let height = u32::from_be_bytes([a, b, c, d]).wrapping_add(1);
        let id = match block.id {
            Some(named) => hash(named)?,
            None => computed_id(block, slot, height)?,
        };
        if block.id.is_some() && checks.include(check::HEADER) && computed_id(block, slot, height)? != id {
            return Err(check::HEADER.failed("the header's fields do not give the block's id"));
        }
        let millis = EPOCH_MILLIS + 500 * i64::from(slot);
        Ok(Self {
            summary: model::Header::dense(height.into(), block_hash(id), block_hash(previous), millis / 1000),
            millis,
            producer: block.producer,
            schedule_version: block.schedule_version,
            transaction_root,
        })
    }

    /// Proves that these digests, in this order, are those of the block's receipts.
    pub fn check_receipts(&self, digests: Vec<Hash>) -> Result<(), Fault> {
        // The legacy tree has the same root if its tail is repeated.
        if digests.iter().collect::<foldhash::HashSet<_>>().len() < digests.len() {
            return Err(check::TRANSACTIONS.failed("the block holds one receipt twice"));
        }
        if merkle_root(digests, self.schedule_version == SAVANNA_SCHEDULE) != self.transaction_root {
            return Err(check::TRANSACTIONS.failed("the receipts do not give the header's transaction_mroot"));
        }
        Ok(())
    }
}

/// Zero for no leaves. An odd node moves up as it is under Savanna, and was paired with itself before.
pub fn merkle_root(mut level: Vec<Hash>, is_savanna: bool) -> Hash {
    let parent = |pair: &[Hash]| {
        let (mut left, mut right) = (pair[0], pair[pair.len() - 1]);
        if !is_savanna {
            (left[0], right[0]) = (left[0] & 0x7f, right[0] | 0x80);
        }
        if is_savanna && pair.len() == 1 { left } else { Packer::default().raw(left).raw(right).finish() }
    };
    while level.len() > 1 {
        level = level.chunks(2).map(parent).collect();
    }
    level.first().copied().unwrap_or_default()
}

/// A block's id in lower case, without `0x`.
pub fn block_hash(id: [u8; 32]) -> model::BlockHash {
    model::BlockHash::new(const_hex::encode(id))
}
