//! A block's header and its hash.

use alloy_primitives::{Address, B256, U256, keccak256};

use super::Rules;
use super::hex::Hex;
use super::profile::Dialect;
use super::rlp::Rlp;
use super::wire;
use crate::chain::{Check, checked_height, malformed};
use crate::model::{self, Height};
use crate::pool::Fault;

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
    /// Its receipts root belongs to earlier blocks.
    pub executes_later: bool,
}

enum Field<'a> {
    Number(Hex<'a>),
    Data(Hex<'a>),
}

impl Header {
    pub fn verified<T>(block: &wire::Block<T>, rules: &Rules) -> Result<Self, Fault> {
        let header = Self::read(block)?;
        if rules.checks.include(Check::Header) && keccak256(encode(block, rules.profile.dialect)?) != header.hash {
            return Err(Check::Header.failed("the header's fields do not give the block hash"));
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
            withdrawals_root: root(block.withdrawals_root),
            gas_limit: block.gas_limit.count()?,
            gas_used: block.gas_used.count()?,
            base_fee: block.base_fee_per_gas.optional(Hex::amount)?,
            extra_data,
            executes_later: block.settled_height.is_present(),
        })
    }

    pub fn summary(&self) -> model::Header {
        let (hash, parent) = (self.hash.to_string(), self.parent_hash.to_string());
        model::Header { height: self.number, hash, parent, timestamp: self.timestamp }
    }
}

fn encode<T>(block: &wire::Block<T>, dialect: Dialect) -> Result<Vec<u8>, Fault> {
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
    fields.extend(match dialect {
        Dialect::Gnosis if seal.is_present() => [Number(block.aura_step.or(block.step)), Data(seal)],
        _ => [Data(block.mix_hash), Data(block.nonce)],
    });
    // Each fork adds fields at the end.
    let later = match dialect {
        Dialect::Avalanche => vec![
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
        _ => vec![
            Number(block.base_fee_per_gas),
            Data(block.withdrawals_root),
            Number(block.blob_gas_used),
            Number(block.excess_blob_gas),
            Data(block.parent_beacon_block_root),
            Data(block.requests_hash),
            Data(block.block_access_list_hash),
            Number(block.slot_number),
        ],
    };
    let present = later.iter().rposition(|(Number(field) | Data(field))| field.is_present()).map_or(0, |last| last + 1);
    fields.extend(later.into_iter().take(present));
    let mut rlp = Rlp::with_capacity(1024);
    rlp.list_of(fields, |rlp, field| match field {
        Number(field) => rlp.number(field),
        Data(field) => rlp.data(field),
    })?;
    Ok(rlp.bytes)
}
