//! What format 2 stored opens whole and scans on. The files in `format2/` are never written again.

use std::fs;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::delivery::receiver;
use crate::families::Families;
use crate::format::{assert_export_widens, fixture};
use crate::selection::{TOKEN, TRANSFER};
use crate::support::{Keys, Place, json_lines, stories, wait_until};

#[test]
fn no_released_migration_has_been_edited() {
    let digest = |number| Sha256::digest(fs::read(fixture(&format!("../src/store/migrations/{number}.sql"))).unwrap());
    assert_eq!([1, 2].map(|number| const_hex::encode(&digest(number)[..8])), ["82849c60dcd59634", "bdce5217cbd62ba5"]);
}

/// The store read 25 blocks of each of [`Families`], with their datasets, and was killed with its tips open. Its
/// webhook had taken 30 events, the first 20 were then pruned, and its wallet had handed out one address.
///
/// `printed` has the lines of `events` from before the prune, and then those of `notices`.
pub fn assert_every_family_goes_on(mut place: Place, printed: &str) {
    let printed = json_lines(&fs::read_to_string(fixture(printed)).unwrap());
    let (notices, old): (Vec<_>, Vec<_>) = printed.into_iter().partition(|line| line["type"] == "deposit.depth");
    // Fields may be added.
    let has_all =
        |(old, now): (&Value, &Value)| old.as_object().unwrap().iter().all(|(field, value)| now[field] == *value);
    let log = |place: &Place| [&old[..20], &json_lines(&place.run("events --after 20"))].concat();
    let (events, kept_notices) = (log(&place), place.notices());
    assert!(events.len() == old.len() && old.iter().zip(&events).all(has_all));
    assert!(
        !notices.is_empty() && kept_notices.len() == notices.len() && notices.iter().zip(&kept_notices).all(has_all)
    );
    assert_eq!(place.run("watch next --chain bitcoin").trim(), Keys::for_regtest(1).address(0, 1));
    Families::wait_for_checkpoints(&place, 25);

    // Its datasets are there whole, with the types that a copy needs.
    place.run("store copy --to copy.db");
    let copy = crate::copy::contents(&place, "copy.db");
    assert!(copy["blocks"].len() == 4 * 25 + 19 && !copy["event_transfer"].is_empty());

    place.run("rescan --chain evm --from 1 --to 15");
    let (webhook, received) = receiver(&mut place, |_, _| 200);
    let families = Families::start(&place, 45, &webhook);
    let _run = place.start("run");
    Families::wait_for_checkpoints(&place, 45);
    wait_until("the relay", || place.whole_status()["relays"][0]["behind"] == 0);
    let (received, events) = (received.lock().unwrap().clone(), log(&place));
    assert!(received.len() > old.len() && events[30..].starts_with(&received));
    families.assert_reported(&events);
    let now = stories(&events);
    assert!(stories(&old).keys().all(|transfer| now[transfer].last() != Some(&"seen")));
    assert_eq!(place.whole_status()["pruned"], json!(20));
}

#[test]
fn a_sqlite_store_with_every_family_goes_on() {
    let place = Place::new();
    fs::copy(fixture("format2/sqlite.db"), place.path("chaintap.db")).unwrap();
    assert_every_family_goes_on(place, "format2/sqlite-log.jsonl");
}

#[test]
fn an_export_of_one_contracts_events_is_read_and_widened() {
    let place = Place::new();
    place.write("token.abi", TRANSFER);
    let flags = format!("--abi token.abi --contract {TOKEN} --hex --datasets event_Transfer,transfers");
    assert_export_widens(&place, "format2/export", &flags, &["event_Transfer", "transfers"]);
}
