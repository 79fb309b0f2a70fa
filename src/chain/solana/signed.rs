//! A transaction's own bytes, in the legacy form and in versions 0 and 1.

use std::fmt::Display;

use ed25519_zebra::VerificationKey;

use super::check;
use super::key::{Key, Signature};
use crate::chain::malformed;
use crate::chain::reader::Reader;
use crate::pool::{Fault, FaultKind};

/// Nodes refuse a whole block that holds a newer one than they were asked for.
pub const NEWEST_VERSION: u8 = 1;
/// Four times what version 1 allows.
const MOST_BYTES: usize = 16 << 10;
/// An instruction names a key by one byte.
pub const MOST_KEYS: usize = 256;
/// Set in the byte that gives a version. No count of signatures has it.
const VERSIONED: u8 = 0x80;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub enum Version {
    #[strum(serialize = "legacy")]
    Legacy,
    #[strum(serialize = "0")]
    Zero,
    #[strum(serialize = "1")]
    One,
}

/// `program` and `accounts` are positions among the transaction's keys, which may be out of range.
pub struct Instruction<'a> {
    program: u8,
    pub accounts: &'a [u8],
    pub data: &'a [u8],
}

/// How many keys a transaction takes from lookup tables.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Lookups {
    pub writable: usize,
    pub readonly: usize,
}

/// It has at least one signature, and a key for each.
pub struct Signed<'a> {
    pub version: Version,
    signatures: &'a [[u8; 64]],
    /// What is signed.
    message: &'a [u8],
    keys: &'a [[u8; 32]],
    pub lookups: Lookups,
    instructions: Vec<Instruction<'a>>,
}

/// For a transaction that this release cannot read.
pub fn newer_version(detail: impl Display) -> Fault {
    FaultKind::Unprovable.because(format_args!(
        "a transaction has a newer version than {NEWEST_VERSION}, the newest that chaintap reads; upgrade chaintap \
         ({detail})"
    ))
}

fn unknown_version(prefix: u8) -> Fault {
    match prefix & !VERSIONED {
        known @ ..=NEWEST_VERSION => malformed(format_args!("a transaction of version {known} has another's form")),
        newer => newer_version(format_args!("it has version {newer}")),
    }
}

fn arrays<'a, const N: usize>(reader: &mut Reader<'a>, count: usize) -> Result<&'a [[u8; N]], Fault> {
    Ok(reader.take(count.saturating_mul(N))?.as_chunks().0)
}

fn counted_arrays<'a, const N: usize>(reader: &mut Reader<'a>) -> Result<&'a [[u8; N]], Fault> {
    let count = reader.varuint()?;
    arrays(reader, count)
}

fn counted_bytes<'a>(reader: &mut Reader<'a>) -> Result<&'a [u8], Fault> {
    Ok(counted_arrays::<1>(reader)?.as_flattened())
}

impl<'a> Signed<'a> {
    /// It checks the form, and no signature.
    pub fn read(bytes: &'a [u8]) -> Result<Self, Fault> {
        if bytes.len() > MOST_BYTES {
            return Err(malformed(format_args!("a transaction has more than {MOST_BYTES} bytes")));
        }
        let mut reader = Reader::new(bytes);
        let signed = match bytes.first() {
            Some(&prefix) if prefix == VERSIONED | 1 => Self::message_first(&mut reader)?,
            Some(&prefix @ VERSIONED..) => return Err(unknown_version(prefix)),
            _ => Self::signatures_first(&mut reader)?,
        };
        if !reader.rest().is_empty() {
            return Err(malformed("a transaction goes on past its end"));
        }
        if !(1..=signed.keys.len()).contains(&signed.signatures.len()) || signed.key_count() > MOST_KEYS {
            return Err(malformed("a transaction has an impossible number of signatures or keys"));
        }
        Ok(signed)
    }

    /// The legacy form, and version 0.
    fn signatures_first(reader: &mut Reader<'a>) -> Result<Self, Fault> {
        let signatures = counted_arrays(reader)?;
        let message = reader.rest();
        let version = match message.first() {
            Some(&VERSIONED) => reader.u8().map(|_| Version::Zero)?,
            Some(&prefix @ VERSIONED..) => return Err(unknown_version(prefix)),
            _ => Version::Legacy,
        };
        let [signers, _, _] = reader.array()?;
        // Early transactions could carry more, which count for nothing.
        let signatures =
            signatures.get(..signers.into()).ok_or_else(|| malformed("a transaction lacks a signature"))?;
        let keys = counted_arrays(reader)?;
        let _recent_blockhash = reader.take(32)?;

        let mut instructions = Vec::new();
        for _ in 0..reader.varuint()? {
            let (program, accounts, data) = (reader.u8()?, counted_bytes(reader)?, counted_bytes(reader)?);
            instructions.push(Instruction { program, accounts, data });
        }
        let mut lookups = Lookups::default();
        let tables = if version == Version::Zero { reader.varuint()? } else { 0 };
        for _ in 0..tables {
            let _table = reader.take(32)?;
            lookups.writable += counted_bytes(reader)?.len();
            lookups.readonly += counted_bytes(reader)?.len();
        }
        Ok(Self { version, signatures, message, keys, lookups, instructions })
    }

    /// Version 1.
    fn message_first(reader: &mut Reader<'a>) -> Result<Self, Fault> {
        let whole = reader.rest();
        let [_version, signers, _, _] = reader.array()?;
        let config_mask = reader.u32()?;
        let _recent_blockhash = reader.take(32)?;
        let [instruction_count, key_count] = reader.array()?;
        let keys = arrays(reader, key_count.into())?;
        let _config = arrays::<4>(reader, config_mask.count_ones() as usize)?;

        let mut instructions = Vec::new();
        for &[program, account_count, low, high] in arrays(reader, instruction_count.into())? {
            let accounts = reader.take(account_count.into())?;
            let data = reader.take(u16::from_le_bytes([low, high]).into())?;
            instructions.push(Instruction { program, accounts, data });
        }
        let message = &whole[..reader.position];
        let signatures = arrays(reader, signers.into())?;
        Ok(Self { version: Version::One, signatures, message, keys, lookups: Lookups::default(), instructions })
    }

    /// The one by which it is known.
    pub fn signature(&self) -> Signature {
        Signature(self.signatures[0])
    }

    /// Those that it holds itself, which come before those from lookup tables.
    pub fn own_keys(&self) -> impl Iterator<Item = Key> {
        self.keys.iter().copied().map(Key)
    }

    /// With those from lookup tables.
    pub fn key_count(&self) -> usize {
        self.keys.len() + self.lookups.writable + self.lookups.readonly
    }

    /// The first pays the fee.
    pub fn signers(&self) -> impl Iterator<Item = Key> {
        self.own_keys().take(self.signatures.len())
    }

    /// Each with its program, which is never from a lookup table.
    pub fn instructions(&self) -> impl Iterator<Item = (Key, &Instruction<'a>)> {
        self.instructions.iter().filter_map(|call| Some((Key(*self.keys.get(usize::from(call.program))?), call)))
    }

    /// By the rules of ZIP-215, which take every signature that a validator has ever taken.
    pub fn verify(&self) -> Result<(), Fault> {
        for (signer, signature) in self.signers().zip(self.signatures) {
            VerificationKey::try_from(signer.0)
                .and_then(|key| key.verify(&(*signature).into(), self.message))
                .map_err(|_| {
                    check::SIGNATURES.failed(format_args!("{signer} has not signed transaction {}", self.signature()))
                })?;
        }
        Ok(())
    }
}
