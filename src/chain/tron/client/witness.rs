//! Asks other endpoints for a second reading, where the first leaves a doubt.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::Client;
use crate::model::Height;
use crate::pool::{EndpointId, Fault, FaultKind, Needs, Route, Urgency};

/// A node behind the same URL may lag. One that still lacks a block after two slots is pruned, or on a dead fork.
const LONGEST_LAG: Duration = Duration::from_secs(6);
const LAG_PACE: Duration = Duration::from_secs(1);

/// An endpoint that may have a block.
#[derive(Clone, Copy)]
pub struct Witness {
    pub endpoint: EndpointId,
    route: Route,
    /// Its head is known to have reached the block.
    is_expected: bool,
}

impl Client {
    /// An endpoint as a witness of the block at this height.
    pub(super) fn witness(&self, endpoint: EndpointId, height: Height, urgency: Urgency) -> Witness {
        let is_expected = self.pool.covering(Needs::Head(height)).contains(&endpoint);
        let route = match is_expected {
            true => Route::new(Needs::Head(height), urgency),
            false => Route::new(Needs::Nothing, urgency).attempts(2),
        };
        Witness { endpoint, route: route.only(endpoint), is_expected }
    }

    /// All but the source, the expected ones first. A quorum has none, since it compares the endpoints' blocks anyway.
    ///
    /// Even one that is not known to have the block counts, since its head may not have been looked at lately.
    pub(super) fn witnesses_beside(&self, source: EndpointId, height: Height, urgency: Urgency) -> Vec<Witness> {
        let others = (0..self.pool.len()).filter(|other| *other != source && !self.rules.has_quorum);
        let mut witnesses: Vec<_> = others.map(|other| self.witness(other, height, urgency)).collect();
        witnesses.sort_by_key(|witness| !witness.is_expected);
        witnesses
    }

    /// `None` if the witness is down or lacks the block. It fails if the witness may well answer the next time.
    pub(super) async fn hear<T, F>(&self, witness: Witness, read: impl Fn(Route) -> F) -> Result<Option<T>, Fault>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let (started, label) = (Instant::now(), self.pool.label(witness.endpoint));
        loop {
            // A call waits for as long as its one endpoint is paused.
            let outcome = timeout(self.pool.request_timeout(), read(witness.route)).await;
            let late = |_| FaultKind::TimedOut.because(format!("endpoint {label} gives no second reading"));
            match outcome.map_err(late).flatten() {
                Ok(reading) => return Ok(Some(reading)),
                Err(_) if !witness.is_expected => return Ok(None),
                Err(fault) if fault.kind.may_pass() => return Err(fault),
                Err(fault) if fault.kind == FaultKind::Absent && started.elapsed() < LONGEST_LAG => {
                    sleep(LAG_PACE).await
                }
                Err(_) => return Ok(None),
            }
        }
    }
}
