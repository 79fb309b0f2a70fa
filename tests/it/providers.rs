//! Providers whose calls are missing, broken or refused in part.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::{Node, Place, get, post, provider, text, wait_until};

const RECEIPTS: &str = "eth_getBlockReceipts";
const SINGLE: &str = "eth_getTransactionReceipt";

type Answer = Option<(u16, Value)>;
type Counts = Arc<Mutex<BTreeMap<String, u64>>>;

fn error(status: u16, code: i64, message: &str) -> Answer {
    Some((status, json!({ "error": { "code": code, "message": message } })))
}

/// `answer` is also told how many calls of that method there have been, this one included.
fn counted(node: &Node, answer: impl Fn(&Value, u64) -> Answer + Send + Sync + 'static) -> (String, Counts) {
    let counts = Counts::default();
    let shared = counts.clone();
    let url = provider(&node.url, move |call| {
        let count =
            *shared.lock().unwrap().entry(text(&call["method"]).to_owned()).and_modify(|n| *n += 1).or_insert(1);
        answer(call, count)
    });
    (url, counts)
}

fn count(counts: &Counts, method: &str) -> u64 {
    counts.lock().unwrap().get(method).copied().unwrap_or(0)
}

#[test]
fn broken_block_receipts_give_way_to_what_works_however_they_are_worded() {
    type Form = fn(&str) -> Answer;
    let forms: [(Form, bool); 6] = [
        (|_| error(200, -32005, "limit exceeded"), true),
        (|_| error(429, 429, "exceeded its compute units per second capacity"), true),
        (|_| error(403, -32000, "upgrade your plan"), true),
        (|_| Some((200, json!({ "result": [] }))), true),
        (|_| error(200, -32602, "invalid argument 0"), true),
        (|which| error(200, -32602, "hex number > 64 bits").filter(|_| which.len() == 66), false),
    ];
    for (broken, needs_singles) in forms {
        let place = Place::new();
        let node = Node::start(&place, 70);
        let (url, counts) =
            counted(&node, move |call, _| broken(text(&call["params"][0])).filter(|_| call["method"] == RECEIPTS));
        place.run(&format!("scan --rpc {url} --from 1 --to 60 --watch watch.csv"));
        node.assert_reported(&place.events(), 1, 60, false);
        assert_eq!(count(&counts, SINGLE) >= 60, needs_singles, "{counts:?}");
        assert_eq!(place.status()["incidents"], json!([]), "no block failed on the way");
        assert_eq!(place.run(&format!("doctor --rpc {url}")).contains("one call a transaction"), needs_singles);
    }
}

#[test]
fn the_cheaper_call_is_used_again_once_it_works() {
    let (place, is_broken) = (Place::new(), Arc::new(AtomicBool::new(true)));
    let (node, broken) = (Node::start(&place, 30), is_broken.clone());
    let (url, counts) = counted(&node, move |call, _| {
        error(200, -32005, "limit exceeded").filter(|_| call["method"] == RECEIPTS && broken.load(SeqCst))
    });
    let _scan = place.start(&format!("scan --rpc {url} --from 1 --confirmations 1"));
    place.wait_for_checkpoint(30);
    is_broken.store(false, SeqCst);
    wait_until("a block without single receipts", || {
        let singles = count(&counts, SINGLE);
        place.wait_for_checkpoint(node.control(json!({ "mine": 1 })));
        count(&counts, SINGLE) == singles
    });
}

#[test]
fn a_backend_that_lacks_a_call_now_and_then_costs_one_more_try() {
    let place = Place::new();
    let node = Node::start(&place, 70);
    let (url, counts) = counted(&node, |_, count| error(200, -32601, "method not found").filter(|_| count % 20 == 1));
    place.run(&format!("scan --rpc {url} --from 1 --to 60 --watch watch.csv --traces"));
    node.assert_reported(&place.events(), 1, 60, true);
    assert_eq!((count(&counts, SINGLE), &place.status()["incidents"]), (0, &json!([])));
}

#[test]
fn history_that_a_plan_leaves_out_is_named_and_holds_up_no_new_block() {
    for words in ["Archive requests require a personal token", "not on your plan"] {
        let place = Place::new();
        let node = Node::start(&place, 60);
        let (url, _) = counted(&node, move |call, _| {
            let height = u64::from_str_radix(text(&call["params"][0]).trim_start_matches("0x"), 16);
            error(403, -32000, words).filter(|_| height.is_ok_and(|height| height < 20))
        });
        let _scan = place.start(&format!("scan --rpc {url} --from 10 --watch watch.csv"));
        let failure = place.wait_for_failure();
        assert!(failure.contains(words), "{failure}");
        node.control(json!({ "mine": 5 }));
        wait_until("the rest", || {
            let status = place.status();
            let state = &status["workers"][0]["endpoints"][0]["state"];
            assert_ne!(state, "paused");
            state.is_string() && status["covered"] == json!([[20, 55]])
        });
    }
}

