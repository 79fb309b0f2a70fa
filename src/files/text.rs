//! JSON Lines and CSV.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufWriter, Write};

use anyhow::Result;

use super::Encoder;
use crate::dataset::{Batch, Cell, Dataset, Type, time_text};
use crate::watch::as_text_cell;

const BUFFER_BYTES: usize = 256 << 10;

/// `None` for a null.
fn text(kind: Type, cell: Cell<'_>) -> Option<Cow<'_, str>> {
    Some(match (kind, cell) {
        (_, Cell::Null) => return None,
        (Type::Flag, Cell::Number(flag)) => if flag == 0 { "false" } else { "true" }.into(),
        (Type::Time, Cell::Number(millis)) => time_text(millis as i64).into(),
        (Type::Signed, Cell::Number(bits)) => bits.cast_signed().to_string().into(),
        (_, Cell::Number(number)) => number.to_string().into(),
        (_, Cell::Amount(amount)) => amount.to_string().into(),
        (Type::Id | Type::Bytes, Cell::Bytes(bytes)) => const_hex::encode_prefixed(bytes).into(),
        (_, Cell::Bytes(bytes)) => String::from_utf8_lossy(bytes),
    })
}

/// One object a row. Amounts are strings, since many readers would round them as numbers.
pub struct JsonLines(BufWriter<File>);

impl JsonLines {
    /// Writes nothing, so a file without rows is empty.
    pub fn new(file: File) -> Self {
        Self(BufWriter::with_capacity(BUFFER_BYTES, file))
    }
}

impl Encoder for JsonLines {
    fn write(&mut self, batches: &[&Batch]) -> Result<()> {
        for (batch, row) in batches.iter().flat_map(|batch| (0..batch.rows()).map(move |row| (batch, row))) {
            let mut separator = '{';
            for ((name, _), (kind, cell)) in batch.dataset.columns.iter().zip(batch.row(row)) {
                write!(self.0, "{}\"{name}\":", std::mem::replace(&mut separator, ','))?;
                match (kind, text(kind, cell)) {
                    (Type::Count | Type::Unsigned | Type::Signed | Type::Flag | Type::Json, Some(plain)) => {
                        self.0.write_all(plain.as_bytes())?
                    }
                    (_, text) => serde_json::to_writer(&mut self.0, &text)?,
                }
            }
            self.0.write_all(b"}\n")?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        Ok(self.0.flush()?)
    }
}

/// A null is an empty field, and text that a spreadsheet would run gets a `'` before it.
pub struct Csv(csv::Writer<File>);

impl Csv {
    /// Writes the header, so even a file without rows has one.
    pub fn new(dataset: &Dataset, file: File) -> Result<Self> {
        let mut writer = csv::WriterBuilder::new().buffer_capacity(BUFFER_BYTES).from_writer(file);
        writer.write_record(dataset.columns.iter().map(|(name, _)| name))?;
        Ok(Self(writer))
    }
}

impl Encoder for Csv {
    fn write(&mut self, batches: &[&Batch]) -> Result<()> {
        for (batch, row) in batches.iter().flat_map(|batch| (0..batch.rows()).map(move |row| (batch, row))) {
            for (kind, cell) in batch.row(row) {
                let field = text(kind, cell).unwrap_or_default();
                // A number below zero is no formula.
                let field = if kind == Type::Text { as_text_cell(&field) } else { Cow::from(&*field) };
                self.0.write_field(field.as_bytes())?;
            }
            self.0.write_record(None::<&[u8]>)?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        Ok(self.0.flush()?)
    }
}
