use std::process::Command;

use serde_json::{Value, json};

use super::{output, rpc};
use crate::format::fixture;
use crate::support::{Place, Process, free_port, stories, text, try_request, wait_until};

const CUSTOMER: &str = "0x00000000000000000000000000000000000c0ffe";

fn call(signature: &str, value: u64) -> String {
    format!("0x{}{:0>64}{value:064x}", const_hex::encode(&alloy_primitives::keccak256(signature)[..4]), &CUSTOMER[2..])
}

#[test]
#[ignore = "needs anvil and solcjs"]
fn tokens_payouts_failures_and_a_reorg_on_a_real_node() {
    let (place, port) = (Place::new(), free_port());
    let url = format!("http://127.0.0.1:{port}");
    let options = format!("--host 127.0.0.1 --port {port} --slots-in-an-epoch 3 --no-mining --order fifo --silent");
    let _anvil = Process::start(Command::new("anvil").args(options.split(' ')));
    wait_until("anvil", || try_request("GET", &url, &[], &Value::Null, None).is_some());
    output(
        Command::new("solcjs").args(["--bin", "Shop.sol", "-o"]).arg(place.path("")).current_dir(fixture("it/servers")),
    );
    let accounts = rpc(&url, "eth_accounts", json!([]));
    let (payer, hot_wallet) = (&accounts[0], &accounts[1]);
    let send = |from: &Value, to: &Value, value: u64, data: &str| {
        rpc(
            &url,
            "eth_sendTransaction",
            json!([{ "from": from, "to": to, "value": format!("{value:#x}"), "data": data, "gas": "0x200000" }]),
        )
    };
    let mine = |blocks: u64| rpc(&url, "anvil_mine", json!([blocks]));
    let deployment = send(
        payer,
        &Value::Null,
        0,
        &format!("0x{}", std::fs::read_to_string(place.path("Shop_sol_Shop.bin")).unwrap()),
    );
    mine(1);
    let shop = rpc(&url, "eth_getTransactionReceipt", json!([deployment]))["contractAddress"].take();

    place.write("watch.csv", format!("{CUSTOMER}\n{}\n", text(hot_wallet)));
    let command = format!("scan --rpc ws://127.0.0.1:{port} --from 0 --watch watch.csv --traces");
    let scan = place.start(&command);
    send(payer, &shop, 0, &call("transfer(address,uint256)", 11));
    send(payer, &shop, 100, &call("payOut(address,uint256)", 22));
    send(hot_wallet, &shop, 33, &call("payAndFail(address,uint256)", 33));
    mine(1);
    let kept = send(payer, &json!(CUSTOMER), 44, "0x");
    send(&accounts[2], &json!(CUSTOMER), 55, "0x");
    mine(2);
    let count = |kind: &str| place.events().iter().filter(|event| event["type"] == kind).count();
    wait_until("the sightings", || place.status().is_object() && count("deposit.seen") == 4);
    let raw = rpc(&url, "eth_getRawTransactionByHash", json!([kept]));
    rpc(&url, "anvil_reorg", json!([2, [[raw, 1]]]));
    wait_until("the reorg", || count("deposit.seen") == 5);
    drop(scan);
    mine(6);
    place.run(&format!("{command} --to 4"));

    let events = place.events();
    let story_of = |amount: &str| {
        let own: Vec<_> = events.iter().filter(|event| event["amount"] == amount).cloned().collect();
        format!(
            "{} {}",
            text(&own[0]["kind"]),
            stories(&own).into_values().map(|story| story.join(" ")).collect::<Vec<_>>().join(" and ")
        )
    };
    let expected = [
        "erc20 seen confirmed",
        "internal seen confirmed",
        "native failed",
        "native seen reverted seen confirmed",
        "native seen reverted",
    ];
    assert_eq!((["11", "22", "33", "44", "55"].map(story_of), events.len()), (expected.map(str::to_owned), 11));
}
