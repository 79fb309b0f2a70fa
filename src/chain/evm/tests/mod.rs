mod books;

use serde_json::{Value, json};

use super::block::Block;
use super::body::Executed;
use super::receipts::Receipts;
use super::traces::Traces;
use super::*;
use crate::chain::list::List;
use crate::chain::{Body, Checks, Select, corpus, jsonrpc};
use crate::demo::{Faults, Node, Provider, Shape};
use crate::model::Transfer;
use crate::pool::Reply;
use crate::watch::{AddressFilter, Asset};

fn reply(result: &Value) -> Reply {
    Reply::ok(json!({ "result": result }).to_string())
}

/// A block of the demo chain, its receipts and its traces.
async fn recorded() -> [Value; 3] {
    let node = Node::new(Shape { blocks: 1, txs: 40, finality: 0, watched_share: 0.5, seed: 1 });
    let provider = Provider::new(node, Faults::default(), 1);
    let ask = async |method| {
        let body = json!({ "method": method, "params": ["0x1", true] }).to_string();
        serde_json::from_slice::<Value>(&provider.respond(body.as_bytes()).await.unwrap().body).unwrap()["result"]
            .take()
    };
    [ask("eth_getBlockByNumber").await, ask("eth_getBlockReceipts").await, ask("debug_traceBlockByHash").await]
}

fn rules(id: &str, checks: Checks) -> Rules {
    Rules::new(id.parse().unwrap(), &Options { checks, ..Options::default() }).unwrap()
}

fn transfers(parts: &[Value; 3], id: &str, checks: Checks) -> Result<Vec<Transfer>, Fault> {
    selected(parts, rules(id, checks), Select::Everything)
}

fn selected([block, receipts, traces]: &[Value; 3], rules: Rules, select: Select) -> Result<Vec<Transfer>, Fault> {
    let rules = Arc::new(rules);
    let block = Block::verified(&jsonrpc::filled(&reply(block))?, &rules)?;
    let receipts = Receipts::verified(&jsonrpc::filled::<List<_>>(&reply(receipts))?, &block, &rules)?;
    let traces = Traces::from_calls(&jsonrpc::deep_result::<List<_>>(&reply(traces))?, &block, &receipts)?;
    Ok(Executed::new(rules, Arc::new(block), Arc::new(receipts), traces).movements(select)?.transfers)
}

fn position(list: &Value, holds: impl Fn(&Value) -> bool) -> usize {
    list.as_array().unwrap().iter().position(holds).unwrap()
}

#[tokio::test]
async fn every_change_to_a_block_fails_the_check_that_covers_it() {
    let whole = recorded().await;
    let proved = transfers(&whole, "1337", Checks::default()).unwrap();
    assert!(proved.len() > 40 && proved.iter().any(|transfer| transfer.verified));
    let other = json!("0x00000000000000000000000000000000000000aa");
    let logging = position(&whole[1], |receipt| receipt["logs"][0]["data"].as_str().is_some_and(|data| data.len() > 2));
    let is_paying =
        |index: &usize| whole[0]["transactions"][index]["value"] != "0x0" && whole[1][index]["status"] == "0x1";
    let paying = (0..40).find(is_paying).unwrap();
    for (part, pointer, value, check) in [
        (0, "/timestamp".to_owned(), json!("0x1"), "header"),
        (0, format!("/transactions/{paying}/value"), json!("0x1"), "transactions"),
        (0, format!("/transactions/{paying}/to"), other.clone(), "transactions"),
        (0, format!("/transactions/{paying}/from"), other.clone(), "senders"),
        (0, "/transactions".to_owned(), json!(whole[0]["transactions"].as_array().unwrap()[1..]), "transactions"),
        (0, "/withdrawals/0/address".to_owned(), other.clone(), "withdrawals"),
        (1, format!("/{paying}/status"), json!("0x0"), "receipts"),
        (1, format!("/{logging}/logs/0/data"), json!(format!("0x{:064x}", 1)), "receipts"),
        (1, format!("/{logging}/logs"), json!([]), "receipts"),
    ] {
        let mut changed = whole.clone();
        *changed[part].pointer_mut(&pointer).unwrap() = value;
        let fault = transfers(&changed, "1337", Checks::default()).unwrap_err();
        let advice = ["another node", &Setting::SkipCheck(check).to_string(), "could invent or hide a deposit"];
        let places = advice.map(|part| fault.message.find(part));
        assert!(places[0].is_some() && places.is_sorted(), "{pointer}: {fault}");
    }
    let unproved = transfers(&whole, "1337", Checks::none()).unwrap();
    assert_eq!(unproved.len(), proved.len());
    assert!(unproved.iter().all(|transfer| !transfer.verified));
}

