//! What is read of one transaction's JSON. Text is borrowed from the reply, and logs are passed over.

use base64::Engine;
use serde::Deserialize;

use super::signed::{MOST_KEYS, NEWEST_VERSION, newer_version};
use crate::chain::json::Json;
use crate::chain::malformed;
use crate::pool::Fault;

/// The library has its quicker engine only for these processors.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
static BASE64: std::sync::LazyLock<base64::engine::Simd> =
    std::sync::LazyLock::new(|| base64::engine::Simd::standard(base64::engine::general_purpose::PAD));
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
static BASE64: base64::engine::GeneralPurpose = base64::prelude::BASE64_STANDARD;

/// Few lists have to grow beyond this.
const USUAL_KEYS: usize = 32;

/// One item of a block's list.
#[derive(Default)]
pub struct Transaction<'a> {
    /// Its own bytes.
    pub signed: Vec<u8>,
    pub meta: Option<Meta<'a>>,
}

/// What the node says came of a transaction. A list that is `None` was not recorded, and so is not known to be empty.
#[derive(Default)]
pub struct Meta<'a> {
    /// JSON, or `None` for a success. New shapes of it appear from time to time.
    pub error: Option<&'a [u8]>,
    pub fee: u64,
    pub compute_units: Option<u64>,
    pub pre_balances: Vec<u64>,
    pub post_balances: Vec<u64>,
    /// The JSON of each list, for [`token_balances`]. They are two fifths of a block, and most need not be parsed.
    pub pre_token_balances: Option<&'a [u8]>,
    pub post_token_balances: Option<&'a [u8]>,
    /// The keys that it takes from lookup tables.
    pub loaded_writable: Vec<&'a [u8]>,
    pub loaded_readonly: Vec<&'a [u8]>,
    /// The JSON of a list of [`InnerInstructions`], which is parsed only where it may hold a memo.
    pub inner_instructions: Option<&'a [u8]>,
    /// In old blocks, the rent that its accounts paid.
    pub rewards: Vec<Reward<'a>>,
}

/// One token account's state.
#[derive(Clone, Copy)]
pub struct TokenBalance<'a> {
    pub account_index: u8,
    pub mint: &'a [u8],
    /// Empty in old history.
    pub owner: &'a [u8],
    pub amount: u64,
    /// All of it, as it is written.
    source: &'a [u8],
}

/// Those that one instruction of the transaction has led to.
#[derive(Deserialize)]
pub struct InnerInstructions<'a> {
    #[serde(borrow)]
    pub instructions: Vec<InnerInstruction<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InnerInstruction<'a> {
    pub program_id_index: u8,
    /// In Base58.
    pub data: &'a str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reward<'a> {
    pub pubkey: &'a str,
    pub lamports: i64,
    pub reward_type: Option<&'a str>,
}

/// For a field that every node gives.
pub fn required<T>(name: &str, field: Option<T>) -> Result<T, Fault> {
    field.ok_or_else(|| malformed(format_args!("`{name}` is missing")))
}

/// A list with at most one item for each of a transaction's keys.
fn by_key<'a, T>(
    json: &mut Json<'a>,
    mut read: impl FnMut(&mut Json<'a>) -> Result<T, Fault>,
) -> Result<Vec<T>, Fault> {
    let mut items = Vec::new();
    json.array(|json| {
        match items.len() {
            0 => items.reserve(USUAL_KEYS),
            MOST_KEYS => return Err(malformed("a list is longer than a transaction's keys can be")),
            _ => {}
        }
        items.push(read(json)?);
        Ok(())
    })?;
    Ok(items)
}

impl<'a> Transaction<'a> {
    pub fn read(json: &mut Json<'a>) -> Result<Self, Fault> {
        let mut transaction = Self::default();
        json.object(|json, name| {
            match name {
                b"transaction" => transaction.signed = signed_bytes(json)?,
                b"meta" => transaction.meta = json.nullable(Meta::read)?,
                b"version" => refuse_newer(json.source()?)?,
                _ => json.skip()?,
            }
            Ok(())
        })?;
        Ok(transaction)
    }
}

