//! The one transaction in which blocks become events, rows and progress.

use std::sync::Arc;

use anyhow::Result;

use super::backlog::{self, Assignment, Below, Purpose};
use super::coverage::{self, KEPT_HASHES};
use super::jobs::{self, Job, Lock};
use super::settlements::Settlements;
use super::sql::{Tx, values};
use super::workers::Member;
use super::{Store, datasets, history, holdings, matching};
use crate::chain::Past;
use crate::extract::{Segment, Slot};
use crate::model::{BlockHash, Failure, Height, Heights, Link, MAX_HEIGHT, count};
use crate::settle::{Claim, Claimant, Finality};
use crate::watch::{AddressFilter, AddressFormat, Assets};

/// Who commits, and what makes an event.
pub struct Scope {
    pub member: Member,
    pub filter: Arc<AddressFilter>,
    pub format: AddressFormat,
    pub assets: Assets,
    pub is_seeded: bool,
}

/// A span's blocks and failures, which together are the whole span, or the next blocks of the tip.
pub struct Work {
    pub assignment: Assignment,
    /// In order. Consecutive ones are linked.
    pub slots: Vec<Slot>,
    pub failures: Vec<Failure>,
    /// The tip's blocks from this height on have left the chain, but for those in `blocks`.
    pub undo_from: Option<Height>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Committed,
    /// The token is old or the chain is halted. The work may have been committed by an earlier try.
    Fenced,
    /// It must wait for the blocks just below it, or for a search for coins.
    TooEarly,
    /// The store holds another hash as final at this height.
    Conflict {
        height: Height,
        held: BlockHash,
    },
    /// A block could not be matched against the watch list as it is now.
    Unreadable(String),
}

/// The parent of a span's first block and the hash of its last, where they were read.
pub type Edges = (Option<BlockHash>, Option<BlockHash>);

pub struct Committed {
    /// One for each piece of work.
    pub outcomes: Vec<Outcome>,
    /// The final blocks that are now held.
    pub blocks: u64,
    pub events: u64,
}

impl Store {
    /// Brings a scan's filter up to date, which saves matching its blocks again when they commit.
    pub async fn refresh(&self, chain: &str, filter: &Arc<AddressFilter>) -> Result<()> {
        let (chain, filter) = (chain.to_owned(), filter.clone());
        self.read(move |tx| {
            let version = tx.one("SELECT value FROM counters WHERE name = 'watch'", &[])?;
            matching::refresh(tx, &chain, &filter, version)
        })
        .await
    }

    pub async fn commit(&self, scope: Arc<Scope>, works: Vec<Arc<Work>>) -> Result<Committed> {
        let committing = self.write(move |tx| {
            let Member { job: chain, id: worker, .. } = &scope.member;
            let job = jobs::lock(tx, chain, Lock::Commit)?;
            // The lock holds a change of the list back until this commit is over.
            let version = tx.one("SELECT value FROM counters WHERE name = 'watch' FOR KEY SHARE", &[])?;
            matching::refresh(tx, chain, &scope.filter, version)?;
            let mut commit =
                Commit { tx: &mut *tx, scope: &scope, job: &job, settlements: Settlements::new(chain), blocks: 0 };
            let outcomes = works.iter().map(|work| commit.work(work)).collect::<Result<_>>()?;
            let Commit { settlements, blocks, .. } = commit;
            count_blocks(tx, chain, worker, blocks)?;
            Ok(Committed { outcomes, blocks, events: settlements.save(tx)? })
        });
        let committed = committing.await?;
        if committed.events > 0 {
            self.appended.notify_waiters();
        }
        Ok(committed)
    }

    /// Ends a span whose blocks went elsewhere than the store, or that failed as a whole.
    pub async fn finish(&self, member: &Member, span: Assignment, outcome: Result<Edges, String>) -> Result<()> {
        let Member { job, id: worker, .. } = member.clone();
        self.write(move |tx| {
            jobs::lock(tx, &job, Lock::Commit)?;
            if !backlog::is_held(tx, &span)? {
                return Ok(());
            }
            backlog::remove(tx, &span)?;
            let (parent, hash) = match outcome.clone() {
                Ok(edges) => edges,
                Err(error) => {
                    return backlog::fail(tx, &job, &worker, &span, &Failure::new(span.heights.clone(), error));
                }
            };
            coverage::add(tx, &job, (span.heights.clone(), parent, hash))?;
            backlog::heal(tx, &job, &span, &span.heights)?;
            count_blocks(tx, &job, &worker, count(&span.heights))
        })
        .await
    }
}

fn count_blocks(tx: &mut Tx, job: &str, worker: &str, blocks: u64) -> Result<()> {
    if blocks > 0 {
        tx.execute(
            "UPDATE workers SET blocks = blocks + $3 WHERE job = $1 AND name = $2",
            &values![job, worker, blocks],
        )?;
        tx.execute("UPDATE jobs SET progressed_at = $2 WHERE name = $1", &values![job, tx.now()])?;
    }
    Ok(())
}

struct Commit<'a, 'b, 'tx> {
    tx: &'b mut Tx<'tx>,
    scope: &'a Scope,
    job: &'a Job,
    settlements: Settlements<'a>,
    blocks: u64,
}

