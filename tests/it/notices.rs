//! Notices of pending and of shallow deposits, and who gets them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bitcoin::{Sequence, Transaction};
use serde_json::{Value, json};
use tokio::task::block_in_place;

use crate::delivery::receiver;
use crate::support::{
    Bitcoind, Keys, Node, Place, Process, STRANGER, get, lines, pause, provider, request, stories, text, wait_until,
};

const OURS: u8 = 1;
/// Longer than a payment must be missing to count as evicted.
const PAST_EVICTION: u64 = 4500;

fn hash(tx: &Transaction) -> String {
    tx.compute_txid().to_string()
}

/// The same coins, with another amount for the first output.
fn rival(tx: &Transaction, owner: u8) -> Transaction {
    let mut rival = Bitcoind::to(tx.clone(), &[&Bitcoind::address(owner)]);
    rival.output[0].value -= bitcoin::Amount::ONE_SAT;
    rival
}

/// A scan of a mock node's mempool.
struct Shop {
    place: Place,
    node: Bitcoind,
}

impl Shop {
    fn new(place: Place) -> Self {
        let node = Bitcoind::start();
        place.write("watch.csv", Bitcoind::address(OURS));
        node.mine(&[]);
        Self { place, node }
    }

    fn scan(&self, url: &str, flags: &str) -> Process {
        self.place.start(&format!("scan --rpc {url} --from 1 --confirmations 2 --watch watch.csv --mempool {flags}"))
    }

    /// Waits for so many notices, and returns these fields of the last ones with the transactions' names.
    #[track_caller]
    fn notices(&self, count: usize, fields: &str, names: &[(&Transaction, &str)]) -> Vec<String> {
        wait_until("the store", || !self.place.status().is_null());
        wait_until("the notices", || self.place.notices().len() >= count);
        let names: Vec<_> = names.iter().map(|(tx, name)| (hash(tx), *name)).collect();
        lines(&self.place.notices(), fields, &names)
    }
}

pub fn pending_payments_end_in_one_way_each(place: Place) {
    let shop = Shop::new(place);
    let Shop { place, node } = &shop;
    let [mined, mut bumped, evicted, robbed] = [10, 20, 30, 40].map(|amount| node.pay(&[(OURS, amount)]));
    bumped.input[0].sequence = Sequence::ENABLE_RBF_NO_LOCKTIME;
    let (bump, theft, stranger) = (rival(&bumped, OURS), rival(&robbed, STRANGER), node.pay(&[(STRANGER, 1)]));
    let names = [
        (&mined, "mined"),
        (&bumped, "bumped"),
        (&evicted, "evicted"),
        (&robbed, "robbed"),
        (&bump, "bump"),
        (&theft, "theft"),
    ];
    let notices = |count| shop.notices(count, "type tx_hash replaceable replaced_by", &names);

    node.set_mempool(&[&stranger, &mined, &bumped, &evicted, &robbed]);
    let scan = shop.scan(&node.url, "--listen 0");
    let mut first = notices(4);
    first.sort();
    let pending = ["bumped true", "evicted false", "mined false", "robbed false"];
    assert_eq!(first, pending.map(|end| format!("deposit.pending {end} null")));
    let fields = "block_number block_hash timestamp verified creditable address";
    assert_eq!(shop.notices(4, fields, &[])[0], format!("null null null false true {}", Bitcoind::address(OURS)));

    node.set_mempool(&[&stranger, &mined, &bump, &evicted, &robbed]);
    assert_eq!(notices(6)[4..], ["deposit.dropped bumped null bump", "deposit.pending bump true null"]);
    let api = format!("{}/v1/notices", scan.api());
    assert_eq!(get(&format!("{api}?after=5"))["notices"], json!(place.notices()[5..]));
    assert_eq!(get(&format!("{api}?pending=true"))["notices"].as_array().unwrap().len(), 4);
    assert_eq!(request("GET", &format!("{api}?after=7"), &[], &Value::Null).0, 409);
    assert_eq!(node.calls("getrawtransaction").len(), 6, "each is fetched once");
    assert_eq!(place.events().len(), 0);

    // What has left while the scan was down may be in a block that it cannot read yet.
    drop(scan);
    node.poison(&[node.mine(&[&mined, &theft])]);
    node.set_mempool(&[&stranger, &bump]);
    let _scan = shop.scan(&node.url, "");
    pause(PAST_EVICTION);
    assert_eq!(place.notices().len(), 6);
    node.poison(&[]);
    assert_eq!(notices(8)[6..], ["deposit.dropped robbed null theft", "deposit.dropped evicted null null"]);

    // A node that lags still lists what is mined.
    node.set_mempool(&[&mined, &bump, &evicted]);
    assert_eq!(notices(9)[8..], ["deposit.pending evicted false null"]);
    assert_eq!(lines(&place.events(), "type amount", &[]), ["deposit.seen 10"]);
    assert_eq!(place.run("notices --pending --type deposit.pending").lines().count(), 2);
}

