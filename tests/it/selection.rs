//! Exports and tables of some contracts, of an ABI's events, and of a span of time.

use parquet::record::Field;
use serde_json::{Value, json};

use crate::export::parquet_rows;
use crate::support::{Node, Place, lines, text, wait_until};

pub const TOKEN: &str = "0x70ce000000000000000000000000000000000020";
const NFT: &str = "0x70ce000000000000000000000000000000000721";
pub const TRANSFER: &str = "event Transfer(address indexed from, address indexed to, uint256 value)";

fn export(node: &Node, flags: &str) -> String {
    format!("export --rpc {} --out out --format jsonl {flags}", node.url)
}

/// What the chain's generator has paid of one asset.
fn paid(node: &Node, asset: &str, last: u64) -> Vec<String> {
    let mut payments = node.payments(1, last);
    payments.retain(|paid| paid["asset"] == asset && paid["failed"] == false);
    assert!(!payments.is_empty());
    lines(&payments, "block_number tx_hash from to amount", &[])
}

#[test]
fn a_contracts_logs_transfers_and_events_are_whole_though_the_node_lies() {
    let place = Place::new();
    let node = Node::start(&place, 70);
    place.write("token.abi", TRANSFER);
    let rpc = format!("--rpc {}/lies=0.2 --from 1 --to 60 --out out --format jsonl --partition-size 25", node.url);
    let log = place.log_of(&format!("export {rpc} --abi token.abi --contract {}", TOKEN.replace("ce", "CE")));
    let truth = paid(&node, TOKEN, 60);
    assert_eq!(lines(&place.rows("event_Transfer"), "block_number transaction_hash from to value", &[]), truth);
    let transfers = place.rows("transfers");
    assert_eq!(lines(&transfers, "block_number transaction_hash from_address to_address amount", &[]), truth);
    let places = |dataset| lines(&place.rows(dataset), "block_number log_index address", &[]);
    assert_eq!(places("logs"), places("event_Transfer"));
    assert_eq!((place.rows("blocks").len(), place.rows("transactions").len()), (60, 240));
    assert!(place.rows("undecoded_logs").is_empty() && !log.contains("does not fit"));
}

#[test]
fn a_log_that_does_not_fit_is_kept_and_told_of_once() {
    let place = Place::new();
    let node = Node::start(&place, 70);
    place.write("token.abi", TRANSFER);
    let log = place.log_of(&export(&node, "--from 1 --to 60 --abi token.abi --datasets event_transfer"));
    assert_eq!(place.files("out"), ["_chaintap.json", "event_Transfer", "undecoded_logs"]);
    let misfit = format!("{NFT} event_Transfer it has 3 indexed arguments, but the event has 2");
    assert_eq!(
        lines(&place.rows("undecoded_logs"), "address event reason", &[]),
        vec![misfit; paid(&node, NFT, 60).len()]
    );
    assert_eq!(log.matches("does not fit event_Transfer").count(), 1);
}

