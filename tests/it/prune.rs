//! `store prune` and `chain retire`.

use serde_json::{Value, json};

use crate::books::{explained, reconciled};
use crate::delivery::receiver;
use crate::support::{Node, Place, get, json_lines, pause, request, scan_to, stories, text, wait_until};

fn prune_all(place: &Place) {
    place.run(&format!("store prune --before {}", place.whole_status()["last_seq"].as_u64().unwrap() + 1));
}

fn kept(place: &Place) -> Vec<Value> {
    json_lines(&place.run("events"))
}

/// Its blocks are by now further down than any event is retained.
pub fn assert_old_events_never_return(place: &Place) {
    let node = Node::start(place, 4250);
    place.run(&format!("{} --traces", scan_to(60, &node.url)));
    let old = place.events();
    place.run(&format!("scan --rpc {} --traces --from 4231 --to 4240", node.url));
    let all = place.events();
    prune_all(place);
    place.run("rescan --from 1 --to 60");
    place.run("rescan --from 4231 --to 4240");
    place.run(&format!("{} --traces", scan_to(60, &node.url)));
    let status = place.whole_status();
    assert_eq!(json!([kept(place), status["last_seq"], status["pruned"]]), json!([[], all.len(), all.len()]));
    reconciled(place, &format!("--rpc {}", node.url), 0);

    let deposit = old.iter().find(|event| event["type"] == "deposit.confirmed" && event["kind"] == "native").unwrap();
    let transfer = &explained(place, text(&deposit["tx_hash"]), &format!("--rpc {}", node.url))["transfers"][0];
    assert!(transfer["outcome"] == "reported" && text(&transfer["advice"]).contains("pruned"), "{transfer}");

    // A rewind that could not take a credit back is refused, and one that can repeats the pruned event.
    let highest = old.iter().map(|event| event["block_number"].as_u64().unwrap()).max().unwrap();
    place.fails("rewind --to 30", 2, &format!("events of block {highest} have been pruned"));
    assert!(kept(place).is_empty());
    place.run(&format!("rewind --to {highest}"));
    let money = |events: &[Value]| {
        let moved = events.iter().filter(|event| event["type"] != "withdrawal.failed");
        let mut facts: Vec<_> =
            moved.map(|e| json!([e["transfer_id"], e["address"], e["amount"]]).to_string()).collect();
        facts.sort();
        facts
    };
    assert!(!kept(place).is_empty() && money(&kept(place)) == money(&all[old.len()..]));
}

#[test]
fn a_rescan_reports_nothing_that_was_pruned() {
    assert_old_events_never_return(&Place::new());
}

#[test]
fn nor_what_was_deleted_by_hand() {
    let place = Place::new();
    let node = Node::start(&place, 40);
    place.run(&scan_to(30, &node.url));
    rusqlite::Connection::open(place.path("chaintap.db")).unwrap().execute_batch("DELETE FROM events").unwrap();
    place.run("rescan --from 1 --to 30");
    place.run(&scan_to(30, &node.url));
    assert!(kept(&place).is_empty());
}

/// Through reorgs, and with all that there is pruned after each of them.
pub fn assert_open_deposits_settle(place: &Place) {
    let node = Node::start(place, 30);
    let _scan = place.start(&format!("scan --rpc {} --from 1 --watch watch.csv", node.url));
    let mut events = Vec::new();
    for reorg in [0, 6, 3, 9, 0] {
        let head = node.control(json!({ "reorg": reorg, "mine": 4 }));
        place.wait_for_checkpoint(head - 10);
        events.extend(json_lines(&place.run(&format!("events --after {}", events.len()))));
        place.run(&format!("store prune --before {}", events.len() + 1));
    }
    let head = node.control(json!({ "mine": 10 }));
    place.wait_for_checkpoint(head - 10);
    events.extend(kept(place));
    assert!(events.iter().zip(1..).all(|(event, seq)| event["seq"] == seq));
    node.assert_reported(&events, 1, head - 10, false);
    let ids: std::collections::BTreeSet<_> = events.iter().map(|event| text(&event["id"])).collect();
    assert_eq!(ids.len(), events.len());
    events.retain(|event| event["block_number"].as_u64() <= Some(head - 10));
    let stories = stories(&events);
    assert!(stories.values().all(|story| story.last() != Some(&"seen")));
    assert!(stories.values().any(|story| story.contains(&"reverted")));
}

#[test]
fn what_was_only_seen_when_it_was_pruned_is_still_confirmed_or_reverted() {
    assert_open_deposits_settle(&Place::new());
}

