//! A transaction's `ret`: a list of results, of which the first says how its call ended.
//!
//! All else in it is the sender's to fill, and counts only for the root. So no value there may fail a block: what cannot
//! be written back is as good as hidden.

use std::borrow::Cow;
use std::fmt::{self, Formatter};

use serde::Deserialize;
use serde::de::{Deserializer, SeqAccess, Visitor};

use super::protobuf::Writer;

/// How the virtual machine ended, in the order of the codes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Outcome {
    /// None is given.
    #[default]
    Default,
    Success,
    Revert,
    BadJumpDestination,
    OutOfMemory,
    PrecompiledContract,
    StackTooSmall,
    StackTooLarge,
    IllegalOperation,
    StackOverflow,
    OutOfEnergy,
    OutOfTime,
    JvmStackOverFlow,
    Unknown,
    TransferFailed,
    InvalidCode,
    /// A name that is newer than this list.
    #[serde(other)]
    Other,
}

/// Its texts are bytes, since some nodes print a sender's as no valid UTF-8.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Ret<'a> {
    fee: i64,
    #[serde(borrow)]
    ret: Cow<'a, [u8]>,
    #[serde(rename = "contractRet")]
    outcome: Outcome,
    #[serde(borrow, rename = "assetIssueID")]
    asset_issue_id: Cow<'a, [u8]>,
    withdraw_amount: i64,
    unfreeze_amount: i64,
    exchange_received_amount: i64,
    exchange_inject_another_amount: i64,
    exchange_withdraw_another_amount: i64,
    exchange_id: i64,
    shielded_transaction_fee: i64,
    #[serde(borrow, rename = "orderId")]
    order_id: Cow<'a, [u8]>,
    withdraw_expire_amount: i64,
}

impl Ret<'_> {
    fn encoded(&self) -> Vec<u8> {
        let mut encoded = Writer::default();
        encoded.number(1, self.fee);
        encoded.number(2, (*self.ret == *b"FAILED").into());
        encoded.number(3, self.outcome as i64);
        encoded.bytes(14, &self.asset_issue_id);
        encoded.number(15, self.withdraw_amount);
        encoded.number(16, self.unfreeze_amount);
        encoded.number(18, self.exchange_received_amount);
        encoded.number(19, self.exchange_inject_another_amount);
        encoded.number(20, self.exchange_withdraw_another_amount);
        encoded.number(21, self.exchange_id);
        encoded.number(22, self.shielded_transaction_fee);
        encoded.bytes(25, &const_hex::decode(&self.order_id).unwrap_or_default());
        encoded.number(27, self.withdraw_expire_amount);
        encoded.0
    }
}

/// The list, folded as it is parsed. A sender can add thousands of empty results, which kept apart would fill the memory.
#[derive(Default)]
pub struct Rets {
    /// `None` if the list is empty.
    pub outcome: Option<Outcome>,
    /// As the fields of a transaction.
    pub encoded: Writer,
}

impl<'de> Deserialize<'de> for Rets {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Rets {
    type Value = Self;

    fn expecting(&self, formatter: &mut Formatter) -> fmt::Result {
        formatter.write_str("a list of results")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(ret) = list.next_element::<Ret>()? {
            self.outcome.get_or_insert(ret.outcome);
            self.encoded.item(5, &ret.encoded());
        }
        Ok(self)
    }
}
