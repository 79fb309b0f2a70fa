//! Stores that the release of format 1 wrote open whole and scan on. The files in `format1/` are never written again.

use std::fs;

use serde_json::{Value, json};

use crate::delivery::receiver;
use crate::families::Families;
use crate::format::fixture;
use crate::support::{Node, Place, json_lines, pause, stories, text, wait_until};

/// Checks that the log starts with the events that the old release printed, which it returns. Fields may be added.
#[track_caller]
fn assert_log_starts_with(place: &Place, printed: &str) -> Vec<Value> {
    let (old, now) = (json_lines(&fs::read_to_string(fixture(printed)).unwrap()), place.events());
    assert!(!old.is_empty() && now.len() >= old.len());
    for (old, now) in old.iter().zip(now) {
        assert!(old.as_object().unwrap().iter().all(|(field, value)| now[field] == *value), "{old} became {now}");
    }
    old
}

/// The store scanned the test chain with 30 blocks, and was stopped with its tip open.
pub fn assert_opens_whole_and_goes_on(place: &Place, printed: &str) {
    assert_eq!(assert_log_starts_with(place, printed).len(), place.events().len());
    assert_eq!(place.status()["covered"], json!([[1, 20]]));
    assert_eq!(place.run("watch list").lines().count(), 43);
    // It had no list of assets.
    let (coins, tokens): (Vec<_>, Vec<_>) = place.events().into_iter().partition(|event| event["asset"] == "native");
    assert!(coins.iter().any(|e| e["creditable"] == true));
    assert!(!tokens.is_empty() && tokens.iter().all(|e| e["creditable"] == false));
    let node = Node::start(place, 60);
    place.run(&format!("scan --rpc {} --to 50 --traces --datasets blocks,transfers", node.url));
    assert_log_starts_with(place, printed);
    node.assert_reported(&place.events(), 1, 50, true);
}

#[test]
fn a_sqlite_store_of_format_1_opens() {
    let place = Place::new();
    fs::copy(fixture("format1/sqlite.db"), place.path("chaintap.db")).unwrap();
    assert_opens_whole_and_goes_on(&place, "format1/sqlite-events.jsonl");
}

/// The store read 25 blocks of each of [`Families`] and was killed. Blocks 6, 8 and 12 of the three had failed, the
/// Bitcoin blocks above the gap were parked, the tips were open, and the webhook had taken 30 events.
pub fn assert_every_family_goes_on(mut place: Place, printed: &str) {
    let old = assert_log_starts_with(&place, printed);
    let status = place.whole_status();
    let state = |chain: &Value| json!([chain["covered"], chain["failed"][0]["block"], chain["backlog"]]);
    assert_eq!(
        status["chains"].as_array().unwrap().iter().map(state).collect::<Value>(),
        json!([[[[1, 5], [7, 22]], 6, 1], [[[1, 7]], 8, 15], [[[1, 11], [13, 15]], 12, 1]])
    );
    assert_eq!((&status["last_seq"], &status["relays"][0]["cursor"]), (&json!(old.len()), &json!(30)));

    for event in place.events() {
        let is_customers = text(&event["type"]).starts_with("deposit") && event["own_funds"] == false;
        assert_eq!(json!([event["role"], event["creditable"]]), json!(["deposit", is_customers]), "{event}");
    }

    let (webhook, received) = receiver(&mut place, |_, _| 200);
    let families = Families::of_format_1(&place, 45, &webhook);
    let _run = place.start("run");
    wait_until("every chain", || {
        let status = place.whole_status();
        let checkpoints: Value = (0..3).map(|index| status["chains"][index]["checkpoint"].clone()).collect();
        checkpoints == json!([42, 42, 35]) && status["relays"][0]["behind"] == 0
    });
    assert_log_starts_with(&place, printed);
    let (received, events) = (received.lock().unwrap().clone(), place.events());
    assert!(received.len() > old.len() && received == events[30..30 + received.len()]);
    families.assert_reported(&events);
    let now = stories(&events);
    assert!(stories(&old).keys().all(|transfer| now[transfer].last() != Some(&"seen")));
}

#[test]
fn a_sqlite_store_of_format_1_with_every_family_goes_on() {
    let place = Place::new();
    fs::copy(fixture("format1/families/sqlite.db"), place.path("chaintap.db")).unwrap();
    assert_every_family_goes_on(place, "format1/families/sqlite-events.jsonl");
}

#[test]
fn an_upgrade_that_is_killed_half_way_leaves_format_1_whole() {
    let (place, printed) = (Place::new(), "format1/families/sqlite-events.jsonl");
    fs::copy(fixture("format1/families/sqlite.db"), place.path("chaintap.db")).unwrap();
    let db = rusqlite::Connection::open(place.path("chaintap.db")).unwrap();
    let schema = || {
        let statement = "SELECT group_concat(sql) || (SELECT version FROM chaintap_format) FROM sqlite_schema";
        db.query_row(statement, [], |row| row.get::<_, String>(0)).unwrap()
    };
    // This holds the upgrade for good at its last step, when every table has been changed.
    let endless = "WITH RECURSIVE turns(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM turns) SELECT MAX(n) FROM turns";
    db.execute_batch(&format!("CREATE TRIGGER stall AFTER UPDATE ON chaintap_format BEGIN SELECT ({endless}); END"))
        .unwrap();
    let (before, upgrade) = (schema(), place.start("status"));
    db.busy_timeout(std::time::Duration::ZERO).unwrap();
    wait_until("the upgrade", || db.execute_batch("BEGIN IMMEDIATE; COMMIT").is_err());
    pause(500);
    drop(upgrade);
    assert_eq!(schema(), before);
    db.execute_batch("DROP TRIGGER stall").unwrap();
    assert_eq!(assert_log_starts_with(&place, printed).len(), place.events().len());
    // The release of format 1 reads this number first, and names it in its refusal.
    assert_eq!(db.query_row("SELECT version FROM chaintap_format", [], |row| row.get(0)), Ok(2));
}

#[test]
fn no_upgrade_is_made_under_an_older_worker() {
    let place = Place::new();
    fs::copy(fixture("format1/families/sqlite.db"), place.path("chaintap.db")).unwrap();
    let db = rusqlite::Connection::open(place.path("chaintap.db")).unwrap();
    db.execute_batch("UPDATE workers SET beat_at = 1000 * unixepoch(), lease_millis = 600000").unwrap();
    place.fails("status", 1, "the older worker old is running");
    db.execute_batch("UPDATE workers SET stopped = TRUE").unwrap();
    assert_eq!(place.status()["chain"], "antelope");
}
