//! What a watched address is for.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};
use utoipa::ToSchema;

/// What a watched address is for. Only a deposit to a customer's is creditable.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    ValueEnum,
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[non_exhaustive]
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
    /// As files, events and the store spell it. Parsing takes any case.
    pub fn name(self) -> &'static str {
        self.into()
    }
}
