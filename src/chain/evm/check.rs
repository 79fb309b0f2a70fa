//! The proofs that an EVM block undergoes.

use crate::chain::Check;

/// The header's fields give its hash.
pub const HEADER: Check = Check::new("header");
/// Each transaction gives its hash, and together they give the header's root.
pub const TRANSACTIONS: Check = Check::new("transactions");
/// The receipts, with their logs, give the header's root.
pub const RECEIPTS: Check = Check::new("receipts");
/// The beacon withdrawals give the header's root.
pub const WITHDRAWALS: Check = Check::new("withdrawals");
/// A transaction is signed by the sender that the node names.
pub const SENDERS: Check = Check::new("senders");

pub const ALL: &[Check] = &[HEADER, TRANSACTIONS, RECEIPTS, WITHDRAWALS, SENDERS];
