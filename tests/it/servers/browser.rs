//! The status page in headless Chromium. `CHAINTAP_SCREENSHOTS=FOLDER` keeps a picture of it in light and in dark.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::output;
use crate::support::{Bitcoind, Node, Place, Process, free_port, get, post, serve, text, try_request, wait_until};

const MARKUP: &str = "<img src=x onerror=document.title=1>";

struct Browser {
    session: String,
    _driver: Process,
}

impl Browser {
    fn open(url: &str) -> Self {
        let port = free_port();
        let (_driver, base) = (
            Process::start(Command::new("chromedriver").arg(format!("--port={port}"))),
            format!("http://127.0.0.1:{port}"),
        );
        wait_until("the driver", || try_request("GET", &format!("{base}/status"), &[], &Value::Null, None).is_some());
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
            --disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1200,1250";
        let args: Vec<_> =
            flags.split_whitespace().chain(rustix::process::geteuid().is_root().then_some("--no-sandbox")).collect();
        let options = json!({ "binary": output(Command::new("which").arg("chromium")).trim(), "args": args });
        let created = post(
            &format!("{base}/session"),
            &json!({ "capabilities": { "alwaysMatch": { "goog:chromeOptions": options } } }),
        );
        let browser = Self { session: format!("{base}/session/{}", text(&created["value"]["sessionId"])), _driver };
        browser.order("url", json!({ "url": url }));
        browser
    }

    fn order(&self, path: &str, body: Value) -> Value {
        post(&format!("{}/{path}", self.session), &body)["value"].take()
    }

    fn evaluate(&self, expression: &str) -> Value {
        self.order("execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    #[track_caller]
    fn wait_for_text(&self, phrase: &str) {
        wait_until(phrase, || text(&self.evaluate("document.body.innerText")).contains(phrase));
    }

    fn type_into(&self, selector: &str, keys: &str) {
        let found = self.order("element", json!({ "using": "css selector", "value": selector }));
        let element = found.as_object().unwrap().values().next().unwrap();
        self.order(&format!("element/{}/value", text(element)), json!({ "text": keys }));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        try_request("DELETE", &self.session, &[], &Value::Null, None);
    }
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_asks_for_the_token_searches_and_keeps_text_as_text() {
    let mut place = Place::new();
    let node = Node::start(&place, 60);
    place.env.insert("CHAINTAP_API_TOKEN", "sesame".to_owned());
    place.write("watch.csv", std::fs::read_to_string(place.path("watch.csv")).unwrap().replace("customer", MARKUP));
    node.control(json!({ "poison": [30] }));
    let shouting = serve(|_, _, _| (500, format!("node {MARKUP}")));
    let scan = place.start(&format!("scan --rpc {} --rpc {shouting} --from 1 --watch watch.csv --listen 0", node.url));
    let browser = Browser::open(&scan.api());
    browser.wait_for_text("needs its API token");
    browser.type_into("#token", "sesame\n");
    for phrase in ["Failed blocks", "internal error", &format!("node {MARKUP}"), &format!("{MARKUP} ")] {
        browser.wait_for_text(phrase);
    }
    assert_eq!(
        browser.evaluate("[document.images.length, document.title, document.querySelectorAll('.map .failed').length]"),
        json!([0, "chaintap", 1])
    );
    let events = place.events();
    let wanted = &events.iter().find(|event| event["tx_hash"].is_string()).unwrap()["tx_hash"];
    browser.type_into("#search", text(wanted));
    let rows = events.iter().filter(|event| event["tx_hash"] == *wanted).count() + 1;
    wait_until("the search", || browser.evaluate("document.querySelectorAll('#events tr').length") == rows);
    drop(scan);
    browser.wait_for_text("does not answer");
}

#[test]
#[ignore = "needs Chromium"]
fn the_demo_shows_a_live_page_in_light_and_dark() {
    let demo = Place::new();
    let following = demo.start("demo --follow --blocks 120");
    let browser = Browser::open(&following.api());
    browser.wait_for_text("deposit.reverted");
    browser.wait_for_text("down");
    let backgrounds = ["light", "dark"].map(|scheme| {
        let params = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        browser.order("goog/cdp/execute", json!({ "cmd": "Emulation.setEmulatedMedia", "params": params }));
        if let Ok(folder) = std::env::var("CHAINTAP_SCREENSHOTS") {
            let picture = BASE64_STANDARD.decode(text(&get(&format!("{}/screenshot", browser.session))["value"]));
            std::fs::write(format!("{folder}/{scheme}.png"), picture.unwrap()).unwrap();
        }
        browser.evaluate("getComputedStyle(document.body).backgroundColor")
    });
    assert_ne!(backgrounds[0], backgrounds[1]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_payment_shows_as_pending_until_it_is_mined() {
    let (place, node) = (Place::new(), Bitcoind::start());
    let payment = node.pay(&[(1, 123_456)]);
    place.write("watch.csv", format!("{},{MARKUP}", Bitcoind::address(1)));
    node.set_mempool(&[&payment]);
    let scan = place.start(&format!("scan --rpc {} --watch watch.csv --mempool --listen 0", node.url));
    let browser = Browser::open(&scan.api());
    for phrase in ["Pending payments", "123456", MARKUP, "No events."] {
        browser.wait_for_text(phrase);
    }
    node.mine(&[&payment]);
    browser.wait_for_text("deposit.seen");
    wait_until("the end of it", || browser.evaluate("document.querySelector('#pending').innerText") == "");
}
