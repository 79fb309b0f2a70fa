//! `rescan` and `--since` report what was asked for, and nothing else.

use serde_json::{Value, json};

use crate::crediting::credited;
use crate::support::{Bitcoind, Node, Place, STRANGER, wait_until};

fn facts(events: &[Value]) -> Vec<Value> {
    events.iter().map(|e| json!([e["type"], e["block_number"], e["amount"]])).collect()
}

/// A store that holds blocks 150 to 200, the command that scans on, and the number of its events.
fn started_late() -> (Place, Node, String, usize) {
    let place = Place::new();
    let node = Node::start(&place, 210);
    let scan = format!("scan --rpc {} --from 150 --to 200 --watch watch.csv", node.url);
    place.run(&scan);
    let events = place.events().len();
    (place, node, scan, events)
}

#[test]
fn a_rescan_below_the_first_block_reports_only_its_range() {
    let (place, node, scan, before) = started_late();
    place.run("rescan --from 10 --to 20");
    place.run(&scan);
    place.run(&scan);
    node.assert_reported(&place.events()[before..], 10, 20, false);
    let status = place.status();
    assert_eq!(json!([status["covered"], status["checkpoint"]]), json!([[[10, 20], [150, 200]], 200]));

    place.run("rescan --from 140 --to 149");
    place.run(&scan);
    assert_eq!(place.status()["first_block"], 140);
    place.run(&scan.replace("--from 150", "--from 1"));
    node.assert_reported(&place.events(), 1, 200, false);
}

#[test]
fn the_past_of_one_address_is_all_that_since_reports_through_a_failure_and_a_kill() {
    let (place, node, scan, before) = started_late();
    let file = std::fs::read_to_string(place.path("watch.csv")).unwrap();
    let address = &file.lines().nth(1).unwrap()[..42];
    place.run(&format!("watch add {address} --since 10"));
    node.control(json!({ "poison": [40] }));
    let killed = place.start(&scan);
    wait_until("all but the bad block", || {
        let status = place.status();
        status["backlog"] == 1 && status["failed"][0]["block"] == 40
    });
    drop(killed);
    node.control(json!({ "poison": [] }));
    place.run(&scan);

    let new = &place.events()[before..];
    assert!(!new.is_empty() && new.iter().all(|event| event["address"] == address));
    let ends = |paid: &Value| {
        usize::from(paid["from"] == address) + usize::from(paid["to"] == address && paid["failed"] == false)
    };
    assert_eq!(
        new.len(),
        node.payments(10, 149).iter().filter(|paid| paid["kind"] != "internal").map(ends).sum::<usize>()
    );
    assert_eq!(place.status()["covered"], json!([[150, 200]]));
}

#[test]
fn on_bitcoin_too_and_change_is_still_known() {
    const OLD: u8 = 1;
    const LATE: u8 = 2;
    let (place, node) = (Place::new(), Bitcoind::start());
    let [first, second, third] = [(OLD, 900), (LATE, 800), (OLD, 700)].map(|output| node.pay(&[output]));
    let spend = Bitcoind::spend(&[&first], &[(OLD, 600), (STRANGER, 290)]);
    let late_spend = Bitcoind::spend(&[&second], &[(STRANGER, 790)]);
    for block in [&[&first][..], &[&second], &[&third], &[], &[&spend], &[&late_spend]] {
        node.mine(block);
    }
    let scan = |to: u64| format!("scan --rpc {} --confirmations 1 --from 5 --to {to}", node.url);
    place.run(&format!("watch add {}", Bitcoind::address(OLD)));
    place.run(&scan(6));
    let mut known = place.events().len();
    let mut news = || facts(&place.events()[std::mem::replace(&mut known, place.events().len())..]);

    place.run("rescan --from 1 --to 1");
    place.run(&scan(6));
    assert_eq!(news(), [json!(["deposit.confirmed", 1, "900"])]);

    place.run(&format!("watch add {} --since 1", Bitcoind::address(LATE)));
    node.poison(&[2]);
    let mut stuck = place.start(&scan(6));
    wait_until("the failure", || place.status()["failed"][0]["attempts"].as_u64() > Some(1));
    node.poison(&[]);
    assert_eq!(stuck.exit_code(), Some(0));
    assert_eq!(news(), [json!(["deposit.confirmed", 2, "800"]), json!(["withdrawal.confirmed", 6, "800"])]);

    let before = credited(&place.events());
    node.mine(&[&Bitcoind::spend(&[&spend], &[(LATE, 500)])]);
    place.run(&scan(7));
    assert_eq!((news().len(), credited(&place.events())), (2, before));
}
