//! Reads a table as people save it: any of three delimiters, titles, a header or none, columns in any order.

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read};
use std::path::Path;

use anyhow::Result;
use csv::{ByteRecord, ReaderBuilder};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::error::bad_input;
use crate::redact::excerpt;

const MAX_FILE_BYTES: u64 = 2 << 30;
const MAX_CELL_BYTES: usize = 1024;
/// The header, or the first row of data, must lie this near the start.
const HEAD_BYTES: u64 = 64 << 10;

/// The columns of one kind of file. The first is its key.
pub struct Layout<'a> {
    /// The names that each column goes by, in lower case and without separators.
    pub names: &'a [&'a [&'a str]],
    pub is_key: &'a dyn Fn(&str) -> bool,
}

/// Where the data lies in one file.
struct Shape {
    delimiter: u8,
    records_before: usize,
    positions: Vec<Option<usize>>,
    /// The number of columns that the header has.
    width: Option<usize>,
}

fn reader<R: Read>(source: R, delimiter: u8) -> csv::Reader<R> {
    ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(source)
}

fn could_be_formula(text: &str) -> bool {
    text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@'])
}

/// Puts `'` before text that a spreadsheet would run. Reading a table takes it off again.
pub fn as_text_cell(text: &str) -> std::borrow::Cow<'_, str> {
    if could_be_formula(text.trim_start_matches('\'')) { format!("'{text}").into() } else { text.into() }
}

/// Removes the spaces, the invisible marks and the quotes that typing and pasting leave around a value.
fn tidy(cell: &str) -> &str {
    let cell = cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'..='\u{200f}'));
    let cell = cell.strip_prefix('"').and_then(|inner| inner.strip_suffix('"')).unwrap_or(cell);
    cell.strip_prefix('\'').filter(|rest| could_be_formula(rest.trim_start_matches('\''))).unwrap_or(cell)
}

/// Whether a cell was meant as an address. Such a row is never passed over as a title, however wrong it is.
fn resembles_address(cell: &str) -> bool {
    let is_number = cell.replace(',', ".").parse::<f64>().is_ok() && cell.contains(['e', 'E']);
    let has_long_code = cell
        .split(|c: char| !c.is_alphanumeric())
        .any(|word| word.len() >= 25 && word.contains(|c: char| c.is_ascii_digit()));
    is_number || has_long_code || cell.starts_with("0x") || cell.starts_with("0X")
}

