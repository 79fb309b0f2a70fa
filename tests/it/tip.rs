//! Following the chain.

use serde_json::json;

use crate::support::{Node, Place, pause, stories, text, wait_for, wait_until};

pub fn has_seen(place: &Place, above: u64) -> bool {
    place.status().is_object()
        && place.events().iter().any(|e| e["block_number"].as_u64() > Some(above) && text(&e["type"]).ends_with("seen"))
}

#[test]
fn every_sighting_is_settled_through_reorgs_lag_and_kills() {
    let place = Place::new();
    let node = Node::start(&place, 30);
    let command = format!(
        "scan --rpc {0}/behind=3 --rpc {0}/latency=5 --from 1 --watch watch.csv --traces --datasets blocks",
        node.url
    );
    let mut scan = Some(place.start(&command));
    wait_until("the tip", || has_seen(&place, 20));
    for depth in 2..=9 {
        scan.take_if(|_| depth % 3 == 0);
        node.control(json!({ "reorg": depth, "mine": depth % 2 * 2 }));
        scan.get_or_insert_with(|| place.start(&command));
        pause(600);
    }
    let last = node.control(json!({ "mine": 10 })) - 10;
    place.wait_for_checkpoint(last);
    let mut events = place.events();
    node.assert_reported(&events, 1, last, true);
    events.retain(|event| event["block_number"].as_u64() <= Some(last));
    let stories = stories(&events);
    assert!(stories.values().all(|story| story.last() != Some(&"seen")));
    assert!(stories.values().any(|story| story.ends_with(&["reverted", "seen", "confirmed"])));

    let db = rusqlite::Connection::open(place.path("chaintap.db")).unwrap();
    let links = "SELECT COUNT(*) FROM blocks a JOIN blocks b ON b.parent_hash = a.block_hash WHERE b.block_number <= ?";
    assert_eq!(db.query_row(links, [last as i64], |row| row.get::<_, i64>(0)).unwrap(), last as i64 - 1);
}

#[test]
fn a_reorg_below_the_final_height_halts_until_a_rewind() {
    let place = Place::new();
    let node = Node::start(&place, 40);
    let command = format!("scan --rpc {} --from 1 --watch watch.csv", node.url);
    let mut scan = place.start(&command);
    place.wait_for_checkpoint(30);
    node.control(json!({ "reorg": 15 }));
    assert_eq!(scan.exit_code(), Some(1));
    assert!(scan.log().contains("chaintap rewind --to 25") && place.status()["halted"].is_string());
    place.fails(&command, 1, "halted");
    place.run("rewind --to 25");
    place.run(&format!("{command} --to 30"));
    let events = place.events();
    assert!(stories(&events).values().any(|story| story.starts_with(&["confirmed", "reverted"])));
    let rewound_at = events.iter().rposition(|event| text(&event["type"]).ends_with("reverted")).unwrap();
    let standing = events
        .iter()
        .enumerate()
        .filter(|(index, event)| *index > rewound_at || event["block_number"].as_u64() <= Some(25));
    node.assert_reported(&standing.map(|(_, event)| event.clone()).collect::<Vec<_>>(), 1, 30, false);
}

#[test]
fn new_deposits_come_before_the_backlog() {
    let place = Place::new();
    let node = Node::start(&place, 3000);
    let _scan = place.start(&format!("scan --rpc {}/latency=50 --max-rate 40 --from 1 --watch watch.csv", node.url));
    wait_until("the tip", || has_seen(&place, 2990));
    node.control(json!({ "mine": 20 }));
    wait_until("the newly final blocks", || {
        place.status()["covered"].as_array().unwrap().last() == Some(&json!([2983, 3010]))
    });
    assert!(place.status()["checkpoint"].as_u64() < Some(2000));
}

#[test]
fn a_bad_block_at_the_tip_is_shown_and_passed() {
    let place = Place::new();
    let node = Node::start(&place, 20);
    let _scan = place.start(&format!("scan --rpc {}", node.url));
    place.wait_for_checkpoint(10);
    place.run("watch import watch.csv");
    node.control(json!({ "mine": 8, "poison": [22] }));
    wait_until("the blocks above it", || has_seen(&place, 22));
    assert_eq!(wait_for("the failure", || place.status()["failed"][0]["block"].as_u64()), 22);
    node.control(json!({ "mine": 10, "poison": [] }));
    place.wait_for_checkpoint(28);
    node.assert_reported(&place.events(), 11, 28, false);
}
