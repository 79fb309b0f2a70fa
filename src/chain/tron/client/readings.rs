//! Blocks whose JSON does not give their root.
//!
//! Any sender can add a field that is hashed but not printed, so such a block must not stop a scan. But a false reply
//! looks the same, so it is taken only once two readings agree: those of two endpoints, where two give one.

use tokio::time::timeout;

use super::Client;
use crate::chain::tron::block::Block;
use crate::chain::tron::check;
use crate::model::Height;
use crate::pool::{Answer, EndpointId, Fault, FaultKind, Needs, Route};

/// How often each endpoint is asked before the block is left to a later try.
const ROUNDS: usize = 3;

/// The readings of one block so far.
struct Readings {
    all: Vec<Answer<Block>>,
    /// Of an endpoint that has the block, and that might contradict the others the next time.
    passing_fault: Option<Fault>,
}

impl Readings {
    /// Whether the latest is to be taken.
    fn is_settled(&self) -> bool {
        let Some((latest, earlier)) = self.all.split_last() else { return false };
        let is_alone = self.passing_fault.is_none() && earlier.iter().all(|other| other.endpoint == latest.endpoint);
        let bears_it_out = |other: &Answer<Block>| {
            other.value.stray_root == latest.value.stray_root && (is_alone || other.endpoint != latest.endpoint)
        };
        latest.value.stray_root.is_none() || earlier.iter().any(bears_it_out)
    }
}

impl Client {
    /// A reading that gives the root, or else one that another agrees with.
    pub(super) async fn borne_out(&self, first: Answer<Block>, route: Route) -> Result<Answer<Block>, Fault> {
        let (height, id) = (first.value.header.height, first.value.header.id);
        let witnesses = self.witnesses(height, first.endpoint);
        let mut readings = Readings { all: vec![first], passing_fault: None };
        for &endpoint in witnesses.iter().cycle().take(ROUNDS * witnesses.len()) {
            let has_block = self.pool.covering(Needs::Head(height)).contains(&endpoint);
            match self.read_again(height, endpoint, has_block, route).await {
                Ok(again) if again.value.header.id == id => readings.all.push(again),
                Err(fault) if has_block && fault.kind.may_pass() => readings.passing_fault = Some(fault),
                // It is down, lacks the block or is on another fork.
                Ok(_) | Err(_) => {}
            }
            if readings.is_settled() {
                return Ok(self.take_latest(readings.all));
            }
        }
        Err(readings.passing_fault.unwrap_or_else(|| {
            check::TRANSACTIONS.impossible(format_args!(
                "the transactions of block {height} do not give its txTrieRoot, and no second reading agrees with them"
            ))
        }))
    }

    /// The other endpoints, and last the source itself. A quorum compares the endpoints' blocks anyway.
    ///
    /// Even one that is not known to have the block is asked, since its head may not have been looked at lately.
    fn witnesses(&self, height: Height, source: EndpointId) -> Vec<EndpointId> {
        let covering = self.pool.covering(Needs::Head(height));
        let rest = (0..self.pool.len()).filter(|endpoint| !covering.contains(endpoint));
        let others = covering.iter().copied().chain(rest).filter(|other| *other != source && !self.rules.has_quorum);
        others.chain([source]).collect()
    }

    async fn read_again(
        &self,
        height: Height,
        endpoint: EndpointId,
        has_block: bool,
        route: Route,
    ) -> Result<Answer<Block>, Fault> {
        let route = match has_block {
            true => Route::new(Needs::Head(height), route.urgency),
            false => Route::new(Needs::Nothing, route.urgency).attempts(2),
        };
        // A call waits for as long as its one endpoint is paused.
        let late =
            || FaultKind::TimedOut.because(format!("endpoint {} gives no second reading", self.pool.label(endpoint)));
        timeout(self.pool.request_timeout(), self.bare_block(height, route.only(endpoint))).await.map_err(|_| late())?
    }

    /// Counts every reading that differs from it against its endpoint.
    fn take_latest(&self, mut readings: Vec<Answer<Block>>) -> Answer<Block> {
        let taken = readings.pop().expect("it is settled by a reading");
        for other in readings.iter().filter(|other| other.value.stray_root != taken.value.stray_root) {
            let lie = format!("its transactions of block {} are not those of the block", taken.value.header.height);
            self.pool.blame(other.endpoint, FaultKind::False.because(lie));
        }
        taken
    }
}
