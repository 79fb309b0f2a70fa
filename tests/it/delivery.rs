//! Webhooks, and the example ledger.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::crediting::credited;
use crate::support::{Node, Place, Process, free_port, pause, serve, text, wait_until};

pub const SECRET: &str = "whsec_c2lnbmluZyBrZXkgb2YgdGhlIHRlc3Rz";

/// Keeps each request that the specification's own verifier accepts, and answers with what `status` says.
pub fn receiver(
    place: &mut Place,
    status: impl Fn(usize, &Value) -> u16 + Send + Sync + 'static,
) -> (String, Arc<Mutex<Vec<Value>>>) {
    place.env.insert("CHAINTAP_WEBHOOK_SECRET", SECRET.to_owned());
    let received = Arc::new(Mutex::new(Vec::new()));
    let kept = received.clone();
    let url = serve(move |path, headers, body| {
        standardwebhooks::Webhook::new(SECRET).unwrap().verify(body, headers).unwrap();
        let event: Value = serde_json::from_slice(body).unwrap();
        assert_eq!((path, headers["webhook-id"].to_str().unwrap()), ("/", text(&event["id"])));
        let mut kept = kept.lock().unwrap();
        kept.push(event.clone());
        (status(kept.len(), &event), String::new())
    });
    (url, received)
}

#[track_caller]
pub fn assert_delivered_in_order(received: &[Value], events: &[Value]) {
    assert!(!events.is_empty());
    let mut highest = 0;
    for event in received {
        let seq = event["seq"].as_u64().unwrap() as usize;
        assert!(seq <= highest + 1 && *event == events[seq - 1]);
        highest = highest.max(seq);
    }
    assert_eq!(highest, events.len());
}

#[test]
fn every_event_arrives_signed_and_in_order_through_failures_and_kills() {
    let mut place = Place::new();
    let node = Node::start(&place, 60);
    let (url, received) = receiver(&mut place, |count, _| [500, 204, 200, 307, 200, 200][count % 6]);
    let scan = format!("scan --rpc {} --from 1 --to 50 --watch watch.csv --webhook {url}", node.url);
    for life in 0..5 {
        let _killed = place.start(&scan);
        pause(200 + 70 * life);
    }
    place.run(&scan);
    assert_delivered_in_order(&received.lock().unwrap(), &place.events());
}

#[test]
fn two_processes_of_one_name_read_and_deliver_nothing_twice() {
    let mut place = Place::new();
    let node = Node::start(&place, 310);
    let (url, received) = receiver(&mut place, |_, _| 200);
    let rpc = format!("--rpc {}/latency=30 --max-concurrency 4", node.url);
    let command = format!("scan {rpc} --from 1 --to 300 --watch watch.csv --webhook {url} --worker twin");
    let first = place.start(&command);
    first.wait_for_log("scanning");
    let mut twins = [first, place.start(&command)];
    assert_eq!(twins.each_mut().map(Process::exit_code), [Some(0); 2]);
    assert!(twins[1].log().contains("another process is named twin"));
    node.assert_reported(&place.events(), 1, 300, false);
    assert_eq!(*received.lock().unwrap(), place.events());
    let calls = |worker: &Value| worker["endpoints"][0]["calls"].as_u64().unwrap();
    let calls: Vec<_> = place.status()["workers"].as_array().unwrap().iter().map(calls).collect();
    assert!(calls.len() == 2 && calls.iter().sum::<u64>() < 3 * 300, "a block takes two calls: {calls:?}");
}

#[test]
fn a_worker_that_was_killed_takes_its_work_back_without_waiting_for_the_lease() {
    let place = Place::new();
    let node = Node::start(&place, 110);
    let rpc = format!("--rpc {}/latency=30 --max-concurrency 4", node.url);
    let command = format!("scan {rpc} --from 1 --to 100 --worker w --lease-timeout 1h");
    // Nothing waits for it, so its process id stays in use.
    let killed = place.start(&command);
    place.wait_for_checkpoint(1);
    killed.signal(Signal::KILL);
    place.run(&command);
    let workers = place.status()["workers"].take();
    assert_eq!(json!([workers[0]["name"], workers[0]["blocks"], workers[1]]), json!(["w", 100, null]));
}

#[test]
fn a_stuck_relay_holds_up_no_scan_and_can_skip_and_replay() {
    let mut place = Place::new();
    let node = Node::start(&place, 40);
    let command = format!("scan --rpc {} --from 1 --to 30 --watch watch.csv --types deposit.confirmed", node.url);
    place.fails(&format!("{command} --webhook http://127.0.0.1:1"), 2, "--webhook-unsigned");
    let refused = Mutex::new(Value::Null);
    let (url, received) = receiver(&mut place, move |count, event| {
        let mut refused = refused.lock().unwrap();
        if count == 1 {
            *refused = event.clone();
        }
        if *refused == *event { 400 } else { 200 }
    });
    let command = format!("{command} --webhook {url}");
    let mut scan = place.start(&command);
    place.wait_for_checkpoint(30);
    wait_until("the error", || place.run("status").contains("400 Bad Request"));
    let deposits: Vec<_> = place.events().into_iter().filter(|event| event["type"] == "deposit.confirmed").collect();
    place.run(&format!("relay skip webhook {}", deposits[0]["seq"]));
    assert_eq!(scan.exit_code(), Some(0));
    received.lock().unwrap().dedup();
    assert_eq!(*received.lock().unwrap(), deposits);
    place.run(&format!("relay replay webhook --from {}", deposits[5]["seq"]));
    place.run(&command);
    assert_eq!(received.lock().unwrap()[deposits.len()..], deposits[5..]);
}

