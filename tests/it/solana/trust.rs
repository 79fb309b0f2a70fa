//! What the checks catch of a node's word, and what takes a quorum.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;
use crate::support::text;
use crate::support::validator::{SYSTEM, TOKEN, rpc_error};

type Damage = fn(&mut Value);

fn add(number: &mut Value, more: i64) {
    *number = json!(number.as_u64().unwrap().checked_add_signed(more));
}

fn flip_byte(tx: &mut Value, position: usize) {
    let mut bytes = BASE64_STANDARD.decode(text(&tx["transaction"][0])).unwrap();
    bytes[position] ^= 1;
    tx["transaction"][0] = json!(BASE64_STANDARD.encode(bytes));
}

/// Slot 1 holds two payments of SOL, two of tokens and a failure, whose list `damage` is given.
fn damaged(damage: Damage) -> String {
    let txs = [
        Tx::sol(STRANGER, CUSTOMER, 5),
        Tx::signed_by(&[OTHER, STRANGER]).transfers(STRANGER, CUSTOMER, 6).looks_up(&[PROGRAM]),
        Tx::signed_by(&[STRANGER]).token_account(OURS, None, usdc(CUSTOMER, 7)),
        Tx::signed_by(&[STRANGER]).token_account(OURS, usdc(CUSTOMER, 7), usdc(CUSTOMER, 15)),
        Tx::signed_by(&[OTHER]).token_account(THEIRS, usdc(OTHER, 1), None).fails(json!("AccountInUse")),
    ];
    Validator::with(&txs).edit(1, |block| damage(&mut block["transactions"])).url()
}

#[test]
fn damage_fails_the_check_that_it_names_until_that_is_turned_off() {
    let cases: [(&str, Damage); 9] = [
        ("balances", |txs| add(&mut txs[0]["meta"]["fee"], 1)),
        ("balances", |txs| txs[0]["meta"]["err"] = json!("AccountInUse")),
        ("balances", |txs| txs[4]["meta"]["postTokenBalances"][0]["uiTokenAmount"]["amount"] = json!("2")),
        ("continuity", |txs| txs[1] = txs[0].clone()),
        ("continuity", |txs| txs[3]["meta"]["preTokenBalances"] = json!([])),
        ("continuity", |txs| txs[3]["meta"]["preTokenBalances"][0]["owner"] = json!(address(STRANGER))),
        ("signatures", |txs| flip_byte(&mut txs[0], 1)),
        ("signatures", |txs| flip_byte(&mut txs[1], 65)),
        ("signatures", |txs| flip_byte(&mut txs[0], 170)),
    ];
    for (row, (check, damage)) in cases.into_iter().enumerate() {
        let url = damaged(damage);
        assert!(refusal(&url).contains(&format!("the {check} check")), "row {row}");
        assert!(events_from(&url, &format!("--skip-check {check}")).len() >= 3, "row {row}");
    }
}

#[test]
fn lists_that_do_not_fit_the_keys_are_refused() {
    let cases: [(&str, Damage); 5] = [
        ("the balances", |txs| drop(txs[0]["meta"]["postBalances"].as_array_mut().unwrap().pop())),
        ("the loaded addresses", |txs| txs[1]["meta"]["loadedAddresses"] = Value::Null),
        ("the token balances", |txs| txs[2]["meta"]["postTokenBalances"][0]["accountIndex"] = json!(9)),
        ("the token balances", |txs| {
            let listed = &mut txs[2]["meta"]["postTokenBalances"];
            *listed = json!([listed[0], listed[0]]);
        }),
        ("`err` is missing", |txs| drop(txs[4]["meta"].as_object_mut().unwrap().remove("err"))),
    ];
    std::thread::scope(|scope| {
        for (cause, damage) in cases {
            scope.spawn(move || assert!(refusal(&damaged(damage)).contains(cause), "{cause}"));
        }
    });
}

#[test]
fn a_signature_that_makes_no_event_is_not_checked() {
    assert_eq!(events_from(&damaged(|txs| flip_byte(&mut txs[4], 1)), "").len(), 4);
}

