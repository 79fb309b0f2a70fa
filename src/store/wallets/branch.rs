//! The rows of `branches`.

use anyhow::Result;

use crate::model::{Height, Role};
use crate::store::sql::{Tx, Value, from_row, values};
use crate::watch::{BranchEntry, BranchId, BranchKind, Usage, Window};

/// Those after the key.
const SETTINGS: &str = "wallet, is_change, label, role, since, unused, removed, gap, watched, derived, checked, used, \
    paid, stray";

/// One branch of a wallet on one chain.
#[derive(Clone, Default, PartialEq)]
pub struct BranchRow {
    pub id: BranchId,
    pub chain: String,
    pub wallet: String,
    pub is_change: bool,
    pub label: Option<String>,
    pub role: Option<Role>,
    pub since: Option<Height>,
    pub unused: bool,
    pub removed: bool,
    pub window: Window,
    pub usage: Usage,
    pub stray: Option<u64>,
}

from_row!(Window: gap, watched, derived, checked);
from_row!(Usage: used, paid);
from_row!(BranchRow: id, chain, wallet, is_change, label, role, since, unused, removed, window, usage, stray);

impl BranchRow {
    /// What would add it to another chain.
    pub fn entry(&self) -> BranchEntry {
        let Self { wallet, is_change, label, role, window, .. } = self.clone();
        let kind = if is_change { BranchKind::Change } else { BranchKind::Receiving };
        BranchEntry { wallet, kind, label, role, gap: Some(window.gap) }
    }

    /// What the entry leaves out stays as it is.
    pub fn take_in(&mut self, entry: &BranchEntry, is_unused: bool) {
        self.is_change = match entry.kind {
            BranchKind::LikelyChange => self.is_change || self.role.is_none(),
            kind => kind == BranchKind::Change,
        };
        self.label = entry.label.clone().or(self.label.take());
        self.role = entry.role.or(self.role);
        self.window.gap = entry.gap.unwrap_or(self.window.gap);
        self.unused = is_unused && (self.unused || self.window.derived == 0);
    }
}

/// The rows that meet a condition.
pub fn select(tx: &mut Tx, condition: &str, params: &[Value]) -> Result<Vec<BranchRow>> {
    tx.all(&format!("SELECT id, chain, {SETTINGS} FROM branches WHERE {condition}"), params)
}

/// Inserts or replaces them.
pub fn save<'a>(tx: &mut Tx, rows: impl Iterator<Item = &'a BranchRow>) -> Result<()> {
    let cells = |row: &BranchRow| {
        let (Window { gap, watched, derived, checked }, Usage { used, paid }) = (row.window, row.usage);
        let settings =
            values![row.id, row.chain, row.wallet, row.is_change, row.label, row.role, row.since, row.unused];
        settings
            .into_iter()
            .chain(values![row.removed, gap, watched, derived, checked, used, paid, row.stray])
            .collect()
    };
    let replaced: Vec<_> = SETTINGS.split(", ").map(|column| format!("{column} = excluded.{column}")).collect();
    let on_conflict = format!("ON CONFLICT (id, chain) DO UPDATE SET {}", replaced.join(", "));
    tx.insert("branches", &format!("id, chain, {SETTINGS}"), &mut rows.map(cells), &on_conflict).map(drop)
}
