//! The addresses and assets that the user cares about, and the files that list them.

mod assets;
mod entries;
mod filter;
mod sheet;
#[cfg(test)]
mod tests;

pub use assets::{Asset, Assets, Listing};
pub use entries::{AddressFormat, Entries, Entry, Row};
pub use filter::{Filter, Snapshot};
pub use sheet::as_text_cell;