/// From a list of the text and the name of its encoding.
fn signed_bytes(json: &mut Json) -> Result<Vec<u8>, Fault> {
    let mut bytes = None;
    json.array(|json| match bytes {
        None => BASE64.decode(json.text()?).map(|decoded| bytes = Some(decoded)).map_err(malformed),
        Some(_) if json.word()? == b"base64" => Ok(()),
        Some(_) => Err(malformed("a transaction is not in base64")),
    })?;
    required("transaction", bytes)
}

/// The version is `"legacy"` or a number.
fn refuse_newer(version: &[u8]) -> Result<(), Fault> {
    match version.first().is_some_and(u8::is_ascii_digit).then(|| Json::new(version).unsigned()).transpose()? {
        Some(newer) if newer > NEWEST_VERSION.into() => Err(newer_version(format_args!("it has version {newer}"))),
        _ => Ok(()),
    }
}

impl<'a> Meta<'a> {
    fn read(json: &mut Json<'a>) -> Result<Self, Fault> {
        let (mut meta, mut error, mut fee) = (Self::default(), None, None);
        json.object(|json, name| {
            match name {
                b"err" => error = Some(json.nullable(Json::source)?),
                b"fee" => fee = Some(json.unsigned()?),
                b"computeUnitsConsumed" => meta.compute_units = json.nullable(Json::unsigned)?,
                b"preBalances" => meta.pre_balances = by_key(json, Json::unsigned)?,
                b"postBalances" => meta.post_balances = by_key(json, Json::unsigned)?,
                b"preTokenBalances" => meta.pre_token_balances = json.nullable(Json::source_of_flat_list)?,
                b"postTokenBalances" => meta.post_token_balances = json.nullable(Json::source_of_flat_list)?,
                b"loadedAddresses" => drop(json.nullable(|json| meta.read_loaded_addresses(json))?),
                b"innerInstructions" => meta.inner_instructions = json.nullable(Json::source)?,
                b"rewards" => meta.rewards = json.nullable(Json::parse)?.unwrap_or_default(),
                _ => json.skip()?,
            }
            Ok(())
        })?;
        Ok(Self { error: required("err", error)?, fee: required("fee", fee)?, ..meta })
    }

    fn read_loaded_addresses(&mut self, json: &mut Json<'a>) -> Result<(), Fault> {
        json.object(|json, name| {
            match name {
                b"writable" => self.loaded_writable = by_key(json, Json::word)?,
                b"readonly" => self.loaded_readonly = by_key(json, Json::word)?,
                _ => json.skip()?,
            }
            Ok(())
        })
    }
}

/// Parses one of a transaction's two lists. What it repeats of the `other` is only compared.
pub fn token_balances<'a>(list: &'a [u8], other: &[TokenBalance<'a>]) -> Result<Vec<TokenBalance<'a>>, Fault> {
    let mut other = other.iter();
    by_key(&mut Json::new(list), |json| match other.next() {
        Some(same) if json.takes(same.source) => Ok(*same),
        _ => TokenBalance::read(json),
    })
}

impl<'a> TokenBalance<'a> {
    fn read(json: &mut Json<'a>) -> Result<Self, Fault> {
        let (mut account_index, mut mint, mut owner, mut amount) = (None, None, None, None);
        let mut field = |json: &mut Json<'a>, name: &[u8]| {
            match name {
                b"accountIndex" => account_index = Some(u8::try_from(json.unsigned()?).map_err(malformed)?),
                b"mint" => mint = Some(json.word()?),
                b"owner" => owner = json.nullable(Json::word)?,
                b"uiTokenAmount" => amount = smallest_units(json)?,
                _ => json.skip()?,
            }
            Ok(())
        };
        let ((), source) = json.with_source(|json| json.object(&mut field))?;
        Ok(Self {
            account_index: required("accountIndex", account_index)?,
            mint: required("mint", mint)?,
            owner: owner.unwrap_or_default(),
            amount: required("amount", amount)?,
            source,
        })
    }
}

/// The other forms of the amount are rounded or scaled.
fn smallest_units(json: &mut Json) -> Result<Option<u64>, Fault> {
    let mut amount = None;
    json.object(|json, name| match name {
        b"amount" => json.quoted_unsigned().map(|number| amount = Some(number)),
        _ => json.skip(),
    })?;
    Ok(amount)
}
