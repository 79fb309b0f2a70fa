use bitcoin::hashes::Hash;
use bitcoin::{Amount, ScriptBuf, Transaction, TxIn, TxOut, Txid, consensus};

use super::body::Block;
use super::*;
use crate::chain::{Body, Checks, Select, corpus};
use crate::model::{Height, Transfer};
use crate::pool::Reply;

const SEGWIT: &str = "bc1qw508d6qejxtdg4y5r3zarvary0c5xw7kv8f3t4";

fn network(name: &str) -> &'static Network {
    Network::named(name).unwrap()
}

fn tx(spends: u8, outputs: &[(u64, &[u8])]) -> Transaction {
    let mut input = TxIn::default();
    input.previous_output.txid = Txid::from_byte_array([spends; 32]);
    let output = |(value, script): &(u64, &[u8])| TxOut {
        value: Amount::from_sat(*value),
        script_pubkey: ScriptBuf::from(script.to_vec()),
    };
    Transaction { input: vec![input], output: outputs.iter().map(output).collect(), ..genesis().txdata.remove(0) }
}

fn genesis() -> bitcoin::Block {
    bitcoin::constants::genesis_block(bitcoin::Network::Bitcoin)
}

/// Encoded and hashed by another library.
fn mined(txdata: Vec<Transaction>) -> bitcoin::Block {
    let mut block = bitcoin::Block { txdata, ..genesis() };
    block.header.merkle_root = block.compute_merkle_root().unwrap();
    block
}

/// With a witness on every transaction, and the coinbase's commitment to them.
fn witnessed(mut txdata: Vec<Transaction>) -> bitcoin::Block {
    txdata.iter_mut().for_each(|tx| tx.input[0].witness.push([7; 32]));
    let commitment =
        bitcoin::Block::compute_witness_commitment(&mined(txdata.clone()).witness_root().unwrap(), &[7; 32]);
    let script = [&[0x6a, 0x24, 0xaa, 0x21, 0xa9, 0xed][..], &commitment[..]].concat();
    txdata[0].output.extend(tx(0, &[(0, &script)]).output);
    mined(txdata)
}

fn transfers(block: &bitcoin::Block, tail: &str, name: &str, height: Height) -> Result<Vec<Transfer>, String> {
    let hex = consensus::encode::serialize_hex(block) + tail;
    let unmined = Checks::default().without(&[check::WORK]);
    let block = Block::verified(&hex, height, &block.block_hash().to_string(), network(name), &unmined);
    Ok(block.map_err(|fault| fault.message)?.movements(Select::Everything).unwrap().transfers)
}

#[test]
fn each_output_is_a_transfer_and_only_a_standard_script_has_an_address() {
    let ours = network("bitcoin").script(SEGWIT).unwrap();
    let bare_key = genesis().txdata[0].output[0].script_pubkey.to_bytes();
    let block = mined(vec![
        tx(0, &[(50, &ours)]),
        tx(1, &[(7, &ours), (7, &ours), (0, &[]), (1, &[0x4e, 0xff]), (1, &bare_key)]),
    ]);
    let found = transfers(&block, "", "bitcoin", 10).unwrap();
    let found: Vec<_> = found.iter().map(|t| (&*t.place, t.to.as_ref().map(|to| &*to.text), t.locked_until)).collect();
    let paid = |place, matures_at| (place, Some(SEGWIT), matures_at);
    let unpaid = ["out:2", "out:3", "out:4"].map(|place| (place, None, None));
    assert_eq!(found, [[paid("out:0", Some(110)), paid("out:0", None), paid("out:1", None)], unpaid].concat());
    assert_eq!(transfers(&genesis(), "", "bitcoin", 0), Ok(Vec::new()));
}

#[test]
fn dogecoin_amounts_are_exact_and_mature_by_its_own_rule() {
    let block = mined(vec![tx(0, &[(999_999_999_999_999_999, &[])])]);
    let at = |height| transfers(&block, "", "dogecoin", height).unwrap().remove(0);
    assert_eq!((at(10).locked_until, at(200_000).locked_until), (Some(40), Some(200_240)));
    assert_eq!(transfers(&block, "", "dogecoin-regtest", 10).unwrap()[0].locked_until, Some(70));
    assert_eq!(at(10).amount.to_string(), "999999999999999999");
}

#[test]
fn a_changed_repeated_or_headless_list_is_refused() {
    let whole = mined(vec![tx(0, &[(1, &[])]), tx(1, &[(2, &[])]), tx(2, &[(3, &[])])]);
    let (mut changed, mut repeated) = (whole.clone(), whole.clone());
    changed.txdata[1].output[0].value = Amount::from_sat(9);
    repeated.txdata.push(whole.txdata[2].clone());
    assert!(repeated.check_merkle_root());
    for (block, tail, cause) in [
        (changed, "", "merkle root"),
        (repeated, "", "twice"),
        (mined(vec![tx(1, &[])]), "", "no coinbase"),
        (whole, "00", "bytes follow"),
    ] {
        assert!(transfers(&block, tail, "bitcoin", 10).unwrap_err().contains(cause), "{cause}");
    }
}

