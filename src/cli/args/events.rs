//! The flags of `events` and `notices`.

use std::num::NonZeroU64;

use clap::{Args, ValueEnum};

use crate::config::StoreChoice;

#[derive(Args)]
pub struct EventsArgs {
    #[command(flatten)]
    pub store: StoreChoice,
    /// Start after the event with this seq [default: from the oldest that is kept]
    #[arg(long, value_name = "SEQ")]
    pub after: Option<u64>,
    /// Fail unless that event has this id, as it may not after a restore
    #[arg(long, value_name = "ID", requires = "after")]
    pub after_id: Option<String>,
    /// Keep printing new events
    #[arg(long)]
    pub follow: bool,

    /// CSV also has the symbol, the amount in whole units and the time in UTC
    #[arg(long, default_value = "json", ignore_case = true)]
    pub format: EventFormat,

    /// Start with the latest event
    #[arg(long, conflicts_with = "follow")]
    pub newest_first: bool,

    /// Print no more than so many
    #[arg(long, value_name = "N")]
    pub limit: Option<NonZeroU64>,

    /// Only this chain
    #[arg(long, alias = "name", help_heading = "Filters")]
    pub chain: Option<String>,

    /// Only this watched address
    #[arg(long, help_heading = "Filters")]
    pub address: Option<String>,

    /// Only this transaction
    #[arg(long, value_name = "HASH", alias = "tx-hash", help_heading = "Filters")]
    pub tx: Option<String>,

    /// Only this asset: native, a token's contract, or the symbol of a listed one
    #[arg(long, help_heading = "Filters")]
    pub asset: Option<String>,

    /// Only these types, such as deposit.confirmed; deposit stands for all of its types
    #[arg(long = "type", value_name = "LIST", help_heading = "Filters")]
    pub types: Vec<String>,

    /// Only blocks of this time or later: 2026-12-01, 2026-12-01T10:00 or Unix seconds; UTC unless it has an offset
    #[arg(long, value_name = "TIME", help_heading = "Filters")]
    pub from_time: Option<String>,

    /// Only blocks of this time or earlier; a day counts to its end
    #[arg(long, value_name = "TIME", help_heading = "Filters")]
    pub to_time: Option<String>,
}

#[derive(Args)]
pub struct NoticesArgs {
    #[command(flatten)]
    pub store: StoreChoice,
    /// Start after the notice with this seq [default: from the oldest that is kept]
    #[arg(long, value_name = "SEQ")]
    pub after: Option<u64>,
    /// Fail unless that notice has this id, as it may not after a restore
    #[arg(long, value_name = "ID", requires = "after")]
    pub after_id: Option<String>,
    /// Keep printing new notices
    #[arg(long)]
    pub follow: bool,
    /// Print no more than so many
    #[arg(long, value_name = "N")]
    pub limit: Option<NonZeroU64>,

    /// Only payments that are neither mined nor dropped
    #[arg(long, help_heading = "Filters")]
    pub pending: bool,
    /// Only this chain
    #[arg(long, alias = "name", help_heading = "Filters")]
    pub chain: Option<String>,
    /// Only this watched address
    #[arg(long, help_heading = "Filters")]
    pub address: Option<String>,
    /// Only this transaction
    #[arg(long, value_name = "HASH", alias = "tx-hash", help_heading = "Filters")]
    pub tx: Option<String>,
    /// Only these types: deposit.pending, deposit.dropped, deposit.depth
    #[arg(long = "type", value_name = "LIST", help_heading = "Filters")]
    pub types: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum EventFormat {
    #[value(alias = "jsonl")]
    Json,
    Csv,
}
