//! The families whose nodes know only their present balances. Each test states those by hand.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{explained, outcomes, reconciled, unsettled};
use crate::support::java_tron::{self, JavaTron, USDT, account, base58, bytes, number, word};
use crate::support::validator::{self, Validator, address};
use crate::support::{Action, Nodeos, Place, front, lines, scan_to, text};

#[test]
fn antelope_is_compared_at_its_head_with_the_blocks_that_are_not_final() {
    let (place, node, held) = (Place::new(), Nodeos::start(), Arc::new(Mutex::new(vec![500_000])));
    let balances = held.clone();
    let url = front(&node.url, move |path, call| {
        let mut held = balances.lock().unwrap();
        let amount = (path == "/v1/chain/get_currency_balance" && call["account"] == "exchange")
            .then(|| if held.len() > 1 { held.remove(0) } else { held[0] })?;
        Some(json!([format!("{}.{:04} EOS", amount / 10_000, amount % 10_000)]))
    });
    let pay = |amounts: std::ops::RangeInclusive<u64>| {
        for amount in amounts {
            node.mine(&Action::transfer("alice", "exchange", amount, ""), &[]);
        }
    };
    let has = |amounts: &[u64]| *held.lock().unwrap() = amounts.to_vec();
    place.write("watch.csv", "exchange\n");
    place.write("assets.csv", "contract,symbol\neosio.token,EOS\n");
    let (scan, rpc) =
        (|last| place.run(&format!("{} --assets assets.csv", scan_to(last, &url))), format!("--rpc {url}"));
    let told = |code| lines(&reconciled(&place, &rpc, code), "outcome block expected actual", &[]);
    pay(1..=5);
    scan(2);
    assert_eq!(told(0), ["opened 5 500000 500000"]);

    node.mine(&Action::transfer("alice", "bob", 1, ""), &[Action::transfer("bob", "exchange", 60, "")]);
    node.mine(&Action::issue("exchange", 700), &[Action::transfer("exchange", "bob", 300, "")]);
    pay(8..=9);
    scan(6);
    // The first reading holds a payment that is in no block.
    has(&[999_999, 500_477]);
    assert_eq!(told(0), ["agrees 9 500477 500477"]);
    has(&[500_478]);
    assert_eq!(told(3), ["differs 9 500477 500478"]);
    has(&[1, 2, 3, 4, 5, 6]);
    assert_eq!(told(1), ["unknown 6 null null"]);
    assert_eq!(
        unsettled(&reconciled(&place, &format!("{rpc} --at 5"), 1), "cause"),
        ["the node knows only its present, which is block 9"]
    );
}

#[test]
fn antelope_explains_an_inline_transfer_that_a_scan_without_traces_has_missed() {
    let (place, node) = (Place::new(), Nodeos::start());
    let inline = Action::transfer("bob", "exchange", 5, "");
    for _ in 0..5 {
        node.mine(&Action::transfer("alice", "exchange", 5, ""), std::slice::from_ref(&inline));
    }
    place.write("watch.csv", "exchange\n");
    place.run(&format!("{} --no-traces", scan_to(2, &node.url)));
    let url =
        front(&node.url, |path, _| (path == "/v1/trace_api/get_transaction_trace").then(|| json!({ "block_num": 2 })));
    let hash = place.events()[1]["tx_hash"].clone();
    let explanation = explained(&place, text(&hash), &format!("--rpc {url}"));
    assert_eq!(outcomes(&explanation), ["5 reported", "5 needs_traces"]);
    assert!(explanation["transfers"][1]["transfer_id"].is_null(), "the id may be another transfer's in this store");
    let unindexed = explained(&place, &"1".repeat(64), &format!("--rpc {}", node.url));
    assert!(text(&unindexed["chains"][0]["advice"]).contains("trace_api"));
}

