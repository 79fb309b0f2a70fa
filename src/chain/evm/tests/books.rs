//! Fees, the numbers of logs, and proofs of balances.

use alloy_primitives::{Address, U256, keccak256};
use alloy_trie::Nibbles;
use alloy_trie::nodes::{ExtensionNode, LeafNode, RlpNode};

use super::*;

fn executed(block: &Value, receipts: &Value, id: &str) -> Executed {
    let rules = Arc::new(rules(id, Checks::none()));
    let block = Block::verified(&jsonrpc::filled(&reply(block)).unwrap(), &rules).unwrap();
    let receipts = Receipts::verified(&jsonrpc::filled::<List<_>>(&reply(receipts)).unwrap(), &block, &rules).unwrap();
    Executed::new(rules, Arc::new(block), Arc::new(receipts), Traces::default())
}

#[tokio::test]
async fn a_fee_counts_blobs_layer_1_and_the_operator() {
    let [block, receipts, _] = recorded().await;
    let blobs = json!({ "blobGasUsed": "0x20000", "blobGasPrice": "0x3" });
    let isthmus = json!({ "l1Fee": "0x7", "operatorFeeScalar": "0x2dc6c0", "operatorFeeConstant": "0x14" });
    let jovian = json!({ "l1Fee": "0x7", "operatorFeeScalar": "0x3", "daFootprintGasScalar": "0x190" });
    for (dialect, kind, receipt, expected) in [
        (&dialects::ETHEREUM, 3, &blobs, 3 * 131_072),
        (&dialects::OP, 2, &blobs, 0),
        (&dialects::OP, 2, &json!({ "l1Fee": "0x7" }), 7),
        (&dialects::OP, 2, &isthmus, 7 + 3 * 21_000 + 20),
        (&dialects::OP, 2, &jovian, 7 + 3 * 100 * 21_000),
        (&dialects::MANTLE, 2, &json!({ "l1Fee": "0x7" }), 0),
        (&dialects::MANTLE, 2, &jovian, 7 + 3 * 100 * 21_000),
    ] {
        let mut tx = Arc::into_inner(executed(&block, &receipts, "1337").block).unwrap().transactions.remove(0);
        tx.kind = kind;
        let surcharge = fees::surcharge(&jsonrpc::filled(&reply(receipt)).unwrap(), &tx, 21_000, dialect);
        assert_eq!(surcharge.unwrap(), U256::from(expected), "{} {receipt}", dialect.name);
    }
}

#[tokio::test]
async fn no_fee_is_charged_to_a_watched_address_that_has_not_signed() {
    let (mut parts, ours, filter) = (recorded().await, format!("0x{OURS:040x}"), AddressFilter::default());
    filter.extend(crate::watch::WatchVersion(1), |add| const_hex::decode(&ours).map(|key| add(&key))).unwrap();
    let index = position(&parts[1], |receipt| receipt["logs"][0].is_object());
    assert_eq!(parts[0]["transactions"][index]["value"], "0x0", "it is to make no transfer of its sender's");
    (parts[0]["transactions"][index]["from"], parts[1][index]["from"]) = (json!(ours), json!(ours));
    let fault = selected(&parts, rules("1337", Checks::default()), Select::Watched(&filter.snapshot())).unwrap_err();
    assert!(fault.message.contains("not signed by its named sender"), "{fault}");
}

#[test]
#[ignore = "needs the corpus"]
fn recorded_fees_are_those_that_rosetta_takes_from_the_sender() {
    let cases = [("ethereum-13998626", "1"), ("ropsten-363415", "3"), ("polygon-38102393", "137")];
    for (case, id) in cases.into_iter().chain([("optimism-1502839", "10"), ("optimism-22698", "10")]) {
        let part = |name| serde_json::from_str(&corpus::unzipped(&format!("evm/{case}/{name}.json")).unwrap()).unwrap();
        let executed = executed(&part("block"), &part("receipts"), id);
        let rosetta = std::fs::read(corpus::path(&format!("evm/{case}/expected-rosetta.json"))).unwrap();
        let rosetta = &serde_json::from_slice::<Value>(&rosetta).unwrap()["block"]["transactions"];
        assert_ne!(executed.transactions().count(), 0);
        for (tx, receipt) in executed.transactions() {
            let index = position(rosetta, |told| told["transaction_identifier"]["hash"] == tx.hash.to_string());
            let fees = rosetta[index]["operations"].as_array().unwrap().iter().filter(|step| step["type"] == "FEE");
            let debits =
                fees.filter_map(|fee| fee["amount"]["value"].as_str()?.strip_prefix('-')?.parse::<U256>().ok());
            assert_eq!(executed.fee(tx, receipt).unwrap_or_default(), debits.sum::<U256>(), "{case} {}", tx.hash);
        }
    }
}

#[tokio::test]
async fn a_logs_index_counts_through_its_block_as_the_nodes_does() {
    let parts = recorded().await;
    let mut found = transfers(&parts, "1337", Checks::default()).unwrap();
    found.retain(|transfer| transfer.log_index.is_some());
    assert!(found.len() > 5);
    for transfer in found {
        let index = position(&parts[1], |receipt| receipt["transactionHash"].as_str() == transfer.tx_hash.as_deref());
        let log: usize = transfer.place.split(':').nth(1).unwrap().parse().unwrap();
        assert_eq!(parts[1][index]["logs"][log]["logIndex"], format!("{:#x}", transfer.log_index.unwrap()));
    }
}

#[test]
fn a_proof_whose_path_is_longer_than_any_key_is_refused() {
    let path = Nibbles::unpack(keccak256(Address::ZERO));
    let leaf = alloy_rlp::encode(LeafNode::new(path, vec![1; 40]));
    let extension = alloy_rlp::encode(ExtensionNode::new(path, RlpNode::from_rlp(&leaf)));
    let (root, nodes) = (keccak256(&extension), [extension, leaf].map(const_hex::encode_prefixed));
    let proof = reply(&json!({
        "nonce": "0x0", "balance": "0x0", "storageHash": root.to_string(), "codeHash": root.to_string(),
        "accountProof": nodes,
    }));
    let fault = jsonrpc::result::<account::AccountProof>(&proof).unwrap().balance(Address::ZERO, root).unwrap_err();
    assert!(fault.message.contains("does not hold"), "{fault}");
}
