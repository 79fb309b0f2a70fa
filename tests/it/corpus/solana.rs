use std::collections::BTreeMap;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use bitcoin::base58;
use serde_json::{Value, json};

use super::{cases, items, one_block, read_json, refusal};
use crate::support::validator::{MAINNET, Validator, counted};
use crate::support::{Place, text, variable};

/// By signature, address and asset.
type Changes = BTreeMap<[String; 3], i128>;

/// The signed bytes of a transaction that was recorded in the encoding `json`.
fn signed_bytes(tx: &Value) -> Vec<u8> {
    let decoded = |value: &Value| base58::decode(text(value)).unwrap();
    let byte = |value: &Value| value.as_u64().unwrap() as u8;
    let list = |list: &Value, item: &dyn Fn(&Value) -> Vec<u8>| {
        counted(items(list).len(), &items(list).iter().flat_map(item).collect::<Vec<_>>())
    };
    let positions = |positions: &Value| list(positions, &|position| vec![byte(position)]);
    let instruction = |call: &Value| {
        let data = decoded(&call["data"]);
        [vec![byte(&call["programIdIndex"])], positions(&call["accounts"]), counted(data.len(), &data)].concat()
    };
    let lookup = |table: &Value| {
        [decoded(&table["accountKey"]), positions(&table["writableIndexes"]), positions(&table["readonlyIndexes"])]
            .concat()
    };
    let message = &tx["message"];
    let header = ["numRequiredSignatures", "numReadonlySignedAccounts", "numReadonlyUnsignedAccounts"];
    let (version, lookups) = match &message["addressTableLookups"] {
        Value::Null => (Vec::new(), Vec::new()),
        tables => (vec![0x80], list(tables, &lookup)),
    };
    let parts = [
        list(&tx["signatures"], &decoded),
        version,
        header.map(|field| byte(&message["header"][field])).into(),
        list(&message["accountKeys"], &decoded),
        decoded(&message["recentBlockhash"]),
        list(&message["instructions"], &instruction),
        lookups,
    ];
    parts.concat()
}

/// The encoding `jsonParsed` loses the signed bytes, so only the keys and the signatures are kept, in the encoding `json`.
fn unparsed(mut listed: Value) -> Value {
    let (tx, meta) = (listed["transaction"].take(), &mut listed["meta"]);
    (meta["innerInstructions"], meta["loadedAddresses"]) = (json!([]), Value::Null);
    let keys: Vec<_> = items(&tx["message"]["accountKeys"]).iter().map(|key| &key["pubkey"]).collect();
    let signers = items(&tx["signatures"]).len();
    let header =
        json!({ "numRequiredSignatures": signers, "numReadonlySignedAccounts": 0, "numReadonlyUnsignedAccounts": 0 });
    let message = json!({ "header": header, "accountKeys": keys, "recentBlockhash": tx["message"]["recentBlockhash"] });
    json!({ "meta": meta, "transaction": { "signatures": tx["signatures"], "message": message } })
}

fn without_envelope(reply: Value) -> Value {
    reply.get("result").cloned().unwrap_or(reply)
}

/// It serves the block as a node would that is asked for `base64`.
fn url_of(slot: u64, mut block: Value) -> String {
    for listed in block["transactions"].as_array_mut().unwrap() {
        match &listed["transaction"] {
            tx @ Value::Object(_) => {
                listed["transaction"] = json!([BASE64_STANDARD.encode(signed_bytes(tx)), "base64"])
            }
            encoded => assert_eq!(encoded[1], "base64"),
        }
    }
    let mut node = Validator::holding(slot, block);
    node.genesis = MAINNET.to_owned();
    node.url()
}

fn expected(changes: &[Value], rewards: &[Value]) -> Changes {
    let mut all = Changes::new();
    let mut add = |names: [&str; 3], amount: &Value| {
        *all.entry(names.map(str::to_owned)).or_default() += text(amount).parse::<i128>().unwrap()
    };
    for change in changes {
        let signature = text(&change["signature"]);
        for (address, amount) in change["lamports"].as_object().unwrap() {
            add([signature, address, "native"], amount);
        }
        for token in items(&change["tokens"]) {
            add([signature, text(&token["owner"]), text(&token["mint"])], &token["change"]);
        }
    }
    for reward in rewards.iter().filter(|reward| !text(&reward["lamports"]).starts_with('-')) {
        add(["", text(&reward["address"]), "native"], &reward["lamports"]);
    }
    all
}

