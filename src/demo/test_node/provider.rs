//! One endpoint of the test node, with its faults and limits.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::view::View;
use crate::demo::Node;
use crate::demo::mishaps::{Mishaps, calls, error, refused, setting};
use crate::pool::{Fault, Reply};

const HANG: Duration = Duration::from_secs(600);

/// All that can be wrong with an endpoint. The first five fields are those of [`Mishaps`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    pub latency: Duration,
    pub tail: f64,
    pub errors: f64,
    pub nulls: f64,
    pub lies: f64,
    /// The share of requests that take ten minutes.
    pub hangs: f64,
    /// More calls than these at once, in a second or in a batch are refused. 0 is no limit.
    pub slots: usize,
    pub rate: usize,
    pub batch: usize,
    pub is_down: bool,
    pub view: View,
}

impl Faults {
    /// Reads a URL's path, such as `/latency=100/slots=16/behind=3`.
    pub fn parse(path: &str) -> Self {
        let Mishaps { latency, tail, errors, nulls, lies } = Mishaps::parse(path);
        let [slots, rate, batch] = ["slots", "rate", "batch"].map(|name| setting(path, name) as usize);
        let (hangs, view) = (setting(path, "hangs"), View::parse(path));
        Self { latency, tail, errors, nulls, lies, hangs, slots, rate, batch, is_down: false, view }
    }

    fn mishaps(self) -> Mishaps {
        let Self { latency, tail, errors, nulls, lies, .. } = self;
        Mishaps { latency, tail, errors, nulls, lies }
    }
}

/// One endpoint. A change of its faults holds from the next request on.
pub struct Provider {
    node: Arc<Node>,
    pub faults: Mutex<Faults>,
    rng: Mutex<Rng>,
    /// One clone for each call in flight.
    in_flight: Arc<()>,
    /// The calls that the rate still allows, and when that was worked out.
    allowance: Mutex<(f64, Instant)>,
}

impl Provider {
    /// The seed decides which requests meet a fault.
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

    /// Replies to the body of a JSON-RPC request. A refusal comes at once, and anything else after the delay.
    pub async fn respond(&self, body: &[u8]) -> Result<Reply, Fault> {
        let (faults, mut rng) = (*self.faults.lock(), self.rng.lock().fork());
        let request: Value = serde_json::from_slice(body).unwrap_or_default();
        let (calls, mishaps) = (calls(&request).len(), faults.mishaps());
        if faults.is_down {
            return Err(refused());
        } else if faults.batch > 0 && calls > faults.batch {
            return Ok(Reply::new(200, error(&Value::Null, -32600, "batch too large")));
        } else if self.is_over_limit(&faults, calls) {
            return Ok(Reply::new(429, error(&Value::Null, 429, "too many requests")));
        }
        let _slots = vec![self.in_flight.clone(); calls];
        let delay = mishaps.delay(&mut rng) + if rng.f64() < faults.hangs { HANG } else { Duration::ZERO };
        if !delay.is_zero() {
            sleep(delay).await;
        }
        mishaps.reply(&mut rng, &request, |query, tamper| faults.view.answer(&self.node, query, tamper))
    }
}
