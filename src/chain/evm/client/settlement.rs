//! Avalanche runs a block after it is agreed on, and a later header commits to the receipts of all that it settles.
//!
//! So a block's proof takes its neighbours, and the latest ones are kept, that each be fetched once.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use alloy_primitives::B256;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::Client;
use crate::chain::Proof;
use crate::chain::evm::block::Block;
use crate::chain::evm::body::Executed;
use crate::chain::evm::check;
use crate::chain::evm::header::HeaderForm;
use crate::chain::evm::receipts::{Receipts, Root};
use crate::chain::evm::trie::ordered_root;
use crate::model::Height;
use crate::pool::{Answer, EndpointId, Fault, FaultKind, Needs, Route};

/// A block is settled within about 35 s, and far fewer blocks than this.
const FURTHEST_NEIGHBOUR: u64 = 256;
const MOST_KEPT: usize = 256;
/// Long enough for a block of the tip to become final, and short enough for a false one to be asked for again.
const KEPT_FOR: Duration = Duration::from_secs(20);

/// A block and its receipts, each fetched when it is first needed.
pub struct Parts {
    height: Height,
    since: Instant,
    block: OnceCell<(Arc<Block>, EndpointId)>,
    receipts: OnceCell<Arc<Receipts>>,
}

impl Parts {
    fn new(height: Height) -> Arc<Self> {
        Arc::new(Self { height, since: Instant::now(), block: OnceCell::new(), receipts: OnceCell::new() })
    }

    /// The block and the endpoint that gave it. A failure is not kept, so the next caller asks again.
    pub async fn block(&self, client: &Client, route: Route) -> Result<(Arc<Block>, EndpointId), Fault> {
        let fetch = async || client.bare_block(self.height, route).await.map(|a| (Arc::new(a.value), a.endpoint));
        self.block.get_or_try_init(fetch).await.cloned()
    }

    /// Fetches the block first, if nobody has.
    pub async fn receipts(&self, client: &Client, route: Route) -> Result<Arc<Receipts>, Fault> {
        let fetch = async || client.receipts(&self.block(client, route).await?.0, route).await.map(Arc::new);
        self.receipts.get_or_try_init(fetch).await.cloned()
    }
}

/// Whose parts they are. What any endpoint gave must not pass for the word of a certain one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    height: Height,
    /// The endpoint, if only one was to be asked.
    only: Option<EndpointId>,
}

/// A header that settles a block, with what it takes to check its receipts root.
struct Settlement {
    settler: Arc<Block>,
    /// Linked, from the lowest that it settles up to its parent.
    below: VecDeque<Arc<Block>>,
}

/// The highest block that is settled once this one is agreed on. Before the fork, each settles itself.
fn last_settled(block: &Block) -> Height {
    block.header.settled.unwrap_or(block.header.number)
}

/// The parts that were asked for lately: no more than [`MOST_KEPT`], and none used after [`KEPT_FOR`].
#[derive(Default)]
pub struct Recent(Mutex<BTreeMap<Key, Arc<Parts>>>);

fn check_link(parent: &Block, child: &Block) -> Result<(), Fault> {
    let is_linked = child.header.parent_hash == parent.header.hash;
    is_linked.then_some(()).ok_or_else(|| FaultKind::False.because("the blocks that are settled together do not link"))
}

impl Client {
    /// Makes no call. Only on Avalanche are they shared with other readers of the height.
    pub(super) fn parts(&self, height: Height, route: Route) -> Arc<Parts> {
        if self.rules.dialect.header != HeaderForm::Avalanche {
            return Parts::new(height);
        }
        let mut recent = self.recent.0.lock();
        recent.retain(|_, parts| parts.since.elapsed() < KEPT_FOR);
        if recent.len() >= MOST_KEPT
            && let Some(oldest) = recent.iter().min_by_key(|(_, parts)| parts.since).map(|(key, _)| *key)
        {
            recent.remove(&oldest);
        }
        recent.entry(Key { height, only: route.only }).or_insert_with(|| Parts::new(height)).clone()
    }

