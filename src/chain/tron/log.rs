//! Logs, and the token transfers in them. Anyone can emit any log, so one that fits no standard exactly yields nothing.

use alloy_primitives::{U256, hex};

use super::account::Account;
use super::{Word, wire};
use crate::chain::malformed;
use crate::pool::Fault;

/// `Transfer(address,address,uint256)`.
const TRANSFER: Word = hex!("ddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef");
const MAX_TOPICS: usize = 4;

/// The node's word on what a contract has emitted.
pub struct Log {
    pub emitter: Account,
    pub topics: Box<[Word]>,
    pub data: Box<[u8]>,
}

/// What a log says has moved. Nothing here shows that its contract is a real token.
pub struct TokenTransfer {
    pub from: Account,
    pub to: Account,
    pub amount: U256,
    /// `Some` for TRC-721.
    pub token_id: Option<U256>,
}

impl Log {
    /// Its address has no prefix, and may lack its leading zeros.
    pub fn decode(log: &wire::Log) -> Result<Self, Fault> {
        let mut address = [0; 20];
        let start = address.len().checked_sub(log.address.0.len() / 2);
        let start = start.ok_or_else(|| malformed("a log's address is longer than 20 bytes"))?;
        const_hex::decode_to_slice(log.address.0, &mut address[start..]).map_err(malformed)?;
        if log.topics.len() > MAX_TOPICS {
            return Err(malformed(format!("a log has more than {MAX_TOPICS} topics")));
        }
        let mut topics = Vec::with_capacity(log.topics.len());
        for topic in log.topics.iter() {
            topics.push(topic.hash()?);
        }
        Ok(Self { emitter: Account::of_contract(address), topics: topics.into(), data: log.data.bytes()?.into() })
    }

    /// `None` unless it is exactly a transfer of TRC-20 or TRC-721.
    pub fn token_transfer(&self) -> Option<TokenTransfer> {
        let number = |word: &Word| U256::from_be_bytes(*word);
        let (from, to, amount, token_id) = match (&*self.topics, self.data.as_chunks()) {
            ([TRANSFER, from, to], ([amount], [])) => (from, to, number(amount), None),
            ([TRANSFER, from, to, id], ([], [])) => (from, to, U256::ONE, Some(number(id))),
            _ => return None,
        };
        Some(TokenTransfer { from: Account::from_word(from), to: Account::from_word(to), amount, token_id })
    }

    /// Whether it is a `Transfer` that cannot be read.
    pub fn is_odd_transfer(&self) -> bool {
        self.topics.first() == Some(&TRANSFER) && self.token_transfer().is_none()
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.topics) + self.data.len()
    }
}
