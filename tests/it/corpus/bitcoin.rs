use bitcoin::BlockHash;
use bitcoin::hashes::Hash;
use rayon::prelude::*;
use serde_json::{Value, json};

use super::{cases, items, one_block, read, read_json, refusal};
use crate::support::{Place, proxy, serve_json_rpc, text};

/// The block's hash is that of its header, whatever has been done to that. Its parent's header is given if it is known.
fn replay(summary: &Value, hex: String) -> String {
    replay_after(None, summary, hex)
}

fn id_of(hex: &str) -> Value {
    json!(BlockHash::hash(&const_hex::decode(&hex[..160]).unwrap()).to_string())
}

fn replay_after(parent: Option<String>, summary: &Value, hex: String) -> String {
    let genesis = match text(&summary["chain"]) {
        "bitcoin" => "000000000019d6689c085ae165831e934ff763ae46a2a6c172b3f1b60a8ce26f",
        "bitcoin-testnet3" => "000000000933ea01ad0ee984209779baaec3ced90fa3f408719526f8d77f4943",
        "litecoin" => "12a765e31ffd4059bada1e25190f6e98c99d9714d334efa41a195a7e7e04bfe2",
        "litecoin-regtest" => "530827f38f93b43ed12af0b3ad25a288dc02ed74d6d7857862df51fc56c416f9",
        _ => "1a91e3dace36e2be3bf030a65679fe821aa1d6ef92e7c9902eb318182c355691",
    };
    let (height, hash) = (summary["height"].as_u64().unwrap(), id_of(&hex));
    let url = serve_json_rpc(move |method, params| match (method, params[0].as_u64()) {
        ("getblockchaininfo", _) => Ok(json!({ "blocks": height, "bestblockhash": hash })),
        ("getblockhash", Some(0)) => Ok(json!(genesis)),
        ("getblockhash", wanted) if wanted == Some(height) => Ok(hash.clone()),
        ("getblockhash", _) => Err((-8, "Block height out of range")),
        ("getblock", _) => Ok(json!(hex.trim())),
        ("getblockheader", _) => {
            let known = parent.iter().chain([&hex]).find(|block| id_of(block) == params[0]);
            known.map(|block| json!(block[..160])).ok_or((-5, "Block not found"))
        }
        _ => Err((-32601, "Method not found")),
    });
    one_block(&url, height)
}

fn sum<'a>(rows: impl Iterator<Item = &'a Value>, field: &str) -> (u64, u64) {
    rows.fold((0, 0), |(count, total), row| (count + 1, total + text(&row[field]).parse::<u64>().unwrap()))
}

#[test]
#[ignore = "needs the corpus"]
fn every_case_verifies_and_agrees_with_its_summary() {
    let mut deposits_compared = 0;
    for (name, case) in cases("bitcoin", "block.hex.gz") {
        let (place, summary) = (Place::new(), read_json(&case, "summary.json"));
        let (arguments, addresses) =
            (replay(&summary, read(&case, "block.hex").unwrap()), items(&summary["addresses"]));
        place.run(&format!("export {arguments} --out out --format jsonl"));
        let block = &place.rows("blocks")[0];
        assert_eq!([&block["block_hash"], &block["parent_hash"]], [&summary["hash"], &summary["previous"]]);
        let (outputs, total) = sum(place.rows("outputs").iter(), "value");
        assert_eq!(
            json!([place.rows("transactions").len(), outputs, total]),
            json!([summary["tx_count"], summary["output_count"], summary["output_sum_sat"]]),
            "{name}"
        );
        place.write(
            "watch.csv",
            addresses.iter().map(|listed| format!("{}\n", text(&listed["address"]))).collect::<String>(),
        );
        place.run(&format!("scan {arguments} --watch watch.csv"));
        let events = place.events();
        for listed in addresses {
            let deposits = events.iter().filter(|event| event["to"] == listed["address"]);
            assert_eq!(json!(sum(deposits, "amount")), json!([listed["outputs"], listed["received_sat"]]), "{name}");
            deposits_compared += listed["outputs"].as_u64().unwrap();
        }
    }
    assert!(deposits_compared > 0);
}