impl Layout<'_> {
    fn header(&self, cells: &[&str]) -> Result<Option<Vec<Option<usize>>>, String> {
        let plain = |cell: &&str| cell.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        let cells: Vec<String> = cells.iter().map(plain).collect();
        let mut positions = Vec::new();
        for names in self.names {
            let name = names.iter().find(|name| cells.iter().any(|cell| cell == *name));
            let found: Vec<_> = (0..cells.len()).filter(|i| name.is_some_and(|name| cells[*i] == *name)).collect();
            if found.len() > 1 {
                return Err(format!("two columns are named `{}`", cells[found[0]]));
            }
            positions.push(found.first().copied().filter(|position| !positions.contains(&Some(*position))));
        }
        Ok(positions.iter().any(Option::is_some).then_some(positions))
    }

    /// Finds the first row of data with one delimiter, and how sure that reading is.
    fn shape(&self, head: &[u8], delimiter: u8) -> Result<(usize, Shape), String> {
        let mut shape = Shape { delimiter, records_before: 0, positions: Vec::new(), width: None };
        let mut has_unnamed_header = false;
        for record in reader(head, delimiter).byte_records().map_while(Result::ok) {
            let texts: Vec<_> = record.iter().map(String::from_utf8_lossy).collect();
            let cells: Vec<_> = texts.iter().map(|cell| tidy(cell)).collect();
            let is_comment = cells[0].starts_with('#') && cells.iter().all(|cell| !(self.is_key)(cell));
            let has_address = !is_comment && cells.iter().any(|cell| resembles_address(cell));
            let keys: Vec<_> = (0..cells.len()).filter(|i| (self.is_key)(cells[*i])).collect();
            let named_key = shape.positions.first().copied().flatten();
            let header = if has_address { None } else { self.header(&cells)? };
            let is_blank = is_comment || cells.iter().all(|cell| cell.is_empty());
            let is_header = |positions: &Vec<Option<usize>>| match named_key {
                // A title of one word may have passed for the header.
                Some(_) => positions[0].is_some() && shape.width == Some(1) && cells.len() > 1,
                None => positions[0].is_some() || keys.is_empty(),
            };
            if let Some(positions) = header.filter(is_header) {
                (shape.positions, shape.width) = (positions, Some(cells.len()));
            } else if !is_blank && (named_key.is_some() || has_address || !keys.is_empty()) {
                let certainty = 100 * usize::from(!keys.is_empty()) + shape.positions.iter().flatten().count();
                if named_key.is_none() {
                    self.place_by_content(&mut shape, &cells, &keys, has_unnamed_header)?;
                }
                return Ok((certainty, shape));
            } else if !is_blank {
                has_unnamed_header = cells.iter().filter(|cell| !cell.is_empty()).count() > 1;
            }
            shape.records_before += 1;
        }
        Ok((shape.positions.iter().flatten().count(), shape))
    }

    /// Without names, the key is the cell that reads as one, and the other columns follow in their usual order.
    fn place_by_content(&self, shape: &mut Shape, cells: &[&str], keys: &[usize], unnamed: bool) -> Result<(), String> {
        if keys.iter().filter(|i| resembles_address(cells[**i])).count() > 1 {
            return Err(format!("several columns hold addresses; name the right one `{}`", self.names[0][0]));
        }
        let key = cells.iter().position(|cell| resembles_address(cell) && (keys.is_empty() || (self.is_key)(cell)));
        let key = key.or(keys.first().copied()).unwrap_or(0);
        if shape.positions.is_empty() {
            let first_used = cells.iter().position(|cell| !cell.is_empty()).unwrap_or(0);
            let others = (first_used..).filter(|i| *i != key).map(Some);
            // Under a header of unknown names, only a lone further column has a plain meaning.
            let known = if unnamed && cells.len() - first_used > 2 { 1 } else { self.names.len() };
            shape.positions = [Some(key)].into_iter().chain(others).take(known).collect();
            shape.positions.resize(self.names.len(), None);
        }
        shape.positions[0] = Some(key);
        Ok(())
    }

    /// Calls `row` with the line number and the cells of each row of data, in the order of [`Self::names`].
    pub fn read(&self, path: &Path, mut row: impl FnMut(u64, &[&str]) -> Result<(), String>) -> Result<()> {
        let wrong = |cause: String| bad_input!("{}: {cause}", path.display());
        let file = File::open(path).map_err(|error| wrong(error.to_string()))?;
        if file.metadata().is_ok_and(|metadata| metadata.len() > MAX_FILE_BYTES) {
            return Err(wrong("the file is larger than 2 GB; import it in parts".to_owned()));
        }
        let mut text = BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file));
        let mut head = Vec::new();
        text.by_ref().take(HEAD_BYTES).read_to_end(&mut head).map_err(|error| wrong(error.to_string()))?;
        if head.contains(&0) {
            return Err(wrong("this is not plain text; save it as CSV in UTF-8".to_owned()));
        }
        // Of equally sure readings the last wins, so a file of one column is read as comma-separated.
        let shapes: Result<Vec<_>, _> = b"\t;,".iter().map(|delimiter| self.shape(&head, *delimiter)).collect();
        let (_, shape) = shapes.map_err(wrong)?.into_iter().max_by_key(|(certainty, _)| *certainty).expect("three");
        let is_long = !text.fill_buf().map_err(|error| wrong(error.to_string()))?.is_empty();
        let has_key = shape.positions.first().is_some_and(Option::is_some);
        // With nothing that reads as data, the first line is the best one to explain.
        let shape = match has_key || (shape.width.is_some() && !is_long) {
            true => shape,
            false => Shape { records_before: 0, positions: vec![Some(0)], ..shape },
        };

        let mut records = reader(LineEnds::new(Cursor::new(head).chain(text)), shape.delimiter);
        let mut record = ByteRecord::new();
        let mut header = ByteRecord::new();
        for index in 0.. {
            if !records.read_byte_record(&mut record).map_err(|error| wrong(error.to_string()))? {
                break;
            }
            let inner_breaks = record.as_slice().iter().filter(|byte| **byte == b'\n').count() as u64;
            // A quote that is never closed takes in the last line's end too.
            let own_break = u64::from(!records.get_ref().has_ended);
            let line = records.position().line().saturating_sub(own_break + inner_breaks).max(1);
            if index < shape.records_before {
                header.clone_from(&record);
            } else if record != header {
                self.pass_on(&shape, &record, |cells| row(line, cells))
                    .map_err(|cause| bad_input!("{}, line {line}: {}", path.display(), excerpt(&cause)))?;
            }
        }
        Ok(())
    }

    fn pass_on(
        &self,
        shape: &Shape,
        record: &ByteRecord,
        row: impl FnOnce(&[&str]) -> Result<(), String>,
    ) -> Result<(), String> {
        let cells = record.iter().map(|cell| std::str::from_utf8(cell).map(tidy)).collect::<Result<Vec<_>, _>>();
        let cells = cells.map_err(|_| "the text is not UTF-8; save the file as CSV in UTF-8")?;
        let cell = |column: usize| shape.positions.get(column).and_then(|i| cells.get((*i)?)).copied().unwrap_or("");
        let picked: Vec<_> = (0..self.names.len()).map(cell).collect();
        let is_comment = cells[0].starts_with('#') && !(self.is_key)(picked[0]) && !resembles_address(picked[0]);
        if is_comment || cells.iter().all(|cell| cell.is_empty()) {
            return Ok(());
        }
        if !resembles_address(picked[0]) {
            self.refuse_stray_words(shape, &cells, picked[0])?;
        }
        // An open quote would swallow the rows below it, and their addresses would go unwatched.
        let swallowed =
            |cell: &&str| cell.contains('\n') && cell.lines().skip(1).any(|line| self.holds_key(line, shape));
        if cells.iter().any(swallowed) {
            return Err("a quote opens here and swallows the rows below; close or remove it".to_owned());
        }
        if picked.iter().any(|cell| cell.len() > MAX_CELL_BYTES) {
            return Err(format!("a cell is longer than {MAX_CELL_BYTES} bytes"));
        }
        if shape.width.is_some_and(|width| cells.iter().skip(width).any(|cell| !cell.is_empty())) {
            return Err(
                "the row has more cells than the header; put quotes around text that holds the delimiter".into()
            );
        }
        row(&picked)
    }

    /// A plain word is a valid Antelope account, so a title or a row of totals can pass for data.
    fn refuse_stray_words(&self, shape: &Shape, cells: &[&str], key: &str) -> Result<(), String> {
        if shape.width.is_none() && self.header(cells)?.is_some_and(|positions| positions[0].is_some()) {
            return Err("this reads as a header, but a row above it reads as data; make a header the first row".into());
        }
        if ["total", "totals", "sum"].iter().any(|word| key.eq_ignore_ascii_case(word) && key != *word) {
            return Err("this reads as a row of totals; remove it, or write the account in lower case".into());
        }
        Ok(())
    }

    fn holds_key(&self, line: &str, shape: &Shape) -> bool {
        let cell = shape.positions[0].and_then(|position| line.split(char::from(shape.delimiter)).nth(position));
        cell.map(tidy).is_some_and(|cell| (self.is_key)(cell) && (resembles_address(cell) || cell != line))
    }
}

/// Ends every line, the last too, with one `\n`, which is all that the CSV reader counts lines by.
struct LineEnds<R> {
    inner: R,
    previous: u8,
    has_ended: bool,
}

impl<R> LineEnds<R> {
    fn new(inner: R) -> Self {
        Self { inner, previous: b'\n', has_ended: false }
    }
}

impl<R: Read> Read for LineEnds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        loop {
            let read = self.inner.read(buffer)?;
            if read == 0 {
                let is_open = !matches!(std::mem::replace(&mut self.previous, b'\n'), b'\r' | b'\n');
                self.has_ended = !is_open;
                return (&b"\n"[..usize::from(is_open)]).read(buffer);
            }
            let mut kept = 0;
            for index in 0..read {
                let byte = buffer[index];
                if (std::mem::replace(&mut self.previous, byte), byte) != (b'\r', b'\n') {
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
            }
            if kept > 0 {
                return Ok(kept);
            }
        }
    }
}
