//! Solana, on a node whose slots each test fills.

mod slots;
mod traps;
mod trust;

use bitcoin::base58;
use serde_json::{Value, json};

use crate::support::validator::{Account, FEE, Holding, MAINNET, Tx, Validator, address, key, private_key};
use crate::support::{Place, get, lines, post, scan_to, stories, wait_for, wait_until};

const CUSTOMER: Account = "customer";
const HOT: Account = "hot";
const COLD: Account = "cold";
const STRANGER: Account = "stranger";
const OTHER: Account = "other";
const PROGRAM: Account = "program";
const USDC: Account = "USDC";
const FAKE: Account = "FAKE";
/// Token accounts.
const OURS: Account = "ours";
const THEIRS: Account = "theirs";

/// A folder with `watch.csv`, which has one address of each role, and `assets.csv`.
fn place() -> Place {
    let place = Place::new();
    let [customer, hot, cold] = [CUSTOMER, HOT, COLD].map(address);
    place.write("watch.csv", format!("address,role\n{customer},deposit\n{hot},payout\n{cold},treasury\n"));
    place.write("assets.csv", format!("symbol,decimals,mint\nUSDC,6,{}\n", address(USDC)));
    place
}

/// The events of a final block with these transactions.
fn events_of(txs: &[Tx], flags: &str) -> Vec<Value> {
    events_from(&Validator::with(txs).url(), flags)
}

fn events_from(url: &str, flags: &str) -> Vec<Value> {
    let place = place();
    place.run(&format!("{} {flags}", scan_to(1, url)));
    place.events()
}

/// Why slot 1 fails.
fn refusal(url: &str) -> String {
    place().refusal(&scan_to(1, url))
}

/// Known accounts go by their names.
fn told(events: &[Value], fields: &str) -> Vec<String> {
    let known = [CUSTOMER, HOT, COLD, STRANGER, OTHER, PROGRAM, USDC, FAKE, OURS, THEIRS];
    lines(events, fields, &known.map(|name| (address(name), name)))
}

/// For the events of one transaction, whose order is that of their keys.
fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

fn usdc(owner: Account, amount: u64) -> Holding {
    Some((owner, USDC, amount))
}

/// Out of a token account that then is empty, into a new one.
fn pays_usdc(from: Account, to: Account, amount: u64) -> Tx {
    let account = |side| &*format!("{side} {amount}").leak();
    Tx::signed_by(&[from]).token_account(account(from), usdc(from, amount), usdc(from, 0)).token_account(
        account(to),
        None,
        usdc(to, amount),
    )
}

fn reward(to: Account, kind: Value, lamports: i64) -> Value {
    json!({ "pubkey": address(to), "lamports": lamports, "postBalance": 1, "rewardType": kind, "commission": null })
}

#[test]
fn each_gain_is_a_deposit_and_each_loss_a_withdrawal_with_an_other_end_where_there_is_one() {
    let txs = [
        Tx::sol(STRANGER, CUSTOMER, 1),
        pays_usdc(HOT, STRANGER, 2),
        Tx::sol(HOT, STRANGER, 3).transfers(HOT, OTHER, 4),
        Tx::sol(STRANGER, CUSTOMER, 5).moves(OTHER, CUSTOMER, 6),
        Tx::sol(STRANGER, CUSTOMER, 8).moves(CUSTOMER, STRANGER, 8),
    ];
    let expected = [
        "deposit.confirmed native native stranger customer 1 customer:native false",
        "withdrawal.confirmed spl USDC hot stranger 2 hot:USDC false",
        "withdrawal.confirmed native native hot null 7 hot:native false",
        "deposit.confirmed native native null customer 11 customer:native false",
    ];
    let events = events_of(&txs, "");
    assert_eq!(told(&events, "type kind asset from to amount place verified"), expected);
    assert_eq!((&events[0]["tx_hash"], &events[0]["timestamp"]), (&json!(txs[0].signature()), &json!(1_790_000_001)));
}

