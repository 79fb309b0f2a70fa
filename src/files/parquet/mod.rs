//! Parquet, written column by column.

mod strings;

use std::fs::File;
use std::sync::Arc;

use anyhow::Result;
use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical, ZstdLevel};
use parquet::column::writer::ColumnWriter;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnPath, Type as Schema};

use super::Encoder;
use crate::dataset::{Batch, Column, Dataset, Type, Values};

/// Most bytes are hashes or padding, on which slower levels gain little.
const ZSTD_LEVEL: i32 = -1;
/// Hashes, addresses and numbers repeat whole or not at all, so a level that skips further finds as much in them.
const ZSTD_LEVEL_FOR_WORDS: i32 = -7;

/// Each write becomes one row group. Every column is optional.
pub struct Parquet {
    file: SerializedFileWriter<File>,
    /// One for each column.
    styles: Vec<Style>,
}

/// How one column is written.
#[derive(Clone, Copy)]
struct Style {
    /// Its bytes become `0x…` text.
    as_hex: bool,
    zstd_level: i32,
}

impl Style {
    fn of(kind: Type, is_hex: bool) -> Self {
        let as_hex = is_hex && matches!(kind, Type::Id | Type::Bytes);
        let has_words = !as_hex && !matches!(kind, Type::Bytes | Type::Text | Type::Json);
        Self { as_hex, zstd_level: if has_words { ZSTD_LEVEL_FOR_WORDS } else { ZSTD_LEVEL } }
    }
}

fn field((&(name, kind), style): (&(&str, Type), &Style)) -> Result<Arc<Schema>> {
    let (physical, logical) = match if style.as_hex { Type::Text } else { kind } {
        Type::Count | Type::Unsigned => (Physical::INT64, Some(LogicalType::integer(64, false))),
        Type::Signed => (Physical::INT64, Some(LogicalType::integer(64, true))),
        Type::Flag => (Physical::BOOLEAN, None),
        Type::Time => (Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MILLIS))),
        Type::Amount | Type::Text | Type::Json => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        Type::Id | Type::Bytes => (Physical::BYTE_ARRAY, None),
    };
    let field = Schema::primitive_type_builder(name, physical).with_logical_type(logical);
    Ok(Arc::new(field.with_repetition(Repetition::OPTIONAL).build()?))
}

impl Parquet {
    /// `file` must be empty. It has no footer, and cannot be read, until it is finished.
    pub fn new(dataset: &Dataset, file: File, is_hex: bool) -> Result<Self> {
        let styles: Vec<_> = dataset.columns.iter().map(|(_, kind)| Style::of(*kind, is_hex)).collect();
        let fields = dataset.columns.iter().zip(&styles).map(field).collect::<Result<_>>()?;
        let schema = Schema::group_type_builder(dataset.name).with_fields(fields).build()?;
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL_FOR_WORDS)?))
            .set_dictionary_enabled(false)
            .set_offset_index_disabled(true)
            .set_data_page_row_count_limit(usize::MAX)
            .set_statistics_enabled(EnabledStatistics::None);
        for (name, kind) in dataset.columns {
            let path = ColumnPath::from(*name);
            // Readers skip row groups by block and by time. The bounds of hashes would tell them nothing.
            if matches!(kind, Type::Count | Type::Time) {
                properties = properties.set_column_statistics_enabled(path, EnabledStatistics::Chunk);
            }
        }
        Ok(Self { file: SerializedFileWriter::new(file, Arc::new(schema), Arc::new(properties.build()))?, styles })
    }
}

fn write_numbers(writer: &mut ColumnWriter, Column { present, values }: &Column) -> Result<()> {
    let levels: Vec<i16> = present.iter().map(|present| i16::from(*present)).collect();
    let rows = || (0..present.len()).filter(|row| present[*row]);
    match (writer, values) {
        (ColumnWriter::Int64ColumnWriter(writer), Values::Numbers(numbers)) => {
            writer.write_batch(&rows().map(|row| numbers[row] as i64).collect::<Vec<_>>(), Some(&levels), None)?
        }
        (ColumnWriter::BoolColumnWriter(writer), Values::Numbers(flags)) => {
            writer.write_batch(&rows().map(|row| flags[row] != 0).collect::<Vec<_>>(), Some(&levels), None)?
        }
        _ => unreachable!("the schema and the batch come from one dataset"),
    };
    Ok(())
}

impl Encoder for Parquet {
    fn write(&mut self, batches: &[&Batch]) -> Result<()> {
        let descriptors = self.file.schema_descr().columns().to_vec();
        let mut group = self.file.next_row_group()?;
        for (index, descriptor) in descriptors.into_iter().enumerate() {
            let parts: Vec<_> = batches.iter().map(|batch| &batch.columns[index]).collect();
            if descriptor.physical_type() == Physical::BYTE_ARRAY {
                let strings::Chunk { bytes, summary } = strings::chunk(descriptor, &parts, self.styles[index])?;
                group.append_column(&bytes, summary)?;
            } else if let Some(mut column) = group.next_column()? {
                parts.into_iter().try_for_each(|part| write_numbers(column.untyped(), part))?;
                column.close()?;
            }
        }
        group.close()?;
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.file.close()?;
        Ok(())
    }
}
