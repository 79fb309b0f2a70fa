//! The books on anvil, whose balances and proofs are those of a real EVM.

use serde_json::{Value, json};

use super::anvil::{Anvil, CUSTOMER, call, pay};
use super::rpc;
use crate::books::{explained, follow, outcomes, reconciled, unsettled};
use crate::support::{Place, lines, proxy, text};

const BLOCK_PRODUCER: &str = "0x0000000000000000000000000000000000000000";

type Forgery = Box<dyn Fn(&mut Value) + Send + Sync>;

/// A chain with a wrapped coin and a contract that pays out, and a hot wallet and a customer to watch.
struct Exchange {
    place: Place,
    anvil: Anvil,
    coin: String,
    shop: String,
    rpc: String,
}

impl Exchange {
    fn open() -> Self {
        let place = Place::new();
        let anvil = Anvil::start(&place, 31337);
        let [coin, shop] = ["Coin_sol_Coin", "Shop_sol_Shop"].map(|name| anvil.deploy(&place, name));
        place.write("watch.csv", format!("address,role\n{CUSTOMER},deposit\n{},payout\n", anvil.accounts[1]));
        place.write("assets.csv", format!("contract,symbol,minimum\n{coin},WETH,10\nnative,ETH,10\n"));
        Self { rpc: format!("--rpc {}", anvil.url), place, anvil, coin, shop }
    }

    /// A stranger, and the hot wallet.
    fn senders(&self) -> [&str; 2] {
        [&self.anvil.accounts[0], &self.anvil.accounts[1]]
    }

    fn head(&self) -> u64 {
        u64::from_str_radix(&text(&rpc(&self.anvil.url, "eth_blockNumber", json!([])))[2..], 16).unwrap()
    }

    /// Mines what waits, scans up to that block, and returns it.
    fn scan(&self, flags: &str) -> u64 {
        self.anvil.mine(1);
        let lists = "--watch watch.csv --assets assets.csv --confirmations 1";
        self.place.run(&format!("scan {} --from 1 --to {} {lists} {flags}", self.rpc, self.head()));
        self.head()
    }
}

#[test]
#[ignore = "needs anvil and solcjs"]
fn payments_a_failure_dust_a_wrap_and_a_token_agree_and_a_contracts_payment_is_found() {
    let exchange = Exchange::open();
    let (Exchange { place, anvil, coin, shop, rpc: node }, [stranger, hot]) = (&exchange, exchange.senders());
    place.run(&format!("watch add {BLOCK_PRODUCER} --role treasury"));
    anvil.send(stranger, CUSTOMER, 1000, "0x");
    anvil.send(stranger, CUSTOMER, 1, "0x");
    let payout = anvil.send(hot, stranger, 2000, "0x");
    anvil.send(hot, &**shop, 33, &pay("payAndFail", CUSTOMER, 33));
    anvil.mine(1);
    anvil.send(hot, &**coin, 500, "0x");
    anvil.send(hot, &**coin, 0, &pay("transfer", CUSTOMER, 3));
    let token_payment = anvil.send(hot, &**coin, 0, &pay("transfer", CUSTOMER, 70));
    anvil.send(hot, &**coin, 0, &call("withdraw(uint256)", &["64"]));
    exchange.scan("");
    let agreed = reconciled(place, node, 0);
    assert_eq!(lines(&agreed, "outcome verified", &[]), ["agrees true", "agrees false"].repeat(3));
    assert_eq!(
        lines(&agreed[2..4], "address actual", &[(CUSTOMER.to_owned(), "customer")]),
        ["customer 1001", "customer 73"]
    );

    let events = place.events();
    for (hash, kind) in [(&payout, "withdrawal.confirmed"), (&token_payment, "deposit.confirmed")] {
        let (receipt, tx) = ["Receipt", "ByHash"]
            .map(|call| rpc(&anvil.url, &format!("eth_getTransaction{call}"), json!([hash])))
            .into();
        let number = |hex: &Value| hex.as_str().map(|hex| u64::from_str_radix(&hex[2..], 16).unwrap());
        let fee = number(&receipt["gasUsed"]).unwrap() * number(&receipt["effectiveGasPrice"]).unwrap();
        let event = events.iter().find(|event| event["tx_hash"] == *hash && event["type"] == kind).unwrap();
        let expected = json!([
            (hash == &payout).then(|| fee.to_string()),
            number(&tx["nonce"]),
            number(&receipt["logs"][0]["logIndex"])
        ]);
        assert_eq!(json!([event["tx_fee"], event["nonce"], event["log_index"]]), expected);
    }

    anvil.mine(5);
    anvil.send(stranger, &**shop, 4321, &pay("payOut", CUSTOMER, 4321));
    anvil.mine(1);
    let paid_at = exchange.head();
    anvil.send(stranger, &**coin, 0, &pay("rebase", CUSTOMER, 5));
    anvil.mine(9);
    exchange.scan("");
    let found = reconciled(place, node, 3);
    let expected = [format!("1001 5322 4321 {paid_at}"), format!("73 78 5 {}", paid_at + 1)];
    assert_eq!(unsettled(&found, "expected actual difference first_difference"), expected);
    assert!(text(&found[2]["advice"]).contains("--traces") && text(&found[3]["cause"]).contains("rebases"));
    place.run(&format!("reconcile {node} --asset WETH --accept"));
    follow(place, &found[2]["advice"], "");
    place.run("rescan --from 1 --to 5");
    exchange.scan("--traces");
    reconciled(place, node, 0);
    reconciled(place, &format!("{node} --at {paid_at} --asset native"), 0);

    // A token of another chain has neither deposits nor balances.
    place.write("assets.csv", format!("{CUSTOMER}\n"));
    exchange.scan("--traces");
    assert!(unsettled(&reconciled(place, node, 1), "cause")[0].contains("no contract"));
}

