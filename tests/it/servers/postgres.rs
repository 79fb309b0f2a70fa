use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::output;
use crate::delivery::{assert_delivered_in_order, receiver};
use crate::format::fixture;
use crate::support::{Node, Place, text, variable, wait_for, wait_until};
use crate::upgrade::{assert_every_family_goes_on, assert_opens_whole_and_goes_on};

/// A place whose store is a new schema.
pub fn clustered() -> Place {
    let mut place = Place::new();
    place.env.insert("CHAINTAP_STORE", new_schema());
    place
}

fn new_schema() -> String {
    format!("{}?schema=test_{}", variable("CHAINTAP_TEST_POSTGRES"), fastrand::u64(..))
}

fn worker(place: &Place, holds: impl Fn(&Value) -> bool) -> Option<Value> {
    place.status()["workers"].as_array()?.iter().find(|worker| holds(worker)).cloned()
}

fn one_is_killed_and_one_is_frozen(restarts_database: bool) {
    let place = clustered();
    let node = Node::start(&place, 1010);
    let scan = format!(
        "scan --rpc {}/latency=30 --max-rate 150 --from 1 --to 1000 --watch watch.csv \
         --lease-timeout 3s --datasets logs",
        node.url
    );
    let [killed, mut frozen, mut survivor] =
        ["killed", "frozen", "survivor"].map(|name| place.start(&format!("{scan} --worker {name}")));
    for name in ["killed", "frozen"] {
        wait_for(name, || worker(&place, |worker| worker["name"] == name && worker["blocks"].as_u64() > Some(0)));
    }
    place.fails(&format!("{scan} --traces"), 2, "traces is off there, but on here");
    frozen.signal(Signal::STOP);
    drop(killed);
    if restarts_database {
        let port = url::Url::parse(&variable("CHAINTAP_TEST_POSTGRES")).unwrap().port().unwrap().to_string();
        output(Command::new(fixture("../.ci/postgres")).args([
            "restart",
            &variable("CHAINTAP_TEST_POSTGRES_DATA"),
            &port,
        ]));
    }
    assert_eq!(survivor.exit_code(), Some(0));
    frozen.signal(Signal::CONT);
    assert_eq!(frozen.exit_code(), Some(0));
    node.assert_reported(&place.events(), 1, 1000, false);
    let status = place.status();
    assert_eq!(
        status["workers"].as_array().unwrap().iter().map(|worker| worker["blocks"].as_u64().unwrap()).sum::<u64>(),
        1000
    );
    assert!(status["reassignments"].as_u64() > Some(0) && place.run("status").contains(" to survivor"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_survivor_finishes_and_the_late_worker_changes_nothing() {
    one_is_killed_and_one_is_frozen(false);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn so_it_does_when_the_database_restarts_too() {
    one_is_killed_and_one_is_frozen(true);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_tip_and_a_relay_fail_over() {
    let mut place = clustered();
    let node = Node::start(&place, 30);
    let (hook, received) = receiver(&mut place, |_, _| 200);
    let scan = format!("scan --rpc {} --from 1 --watch watch.csv --lease-timeout 2s --webhook {hook}", node.url);
    let first = place.start(&format!("{scan} --worker first"));
    wait_until("the first", || {
        worker(&place, |worker| worker["follows_tip"] == true).is_some() && !received.lock().unwrap().is_empty()
    });
    let second = place.start(&format!("{scan} --worker second"));
    second.wait_for_log("scanning");
    drop(first);
    node.control(json!({ "reorg": 5, "mine": 9 }));
    wait_until("new deposits", || {
        received.lock().unwrap().iter().any(|event| event["block_number"].as_u64() > Some(35))
    });
    place.wait_for_checkpoint(29);
    wait_until("the delivery", || place.run("status").contains(" 0 behind, run by second"));
    node.assert_reported(&place.events(), 1, 29, false);
    assert_delivered_in_order(&received.lock().unwrap(), &place.events());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn tls_is_verified_and_the_password_shows_nowhere() {
    let mut place = clustered();
    let node = Node::start(&place, 20);
    let url = place.env["CHAINTAP_STORE"].replace("postgres@", "postgres:DBPASSWORD@");
    place
        .env
        .insert("CHAINTAP_STORE", format!("{url}&sslrootcert={}/server.crt", variable("CHAINTAP_TEST_POSTGRES_DATA")));
    let scan = place.start(&format!("scan --rpc {} --listen 0 --log-level debug", node.url));
    place.wait_for_checkpoint(10);
    let query =
        "SELECT bool_or(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'chaintap'";
    assert_eq!(output(Command::new("psql").args(["-Atc", query, &variable("CHAINTAP_TEST_POSTGRES")])), "t\n");
    let api = ["metrics", "v1/status"].map(|path| crate::support::get(&format!("{}/{path}", scan.api())).to_string());
    let untrusted = place.fails(&format!("status --store {url}&sslmode=require"), 1, "certificate");
    let unknown =
        place.fails(&format!("status --store {}", url.replace("/postgres?", "/nowhere?")), 1, "does not exist");
    assert!(
        ![api.concat(), scan.log(), untrusted, unknown, place.run("status --help")].concat().contains("DBPASSWORD")
    );
    assert_eq!(text(&place.status()["workers"][0]["state"]), "live");
}

/// A place whose store is the schema that a dump holds.
fn restored(dump: &str, schema: &str) -> Place {
    let (mut place, server) = (Place::new(), variable("CHAINTAP_TEST_POSTGRES"));
    let restore = ["-v", "ON_ERROR_STOP=1", "-c", &format!("DROP SCHEMA IF EXISTS {schema} CASCADE"), "-f"];
    output(Command::new("psql").arg(&server).args(restore).arg(fixture(dump)));
    place.env.insert("CHAINTAP_STORE", format!("{server}?schema={schema}"));
    place
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_dump_of_format_1_opens() {
    assert_opens_whole_and_goes_on(&restored("format1/postgres.sql", "format1"), "format1/postgres-events.jsonl");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_dump_of_format_1_with_every_family_goes_on() {
    let place = restored("format1/families/postgres.sql", "families");
    assert_every_family_goes_on(place, "format1/families/postgres-events.jsonl");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_books_are_kept_and_reconciled() {
    crate::books::evm::assert_differences_are_found_and_mended(&clustered());
    crate::books::coins::assert_old_coins_are_accounted_for([clustered(), clustered()]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_workers_move_one_window_and_never_hand_out_the_same_address() {
    for (is_reversed, kills) in [(false, 0), (true, 4)] {
        crate::wallets::catch_up(&clustered(), is_reversed, 2, kills);
    }
    crate::wallets::hand_out_at_once(&clustered());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_wide_window_is_watched_whole() {
    crate::wallets::import_a_wide_window(&clustered());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn pending_payments_end_as_they_do_on_sqlite() {
    crate::notices::pending_payments_end_in_one_way_each(clustered());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_scan_inside_a_program_with_one_thread_runs_on_it() {
    let place = clustered();
    crate::library::follows_a_chain_from_a_cursor(&place, &place.env["CHAINTAP_STORE"]).await;
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_family_moves_to_it_and_back_and_goes_on() {
    crate::copy::assert_every_family_moves(&new_schema());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_datasets_of_format_1_get_the_types_that_it_gave_them_there() {
    let (place, moved) = (Place::new(), new_schema());
    std::fs::copy(fixture("format1/sqlite.db"), place.path("chaintap.db")).unwrap();
    crate::copy::assert_round_trip(&place, &moved);
    restored("format1/postgres.sql", "format1");
    let types = |schema: &str| {
        let query = format!(
            "SELECT table_name, column_name, data_type FROM information_schema.columns \
             WHERE table_schema = '{schema}' AND table_name IN ('blocks', 'transfers') ORDER BY 1, 2"
        );
        output(Command::new("psql").args(["-Atc", &query, &variable("CHAINTAP_TEST_POSTGRES")]))
    };
    assert!(types("format1").contains("transfers|amount|numeric"));
    assert_eq!(types(moved.rsplit('=').next().unwrap()), types("format1"));
    place.fails(&format!("store copy --to {moved}"), 2, "already holds data");
    place.fails(&format!("store copy --store {} --to none.db", new_schema()), 2, "there is no store");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn what_is_pruned_never_returns_and_still_settles() {
    crate::prune::assert_old_events_never_return(&clustered());
    crate::prune::assert_open_deposits_settle(&clustered());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn one_workers_reload_lists_an_asset_for_all() {
    crate::reload::assert_an_asset_is_listed_from_one_block(&clustered(), 3);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_dump_of_format_2_with_every_family_goes_on() {
    crate::format2::assert_every_family_goes_on(
        restored("format2/postgres.sql", "format2"),
        "format2/postgres-log.jsonl",
    );
}
