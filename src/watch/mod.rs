//! The addresses and assets that the user cares about, and the files that list them.

mod assets;
mod cell;
mod columns;
mod edition;
mod entries;
mod filter;
mod secrets;
mod sheet;
#[cfg(test)]
mod tests;

pub use assets::{Asset, Assets, Listing};
pub use cell::as_text_cell;
pub use edition::Edition;
pub use entries::{AddressFormat, Entries, Entry, Row};
pub use filter::{AddressFilter, Snapshot, WatchVersion};
