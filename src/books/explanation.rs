//! What became of a transaction, as users get it.
//!
//! The doc comments of these types are published in the OpenAPI document.

use serde::Serialize;
use strum::Display;
use utoipa::ToSchema;

#[derive(Debug, Serialize, ToSchema)]
pub struct Explanation {
    /// That of the chain that knows the most of it.
    pub status: Status,
    /// One for each chain on which it was looked for, that one first.
    pub chains: Vec<Finding>,
    pub transfers: Vec<ExplainedTransfer>,
}

/// Where a transaction stands on one chain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Display, ToSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = TransactionStatus)]
pub enum Status {
    Mined,
    /// It is mined, and has moved nothing but its fee.
    Failed,
    Pending,
    /// No node of the chain has answered.
    Unanswered,
    #[default]
    Unknown,
}

/// A transaction on one chain.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Finding {
    pub chain: String,
    pub tx_hash: String,
    pub status: Status,
    pub block_number: Option<u64>,
    pub block_hash: Option<String>,
    pub timestamp: Option<i64>,
    /// Null where it has no one sender.
    pub sender: Option<String>,
    /// What it cost its payer, in the smallest unit of the chain's own coin.
    pub tx_fee: Option<String>,
    pub nonce: Option<u64>,
    /// Whether a watched address has sent it or paid in it.
    pub is_payout: bool,
    /// What a payout has paid to addresses that are not watched.
    pub paid: Vec<Paid>,
    /// What else there is to know, such as that no trace could be read.
    pub advice: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Paid {
    pub to: String,
    pub asset: String,
    pub amount: String,
}

/// One transfer, in the fields of an event.
#[derive(Debug, Serialize, ToSchema)]
pub struct ExplainedTransfer {
    /// Null if it has no event, and the scan would number it otherwise than this reading has.
    pub transfer_id: Option<String>,
    pub chain: String,
    pub block_number: u64,
    pub tx_hash: Option<String>,
    pub kind: String,
    pub asset: String,
    pub from: Option<String>,
    pub to: Option<String>,
    pub amount: String,
    pub token_id: Option<String>,
    pub memo: Option<String>,
    pub log_index: Option<u64>,
    pub tx_fee: Option<String>,
    /// The watched end that the outcome is about: the recipient, or else the sender.
    pub address: Option<String>,
    pub outcome: Outcome,
    /// Why, and the command that mends it.
    pub advice: String,
    /// The `seq` of each event that it has made.
    pub events: Vec<u64>,
}

/// What chaintap has done with a transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display, ToSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Reported,
    NotWatched,
    WatchedLater,
    UnlistedAsset,
    BelowMinimum,
    Zero,
    Failed,
    NeedsTraces,
    NotScanned,
}

impl Finding {
    /// With nothing known of a block.
    pub(super) fn new(chain: &str, tx_hash: &str, status: Status) -> Self {
        Self { chain: chain.to_owned(), tx_hash: tx_hash.to_owned(), status, ..Self::default() }
    }
}

impl Explanation {
    /// Why there is no answer, if it was found nowhere and some chain could not be asked.
    pub fn unanswered(&self) -> Option<String> {
        let Finding { chain, advice, .. } = self.chains.first().filter(|first| first.status == Status::Unanswered)?;
        Some(format!("the nodes of {chain} cannot say: {}", advice.as_deref().unwrap_or_default()))
    }
}