#[test]
fn a_reward_is_a_deposit_of_stake_for_each_type_unless_it_is_negative() {
    let node = Validator::with(&[Tx::sol(STRANGER, OTHER, 1)]);
    let rewards = [
        reward(COLD, json!("Fee"), 2500),
        reward(COLD, json!("Rent"), -5),
        reward(COLD, json!("NeverSeenBefore"), 7),
        reward(COLD, Value::Null, 8),
        reward(COLD, json!("Staking"), 1),
        reward(COLD, json!("staking"), 2),
        reward(STRANGER, json!("Voting"), 9),
    ];
    node.edit(1, |block| block["rewards"] = json!(rewards));
    let expected = [
        "stake null null 2500 1:cold:fee",
        "stake null null 7 1:cold:neverseenbefore",
        "stake null null 3 1:cold:staking",
        "stake null null 8 1:cold:unknown",
    ];
    assert_eq!(told(&events_from(&node.url(), ""), "kind tx_hash from amount place"), expected);
}

#[test]
fn roles_decide_what_is_creditable() {
    let txs = [
        pays_usdc(STRANGER, CUSTOMER, 1),
        pays_usdc(HOT, CUSTOMER, 2),
        Tx::sol(COLD, CUSTOMER, 3),
        Tx::sol(STRANGER, CUSTOMER, 3).moves(COLD, CUSTOMER, 1),
        Tx::signed_by(&[STRANGER, COLD]).transfers(STRANGER, CUSTOMER, 5),
        Tx::sol(STRANGER, HOT, 6),
        Tx::signed_by(&[STRANGER]).token_account(OURS, None, Some((CUSTOMER, FAKE, 7))),
    ];
    let mut events = events_of(&txs, "--assets assets.csv");
    events.retain(|event| event["type"] == "deposit.confirmed");
    let expected = ["1 true false", "2 true true", "3 false true", "4 false true", "5 false false", "6 false false"];
    assert_eq!(told(&events, "amount creditable own_funds"), expected);
}

#[test]
fn a_withdrawal_is_own_funds_only_if_all_of_it_stays_ours() {
    let txs = [Tx::sol(HOT, COLD, 1).transfers(HOT, CUSTOMER, 1), Tx::sol(HOT, COLD, 1).transfers(HOT, STRANGER, 2)];
    let mut events = events_of(&txs, "");
    events.retain(|event| event["type"] == "withdrawal.confirmed");
    assert_eq!(told(&events, "amount to own_funds"), ["2 null true", "3 null false"]);
}

#[test]
fn a_network_is_named_by_its_genesis_and_flags_of_other_families_are_refused() {
    let mut node = Validator::with(&[]);
    let local = format!("solana-{:.8}", node.genesis);
    for (genesis, name) in [
        (node.genesis.clone(), &*local),
        (MAINNET.to_owned(), "solana"),
        ("EtWTRABZaYq6iMfeYKouRu166VU2xqa1wcaWoxPkrZBG".to_owned(), "solana-devnet"),
        ("4uhcVJyU9pJkvQyS88uRDiswHXSCkY3zQawwpjk2NsNY".to_owned(), "solana-testnet"),
    ] {
        node.genesis = genesis;
        let place = place();
        place.run(&format!("scan --rpc {} --from 0 --to 1", node.url()));
        assert_eq!((&place.status()["chain"], &place.status()["covered"]), (&json!(name), &json!([[0, 1]])));
    }
    place().fails(&format!("{} --traces", scan_to(1, &node.url())), 2, "leave out --traces");
}

