//! Descriptors and extended keys: their windows, their change, and the addresses that are handed out.

use std::collections::BTreeSet;

use bitcoin::NetworkKind;
use serde_json::{Value, json};

use crate::support::{
    Bitcoind, Geth, Keys, Place, STRANGER, Tx, get, lines, pause, post, provider, request, text, wait_until,
};

const STEP: u32 = 9;

fn confirmed(place: &Place, fields: &str) -> Vec<String> {
    let mut events = place.events();
    events.retain(|event| event["type"] == "deposit.confirmed");
    events.sort_by_key(|event| event["block_number"].as_u64());
    lines(&events, fields, &[])
}

fn pay(node: &Bitcoind, address: &str) -> bitcoin::Transaction {
    Bitcoind::to(node.pay(&[(STRANGER, 1000)]), &[address])
}

/// Pays every ninth address of a wallet, in that order or backwards. Some lie beyond all that is derived at first.
pub fn catch_up(place: &Place, is_reversed: bool, workers: usize, kills: u64) {
    let (keys, node) = (Keys::new(1, NetworkKind::Main), Geth::new(1337));
    let mut positions: Vec<_> = (0..60).map(|number| number * STEP).collect();
    if is_reversed {
        positions.reverse();
    }
    node.mine(&[]);
    for position in &positions {
        node.mine(&[Tx::payment_to(keys.account(*position), 5)]);
        (0..3).for_each(|_| node.mine(&[]));
    }
    node.mine(&[Tx::payment_to(keys.account(60 * STEP + 2), 5)]);
    // The first block comes after the later ones.
    let url = provider(&node.serve("no such call"), |call| {
        tokio::task::block_in_place(|| pause(if call["params"][0] == "0x1" { 300 } else { 0 }));
        None
    });
    place.write("watch.csv", format!("{},shop\n", keys.public));
    let scan = format!("scan --rpc {url} --from 1 --to 241 --confirmations 1 --watch watch.csv --gap 10");
    for round in 0..kills {
        let _killed = place.start(&scan);
        pause(150 + 110 * round);
    }
    let scans: Vec<_> = (0..workers).map(|_| place.start(&scan)).collect();
    assert!(scans.into_iter().all(|mut scan| scan.exit_code() == Some(0)));
    let expected = positions.iter().map(|position| format!("0/{position} {:#x} shop true", keys.account(*position)));
    assert_eq!(confirmed(place, "derivation address label creditable"), expected.collect::<Vec<_>>());

    assert_eq!(place.status()["stray_payment"]["derivation"], "0/542");
    assert!(place.run("status").contains("--gap 11"));
    place.run(&format!("watch add {} --gap 11", keys.public));
    place.run(&scan.replace("--gap 10", ""));
    assert_eq!(confirmed(place, "derivation").last().unwrap(), "0/542");
    assert_eq!(place.status()["warnings"], json!([]));
}

#[test]
fn every_deposit_within_the_gap_is_found_in_one_catch_up() {
    catch_up(&Place::new(), false, 1, 0);
}

#[test]
fn so_it_is_when_the_highest_address_is_paid_first_and_two_workers_share_the_work() {
    catch_up(&Place::new(), true, 2, 0);
}

#[test]
fn so_it_is_through_kills() {
    catch_up(&Place::new(), true, 1, 6);
}

