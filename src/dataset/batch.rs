//! Rows of one dataset, held column by column.

use std::io::Write;

use alloy_primitives::U256;

use super::{Dataset, Type};

/// A value on its way into a batch or out of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    Null,
    Number(u64),
    Amount(U256),
    Bytes(&'a [u8]),
}

impl From<u64> for Cell<'_> {
    fn from(number: u64) -> Self {
        Self::Number(number)
    }
}

impl From<usize> for Cell<'_> {
    fn from(number: usize) -> Self {
        Self::Number(number as u64)
    }
}

impl From<bool> for Cell<'_> {
    fn from(flag: bool) -> Self {
        Self::Number(flag.into())
    }
}

impl From<U256> for Cell<'_> {
    fn from(amount: U256) -> Self {
        Self::Amount(amount)
    }
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for Cell<'a> {
    fn from(bytes: &'a T) -> Self {
        Self::Bytes(bytes.as_ref())
    }
}

impl<'a, T: Into<Cell<'a>>> From<Option<T>> for Cell<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl Cell<'_> {
    /// A cell for a [`Type::Time`] column. A time before 1970 or after 9999 becomes the nearest that is not.
    pub fn time(unix_seconds: i64) -> Self {
        // The last second that every format and database can hold.
        Self::Number(unix_seconds.clamp(0, jiff::Timestamp::MAX.as_second()) as u64 * 1000)
    }
}

/// One entry for each row, nulls included.
#[derive(PartialEq)]
pub enum Values {
    Numbers(Vec<u64>),
    Bytes { data: Vec<u8>, ends: Vec<usize> },
}

/// Where `present` is false the row is null, and its value only keeps the place.
#[derive(PartialEq)]
pub struct Column {
    pub present: Vec<bool>,
    pub values: Values,
}

impl Column {
    fn push(&mut self, cell: &Cell) {
        self.present.push(!matches!(cell, Cell::Null));
        match (&mut self.values, cell) {
            (Values::Numbers(numbers), Cell::Null) => numbers.push(0),
            (Values::Numbers(numbers), Cell::Number(number)) => numbers.push(*number),
            (Values::Bytes { data, ends }, Cell::Null) => ends.push(data.len()),
            (Values::Bytes { data, ends }, Cell::Bytes(bytes)) => {
                data.extend_from_slice(bytes);
                ends.push(data.len());
            }
            (Values::Bytes { data, ends }, Cell::Amount(amount)) => {
                match u128::try_from(amount) {
                    Ok(small) => data.extend_from_slice(itoa::Buffer::new().format(small).as_bytes()),
                    Err(_) => write!(data, "{amount}").expect("a Vec takes any bytes"),
                }
                ends.push(data.len());
            }
            _ => unreachable!("a row's cells are written in the order of its dataset's columns"),
        }
    }

    /// The length of its bytes or texts together.
    pub fn data_bytes(&self) -> usize {
        if let Values::Bytes { data, .. } = &self.values { data.len() } else { 0 }
    }

    /// An amount comes back as its digits.
    pub fn get(&self, row: usize) -> Cell<'_> {
        match &self.values {
            _ if !self.present[row] => Cell::Null,
            Values::Numbers(numbers) => Cell::Number(numbers[row]),
            Values::Bytes { data, ends } => Cell::Bytes(&data[row.checked_sub(1).map_or(0, |i| ends[i])..ends[row]]),
        }
    }
}

/// Has one column for each of its dataset's, all of one length.
pub struct Batch {
    pub dataset: &'static Dataset,
    pub columns: Vec<Column>,
}

impl Batch {
    /// An empty batch. `rows` only says how much room to reserve.
    pub fn new(dataset: &'static Dataset, rows: usize) -> Self {
        let column = |(_, kind): &(_, Type)| {
            let bytes = |each| Values::Bytes { data: Vec::with_capacity(rows * each), ends: Vec::with_capacity(rows) };
            let values = match kind {
                Type::Count | Type::Unsigned | Type::Signed | Type::Flag | Type::Time => {
                    Values::Numbers(Vec::with_capacity(rows))
                }
                Type::Amount => bytes(12),
                Type::Id | Type::Bytes | Type::Text | Type::Json => bytes(32),
            };
            Column { present: Vec::with_capacity(rows), values }
        };
        Self { dataset, columns: dataset.columns.iter().map(column).collect() }
    }

    /// Panics unless the cells fit the dataset's columns in number and kind.
    pub fn push(&mut self, row: &[Cell]) {
        assert_eq!(row.len(), self.columns.len(), "a row of {}", self.dataset.name);
        self.columns.iter_mut().zip(row).for_each(|(column, cell)| column.push(cell));
    }

    /// A copy with the rows that pass, which are asked for by their position.
    pub fn only(&self, passes: impl Fn(usize) -> bool) -> Self {
        let mut kept = Self::new(self.dataset, 0);
        for row in (0..self.rows()).filter(|row| passes(*row)) {
            kept.columns.iter_mut().zip(&self.columns).for_each(|(to, from)| to.push(&from.get(row)));
        }
        kept
    }

    /// The length of every column.
    pub fn rows(&self) -> usize {
        self.columns[0].present.len()
    }

    /// The cells in the order of the columns. It panics past the last row.
    pub fn row(&self, row: usize) -> impl Iterator<Item = (Type, Cell<'_>)> {
        self.dataset.columns.iter().zip(&self.columns).map(move |((_, kind), column)| (*kind, column.get(row)))
    }

    /// An estimate of the memory that it takes.
    pub fn bytes(&self) -> usize {
        let data = |column: &Column| if let Values::Bytes { data, .. } = &column.values { data.capacity() } else { 0 };
        self.columns.iter().map(|column| 128 + 9 * column.present.len() + data(column)).sum()
    }
}
