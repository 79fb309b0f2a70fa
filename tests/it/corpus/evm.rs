use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use super::{cases, items, one_block, read, read_json, refusal};
use crate::support::{Place, serve_json_rpc, text};

const DAMAGED: [&str; 3] = ["cronos-131465", "polygon-31992640", "hedera-97395350"];
const BUILT_IN: [(&str, u64); 9] = [
    ("ethereum", 1),
    ("ropsten", 3),
    ("optimism", 10),
    ("optimism-goerli", 420),
    ("base-goerli", 84531),
    ("arbitrum", 42161),
    ("polygon", 137),
    ("bsc", 56),
    ("gnosis", 100),
];

fn built_in_id(name: &str) -> Option<u64> {
    BUILT_IN.iter().find(|(chain, _)| name.rsplit_once('-').unwrap().0 == *chain).map(|(_, id)| *id)
}

/// Returns the arguments that read the block.
fn replay(name: &str, case: &Path, tracer: &str) -> String {
    let [block, receipts, traces] =
        ["block.json", "receipts.json", &format!("traces-{tracer}.json")].map(|file| read_json(case, file));
    let (id, height) =
        (built_in_id(name).unwrap_or(99_999), u64::from_str_radix(&text(&block["number"])[2..], 16).unwrap());
    let trace_method = if tracer == "geth" { "debug_traceBlockByHash" } else { "trace_block" };
    let url = serve_json_rpc(move |method, params| {
        let is_held = [&json!("latest"), &block["number"], &block["hash"]].contains(&&params[0]);
        let whole = match method {
            "eth_chainId" => return Ok(json!(format!("{id:#x}"))),
            "eth_getBlockByNumber" => &block,
            "eth_getBlockReceipts" => &receipts,
            _ if method == trace_method => &traces,
            _ => return Err((-32601, "method not found")),
        };
        Ok(if is_held { whole.clone() } else { Value::Null })
    });
    one_block(&url, height)
}

fn transfers(arguments: &str) -> Vec<Value> {
    let place = Place::new();
    place.run(&format!("export {arguments} --out out --format jsonl"));
    place.rows("transfers")
}

/// The amount, the recipient and the transaction of each token transfer that the case's source expects.
fn expected_tokens(case: &Path) -> Option<Vec<[String; 3]>> {
    let fields = ["value", "to_address", "transaction_hash"];
    if let Some(lines) = read(case, "expected-token-transfers.json") {
        let row = |line| {
            serde_json::from_str::<std::collections::BTreeMap<&str, &serde_json::value::RawValue>>(line).unwrap()
        };
        return Some(
            lines
                .lines()
                .map(row)
                .map(|row| fields.map(|field| row[field].get().trim_matches('"').to_owned()))
                .collect(),
        );
    }
    let table = read(case, "expected-token-transfers.csv")?;
    let rows =
        csv::Reader::from_reader(table.as_bytes()).into_deserialize::<std::collections::BTreeMap<String, String>>();
    Some(rows.map(Result::unwrap).map(|row| fields.map(|field| row[field].clone())).collect())
}

/// The cases' source reads `Transfer` logs alone.
pub fn is_wrap_or_unwrap(transfer: &Value, receipts: &Value) -> bool {
    let [_chain, hash, "log", position] = text(&transfer["transfer_id"]).split(':').collect::<Vec<_>>()[..] else {
        return false;
    };
    let receipt = items(receipts).iter().find(|receipt| receipt["transactionHash"] == hash).unwrap();
    let position: usize = position.parse().unwrap();
    let topic =
        |signature| receipt["logs"][position]["topics"][0] == alloy_primitives::keccak256(signature).to_string();
    topic("Deposit(address,uint256)") || topic("Withdrawal(address,uint256)")
}

/// Who was paid how much of the chain's coin, by the case's Rosetta file.
fn expected_payments(case: &Path) -> Option<BTreeSet<[String; 2]>> {
    let rosetta = Some(read_json(case, "expected-rosetta.json")).filter(Value::is_object)?;
    let operations =
        items(&rosetta.get("block").unwrap_or(&rosetta)["transactions"]).iter().flat_map(|tx| items(&tx["operations"]));
    let is_payment = |op: &&Value| {
        let is_credit = op["amount"]["value"].as_str().is_some_and(|value| !value.starts_with(['-', '0']));
        is_credit && op["status"] == "SUCCESS" && ["CALL", "CREATE", "SELFDESTRUCT"].contains(&text(&op["type"]))
    };
    Some(
        operations
            .filter(is_payment)
            .map(|op| [&op["account"]["address"], &op["amount"]["value"]].map(|v| text(v).to_lowercase()))
            .collect(),
    )
}

