use std::process::Command;

use serde_json::{Value, json};

use super::{output, rpc};
use crate::crediting::credited;
use crate::format::fixture;
use crate::support::{Place, Process, free_port, pause, stories, text, try_request, wait_until};

pub const CUSTOMER: &str = "0x00000000000000000000000000000000000c0ffe";

pub fn call(signature: &str, arguments: &[&str]) -> String {
    let words: String = arguments.iter().map(|word| format!("{:0>64}", word.trim_start_matches("0x"))).collect();
    format!("0x{}{words}", const_hex::encode(&alloy_primitives::keccak256(signature)[..4]))
}

/// Calls a function of a recipient and an amount.
pub fn pay(function: &str, to: &str, amount: u64) -> String {
    call(&format!("{function}(address,uint256)"), &[to, &format!("{amount:x}")])
}

/// It mines only when it is told to, and the last 6 blocks are not final.
pub struct Anvil {
    pub url: String,
    pub accounts: Vec<String>,
    _process: Process,
}

impl Anvil {
    pub fn start(place: &Place, chain_id: u64) -> Self {
        let port = free_port();
        let url = format!("http://127.0.0.1:{port}");
        let mining = "--slots-in-an-epoch 3 --no-mining --order fifo";
        let options = format!("--host 127.0.0.1 --port {port} --chain-id {chain_id} {mining} --silent");
        let _process = Process::start(Command::new("anvil").args(options.split(' ')));
        wait_until("anvil", || try_request("GET", &url, &[], &Value::Null, None).is_some());
        let compile = ["--bin", "Coin.sol", "Shop.sol", "Wrapped.sol", "-o"];
        output(Command::new("solcjs").args(compile).arg(place.path("")).current_dir(fixture("it/servers")));
        Self { accounts: serde_json::from_value(rpc(&url, "eth_accounts", json!([]))).unwrap(), url, _process }
    }

    pub fn send<'a>(&self, from: &str, to: impl Into<Option<&'a str>>, value: u64, data: &str) -> Value {
        let value = format!("{value:#x}");
        let transaction = json!({ "from": from, "to": to.into(), "value": value, "data": data, "gas": "0x200000" });
        rpc(&self.url, "eth_sendTransaction", json!([transaction]))
    }

    pub fn mine(&self, blocks: u64) {
        rpc(&self.url, "anvil_mine", json!([blocks]));
    }

    /// Takes a block, and returns the contract's address.
    pub fn deploy(&self, place: &Place, name: &str) -> String {
        let code = std::fs::read_to_string(place.path(&format!("{name}.bin"))).unwrap();
        let deployment = self.send(&self.accounts[0], None, 0, &format!("0x{code}"));
        self.mine(1);
        text(&rpc(&self.url, "eth_getTransactionReceipt", json!([deployment]))["contractAddress"]).to_owned()
    }
}

