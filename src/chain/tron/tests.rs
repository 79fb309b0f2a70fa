use serde_json::{Value, json};

use super::block::Block;
use super::body::Executed;
use super::header::Header;
use super::infos::Info;
use super::protobuf::{Message, Writer};
use super::transaction::Decoder;
use super::*;
use crate::chain::{Body, Checks, Select, corpus};
use crate::model::Transfer;
use crate::pool::Reply;

const BLOCKS: [&str; 9] = [
    "0",
    "69351239",
    "79072107",
    "nile-1044",
    "nile-23079498",
    "nile-69590121",
    "nile-69590122",
    "shasta-3412121",
    "shasta-55088560",
];

fn read(block: &Value, rules: &Rules) -> Result<Block, Fault> {
    Block::verified(&reply::parse(&Reply::ok(block.to_string()))?, rules)
}

fn unchecked() -> Rules {
    Rules { checks: Checks::none(), reads_internal: true, ..Rules::default() }
}

/// A block of this transaction alone, which passes only without the checks.
fn block_of(height: u64, tx: Value) -> Value {
    json!({ "blockID": "0".repeat(64), "block_header": { "raw_data": { "number": height } }, "transactions": [tx] })
}

/// A transaction with these contracts, each a type and the field 1 of its parameter. It pays 5 if it is of TRC-10.
fn transaction(contracts: &[(i64, &[u8])]) -> Value {
    let mut raw = Writer::default();
    for (r#type, first_field) in contracts {
        let (mut value, mut parameter, mut contract) = <(Writer, Writer, Writer)>::default();
        value.bytes(1, first_field);
        value.number(4, 5);
        parameter.bytes(2, &value.0);
        contract.number(1, *r#type);
        contract.bytes(2, &parameter.0);
        raw.item(11, &contract.0);
    }
    json!({ "txID": "0".repeat(64), "raw_data_hex": const_hex::encode(raw.0) })
}

#[test]
fn networks_are_named_by_their_whole_block_0() {
    let names = network::NETWORKS.map(|network| Tron.chain_name(network.id));
    assert_eq!(names, ["tron", "tron-nile", "tron-shasta"]);
    assert_eq!(Tron.chain_name(&format!("{:0>64}", "2b6653dc")), "tron-2b6653dc");
}

#[test]
fn an_early_tokens_name_passes_for_no_id() {
    let rules = Rules { checks: Checks::none(), ..Rules::new(network::NETWORKS[0].id, &Options::default()) };
    for (height, name, asset) in [
        (5_537_805, &b"1002000"[..], "name:1002000"),
        (5_537_806, b"1002000", "1002000"),
        (5_537_806, b"01002000", "name:01002000"),
        (5_537_806, b"+1002000", "name:+1002000"),
        (5_537_806, b"\0\xff", "name:\\x00\\xff"),
    ] {
        let block = read(&block_of(height, transaction(&[(2, name)])), &rules).unwrap();
        assert_eq!(block.transactions[0].contract.tokens.as_ref().unwrap().0.to_string(), asset);
    }
}

#[test]
fn an_asset_is_a_contract_or_an_id() {
    let asset = |text| Tron.asset(text, "");
    assert_eq!(asset("41a614f803b6fd780986a42c78ec9c7f77e6ded13c").unwrap(), "TR7NHqjeKQxGTCi8q8ZY4pL8otSzgjLj6t");
    assert_eq!(asset("1002000").unwrap(), "1002000");
    assert!(["6", "1000000", "1.002.000", "USDT", ""].map(asset).iter().all(Result::is_err));
}

#[test]
fn input_past_a_limit_is_refused_and_names_the_block() {
    let mut huge = transaction(&[(1, b"")]);
    huge["raw_data_hex"] = json!("00".repeat((32 << 20) + 1));
    for (tx, cause) in [
        (huge, "pass 32 MB"),
        (transaction(&[]), "0 contracts"),
        (transaction(&[(1, b""), (1, b"")]), "2 contracts"),
        (json!({ "txID": "0".repeat(64), "raw_data_hex": "5b".repeat(101) }), "nest more than 100"),
    ] {
        let message = read(&block_of(7, tx), &unchecked()).err().unwrap().message;
        assert!(message.contains(cause) && message.contains("block 7"), "{message}");
    }
}

#[test]
fn nothing_that_a_sender_can_put_in_a_ret_fails_its_block() {
    let odd = r#"[{"ret":"UNKNOWN_ENUM_VALUE_code_7","assetIssueID":"\ud800~","fee":-1,"orderDetails":[{}]}]"#;
    for rets in [odd.to_owned(), json!(vec![json!({}); 100_000]).to_string()] {
        let text =
            block_of(7, transaction(&[(1, b"")])).to_string().replace(r#""txID""#, &format!(r#""ret":{rets},"txID""#));
        let no_utf8: Vec<_> = text.bytes().map(|byte| if byte == b'~' { 0xe9 } else { byte }).collect();
        let block = Block::verified(&reply::parse(&Reply::ok(no_utf8)).unwrap(), &unchecked()).unwrap();
        assert!(block.transactions[0].has_succeeded());
    }
}

#[test]
fn a_ret_is_hashed_with_the_fields_that_it_prints() {
    let ret = json!({ "fee": -1, "ret": "FAILED", "contractRet": "REVERT", "assetIssueID": "7", "orderId": "ab" });
    let tx = json!({ "txID": "0".repeat(64), "raw_data_hex": "5a00", "signature": ["", "01"], "ret": [ret, {}] });
    let (rules, reply) = (unchecked(), Reply::ok(tx.to_string()));
    let (_, leaf) = Decoder::new(&rules, 1).decode(&reply::parse(&reply).unwrap()).unwrap();
    let whole = "0a025a00 1200 120101 2a16 08ffffffffffffffffff01 1001 1802 720137 ca0101ab 2a00".replace(' ', "");
    assert_eq!(leaf[..], <sha2::Sha256 as sha2::Digest>::digest(const_hex::decode(whole).unwrap())[..]);
}

#[test]
fn damaged_replies_never_panic() {
    let value = json!([{ "callValue": 1, "tokenId": "1000001" }]);
    let internal =
        json!({ "caller_address": "41", "transferTo_address": "", "callValueInfo": value, "note": "63616c6c" });
    let log = json!({ "address": "01", "topics": ["0".repeat(64)], "data": "00" });
    let infos = json!([{ "id": "0".repeat(64), "log": [log], "internal_transactions": [internal] }]);
    let mut call = transaction(&[(31, &[0x41; 21])]);
    call["ret"] = json!([{ "contractRet": "SUCCESS" }]);
    let whole = format!("{}\0{infos}", block_of(7, call)).into_bytes();
    for (position, byte) in (0..whole.len()).flat_map(|position| b"0f\"[-".map(|byte| (position, byte))) {
        let mut damaged = whole.clone();
        damaged[position] = byte;
        assert!(std::panic::catch_unwind(|| read_anything(&damaged)).is_ok());
    }
}

fn recorded(case: &str) -> Value {
    serde_json::from_str(&corpus::unzipped(&format!("tron/tron-{case}/block.json")).unwrap()).unwrap()
}

/// Every way to change one byte of a field: each of a number's, or each of a text in hex.
fn changes(field: &Value) -> Vec<Value> {
    match field {
        Value::Number(number) => (0..8).map(|byte| json!(number.as_i64().unwrap() ^ (1 << (8 * byte)))).collect(),
        Value::String(hex) => {
            let bytes = const_hex::decode(hex).unwrap();
            let changed = |position: usize| {
                let mut bytes = bytes.clone();
                bytes[position] ^= 1 << (position % 8);
                json!(const_hex::encode(bytes))
            };
            (0..bytes.len()).map(changed).collect()
        }
        other => panic!("{other} is no hashed field"),
    }
}

/// The value with each of those changes of the field at this place.
fn with_changes(whole: &Value, pointer: &str) -> impl Iterator<Item = Value> {
    changes(whole.pointer(pointer).unwrap()).into_iter().map(move |change| {
        let mut changed = whole.clone();
        *changed.pointer_mut(pointer).unwrap() = change;
        changed
    })
}

#[test]
#[ignore = "needs the corpus"]
fn every_one_byte_change_of_a_header_is_refused() {
    for case in BLOCKS {
        let mut block = recorded(case);
        block.as_object_mut().unwrap().remove("transactions");
        let passes = |block: &Value| {
            let reply = Reply::ok(block.to_string());
            reply::parse::<wire::Block>(&reply).and_then(|block| Header::verified(&block, &Checks::default())).is_ok()
        };
        assert!(passes(&block), "{case}");
        let fields = block["block_header"]["raw_data"].as_object().unwrap().keys();
        for pointer in fields.map(|field| format!("/block_header/raw_data/{field}")).chain(["/blockID".to_owned()]) {
            assert!(!with_changes(&block, &pointer).any(|changed| passes(&changed)), "{case} {pointer}");
        }
    }
}

/// A signature and a `ret` are under the root alone, so changing one leaves the block a stray root, and no proof.
#[test]
#[ignore = "needs the corpus"]
fn every_one_byte_change_of_a_transaction_is_refused_or_changes_its_leaf() {
    let rules = Rules::default();
    let leaf = |tx: &Value| {
        let reply = Reply::ok(tx.to_string());
        Decoder::new(&rules, 1).decode(&reply::parse(&reply).unwrap()).ok().map(|(_, leaf)| leaf)
    };
    for case in BLOCKS {
        let mut block = recorded(case);
        assert_eq!(read(&block, &rules).unwrap().stray_root.is_some(), case == "79072107");
        for tx in block["transactions"].as_array_mut().into_iter().flatten() {
            tx.as_object_mut().unwrap().remove("raw_data");
            let true_leaf = leaf(tx).unwrap();
            for pointer in ["/txID", "/raw_data_hex"] {
                assert!(with_changes(tx, pointer).all(|changed| leaf(&changed).is_none()), "{case} {tx}");
            }
            for number in 0..tx["signature"].as_array().map_or(0, Vec::len) {
                let pointer = format!("/signature/{number}");
                assert!(with_changes(tx, &pointer).all(|changed| leaf(&changed) != Some(true_leaf)), "{case} {tx}");
            }
            let mut changed = tx.clone();
            changed["ret"] = json!([{ "contractRet": "OUT_OF_MEMORY" }]);
            assert_ne!(leaf(&changed), Some(true_leaf));
        }
        if let Some(signature) = block.pointer_mut("/transactions/0/signature/0") {
            *signature = changes(signature).remove(0);
            assert!(read(&block, &rules).unwrap().stray_root.is_some());
        }
    }
}

#[test]
#[ignore = "needs the corpus"]
fn a_hundred_recorded_headers_give_their_ids() {
    let text = corpus::unzipped("tron/replies/mainnet/headers_78000000_78000099.json").unwrap();
    let recorded: Value = serde_json::from_str(&text).unwrap();
    for number in 0..100 {
        let digits = |list: &str| &recorded[list][number].as_str().unwrap()[2..];
        let encoded = const_hex::decode(digits("blockHeaderRawBytes")).unwrap();
        let Message { numbers, bytes } = Message::parse(&encoded).unwrap();
        let [root, parent, producer] = [2, 3, 9].map(|field| const_hex::encode(bytes[field]));
        let raw = json!({
            "timestamp": numbers[1], "txTrieRoot": root, "parentHash": parent, "number": numbers[7],
            "witness_address": producer, "version": numbers[10],
        });
        let reply =
            Reply::ok(json!({ "blockID": digits("blockIds"), "block_header": { "raw_data": raw } }).to_string());
        let header = Header::verified(&reply::parse::<wire::Block>(&reply).unwrap(), &Checks::default()).unwrap();
        assert_eq!(header.height, 78_000_000 + number as u64);
    }
}

/// The transfers of a recorded transaction, or of a recorded info as that of a successful call.
fn transfers_of(file: &str) -> (Vec<Transfer>, Option<u64>) {
    let (rules, text) = (unchecked(), std::fs::read_to_string(corpus::path(&format!("tron/replies/{file}"))).unwrap());
    let recorded: Value = serde_json::from_str(&text).unwrap();
    let (tx, info) = if file.contains("info_") {
        let mut call = transaction(&[(31, b"")]);
        (call["txID"], call["ret"]) = (recorded["id"].clone(), json!([{ "contractRet": "SUCCESS" }]));
        (call, Info::decode(&reply::parse(&Reply::ok(text)).unwrap(), true, true, &rules).unwrap())
    } else {
        assert!(Decoder::new(&Rules::default(), 1).decode(&reply::parse(&Reply::ok(text)).unwrap()).is_ok());
        (recorded, Info::default())
    };
    let (block, fee) = (Arc::new(read(&block_of(1, tx), &rules).unwrap()), info.fee);
    let executed = Executed { rules: Arc::new(rules), block, infos: vec![info] };
    (executed.movements(Select::Everything).unwrap().transfers, fee)
}

#[test]
#[ignore = "needs the corpus"]
fn single_replies_give_their_summarys_answers() {
    let summary = std::fs::read_to_string(corpus::path("tron/replies/summary.json")).unwrap();
    let summary: serde_json::Map<_, _> = serde_json::from_str(&summary).unwrap();
    let described = |transfer: &Transfer| {
        let [from, to] = [&transfer.from, &transfer.to].map(|end| &end.as_ref().unwrap().text);
        let mut described = json!({
            "tx": transfer.tx_hash, "kind": transfer.kind.name(), "asset": transfer.asset, "from": from, "to": to,
            "amount": transfer.amount.to_string(),
        });
        if let Some((list, position)) = transfer.place.split_once(':') {
            described[if list == "log" { "log_index" } else { "internal_index" }] = position.parse().unwrap();
        }
        if let Some(memo) = transfer.memo.bytes().filter(|memo| !memo.is_empty()) {
            described["memo_hex"] = json!(const_hex::encode(memo));
        }
        described
    };
    let replies: Vec<_> = summary.iter().filter(|(file, _)| !file.contains("headers_")).collect();
    assert_eq!(replies.len(), 14);
    for (file, answers) in replies {
        let (transfers, fee) = transfers_of(file);
        assert_eq!(transfers.iter().map(described).collect::<Value>(), answers["transfers"], "{file}");
        assert_eq!(json!(fee.map(|fee| fee.to_string())), answers["fee"], "{file}");
    }
}
