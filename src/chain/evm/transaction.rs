//! A transaction of any type, with only those amounts that its type can move.

use std::ops::Range;

use alloy_primitives::{Address, B256, U256};

use super::dialect::{Dialect, Unsigned};
use super::hex::Hex;
use super::layout::{Field, Layout, Parts, Role};
use super::retryable::Retryable;
use super::rlp::Rlp;
use super::wire;
use crate::chain::malformed;
use crate::pool::Fault;

/// Its amounts are in wei, and its ranges point into its block's buffers.
#[derive(Default)]
pub struct Transaction {
    pub hash: B256,
    pub kind: u8,
    /// `None` for a type that its dialect does not know.
    pub layout: Option<&'static Layout>,
    pub role: Role,
    /// The node's word until it is recovered.
    pub from: Address,
    pub to: Option<Address>,
    pub value: U256,
    /// New coins for `from`, which stay even if the transaction fails.
    pub mint: U256,
    pub retryable: Option<Box<Retryable>>,
    pub nonce: u64,
    pub gas: u64,
    pub gas_price: Option<U256>,
    pub max_fee: Option<U256>,
    pub max_priority_fee: Option<U256>,
    /// Its fee is a transfer of some token, which that token logs.
    pub pays_fee_in_token: bool,
    pub input: Range<usize>,
    /// Empty where it cannot be rebuilt from the fields.
    pub encoded: Range<usize>,
}

impl Transaction {
    /// Only its logs matter, so nothing else that the node says of it is kept.
    pub fn unrooted_state_sync(hash: B256) -> Self {
        Self { hash, role: Role::StateSync, to: Some(Address::ZERO), ..Self::default() }
    }

    /// The account on this chain that it acts for, if there is one.
    pub fn sender(&self) -> Option<Address> {
        matches!(self.role, Role::Signed | Role::Stated | Role::Unproved).then_some(self.from)
    }

    /// `None` for one that comes from layer 1 or from the system, which no nonce orders.
    pub fn signed_nonce(&self) -> Option<u64> {
        matches!(self.role, Role::Signed | Role::Unproved).then_some(self.nonce)
    }

    /// Appends the call data to `inputs` and the consensus encoding to `rlp`.
    pub fn read(
        tx: &wire::Transaction,
        dialect: &Dialect,
        chain_id: u64,
        inputs: &mut Vec<u8>,
        rlp: &mut Rlp,
    ) -> Result<Self, Fault> {
        let kind = u8::try_from(tx.r#type.count()?).map_err(|_| malformed("a transaction type above 255"))?;
        let layout = dialect.layout(kind);
        let input = tx.input.append_to(inputs)?;
        let encoded = layout.map(|layout| layout.encode(tx, Parts { input: &inputs[input.clone()], chain_id }, rlp));
        let is_message = kind == 0 && dialect.unsigned == Unsigned::Messages && tx.r.amount()?.is_zero();
        let role = layout.filter(|_| !is_message).map_or(Role::Unproved, |layout| layout.role);
        // A field beside those that the hash covers could hold anything.
        let counts = |field| layout.is_none_or(|layout| layout.covers(field) || layout.role == Role::Unproved);
        let from = if layout.is_some_and(|layout| layout.covers(Field::Sender)) { tx.sender } else { tx.from };
        Ok(Self {
            hash: tx.hash.fixed()?,
            kind,
            layout,
            role,
            from: from.optional(Hex::fixed)?.unwrap_or_default(),
            to: if tx.to.digits()?.is_empty() { None } else { Some(tx.to.fixed()?) },
            value: if counts(Field::Value) { tx.value.amount()? } else { U256::ZERO },
            mint: if tx.mint.is_present() && counts(Field::Mint) { tx.mint.amount()? } else { U256::ZERO },
            retryable: layout.map(|layout| Retryable::read(tx, layout)).transpose()?.flatten().map(Box::new),
            nonce: tx.nonce.amount()?.saturating_to(),
            gas: tx.gas.amount()?.saturating_to(),
            gas_price: tx.gas_price.optional(Hex::amount)?,
            max_fee: tx.max_fee_per_gas.optional(Hex::amount)?,
            max_priority_fee: tx.max_priority_fee_per_gas.optional(Hex::amount)?,
            pays_fee_in_token: counts(Field::FeeCurrency) && tx.fee_currency.if_fixed::<20, Address>().is_some(),
            input,
            encoded: encoded.transpose()?.unwrap_or_default(),
        })
    }
}