#[test]
#[ignore = "needs anvil and solcjs"]
fn exactly_the_customers_money_is_creditable() {
    const WRAPPED_BNB: &str = "0xbb4cdb9cbd36b01bd1cbaebf2de08d9173bc095c";
    let place = Place::new();
    let anvil = Anvil::start(&place, 56);
    let [shop, wrapped, early] =
        ["Shop_sol_Shop", "Wrapped_sol_Wrapped", "Wrapped_sol_Early"].map(|name| anvil.deploy(&place, name));
    let code = rpc(&anvil.url, "eth_getCode", json!([wrapped, "latest"]));
    rpc(&anvil.url, "anvil_setCode", json!([WRAPPED_BNB, code]));
    let [stranger, payout, gas, alice] = [0, 1, 2, 3].map(|index| anvil.accounts[index].as_str());
    place.write("watch.csv", format!("address,role\n{payout},payout\n{gas},treasury\n{alice},deposit\n"));
    place.write("assets.csv", format!("contract,decimals\n{WRAPPED_BNB},18\n{early},6\n"));

    for (sender, amount) in [(stranger, 10), (payout, 20), (gas, 30)] {
        anvil.send(sender, alice, amount, "0x");
        anvil.send(sender, &*shop, amount + 1, &pay("payOut", alice, amount + 1));
    }
    anvil.send(alice, payout, 40, "0x");
    anvil.send(stranger, WRAPPED_BNB, 50, "0x");
    anvil.send(stranger, WRAPPED_BNB, 0, &pay("transfer", alice, 50));
    anvil.send(alice, WRAPPED_BNB, 0, &call("withdraw(uint256)", &[&format!("{:x}", 49)]));
    anvil.send(alice, WRAPPED_BNB, 48, "0x");
    anvil.send(stranger, &*early, 0, &pay("transfer", alice, 60));
    anvil.send(stranger, &*shop, 0, &pay("transfer", alice, 70));
    anvil.mine(8);
    place.run(&format!("scan --rpc {} --from 1 --to 5 --watch watch.csv --assets assets.csv --traces", anvil.url));

    let events = place.events();
    assert_eq!(credited(&events), [10, 11, 20, 21, 50, 60]);
    let of_alice = |kind: &str| -> Vec<_> {
        let hers = events.iter().filter(|event| event["type"] == kind && event["address"] == alice);
        let mut lines: Vec<_> = hers.map(|e| format!("{} {}", text(&e["amount"]), text(&e["kind"]))).collect();
        lines.sort();
        lines
    };
    let received = "10 native, 11 internal, 20 native, 21 internal, 30 native, 31 internal, \
        48 erc20, 49 internal, 50 erc20, 60 erc20";
    assert_eq!(of_alice("deposit.confirmed").join(", "), received);
    assert_eq!(of_alice("withdrawal.confirmed"), ["40 native", "48 native", "49 erc20"]);
}

#[test]
#[ignore = "needs anvil and solcjs"]
fn tokens_payouts_failures_and_a_reorg_on_a_real_node() {
    let place = Place::new();
    let anvil = Anvil::start(&place, 31337);
    let (payer, hot_wallet, url) = (&anvil.accounts[0], &anvil.accounts[1], &anvil.url);
    let shop = &*anvil.deploy(&place, "Shop_sol_Shop");

    place.write("watch.csv", format!("{CUSTOMER}\n{hot_wallet}\n"));
    let command = format!("scan --rpc {} --from 0 --watch watch.csv --traces", url.replace("http", "ws"));
    let scan = place.start(&command);
    anvil.send(payer, shop, 0, &pay("transfer", CUSTOMER, 11));
    anvil.send(payer, shop, 100, &pay("payOut", CUSTOMER, 22));
    anvil.send(hot_wallet, shop, 33, &pay("payAndFail", CUSTOMER, 33));
    anvil.mine(1);
    let kept = anvil.send(payer, CUSTOMER, 44, "0x");
    anvil.send(&anvil.accounts[2], CUSTOMER, 55, "0x");
    anvil.mine(2);
    let count = |kind: &str| place.events().iter().filter(|event| event["type"] == kind).count();
    wait_until("the sightings", || place.status().is_object() && count("deposit.seen") == 4);
    let raw = rpc(url, "eth_getRawTransactionByHash", json!([kept]));
    rpc(url, "anvil_reorg", json!([2, [[raw, 1]]]));
    wait_until("the reorg", || count("deposit.seen") == 5);
    drop(scan);
    anvil.mine(6);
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

#[test]
#[ignore = "needs anvil and solc"]
fn a_subscription_takes_the_place_of_polls() {
    let place = Place::new();
    let anvil = Anvil::start(&place, 31337);
    place.write("watch.csv", CUSTOMER);
    let _scan = place.start(&format!("scan --rpc {} --watch watch.csv", anvil.url.replace("http", "ws")));
    let calls = || place.status()["workers"][0]["endpoints"][0]["calls"].as_u64();
    wait_until("the scan", || calls().is_some());
    let pay = |count| {
        for _ in 0..count {
            anvil.send(&anvil.accounts[0], CUSTOMER, 1, "0x");
            anvil.mine(1);
            pause(1500);
        }
        calls().unwrap()
    };
    let (before, after) = (pay(3), pay(10));
    assert!(after - before <= 30, "{} calls for 10 blocks", after - before);
    wait_until("the deposits", || place.events().iter().filter(|event| event["type"] == "deposit.seen").count() == 13);
}
