//! What a transaction costs its sender. No root covers the prices in a receipt, so that is the node's word.

use alloy_primitives::U256;

use super::body::Executed;
use super::dialect::Dialect;
use super::receipts::Receipt;
use super::transaction::Transaction;
use super::wire;
use crate::pool::Fault;

const BLOB_TYPE: u8 = 3;
/// The operator's fee counts in millionths before Jovian, and in hundreds since.
const MILLION: U256 = U256::from_limbs([1_000_000, 0, 0, 0]);
const HUNDRED: U256 = U256::from_limbs([100, 0, 0, 0]);

/// What a receipt charges beside its gas: for blobs, for the data on layer 1, and for a rollup's operator.
pub fn surcharge(receipt: &wire::Receipt, tx: &Transaction, gas_used: u64, dialect: &Dialect) -> Result<U256, Fault> {
    let mut surcharge = U256::ZERO;
    // On the OP Stack the same field counts something that costs nothing.
    if tx.kind == BLOB_TYPE {
        surcharge = receipt.blob_gas_used.amount()?.saturating_mul(receipt.blob_gas_price.amount()?);
    }
    let is_since_jovian = receipt.da_footprint_gas_scalar.is_present();
    // Before Bedrock, Optimism's receipts name one even for a message from layer 1, which has no sender to pay it.
    if receipt.l1_fee.is_present() && !tx.from.is_zero() && (is_since_jovian || !dialect.prices_l1_in_gas) {
        surcharge = surcharge.saturating_add(receipt.l1_fee.amount()?);
    }
    if receipt.operator_fee_scalar.or(receipt.operator_fee_constant).is_present() {
        let scaled = receipt.operator_fee_scalar.amount()?.saturating_mul(U256::from(gas_used));
        let by_gas = if is_since_jovian { scaled.saturating_mul(HUNDRED) } else { scaled / MILLION };
        surcharge = surcharge.saturating_add(by_gas).saturating_add(receipt.operator_fee_constant.amount()?);
    }
    Ok(surcharge)
}

impl Executed {
    fn gas_price(&self, tx: &Transaction, receipt: &Receipt) -> U256 {
        let base_fee = self.block.header.base_fee.unwrap_or_default();
        let bid = tx.max_fee.zip(tx.max_priority_fee).map(|(most, tip)| most.min(base_fee.saturating_add(tip)));
        receipt.effective_gas_price.or(bid).or(tx.gas_price).unwrap_or_default()
    }

    /// `None` if no account pays it in the chain's coin.
    pub fn fee(&self, tx: &Transaction, receipt: &Receipt) -> Option<U256> {
        let for_gas = || self.gas_price(tx, receipt).saturating_mul(U256::from(receipt.gas_used));
        (tx.sender().is_some() && !tx.pays_fee_in_token).then(|| for_gas().saturating_add(receipt.surcharge))
    }

    /// The part of its fee that goes to the block's producer.
    pub fn tip(&self, tx: &Transaction, receipt: &Receipt) -> U256 {
        let above_base = self.gas_price(tx, receipt).saturating_sub(self.block.header.base_fee.unwrap_or_default());
        self.fee(tx, receipt).map_or(U256::ZERO, |_| above_base.saturating_mul(U256::from(receipt.gas_used)))
    }
}
