//! The ways in for `cargo fuzz`.

use std::io::Write;

pub use crate::chain::PARSERS;
use crate::chain::{address_format, family};
use crate::watch::{Assets, Entries};

pub fn watch_file(data: &[u8]) {
    let mut file = tempfile::NamedTempFile::new().expect("a temporary file");
    file.write_all(data).expect("room for it");
    if let Ok(entries) = Entries::from_file(file.path(), address_format(&[]), None) {
        assert_eq!(entries.iter().count(), entries.len());
    }
    for family in ["evm", "antelope"].into_iter().filter_map(family) {
        let _ = Assets::from_file(file.path(), &|contract, symbol| family.asset(contract, symbol));
    }
}
