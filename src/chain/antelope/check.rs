//! The proofs that an Antelope block undergoes.

use crate::chain::Check;

/// The header's fields give the block's id.
pub const HEADER: Check = Check::new("header");
/// The receipts give the header's merkle root.
pub const TRANSACTIONS: Check = Check::new("transactions");

pub const ALL: &[Check] = &[HEADER, TRANSACTIONS];
