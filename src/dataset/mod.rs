//! Tables of chain data. Each is defined once, and every format and store is derived from that.

mod batch;
mod transfers;

pub use batch::{Batch, Cell, Column, Values};
pub use transfers::{TRANSFERS, transfer_rows};

/// What a column holds. A folder's manifest records the variants' names, so they must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// An unsigned 64-bit number.
    Count,
    Flag,
    /// Milliseconds since 1970, UTC.
    Time,
    /// An unsigned number of up to 256 bits, as decimal text.
    Amount,
    /// A hash or an address: bytes in Parquet, and `0x…` text elsewhere, so that it joins with events.
    Id,
    Bytes,
    Text,
}

/// A table's schema. Its name is also that of its folder in an export.
#[derive(Debug)]
pub struct Dataset {
    pub name: &'static str,
    /// The first is always `block_number`.
    pub columns: &'static [(&'static str, Type)],
}

/// A time as RFC 3339 text.
pub fn time_text(millis: i64) -> String {
    jiff::Timestamp::from_millisecond(millis).unwrap_or(jiff::Timestamp::MAX).to_string()
}
