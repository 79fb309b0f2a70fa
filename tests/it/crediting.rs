//! Roles and `creditable`, on every family.

use serde_json::{Value, json};

use crate::support::{Action, Bitcoind, Node, Nodeos, Place, STRANGER, get, post, request, text};

/// The amounts that a back end would credit, in order of size.
pub fn credited(events: &[Value]) -> Vec<u128> {
    let credits = events.iter().filter(|event| event["type"] == "deposit.confirmed" && event["creditable"] == true);
    let mut amounts: Vec<_> = credits.map(|event| text(&event["amount"]).parse().unwrap()).collect();
    amounts.sort();
    amounts
}

#[test]
fn a_payout_to_a_customer_is_credited_and_a_top_up_is_not() {
    let place = Place::new();
    let node = Node::start(&place, 510);
    let file = std::fs::read_to_string(place.path("watch.csv")).unwrap();
    let [payout, treasury] = [1, 2].map(|line| &file.lines().nth(line).unwrap()[..42]);
    place.run(&format!("watch add {payout} --role payout"));
    place.run(&format!("watch add {treasury} --role treasury"));
    // The file names no role, and so changes none.
    place.run(&format!("scan --rpc {} --from 1 --to 500 --watch watch.csv", node.url));

    let events = place.events();
    for event in &events {
        let role = [(payout, "payout"), (treasury, "treasury")].into_iter().find(|(ours, _)| event["address"] == *ours);
        let is_customers = role.is_none() && event["asset"] == "native" && event["from"] != treasury;
        let expected = (role.map_or("deposit", |(_, role)| role), is_customers && event["type"] == "deposit.confirmed");
        assert_eq!(json!([event["role"], event["creditable"]]), json!(expected), "{event}");
    }
    let is_native_deposit = |event: &&Value| event["role"] == "deposit" && event["asset"] == "native";
    for sender in [payout, treasury] {
        assert!(events.iter().filter(is_native_deposit).any(|e| e["from"] == sender && e["own_funds"] == true));
    }
}

#[test]
fn a_minimum_hides_deposits_but_no_withdrawal() {
    let place = Place::new();
    let node = Node::start(&place, 70);
    place.write("assets.csv", format!("contract,minimum\nnative,{}\n", u128::MAX));
    place.run(&format!("scan --rpc {} --from 1 --to 60 --watch watch.csv --assets assets.csv", node.url));
    let watched = std::fs::read_to_string(place.path("watch.csv")).unwrap();
    let is_ours = |paid: &&Value| paid["kind"] == "native" && watched.contains(text(&paid["from"]));
    let events = place.events();
    assert!(!events.is_empty() && events.iter().all(|event| text(&event["type"]).starts_with("withdrawal")));
    assert_eq!(events.len(), node.payments(1, 60).iter().filter(is_ours).count());
}

#[test]
fn on_bitcoin_the_senders_are_the_watched_inputs() {
    const ALICE: u8 = 1;
    const BOB: u8 = 2;
    const HOT: u8 = 3;
    const CHANGE: u8 = 4;
    let (place, node) = (Place::new(), Bitcoind::start());
    let roles = [(ALICE, ""), (BOB, "deposit"), (HOT, "Payout"), (CHANGE, "treasury")];
    let rows = roles.map(|(owner, role)| format!("{},{role}\n", Bitcoind::address(owner)));
    place.write("watch.csv", format!("address,role\n{}", rows.concat()));
    let [first, second] = [900, 800].map(|amount| node.pay(&[(ALICE, amount)]));
    let sweep = Bitcoind::spend(&[&first], &[(HOT, 890)]);
    let payout = Bitcoind::spend(&[&sweep], &[(HOT, 500), (BOB, 300), (STRANGER, 80)]);
    let mixed = Bitcoind::spend(&[&payout, &second], &[(BOB, 700), (CHANGE, 590)]);
    node.mine(&[&first, &second]);
    node.mine(&[&sweep, &payout]);
    node.mine(&[&mixed]);
    place.run(&format!("scan --rpc {} --confirmations 1 --from 1 --to 3 --watch watch.csv", node.url));
    assert_eq!(credited(&place.events()), [300, 800, 900]);
}

