//! Transactions of every supported type, and the bytes that their hashes cover.

use std::ops::Range;

use alloy_primitives::{Address, B256, U256};

use super::hex::Hex;
use super::profile::Dialect;
use super::rlp::Rlp;
use super::wire;
use crate::chain::malformed;
use crate::pool::Fault;

pub const OP_DEPOSIT: u8 = 0x7e;
const OP_POST_EXEC: u8 = 0x7d;

/// What a transaction's type says about its sender and its value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// The sender follows from the signature.
    Signed,
    /// The hash covers the sender itself.
    Stated,
    /// Its value comes over a bridge and leaves no account on this chain.
    Bridged,
    /// It moves nothing by itself.
    Bookkeeping,
    /// Polygon's bridge since PIP-74: in both roots, but only its raw bytes give its hash.
    StateSync,
    /// Polygon's bridge before that, which no root covers.
    UnrootedStateSync,
    /// A type whose encoding is unknown, or a sender that nothing proves.
    #[default]
    Unproved,
}

#[derive(Default)]
pub struct Transaction {
    pub hash: B256,
    pub kind: u8,
    pub role: Role,
    /// The node's word until it is recovered.
    pub from: Address,
    pub to: Option<Address>,
    pub value: U256,
    /// New coins for `from`, which stay even if the transaction fails.
    pub mint: U256,
    pub nonce: u64,
    pub gas: u64,
    pub gas_price: Option<U256>,
    pub max_fee: Option<U256>,
    pub max_priority_fee: Option<U256>,
    pub input: Range<usize>,
    /// Empty where it cannot be rebuilt from the fields.
    pub encoded: Range<usize>,
}

impl Transaction {
    /// Only its logs matter, so nothing else that the node says of it is kept.
    pub fn unrooted_state_sync(hash: B256) -> Self {
        Self { hash, role: Role::UnrootedStateSync, to: Some(Address::ZERO), ..Self::default() }
    }

    /// The account on this chain that it acts for, if there is one.
    pub fn sender(&self) -> Option<Address> {
        matches!(self.role, Role::Signed | Role::Stated | Role::Unproved).then_some(self.from)
    }

    /// Appends the call data to `inputs` and the consensus encoding to `rlp`.
    pub fn read(tx: &wire::Transaction, dialect: Dialect, inputs: &mut Vec<u8>, rlp: &mut Rlp) -> Result<Self, Fault> {
        let kind = u8::try_from(tx.r#type.count()?).map_err(|_| malformed("a transaction type above 255"))?;
        let input = tx.input.append_to(inputs)?;
        let (role, encoded) = encode(tx, kind, dialect, &inputs[input.clone()], rlp)?;
        let moves_value = !matches!(role, Role::Bookkeeping | Role::StateSync);
        Ok(Self {
            hash: tx.hash.fixed()?,
            kind,
            role,
            from: tx.from.optional(Hex::fixed)?.unwrap_or_default(),
            to: if tx.to.digits()?.is_empty() { None } else { Some(tx.to.fixed()?) },
            value: if moves_value { tx.value.amount()? } else { U256::ZERO },
            mint: if kind == OP_DEPOSIT { tx.mint.amount()? } else { U256::ZERO },
            nonce: tx.nonce.amount()?.saturating_to(),
            gas: tx.gas.amount()?.saturating_to(),
            gas_price: tx.gas_price.optional(Hex::amount)?,
            max_fee: tx.max_fee_per_gas.optional(Hex::amount)?,
            max_priority_fee: tx.max_priority_fee_per_gas.optional(Hex::amount)?,
            input,
            encoded,
        })
    }
}

fn encode(
    tx: &wire::Transaction,
    kind: u8,
    dialect: Dialect,
    input: &[u8],
    rlp: &mut Rlp,
) -> Result<(Role, Range<usize>), Fault> {
    let role = match (kind, dialect) {
        // Before Bedrock, a message from layer 1 was a legacy transaction without a signature.
        (0, Dialect::Optimism) if tx.r.amount()?.is_zero() => Role::Unproved,
        (0..=4, _) => Role::Signed,
        (OP_DEPOSIT, Dialect::Optimism) | (0x65 | 0x66, Dialect::Arbitrum) => Role::Stated,
        (0x64 | 0x68, Dialect::Arbitrum) => Role::Bridged,
        (0x69 | 0x6a, Dialect::Arbitrum) => Role::Bookkeeping,
        (OP_POST_EXEC, Dialect::Optimism) => return Ok((Role::Bookkeeping, rlp.raw(&[&[kind], input]))),
        (0x7f, Dialect::Polygon) => return Ok((Role::StateSync, 0..0)),
        _ => return Ok((Role::Unproved, 0..0)),
    };
    let encoded = rlp.typed(kind, |rlp| match kind {
        0 => call(rlp.numbers([tx.nonce, tx.gas_price])?, tx, input)?.numbers([tx.v, tx.r, tx.s]),
        1..=4 => signed_fields(rlp, tx, kind, input),
        OP_DEPOSIT => {
            rlp.data(tx.source_hash)?.data(tx.from)?.data(tx.to)?;
            Ok(rlp.numbers([tx.mint, tx.value, tx.gas, tx.is_system_tx])?.string(input))
        }
        _ => arbitrum_fields(rlp.number(tx.chain_id)?, tx, kind, input),
    })?;
    Ok((role, encoded))
}

fn call<'w>(rlp: &'w mut Rlp, tx: &wire::Transaction, input: &[u8]) -> Result<&'w mut Rlp, Fault> {
    Ok(rlp.number(tx.gas)?.data(tx.to)?.number(tx.value)?.string(input))
}

