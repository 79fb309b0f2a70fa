//! One transaction: its id, its leaf of the block's tree, and what its bytes say.

use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::contract::{Contract, amount};
use super::network::Rules;
use super::protobuf::{self, Message, Writer};
use super::wire::{self, Outcome, Ret};
use super::{Hash, check};
use crate::chain::malformed;
use crate::model::Height;
use crate::pool::Fault;

const MEMO: usize = 10;
const CONTRACTS: usize = 11;
const FEE_LIMIT: usize = 18;

/// All of it but the outcome is under its id.
pub struct Transaction {
    pub id: Hash,
    pub contract: Contract,
    pub memo: Box<[u8]>,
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
    ret: Writer,
    whole: Writer,
}

impl<'a> Decoder<'a> {
    /// For the block at this height.
    pub fn new(rules: &'a Rules, height: Height) -> Self {
        let (raw, signature, ret, whole) = Default::default();
        Self { rules, height, raw, signature, ret, whole }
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
        let (memo, fee_limit) = (bytes[MEMO].into(), amount(numbers[FEE_LIMIT]));

        self.whole.0.clear();
        self.whole.item(1, &self.raw);
        for signature in tx.signature.iter() {
            signature.decode_into(&mut self.signature)?;
            self.whole.item(2, &self.signature);
        }
        let mut outcome = None;
        for ret in tx.ret.iter() {
            let ret: Ret = serde_json::from_str(ret.get()).map_err(malformed)?;
            outcome.get_or_insert(ret.outcome);
            encode_ret(&ret, &mut self.ret)?;
            self.whole.item(5, &self.ret.0);
        }
        let decoded = Transaction { id, contract, memo, fee_limit, outcome: outcome.unwrap_or_default() };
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

/// What cannot be written back is as good as hidden: the block then does not give its root.
fn encode_ret(ret: &Ret, encoded: &mut Writer) -> Result<(), Fault> {
    let text = |json: Option<&RawValue>| json.and_then(|json| serde_json::from_str::<String>(json.get()).ok());
    encoded.0.clear();
    encoded.number(1, ret.fee);
    encoded.number(2, (text(ret.ret).as_deref() == Some("FAILED")).into());
    encoded.number(3, ret.outcome as i64);
    encoded.bytes(14, text(ret.asset_issue_id).unwrap_or_default().as_bytes());
    encoded.number(15, ret.withdraw_amount);
    encoded.number(16, ret.unfreeze_amount);
    encoded.number(18, ret.exchange_received_amount);
    encoded.number(19, ret.exchange_inject_another_amount);
    encoded.number(20, ret.exchange_withdraw_another_amount);
    encoded.number(21, ret.exchange_id);
    encoded.number(22, ret.shielded_transaction_fee);
    encoded.bytes(25, &ret.order_id.bytes()?);
    encoded.number(27, ret.withdraw_expire_amount);
    Ok(())
}
