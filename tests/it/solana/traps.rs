//! The ways in which a reader of Solana's transactions is known to miss or invent money. Those of slots are in `slots`.

use super::*;
use crate::support::validator::{MEMO, SYSTEM, TOKEN, rpc_error};

const MOVED: &str = "type asset address amount";
const WRAPPED: Account = "So11111111111111111111111111111111111111112";
const RENT: u64 = 2_039_280;

fn token_transfer(tag: &[u8], amount: u64) -> Vec<u8> {
    [tag, &amount.to_le_bytes(), &[6]].concat()
}

fn by_stranger() -> Tx {
    Tx::signed_by(&[STRANGER])
}

#[test]
fn a_failed_transaction_moves_nothing_whatever_its_error_looks_like() {
    let errors = [json!("AccountNotFound"), json!({ "New": [{ "shape": 1.5 }] }), json!(7), json!(false)];
    let inner = token_transfer(&[3], 9);
    let paying = || Tx::sol(STRANGER, CUSTOMER, 5).calls_inside(TOKEN, &[THEIRS, OURS, STRANGER], &inner);
    let txs = errors.map(|error| paying().token_account(OURS, usdc(CUSTOMER, 0), usdc(CUSTOMER, 9)).fails(error));
    assert_eq!(events_of(&txs, ""), [] as [Value; 0]);
}

#[test]
fn a_failed_transaction_is_a_failed_withdrawal_of_what_its_signer_ordered_from_its_own_accounts() {
    let accounts = |tx: Tx| tx.token_account(OURS, usdc(HOT, 50), None).token_account(THEIRS, usdc(OTHER, 0), None);
    let txs = [
        Tx::sol(HOT, OTHER, 1).transfers(HOT, OTHER, 2).memo("7"),
        Tx::sol(HOT, OTHER, 1).transfers(HOT, STRANGER, 3),
        accounts(Tx::signed_by(&[STRANGER, HOT])).calls(TOKEN, &[OURS, THEIRS, HOT], &token_transfer(&[3], 5)),
        Tx::signed_by(&[HOT]).calls(TOKEN, &[OURS, FAKE, THEIRS, HOT], &token_transfer(&[12], 6)),
        // Hot only pays the fee, has not signed, or is not whose account it is.
        Tx::signed_by(&[HOT, STRANGER]).transfers(STRANGER, OTHER, 7),
        by_stranger().transfers(HOT, OTHER, 8),
        accounts(by_stranger()).calls(TOKEN, &[OURS, THEIRS, STRANGER], &token_transfer(&[3], 9)),
        accounts(Tx::signed_by(&[HOT])).calls(TOKEN, &[THEIRS, OURS, HOT], &token_transfer(&[3], 10)),
        Tx::signed_by(&[HOT]).calls(SYSTEM, &[HOT], &[2, 0, 0, 0, 1]),
    ];
    let expected = [
        "withdrawal.failed native hot other 3 7",
        "withdrawal.failed native hot null 4 null",
        "withdrawal.failed USDC hot other 5 null",
        "withdrawal.failed FAKE hot null 6 null",
    ];
    let events = events_of(&txs.map(|tx| tx.fails(json!("InsufficientFunds"))), "");
    assert_eq!(told(&events, "type asset from to amount memo"), expected);
}

#[test]
fn a_failure_that_paid_no_fee_does_not_hide_the_success_of_the_same_signature() {
    let (place, tx) = (place(), Tx::sol(HOT, CUSTOMER, 5));
    let node = Validator::with(&[tx.clone().fails(json!("InsufficientFundsForFee")).pays(0)]);
    place.run(&scan_to(2, &node.fill(2, &[tx]).finalize().url()));
    assert_eq!(sorted(told(&place.events(), "type block_number")), ["deposit.confirmed 2", "withdrawal.confirmed 2"]);
}

