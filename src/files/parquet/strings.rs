//! Columns of bytes or text, which hold nearly all of a file. The library's writer counts a reference for each value
//! and copies it four times, so their pages are laid out here, and the library frames them.

use anyhow::Result;
use bytes::Bytes;
use parquet::basic::{CompressionCodec, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use zstd::bulk::Compressor;

use super::Style;
use crate::dataset::{Cell, Column};

/// A page is compressed while it is still in the processor's cache.
const PAGE_BYTES: usize = 512 << 10;

/// One column of one row group, as the library appends it to a file.
pub struct Chunk {
    pub bytes: Bytes,
    pub summary: ColumnCloseResult,
}

/// `parts` are the column in each batch of the group.
pub fn chunk(descriptor: ColumnDescPtr, parts: &[&Column], style: Style) -> Result<Chunk> {
    let mut sink = TrackedWrite::new(Vec::with_capacity(parts.iter().map(|part| part.data_bytes()).sum()));
    let (mut compressor, mut plain) = (Compressor::new(style.zstd_level)?, Vec::new());
    let (mut rest, mut rows, mut plain_bytes) = (parts, 0, 0);
    while !rest.is_empty() {
        let on_page;
        (on_page, rest) = rest.split_at(parts_on_a_page(rest));
        let page_rows = lay_out(on_page, style.as_hex, &mut plain);
        let page = Page::DataPage {
            buf: compressor.compress(&plain)?.into(),
            num_values: page_rows.try_into()?,
            encoding: Encoding::PLAIN,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let written = SerializedPageWriter::new(&mut sink).write_page(CompressedPage::new(page, plain.len()))?;
        plain_bytes += written.uncompressed_size;
        rows += page_rows;
    }
    let bytes = Bytes::from(sink.into_inner()?);
    let metadata = ColumnChunkMetaData::builder(descriptor)
        .set_compression_codec(CompressionCodec::ZSTD)
        .set_encodings(vec![Encoding::PLAIN, Encoding::RLE])
        .set_num_values(rows as i64)
        .set_total_compressed_size(bytes.len() as i64)
        .set_total_uncompressed_size(plain_bytes as i64)
        .set_data_page_offset(0)
        .build()?;
    let summary = ColumnCloseResult {
        bytes_written: bytes.len() as u64,
        rows_written: rows as u64,
        metadata,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    };
    Ok(Chunk { bytes, summary })
}

/// The first, and as many more as there is room for.
fn parts_on_a_page(parts: &[&Column]) -> usize {
    let mut bytes = 0;
    let fits = |part: &&&Column| {
        bytes += part.data_bytes() + 4 * part.present.len();
        bytes <= PAGE_BYTES
    };
    parts.iter().take_while(fits).count().max(1)
}

/// Fills a page with the definition levels and then the values, each after its length. Returns how many rows it has.
fn lay_out(parts: &[&Column], as_hex: bool, page: &mut Vec<u8>) -> usize {
    let present: Vec<bool> = parts.iter().flat_map(|part| &part.present).copied().collect();
    page.clear();
    let mut push = |bytes: &[u8]| {
        page.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
        page.extend_from_slice(bytes);
    };
    push(&levels(&present));
    for part in parts {
        for row in 0..part.present.len() {
            match part.get(row) {
                Cell::Bytes(value) if as_hex => push(const_hex::encode_prefixed(value).as_bytes()),
                Cell::Bytes(value) => push(value),
                _ => {}
            }
        }
    }
    present.len()
}

/// One bit for each row, in bit-packed runs. A run of up to 63 bytes has a header of one.
fn levels(present: &[bool]) -> Vec<u8> {
    let mut encoded = Vec::new();
    for run in present.chunks(63 * 8) {
        encoded.push((run.len().div_ceil(8) as u8) << 1 | 1);
        encoded.extend(run.chunks(8).map(|flags| flags.iter().rfold(0, |bits, flag| bits << 1 | u8::from(*flag))));
    }
    encoded
}

#[cfg(test)]
mod tests {
    use parquet::file::reader::{FileReader, SerializedFileReader};
    use parquet::record::Field;

    use super::super::Parquet;
    use crate::dataset::{Batch, Dataset, Type};
    use crate::files::Encoder;

    #[test]
    fn the_library_reads_every_value_and_null_over_many_pages_and_groups() {
        static VALUES: Dataset = Dataset { name: "values", columns: &[("some", Type::Bytes), ("none", Type::Id)] };
        let mut rng = fastrand::Rng::with_seed(1);
        let mut value = |longest: usize| rng.bool().then(|| vec![rng.u8(..); rng.usize(..longest)]);
        let blocks = [(1, 9), (7, 9), (504, 9), (1, 9), (3000, 900), (9, 1 << 20), (505, 1)];
        let blocks = blocks.map(|(rows, longest)| (0..rows).map(|_| value(longest)).collect::<Vec<_>>());
        let batches = blocks.each_ref().map(|values| {
            let mut batch = Batch::new(&VALUES, 0);
            values.iter().for_each(|value| batch.push(&[value.as_ref().into(), None::<u64>.into()]));
            batch
        });
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut encoder = Box::new(Parquet::new(&VALUES, file.reopen().unwrap(), false).unwrap());
        batches.each_ref().chunks(6).for_each(|group| encoder.write(group).unwrap());
        encoder.finish().unwrap();

        let rows = SerializedFileReader::new(file.into_file()).unwrap();
        let read =
            rows.get_row_iter(None).unwrap().map(|row| row.unwrap().into_columns().into_iter().map(|cell| cell.1));
        let field = |value: Option<Vec<u8>>| value.map_or(Field::Null, |bytes| Field::Bytes(bytes.into()));
        assert!(read.flatten().eq(blocks.into_iter().flatten().flat_map(|value| [field(value), Field::Null])));
    }
}
