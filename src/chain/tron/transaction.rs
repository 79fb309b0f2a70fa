//! One transaction: its id, its leaf of the block's tree, and what its bytes say.

use sha2::{Digest, Sha256};

use super::contract::{Contract, amount};
use super::network::Rules;
use super::protobuf::{self, Message, Writer};
use super::ret::Outcome;
use super::{Hash, check, wire};
use crate::chain::malformed;
use crate::model::{Height, Memo};
use crate::pool::Fault;

const MEMO: usize = 10;
const CONTRACTS: usize = 11;
const FEE_LIMIT: usize = 18;

/// All of it but the outcome is under its id.
pub struct Transaction {
    pub id: Hash,
    pub contract: Contract,
    pub memo: Memo,
    pub fee_limit: u64,
    pub outcome: Outcome,
}

impl Transaction {
    /// One that runs no code is left out of the block if it is invalid, so its outcome means nothing.
    pub fn has_succeeded(&self) -> bool {
        !self.contract.r#type.runs_code() || self.outcome == Outcome::Success
    }
}

/// Reads the transactions of one block, with buffers that serve them all.
pub struct Decoder<'a> {
    rules: &'a Rules,
    height: Height,
    raw: Vec<u8>,
    signature: Vec<u8>,
    whole: Writer,
}

impl<'a> Decoder<'a> {
    /// For the block at this height.
    pub fn new(rules: &'a Rules, height: Height) -> Self {
        let (raw, signature, whole) = Default::default();
        Self { rules, height, raw, signature, whole }
    }

    /// The transaction, and its leaf as far as its JSON shows that.
    pub fn decode(&mut self, tx: &wire::Transaction) -> Result<(Transaction, Hash), Fault> {
        let id = tx.id.hash()?;
        tx.raw_data_hex.decode_into(&mut self.raw)?;
        if Sha256::digest(&self.raw) != id && self.rules.checks.include(check::TRANSACTIONS) {
            return Err(check::TRANSACTIONS.failed("its bytes do not give its id"));
        }
        let Message { numbers, bytes } = Message::parse(&self.raw)?;
        let contract = Contract::decode(only_contract(&self.raw)?, &id, self.height >= self.rules.token_ids_from)?;
        let memo = if bytes[MEMO].is_empty() { Memo::LeftOut } else { Memo::Given(bytes[MEMO].to_vec()) };
        let fee_limit = amount(numbers[FEE_LIMIT]);

        self.whole.0.clear();
        self.whole.item(1, &self.raw);
        for signature in tx.signature.iter() {
            signature.decode_into(&mut self.signature)?;
            self.whole.item(2, &self.signature);
        }
        self.whole.0.extend_from_slice(&tx.ret.encoded.0);
        let decoded = Transaction { id, contract, memo, fee_limit, outcome: tx.ret.outcome.unwrap_or_default() };
        Ok((decoded, Sha256::digest(&self.whole.0).into()))
    }
}

fn only_contract(raw: &[u8]) -> Result<&[u8], Fault> {
    let (mut last, mut count) = (&[][..], 0);
    protobuf::for_each(raw, CONTRACTS, |contract| {
        (last, count) = (contract, count + 1);
        Ok(())
    })?;
    if count == 1 { Ok(last) } else { Err(malformed(format!("it has {count} contracts, where nodes allow one"))) }
}
