//! One endpoint of the demo node, with its faults.

use std::sync::Arc;
use std::time::Duration;

use alloy_primitives::U256;
use async_trait::async_trait;
use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::chain::Block;
use super::node::{Node, View};
use super::traffic::recipient;
use crate::pool::{Fault, FaultKind, Reply, Request, Transport};

const TAIL: Duration = Duration::from_secs(2);
const HANG: Duration = Duration::from_secs(600);

/// The numbers below 1 are shares of all requests.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    pub latency: Duration,
    /// Takes 2 s longer.
    pub tail: f64,
    pub hangs: f64,
    pub errors: f64,
    /// `null` for a block that exists.
    pub nulls: f64,
    pub lies: f64,
    /// More calls than these at once, in a second or in a batch are refused. 0 is no limit.
    pub slots: usize,
    pub rate: usize,
    pub batch: usize,
    pub is_down: bool,
    pub view: View,
}

impl Faults {
    /// Reads a URL's path, such as `/latency=100/errors=0.1`. Other parts, such as a key, are passed over.
    pub fn parse(path: &str) -> Self {
        let number = |name: &str| {
            let value =
                path.split('/').find_map(|part| part.strip_prefix(name)?.strip_prefix('=')?.parse::<f64>().ok());
            value.unwrap_or(0.0)
        };
        Self {
            latency: Duration::from_millis(number("latency") as u64),
            tail: number("tail"),
            hangs: number("hangs"),
            errors: number("errors"),
            nulls: number("nulls"),
            lies: number("lies"),
            slots: number("slots") as usize,
            rate: number("rate") as usize,
            batch: number("batch") as usize,
            is_down: false,
            view: View {
                behind: number("behind") as u64,
                pruned: number("pruned") as u64,
                is_old: number("old") > 0.0,
                has_no_finality: number("untagged") > 0.0,
                is_forged: number("forged") > 0.0,
                inflates_traces: number("inflated") > 0.0,
            },
        }
    }
}

pub struct Provider {
    node: Arc<Node>,
    pub faults: Mutex<Faults>,
    rng: Mutex<Rng>,
    /// One clone for each call in flight.
    in_flight: Arc<()>,
    /// The calls that the rate still allows, and when that was worked out.
    allowance: Mutex<(f64, Instant)>,
}

fn error(id: &Value, code: i64, message: &str) -> String {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } }).to_string()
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

impl Provider {
    pub fn new(node: Arc<Node>, faults: Faults, seed: u64) -> Arc<Self> {
        let (faults, rng) = (Mutex::new(faults), Mutex::new(Rng::with_seed(seed)));
        Arc::new(Self {
            node,
            faults,
            rng,
            in_flight: Arc::default(),
            allowance: Mutex::new((f64::MAX, Instant::now())),
        })
    }

    fn is_over_limit(&self, faults: &Faults, calls: usize) -> bool {
        let (mut allowance, rate) = (self.allowance.lock(), faults.rate as f64);
        *allowance = ((allowance.0 + allowance.1.elapsed().as_secs_f64() * rate).min(rate), Instant::now());
        let is_crowded = faults.slots > 0 && Arc::strong_count(&self.in_flight) - 1 + calls > faults.slots;
        let is_over = is_crowded || (faults.rate > 0 && allowance.0 < calls as f64);
        allowance.0 -= if is_over { 0.0 } else { calls as f64 };
        is_over
    }

    pub async fn respond(&self, body: &[u8]) -> Result<Reply, Fault> {
        let (faults, mut rng) = (*self.faults.lock(), self.rng.lock().fork());
        let request: Value = serde_json::from_slice(body).unwrap_or_default();
        let calls = request.as_array().map_or(std::slice::from_ref(&request), Vec::as_slice);
        if faults.is_down {
            return Err(FaultKind::Unreachable.because("connection refused"));
        } else if faults.batch > 0 && calls.len() > faults.batch {
            return Ok(Reply::new(200, error(&Value::Null, -32600, "batch too large")));
        } else if self.is_over_limit(&faults, calls.len()) {
            return Ok(Reply::new(429, error(&Value::Null, 429, "too many requests")));
        }
        let _slots = vec![self.in_flight.clone(); calls.len()];
        let extra = [(faults.tail, TAIL), (faults.hangs, HANG)].into_iter().filter(|(share, _)| rng.f64() < *share);
        let delay = faults.latency + extra.map(|(_, time)| time).sum::<Duration>();
        if !delay.is_zero() {
            sleep(delay).await;
        }
        let answers: Vec<_> = calls.iter().map(|call| self.answer(&faults, &mut rng, call)).collect();
        let text = if request.is_array() { format!("[{}]", answers.join(",")) } else { answers.concat() };
        match (rng.f64() < faults.errors).then(|| rng.u8(..5)) {
            None => Ok(Reply::new(200, text)),
            Some(0) => Ok(Reply::new(502, "<html><h1>502 Bad Gateway</h1></html>")),
            Some(1) => Ok(Reply::new(429, "")),
            Some(2) => Ok(Reply::new(200, error(&request["id"], -32000, "upstream error"))),
            Some(3) => Ok(Reply::new(200, &text[..text.len() / 2])),
            Some(_) => Err(FaultKind::Unreachable.because("connection reset")),
        }
    }

    fn answer(&self, faults: &Faults, rng: &mut Rng, call: &Value) -> String {
        let is_null = rng.f64() < faults.nulls && call["params"][0].is_string();
        let tamper = |block: &mut Arc<Block>| {
            if rng.f64() < faults.lies {
                lie(rng, Arc::make_mut(block));
            }
        };
        match self.node.answer(faults.view, call, tamper) {
            Ok(result) => format!(
                r#"{{"jsonrpc":"2.0","id":{},"result":{}}}"#,
                call["id"],
                if is_null { "null" } else { &result }
            ),
            Err((code, message)) => error(&call["id"], code, message),
        }
    }
}

#[async_trait]
impl Transport for Provider {
    async fn send(&self, request: &Request) -> Result<Reply, Fault> {
        self.respond(&request.body).await
    }
}
