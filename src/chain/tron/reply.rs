//! Opens a reply, or classes its error. java-tron sends most errors with the status 200.

use std::time::Duration;

use serde::Deserialize;

use crate::chain::{jsonrpc, list, malformed};
use crate::pool::{Fault, FaultKind, Reply, Suspension};

/// No more of an error than this is looked at.
const EXCERPT_BYTES: usize = 8192;
const USUAL_SUSPENSION: Duration = Duration::from_secs(30);
/// Past its daily quota, TronGrid still takes a call in this time.
const PAST_THE_QUOTA: Duration = Duration::from_secs(1);

fn starts_with(body: &[u8], start: &[u8]) -> bool {
    body.iter().take(EXCERPT_BYTES).filter(|byte| !byte.is_ascii_whitespace()).take(start.len()).eq(start)
}

/// Whether these first bytes are no JSON, or an exception.
pub fn opens_as_error(body: &[u8]) -> bool {
    starts_with(body, br#"{"Error""#) || jsonrpc::opens_as_error(body)
}

/// `{}` is [`FaultKind::Absent`]: it is never an empty block.
pub fn parse<'a, T: Deserialize<'a>>(reply: &'a Reply) -> Result<T, Fault> {
    parse_unless_foreign(reply).map_err(|fault| {
        // TronGrid's limits come in these forms too. A bad key comes with a reason in JSON.
        let is_a_limit = matches!(reply.status, 403 | 503) && !starts_with(&reply.body, b"{");
        if is_a_limit { FaultKind::Throttled.because(excerpt(reply)) } else { fault }
    })
}

/// As [`parse`], for a call to which `{}` is an answer.
pub fn parse_optional<'a, T: Deserialize<'a>>(reply: &'a Reply) -> Result<Option<T>, Fault> {
    if reply.status == 200 && starts_with(&reply.body, b"{}") { Ok(None) } else { parse(reply).map(Some) }
}

/// As [`parse`], for a node that may be of another family, whose bare refusal is then just that.
pub fn parse_unless_foreign<'a, T: Deserialize<'a>>(reply: &'a Reply) -> Result<T, Fault> {
    if reply.status != 200 || opens_as_error(&reply.body) {
        return Err(fault(reply));
    }
    if starts_with(&reply.body, b"{}") {
        return Err(FaultKind::Absent.because("the node has no such block"));
    }
    list::allow_for(reply.body.len());
    serde_json::from_slice(&reply.body).map_err(malformed)
}

fn excerpt(reply: &Reply) -> String {
    format!("HTTP {} {}", reply.status, String::from_utf8_lossy(&reply.body[..reply.body.len().min(EXCERPT_BYTES)]))
}

fn fault(reply: &Reply) -> Fault {
    let text = excerpt(reply);
    let says = |phrase| text.contains(phrase);
    if says("suspended for") {
        let seconds = number_after(&text, "suspended for ");
        let allowed_rate = number_after(&text, "limit(").or_else(|| number_after(&text, "allowed_rps("));
        Fault {
            // The seconds that are left may be rounded down, and a call within them would pass for a second offence.
            retry_after: Some(seconds.map_or(USUAL_SUSPENSION, |seconds| Duration::from_secs(u64::from(seconds) + 1))),
            suspension: Some(Suspension { allowed_rate }),
            ..FaultKind::Throttled.because(&text)
        }
    } else if says("daily usage") {
        Fault { retry_after: Some(PAST_THE_QUOTA), ..FaultKind::Throttled.because(&text) }
    } else if says("lack of computing resources") {
        FaultKind::Throttled.because(&text)
    } else if says("lite fullnode") {
        FaultKind::Refused
            .because("it is a lite node that serves no blocks; on the node, set node.openHistoryQueryWhenLiteFN = true")
    } else if says("unavailable due to config") {
        FaultKind::Unsupported.because("a call is switched off; on the node, take it out of node.disabledApi")
    } else if matches!(reply.status, 404 | 405 | 410 | 501) {
        FaultKind::Unsupported.because(&text)
    } else if reply.status == 200 && says(r#""class "#) {
        // A Java exception's words mean nothing of what other families' nodes mean by them.
        FaultKind::Unknown.because(&text)
    } else {
        jsonrpc::http_fault(reply)
    }
}

fn number_after(text: &str, phrase: &str) -> Option<u32> {
    text.split_once(phrase)?.1.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::pool::FaultKind::*;

    fn error(text: &str) -> String {
        json!({ "Error": text }).to_string()
    }

    #[test]
    fn errors_are_told_apart() {
        for (status, body, kind) in [
            (200, "{ }\n", Absent),
            (200, &*error("class java.lang.IllegalAccessException : lack of computing resources"), Throttled),
            (200, &error("class java.lang.IndexOutOfBoundsException : out of range"), Unknown),
            (200, "this API is closed because this node is a lite fullnode", Refused),
            (200, r#"{"blockID":"00"#, Unknown),
            (404, &error("this API is unavailable due to config"), Unsupported),
            (405, "<html>", Unsupported),
            (401, &error("ApiKey not exists"), Refused),
            (403, &error("this origin is not allowed"), Refused),
            (403, &error("Exceed the user daily usage (100000), the maximum query frequency is 1 time"), Throttled),
            (403, "<html>Forbidden</html>", Throttled),
            (429, "", Throttled),
            (503, "", Throttled),
            (502, "", Unknown),
        ] {
            assert_eq!(parse::<Value>(&Reply::new(status, body)).unwrap_err().kind, kind, "{body}");
        }
        assert_eq!(parse_unless_foreign::<Value>(&Reply::new(403, "Forbidden")).unwrap_err().kind, Refused);
    }

    #[test]
    fn a_suspension_gives_its_length_and_its_rate() {
        for (status, text, seconds, allowed_rate) in [
            (403, "The key exceeds the frequency limit(15), and the query server is suspended for 27 s", 28, Some(15)),
            (429, "request rate exceeded the allowed_rps(3), and the query server is suspended for 5s", 6, Some(3)),
            (503, "suspended for a while", 30, None),
        ] {
            let Fault { kind, retry_after, suspension, .. } =
                parse_unless_foreign::<Value>(&Reply::new(status, error(text))).unwrap_err();
            assert_eq!((kind, retry_after), (Throttled, Some(Duration::from_secs(seconds))));
            assert_eq!(suspension, Some(Suspension { allowed_rate }));
        }
    }
}
