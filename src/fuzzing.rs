//! The ways in for `cargo fuzz`.

use std::io::Write;

use crate::abi::Abi;
use crate::chain::{family, formats};
use crate::watch::{Assets, Entries};

/// Gives the bytes to the parsers of the family with this name.
pub fn replies(name: &str, data: &[u8]) {
    family(name).expect("a family's name").read_anything(data);
}

fn file_with(data: &[u8]) -> tempfile::NamedTempFile {
    let mut file = tempfile::NamedTempFile::new().expect("a temporary file");
    file.write_all(data).expect("room for it");
    file
}

/// Reads the bytes up to a NUL as an ABI, and the rest as the data of a log of each of its events.
pub fn abi(data: &[u8]) {
    let mut parts = data.splitn(2, |byte| *byte == 0);
    if let Ok(abi) = Abi::from_files(&[file_with(parts.next().unwrap_or_default()).path().into()]) {
        abi.decode_anything(parts.next().unwrap_or_default());
    }
}

/// Reads the bytes as a watch file, and as an assets file.
pub fn watch_file(data: &[u8]) {
    let file = file_with(data);
    if let Ok(entries) = Entries::from_file(file.path(), formats(&[]), None, None) {
        assert_eq!(entries.iter().count(), entries.len());
    }
    for family in ["evm", "antelope", "tron", "solana"].into_iter().filter_map(family) {
        let _ = Assets::from_file(file.path(), &|contract, symbol| family.asset(contract, symbol));
    }
}
