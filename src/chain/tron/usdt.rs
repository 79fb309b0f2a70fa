//! The one token of which a block itself shows what must have been logged.
//!
//! Other tokens may decline a `transfer` without failing. USDT never does, though it returns false.

use alloy_primitives::{U256, hex};

use super::account::Account;
use super::infos::Info;
use super::transaction::Transaction;

/// Mainnet's. No other contract can come to have this address, on any network.
const USDT: Account = Account::of_contract(hex!("a614f803b6fd780986a42c78ec9c7f77e6ded13c"));
/// Of `transfer(address,uint256)`.
const SELECTOR: [u8; 4] = hex!("a9059cbb");

/// Whether this is a successful call of its `transfer` whose info lacks the log, or has a false one.
pub fn is_unlogged(tx: &Transaction, info: &Info) -> bool {
    let arguments = tx.contract.input.strip_prefix(&SELECTOR).map(|arguments| arguments.as_chunks::<32>().0);
    let (Some([to, amount, ..]), Some(USDT), true) = (arguments, tx.contract.recipient, tx.has_succeeded()) else {
        return false;
    };
    let mut logged = info.logs.iter().filter(|log| log.emitter == USDT).filter_map(|log| log.token_transfer());
    // Its issuer can switch on a fee, which would be taken from the amount.
    !logged.any(|log| log.to == Account::from_word(to) && log.amount <= U256::from_be_bytes(*amount))
}
