//! Writes the rows in `watch` of the addresses that a window's move brings.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;

use super::branch::BranchRow;
use super::reader::Reader;
use crate::error::BadInput;
use crate::runtime::Runtime;
use crate::store::sql::{Tx, Value, values};
use crate::store::watch;
use crate::watch::{Move, WatchVersion};

/// Addresses are derived in pieces, several at once. PostgreSQL ends a transaction that stays silent for long.
const ADDRESSES_IN_A_PIECE: u64 = 128;
const PIECES_AT_ONCE: usize = 32;
/// An address that was watched by itself stays watched. One that another wallet watches stays that one's.
const MERGE: &str = "ON CONFLICT (key, memo, chain, address) DO UPDATE SET branch = excluded.branch, \
    position = excluded.position, derivation = excluded.derivation, removed = watch.removed AND excluded.removed \
    WHERE NOT EXISTS (SELECT 1 FROM branches b WHERE b.id = watch.branch AND b.chain = watch.chain \
    AND b.id <> excluded.branch AND NOT b.removed)";

/// Some positions of one branch on one chain.
type Piece<'a> = (&'a BranchRow, Range<u64>);

/// Addresses that are written together.
#[derive(Default)]
struct Batch<'a> {
    /// By key and chain, which is the order of the table.
    rows: BTreeMap<(Vec<u8>, &'a str), Vec<Value>>,
    /// It counts an address that two wallets share twice.
    derived: u64,
    has_new_wallet: bool,
}

impl Batch<'_> {
    fn write(self, tx: &mut Tx) -> Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        let columns = format!("{}, branch, position, derivation", watch::COLUMNS);
        let written = tx.insert("watch", &columns, &mut self.rows.into_values(), MERGE)?;
        if written < self.derived && self.has_new_wallet { Err(BadInput::WalletsOverlap.into()) } else { Ok(()) }
    }
}

/// For one version of the watch list.
pub struct Deriver<'a> {
    pub runtime: &'a Runtime,
    pub reader: &'a Reader,
    pub version: WatchVersion,
}

impl Deriver<'_> {
    /// Each batch is derived while the one before it is written.
    pub fn write(&self, tx: &mut Tx, moves: &[(BranchRow, Move)]) -> Result<()> {
        let mut pieces = Vec::new();
        for (row, Move { new, .. }) in moves {
            let firsts = new.clone().step_by(ADDRESSES_IN_A_PIECE as usize);
            pieces.extend(firsts.map(|first| (row, first..new.end.min(first + ADDRESSES_IN_A_PIECE))));
        }
        let mut batches = pieces.chunks(PIECES_AT_ONCE);
        let mut ready = self.batch(batches.next().unwrap_or_default())?;
        for pieces in batches {
            let (next, written) = self.runtime.beside(|| self.batch(pieces), || ready.write(tx));
            ready = written.and(next)?;
        }
        ready.write(tx)?;
        moves.iter().try_for_each(|(row, step)| update(tx, row, step))
    }

    fn batch<'p>(&self, pieces: &[Piece<'p>]) -> Result<Batch<'p>> {
        let mut batch = Batch::default();
        for ((row, positions), addresses) in pieces.iter().zip(self.runtime.map(pieces, |piece| self.addresses(piece)))
        {
            let addresses = addresses?;
            batch.derived += addresses.len() as u64;
            batch.has_new_wallet |= positions.start == 0;
            batch.rows.extend(addresses.into_iter().map(|(key, cells)| ((key, &*row.chain), cells)));
        }
        Ok(batch)
    }

    /// Their keys, and their rows in `watch`.
    fn addresses(&self, (row, positions): &Piece) -> Result<Vec<(Vec<u8>, Vec<Value>)>> {
        let (branch, version) = (self.reader.branch(row)?, self.version);
        let cells = |position| {
            let (address, is_beyond) = (branch.address(position)?, position >= row.window.watched);
            let plain = values![address.key, "", row.chain, address.text, Value::Null, false, is_beyond, version];
            let derived = values![Value::Null, row.unused, version, row.id, position, branch.derivation(position)];
            Some((address.key, plain.into_iter().chain(derived).collect()))
        };
        Ok(positions.clone().filter_map(cells).collect())
    }
}

/// Lets the addresses that enter a window make events. On a chain that comes late they get the labels with which they
/// were handed out.
fn update(tx: &mut Tx, row: &BranchRow, Move { entering, new, .. }: &Move) -> Result<()> {
    let mut set = |change: &str, positions: Range<u64>| {
        let statement =
            format!("UPDATE watch SET {change} WHERE branch = $1 AND chain = $2 AND position >= $3 AND position < $4");
        let params = values![row.id, row.chain, positions.start, positions.end];
        if positions.is_empty() { Ok(0) } else { tx.execute(&statement, &params) }
    };
    set("removed = FALSE", entering.clone())?;
    let elsewhere =
        "SELECT MAX(label) FROM watch other WHERE other.branch = watch.branch AND other.position = watch.position";
    set(&format!("label = COALESCE(label, ({elsewhere}))"), new.start..new.end.min(row.usage.used)).map(drop)
}