#[test]
fn a_folder_refuses_another_filter_abi_or_encoding() {
    let place = Place::new();
    let node = Node::start(&place, 30);
    place.write("a.abi", TRANSFER);
    place.write("same.json", json!({ "abi": [TRANSFER, "function f()"] }).to_string());
    place.write("renamed.abi", TRANSFER.replace("value", "wad"));
    place.write("more.abi", "Paid(uint256)");
    let line = |flags: &str| format!("export --rpc {} --out out --from 1 --datasets logs {flags}", node.url);
    place.run(&line(&format!("--to 5 --hex --contract {TOKEN} {NFT} --abi a.abi")));
    for (flags, cause) in [
        (format!("--contract {TOKEN},{NFT} --abi a.abi"), "was written with --hex".to_owned()),
        (format!("--hex --contract {TOKEN} --abi a.abi"), format!("with --contract {TOKEN},{NFT}")),
        ("--hex --abi a.abi".to_owned(), "was written with --contract".to_owned()),
        (format!("--hex --contract {TOKEN},{NFT}"), "was written with --abi".to_owned()),
        (format!("--hex --contract {TOKEN},{NFT} --abi renamed.abi"), format!("which has `{TRANSFER}`")),
        (format!("--hex --contract {TOKEN},{NFT} --abi a.abi more.abi"), "lacks `event Paid(uint256)`".to_owned()),
    ] {
        place.fails(&line(&format!("--to 10 {flags}")), 2, &cause);
    }
    assert_eq!(place.files("out/logs").len(), 1);
    place.run(&line(&format!("--to 10 --hex --contract {NFT} --contract {TOKEN} --abi same.json")));
    assert_eq!(place.files("out/event_Transfer").len(), 2);

    let version = |folder: &str| {
        let manifest = std::fs::read(place.path(&format!("{folder}/_chaintap.json"))).unwrap();
        serde_json::from_slice::<Value>(&manifest).unwrap()["version"].clone()
    };
    let plain = format!("export --rpc {} --out plain --from 1 --to 5", node.url);
    place.run(&plain);
    place.fails(&format!("{plain} --contract {TOKEN}"), 2, "was written without --contract; use another");
    assert_eq!([version("plain"), version("out")], [1, 2]);
}

#[test]
fn a_wrong_abi_contract_or_time_is_refused_and_leaves_no_folder() {
    let place = Place::new();
    let node = Node::start(&place, 30);
    place.write("broken.abi", format!("{TRANSFER}\nevent Paid(uint7 amount)"));
    for (flags, cause) in [
        ("--from 1 --abi broken.abi", "broken.abi, line 2, column 1: argument 1 of Paid"),
        ("--from 1 --abi missing.abi", "missing.abi: No such file"),
        ("--from 1 --contract 0x70ce", "contract 1 is not valid"),
        ("--from 1 --datasets event_Transfer", "needs --abi"),
        ("--from-time 01/02/2026", "a time is written as"),
        ("--from-time 2026-02-01 --to-time 2026-01-31", "the first time lies after the last"),
        ("--from 1 --from-time 2026-02-01", "cannot be used with"),
        ("--from-time 2999-01-01", "has not passed that time yet"),
        ("--from 1 --to-time 2999-01-01", "its latest block is 30"),
        ("--from-time 2001-01-01 --to-time 2001-12-31", "no block lies in that range"),
    ] {
        place.fails(&export(&node, flags), 2, cause);
    }
    assert!(!place.path("out").exists());
    let idle = place.log_of(&export(&node, &format!("--from 1 --to 2 --hex --contract {TOKEN} --datasets blocks")));
    assert!(idle.contains("--hex does nothing") && idle.contains("--contract filters only"));
}

#[test]
fn times_name_exactly_their_blocks_and_wait_until_those_are_final() {
    let place = Place::new();
    let node = Node::start(&place, 110);
    place.run(&export(&node, "--from 1 --to 100 --datasets blocks"));
    let first: jiff::Timestamp = text(&place.rows("blocks")[0]["timestamp"]).parse().unwrap();
    let time = |block: i64| first + jiff::SignedDuration::from_secs(block - 1);
    let line = |from, to| {
        let flaky = format!("--rpc {}/errors=0.1/nulls=0.05 --datasets blocks --format jsonl", node.url);
        format!("export {flaky} --out {from}{to} --from-time {from} --to-time {to}")
    };
    let file = |first: u64, last: u64| [format!("{first:010}-{last:010}.jsonl")];
    for (from, to, blocks) in [(time(20), time(100), file(20, 100)), (time(21), time(63), file(21, 63))] {
        place.run(&line(from, to));
        assert_eq!(place.files(&format!("{from}{to}/blocks")), blocks);
    }
    let (from, to) = (time(99), time(105));
    let mut waiting = place.start(&line(from, to));
    waiting.wait_for_log("waiting for block 105 to become final");
    node.control(json!({ "mine": 5 }));
    assert_eq!(waiting.exit_code(), Some(0));
    assert_eq!(place.files(&format!("{from}{to}/blocks")), file(99, 105));
}

