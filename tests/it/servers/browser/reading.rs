//! What support staff come for.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Browser, CONTROL, RELEASE, TAB, scan};
use crate::selection::TOKEN;
use crate::support::java_tron::{JavaTron, Tx, USDT, account, base58};
use crate::support::{Node, Place, Process, text, wait_until};

/// The page of a scan that has come to rest.
struct Desk {
    browser: Browser,
    _scan: Process,
    node: Node,
    place: Place,
}

impl Desk {
    /// No token is listed.
    fn open(blocks: u64) -> Self {
        let place = Place::new();
        let node = Node::start(&place, blocks);
        place.write("assets.csv", "native\n");
        let _scan = scan(&place, &node, "--assets assets.csv --confirmations 1");
        place.wait_for_checkpoint(blocks);
        let browser = Browser::open(&_scan.api());
        browser.wait_for("#events", &[".confirmed"]);
        Self { browser, _scan, node, place }
    }

    /// The `seq` of each row.
    fn rows(&self, list: &str) -> Vec<Value> {
        let keys = format!("[...document.querySelectorAll('{list} tbody tr')].map(row => Number(row.dataset.key))");
        self.browser.evaluate(&keys).as_array().unwrap().clone()
    }

    /// The same of the events that have this value, the newest first.
    fn events_with(&self, field: &str, value: &Value) -> Vec<Value> {
        let events = self.place.events().into_iter().rev();
        events.filter(|event| event[field] == *value).map(|event| event["seq"].clone()).collect()
    }

