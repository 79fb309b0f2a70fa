//! Tron nodes as they are met: on two ports, with calls switched off, or behind TronGrid.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::*;
use crate::support::java_tron::FINALITY;
use crate::support::serve;

/// Each of its final blocks has a deposit of its height.
fn paying(blocks: u64) -> JavaTron {
    let node = JavaTron::new();
    for amount in 1..=blocks {
        node.mine(&[Tx::trx(STRANGER, CUSTOMER, amount)]);
    }
    node.finalize();
    node
}

#[track_caller]
fn assert_finds_all(blocks: u64, rpc: &str) -> String {
    let place = place();
    let log = place.log_of(&scan_to(blocks, rpc));
    let confirmed = place.events().into_iter().filter(|event| event["type"] == "deposit.confirmed");
    let mut amounts: Vec<u64> = confirmed.map(|event| text(&event["amount"]).parse().unwrap()).collect();
    amounts.sort();
    assert_eq!(amounts, (1..=blocks).collect::<Vec<_>>());
    log
}

fn without(node: &JavaTron, status: u16, lacks: fn(&str) -> bool) -> String {
    node.endpoint(move |path, _, reply| {
        if lacks(path) {
            *reply = (status, json!("<html>No</html>"));
        }
    })
}

#[test]
fn final_blocks_are_found_wherever_they_are_served() {
    let node = paying(5);
    let is_solid = |path: &str| path.starts_with("/walletsolidity/");
    let second_port = without(&node, 404, |path| path.starts_with("/wallet/") && !path.ends_with("getnodeinfo"));
    let headers_only =
        without(&node, 404, |path| path.starts_with("/walletsolidity/") || path.ends_with("getnodeinfo"));
    for rpc in [
        without(&node, 404, is_solid),
        without(&node, 405, is_solid),
        without(&node, 403, is_solid),
        without(&node, 404, |path| path.ends_with("/getblock")),
        format!("{headers_only} --rpc {second_port}"),
        second_port,
    ] {
        assert_finds_all(5, &rpc);
    }
    place().fails(&scan_to(5, &headers_only), 2, "--confirmations");
    assert_finds_all(5, &format!("{headers_only} --confirmations 2"));
}

#[test]
fn only_a_solid_block_is_confirmed() {
    let node = JavaTron::with(&[]);
    node.mine(&[Tx::trx(STRANGER, CUSTOMER, 1)]);
    for url in [node.url(), without(&node, 404, |path| path.starts_with("/walletsolidity/"))] {
        let place = place();
        let _scan = place.start(&format!("scan --rpc {url} --from 1 --watch watch.csv"));
        place.wait_for_checkpoint(4 - FINALITY);
        wait_until("it to be seen", || !place.events().is_empty());
        assert_eq!(told(&place.events(), "type"), ["deposit.seen"]);
        assert_eq!(place.status()["finalized"], 4 - FINALITY);
    }
}

#[test]
fn catching_up_takes_the_range_call_and_does_without_it() {
    let node = paying(200);
    assert_finds_all(200, &node.url());
    let for_blocks = node.calls("getblockbynum") + node.calls("getblockbylimitnext");
    assert!(for_blocks < 50, "{for_blocks}");

    for status in [404, 403, 500] {
        assert_finds_all(40, &without(&node, status, |path| path.ends_with("getblockbylimitnext")));
    }
    let careless = node.endpoint(|_, _, (_, reply)| {
        if let Some(blocks) = reply.get_mut("block").and_then(Value::as_array_mut) {
            blocks.pop();
            blocks.reverse();
            blocks[0]["transactions"][0]["raw_data_hex"] = json!("5a00");
        }
    });
    assert_finds_all(40, &careless);
}

#[test]
fn a_block_that_came_with_the_head_is_not_fetched_again() {
    let (place, node) = (place(), JavaTron::with(&[]));
    let _scan = place.start(&format!("scan --rpc {} --watch watch.csv", node.url()));
    place.wait_for_checkpoint(1);
    wait_until("the tip to be followed", || node.calls("getnowblock") > 0);
    let fetches = || node.calls("getblockbynum") + node.calls("getblockbylimitnext");
    let before = fetches();
    for amount in 1..=4 {
        node.mine(&[Tx::trx(STRANGER, CUSTOMER, amount)]);
        wait_until("it to be seen", || place.events().iter().any(|event| event["amount"] == json!(amount.to_string())));
    }
    place.wait_for_checkpoint(5);
    assert_eq!((fetches(), node.calls(INFOS)), (before, 4));
}

