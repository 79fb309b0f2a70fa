//! On the built-in chain, whose node keeps balances by code of its own.

use std::fs;

use serde_json::{Value, json};

use super::{explained, follow, outcomes, reconciled, unsettled};
use crate::format::fixture;
use crate::support::{Geth, Node, Place, Tx, get, lines, proxy, request, scan_to, text, wait_for, wait_until};

const TOKEN: &str = "0x70ce000000000000000000000000000000000020";

fn scanned(blocks: u64, last: u64, flags: &str) -> (Place, Node) {
    let place = Place::new();
    let node = Node::start(&place, blocks);
    place.write("assets.csv", format!("contract,minimum\n{TOKEN},2000000000000000000\nnative,2000000000000000000\n"));
    place.run(&format!("{} --assets assets.csv {flags}", scan_to(last, &node.url)));
    (place, node)
}

fn count(all: &[Value], outcome: &str) -> usize {
    all.iter().filter(|line| line["outcome"] == outcome).count()
}

/// On any store.
pub fn assert_differences_are_found_and_mended(place: &Place) {
    let node = Node::start(place, 130);
    place.write("assets.csv", format!("contract,minimum\n{TOKEN},2000000000000000000\n"));
    let (scan, rpc) = (format!("{} --assets assets.csv", scan_to(120, &node.url)), format!("--rpc {}", node.url));
    place.run(&scan);
    let found = reconciled(place, &format!("{rpc}/errors=0.05/batch=7"), 3);

    let watched = fs::read_to_string(place.path("watch.csv")).unwrap();
    let is_unseen = |paid: &&Value| paid["kind"] == "internal" && watched.contains(text(&paid["to"]));
    let payments = node.payments(1, 120);
    let unseen: Vec<_> = payments.iter().filter(is_unseen).collect();
    for line in &found {
        let own: Vec<_> =
            unseen.iter().filter(|paid| paid["to"] == line["address"] && line["asset"] == "native").collect();
        let sum: u128 = own.iter().map(|paid| text(&paid["amount"]).parse::<u128>().unwrap()).sum();
        let first = own.first().map(|paid| &paid["block_number"]);
        assert_eq!((&line["difference"], &line["first_difference"]), (&json!(sum.to_string()), &json!(first)));
    }
    assert!(found.len() == 84 && count(&found, "differs") > 3);
    assert_eq!(place.status()["books"]["differences"], count(&found, "differs"));

    // It stays until it is mended, and an older block that agrees mends nothing.
    let first = found.iter().filter_map(|line| line["first_difference"].as_u64()).min().unwrap();
    reconciled(place, &format!("{rpc} --at {}", first - 1), 0);
    assert_eq!(place.status()["books"]["differences"], count(&found, "differs"));
    for line in found.iter().filter(|line| line["outcome"] == "differs") {
        assert!(text(&line["advice"]).contains("--traces"));
        follow(place, &line["advice"], "");
    }
    place.run(&format!("{scan} --traces"));
    assert_eq!(count(&reconciled(place, &rpc, 0), "agrees"), 84);
    assert_eq!(place.status()["books"]["differences"], 0);
    node.assert_reported_of(
        &place.events().into_iter().filter(|e| e["asset"] == "native").collect::<Vec<_>>(),
        1,
        120,
        |paid| paid["asset"] == "native",
    );

    // Nothing counts twice, and a reading without traces takes nothing away.
    place.run("rescan --from 1 --to 120");
    place.run(&scan);
    reconciled(place, &format!("{rpc} --at 119"), 0);
    place.run("rewind --to 60");
    assert_eq!(reconciled(place, &rpc, 0)[0]["block"], 60);
    place.run(&scan);
    reconciled(place, &rpc, 3);
}

#[test]
fn what_contracts_have_paid_is_found_by_its_block_and_mended_by_the_advice() {
    assert_differences_are_found_and_mended(&Place::new());
}

