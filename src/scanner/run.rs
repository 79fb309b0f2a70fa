//! Reads one run, and makes the calls that linking it asks for.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::{OptionFuture, join, try_join_all};

use super::Scanner;
use super::fetch::Wanted;
use super::link::{Found, Linker, Verdict};
use super::vote::Voters;
use super::window::{Lane, Overdrawn, Reservation};
use crate::chain::{Bundle, Lookup};
use crate::extract::{Block, Slot};
use crate::model::{BlockId, Failure, Height, Heights, count};
use crate::pool::{Fault, FaultKind, Needs, Route, Urgency};

/// Every height that was asked for is either among its slots or among its failures.
pub struct Run {
    /// In order. Consecutive ones are linked.
    pub slots: Vec<Slot>,
    pub failures: Vec<Failure>,
    /// All of it has failed, only because it did not fit in memory. Its failures are then its two halves.
    pub is_overdrawn: bool,
    /// Keep it for as long as the slots are in memory.
    pub _reservation: Reservation,
}

/// Whether the heights of a run are final, which decides who may be asked and how soon.
#[derive(Clone, Copy)]
pub enum Reading {
    Final(Urgency),
    Tip,
    /// For the books, which may need blocks that are not final. Nothing is committed of them.
    Aside,
}

/// One reading of the heights up to `top`.
struct Reader<'a> {
    scanner: &'a Scanner,
    reading: Reading,
    top: Height,
}

impl Scanner {
    /// It waits out an outage, so a failure is a block's own.
    pub async fn read(&self, heights: Heights, reading: Reading) -> Run {
        let reader = Reader { scanner: self, reading, top: *heights.end() };
        let lane = if matches!(reading, Reading::Final(Urgency::Backlog)) { Lane::Backlog } else { Lane::Ahead };
        let _reservation = self.window.reserve(lane, count(&heights));
        let linked = reader.read(heights.clone(), &_reservation).await;
        let is_overdrawn = linked.is_err();
        let (slots, failures) = linked.map_or_else(|Overdrawn| (Vec::new(), halves(heights)), Linker::finish);
        if matches!(reading, Reading::Tip) {
            self.keep(&slots);
        }
        Run { slots, failures, is_overdrawn, _reservation }
    }
}

