//! EVM networks with rules of their own, and forks that bring a new type, on blocks that the tests build.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::support::{Geth, Place, Tx, proxy, text, wait_for};

const OURS: u8 = 0xaa;
const TOKEN: &str = "0x00000000000000000000000000000000000000cc";
const TRANSFER: &str = "Transfer(address,address,uint256)";
/// For an endpoint that has every call.
const NOTHING: &str = "-";

fn watching() -> Place {
    let place = Place::new();
    place.write("watch.csv", Geth::address(OURS));
    place
}

fn scan(endpoints: &str, last: u64) -> String {
    format!("scan --rpc {endpoints} --from 0 --to {last} --watch watch.csv")
}

/// The amount of each deposit, and whether it is verified, by amount.
fn confirmed(place: &Place) -> Vec<(u64, bool)> {
    let events = place.events().into_iter().filter(|event| event["type"] == "deposit.confirmed");
    let mut found: Vec<_> = events.map(|e| (text(&e["amount"]).parse().unwrap(), e["verified"] == true)).collect();
    found.sort();
    found
}

fn deposits(endpoints: &str, last: u64) -> Vec<(u64, bool)> {
    let place = watching();
    place.run(&scan(endpoints, last));
    confirmed(&place)
}

#[track_caller]
fn refusal(endpoints: &str, last: u64) -> String {
    let place = watching();
    let _scan = place.start(&scan(endpoints, last));
    place.wait_for_failure()
}

/// A node that changes what `pointer` leads to in each result of `method`.
fn liar(
    node: &str,
    method: &'static str,
    pointer: &'static str,
    value: impl Fn() -> Value + Send + Sync + 'static,
) -> String {
    proxy(node, move |call, reply| {
        if let Some(field) = reply["result"].pointer_mut(pointer).filter(|_| call["method"] == method) {
            *field = value();
        }
    })
}

/// A plain payment of 1, and one of 2 under a new type that also logs a transfer of 3.
fn forked(has_odd_receipt: bool) -> Geth {
    let node = Geth::new(1337);
    let novel = Tx::payment(OURS, 2).logging(TOKEN, TRANSFER, &[1, OURS], 3).of_type(0x55, has_odd_receipt);
    node.mine(&[Tx::payment(OURS, 1), novel]);
    node
}

#[test]
fn a_new_type_stops_no_scan_and_what_it_leaves_unproved_says_so() {
    for (has_odd_receipt, lacking, is_rest_proved) in
        [(false, NOTHING, true), (false, "Raw", false), (true, NOTHING, false), (true, "Raw", false)]
    {
        let place = watching();
        let scan =
            place.start(&format!("scan --rpc {} --from 0 --watch watch.csv", forked(has_odd_receipt).serve(lacking)));
        place.wait_for_checkpoint(0);
        assert_eq!(confirmed(&place), [(1, is_rest_proved), (2, false), (3, is_rest_proved)]);
        let warning = wait_for("the warning", || place.status()["warnings"][0]["cause"].as_str().map(str::to_owned));
        assert!(warning.contains("type 0x55") && scan.log().matches(&warning).count() == 1);
    }
}

#[test]
fn a_node_cannot_use_a_new_type_to_slip_in_a_verified_transfer() {
    let (block, plain) = ("eth_getBlockByNumber", Geth::new(1337));
    plain.mine(&[Tx::payment(OURS, 1)]);
    let disguised = |lacking| {
        let relabelled = liar(&plain.serve(lacking), block, "/transactions/0/type", || json!("0x55"));
        liar(&relabelled, block, "/transactions/0/value", || json!("0x9"))
    };
    assert!(refusal(&disguised(NOTHING), 0).contains("not of its named type"));
    assert_eq!(deposits(&disguised("Raw"), 0), [(9, false)]);
    assert_eq!(deposits(&format!("{} --rpc {}", disguised("Raw"), plain.serve("Raw")), 0), [(1, true)]);

    let minting = proxy(&forked(false).serve(NOTHING), |_, reply| {
        if let Some(tx) = reply["result"].pointer_mut("/transactions/1") {
            (tx["from"], tx["mint"]) = (json!(Geth::address(OURS)), json!("0x9"));
        }
    });
    assert_eq!(deposits(&minting, 0), [(1, true), (2, false), (3, true), (9, false)]);

    let (honest, lies) = (forked(true).serve("Raw"), AtomicU64::new(9));
    let amount = |amount: u64| json!(format!("0x{amount:064x}"));
    let erratic = liar(&honest, "eth_getBlockReceipts", "/1/logs/0/data", move || amount(lies.fetch_add(1, Relaxed)));
    assert!(refusal(&erratic, 0).contains("two readings"));
    let steady = liar(&honest, "eth_getBlockReceipts", "/1/logs/0/data", move || amount(9));
    assert!(refusal(&format!("{steady} --rpc {honest}"), 0).contains("two readings"));
    let accomplice = proxy(&steady, |_, _| {});
    assert!(refusal(&format!("{steady} --rpc {accomplice} --rpc {honest} --quorum 3"), 0).contains("disagree"));
}

