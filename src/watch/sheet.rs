//! Reads a table as people save it: any of three delimiters, titles, a header or none, columns in any order.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufReader, Cursor, Read};
use std::path::Path;

use anyhow::Result;
use csv::{ByteRecord, ReaderBuilder};

use super::cell::{plain, resembles_address, tidy};
use super::columns::{Layout, Row, Shape};
use super::secrets::{self, quoted};
use super::wallet::{is_cut_short, resembles_wallet};
use crate::error::bad_input;
use crate::model::Role;
use crate::redact::long_excerpt;

const MAX_FILE_BYTES: u64 = 2 << 30;
const MAX_CELL_BYTES: usize = 1024;
/// The header, or the first row of data, must lie this near the start.
const HEAD_BYTES: u64 = 64 << 10;
const MOST_CELLS_MENDED: usize = 256;
const MOST_UNUSED_NAMED: usize = 12;

fn reader<R: Read>(source: R, delimiter: u8) -> csv::Reader<R> {
    ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(source)
}

/// Undoes the cuts that a descriptor's own commas and semicolons make, if it was written without quotes.
fn mend_wallets(record: &mut ByteRecord, delimiter: u8) {
    let is_cut = |cell: &[u8]| std::str::from_utf8(cell).is_ok_and(|text| is_cut_short(tidy(text)));
    if record.len() > MOST_CELLS_MENDED || !record.iter().any(is_cut) {
        return;
    }
    let mut cells: Vec<Vec<u8>> = Vec::new();
    for cell in &*record {
        match cells.last_mut().filter(|last| is_cut(last)) {
            Some(last) => last.extend([delimiter].iter().chain(cell)),
            None => cells.push(cell.to_vec()),
        }
    }
    *record = cells.into();
}

fn rows(head: &[u8], delimiter: u8) -> Vec<Row> {
    let cells = |mut record: ByteRecord| {
        mend_wallets(&mut record, delimiter);
        record.iter().map(|cell| tidy(&String::from_utf8_lossy(cell)).to_owned()).collect()
    };
    reader(head, delimiter).into_byte_records().map_while(Result::ok).map(cells).collect()
}

/// The text of a file in UTF-8, if it has a byte order mark, and otherwise its bytes as they are.
fn open(path: &Path) -> Result<impl Read, String> {
    let file = File::open(path).map_err(|error| error.to_string())?;
    if file.metadata().is_ok_and(|metadata| metadata.len() > MAX_FILE_BYTES) {
        return Err("the file is larger than 2 GB; import it in parts".to_owned());
    }
    Ok(BufReader::new(crate::textfile::decoded(file)))
}

fn read_head(text: impl Read) -> Result<Vec<u8>, String> {
    let mut head = Vec::new();
    text.take(HEAD_BYTES).read_to_end(&mut head).map_err(|error| error.to_string())?;
    if head.contains(&0) {
        return Err("this is not plain text; save it as CSV in UTF-8".to_owned());
    }
    if secrets::holds_seed_words(&String::from_utf8_lossy(&head)) {
        return Err(secrets::REFUSAL.to_owned());
    }
    Ok(head)
}

/// The line, from 1, on which the record that has just been read starts.
fn line_of<R: Read>(record: &ByteRecord, records: &csv::Reader<LineEnds<R>>) -> u64 {
    let inner_breaks = record.as_slice().iter().filter(|byte| **byte == b'\n').count() as u64;
    // A quote that is never closed takes in the last line's end too.
    let own_break = u64::from(!records.get_ref().has_ended);
    records.position().line().saturating_sub(own_break + inner_breaks).max(1)
}

/// Calls `row` with the line number and the cells of each row of data, in the order of the layout's names.
/// What the file holds in vain is named in a warning.
pub fn read(path: &Path, layout: &Layout, mut row: impl FnMut(u64, &[&str]) -> Result<(), String>) -> Result<()> {
    let wrong = |cause: String| bad_input!("{}: {cause}", path.display());
    let mut text = open(path).map_err(wrong)?;
    let head = read_head(&mut text).map_err(wrong)?;
    let mut sheet = Sheet::starting_with(&head, layout).map_err(wrong)?;

    let mut records = reader(LineEnds::new(Cursor::new(head).chain(text)), sheet.delimiter);
    let mut record = ByteRecord::new();
    let mut header = ByteRecord::new();
    for index in 0.. {
        if !records.read_byte_record(&mut record).map_err(|error| wrong(error.to_string()))? {
            break;
        }
        let line = line_of(&record, &records);
        mend_wallets(&mut record, sheet.delimiter);
        if index < sheet.shape.rows_before {
            header.clone_from(&record);
        } else if record != header {
            sheet
                .read_row(&record, |cells| row(line, cells))
                .map_err(|cause| bad_input!("{}, line {line}: {}", path.display(), long_excerpt(&cause)))?;
        }
    }
    sheet.warnings().iter().for_each(|warning| tracing::warn!("{}: {warning}", path.display()));
    Ok(())
}

/// One file as it is being read.
struct Sheet<'a> {
    layout: &'a Layout<'a>,
    shape: Shape,
    delimiter: u8,
    /// The columns that hold something and are not read.
    unused: BTreeSet<usize>,
    /// A role's name in a column that no header calls `role`.
    role_as_text: Option<String>,
}

