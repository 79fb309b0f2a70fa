//! What Arbitrum's retryable tickets give back of their deposit on layer 1. Nothing logs it, so it is worked out.

use alloy_primitives::{Address, U256};

use super::layout::{Field, Layout};
use super::wire;
use crate::pool::Fault;

/// A ticket's submission costs so much of layer 1's gas, and so much more for each byte of its call.
const SUBMISSION_GAS: (usize, usize) = (1400, 6);
const LEAST_GAS: u64 = 21_000;

/// What a refund depends on, of a transaction that files or runs a ticket.
pub struct Retryable {
    pub refund_to: Address,
    gas: u64,
    step: Step,
}

/// Where in a ticket's life the transaction stands. Its amounts are in wei.
enum Step {
    /// Type 0x69.
    Filing { deposit: U256, value: U256, fee: U256, max_fee: U256, gas_cap: U256 },
    /// Type 0x68.
    Run { max_refund: U256, fee_refund: U256 },
}

/// What its receipt and its block say of a transaction.
#[derive(Clone, Copy)]
pub struct Outcome {
    pub succeeded: bool,
    pub has_logs: bool,
    pub gas_used: u64,
    pub base_fee: U256,
}

/// What is left of the deposit, which is all that can be refunded.
struct Pool(U256);

impl Pool {
    fn take(&mut self, wanted: U256) -> U256 {
        let taken = wanted.min(self.0);
        self.0 -= taken;
        taken
    }
}

impl Retryable {
    /// `None` for a transaction of another type.
    pub fn read(tx: &wire::Transaction, layout: &Layout) -> Result<Option<Self>, Fault> {
        if !tx.refund_to.is_present() || !layout.covers(Field::RefundTo) {
            return Ok(None);
        }
        let step = if layout.covers(Field::DepositValue) {
            let gas_on_layer_1 = SUBMISSION_GAS.0 + SUBMISSION_GAS.1 * (tx.retry_data.digits()?.len() / 2);
            Step::Filing {
                deposit: tx.deposit_value.amount()?,
                value: tx.retry_value.amount()?,
                fee: tx.l1_base_fee.amount()?.saturating_mul(U256::from(gas_on_layer_1)),
                max_fee: tx.max_submission_fee.amount()?,
                gas_cap: tx.max_fee_per_gas.or(tx.gas_price).amount()?,
            }
        } else {
            Step::Run { max_refund: tx.max_refund.amount()?, fee_refund: tx.submission_fee_refund.amount()? }
        };
        Ok(Some(Self { refund_to: tx.refund_to.fixed()?, gas: tx.gas.amount()?.saturating_to(), step }))
    }

    /// All that `refund_to` is paid.
    pub fn refund(&self, Outcome { succeeded, has_logs, gas_used, base_fee }: Outcome) -> U256 {
        let cost = |gas: u64, price: U256| price.saturating_mul(U256::from(gas));
        match self.step {
            Step::Filing { deposit, value, fee, max_fee, gas_cap } => {
                let mut pool = Pool(deposit.saturating_sub(value));
                let withheld = pool.take(fee);
                if !succeeded {
                    // The fee comes back if it was taken and left too little for the value. One that logs was filtered.
                    let lacked_value = !has_logs && deposit >= max_fee && max_fee >= fee && withheld < fee;
                    return if lacked_value { withheld } else { U256::ZERO };
                }
                let unused_fee = pool.take(max_fee.saturating_sub(fee));
                let is_run_at_once = gas_used >= LEAST_GAS;
                let price = if is_run_at_once { base_fee } else { U256::ZERO };
                pool.take(cost(self.gas, price));
                unused_fee + pool.take(cost(self.gas, gas_cap.saturating_sub(price)))
            }
            // The ticket was gone. Or someone ran it by hand, and only gets back gas that they paid for here.
            Step::Run { max_refund, .. } if gas_used == 0 || max_refund == U256::MAX => U256::ZERO,
            Step::Run { max_refund, fee_refund } => {
                let mut pool = Pool(max_refund);
                let fee_refund = pool.take(fee_refund);
                pool.take(cost(gas_used, base_fee));
                let unused_gas = pool.take(cost(self.gas.saturating_sub(gas_used), base_fee));
                if succeeded { fee_refund + unused_gas } else { unused_gas }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With 30,000 gas, at a base fee of 10.
    fn refund(step: Step, succeeded: bool, has_logs: bool, gas_used: u64) -> u64 {
        let outcome = Outcome { succeeded, has_logs, gas_used, base_fee: U256::from(10) };
        Retryable { refund_to: Address::ZERO, gas: 30_000, step }.refund(outcome).to()
    }

    #[test]
    fn filing_a_ticket_refunds_what_was_offered_and_not_needed() {
        for (deposit, succeeded, has_logs, gas_used, expected) in [
            (5000 + 700 + 360_000, true, true, 30_000, 200 + 60_000),
            (5000 + 700 + 999_999, true, true, 30_000, 200 + 60_000),
            (5000 + 700 + 310_000, true, true, 30_000, 200 + 10_000),
            (5000 + 700 + 100_000, true, true, 0, 200 + 100_000),
            (5000 + 300, false, false, 0, 300),
            (5000 + 300, false, true, 0, 0),
            (4000, false, false, 0, 0),
        ] {
            let [deposit, value, fee, max_fee, gas_cap] = [deposit, 5000, 500, 700, 12].map(U256::from);
            let step = Step::Filing { deposit, value, fee, max_fee, gas_cap };
            assert_eq!(refund(step, succeeded, has_logs, gas_used), expected, "{deposit}");
        }
    }

    #[test]
    fn running_a_ticket_refunds_its_unused_gas_and_on_success_its_fee() {
        for (max_refund, succeeded, gas_used, expected) in [
            (U256::from(300_500), true, 25_000, 50_500),
            (U256::from(300_500), false, 25_000, 50_000),
            (U256::from(260_500), true, 25_000, 10_500),
            (U256::from(300), true, 25_000, 300),
            (U256::from(300_500), false, 0, 0),
            (U256::MAX, true, 25_000, 0),
        ] {
            let step = Step::Run { max_refund, fee_refund: U256::from(500) };
            assert_eq!(refund(step, succeeded, false, gas_used), expected, "{max_refund}");
        }
    }
}
