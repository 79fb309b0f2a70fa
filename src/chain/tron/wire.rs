//! Replies as java-tron sends them. It leaves out every field that is zero, false or empty.

use std::fmt::{self, Formatter};

use serde::Deserialize;
use serde::de::{Deserializer, Error, Visitor};

use super::Hash;
use super::ret::{Outcome, Rets};
use crate::chain::list::List;
use crate::chain::malformed;
use crate::pool::Fault;

/// Digits that are borrowed from the reply, and not known to be hex until they are decoded.
#[derive(Clone, Copy, Default)]
pub struct Hex<'a>(pub &'a [u8]);

impl Hex<'_> {
    /// Replaces what the buffer holds.
    pub fn decode_into(self, buffer: &mut Vec<u8>) -> Result<(), Fault> {
        buffer.resize(self.0.len() / 2, 0);
        const_hex::decode_to_slice(self.0, buffer).map_err(malformed)
    }

    /// Any number of them.
    pub fn bytes(self) -> Result<Vec<u8>, Fault> {
        const_hex::decode(self.0).map_err(malformed)
    }

    /// Exactly 32 bytes.
    pub fn hash(self) -> Result<Hash, Fault> {
        const_hex::decode_to_array(self.0).map_err(|_| malformed("not 32 bytes of hex"))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Hex<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // As bytes, since decoding them shows that they are text.
        deserializer.deserialize_bytes(HexVisitor)
    }
}

struct HexVisitor;

impl<'de> Visitor<'de> for HexVisitor {
    type Value = Hex<'de>;

    fn expecting(&self, formatter: &mut Formatter) -> fmt::Result {
        formatter.write_str("hex digits")
    }

    fn visit_borrowed_bytes<E: Error>(self, digits: &'de [u8]) -> Result<Hex<'de>, E> {
        Ok(Hex(digits))
    }
}

/// With `T` as `IgnoredAny`, its transactions are passed over.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a, T: Deserialize<'de>"))]
pub struct Block<'a, T = Transaction<'a>> {
    #[serde(rename = "blockID")]
    pub id: Hex<'a>,
    pub block_header: SignedHeader<'a>,
    #[serde(default = "List::default")]
    pub transactions: List<T>,
}

#[derive(Deserialize)]
pub struct SignedHeader<'a> {
    #[serde(borrow)]
    pub raw_data: Header<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Header<'a> {
    pub timestamp: i64,
    #[serde(rename = "txTrieRoot")]
    pub transactions_root: Hex<'a>,
    #[serde(rename = "parentHash")]
    pub parent: Hex<'a>,
    pub number: u64,
    pub witness_id: i64,
    pub witness_address: Hex<'a>,
    pub version: i32,
    #[serde(rename = "accountStateRoot")]
    pub state_root: Hex<'a>,
}

/// The reply of the range call.
#[derive(Deserialize)]
pub struct Range<'a> {
    #[serde(borrow)]
    pub block: List<Block<'a>>,
}

/// Its `raw_data` is not hashed and loses fields, so it is never read.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct Transaction<'a> {
    #[serde(rename = "txID")]
    pub id: Hex<'a>,
    pub raw_data_hex: Hex<'a>,
    #[serde(default)]
    pub signature: List<Hex<'a>>,
    #[serde(default)]
    pub ret: Rets,
}

/// What came of one transaction.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct Info<'a> {
    pub id: Hex<'a>,
    #[serde(default, rename = "blockNumber")]
    pub height: u64,
    #[serde(default, rename = "blockTimeStamp")]
    pub timestamp: i64,
    #[serde(default)]
    pub fee: u64,
    /// Rewards that are claimed.
    #[serde(default)]
    pub withdraw_amount: i64,
    /// Stake that comes back, by the first rules and by the second.
    #[serde(default)]
    pub unfreeze_amount: i64,
    #[serde(default)]
    pub withdraw_expire_amount: i64,
    #[serde(default)]
    pub receipt: Receipt,
    #[serde(default)]
    pub log: List<Log<'a>>,
    #[serde(default)]
    pub internal_transactions: List<Internal<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Receipt {
    pub result: Outcome,
    pub energy_usage_total: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Log<'a> {
    pub address: Hex<'a>,
    pub topics: List<Hex<'a>>,
    pub data: Hex<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Internal<'a> {
    pub caller_address: Hex<'a>,
    #[serde(rename = "transferTo_address")]
    pub recipient: Hex<'a>,
    #[serde(rename = "callValueInfo")]
    pub values: List<CallValue>,
    pub note: Hex<'a>,
    pub rejected: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CallValue {
    #[serde(rename = "callValue")]
    pub amount: i64,
    /// Empty for TRX.
    #[serde(rename = "tokenId")]
    pub token_id: String,
}

/// Its two blocks are written as `Num:N,ID:hex`.
#[derive(Deserialize)]
pub struct NodeInfo<'a> {
    pub block: &'a str,
    #[serde(rename = "solidityBlock")]
    pub solid_block: &'a str,
}