#[test]
fn an_address_that_has_lost_its_capitals_or_a_private_key_is_refused_with_its_line() {
    let (place, url, customer) = (Place::new(), Validator::with(&[]).url(), address(CUSTOMER));
    let pair = [*private_key(CUSTOMER).as_bytes(), key(CUSTOMER)].concat();
    let secrets = [base58::encode(&pair), const_hex::encode(&pair[..32]), json!(pair).to_string()];
    for (row, cause) in [
        (customer.to_lowercase(), "capitals"),
        (customer.replace('1', "l") + "0", "none of 0"),
        (secrets[0].clone(), "private key"),
        (format!("{customer},{}", secrets[0]), "private key"),
        (format!("{customer},{}", secrets[1]), "private key"),
        (format!("{customer},\"{}\"", secrets[2]), "private key"),
        (format!("{customer},{}", secrets[2]), "private key"),
    ] {
        place.write("watch.csv", format!("address,label\n{}\n{row}\n", address(HOT)));
        let log = place.fails(&scan_to(1, &url), 2, cause);
        assert!(log.contains("line 3") && secrets.iter().all(|secret| !log.contains(&secret[..20])), "{log}");
    }
    place.write("id.json", &secrets[2]);
    place.fails("watch import id.json --store new.db", 2, "private key");
    place.write("watch.csv", format!("address,label\n{customer},{}\n", Tx::sol(HOT, COLD, 1).signature()));
    place.run("watch import watch.csv");
    assert!(place.run("watch list").contains(&customer));
}

#[test]
fn a_token_account_that_is_watched_in_place_of_its_owner_is_pointed_out() {
    let place = Place::new();
    place.write("watch.csv", address(OURS));
    let paid = Tx::signed_by(&[STRANGER]).token_account(OURS, usdc(CUSTOMER, 0), usdc(CUSTOMER, 5));
    let (url, warning) = (Validator::with(&[paid]).url(), format!("count for its owner {}", address(CUSTOMER)));
    assert!(place.log_of(&scan_to(1, &url)).contains(&warning) && place.events().is_empty());
    assert!(!self::place().log_of(&scan_to(1, &url)).contains("token account"));
}

#[test]
fn a_deposit_that_runs_again_on_another_fork_keeps_its_id_and_is_found_by_the_api() {
    let (place, node) = (Place::new(), Validator::with(&[]));
    let scan = place.start(&format!("scan --rpc {} --listen 127.0.0.1:0", node.url()));
    let api = scan.api();
    place.wait_for_checkpoint(1);
    post(&format!("{api}/v1/watch"), &json!({ "addresses": [{ "address": address(CUSTOMER) }] }));

    let (swap, lost) = (Tx::signed_by(&[STRANGER]).moves(PROGRAM, CUSTOMER, 5), Tx::sol(STRANGER, CUSTOMER, 6));
    node.fill(3, &[lost.clone(), swap.clone()]);
    wait_until("both to be seen", || place.events().len() == 2);
    node.orphan(3).fill(5, &[swap.clone().moves(PROGRAM, CUSTOMER, 2)]);
    wait_until("it to be seen again", || place.events().len() == 5);
    node.finalize();
    place.wait_for_checkpoint(5);

    let (events, chain) = (place.events(), format!("solana-{:.8}", node.genesis));
    let story = |tx: &Tx| {
        stories(&events)[&format!("deposit {chain}:{}:{}:native", tx.signature(), address(CUSTOMER))].join(" ")
    };
    assert_eq!([story(&lost), story(&swap)], ["seen reverted", "seen reverted seen confirmed"]);
    assert_eq!(told(&events[5..], "block_number amount"), ["5 7"]);
    for (query, count) in [(format!("address={}", address(CUSTOMER)), 6), (format!("tx_hash={}", swap.signature()), 4)]
    {
        assert_eq!(get(&format!("{api}/v1/events?{query}"))["events"].as_array().unwrap().len(), count);
    }
}

