//! What is released stays: the interface is compared with snapshots, and what format 1 stored still opens.
//!
//! `UPDATE_EXPECT=1` rewrites the snapshots. The files in `format1/` are never written again.

use std::path::{Path, PathBuf};

use expect_test::expect_file;
use serde_json::json;

use crate::export::parquet_rows;
use crate::support::{Node, Place, get};

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(name)
}

#[test]
fn the_help_is_as_released() {
    let place = Place::new();
    let commands = ",demo,scan,export,run,events,notices,reconcile,explain,status,watch,watch add,watch import,\
        watch next,watch remove,watch list,rescan,rewind,skip,relay,relay replay,relay skip,relay remove,\
        chain,chain retire,store,store copy,store prune,doctor,completions";
    let help = |command| format!("$ chaintap {command} --help\n{}\n", place.run(&format!("{command} --help")));
    expect_file![fixture("snapshots/help.txt")].assert_eq(&commands.split(',').map(help).collect::<String>());
    assert_eq!(place.run("--version"), format!("chaintap {}\n", env!("CARGO_PKG_VERSION")));
    assert!(place.run("completions bash").contains("--lease-timeout"));
}

#[test]
fn the_events_and_the_api_are_as_released() {
    let place = Place::new();
    let node = Node::start(&place, 16);
    let scan = place.start(&format!("scan --rpc {} --from 1 --to 99 --watch watch.csv --traces --listen 0", node.url));
    place.wait_for_checkpoint(6);
    expect_file![fixture("snapshots/openapi.json")]
        .assert_eq(&format!("{:#}\n", get(&format!("{}/openapi.json", scan.api()))));
    let mut events = place.events();
    events.iter_mut().for_each(|event| event["seq"] = json!(0));
    events.sort_by_key(ToString::to_string);
    expect_file![fixture("snapshots/events.jsonl")]
        .assert_eq(&events.iter().map(|event| format!("{event}\n")).collect::<String>());
}

/// The folder holds the test chain's blocks 1 to 4, as an export with these flags wrote them.
pub fn assert_export_widens(place: &Place, folder: &str, flags: &str, datasets: &[&str]) {
    let copied = std::process::Command::new("cp").arg("-R").arg(fixture(folder)).arg(place.path("out")).status();
    assert!(copied.unwrap().success());
    let node = Node::start(place, 30);
    place.run(&format!("export --rpc {} {flags} --from 1 --to 9 --out out", node.url));
    place.run(&format!("export --rpc {} {flags} --from 1 --to 9 --out fresh", node.url));
    for dataset in datasets {
        let rows = |out: &str| -> Vec<_> {
            let files = place.files(&format!("{out}/{dataset}"));
            files.iter().flat_map(|file| parquet_rows(&place.path(&format!("{out}/{dataset}/{file}")))).collect()
        };
        assert_eq!(place.files(&format!("out/{dataset}")).len(), 2, "{dataset}");
        assert!(!rows("fresh").is_empty() && rows("out") == rows("fresh"), "{dataset}");
    }
}

#[test]
fn an_export_of_format_1_is_read_and_widened() {
    let datasets = ["blocks", "logs", "traces", "transactions", "transfers", "withdrawals"];
    assert_export_widens(&Place::new(), "format1/export", "--traces", &datasets);
}
