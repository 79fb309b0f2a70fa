//! One small block for each network's own rule, with the deposits that it must give. `CHAINTAP_CASES` holds them.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;
use serde_json::{Value, json};

use super::{cases_in, items, read_json, refusal_in};
use crate::support::{Place, serve_json_rpc, text, variable};

/// No built-in network has it.
const UNLISTED: u64 = 4242;

#[derive(Clone)]
struct Case {
    name: String,
    chain_id: u64,
    block: Value,
    receipts: Value,
    /// By hash.
    raw: Value,
    expected: Value,
}

fn all() -> Vec<Case> {
    let cases = cases_in(&Path::new(&variable("CHAINTAP_CASES")).join("evm"), "expected-deposits.json");
    let case = |(name, path): (String, std::path::PathBuf)| {
        let [block, receipts, raw, expected] = ["block", "receipts", "raw-transactions", "expected-deposits"]
            .map(|f| read_json(&path, &format!("{f}.json")));
        Case { name, chain_id: expected["chain_id"].as_u64().unwrap(), block, receipts, raw, expected }
    };
    cases.into_iter().map(case).collect()
}

fn named(start: &str) -> Case {
    all().into_iter().find(|case| case.name.starts_with(start)).unwrap()
}

fn number(field: &Value) -> u64 {
    u64::from_str_radix(&text(field)[2..], 16).unwrap()
}

impl Case {
    /// Serves the block as a node's only one, and returns the arguments that read it.
    fn serve(&self) -> String {
        let (case, height) = (self.clone(), number(&self.block["number"]));
        let url = serve_json_rpc(move |method, params| {
            let is_held = [&json!("latest"), &json!("finalized"), &case.block["number"], &case.block["hash"]]
                .contains(&&params[0]);
            let whole = match method {
                "eth_chainId" => return Ok(json!(format!("{:#x}", case.chain_id))),
                "eth_getBlockByNumber" => &case.block,
                "eth_getBlockReceipts" => &case.receipts,
                "eth_getSystemTxsByBlockNumber" => &json!([{}]),
                "eth_getRawTransactionByBlockHashAndIndex" => {
                    &case.raw[text(&case.block["transactions"][number(&params[1]) as usize]["hash"])]
                }
                _ => return Err((-32601, "method not found")),
            };
            Ok(if is_held { whole.clone() } else { Value::Null })
        });
        format!("--rpc {url} --from {height} --to {height}")
    }

    fn place(&self) -> Place {
        let place = Place::new();
        place.write(
            "watch.csv",
            items(&self.expected["watch"]).iter().map(|a| format!("{}\n", text(a))).collect::<String>(),
        );
        place
    }

    /// Checks the deposits, each of which is as verified as expected or, if `is_proved` is false, not at all.
    ///
    /// The cases' answers leave out wraps, although a wrap moves its token.
    #[track_caller]
    fn assert_deposits(&self, flags: &str, is_proved: bool) -> (Place, String) {
        let place = self.place();
        let log = place.log_of(&format!("scan {} --watch watch.csv {flags}", self.serve()));
        let key = |deposit: &Value| ["tx_hash", "asset", "to", "amount"].map(|field| text(&deposit[field]).to_owned());
        let (mut found, mut expected) = (place.events(), items(&self.expected["deposits"]).to_vec());
        found.retain(|event| {
            event["type"] == "deposit.confirmed" && !super::evm::is_wrap_or_unwrap(event, &self.receipts)
        });
        found.sort_by_key(key);
        expected.sort_by_key(key);
        assert_eq!(
            found.iter().map(key).collect::<Vec<_>>(),
            expected.iter().map(key).collect::<Vec<_>>(),
            "{}",
            self.name
        );
        for (found, expected) in found.iter().zip(&expected) {
            let expected = if is_proved { expected["verified"].as_bool() } else { Some(false) };
            assert!(expected.is_none_or(|expected| found["verified"] == expected), "{}: {found}", self.name);
        }
        (place, log)
    }

    fn refusal(&self) -> String {
        refusal_in(&self.place(), &format!("{} --watch watch.csv", self.serve()))
    }
}

#[test]
#[ignore = "needs the cases"]
fn every_case_gives_its_deposits_with_no_flag_and_with_no_check() {
    let cases = all();
    assert!(cases.iter().any(|case| case.expected["deposits"][0]["verified"] == true));
    for case in cases {
        let (_, log) = case.assert_deposits("", true);
        assert!(!log.contains("is unknown"), "{}", case.name);
        assert_eq!(
            log.matches("verified: false").count(),
            usize::from(case.name.starts_with("cronos")),
            "{}",
            case.name
        );
        case.assert_deposits("--no-verify", false);
    }
}

