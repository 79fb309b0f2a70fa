//! The twelve ways in which scanners of Tron credit wrongly or miss a deposit.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::*;
use crate::support::wait_for;

fn warning(place: &Place) -> Value {
    wait_for("a warning", || place.status()["warnings"].get(0).cloned())
}

#[test]
fn a_failed_call_moves_nothing_though_it_keeps_its_value_and_its_logs() {
    for result in [Some(("REVERT", 2)), Some(("OUT_OF_TIME", 11)), Some(("DEFAULT", 0)), Some(("NEWER", 16)), None] {
        let failed = |from| {
            let call = Tx::call(from, CUSTOMER, &[number(3, 5), number(5, 6), number(6, 1_002_000)]);
            call.logs_transfer(USDT, from, CUSTOMER, 7).internal("call", CONTRACT, CUSTOMER, trx(8)).result(result)
        };
        let events = events_of(&[failed(STRANGER), failed(HOT)], "--traces");
        assert_eq!(told(&events, "type address amount"), ["withdrawal.failed hot 5"], "{result:?}");
    }
}

#[test]
fn short_infos_are_a_failed_fetch() {
    let node = JavaTron::with(&[Tx::trx(STRANGER, HOT, 1), Tx::trc20(FAKE, STRANGER, CUSTOMER, 2)]);
    for (kept, flags, cause) in [(0, "", "no infos"), (1, "", "info is missing"), (1, "--no-verify", "info is missing")]
    {
        let is_short = Arc::new(AtomicBool::new(true));
        let cuts = is_short.clone();
        let url = node.endpoint(move |path, _, (_, reply)| {
            if path == INFOS && cuts.load(SeqCst) {
                reply.as_array_mut().unwrap().truncate(kept);
            }
        });
        let place = place();
        let mut scan = place.start(&format!("{} {flags}", scan_to(1, &url)));
        let error = place.wait_for_failure();
        assert!(error.contains(cause) && error.contains("block 1") && place.events().is_empty(), "{error}");
        is_short.store(false, SeqCst);
        assert_eq!((scan.exit_code(), told(&place.events(), "amount")), (Some(0), vec!["1".into(), "2".into()]));
    }
}

#[test]
fn a_node_that_keeps_no_internal_transactions_is_named() {
    let swap = || Tx::call(STRANGER, CONTRACT, &[]).logs_transfer(USDT, CONTRACT, STRANGER, 1);
    let swaps: Vec<_> = (0..20).map(|_| swap().internal("call", CONTRACT, USDT, json!([{}]))).collect();
    let node = JavaTron::with(&swaps);
    let forgetful = node.endpoint(|path, _, (_, reply)| {
        for info in reply.as_array_mut().into_iter().flatten().filter(|_| path == INFOS) {
            info.as_object_mut().unwrap().remove("internal_transactions");
        }
    });
    assert!(!place().log_of(&format!("{} --traces", scan_to(1, &node.url()))).contains("saveInternalTx"));
    assert!(place().log_of(&scan_to(1, &forgetful)).contains("are not covered; pass --traces"));

    let place = place();
    let scan = place.start(&format!("scan --rpc {forgetful} --from 1 --traces"));
    assert_eq!(warning(&place)["problem"], "transfers may be missed");
    assert!(scan.log().contains("seems not to keep internal transactions") && scan.log().contains("saveInternalTx"));
    let mut doctor = place.start(&format!("doctor --rpc {forgetful} --traces"));
    assert!(doctor.exit_code() == Some(1) && doctor.stdout().contains("saveInternalTx"));
}

#[test]
fn a_rejected_internal_transaction_pays_nothing() {
    let mut payout = Tx::call(STRANGER, CONTRACT, &[])
        .internal("call", CONTRACT, CUSTOMER, trx(1))
        .internal("call", CUSTOMER, CUSTOMER, trx(2))
        .internal("call", CONTRACT, CUSTOMER, trx(3));
    payout.info["internal_transactions"][0]["rejected"] = json!(true);
    assert_eq!(told(&events_of(&[payout], "--traces"), "amount place"), ["3 call:2"]);
}

