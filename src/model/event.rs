//! The event: one shape for the command line, the API, webhooks and Kafka.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Role;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Direction {
    Deposit,
    Withdrawal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Seen,
    Confirmed,
    Reverted,
    Failed,
}

impl Direction {
    pub fn name(self) -> &'static str {
        match self {
            Self::Deposit => "deposit",
            Self::Withdrawal => "withdrawal",
        }
    }
}

impl Stage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Seen => "seen",
            Self::Confirmed => "confirmed",
            Self::Reverted => "reverted",
            Self::Failed => "failed",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct EventType {
    pub direction: Direction,
    pub stage: Stage,
}

impl From<EventType> for String {
    fn from(kind: EventType) -> Self {
        format!("{}.{}", kind.direction.name(), kind.stage.name())
    }
}

impl FromStr for EventType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (direction, stage) = text.split_once('.').unwrap_or_default();
        let direction = [Direction::Deposit, Direction::Withdrawal].into_iter().find(|d| d.name() == direction);
        let stages = [Stage::Seen, Stage::Confirmed, Stage::Reverted, Stage::Failed];
        match (direction, stages.into_iter().find(|s| s.name() == stage)) {
            (Some(direction), Some(stage)) if (direction, stage) != (Direction::Deposit, Stage::Failed) => {
                Ok(Self { direction, stage })
            }
            _ => Err(format!("{text:?} is no event type; types look like deposit.confirmed or withdrawal.failed")),
        }
    }
}

impl TryFrom<String> for EventType {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// A change in the state of one deposit or withdrawal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Event {
    /// 1, 2, 3, … in commit order, with no holes.
    pub seq: u64,
    /// Unique, and the same on every redelivery.
    pub id: String,
    /// `deposit.` or `withdrawal.`, then `seen`, `confirmed` or `reverted`; also `withdrawal.failed`.
    #[schema(value_type = String)]
    pub r#type: EventType,
    /// The same if the transaction is mined again in another block.
    pub transfer_id: String,
    pub chain: String,
    pub block_number: u64,
    pub block_hash: String,
    /// The block's time, in Unix seconds.
    pub timestamp: i64,
    pub tx_hash: Option<String>,
    /// `native`, `internal`, `erc20`, `erc721`, `erc1155`, `stake` or `token`.
    pub kind: String,
    /// `native`, a contract address, or `contract:SYMBOL`.
    pub asset: String,
    pub from: Option<String>,
    pub to: Option<String>,
    /// A decimal number of the asset's smallest unit.
    pub amount: String,
    pub token_id: Option<String>,
    /// The watched address that matched.
    pub address: String,
    pub label: Option<String>,
    pub memo: Option<String>,
    /// Both ends are watched, or the recipient signed the transaction: a sweep, a gas top-up, change or an unwrap.
    pub own_funds: bool,
    /// Proved against the block's hash, rather than the node's word.
    pub verified: bool,
    /// The role of the watched address.
    pub role: Role,
    /// It is a customer's money. Credit it on `deposit.confirmed`.
    pub creditable: bool,
}

impl Event {
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("an event holds only strings, numbers and booleans")
    }
}
