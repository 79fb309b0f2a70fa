//! The checks that a Solana block undergoes. None of them is a proof.

use crate::chain::Check;

/// A block above empty slots has the height that follows its parent's.
pub const HEADER: Check = Check::new("header");
/// A transaction's lamports add up, and one that failed has paid its fee and nothing else.
pub const BALANCES: Check = Check::new("balances");
/// Each transaction finds an account as the one before it in the block left it.
pub const CONTINUITY: Check = Check::new("continuity");
/// A transaction that makes an event is signed by its signers.
pub const SIGNATURES: Check = Check::new("signatures");

pub const ALL: &[Check] = &[HEADER, BALANCES, CONTINUITY, SIGNATURES];
