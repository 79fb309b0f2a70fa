//! The blocks between the checkpoint and a node's present, which the store does not hold yet.
//!
//! They are read here, so that a comparison needs no running scan and waits for no finality.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;

use super::ledger::Subject;
use super::{Books, in_time};
use crate::extract::{Extraction, Selection};
use crate::model::{BlockHash, Height, Heights, Holding, HoldingId, Link, Net, describe};
use crate::scanner::{Reading, Scanner};
use crate::settle::{Claimant, Entries, Entry};
use crate::watch::AddressFilter;

/// A scan that is further behind is to catch up first.
pub const LONGEST: u64 = 1000;

/// What one height has done to the watched addresses.
pub struct Crossed {
    link: Link,
    entries: Entries,
    pub created: Vec<HoldingId>,
    pub spent: Vec<Holding>,
}

/// It keeps what it has read for the next accounts of its run.
pub struct Bridge<'a> {
    books: &'a Books,
    scanner: Scanner,
    filter: Arc<AddressFilter>,
    blocks: BTreeMap<Height, Crossed>,
}

/// Why the blocks cannot be had now.
pub type Gap = String;

impl<'a> Bridge<'a> {
    /// It makes no call until it is asked to reach a block.
    pub fn new(books: &'a Books) -> Self {
        let filter = Arc::<AddressFilter>::default();
        let extraction =
            Extraction { chain: books.chain.clone(), watch: Some(filter.clone()), selection: Selection::default() };
        Self { books, scanner: Scanner::new(books.heads.clone(), extraction), filter, blocks: BTreeMap::new() }
    }

    /// Reads up to `top`, which must have this hash if one is given, and link down to the checkpoint.
    pub async fn reach(
        &mut self,
        checkpoint: Height,
        top: Height,
        hash: Option<&BlockHash>,
    ) -> Result<Result<(), Gap>> {
        let Books { store, chain, heads, reads_traces, .. } = self.books;
        if top <= checkpoint {
            return Ok(Ok(()));
        } else if top - checkpoint > LONGEST {
            return Ok(Err(format!(
                "the node answers for block {top}, but the scan has come only to {checkpoint}; let it catch up"
            )));
        } else if *reads_traces && heads.chain.tracer().is_none() {
            return Ok(Err("the scan reads traces, which these nodes do not offer".to_owned()));
        }
        let version = self.filter.snapshot().version;
        store.refresh(chain, &self.filter).await?;
        let has_new_addresses = self.filter.snapshot().version != version;
        self.blocks.retain(|height, _| *height > checkpoint && !has_new_addresses);

        let mut next = self.blocks.last_key_value().map_or(checkpoint, |(height, _)| *height) + 1;
        while next <= top {
            let heights = next..=top.min(next + self.scanner.run_length() - 1);
            next = heights.end() + 1;
            if let Err(gap) = self.read(heights).await? {
                return Ok(Err(gap));
            }
        }
        if !self.is_linked(store.held_hash(chain, checkpoint).await?, top, hash) {
            self.blocks.clear();
            return Ok(Err(format!("the blocks from {checkpoint} to {top} have changed while they were read")));
        }
        Ok(Ok(()))
    }

    fn is_linked(&self, mut below: Option<BlockHash>, top: Height, hash: Option<&BlockHash>) -> bool {
        let links = || self.blocks.range(..=top).map(|(_, block)| &block.link);
        let follows = |link: &Link| below.replace(link.hash.clone()).is_none_or(|parent| parent == link.parent);
        links().all(follows) && hash.is_none_or(|hash| links().next_back().is_some_and(|last| last.hash == *hash))
    }

    async fn read(&mut self, heights: Heights) -> Result<Result<(), Gap>> {
        let run = match in_time(self.scanner.read(heights, Reading::Aside)).await {
            Ok(run) => run,
            Err(fault) => return Ok(Err(fault.to_string())),
        };
        if let Some(failure) = run.failures.first() {
            return Ok(Err(format!("{} cannot be read: {}", describe(&failure.heights), failure.error)));
        }
        let movements = run.slots.iter().map(|slot| slot.movements(&self.filter)).collect::<Result<Vec<_>, _>>()?;
        let Books { store, chain, heads, .. } = self.books;
        let known = store.known(chain, self.books.format(), movements.clone()).await?;
        let claimant = Claimant { chain, watchers: &known.watchers, assets: &heads.chain.params().assets };
        for (slot, found) in run.slots.iter().zip(&movements) {
            let crossed = Crossed {
                link: slot.link(),
                entries: claimant.entries(&known.transfers(slot.height(), found), &found.others),
                created: found.created().iter().map(|holding| holding.id.clone()).collect(),
                spent: known.spent(found).cloned().collect(),
            };
            self.blocks.insert(slot.height(), crossed);
        }
        Ok(Ok(()))
    }

    /// Those of these heights that it has read.
    pub fn blocks(&self, heights: Heights) -> impl Iterator<Item = (Height, &Crossed)> {
        self.blocks.iter().filter(move |(height, _)| heights.contains(height)).map(|(height, block)| (*height, block))
    }

    /// What an account has moved at these heights.
    pub fn moved(&self, subject: &Subject, heights: Heights) -> Net {
        let (key, asset) = subject.key();
        let entries = [false, true].map(|is_traced| Entry { key: key.clone(), asset: asset.clone(), is_traced });
        self.blocks(heights)
            .flat_map(|(_, block)| entries.iter().filter_map(|entry| block.entries.get(entry)))
            .copied()
            .sum()
    }
}
