use std::process::Command;

use serde_json::{Value, json};

use super::rpc;
use crate::support::{Place, Process, free_port, stories, text, try_request, wait_until};

fn satoshis(coins: &Value) -> i64 {
    (coins.as_f64().unwrap() * 1e8).round() as i64
}

#[test]
#[ignore = "needs litecoind"]
fn deposits_change_a_reorg_and_mweb_agree_with_the_wallet() {
    let (place, port) = (Place::new(), free_port());
    let options = format!(
        "-regtest -listen=0 -connect=0 -dnsseed=0 -server -rpcbind=127.0.0.1 -rpcallowip=127.0.0.1 \
         -rpcport={port} -fallbackfee=0.0002"
    );
    let _node = Process::start(
        Command::new("litecoind").args(options.split(' ')).arg(format!("-datadir={}", place.path("").display())),
    );
    wait_until("the cookie", || place.path("regtest/.cookie").exists());
    let url = format!("http://{}@127.0.0.1:{port}", std::fs::read_to_string(place.path("regtest/.cookie")).unwrap());
    wait_until("litecoind", || {
        try_request("POST", &url, &[], &json!({ "method": "getblockcount" }), None).is_some_and(|reply| reply.0 == 200)
    });
    let [world, ours] = ["world", "ours"]
        .map(|name| format!("{url}/wallet/{}", text(&rpc(&url, "createwallet", json!([name]))["name"])));
    let address = |wallet: &str, kind: &str| rpc(wallet, "getnewaddress", json!(["", kind]));
    let (miner, [legacy, nested, segwit, change, mined]) = (
        address(&world, "bech32"),
        ["legacy", "p2sh-segwit", "bech32", "bech32", "legacy"].map(|kind| address(&ours, kind)),
    );
    let mine = |blocks: u64| rpc(&url, "generatetoaddress", json!([blocks, miner]));
    let pay = |to: &Value, coins: f64| rpc(&world, "sendtoaddress", json!([to, coins]));
    let broadcast = |wallet: &str, raw: &Value, options: Value| {
        let funded = rpc(wallet, "fundrawtransaction", json!([raw, options]));
        rpc(
            &url,
            "sendrawtransaction",
            json!([rpc(wallet, "signrawtransactionwithwallet", json!([funded["hex"]]))["hex"]]),
        )
    };
    mine(110);
    pay(&legacy, 30.0);
    mine(1);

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
    let withdrawal = broadcast(
        &ours,
        &rpc(&url, "createrawtransaction", json!([[], { text(&miner): 10 }])),
        json!({ "changeAddress": change }),
    );
    let deposits = [pay(&legacy, 1.0), pay(&nested, 2.0), pay(&segwit, 3.0)];
    // The node refuses to build two outputs to one address, so its one output is doubled by hand.
    let single = rpc(&url, "createrawtransaction", json!([[], { text(&segwit): 4 }]));
    let output = &text(&single)[12..text(&single).len() - 8];
    let twice = broadcast(&world, &json!(format!("020000000002{output}{output}00000000")), json!({}));
    let orphan = mine(1);
    wait_until("the sightings", || place.events().len() == 7);
    rpc(&url, "invalidateblock", json!([orphan[0]]));
    rpc(&url, "generateblock", json!([mined, []]));
    mine(1);
    wait_until("the reorg", || place.events().len() == 22);
    drop(scan);
    mine(318);
    pay(&address(&world, "mweb"), 5.0);
    let in_mweb_block = pay(&nested, 6.0);
    mine(3);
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
    assert_eq!(credited + total("deposit.confirmed", true), satoshis(&rpc(&ours, "getbalance", json!([]))));
}
