//! A JSON-RPC endpoint that is slow, hangs and fails, in front of any chain.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::Endpoint;
use crate::demo::Faults;
use crate::pool::{Fault, FaultKind, Reply, Request, Transport};

const HANG: Duration = Duration::from_secs(600);

/// A result, or an error's code and message.
pub type Answer = Result<Value, (i64, &'static str)>;

pub const NO_SUCH_METHOD: Answer = Err((-32601, "method not found"));
pub const POISONED: Answer = Err((-32000, "internal error"));

/// One call, and how the endpoint is to get it wrong.
pub struct Call<'a> {
    pub method: &'a str,
    pub argument: &'a Value,
    /// Its head is so many heights late.
    pub behind: u64,
    /// It says that it has no such block.
    pub is_lost: bool,
    /// It changes the block in a way that a check can show.
    pub is_lie: bool,
    /// It always changes what no check can show, if there is any such thing.
    pub is_dishonest: bool,
}

/// A chain as its nodes serve it.
pub trait Serves: Send + Sync {
    fn answer(&self, call: &Call) -> Answer;
}

pub struct Flaky {
    chain: Arc<dyn Serves>,
    faults: Mutex<Faults>,
    rng: Mutex<Rng>,
}

impl Flaky {
    pub fn new(chain: Arc<dyn Serves>, faults: Faults, seed: u64) -> Self {
        Self { chain, faults: Mutex::new(faults), rng: Mutex::new(Rng::with_seed(seed)) }
    }
}

impl Endpoint for Flaky {
    fn faults(&self) -> &Mutex<Faults> {
        &self.faults
    }
}

#[async_trait]
impl Transport for Flaky {
    async fn send(&self, request: &Request) -> Result<Reply, Fault> {
        let (faults, mut rng) = (*self.faults.lock(), self.rng.lock().fork());
        if faults.is_down {
            return Err(FaultKind::Unreachable.because("connection refused"));
        }
        let mut happens = |share: f64| rng.f64() < share;
        sleep(if happens(faults.hangs) { HANG } else { faults.latency }).await;
        if happens(faults.errors) {
            return Ok(Reply::new(502, "<html>Bad Gateway</html>"));
        } else if !request.path.is_empty() {
            return Ok(Reply::new(404, ""));
        }
        let body: Value = serde_json::from_slice(&request.body).unwrap();
        let call = Call {
            method: body["method"].as_str().unwrap(),
            argument: &body["params"][0],
            behind: faults.view.behind,
            is_lost: happens(faults.nulls),
            is_lie: happens(faults.lies),
            is_dishonest: faults.view.is_forged || faults.view.inflates_traces,
        };
        let reply = match self.chain.answer(&call) {
            Ok(result) => json!({ "id": 1, "result": result }),
            Err((code, message)) => json!({ "id": 1, "error": { "code": code, "message": message } }),
        };
        Ok(Reply::ok(reply.to_string()))
    }
}
