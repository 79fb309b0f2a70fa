//! Recorded blocks of real chains, served as a pruned node that holds one block would serve them.

mod antelope;
mod bitcoin;
mod evm;
mod networks;
mod solana;
mod tron;

use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Place, variable};

/// The cases of a family that have this file.
fn cases(family: &str, file: &str) -> Vec<(String, PathBuf)> {
    cases_in(&Path::new(&variable("CHAINTAP_CORPUS")).join(family), file)
}

fn cases_in(folder: &Path, file: &str) -> Vec<(String, PathBuf)> {
    let entries = std::fs::read_dir(folder).unwrap().map(Result::unwrap);
    let mut found: Vec<_> = entries.map(|entry| (entry.file_name().into_string().unwrap(), entry.path())).collect();
    found.retain(|(_, path)| path.join(file).exists());
    found.sort();
    assert!(found.len() > 5);
    found
}

fn read(case: &Path, name: &str) -> Option<String> {
    let Ok(zipped) = std::fs::File::open(case.join(format!("{name}.gz"))) else {
        return std::fs::read_to_string(case.join(name)).ok();
    };
    let mut text = String::new();
    flate2::read::GzDecoder::new(zipped).read_to_string(&mut text).unwrap();
    Some(text)
}

/// Null if the case has no such file.
fn read_json(case: &Path, name: &str) -> Value {
    let text = read(case, name).unwrap_or("null".to_owned());
    let mut deserializer = serde_json::Deserializer::from_str(&text);
    deserializer.disable_recursion_limit();
    serde::Deserialize::deserialize(&mut deserializer).unwrap()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn one_block(url: &str, height: u64) -> String {
    format!("--rpc {url} --from {height} --to {height} --confirmations 1")
}

/// Why a scan refuses the block, which must leave no event.
fn refusal(arguments: &str) -> String {
    refusal_in(&Place::new(), arguments)
}

fn refusal_in(place: &Place, arguments: &str) -> String {
    place.refusal(&format!("scan {arguments}"))
}
