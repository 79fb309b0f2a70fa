//! The addresses and assets that the user cares about, and the files that list them.

mod assets;
mod entries;
mod filter;
mod sheet;
#[cfg(test)]
mod tests;

pub use assets::{Asset, Assets};
pub use entries::{AddressFormat, Entries, Entry};
pub use filter::{Filter, Snapshot};
pub use sheet::as_text_cell;
