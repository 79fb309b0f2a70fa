//! The simulated chains. Each knows what it has really paid, and shares no decoder with the family that reads it.

mod accounts;
mod coins;
mod flaky;
mod slots;

use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

pub use self::slots::Slots;
use crate::chain::Options;
use crate::demo::{Faults, Payment};
use crate::model::{Hashes, Height};
use crate::pool::Transport;

/// So many heights below the head are open.
pub const FINALITY: u64 = 6;

/// That of the exchange's wallet.
pub const GAP: u64 = 30;
/// So many of its addresses are paid, in any order. The last lie beyond all that is derived at first.
const PAID_OF_WALLET: u64 = 7;

/// The positions of those. Each is as far from the one before as the gap allows.
fn wallet_positions() -> impl Iterator<Item = u64> {
    (0..PAID_OF_WALLET).map(|number| number * GAP)
}

/// Which chain a run has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The demo's, with tokens and traces, read by the EVM family.
    Accounts,
    /// With change and coinbases that mature, read by the Bitcoin family.
    Coins,
    /// With sparse heights, read by the family that exists for it.
    Slots,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Accounts, Self::Coins, Self::Slots];

    /// A new chain that has some final blocks.
    pub fn start(self, rng: &mut Rng) -> Arc<dyn Network> {
        match self {
            Self::Accounts => Arc::new(accounts::Accounts::new(rng.u64(10..60), rng.u64(..))),
            Self::Coins => Arc::new(coins::Coins::new(rng.u64(95..115), rng.fork())),
            Self::Slots => Arc::new(Slots::new(rng.u64(15..80), rng.fork())),
        }
    }
}

/// A payment, and what decides whether it is a customer's money.
#[derive(Clone, Debug)]
pub struct Truth {
    pub payment: Payment,
    pub signer: Option<String>,
    /// The owners of the coins that it is paid from.
    pub funders: Vec<String>,
    /// Everyone whom its sender pays by it.
    pub payees: Vec<String>,
    /// The head from which it can be spent.
    pub unlocks_at: Height,
}

impl From<Payment> for Truth {
    fn from(payment: Payment) -> Self {
        Self { payees: payment.to.iter().cloned().collect(), payment, signer: None, funders: Vec::new(), unlocks_at: 0 }
    }
}

/// One node of a simulated chain.
pub trait Endpoint: Transport {
    /// A change holds from the next request on.
    fn faults(&self) -> &Mutex<Faults>;
}

/// A chain that grows and forks on cue.
pub trait Network: Send + Sync {
    /// What a scan of it is started with.
    fn options(&self) -> Options;

    /// The exchange's: the first pays customers out, the second is the treasury's, and the rest are for deposits.
    fn addresses(&self) -> Vec<String>;

    /// The exchange's descriptor, and those of its addresses that the chain may pay, in their order.
    fn wallet(&self) -> Option<(String, Vec<String>)> {
        None
    }

    /// The seed decides which of its requests meet a fault.
    fn endpoint(self: Arc<Self>, faults: Faults, seed: u64) -> Arc<dyn Endpoint>;

    fn mine(&self, blocks: u64);

    /// Replaces so many heights, and mines some of their transactions again. The head does not fall.
    fn reorg(&self, depth: u64);

    /// Makes the blocks at these heights, and no others, fail on every endpoint.
    fn poison(&self, heights: &[Height]);

    /// The hash at every height.
    fn hashes(&self) -> Hashes;

    fn head(&self) -> Height;

    fn finalized(&self) -> Height {
        self.head().saturating_sub(FINALITY)
    }

    /// Every payment on the chain as it is now.
    fn truth(&self) -> Vec<Truth>;
}

/// A payment of the chain's own coin that has succeeded.
fn native(block_number: Height, tx_hash: &str, from: Option<&str>, to: Option<&str>, amount: u64) -> Payment {
    Payment {
        block_number,
        tx_hash: Some(tx_hash.to_owned()),
        kind: "native".to_owned(),
        asset: "native".to_owned(),
        from: from.map(str::to_owned),
        to: to.map(str::to_owned),
        amount: amount.to_string(),
        failed: false,
    }
}
