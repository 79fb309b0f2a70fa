use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::reply::{self, Commitment};
use super::signed::Signed;
use super::*;
use crate::chain::corpus;
use crate::chain::json::Json;
use crate::pool::{FaultKind, Reply};

/// Of the legacy form, with these counts of signatures, signers and keys, and one instruction with so much data.
fn legacy(signatures: u8, signers: u8, keys: u8, data: u16) -> Vec<u8> {
    let filler = |count: u8, size| vec![7; usize::from(count) * size];
    let instruction = [vec![1, 0, 0, data as u8 | 0x80, (data >> 7) as u8], vec![0; data.into()]].concat();
    [vec![signatures], filler(signatures, 64), vec![signers, 0, 0, keys], filler(keys + 1, 32), instruction].concat()
}

#[test]
fn a_transaction_is_refused_beyond_its_limits() {
    let outcome =
        |bytes: &[u8]| Signed::read(bytes).map(|signed| signed.signers().count()).map_err(|fault| fault.message);
    assert_eq!([legacy(2, 2, 2, 16_000), legacy(2, 1, 2, 0)].map(|bytes| outcome(&bytes)), [Ok(2), Ok(1)]);

    let mut with_lookups = [legacy(1, 1, 2, 0), vec![1; 33], vec![0xff, 1], vec![0; 256]].concat();
    with_lookups.insert(65, 0x80);
    for (bytes, cause) in [
        (legacy(2, 2, 2, 16_200), "more than 16384 bytes"),
        (legacy(1, 2, 2, 0), "lacks a signature"),
        (legacy(0, 0, 2, 0), "impossible number"),
        (legacy(2, 2, 1, 0), "impossible number"),
        (with_lookups, "impossible number"),
        ([legacy(1, 1, 1, 0), vec![0]].concat(), "past its end"),
        (vec![0x80], "another's form"),
        ([&legacy(1, 1, 1, 0)[..65], &[0x83]].concat(), "it has version 3"),
    ] {
        assert!(outcome(&bytes).unwrap_err().contains(cause), "{cause}");
    }
}

/// `Ok(false)` where the node calls the slot empty.
fn opened(status: u16, body: &Value, commitment: Commitment) -> Result<bool, FaultKind> {
    let found = reply::open(&Reply::new(status, body.to_string()), commitment, |json: &mut Json| json.skip());
    found.map(|found| found.is_some()).map_err(|fault| fault.kind)
}

#[test]
fn a_providers_limit_is_no_skip_and_a_result_beside_an_error_is_none() {
    let error = |code: i64, message| json!({ "code": code, "message": message });
    for (status, body, expected) in [
        (200, json!({ "error": null, "result": {} }), Ok(true)),
        (429, json!({ "error": error(-32007, "15/second request limit reached") }), Err(FaultKind::Throttled)),
        (200, json!({ "error": error(-32009, "limit exceeded") }), Err(FaultKind::Throttled)),
        (200, json!({ "error": error(-32005, "limit exceeded") }), Err(FaultKind::Throttled)),
        (200, json!({ "a": [], "error": error(-32603, "oops"), "result": {} }), Err(FaultKind::Unknown)),
        (502, json!({ "result": {} }), Err(FaultKind::Unknown)),
    ] {
        assert_eq!(opened(status, &body, Commitment::Confirmed), expected, "{body}");
    }
}

#[test]
#[ignore = "needs the corpus"]
fn each_of_a_nodes_errors_has_its_class() {
    use FaultKind::{Absent, Unknown, Unprovable};

    let errors: Value =
        serde_json::from_slice(&std::fs::read(corpus::path("solana/replies/errors.json")).unwrap()).unwrap();
    let cases = [
        ("cleaned_up", Err(Absent)),
        ("not_available", Err(Absent)),
        ("behind", Err(Unknown)),
        ("skipped_truly", Ok(false)),
        ("skipped_falsely", Ok(false)),
        ("archive_gap", Ok(false)),
        ("no_history", Err(Unprovable)),
        ("status_not_ready", Err(Unknown)),
        ("newer_version", Err(Unprovable)),
        ("archive_unreachable", Err(Unknown)),
        ("null_result", Err(Absent)),
    ];
    assert_eq!(cases.len(), errors.as_object().unwrap().len());
    for (name, expected) in cases {
        assert_eq!(opened(200, &errors[name], Commitment::Finalized), expected, "{name}");
    }
    assert_eq!(opened(200, &errors["not_available"], Commitment::Confirmed), Ok(false));
}

#[test]
#[ignore = "needs the corpus"]
fn every_change_to_a_transactions_bytes_is_refused() {
    let reply: Value = serde_json::from_str(&corpus::unzipped("solana/local-12/block.json").unwrap()).unwrap();
    let passes = |bytes: &[u8]| Signed::read(bytes).and_then(|signed| signed.verify()).is_ok();
    // Of the legacy form and of version 1.
    for listed in [0, 2].map(|index| &reply["result"]["transactions"][index]) {
        let bytes = BASE64_STANDARD.decode(listed["transaction"][0].as_str().unwrap()).unwrap();
        assert!(passes(&bytes));
        for position in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[position] ^= 1 << (position % 8);
            assert!(!passes(&changed) && !passes(&bytes[..position]), "byte {position}");
        }
    }
}

#[test]
#[ignore = "needs the corpus"]
fn a_damaged_block_causes_no_panic() {
    let whole = corpus::unzipped("solana/local-12/block.json").unwrap().into_bytes();
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let mut damaged = whole.clone();
        damaged[rng.usize(..whole.len())] = rng.choice(*b"09A\"\\[]{},-\xff").unwrap();
        assert!(std::panic::catch_unwind(|| read_anything(&damaged)).is_ok());
    }
}