    /// Proves a final block's receipts, if the nodes have the header that settles it and the blocks between.
    pub(super) async fn settled(&self, first: Answer<Executed>, route: Route) -> Result<Answer<Executed>, Fault> {
        if !matches!(route.needs, Needs::Final(_)) {
            return Ok(first);
        }
        let height = first.value.block.header.number;
        let mut outcome = self.prove(first, route).await;
        // The false reply may be any endpoint's, so each is asked for all of it.
        for endpoint in self.pool.endpoints_for(route) {
            if outcome.as_ref().err().is_none_or(|fault| fault.kind != FaultKind::False) {
                break;
            }
            self.recent.0.lock().clear();
            let reading = self.read(height, route.only(endpoint)).await?;
            outcome = self.prove(reading, route.only(endpoint)).await.map_err(|fault| self.pool.blame(endpoint, fault));
        }
        outcome
    }

    async fn prove(&self, mut answer: Answer<Executed>, route: Route) -> Result<Answer<Executed>, Fault> {
        match self.check_settlement(&answer.value, route).await {
            Ok(settler) => {
                answer.value.proof = Proof::Whole;
                answer.value.settled_by = Some(settler);
            }
            Err(fault) if fault.kind == FaultKind::Absent => {}
            Err(fault) => return Err(fault),
        }
        Ok(answer)
    }

    /// Fetches the neighbours of a block, up to the header that settles it and down to the first that this settles.
    async fn settlement_of(&self, ours: &Arc<Block>, route: Route) -> Result<Settlement, Fault> {
        let height = ours.header.number;
        let neighbour = async |other: Height| match other.abs_diff(height) {
            0..=FURTHEST_NEIGHBOUR => Ok(self.parts(other, route).block(self, route.attempts(3)).await?.0),
            _ => Err(FaultKind::Absent.because("no header nearby settles the block")),
        };
        let mut below = VecDeque::from([ours.clone()]);
        let mut top = ours.clone();
        let settler = loop {
            let next = neighbour(top.header.number + 1).await?;
            check_link(&top, &next)?;
            if last_settled(&next) >= height {
                break next;
            }
            below.push_back(next.clone());
            top = next;
        };
        // A block's transactions say how many of the receipts are its own, so the earlier ones are proved as well.
        for lower in (last_settled(&top) + 1..height).rev() {
            below.push_front(neighbour(lower).await?);
            check_link(&below[0], &below[1])?;
        }
        Ok(Settlement { settler, below })
    }

    /// Returns the hash of the header that settles the block.
    async fn check_settlement(&self, ours: &Executed, route: Route) -> Result<B256, Fault> {
        let height = ours.block.header.number;
        let Settlement { settler, below } = self.settlement_of(&ours.block, route).await?;
        let mut encoded = Vec::new();
        for block in below.iter().filter(|block| block.header.number <= last_settled(&settler)) {
            let receipts = match block.header.number {
                number if number == height => ours.receipts.clone(),
                number => self.parts(number, route).receipts(self, route).await?,
            };
            match &receipts.root {
                Root::Later(own) if own.len() == block.rooted.len() && block.opaque(&self.rules).is_empty() => {
                    encoded.extend_from_slice(own)
                }
                _ if block.rooted.is_empty() => {}
                _ => return Err(FaultKind::Absent.because("a block that is settled with it is not proved")),
            }
        }
        let encoded: Vec<_> = encoded.iter().map(Vec::as_slice).collect();
        if Some(ordered_root(&encoded)) == settler.header.receipts_root {
            Ok(settler.header.hash)
        } else if below.iter().flat_map(|block| block.rooted()).any(|tx| tx.layout.is_none()) {
            Err(FaultKind::Absent.because("the receipt of an unknown type may be of another form"))
        } else {
            let number = settler.header.number;
            Err(check::RECEIPTS
                .failed(format!("the receipts that block {number} settles do not give its receipts root")))
        }
    }
}