#[test]
fn staking_is_no_payment() {
    let txs = [
        Tx::new(57, &[bytes(1, &STRANGER), number(2, 1), number(3, 1_000_000), bytes(4, &CUSTOMER)]),
        Tx::new(54, &[bytes(1, &HOT), number(2, 1_000_000), number(3, 1)]),
        Tx::call(STRANGER, CONTRACT, &[])
            .internal("delegateResourceOfEnergy", CONTRACT, CUSTOMER, trx(1))
            .internal("suicide", CONTRACT, CUSTOMER, trx(9))
            .internal("withdrawExpireUnfreezeWhileSuiciding", CONTRACT, CUSTOMER, trx(2)),
    ];
    assert_eq!(told(&events_of(&txs, "--traces"), "type amount"), ["deposit.confirmed 9"]);
}

#[test]
fn internal_transfers_have_the_same_ids_whatever_else_a_node_lists() {
    let token = |id: &str| json!({ "callValue": 3, "tokenId": id });
    let plain = Tx::call(STRANGER, CONTRACT, &[]).internal("create", CONTRACT, CUSTOMER, trx(1));
    let featured = plain.clone().internal("withdrawReward", CONTRACT, CONTRACT, trx(2));
    let ids = |tx: Tx, values| {
        let mut places = told(&events_of(&[tx.internal("suicide", CONTRACT, CUSTOMER, values)], "--traces"), "place");
        places.sort();
        places
    };
    let expected = ["call:0", "call:1:1000001", "call:1:1000002"];
    assert_eq!(ids(plain, json!([{}, token("1000001"), token("1000002")])), expected);
    assert_eq!(ids(featured, json!([{}, { "tokenId": "1000009" }, token("1000002"), token("1000001")])), expected);
}

#[test]
fn trc10_never_passes_for_trx() {
    let txs = [
        Tx::trc10(STRANGER, CUSTOMER, "1000001", 1),
        Tx::trc10(STRANGER, CUSTOMER, "native", 2),
        Tx::call(STRANGER, CONTRACT, &[]).internal(
            "call",
            CONTRACT,
            CUSTOMER,
            json!([{}, { "callValue": 3, "tokenId": "1000001" }]),
        ),
    ];
    let expected = ["trc10 1000001 1 false", "trc10 name:native 2 false", "internal 1000001 3 false"];
    assert_eq!(told(&events_of(&txs, "--traces"), "kind asset amount creditable"), expected);
}

#[test]
fn tokens_move_by_their_logs_and_usdt_without_one_raises_an_alarm() {
    let mut returns_false = Tx::trc20(USDT, STRANGER, CUSTOMER, 1);
    returns_false.info["contractResult"] = json!([word(&[])]);
    let payout = Tx::call(STRANGER, CONTRACT, &[]).logs_transfer(USDT, CONTRACT, CUSTOMER, 2);
    let node = JavaTron::with(&[returns_false, payout, Tx::unlogged(FAKE, STRANGER, CUSTOMER, 3)]);
    let lossy = node.endpoint(|path, _, (_, reply)| {
        if path == INFOS {
            reply[0]["log"] = json!([]);
        }
    });
    for rpc in [node.url(), format!("{lossy} --rpc {}", node.url())] {
        let place = place();
        assert!(!place.log_of(&scan_to(1, &rpc)).contains("USDT"));
        assert_eq!(told(&place.events(), "asset amount"), ["USDT 1", "USDT 2"]);
    }
    let place = place();
    let scan = place.start(&format!("scan --rpc {lossy} --from 1"));
    assert!(text(&warning(&place)["cause"]).contains("logs of USDT transfers, as in block 1"));
    scan.wait_for_log("block 1: the USDT transfer");
}

