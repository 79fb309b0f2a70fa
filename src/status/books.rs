//! How a chain's books stand against its own balances.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct BooksStatus {
    /// The latest run over every balance. Null until there has been one.
    pub last_run: Option<Reconciliation>,
    /// How many balances differed when they were last compared.
    pub differences: u64,
    /// The first ten of those.
    pub differing: Vec<Comparison>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Reconciliation {
    /// When it ended.
    pub at: i64,
    pub balances: u64,
    /// How many of them could not be compared.
    pub unknown: u64,
    /// Why the first of those could not.
    pub error: Option<String>,
}

/// One address's balance of one asset, by the books and by the chain. Amounts are in the asset's smallest unit.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Comparison {
    pub chain: String,
    pub address: String,
    pub asset: String,
    pub block: u64,
    pub outcome: Agreement,
    /// The opening balance and every movement since.
    pub expected: Option<String>,
    pub actual: Option<String>,
    /// `actual` less `expected`.
    pub difference: Option<String>,
    /// `actual` is proved against the hash of a block that the store holds.
    pub verified: bool,
    /// The block of the opening balance.
    pub opening_block: Option<u64>,
    /// The block at which the two part, where the node can tell.
    pub first_difference: Option<u64>,
    pub cause: Option<String>,
    pub advice: Option<String>,
}

/// What a comparison has come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Agreement {
    Agrees,
    Differs,
    /// There was nothing to compare yet, so this reading is the opening balance.
    Opened,
    /// An operator has made the chain's balance the opening one.
    Accepted,
    /// The node cannot say.
    Unknown,
}
