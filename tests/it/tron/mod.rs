//! Tron, on a node whose blocks each test writes.

mod nodes;
mod traps;
mod trust;

use serde_json::{Value, json};

use crate::support::java_tron::{Account, JavaTron, TRANSFER, Tx, USDT, account, base58, bytes, number, word};
use crate::support::{Place, get, lines, post, scan_to, stories, text, wait_until};

const CUSTOMER: Account = account(1);
const HOT: Account = account(2);
const COLD: Account = account(3);
const STRANGER: Account = account(4);
const CONTRACT: Account = account(5);
const FAKE: Account = account(6);

const INFOS: &str = "/wallet/gettransactioninfobyblocknum";

/// A folder with `watch.csv`, which has one address of each role.
fn place() -> Place {
    let place = Place::new();
    let [customer, hot, cold] = [CUSTOMER, HOT, COLD].map(base58);
    place.write("watch.csv", format!("address,role\n{customer},deposit\n{hot},payout\n{cold},treasury\n"));
    place.write("assets.csv", format!("contract,symbol,decimals,minimum\n{},USDT,6,\n1002000,BTT,6,\n", base58(USDT)));
    place
}

/// The events of a final block with these transactions.
fn events_of(txs: &[Tx], flags: &str) -> Vec<Value> {
    let place = place();
    place.run(&format!("{} {flags}", scan_to(1, &JavaTron::with(txs).url())));
    place.events()
}

/// Known accounts go by their names.
fn told(events: &[Value], fields: &str) -> Vec<String> {
    let names = [(USDT, "USDT"), (FAKE, "FAKE"), (CUSTOMER, "customer"), (HOT, "hot"), (CONTRACT, "contract")];
    lines(events, fields, &names.map(|(account, name)| (base58(account), name)))
}

fn trx(amount: u64) -> Value {
    json!([{ "callValue": amount }])
}

#[test]
fn every_kind_is_reported_and_only_what_the_block_holds_is_verified() {
    let nft = [TRANSFER, &word(&STRANGER[1..]), &word(&CUSTOMER[1..]), &word(&[77])];
    let txs = [
        Tx::trx(STRANGER, CUSTOMER, 1),
        Tx::trx(STRANGER, CUSTOMER, 2).result(None),
        Tx::trc10(STRANGER, CUSTOMER, "1002000", 3),
        Tx::trc20(USDT, STRANGER, CUSTOMER, 4),
        Tx::call(STRANGER, FAKE, &[]).logs(&FAKE[1..], &nft, ""),
        Tx::call(HOT, CONTRACT, &[number(3, 5), number(5, 6), number(6, 1_002_000)]),
        Tx::new(9, &[bytes(1, &STRANGER), bytes(2, &CUSTOMER), bytes(3, b"1002000"), number(4, 7)]),
        Tx::call(STRANGER, CONTRACT, &[]).internal("call", CONTRACT, CUSTOMER, trx(8)),
    ];
    let expected = [
        "deposit.confirmed native native 1 null value true",
        "deposit.confirmed native native 2 null value true",
        "deposit.confirmed trc10 1002000 3 null token true",
        "deposit.confirmed trc20 USDT 4 null log:0 false",
        "deposit.confirmed trc721 FAKE 1 77 log:0 false",
        "withdrawal.confirmed native native 5 null value true",
        "withdrawal.confirmed trc10 1002000 6 null token true",
        "deposit.confirmed native native 7 null value true",
        "deposit.confirmed internal native 8 null call:0 false",
    ];
    let fields = "type kind asset amount token_id place verified";
    assert_eq!(told(&events_of(&txs, "--traces"), fields), expected);
    assert_eq!(told(&events_of(&txs, ""), fields), expected[..8]);
    assert_eq!(told(&events_of(&txs[..1], "--skip-check receipts"), "verified"), ["false"]);
}