impl Reader<'_> {
    fn route(&self, height: Height) -> Route {
        match self.reading {
            Reading::Final(urgency) => Route::new(Needs::Final(height), urgency),
            // An endpoint that lags may still be on the fork that the others have left.
            Reading::Tip => Route::new(Needs::Head(self.top), Urgency::Tip),
            Reading::Aside => Route::new(Needs::Head(self.top), Urgency::Background),
        }
    }

    fn is_final(&self) -> bool {
        matches!(self.reading, Reading::Final(_))
    }

    async fn read(&self, heights: Heights, reservation: &Reservation) -> Result<Linker, Overdrawn> {
        let needs_vote = self.is_final() || self.scanner.heads.quorum > 1;
        let anchoring = OptionFuture::from(needs_vote.then(|| self.scanner.anchor(self.top, self.route(self.top))));
        let (found, anchor) = join(self.find_all(heights.clone(), reservation), anchoring).await;

        let mut linker = Linker::new(anchor.and_then(Result::ok), needs_vote);
        for (height, found) in heights.rev().zip(found?.into_iter().rev()) {
            match self.link(&mut linker, height, found).await {
                Ok(slot) => linker.accept(slot),
                Err(failure) => linker.fail(height, failure),
            }
        }
        self.check_parent_below(&mut linker).await;
        Ok(linker)
    }

    /// Those that were read at the tip, if they are now wanted as final.
    fn take_kept(&self, heights: Heights) -> BTreeMap<Height, Arc<Block>> {
        let mut recent = self.scanner.recent.lock();
        heights.filter(|_| self.is_final()).filter_map(|height| recent.remove_entry(&height)).collect()
    }

    /// One for each height, in order.
    async fn find_all(&self, heights: Heights, reservation: &Reservation) -> Result<Vec<Found>, Overdrawn> {
        let kept = self.take_kept(heights.clone());
        let unread: Vec<_> = heights.clone().filter(|height| !kept.contains_key(height)).collect();
        let bundle = self.scanner.heads.chain.bundle(&unread);
        let (kept, bundle) = (&kept, bundle.as_deref());
        let find = |height| async move {
            let found = match kept.get(&height) {
                Some(block) => Found::Kept(block.clone()),
                None => self.fetch(height, self.route(height), bundle).await,
            };
            reservation.settle(match &found {
                Found::Fetched { block, .. } | Found::Kept(block) => block.bytes(),
                Found::Skipped { .. } | Found::Failed(_) => 0,
            })?;
            Ok(found)
        };
        try_join_all(heights.map(find)).await
    }

    async fn fetch(&self, height: Height, route: Route, bundle: Option<&dyn Bundle>) -> Found {
        match self.scanner.fetch(Wanted { height, route, bundle }).await {
            Ok(Lookup::Found(copy)) => Found::Fetched { block: Arc::new(copy.block), source: copy.source },
            Ok(Lookup::Skipped(source)) => Found::Skipped { source },
            Err(failure) => Found::Failed(failure),
        }
    }

    async fn vote(&self, height: Height, voters: Voters) -> Result<BlockId, Failure> {
        let route = self.route(height);
        let agreed = self.scanner.persist(route.needs, || self.scanner.vote(height, route, voters)).await;
        agreed.map_err(|fault| failed(height, fault))
    }

    /// In a dispute all endpoints vote, and then one after another is asked until one has what was agreed.
    async fn link(&self, linker: &mut Linker, height: Height, mut found: Found) -> Result<Slot, Failure> {
        let (pool, route) = (&self.scanner.heads.pool, self.route(height));
        let mut unasked_in_dispute = None;
        loop {
            match (linker.judge(height, &found), &mut unasked_in_dispute) {
                (Verdict::Accept(slot), _) => return Ok(slot),
                (Verdict::Fail(failure), _) => return Err(failure),
                (Verdict::Vote, _) => linker.voted(height, Some(self.vote(height, Voters::Enough).await?)),
                (Verdict::Refetch, _) => found = self.fetch(height, route, None).await,
                (Verdict::Dispute { .. }, None) => {
                    let agreed = self.vote(height, Voters::All).await;
                    linker.voted(height, agreed.clone().ok());
                    agreed?;
                    unasked_in_dispute = Some(pool.covering(route.needs).into_iter());
                }
                (Verdict::Dispute { source, cause }, Some(unasked)) => {
                    let fault = pool.blame(source, FaultKind::False.because(cause));
                    let Some(endpoint) = unasked.next() else {
                        linker.give_up(&found);
                        return Err(failed(height, fault));
                    };
                    match self.fetch(height, route.only(endpoint), None).await {
                        Found::Failed(_) => {}
                        other => found = other,
                    }
                }
            }
        }
    }

    /// Empty heights at the bottom of a run rest on a block outside it. One that cannot be read is that block's failure.
    async fn check_parent_below(&self, linker: &mut Linker) {
        let Some(parent) = linker.parent_of_empty() else { return };
        let header = self.scanner.heads.chain.header(parent.height, self.route(parent.height)).await;
        let is_contradicted = match header {
            Ok(Lookup::Found(header)) => header.hash != parent.hash,
            Ok(Lookup::Skipped(_)) => true,
            Err(_) => false,
        };
        if is_contradicted {
            linker.refute_empty();
        }
    }
}

/// Each is retried by itself, so a run gets shorter until it fits. There are two heights at least.
fn halves(heights: Heights) -> Vec<Failure> {
    let (first, last) = heights.into_inner();
    let middle = first.midpoint(last);
    let cause = "they are far larger than those before, and are read again a few at a time";
    vec![Failure::new(middle + 1..=last, cause), Failure::new(first..=middle, cause)]
}

fn failed(height: Height, fault: Fault) -> Failure {
    Failure::new(height..=height, fault)
}