#[test]
fn a_pending_payment_is_mined_replaced_or_evicted_and_a_restart_repeats_nothing() {
    pending_payments_end_in_one_way_each(Place::new());
}

#[test]
fn a_payment_moves_a_window_and_is_noticed_for_an_address_that_comes_after_it() {
    let (shop, keys) = (Shop::new(Place::new()), Keys::for_regtest(1));
    let mut parent = shop.node.pay(&[(STRANGER, 9)]);
    parent.input[0].sequence = Sequence::ZERO;
    let child = Bitcoind::to(Bitcoind::spend(&[&parent], &[(STRANGER, 5)]), &[&keys.address(0, 1)]);
    let beyond = Bitcoind::to(shop.node.pay(&[(STRANGER, 7)]), &[&keys.address(0, 3)]);
    shop.node.set_mempool(&[&parent, &child, &beyond]);
    let _scan = shop.scan(&shop.node.url, "");
    wait_until("the mempool", || shop.node.calls("getrawtransaction").len() == 3);
    shop.place.run(&format!("watch add {} --gap 2", keys.descriptor()));
    let mut notices = shop.notices(2, "derivation replaceable", &[]);
    notices.sort();
    assert_eq!(notices, ["0/1 true", "0/3 false"]);
    assert_eq!(shop.node.calls("getrawtransaction").len(), 3);
}

#[test]
fn a_mempool_that_lies_or_hangs_invents_nothing_holds_up_no_block_and_shows_in_status() {
    let (shop, hangs) = (Shop::new(Place::new()), Arc::new(AtomicBool::new(false)));
    let forged = bitcoin::consensus::encode::serialize_hex(&shop.node.pay(&[(OURS, 1_000_000)]));
    let hanging = hangs.clone();
    let url = provider(&shop.node.url, move |call| match text(&call["method"]) {
        "getrawtransaction" => Some((200, json!({ "id": call["id"], "result": forged }))),
        "getrawmempool" if hanging.load(Ordering::Relaxed) => {
            block_in_place(|| pause(4000));
            None
        }
        _ => None,
    });
    shop.node.set_mempool(&[&shop.node.pay(&[(STRANGER, 1)])]);
    let _scan = shop.scan(&url, "--request-timeout 2s");
    let warning = || shop.place.status()["warnings"][0]["cause"].to_string();
    wait_until("a warning of the lie", || warning().contains("its bytes do not give its id"));
    hangs.store(true, Ordering::Relaxed);
    wait_until("a warning of the silence", || warning().contains("no reply to getrawmempool"));
    shop.node.mine(&[&shop.node.pay(&[(OURS, 3)])]);
    wait_until("the deposit", || shop.place.events().len() == 1);
    let endpoint = &shop.place.status()["workers"][0]["endpoints"][0];
    assert_eq!((&endpoint["faults"], &endpoint["lies"], shop.place.notices().len()), (&json!(0), &json!(0), 0));
}

