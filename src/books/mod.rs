//! Holds the store against the chain: all balances, to show that nothing was missed, or one transaction, to say what
//! became of it. It never changes an event.

mod advice;
mod bridge;
mod causes;
mod coins;
mod dated;
mod explain;
mod explanation;
mod head;
mod ledger;
mod line;
mod present;
mod reconcile;
mod tally;
mod transaction;
mod verdict;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

pub use self::bridge::LONGEST as LONGEST_BRIDGE;
pub use self::explain::explain;
pub use self::explanation::{Explanation, Finding, Status};
pub use self::reconcile::Request;
pub use self::tally::Tally;
use crate::chain::{Chain, Options, address_format};
use crate::pool::{Fault, FaultKind};
use crate::scanner::Heads;
use crate::store::Store;
use crate::watch::AddressFormat;

/// A call for a block waits for as long as no endpoint has it, but whoever has asked must get an answer.
const PATIENCE: Duration = Duration::from_secs(90);

/// One chain of a store, and its nodes.
#[derive(Clone)]
pub struct Books {
    pub chain: String,
    pub store: Store,
    pub heads: Arc<Heads>,
    /// Those that the chain was opened with.
    pub options: Options,
    /// Whether its scan does, which these nodes may not allow.
    pub reads_traces: bool,
}

impl Books {
    /// Reads this chain's addresses.
    pub fn format(&self) -> AddressFormat {
        address_format(std::slice::from_ref(&self.heads.identity))
    }

    /// The same chain on the same endpoints, with traces or without. `None` where its family does not allow that.
    fn opened_with_traces(&self, traces: bool) -> Option<Arc<dyn Chain>> {
        let Heads { family, identity, pool, .. } = &*self.heads;
        family.open(&identity.id, pool.clone(), Options { traces: Some(traces), ..self.options.clone() }).ok()
    }
}

async fn in_time<T>(reading: impl Future<Output = T>) -> Result<T, Fault> {
    let cause = || FaultKind::TimedOut.because(format!("no endpoint has answered within {PATIENCE:?}"));
    timeout(PATIENCE, reading).await.map_err(|_| cause())
}
