//! Blocks whose JSON does not give their root.
//!
//! Any sender can add a field that is hashed but not printed, so such a block must not stop a scan. But a false reply
//! looks the same, so it is taken only once two readings agree: those of two endpoints, where two give one.

use super::Client;
use crate::chain::tron::block::Block;
use crate::chain::tron::{Hash, check};
use crate::model::Height;
use crate::pool::{Answer, Fault, FaultKind, Route};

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
        let mut witnesses = self.witnesses_beside(first.endpoint, height, route.urgency);
        witnesses.push(self.witness(first.endpoint, height, route.urgency));
        let mut readings = Readings { all: vec![first], passing_fault: None };
        for witness in witnesses.iter().cycle().take(ROUNDS * witnesses.len()) {
            match self.hear(*witness, |route| self.same_block(height, id, route)).await {
                Ok(again) => readings.all.extend(again),
                Err(fault) => readings.passing_fault = Some(fault),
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

    async fn same_block(&self, height: Height, id: Hash, route: Route) -> Result<Answer<Block>, Fault> {
        let again = self.bare_block(height, route).await?;
        if again.value.header.id == id { Ok(again) } else { Err(FaultKind::Absent.because("it is on another fork")) }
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