#[test]
fn a_window_moves_before_its_block_is_judged_and_change_tells_a_payout_from_a_sweep() {
    let (place, node, keys) = (Place::new(), Bitcoind::start(), Keys::for_regtest(1));
    let coins = [0, 2, 4, 6].map(|position| pay(&node, &keys.address(0, position)));
    let spend = |coin, outputs: &[(u32, u32)]| {
        let addresses: Vec<_> = outputs.iter().map(|(branch, position)| keys.address(*branch, *position)).collect();
        let tx = Bitcoind::spend(&[coin], &vec![(STRANGER, 100); outputs.len()]);
        Bitcoind::to(tx, &addresses.iter().map(String::as_str).collect::<Vec<_>>())
    };
    let sweep = spend(&coins[3], &[(0, 1)]);
    let payout = spend(&coins[2], &[(1, 0), (0, 3)]);
    let out_of_change = spend(&payout, &[(1, 1), (0, 5)]);
    node.mine(&[&coins[3], &coins[2], &coins[1], &coins[0], &sweep, &payout, &out_of_change]);
    place.run(&format!("watch add {} --gap 2", keys.descriptor()));
    place.run(&format!("scan --rpc {} --from 1 --to 1 --confirmations 1", node.url));
    assert_eq!(
        confirmed(&place, "derivation role creditable own_funds")[4..],
        [
            "0/1 deposit false true",
            "1/0 treasury false true",
            "0/3 deposit true true",
            "1/1 treasury false true",
            "0/5 deposit true true"
        ]
    );
    assert_eq!(place.events().len(), 9 + 3, "each spend is a withdrawal");
    assert_eq!(place.run("watch next").trim(), keys.address(0, 7));
}

/// Two processes on one store hand out addresses at once.
pub fn hand_out_at_once(place: &Place) {
    let (node, keys) = (Bitcoind::start(), Keys::for_regtest(2));
    for _ in 0..20 {
        node.mine(&[]);
    }
    let scan = format!("scan --rpc {} --from 1 --confirmations 1 --listen 0", node.url);
    let scans = [place.start(&scan), place.start(&scan)];
    place.wait_for_checkpoint(20);
    let apis = scans.each_ref().map(|scan| scan.api());
    let (status, refusal) = request("POST", &format!("{}/v1/watch/next", apis[0]), &[], &json!({}));
    assert!(status == 400 && text(&refusal["error"]).contains("no such wallet"), "{refusal}");
    post(&format!("{}/v1/watch", apis[0]), &json!({ "address": keys.descriptor(), "gap": 3, "label": "shop" }));
    let read_before = node.calls("getblock").len();

    let take =
        |api: &str, number| post(&format!("{api}/v1/watch/next"), &json!({ "label": format!("invoice {number}") }));
    let taken: Vec<Value> = std::thread::scope(|threads| {
        let takers = [0, 1, 2, 3].map(|taker| {
            let api = &apis[taker % 2];
            threads.spawn(move || (0..40).map(|turn| take(api, taker * 40 + turn)).collect::<Vec<_>>())
        });
        takers.into_iter().flat_map(|taker| taker.join().unwrap()).collect()
    });
    let addresses: BTreeSet<_> = taken.iter().map(|one| text(&one["address"]).to_owned()).collect();
    assert_eq!(addresses, (0..160).map(|position| keys.address(0, position)).collect());
    assert_eq!(get(&format!("{}/v1/watch/wallets", apis[1]))["branches"].as_array().unwrap().len(), 4);

    let last = taken.iter().find(|one| one["derivation"] == "0/159").unwrap();
    node.mine(&[&pay(&node, text(&last["address"]))]);
    place.wait_for_checkpoint(21);
    assert_eq!(confirmed(place, "derivation label"), [format!("0/159 {}", text(&last["label"]))]);
    wait_until("an empty backlog", || place.status()["backlog"] == 0);
    assert!(node.calls("getblock").len() - read_before < 5, "no block is read again for a shop's own invoices");
}

#[test]
fn no_address_is_handed_out_twice() {
    hand_out_at_once(&Place::new());
}