fn recorded(name: &str) -> (Value, String) {
    let case = cases("bitcoin", "block.hex.gz").into_iter().find(|(known, _)| known == name).unwrap().1;
    (read_json(&case, "summary.json"), read(&case, "block.hex").unwrap().trim().to_owned())
}

/// Where a header's fields start, in hex digits.
const BITS: usize = 144;
const NONCE: usize = 152;

fn with(hex: &str, at: usize, digits: &str) -> String {
    [&hex[..at], digits, &hex[at + digits.len()..]].concat()
}

fn flipped(hex: &str, at: usize) -> String {
    with(hex, at, if &hex[at..=at] == "0" { "1" } else { "0" })
}

#[test]
#[ignore = "needs the corpus"]
fn tampered_copies_are_refused() {
    type Change = fn(&str) -> String;
    let in_last_output: Change = |hex| flipped(hex, hex.len() - 20);
    let changes: [(&str, Change, &str); 4] = [
        ("bitcoin-50001", in_last_output, "merkle root"),
        ("dogecoin-748634", in_last_output, "merkle root"),
        ("bitcoin-testnet3-926485", |hex| flipped(hex, hex.find(&format!("0120{:064x}", 0)).unwrap() + 9), "witnesses"),
        // The nonce of the AuxPoW's parent ends it, and the count of six transactions follows.
        ("dogecoin-371337", |hex| flipped(hex, hex.find("0601000000010000").unwrap() - 1), "does not reach its target"),
    ];
    changes.into_par_iter().for_each(|(name, change, cause)| {
        let (summary, hex) = recorded(name);
        let error = refusal(&replay(&summary, change(&hex)));
        assert!(error.contains(cause), "{name}: {error}");
    });
}

#[test]
#[ignore = "needs the corpus"]
fn a_changed_nonce_or_easier_bits_are_refused_on_every_chain() {
    let names = ["bitcoin-227836", "litecoin-1", "litecoin-2644351", "dogecoin-250000", "dogecoin-748634"];
    names.into_par_iter().for_each(|name| {
        let (summary, hex) = recorded(name);
        for changed in [flipped(&hex, NONCE), with(&hex, BITS, "ffff001d"), with(&hex, BITS, "ffff7f20")] {
            let error = refusal(&replay(&summary, changed));
            assert!(error.contains("the work check"), "{name}: {error}");
        }
    });
}

#[test]
#[ignore = "needs the corpus"]
fn real_work_is_refused_where_the_chain_had_far_more_or_its_parent_had_other_bits() {
    for name in ["bitcoin-1", "litecoin-1", "dogecoin-2"] {
        let (mut summary, hex) = recorded(name);
        summary["height"] = json!(900_000);
        let arguments = replay(&summary, hex);
        assert!(refusal(&arguments).contains("of the work of block"), "{name}");
        Place::new().run(&format!("scan {arguments} --skip-check difficulty"));
    }
    // No parent with other bits can be made for a real block, so the node says that the hash is another header's.
    let ((_, parent), (summary, hex)) = (recorded("bitcoin-227835"), recorded("bitcoin-227836"));
    Place::new().run(&format!("scan {}", replay_after(Some(parent.clone()), &summary, hex.clone())));
    let arguments = replay_after(Some(parent.clone()), &summary, hex);
    let (url, range) = arguments.trim_start_matches("--rpc ").split_once(' ').unwrap();
    let url = proxy(url, move |call, reply| {
        if call["params"][0] == id_of(&parent) {
            reply["result"] = json!(flipped(&parent[..160], BITS));
        }
    });
    assert!(refusal(&format!("--rpc {url} {range} --skip-check header")).contains("cannot follow its parent's"));
}