#[test]
#[ignore = "needs the corpus"]
fn every_whole_case_verifies_and_agrees_with_what_its_source_expects() {
    // Most cases lack most files, so each kind of comparison is counted.
    let [mut token_rows, mut rosetta_payments, mut parity_rows, mut deposit_events] = [0; 4];
    for (name, case) in
        cases("evm", "receipts.json.gz").into_iter().filter(|(name, _)| !DAMAGED.contains(&name.as_str()))
    {
        let (arguments, is_built_in) = (replay(&name, &case, "geth"), built_in_id(&name).is_some());
        let arguments = if is_built_in { arguments } else { format!("{arguments} --no-verify") };
        let found = transfers(&arguments);
        assert!(found.iter().all(|row| row["verified"] == is_built_in), "{name}");
        let of_kind = |rows: &[Value], kinds: &[&str]| -> Vec<Value> {
            rows.iter().filter(|row| kinds.contains(&text(&row["kind"]))).cloned().collect()
        };
        if let Some(expected) = expected_tokens(&case) {
            let (mut tokens, receipts) = (of_kind(&found, &["erc20"]), read_json(&case, "receipts.json"));
            tokens.retain(|row| !is_wrap_or_unwrap(row, &receipts));
            let tokens: Vec<_> = tokens
                .iter()
                .map(|row| ["amount", "to_address", "transaction_hash"].map(|f| text(&row[f]).to_owned()))
                .collect();
            assert_eq!(tokens, expected, "{name}");
            token_rows += expected.len();
        }
        if case.join("traces-geth.json.gz").exists() {
            let traced = transfers(&format!("{arguments} --traces"));
            assert!(traced.iter().filter(|row| row["kind"] != "internal").eq(&found), "{name}");
            let mut paid = of_kind(&traced, &["native", "internal"]);
            // Before Bedrock, OP Mainnet's bridge minted ether as a token.
            paid.extend(
                traced.iter().filter(|row| row["asset"] == "0xdeaddeaddeaddeaddeaddeaddeaddeaddead0000").cloned(),
            );
            let paid: BTreeSet<_> =
                paid.iter().map(|row| ["to_address", "amount"].map(|field| text(&row[field]).to_owned())).collect();
            if let Some(expected) = expected_payments(&case) {
                assert_eq!(paid, expected, "{name}");
                rosetta_payments += expected.len();
            }
            if case.join("traces-parity.json.gz").exists() {
                assert_eq!(transfers(&format!("{} --traces", replay(&name, &case, "parity"))), traced, "{name}");
                parity_rows += traced.len();
            }
        }
        let place = Place::new();
        let deposits: Vec<_> = found.iter().filter(|row| row["amount"] != "0").collect();
        place.write(
            "watch.csv",
            deposits.iter().map(|row| format!("{}\n", text(&row["to_address"]))).collect::<String>(),
        );
        place.run(&format!("scan {arguments} --watch watch.csv"));
        let reported = place.events().into_iter().filter(|event| event["type"] == "deposit.confirmed");
        assert!(
            reported
                .map(|event| event["transfer_id"].clone())
                .eq(deposits.iter().map(|row| row["transfer_id"].clone())),
            "{name}"
        );
        deposit_events += deposits.len();
    }
    let compared = [token_rows, rosetta_payments, parity_rows, deposit_events];
    assert!(!compared.contains(&0), "{compared:?}");
}

#[test]
#[ignore = "needs the corpus"]
fn damaged_cases_and_chains_with_other_rules_are_refused_with_the_cause() {
    let all = cases("evm", "receipts.json.gz");
    for (name, flag, cause) in [
        (DAMAGED[0], "--no-verify", "2 receipts for 3"),
        (DAMAGED[1], "", "transactions root"),
        (DAMAGED[2], "--no-verify", "9 receipts for 8"),
        ("cronos-11446765", "", "--skip-check header or --no-verify"),
    ] {
        let error = refusal(&format!(
            "{} {flag}",
            replay(name, &all.iter().find(|(known, _)| known == name).unwrap().1, "geth")
        ));
        assert!(error.contains(cause), "{name}: {error}");
    }
}