#[test]
fn tron_counts_fees_stake_and_rewards() {
    const OURS: java_tron::Account = account(1);
    const STRANGER: java_tron::Account = account(2);
    use java_tron::Tx;
    let (place, node, held) = (Place::new(), JavaTron::with(&[]), Arc::new(Mutex::new([50_000_000, 70, 900])));
    let (balances, failed) = (held.clone(), Tx::unlogged(USDT, OURS, STRANGER, 5).result(Some(("REVERT", 2))));
    let failed_id = failed.id();
    let url = front(&node.url(), move |path, call| {
        let ([trx, btt, usdt], owner): ([u64; 3], _) = (*balances.lock().unwrap(), const_hex::encode(OURS));
        match path {
            "/walletsolidity/getaccount" if call["address"] == owner => {
                Some(json!({ "balance": trx, "assetV2": [{ "key": "1002000", "value": btt }] }))
            }
            "/walletsolidity/triggerconstantcontract" if call["parameter"] == word(&OURS[1..]) => {
                Some(json!({ "result": { "result": true }, "constant_result": [word(&usdt.to_be_bytes())] }))
            }
            "/wallet/gettransactioninfobyid" if call["value"] == failed_id => {
                Some(json!({ "id": failed_id, "blockNumber": 4 }))
            }
            "/wallet/gettransactioninfobyid" => Some(json!({})),
            "/wallet/gettransactionfrompending" => Some(json!({ "txID": call["value"] })),
            _ => None,
        }
    });
    place.write("watch.csv", base58(OURS));
    place.write("assets.csv", format!("contract\n{}\n1002000\n", base58(USDT)));
    let (scan, rpc) =
        (|last| place.run(&format!("{} --assets assets.csv", scan_to(last, &url))), format!("--rpc {url}"));
    scan(1);
    assert_eq!(
        unsettled(&reconciled(&place, &rpc, 0), "outcome actual"),
        ["opened 50000000", "opened 70", "opened 900"]
    );

    let mut reward = Tx::new(13, &[bytes(1, &OURS)]);
    reward.info["withdraw_amount"] = json!(333);
    let stake = Tx::new(54, &[bytes(1, &OURS), number(2, 2_000_000)]);
    node.mine(&[
        Tx::trx(OURS, STRANGER, 10),
        Tx::trc20(USDT, OURS, STRANGER, 400),
        Tx::trc10(STRANGER, OURS, "1002000", 7),
        failed.clone(),
        stake,
        reward,
    ]);
    node.finalize();
    *held.lock().unwrap() = [50_000_000 - 10 - 5 * 1_100_000 - 2_000_000 + 333, 77, 500];
    // With the new blocks read aside, and then from the store.
    assert!(unsettled(&reconciled(&place, &rpc, 0), "outcome").is_empty());
    scan(4);
    assert!(unsettled(&reconciled(&place, &rpc, 0), "outcome").is_empty());
    assert_eq!(lines(&place.events()[..2], "tx_fee nonce log_index", &[]), ["1100000 null null", "1100000 null 0"]);
    held.lock().unwrap()[2] -= 1;
    assert_eq!(unsettled(&reconciled(&place, &rpc, 3), "difference"), ["-1"]);

    let payout = explained(&place, &format!("0x{}", failed.id()), &rpc);
    assert_eq!(lines(payout["chains"].as_array().unwrap(), "status is_payout tx_fee", &[]), ["failed true 1100000"]);
    assert_eq!(explained(&place, &"1".repeat(64), &rpc)["status"], "pending");
}

#[test]
fn solana_counts_fees_and_sums_an_owners_token_accounts() {
    use validator::{FEE, Tx};
    let (place, node) = (Place::new(), Validator::with(&[]));
    let [slot, lamports] = [1, 1_000_000].map(|value| Arc::new(AtomicU64::new(value)));
    let (payout, answers) = (Tx::sol("hot", "stranger", 100), (slot.clone(), lamports.clone()));
    let url = front(&node.url(), move |_, call| {
        let (slot, lamports) = (answers.0.load(SeqCst), answers.1.load(SeqCst));
        let tokens = |amount: u64| {
            let info = json!({ "tokenAmount": { "amount": amount.to_string() } });
            json!({ "account": { "data": { "parsed": { "info": info } } } })
        };
        let value = match text(&call["method"]) {
            "getMultipleAccounts" if slot == 1 => json!([{ "lamports": lamports }]),
            "getBalance" if slot > 1 => json!(lamports),
            "getTokenAccountsByOwner" => [40, 2].into_iter().chain((slot > 1).then_some(9)).map(tokens).collect(),
            "getSignatureStatuses" => json!([{ "slot": 3, "confirmationStatus": "finalized" }]),
            _ => return None::<Value>,
        };
        Some(json!({ "result": { "context": { "slot": slot }, "value": value } }))
    });
    place.write("watch.csv", address("hot"));
    place.write("assets.csv", format!("mint\n{}\n", address("USDC")));
    let (scan, rpc) =
        (|last| place.run(&format!("{} --assets assets.csv", scan_to(last, &url))), format!("--rpc {url}"));
    scan(1);
    assert_eq!(unsettled(&reconciled(&place, &rpc, 0), "outcome actual"), ["opened 1000000", "opened 42"]);

    let deposit = Tx::signed_by(&["stranger"]).token_account("new", None, Some(("hot", "USDC", 9)));
    node.fill(3, &[payout.clone(), Tx::signed_by(&["hot"]).fails(json!("InvalidAccountData")), deposit]);
    node.edit(3, |block| {
        block["rewards"] = json!([{ "pubkey": address("hot"), "lamports": -7, "rewardType": "Rent" }])
    });
    node.fill(6, &[Tx::sol("stranger", "hot", 30)]).finalize();
    slot.store(6, SeqCst);
    lamports.store(1_000_000 - 100 - 2 * FEE - 7 + 30, SeqCst);
    scan(3);
    assert_eq!(lines(&reconciled(&place, &rpc, 0), "outcome block", &[]), ["agrees 6"; 2]);
    lamports.fetch_add(1, SeqCst);
    assert_eq!(unsettled(&reconciled(&place, &rpc, 3), "asset difference"), ["native 1"]);

    let fate = explained(&place, &payout.signature(), &rpc);
    let paid = json!([{ "to": address("stranger"), "asset": "native", "amount": "100" }]);
    assert_eq!([&fate["chains"][0]["tx_fee"], &fate["chains"][0]["paid"]], [&json!("5000"), &paid]);
    assert!(outcomes(&fate).contains(&"100 reported".to_owned()));
    place.fails(&format!("explain {} {rpc}", "1f".repeat(32)), 2, "another kind of chain");
}
