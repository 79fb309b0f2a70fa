//! Events as CSV. No cell can be run as a formula.

use anyhow::Result;

use crate::dataset::time_text;
use crate::model::{Denomination, Event};
use crate::store::Denominations;
use crate::watch::as_text_cell;

/// A column's name, and its cell for an event of an asset with this denomination.
type Column = (&'static str, fn(&Event, &Denomination) -> Option<String>);

/// Scripts may go by position, so a new column is added at the end.
const COLUMNS: &[Column] = &[
    ("seq", |event, _| Some(event.seq.to_string())),
    ("time", |event, _| Some(time_text(event.timestamp.saturating_mul(1000)))),
    ("type", |event, _| Some(event.r#type.into())),
    ("chain", |event, _| Some(event.chain.clone())),
    ("address", |event, _| Some(event.address.clone())),
    ("label", |event, _| event.label.clone()),
    ("symbol", |_, asset| asset.symbol.clone()),
    ("units", |event, asset| asset.whole_units(&event.amount)),
    ("amount", |event, _| Some(event.amount.clone())),
    ("asset", |event, _| Some(event.asset.clone())),
    ("token_id", |event, _| event.token_id.clone()),
    ("creditable", |event, _| Some(event.creditable.to_string())),
    ("own_funds", |event, _| Some(event.own_funds.to_string())),
    ("verified", |event, _| Some(event.verified.to_string())),
    ("role", |event, _| Some(event.role.name().to_owned())),
    ("kind", |event, _| Some(event.kind.clone())),
    ("from", |event, _| event.from.clone()),
    ("to", |event, _| event.to.clone()),
    ("memo", |event, _| event.memo.clone()),
    ("tx_hash", |event, _| event.tx_hash.clone()),
    ("log_index", |event, _| event.log_index.map(|index| index.to_string())),
    ("nonce", |event, _| event.nonce.map(|nonce| nonce.to_string())),
    ("tx_fee", |event, _| event.tx_fee.clone()),
    ("block_number", |event, _| Some(event.block_number.to_string())),
    ("block_hash", |event, _| Some(event.block_hash.to_string())),
    ("timestamp", |event, _| Some(event.timestamp.to_string())),
    ("transfer_id", |event, _| Some(event.transfer_id.clone())),
    ("id", |event, _| Some(event.id.clone())),
    ("derivation", |event, _| event.derivation.clone()),
];

/// A memo is a stranger's text, and some spreadsheets start a new cell at a semicolon or a new row at a line's end.
fn inert(cell: &str) -> String {
    cell.replace(char::is_control, " ").split(';').map(as_text_cell).collect::<Vec<_>>().join(";")
}

/// The first line.
pub fn heading() -> String {
    COLUMNS.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(",") + "\n"
}

/// A line for each event. A token that was never listed has neither symbol nor units, since it could claim any.
pub fn rows(events: &[Event], denominations: &Denominations) -> Result<Vec<u8>> {
    let (mut sheet, unknown) = (csv::Writer::from_writer(Vec::new()), Denomination::default());
    for event in events {
        let denomination = denominations.get(&(event.chain.clone(), event.asset.clone())).unwrap_or(&unknown);
        let cells = COLUMNS.iter().map(|(_, cell)| cell(event, denomination).unwrap_or_default());
        sheet.write_record(cells.map(|cell| inert(&cell)))?;
    }
    Ok(sheet.into_inner()?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_part_of_a_cell_is_a_formula_or_steers_a_terminal() {
        for (cell, expected) in [("a;b", "a;b"), ("=1+1", "'=1+1"), ("x;=1+1", "x;'=1+1"), ("\u{1b}[2J\n@x", " [2J @x")]
        {
            assert_eq!(super::inert(cell), expected);
        }
    }
}