#[test]
#[ignore = "needs the cases"]
fn a_block_shows_its_dialect_under_any_chain_id() {
    for (name, dialect) in [
        ("op-devnet-12", "op"),
        ("orbit", "arbitrum"),
        ("arbitrum", "arbitrum"),
        ("mantle", "mantle"),
        ("celo", "celo"),
        ("scroll", "scroll"),
        ("berachain", "berachain"),
        ("avalanche", "avalanche"),
    ] {
        let (place, _) = Case { chain_id: UNLISTED, ..named(name) }.assert_deposits("", true);
        assert_eq!(place.status()["dialect"], dialect);
    }
    let cronos = Case { chain_id: UNLISTED, ..named("cronos") };
    assert!(cronos.refusal().contains("see --dialect"));
    cronos.assert_deposits("--dialect cronos", false);
}

#[test]
#[ignore = "needs the cases"]
fn a_changed_transaction_or_log_is_refused_in_every_dialect() {
    let changed_logs = AtomicUsize::new(0);
    all().into_par_iter().filter(|case| !case.name.starts_with("ethereum")).for_each(|case| {
        let transactions = items(&case.block["transactions"]).iter().enumerate();
        let mut of_each_type: Vec<_> = transactions.filter(|(_, tx)| tx["type"] != "0x7f").collect();
        of_each_type.sort_by_key(|(_, tx)| text(&tx["type"]));
        of_each_type.dedup_by_key(|(_, tx)| text(&tx["type"]));
        assert!(!of_each_type.is_empty(), "{}", case.name);
        for (index, tx) in of_each_type {
            let field = match text(&tx["type"]) {
                "0x69" => "retryValue",
                "0x6a" | "0x7d" => "input",
                "0x7e" if case.name.starts_with("berachain") => "input",
                _ => "value",
            };
            let mut changed = case.clone();
            changed.block["transactions"][index][field] = json!("0x1234");
            assert!(changed.refusal().contains("do not give its hash"), "{} {}", case.name, tx["type"]);
        }
        // No reply of Cronos proves a log.
        let logging = items(&case.receipts).iter().rposition(|receipt| receipt["logs"][0].is_object());
        if let Some(index) = logging.filter(|_| !case.name.starts_with("cronos")) {
            let mut changed = case.clone();
            changed.receipts[index]["logs"][0]["data"] = json!(format!("0x{:064x}", 1));
            assert!(changed.refusal().contains("receipts root"), "{}", case.name);
            changed_logs.fetch_add(1, Relaxed);
        }
    });
    assert!(changed_logs.into_inner() > 0);
}

#[test]
#[ignore = "needs the cases"]
fn a_field_that_a_types_hash_does_not_cover_moves_nothing() {
    for (name, fields) in [("scroll", &["mint"][..]), ("berachain", &["mint", "value"]), ("orbit", &["mint", "value"])]
    {
        let mut case = named(name);
        let tx = &mut case.block["transactions"][0];
        fields.iter().for_each(|field| tx[field] = json!("0x1234"));
        case.expected["watch"].as_array_mut().unwrap().extend([tx["from"].clone(), tx["to"].clone()]);
        case.assert_deposits("", true);
    }
}

#[test]
#[ignore = "needs the cases"]
fn polygon_goes_on_without_raw_bytes_and_says_so() {
    let mut case = Case { raw: Value::Null, ..named("polygon") };
    assert!(case.assert_deposits("", false).1.contains("only by its raw bytes"));
    case.receipts[1]["logs"][0]["data"] = json!(format!("0x{:064x}", 1));
    assert!(case.refusal().contains("receipts root"));
}

#[test]
#[ignore = "needs the cases"]
fn ether_that_is_minted_on_mantle_is_a_deposit() {
    let mut case = named("mantle");
    let (tx, ether) = (case.block["transactions"][1].clone(), &case.receipts[1]["logs"][0]["address"]);
    let deposit = |asset: &Value, field| {
        let amount = number(&tx[field]).to_string();
        json!({ "tx_hash": tx["hash"], "asset": asset, "to": tx["from"], "amount": amount })
    };
    let deposits = [deposit(&json!("native"), "mint"), deposit(ether, "ethValue")];
    case.expected = json!({ "watch": [tx["from"]], "deposits": deposits });
    case.assert_deposits("", true);
}

#[test]
#[ignore = "needs the cases"]
fn the_doctor_says_when_a_node_hides_system_transactions() {
    let (place, mut case) = (Place::new(), named("hyperevm"));
    assert!(place.run(&format!("doctor {}", case.serve())).contains("system transactions are listed"));
    case.block["transactions"].as_array_mut().unwrap().remove(0);
    case.receipts.as_array_mut().unwrap().remove(0);
    let mut doctor = place.start(&format!("doctor {}", case.serve()));
    assert!(doctor.exit_code() == Some(1) && doctor.stdout().contains("PROBLEM: it hides the system transactions"));
}
