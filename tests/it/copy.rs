//! `store copy`.

use std::collections::BTreeMap;

use rusqlite::Connection;
use rusqlite::types::Value as Cell;
use serde_json::json;

use crate::delivery::receiver;
use crate::families::Families;
use crate::format::fixture;
use crate::support::{Node, Place, json_lines, scan_to, wait_until};

fn open(place: &Place, file: &str) -> Connection {
    Connection::open(place.path(file)).unwrap()
}

/// Every row of every table, and the name of every index.
pub fn contents(place: &Place, file: &str) -> BTreeMap<String, Vec<String>> {
    let db = open(place, file);
    let rows = |statement: &str| {
        let mut prepared = db.prepare(statement).unwrap();
        let width = prepared.column_count();
        let rows =
            prepared.query_map([], |row| (0..width).map(|index| row.get(index)).collect::<Result<Vec<Cell>, _>>());
        rows.unwrap().map(Result::unwrap).collect::<Vec<_>>()
    };
    let mut contents = BTreeMap::new();
    for object in rows("SELECT lower(name), type FROM sqlite_schema WHERE name NOT GLOB 'sqlite_*'") {
        let [Cell::Text(name), Cell::Text(kind)] = &object[..] else { panic!("{object:?}") };
        let held = if kind == "table" { rows(&format!("SELECT * FROM {name}")) } else { Vec::new() };
        let mut held: Vec<_> = held.iter().map(|row| format!("{row:?}")).collect();
        held.sort();
        contents.insert(name.clone(), held);
    }
    contents
}

/// Copies `chaintap.db` to another store, and that to `back.db`.
#[track_caller]
pub fn assert_round_trip(place: &Place, via: &str) {
    let events = place.run("events --store chaintap.db");
    let said = place.run(&format!("store copy --store chaintap.db --to {via}"));
    assert!(said.starts_with(&format!("copied {} events", events.lines().count())), "{said}");
    assert_eq!(place.run(&format!("events --store {via}")), events);
    assert!(place.log_of(&format!("store copy --store {via} --to back.db")).contains("% done"));
    assert!(!place.path("back.db-wal").exists(), "a backup is one file");
    assert_eq!(contents(place, "back.db"), contents(place, "chaintap.db"));
}

/// The scans are killed with their tips open and a relay behind, and go on in the copy.
pub fn assert_every_family_moves(via: &str) {
    let mut place = Place::new();
    let (hook, _) = receiver(&mut place, |count, _| if count <= 30 { 200 } else { 500 });
    let _families = Families::start(&place, 25, &hook);
    let run = place.start("run");
    Families::wait_for_checkpoints(&place, 25);
    wait_until("the relay", || place.whole_status()["relays"][0]["cursor"] == 30);
    drop(run);
    let first = place.events();
    place.run("store prune --before 21");
    assert_round_trip(&place, via);
    let held = contents(&place, "back.db");
    for table in ["watch", "branches", "coins", "notices", "retained", "transactions", "event_transfer", "movements"] {
        assert!(!held[table].is_empty(), "{table}");
    }

    place.env.insert("CHAINTAP_STORE", via.to_owned());
    let (hook, received) = receiver(&mut place, |_, _| 200);
    let families = Families::start(&place, 45, &hook);
    let _run = place.start("run");
    Families::wait_for_checkpoints(&place, 45);
    wait_until("the relay", || place.whole_status()["relays"][0]["behind"] == 0);
    let (received, events) =
        (received.lock().unwrap().clone(), [&first[..20], &json_lines(&place.run("events"))].concat());
    assert!(events.starts_with(&first) && received.len() > first.len() && events[30..].starts_with(&received));
    families.assert_reported(&events);
}

#[test]
fn every_family_moves_to_another_file_and_goes_on() {
    assert_every_family_moves("moved.db");
}

#[test]
fn a_store_of_format_1_is_copied_with_its_datasets() {
    let place = Place::new();
    std::fs::copy(fixture("format1/sqlite.db"), place.path("chaintap.db")).unwrap();
    assert_round_trip(&place, "moved.db");
    assert!(!contents(&place, "back.db")["transfers"].is_empty());
}

#[test]
fn a_source_in_use_is_copied_only_as_a_backup() {
    let place = Place::new();
    let node = Node::start(&place, 40);
    let scan = format!("scan --rpc {} --from 1 --watch watch.csv", node.url);
    let _running = place.start(&format!("{scan} --worker busy"));
    place.wait_for_checkpoint(30);
    place.fails("store copy --to backup.db", 2, "worker busy is running on the source");
    assert!(!place.path("backup.db").exists());
    place.run("store copy --to backup.db --live");
    // Other settings would be refused if its worker still seemed to run.
    node.control(json!({ "mine": 20 }));
    place.run(&format!("{scan} --to 50 --datasets blocks --store backup.db"));
    node.assert_reported(&json_lines(&place.run("events --store backup.db")), 1, 50, false);
}

fn scanned() -> Place {
    let place = Place::new();
    place.run(&scan_to(20, &Node::start(&place, 30).url));
    place
}

#[test]
fn a_target_that_holds_anything_is_refused_untouched() {
    let place = scanned();
    place.run("watch import watch.csv --store listed.db");
    open(&place, "theirs.db").execute_batch("CREATE TABLE ledger (credit); INSERT INTO ledger VALUES (1)").unwrap();
    for target in ["chaintap.db", "listed.db", "theirs.db"] {
        let before = contents(&place, target);
        place.fails(&format!("store copy --to {target}"), 2, "already holds data");
        assert_eq!(contents(&place, target), before);
    }
    place.fails("store copy --to watch.csv", 2, "not a database");
    place.fails("store copy --store missing.db --to new.db", 2, "there is no store");

    open(&place, "chaintap.db").execute_batch("CREATE TABLE ledger (credit)").unwrap();
    assert!(place.log_of("store copy --to new.db").contains("were left out: ledger"));
}

/// An empty store, in which this happens whenever an event is inserted.
fn rigged(place: &Place, action: &str) -> Connection {
    place.write("target.db", "");
    place.run("status --store target.db");
    let target = open(place, "target.db");
    target.execute_batch(&format!("CREATE TRIGGER rig AFTER INSERT ON events BEGIN {action}; END")).unwrap();
    target
}

#[test]
fn a_copy_that_is_killed_opens_for_nothing_but_another_copy() {
    let place = scanned();
    let endless = "WITH RECURSIVE turns(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM turns) SELECT MAX(n) FROM turns";
    let target = rigged(&place, &format!("SELECT ({endless})"));
    let copy = place.start("store copy --to target.db");
    copy.wait_for_log("% done");
    drop(copy);
    for command in ["status", "events", "watch import watch.csv", "store copy --to third.db"] {
        place.fails(&format!("{command} --store target.db"), 2, "a copy that is not finished");
    }
    target.execute_batch("DROP TRIGGER rig").unwrap();
    place.run("store copy --to target.db");
    assert_eq!(contents(&place, "target.db"), contents(&place, "chaintap.db"));
}

#[test]
fn a_copy_that_differs_in_one_cell_fails() {
    let place = scanned();
    rigged(&place, "UPDATE events SET amount = amount || '0' WHERE seq = 7 AND NEW.seq = 7");
    place.fails("store copy --to target.db", 1, "the table events: its copy differs");
    place.fails("events --store target.db", 2, "not finished");
}