#[test]
fn a_relay_loses_nothing_and_a_cursor_into_what_is_gone_is_refused() {
    let mut place = Place::new();
    let node = Node::start(&place, 50);
    let (hook, _) = receiver(&mut place, |_, event| if event["seq"].as_u64() <= Some(10) { 200 } else { 500 });
    let scan = place.start(&format!("{} --listen 0 --webhook {hook}", scan_to(99, &node.url)));
    place.wait_for_checkpoint(40);
    wait_until("the relay", || place.whole_status()["relays"][0]["cursor"] == 10);
    let (api, events) = (scan.api(), place.events());
    place.fails(&format!("store prune --before {}", events.len() + 2), 2, "nothing was pruned");
    assert!(place.log_of("store prune --before 30").contains("relay webhook has not delivered event 11"));
    assert_eq!(kept(&place), events[10..]);

    let page = |query: &str| request("GET", &format!("{api}/v1/{query}"), &[], &Value::Null);
    for query in ["events?after=0", "events?after=9", "events/stream?after=9"] {
        let (status, body) = page(query);
        assert!(status == 410 && text(&body["error"]).contains("up to 10 have been pruned"), "{query}: {body}");
    }
    let [ours, other] = [9, 8].map(|index| format!("events?limit=1&after=10&after_id={}", text(&events[index]["id"])));
    assert_eq!((page(&ours).1, page(&other).0), (json!({ "events": [events[10]] }), 409));
    assert_eq!(get(&format!("{api}/v1/events?limit=1")), json!({ "events": [events[10]], "pruned": 10 }));
    assert!(place.log_of("events --format csv --from-time 2020-01-01").contains("up to 10 have been pruned"));
    place.fails("events --after 9", 1, "have been pruned");
    place.fails("relay replay webhook --from 10", 2, "have been pruned");
    place.run("relay replay webhook --from 11");
    drop(scan);

    place.run("relay remove webhook");
    place.run("store prune --before 30");
    let (hook, received) = receiver(&mut place, |_, _| 200);
    assert!(place.log_of(&format!("{} --webhook {hook}", scan_to(40, &node.url))).contains("events up to 29"));
    assert_eq!(*received.lock().unwrap(), events[29..]);
}

#[test]
fn a_reader_that_follows_a_rare_kind_of_event_outlasts_a_prune_of_the_others() {
    let place = Place::new();
    let node = Node::start(&place, 30);
    let _scan = place.start(&format!("scan --rpc {} --from 1 --watch watch.csv", node.url));
    wait_until("the tip", || place.status().is_object() && place.run("events").contains("deposit.seen"));
    let reader = place.start("events --follow --after 0 --type deposit.reverted");
    node.control(json!({ "reorg": 10 }));
    wait_until("a reversal", || !reader.stdout().is_empty());
    place.wait_for_checkpoint(node.control(json!({ "mine": 20 })) - 10);
    // Many of its polls.
    pause(3000);
    let before = reader.stdout().len();
    prune_all(&place);
    node.control(json!({ "reorg": 10 }));
    wait_until("the next", || reader.stdout().len() > before);
}

#[test]
fn the_file_shrinks_when_nothing_runs() {
    let place = Place::new();
    place.run(&scan_to(300, &Node::start(&place, 310).url));
    let size = || place.path("chaintap.db").metadata().unwrap().len();
    let before = size();
    prune_all(&place);
    assert!(size() < before, "{} of {before} bytes", size());
}

#[test]
fn a_retired_chain_leaves_health_and_keeps_its_events_until_it_is_scanned_again() {
    let place = Place::new();
    let (old, new) = (Node::start(&place, 30), Node::of_seed(&place, 30, 2));
    let scan = |name, node: &Node| {
        place.start(&format!("scan --name {name} --rpc {} --from 1 --watch watch.csv --listen 0", node.url))
    };
    let (delisted, running) = (scan("delisted", &old), scan("listed", &new));
    place.wait_for_checkpoint(20);
    wait_until("its tip", || place.run("events --chain delisted").contains(".seen"));
    place.fails("chain retire delisted", 2, "start it without that chain");
    place.fails("chain retire delsited", 2, "has no chain");
    drop(delisted);
    let status = place.wait_for_verdict("failing");
    assert!(text(&status["problems"][0]["next_step"]).contains("`chaintap chain retire delisted`"));

    let events = place.run("events --chain delisted");
    assert!(place.log_of("chain retire delisted").contains("are only seen"));
    place.wait_for_verdict("well");
    assert_eq!(get(&format!("{}/healthz", running.api()))["healthy"], true);
    assert!(!get(&format!("{}/metrics", running.api())).to_string().contains("delisted"));
    assert_eq!(place.run("events --chain delisted"), events);

    old.control(json!({ "mine": 20 }));
    let _again = scan("delisted", &old);
    place.wait_for_checkpoint(40);
    assert_eq!(place.status()["retired"], false);
    old.assert_reported(&json_lines(&place.run("events --chain delisted")), 1, 40, false);
}