#[test]
fn the_spend_of_a_seeded_coin_is_the_nodes_word() {
    let (place, node) = (Place::new(), Bitcoind::start());
    place.write("watch.csv", Bitcoind::address(1));
    let (seeded, seen) = (node.pay(&[(1, 10_000)]), node.pay(&[(1, 20_000)]));
    node.mine(&[&seeded]);
    let first = node.mine(&[&seen]);
    let scan = |last| {
        let flags = "--confirmations 1 --watch watch.csv --seed-coins";
        place.run(&format!("scan --rpc {} {flags} --from {first} --to {last}", node.url))
    };
    scan(first);
    scan(node.mine(&[&Bitcoind::spend(&[&seeded, &seen], &[(STRANGER, 30_000)])]));
    let spends = place.events().into_iter().filter(|event| event["type"] == "withdrawal.confirmed");
    let spends: Value = spends.map(|event| json!([event["amount"], event["verified"]])).collect();
    assert_eq!(spends, json!([["10000", false], ["20000", true]]));
}

#[test]
fn on_antelope_the_signers_are_those_who_authorised_the_transaction() {
    let (place, node) = (Place::new(), Nodeos::start());
    place.write("watch.csv", "account,memo,role\nexchange,7,\nexchange,8,deposit\nhot,,payout\ncold,,treasury\n");
    let through_a_contract = |signer, amount| {
        node.mine(
            &Action::transfer(signer, "batcher", amount, ""),
            &[Action::transfer("batcher", "exchange", amount, "7")],
        )
    };
    node.mine(&Action::transfer("alice", "bob", 1, ""), &[]);
    for (signer, amount) in [("alice", 10), ("hot", 20), ("cold", 30)] {
        node.mine(&Action::transfer(signer, "exchange", amount, "7"), &[]);
        through_a_contract(signer, amount + 1);
    }
    let last = through_a_contract("exchange", 40);
    place.run(&format!("scan --rpc {} --confirmations 1 --from 2 --to {last} --watch watch.csv", node.url));
    let events = place.events();
    assert_eq!(credited(&events), [10, 11, 20, 21]);
    let returned = events.iter().find(|event| event["type"] == "deposit.confirmed" && event["amount"] == "40");
    assert_eq!(returned.unwrap()["own_funds"], true);
}

#[test]
fn a_role_is_set_by_file_flag_or_request_and_kept_until_another_is_named() {
    let place = Place::new();
    let node = Node::start(&place, 20);
    let [a, b] = [1, 2].map(|number| format!("0x{number:040x}"));
    place.write("roles.csv", format!("address,role\n{a},payout\n{b},\n"));
    let scan = place.start(&format!("scan --rpc {} --watch roles.csv --listen 0", node.url));
    scan.wait_for_log("scanning");
    let url = format!("{}/v1/watch", scan.api());
    let roles = || get(&url)["addresses"].as_array().unwrap().iter().map(|at| at["role"].clone()).collect::<Value>();
    assert_eq!(roles(), json!(["payout", "deposit"]));
    place.run(&format!("watch remove {a}"));
    place.run(&format!("watch add {a} --chain evm-1337"));
    assert_eq!(roles(), json!(["payout", "deposit"]));
    post(&url, &json!({ "addresses": [a, { "address": b, "role": "payout" }], "role": "treasury" }));
    assert_eq!(roles(), json!(["treasury", "treasury", "payout", "payout"]));
    assert!(place.run("watch list").contains(&format!("{a},,,evm-1337,treasury\n")));

    let (status, refusal) = request("POST", &url, &[], &json!({ "address": a, "role": "hot" }));
    assert!(status == 400 && text(&refusal["error"]).contains("one of `deposit`, `payout`"), "{refusal}");
    for (rows, cause) in
        [(format!("{a},hot"), "must be deposit, payout"), (format!("{a},payout\n{a},deposit"), "has another role")]
    {
        place.write("roles.csv", format!("address,role\n{rows}\n"));
        place.fails("watch import roles.csv", 2, cause);
    }
}
