//! One bad node or block does no lasting harm.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};

use crate::support::{Node, Place, proxy, text, wait_until};
use crate::tip::has_seen;

/// Adds a million to the number of the block at a tag, for as many calls as the counter says.
fn exaggerating(node: &Node, tag: &'static str) -> (String, Arc<AtomicU64>) {
    let lies = Arc::new(AtomicU64::new(0));
    let left = lies.clone();
    let url = proxy(&node.url, move |call, reply| {
        if call["params"][0] == tag && left.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok() {
            let number = u64::from_str_radix(&text(&reply["result"]["number"])[2..], 16).unwrap();
            reply["result"]["number"] = json!(format!("{:#x}", number + 1_000_000));
        }
    });
    (url, lies)
}

#[test]
fn a_height_that_no_block_bears_out_is_not_believed() {
    for (tag, finality, count) in [("latest", "--confirmations 11", 1), ("latest", "", 8), ("finalized", "", 8)] {
        let place = Place::new();
        let node = Node::start(&place, 30);
        let (liar, lies) = exaggerating(&node, tag);
        let _scan = place.start(&format!("scan --rpc {liar} --rpc {} --from 1 --watch watch.csv {finality}", node.url));
        place.wait_for_checkpoint(20);
        lies.store(count, SeqCst);
        wait_until("the lies", || {
            let status = place.status();
            assert_eq!(json!([status["head"], status["finalized"], status["failed"]]), json!([30, 20, []]), "{tag}");
            lies.load(SeqCst) == 0 && status["workers"][0]["endpoints"][0]["lies"].as_u64() > Some(0)
        });
        node.control(json!({ "mine": 10 }));
        wait_until("new sightings", || has_seen(&place, 30));
        place.wait_for_checkpoint(30);
        assert_eq!(place.status()["backlog"], 0);
        node.assert_reported(&place.events(), 1, 30, false);
    }
}

#[test]
fn nor_is_it_as_the_first_that_a_new_scan_hears() {
    let place = Place::new();
    let node = Node::start(&place, 30);
    let (liar, lies) = exaggerating(&node, "latest");
    lies.store(u64::MAX, SeqCst);
    let scan = place.start(&format!("scan --rpc {liar} --rpc {}/latency=100 --confirmations 11", node.url));
    scan.wait_for_log("it names the head 1000030, but gives no such block");
    place.wait_for_checkpoint(20);
    assert_eq!(place.status()["covered"], json!([[20, 20]]));
}

/// Names another sender in each transaction and receipt that is picked.
fn disguise(value: &mut Value, is_picked: &impl Fn(&Value) -> bool) {
    if value.get("from").is_some() && is_picked(value) {
        value["from"] = json!(format!("0x{:040x}", 1));
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| disguise(item, is_picked)),
        Value::Object(fields) => fields.values_mut().for_each(|field| disguise(field, is_picked)),
        _ => {}
    }
}

/// The hashes of the transactions that pay coins to strangers. They make an event only because of their sender.
fn coin_withdrawals(place: &Place, node: &Node) -> Vec<Value> {
    let watched = std::fs::read_to_string(place.path("watch.csv")).unwrap();
    let is_ours = |end: &Value| watched.contains(text(end));
    let is_withdrawal = |paid: &Value| paid["kind"] == "native" && is_ours(&paid["from"]) && !is_ours(&paid["to"]);
    node.payments(1, 100).into_iter().filter(is_withdrawal).map(|paid| paid["tx_hash"].clone()).collect()
}

#[test]
fn under_a_quorum_no_node_can_hide_a_withdrawal_behind_another_sender() {
    // A node that lies about every sender gives itself away, since those of events are proved even without a quorum.
    for is_careful in [true, false] {
        let place = Place::new();
        let node = Node::start(&place, 110);
        let withdrawals = coin_withdrawals(&place, &node);
        assert!(!withdrawals.is_empty());
        let hidden = Arc::new(AtomicU64::new(0));
        let counted = hidden.clone();
        let is_picked = move |of: &Value| {
            let is_withdrawal = withdrawals.contains(&of["hash"]) || withdrawals.contains(&of["transactionHash"]);
            counted.fetch_add(u64::from(is_withdrawal || !is_careful), SeqCst);
            is_withdrawal || !is_careful
        };
        let liar = proxy(&node.url, move |_, reply| disguise(reply, &is_picked));
        // An honest receipt that names its sender would give the liar away by chance.
        let [second, third] = [80, 81].map(|millis| {
            proxy(&format!("{}/latency={millis}", node.url), |_, reply| {
                let receipts = reply.get_mut("result").and_then(Value::as_array_mut).into_iter().flatten();
                receipts.filter_map(Value::as_object_mut).for_each(|receipt| drop(receipt.remove("from")));
            })
        });
        let nodes = format!("--rpc {liar} --rpc {second} --rpc {third} --quorum 2");
        place.run(&format!("scan {nodes} --from 1 --to 100 --watch watch.csv"));
        node.assert_reported(&place.events(), 1, 100, false);
        assert!(hidden.load(SeqCst) > 0, "the liar never came to lie");
    }
}
