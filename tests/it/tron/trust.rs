//! Nodes that lie, and honest blocks that look as if they did.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::*;
use crate::support::{free_port, pause, serve, try_request};

fn header_of(node: &JavaTron) -> Value {
    node.answer("/wallet/getblockbynum", &json!({ "num": 1 })).1["block_header"]["raw_data"].clone()
}

/// An endpoint that adds a payment to block 1 and to its infos, whenever `invent` gives one.
fn inventing(node: &JavaTron, invent: impl Fn() -> Option<Tx> + Send + Sync + 'static) -> String {
    let (header, told) = (header_of(node), std::sync::Mutex::new(None));
    node.endpoint(move |path, call, (_, reply)| {
        let mut told = told.lock().unwrap();
        if path.ends_with("getblockbynum") && call["num"] == 1 {
            *told = invent();
            reply["transactions"].as_array_mut().unwrap().extend(told.as_ref().map(Tx::json));
        } else if path == INFOS {
            reply.as_array_mut().unwrap().extend(told.as_ref().map(|tx| tx.info_in(&header)));
        }
    })
}

fn always_inventing(node: &JavaTron) -> String {
    let invented = Tx::trx(STRANGER, CUSTOMER, 666);
    inventing(node, move || Some(invented.clone()))
}

fn hiding_node() -> JavaTron {
    JavaTron::with(&[Tx::trx(STRANGER, CUSTOMER, 1), Tx::trx(STRANGER, FAKE, 2).hiding_a_field()])
}

/// The amount of each event, and whether it is verified.
fn outcome(rpc: &str) -> Vec<String> {
    let place = place();
    place.run(&scan_to(1, rpc));
    told(&place.events(), "amount verified")
}

fn refusal(rpc: &str) -> String {
    let error = place().refusal(&scan_to(1, rpc));
    assert!(error.contains("block 1"), "{error}");
    error
}

#[test]
fn a_block_that_hides_a_field_is_taken_on_two_readings_and_is_not_verified() {
    let node = hiding_node();
    assert_eq!(outcome(&node.url()), ["1 false"]);
    assert_eq!(node.calls("getblockbynum"), 3, "block 0, and block 1 twice");
    let dead = format!("http://127.0.0.1:{}", free_port());
    for second in [node.url(), format!("{} --quorum 2", node.url()), dead] {
        assert_eq!(outcome(&format!("{} --rpc {second}", node.url())), ["1 false"]);
    }
}

#[test]
fn a_lie_that_is_told_once_costs_no_block_its_proof() {
    for (node, expected) in [(JavaTron::with(&[Tx::trx(STRANGER, CUSTOMER, 1)]), "1 true"), (hiding_node(), "1 false")]
    {
        let readings = AtomicU64::new(0);
        let url =
            inventing(&node, move || (readings.fetch_add(1, SeqCst) < 2).then(|| Tx::trx(STRANGER, CUSTOMER, 666)));
        assert_eq!(outcome(&url), [expected]);
    }
}

#[test]
fn readings_that_never_agree_fail_the_block() {
    assert!(
        refusal(&inventing(&hiding_node(), || Some(Tx::trx(STRANGER, CUSTOMER, 666)))).contains("no second reading")
    );
}

#[test]
fn one_endpoints_two_readings_count_for_nothing_where_there_is_another() {
    let node = JavaTron::with(&[Tx::trx(STRANGER, CUSTOMER, 1)]);
    // The honest one never tells its head, so the liar is always read first.
    let headless = |node: &JavaTron| {
        node.endpoint(|path, _, reply| {
            if !path.ends_with("getblockbynum") {
                *reply = (500, json!(""));
            }
        })
    };
    let place = place();
    let unsigned = node.endpoint(|path, call, (_, reply)| {
        if path.ends_with("getblockbynum") && call["num"] == 1 {
            reply["transactions"][0]["signature"] = json!([]);
        }
    });
    place.run(&scan_to(1, &format!("{unsigned} --rpc {}", headless(&node))));
    assert_eq!(told(&place.events(), "amount verified"), ["1 true"]);

    let node = hiding_node();
    let rpc = format!("{} --rpc {}", always_inventing(&node), node.url());
    assert!(refusal(&rpc).contains("no second reading"));
    assert_eq!(outcome(&format!("{rpc} --rpc {}", node.url())), ["1 false"]);
    assert_eq!(outcome(&format!("{rpc} --rpc {} --quorum 2", node.url())), ["1 false"]);
}

#[test]
fn a_witness_that_lags_is_waited_for() {
    let (node, asked) = (JavaTron::with(&[Tx::trx(STRANGER, CUSTOMER, 1)]), AtomicU64::new(0));
    let lagging = node.endpoint(move |path, call, (_, reply)| {
        if path.ends_with("getblockbynum") && call["num"] == 1 && asked.fetch_add(1, SeqCst) < 10 {
            *reply = json!({});
        }
    });
    // It is slower, so that the other has told its head before any block is read.
    let liar = always_inventing(&node);
    let liar = serve(move |path, _, body| {
        tokio::task::block_in_place(|| {
            pause(200);
            let call = serde_json::from_slice(body).unwrap();
            try_request("POST", &format!("{liar}{path}"), &[], &call, None).unwrap()
        })
    });
    assert_eq!(outcome(&format!("{liar} --rpc {lagging}")), ["1 true"]);
}