#[tokio::test]
async fn only_frames_that_moved_value_are_internal_transfers() {
    let mut parts = recorded().await;
    let index = position(&parts[2], |trace| trace["result"]["calls"][0].is_object());
    let frame = |kind: &str, value: u8, error: Option<&str>, calls: Value| {
        let (from, to) = (format!("0x{:040x}", 1), format!("0x{:040x}", 2));
        json!({ "type": kind, "from": from, "to": to, "value": format!("{value:#x}"), "error": error, "calls": calls })
    };
    parts[2][index]["result"]["calls"] = json!([
        frame("CALL", 1, Some("reverted"), json!([frame("CALL", 2, None, json!([]))])),
        frame("DELEGATECALL", 3, None, json!([frame("CALL", 4, None, json!([]))])),
        frame("CALLCODE", 5, None, json!([])),
        frame("CREATE2", 6, None, json!([frame("SELFDESTRUCT", 7, None, json!([]))])),
    ]);
    let mut found = transfers(&parts, "1337", Checks::default()).unwrap();
    found.retain(|transfer| transfer.tx_hash.as_deref() == parts[2][index]["txHash"].as_str());
    let found: Vec<_> = found.iter().map(|t| format!("{} {} {}", t.place, t.amount, t.verified)).collect();
    assert_eq!(found, ["call:0 4 false", "call:1 6 false", "call:2 7 false"]);
}

#[tokio::test]
async fn logs_that_mirror_native_value_do_not_count_twice() {
    for (id, contract, natives) in [
        ("137", "1010", 1),
        ("324", "800a", 1),
        ("1337", "fffffffffffffffffffffffffffffffffffffffe", 1),
        ("1337", "aa", 2),
    ] {
        let mut parts = recorded().await;
        let is_paying =
            |index: &usize| parts[0]["transactions"][index]["value"] != "0x0" && parts[1][index]["status"] == "0x1";
        let index = (0..40).find(is_paying).unwrap();
        let tx = parts[0]["transactions"][index].clone();
        let word = |field: &str| format!("0x{:0>64}", &tx[field].as_str().unwrap()[2..]);
        let topics =
            [alloy_primitives::keccak256("Transfer(address,address,uint256)").to_string(), word("from"), word("to")];
        parts[1][index]["logs"] =
            json!([{ "address": format!("0x{contract:0>40}"), "topics": topics, "data": word("value") }]);
        let found = transfers(&parts, id, Checks::none()).unwrap();
        assert_eq!(found.iter().filter(|t| t.tx_hash.as_deref() == tx["hash"].as_str()).count(), natives, "{contract}");
    }
}

const TRANSFER: &str = "Transfer(address,address,uint256)";
const WETH: &str = "0xc02aaa39b223fe8d0a0e5c4f27ead9083c756cc2";
/// The number of the one address that [`found_with`] watches.
const OURS: u64 = 0xaa;

fn weth_log(signature: &str, indexed: &[u64], data: &[u64]) -> Value {
    let mut topics = vec![alloy_primitives::keccak256(signature).to_string()];
    topics.extend(indexed.iter().map(|word| format!("0x{word:064x}")));
    let data: String = data.iter().map(|word| format!("{word:064x}")).collect();
    json!({ "address": WETH, "topics": topics, "data": format!("0x{data}") })
}

/// What concerns [`OURS`] in a transaction with these logs, in which the contract pays it 7.
async fn found_with(logs: Value, rules: Rules) -> Result<Vec<String>, Fault> {
    let (mut parts, ours, filter) = (recorded().await, format!("0x{OURS:040x}"), AddressFilter::default());
    let index = position(&parts[2], |trace| trace["result"]["calls"][0].is_object());
    parts[1][index]["logs"] = logs;
    parts[2][index]["result"]["calls"] = json!([{ "type": "CALL", "from": WETH, "to": ours, "value": "0x7" }]);
    filter.extend(crate::watch::WatchVersion(1), |add| const_hex::decode(&ours).map(|key| add(&key))).unwrap();
    let line = |found: Transfer| {
        let way = if found.to.is_some_and(|to| to.text == ours) { "in" } else { "out" };
        format!("{} {way} {}{}", found.place, found.amount, if found.is_conversion { " converted" } else { "" })
    };
    Ok(selected(&parts, rules, Select::Watched(&filter.snapshot()))?.into_iter().map(line).collect())
}

