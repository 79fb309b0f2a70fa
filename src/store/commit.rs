//! The one transaction in which blocks become events, rows and progress.

use std::sync::Arc;

use anyhow::Result;

use super::claims::{self, Scope};
use super::coverage::{self, Kept};
use super::jobs::{self, Lock};
use super::notices::{depth, pending};
use super::settlements::Settlements;
use super::sql::{Tx, values};
use super::{Store, backlog, datasets, history, matching, wallets, workers};
use crate::backlog::commit::{self, Below, Conflict, Disposition};
use crate::backlog::{Fence, HeldRange, JobState, Member, Purpose, Span};
use crate::extract::{Segment, Slot};
use crate::model::{Failure, Height, MAX_HEIGHT, count};
use crate::settle::{Claim, Finality};
use crate::watch::WatchVersion;

/// What one worker has read under one lease.
pub struct Work {
    /// In order. Consecutive ones are linked.
    pub slots: Vec<Slot>,
    pub of: WorkOf,
}

/// Whose slots they are.
pub enum WorkOf {
    /// The slots and the failures together are the whole span.
    Span { span: Span, failures: Vec<Failure> },
    /// With `undo_from`, the tip's blocks from that height on have left the chain, but for those among the slots.
    /// What the store has from `open_from` up to the slots is known to lead to them.
    Tip { fence: Fence, undo_from: Option<Height>, open_from: Height },
}

/// What came of one piece of work. Nothing is written unless it is `Committed`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Committed,
    /// The token is old or the chain is halted. The work may have been committed by an earlier try.
    Fenced,
    /// It must wait for the blocks just below it, or for seeding.
    TooEarly,
    Conflict(Conflict),
    /// A block could not be matched against the watch list as it is now.
    Unreadable(String),
}

/// What came of one transaction.
pub struct Committed {
    /// One for each piece of work.
    pub outcomes: Vec<Outcome>,
    /// The final heights that were settled.
    pub blocks: u64,
    pub events: u64,
    pub notices: u64,
}

impl Store {
    /// Commits a batch of a scan's work, in its order.
    pub async fn commit(&self, scope: Arc<Scope>, works: Vec<Arc<Work>>) -> Result<Committed> {
        let job = scope.member.job.clone();
        let committing = self.write_within_windows(job.name(), move |tx| {
            let job = jobs::lock(tx, &scope.member.job, Lock::Commit)?;
            let (chain, version) = (job.id.name(), matching::hold_version(tx)?);
            matching::refresh(tx, chain, &scope.filter, version)?;
            wallets::require_noted(tx, chain, |uses| {
                for slot in works.iter().flat_map(|work| &work.slots) {
                    // A block that cannot be matched is refused below.
                    uses.add_ends(&slot.movements(&scope.filter).unwrap_or_default().transfers, slot.height());
                }
            })?;
            let mut commit = Commit {
                tx: &mut *tx,
                scope: &scope,
                job: &job,
                version,
                settlements: Settlements::new(chain),
                blocks: 0,
            };
            let outcomes: Vec<_> = works.iter().map(|work| commit.work(work)).collect::<Result<_>>()?;
            let Commit { settlements, blocks, .. } = commit;
            workers::count_blocks(tx, &scope.member, blocks)?;
            let events = settlements.save(tx)?;
            let committed = works.iter().zip(&outcomes).filter(|(_, outcome)| **outcome == Outcome::Committed);
            let notices = notice(tx, &scope, &job, committed.map(|(work, _)| &**work).collect())?;
            Ok(Committed { outcomes, blocks, events, notices })
        });
        let committed = committing.await?;
        self.announce(committed.events + committed.notices);
        Ok(committed)
    }

    /// Ends a span whose blocks went elsewhere than the store. It does nothing if the lease has passed on.
    pub async fn finish(&self, member: &Member, span: Span, held: HeldRange) -> Result<()> {
        self.end_span(member, span, move |tx, member, span| {
            coverage::add(tx, &member.job, held.clone())?;
            backlog::heal(tx, &member.job, span, &span.heights)?;
            workers::count_blocks(tx, member, count(&span.heights))
        })
        .await
    }

    /// Puts back a span that has failed as a whole. It does nothing if the lease has passed on.
    pub async fn fail(&self, member: &Member, span: Span, error: String) -> Result<()> {
        let failure = Failure::new(span.heights.clone(), error);
        self.end_span(member, span, move |tx, member, span| backlog::fail(tx, member, span, &failure)).await
    }

