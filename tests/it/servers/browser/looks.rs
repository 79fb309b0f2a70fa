//! Every family at once, on a desk and on a phone, in light and in dark.

use serde_json::json;

use super::{Browser, TAB};
use crate::delivery::receiver;
use crate::families::Families;
use crate::support::{Place, text};

#[test]
#[ignore = "needs Chromium"]
fn every_family_is_readable_on_any_screen_and_nothing_comes_from_elsewhere() {
    let mut place = Place::new();
    let (hook, _) = receiver(&mut place, |_, _| 502);
    let _families = Families::start(&place, 25, &hook);
    place.write("chaintap.toml", format!("listen = '0'\n{}", place.read("chaintap.toml")));
    let run = place.start("run");
    Families::wait_for_checkpoints(&place, 25);
    let (browser, events) = (Browser::open(&run.api()), place.events());
    for (chain, coin) in
        [("antelope", " EOS"), ("bitcoin", "0.0000"), ("evm", " native"), ("solana", " SOL"), ("tron", " TRX")]
    {
        let is_meant = |event: &&serde_json::Value| event["chain"] == chain && event["tx_hash"].is_string();
        let event = events.iter().filter(is_meant).find(|event| chain != "evm" || event["asset"] == "native").unwrap();
        for field in ["address", "tx_hash"] {
            browser.search(text(&event[field]));
            browser.wait_for("#results", &[text(&event[field]), &format!("{chain}, block"), coin]);
        }
    }
    browser.click("#chains summary");
    browser.evaluate("scrollTo(0, 0)");

    let mut backgrounds = Vec::new();
    for (scheme, width) in [("light", 1200), ("dark", 1200), ("light", 320), ("dark", 390)] {
        browser
            .emulate("setEmulatedMedia", json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] }));
        let screen = json!({ "width": width, "height": 2400, "deviceScaleFactor": 1, "mobile": width < 400 });
        browser.emulate("setDeviceMetricsOverride", screen);
        browser.keep_picture(&format!("families-{scheme}-{width}"));
        let found = browser.evaluate(include_str!("contrast.js").split_once('\n').unwrap().1);
        assert!(found["measured"].as_u64() > Some(200) && found["faint"] == json!([]), "{scheme}: {found}");
        let overflows = "[...document.querySelectorAll('html, .scroll')]
            .filter(box => box.checkVisibility() && box.scrollWidth > box.clientWidth).length";
        assert_eq!(browser.evaluate(&format!("[innerWidth, {overflows}]")), json!([width, 0]));
        backgrounds.push(browser.evaluate("getComputedStyle(document.body).backgroundColor"));
    }
    assert_ne!(backgrounds[0], backgrounds[1]);
    let origins = "[...new Set(performance.getEntriesByType('resource').map(({ name }) => new URL(name).origin))]";
    assert_eq!(browser.evaluate(origins), json!([run.api()]));
}

#[test]
#[ignore = "needs Chromium"]
fn the_demo_shows_its_reorgs_and_its_dying_node_and_is_worked_by_keyboard() {
    let demo = Place::new();
    let following = demo.start("demo --follow --blocks 120");
    let browser = Browser::open(&following.api());
    browser.wait_for("#events", &["deposit.reverted"]);
    browser.wait_for("#verdict", &["Warning", "an endpoint is down"]);
    browser.keep_picture("demo");

    let focused = || browser.evaluate("document.activeElement.ariaLabel ?? document.activeElement.innerText");
    let stops = [(); 6].map(|()| (browser.press(TAB), text(&focused()).to_owned()).1);
    for (stop, name) in stops.iter().zip(["hash or address", "Find", "endpoints up", "", "Older", "Copy the"]) {
        assert!(stop.contains(name), "{stops:?}");
    }
    assert_eq!(browser.evaluate("getComputedStyle(document.activeElement).outlineStyle"), "solid");
    browser.press("\u{e007}");
    browser.wait_for("#toast", &["Copied"]);
}
