//! Decoded events against eth-abi's reading of anvil's logs, and the manual's queries in DuckDB.

use std::collections::BTreeMap;
use std::process::Command;

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use serde_json::{Value, json};

use super::anvil::{Anvil, call};
use super::postgres::clustered;
use super::{output, rpc};
use crate::format::fixture;
use crate::selection::TOKEN;
use crate::support::{Node, Place, Process, text, variable};

/// The columns before an event's arguments.
const LEADING: usize = 6;
const LOG_INDEX: usize = 3;

fn reading(place: &Place, arguments: &[&str]) -> Vec<Value> {
    let mut python = Command::new(variable("CHAINTAP_TEST_PYTHON"));
    python.arg("-B").arg(fixture("it/servers/readings.py")).args(arguments).current_dir(place.path(""));
    serde_json::from_str(&output(&mut python)).unwrap()
}

/// As text, but for lists and objects, whose keys may be in any order.
fn plain(value: &Value) -> Value {
    match value {
        Value::String(text) if text.starts_with(['[', '{']) => serde_json::from_str(text).unwrap(),
        Value::Number(_) | Value::Bool(_) => json!(value.to_string()),
        _ => value.clone(),
    }
}

/// The rows of one file, with their cells in order.
fn parquet_rows(place: &Place, file: &str) -> Vec<Vec<Value>> {
    let cell = |(_, field): (String, Field)| match field {
        Field::Bytes(bytes) => json!(const_hex::encode_prefixed(bytes.data())),
        Field::Str(text) => json!(text),
        other => json!(other.to_string()),
    };
    let reader = SerializedFileReader::new(std::fs::File::open(place.path(file)).unwrap()).unwrap();
    reader.get_row_iter(None).unwrap().map(|row| row.unwrap().into_columns().into_iter().map(cell).collect()).collect()
}

fn csv_rows(content: &[u8]) -> Vec<Vec<Value>> {
    let cell = |text: &str| json!(text.strip_prefix('\'').filter(|rest| rest.starts_with('=')).unwrap_or(text));
    csv::Reader::from_reader(content).records().map(|row| row.unwrap().iter().map(cell).collect()).collect()
}

