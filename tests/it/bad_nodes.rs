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
            lies.load(SeqCst) == 0 && status["workers"][0]["endpoints"][0]["lies"] != 0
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

#[test]
fn under_a_quorum_no_node_can_hide_a_withdrawal_behind_another_sender() {
    fn disguise(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(disguise),
            Value::Object(fields) => {
                fields.values_mut().for_each(disguise);
                fields.entry("from").and_modify(|from| *from = json!(format!("0x{:040x}", 1)));
            }
            _ => {}
        }
    }
    let place = Place::new();
    let node = Node::start(&place, 110);
    let liar = proxy(&node.url, |_, reply| disguise(reply));
    let nodes = format!("--rpc {liar} --rpc {0}/latency=80 --rpc {0}/latency=81 --quorum 2", node.url);
    place.run(&format!("scan {nodes} --from 1 --to 100 --watch watch.csv"));
    node.assert_reported(&place.events(), 1, 100, false);
}
