//! JSON-RPC envelopes, and the classes of the errors that nodes and providers put in them.

use std::borrow::Cow;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::fill::Fill;
use super::json::Json;
use super::list::{self, List};
use super::malformed;
use crate::pool::{EndpointId, Fault, FaultKind, Pool, Reply, Request, Route};

/// No more of an error than this is looked at.
const EXCERPT_BYTES: usize = 8192;
/// Enough for an envelope's keys before its result or error.
const OPENING_BYTES: usize = 256;

pub const ANSWERED_NULL: &str = "the node answered null";

/// Tried in order, since one code can mean several things and the text decides.
const PHRASES: &[(FaultKind, &[&str])] = &[
    (
        FaultKind::Refused,
        &[
            "monthly capacity",
            "daily request",
            "quota",
            "invalid api key",
            "invalid project id",
            "must be authenticated",
            "unauthorized",
        ],
    ),
    (
        FaultKind::TooLarge,
        &[
            "batch too large",
            "batch limit",
            "batch size",
            "batch is too",
            "in a batch",
            "response too large",
            "response is too big",
            "response size",
        ],
    ),
    (
        FaultKind::Throttled,
        &["rate limit", "too many requests", "request limit", "compute units", "credits limited", "work queue depth"],
    ),
    (
        FaultKind::Unsupported,
        &[
            "method not found",
            "does not exist/is not available",
            "unsupported method",
            "method not allowed",
            "method is not allowed",
            "method is not available",
            "not whitelisted",
            "is disabled",
            "not supported",
        ],
    ),
    (
        FaultKind::Absent,
        &[
            "pruned",
            "header not found",
            "block not found",
            "unknown block",
            "block not available",
            "out of range",
            "beyond current head",
            "requested a future epoch",
            "indexing is in progress",
            "unfinalized",
            "invalid block height",
            "missing trie node",
            "less receipts than expected",
            "archive",
        ],
    ),
];

/// A single call, which the pool counts and judges under its method's name.
pub fn request(method: &'static str, params: Value) -> Request {
    Request {
        name: method,
        method,
        path: "",
        body: call(1, method, params).to_string().into(),
        calls: 1,
        timeout_factor: 1,
        opens_as_error,
    }
}

/// The first call to a node of an unknown kind. It is made once, since the node may well be of another family.
pub async fn introduce(
    pool: &Pool,
    endpoint: EndpointId,
    method: &'static str,
    params: Value,
) -> Result<String, Fault> {
    let check = |reply: &Reply| match result(reply) {
        Err(fault) if matches!(reply.status, 404 | 405) => Err(Fault { kind: FaultKind::Unsupported, ..fault }),
        outcome => outcome,
    };
    let request = Request { method: "introduction", ..request(method, params) };
    Ok(pool.call(Route::probe(endpoint).attempts(1), request, check).await?.value)
}

/// One call for each set of parameters, numbered from 0.
pub fn batch(method: &'static str, params: impl Iterator<Item = Value>) -> Request {
    let calls: Vec<_> = params.enumerate().map(|(id, params)| call(id, method, params)).collect();
    // Not every node takes batches.
    let body = if let [only] = &calls[..] { only.to_string() } else { json!(calls).to_string() };
    Request {
        name: method,
        method,
        path: "",
        body: body.into(),
        calls: calls.len() as u32,
        timeout_factor: 1,
        opens_as_error,
    }
}

fn call(id: usize, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

/// The reply to one call. An error counts even if a result stands beside it.
#[derive(Deserialize)]
struct Envelope<'a, T> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    result: Option<T>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

impl<T> Envelope<'_, T> {
    fn open_optional(self, status: u16) -> Result<Option<T>, Fault> {
        self.error.map_or(Ok(self.result), |error| Err(rpc_fault(status, error.get())))
    }

    fn open(self, status: u16) -> Result<T, Fault> {
        self.open_optional(status)?.ok_or_else(|| FaultKind::Absent.because(ANSWERED_NULL))
    }
}

/// The result of a single call, parsed in one pass. `null` is [`FaultKind::Absent`].
pub fn result<'a, T: Deserialize<'a>>(reply: &'a Reply) -> Result<T, Fault> {
    parse::<Envelope<T>>(reply, serde_json::from_str)?.open(reply.status)
}

