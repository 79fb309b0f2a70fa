use std::process::Command;

use serde_json::{Value, json};

use super::rpc;
use crate::books::{explained, outcomes, reconciled};
use crate::support::{Place, Process, free_port, stories, text, try_request, wait_until};

fn satoshis(coins: &Value) -> i64 {
    (coins.as_f64().unwrap() * 1e8).round() as i64
}

/// A regtest node with two wallets.
pub struct Litecoind {
    port: u16,
    pub url: String,
    pub world: String,
    pub ours: String,
    _process: Process,
}

impl Litecoind {
    pub fn start(place: &Place) -> Self {
        let port = free_port();
        let options = format!(
            "-regtest -listen=0 -connect=0 -dnsseed=0 -server -rpcbind=127.0.0.1 -rpcallowip=127.0.0.1 \
             -rpcport={port} -fallbackfee=0.0002 -mempoolreplacement=1"
        );
        let _process = Process::start(
            Command::new("litecoind").args(options.split(' ')).arg(format!("-datadir={}", place.path("").display())),
        );
        wait_until("the cookie", || place.path("regtest/.cookie").exists());
        let url =
            format!("http://{}@127.0.0.1:{port}", std::fs::read_to_string(place.path("regtest/.cookie")).unwrap());
        wait_until("litecoind", || {
            try_request("POST", &url, &[], &json!({ "method": "getblockcount" }), None)
                .is_some_and(|reply| reply.0 == 200)
        });
        let [world, ours] = ["world", "ours"]
            .map(|name| format!("{url}/wallet/{}", text(&rpc(&url, "createwallet", json!([name]))["name"])));
        Self { port, url, world, ours, _process }
    }

    pub fn mine(&self, blocks: u64) -> Value {
        rpc(&self.url, "generatetoaddress", json!([blocks, address(&self.world, "bech32")]))
    }

    pub fn pay(&self, to: &Value, coins: f64) -> Value {
        rpc(&self.world, "sendtoaddress", json!([to, coins]))
    }

    fn broadcast(&self, wallet: &str, raw: &Value, options: Value) -> Value {
        let funded = rpc(wallet, "fundrawtransaction", json!([raw, options]));
        let signed = rpc(wallet, "signrawtransactionwithwallet", json!([funded["hex"]]));
        rpc(&self.url, "sendrawtransaction", json!([signed["hex"]]))
    }

    /// Pays a stranger out of our wallet's coins.
    fn withdraw(&self, coins: f64, change: &Value) -> Value {
        let raw = rpc(&self.url, "createrawtransaction", json!([[], { text(&address(&self.world, "bech32")): coins }]));
        self.broadcast(&self.ours, &raw, json!({ "changeAddress": change }))
    }

    /// Gives our wallet a coin of 30 at an address of this kind. Watches it, and the change address that it returns.
    fn fund(&self, place: &Place, kind: &str) -> Value {
        let (funded, change) = (address(&self.ours, kind), address(&self.ours, "bech32"));
        place.write("watch.csv", format!("{}\n{}\n", text(&funded), text(&change)));
        self.pay(&funded, 30.0);
        self.mine(1);
        change
    }
}

pub fn address(wallet: &str, kind: &str) -> Value {
    rpc(wallet, "getnewaddress", json!(["", kind]))
}

fn credited(place: &Place) -> Vec<Value> {
    let credits =
        place.events().into_iter().filter(|event| event["type"] == "deposit.confirmed" && event["creditable"] == true);
    credits.map(|event| event["tx_hash"].clone()).collect()
}

#[test]
#[ignore = "needs litecoind"]
fn the_change_of_a_coin_that_was_spent_just_below_the_head_is_no_deposit() {
    for kind in ["legacy", "p2sh-segwit", "bech32"] {
        let place = Place::new();
        let node = Litecoind::start(&place);
        node.mine(110);
        let change = node.fund(&place, kind);
        node.mine(30);
        let (withdrawal, deposit) = (node.withdraw(10.0, &change), node.pay(&change, 1.0));
        node.mine(2);
        let scan = place.start(&format!("scan --rpc {} --watch watch.csv --seed-coins", node.url));
        scan.wait_for_log("seeded 2 coins");
        node.mine(21);
        place.wait_for_checkpoint(141);
        assert_eq!((credited(&place), &place.status()["finalized"]), (vec![], &json!(141)), "24 confirmations");
        node.mine(1);
        place.wait_for_checkpoint(142);
        assert_eq!(credited(&place), [deposit], "{kind}");
        let events = place.events();
        let is_change = |event: &Value| event["type"] == "deposit.confirmed" && event["tx_hash"] == withdrawal;
        assert!(events.iter().any(is_change), "{kind}");
        assert!(events.iter().all(|event| event["own_funds"] == (event["tx_hash"] == withdrawal)), "{kind}");
    }
}

