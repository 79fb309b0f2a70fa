//! Filecoin's heights without a block: they are covered like any other, but only a later block can show them empty.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;

use crate::support::{Lotus, Place, proxy, wait_until};

const FILECOIN: u64 = 314;
const SCAN: &str = "scan --no-verify --watch watch.csv";

fn watching_the_payee() -> Place {
    let place = Place::new();
    place.write("watch.csv", Lotus::PAYEE);
    place
}

/// The heights of the confirmed deposits, in order. Each must be of the amount that its block pays.
fn deposits(place: &Place) -> Vec<u64> {
    let mut heights = Vec::new();
    for event in place.events().iter().filter(|event| event["type"] == "deposit.confirmed") {
        let height = event["block_number"].as_u64().unwrap();
        assert_eq!(event["amount"], height.to_string());
        heights.push(height);
    }
    heights.sort();
    heights
}

#[track_caller]
fn assert_covered(place: &Place, first: u64, last: u64) {
    let status = place.status();
    assert_eq!(
        json!([status["checkpoint"], status["covered"], status["skipped"], status["failed"]]),
        json!([last, [[first, last]], [], []])
    );
}

#[test]
fn a_scan_covers_null_rounds_wherever_they_lie_and_reports_every_deposit() {
    let place = watching_the_payee();
    // The long run is longer than a span, so it crosses an edge wherever those fall.
    let null_rounds = [4, 5, 6, 20, 31, 32, 34].into_iter().chain(50..=190).chain(219..=222);
    let chain = Lotus::new(FILECOIN, 230, null_rounds);
    place.run(&format!("{SCAN} --rpc {} --from 5 --to 220", chain.serve()));
    assert_covered(&place, 5, 220);
    assert_eq!(deposits(&place), chain.blocks(5..=220));
}

#[test]
fn an_export_has_only_the_real_blocks_in_partitions_of_the_usual_names() {
    let place = Place::new();
    let chain = Lotus::new(FILECOIN, 50, [1, 5, 39].into_iter().chain(19..=30));
    let layout = "--out out --format jsonl --datasets blocks --partition-size 10";
    place.run(&format!("export --no-verify --rpc {} --from 1 --to 39 {layout}", chain.serve()));
    let names = [(1, 9), (10, 19), (20, 29), (30, 39)].map(|(first, last)| format!("{first:010}-{last:010}.jsonl"));
    assert_eq!(place.files("out/blocks"), names);
    let written: Vec<_> = place.rows("blocks").iter().map(|row| row["block_number"].as_u64().unwrap()).collect();
    assert_eq!(written, chain.blocks(1..=39));
}

#[test]
fn a_block_that_is_called_a_null_round_fails_until_an_endpoint_gives_it() {
    let place = watching_the_payee();
    let chain = Lotus::new(FILECOIN, 40, [10, 25]);
    let command = format!("{SCAN} --from 1 --to 30 --rpc {}", chain.denying(20).serve());
    let scan = place.start(&command);
    let error = place.wait_for_failure();
    assert!(error.contains("no block 20"), "{error}");
    wait_until("all other heights", || place.status()["covered"] == json!([[1, 19], [21, 30]]));
    assert_eq!(place.status()["checkpoint"], 19);
    drop(scan);

    place.run(&format!("{command} --rpc {}", chain.serve()));
    assert_covered(&place, 1, 30);
    assert_eq!(deposits(&place), chain.blocks(1..=30));
}

#[test]
fn on_another_chain_the_same_error_is_a_failed_block() {
    let place = watching_the_payee();
    let _scan = place.start(&format!("{SCAN} --from 1 --to 15 --rpc {}", Lotus::new(1337, 20, [10]).serve()));
    let error = place.wait_for_failure();
    assert!(error.contains("was a null round"), "{error}");
    place.wait_for_checkpoint(9);
    assert_eq!(place.status()["checkpoint"], 9);
}

#[test]
fn a_null_round_at_the_end_waits_until_the_block_above_it_is_final() {
    let place = watching_the_payee();
    let chain = Lotus::new(FILECOIN, 14, 10..=12);
    let looks_at_block_13 = Arc::new(AtomicU64::new(0));
    let counted = looks_at_block_13.clone();
    let url = proxy(&chain.serve(), move |call, _| {
        counted.fetch_add(u64::from(call["params"] == json!(["0xd", false])), SeqCst);
    });
    // Height 12 has its three confirmations, and block 13 has two.
    let mut scan = place.start(&format!("{SCAN} --from 1 --to 12 --confirmations 3 --rpc {url}"));
    wait_until("more tries than a block gets before it fails", || looks_at_block_13.load(SeqCst) > 5);
    let status = place.status();
    assert_eq!(json!([status["finalized"], status["failed"]]), json!([12, []]));
    let mut covered = status["covered"].as_array().unwrap().iter();
    assert!(!covered.any(|range| range[1].as_u64().unwrap() >= 10), "{status}");

    chain.advance_to(15);
    assert_eq!(scan.exit_code(), Some(0));
    assert_covered(&place, 1, 12);
    assert_eq!(deposits(&place), chain.blocks(1..=9));
}
