//! A block's header and its hash.

use alloy_primitives::{Address, B256, U256, keccak256};

use super::check;
use super::hex::Hex;
use super::rlp::Rlp;
use super::rules::Rules;
use super::wire;
use crate::chain::{checked_height, malformed};
use crate::mention::Setting;
use crate::model::{self, Height};
use crate::pool::Fault;

/// What is kept of a header. A root is `None` where the node gives no 32 bytes for it.
pub struct Header {
    pub number: Height,
    pub hash: B256,
    pub parent_hash: B256,
    pub timestamp: i64,
    pub miner: Option<Address>,
    pub state_root: Option<B256>,
    pub transactions_root: Option<B256>,
    pub receipts_root: Option<B256>,
    pub withdrawals_root: Option<B256>,
    pub gas_limit: u64,
    pub gas_used: u64,
    pub base_fee: Option<U256>,
    pub extra_data: Vec<u8>,
    /// Set where blocks are executed after they are agreed on. Its receipts root is then that of the blocks above its
    /// parent's settled one, up to this one.
    pub settled: Option<Height>,
}

/// Which fields a block's hash covers, and in which order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HeaderForm {
    Ethereum,
    /// Until the merge, a step and a seal stand in place of the mix hash and the nonce.
    Aura,
    Avalanche,
    /// The key of the parent's proposer comes last.
    Berachain,
}

impl HeaderForm {
    /// It goes by lengths too, since Ethereum's fields under other names would give the same hash.
    pub fn of<T>(block: &wire::Block<T>) -> Self {
        let has_bytes = |field: Hex, bytes: usize| field.digits().is_ok_and(|digits| digits.len() == 2 * bytes);
        if has_bytes(block.aura_seal.or(block.signature), 65) {
            Self::Aura
        } else if has_bytes(block.ext_data_hash, 32) {
            Self::Avalanche
        } else if has_bytes(block.parent_proposer_pubkey, 48) {
            Self::Berachain
        } else {
            Self::Ethereum
        }
    }
}

/// A field with its encoding: a number loses its leading zeros, and data does not.
#[derive(Clone, Copy)]
enum Field<'a> {
    Number(Hex<'a>),
    Data(Hex<'a>),
}

/// In lower case, with `0x`.
pub fn block_hash(hash: B256) -> model::BlockHash {
    model::BlockHash::new(hash.to_string())
}

impl Header {
    /// The fields give the hash, unless that check is off.
    pub fn verified<T>(block: &wire::Block<T>, rules: &Rules) -> Result<Self, Fault> {
        let mut header = Self::read(block)?;
        let form = rules.dialect_of_header(block).header;
        if rules.checks.include(check::HEADER) && keccak256(encode(block, form)?) != header.hash {
            let hint = match rules.is_fixed {
                true => String::new(),
                false => format!(", unless the network has rules of its own: see {}", Setting::Dialect),
            };
            return Err(check::HEADER.failed(format!("the header's fields do not give the block hash{hint}")));
        }
        // A field counts only where the hash covers it, and Avalanche's are all zero before the fork.
        let is_marked = |field: Hex| field.amount().is_ok_and(|number| !number.is_zero());
        if form != HeaderForm::Avalanche {
            header.withdrawals_root = block.withdrawals_root.if_fixed();
        } else if is_marked(block.settled_height) || is_marked(block.settled_gas_unix) {
            header.settled = Some(checked_height(block.settled_height.count()?)?);
        }
        Ok(header)
    }

    /// Takes the node's word. It serves to find out where to look, and never for an event.
    pub fn read<T>(block: &wire::Block<T>) -> Result<Self, Fault> {
        let root = |field: Hex| field.if_fixed();
        let mut extra_data = Vec::new();
        block.extra_data.append_to(&mut extra_data)?;
        Ok(Self {
            number: checked_height(block.number.optional(Hex::count)?.ok_or_else(|| malformed("no block number"))?)?,
            hash: block.hash.fixed()?,
            parent_hash: block.parent_hash.fixed()?,
            timestamp: block.timestamp.count()?.try_into().map_err(malformed)?,
            miner: block.miner.or(block.author).optional(Hex::fixed)?,
            state_root: root(block.state_root),
            transactions_root: root(block.transactions_root),
            receipts_root: root(block.receipts_root),
            withdrawals_root: None,
            gas_limit: block.gas_limit.count()?,
            gas_used: block.gas_used.count()?,
            base_fee: block.base_fee_per_gas.optional(Hex::amount)?,
            extra_data,
            settled: None,
        })
    }

    /// It puts the parent one height below, which a chain with null rounds must correct.
    pub fn summary(&self) -> model::Header {
        let (hash, parent) = (block_hash(self.hash), block_hash(self.parent_hash));
        model::Header::dense(self.number, hash, parent, self.timestamp)
    }
}

/// The bytes whose hash is the block's.
fn encode<T>(block: &wire::Block<T>, form: HeaderForm) -> Result<Vec<u8>, Fault> {
    use Field::{Data, Number};
    let mut fields = vec![
        Data(block.parent_hash),
        Data(block.sha3_uncles),
        Data(block.miner.or(block.author)),
        Data(block.state_root),
        Data(block.transactions_root),
        Data(block.receipts_root),
        Data(block.logs_bloom),
        Number(block.difficulty),
        Number(block.number),
        Number(block.gas_limit),
        Number(block.gas_used),
        Number(block.timestamp),
        Data(block.extra_data),
    ];
    let seal = block.aura_seal.or(block.signature);
    fields.extend(match form {
        HeaderForm::Aura if seal.is_present() => [Number(block.aura_step.or(block.step)), Data(seal)],
        _ => [Data(block.mix_hash), Data(block.nonce)],
    });
    let later = fields_of_forks(block, form);
    let present = later.iter().rposition(|(Number(field) | Data(field))| field.is_present()).map_or(0, |last| last + 1);
    fields.extend(later.into_iter().take(present));
    let mut rlp = Rlp::with_capacity(1024);
    rlp.list_of(fields, |rlp, field| match field {
        Number(field) => rlp.number(field),
        Data(field) => rlp.data(field),
    })?;
    Ok(rlp.bytes)
}

/// Each fork adds fields at the end. A block has those up to the last that is present.
fn fields_of_forks<'a, T>(block: &wire::Block<'a, T>, form: HeaderForm) -> Vec<Field<'a>> {
    use Field::{Data, Number};
    let up_to_prague = [
        Number(block.base_fee_per_gas),
        Data(block.withdrawals_root),
        Number(block.blob_gas_used),
        Number(block.excess_blob_gas),
        Data(block.parent_beacon_block_root),
        Data(block.requests_hash),
    ];
    match form {
        HeaderForm::Avalanche => vec![
            Data(block.ext_data_hash),
            Number(block.base_fee_per_gas),
            Number(block.ext_data_gas_used),
            Number(block.block_gas_cost),
            Number(block.blob_gas_used),
            Number(block.excess_blob_gas),
            Data(block.parent_beacon_block_root),
            Number(block.timestamp_milliseconds),
            Number(block.min_delay_excess),
            Number(block.target_exponent),
            Number(block.min_price_exponent),
            Number(block.settled_height),
            Number(block.settled_gas_unix),
            Number(block.settled_gas_numerator),
            Number(block.settled_excess),
        ],
        HeaderForm::Berachain => [&up_to_prague[..], &[Data(block.parent_proposer_pubkey)]].concat(),
        HeaderForm::Ethereum | HeaderForm::Aura => {
            [&up_to_prague[..], &[Data(block.block_access_list_hash), Number(block.slot_number)]].concat()
        }
    }
}
