//! Datasets as tables. Chains share a table, which has the columns of all their families.

use std::collections::BTreeMap;

use anyhow::Result;
use strum::{EnumString, IntoStaticStr};

use super::Store;
use super::sql::{Access, Syntax, Tx, Value, named_column, values};
use crate::dataset::{Batch, Cell, Dataset, Type};
use crate::error::BadInput;
use crate::extract::Segment;
use crate::mention::Setting;
use crate::model::{Heights, storable_text};

/// The tables that a scan is about to fill.
#[derive(Default)]
pub struct Tables {
    pub chain: String,
    pub datasets: Vec<&'static Dataset>,
    /// The declaration of each that holds an event, by its name.
    pub events: BTreeMap<String, String>,
    /// Empty if the rows of all are kept.
    pub contracts: Vec<String>,
}

/// What a database holds a column as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum ColumnType {
    Integer,
    Flag,
    Time,
    Amount,
    Text,
    Bytes,
}

named_column!(ColumnType);

impl From<Type> for ColumnType {
    fn from(kind: Type) -> Self {
        match kind {
            Type::Count | Type::Signed => Self::Integer,
            Type::Flag => Self::Flag,
            Type::Time => Self::Time,
            Type::Amount | Type::Unsigned => Self::Amount,
            Type::Id | Type::Text | Type::Json => Self::Text,
            Type::Bytes => Self::Bytes,
        }
    }
}

impl ColumnType {
    fn spelt(self, syntax: &Syntax) -> &'static str {
        match self {
            Self::Integer => syntax.integer,
            Self::Flag => "BOOLEAN",
            Self::Time => syntax.time,
            Self::Amount => syntax.amount,
            Self::Text => "TEXT",
            Self::Bytes => syntax.bytes,
        }
    }
}

impl Store {
    /// Creates the tables, or adds the columns that those lack. It returns a warning for each way in which their new
    /// rows will differ from those that they have.
    pub async fn create_datasets(&self, tables: Tables) -> Result<Vec<String>> {
        self.transact(Access::Schema, move |tx| {
            let mut warnings = Vec::new();
            for dataset in &tables.datasets {
                warnings.extend(claim(tx, dataset.name, tables.events.get(dataset.name))?);
                add_columns(tx, dataset.name, dataset.columns.iter().map(|(name, kind)| (*name, (*kind).into())))?;
            }
            warnings.extend(record_contracts(tx, &tables)?);
            Ok(warnings)
        })
        .await
    }
}

/// Creates a table unless it is there. One event alone may have it, since another's columns could mean other things.
pub fn claim(tx: &mut Tx, name: &str, event: Option<&String>) -> Result<Option<String>> {
    // No statement quotes its name, so both databases take it in any case.
    let table = name.to_ascii_lowercase();
    match tx.first::<Option<String>>("SELECT event FROM datasets WHERE name = $1", &values![table])? {
        Some(held) if held.as_ref() == event => return Ok(None),
        Some(held) => return Err(BadInput::TableDiffers { table, event: held.unwrap_or_default() }.into()),
        None => {}
    }
    let earlier: Option<String> = tx.first("SELECT name FROM datasets WHERE event = $1", &values![event])?;
    tx.execute("INSERT INTO datasets VALUES ($1, $2)", &values![table, event])?;
    create(tx, name, event.is_some())?;
    Ok(earlier
        .map(|earlier| format!("the event of {earlier} goes to {table} in this scan, since its overloads differ")))
}

fn create(tx: &mut Tx, name: &str, is_of_event: bool) -> Result<()> {
    // An event may be called `X_by_block`.
    let index = if is_of_event { format!("by_block_{name}") } else { format!("{name}_by_block") };
    tx.define(&format!(
        "CREATE TABLE {name} (chain TEXT NOT NULL, block_number {} NOT NULL);
         CREATE INDEX {index} ON {name} (chain, block_number)",
        tx.syntax().integer
    ))
}

fn record_contracts(tx: &mut Tx, Tables { chain, datasets, contracts, .. }: &Tables) -> Result<Option<String>> {
    let statement = "UPDATE jobs SET contracts = $2 WHERE name = $1 AND contracts <> $2";
    if tx.execute(statement, &values![chain, contracts.join(",")])? == 0 {
        return Ok(None);
    }
    for Dataset { name, .. } in datasets {
        if tx.first::<i64>(&format!("SELECT 1 FROM {name} WHERE chain = $1 LIMIT 1"), &values![chain])?.is_some() {
            return Ok(Some(format!(
                "{} has changed since the tables got their rows; those stay until a rescan replaces them, which drops \
                 the rows of contracts that are now left out",
                Setting::Contract
            )));
        }
    }
    Ok(None)
}

fn add_columns<'a>(tx: &mut Tx, name: &str, columns: impl Iterator<Item = (&'a str, ColumnType)>) -> Result<()> {
    let table = name.to_ascii_lowercase();
    let present = tx.columns(&table)?;
    for (column, kind) in columns.filter(|(column, _)| !present.iter().any(|name| name == column)) {
        tx.define(&format!("ALTER TABLE {table} ADD COLUMN \"{column}\" {}", kind.spelt(tx.syntax())))?;
        record_type(tx, &table, column, kind)?;
    }
    Ok(())
}

/// It replaces what was on record for a table of that name which has been dropped.
pub fn record_type(tx: &mut Tx, table: &str, column: &str, kind: ColumnType) -> Result<()> {
    let statement = "INSERT INTO dataset_columns VALUES ($1, $2, $3) \
        ON CONFLICT (dataset, name) DO UPDATE SET type = excluded.type";
    tx.execute(statement, &values![table, column, kind]).map(drop)
}

/// Gives a store without datasets the tables that another has, with no rows.
pub fn create_alike(from: &mut Tx, to: &mut Tx) -> Result<()> {
    for (table, is_of_event) in from.all::<(String, bool)>("SELECT name, event IS NOT NULL FROM datasets", &[])? {
        let recorded = from.all("SELECT name, type FROM dataset_columns WHERE dataset = $1", &values![table])?;
        let (types, columns) = (BTreeMap::<String, ColumnType>::from_iter(recorded), from.columns(&table)?);
        create(to, &table, is_of_event)?;
        add_columns(to, &table, columns.iter().filter_map(|column| Some((&**column, *types.get(column)?))))?;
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
                    let stored = ColumnType::from(kind);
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