#[test]
fn a_pruned_node_needs_one_reading_and_then_compares() {
    let (place, node) = scanned(90, 40, "--traces");
    let pruned = |below: u64| format!("--rpc {}/stateless={below}", node.url);
    let first = reconciled(&place, &pruned(38), 1);
    assert!(
        first.iter().all(|line| line["expected"].is_null() && text(&line["cause"]).contains("no state from before"))
    );

    place.run(&format!("{} --assets assets.csv --traces", scan_to(50, &node.url)));
    assert!(reconciled(&place, &pruned(48), 0).iter().all(|line| line["opening_block"] == 40));
    place.run(&format!("{} --assets assets.csv", scan_to(80, &node.url)));
    for _ in 0..2 {
        let found = reconciled(&place, &pruned(80), 3);
        assert!(
            unsettled(&found, "outcome opening_block first_difference").iter().all(|line| line == "differs 50 null")
        );
    }
    // An archive looks behind the first reading.
    assert!(reconciled(&place, &format!("--rpc {}", node.url), 3).iter().all(|line| line["opening_block"] == 0));
    assert_eq!(count(&reconciled(&place, &pruned(91), 1), "unknown"), 84);
    assert!(place.status()["books"]["differences"].as_u64() > Some(0));
}

#[test]
fn a_node_without_the_state_of_any_final_block_is_compared_at_its_head() {
    let (place, node) = scanned(50, 40, "--traces");
    assert_eq!(count(&reconciled(&place, &format!("--rpc {}/stateless=48", node.url), 1), "unknown"), 84);
    node.control(json!({ "mine": 20 }));
    place.run(&format!("{} --assets assets.csv --traces", scan_to(60, &node.url)));
    let found = reconciled(&place, &format!("--rpc {}/stateless=68", node.url), 0);
    assert_eq!(lines(&found, "outcome opening_block block", &[]), ["agrees 40 70"; 84]);

    // A rewind takes the openings down with it, since this node could give no others.
    place.run("rewind --to 45");
    let found = reconciled(&place, &format!("--rpc {}/stateless=68", node.url), 0);
    assert_eq!(lines(&found, "outcome opening_block block", &[]), ["agrees 45 70"; 84]);
}

#[test]
fn an_address_that_was_unused_starts_with_nothing_whatever_the_node_keeps() {
    let (place, node) = scanned(40, 20, "--traces");
    let address = Geth::address(7);
    place.run(&format!("watch add {address} --unused"));
    place.run(&format!("{} --assets assets.csv --traces", scan_to(30, &node.url)));
    // On this chain every address holds something.
    let found = reconciled(&place, &format!("--rpc {}/stateless=30 --address {address}", node.url), 3);
    assert_eq!(lines(&found, "outcome expected", &[]), ["differs 0"; 2]);
}

#[test]
fn a_difference_outlasts_a_gap_in_its_books() {
    let (place, node) = scanned(60, 20, "--traces");
    let rebasing = proxy(&node.url, |call, reply| {
        if call["method"] == "eth_call" && call["params"][1] != "0x0" {
            reply["result"] = json!(format!("0x{:064x}", 5));
        }
    });
    let address = fs::read_to_string(place.path("watch.csv")).unwrap().lines().nth(5).unwrap()[..42].to_owned();
    reconciled(&place, &format!("--rpc {rebasing} --address {address}"), 3);
    place.run(&format!("{} --traces", scan_to(30, &node.url)));
    place.run(&format!("{} --assets assets.csv --traces", scan_to(40, &node.url)));
    reconciled(&place, &format!("--rpc {}", node.url), 0);
    assert_eq!(place.status()["books"]["differences"], 1);
    follow(&place, &place.status()["books"]["differing"][0]["advice"], &format!("--rpc {}", node.url));
    assert_eq!(place.status()["books"]["differences"], 0);
}

#[test]
fn an_address_and_a_token_have_books_from_when_they_were_added() {
    let place = Place::new();
    let node = Node::start(&place, 70);
    let rpc = format!("--rpc {}", node.url);
    let watched = fs::read_to_string(place.path("watch.csv")).unwrap();
    let [early, late] = [1, 2].map(|row| &watched.lines().nth(row).unwrap()[..42]);
    place.write("watch.csv", early);
    let scan = |last, flags| place.run(&format!("{} --traces {flags}", scan_to(last, &node.url)));
    scan(20, "");
    place.run(&format!("watch add {late}"));
    assert_eq!(unsettled(&reconciled(&place, &rpc, 0), "address outcome"), [format!("{late} opened")]);
    scan(30, "");
    place.write("assets.csv", format!("contract,symbol\n{TOKEN},USDX\n"));
    place.run(&format!("watch remove {late}"));
    scan(40, "--assets assets.csv");
    place.fails(&format!("reconcile {rpc} --address {late}"), 2, "is not watched");
    place.run(&format!("watch add {late} --label again"));

    let openings = |flags: &str| lines(&reconciled(&place, &format!("{rpc} {flags}"), 0), "outcome opening_block", &[]);
    assert_eq!(openings(&format!("--address {late}")), ["agrees 20", "agrees 30"]);
    place.run(&format!("watch add {late} --since 11"));
    scan(40, "--assets assets.csv");
    assert_eq!(openings(&format!("--address {late}")), ["agrees 10", "agrees 10"]);
    assert_eq!(openings(&format!("--address {early} --asset usdx")), ["agrees 10"]);
    assert_eq!(unsettled(&reconciled(&place, &format!("{rpc} --at 5 --address {late}"), 1), "outcome"), ["unknown"; 2]);
    place.fails(&format!("reconcile {rpc} --at 41"), 2, "above the checkpoint");
    place.fails(&format!("reconcile {rpc} --asset {early}"), 2, "not listed");
    place.fails("reconcile", 2, "no node is given");
}