#[test]
fn no_honest_transaction_can_stop_a_scan() {
    let by_other = || Tx::signed_by(&[OTHER]).token_account(THEIRS, usdc(OTHER, 1), usdc(OTHER, 1));
    let node = Validator::with(&[
        // A token account is not listed where it is called as a program.
        Tx::signed_by(&[STRANGER]).token_account(OURS, None, usdc(STRANGER, 7)),
        by_other().calls(OURS, &[], &[]).calls(TOKEN, &[], &[]).fails(json!("InvalidProgramForExecution")),
        // Nor while its mint is closed, when it can change hands.
        by_other().token_account("orphan", None, Some((STRANGER, FAKE, 0))),
        by_other().token_account("orphan", Some((OTHER, FAKE, 0)), None),
        Tx::sol(STRANGER, CUSTOMER, 1000),
    ]);
    // In old blocks an account paid rent on the side.
    node.edit(1, |block| {
        let meta = &mut block["transactions"][4]["meta"];
        add(&mut meta["postBalances"][1], -30);
        meta["rewards"] = json!([reward(CUSTOMER, json!("Rent"), -30)]);
    });
    assert_eq!(told(&events_from(&node.url(), ""), "amount"), ["1000"]);
}

#[test]
fn a_fee_reward_that_the_transactions_cannot_have_paid_is_warned_of() {
    let verifies_three = Tx::sol(STRANGER, CUSTOMER, 1).calls("Ed25519SigVerify111111111111111111111111111", &[], &[3]);
    let node = Validator::with(&[verifies_three.pays(4 * FEE + 70), Tx::sol(OTHER, HOT, 1).fails(json!("x")).pays(0)]);
    for (lamports, is_excess) in [(10_070, false), (10_071, true)] {
        node.edit(1, |block| block["rewards"] = json!([reward(OTHER, json!("Fee"), lamports)]));
        let place = place();
        assert_eq!(place.log_of(&scan_to(1, &node.url())).contains("leaving transactions out"), is_excess);
        assert_eq!(place.events().len(), 1);
    }
}

#[test]
fn a_node_without_history_or_without_a_parents_hash_is_named_as_such() {
    let node = Validator::with(&[]);
    let url =
        node.url_where(|_, reply| *reply = rpc_error(-32011, "Transaction history is not available from this node"));
    assert!(refusal(&url).contains("enable-rpc-transaction-history"));
    node.edit(1, |block| block["previousBlockhash"] = json!(SYSTEM));
    assert!(refusal(&node.url()).contains("does not give its parent's hash"));
}

#[test]
fn a_quorum_outvotes_amounts_that_add_up_but_are_forged() {
    let node = Validator::with(&[pays_usdc(STRANGER, CUSTOMER, 5)]);
    let forger = node.url_where(|_, reply| {
        let paid = reply.pointer_mut("/result/transactions/0/meta/postTokenBalances/1/uiTokenAmount/amount");
        paid.into_iter().for_each(|amount| *amount = json!("500"));
    });
    assert_eq!(told(&events_from(&forger, ""), "amount verified"), ["500 false"]);
    let honest = format!("--rpc {} --rpc {}", node.url(), node.url());
    assert_eq!(told(&events_from(&forger, &format!("{honest} --quorum 2")), "amount verified"), ["5 false"]);
    assert!(refusal(&format!("{forger} --rpc {} --quorum 2", node.url())).contains("disagree on its transfers"));
}

#[test]
fn a_quorum_notices_a_transaction_that_is_left_out_before_its_recipient_is_watched() {
    let node = Validator::with(&[Tx::sol(STRANGER, OTHER, 5)]);
    let censor = node
        .url_where(|_, reply| reply.pointer_mut("/result/transactions").into_iter().for_each(|txs| *txs = json!([])));
    assert!(refusal(&format!("{censor} --rpc {} --quorum 2", node.url())).contains("disagree on its transfers"));
}
