//! A node's word on its head counts only as far as a block bears it out.
//!
//! A height that is believed puts blocks in the backlog and makes others final, and neither is easily taken back.

use super::Heads;
use crate::chain::{Lookup, confirmed_height};
use crate::model::{ChainHead, Height};
use crate::pool::{EndpointId, Fault, FaultKind, Route};

/// A head that rises by no more than this is the chain growing.
const SMALL_STEP: u64 = 64;
/// The head itself may be unreadable, or not have reached every node behind a URL.
const BLOCKS_TRIED: usize = 4;

impl Heads {
    /// The head as far as a block bears it out, which may be below what was told. `last` is what was last believed of
    /// this endpoint. A leap with no block behind it counts against the endpoint.
    pub(super) async fn believed(
        &self,
        endpoint: EndpointId,
        told: ChainHead,
        last: Option<&ChainHead>,
    ) -> Result<ChainHead, Fault> {
        let is_small_step = |from: Height| told.head <= from + SMALL_STEP;
        if last.is_some_and(|last| told.head <= last.head || (told.is_height_proved && is_small_step(last.head))) {
            return Ok(told);
        }
        let known = last.map(|last| last.head).or_else(|| self.pool.chain_heads().iter().map(|other| other.head).max());
        let lowest = last.map_or(0, |last| last.head + 1);
        let mut faults = Vec::new();
        for height in (lowest..=told.head).rev().take(BLOCKS_TRIED) {
            let fault = match self.chain.header(height, Route::probe(endpoint).attempts(2)).await {
                Ok(Lookup::Found(_)) => return Ok(self.cut_to(told, height)),
                Ok(Lookup::Skipped(_)) => FaultKind::Absent.because(format!("height {height} has no block")),
                Err(fault) => fault,
            };
            match fault.kind {
                // There is a block, and the scan will say which check it fails.
                FaultKind::False | FaultKind::Unprovable if known.is_none_or(is_small_step) => {
                    return Ok(self.cut_to(told, height));
                }
                FaultKind::False | FaultKind::Unprovable | FaultKind::Absent | FaultKind::Unknown => faults.push(fault),
                _ => return Err(fault),
            }
        }
        match last {
            Some(last) if is_small_step(last.head) => Ok(last.clone()),
            _ => {
                let cause = faults.first().map_or("", |fault| &fault.message);
                let lie = format!("it names the head {}, but gives no such block ({cause})", told.head);
                Err(self.pool.blame(endpoint, FaultKind::False.because(lie)))
            }
        }
    }

    fn cut_to(&self, told: ChainHead, head: Height) -> ChainHead {
        if head == told.head {
            return told;
        }
        let finalized = match self.chain.params().confirmations {
            Some(confirmations) => confirmed_height(head, confirmations),
            None => told.finalized.map(|finalized| finalized.min(head)),
        };
        ChainHead { head, head_hash: None, is_height_proved: false, finalized, finalized_hash: None, ..told }
    }
}