impl<'a> Sheet<'a> {
    /// Finds the delimiter and the columns from the start of a file.
    fn starting_with(head: &[u8], layout: &'a Layout<'a>) -> Result<Self, String> {
        // Of equally good readings the last wins, so a file of one column is read as comma-separated.
        let readings = b"\t;,".iter().map(|delimiter| (*delimiter, rows(head, *delimiter)));
        let (delimiter, first_rows) = readings.max_by_key(|(_, rows)| layout.fit(rows)).expect("there are three");
        let shape = layout.shape(&first_rows)?;
        Ok(Self { layout, shape, delimiter, unused: BTreeSet::new(), role_as_text: None })
    }

    /// Checks a record and gives `row` its cells in the layout's order. A comment or a blank row is passed over.
    fn read_row(&mut self, record: &ByteRecord, row: impl FnOnce(&[&str]) -> Result<(), String>) -> Result<(), String> {
        let cells = record.iter().map(|cell| std::str::from_utf8(cell).map(tidy)).collect::<Result<Vec<_>, _>>();
        let cells = cells.map_err(|_| "the text is not UTF-8; save the file as CSV in UTF-8")?;
        let cell = |position: &Option<usize>| position.and_then(|at| cells.get(at)).copied().unwrap_or("");
        let picked: Vec<_> = self.shape.positions.iter().map(cell).collect();
        let key = picked[0];
        let is_comment = cells[0].starts_with('#') && !(self.layout.is_key)(key) && !resembles_address(key);
        if is_comment || cells.iter().all(|cell| cell.is_empty()) {
            return Ok(());
        }
        if secrets::is_spread_over(&cells) {
            return Err(secrets::REFUSAL.to_owned());
        }
        if !resembles_address(key) {
            self.refuse_stray_words(&cells, key)?;
        }
        // An open quote would swallow the rows below it, and their addresses would go unwatched.
        let swallowed = |cell: &&str| cell.contains('\n') && cell.lines().skip(1).any(|line| self.holds_key(line));
        if cells.iter().any(swallowed) {
            return Err("a quote opens here and swallows the rows below; close or remove it".to_owned());
        }
        if picked.iter().any(|cell| cell.len() > MAX_CELL_BYTES && !resembles_wallet(cell)) {
            return Err(format!("a cell is longer than {MAX_CELL_BYTES} bytes"));
        }
        for (column, cell) in cells.iter().enumerate() {
            if !cell.is_empty() && self.shape.positions[0] != Some(column) {
                self.inspect(column, cell, key)?;
            }
        }
        row(&picked)
    }

    /// Looks at a cell beside the key.
    fn inspect(&mut self, column: usize, cell: &str, key: &str) -> Result<(), String> {
        let header = &self.shape.header;
        let is_named = self.shape.is_named(column);
        let is_called_secret = || ["priv", "secret"].iter().any(|word| plain(&header[column]).contains(word));
        if secrets::is_secret(cell) || (is_named && secrets::may_be_secret(cell) && is_called_secret()) {
            return Err(secrets::REFUSAL.to_owned());
        }
        if !is_named && secrets::may_be_secret(cell) {
            return Err(
                "this may hold a private key; take it out, or if it is none, name its column in a header".into()
            );
        }
        if !header.is_empty() && column >= header.len() {
            return Err(
                "the row has more cells than the header; put quotes around text that holds the delimiter".into()
            );
        }
        let is_note = resembles_wallet(cell) && !resembles_wallet(key);
        if !is_named && !is_note && (self.layout.is_code(cell) || (cell.starts_with("0x") && cell.len() > 30)) {
            return Err("the row holds a second address; give each a line, or name the columns in a header".to_owned());
        }
        if !is_named && cell.parse::<Role>().is_ok_and(|role| role != Role::default()) {
            self.role_as_text.get_or_insert_with(|| quoted(cell));
        }
        if !self.shape.positions.contains(&Some(column)) && self.unused.len() < MOST_UNUSED_NAMED {
            self.unused.insert(column);
        }
        Ok(())
    }

    /// A plain word is a valid Antelope account, so a title or a row of totals can pass for data.
    fn refuse_stray_words(&self, cells: &[&str], key: &str) -> Result<(), String> {
        if self.shape.header.is_empty() && cells.iter().any(|cell| self.layout.is_key_name(cell)) {
            return Err("this reads as a header, but a row above it reads as data; make a header the first row".into());
        }
        if ["total", "totals", "sum"].iter().any(|word| key.eq_ignore_ascii_case(word) && key != *word) {
            return Err("this reads as a row of totals; remove it, or write the account in lower case".into());
        }
        Ok(())
    }

    fn holds_key(&self, line: &str) -> bool {
        let cell = self.shape.positions[0].and_then(|position| line.split(char::from(self.delimiter)).nth(position));
        cell.map(tidy).is_some_and(|cell| (self.layout.is_key)(cell) && (resembles_address(cell) || cell != line))
    }

    fn warnings(self) -> Vec<String> {
        let used: Vec<_> = self.layout.names.iter().map(|names| names[0]).collect();
        let unused: Vec<_> = self.unused.iter().map(|column| self.shape.title(*column)).collect();
        let unused = (!unused.is_empty()).then(|| {
            format!("these columns are not used: {}; a header can name {}", unused.join(", "), used.join(", "))
        });
        let role =
            self.role_as_text.map(|word| format!("{word} sets no role, unless a header names its column `role`"));
        self.shape.warnings.into_iter().chain(unused).chain(role).collect()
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
                let previous = std::mem::replace(&mut self.previous, byte);
                let completes_crlf = previous == b'\r' && byte == b'\n';
                if !completes_crlf {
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