fn signed_fields<'w>(rlp: &'w mut Rlp, tx: &wire::Transaction, kind: u8, input: &[u8]) -> Result<&'w mut Rlp, Fault> {
    rlp.numbers([tx.chain_id, tx.nonce])?;
    match kind {
        1 => rlp.number(tx.gas_price)?,
        _ => rlp.numbers([tx.max_priority_fee_per_gas, tx.max_fee_per_gas])?,
    };
    call(rlp, tx, input)?.list_of(tx.access_list.iter(), |rlp, access| {
        rlp.list(|rlp| rlp.data(access.address)?.list_of(access.storage_keys.iter().copied(), Rlp::data))
    })?;
    if kind == 3 {
        rlp.number(tx.max_fee_per_blob_gas)?.list_of(tx.blob_versioned_hashes.iter().copied(), Rlp::data)?;
    }
    if kind == 4 {
        rlp.list_of(tx.authorization_list.iter(), |rlp, grant| {
            let rest = [grant.nonce, grant.y_parity.or(grant.v), grant.r, grant.s];
            rlp.list(|rlp| rlp.number(grant.chain_id)?.data(grant.address)?.numbers(rest))
        })?;
    }
    // Some nodes give `v` in its legacy form for every type.
    let parity = match tx.y_parity.or(tx.v).count()? {
        parity @ (0 | 1) => parity,
        v => 1 - v % 2,
    };
    rlp.numbers([Hex::Number(parity), tx.r, tx.s])
}

fn arbitrum_fields<'w>(rlp: &'w mut Rlp, tx: &wire::Transaction, kind: u8, input: &[u8]) -> Result<&'w mut Rlp, Fault> {
    let fee = tx.max_fee_per_gas;
    match kind {
        0x64 => rlp.data(tx.request_id)?.data(tx.from)?.data(tx.to)?.number(tx.value),
        0x65 => call(rlp.data(tx.from)?.numbers([tx.nonce, fee])?, tx, input),
        0x66 => call(rlp.data(tx.request_id)?.data(tx.from)?.number(fee)?, tx, input),
        0x68 => {
            call(rlp.number(tx.nonce)?.data(tx.from)?.number(fee)?, tx, input)?;
            rlp.data(tx.ticket_id)?.data(tx.refund_to)?.numbers([tx.max_refund, tx.submission_fee_refund])
        }
        0x69 => {
            rlp.data(tx.request_id)?.data(tx.from)?.numbers([tx.l1_base_fee, tx.deposit_value, fee, tx.gas])?;
            rlp.data(tx.retry_to)?.number(tx.retry_value)?.data(tx.beneficiary)?.number(tx.max_submission_fee)?;
            rlp.data(tx.refund_to)?.data(tx.retry_data)
        }
        _ => Ok(rlp.string(input)),
    }
}