    async fn end_span(
        &self,
        member: &Member,
        span: Span,
        then: impl Fn(&mut Tx, &Member, &Span) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let member = member.clone();
        self.write(move |tx| {
            jobs::lock(tx, &member.job, Lock::Commit)?;
            if backlog::is_held(tx, span.fence)? {
                backlog::remove(tx, &span)?;
                then(tx, &member, &span)?;
            }
            Ok(())
        })
        .await
    }
}

/// Writes the notices that follow from work whose events are saved, and returns how many.
fn notice(tx: &mut Tx, scope: &Scope, job: &JobState, works: Vec<&Work>) -> Result<u64> {
    let (chain, mut notices) = (job.id.name(), 0);
    // Only such a chain has a mempool.
    if job.in_order {
        let slots = works.iter().flat_map(|work| &work.slots);
        notices += pending::end_with(tx, chain, slots.filter_map(|slot| slot.movements(&scope.filter).ok()))?;
    }
    for work in works.iter().filter(|work| !work.slots.is_empty() && !scope.notify_at.is_empty()) {
        if let WorkOf::Tip { open_from, .. } = work.of {
            notices += depth::notice(tx, chain, open_from, &scope.notify_at)?;
        }
    }
    Ok(notices)
}

/// One transaction of a scan, which holds its job's lock.
struct Commit<'a, 'b, 'tx> {
    tx: &'b mut Tx<'tx>,
    scope: &'a Scope,
    job: &'a JobState,
    /// That of the watch list, which stays until the transaction ends.
    version: WatchVersion,
    settlements: Settlements<'a>,
    blocks: u64,
}

