//! The little that the store asks of a database, so that one body of SQL serves SQLite and PostgreSQL.
//!
//! What the two write differently is in [`Syntax`], and a statement that needs it says so by taking it from there.

use anyhow::{Result, anyhow, bail};

use crate::backlog::{FencingToken, LeaseId, WorkerId};
use crate::model::{BlockHash, JobId};
use crate::watch::WatchVersion;

/// The words in which one database differs from the other.
pub struct Syntax {
    /// Row locks, which last until the transaction ends.
    pub for_update: &'static str,
    pub for_update_skip_locked: &'static str,
    pub for_no_key_update: &'static str,
    pub for_key_share: &'static str,
    /// `column = {any}($n)` holds for each item of a list. A statement takes one list at most, and may be run once for
    /// each of its items, so its order and limit hold only within an item.
    pub any: &'static str,
    /// A statement after which the transaction's queries take their order from an index, if they need telling.
    pub avoid_sorting: Option<&'static str>,
    /// Types of columns.
    pub serial: &'static str,
    pub integer: &'static str,
    pub bytes: &'static str,
    pub amount: &'static str,
    pub time: &'static str,
    /// Follows a table that is best kept in the order of its key.
    pub clustered: &'static str,
    /// Selects the name of every table, in lower case.
    pub tables: &'static str,
    /// Selects the name and the definition of each index of the table `$1` that is not its key.
    pub indexes: &'static str,
    /// A script after which each `serial` goes on above the rows that were copied in, if it needs telling.
    pub resume_serials: Option<&'static str>,
}

/// A failure that may pass, after which the whole transaction can be tried again. It may have been committed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Transient(pub String);

/// What a transaction may do. One that reads sees the store as of one moment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// A write that may create tables, which only one process does at a time.
    Schema,
}

/// One database. Its calls block.
pub trait Driver: Send + Sync {
    /// Commits if `work` succeeds, and rolls back otherwise.
    fn transact(&self, access: Access, work: &mut dyn FnMut(&mut Tx) -> Result<()>) -> Result<()>;

    /// Gives the room of deleted rows back to the disk, where the database does not see to that. Writers must wait.
    fn compact(&self) -> Result<()> {
        Ok(())
    }
}

/// Rows to insert, which are made as they are written.
pub type Rows<'a> = &'a mut dyn Iterator<Item = Vec<Value>>;
/// An open transaction.
pub type Tx<'a> = dyn Sql + 'a;

/// What can be done in a transaction. Parameters are `$1`, `$2` and so on.
pub trait Sql {
    /// This database's own words.
    fn syntax(&self) -> &'static Syntax;

    /// The database's time when the transaction began, in Unix milliseconds.
    fn now(&self) -> i64;

    /// Fails if there is text that the database cannot hold.
    fn check_encoding(&mut self) -> Result<()> {
        Ok(())
    }

    /// Runs statements that take no parameters, such as those that create tables.
    fn define(&mut self, script: &str) -> Result<()>;

    /// Empty if there is no such table.
    fn columns(&mut self, table: &str) -> Result<Vec<String>>;

    /// Returns how many rows it has changed.
    fn execute(&mut self, statement: &str, params: &[Value]) -> Result<u64>;

    /// All of the rows, in memory.
    fn query(&mut self, statement: &str, params: &[Value]) -> Result<Vec<Vec<Value>>>;

    /// The rows one by one, however many there are. The database may take hours to find them.
    fn stream(&mut self, statement: &str, each: &mut dyn FnMut(Vec<Value>) -> Result<()>) -> Result<()>;

    /// Inserts many rows, which must not conflict with one another. Returns how many were written.
    fn insert(&mut self, table: &str, columns: &str, rows: Rows, on_conflict: &str) -> Result<u64>;

    /// As [`Self::insert`], by the quickest way for rows that cannot conflict.
    fn copy(&mut self, table: &str, columns: &str, rows: Rows) -> Result<u64> {
        self.insert(table, columns, rows, "")
    }
}

impl Tx<'_> {
    /// Every row.
    pub fn all<T: FromRow>(&mut self, statement: &str, params: &[Value]) -> Result<Vec<T>> {
        self.query(statement, params)?.into_iter().map(|row| Row::from(row).get()).collect()
    }

    /// `None` if there is no row.
    pub fn first<T: FromRow>(&mut self, statement: &str, params: &[Value]) -> Result<Option<T>> {
        Ok(self.all(statement, params)?.into_iter().next())
    }

    /// A row that must be there.
    pub fn one<T: FromRow>(&mut self, statement: &str, params: &[Value]) -> Result<T> {
        self.first(statement, params)?.ok_or_else(|| anyhow!("the store lacks a row for: {statement}"))
    }
}

/// A parameter or a cell. A flag is 0 or 1.
#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Value {
    Null,
    Int(i64),
    Text(String),
    Bytes(Vec<u8>),
    /// Unix milliseconds.
    Time(i64),
    List(Vec<Value>),
}

