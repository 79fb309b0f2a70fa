use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::header::{Header, merkle_root};
use super::*;
use crate::chain::{Body, Select, corpus};
use crate::model::Transfer;
use crate::pool::{FaultKind, Reply};
use crate::watch::Listing::{Accepted, Excluded};

/// A contract and the data of its `transfer`.
type Action = (&'static str, Vec<u8>);

fn name(text: &str) -> [u8; 8] {
    Name::parse(text).unwrap().0.to_le_bytes()
}

fn transfer(contract: &'static str, from: &str, to: &str, symbol: &str, memo: &[u8]) -> Action {
    let symbol = format!("\u{4}{symbol:\0<7}");
    (
        contract,
        [&name(from)[..], &name(to), &5_u64.to_le_bytes(), symbol.as_bytes(), &[memo.len() as u8], memo].concat(),
    )
}

fn eos(from: &str, to: &str) -> Action {
    transfer("eosio.token", from, to, "EOS", b"")
}

/// A receipt, and its transaction's id.
fn receipt(status: &str, actions: &[Action]) -> (Value, String) {
    let mut packed = [&[0; 14][..], &[actions.len() as u8]].concat();
    for (contract, data) in actions {
        packed.extend(
            [&name(contract)[..], &name("transfer"), &[1], &data[..8], &name("active"), &[data.len() as u8], data]
                .concat(),
        );
    }
    packed.push(0);
    let trx = json!({
        "signatures": [], "compression": "none", "packed_context_free_data": "",
        "packed_trx": const_hex::encode(&packed),
    });
    (
        json!({ "status": status, "cpu_usage_us": 1, "net_usage_words": 1, "trx": [1, trx] }),
        const_hex::encode(Sha256::digest(packed)),
    )
}

fn traced(id: &str, status: &str, actions: &[(&str, &Action)]) -> Value {
    let action = |(receiver, (contract, data)): &(&str, &Action)| {
        let data = const_hex::encode(data);
        json!({
            "global_sequence": "9000000000", "receiver": receiver, "account": contract, "action": "transfer",
            "authorization": [], "data": data,
        })
    };
    json!({ "id": id, "status": status, "actions": actions.iter().map(action).collect::<Vec<_>>() })
}

/// Reads a raw block with these receipts. Its root is made up, so that check is off.
fn transfers(receipts: &[&Value], traces: Option<&[Value]>) -> Result<Vec<Transfer>, Fault> {
    let zero = "0".repeat(64);
    let raw = json!({
        "timestamp": "2024-01-01T00:00:00.500", "producer": "eosio", "confirmed": 0, "previous": zero,
        "transaction_mroot": zero, "action_mroot": zero, "schedule_version": 0, "transactions": receipts,
    });
    let (header, mut transactions) = block::verified(
        &wire::parse(&Reply::ok(raw.to_string()))?,
        &Checks::default().without(&[check::TRANSACTIONS]),
    )?;
    if let Some(traces) = traces {
        let trace = Reply::ok(json!({ "id": header.summary.hash, "transactions": traces }).to_string());
        transactions = block::with_trace(&header, &transactions, &wire::parse(&trace)?)?;
    }
    let rules = Rules { checks: Checks::default(), contracts: [Name::parse("eosio.token").unwrap()].into() };
    let body = body::Block { rules: Arc::new(rules), header: Arc::new(header), transactions };
    Ok(body.movements(Select::Everything)?.transfers)
}

#[test]
fn only_executed_receipts_move_funds_and_equal_transfers_differ_by_place() {
    let receipts = ["delayed", "soft_fail", "hard_fail", "expired", "executed"]
        .map(|status| receipt(status, &[eos("a", status.split('_').next().unwrap()), eos("a", "b")]).0);
    let found = transfers(&receipts.each_ref(), None).unwrap();
    let found: Vec<_> = found.iter().map(|t| (&*t.place, &*t.to.as_ref().unwrap().text, &*t.asset)).collect();
    assert_eq!(found, [("action:0", "executed", "eosio.token:EOS"), ("action:1", "b", "eosio.token:EOS")]);
}

#[test]
fn a_trace_adds_inline_and_deferred_transfers_but_no_notifications() {
    let (top, inline, handled) = (eos("a", "dex"), eos("dex", "b"), eos("handler", "b"));
    let ((executed, id), (failed, failed_id)) =
        (receipt("executed", std::slice::from_ref(&top)), receipt("soft_fail", &[eos("a", "never")]));
    let deferred = json!({ "status": "executed", "cpu_usage_us": 1, "net_usage_words": 0, "trx": "11".repeat(32) });
    let traces = [
        traced(
            &id,
            "executed",
            &[("eosio.token", &top), ("dex", &top), ("b", &top), ("eosio.token", &inline), ("b", &inline)],
        ),
        traced(&"11".repeat(32), "executed", &[("eosio.token", &inline)]),
        traced(&failed_id, "soft_fail", &[("eosio.token", &handled)]),
    ];
    let found = transfers(&[&executed, &deferred, &failed], Some(&traces)).unwrap();
    let found: Vec<_> = found.iter().map(|t| (&*t.from.as_ref().unwrap().text, t.verified)).collect();
    assert_eq!(found, [("a", true), ("dex", false), ("dex", false), ("handler", false)]);

    let without_its_action = traced(&id, "executed", &[("eosio.token", &inline)]);
    for wrong in [&[][..], &[without_its_action], &traces[..2]] {
        assert_eq!(transfers(&[&executed], Some(wrong)).unwrap_err().kind, FaultKind::False);
    }
}

#[test]
fn padding_changes_no_transaction_id() {
    let (mut receipt, id) = receipt("executed", &[eos("a", "b")]);
    let plain = receipt["trx"][1]["packed_trx"].as_str().unwrap().to_owned();
    receipt["trx"][1]["packed_trx"] = json!(format!("{}8000{}ff", &plain[..20], &plain[22..]));
    assert_eq!(transfers(&[&receipt], None).unwrap()[0].tx_hash, Some(id));
}

#[test]
fn a_token_is_its_contract_symbol_and_precision() {
    let (mut other_precision, mut trailing) = (eos("a", "b"), transfer("eosio.token", "a", "b", "EOS", b"\xff7"));
    other_precision.1[24] = 8;
    trailing.1.push(0);
    let actions =
        [transfer("fake.token", "a", "b", "EOS", b""), other_precision, trailing, ("atomicassets", vec![1; 20])];
    let found = transfers(&[&receipt("executed", &actions).0], None).unwrap();
    let own = Assets::only([("eosio.token:EOS".to_owned(), Asset { decimals: Some(4), ..Asset::default() })]);
    assert_eq!(found.iter().map(|transfer| own.listing(transfer)).collect::<Vec<_>>(), [Excluded, Excluded, Accepted]);
    assert_eq!(found[2].memo.bytes(), Some(&b"\xff7"[..]));
    let alarm = transfers(&[&receipt("executed", &[("eosio.token", vec![1; 20])]).0], None).unwrap_err();
    assert!(alarm.message.contains("listed contract eosio.token"), "{alarm}");
}

#[test]
fn converting_own_funds_is_marked_and_being_paid_by_a_swap_is_not() {
    for (recipient, is_conversion) in [("exchange", true), ("another", false)] {
        let actions = [
            eos("exchange", "core.vaulta"),
            transfer("core.vaulta", "core.vaulta", recipient, "A", b""),
            eos("x", "exchange"),
        ];
        let found = transfers(&[&receipt("executed", &actions).0], None).unwrap();
        assert_eq!(found.iter().map(|t| t.is_conversion).collect::<Vec<_>>(), [true, is_conversion, false]);
    }
}

#[test]
fn the_two_merkle_trees_differ_at_an_odd_node() {
    let pair = |left: [u8; 32], right: [u8; 32]| <[u8; 32]>::from(Sha256::digest([left, right].concat()));
    let [a, b, c] = [[1; 32], [2; 32], [3; 32]];
    assert_eq!(merkle_root(vec![a, b, c], true), pair(pair(a, b), c));
    assert_eq!(merkle_root(vec![a, b, c], false), merkle_root(vec![a, b, c, c], false));
}

#[test]
fn errors_are_told_apart() {
    for (status, body, kind) in [
        (400, json!({ "error": { "code": 3100002 } }), FaultKind::Absent),
        (404, json!({ "message": "Trace API: block trace missing" }), FaultKind::Absent),
        (
            404,
            json!({ "message": "Not Found", "error": { "details": [{ "message": "Unknown Endpoint" }] } }),
            FaultKind::Unsupported,
        ),
        (503, json!({ "message": "Busy" }), FaultKind::Throttled),
        (500, json!({ "error": { "code": 3010008 } }), FaultKind::Unknown),
    ] {
        assert_eq!(wire::parse::<Value>(&Reply::new(status, body.to_string())).unwrap_err().kind, kind, "{body}");
    }
}

#[test]
fn a_transaction_that_inflates_without_end_is_refused() {
    let mut bomb = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::copy(&mut std::io::Read::take(std::io::repeat(0), 65 << 20), &mut bomb).unwrap();
    let (mut receipt, _) = receipt("executed", &[]);
    (receipt["trx"][1]["compression"], receipt["trx"][1]["packed_trx"]) =
        (json!("zlib"), json!(const_hex::encode(bomb.finish().unwrap())));
    assert!(transfers(&[&receipt], None).unwrap_err().message.contains("when inflated"));
}

#[test]
#[ignore = "needs the corpus"]
fn recorded_headers_give_their_ids_before_and_after_savanna() {
    let id_of = |header: &Value| {
        Header::verified(&wire::parse(&Reply::ok(header.to_string())).unwrap(), &Checks::default())
            .unwrap()
            .summary
            .hash
            .to_string()
    };
    for case in ["telos-369358506", "eos-400838396"] {
        let mut state: Value =
            serde_json::from_str(&corpus::unzipped(&format!("antelope/{case}/header_state.json")).unwrap()).unwrap();
        assert_eq!(id_of(&state["header"]), state["id"]);
        if case.starts_with("eos") {
            // As `get_block` gives it.
            state["header"]["header_extensions"] = Value::Null;
            state["header"]["finality_extension"] =
                json!({ "qc_claim": { "block_num": 400838395, "is_strong_qc": true } });
            assert_eq!(id_of(&state["header"]), state["id"]);
        }
    }
}
