//! What stops deposits without a crash shows in status and health, with its cause and the next step, and clears.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::delivery::receiver;
use crate::support::{Node, Place, Process, proxy, request, text, wait_for, wait_until};

fn health(scan: &Process) -> (u16, Value) {
    request("GET", &format!("{}/healthz", scan.api()), &[], &Value::Null)
}

#[track_caller]
fn wait_for_problem(place: &Place, scan: &Process, problem: &str, cause: &str, next_step: &str) {
    let found = wait_for(problem, || {
        let (status, mut body) = health(scan);
        (status == 503 && body["problems"] == json!([problem]) && text(&body["details"][0]["cause"]).contains(cause))
            .then(|| body["details"][0].take())
    });
    assert!(text(&found["next_step"]).contains(next_step), "{found}");
    for status in [place.run("status"), place.run("status --json")] {
        assert!([text(&found["problem"]), cause, next_step].iter().all(|part| status.contains(part)), "{status}");
    }
}

#[test]
fn a_final_height_that_stands_still_or_cannot_be_asked_for_fails_health_until_it_moves() {
    let place = Place::new();
    let node = Node::start(&place, 30);
    let stuck_reply = Arc::new(Mutex::new(None));
    let stuck = stuck_reply.clone();
    let url = proxy(&node.url, move |call, reply| {
        if let Some(stuck) = stuck.lock().unwrap().clone().filter(|_| call["params"][0] == "finalized") {
            *reply = stuck;
        }
    });
    let scan = place.start(&format!("scan --rpc {url} --from 1 --watch watch.csv --listen 0 --stall-after 2s"));
    let ask = json!({ "method": "eth_getBlockByNumber", "params": ["finalized", false] });
    let error = json!({ "error": { "code": -32000, "message": "this tag is not supported now" } });
    for (reply, cause, next_step) in [
        (request("POST", &node.url, &[], &ask).1, "the finalized block has stood at 20", "compare with another node"),
        (error, "this tag is not supported now", "add one that answers"),
    ] {
        wait_until("health", || health(&scan).0 == 200);
        *stuck_reply.lock().unwrap() = Some(reply);
        let head = node.control(json!({ "mine": 5 }));
        wait_for_problem(&place, &scan, "evm-1337: finality has stalled", cause, next_step);
        *stuck_reply.lock().unwrap() = None;
        place.wait_for_checkpoint(head - 10);
    }
    wait_until("health", || health(&scan).0 == 200);
    node.assert_reported(&place.events(), 1, 30, false);
}

#[test]
fn a_relay_whose_events_wait_fails_health_until_they_are_delivered_or_it_is_removed() {
    let mut place = Place::new();
    let node = Node::start(&place, 30);
    let is_up = Arc::new(AtomicBool::new(false));
    let up = is_up.clone();
    let (hook, _) = receiver(&mut place, move |_, _| if up.load(SeqCst) { 200 } else { 503 });
    let command = format!("scan --rpc {} --from 1 --watch watch.csv --listen 0 --stall-after 2s", node.url);
    let problem = "relay webhook: events are not delivered";
    let scan = place.start(&format!("{command} --webhook {hook} --lease-timeout 1s"));
    wait_for_problem(&place, &scan, problem, "503 Service Unavailable", "relay skip webhook 1");
    let status = place.whole_status();
    assert!(status["now"].as_u64().unwrap() - status["relays"][0]["waiting_since"].as_u64().unwrap() > 2000);
    is_up.store(true, SeqCst);
    wait_until("health", || health(&scan).0 == 200);
    place.fails("relay remove webhook", 2, "start it without that relay");

    drop(scan);
    node.control(json!({ "mine": 5 }));
    let scan = place.start(&command);
    wait_for_problem(&place, &scan, problem, "no worker runs the relay", "relay remove webhook");
    place.run("relay remove webhook");
    wait_until("health", || health(&scan).0 == 200);
}

#[test]
fn a_relay_for_a_chain_that_is_not_there_is_refused_before_its_cursor_moves() {
    let mut place = Place::new();
    let node = Node::start(&place, 30);
    let (hook, received) = receiver(&mut place, |_, _| 200);
    let config = |chain: &str| {
        let scanned =
            format!("[[chain]]\nname = 'ethereum'\nrpc = '{}'\nfrom = 1\nto = 20\nwatch = 'watch.csv'", node.url);
        place.write("chaintap.toml", format!("{scanned}\n[[relay]]\nwebhook = '{hook}'\nchains = ['{chain}']"));
    };
    config("etherium");
    for _on_a_new_store_and_on_that_one in 0..2 {
        place.fails("run", 2, "\"etherium\", but the store has only ethereum");
    }
    config("ethereum");
    place.run("run");
    node.assert_reported(&received.lock().unwrap(), 1, 20, false);
}
