//! Statements: the events that a user has asked for, and their form for a spreadsheet.

mod filter;
mod sheet;

pub use self::filter::{Filter, assets_named};
pub use self::sheet::{heading, rows};