#[test]
fn a_store_of_format_1_has_books_from_its_upgrade_or_its_rescan() {
    let place = Place::new();
    fs::copy(fixture("format1/sqlite.db"), place.path("chaintap.db")).unwrap();
    let node = Node::start(&place, 60);
    let (rpc, scan) = (format!("--rpc {}", node.url), format!("scan --rpc {} --to 50 --traces", node.url));
    let openings = || {
        let mut found = lines(&reconciled(&place, &rpc, 0), "outcome opening_block", &[]);
        found.dedup();
        found
    };
    assert_eq!(openings(), ["opened 20"]);
    place.run(&scan);
    assert_eq!(openings(), ["agrees 20"]);
    place.run("rescan --from 1 --to 20");
    place.run(&scan);
    assert_eq!(openings(), ["agrees 0"]);
}

#[test]
fn a_skipped_block_is_named_as_the_cause() {
    let place = Place::new();
    let node = Node::start(&place, 30);
    let paid =
        node.payments(1, 20).into_iter().find(|paid| paid["kind"] == "native" && paid["failed"] == false).unwrap();
    place.write("watch.csv", text(&paid["to"]));
    node.control(json!({ "poison": [paid["block_number"]] }));
    let (line, rpc) = (format!("{} --traces", scan_to(20, &node.url)), format!("--rpc {}", node.url));
    let mut scan = place.start(&line);
    place.wait_for_failure();
    place.run(&format!("skip {}", paid["block_number"]));
    assert_eq!(scan.exit_code(), Some(0));
    node.control(json!({ "poison": [] }));

    let [found] = &reconciled(&place, &rpc, 3)[..] else { panic!() };
    assert!(text(&found["cause"]).contains("skipped") && found["first_difference"] == paid["block_number"]);
    let explanation = explained(&place, text(&paid["tx_hash"]), &rpc);
    assert!(outcomes(&explanation)[0].ends_with("not_scanned"));
    follow(&place, &explanation["transfers"][0]["advice"], "");
    place.run(&line);
    reconciled(&place, &rpc, 0);
}

#[test]
fn a_scan_reconciles_by_itself_and_shows_what_differs() {
    let place = Place::new();
    let node = Node::start(&place, 70);
    let scan =
        place.start(&format!("scan --rpc {} --from 1 --watch watch.csv --listen 0 --reconcile-every 1s", node.url));
    let api = scan.api();
    place.wait_for_checkpoint(60);
    let differing = wait_for("a difference", || {
        Some(place.status()["books"].take()).filter(|books| books["differing"][0]["block"] == 60)
    });
    let (status, health) = request("GET", &format!("{api}/healthz"), &[], &Value::Null);
    assert_eq!((status, &health["problems"]), (503, &json!(["evm-1337: the books differ"])));
    assert!(!health.to_string().contains("0x"), "health needs no token");
    let metric = format!("chaintap_balance_differences{{chain=\"evm-1337\"}} {}", differing["differences"]);
    assert!(text(&get(&format!("{api}/metrics"))).contains(&metric));
    assert!(place.run("status").contains("a contract has paid it"));

    wait_until("the tip", || place.events().iter().any(|event| event["block_number"].as_u64() > Some(65)));
    let events = place.events();
    let accepted = reconciled(&place, &format!("--rpc {} --accept", node.url), 0);
    assert_eq!(differing["differences"], count(&accepted, "accepted"));
    let accepted_at = place.whole_status()["now"].as_i64();
    wait_until("the next runs", || {
        place.status()["books"]["last_run"]["at"].as_i64() > accepted_at.map(|at| at + 2000)
    });
    assert_eq!(get(&format!("{api}/healthz"))["healthy"], true);
    assert_eq!((&place.status()["incidents"][0]["kind"], place.events()), (&json!("accept"), events));
}

