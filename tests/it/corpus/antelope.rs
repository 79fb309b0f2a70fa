use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{cases, items, one_block, read_json, refusal};
use crate::support::{Place, serve, text};

const EOS: &str = "aca376f206b8fc25a6ed44dbdc66547c36c6c33e3a119ffbeaef943642f0e906";
const WAX: &str = "1064487b3cd1a897ce03ae5b6a865651747e2e152090f99c1d19d44e01aea5a4";

fn replay(name: &str, block: Value, trace: Value) -> String {
    let (height, id) = (block["block_num"].as_u64().unwrap(), if name.starts_with("wax") { WAX } else { EOS });
    let info = json!({
        "chain_id": id, "head_block_num": height, "head_block_id": block["id"], "last_irreversible_block_num": height,
    });
    let url = serve(move |path, _, _| match path {
        "/v1/chain/get_info" => (200, info.to_string()),
        "/v1/chain/get_block" => (200, block.to_string()),
        "/v1/trace_api/get_block" if !trace.is_null() => (200, trace.to_string()),
        _ => (
            404,
            json!({ "message": "Not Found", "error": { "details": [{ "message": "Unknown Endpoint" }] } }).to_string(),
        ),
    });
    one_block(&url, height)
}

fn case(name: &str) -> [Value; 2] {
    let (_, case) = cases("antelope", "block.json.gz").into_iter().find(|(known, _)| known == name).unwrap();
    ["block.json", "trace.json"].map(|file| read_json(&case, file))
}

#[test]
#[ignore = "needs the corpus"]
fn every_whole_case_verifies_and_agrees_with_its_summary() {
    let mut lists_compared = BTreeSet::new();
    for (name, folder) in cases("antelope", "summary.json") {
        let (place, summary, [block, trace]) = (Place::new(), read_json(&folder, "summary.json"), case(&name));
        let (list, flag) =
            if trace.is_null() { ("top_level_transfers", "--no-traces") } else { ("traced_transfers", "") };
        place.run(&format!("export {} {flag} --out out --format jsonl", replay(&name, block, trace)));
        assert_eq!(
            (&place.rows("blocks")[0]["block_hash"], &json!(place.rows("transactions").len())),
            (&summary["id"], &summary["receipts"])
        );
        let expected = |transfer: &Value| {
            let (amount, symbol) = text(&transfer["quantity"]).split_once(' ').unwrap();
            let (asset, amount) =
                (format!("{}:{symbol}", text(&transfer["contract"])), amount.replace('.', "").parse::<u64>().unwrap());
            json!([transfer["trx_id"], asset, transfer["from"], transfer["to"], amount.to_string(), transfer["memo"]])
        };
        let found = |row: &Value| {
            json!(
                ["transaction_hash", "asset", "from_address", "to_address", "amount", "memo"].map(|field| &row[field])
            )
        };
        assert_eq!(
            place.rows("transfers").iter().map(found).collect::<Vec<_>>(),
            items(&summary[list]).iter().map(expected).collect::<Vec<_>>(),
            "{name}"
        );
        lists_compared.extend(items(&summary[list]).first().map(|_| list));
    }
    assert_eq!(lists_compared, ["top_level_transfers", "traced_transfers"].into());
}

#[test]
#[ignore = "needs the corpus"]
fn an_inline_deposit_is_labelled_by_its_memo_and_needs_traces() {
    let (place, [block, trace]) = (Place::new(), case("local-21"));
    place.write("watch.csv", "account,memo,label\nsomeexchange,123456,alice\nsomeexchange,1,bob\n");
    let without_traces = replay("local-21", block.clone(), Value::Null);
    place.fails(&format!("scan {without_traces}"), 2, "--no-traces");
    place.run(&format!("scan {} --watch watch.csv", replay("local-21", block, trace)));
    let found: Vec<_> =
        place.events().iter().map(|e| json!([e["type"], e["asset"], e["amount"], e["label"], e["verified"]])).collect();
    assert_eq!(found, [json!(["deposit.confirmed", "eosio.token:EOS", "100000", "alice", false])]);
    place.fails(&format!("scan {without_traces} --no-traces"), 2, "transfer ids differ");
}

#[test]
#[ignore = "needs the corpus"]
fn the_incomplete_case_and_tampered_copies_are_refused() {
    let ([mut expired, _], [mut changed, _]) = (case("eos-30000000"), case("local-21"));
    expired["transactions"][0]["status"] = json!("expired");
    changed["transactions"][0]["trx"]["packed_trx"] =
        json!(text(&changed["transactions"][0]["trx"]["packed_trx"]).replace("a08601", "a08602"));
    let [incomplete, _] = case("eos-273283700-incomplete");
    for block in [incomplete, expired, changed] {
        assert!(refusal(&format!("{} --no-traces", replay("eos", block, Value::Null))).contains("transaction_mroot"));
    }
}
