//! Payments that contracts make. A node lists them among much else that has an amount and moves nothing.

use std::collections::BTreeSet;

use super::account::Account;
use super::contract::amount;
use super::token::Token;
use super::wire;
use crate::chain::malformed;
use crate::pool::Fault;

/// `call`, `create` and `suicide`. Every other note is of staking or votes, and only some nodes keep those.
const PLAIN_NOTES: [&[u8]; 3] = [b"63616c6c", b"637265617465", b"73756963696465"];

/// No two of one transaction have the same number and token.
pub struct Payment {
    /// Its internal transaction's place among those with a plain note, which is the same on every node.
    pub number: usize,
    pub from: Option<Account>,
    pub to: Option<Account>,
    /// `None` for TRX.
    pub token: Option<Token>,
    pub amount: u64,
}

/// Those of one transaction that has succeeded.
pub fn payments(internals: &[wire::Internal], has_token_ids: bool) -> Result<Vec<Payment>, Fault> {
    let is_plain =
        |internal: &&wire::Internal| PLAIN_NOTES.iter().any(|note| note.eq_ignore_ascii_case(internal.note.0));
    let mut payments = Vec::new();
    for (number, internal) in internals.iter().filter(is_plain).enumerate() {
        if internal.rejected || internal.values.iter().all(|value| value.amount <= 0) {
            continue;
        }
        let from = Account::from_bytes(&internal.caller_address.bytes()?);
        let to = Account::from_bytes(&internal.recipient.bytes()?);
        // A delegated call shows as one to the caller itself, with the value that the caller was sent.
        if from == to {
            continue;
        }
        let mut assets = BTreeSet::new();
        for value in internal.values.iter().filter(|value| value.amount > 0) {
            let token = (!value.token_id.is_empty()).then(|| Token::read(value.token_id.as_bytes(), has_token_ids));
            if !assets.insert(token.clone()) {
                return Err(malformed("an internal transaction pays one asset twice"));
            }
            payments.push(Payment { number, from, to, token, amount: amount(value.amount) });
        }
    }
    Ok(payments)
}
