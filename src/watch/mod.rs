//! The addresses and assets that the user cares about, and the files that list them.

mod assets;
mod branches;
mod cell;
mod columns;
mod edition;
mod entries;
mod filter;
mod secrets;
mod sheet;
#[cfg(test)]
mod tests;
mod wallet;
mod window;

pub use assets::{Asset, Assets, Listing};
pub use branches::{BranchEntry, BranchKind, DEFAULT_GAP, Gap};
pub use cell::as_text_cell;
pub use edition::Edition;
pub use entries::{AddressFormat, Entries, Entry, Formats, Row, check_label};
pub use filter::{AddressFilter, Snapshot, WatchVersion};
pub use secrets::{masked, may_be_secret};
pub use wallet::{Branch, BranchId, Wallet, WalletFormat, check_wallet_text, is_descriptor, resembles_wallet};
pub use window::{Move, Usage, Window};
