//! Changes of a balance, which the books add up.

use alloy_primitives::U256;
use alloy_primitives::aliases::U512;

use super::{Address, NATIVE};

/// A gain or a loss in an asset's smallest unit. It is wide enough for any sum of amounts.
pub type Net = alloy_primitives::aliases::I512;

/// An amount as a gain.
pub fn gain(amount: U256) -> Net {
    Net::from_raw(U512::from(amount))
}

/// A change of one address's balance that no transfer stands for, such as a fee.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Movement {
    pub address: Address,
    pub asset: String,
    pub amount: Net,
    /// A trace shows it, or would show it as a transfer.
    pub is_traced: bool,
}

impl Movement {
    /// Of the chain's own coin.
    pub fn native(address: Address, amount: Net) -> Self {
        Self { address, asset: NATIVE.to_owned(), amount, is_traced: false }
    }
}
