//! The proofs that a Tron block undergoes.

use crate::chain::Check;

/// The header's fields give the block's id.
pub const HEADER: Check = Check::new("header");
/// Each transaction's bytes give its id, and all of them the header's `txTrieRoot`.
pub const TRANSACTIONS: Check = Check::new("transactions");
/// The infos are those of this block's transactions. No hash covers what they say.
pub const RECEIPTS: Check = Check::new("receipts");

pub const ALL: &[Check] = &[HEADER, TRANSACTIONS, RECEIPTS];
