//! Reads a file that a user has saved as text.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::Result;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::error::bad_input;

/// Gives a file's bytes as they are, or as UTF-8 if a byte order mark says what they are. The mark is left out.
pub fn decoded(file: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file)
}

/// It must be UTF-8 once it is [`decoded`]. `what` names its kind, such as "a config file".
pub fn read(path: &Path, what: &str, most_megabytes: u64) -> Result<String> {
    read_as(path, &path.display().to_string(), what, most_megabytes)
}

/// The same, with errors that call it `place`.
pub fn read_as(path: &Path, place: &str, what: &str, most_megabytes: u64) -> Result<String> {
    let most_bytes = most_megabytes << 20;
    let file = File::open(path).map_err(|error| bad_input!("{place}: {error}"))?;
    let mut bytes = Vec::new();
    decoded(file).take(most_bytes + 1).read_to_end(&mut bytes).map_err(|error| bad_input!("{place}: {error}"))?;
    if bytes.len() as u64 > most_bytes {
        return Err(bad_input!("{place}: {what} is at most {most_megabytes} MB"));
    }
    String::from_utf8(bytes).map_err(|error| bad_input!("{place}: {error}; save it as UTF-8"))
}

/// The line and the column of a byte, both from 1.
pub fn place(text: &str, offset: usize) -> String {
    let before = &text[..text.floor_char_boundary(offset)];
    let line = 1 + before.matches(['\n', '\r']).count() - before.matches("\r\n").count();
    let column = 1 + before.rsplit(['\n', '\r']).next().unwrap_or_default().chars().count();
    format!("line {line}, column {column}")
}