/// The parameters of a statement, or a row to insert.
macro_rules! values {
    ($($value:expr),* $(,)?) => { [$($crate::store::sql::ToValue::to_value(&$value)),*] };
}
pub(super) use values;

/// What fits in one column.
pub trait ToValue {
    fn to_value(&self) -> Value;
}

/// The columns of a row that have not been taken yet.
pub struct Row(std::vec::IntoIter<Value>);

impl From<Vec<Value>> for Row {
    fn from(cells: Vec<Value>) -> Self {
        Self(cells.into_iter())
    }
}

impl Row {
    /// Takes the next columns.
    pub fn get<T: FromRow>(&mut self) -> Result<T> {
        T::from_row(self)
    }
}

/// Takes as many columns from a row as the type needs.
pub trait FromRow: Sized {
    fn from_row(row: &mut Row) -> Result<Self>;
}

macro_rules! column {
    ($type:ty, $variant:ident, $store:expr, $load:expr) => {
        impl ToValue for $type {
            fn to_value(&self) -> Value {
                Value::$variant($store(self))
            }
        }

        impl FromRow for $type {
            fn from_row(row: &mut Row) -> Result<Self> {
                match row.0.next() {
                    Some(Value::$variant(value)) => Ok($load(value)),
                    other => bail!("the store holds {other:?} where {} belongs", stringify!($type)),
                }
            }
        }
    };
}

column!(i64, Int, |value: &i64| *value, |value| value);
column!(u64, Int, |value: &u64| (*value).min(i64::MAX as u64) as i64, |value: i64| value.max(0) as u64);
column!(bool, Int, |value: &bool| i64::from(*value), |value| value != 0);
column!(String, Text, String::clone, |value| value);
column!(BlockHash, Text, BlockHash::to_string, BlockHash::new);
column!(WatchVersion, Int, |version: &WatchVersion| version.0, WatchVersion);
column!(JobId, Text, JobId::to_string, |text: String| JobId::parse(&text));
column!(WorkerId, Text, |id: &WorkerId| id.as_str().to_owned(), WorkerId::from);
column!(LeaseId, Int, |id: &LeaseId| id.0, LeaseId);
column!(FencingToken, Int, |token: &FencingToken| token.0, FencingToken);
column!(Vec<u8>, Bytes, Vec::clone, |value| value);

/// Keeps an enum in a column by the name that `strum` gives it.
macro_rules! named_column {
    ($type:ty) => {
        impl $crate::store::sql::ToValue for $type {
            fn to_value(&self) -> $crate::store::sql::Value {
                <&str>::from(self).to_value()
            }
        }

        impl $crate::store::sql::FromRow for $type {
            fn from_row(row: &mut $crate::store::sql::Row) -> anyhow::Result<Self> {
                let name: String = row.get()?;
                name.parse().map_err(|_| anyhow::anyhow!("the store holds {name:?} as a {}", stringify!($type)))
            }
        }
    };
}
pub(super) use named_column;

impl ToValue for str {
    fn to_value(&self) -> Value {
        Value::Text(self.to_owned())
    }
}

impl ToValue for Value {
    fn to_value(&self) -> Value {
        self.clone()
    }
}

impl<T: ToValue + ?Sized> ToValue for &T {
    fn to_value(&self) -> Value {
        (**self).to_value()
    }
}

impl<T: ToValue> ToValue for Option<T> {
    fn to_value(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::to_value)
    }
}

/// A parameter for [`Syntax::any`].
pub fn list<T: ToValue>(items: impl IntoIterator<Item = T>) -> Value {
    Value::List(items.into_iter().map(|item| item.to_value()).collect())
}

impl<T: FromRow> FromRow for Option<T> {
    fn from_row(row: &mut Row) -> Result<Self> {
        if row.0.as_slice().first() == Some(&Value::Null) { Ok(row.0.next().and(None)) } else { row.get().map(Some) }
    }
}

impl FromRow for crate::model::Heights {
    fn from_row(row: &mut Row) -> Result<Self> {
        Ok(row.get()?..=row.get()?)
    }
}

macro_rules! tuple {
    ($($name:ident)*) => {
        impl<$($name: FromRow),*> FromRow for ($($name,)*) {
            fn from_row(row: &mut Row) -> Result<Self> {
                Ok(($(row.get::<$name>()?,)*))
            }
        }
    };
}

tuple!(A B);
tuple!(A B C);
tuple!(A B C D);

/// Implements [`FromRow`] for a struct whose fields are selected in this order.
macro_rules! from_row {
    ($type:ty: $($field:ident),* $(,)?) => {
        impl $crate::store::sql::FromRow for $type {
            fn from_row(row: &mut $crate::store::sql::Row) -> anyhow::Result<Self> {
                Ok(Self { $($field: row.get()?),* })
            }
        }
    };
}
pub(super) use from_row;
