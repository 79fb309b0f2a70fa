use serde_json::{Value, json};

use super::{cases, items, one_block, read, read_json, refusal};
use crate::support::{Place, serve_json_rpc, text};

fn replay(summary: &Value, hex: String) -> String {
    let genesis = match text(&summary["chain"]) {
        "bitcoin" => "000000000019d6689c085ae165831e934ff763ae46a2a6c172b3f1b60a8ce26f",
        "bitcoin-testnet3" => "000000000933ea01ad0ee984209779baaec3ced90fa3f408719526f8d77f4943",
        "litecoin" => "12a765e31ffd4059bada1e25190f6e98c99d9714d334efa41a195a7e7e04bfe2",
        "litecoin-regtest" => "530827f38f93b43ed12af0b3ad25a288dc02ed74d6d7857862df51fc56c416f9",
        _ => "1a91e3dace36e2be3bf030a65679fe821aa1d6ef92e7c9902eb318182c355691",
    };
    let (height, hash) = (summary["height"].as_u64().unwrap(), summary["hash"].clone());
    let url = serve_json_rpc(move |method, params| match (method, params[0].as_u64()) {
        ("getblockchaininfo", _) => Ok(json!({ "blocks": height, "bestblockhash": hash })),
        ("getblockhash", Some(0)) => Ok(json!(genesis)),
        ("getblockhash", wanted) if wanted == Some(height) => Ok(hash.clone()),
        ("getblockhash", _) => Err((-8, "Block height out of range")),
        ("getblock", _) => Ok(json!(hex.trim())),
        ("getblockheader", _) => Ok(json!(hex[..160])),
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
        }
    }
}

#[test]
#[ignore = "needs the corpus"]
fn tampered_copies_are_refused() {
    let all = cases("bitcoin", "block.hex.gz");
    for (name, from_end, cause) in
        [("bitcoin-50001", 20, "merkle root"), ("dogecoin-748634", 20, "merkle root"), ("litecoin-1", 280, "header")]
    {
        let case = &all.iter().find(|(known, _)| known == name).unwrap().1;
        let mut hex = read(case, "block.hex").unwrap().trim().to_owned();
        let at = hex.len() - from_end;
        hex.replace_range(at..=at, if &hex[at..=at] == "0" { "1" } else { "0" });
        let error = refusal(&replay(&read_json(case, "summary.json"), hex));
        assert!(error.contains(cause), "{name}: {error}");
    }
}
