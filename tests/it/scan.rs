//! Scanning a range.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Node, Place, free_port, pause, proxy, serve, text, wait_for, wait_until};

#[test]
fn the_demo_ends_by_itself_with_every_deposit() {
    let place = Place::new();
    assert!(place.run("demo --blocks 60 --store chaintap.db").contains("none missed, none invented, none twice"));
    assert_eq!(place.status()["covered"], json!([[1, 60]]));
    assert!(place.events().iter().any(|event| event["type"] == "deposit.confirmed"));
}

#[test]
fn errors_lies_hangs_and_kills_change_nothing() {
    let place = Place::new();
    let node = Node::start(&place, 410);
    let faults = "latency=20/slots=16/errors=0.1/nulls=0.05/lies=0.15/hangs=0.003";
    let scan = format!("scan --rpc {}/{faults} --from 1 --to 400 --watch watch.csv --traces", node.url);
    for life in 0..12 {
        let _killed = place.start(&scan);
        pause(100 + 53 * life);
    }
    place.run(&scan);
    place.run("rescan --from 100 --to 130");
    place.run(&scan);
    let events = place.events();
    node.assert_reported(&events, 1, 400, true);
    assert!(
        events.iter().all(|event| event["verified"] == (event["kind"] != "internal") && event["label"].is_string())
    );
}

#[test]
fn the_closing_line_counts_all_that_was_committed() {
    let place = Place::new();
    let node = Node::start(&place, 210);
    let mut before = 0;
    for to in (20..=200).step_by(20) {
        let mut scan = place.start(&format!("scan --rpc {} --from 1 --to {to} --watch watch.csv", node.url));
        assert_eq!(scan.exit_code(), Some(0));
        let events = place.events().len();
        assert!(events > before);
        assert!(scan.log().contains(&format!("done: {} new events from 20 blocks", events - before)), "{}", scan.log());
        before = events;
    }
}

#[test]
fn receipts_come_in_batches_from_an_old_node() {
    let place = Place::new();
    let node = Node::start(&place, 40);
    let batches = Arc::new(AtomicU64::new(0));
    let counted = batches.clone();
    let url = proxy(&format!("{}/old=1/batch=3/lies=0.02", node.url), move |call, reply| {
        let is_answered_batch = call[1]["method"] == "eth_getTransactionReceipt" && reply.is_array();
        counted.fetch_add(u64::from(is_answered_batch), SeqCst);
    });
    place.run(&format!("scan --rpc {url} --from 1 --to 30 --watch watch.csv"));
    node.assert_reported(&place.events(), 1, 30, false);
    assert!(batches.load(SeqCst) > 0);
    place.fails(&format!("scan --rpc {}/old=1 --traces", node.url), 2, "leave out --traces");
}

#[test]
fn a_bad_block_holds_up_only_itself_and_heals() {
    let place = Place::new();
    let node = Node::start(&place, 70);
    node.control(json!({ "poison": [17] }));
    let mut scan = place.start(&format!("scan --rpc {} --from 1 --to 60 --watch watch.csv", node.url));
    let status = wait_for("the others", || {
        Some(place.status()).filter(|status| status["covered"] == json!([[1, 16], [18, 60]]))
    });
    assert_eq!((&status["checkpoint"], &status["failed"][0]["block"]), (&json!(16), &json!(17)));
    assert!(place.run("status").contains("internal error"));
    node.control(json!({ "poison": [] }));
    assert_eq!(scan.exit_code(), Some(0));
    node.assert_reported(&place.events(), 1, 60, false);
    assert_eq!(place.status()["incidents"][0]["kind"], "healed");
}

#[test]
fn an_outage_is_waited_out_and_fails_no_block() {
    let place = Place::new();
    let node = Node::start(&place, 210);
    let mut scan = place
        .start(&format!("scan --rpc {}/latency=40 --max-concurrency 4 --from 1 --to 200 --watch watch.csv", node.url));
    place.wait_for_checkpoint(1);
    node.control(json!({ "down": { "/latency=40": true } }));
    scan.wait_for_log("no endpoint answers");
    pause(6000);
    assert_eq!(place.status()["failed"], json!([]));
    node.control(json!({ "down": { "/latency=40": false } }));
    assert_eq!(scan.exit_code(), Some(0));
    node.assert_reported(&place.events(), 1, 200, false);
}

