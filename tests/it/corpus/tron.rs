use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::{cases, items, one_block, read_json};
use crate::support::java_tron::{Block, JavaTron};
use crate::support::{Place, text};

/// Where none were recorded, infos that say no more than the block does.
fn bare_infos(block: &Value) -> Value {
    let header = &block["block_header"]["raw_data"];
    let info = |tx: &Value| {
        json!({
            "id": tx["txID"], "blockNumber": header["number"], "blockTimeStamp": header["timestamp"],
            "receipt": { "result": tx["ret"][0]["contractRet"] },
        })
    };
    items(&block["transactions"]).iter().map(info).collect()
}

fn recorded(case: &Path) -> Block {
    let (json, infos) = (read_json(case, "block.json"), read_json(case, "infos.json"));
    Block { infos: if infos.is_null() { bare_infos(&json) } else { infos }, json }
}

fn counts(rows: &[Value], column: &str) -> Value {
    let mut counts = BTreeMap::new();
    rows.iter().for_each(|row| *counts.entry(row[column].as_str().unwrap_or("none")).or_insert(0) += 1);
    json!(counts)
}

#[test]
#[ignore = "needs the corpus"]
fn every_case_gives_its_summarys_answers() {
    let all = cases("tron", "summary.json");
    let blocks: Vec<_> = all.iter().filter(|(name, _)| name.starts_with("tron-")).collect();
    let genesis = recorded(&blocks[0].1);
    for (name, folder) in blocks {
        let (place, summary, block) = (Place::new(), read_json(folder, "summary.json"), recorded(folder));
        let height = block.height();
        let url = JavaTron::holding(vec![genesis.clone(), block]).url();
        place.run(&format!("export {} --traces --out out --format jsonl", one_block(&url, height)));

        let (row, is_proved) = (&place.rows("blocks")[0], &summary["holds"]["tx_trie_root"]);
        assert_eq!(
            ["block_hash", "parent_hash", "transaction_count", "producer", "verified"].map(|column| &row[column]),
            [&summary["id"], &summary["parent"], &summary["transactions"], &summary["witness"], is_proved],
        );
        let transactions = place.rows("transactions");
        assert_eq!(counts(&transactions, "contract_type"), summary["by_type"], "{name}");
        assert_eq!(counts(&transactions, "result"), summary["by_result"], "{name}");

        let expected = |transfer: &Value| {
            let memo = transfer["memo_hex"].as_str().map(|hex| const_hex::decode(hex).unwrap());
            let memo = memo.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
            let fields = ["tx", "kind", "asset", "from", "to", "amount"];
            json!([fields.map(|field| &transfer[field]), memo, is_proved])
        };
        let found = |row: &Value| {
            assert!(text(&row["transfer_id"]).starts_with("tron:"));
            let columns = ["transaction_hash", "kind", "asset", "from_address", "to_address", "amount"];
            json!([columns.map(|column| &row[column]), row["memo"], row["verified"]])
        };
        assert_eq!(
            place.rows("transfers").iter().map(found).collect::<Vec<_>>(),
            items(&summary["transfers"]).iter().map(expected).collect::<Vec<_>>(),
            "{name}"
        );
    }
}