#[test]
fn a_receiver_gets_the_rest_that_it_asks_for() {
    let mut place = Place::new();
    let (node, times) = (Node::start(&place, 20), Arc::new(Mutex::new(Vec::new())));
    let noted = times.clone();
    let (url, _) = receiver(&mut place, move |count, _| {
        noted.lock().unwrap().push(Instant::now());
        if count == 1 { 503 } else { 200 }
    });
    place.run(&format!("scan --rpc {} --from 1 --to 10 --watch watch.csv --webhook {url}", node.url));
    let times = times.lock().unwrap();
    assert!(times[1] - times[0] >= Duration::from_secs(3));
}

#[test]
fn a_receiver_that_is_gone_gets_nothing_more_until_an_operator_says_so() {
    let mut place = Place::new();
    let (node, is_back) = (Node::start(&place, 30), Arc::new(AtomicBool::new(false)));
    let back = is_back.clone();
    let (url, received) =
        receiver(&mut place, move |_, event| if event["seq"] == 3 && !back.load(Ordering::SeqCst) { 410 } else { 200 });
    let command = format!("scan --rpc {} --from 1 --watch watch.csv --webhook {url}", node.url);
    place.fails(&format!("{command} --to 20"), 1, "relay webhook has stopped at event 3: the receiver answered 410");
    let _scan = place.start(&command);
    wait_until("the advice", || place.run("status").contains("relay replay webhook --from 3"));
    pause(1000);
    assert_eq!(received.lock().unwrap().iter().map(|event| &event["seq"]).collect::<Vec<_>>(), [1, 2, 3, 3]);
    is_back.store(true, Ordering::SeqCst);
    place.run("relay replay webhook --from 3");
    wait_until("the delivery", || place.run("status").contains(" 0 behind"));
    assert_eq!(received.lock().unwrap()[4..6].iter().map(|event| &event["seq"]).collect::<Vec<_>>(), [3, 4]);
    assert!(place.whole_status()["relays"][0]["problem"].is_null());
}

#[test]
fn each_secret_signs_and_a_short_one_works_with_a_warning() {
    let mut place = Place::new();
    let node = Node::start(&place, 20);
    let (url, received) = receiver(&mut place, |_, _| 200);
    let chain = format!("[[chain]]\nrpc = '{}'\nfrom = 1\nto = 10\nwatch = 'watch.csv'", node.url);
    let relay = |name, key| format!("\n[[relay]]\nname = '{name}'\nwebhook = '{url}'\n{key}");
    place
        .write("chaintap.toml", chain + &relay("a", "") + &relay("b", &format!("secret = ['{SECRET}', 'whsec_YWI=']")));
    place.env.insert("CHAINTAP_WEBHOOK_SECRET", format!("whsec_YQ== {SECRET}"));
    let log = place.log_of("run");
    assert!(log.contains("this has 1.") && log.contains("this has 2.") && log.matches("24 to 64").count() == 2);
    node.assert_reported(&place.events(), 1, 10, false);
    assert_eq!(received.lock().unwrap().len(), 2 * place.events().len());
    place.env.insert("CHAINTAP_WEBHOOK_SECRET", format!("{SECRET}\nYQ=="));
    place.fails("run", 2, "whsec_ and then base64");
}

/// Runs the example, which reads by `cursor` or `webhook` and keeps its books in a file of that name.
pub fn ledger(place: &Place, way: &str, address: &str) -> Process {
    let program = std::path::Path::new(env!("CARGO_BIN_EXE_chaintap")).with_file_name("examples/ledger");
    let mut command = Command::new(program);
    Process::start(command.args([way, address, way]).current_dir(place.path("")).env("CHAINTAP_WEBHOOK_SECRET", SECRET))
}

/// Waits until both ledgers have credited exactly what the store says is creditable.
#[track_caller]
pub fn wait_for_ledgers(place: &Place) {
    let due = credited(&place.events());
    assert!(!due.is_empty());
    for way in ["webhook", "cursor"] {
        let db = rusqlite::Connection::open(place.path(way)).unwrap();
        let credits = || {
            let mut query = db.prepare("SELECT amount FROM credits ORDER BY LENGTH(amount), amount")?;
            query.query_map([], |row| Ok(row.get::<_, String>(0)?.parse().unwrap()))?.collect::<Result<Vec<u128>, _>>()
        };
        wait_until(way, || credits().is_ok_and(|credits| credits == due));
    }
}

#[test]
fn the_example_ledger_credits_each_deposit_once_by_cursor_and_by_webhook() {
    let mut place = Place::new();
    let node = Node::start(&place, 60);
    place.env.insert("CHAINTAP_WEBHOOK_SECRET", SECRET.to_owned());
    let address = format!("127.0.0.1:{}", free_port());
    let _pushed = ledger(&place, "webhook", &address);
    let scan = place
        .start(&format!("scan --rpc {} --from 1 --watch watch.csv --listen 0 --webhook http://{address}", node.url));
    let _pulled = ledger(&place, "cursor", &scan.api());
    place.wait_for_checkpoint(50);
    wait_until("the delivery", || place.run("status").contains(" 0 behind"));
    place.run("relay replay webhook --from 1");
    wait_until("the replay", || place.run("status").contains(" 0 behind"));
    wait_for_ledgers(&place);
}