#[test]
fn trongrids_key_is_sent_and_kept_secret_and_its_403_is_waited_out() {
    const KEY: &str = "0f1e2d3c-secret-key";
    let (node, calls) = (paying(10), AtomicU64::new(0));
    let url = serve(move |path, headers, body| {
        let refusal = |status, text: &str| (status, json!({ "Error": text }).to_string());
        match calls.fetch_add(1, SeqCst) {
            _ if headers.get("tron-pro-api-key").is_none_or(|key| key != KEY) => refusal(401, "ApiKey not exists"),
            // The start meets it with the calls of every family, and must outlast its usual patience.
            0..=3 => refusal(403, &format!("{KEY} exceeds the frequency limit(15), and is suspended for 11 s")),
            12 => {
                refusal(403, "Exceed the user daily usage (100000), the maximum query frequency is 1 time per second")
            }
            14 | 15 => (403, "<html>Forbidden</html>".to_owned()),
            _ => {
                let (status, reply) = node.answer(path, &serde_json::from_slice(body).unwrap());
                (status, reply.to_string())
            }
        }
    });
    let log = assert_finds_all(10, &format!("{url} --header TRON-PRO-API-KEY:{KEY}"));
    assert!(log.contains("asks for a pause of 12 s") && !log.contains(KEY) && !log.contains("credentials"), "{log}");
    place().fails(&scan_to(10, &url), 1, "refused the credentials");
}

#[test]
fn a_json_rpc_url_is_refused_with_the_url_to_use() {
    let node = paying(1);
    let own = format!("0x{}", &node.network_id()[56..]);
    let with_json_rpc = |chain_id: &str| {
        let (node, chain_id) = (node.clone(), chain_id.to_owned());
        serve(move |path, _, body| {
            let call: Value = serde_json::from_slice(body).unwrap();
            match (path.strip_prefix("/secretkey").unwrap(), text(&call["method"])) {
                ("/jsonrpc" | "/jsonrpc/", "eth_chainId") => (200, json!({ "result": chain_id }).to_string()),
                ("/jsonrpc" | "/jsonrpc/", _) => (200, json!({ "error": { "code": -32601 } }).to_string()),
                (path, _) => (200, node.answer(path, &call).1.to_string()),
            }
        })
    };
    for (url, end) in [(with_json_rpc(&own), ""), (with_json_rpc(&own), "/"), (with_json_rpc("0x2b6653dc"), "")] {
        let (rpc, advice) = (format!("{url}/secretkey/jsonrpc{end}"), format!("use {url}/*** instead"));
        assert!(!place().fails(&scan_to(1, &rpc), 2, &advice).contains("secretkey"));
        let place = place();
        let mut doctor = place.start(&format!("doctor --rpc {rpc}"));
        assert!(doctor.exit_code() != Some(0) && doctor.stdout().contains(&advice));
    }
}

#[test]
fn a_node_that_is_set_up_wrongly_is_told_what_to_change() {
    let node = paying(1);
    let lite = node.endpoint(|path, _, reply| {
        if path.ends_with("getblockbynum") {
            *reply = (200, json!("this API is closed because this node is a lite fullnode"));
        }
    });
    place().fails(&scan_to(1, &lite), 1, "openHistoryQueryWhenLiteFN");
    let url = node.url();
    place().fails(&scan_to(1, &format!("{url}/wallet/")), 1, &format!("use {url} instead"));
    let closed = node.endpoint(|path, _, reply| {
        if path.ends_with("gettransactioninfobyblocknum") {
            *reply = (404, json!({ "Error": "this API is unavailable due to config" }));
        }
    });
    let place = place();
    let mut doctor = place.start(&format!("doctor --rpc {closed}"));
    assert!(doctor.exit_code() == Some(1) && doctor.stdout().contains("gettransactioninfobyblocknum"));

    let report = place.run(&format!("doctor --rpc {} --watch watch.csv --assets assets.csv", node.url()));
    for finding in ["block 1 is final, 2 below the head", "ranges        offered", "block 1 passes", "No problems."] {
        assert!(report.contains(finding), "{report}");
    }
    place.fails(&format!("{} --dialect op", scan_to(1, &node.url())), 2, "is for EVM chains");
}
