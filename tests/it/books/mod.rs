//! `reconcile` and `explain`, on nodes that the tests write. `servers` has them on real ones.

pub mod coins;
pub mod evm;
mod present;

use serde_json::Value;

use crate::support::{Place, json_lines, lines, text};

/// The lines of a run that ends with this status.
#[track_caller]
pub fn reconciled(place: &Place, flags: &str, code: i32) -> Vec<Value> {
    let mut process = place.start(&format!("reconcile --json {flags}"));
    assert_eq!(process.exit_code(), Some(code), "{}", process.stdout());
    json_lines(&process.stdout())
}

/// Those that do not agree, as these of their fields.
pub fn unsettled(all: &[Value], fields: &str) -> Vec<String> {
    lines(&all.iter().filter(|line| line["outcome"] != "agrees").cloned().collect::<Vec<_>>(), fields, &[])
}

#[track_caller]
pub fn explained(place: &Place, tx: &str, flags: &str) -> Value {
    serde_json::from_str(&place.run(&format!("explain {tx} --json {flags}"))).unwrap()
}

/// The amount and the outcome of each transfer.
pub fn outcomes(explanation: &Value) -> Vec<String> {
    lines(explanation["transfers"].as_array().unwrap(), "amount outcome", &[])
}

/// Runs the first command that a piece of advice names.
#[track_caller]
pub fn follow(place: &Place, advice: &Value, more: &str) {
    let command = text(advice).split_once("`chaintap ").and_then(|(_, rest)| rest.split_once('`'));
    place.run(&format!("{} {more}", command.unwrap_or_else(|| panic!("{advice} names no command")).0));
}