#[test]
fn only_a_relay_that_names_notices_gets_them_and_none_keeps_an_event_waiting() {
    let mut place = Place::new();
    let (plain, for_events) = receiver(&mut place, |_, _| 200);
    let (both, for_both) =
        receiver(&mut place, |_, message| if message["type"] == "deposit.depth" { 503 } else { 200 });
    let Shop { place, node } = Shop::new(place);
    let config = format!(
        "[[chain]]\nrpc = '{}'\nfrom = 1\nconfirmations = 2\nwatch = 'watch.csv'\nmempool = true\nnotify-at = [1]\n\
         [[relay]]\nname = 'plain'\nwebhook = '{plain}'\n\
         [[relay]]\nwebhook = '{both}'\ntypes = ['deposit.pending', 'deposit.depth', 'deposit.confirmed']\n",
        node.url
    );
    place.write("chaintap.toml", config);
    let payment = node.pay(&[(OURS, 5)]);
    node.set_mempool(&[&payment]);
    let _run = place.start("run");
    let types = |received: &std::sync::Mutex<Vec<Value>>| lines(&received.lock().unwrap(), "type", &[]);
    for (awaited, next_block) in
        [("deposit.pending", &[&payment][..]), ("deposit.depth", &[]), ("deposit.confirmed", &[])]
    {
        wait_until(awaited, || types(&for_both).iter().any(|kind| kind == awaited));
        node.mine(next_block);
    }
    wait_until("the events", || types(&for_events).len() >= 2);
    assert_eq!(types(&for_events), ["deposit.seen", "deposit.confirmed"]);
    assert_eq!(for_both.lock().unwrap()[0], place.notices()[0]);
    assert!(place.run("status").contains("relay webhook:notices: delivered up to notice 1, 1 behind"));
    place.run("relay skip webhook:notices 2");
}

#[test]
fn each_depth_is_told_once_and_again_after_a_reorg() {
    let place = Place::new();
    let node = Node::start(&place, 30);
    let scan = format!("scan --rpc {} --watch watch.csv --notify-at 3,1", node.url);
    // The story that the notices of each deposit must tell, with the head at this height.
    let expected = |head: u64| {
        let events = place.events();
        let stories = stories(&events);
        let is_seen = |event: &&Value| {
            event["type"] == "deposit.seen"
                && stories[&format!("deposit {}", text(&event["transfer_id"]))].last() == Some(&"seen")
        };
        let seen: std::collections::BTreeMap<_, _> =
            events.iter().filter(is_seen).map(|event| (text(&event["transfer_id"]), event)).collect();
        let reached = |event: &Value| {
            [1, 3]
                .into_iter()
                .filter(|depth| event["block_number"].as_u64().unwrap() + depth <= head + 1)
                .collect::<Vec<_>>()
        };
        seen.values()
            .map(|event| (lines(&[(*event).clone()], "transfer_id block_hash", &[]).remove(0), reached(event)))
            .collect::<Vec<_>>()
    };
    let mut told_so_far = 0;
    for order in [json!({}), json!({ "mine": 2 }), json!({ "reorg": 5 }), json!({ "mine": 3 })] {
        let (_restarted, head) = (place.start(&scan), node.control(order));
        wait_until("the store", || place.status()["head"] == head);
        wait_until("more notices", || place.notices().len() > told_so_far);
        wait_until("a notice for each depth of each deposit", || {
            let told = lines(&place.notices(), "transfer_id block_hash confirmations", &[]);
            let depths = |deposit: &str| {
                told.iter().filter_map(|line| line.strip_prefix(deposit)?.trim().parse().ok()).collect::<Vec<u64>>()
            };
            expected(head).iter().all(|(deposit, reached)| depths(deposit) == *reached)
        });
        told_so_far = place.notices().len();
    }
    let told = lines(&place.notices(), "transfer_id confirmations", &[]);
    assert!(told.iter().collect::<std::collections::BTreeSet<_>>().len() < told.len(), "some were mined again");
}

#[test]
fn a_setting_that_can_give_no_notice_is_refused_or_named() {
    let place = Place::new();
    let node = Node::start(&place, 20);
    let scan = format!("scan --rpc {} --from 1 --to 2", node.url);
    place.fails(&format!("{scan} --mempool"), 2, "--mempool is for the Bitcoin family");
    place.fails(&format!("{scan} --notify-at 0"), 2, "--notify-at");
    place.fails(&format!("export --rpc {} --from 1 --out out --notify-at 1", node.url), 2, "belong to scan");
    let idle = "--notify-at 1,4 --confirmations 4 --gap 5 \
        --webhook http://127.0.0.1:1 --webhook-unsigned --types deposit.pending";
    let log = place.log_of(&format!("{scan} {idle}"));
    for phrase in ["in a scan with a last block", "no notice at 4", "--gap is for", "without --mempool"] {
        assert!(log.contains(phrase), "{phrase}: {log}");
    }
}