#[test]
fn with_hex_parquet_has_the_text_of_json_lines() {
    let place = Place::new();
    let node = Node::start(&place, 30);
    place.run(&export(&node, "--from 1 --to 20 --traces"));
    place.run(&format!("export --rpc {} --out hex --from 1 --to 20 --traces --hex", node.url));
    for dataset in place.files("out").iter().skip(1) {
        let parquet = parquet_rows(&place.path(&format!("hex/{dataset}/0000000001-0000000020.parquet")));
        assert_eq!(parquet.len(), place.rows(dataset).len());
        for (row, expected) in parquet.iter().zip(place.rows(dataset)) {
            for (name, field) in row.iter().filter(|(name, _)| *name != "timestamp" && expected[*name].is_string()) {
                assert_eq!(*field, Field::Str(text(&expected[name]).to_owned()), "{dataset}.{name}");
            }
        }
    }
}

#[test]
fn a_scans_tables_hold_the_events_through_reorgs_and_refuse_another_of_that_name() {
    let place = Place::new();
    let node = Node::start(&place, 40);
    place.write("token.abi", TRANSFER);
    let chain = format!("rpc = '{}'\nfrom = 1\nwatch = 'watch.csv'\nabi = 'token.abi'\ncontract = '{TOKEN}'", node.url);
    place.write("chaintap.toml", format!("[[chain]]\n{chain}"));
    let scan = place.start("run");
    place.wait_for_checkpoint(30);
    let db = rusqlite::Connection::open(place.path("chaintap.db")).unwrap();
    let stored = || {
        let line = r#"concat_ws(' ', block_number, transaction_hash, "from", "to", value)"#;
        let mut query = db.prepare(&format!("SELECT {line} FROM event_Transfer ORDER BY block_number, log_index"))?;
        query.query_map([], |row| row.get(0))?.collect::<Result<Vec<String>, _>>()
    };
    wait_until("the tip's rows", || stored() == Ok(paid(&node, TOKEN, 40)));
    let head = node.control(json!({ "reorg": 8, "mine": 15 }));
    place.wait_for_checkpoint(head - 10);
    wait_until("the rows after the reorg", || stored() == Ok(paid(&node, TOKEN, head)));
    node.assert_reported(&place.events(), 1, head - 10, false);

    place.write("token.abi", TRANSFER.replace("uint256", "int256"));
    place.fails("run", 2, "abi is 1 events");
    drop(scan);
    place.fails("run", 2, "DROP TABLE event_transfer; DELETE FROM datasets WHERE name = 'event_transfer'");
    db.execute_batch("DROP TABLE event_transfer; DELETE FROM datasets WHERE name = 'event_transfer'").unwrap();
    place.run(&format!("scan --rpc {} --to 30 --abi token.abi", node.url));
}

#[test]
fn a_scan_warns_when_its_tables_will_get_other_rows_than_before() {
    let place = Place::new();
    let node = Node::start(&place, 30);
    place.write("token.abi", TRANSFER);
    place.write("nft.abi", TRANSFER.replace("value", "indexed id"));
    let warnings = |flags: &str| {
        let log = place.log_of(&format!("scan --rpc {} --from 1 --to 20 --datasets logs {flags}", node.url));
        ["--contract has changed", "event_transfer goes to event_transfer_ddf252ad_3"].map(|text| log.contains(text))
    };
    assert_eq!(warnings(&format!("--abi token.abi --contract {TOKEN}")), [false, false]);
    assert_eq!(warnings(&format!("--abi token.abi --contract {TOKEN}")), [false, false]);
    assert_eq!(warnings(&format!("--abi token.abi --contract {NFT}")), [true, false]);
    assert_eq!(warnings("--abi token.abi nft.abi"), [true, true]);
}