impl Commit<'_, '_, '_> {
    fn work(&mut self, Work { slots, of }: &Work) -> Result<Outcome> {
        let (WorkOf::Span { span: Span { fence, .. }, .. } | WorkOf::Tip { fence, .. }) = of;
        if self.job.halted.is_some() || !backlog::is_held(self.tx, *fence)? {
            return Ok(Outcome::Fenced);
        }
        let mut blocks = slots.iter().filter_map(Slot::block);
        if let Some(fault) = blocks.find_map(|block| block.matches.movements(&self.scope.filter).err()) {
            return Ok(Outcome::Unreadable(fault.message));
        }
        if let Some(conflict) = self.conflict(slots)? {
            return Ok(Outcome::Conflict(conflict));
        }
        match of {
            WorkOf::Span { span, .. } if self.is_too_early(span, slots)? => return Ok(Outcome::TooEarly),
            WorkOf::Span { span, failures } => self.span(span, slots, failures)?,
            WorkOf::Tip { undo_from, .. } => self.tip(slots, *undo_from)?,
        }
        Ok(Outcome::Committed)
    }

    fn conflict(&mut self, slots: &[Slot]) -> Result<Option<Conflict>> {
        for segment in Segment::all_of(slots) {
            let (first, last) = segment.heights().into_inner();
            let held = coverage::final_hashes(self.tx, &self.job.id, &(first.saturating_sub(1)..=last))?;
            if let Some(conflict) = commit::conflict(&held, &commit::hashes_of(&segment.links())) {
                return Ok(Some(conflict));
            }
        }
        Ok(None)
    }

    /// Where order does not matter, the backlog is not asked.
    fn below(&mut self, height: Height) -> Result<Below> {
        if self.job.in_order { backlog::below(self.tx, &self.job.id, height) } else { Ok(Below::Nothing) }
    }

    fn is_too_early(&mut self, span: &Span, slots: &[Slot]) -> Result<bool> {
        let below = self.below(*span.heights.start())?;
        Ok(commit::is_too_early(self.job, below) || claims::await_seeding(self.tx, self.scope, slots)?)
    }

    fn span(&mut self, span: &Span, slots: &[Slot], failures: &[Failure]) -> Result<()> {
        backlog::remove(self.tx, span)?;
        for failure in failures {
            backlog::fail(self.tx, &self.scope.member, span, failure)?;
        }
        for segment in Segment::all_of(slots) {
            backlog::heal(self.tx, &self.job.id, span, &segment.heights())?;
            let below = self.below(*segment.heights().start())?;
            self.dispose(segment, commit::disposition(self.job, span.purpose, below))?;
        }
        Ok(())
    }

    fn dispose(&mut self, segment: Segment, disposition: Disposition) -> Result<()> {
        let (job, heights) = (&self.job.id, segment.heights());
        let finality = commit::finality(self.job, &heights);
        match disposition {
            Disposition::Hold => {
                self.settle(segment, finality)?;
                self.hold(segment)?;
                self.blocks += count(&heights);
            }
            Disposition::Park => {
                self.settle(segment, Finality::Open)?;
                backlog::add(self.tx, job, Purpose::Parked, &heights)?;
            }
            Disposition::ReportHistory => {
                let mut claims = self.claims(segment, finality)?;
                history::keep_requested(self.tx, job.name(), &mut claims)?;
                self.apply(segment, finality, claims)?;
                self.blocks += count(&heights);
            }
            Disposition::DeferHistory => backlog::add(self.tx, job, Purpose::History, &heights)?,
        }
        Ok(())
    }

    fn hold(&mut self, segment: Segment) -> Result<()> {
        let job = &self.job.id;
        datasets::replace(self.tx, job.name(), segment)?;
        let shown = segment.blocks().rev().find_map(|block| block.dialect);
        if let Some(dialect) = shown.filter(|dialect| self.job.dialect.as_deref() != Some(dialect)) {
            self.tx.execute("UPDATE jobs SET dialect = $2 WHERE name = $1", &values![job, dialect])?;
        }
        let (links, mut held) = (segment.links(), HeldRange::new(segment.heights()));
        links.iter().for_each(|link| held.see(link));
        coverage::add(self.tx, job, held)?;
        coverage::keep_hashes(self.tx, job, commit::worth_keeping(self.job, &links), Kept::Final)
    }

    fn tip(&mut self, slots: &[Slot], undo_from: Option<Height>) -> Result<()> {
        let job = &self.job.id;
        if let Some(fork) = undo_from {
            let open = coverage::hashes(self.tx, job, &(fork..=MAX_HEIGHT), Kept::Open)?;
            let links: Vec<_> = slots.iter().map(Slot::link).collect();
            self.undo(commit::orphans(&open, &links))?;
        }
        let Some(lowest) = slots.first() else { return Ok(()) };
        // What the backlog has already dealt with would never be settled again.
        let passed = coverage::passed(self.tx, job, lowest.height())?;
        let open: Vec<_> = slots.iter().filter(|slot| !passed.contains(&slot.height())).cloned().collect();
        for segment in Segment::all_of(&open) {
            self.settle(segment, Finality::Open)?;
            datasets::replace(self.tx, job.name(), segment)?;
            coverage::keep_hashes(self.tx, job, &segment.links(), Kept::Open)?;
        }
        Ok(())
    }

    /// Takes back heights of the tip, with their events, rows and hashes.
    fn undo(&mut self, orphans: Vec<Height>) -> Result<()> {
        for height in orphans {
            self.settlements.load_seen(self.tx, &(height..=height))?;
            self.settlements.ledger.undo(height);
            datasets::delete(self.tx, self.job.id.name(), &(height..=height))?;
            coverage::forget_hashes(self.tx, &self.job.id, &(height..=height))?;
        }
        Ok(())
    }

    /// Takes back the tip's blocks that the segment replaces, forgets those that it repeats, and applies it.
    fn settle(&mut self, segment: Segment, finality: Finality) -> Result<()> {
        let open = coverage::hashes(self.tx, &self.job.id, &segment.heights(), Kept::Open)?;
        if !open.is_empty() {
            self.undo(commit::orphans(&open, &segment.links()))?;
            coverage::forget_kept(self.tx, &self.job.id, &segment.heights(), Kept::Open)?;
        }
        let claims = self.claims(segment, finality)?;
        self.apply(segment, finality, claims)
    }

    /// Those of each slot. Final ones are entered in the books on the way.
    fn claims(&mut self, segment: Segment, finality: Finality) -> Result<Vec<Vec<Claim>>> {
        let matched = claims::of(self.tx, self.scope, self.job, segment)?;
        if let Finality::Final { .. } = finality {
            matched.book(self.tx, self.job.id.name(), segment.heights(), self.version)?;
        }
        Ok(matched.claims)
    }

    fn apply(&mut self, segment: Segment, finality: Finality, claims: Vec<Vec<Claim>>) -> Result<()> {
        self.settlements.load_seen(self.tx, &segment.heights())?;
        self.settlements.load_claimed(self.tx, claims.iter().flatten())?;
        for (slot, claims) in segment.slots().iter().zip(claims) {
            self.settlements.ledger.apply(&slot.link(), finality, claims);
        }
        Ok(())
    }
}