#[test]
fn an_address_is_the_last_twenty_bytes_whatever_they_or_their_padding_hold() {
    let (doubled, mut short_token) = (account(0x41), account(7));
    short_token[1..3].fill(0);
    let dirty = [TRANSFER, &"f".repeat(64), &word(&doubled)];
    let clean = [TRANSFER, &word(&STRANGER[1..]), &word(&doubled[1..])];
    let tx = Tx::call(STRANGER, CONTRACT, &[]).logs(&doubled[1..], &dirty, &word(&[1]));
    let (place, node) = (Place::new(), JavaTron::with(&[tx.logs(&short_token[3..], &clean, &word(&[2]))]));
    place.write("watch.csv", base58(doubled));
    place.run(&scan_to(1, &node.url()));
    let expected = [[doubled, account(0xff), doubled], [short_token, STRANGER, doubled]];
    assert_eq!(told(&place.events(), "asset from to"), expected.map(|accounts| accounts.map(base58).join(" ")));
}

#[test]
fn a_token_is_its_id_or_the_address_that_logs_and_never_the_contract_that_was_called() {
    let parties = [TRANSFER, &word(&STRANGER[1..]), &word(&CUSTOMER[1..])];
    let txs = [
        Tx::trc20(FAKE, STRANGER, CUSTOMER, 1),
        Tx::call(STRANGER, USDT, &[]).logs_transfer(FAKE, STRANGER, CUSTOMER, 2),
        Tx::call(STRANGER, FAKE, &[]).logs_transfer(USDT, STRANGER, CUSTOMER, 3),
        Tx::trc10(STRANGER, CUSTOMER, "1002001", 4),
        Tx::call(STRANGER, USDT, &[]).logs(&USDT[1..], &parties, &word(&[5]).repeat(2)),
    ];
    let unlisted = ["FAKE 1 false", "FAKE 2 false", "USDT 3 false", "1002001 4 false"];
    assert_eq!(told(&events_of(&txs, ""), "asset amount creditable"), unlisted);
    let place = place();
    let log = place.log_of(&format!("{} --assets assets.csv", scan_to(1, &JavaTron::with(&txs).url())));
    assert_eq!(told(&place.events(), "asset amount creditable"), ["USDT 3 true"]);
    assert!(log.contains("logs a Transfer of no standard shape"));
}

#[test]
fn poison_of_zero_makes_no_event_and_trx_can_have_a_minimum() {
    let poison = Tx::call(STRANGER, USDT, &[]).logs_transfer(USDT, HOT, STRANGER, 0);
    let (place, txs) = (place(), [poison, Tx::trx(STRANGER, CUSTOMER, 999), Tx::trx(STRANGER, CUSTOMER, 1000)]);
    place.write("assets.csv", format!("contract,minimum\nnative,1000\n{},\n", const_hex::encode(USDT)));
    place.run(&format!("{} --assets assets.csv", scan_to(1, &JavaTron::with(&txs).url())));
    assert_eq!(told(&place.events(), "type amount"), ["deposit.confirmed 1000"]);
}

#[test]
fn the_memo_is_the_transactions_and_the_time_the_blocks() {
    let txs = [
        Tx::call(STRANGER, CUSTOMER, &[number(3, 1), bytes(4, b"8")])
            .logs_transfer(USDT, STRANGER, CUSTOMER, 2)
            .memo(b"7"),
        Tx::trx(STRANGER, CUSTOMER, 3).memo(b"7\xff"),
        Tx::call(STRANGER, CUSTOMER, &[number(3, 4), bytes(4, b"7")]),
    ];
    let place = Place::new();
    place.write("watch.csv", format!("address,memo,label\n{},7,alice\n", base58(CUSTOMER)));
    place.run(&scan_to(1, &JavaTron::with(&txs).url()));
    assert_eq!(
        told(&place.events(), "amount memo label"),
        ["1 7 alice", "2 7 alice", "3 7\u{fffd} null", "4 null null"]
    );
    assert!(place.events().iter().all(|event| event["timestamp"] == 1_750_000_002));
}
