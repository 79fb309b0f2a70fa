//! The proofs that a block of the Bitcoin family undergoes.

use crate::chain::Check;

/// The header's bytes give its hash.
pub const HEADER: Check = Check::new("header");
/// The transactions give the header's merkle root.
pub const TRANSACTIONS: Check = Check::new("transactions");
/// The proof of work reaches the header's target.
pub const WORK: Check = Check::new("work");
/// That target is one that the network could have at this height.
pub const DIFFICULTY: Check = Check::new("difficulty");
/// The witnesses are those that the coinbase commits to.
pub const WITNESSES: Check = Check::new("witnesses");

pub const ALL: &[Check] = &[HEADER, TRANSACTIONS, WORK, DIFFICULTY, WITNESSES];
