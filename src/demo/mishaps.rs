//! How an endpoint of the demo node is slow, fails and lies.

use std::sync::Arc;
use std::time::Duration;

use alloy_primitives::U256;
use fastrand::Rng;
use serde_json::{Value, json};

use super::chain::Block;
use super::node::{Answer, Query, Tamper};
use super::traffic::recipient;
use crate::pool::{Fault, FaultKind, Reply};

const TAIL: Duration = Duration::from_secs(2);

/// What goes wrong at one endpoint. The numbers are shares of all requests.
#[derive(Clone, Copy)]
pub struct Mishaps {
    pub latency: Duration,
    /// Takes 2 s longer.
    pub tail: f64,
    pub errors: f64,
    /// `null` for a block that exists.
    pub nulls: f64,
    pub lies: f64,
}

/// The number that a URL's path such as `/latency=100/errors=0.1` gives a name, or 0. Other parts are passed over.
pub fn setting(path: &str, name: &str) -> f64 {
    path.split('/').find_map(|part| part.strip_prefix(name)?.strip_prefix('=')?.parse().ok()).unwrap_or(0.0)
}

/// The calls of a batch, or the single one.
pub fn calls(request: &Value) -> &[Value] {
    request.as_array().map_or(std::slice::from_ref(request), Vec::as_slice)
}

/// The text of a JSON-RPC error.
pub fn error(id: &Value, code: i64, message: &str) -> String {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } }).to_string()
}

/// What every call to an endpoint that is down ends in.
pub fn refused() -> Fault {
    FaultKind::Unreachable.because("connection refused")
}

/// Changes what would move money, and leaves the hashes as they were.
fn lie(rng: &mut Rng, block: &mut Block) {
    let Some(index) = rng.choice(0..block.transactions.len()) else { return block.withdrawal.1 += 1 };
    let tx = &mut block.transactions[index];
    match rng.u8(..7) {
        0 => tx.value += U256::ONE,
        1 => tx.to = recipient(rng, 1.0),
        2 => tx.succeeded ^= true,
        3 => drop(tx.logs.pop()),
        4 => tx.logs.iter_mut().for_each(|log| log.data.data = U256::MAX.to_be_bytes_vec().into()),
        5 => block.withdrawal.0 = recipient(rng, 1.0),
        _ => drop(block.transactions.remove(index)),
    }
}

impl Mishaps {
    /// Reads each field from a URL's path, as a [`setting`] of its name. The latency is in milliseconds.
    pub fn parse(path: &str) -> Self {
        let [millis, tail, errors, nulls, lies] =
            ["latency", "tail", "errors", "nulls", "lies"].map(|name| setting(path, name));
        Self { latency: Duration::from_millis(millis as u64), tail, errors, nulls, lies }
    }

    /// Draws the time that one request takes.
    pub fn delay(&self, rng: &mut Rng) -> Duration {
        if rng.f64() < self.tail { self.latency + TAIL } else { self.latency }
    }

    /// Replies to a call or a batch with what `answer` says, and spoils the set shares of the replies.
    pub fn reply(
        &self,
        rng: &mut Rng,
        request: &Value,
        answer: impl Fn(&Query, Tamper) -> Answer,
    ) -> Result<Reply, Fault> {
        let answers: Vec<_> = calls(request).iter().map(|call| self.reply_to_call(rng, call, &answer)).collect();
        let text = if request.is_array() { format!("[{}]", answers.join(",")) } else { answers.concat() };
        match (rng.f64() < self.errors).then(|| rng.u8(..5)) {
            None => Ok(Reply::new(200, text)),
            Some(0) => Ok(Reply::new(502, "<html><h1>502 Bad Gateway</h1></html>")),
            Some(1) => Ok(Reply::new(429, "")),
            Some(2) => Ok(Reply::new(200, error(&request["id"], -32000, "upstream error"))),
            Some(3) => Ok(Reply::new(200, &text[..text.len() / 2])),
            Some(_) => Err(FaultKind::Unreachable.because("connection reset")),
        }
    }

    fn reply_to_call(&self, rng: &mut Rng, call: &Value, answer: impl Fn(&Query, Tamper) -> Answer) -> String {
        let is_null = rng.f64() < self.nulls && call["params"][0].is_string();
        let mut tamper = |block: &mut Arc<Block>| {
            if rng.f64() < self.lies {
                lie(rng, Arc::make_mut(block));
            }
        };
        match answer(&Query::of(call), &mut tamper) {
            Ok(result) => {
                let result = if is_null { "null" } else { &result };
                format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, call["id"])
            }
            Err((code, message)) => error(&call["id"], code, message),
        }
    }
}