#[test]
#[ignore = "needs litecoind"]
fn no_seed_is_taken_from_a_node_that_is_behind() {
    let (ahead_place, place) = (Place::new(), Place::new());
    let (ahead, behind) = (Litecoind::start(&ahead_place), Litecoind::start(&place));
    ahead.mine(110);
    let change = ahead.fund(&place, "bech32");
    ahead.mine(5);
    let hand_over = |what: &str, heights: std::ops::RangeInclusive<u64>| {
        for hash in heights.map(|height| rpc(&ahead.url, "getblockhash", json!([height]))) {
            let method = if what == "block" { "getblock" } else { "getblockheader" };
            rpc(&behind.url, &format!("submit{what}"), json!([rpc(&ahead.url, method, json!([hash, false]))]));
        }
    };
    hand_over("block", 1..=50);
    // From block 50 it knows that it is behind, and it comes to block 116 only after the coin has been paid.
    hand_over("header", 51..=116);
    let flags = "--confirmations 1 --from 117 --watch watch.csv --seed-coins";
    let scan = place.start(&format!("scan --rpc {} {flags}", behind.url));
    scan.wait_for_log("no node is in sync");
    wait_until("the problem", || place.status()["problem"] == "the nodes are syncing");
    hand_over("block", 51..=116);
    scan.wait_for_log("seeded 1 coins");
    ahead.withdraw(10.0, &change);
    ahead.mine(1);
    hand_over("block", 117..=117);
    place.wait_for_checkpoint(117);
    let kinds: Vec<_> = place.events().iter().map(|event| json!([event["type"], event["creditable"]])).collect();
    assert_eq!(kinds, [json!(["withdrawal.confirmed", false]), json!(["deposit.confirmed", false])]);
}

#[test]
#[ignore = "needs litecoind"]
fn deposits_change_a_reorg_and_mweb_agree_with_the_wallet() {
    let place = Place::new();
    let node = Litecoind::start(&place);
    let Litecoind { port, url, world, ours, .. } = &node;
    let [legacy, nested, segwit, change, mined] =
        ["legacy", "p2sh-segwit", "bech32", "bech32", "legacy"].map(|kind| address(ours, kind));
    node.mine(110);
    node.pay(&legacy, 30.0);
    node.mine(1);

    place.write(
        "watch.csv",
        [&legacy, &nested, &segwit, &change, &mined].map(|address| format!("{}\n", text(address))).concat(),
    );
    let command = format!(
        "scan --rpc http://127.0.0.1:{port} --cookie regtest/.cookie --confirmations 3 --from 112 \
         --watch watch.csv --seed-coins"
    );
    place.fails(&format!("scan --rpc http://me:wrong@127.0.0.1:{port}"), 1, "credentials");
    let scan = place.start(&command);
    scan.wait_for_log("seeded 1 coins");
    let withdrawal = node.withdraw(10.0, &change);
    let deposits = [node.pay(&legacy, 1.0), node.pay(&nested, 2.0), node.pay(&segwit, 3.0)];
    // The node refuses to build two outputs to one address, so its one output is doubled by hand.
    let single = rpc(url, "createrawtransaction", json!([[], { text(&segwit): 4 }]));
    let output = &text(&single)[12..text(&single).len() - 8];
    let twice = node.broadcast(world, &json!(format!("020000000002{output}{output}00000000")), json!({}));
    let orphan = node.mine(1);
    wait_until("the sightings", || place.events().len() == 7);
    rpc(url, "invalidateblock", json!([orphan[0]]));
    rpc(url, "generateblock", json!([mined, []]));
    node.mine(1);
    wait_until("the reorg", || place.events().len() == 22);
    drop(scan);
    node.mine(318);
    node.pay(&address(world, "mweb"), 5.0);
    let in_mweb_block = node.pay(&nested, 6.0);
    node.mine(3);
    place.run(&format!("{command} --to 432"));

    let events = place.events();
    let of = |tx: &Value| events.iter().filter(|event| event["tx_hash"] == *tx).cloned().collect::<Vec<_>>();
    for (tx, transfers) in deposits.iter().map(|tx| (tx, 1)).chain([(&twice, 2), (&withdrawal, 2)]) {
        assert!(stories(&of(tx)).into_values().eq(vec![["seen", "reverted", "seen", "confirmed"]; transfers]));
    }
    assert_eq!(of(&in_mweb_block)[0]["block_number"], 432);
    let total = |kind: &str, own_funds: bool| -> i64 {
        let chosen = events.iter().filter(|event| event["type"] == kind && event["own_funds"] == own_funds);
        chosen.map(|event| text(&event["amount"]).parse::<i64>().unwrap()).sum()
    };
    let [seeded, credited] = [30.0, 1.0 + 2.0 + 3.0 + 8.0 + 6.0 + 50.0].map(|coins| satoshis(&json!(coins)));
    assert_eq!([total("deposit.confirmed", false), total("withdrawal.confirmed", false)], [credited, seeded]);
    assert_eq!(credited + total("deposit.confirmed", true), satoshis(&rpc(ours, "getbalance", json!([]))));
}

