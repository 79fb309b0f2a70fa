//! Nodes of the Bitcoin family and of Antelope as they are met: syncing, forked, behind a proxy, or look-alikes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::support::{
    Action, Bitcoind, Nodeos, Place, provider, proxy, request, serve, serve_json_rpc, text, try_request, wait_until,
};

fn doctor(place: &Place, flags: &str) -> String {
    let mut doctor = place.start(&format!("doctor {flags}"));
    doctor.exit_code();
    doctor.stdout()
}

#[test]
fn a_syncing_node_is_named_and_gives_no_first_block_but_its_blocks_can_be_read() {
    let (place, node, is_syncing) = (Place::new(), Bitcoind::start(), Arc::new(AtomicBool::new(true)));
    while node.mine(&[]) < 20 {}
    let flag = is_syncing.clone();
    let url = proxy(&node.url, move |call, reply| {
        if call["method"] == "getblockchaininfo" {
            // On regtest the flag alone says nothing.
            reply["result"]["initialblockdownload"] = json!(true);
            reply["result"]["headers"] = json!(20);
            reply["result"]["blocks"] = json!(if flag.load(SeqCst) { 10 } else { 20 });
        }
    });
    assert!(doctor(&place, &format!("--rpc {url}")).contains("PROBLEM: it is still syncing, at block 10"));
    place.run(&format!("scan --rpc {url} --from 1 --to 5 --store range.db"));
    let health = |api: &str| request("GET", &format!("{api}/healthz"), &[], &Value::Null);
    let scans =
        ["", "--from 1 --store given.db"].map(|flags| place.start(&format!("scan --rpc {url} --listen 0 {flags}")));
    for scan in &scans {
        wait_until("the cause", || health(&scan.api()).1["details"][0]["cause"].to_string().contains("still syncing"));
        assert_eq!(health(&scan.api()).0, 503);
    }
    assert!(place.status().is_null());
    is_syncing.store(false, SeqCst);
    scans.iter().for_each(|scan| wait_until("health", || health(&scan.api()).0 == 200));
    assert_eq!(place.status()["first_block"], 15);
}

/// A node of Bitcoin's first blocks, at the head that `head` holds, with BIP 110's block where that has parted.
fn forked(head: Arc<AtomicU64>) -> String {
    let genesis = bitcoin::constants::genesis_block(bitcoin::Network::Bitcoin).header;
    serve_json_rpc(move |method, params| match (method, params[0].as_u64()) {
        ("getblockchaininfo", _) => {
            Ok(json!({ "blocks": head.load(SeqCst), "bestblockhash": genesis.block_hash().to_string() }))
        }
        ("getblockhash", Some(height)) if height > head.load(SeqCst) => Err((-8, "Block height out of range")),
        ("getblockhash", Some(478_559)) => {
            Ok(json!("00000000000000000019f112ec0a9982926f1258cdcc558dd7c3b7e5dc7fa148"))
        }
        ("getblockhash", Some(961_632)) => {
            Ok(json!("0000000000000000000169eb6f811ddbd0daf343af7b62180cdb13e7c78dbc16"))
        }
        ("getblockhash", _) => Ok(json!(genesis.block_hash().to_string())),
        ("getblockheader", _) => Ok(json!(bitcoin::consensus::encode::serialize_hex(&genesis))),
        _ => Err((-32601, "Method not found")),
    })
}

#[test]
fn a_fork_of_2026_is_not_bitcoin_even_if_its_node_gets_there_later() {
    let (place, head) = (Place::new(), Arc::new(AtomicU64::new(961_630)));
    let command = format!("scan --rpc {} --from 961700", forked(head.clone()));
    let scan = place.start(&command);
    scan.wait_for_log("scanning bitcoin");
    head.store(961_640, SeqCst);
    scan.wait_for_log("parted from bitcoin at block 961632");
    wait_until("the problem", || place.status()["problem"] == "no endpoint answers");
    assert_eq!(place.status()["head"], 961_630);
    Place::new().fails(&command, 2, "follows a fork");
}

#[test]
fn a_proxy_that_lets_only_one_familys_calls_through_is_no_bad_key() {
    let (place, node) = (Place::new(), Bitcoind::start());
    node.mine(&[]);
    let page = || Some((403, json!("<html><title>403 Forbidden</title></html>")));
    let url = provider(&node.url, move |call| page().filter(|_| !text(&call["method"]).starts_with("get")));
    place.run(&format!("scan --rpc {url} --from 1 --to 1 --confirmations 1"));
    place.fails(&format!("scan --rpc {}", provider(&node.url, move |_| page())), 1, "refused the credentials");
}

#[test]
fn a_refund_of_stake_ram_rex_or_a_bid_is_own_funds_whoever_sets_it_off() {
    let (place, node) = (Place::new(), Nodeos::start());
    place.write("watch.csv", "exchange");
    let trigger = Action::transfer("stranger", "other", 1, "");
    node.mine(&trigger, &[]);
    let payers = ["eosio.stake", "eosio.ram", "eosio.rex", "eosio.names", "stranger"];
    let last = node.mine(&trigger, &payers.map(|payer| Action::transfer(payer, "exchange", 5, "unstake")));
    place.run(&format!("scan --rpc {} --from 2 --to {last} --confirmations 1 --watch watch.csv", node.url));
    let found: Vec<_> = place.events().iter().map(|event| json!([event["own_funds"], event["creditable"]])).collect();
    assert_eq!(found, payers.map(|payer| json!([payer != "stranger", payer == "stranger"])));
}

#[test]
fn hyperions_traces_are_refused_by_name() {
    let (place, node) = (Place::new(), Nodeos::start());
    while node.mine(&Action::transfer("alice", "bob", 1, ""), &[]) < 6 {}
    let changes: [fn(&mut Value); 2] = [
        |trace| trace["transactions"][0]["actions"][0]["data"] = json!({ "from": "alice" }),
        |trace| trace["query_time_ms"] = json!(1.5),
    ];
    for change in changes {
        let nodeos = node.url.clone();
        let url = serve(move |path, _, body| {
            let call = serde_json::from_slice(body).unwrap();
            let forward = || try_request("POST", &format!("{nodeos}{path}"), &[], &call, None).unwrap();
            let (status, reply) = tokio::task::block_in_place(forward);
            let mut reply = serde_json::from_str(&reply).unwrap();
            if path.contains("trace_api") {
                change(&mut reply);
            }
            (status, reply.to_string())
        });
        place.fails(&format!("scan --rpc {url}"), 2, "Hyperion");
        assert!(doctor(&place, &format!("--rpc {url}")).contains("traces        PROBLEM: not offered"));
        Place::new().run(&format!("scan --rpc {url} --from 2 --to 3 --no-traces"));
    }
}

#[test]
fn a_host_that_nodeos_does_not_take_is_named_with_the_setting() {
    let refusal = json!({
        "code": 400, "message": "Disallowed HTTP HOST header in the request",
        "error": { "code": 0, "name": "", "what": "", "details": [] },
    });
    let (place, url) = (Place::new(), serve(move |_, _, _| (400, refusal.to_string())));
    for said in [doctor(&place, &format!("--rpc {url}")), place.fails(&format!("scan --rpc {url}"), 1, "")] {
        assert!(
            said.contains("Disallowed HTTP HOST") && said.contains("http-alias") && !said.contains("credentials"),
            "{said}"
        );
    }
}
