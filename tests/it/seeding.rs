//! `--seed-coins`, on a node whose searches a test can slow down. `servers::litecoin` has the same on a real one.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::support::{Bitcoind, Place, STRANGER, TAPROOT, pause, post, provider, proxy, text, wait_until};

fn confirmed(place: &Place) -> Vec<Value> {
    let events = place.events().into_iter().filter(|event| text(&event["type"]).ends_with("confirmed"));
    events.map(|event| json!([event["type"], event["amount"], event["creditable"]])).collect()
}

#[test]
fn the_change_of_a_taproot_coin_that_was_spent_before_the_search_is_not_credited() {
    let node = Bitcoind::start();
    let old = node.pay(&[(TAPROOT, 90_000)]);
    node.mine(&[&old]);
    let spend = Bitcoind::by_taproot(Bitcoind::spend(&[&old], &[(1, 60_000), (STRANGER, 29_000)]));
    node.mine(&[&spend, &Bitcoind::by_taproot(node.pay(&[(1, 7000)]))]);
    let without_prevouts = proxy(&node.url, |call, reply| {
        for tx in reply["result"]
            .get_mut("tx")
            .and_then(Value::as_array_mut)
            .filter(|_| call["params"][1] == 3)
            .into_iter()
            .flatten()
        {
            tx["vin"][0]["prevout"].take();
        }
    });
    let scan = |place: &Place, url: &str, last| {
        place.write("watch.csv", [1, TAPROOT].map(|owner| Bitcoind::address(owner) + "\n").concat());
        place.log_of(&format!("scan --rpc {url} --confirmations 1 --from 2 --to {last} --watch watch.csv --seed-coins"))
    };
    let (told, blind) = (Place::new(), Place::new());
    let deposit = |amount, creditable| json!(["deposit.confirmed", amount, creditable]);
    scan(&told, &node.url, 2);
    assert_eq!(
        confirmed(&told),
        [json!(["withdrawal.confirmed", "90000", false]), deposit("60000", false), deposit("7000", true)]
    );
    assert!(scan(&blind, &without_prevouts, 2).contains("which taproot coins were spent in block 2"));
    assert!(blind.run("status").contains("up to block 2 may be change"));
    scan(&blind, &without_prevouts, node.mine(&[&Bitcoind::by_taproot(node.pay(&[(1, 8000)]))]));
    assert_eq!(confirmed(&blind), [deposit("60000", false), deposit("7000", false), deposit("8000", true)]);
}

#[test]
fn addresses_that_keep_coming_hold_no_block_back_for_good_and_unused_ones_cause_no_search() {
    let (place, node, searches) = (Place::new(), Bitcoind::start(), Arc::new(AtomicU64::new(0)));
    let counted = searches.clone();
    let url = proxy(&node.url, move |call, _| {
        if call["method"] == "scantxoutset" {
            counted.fetch_add(1, SeqCst);
            tokio::task::block_in_place(|| pause(1000));
        }
    });
    let scan = place.start(&format!("scan --rpc {url} --confirmations 1 --seed-coins --listen 0"));
    scan.wait_for_log("scanning");
    let add = |owner, unused| {
        post(&format!("{}/v1/watch", scan.api()), &json!({ "address": Bitcoind::address(owner), "unused": unused }))
    };
    add(1, true);
    place.run(&format!("watch add {} --unused", Bitcoind::address(2)));
    place.fails(&format!("watch add {} --unused --since 1", Bitcoind::address(3)), 2, "has no past");
    place.wait_for_checkpoint(node.mine(&[&node.pay(&[(1, 1000)])]));
    assert_eq!(searches.load(SeqCst), 0);
    add(1, false);
    scan.wait_for_log("seeded 1 coins");

    let (mut owners, first) = (3..TAPROOT, place.status()["checkpoint"].as_u64().unwrap() + 1);
    wait_until("the confirmations", || {
        add(owners.next().expect("the blocks wait for ever"), false);
        node.mine(&[&node.pay(&[(1, 2000)])]);
        pause(200);
        place.status()["checkpoint"].as_u64() >= Some(first + 24)
    });
    // Two searches release a block: the one that is under way, and the next.
    assert!(searches.load(SeqCst) <= 3 + u64::from(owners.start) / 3 && owners.start < 60, "{owners:?}");
}

#[test]
fn a_wallet_that_is_added_while_a_block_waits_does_not_have_its_change_credited() {
    let (place, node, searches) = (Place::new(), Bitcoind::start(), Arc::new(AtomicU64::new(0)));
    let old = node.pay(&[(TAPROOT, 90_000)]);
    node.mine(&[&old]);
    node.mine(&[&Bitcoind::by_taproot(Bitcoind::spend(&[&old], &[(TAPROOT, 60_000), (STRANGER, 29_000)]))]);
    let (counted, is_added) = (searches.clone(), Arc::new(AtomicBool::new(false)));
    let added = is_added.clone();
    let url = proxy(&node.url, move |call, _| {
        if call["method"] == "scantxoutset" {
            counted.fetch_add(1, SeqCst);
            tokio::task::block_in_place(|| (wait_until("the wallet", || added.load(SeqCst)), pause(500)));
        }
    });
    place.write("watch.csv", Bitcoind::address(1));
    let _scan = place.start(&format!("scan --rpc {url} --confirmations 1 --from 2 --watch watch.csv --seed-coins"));
    wait_until("the first search", || searches.load(SeqCst) == 1);
    pause(1000);
    place.run(&format!("watch add {}", Bitcoind::address(TAPROOT)));
    is_added.store(true, SeqCst);
    place.wait_for_checkpoint(2);
    assert_eq!(
        confirmed(&place),
        [json!(["withdrawal.confirmed", "90000", false]), json!(["deposit.confirmed", "60000", false])]
    );
}

#[test]
fn a_node_that_cannot_search_is_named_with_the_other_ways() {
    let (place, node) = (Place::new(), Bitcoind::start());
    let lacking = || Some((404, json!({ "error": { "code": -32601, "message": "Method not found" } })));
    let url = provider(&node.url, move |call| lacking().filter(|_| call["method"] == "scantxoutset"));
    place.write("watch.csv", Bitcoind::address(1));
    assert!(place.fails(&format!("scan --rpc {url} --watch watch.csv --seed-coins"), 2, "--from").contains("--since"));
    let syncing = proxy(&node.url, |call, reply| {
        if call["method"] == "getblockchaininfo" {
            reply["result"]["headers"] = json!(9);
        }
    });
    place.start(&format!("scan --rpc {url} --rpc {syncing} --seed-coins")).wait_for_log("no node is in sync");
}