#[test]
fn a_recipient_is_found_in_a_lookup_table_and_in_version_1() {
    let txs = [
        Tx::sol(STRANGER, CUSTOMER, 1).looks_up(&[OTHER, CUSTOMER, PROGRAM]),
        by_stranger().token_account(OURS, None, usdc(CUSTOMER, 2)).looks_up(&[OURS, PROGRAM]),
        Tx::signed_by(&[OTHER, STRANGER]).transfers(STRANGER, CUSTOMER, 3).memo(&"m".repeat(300)).of_version_1(),
    ];
    let events = events_of(&txs, "");
    assert_eq!(told(&events, "address amount"), ["customer 1", "customer 2", "customer 3"]);
    assert_eq!((&events[2]["tx_hash"], &events[2]["memo"]), (&json!(txs[2].signature()), &json!("m".repeat(300))));
}

#[test]
fn a_newer_version_fails_its_block_and_says_so() {
    let node = Validator::with(&[Tx::sol(STRANGER, CUSTOMER, 1)]);
    let tamperings: [fn(&mut Value); 3] = [
        |reply| *reply = rpc_error(-32015, "Transaction version (2) is not supported by the requesting client"),
        |reply| reply["result"]["transactions"][0]["version"] = json!(2),
        |reply| reply["result"]["transactions"][0]["transaction"][0] = json!("ggEAAA=="),
    ];
    for tamper in tamperings {
        let url = node.url_where(move |_, reply| {
            if reply["result"]["transactions"].is_array() {
                tamper(reply);
            }
        });
        assert!(refusal(&url).contains("newer version than 1, the newest that chaintap reads; upgrade"));
    }
}

#[test]
fn tokens_count_for_whoever_owned_their_account_at_the_time() {
    let txs =
        [
            by_stranger().token_account("handed over", usdc(STRANGER, 7), usdc(CUSTOMER, 7)),
            by_stranger().token_account("emptied first", usdc(STRANGER, 8), usdc(CUSTOMER, 0)),
            Tx::signed_by(&[CUSTOMER])
                .token_account("handed over", usdc(CUSTOMER, 7), usdc(CUSTOMER, 3))
                .token_account(OURS, usdc(CUSTOMER, 0), usdc(CUSTOMER, 4)),
            Tx::signed_by(&[CUSTOMER]).token_account(OURS, usdc(CUSTOMER, 4), usdc(STRANGER, 4)),
        ];
    assert_eq!(
        told(&events_of(&txs, ""), MOVED),
        ["deposit.confirmed USDC customer 7", "withdrawal.confirmed USDC customer 4"]
    );
}

#[test]
fn what_arrives_counts_and_not_what_was_sent_and_a_delegate_can_take_it_unsigned() {
    let txs = [
        by_stranger()
            .calls(TOKEN, &[THEIRS, USDC, OURS, STRANGER], &token_transfer(&[12], 1_000_000))
            .token_account(THEIRS, usdc(STRANGER, 1_000_000), usdc(STRANGER, 0))
            .token_account(OURS, usdc(CUSTOMER, 0), usdc(CUSTOMER, 990_000)),
        Tx::signed_by(&[OTHER]).token_account(OURS, usdc(CUSTOMER, 990_000), usdc(CUSTOMER, 490_000)),
    ];
    let expected = ["deposit.confirmed USDC customer 990000", "withdrawal.confirmed USDC customer 500000"];
    assert_eq!(told(&events_of(&txs, ""), MOVED), expected);
}

#[test]
fn a_mint_has_no_sender_and_a_burn_no_recipient_and_only_a_listed_mint_is_creditable() {
    let txs = [
        by_stranger().token_account(OURS, usdc(CUSTOMER, 0), usdc(CUSTOMER, 5)),
        Tx::signed_by(&[CUSTOMER]).token_account(OURS, usdc(CUSTOMER, 5), usdc(CUSTOMER, 1)),
        by_stranger().token_account(THEIRS, None, Some((CUSTOMER, FAKE, 6))),
    ];
    let fields = "asset from to amount creditable";
    let listed = ["USDC null customer 5 true", "USDC customer null 4 false"];
    assert_eq!(told(&events_of(&txs, "--assets assets.csv"), fields), listed);
    assert_eq!(told(&events_of(&txs, ""), fields)[2], "FAKE null customer 6 false");
}