#[test]
#[ignore = "needs anvil, solcjs, eth-abi and PostgreSQL"]
fn every_kind_of_argument_is_as_eth_abi_reads_it_in_every_format_and_store() {
    let place = clustered();
    let anvil = Anvil::start(&place, 31337);
    let compile = ["--bin", "--abi", "Kinds.sol", "-o"];
    output(Command::new("solcjs").args(compile).arg(place.path("")).current_dir(fixture("it/servers")));
    let contract = anvil.deploy(&place, "Kinds_sol_Kinds");
    for function in ["numbers()", "lists()", "order()", "misfit()"] {
        anvil.send(&anvil.accounts[0], &*contract, 0, &call(function, &[]));
    }
    anvil.mine(8);
    place.write("logs.json", rpc(&anvil.url, "eth_getLogs", json!([{ "fromBlock": "0x0" }])).to_string());
    let mut read = reading(&place, &["decode", "Kinds_sol_Kinds.abi", "logs.json"]);
    assert_eq!((read.pop(), read.len()), (Some(Value::Null), 13));
    let expected: Vec<Vec<_>> = read.iter().map(|row| row.as_array().unwrap().iter().map(plain).collect()).collect();

    let range = format!("--rpc {} --from 1 --to 2 --abi Kinds_sol_Kinds.abi --contract {contract}", anvil.url);
    for (out, format) in [("out", "jsonl"), ("csv", "csv"), ("parquet", "parquet"), ("hex", "parquet --hex")] {
        place.run(&format!("export {range} --out {out} --format {format}"));
    }
    place.run(&format!("scan {range}"));
    place.run(&format!("scan {range} --store chaintap.db"));

    let datasets: Vec<_> = place.files("out").into_iter().filter(|name| name.starts_with("event_")).collect();
    let assert_equal = |kept_in: &str, rows_of: &dyn Fn(&str) -> Vec<Vec<Value>>| {
        let by_log = |row: Vec<Value>| {
            let log_index: u64 = text(&plain(&row[LOG_INDEX])).parse().unwrap();
            (log_index, row[LEADING..].iter().map(plain).collect::<Vec<_>>())
        };
        let rows: BTreeMap<_, _> = datasets.iter().flat_map(|dataset| rows_of(dataset)).map(by_log).collect();
        assert_eq!(rows.into_values().collect::<Vec<_>>(), expected, "{kept_in}");
    };
    let file = |folder: &str, dataset: &str, format: &str| format!("{folder}/{dataset}/0000000001-0000000002.{format}");
    let csv = |dataset: &str| std::fs::read(place.path(&file("csv", dataset, "csv"))).unwrap();
    let columns = |dataset: &str| -> Vec<String> {
        csv::Reader::from_reader(&*csv(dataset)).headers().unwrap().iter().map(str::to_owned).collect()
    };
    assert_equal("CSV", &|dataset| csv_rows(&csv(dataset)));
    assert_equal("Parquet", &|dataset| parquet_rows(&place, &file("parquet", dataset, "parquet")));
    assert_equal("hex", &|dataset| parquet_rows(&place, &file("hex", dataset, "parquet")));
    assert_equal("JSON Lines", &|dataset| {
        place.rows(dataset).iter().map(|row| columns(dataset).iter().map(|name| row[name].clone()).collect()).collect()
    });

    let select = |dataset: &str, table: &str, cast: fn(&str) -> String| {
        let cells: Vec<_> = columns(dataset).iter().map(|name| cast(name)).collect();
        format!("SELECT {} FROM {table}", cells.join(", "))
    };
    let (server, schema) = place.env["CHAINTAP_STORE"].split_once("?schema=").unwrap();
    assert_equal("PostgreSQL", &|dataset| {
        let query = select(dataset, &format!("{schema}.{dataset}"), |name| match name {
            "blob" => "'0x' || encode(blob, 'hex')".to_owned(),
            _ => format!("\"{name}\"::text"),
        });
        csv_rows(output(Command::new("psql").args([server, "--csv", "-c", &query])).as_bytes())
    });
    let db = rusqlite::Connection::open(place.path("chaintap.db")).unwrap();
    assert_equal("SQLite", &|dataset| {
        let query = select(dataset, dataset, |name| match name {
            "blob" => "'0x' || lower(hex(blob))".to_owned(),
            "flag" => "iif(flag, 'true', 'false')".to_owned(),
            _ => format!("CAST(\"{name}\" AS TEXT)"),
        });
        let cells =
            |row: &rusqlite::Row| (0..columns(dataset).len()).map(|at| row.get(at).map(Value::String)).collect();
        db.prepare(&query).unwrap().query_map([], cells).unwrap().map(Result::unwrap).collect()
    });

    assert_eq!(
        columns("event_Clash")[LEADING..].join(" "),
        "arg_timestamp arg_log_index arg_chain arg_xmin arg4 from From_6"
    );
    assert!(String::from_utf8(csv("event_Dynamic")).unwrap().contains("\"'=SUM"));
    assert_eq!(place.rows("undecoded_logs")[0]["reason"], "amount runs past the end of the data");
    let nested = "SELECT \"order\"->>'$.legs[0].amount', typeof(timestamp) FROM 'parquet/event_Placed/*.parquet'";
    assert_eq!(reading(&place, &["query", nested]), [json!([i128::MIN.to_string(), "TIMESTAMP WITH TIME ZONE"])]);
}

#[test]
#[ignore = "needs DuckDB"]
fn the_manuals_commands_and_queries_run() {
    let place = Place::new();
    let node = Node::start(&place, 1010);
    let manual = std::fs::read_to_string(fixture("../docs/datasets.md")).unwrap();
    let blocks =
        |language| manual.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language));
    let script = format!("chaintap() {{ \"$PROGRAM\" \"$@\"; }}\n{}", blocks("sh\n").collect::<String>());
    let variables = [("PROGRAM", env!("CARGO_BIN_EXE_chaintap")), ("NODE", &node.url), ("TOKEN", TOKEN)];
    let mut shell = Command::new("bash");
    assert_eq!(
        Process::start(shell.args(["-ec", &script]).envs(variables).current_dir(place.path(""))).exit_code(),
        Some(0)
    );

    let answers: Vec<_> = blocks("sql\n").map(|query| reading(&place, &["query", query])).collect();
    assert!(answers.len() >= 5 && answers.iter().all(|rows| !rows.is_empty()));
    let mut paid = node.payments(1, 1000);
    paid.retain(|paid| paid["asset"] == TOKEN && paid["failed"] == false);
    assert_eq!(answers[0], [json!([TOKEN, paid.len().to_string()])]);
    let joined =
        "SELECT count(*) FROM 'token/transfers/*.parquet' JOIN 'token/transactions/*.parquet' USING (transaction_hash)";
    assert_eq!(reading(&place, &["query", joined]), [json!([paid.len().to_string()])]);
}