/// Block N pays N. Blocks 1 and 2 are settled together by block 4, and none settles block 5.
fn avalanche(chain_id: u64) -> Geth {
    let node = Geth::new(chain_id);
    node.mine_settling(&[], Some(0));
    for (amount, settled) in [(1, 0), (2, 0), (3, 0), (4, 2), (5, 4)] {
        node.mine_settling(&[Tx::payment(OURS, amount), Tx::payment(OURS, 99).failed()], Some(settled));
    }
    node
}

#[test]
fn avalanches_receipts_are_proved_by_the_header_that_settles_them() {
    let expected = [(1, true), (2, true), (3, true), (4, true), (5, false)];
    for chain_id in [43114, 4242] {
        assert_eq!(deposits(&avalanche(chain_id).serve(NOTHING), 5), expected);
    }
    let honest = avalanche(43114).serve(NOTHING);
    let forged = liar(&honest, "eth_getBlockReceipts", "/1/status", || json!("0x1"));
    assert!(refusal(&forged, 4).contains("settles do not give its receipts root"));
    assert_eq!(deposits(&format!("{forged} --rpc {honest}"), 4), expected[..4]);
}

#[test]
fn an_avalanche_deposit_that_was_seen_unproved_is_confirmed_proved() {
    let (place, node) = (watching(), avalanche(43114));
    let settled_is_final = proxy(&node.serve(NOTHING), {
        let url = node.serve(NOTHING);
        move |call, reply| {
            if call["params"][0] == "finalized" {
                let call = json!({ "method": call["method"], "params": [reply["result"]["settledHeight"]] });
                *reply = tokio::task::block_in_place(|| crate::support::post(&url, &call));
            }
        }
    });
    let _scan = place.start(&format!("scan --rpc {settled_is_final} --from 5 --watch watch.csv"));
    assert_eq!(
        wait_for("the sighting", || place.status()["head"].as_u64().and_then(|_| place.events().pop()))["verified"],
        false
    );
    node.mine_settling(&[], Some(5));
    place.wait_for_checkpoint(5);
    assert_eq!(confirmed(&place), [(5, true)]);
}

#[test]
fn a_state_sync_that_only_its_receipt_shows_is_found_without_block_receipts() {
    let node = Geth::new(137);
    for (transactions, amount) in [(&[][..], 2), (&[Tx::payment(OURS, 1)], 3)] {
        node.mine(transactions);
        node.add_state_sync(&Tx::default().logging(TOKEN, TRANSFER, &[0, OURS], amount));
    }
    for lacking in [NOTHING, "BlockReceipts"] {
        assert_eq!(deposits(&node.serve(lacking), 1), [(1, true), (2, false), (3, false)]);
    }
    let lagging = proxy(&node.serve(NOTHING), |call, reply| {
        if text(&call["method"]).contains("Receipt") {
            reply["result"].take();
        }
    });
    assert!(refusal(&lagging, 0).contains("null"));
}

#[test]
fn celos_token_is_its_coin_and_counts_once() {
    let (place, node) = (watching(), Geth::new(42220));
    let celo = "0x471ece3750da237f93b8e339c536989b8978a438";
    node.mine(&[Tx::payment(OURS, 1), Tx::payment(1, 0).logging(celo, TRANSFER, &[1, OURS], 2)]);
    place.run(&scan(&node.serve(NOTHING), 0));
    assert_eq!(confirmed(&place), [(1, true), (2, true)]);
    assert!(place.events().iter().all(|event| event["asset"] == "native" && event["creditable"] == true));
}

