//! Replies as nodes send them, and the errors in them.

use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::name::Name;
use crate::chain::list::{self, List};
use crate::chain::{jsonrpc, malformed};
use crate::pool::{Fault, FaultKind, Reply};

const UNKNOWN_BLOCK: i64 = 3_100_002;
const DECODED_DATA: &str = "an action's data is decoded";

#[derive(Deserialize)]
pub struct Info<'a> {
    pub chain_id: &'a str,
    pub head_block_num: u32,
    pub head_block_id: &'a str,
    pub last_irreversible_block_num: u32,
    pub last_irreversible_block_id: Option<&'a str>,
}

/// The reply of `get_block`, or of `get_raw_block`, which has no id and leaves the extensions as bytes.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct Block<'a> {
    pub id: Option<&'a str>,
    pub timestamp: &'a str,
    pub producer: Name,
    pub confirmed: u16,
    pub previous: &'a str,
    pub transaction_mroot: &'a str,
    pub action_mroot: &'a str,
    pub schedule_version: u32,
    pub new_producers: Option<Schedule<'a>>,
    pub header_extensions: Option<List<Extension<'a>>>,
    pub new_protocol_features: Option<List<ProtocolFeature<'a>>>,
    pub new_producer_schedule: Option<&'a RawValue>,
    pub finality_extension: Option<Finality<'a>>,
    #[serde(default)]
    pub transactions: List<Receipt<'a>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct Schedule<'a> {
    pub version: u32,
    pub producers: List<Producer<'a>>,
}

#[derive(Deserialize)]
pub struct Producer<'a> {
    pub producer_name: Name,
    pub block_signing_key: &'a str,
}

/// A pair or an object.
#[derive(Deserialize)]
pub struct Extension<'a> {
    pub r#type: u16,
    pub data: &'a str,
}

#[derive(Deserialize)]
pub struct ProtocolFeature<'a> {
    pub feature_digest: &'a str,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct Finality<'a> {
    pub qc_claim: Claim,
    pub new_finalizer_policy_diff: Option<&'a RawValue>,
    pub new_proposer_policy_diff: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub struct Claim {
    pub block_num: u32,
    pub is_strong_qc: bool,
}

/// In the order of their codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Executed,
    SoftFail,
    HardFail,
    Delayed,
    Expired,
}

impl Status {
    /// Whether anything ran and was kept: the transaction itself, or after a soft failure its error handler.
    pub fn took_effect(self) -> bool {
        matches!(self, Self::Executed | Self::SoftFail)
    }
}

#[derive(Deserialize)]
pub struct Receipt<'a> {
    pub status: Status,
    pub cpu_usage_us: u32,
    pub net_usage_words: u32,
    #[serde(borrow)]
    trx: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct Packed<'a> {
    pub signatures: List<&'a str>,
    pub compression: &'a RawValue,
    pub packed_context_free_data: &'a str,
    pub packed_trx: &'a str,
}

/// What a receipt shows of its transaction.
pub enum Content<'a> {
    /// A deferred transaction, whose actions the block does not show.
    Id(&'a str),
    Packed(Packed<'a>),
}

impl<'a> Receipt<'a> {
    /// Takes both forms: the bare value, and a pair of the variant's number and the value.
    pub fn content(&self) -> serde_json::Result<Content<'a>> {
        let mut text = self.trx.get();
        if text.starts_with('[') {
            text = serde_json::from_str::<(u8, &RawValue)>(text)?.1.get();
        }
        if text.starts_with('"') {
            serde_json::from_str(text).map(Content::Id)
        } else {
            serde_json::from_str(text).map(Content::Packed)
        }
    }
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct Trace<'a> {
    pub id: &'a str,
    pub transactions: List<TransactionTrace<'a>>,
    query_time_ms: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct TransactionTrace<'a> {
    pub id: &'a str,
    /// Early versions give none, and trace only what took effect.
    pub status: Option<Status>,
    pub actions: List<ActionTrace<'a>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct ActionTrace<'a> {
    /// A number, or its digits in quotes once it passes 32 bits.
    pub global_sequence: Option<&'a RawValue>,
    pub receiver: Name,
    pub account: Name,
    pub action: Name,
    pub authorization: List<Authorization>,
    #[serde(deserialize_with = "undecoded")]
    pub data: &'a str,
}

#[derive(Deserialize)]
pub struct Authorization {
    pub account: Name,
    pub permission: Name,
}

/// Any status but 200 is a fault, of the class that nodeos's error stands for.
pub fn parse<'a, T: Deserialize<'a>>(reply: &'a Reply) -> Result<T, Fault> {
    if reply.status != 200 {
        return Err(fault(reply));
    }
    list::allow_for(reply.body.len());
    serde_json::from_slice(&reply.body).map_err(malformed)
}

/// Hyperion answers on the same path, and cuts a block's actions at a limit with no sign of it.
pub fn parse_trace(reply: &Reply) -> Result<Trace<'_>, Fault> {
    let parsed = parse::<Trace>(reply);
    let is_hyperions = match &parsed {
        Ok(trace) => trace.query_time_ms.is_some(),
        Err(fault) => fault.message.contains(DECODED_DATA),
    };
    if is_hyperions {
        return Err(FaultKind::Unprovable.because(
            "its traces are Hyperion's, which may leave out a block's later actions and so lose deposits; \
             use nodeos itself",
        ));
    }
    parsed
}

/// An action's bytes in hex. Hyperion gives an object in their place.
fn undecoded<'de, D: Deserializer<'de>>(deserializer: D) -> Result<&'de str, D::Error> {
    let text = <&RawValue>::deserialize(deserializer)?.get();
    let problem = || D::Error::custom(if text.starts_with('{') { DECODED_DATA } else { "an action's data is no text" });
    text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).ok_or_else(problem)
}

fn fault(reply: &Reply) -> Fault {
    let body: Value = serde_json::from_slice(&reply.body[..reply.body.len().min(1 << 16)]).unwrap_or_default();
    let text = |pointer| body.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let message = format!("HTTP {} {} {}", reply.status, text("/message"), text("/error/details/0/message"));
    match reply.status {
        _ if body["error"]["code"] == UNKNOWN_BLOCK || message.contains("trace missing") => {
            FaultKind::Absent.because(message)
        }
        400 if message.to_lowercase().contains("host") => FaultKind::Refused.because(format!(
            "{}; on the node, name this host in http-alias, or set http-validate-host = false",
            message.trim_end()
        )),
        404 | 405 | 410 | 501 => FaultKind::Unsupported.because(message),
        503 if message.contains("Busy") => FaultKind::Throttled.because(message),
        _ => jsonrpc::http_fault(reply),
    }
}