#[test]
fn missing_history_is_named_until_it_is_skipped() {
    let place = Place::new();
    let node = Node::start(&place, 210);
    let mut scan = place.start(&format!("scan --rpc {}/pruned=150 --from 1 --to 200 --watch watch.csv", node.url));
    wait_until("the range", || {
        let status = place.status();
        let failed = status["failed"].as_array().into_iter().flatten();
        status["covered"] == json!([[150, 200]]) && failed.into_iter().any(|f| text(&f["error"]).contains("to 149"))
    });
    place.run("skip 1 --to 149");
    assert_eq!(scan.exit_code(), Some(0));
    assert_eq!(place.status()["skipped"], json!([[1, 149]]));
    node.assert_reported(&place.events(), 150, 200, false);
}

#[test]
fn a_quorum_outvotes_a_forged_chain_and_forged_traces() {
    for dishonest in ["forged=1", "inflated=1"] {
        let place = Place::new();
        let node = Node::start(&place, 90);
        let url = &node.url;
        let nodes = format!("--rpc {url}/{dishonest} --rpc {url}/latency=5 --rpc {url}/latency=6");
        let mut scan = place.start(&format!("scan {nodes} --quorum 2 --traces --from 1 --to 80 --watch watch.csv"));
        assert_eq!(scan.exit_code(), Some(0));
        node.assert_reported(&place.events(), 1, 80, true);
        assert!(scan.log().contains(&format!("#1 {} dissents", &url[7..])));
    }
}

#[test]
fn an_earlier_start_and_a_late_address_add_what_is_new() {
    let place = Place::new();
    let node = Node::start(&place, 70);
    place.run(&format!("scan --rpc {} --from 30 --to 60", node.url));
    place.run("watch import watch.csv --since 20");
    place.run(&format!("scan --rpc {} --from 10 --to 60", node.url));
    node.assert_reported(&place.events(), 10, 60, false);
    assert_eq!(place.run("watch list").lines().count(), 43);
    assert_eq!(place.run("events --after 3").lines().count(), place.events().len() - 3);
}

#[test]
fn only_listed_assets_are_reported() {
    let place = Place::new();
    let node = Node::start(&place, 70);
    place.write("assets.csv", "contract\n0x70ce000000000000000000000000000000000721\n");
    place.run(&format!("scan --rpc {} --from 1 --to 60 --watch watch.csv --assets assets.csv", node.url));
    let kinds: std::collections::BTreeSet<_> =
        place.events().iter().map(|event| text(&event["kind"]).to_owned()).collect();
    assert!(kinds.iter().eq(["erc721", "native", "stake"]), "{kinds:?}");
}

#[test]
fn a_signal_stops_cleanly_but_is_no_success_before_the_last_block() {
    let place = Place::new();
    let node = Node::start(&place, 20);
    for (range, signal, code) in [("", Signal::INT, 0), ("", Signal::TERM, 0), ("--to 500", Signal::TERM, 1)] {
        let mut scan = place.start(&format!("scan --rpc {} --worker w {range}", node.url));
        scan.wait_for_log("scanning");
        scan.signal(signal);
        assert_eq!((scan.exit_code(), &place.status()["workers"][0]["state"]), (Some(code), &json!("stopped")));
    }
}

#[test]
fn a_start_that_cannot_work_says_why_and_shows_no_key() {
    let place = Place::new();
    let node = Node::start(&place, 20);
    let mut absent = place.start(&format!("scan --rpc http://127.0.0.1:{}/SECRETKEY --store other.db", free_port()));
    let refusing = serve(|path, _, _| (401, format!("no such key {path}")));
    let log = place.fails(&format!("scan --rpc {refusing}/SECRETKEY"), 1, "credentials");
    place.fails(&format!("scan --rpc {}/untagged=1", node.url), 2, "--confirmations");
    place.write("bad.csv", "address\n0x70ce000000000000000000000000000000000721\n1.2E+47\n");
    place.fails(&format!("scan --rpc {} --watch bad.csv", node.url), 2, "bad.csv, line 3");
    assert_eq!(place.run("watch list").lines().count(), 1);
    place.run(&format!("scan --rpc {}/untagged=1 --confirmations 1 --to 20", node.url));
    let other_chain = serve(|_, _, _| (200, json!({ "result": "0x1" }).to_string()));
    place.fails(&format!("scan --rpc {} --rpc {other_chain}", node.url), 2, "different chains");
    place.fails(&format!("scan --rpc {other_chain}"), 2, "wrong chain");
    let logs = [
        log,
        place.fails("scan https://node/SECRETKEY", 2, "unexpected"),
        place.fails("events --store nowhere.db", 2, "no store"),
    ];
    assert_eq!(absent.exit_code(), Some(1));
    assert!(absent.log().contains("no endpoint can be used") && !(logs.concat() + &absent.log()).contains("SECRETKEY"));
}