#[test]
fn a_dialect_is_kept_by_the_store_and_not_changed_under_its_blocks() {
    let (place, node) = (watching(), Geth::new(4242));
    let (minter, added) = ("0x481c034c6d9441db23ea48de68bcae812c5d39ba", "AddedReceiver(uint256,address,address)");
    (1..=2).for_each(|amount| node.mine(&[Tx::payment(1, amount).logging(minter, added, &[OURS, 1], amount)]));
    let url = node.serve(NOTHING);
    assert_eq!(deposits(&url, 1), []);
    place.fails(&format!("{} --dialect gnossis", scan(&url, 0)), 2, "gnosis");
    place.run(&format!("{} --dialect gnosis", scan(&url, 0)));
    place.fails(&format!("{} --dialect polygon", scan(&url, 1)), 2, "read in the dialect gnosis");
    place.run(&scan(&url, 1));
    assert_eq!((confirmed(&place), &place.status()["dialect"]), (vec![(1, true), (2, true)], &json!("gnosis")));
}

#[test]
fn a_failed_payment_is_no_deposit_even_if_its_receipt_has_a_root_too() {
    let node = Geth::new(1337);
    node.mine(&[Tx::payment(OURS, 1), Tx::payment(OURS, 2).failed()]);
    let url = proxy(&node.serve(NOTHING), |_, reply| {
        for receipt in reply["result"].as_array_mut().into_iter().flatten() {
            (receipt["root"], receipt["gasUsed"]) = (json!(format!("0x{:064x}", 7)), json!("0x1"));
        }
    });
    assert_eq!(deposits(&url, 0), [(1, true)]);
    assert_eq!(deposits(&format!("{url} --no-verify"), 0), [(1, false)]);
}

#[test]
fn a_store_and_a_folder_keep_the_name_that_a_network_had_before_it_was_built_in() {
    let (place, node) = (watching(), Geth::new(59144));
    (1..=2).for_each(|amount| node.mine(&[Tx::payment(OURS, amount)]));
    let url = node.serve(NOTHING);
    for (last, name) in [(0, "--name evm-59144"), (1, "")] {
        place.run(&format!("{} {name}", scan(&url, last)));
        place.run(&format!("export --rpc {url} --from 0 --to {last} --out out --format jsonl {name}"));
    }
    let named = [place.events(), place.rows("transfers")].concat();
    assert!(named.len() == 4 && named.iter().all(|row| text(&row["transfer_id"]).starts_with("evm-59144:")));
}

#[test]
fn a_quorum_compares_what_is_said_of_a_new_type_even_where_both_roots_hold() {
    let honest = forked(false).serve(NOTHING);
    for (field, value) in [("/transactions/1/value", "0x9".to_owned()), ("/transactions/1/from", Geth::address(7))] {
        let changed = liar(&honest, "eth_getBlockByNumber", field, move || json!(value));
        assert!(refusal(&format!("{changed} --rpc {honest} --quorum 2"), 0).contains("disagree"), "{field}");
    }
}

#[test]
fn a_quorum_must_agree_on_the_header_that_settles_a_block() {
    // Block 1 is the same on both, since its header says nothing of how its payment ended.
    let [honest, forger] = [Tx::payment(OURS, 9).failed(), Tx::payment(OURS, 9)].map(|payment| {
        let node = Geth::new(43114);
        node.mine_settling(&[], Some(0));
        node.mine_settling(&[payment], Some(0));
        node.mine_settling(&[], Some(1));
        node.serve(NOTHING)
    });
    assert_eq!(deposits(&forger, 1), [(9, true)]);
    assert!(refusal(&format!("{forger} --rpc {honest} --quorum 2"), 1).contains("disagree"));
}

#[test]
fn a_made_up_type_at_the_tip_is_held_against_a_spare_endpoint_before_it_is_confirmed() {
    let (place, node) = (watching(), Geth::new(1337));
    node.mine(&[]);
    let (block, honest) = ("eth_getBlockByNumber", node.serve("Raw"));
    let disguised =
        liar(&liar(&honest, block, "/transactions/0/type", || json!("0x55")), block, "/transactions/0/value", || {
            json!("0x9")
        });
    let _scan = place.start(&format!("scan --rpc {disguised} --rpc {honest} --confirmations 2 --watch watch.csv"));
    wait_for("the scan", || place.status()["head"].as_u64());
    for amount in 1..=3 {
        node.mine(&[Tx::payment(OURS, amount)]);
        place.wait_for_checkpoint(amount - 1);
    }
    assert_eq!(confirmed(&place), [(1, true), (2, true)]);
}