#[test]
fn a_payment_needs_no_instruction_and_an_instruction_is_no_payment() {
    let ordered = [&[2, 0, 0, 0], &9_u64.to_le_bytes()[..]].concat();
    let txs = [
        by_stranger().calls(PROGRAM, &[], &[255]).moves(PROGRAM, CUSTOMER, 4),
        by_stranger().calls_inside(SYSTEM, &[STRANGER, CUSTOMER], &ordered),
    ];
    assert_eq!(told(&events_of(&txs, ""), "from to amount"), ["program customer 4"]);
}

#[test]
fn wrapped_sol_is_a_token_of_its_own_and_arrives_when_it_is_synced() {
    let wrapped = |amount| Some((CUSTOMER, WRAPPED, amount));
    let txs = [
        by_stranger().token_account(OURS, wrapped(0), wrapped(3)).moves(THEIRS, OURS, 3),
        Tx::sol(STRANGER, OURS, 500),
        Tx::signed_by(&[OTHER]).token_account(OURS, wrapped(3), wrapped(503)),
    ];
    let expected = [format!("spl {WRAPPED} customer 3"), format!("spl {WRAPPED} customer 500")];
    assert_eq!(told(&events_of(&txs, ""), "kind asset address amount"), expected);

    let place = Place::new();
    place.write("watch.csv", format!("{}\n{}", address(CUSTOMER), address(OURS)));
    place.run(&scan_to(1, &Validator::with(&txs[..1]).url()));
    assert_eq!(told(&place.events(), "kind address creditable")[0], "native ours false");
}

#[test]
fn an_account_may_be_opened_or_closed_and_its_rent_is_no_deposit() {
    let txs = [
        Tx::signed_by(&[HOT]).moves(HOT, OURS, RENT).token_account(OURS, None, usdc(CUSTOMER, 5)),
        Tx::signed_by(&[CUSTOMER]).moves(OURS, STRANGER, RENT).token_account(OURS, usdc(CUSTOMER, 5), None),
        by_stranger().token_account(OURS, None, None),
        by_stranger().token_account(OURS, None, usdc(CUSTOMER, 2)),
    ];
    let expected = [
        "withdrawal.confirmed native hot 2039280 false",
        "deposit.confirmed USDC customer 5 false",
        "withdrawal.confirmed USDC customer 5 false",
        "deposit.confirmed USDC customer 2 false",
    ];
    assert_eq!(told(&events_of(&txs, ""), &format!("{MOVED} own_funds")), expected);
}

#[test]
fn own_money_that_returns_is_not_creditable_and_a_fee_is_no_withdrawal() {
    let txs = [
        // Closed by an authority of its own, so that its owner has not signed.
        by_stranger().moves(OURS, CUSTOMER, RENT).token_account(OURS, usdc(CUSTOMER, 0), None),
        Tx::signed_by(&[CUSTOMER]).moves(PROGRAM, CUSTOMER, 2),
        Tx::signed_by(&[STRANGER, CUSTOMER]).token_account(THEIRS, None, usdc(CUSTOMER, 3)),
        by_stranger().moves("another's", CUSTOMER, 4).token_account("another's", usdc(STRANGER, 0), None),
        Tx::signed_by(&[HOT, STRANGER]).transfers(STRANGER, OTHER, 5),
    ];
    let expected = ["2039280 true false", "2 true false", "3 true false", "4 false true"];
    assert_eq!(told(&events_of(&txs, "--assets assets.csv"), "amount own_funds creditable"), expected);
}