/// Scans the block for every address that it changes, which checks their signatures too. Returns the log.
fn check_events(place: &Place, arguments: &str, expected: &Changes) -> String {
    place.write("watch.csv", expected.keys().map(|[_, address, _]| format!("{address}\n")).collect::<String>());
    let log = place.log_of(&format!("scan {arguments} --watch watch.csv"));
    let mut found = Changes::new();
    for event in place.events().iter().filter(|event| event["type"] != "withdrawal.failed") {
        let sign = if event["type"] == "deposit.confirmed" { 1 } else { -1 };
        let names = ["tx_hash", "address", "asset"].map(|field| text(&event[field]).to_owned());
        *found.entry(names).or_default() += sign * text(&event["amount"]).parse::<i128>().unwrap();
    }
    assert_eq!(&found, expected);
    log
}

fn check_rows(place: &Place, summary: &Value, expected: &Changes) {
    let columns = ["block_hash", "parent_hash", "parent_slot", "block_height", "transaction_count"];
    let fields = ["blockhash", "previous_blockhash", "parent_slot", "block_height", "transactions"];
    let block = &place.rows("blocks")[0];
    assert_eq!(columns.map(|column| &block[column]), fields.map(|field| &summary[field]));

    let time = jiff::Timestamp::from_second(summary["block_time"].as_i64().unwrap()).unwrap();
    assert_eq!(block["timestamp"], time.to_string());

    let (mut versions, mut failed, mut fees) = (BTreeMap::new(), 0, 0);
    for row in place.rows("transactions") {
        *versions.entry(text(&row["message_version"]).to_owned()).or_insert(0) += 1;
        failed += u64::from(row["success"] == false);
        fees += text(&row["fee"]).parse::<u64>().unwrap();
    }
    assert_eq!(
        json!([versions, failed, fees.to_string()]),
        json!([summary["by_version"], summary["failed"], summary["fees"]])
    );

    let mut found = Changes::new();
    for row in place.rows("transfers") {
        let (address, sign) = if row["to_address"].is_null() { ("from_address", -1) } else { ("to_address", 1) };
        let names = ["transaction_hash", address, "asset"].map(|column| text(&row[column]).to_owned());
        *found.entry(names).or_default() += sign * text(&row["amount"]).parse::<i128>().unwrap();
    }
    assert_eq!(&found, expected);
}

#[test]
#[ignore = "needs the corpus"]
fn every_block_gives_its_summarys_answers() {
    for (name, folder) in cases("solana", "summary.json").into_iter().filter(|(name, _)| name != "replies") {
        let summary = read_json(&folder, "summary.json");
        let (slot, expected) =
            (summary["slot"].as_u64().unwrap(), expected(items(&summary["changes"]), items(&summary["rewards"])));
        let recordings = ["block.json", "block.json-encoding.json"].map(|file| read_json(&folder, file));
        for reply in recordings.into_iter().filter(|reply| !reply.is_null()) {
            let (place, arguments) = (Place::new(), one_block(&url_of(slot, without_envelope(reply)), slot));
            let log = check_events(&place, &arguments, &expected);
            assert_eq!(log.contains("leaving transactions out"), name.ends_with("incomplete"), "{name}");
            place.run(&format!("export {arguments} --out out --format jsonl"));
            check_rows(&place, &summary, &expected);
        }
    }
}

#[test]
#[ignore = "needs the corpus"]
fn every_single_transaction_gives_its_summarys_answers() {
    let folder = Path::new(&variable("CHAINTAP_CORPUS")).join("solana/replies");
    let summaries = read_json(&folder, "summary.json");
    assert!(summaries.as_object().unwrap().len() > 5);
    for (name, summary) in summaries.as_object().unwrap() {
        let mut block = Validator::with(&[]).block(1);
        let listed = without_envelope(read_json(&folder, &format!("{name}.json")));
        let (listed, flags) =
            if summary["encoding"] == "json" { (listed, "") } else { (unparsed(listed), "--skip-check signatures") };
        block["transactions"] = json!([listed]);
        let arguments = format!("{} {flags}", one_block(&url_of(1, block), 1));
        check_events(&Place::new(), &arguments, &expected(std::slice::from_ref(summary), &[]));
    }
}

#[test]
#[ignore = "needs the corpus"]
fn the_block_without_meta_fails() {
    let folder = Path::new(&variable("CHAINTAP_CORPUS")).join("solana/solana-1021085-no-meta");
    let url = url_of(1_021_085, read_json(&folder, "block.json"));
    assert!(refusal(&one_block(&url, 1_021_085)).contains("has no meta"));
}