#[test]
fn a_creation_pays_the_contract_that_it_makes() {
    let creation = Tx::new(30, &[bytes(1, &HOT), bytes(2, &number(5, 9)), number(3, 8), number(4, 1_002_000)]);
    let digest = alloy_primitives::keccak256([&const_hex::decode(creation.id()).unwrap()[..], &HOT].concat());
    let created = base58([&[0x41], &digest[12..]].concat().try_into().unwrap());
    let expected = [format!("native 9 {created}"), format!("1002000 8 {created}")];
    assert_eq!(told(&events_of(&[creation], ""), "asset amount to"), expected);
}

#[test]
fn roles_decide_what_is_creditable() {
    let txs = [
        Tx::trc20(USDT, STRANGER, CUSTOMER, 1),
        Tx::trc20(USDT, HOT, CUSTOMER, 2),
        Tx::trx(COLD, CUSTOMER, 3),
        Tx::call(CUSTOMER, CONTRACT, &[]).logs_transfer(USDT, CONTRACT, CUSTOMER, 4),
        Tx::trc10(STRANGER, CUSTOMER, "1002000", 5),
        Tx::trx(STRANGER, HOT, 6),
    ];
    let mut events = events_of(&txs, "--assets assets.csv");
    events.retain(|event| event["type"] == "deposit.confirmed");
    let expected = ["1 true false", "2 true true", "3 false true", "4 false true", "5 true false", "6 false false"];
    assert_eq!(told(&events, "amount creditable own_funds"), expected);
}

#[test]
fn addresses_are_taken_in_either_spelling_and_a_bad_checksum_is_refused_with_its_line() {
    let (place, customer) = (Place::new(), base58(CUSTOMER));
    place.write("watch.csv", format!("{}\n{}\n", const_hex::encode_upper(CUSTOMER), base58(HOT)));
    place.run("watch import watch.csv");
    assert!(place.run("watch list").contains(&customer));

    let mistyped = format!("{}{}", &customer[..33], if customer.ends_with('x') { 'y' } else { 'x' });
    place.write("watch.csv", format!("address\n{}\n{mistyped}\n", base58(COLD)));
    let url = JavaTron::with(&[]).url();
    for command in ["watch import watch.csv", &scan_to(1, &url)] {
        assert!(place.fails(command, 2, "checksum is wrong").contains("line 3"));
    }
    place.write("watch.csv", format!("0x{}", const_hex::encode(&CUSTOMER[1..])));
    place.fails(&scan_to(1, &url), 2, "a Tron address is");
    assert!(!place.run("watch list").contains(&base58(COLD)));
}

#[test]
fn a_deposit_that_is_mined_again_keeps_its_id_and_is_found_by_the_api() {
    let (place, node) = (Place::new(), JavaTron::with(&[]));
    let scan = place.start(&format!("scan --rpc {} --listen 127.0.0.1:0", node.url()));
    let (api, in_hex) = (scan.api(), const_hex::encode(CUSTOMER));
    place.wait_for_checkpoint(1);
    post(&format!("{api}/v1/watch"), &json!({ "addresses": [{ "address": in_hex }] }));

    let (paid, lost) = (Tx::trc20(USDT, STRANGER, CUSTOMER, 5), Tx::trx(STRANGER, CUSTOMER, 6));
    node.mine(&[lost.clone(), paid.clone()]);
    wait_until("both to be seen", || place.events().len() == 2);
    node.orphan_head();
    node.mine(&[]);
    let height = node.mine(std::slice::from_ref(&paid));
    wait_until("it to be seen again", || place.events().len() == 5);
    node.finalize();
    place.wait_for_checkpoint(height);

    let (events, chain) = (place.events(), format!("tron-{}", &node.network_id()[56..]));
    assert_eq!(stories(&events)[&format!("deposit {chain}:{}:value", lost.id())], ["seen", "reverted"]);
    let again = ["seen", "reverted", "seen", "confirmed"];
    assert_eq!(stories(&events)[&format!("deposit {chain}:{}:log:0", paid.id())], again);
    for (query, count) in [(format!("address={in_hex}"), 6), (format!("tx_hash=0x{}", paid.id().to_uppercase()), 4)] {
        assert_eq!(get(&format!("{api}/v1/events?{query}"))["events"].as_array().unwrap().len(), count);
    }
}

