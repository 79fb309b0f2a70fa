//! The event: one shape for the command line, the API, webhooks and Kafka.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};
use utoipa::ToSchema;

use super::{BlockHash, Role};

/// Whether a watched address receives a transfer or sends it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Direction {
    /// It receives it.
    Deposit,
    /// It sends it.
    Withdrawal,
}

/// How far a deposit or a withdrawal has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Stage {
    /// Its block is not final yet.
    Seen,
    /// Its block is final.
    Confirmed,
    /// Its block has left the chain. After `Confirmed`, only an operator's rewind does that: then debit it.
    Reverted,
    /// Its transaction has failed in a final block.
    Failed,
}

/// It is written as `deposit.confirmed`. A deposit never fails, since a failed transaction pays nobody.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
#[non_exhaustive]
pub struct EventType {
    /// The part before the dot.
    pub direction: Direction,
    /// The part after it.
    pub stage: Stage,
}

impl fmt::Display for EventType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.direction, self.stage)
    }
}

impl From<EventType> for String {
    fn from(kind: EventType) -> Self {
        kind.to_string()
    }
}

impl FromStr for EventType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (direction, stage) = text.split_once('.').unwrap_or_default();
        match (direction.parse(), stage.parse()) {
            (Ok(direction), Ok(stage)) if (direction, stage) != (Direction::Deposit, Stage::Failed) => {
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
#[non_exhaustive]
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
    /// The chain's name.
    pub chain: String,
    /// On Solana, the slot.
    pub block_number: u64,
    /// As its family spells it.
    #[schema(value_type = String)]
    pub block_hash: BlockHash,
    /// The block's time, in Unix seconds.
    pub timestamp: i64,
    /// Null for `stake`.
    pub tx_hash: Option<String>,
    /// `native`, `internal`, `erc20`, `erc721`, `erc1155`, `stake`, `token`, `trc10`, `trc20`, `trc721` or `spl`.
    pub kind: String,
    /// `native`, a contract address, or `contract:SYMBOL`.
    pub asset: String,
    /// Null where there is no one sender.
    pub from: Option<String>,
    /// Null where there is no one recipient.
    pub to: Option<String>,
    /// A decimal number of the asset's smallest unit.
    pub amount: String,
    /// That of an NFT, as a decimal number.
    pub token_id: Option<String>,
    /// The watched address that matched.
    pub address: String,
    /// That of the watched address, or of its memo.
    pub label: Option<String>,
    /// The transfer's, on a chain that has memos.
    pub memo: Option<String>,
    /// Both ends are watched, or the recipient signed the transaction: a sweep, a gas top-up, change or an unwrap.
    pub own_funds: bool,
    /// Proved against the block's hash, rather than the node's word.
    pub verified: bool,
    /// The role of the watched address.
    pub role: Role,
    /// It is a customer's money. Credit it on `deposit.confirmed`.
    pub creditable: bool,
    /// On a withdrawal, what the whole transaction cost its payer, in the smallest unit of the chain's own coin. Each
    /// withdrawal of one transaction repeats it. `verified` does not cover it.
    pub tx_fee: Option<String>,
    /// That of the transaction, on an EVM chain.
    pub nonce: Option<u64>,
    /// The log that tells of the transfer: on an EVM chain its index in the block, on Tron in the transaction.
    pub log_index: Option<u64>,
    /// Where the address lies below its wallet's key, such as `0/17`. Null if it is watched by itself.
    pub derivation: Option<String>,
}

impl Event {
    /// Whether it is the one event on which a customer is credited: a `deposit.confirmed` that is `creditable`.
    pub fn should_credit(&self) -> bool {
        self.creditable && self.r#type == EventType { direction: Direction::Deposit, stage: Stage::Confirmed }
    }

    /// Whether it takes back a credit, if you have made one for its `transfer_id`: a `deposit.reverted` that is
    /// `creditable`. That comes of an operator's rewind, after which the deposit may be confirmed again.
    pub fn undoes_credit(&self) -> bool {
        self.creditable && self.r#type == EventType { direction: Direction::Deposit, stage: Stage::Reverted }
    }

    /// One line, as every reader gets it.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("an event holds only strings, numbers and booleans")
    }
}
