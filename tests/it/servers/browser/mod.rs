//! The status page in headless Chromium. `CHAINTAP_SCREENSHOTS=FOLDER` keeps pictures of it.

mod looks;
mod reading;
mod trouble;

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::output;
use crate::support::{Node, Place, Process, free_port, get, post, text, try_request, wait_for, wait_until};

const MARKUP: &str = "<img src=x onerror=document.title=1>";
/// WebDriver's codes for keys. The second stays down until the third.
const TAB: &str = "\u{e004}";
const CONTROL: &str = "\u{e009}";
const RELEASE: &str = "\u{e000}";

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
            --disable-component-update --disable-sync --disable-dev-shm-usage --hide-scrollbars \
            --window-size=1200,1100";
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

    #[track_caller]
    fn order(&self, path: &str, body: Value) -> Value {
        post(&format!("{}/{path}", self.session), &body)["value"].take()
    }

    fn emulate(&self, command: &str, params: Value) {
        self.order("goog/cdp/execute", json!({ "cmd": format!("Emulation.{command}"), "params": params }));
    }

    #[track_caller]
    fn evaluate(&self, expression: &str) -> Value {
        self.order("execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    /// What can be seen in an element, or nothing if there is none.
    fn text_of(&self, selector: &str) -> String {
        text(&self.evaluate(&format!("document.querySelector({selector:?})?.innerText"))).to_owned()
    }

    /// Returns the element's text once that has all of these.
    #[track_caller]
    fn wait_for(&self, selector: &str, phrases: &[&str]) -> String {
        let has_all = |shown: &String| phrases.iter().all(|phrase| shown.contains(phrase));
        wait_for(&format!("{phrases:?} in {selector}"), || Some(self.text_of(selector)).filter(has_all))
    }

    #[track_caller]
    fn on_element(&self, selector: &str, action: &str, body: Value) {
        let found = self.order("element", json!({ "using": "css selector", "value": selector }));
        let element = found.as_object().unwrap().values().next().unwrap();
        self.order(&format!("element/{}/{action}", text(element)), body);
    }

    #[track_caller]
    fn type_into(&self, selector: &str, keys: &str) {
        self.on_element(selector, "value", json!({ "text": keys }));
    }

    #[track_caller]
    fn click(&self, selector: &str) {
        self.on_element(selector, "click", json!({}));
    }

    /// Wherever the focus is.
    fn press(&self, key: &str) {
        let actions = ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key }));
        self.order("actions", json!({ "actions": [{ "type": "key", "id": "keys", "actions": actions }] }));
    }

    /// In place of the last search, once the page has its figures.
    #[track_caller]
    fn search(&self, pasted: &str) {
        self.wait_for("body", &["Recent events"]);
        self.type_into("#search", &format!("{CONTROL}a{RELEASE}{pasted}\n"));
    }

    fn keep_picture(&self, name: &str) {
        if let Ok(folder) = std::env::var("CHAINTAP_SCREENSHOTS") {
            let picture = BASE64_STANDARD.decode(text(&get(&format!("{}/screenshot", self.session))["value"]));
            std::fs::write(format!("{folder}/{name}.png"), picture.unwrap()).unwrap();
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        try_request("DELETE", &self.session, &[], &Value::Null, None);
    }
}

/// Follows a node from block 1, and serves the page.
fn scan(place: &Place, node: &Node, flags: &str) -> Process {
    place.start(&format!("scan --rpc {} --from 1 --watch watch.csv --listen 0 {flags}", node.url))
}