#[test]
fn no_secret_of_a_node_is_shown_or_kept() {
    let (place, node) = scanned(30, 20, "");
    let url = proxy(&node.url, |call, reply| {
        if call["method"] == "eth_getBalance" {
            *reply =
                json!({ "id": 1, "error": { "code": -32000, "message": "missing trie node for s3cr3tk3y0123456789" } });
        }
    });
    let mut run = place.start(&format!("reconcile --rpc {url}/?key=s3cr3tk3y0123456789"));
    assert_eq!(run.exit_code(), Some(1));
    let shown = run.stdout() + &run.log() + &place.run("status --json");
    assert!(shown.contains("missing trie node") && !shown.contains("s3cr3t"), "{shown}");
}

#[test]
fn a_flood_of_dust_and_of_strange_tokens_takes_one_row() {
    let (place, node) = (Place::new(), Geth::new(1337));
    let transfer = "Transfer(address,address,uint256)";
    let dust = |index: u64| Tx::payment(1, 1 + index).logging(&format!("{:#042x}", 1000 + index), transfer, &[2, 1], 5);
    node.mine(&[]);
    node.mine(&(0..300).map(dust).collect::<Vec<_>>());
    place.write("watch.csv", Geth::address(1));
    place.write("assets.csv", "contract,minimum\nnative,1000\n");
    place.run(&format!("{} --assets assets.csv", scan_to(1, &node.serve("debug"))));
    let db = rusqlite::Connection::open(place.path("chaintap.db")).unwrap();
    let amounts = db.query_row("SELECT group_concat(amount) FROM movements", [], |row| row.get(0));
    assert_eq!((amounts, place.events().len()), (Ok("45150".to_owned()), 0));
}

#[test]
fn a_transaction_is_looked_for_on_every_chain() {
    let (place, other) = (Place::new(), Geth::new(5));
    let node = Node::start(&place, 30);
    other.mine(&[]);
    let other = other.serve("debug");
    let chains = [&other, &node.url].map(|url| format!("[[chain]]\nrpc = '{url}'\nfrom = 0\nwatch = 'watch.csv'\n"));
    place.write("chaintap.toml", format!("listen = '0'\n{}", chains.concat()));
    let run = place.start("run");
    let api = run.api();
    wait_until("both chains", || {
        place.whole_status()["chains"]
            .as_array()
            .is_some_and(|all| all.len() == 2 && all[0]["checkpoint"] == 20 && all[1]["checkpoint"] == 0)
    });
    let is_plain = |event: &Value| event["type"] == "deposit.confirmed" && event["kind"] == "native";
    let event = place.events().into_iter().find(is_plain).unwrap();
    let hash = text(&event["tx_hash"]);

    let found = get(&format!("{api}/v1/explain?tx_hash={}", hash[2..].to_uppercase()));
    assert_eq!(lines(found["chains"].as_array().unwrap(), "chain status", &[]), ["evm-1337 mined", "goerli unknown"]);
    assert_eq!(found["transfers"][0]["transfer_id"], event["transfer_id"]);
    assert_eq!(explained(&place, &format!("https://scan.example/tx/{hash}/#logs"), ""), found);
    assert_eq!(explained(&place, hash, &format!("--rpc {other} --rpc {}", node.url)), found);
    assert_eq!(explained(&place, hash, "--chain goerli")["status"], "unknown");
    assert!(place.run(&format!("explain {hash}")).contains("it is creditable"));

    for no_hash in ["hello", "0x1234", &hash[..65], &format!("{hash}00"), text(&event["address"])] {
        place.fails(&format!("explain {no_hash} --rpc http://127.0.0.1:1"), 2, "no transaction hash");
        assert_eq!(request("GET", &format!("{api}/v1/explain?tx_hash={no_hash}"), &[], &Value::Null).0, 400);
    }
    // A node that fails has not said that there is no such transaction.
    let broken = proxy(&node.url, |call, reply| {
        if text(&call["method"]).starts_with("eth_getTransaction") {
            *reply = json!({ "id": 1, "error": { "code": -32000, "message": "broken" } });
        }
    });
    place.fails(&format!("explain {} --rpc {broken}", "1".repeat(64)), 1, "broken");
}