#[test]
fn a_wallet_is_one_however_it_is_written_and_also_after_it_was_removed() {
    let (place, node, keys) = (Place::new(), Bitcoind::start(), Keys::for_regtest(3));
    let (receiving, other) = (format!("wpkh([00000000/84h/0h/0h]{}/0/*)", keys.public), Keys::for_regtest(4));
    place.run(&format!("watch add {} --label shop", keys.descriptor()));
    place.fails("watch next", 2, "run a scan first");
    let scan = |last| place.run(&format!("scan --rpc {} --from 1 --to {last} --confirmations 1", node.url));
    scan(node.mine(&[&pay(&node, &other.address(0, 0))]));

    place.run(&format!("watch add {} --label by-hand", keys.address(0, 1)));
    place.run(&format!("watch add {receiving}"));
    let next = |wallet: &str| place.run(&format!("watch next {wallet}")).trim().to_owned();
    assert_eq!([next(""), next(&receiving), next("shop")], [0, 2, 3].map(|position| keys.address(0, position)));
    assert_eq!(place.run("watch list").matches(",0/").count(), 4 + 20);

    assert!(place.run(&format!("watch remove {}", keys.descriptor())).contains("removed 1 of 1"));
    place.fails("watch next", 2, "no such wallet");
    scan(node.mine(&[&pay(&node, &keys.address(0, 4))]));
    assert_eq!(place.events().len(), 0);
    place.run(&format!("watch add {receiving} {} --since 1", other.descriptor()));
    place.fails("watch next", 2, "several wallets");
    assert_eq!(next(&receiving), keys.address(0, 5));
    assert!(place.log_of(&format!("watch next {receiving}")).contains("still to be read from block 1"));
    scan(2);
    assert_eq!(confirmed(&place, "derivation"), ["0/0", "0/4"]);
}

#[test]
fn one_key_on_two_chains_has_one_count() {
    let (place, keys, nodes) = (Place::new(), Keys::new(5, NetworkKind::Main), [1337, 1338].map(Geth::new));
    for (node, position) in nodes.iter().zip([25, 15]) {
        node.mine(&[]);
        node.mine(&[Tx::payment_to(keys.account(position), 5)]);
    }
    assert!(place.log_of(&format!("watch add {}", keys.public)).contains("wpkh("), "it may be meant for Bitcoin");
    for (name, node) in [("a", &nodes[0]), ("b", &nodes[1]), ("a", &nodes[0])] {
        place
            .run(&format!("scan --rpc {} --name {name} --from 1 --to 1 --confirmations 1", node.serve("no such call")));
    }
    assert_eq!(confirmed(&place, "chain derivation"), ["b 0/15", "a 0/25"]);
    let next = ["a", "b"].map(|chain| place.run(&format!("watch next --chain {chain}")));
    assert_eq!(next, [26, 27].map(|position| format!("{:#x}\n", keys.account(position))));

    place.run("watch next --label alice");
    let late = Geth::new(1339);
    late.mine(&[]);
    late.mine(&[Tx::payment_to(keys.account(28), 5)]);
    place.run(&format!("scan --rpc {} --name c --from 1 --to 1 --confirmations 1", late.serve("no such call")));
    assert_eq!(confirmed(&place, "chain label")[2], "c alice");
}

#[test]
fn a_wallet_that_no_chain_reads_is_named_and_a_private_key_is_kept_nowhere() {
    let (place, node, keys) = (Place::new(), Bitcoind::start(), Keys::new(6, NetworkKind::Main));
    place.run(&format!("watch add {}", keys.descriptor()));
    let scan = format!("scan --rpc {} --from 1 --to {} --confirmations 1", node.url, node.mine(&[]));
    place.fails(&scan, 0, "xpub is for a mainnet, but the chain is bitcoin-regtest");
    let private = Keys::for_regtest(6).private.to_string();
    for line in
        ["add KEY", "add wpkh(KEY/0/*)", "remove KEY", "next KEY", "next --label KEY", "list KEY", "add x --gap KEY"]
    {
        assert!(
            !place.fails(&format!("watch {}", line.replace("KEY", &private)), 2, "").contains(&private[20..]),
            "{line}"
        );
    }
    assert!(!String::from_utf8_lossy(&std::fs::read(place.path("chaintap.db")).unwrap()).contains(&private[20..]));
}