#[test]
fn an_export_has_the_four_datasets() {
    let txs = [
        Tx::trc10(STRANGER, CUSTOMER, "1002000", 3).memo(b"=7"),
        Tx::trc20(USDT, HOT, CUSTOMER, 4).result(Some(("OUT_OF_TIME", 11))),
        Tx::call(HOT, CONTRACT, &[number(3, 5)]).logs(&FAKE[1..], &[], "01").logs_transfer(USDT, HOT, CUSTOMER, 0),
        Tx::new(99, &[bytes(1, &HOT)]).result(None),
    ];
    let (place, url) = (place(), JavaTron::with(&txs).url());
    place.run(&format!("export --rpc {url} --from 0 --to 1 --out out --format jsonl"));
    let blocks = ["0 1970-01-01T00:00:00Z 0 true", "1 2025-06-15T15:06:42Z 4 true"];
    assert_eq!(told(&place.rows("blocks"), "block_number timestamp transaction_count verified"), blocks);
    let transactions = [
        "TransferAssetContract customer 0 1002000 3 =7 SUCCESS true 1100000",
        "TriggerSmartContract USDT 0 null null null OUT_OF_TIME false 1100000",
        "TriggerSmartContract contract 5 null null null SUCCESS true 1100000",
        "99 null 0 null null null null true 1100000",
    ];
    let fields = "contract_type to_address value token token_value memo result success fee";
    assert_eq!(told(&place.rows("transactions"), fields), transactions);
    let logs = ["2 0 FAKE null".to_owned(), format!("2 1 USDT {TRANSFER}")];
    assert_eq!(told(&place.rows("logs"), "transaction_index log_index address topic0"), logs);
    assert_eq!(told(&place.rows("transfers"), "kind amount"), ["trc10 3", "native 5", "trc20 0"]);

    place.run(&format!("export --rpc {url} --from 0 --to 1 --out parquet"));
    assert_eq!(place.files("parquet"), ["_chaintap.json", "blocks", "logs", "transactions", "transfers"]);
    place.run(&format!("{} --datasets blocks,transactions,logs,transfers", scan_to(1, &url)));
    let store = rusqlite::Connection::open(place.path("chaintap.db")).unwrap();
    let hash: String = store.query_row("SELECT transaction_hash FROM logs", [], |row| row.get(0)).unwrap();
    assert_eq!(hash, txs[2].id());
}

#[test]
fn a_contracts_events_are_decoded_with_addresses_in_base58() {
    let prefixed = [TRANSFER, &word(&HOT), &word(&CUSTOMER)];
    let txs = [
        Tx::trx(STRANGER, CUSTOMER, 1),
        Tx::trc20(FAKE, HOT, CUSTOMER, 3),
        Tx::trc20(USDT, HOT, CUSTOMER, 4),
        Tx::call(HOT, CONTRACT, &[]).logs(&USDT[1..], &prefixed, &word(&[5])),
    ];
    let (place, url) = (place(), JavaTron::with(&txs).url());
    place.write("token.abi", "Transfer(address indexed from, address indexed to, uint256 value)");
    let filter = format!("--contract {} --abi token.abi", const_hex::encode(USDT));
    place.run(&format!("export --rpc {url} --from-time 2025-06-15 --to 1 --out out --format jsonl {filter}"));
    assert_eq!(
        told(&place.rows("event_Transfer"), "address from to value"),
        ["USDT hot customer 4", "USDT hot customer 5"]
    );
    assert_eq!(told(&place.rows("transfers"), "asset amount"), ["USDT 4", "USDT 5"]);
    assert_eq!(place.files("out/blocks"), ["0000000001-0000000001.jsonl"]);
}