#[test]
fn a_memo_picks_a_label_wherever_it_stands_unless_there_are_two_that_differ() {
    let paid = || Tx::sol(STRANGER, CUSTOMER, 1);
    let txs = [
        paid().memo("17"),
        paid().calls("Memo1UhkJRfHyvLMcVucJwxXeuD728EqVDDwQDxFMNo", &[], b"18"),
        paid().calls("Memo4c2pN8afCj432Lb7RMVKi9PbQnnW7ewFFaV3oAH", &[], b"18"),
        paid().calls_inside(MEMO, &[], b"17").looks_up(&[MEMO]),
        paid().memo("18").memo("").memo("18").calls_inside(MEMO, &[], b"18"),
        paid().memo("19"),
        paid(),
        paid().calls(PROGRAM, &[MEMO], b"17"),
        paid().memo("17").memo("18"),
        paid().memo("17").calls_inside(MEMO, &[], b"18"),
        paid().calls_inside(MEMO, &[], &[b'7'; 1300]),
        paid().memo(&"7".repeat(1201)),
    ];
    let (place, customer) = (Place::new(), address(CUSTOMER));
    place.write("watch.csv", format!("address,memo,label\n{customer},17,ann\n{customer},18,bob\n"));
    place.run(&scan_to(1, &Validator::with(&txs).url()));
    let found = told(&place.events(), "memo label");
    assert_eq!(found[..6], ["17 ann", "18 bob", "18 bob", "17 ann", "18 bob", "19 null"]);
    assert_eq!(found[6..], ["null null"; 6]);
}

#[test]
fn no_amount_is_rounded_or_overflows() {
    let txs = [
        Tx::sol(STRANGER, CUSTOMER, (1 << 53) + 1),
        by_stranger().token_account(OURS, None, usdc(CUSTOMER, u64::MAX)).token_account(
            THEIRS,
            None,
            usdc(CUSTOMER, 2),
        ),
        Tx::signed_by(&[CUSTOMER]).token_account(OURS, usdc(CUSTOMER, u64::MAX), usdc(CUSTOMER, 1)),
    ];
    assert_eq!(
        told(&events_of(&txs, ""), "amount"),
        ["9007199254740993", "18446744073709551617", "18446744073709551614"]
    );
}

#[test]
fn what_a_node_has_not_recorded_fails_the_block_even_with_the_checks_off() {
    let paid = by_stranger().token_account(OURS, usdc(CUSTOMER, 1), usdc(CUSTOMER, 5));
    for (parent, field, cause) in [
        ("/transactions/0", "meta", "has no meta"),
        ("/transactions/0/meta", "preTokenBalances", "has no token balances"),
        ("/transactions/0/meta", "postTokenBalances", "has no token balances"),
        ("/transactions/0/meta/postTokenBalances/0", "owner", "names no owner"),
        ("", "transactions", "no list of transactions"),
        ("", "rewards", "none of rewards"),
    ] {
        let [null, missing] = [(); 2].map(|()| Validator::with(std::slice::from_ref(&paid)));
        null.edit(1, |block| block.pointer_mut(parent).unwrap()[field] = Value::Null);
        missing.edit(1, |block| drop(block.pointer_mut(parent).unwrap().as_object_mut().unwrap().remove(field)));
        assert!(refusal(&null.url()).contains(cause), "{field}");
        assert!(refusal(&format!("{} --no-verify", missing.url())).contains(cause), "{field}");
    }
}

#[test]
fn only_where_no_node_has_owners_and_no_token_is_listed_does_a_block_pass_without_them() {
    let paid = Tx::sol(STRANGER, CUSTOMER, 3).token_account(OURS, None, usdc(CUSTOMER, 5));
    let mut block = Validator::with(&[paid]).block(1);
    block["transactions"][0]["meta"]["postTokenBalances"][0]["owner"] = Value::Null;
    for (slot, flags, passes) in
        [(100_999_999, "", true), (100_999_999, "--assets assets.csv", false), (101_000_000, "", false)]
    {
        block["parentSlot"] = json!(slot - 1);
        let (place, mut node) = (place(), Validator::holding(slot, block.clone()));
        node.genesis = MAINNET.to_owned();
        let scan = format!("scan --rpc {} --from {slot} --to {slot} --watch watch.csv {flags}", node.url());
        if passes {
            assert!(place.log_of(&scan).contains("only their SOL is reported"));
            assert_eq!(told(&place.events(), "asset amount"), ["native 3"]);
        } else {
            let _scan = place.start(&scan);
            assert!(place.wait_for_failure().contains("names no owner"));
        }
    }
}
