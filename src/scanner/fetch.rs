//! Reads one block, and tells a block that has failed from an outage.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, sleep};

use super::Scanner;
use super::quorum::{Camps, Candidate};
use crate::chain::{Bundle, Lookup, Proof};
use crate::model::{Failure, Height, Heights, describe};
use crate::pool::{Fault, FaultKind, Needs, Route};

/// A block has failed after so many rounds of calls, or after one round that took this long.
const ROUNDS: u32 = 3;
const LONG_ROUND: Duration = Duration::from_secs(10);
/// A step that takes this long may be quicker at an endpoint that is not yet known to have its block.
const SLOW_STEP: Duration = Duration::from_secs(1);
const MISSING_KNOWN_FOR: Duration = Duration::from_secs(10);

/// The range that was last found missing.
pub struct Missing {
    heights: Heights,
    found_at: Instant,
}

/// One block, and the way to it.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub height: Height,
    pub route: Route,
    /// That of its run, if the chain has made one.
    pub bundle: Option<&'a dyn Bundle>,
}

impl Scanner {
    async fn decoded(&self, Wanted { height, route, bundle }: Wanted<'_>) -> Result<Lookup<Candidate>, Fault> {
        let (pool, extraction) = (&self.heads.pool, self.extraction.clone());
        let found = match bundle {
            Some(bundle) => bundle.block(height, route).await?,
            None => self.heads.chain.block(height, route).await?,
        };
        let fetched = match found {
            Lookup::Found(fetched) => fetched,
            Lookup::Skipped(endpoint) => return Ok(Lookup::Skipped(endpoint)),
        };
        let source = fetched.source;
        match pool.runtime().compute(move || Candidate::new(fetched, &extraction)).await {
            Ok(copy) => Ok(Lookup::Found(copy)),
            Err(fault) if fault.kind == FaultKind::Unprovable => Err(fault),
            Err(fault) => Err(pool.blame(source, fault)),
        }
    }

    fn has_endpoint_behind(&self, needs: Needs) -> bool {
        self.heads.pool.covering(needs).len() < self.heads.pool.covering(Needs::Head(0)).len()
    }

    /// Where no hash covers a transfer, a quorum of endpoints must give the same whole block.
    async fn witnessed(&self, wanted: Wanted<'_>) -> Result<Lookup<Candidate>, Fault> {
        let is_alone = self.heads.quorum == 1;
        if is_alone || !self.heads.chain.params().has_unproved_transfers {
            match self.one_copy(wanted).await? {
                Lookup::Found(copy) if !is_alone && !copy.follows_from_its_hash() => {}
                enough => return Ok(enough),
            }
        }
        self.agreed(wanted).await
    }

    async fn one_copy(&self, wanted: Wanted<'_>) -> Result<Lookup<Candidate>, Fault> {
        let (found, route) = (self.decoded(wanted).await?, wanted.route);
        // Such a block is held against the other endpoints, and the spare ones may not be known to have it yet.
        let is_partial = matches!(&found, Lookup::Found(copy) if copy.block.proof == Proof::Partial);
        if is_partial && matches!(route.needs, Needs::Final(_)) && self.has_endpoint_behind(route.needs) {
            self.heads.hear_all().await;
            return self.decoded(wanted).await;
        }
        Ok(found)
    }

    /// Asks one endpoint after another until a quorum has given the same whole block.
    async fn agreed(&self, wanted: Wanted<'_>) -> Result<Lookup<Candidate>, Fault> {
        let (pool, Wanted { height, route, .. }) = (&self.heads.pool, wanted);
        let copy_of = |endpoint| self.decoded(Wanted { route: route.only(endpoint), ..wanted });
        let (mut unasked, mut camps) = (pool.covering(route.needs).into_iter(), Camps::default());
        let mut fault = FaultKind::Unreachable.because("too few endpoints cover the block");
        let mut skipped_by = None;
        while let lacking @ 1.. = self.heads.quorum.saturating_sub(camps.largest()) {
            let copies = join_all(unasked.by_ref().take(lacking).map(copy_of)).await;
            if copies.is_empty() {
                return match skipped_by {
                    Some(endpoint) if camps.largest() == 0 => Ok(Lookup::Skipped(endpoint)),
                    _ => Err(self.disagreement_of(&camps).unwrap_or(fault)),
                };
            }
            for copy in copies {
                match copy {
                    Ok(Lookup::Found(copy)) => camps.add(copy, &self.extraction),
                    Ok(Lookup::Skipped(endpoint)) => {
                        let label = pool.label(endpoint);
                        fault = FaultKind::Unknown
                            .because(format!("endpoint {label} says that there is no block {height}"));
                        skipped_by = Some(endpoint);
                    }
                    Err(failure) => fault = failure,
                }
            }
        }
        let (winner, dissenters) = camps.winner().ok_or(fault)?;
        // Above the final height, honest nodes differ for a moment.
        if matches!(route.needs, Needs::Final(_)) {
            for dissenter in dissenters {
                pool.set_aside(dissenter, &format!("its block {height} has other transfers than the quorum's"));
            }
        }
        Ok(Lookup::Found(winner))
    }