#[test]
fn an_export_has_the_three_datasets_and_its_transfers_add_up_to_each_balance() {
    let failed = Tx::sol(HOT, OTHER, 4).of_version_1().fails(json!("AccountInUse"));
    let node = Validator::with(&[Tx::sol(STRANGER, CUSTOMER, 3).memo("=7"), failed]);
    node.fill(4, &[pays_usdc(HOT, OTHER, 9).looks_up(&[PROGRAM])]).finalize();
    let (place, url) = (place(), node.url());
    place.run(&format!("export --rpc {url} --from 0 --to 4 --out out --format jsonl"));
    let blocks = ["0 null null 0 0", "1 2026-09-21T14:13:21Z 0 1 2", "4 2026-09-21T14:13:24Z 1 2 1"];
    assert_eq!(
        told(&place.rows("blocks"), "block_number timestamp parent_slot block_height transaction_count"),
        blocks
    );
    let transactions = [
        format!("1 0 legacy stranger {FEE} 150 true null"),
        format!("1 1 1 hot {FEE} 150 false \"AccountInUse\""),
        format!("4 0 0 hot {FEE} 150 true null"),
    ];
    let fields = "block_number transaction_index message_version fee_payer fee compute_units success error";
    assert_eq!(told(&place.rows("transactions"), fields), transactions);
    let transfers =
        ["native null customer 3 =7", "native stranger null 3 =7", "spl hot null 9 null", "spl null other 9 null"];
    assert_eq!(sorted(told(&place.rows("transfers"), "kind from_address to_address amount memo")), transfers);

    let (mint, times) = (&place.rows("transfers")[3]["asset"], "--from-time 2026-09-21T14:13:22 --to 4");
    place.run(&format!("export --rpc {url} {times} --contract {} --out mint --format csv", mint.as_str().unwrap()));
    let of_mint = std::fs::read_to_string(place.path("mint/transfers/0000000002-0000000004.csv")).unwrap();
    assert_eq!(of_mint.matches(",spl,").count(), 2);
    place.write("token.abi", "Paid()");
    place.fails(&format!("export --rpc {url} --from 1 --out abi --abi token.abi"), 2, "is for EVM chains and Tron");

    place.run(&format!("export --rpc {url} --from 2 --to 3 --out parquet"));
    assert_eq!(place.files("parquet"), ["_chaintap.json", "blocks", "transactions", "transfers"]);
    place.run(&format!("{} --datasets blocks,transactions,transfers", scan_to(4, &url)));
    let store = rusqlite::Connection::open(place.path("chaintap.db")).unwrap();
    assert_eq!(store.query_row("SELECT COUNT(*) FROM transactions", [], |row| row.get(0)), Ok(3));
}

#[test]
fn a_block_without_a_time_does_not_mislead_the_search_by_time() {
    let node = Validator::with(&[]);
    for slot in 2..=9 {
        node.fill(slot, &[]);
    }
    node.finalize();
    node.edit(7, |block| block["blockTime"] = Value::Null);
    let place = place();
    place.run(&format!("export --rpc {} --from-time 2026-09-21T14:13:23 --to 9 --out out", node.url()));
    assert_eq!(place.files("out/blocks"), ["0000000003-0000000009.parquet"]);
}

#[test]
fn the_doctor_and_a_scan_tell_whether_the_memos_of_programs_show() {
    const CURE: &str = "enable-extended-tx-metadata-storage";
    let node = Validator::with(&[Tx::sol(STRANGER, CUSTOMER, 1).memo("7")]);
    let log = || place().log_of(&scan_to(1, &node.url()));
    let report = || Place::new().run(&format!("doctor --rpc {}", node.url()));
    assert!(report().contains("block 1 passes") && report().contains("show too") && !log().contains(CURE));
    node.edit(1, |block| block["transactions"][0]["meta"]["innerInstructions"] = Value::Null);
    assert!(report().contains(CURE) && log().contains(CURE));
}

#[test]
fn the_calls_of_other_families_leave_no_error_on_an_endpoint() {
    let place = place();
    let _scan = place.start(&format!("scan --rpc {}", Validator::with(&[]).url()));
    let endpoint = wait_for("an endpoint", || place.status()["workers"][0]["endpoints"].get(0).cloned());
    assert_eq!((&endpoint["state"], &endpoint["last_error"]), (&json!("up"), &Value::Null));
}
