//! Datasets as tables. Chains share a table, which has the columns of all their families.

use anyhow::Result;

use super::Store;
use super::sql::{Access, Syntax, Tx, Value, values};
use crate::dataset::{Batch, Cell, Dataset, EVENT_PREFIX, Type};
use crate::error::BadInput;
use crate::extract::Segment;
use crate::model::{Heights, storable_text};

impl Store {
    /// Creates their tables, or adds the columns that those lack.
    pub async fn create_datasets(&self, datasets: Vec<&'static Dataset>) -> Result<()> {
        self.transact(Access::Schema, move |tx| datasets.iter().try_for_each(|dataset| create(tx, dataset))).await
    }
}

/// Only one event may have a table, since another's columns could be of other types under the same names.
fn event_columns(Dataset { name, columns }: &Dataset) -> Option<String> {
    let column =
        |(name, kind): &(&str, Type)| format!("{name} {:?}", if *kind == Type::Id { Type::Text } else { *kind });
    name.starts_with(EVENT_PREFIX).then(|| columns.iter().map(column).collect::<Vec<_>>().join(", "))
}

fn create(tx: &mut Tx, dataset @ Dataset { name, columns }: &Dataset) -> Result<()> {
    let &Syntax { integer, time, amount, bytes, .. } = tx.syntax();
    // No statement quotes its name, so both databases take it in any case.
    let (table, event) = (name.to_ascii_lowercase(), event_columns(dataset));
    if tx.execute("INSERT INTO datasets VALUES ($1, $2) ON CONFLICT DO NOTHING", &values![table, event])? > 0 {
        tx.define(&format!(
            "CREATE TABLE {name} (chain TEXT NOT NULL, block_number {integer} NOT NULL);
             CREATE INDEX {} ON {name} (chain, block_number)",
            if event.is_some() { format!("by_block_{name}") } else { format!("{name}_by_block") }
        ))?;
    } else if tx.one::<Option<String>>("SELECT event_columns FROM datasets WHERE name = $1", &values![table])? != event
    {
        return Err(BadInput::TableDiffers { table }.into());
    }
    let present = tx.columns(&table)?;
    for (column, kind) in columns.iter().filter(|(column, _)| !present.iter().any(|name| name == column)) {
        let kind = match kind {
            Type::Count | Type::Signed => integer,
            Type::Flag => "BOOLEAN",
            Type::Time => time,
            Type::Amount | Type::Unsigned => amount,
            Type::Id | Type::Text | Type::Json => "TEXT",
            Type::Bytes => bytes,
        };
        tx.define(&format!("ALTER TABLE {name} ADD COLUMN \"{column}\" {kind}"))?;
    }
    Ok(())
}

/// Deletes a chain's rows at these heights from every dataset.
pub fn delete(tx: &mut Tx, chain: &str, heights: &Heights) -> Result<()> {
    let tables: Vec<String> = tx.all("SELECT name FROM datasets ORDER BY name", &[])?;
    tables.iter().try_for_each(|table| delete_from(tx, table, chain, heights))
}

fn delete_from(tx: &mut Tx, table: &str, chain: &str, heights: &Heights) -> Result<()> {
    let statement = format!("DELETE FROM {table} WHERE chain = $1 AND block_number BETWEEN $2 AND $3");
    tx.execute(&statement, &values![chain, heights.start(), heights.end()]).map(drop)
}

/// Writes the rows of a segment in place of those that its heights had.
pub fn replace(tx: &mut Tx, chain: &str, segment: Segment) -> Result<()> {
    let Some(first) = segment.blocks().next() else { return Ok(()) };
    for (index, Batch { dataset, .. }) in first.rows.iter().enumerate() {
        delete_from(tx, dataset.name, chain, &segment.heights())?;
        if segment.blocks().all(|block| block.rows[index].rows() == 0) {
            continue;
        }
        let columns = dataset.columns.iter().fold("chain".to_owned(), |list, (name, _)| format!("{list}, \"{name}\""));
        let batches = segment.blocks().map(|block| &block.rows[index]);
        let mut rows = batches.flat_map(|batch| {
            (0..batch.rows()).map(|row| values![chain].into_iter().chain(batch.row(row).map(value)).collect())
        });
        tx.copy(dataset.name, &columns, &mut rows)?;
    }
    Ok(())
}

fn value((kind, cell): (Type, Cell)) -> Value {
    match (kind, cell) {
        (_, Cell::Null) => Value::Null,
        (Type::Time, Cell::Number(millis)) => Value::Time(millis as i64),
        (Type::Signed, Cell::Number(bits)) => Value::Int(bits.cast_signed()),
        (Type::Unsigned, Cell::Number(number)) => Value::Text(number.to_string()),
        // A count that no signed column can hold is left out rather than changed.
        (_, Cell::Number(number)) => i64::try_from(number).map_or(Value::Null, Value::Int),
        (_, Cell::Amount(amount)) => Value::Text(amount.to_string()),
        (Type::Id, Cell::Bytes(bytes)) => Value::Text(const_hex::encode_prefixed(bytes)),
        (Type::Bytes, Cell::Bytes(bytes)) => Value::Bytes(bytes.to_vec()),
        (_, Cell::Bytes(text)) => Value::Text(storable_text(text)),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::time::Duration;

    use super::*;
    use crate::chain::{Options, family};
    use crate::pool::Pool;
    use crate::runtime::Runtime;

    #[tokio::test]
    async fn families_that_share_a_column_agree_on_its_type() {
        let (pool, mut types) = (Pool::new(Vec::new(), Duration::ZERO, Runtime::real()), BTreeMap::new());
        for (name, id) in [("evm", "1"), ("bitcoin", "bitcoin"), ("antelope", ""), ("tron", ""), ("solana", "")] {
            let chain = family(name).unwrap().open(id, pool.clone(), Options::default()).unwrap();
            for dataset in &chain.params().datasets {
                for &(column, kind) in dataset.columns {
                    let stored = if kind == Type::Id { Type::Text } else { kind };
                    assert_eq!(*types.entry((dataset.name, column)).or_insert(stored), stored, "{name}: {column}");
                }
            }
        }
    }

    #[test]
    fn a_nul_never_reaches_a_column_of_text() {
        assert!(matches!(value((Type::Text, Cell::Bytes(b"a\0"))), Value::Text(text) if text == "a\u{fffd}"));
    }
}