#[tokio::test]
async fn a_wrap_or_an_unwrap_moves_the_token_once() {
    let wrap = weth_log("Deposit(address,uint256)", &[OURS], &[5]);
    let unwrap = weth_log("Withdrawal(address,uint256)", &[OURS], &[7]);
    let (mint, burn) = (weth_log(TRANSFER, &[0, OURS], &[5]), weth_log(TRANSFER, &[OURS, 0], &[7]));
    for (id, logs, expected) in [
        ("1", json!([wrap, unwrap]), &["log:0 in 5 converted", "log:1 out 7", "call:0 in 7 converted"][..]),
        ("1", json!([wrap, mint, burn, unwrap]), &["log:1 in 5 converted", "log:2 out 7", "call:0 in 7 converted"]),
        ("1", json!([wrap, mint, wrap]), &["log:1 in 5 converted", "log:2 in 5 converted", "call:0 in 7"]),
        ("1", json!([mint, burn]), &["log:0 in 5", "log:1 out 7", "call:0 in 7 converted"]),
        ("56", json!([wrap, unwrap]), &["call:0 in 7"]),
    ] {
        assert_eq!(found_with(logs, rules(id, Checks::none())).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn a_listed_tokens_odd_transfer_is_decoded_or_fails_its_block() {
    let listing = |decimals| Rules {
        listed: [(WETH.parse().unwrap(), Asset { decimals, ..Asset::default() })].into(),
        ..rules("1337", Checks::none())
    };
    let unindexed = |to| json!([weth_log(TRANSFER, &[], &[1, to, 5])]);
    assert_eq!(found_with(unindexed(OURS), listing(Some(6))).await.unwrap(), ["log:0 in 5", "call:0 in 7"]);
    assert_eq!(found_with(unindexed(2), listing(None)).await.unwrap(), ["call:0 in 7"]);
    assert_eq!(found_with(unindexed(OURS), rules("1337", Checks::none())).await.unwrap(), ["call:0 in 7"]);
    for (logs, decimals, advice) in [
        (unindexed(OURS), None, "give its decimals"),
        (unindexed(OURS), Some(0), "give its decimals"),
        (json!([weth_log(TRANSFER, &[1], &[OURS, 5])]), Some(6), "by hand"),
        (json!([weth_log(TRANSFER, &[1, OURS], &[5, 0])]), Some(6), "by hand"),
    ] {
        let fault = found_with(logs, listing(decimals)).await.unwrap_err();
        assert!(fault.message.contains(WETH) && fault.message.contains(advice), "{fault}");
    }
}

#[test]
fn traces_may_nest_as_deep_as_the_evm_and_no_deeper() {
    let parse = |depth: usize| {
        let frame = format!(r#"{{"from":"0x{0:040x}","to":"0x{0:040x}","calls":["#, 1);
        let text = format!(r#"{{"result":[{{"result":{}{{}}{}}}]}}"#, frame.repeat(depth), "]}".repeat(depth));
        let parse = move || jsonrpc::deep_result::<List<traces::CallTrace>>(&Reply::ok(text)).map(drop);
        std::thread::Builder::new().stack_size(crate::runtime::STACK_BYTES).spawn(parse).unwrap().join().unwrap()
    };
    assert!(parse(1025).is_ok());
    assert!(parse(100_000).unwrap_err().message.contains("nest more than"));
    let flood = Reply::ok(format!(r#"{{"result":[{}{{}}]}}"#, "{},".repeat(100_000)));
    assert!(jsonrpc::filled::<List<wire::Receipt>>(&flood).err().unwrap().message.contains("too many"));
}

#[tokio::test]
async fn damaged_replies_never_panic() {
    let whole = recorded().await.map(|part| reply(&part).body).join(&0);
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..30 {
        let mut damaged = whole.clone();
        damaged[rng.usize(..whole.len())] = rng.choice(*b"0f\"[x").unwrap();
        assert!(
            std::panic::catch_unwind(|| crate::chain::FAMILIES
                .iter()
                .for_each(|family| family.read_anything(&damaged)))
            .is_ok()
        );
    }
}

#[test]
#[ignore = "needs the corpus"]
fn recorded_blocks_without_receipts_give_their_hash_and_roots() {
    let ethereum = [12965000, 15537394, 19426587, 22431083, 22431084, 22431085, 22431086, 24784163];
    let others = [
        ("base-sepolia-42348318", "84532"),
        ("avalanche-fuji-58119344", "43113"),
        ("gnosis-20000000", "100"),
        ("gnosis-40000000", "100"),
    ];
    let mut signed = 0;
    for (case, id) in ethereum
        .map(|n| (format!("ethereum-{n}"), "1"))
        .into_iter()
        .chain(others.map(|(case, id)| (case.to_owned(), id)))
    {
        let rules = rules(id, Checks::default());
        let reply =
            Reply::ok(format!(r#"{{"result":{}}}"#, corpus::unzipped(&format!("evm/{case}/block.json")).unwrap()));
        let mut block = Block::verified(&jsonrpc::filled(&reply).unwrap(), &rules).expect(&case);
        for mut tx in std::mem::take(&mut block.transactions) {
            block.check_sender(&tx, &rules).expect(&case);
            if tx.role == layout::Role::Signed {
                tx.from = alloy_primitives::Address::ZERO;
                assert!(block.check_sender(&tx, &rules).is_err(), "{case} takes any sender for {}", tx.hash);
                signed += 1;
            }
        }
    }
    assert!(signed > 100, "only {signed} senders were recovered");
}