#[test]
#[ignore = "needs anvil and solcjs"]
fn a_forged_proof_is_refused_and_a_node_without_proofs_is_believed() {
    let exchange = Exchange::open();
    exchange.anvil.send(exchange.senders()[0], CUSTOMER, 1000, "0x");
    let height = exchange.scan("");
    let (place, url) = (&exchange.place, &exchange.anvil.url);
    let earlier = rpc(url, "eth_getProof", json!([CUSTOMER, [], format!("{:#x}", height - 1)]));
    let forgeries: [Forgery; 5] = [
        Box::new(|proof| proof["balance"] = json!("0x3e9")),
        Box::new(|proof| proof["balance"] = json!("0x0")),
        Box::new(|proof| (proof["balance"], proof["accountProof"]) = (json!("0x0"), json!([proof["accountProof"][0]]))),
        Box::new(|proof| proof["accountProof"] = json!([])),
        Box::new(move |proof| *proof = earlier.clone()),
    ];
    let only = format!("--address {CUSTOMER} --asset native");
    for forge in forgeries {
        let liar = proxy(url, move |call, reply| {
            if call["method"] == "eth_getProof" {
                forge(&mut reply["result"]);
            }
        });
        let [line] = &reconciled(place, &format!("--rpc {liar} {only}"), 1)[..] else { panic!() };
        assert!(line["actual"].is_null() && text(&line["cause"]).contains("proof"), "{line}");
    }
    let plain = proxy(url, |call, reply| {
        if call["method"] == "eth_getProof" {
            let message = "distance to target block exceeds maximum proof window";
            *reply = json!({ "id": 1, "error": { "code": -32602, "message": message } });
        }
    });
    assert_eq!(lines(&reconciled(place, &format!("--rpc {plain} {only}"), 0), "actual verified", &[]), ["1000 false"]);
}

#[test]
#[ignore = "needs anvil and solcjs"]
fn each_outcome_is_explained_and_its_advice_mends_it() {
    const LATECOMER: &str = "0x00000000000000000000000000000000000001a7";
    const NOBODY: &str = "0x0000000000000000000000000000000000000b0d";
    let exchange = Exchange::open();
    let (Exchange { place, anvil, shop, rpc: node, .. }, [stranger, hot]) = (&exchange, exchange.senders());
    let mut cases = vec![
        (anvil.send(stranger, CUSTOMER, 100, "0x"), "100 reported"),
        (anvil.send(stranger, NOBODY, 200, "0x"), "200 not_watched"),
        (anvil.send(stranger, LATECOMER, 300, "0x"), "300 watched_later"),
        (anvil.send(stranger, &**shop, 0, &pay("transfer", CUSTOMER, 400)), "400 unlisted_asset"),
        (anvil.send(stranger, CUSTOMER, 5, "0x"), "5 below_minimum"),
        (anvil.send(stranger, &**shop, 600, &pay("payOut", CUSTOMER, 600)), "600 needs_traces"),
    ];
    let (zero, failed) =
        (anvil.send(stranger, CUSTOMER, 0, "0x"), anvil.send(hot, &**shop, 7, &pay("payAndFail", CUSTOMER, 7)));
    let payout = anvil.send(hot, NOBODY, 800, "0x");
    exchange.scan("");
    place.run(&format!("watch add {LATECOMER}"));
    let explain = |hash: &Value| explained(place, text(hash), node);
    let late = anvil.send(stranger, CUSTOMER, 900, "0x");
    assert_eq!(explain(&late)["status"], "pending");
    anvil.mine(1);
    cases.push((late, "900 not_scanned"));

    let advice: Vec<_> = cases
        .iter()
        .map(|(hash, expected)| {
            let explanation = explain(hash);
            assert_eq!(outcomes(&explanation).last().unwrap(), expected);
            explanation["transfers"].as_array().unwrap().last().unwrap()["advice"].clone()
        })
        .collect();
    assert_eq!([outcomes(&explain(&zero)), outcomes(&explain(&failed))], [["0 zero"], ["7 failed"]]);
    assert_eq!(explain(&json!("ab".repeat(32)))["status"], "unknown");
    for (hash, status, paid) in [
        (&failed, "failed", json!([])),
        (&payout, "mined", json!([{ "to": NOBODY, "asset": "native", "amount": "800" }])),
    ] {
        let (fate, event) =
            (&explain(hash)["chains"][0], place.events().into_iter().find(|event| event["tx_hash"] == *hash).unwrap());
        assert_eq!(
            json!([fate["status"], fate["is_payout"], fate["paid"], fate["tx_fee"]]),
            json!([status, true, paid, event["tx_fee"]])
        );
    }

    // Once the settings are mended, only the rescan is lacking.
    place.write("assets.csv", format!("contract\n{shop}\n"));
    exchange.scan("--traces");
    assert_eq!([3, 5].map(|case| outcomes(&explain(&cases[case].0)).pop().unwrap()), [cases[3].1, cases[5].1]);
    advice[1..6].iter().for_each(|advice| follow(place, advice, ""));
    exchange.scan("--traces");
    for (hash, _) in &cases {
        assert!(outcomes(&explain(hash)).last().unwrap().ends_with("reported"));
    }
}