/// As [`result`], for a call to which `null` is an answer.
pub fn optional_result<'a, T: Deserialize<'a>>(reply: &'a Reply) -> Result<Option<T>, Fault> {
    parse::<Envelope<T>>(reply, serde_json::from_str)?.open_optional(reply.status)
}

/// As [`result`], for a type that nests only through [`List`], which has a deeper limit of its own.
pub fn deep_result<'a, T: Deserialize<'a>>(reply: &'a Reply) -> Result<T, Fault> {
    let from_str = |text| {
        let mut deserializer = serde_json::Deserializer::from_str(text);
        deserializer.disable_recursion_limit();
        Deserialize::deserialize(&mut deserializer)
    };
    parse::<Envelope<T>>(reply, from_str)?.open(reply.status)
}

/// As [`result`], for the large replies on which a general parser would spend most of a block's time.
pub fn filled<'a, T: Fill<'a>>(reply: &'a Reply) -> Result<T, Fault> {
    list::allow_for(reply.body.len());
    walk_result(reply, T::read)?.ok_or_else(|| why_no_result(reply))
}

/// What `read` makes of a single call's result. `None` if the reply is null or an error, even beside a result.
pub fn walk_result<'a, T>(
    reply: &'a Reply,
    read: impl Fn(&mut Json<'a>) -> Result<T, Fault>,
) -> Result<Option<T>, Fault> {
    if reply.status != 200 || opens_as_error(&reply.body) || !reply.body.trim_ascii_start().starts_with(b"{") {
        return Ok(None);
    }
    let (mut result, mut has_error) = (None, false);
    Json::new(&reply.body).object(|json, name| {
        match name {
            b"result" => result = json.nullable(&read)?,
            b"error" => has_error = json.nullable(Json::skip)?.is_some(),
            _ => json.skip()?,
        }
        Ok(())
    })?;
    Ok(result.filter(|_| !has_error))
}

/// The fault in a reply for which [`walk_result`] has given `None`.
pub fn why_no_result(reply: &Reply) -> Fault {
    result::<IgnoredAny>(reply).err().unwrap_or_else(|| malformed("it holds no result"))
}

/// What came of one call of a batch. `None` if the reply leaves it out.
pub type Outcome<'a> = Option<Result<&'a RawValue, Fault>>;

/// One for each call, in their order. It fails if the reply has none.
pub fn batch_outcomes(reply: &Reply, calls: usize) -> Result<Vec<Outcome<'_>>, Fault> {
    if !reply.body.trim_ascii_start().starts_with(b"[") {
        let only = result(reply)?;
        return if calls == 1 { Ok(vec![Some(Ok(only))]) } else { Err(malformed("one result for a whole batch")) };
    }
    let mut outcomes = vec![None; calls];
    let mut fault = FaultKind::Absent.because("the node answered none of the batch");
    for item in parse::<List<Envelope<&RawValue>>>(reply, serde_json::from_str)?.0 {
        let id = item.id.and_then(|id| id.get().parse::<usize>().ok());
        match (id.and_then(|id| outcomes.get_mut(id)), item.open(reply.status)) {
            (Some(unanswered @ None), outcome) => *unanswered = Some(outcome),
            (_, Ok(_)) => return Err(malformed("a batch holds an unknown or repeated id")),
            (_, Err(failure)) => fault = failure,
        }
    }
    if outcomes.iter().any(Option::is_some) { Ok(outcomes) } else { Err(fault) }
}

/// The results of a batch in the order of its calls, with `None` where one is missing or failed. It fails if all are.
pub fn batch_results(reply: &Reply, calls: usize) -> Result<Vec<Option<Box<RawValue>>>, Fault> {
    let outcomes = batch_outcomes(reply, calls)?;
    match outcomes.iter().flatten().last() {
        Some(Err(fault)) if outcomes.iter().flatten().all(Result::is_err) => Err(fault.clone()),
        _ => Ok(outcomes.into_iter().map(|outcome| Some(outcome?.ok()?.to_owned())).collect()),
    }
}

fn parse<'a, T>(reply: &'a Reply, from_str: impl FnOnce(&'a str) -> serde_json::Result<T>) -> Result<T, Fault> {
    if reply.status != 200 {
        return Err(match serde_json::from_slice::<Envelope<&RawValue>>(&reply.body) {
            // Where the error has no message, the rest of the body may.
            Ok(Envelope { error: Some(error), .. })
                if error.get().starts_with('"') || error.get().contains("\"message\"") =>
            {
                rpc_fault(reply.status, error.get())
            }
            _ => http_fault(reply),
        });
    }
    let text = std::str::from_utf8(&reply.body).map_err(malformed)?;
    list::allow_for(text.len());
    from_str(text).map_err(|error| if opens_as_error(&reply.body) { http_fault(reply) } else { malformed(error) })
}