#[test]
fn the_tracer_may_take_as_long_as_its_call() {
    let place = Place::new();
    let node = Node::start(&place, 20);
    let (url, _) = counted(&node, |call, _| {
        let is_hurried = call["method"] == "debug_traceBlockByHash" && call["params"][1]["timeout"] != "120s";
        error(200, -32000, "execution timeout").filter(|_| is_hurried)
    });
    place.run(&format!("scan --rpc {url} --from 1 --to 10 --watch watch.csv --traces --request-timeout 30s"));
    node.assert_reported(&place.events(), 1, 10, true);
}

/// A frame of `callTracer` as `trace_block` lists it.
fn flat_frame(tx_hash: &Value, frame: &Value, trace_address: &[usize]) -> Value {
    json!({
        "type": "call", "transactionHash": tx_hash, "traceAddress": trace_address, "error": frame["error"],
        "subtraces": frame["calls"].as_array().map_or(0, Vec::len),
        "action": { "callType": "call", "from": frame["from"], "to": frame["to"], "value": frame["value"] },
    })
}

#[test]
fn a_node_with_only_trace_block_gives_the_same_internal_payments() {
    let place = Place::new();
    let node = Node::start(&place, 70);
    let honest = node.url.clone();
    let (url, _) = counted(&node, move |call, _| match text(&call["method"]) {
        "debug_traceBlockByHash" => error(200, -32601, "method not found"),
        "trace_block" => {
            // The test node takes a number in place of the hash, and its calls are one level deep.
            let ask = json!({ "method": "debug_traceBlockByHash", "params": call["params"] });
            let nested = tokio::task::block_in_place(|| post(&honest, &ask));
            let mut frames = Vec::new();
            for trace in nested["result"].as_array().unwrap() {
                let (tx_hash, root) = (&trace["txHash"], &trace["result"]);
                frames.push(flat_frame(tx_hash, root, &[]));
                let calls = root["calls"].as_array().unwrap().iter().enumerate();
                frames.extend(calls.map(|(index, frame)| flat_frame(tx_hash, frame, &[index])));
            }
            Some((200, json!({ "result": frames })))
        }
        _ => None,
    });
    place.run(&format!("scan --rpc {url} --from 1 --to 60 --watch watch.csv --traces"));
    let events = place.events();
    assert!(events.iter().any(|event| event["kind"] == "internal"));
    node.assert_reported(&events, 1, 60, true);
}

#[test]
fn the_doctor_calls_traces_offered_only_if_a_block_was_traced() {
    let place = Place::new();
    let node = Node::start(&place, 20);
    for refusal in
        [error(403, -32000, "upgrade your plan"), error(200, -32000, "required historical state unavailable")]
    {
        let (url, _) =
            counted(&node, move |call, _| refusal.clone().filter(|_| text(&call["method"]).contains("trace")));
        assert!(place.run(&format!("doctor --rpc {url}")).contains("traces        not offered"));
        let mut doctor = place.start(&format!("doctor --rpc {url} --traces"));
        assert_eq!(doctor.exit_code(), Some(1));
        assert!(doctor.stdout().contains("traces        PROBLEM: not offered"), "{}", doctor.stdout());
    }
}

#[test]
fn status_and_metrics_count_each_call_that_the_provider_gets() {
    let place = Place::new();
    let node = Node::start(&place, 30);
    let (url, counts) = counted(&node, |_, _| None);
    let scan = place.start(&format!("scan --rpc {url} --from 1 --listen 0 --poll-interval 1h"));
    place.wait_for_checkpoint(20);
    wait_until("the counts", || {
        let (endpoint, counts) = (&place.status()["workers"][0]["endpoints"][0], counts.lock().unwrap().clone());
        // Of a hedged call, the loser may be cancelled before it has left.
        let fits =
            |own: &Value, got| (got..=got + endpoint["hedges"].as_u64().unwrap()).contains(&own.as_u64().unwrap_or(0));
        let all_fit = counts.iter().all(|(method, got)| fits(&endpoint["calls_by_method"][method], *got));
        all_fit && fits(&endpoint["calls"], counts.values().sum()) && counts.get(RECEIPTS) >= Some(&30)
    });
    let metrics = get(&format!("{}/metrics", scan.api()));
    let is_counted = |line: &str| line.starts_with("chaintap_endpoint_method_calls_total") && line.contains(RECEIPTS);
    assert!(text(&metrics).lines().any(|line| is_counted(line) && line.contains("} 3")), "{metrics}");
    assert!(place.run("status").contains("eth_getBlockReceipts 3"));
}
