//! A store that is put back from a backup, or built again from nothing.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::delivery::{SECRET, ledger, wait_for_ledgers};
use crate::support::{Node, Place, free_port, get, request, text, wait_until};

fn back_up(place: &Place) {
    let db = rusqlite::Connection::open(place.path("chaintap.db")).unwrap();
    db.execute("VACUUM INTO ?", [place.path("backup.db").to_str()]).unwrap();
}

fn remove_store(place: &Place) {
    for suffix in ["", "-wal", "-shm"] {
        let _ = fs::remove_file(place.path(&format!("chaintap.db{suffix}")));
    }
}

fn restore(place: &Place) {
    remove_store(place);
    fs::copy(place.path("backup.db"), place.path("chaintap.db")).unwrap();
}

fn ids(events: &[Value], stage: &str) -> BTreeSet<String> {
    let of_stage = events.iter().filter(|event| text(&event["type"]).ends_with(stage));
    of_stage.map(|event| format!("{} {} {}", event["id"], event["type"], event["transfer_id"])).collect()
}

#[test]
fn a_restored_store_and_a_rebuilt_one_give_the_same_ids() {
    let place = Place::new();
    let node = Node::start(&place, 210);
    // Slow calls make blocks commit in another order each time.
    let scan = format!("scan --rpc {}/errors=0.1/tail=0.01 --from 1 --watch watch.csv --to", node.url);
    place.run(&format!("{scan} 60"));
    back_up(&place);
    place.run(&format!("{scan} 200"));
    let first = ids(&place.events(), "");
    assert!(first.len() == place.events().len() && first.len() > 200);
    for lose_store in [restore, remove_store] {
        lose_store(&place);
        place.run(&format!("{scan} 200"));
        assert_eq!(ids(&place.events(), ""), first);
    }
}

#[test]
fn a_cursor_of_another_log_is_refused() {
    let place = Place::new();
    let node = Node::start(&place, 30);
    let scan = place.start(&format!("scan --rpc {} --from 1 --to 99 --watch watch.csv --listen 0", node.url));
    place.wait_for_checkpoint(20);
    let (api, events) = (scan.api(), place.events());
    let (last, id) = (events.len(), text(&events[2]["id"]));
    assert_eq!(get(&format!("{api}/v1/events?after={last}"))["events"], json!([]));
    assert_eq!(get(&format!("{api}/v1/events?after=3&after_id={id}&limit=1"))["events"], json!([events[3]]));
    assert_eq!(place.run(&format!("events --after 3 --after-id {id}")).lines().count(), last - 3);

    for (after, id, cause) in [(last + 1, "", "past the last event"), (4, id, "another id"), (0, id, "another id")] {
        for route in ["events", "events/stream"] {
            let url = format!("{api}/v1/{route}?after={after}&after_id={id}");
            let (status, body) = request("GET", &url, &[], &Value::Null);
            assert!(status == 409 && text(&body["error"]).contains(cause), "{url}: {status} {body}");
        }
        for follow in ["", "--follow"] {
            place.fails(&format!("events --after {after} --after-id={id} {follow}"), 1, cause);
        }
    }
    let resumed = [("last-event-id", &*(last + 1).to_string())];
    let (status, body) = request("GET", &format!("{api}/v1/events/stream"), &resumed, &Value::Null);
    assert!(status == 409 && text(&body["error"]).contains("past the last event"), "{status} {body}");
}

/// The procedure of `docs/store.md`.
#[test]
fn after_a_restore_both_kinds_of_back_end_credit_each_deposit_once() {
    let mut place = Place::new();
    let node = Node::start(&place, 40);
    place.env.insert("CHAINTAP_WEBHOOK_SECRET", SECRET.to_owned());
    let [hook, api] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
    let _pushed = ledger(&place, "webhook", &hook);
    let command = format!("scan --rpc {} --from 1 --watch watch.csv --listen {api} --webhook http://{hook}", node.url);
    let run_until = |checkpoint| {
        let scan = place.start(&command);
        let _pulled = ledger(&place, "cursor", &scan.api());
        place.wait_for_checkpoint(checkpoint);
        wait_until("the delivery", || place.run("status").contains(" 0 behind"));
        wait_for_ledgers(&place);
        place.events()
    };
    run_until(30);
    back_up(&place);
    node.control(json!({ "reorg": 4, "mine": 60 }));
    let lost = run_until(90);

    restore(&place);
    node.control(json!({ "mine": 60 }));
    let events = run_until(150);
    node.assert_reported(&events, 1, 150, false);
    assert!(ids(&lost, "confirmed").is_subset(&ids(&events, "confirmed")));
    assert_ne!(lost.last(), events.get(lost.len() - 1), "the cursor must have gone astray");
}