/// Whether these first bytes are no JSON, or an envelope that comes to an error before any result.
pub fn opens_as_error(body: &[u8]) -> bool {
    let visible = body.iter().take(EXCERPT_BYTES).filter(|byte| !byte.is_ascii_whitespace());
    let start: Vec<_> = visible.take(OPENING_BYTES).copied().collect();
    let start = String::from_utf8_lossy(&start);
    let Some(envelope) = start.strip_prefix('{') else { return !start.starts_with('[') };
    let before_any_value = envelope.split(['{', '[']).next().unwrap_or_default();
    let error = before_any_value.split_once(r#""error":"#);
    error.is_some_and(|(before, after)| !after.starts_with("null") && !before.contains(r#""result":""#))
}

fn excerpt(body: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(&body[..body.len().min(EXCERPT_BYTES)])
}

/// A reply that holds no whole JSON error, such as a proxy's page.
pub fn http_fault(reply: &Reply) -> Fault {
    classify(reply.status, None, &excerpt(&reply.body))
}

fn rpc_fault(status: u16, error: &str) -> Fault {
    let excerpt = excerpt(error.as_bytes());
    let Ok(error) = serde_json::from_str::<Value>(&excerpt) else { return classify(status, None, &excerpt) };
    let text = error["message"].as_str().or(error.as_str()).unwrap_or("an error without a message");
    let mut fault = classify(status, error["code"].as_i64(), text);
    let named = error.pointer("/data/rate/backoff_seconds").and_then(Value::as_f64);
    fault.retry_after = named.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).or(fault.retry_after);
    fault
}

/// The fault for an HTTP status, the code of the JSON-RPC error if there is one, and its text.
fn classify(status: u16, code: Option<i64>, text: &str) -> Fault {
    let lower = text.to_lowercase();
    let by_text = PHRASES.iter().find(|(_, phrases)| phrases.iter().any(|phrase| lower.contains(phrase)));
    let kind = match (by_text, status, code) {
        (_, _, Some(-28)) => FaultKind::WarmingUp,
        (_, _, Some(-32601)) => FaultKind::Unsupported,
        // A quota by the second or the minute comes as 429 too, and passes quickly.
        (_, 429, _) if lower.contains("quota") && (lower.contains("second") || lower.contains("minute")) => {
            FaultKind::Throttled
        }
        (Some((kind, _)), _, _) => *kind,
        // Bitcoin Core says this much of a call that is not on its list, which may be that of another family.
        (_, 403, _) if text.is_empty() => {
            return FaultKind::Unsupported.because("refused the credentials or this call (HTTP 403)");
        }
        (_, 401..=403, _) => FaultKind::Refused,
        (_, 429, _) | (_, _, Some(429 | 1015 | -32005 | -32007 | -32009 | -32012 | -32090)) => FaultKind::Throttled,
        (_, 413, _) | (_, _, Some(-32003 | -32020 | -32614)) => FaultKind::TooLarge,
        (_, _, Some(-32004)) => FaultKind::Unsupported,
        (_, _, Some(4444 | -39001 | -5 | -8)) => FaultKind::Absent,
        _ => FaultKind::Unknown,
    };
    let source = code.map_or(format!("HTTP {status}"), |code| format!("error {code}"));
    let message = match kind {
        FaultKind::Refused => format!("refused the credentials or the quota is spent ({source}) {text}"),
        FaultKind::WarmingUp => format!("the node is warming up: {text}"),
        _ => format!("{source} {text}"),
    };
    Fault { retry_after: named_delay(&lower), ..kind.because(message) }
}

/// Reads a delay such as `retry in 10m0s`.
fn named_delay(text: &str) -> Option<Duration> {
    let (_, rest) = text.split_once("retry in ").or_else(|| text.split_once("try again in "))?;
    humantime::parse_duration(rest.split_whitespace().next()?.trim_end_matches(['.', ','])).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pool::FaultKind::*;

    fn reply(status: u16, body: impl ToString) -> Reply {
        Reply::new(status, body.to_string())
    }

    fn fault(status: u16, code: i64, message: &str) -> Fault {
        result::<u8>(&reply(status, json!({ "error": { "code": code, "message": message } }))).unwrap_err()
    }

    #[test]
    fn errors_are_classed_by_text_before_code() {
        for (status, code, message, kind) in [
            (200, -32005, "Too many requests", Throttled),
            (200, -32005, "Batch size limit exceeded", TooLarge),
            (200, -32005, "daily request count exceeded, request rate limited", Refused),
            (200, -32005, "limit exceeded", Throttled),
            (200, 429, "exceeded its compute units per second capacity", Throttled),
            (429, 429, "Monthly capacity limit exceeded", Refused),
            (200, -32600, "batch too large", TooLarge),
            (413, -32614, "whatever", TooLarge),
            (200, 4444, "pruned history unavailable", Absent),
            (200, 3, "Unknown block", Absent),
            (403, -32000, "method not allowed", Unsupported),
            (403, -32602, "Archive requests require a personal token", Absent),
            (404, -32601, "Method not found", Unsupported),
            (500, -28, "Loading block index…", WarmingUp),
            (500, -1, "Block not available (pruned data)", Absent),
            (500, -8, "Block height out of range", Absent),
            (200, -31999, "never seen before", Unknown),
        ] {
            assert_eq!(fault(status, code, message).kind, kind, "{message}");
        }
    }

    #[test]
    fn bodies_without_a_json_error_are_classed_too() {
        for (status, body, kind) in [
            (503, "Work queue depth exceeded", Throttled),
            (500, "Work queue depth exceeded", Throttled),
            (401, "", Refused),
            (502, "<html>Bad Gateway</html>", Unknown),
            (200, r#"{"result":"#, Unknown),
            (200, r#"{"result":null,"error":null}"#, Absent),
        ] {
            assert_eq!(result::<u8>(&reply(status, body)).unwrap_err().kind, kind, "{body}");
        }
    }

    #[test]
    fn a_long_error_is_known_and_classed_by_its_start() {
        let long = format!("rate limit {}", "x".repeat(1 << 20));
        let body = json!({ "jsonrpc": "2.0", "id": 1, "error": { "code": -32000, "message": long } }).to_string();
        for length in [body.len(), 1 << 16] {
            let fault = result::<u8>(&reply(200, &body[..length])).unwrap_err();
            assert!(fault.kind == Throttled && fault.message.len() < 2 * EXCERPT_BYTES);
        }
        for (start, is_error) in [
            (&*body, true),
            (r#" { "result": null, "error" : "no"#, true),
            ("<html>", true),
            (r#"{"error":null,"result":"00"#, false),
            (r#"{"result":[{"error":"out of gas""#, false),
            (r#"[{"error":{"code":1}},{"result":"#, false),
        ] {
            assert_eq!(opens_as_error(start.as_bytes()), is_error, "{start:.40}");
        }
    }

    #[test]
    fn a_delay_named_in_an_error_is_kept() {
        let named = fault(429, -32090, "call rate limit exhausted, retry in 10m0s");
        assert_eq!(named.retry_after, Some(Duration::from_secs(600)));
        let body = json!({ "error": { "code": -32005, "message": "", "data": { "rate": { "backoff_seconds": 30 } } } });
        assert_eq!(result::<u8>(&reply(200, body)).unwrap_err().retry_after, Some(Duration::from_secs(30)));
    }

    #[test]
    fn a_batch_is_matched_by_id() {
        let texts = |body: Value| {
            let results = batch_results(&reply(200, body), 3).map_err(|fault| fault.kind)?;
            Ok(results.iter().map(|result| result.as_ref().map_or("-", |raw| raw.get())).collect::<String>())
        };
        assert_eq!(texts(json!([{ "id": 2, "result": 9 }, { "id": 0, "result": 7 }])), Ok("7-9".to_owned()));
        assert_eq!(texts(json!([{ "id": 0, "result": 7 }, { "id": 0, "result": 7 }])), Err(Unknown));
        assert_eq!(texts(json!([{ "id": 3, "result": 7 }])), Err(Unknown));
        assert_eq!(texts(json!([{ "id": null, "error": { "message": "batch too large" } }])), Err(TooLarge));
        assert_eq!(texts(json!({ "error": { "message": "batch limit 100 exceeded" } })), Err(TooLarge));
    }
}