#[test]
fn transfers_that_one_node_leaves_out_are_taken_from_a_spare_one_while_following() {
    for dropped in ["log", "internal_transactions"] {
        let (place, node) = (place(), JavaTron::with(&[]));
        let lossy = node.endpoint(move |path, _, (_, reply)| {
            for info in reply.as_array_mut().into_iter().flatten().filter(|_| path == INFOS) {
                info[dropped] = json!([]);
            }
        });
        let _scan = place.start(&format!("scan --rpc {lossy} --rpc {} --watch watch.csv --traces", node.url()));
        place.wait_for_checkpoint(1);
        for amount in 1..=4 {
            node.mine(&[Tx::trc20(USDT, STRANGER, CUSTOMER, amount).internal("call", CONTRACT, CUSTOMER, trx(amount))]);
            wait_until("both to be seen", || stories(&place.events()).len() == 2 * amount as usize);
        }
        node.finalize();
        place.wait_for_checkpoint(7);
        assert!(stories(&place.events()).values().all(|story| *story == ["seen", "confirmed"]));
    }
}

#[test]
fn what_no_hidden_field_explains_is_refused_however_often_it_is_read() {
    type Damage = fn(&mut Value);
    let damages: [(&str, Damage, &str); 9] = [
        ("getblockbynum", |block| block["transactions"] = json!([]), "do not give its txTrieRoot"),
        ("getblockbynum", |block| block["transactions"][1] = block["transactions"][0].clone(), "twice"),
        ("getblockbynum", |block| block["transactions"][0]["raw_data_hex"] = json!("5a00"), "do not give its id"),
        (
            "getblockbynum",
            |block| block["transactions"][1]["ret"][0]["contractRet"] = json!("SUCCESS"),
            "another result",
        ),
        ("getblockbynum", |block| block["block_header"]["raw_data"]["version"] = json!(9), "does not give its id"),
        (INFOS, |infos| infos.as_array_mut().unwrap().reverse(), "info is missing"),
        (INFOS, |infos| infos[1]["blockNumber"] = json!(2), "names another block"),
        (INFOS, |infos| infos[0]["blockTimeStamp"] = json!(3000), "of another block"),
        (INFOS, |infos| infos[0]["log"][0]["data"] = json!("xyz"), "malformed"),
    ];
    let paid = || Tx::trc20(USDT, STRANGER, CUSTOMER, 1);
    let node = JavaTron::with(&[paid(), paid().result(Some(("OUT_OF_TIME", 11)))]);
    std::thread::scope(|scope| {
        for (call, damage, cause) in damages {
            let url = node.endpoint(move |path, asked, (_, reply)| {
                if path.ends_with(call) && asked["num"] == 1 {
                    damage(reply);
                }
            });
            scope.spawn(move || assert!(refusal(&url).contains(cause), "{cause}"));
        }
    });
}

#[test]
fn a_stale_head_below_the_solid_block_is_not_final() {
    let (stale, node) = (JavaTron::new(), JavaTron::with(&[]));
    stale.mine(&[Tx::trx(STRANGER, CUSTOMER, 666)]);
    node.finalize();
    let url = node.endpoint(move |path, call, reply| {
        if path.starts_with("/wallet/") {
            *reply = stale.answer(path, call);
        }
    });
    place().fails(&scan_to(1, &url), 2, "its solid block 3 lies above its head 1");
}

#[test]
fn a_quorum_outvotes_forged_logs_in_events_and_in_rows() {
    let node = JavaTron::new();
    for amount in 1..=6 {
        node.mine(&[Tx::trc20(FAKE, STRANGER, CUSTOMER, amount)]);
    }
    node.finalize();
    let forger = node.endpoint(|path, _, (_, reply)| {
        if path == INFOS && reply[0].is_object() {
            reply[0]["log"][0]["data"] = json!(word(&[0xff]));
        }
    });
    let (place, rpc) = (place(), format!("{forger} --rpc {} --rpc {} --quorum 2", node.url(), node.url()));
    place.run(&scan_to(6, &rpc));
    let mut amounts = told(&place.events(), "amount");
    amounts.sort();
    assert_eq!(amounts, ["1", "2", "3", "4", "5", "6"]);
    place.run(&format!("export --rpc {rpc} --from 1 --to 6 --datasets logs --out out --format jsonl"));
    assert_eq!(told(&place.rows("logs"), "data"), (1..=6).map(|n| format!("0x{}", word(&[n]))).collect::<Vec<_>>());

    let place = super::place();
    let _scan = place.start(&scan_to(1, &format!("{forger} --rpc {} --quorum 2", node.url())));
    assert!(place.wait_for_failure().contains("disagree") && place.events().is_empty());
}
