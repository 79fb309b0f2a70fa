//! Exports to a folder.

use std::fs::{self, File};

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use serde_json::{Value, json};

use crate::support::{Node, Place, Process, pause, text, wait_until};

pub fn parquet_rows(path: &std::path::Path) -> Vec<std::collections::BTreeMap<String, Field>> {
    let reader = SerializedFileReader::new(File::open(path).unwrap()).unwrap();
    reader.get_row_iter(None).unwrap().map(|row| row.unwrap().into_columns().into_iter().collect()).collect()
}

#[test]
fn every_block_and_transfer_is_written_once_through_faults_kills_and_widening() {
    let place = Place::new();
    let node = Node::start(&place, 210);
    let rpc = format!("--rpc {}/latency=10/slots=16/errors=0.1/lies=0.1", node.url);
    let export = |range: &str| format!("export {rpc} --out out --format jsonl --traces --partition-size 50 {range}");
    place.run(&export("--from 60 --to 120 --datasets blocks"));
    for life in 0..6 {
        let _killed = place.start(&export("--from 1 --to 200"));
        pause(150 + 110 * life);
    }
    place.run(&export("--from 1 --to 200"));
    let bounds = [(1, 49), (50, 59), (60, 99), (100, 120), (121, 149), (150, 199), (200, 200)];
    assert_eq!(place.files("out/blocks"), bounds.map(|(first, last)| format!("{first:010}-{last:010}.jsonl")));
    assert_eq!(
        place.files("out"),
        ["_chaintap.json", "blocks", "logs", "traces", "transactions", "transfers", "withdrawals"]
    );
    assert!(place.rows("blocks").iter().map(|row| row["block_number"].as_u64().unwrap()).eq(1..=200));
    let pick = |row: &Value, fields: [&str; 5]| fields.map(|field| row[field].clone());
    let written = place.rows("transfers");
    assert!(!written.is_empty());
    let written = written.iter().map(|row| pick(row, ["block_number", "kind", "from_address", "to_address", "amount"]));
    let truth = node.payments(1, 200).into_iter().filter(|paid| paid["failed"] == false);
    assert!(written.eq(truth.map(|paid| pick(&paid, ["block_number", "kind", "from", "to", "amount"]))));
}

#[test]
fn the_three_formats_and_the_store_hold_the_same_values() {
    let place = Place::new();
    let node = Node::start(&place, 30);
    let range = format!("--rpc {} --from 1 --to 20 --datasets transactions", node.url);
    for (out, format) in [("out", "jsonl"), ("parquet", "parquet"), ("csv", "csv")] {
        place.run(&format!("export {range} --out {out} --format {format}"));
    }
    place.run(&format!("scan {range}"));
    let (rows, file) = (place.rows("transactions"), "transactions/0000000001-0000000020");
    let parquet = parquet_rows(&place.path(&format!("parquet/{file}.parquet")));
    let mut csv = csv::Reader::from_path(place.path(&format!("csv/{file}.csv"))).unwrap();
    let csv: Vec<std::collections::BTreeMap<String, String>> = csv.deserialize().map(Result::unwrap).collect();
    let db = rusqlite::Connection::open(place.path("chaintap.db")).unwrap();
    assert_eq!([rows.len(), parquet.len(), csv.len()], [80; 3]);
    for ((row, parquet), csv) in rows.iter().zip(parquet).zip(csv) {
        for (name, value) in row.as_object().unwrap() {
            let from_parquet = match &parquet[name] {
                Field::Bytes(bytes) => json!(const_hex::encode_prefixed(bytes.data())),
                Field::TimestampMillis(millis) => {
                    json!(jiff::Timestamp::from_millisecond(*millis).unwrap().to_string())
                }
                other => serde_json::from_str(&other.to_string()).unwrap(),
            };
            assert_eq!(from_parquet, *value, "{name}");
            assert_eq!(
                csv[name],
                if value.is_string() || value.is_null() { text(value).to_owned() } else { value.to_string() }
            );
        }
        let stored = "SELECT value || timestamp FROM transactions WHERE transaction_hash = ?";
        let stored: String = db.query_row(stored, [text(&row["transaction_hash"])], |row| row.get(0)).unwrap();
        assert_eq!(stored, format!("{}{}", text(&row["value"]), text(&row["timestamp"])));
    }
}

#[test]
fn following_writes_whole_partitions_and_keeps_the_folder_to_itself() {
    let place = Place::new();
    let node = Node::start(&place, 40);
    let command = format!("export --rpc {} --from 0 --out out --partition-size 20 --datasets blocks", node.url);
    let _export = place.start(&command);
    wait_until("the first file", || place.files("out/blocks").len() == 1);
    place.fails(&command, 2, "another export");
    node.control(json!({ "mine": 15 }));
    wait_until("the second file", || place.files("out/blocks").len() > 1);
    assert_eq!(place.files("out/blocks")[1..], ["0000000020-0000000039.parquet"]);
}

#[test]
fn a_folder_of_another_chain_or_schema_is_refused() {
    let place = Place::new();
    let node = Node::start(&place, 20);
    let command = format!("export --rpc {} --from 1 --to 5 --out out", node.url);
    place.run(&command);
    place.fails(&format!("{command} --format csv"), 2, "holds parquet files");
    place.fails(&format!("{command} --datasets traces"), 2, "needs --traces");
    let manifest = fs::read_to_string(place.path("out/_chaintap.json")).unwrap();
    for (ours, theirs, cause) in
        [("\"1337\"", "\"1\"", "another chain"), ("gas_used Count", "gas Count", "another schema")]
    {
        place.write("out/_chaintap.json", manifest.replace(ours, theirs));
        place.fails(&command, 2, cause);
    }
}

#[test]
fn a_disk_that_takes_no_more_is_an_error_and_leaves_no_damage() {
    let place = Place::new();
    let node = Node::start(&place, 110);
    let command = format!("export --rpc {} --from 1 --to 100 --out out --format jsonl --datasets logs", node.url);
    let limited = format!("trap '' XFSZ; ulimit -f 64; exec '{}' {command}", env!("CARGO_BIN_EXE_chaintap"));
    let mut full = Process::start(std::process::Command::new("sh").args(["-c", &limited]).current_dir(place.path("")));
    assert_eq!(full.exit_code(), Some(1));
    assert!(full.log().contains("cannot write logs/") && place.files("out/logs").is_empty());
    place.run(&command);
    assert_eq!(
        (place.files("out"), place.files("out/logs").len()),
        (vec!["_chaintap.json".to_owned(), "logs".to_owned()], 1)
    );
}
