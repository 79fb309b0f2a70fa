//! One change of some wallets: it moves their windows, and queues the blocks to read again.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::LATER_CHAINS;
use super::addresses::Deriver;
use super::branch::{self, BranchRow};
use super::reader::Reader;
use crate::model::{Height, JobId};
use crate::runtime::Runtime;
use crate::store::history;
use crate::store::jobs::{self, Lock};
use crate::store::sql::{Tx, from_row, list, values};
use crate::watch::{BranchEntry, BranchId, DEFAULT_GAP, Move, Usage, WatchVersion, Window};

/// While a store has no more branches than this, a new one looks ahead from the start. Later ones wait until they are
/// used, since most never are.
const FEW_BRANCHES: usize = 200;

/// A block has paid an address or spent from it.
pub struct Payment {
    pub branch: BranchId,
    pub chain: String,
    pub position: u64,
    pub height: Height,
}

from_row!(Payment: branch, chain, position, height);

/// Its caller holds the lock of the watch list, and publishes the version.
pub struct Change<'a> {
    runtime: &'a Runtime,
    version: WatchVersion,
    pub reader: Reader,
    /// A branch is used on all chains alike, so its rows are loaded together.
    rows: BTreeMap<BranchId, Vec<BranchRow>>,
    stored: BTreeMap<(BranchId, String), BranchRow>,
    payments: BTreeMap<BranchId, Vec<Payment>>,
    /// By chain, the lowest block to read again.
    rereads: BTreeMap<String, Height>,
}

impl<'a> Change<'a> {
    /// Nothing is loaded yet.
    pub fn new(tx: &mut Tx, runtime: &'a Runtime, version: WatchVersion) -> Result<Self> {
        let (rows, stored, payments, rereads) = Default::default();
        Ok(Self { runtime, version, reader: Reader::new(jobs::chains(tx)?), rows, stored, payments, rereads })
    }

