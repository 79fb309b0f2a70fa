//! Tables of chain data. Each is defined once, and every format and store is derived from that.

mod batch;
mod transfers;

use std::collections::BTreeMap;

use parking_lot::Mutex;

pub use batch::{Batch, Cell, Column, Values};
pub use transfers::{TRANSFERS, transfer_rows};

/// Begins the name of each dataset that comes of an ABI's event.
pub const EVENT_PREFIX: &str = "event_";

/// What a column holds. A folder's manifest records the variants' names, so they must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// An unsigned 64-bit number.
    Count,
    /// One that may use all of its bits, which a database's integer cannot hold.
    Unsigned,
    /// A signed 64-bit number. A cell holds its bits.
    Signed,
    Flag,
    /// Milliseconds since 1970, UTC.
    Time,
    /// A whole number of up to 256 bits, as decimal text.
    Amount,
    /// A hash or an address: bytes in Parquet, and `0x…` text elsewhere, so that it joins with events.
    Id,
    Bytes,
    Text,
    /// A list or an object, as text.
    Json,
}

/// A table's schema. Its name is also that of its folder in an export.
#[derive(Debug)]
pub struct Dataset {
    pub name: &'static str,
    /// The first is always `block_number`.
    pub columns: &'static [(&'static str, Type)],
}

impl Dataset {
    /// One that is not built in. Each schema is kept once, for the life of the process, however often it is defined.
    pub fn define(name: &str, columns: &[(&str, Type)]) -> &'static Self {
        static DEFINED: Mutex<BTreeMap<String, &'static Dataset>> = Mutex::new(BTreeMap::new());
        let keep = |text: &str| &*String::leak(text.to_owned());
        DEFINED.lock().entry(format!("{name} {columns:?}")).or_insert_with(|| {
            let columns = Vec::leak(columns.iter().map(|(name, kind)| (keep(name), *kind)).collect());
            Box::leak(Box::new(Self { name: keep(name), columns }))
        })
    }
}

/// A time as RFC 3339 text.
pub fn time_text(millis: i64) -> String {
    jiff::Timestamp::from_millisecond(millis).unwrap_or(jiff::Timestamp::MAX).to_string()
}