#[test]
#[ignore = "needs litecoind"]
fn the_books_agree_after_deposits_spends_and_a_reorg_and_a_payout_is_explained() {
    let place = Place::new();
    let node = Litecoind::start(&place);
    node.mine(110);
    let (change, flags) = (node.fund(&place, "legacy"), format!("--rpc {}", node.url));
    let scan = place.start(&format!("scan {flags} --confirmations 3 --from 112 --watch watch.csv --seed-coins"));
    scan.wait_for_log("seeded 1 coins");
    let sum = || -> i64 {
        let lines = reconciled(&place, &flags, 0);
        assert!(lines.len() == 2 && lines.iter().all(|line| line["outcome"] == "agrees"));
        lines.iter().map(|line| text(&line["actual"]).parse::<i64>().unwrap()).sum()
    };
    let wallet = || satoshis(&rpc(&node.ours, "getbalance", json!([])));
    let deposit = node.pay(&change, 1.0);
    assert_eq!(explained(&place, text(&deposit), &flags)["status"], "pending");
    node.mine(3);
    place.wait_for_checkpoint(112);

    // The checkpoint lies below the payout, whose coin the node no longer lists.
    let (before, payout) = (wallet(), node.withdraw(10.0, &change));
    let orphan = node.mine(1);
    place.wait_for_checkpoint(113);
    wait_until("the sighting", || place.events().iter().any(|event| event["tx_hash"] == payout));
    assert_eq!(sum(), before);
    rpc(&node.url, "invalidateblock", json!([orphan[0]]));
    rpc(&node.url, "generateblock", json!([address(&node.world, "bech32"), []]));
    let stranger = node.pay(&address(&node.world, "bech32"), 2.0);
    node.mine(3);
    place.wait_for_checkpoint(116);
    assert!(stories(&place.events()).values().any(|story| story.contains(&"reverted")));
    assert_eq!(sum(), wallet());

    let (fate, truth) = (explained(&place, text(&payout), &flags), rpc(&node.ours, "gettransaction", json!([payout])));
    assert_eq!(fate["chains"][0]["tx_fee"], (-satoshis(&truth["fee"])).to_string());
    let paid = fate["chains"][0]["paid"].as_array().unwrap();
    assert!(paid.len() == 1 && paid[0]["amount"] == "1000000000" && fate["status"] == "mined");
    // The node has no index of transactions.
    assert!(outcomes(&explained(&place, text(&stranger), &flags)).contains(&"200000000 not_watched".to_owned()));
    assert!(text(&explained(&place, &"ab".repeat(32), &flags)["chains"][0]["advice"]).contains("txindex"));
}