    /// Loads branches, with what is known to have been paid beyond their windows.
    pub fn load<'i>(&mut self, tx: &mut Tx, ids: impl IntoIterator<Item = &'i BranchId>) -> Result<()> {
        let (any, ids) = (tx.syntax().any, [list(ids)]);
        for row in branch::select(tx, &format!("id = {any}($1) ORDER BY chain"), &ids)? {
            self.stored.insert((row.id.clone(), row.chain.clone()), row.clone());
            self.rows.entry(row.id.clone()).or_default().push(row);
        }
        let statement = format!(
            "SELECT b.id, b.chain, w.position, w.used_at FROM branches b JOIN watch w ON w.branch = b.id \
             AND w.chain = b.chain AND w.position >= b.watched WHERE b.id = {any}($1) AND w.used_at IS NOT NULL"
        );
        tx.all(&statement, &ids)?.into_iter().for_each(|payment| self.see(payment));
        Ok(())
    }

    /// Takes in a payment to a branch that is loaded.
    pub fn see(&mut self, payment: Payment) {
        self.payments.entry(payment.branch.clone()).or_default().push(payment);
    }

    /// Those of a branch that is loaded, on every chain.
    pub fn rows_mut(&mut self, id: &BranchId) -> &mut Vec<BranchRow> {
        self.rows.entry(id.clone()).or_default()
    }

    /// Whether any chain that is scanned has the branch.
    pub fn is_on_a_chain(&self, id: &BranchId) -> bool {
        self.rows.get(id).into_iter().flatten().any(|row| row.chain != LATER_CHAINS)
    }

    /// Those of these branches that are of a chain.
    pub fn readable_on<'e>(
        &self,
        chain: &str,
        entries: &'e BTreeMap<BranchId, BranchEntry>,
    ) -> BTreeMap<&'e BranchId, &'e BranchEntry> {
        let is_known =
            |id: &BranchId| chain == LATER_CHAINS || self.stored.contains_key(&(id.clone(), chain.to_owned()));
        let if_readable = |&(id, entry): &(&'e BranchId, &'e BranchEntry)| {
            (is_known(id) || self.reader.read(chain, &entry.wallet).is_ok()).then_some((id, entry))
        };
        self.runtime.map(&Vec::from_iter(entries), if_readable).into_iter().flatten().collect()
    }

    /// A branch's row on a chain. One that is new or was removed starts at the block `opens_at`.
    pub fn row(&mut self, id: &BranchId, chain: &str, entry: &BranchEntry, opens_at: Option<Height>) -> &mut BranchRow {
        let rows = self.rows_mut(id);
        let index = rows.iter().position(|row| row.chain == chain).unwrap_or_else(|| {
            let window = Window { gap: DEFAULT_GAP, ..Window::default() };
            rows.push(BranchRow {
                id: id.clone(),
                chain: chain.to_owned(),
                removed: true,
                window,
                ..Default::default()
            });
            rows.len() - 1
        });
        let row = &mut rows[index];
        if std::mem::take(&mut row.removed) {
            (row.wallet, row.label, row.since) = (entry.wallet.clone(), None, opens_at);
        }
        row
    }

    /// Has a branch reported on a chain from this block on.
    pub fn ask_for_past(&mut self, id: &BranchId, chain: &str, since: Height) {
        for row in self.rows_mut(id).iter_mut().filter(|row| row.chain == chain) {
            row.since = Some(row.since.map_or(since, |before| before.min(since)));
        }
        if chain != LATER_CHAINS {
            self.reread(chain, since);
        }
    }

    fn reread(&mut self, chain: &str, first: Height) {
        let lowest = self.rereads.entry(chain.to_owned()).or_insert(first);
        *lowest = first.min(*lowest);
    }

    /// Moves the windows of one branch, and returns what that takes for each row that has one.
    fn advance(&mut self, rows: &mut [BranchRow], starts_ahead: bool) -> Vec<(BranchRow, Move)> {
        let mut payments = rows.first().and_then(|row| self.payments.remove(&row.id)).unwrap_or_default();
        payments.sort_by_key(|payment| payment.position);
        let mut usage = rows.iter().map(|row| row.usage).fold(Usage::default(), Usage::max);
        for payment in &payments {
            let watching = rows.iter().filter(|row| row.chain == payment.chain && !row.removed);
            watching.for_each(|row| usage.see(payment.position, &row.window));
        }
        rows.iter_mut().for_each(|row| row.usage = usage);
        let mut moves = Vec::new();
        for row in rows.iter_mut().filter(|row| row.chain != LATER_CHAINS && !row.removed) {
            let step = row.window.advance(usage, starts_ahead);
            let own: Vec<_> = payments.iter().filter(|payment| payment.chain == row.chain).collect();
            row.stray = own.iter().map(|payment| payment.position).find(|position| *position >= row.window.watched);
            if let Some(first) = first_to_reread(row, &step, &own) {
                self.reread(&row.chain, first);
            }
            moves.push((row.clone(), step));
        }
        moves
    }

    /// Returns how many wallets have changed.
    pub fn save(mut self, tx: &mut Tx) -> Result<u64> {
        let stored_branches: u64 =
            tx.one("SELECT COUNT(*) FROM (SELECT 1 FROM branches LIMIT $1) few", &values![FEW_BRANCHES as u64])?;
        let mut groups = std::mem::take(&mut self.rows);
        let starts_ahead = stored_branches as usize + groups.len() <= FEW_BRANCHES;
        let moves: Vec<_> = groups.values_mut().flat_map(|rows| self.advance(rows, starts_ahead)).collect();
        let is_changed = |row: &&BranchRow| self.stored.get(&(row.id.clone(), row.chain.clone())) != Some(row);
        let changed: Vec<_> = groups.values().flatten().filter(is_changed).collect();
        branch::save(tx, changed.iter().copied())?;
        Deriver { runtime: self.runtime, reader: &self.reader, version: self.version }.write(tx, &moves)?;
        // The chains' locks come last, so that no commit waits for addresses to be derived.
        for (chain, first) in &self.rereads {
            let job = jobs::lock(tx, &JobId::scan(chain), Lock::Exclusive)?;
            history::queue_unskipped(tx, &job, *first)?;
        }
        Ok(changed.iter().map(|row| &row.wallet).collect::<BTreeSet<_>>().len() as u64)
    }
}

/// The lowest block that may hold a transfer of an address that a move brings in.
fn first_to_reread(row: &BranchRow, step: &Move, payments: &[&Payment]) -> Option<Height> {
    let since = row.since.unwrap_or(0);
    let entering = payments.iter().filter(|payment| step.entering.contains(&payment.position));
    let first = match step.looks_back {
        // Blocks above the checkpoint may be held already.
        _ if step.new.start == 0 => Some(since),
        // A wallet takes its change addresses in order, but customers pay theirs in any.
        true if row.is_change => payments.iter().map(|payment| payment.height).min().or(Some(since)),
        true => Some(since),
        false => entering.map(|payment| payment.height).min(),
    };
    first.map(|first| first.max(since))
}