    /// Returns once the page shows the new head.
    fn mine_and_wait(&self) {
        let head = self.node.control(json!({ "mine": 30 }));
        self.place.wait_for_checkpoint(head);
        let after = self.place.events().len();
        self.browser.wait_for("body", &[&format!("Final\n{head}"), &format!("{after} events")]);
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_busy_address_is_read_whole_page_by_page() {
    let desk = Desk::open(1000);
    let events = desk.place.events();
    let count = |address: &&Value| events.iter().filter(|event| event["address"] == **address).count();
    let address = events.iter().map(|event| &event["address"]).max_by_key(count).unwrap();
    let all = desk.events_with("address", address);
    let pages: Vec<_> = all.chunks(20).collect();
    assert!(pages.len() > 2);
    desk.browser.search(&text(address)[2..].to_uppercase());
    for (number, page) in (1..).zip(&pages) {
        wait_until("the page", || desk.rows("#found") == *page);
        assert_eq!(desk.browser.text_of("#found nav").contains("the last"), number == pages.len());
        desk.browser.click("#found [data-key=older]");
    }
    desk.browser.click("#found [data-key=newer]");
    wait_until("the page before", || desk.rows("#found") == pages[pages.len() - 2]);

    desk.place.run(&format!("store prune --before {}", events.len() + 1));
    desk.browser.search(text(address));
    desk.browser.wait_for("#found", &["no event of this address", "no longer kept"]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_hash_is_found_however_it_was_pasted() {
    let desk = Desk::open(120);
    let events = desk.place.events();
    let deposits = events.iter().filter(|event| event["type"] == "deposit.confirmed");
    let mut hashes: BTreeSet<_> = deposits.filter_map(|event| event["tx_hash"].as_str()).collect();
    let spellings: [fn(&str) -> String; 6] = [
        str::to_uppercase,
        |hash| hash[2..].to_owned(),
        |hash| format!("  {} {} ", &hash[..30], &hash[30..]),
        |hash| format!("\u{200b}\"{hash}\"."),
        |hash| format!("TxID: {hash}"),
        |hash| format!("https://explorer.test/tx/{hash}#eventlog"),
    ];
    for spell in spellings {
        let hash = hashes.pop_first().unwrap();
        let (pasted, wanted) = (spell(hash), desk.events_with("tx_hash", &json!(hash)));
        desk.browser.search(&pasted);
        wait_until(&pasted, || desk.rows("#found") == wanted);
        desk.browser.wait_for("#explanation", &["mined"]);
    }
    desk.browser.search("0x12");
    desk.browser.wait_for("#found", &["40 hex digits"]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_deposit_without_an_event_is_explained() {
    let desk = Desk::open(40);
    let (watched, payments) = (desk.place.read("watch.csv"), desk.node.payments(1, 40));
    let hash = |asset: &str, is_watched: bool| {
        let is_meant = |paid: &&Value| paid["asset"] == asset && paid["failed"] == false && paid["tx_hash"].is_string();
        let paid = payments
            .iter()
            .filter(is_meant)
            .find(|paid| watched.contains(text(&paid["to"])) == is_watched && !watched.contains(text(&paid["from"])));
        text(&paid.unwrap()["tx_hash"]).to_owned()
    };
    for (hash, reasons) in [
        ("ab".repeat(32), ["not found", "unknown on this chain"]),
        (hash("native", false), ["address not watched", "chaintap watch add"]),
        (hash(TOKEN, true), ["token not listed", "chaintap rescan"]),
    ] {
        desk.browser.search(&hash);
        desk.browser.wait_for("body", &reasons);
    }
    desk.browser.keep_picture("explained");
}

#[test]
#[ignore = "needs Chromium"]
fn a_deposit_reads_as_money_with_its_time_and_whether_to_credit_it() {
    let (place, node) = (Place::new(), JavaTron::new());
    let [customer, cold, stranger] = [1, 2, 3].map(account);
    place.write("watch.csv", format!("address,role\n{},deposit\n{},treasury\n", base58(customer), base58(cold)));
    place.write("assets.csv", format!("contract,symbol,decimals\n{},USDC,6\n", base58(USDT)));
    node.mine(&[
        Tx::trc20(USDT, stranger, customer, 12_500_000),
        Tx::trx(stranger, cold, 9_007_199_254_740_993),
        Tx::trx(cold, customer, 1),
    ]);
    let scan =
        place.start(&format!("scan --rpc {} --from 1 --watch watch.csv --assets assets.csv --listen 0", node.url()));
    let browser = Browser::open(&scan.api());
    browser.wait_for("#events", &["12.5 USDC", "Not yet"]);
    node.finalize();
    browser.wait_for("#events", &["deposit.confirmed"]);
    let rows = browser.evaluate("[...document.querySelectorAll('#events tr')].map(row => row.innerText)");
    for phrases in [
        ["deposit.confirmed", "12.5 USDC", "2025-06-15 15:06:42 UTC", "Yes, creditable"],
        ["deposit.seen", "12.5 USDC", "see event", "block 1"],
        ["deposit.confirmed", "9007199254.740993 TRX", "No", "paid to a treasury address"],
        ["deposit.confirmed", "0.000001 TRX", "No", "our own money"],
    ] {
        let has_all = |row: &Value| phrases.iter().all(|phrase| text(row).contains(phrase));
        assert!(rows.as_array().unwrap().iter().any(has_all), "{phrases:?} in {rows}");
    }
    assert_eq!(rows.to_string().matches("Yes").count(), 1);
}

#[test]
#[ignore = "needs Chromium"]
fn a_hash_and_an_address_are_copied_whole_by_selection_and_by_button() {
    let desk = Desk::open(20);
    let event = desk.place.events().into_iter().rfind(|event| event["tx_hash"].is_string()).unwrap();
    let browser = &desk.browser;
    for whole in [text(&event["tx_hash"]), text(&event["address"])] {
        let shown = format!("#events [title='{whole}']");
        browser.click(&shown);
        assert_eq!(browser.evaluate("getSelection().toString()"), whole);
        browser.click(&format!("{shown} + button"));
        browser.type_into("#search", &format!("{CONTROL}av{RELEASE}"));
        assert_eq!(browser.evaluate("document.querySelector('#search').value"), whole);
        browser.search("\u{e003}");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_refresh_keeps_the_selection_the_focus_and_the_scroll() {
    let desk = Desk::open(40);
    let browser = &desk.browser;
    let holds_still = |state: &str| {
        let before = browser.evaluate(state);
        assert!(!before.is_null() && before != "" && before != 0, "{state}");
        desk.mine_and_wait();
        assert_eq!(browser.evaluate(state), before, "{state}");
    };
    for selector in ["#chains dd", "#events tbody tr"] {
        browser.evaluate(&format!("getSelection().selectAllChildren(document.querySelector('{selector}'))"));
        holds_still("getSelection().toString()");
    }
    browser.evaluate("getSelection().removeAllRanges()");
    browser.click("#chains summary");
    holds_still("document.activeElement.matches('details[open] summary') || null");
    (0..3).for_each(|_| browser.press(TAB));
    holds_still("document.activeElement.closest('#events tr')?.innerText");

    browser.emulate(
        "setDeviceMetricsOverride",
        json!({ "width": 800, "height": 400, "deviceScaleFactor": 1, "mobile": false }),
    );
    browser.evaluate(
        "(document.activeElement.blur(), scrollTo(0, 1e6), document.querySelector('#events .scroll').scrollLeft = 40)",
    );
    holds_still("document.querySelector('#events .scroll').scrollLeft");
    holds_still("document.elementFromPoint(400, 200).closest('tr').innerText");

    // What has been held back is one click away.
    browser.wait_for("#events nav", &["Show new events"]);
    browser.click("#events [data-key=newer]");
    wait_until("the newest", || desk.rows("#events")[0] == desk.place.events().len());
}

#[test]
#[ignore = "needs Chromium"]
fn a_wrong_token_gets_a_message_and_another_try_whatever_its_letters() {
    let mut place = Place::new();
    let node = Node::start(&place, 20);
    place.env.insert("CHAINTAP_API_TOKEN", "writer".to_owned());
    place.env.insert("CHAINTAP_API_READ_TOKEN", "sésame€".to_owned());
    let scan = scan(&place, &node, "");
    let browser = Browser::open(&scan.api());
    assert!(!browser.wait_for("#login", &["needs its API token"]).contains("not accepted"));
    for wrong in ["sesame", "sesam€", "пароль"] {
        browser.type_into("#token", &format!("{wrong}\n"));
        browser.wait_for("#login", &["not accepted"]);
    }
    browser.type_into("#token", " sésame€ \n");
    assert!(!browser.wait_for("body", &["All well", "Recent events"]).contains("token."));
}
