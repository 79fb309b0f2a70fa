//! What a watched address is for.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Given to a customer
    #[default]
    Deposit,
    /// Pays customers' withdrawals, which may go to another customer's deposit address
    Payout,
    /// Any other address of ours: cold, gas, change
    Treasury,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Deposit => "deposit",
            Self::Payout => "payout",
            Self::Treasury => "treasury",
        }
    }

    /// Reads a name in any case.
    pub fn named(text: &str) -> Option<Self> {
        Self::value_variants().iter().copied().find(|role| role.name().eq_ignore_ascii_case(text))
    }
}