#[test]
fn witnesses_are_those_that_the_coinbase_commits_to() {
    let whole = witnessed(vec![tx(0, &[(1, &[])]), tx(1, &[(2, &[])])]);
    let (mut changed, mut stripped) = (whole.clone(), whole.clone());
    changed.txdata[1].input[0].witness.push([1]);
    stripped.txdata.iter_mut().for_each(|tx| tx.input[0].witness.clear());
    let uncommitted = mined(vec![tx(0, &[(1, &[])]), whole.txdata[1].clone()]);
    for (block, height, holds) in [
        (&whole, 500_000, true),
        (&stripped, 481_823, true),
        (&stripped, 481_824, false),
        (&changed, 500_000, false),
        (&uncommitted, 500_000, false),
    ] {
        assert_eq!(
            transfers(block, "", "bitcoin", height).err().map(|e| e.contains("witnesses")),
            (!holds).then_some(true)
        );
    }
}

#[test]
fn mweb_carriers_are_no_payments_but_peg_outs_are() {
    let carrier = |version: u8| [&[0x50 + version, 32][..], &[7; 32]].concat();
    let ours = network("bitcoin").script(SEGWIT).unwrap();
    let block = mined(vec![tx(0, &[]), tx(1, &[(5, &carrier(9))]), tx(2, &[(900, &carrier(8)), (3, &ours)])]);
    for tail in ["", "01ffff"] {
        let found = transfers(&block, tail, "litecoin", 10).unwrap();
        assert_eq!(found.iter().map(|t| (t.amount.to::<u64>(), t.locked_until)).collect::<Vec<_>>(), [(3, Some(16))]);
    }
}

#[test]
fn addresses_are_matched_by_script() {
    let read = |id, text: &str| Bitcoin.address(Some(id), text);
    assert_eq!(read("bitcoin", &SEGWIT.to_uppercase()).unwrap().text, SEGWIT);
    let old_spelling = read("litecoin", "3J98t1WpEZ73CNmQviecrnyiWrnqRhWNLy").unwrap();
    assert!(old_spelling.text.starts_with('M') && read("litecoin", &old_spelling.text) == Ok(old_spelling));
    for (id, text, cause) in [
        ("bitcoin", &*SEGWIT.replace("qw5", "Qw5"), "checksum"),
        ("bitcoin", "3j98t1wpez73cnmqviecrnyiwrnqrhwnly", "checksum"),
        ("litecoin", SEGWIT, "not an address of litecoin"),
        ("litecoin", "ltcmweb1qq", "confidential"),
    ] {
        assert!(read(id, text).unwrap_err().contains(cause), "{text}");
    }
}

#[test]
fn seeded_amounts_do_not_pass_through_a_float() {
    let script = const_hex::encode(network("bitcoin").script(SEGWIT).unwrap());
    for (coins, units) in [("9999999999.99999999", 999_999_999_999_999_999), ("5e-8", 5), ("1.5e-7", 15)] {
        let unspent = format!(r#"{{"txid":"{:064x}","vout":2,"scriptPubKey":"{script}","amount":{coins}}}"#, 1);
        let reply = Reply::ok(format!(r#"{{"result":{{"success":true,"unspents":[{unspent}]}}}}"#));
        let coin = coins::scanned(&reply, network("bitcoin")).unwrap().coins.remove(0).0;
        assert_eq!((coin.amount, coin.id[0], coin.id[32]), (units, 1, 2));
    }
}

#[test]
#[ignore = "needs the corpus"]
fn recorded_address_vectors_agree() {
    let vectors = |name: String| {
        let file = std::fs::read(corpus::path(&format!("bitcoin/addresses/{name}.json"))).unwrap();
        let vectors: Vec<Vec<serde_json::Value>> = serde_json::from_slice(&file).unwrap();
        assert!(!vectors.is_empty(), "{name} holds no vector");
        vectors
    };
    for (coin, testnet) in [("bitcoin", "bitcoin-testnet3"), ("litecoin", "litecoin-testnet")] {
        for vector in vectors(format!("{coin}-valid")) {
            let regtest = format!("{coin}-regtest");
            let name = match vector[2]["chain"].as_str().unwrap() {
                "main" => coin,
                "regtest" => &regtest,
                _ => testnet,
            };
            assert_eq!(
                network(name).script(vector[0].as_str().unwrap()).map(const_hex::encode).as_deref(),
                Ok(vector[1].as_str().unwrap())
            );
        }
        for vector in vectors(format!("{coin}-invalid")) {
            assert!(
                [coin, testnet].iter().all(|name| network(name).script(vector[0].as_str().unwrap()).is_err()),
                "{vector:?}"
            );
        }
    }
}