    fn disagreement_of(&self, camps: &Camps) -> Option<Fault> {
        let labels: Vec<_> = camps.spokesmen().into_iter().map(|id| self.heads.pool.label(id)).collect();
        let message = format!("endpoints {} disagree on its transfers", labels.join(" and "));
        (labels.len() > 1).then(|| FaultKind::Unknown.because(message))
    }

    /// Repeats a step while it fails for an outage, and a few times more while the endpoints answer for their heads.
    pub(super) async fn persist<T, F>(&self, needs: Needs, step: impl Fn() -> F) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let (pool, mut rounds) = (&self.heads.pool, 0);
        loop {
            let started = Instant::now();
            let urging = async {
                sleep(SLOW_STEP).await;
                if self.has_endpoint_behind(needs) {
                    self.heads.urge();
                }
                std::future::pending().await
            };
            let outcome = tokio::select! {
                biased;
                outcome = step() => outcome,
                never = urging => never,
            };
            let (Err(fault), ended) = (&outcome, Instant::now()) else { return outcome };
            let is_answering = self.heads.hear_any(needs).await && pool.covering(needs).len() >= self.heads.quorum;
            rounds = if is_answering && fault.kind != FaultKind::WarmingUp { rounds + 1 } else { 0 };
            if rounds >= ROUNDS || (rounds > 0 && ended - started > LONG_ROUND) {
                return outcome;
            }
        }
    }

    /// One height, as surely as the quorum asks. Its failure may cover all the history that is missing around it.
    pub(super) async fn fetch(&self, wanted: Wanted<'_>) -> Result<Lookup<Candidate>, Failure> {
        let Wanted { height, route, .. } = wanted;
        let fault = match self.persist(route.needs, || self.witnessed(wanted)).await {
            Ok(Lookup::Found(copy)) => {
                self.window.learn(copy.peak_bytes);
                return Ok(Lookup::Found(copy));
            }
            Ok(skipped) => return Ok(skipped),
            Err(fault) => fault,
        };
        if fault.kind != FaultKind::Absent || !matches!(route.needs, Needs::Final(_)) {
            return Err(Failure::new(height..=height, fault));
        }
        let heights = self.missing_from(height, route).await;
        let error = format!("no endpoint holds {}, so add one that does ({fault})", describe(&heights));
        Err(Failure { heights, error, missing_history: true })
    }

    /// The range of absent blocks around an absent one. Nodes prune from below, so its end can be found by halving.
    async fn missing_from(&self, height: Height, route: Route) -> Heights {
        let mut missing = self.missing.lock().await;
        if let Some(Missing { heights: known, found_at }) = missing.as_mut()
            && found_at.elapsed() < MISSING_KNOWN_FOR
            && (known.contains(&height) || height + 1 == *known.start())
        {
            *known = height.min(*known.start())..=*known.end();
            return known.clone();
        }
        let is_absent = async |height| {
            let fetched =
                self.heads.chain.block(height, Route::new(Needs::Final(height), route.urgency).attempts(2)).await;
            fetched.is_err_and(|fault| fault.kind == FaultKind::Absent)
        };
        let finalized = self.heads.quorum_head.get().and_then(|now| now.finalized).unwrap_or(height);
        let (mut absent, mut held) = (height, finalized.max(height) + 1);
        while absent + 1 < held {
            let probe = (absent + (absent - height).max(1)).min(absent.midpoint(held));
            if is_absent(probe).await { absent = probe } else { held = probe }
        }
        *missing = Some(Missing { heights: height..=absent, found_at: Instant::now() });
        height..=absent
    }
}