fn consecutive(slots: &[Slot]) -> impl Iterator<Item = (Heights, Segment<'_>)> {
    Segment::all_of(slots).map(|segment| (segment.heights(), segment))
}

impl Commit<'_, '_, '_> {
    /// Nothing is written unless the outcome is [`Outcome::Committed`].
    fn work(&mut self, work: &Work) -> Result<Outcome> {
        let span = &work.assignment;
        if self.job.halted.is_some() || !backlog::is_held(self.tx, span)? {
            return Ok(Outcome::Fenced);
        }
        if let Some(fault) = work
            .slots
            .iter()
            .filter_map(Slot::block)
            .find_map(|block| block.matches.movements(&self.scope.filter).err())
        {
            return Ok(Outcome::Unreadable(fault.message));
        }
        if let Some(conflict) = self.conflict(&work.slots)? {
            return Ok(conflict);
        }
        if span.purpose == Purpose::Post {
            self.tip(work)?;
        } else if self.is_too_early(work)? {
            return Ok(Outcome::TooEarly);
        } else {
            self.span(work)?;
        }
        Ok(Outcome::Committed)
    }

    fn is_too_early(&mut self, Work { assignment: span, slots: blocks, .. }: &Work) -> Result<bool> {
        let chain = &self.job.name;
        if self.job.in_order && backlog::below(self.tx, chain, *span.heights.start())? == Below::InWork {
            return Ok(true);
        }
        let mut keys = Vec::new();
        for block in blocks.iter().filter_map(Slot::block).filter(|_| self.scope.is_seeded) {
            let movements = block.matches.movements(&self.scope.filter)?;
            let needed = movements.dependent.iter().flat_map(|part| part.needs_seeded(&movements.transfers));
            keys.extend(needed.map(|address| address.key.clone()));
        }
        holdings::is_any_unseeded(self.tx, chain, keys)
    }

    fn conflict(&mut self, blocks: &[Slot]) -> Result<Option<Outcome>> {
        for (heights, blocks) in consecutive(blocks) {
            let around = heights.start().saturating_sub(1)..=*heights.end();
            let held = coverage::final_hashes(self.tx, &self.job.name, &around)?;
            let blocks = blocks.links();
            let parent = heights.start().checked_sub(1).map(|height| (height, &blocks[0].parent));
            for (height, hash) in parent.into_iter().chain(blocks.iter().map(|b| (b.height, &b.hash))) {
                if let Some(held) = held.get(&height).filter(|held| *held != hash) {
                    return Ok(Some(Outcome::Conflict { height, held: held.clone() }));
                }
            }
        }
        Ok(None)
    }

    fn span(&mut self, Work { assignment: span, slots: blocks, failures, .. }: &Work) -> Result<()> {
        let chain = &self.job.name;
        backlog::remove(self.tx, span)?;
        for failure in failures {
            backlog::fail(self.tx, chain, &self.scope.member.id, span, failure)?;
        }
        for (heights, blocks) in consecutive(blocks) {
            backlog::heal(self.tx, chain, span, &heights)?;
            let is_above_gap = self.job.in_order && backlog::below(self.tx, chain, *heights.start())? != Below::Nothing;
            let finality = Finality::Final { head: self.job.head.unwrap_or(0).max(*heights.end()) };
            match (span.purpose, is_above_gap) {
                (Purpose::History, true) => backlog::add(self.tx, chain, Purpose::History, &heights)?,
                (Purpose::History, false) => {
                    let mut claims = self.claims(blocks)?;
                    history::keep_requested(self.tx, chain, &mut claims)?;
                    self.apply(&heights, blocks, finality, claims)?;
                }
                (_, true) => {
                    self.settle(&heights, blocks, Finality::Open)?;
                    backlog::add(self.tx, chain, Purpose::Parked, &heights)?;
                }
                (_, false) => {
                    self.settle(&heights, blocks, finality)?;
                    self.hold(&heights, blocks)?;
                }
            }
            self.blocks += if is_above_gap { 0 } else { count(&heights) };
        }
        Ok(())
    }

    fn hold(&mut self, heights: &Heights, blocks: Segment) -> Result<()> {
        datasets::replace(self.tx, &self.job.name, blocks)?;
        let shown = blocks.blocks().rev().find_map(|block| block.dialect);
        if let Some(dialect) = shown.filter(|dialect| self.job.dialect.as_deref() != Some(dialect)) {
            self.tx.execute("UPDATE jobs SET dialect = $2 WHERE name = $1", &values![self.job.name, dialect])?;
        }
        let blocks = blocks.links();
        let edges = (blocks[0].parent.clone(), blocks[blocks.len() - 1].hash.clone());
        coverage::add(self.tx, &self.job.name, (heights.clone(), Some(edges.0), Some(edges.1)))?;
        let old = blocks.partition_point(|block| block.height + KEPT_HASHES < self.job.next_block);
        self.keep_hashes(&blocks[old..], true)
    }

    fn tip(&mut self, Work { slots: blocks, undo_from, .. }: &Work) -> Result<()> {
        let chain = &self.job.name;
        if let Some(from) = *undo_from {
            let stays =
                |height, hash: &BlockHash| blocks.iter().any(|b| (b.height(), &b.link().hash) == (height, hash));
            for (height, hash) in coverage::hashes(self.tx, chain, &(from..=MAX_HEIGHT), false)?.into_iter().rev() {
                if !stays(height, &hash) {
                    self.undo(height)?;
                }
            }
        }
        // What the backlog has already dealt with would never be settled again.
        let lowest = blocks.first().map_or(MAX_HEIGHT, Slot::height);
        let mut passed = coverage::held(self.tx, chain, &(lowest..=MAX_HEIGHT))?;
        passed.extend(coverage::skipped(self.tx, chain)?);
        let open: Vec<_> = blocks.iter().filter(|block| !passed.contains(&block.height())).cloned().collect();
        for (heights, blocks) in consecutive(&open) {
            self.settle(&heights, blocks, Finality::Open)?;
            datasets::replace(self.tx, chain, blocks)?;
            self.keep_hashes(&blocks.links(), false)?;
        }
        Ok(())
    }

    /// Takes back a block of the tip.
    fn undo(&mut self, height: Height) -> Result<()> {
        let chain = &self.job.name;
        self.settlements.load_seen(self.tx, &(height..=height))?;
        self.settlements.ledger.undo(height);
        let tables = datasets::names(self.tx)?;
        datasets::delete(self.tx, chain, &tables, &(height..=height))?;
        self.tx.execute("DELETE FROM hashes WHERE chain = $1 AND block_number = $2", &values![chain, height]).map(drop)
    }

    /// Takes back the tip's blocks that these replace, and forgets the hashes of those that they confirm.
    fn forget_orphans(&mut self, heights: &Heights, blocks: Segment) -> Result<()> {
        let open = coverage::hashes(self.tx, &self.job.name, heights, false)?;
        for (height, hash) in open.iter().rev() {
            if blocks.slots()[(height - heights.start()) as usize].link().hash != *hash {
                self.undo(*height)?;
            }
        }
        if !open.is_empty() {
            let statement = "DELETE FROM hashes WHERE chain = $1 AND block_number BETWEEN $2 AND $3 AND NOT is_final";
            self.tx.execute(statement, &values![self.job.name, heights.start(), heights.end()])?;
        }
        Ok(())
    }

    fn keep_hashes(&mut self, blocks: &[Link], is_final: bool) -> Result<()> {
        let mut rows = blocks.iter().map(|b| values![self.job.name, b.height, b.hash, is_final].into());
        self.tx.insert("hashes", "chain, block_number, hash, is_final", &mut rows, "ON CONFLICT DO NOTHING").map(drop)
    }

    fn settle(&mut self, heights: &Heights, blocks: Segment, finality: Finality) -> Result<()> {
        self.forget_orphans(heights, blocks)?;
        let claims = self.claims(blocks)?;
        self.apply(heights, blocks, finality, claims)
    }

    /// Each block's claims. It records on the way the holdings that they create.
    fn claims(&mut self, blocks: Segment) -> Result<Vec<Vec<Claim>>> {
        let (chain, scope) = (&self.job.name, self.scope);
        let movements =
            blocks.blocks().map(|block| block.matches.movements(&scope.filter)).collect::<Result<Vec<_>, _>>()?;
        let dependents = || movements.iter().filter_map(|found| found.dependent.as_ref());
        holdings::add(self.tx, chain, dependents().flat_map(|part| part.creates()))?;
        let holdings = holdings::find(self.tx, chain, dependents().flat_map(|part| part.refers_to()).collect())?;

        let transfers: Vec<_> = movements.iter().flat_map(|found| &found.transfers).collect();
        let others = dependents().flat_map(|part| part.parties()).chain(holdings.values().map(|held| &held.owner));
        let watchers = matching::watchers(self.tx, chain, &scope.format, &transfers, others)?;
        let claimant = Claimant { chain, watchers: &watchers, assets: &scope.assets };
        let mut claims = Vec::new();
        for (block, found) in blocks.blocks().zip(&movements) {
            let may_lack_holdings = Some(block.header.height) <= self.job.blind_through;
            let past = Past { holdings: &holdings, role_of: &|address| claimant.role(address), may_lack_holdings };
            let resolved = found.dependent.as_ref().map(|part| part.resolve(&found.transfers, &past));
            claims.push(claimant.claims(&block.header, resolved.as_ref().unwrap_or(&found.transfers)));
        }
        Ok(claims)
    }

    fn apply(&mut self, heights: &Heights, blocks: Segment, finality: Finality, claims: Vec<Vec<Claim>>) -> Result<()> {
        self.settlements.load_seen(self.tx, heights)?;
        self.settlements.load_claimed(self.tx, claims.iter().flatten())?;
        let mut claims = claims.into_iter();
        for slot in blocks.slots() {
            let claims = slot.block().and_then(|_| claims.next()).unwrap_or_default();
            self.settlements.ledger.apply(&slot.link(), finality, claims);
        }
        Ok(())
    }
}