#[test]
fn what_was_said_of_a_wallet_stays_when_a_file_lists_it_again() {
    let (place, node, keys) = (Place::new(), Bitcoind::start(), Keys::for_regtest(7));
    let odd = format!("wpkh({}/1/*)", keys.public);
    node.mine(&[&pay(&node, &keys.address(1, 30))]);
    place.run(&format!("watch add {odd} --role deposit --gap 40 --label shop --since 1"));
    place.write("watch.csv", &odd);
    place.run(&format!("scan --rpc {} --from 2 --to {} --confirmations 1 --watch watch.csv", node.url, node.mine(&[])));
    assert_eq!(confirmed(&place, "derivation label creditable"), ["1/30 shop true"]);
    assert!(place.run("watch list").contains(&format!("{odd},shop,,bitcoin-regtest,deposit,40,")));
}

#[test]
fn wallets_that_share_addresses_are_not_watched_together() {
    let (place, node) = (Place::new(), Bitcoind::start());
    place.run(&format!("scan --rpc {} --from 1 --to {} --confirmations 1", node.url, node.mine(&[])));
    let [a, b] = [1, 2].map(|seed| Keys::for_regtest(seed).public);
    for keys in [format!("{a}/0/*,{b}/0/*"), format!("{b}/0/*,{a}/0/*")] {
        let [wrong, right] = ["multi", "sortedmulti"].map(|name| format!("wsh({name}(2,{keys}))"));
        place.run(&format!("watch add {wrong}"));
        place.fails(&format!("watch add {right}"), 2, "share some of their addresses");
        place.fails(&format!("watch add {right} {wrong} --gap 7"), 2, "share some of their addresses");
        place.run(&format!("watch remove {wrong}"));
        place.run(&format!("watch add {right}"));
        let (address, list) = (place.run("watch next"), place.run("watch list"));
        assert!(list.contains(address.trim()) && list.matches(",0/").count() > 20, "{list}");
        place.run(&format!("watch remove {right}"));
    }
}

/// Its addresses are derived and written in several batches.
pub fn import_a_wide_window(place: &Place) {
    let (node, keys) = (Bitcoind::start(), Keys::for_regtest(9));
    place.run(&format!("scan --rpc {} --from 1 --to {} --confirmations 1", node.url, node.mine(&[])));
    place.run(&format!("watch add {} --gap 1500", keys.descriptor()));
    let list = place.run("watch list");
    let cells = list.lines().filter_map(|line| line.split(',').next());
    let listed: BTreeSet<_> = cells.filter(|cell| cell.starts_with("bcrt")).map(str::to_owned).collect();
    let derived: BTreeSet<_> = (0..3000).map(|number| keys.address(number % 2, number / 2)).collect();
    assert_eq!(listed.symmetric_difference(&derived).next(), None);

    let last = node.mine(&[&pay(&node, &keys.address(0, 1499)), &pay(&node, &keys.address(1, 1499))]);
    place.run(&format!("scan --rpc {} --to {last} --confirmations 1", node.url));
    assert_eq!(confirmed(place, "derivation"), ["0/1499", "1/1499"]);
}

#[test]
fn a_wide_window_is_watched_whole() {
    import_a_wide_window(&Place::new());
}

#[test]
fn an_address_beyond_the_window_is_no_stranger_and_a_skipped_block_is_not_read_again() {
    let (place, node, keys) = (Place::new(), Bitcoind::start(), Keys::for_regtest(8));
    let coin = pay(&node, &keys.address(0, 50));
    let sweep = Bitcoind::to(Bitcoind::spend(&[&coin], &[(STRANGER, 9)]), &[&keys.address(0, 0)]);
    node.poison(&[node.mine(&[])]);
    node.mine(&[&coin, &sweep]);
    place.run(&format!("watch add {}", keys.descriptor()));
    let _scan = place.start(&format!("scan --rpc {} --from 1 --confirmations 1", node.url));
    place.wait_for_failure();
    place.run("skip 1");
    place.wait_for_checkpoint(2);
    assert_eq!(confirmed(&place, "derivation creditable"), ["0/0 false"]);
    place.run(&format!("watch add {} --gap 200", keys.descriptor()));
    wait_until("the past", || confirmed(&place, "derivation creditable") == ["0/0 false", "0/50 true"]);
}
