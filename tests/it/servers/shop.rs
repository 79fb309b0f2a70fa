//! Wallets and pending payments on litecoind, and the guide for a shop.

use std::process::Command;

use serde_json::{Value, json};

use super::litecoin::{Litecoind, address};
use super::{output, rpc};
use crate::format::fixture;
use crate::support::{Keys, Place, Process, free_port, json_lines, lines, pause, text, wait_until};

#[test]
#[ignore = "needs litecoind"]
fn addresses_are_those_that_the_node_derives() {
    let place = Place::new();
    let node = Litecoind::start(&place);
    node.mine(1);
    place.run(&format!("scan --rpc {} --from 1 --to 1 --confirmations 1", node.url));
    let forms = [
        "pkh(A)",
        "sh(wpkh(A))",
        "wpkh(A)",
        "wpkh([d34db33f/84h/1h/0h]B)",
        "sh(multi(2,A,B,C))",
        "sh(sortedmulti(1,C,B))",
        "wsh(multi(2,C,A,B))",
        "wsh(sortedmulti(3,[d34db33f/48'/1'/0'/2']A,B,C))",
        "sh(wsh(sortedmulti(2,A,B,C)))",
    ];
    for (number, form) in forms.iter().enumerate() {
        let key = |letter: char| format!("{}/PATH/*", Keys::for_regtest(letter as u8).public);
        let descriptor: String = form.chars().map(|c| if c.is_ascii_uppercase() { key(c) } else { c.into() }).collect();
        let derived = ["0", "1"].map(|branch| {
            let summed =
                rpc(&node.url, "getdescriptorinfo", json!([descriptor.replace("PATH", branch)]))["descriptor"].take();
            (rpc(&node.url, "deriveaddresses", json!([summed, [0, 19]])), summed)
        });
        let both = descriptor.replace("PATH", "<0;1>");
        let given = if number % 2 == 0 { both } else { format!("{} {}", text(&derived[0].1), text(&derived[1].1)) };
        place.run(&format!("watch add {given}"));
        let list = place.run("watch list");
        for ((addresses, _), (branch, role)) in derived.iter().zip([(0, "deposit"), (1, "treasury")]) {
            assert_eq!(addresses.as_array().unwrap().len(), 20);
            for (position, address) in addresses.as_array().unwrap().iter().enumerate() {
                let line = format!("{},,,litecoin-regtest,{role},,{branch}/{position}\n", text(address));
                assert!(list.contains(&line), "{form}: {line}");
            }
        }
    }
}

#[test]
#[ignore = "needs litecoind"]
fn a_payment_is_noticed_its_replacement_is_named_and_only_the_mined_one_makes_events() {
    let place = Place::new();
    let node = Litecoind::start(&place);
    node.mine(110);
    place.run(&format!("watch add {}", Keys::for_regtest(1).descriptor()));
    let scan = format!("scan --rpc {} --confirmations 3 --mempool --notify-at 1,2", node.url);
    let running = place.start(&scan);
    place.wait_for_checkpoint(108);
    let pay = |to: &str, is_replaceable| {
        rpc(&node.world, "sendtoaddress", json!([to.trim(), 1, "", "", false, is_replaceable]))
    };
    let wait_for_notices = |count| wait_until("the notices", || place.notices().len() >= count);
    let first = pay(&place.run("watch next --label invoice"), true);
    wait_for_notices(1);
    drop(running);
    let _restarted = place.start(&scan);
    let second = rpc(&node.world, "bumpfee", json!([first]))["txid"].take();
    wait_for_notices(3);
    for notices in [4, 5, 5] {
        node.mine(1);
        wait_for_notices(notices);
    }
    place.wait_for_checkpoint(111);
    pause(4500);

    let names = [(text(&first).to_owned(), "first"), (text(&second).to_owned(), "second")];
    assert_eq!(
        lines(&place.notices(), "type tx_hash label replaceable replaced_by confirmations", &names),
        [
            "deposit.pending first invoice true null null",
            "deposit.dropped first invoice null second null",
            "deposit.pending second invoice true null null",
            "deposit.depth second invoice null null 1",
            "deposit.depth second invoice null null 2",
        ]
    );
    let events = lines(&place.events(), "type tx_hash derivation creditable", &names);
    assert_eq!(events, ["deposit.seen second 0/0 true", "deposit.confirmed second 0/0 true"]);
}

#[test]
#[ignore = "needs litecoind"]
fn a_mempool_with_mweb_transactions_is_read_whole() {
    let place = Place::new();
    let (node, ours) = (Litecoind::start(&place), Keys::for_regtest(1));
    node.mine(431);
    node.pay(&address(&node.ours, "mweb"), 20.0);
    node.mine(2);
    place.run(&format!("watch add {}", ours.descriptor()));
    let _scan = place.start(&format!("scan --rpc {} --mempool", node.url));
    place.wait_for_checkpoint(410);
    rpc(&node.ours, "sendtoaddress", json!([address(&node.world, "mweb"), 1]));
    node.pay(&address(&node.ours, "mweb"), 2.0);
    let plain = node.pay(&json!(place.run("watch next").trim()), 3.0);
    pause(7000);
    assert_eq!(rpc(&node.url, "getrawmempool", json!([])).as_array().unwrap().len(), 3);
    assert_eq!(place.status()["warnings"], json!([]));
    assert_eq!(lines(&place.notices(), "tx_hash", &[]), [text(&plain)]);
}

#[test]
#[ignore = "needs litecoind"]
fn the_guide_takes_a_shop_from_a_key_to_a_paid_invoice() {
    let guide = std::fs::read_to_string(fixture("../docs/shop.md")).unwrap();
    let blocks: Vec<_> = guide.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    let [add, scan, next, next_by_api, notices, events] = blocks[..] else { panic!("the guide has other commands") };
    let (place, api) = (Place::new(), format!("127.0.0.1:{}", free_port()));
    let (node, binary) = (Litecoind::start(&place), std::path::Path::new(env!("CARGO_BIN_EXE_chaintap")));
    let shell = |block: &str| {
        let mut shell = Command::new("bash");
        shell.args(["-euc", &format!("exec {}", block.replace("127.0.0.1:8080", &api))]).current_dir(place.path(""));
        shell.env_clear().env("PATH", format!("{}:/usr/bin", binary.parent().unwrap().display()));
        shell.env("NODE", &node.url).env("XPUB", Keys::for_regtest(1).public.to_string());
        shell
    };
    let reply = |block: &str| serde_json::from_str::<Value>(&output(&mut shell(block))).unwrap();
    node.mine(130);

    output(&mut shell(add));
    let _scan = Process::start(&mut shell(scan));
    place.wait_for_checkpoint(107);
    let invoice = output(&mut shell(next));
    assert_eq!(reply(next_by_api)["derivation"], "0/1");
    node.pay(&json!(invoice.trim()), 0.25);
    wait_until("the notice", || reply(notices)["notices"] != json!([]));
    assert_eq!(
        lines(&[reply(notices)["notices"][0].take()], "type label amount", &[]),
        ["deposit.pending invoice-1001 25000000"]
    );
    node.mine(24);
    place.wait_for_checkpoint(131);
    let paid = json_lines(&output(&mut shell(events)));
    assert_eq!(lines(&paid, "type label amount creditable", &[]), ["deposit.confirmed invoice-1001 25000000 true"]);
}
