//! The recorded blocks that `CHAINTAP_CORPUS` points to.

use std::io::Read;
use std::path::PathBuf;

/// Panics if the variable is not set, so a test that calls it is ignored by default.
pub fn path(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("CHAINTAP_CORPUS").expect("CHAINTAP_CORPUS names the corpus")).join(name)
}

/// `None` if the case has no such file.
pub fn unzipped(name: &str) -> Option<String> {
    let file = std::fs::File::open(path(&format!("{name}.gz"))).ok()?;
    let mut text = String::new();
    flate2::read::GzDecoder::new(file).read_to_string(&mut text).unwrap();
    Some(text)
}
