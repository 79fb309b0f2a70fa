//! What an operator on call comes for.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Browser, MARKUP, scan};
use crate::books::{follow, reconciled};
use crate::delivery::receiver;
use crate::support::{Bitcoind, Node, Place, pause, request, serve, text};

/// The page, `/healthz` and `status` have one verdict, and the page and `status` the same advice.
#[track_caller]
fn assert_all_say(verdict: &str, trouble: &str, place: &Place, api: &str, browser: &Browser) {
    let words = if verdict == "failing" { "Failing" } else { "Warning" };
    let top = browser.wait_for("#verdict", &[words, trouble, "Next step"]);
    assert!(
        !browser.text_of("body").contains("All well") && text(&browser.evaluate("document.title")).starts_with(words)
    );
    let (code, health) = request("GET", &format!("{api}/healthz"), &[], &Value::Null);
    assert_eq!((code == 503, text(&health["verdict"])), (verdict == "failing", verdict));
    let printed = place.run("status");
    let step =
        printed.split_once(trouble).unwrap().1.lines().find_map(|line| line.strip_prefix("  next step   ")).unwrap();
    assert!(printed.starts_with(words) && top.contains(&step[1..].replace('`', "")), "{printed}\n{top}");
}

#[test]
#[ignore = "needs Chromium"]
fn a_failing_block_is_at_the_top_until_it_heals() {
    let place = Place::new();
    let node = Node::start(&place, 60);
    node.control(json!({ "poison": [30] }));
    let scan = scan(&place, &node, "");
    let browser = Browser::open(&scan.api());
    assert_all_say("warning", "a block has failed", &place, &scan.api(), &browser);
    browser.wait_for("#verdict", &["Block 30", "chaintap skip 30 --chain evm-1337"]);
    assert_eq!(browser.evaluate("document.querySelectorAll('.map .failed').length"), 1);
    node.control(json!({ "poison": [] }));
    browser.wait_for("#verdict", &["All well"]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_receiver_that_is_away_is_at_the_top_as_a_warning_and_then_as_a_problem() {
    let mut place = Place::new();
    let node = Node::start(&place, 30);
    let (hook, _) = receiver(&mut place, |_, _| 502);
    let scan = scan(&place, &node, &format!("--webhook {hook} --stall-after 30s"));
    let browser = Browser::open(&scan.api());
    assert_all_say("warning", "relay webhook: events are waiting", &place, &scan.api(), &browser);
    assert_all_say("failing", "relay webhook: events are not delivered", &place, &scan.api(), &browser);
    browser.wait_for("#verdict", &["502 Bad Gateway"]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_chain_whose_nodes_are_down_at_start_is_at_the_top() {
    let place = Place::new();
    let (node, shouting) = (Node::start(&place, 30), serve(|_, _, _| (500, format!("node {MARKUP}"))));
    place.write(
        "chaintap.toml",
        format!("listen = '0'\n[[chain]]\nrpc = '{}'\n[[chain]]\nrpc = '{shouting}'", node.url),
    );
    let run = place.start("run");
    let browser = Browser::open(&run.api());
    assert_all_say("failing", "chain 2 of the config: it has not started", &place, &run.api(), &browser);
    browser.wait_for("#verdict", &[&format!("node {MARKUP}")]);
    assert_eq!(browser.evaluate("document.images.length"), 0);
}

#[test]
#[ignore = "needs Chromium"]
fn a_halt_shows_once_with_a_command_that_ends_it() {
    let place = Place::new();
    let (node, other) = (Node::start(&place, 40), Node::of_seed(&place, 20, 2));
    let chains = [("a", &node), ("b", &other)]
        .map(|(name, node)| format!("[[chain]]\nname = '{name}'\nrpc = '{}'\nfrom = 1\n", node.url));
    place.write("chaintap.toml", format!("listen = '0'\nlease-timeout = '1s'\n{}", chains.concat()));
    let run = place.start("run");
    place.wait_for_checkpoint(30);
    let browser = Browser::open(&run.api());
    node.control(json!({ "reorg": 15 }));
    browser.wait_for("body", &["the last common block is 25"]);
    let before = place.status()["incidents"].clone();
    // Several leases long.
    pause(4000);
    assert_eq!(place.status()["incidents"], before);
    assert_all_say("failing", "a: halted", &place, &run.api(), &browser);
    assert_eq!(text(&browser.evaluate("document.body.textContent")).matches("chaintap rewind").count(), 1);
    follow(&place, &json!(format!("`{}`", browser.text_of("#verdict code"))), "");
    browser.wait_for("#verdict", &["All well"]);
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_says_that_it_is_stale_when_the_process_is_frozen_or_gone() {
    let place = Place::new();
    let node = Node::start(&place, 30);
    let scan = scan(&place, &node, "");
    let browser = Browser::open(&scan.api());
    let assert_stale = || {
        assert!(
            !browser.wait_for("body", &["Out of date", "The figures below are stale", " ago"]).contains("All well")
        );
        assert_eq!(browser.evaluate("getComputedStyle(document.querySelector('#figures')).filter"), "grayscale(1)");
    };
    browser.wait_for("#verdict", &["All well"]);
    scan.signal(Signal::STOP);
    assert_stale();
    scan.signal(Signal::CONT);
    browser.wait_for("#verdict", &["All well"]);
    drop(scan);
    assert_stale();
    browser.keep_picture("stale");
}

#[test]
#[ignore = "needs Chromium"]
fn a_balance_that_differs_shows_with_its_cause() {
    let place = Place::new();
    let node = Node::start(&place, 70);
    let scan = scan(&place, &node, "");
    place.wait_for_checkpoint(60);
    let lines = reconciled(&place, &format!("--rpc {}", node.url), 3);
    let line = lines.iter().find(|line| line["outcome"] == "differs").unwrap();
    let browser = Browser::open(&scan.api());
    assert_all_say("failing", "the books differ", &place, &scan.api(), &browser);
    browser.wait_for("#differences", &[text(&line["address"]), " native", "--traces"]);
    browser.keep_picture("differences");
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
    browser.wait_for("body", &["Pending payments", "0.00123456 ", MARKUP, "No events."]);
    node.mine(&[&payment]);
    browser.wait_for("#events", &["deposit.seen", "Not yet", MARKUP]);
    crate::support::wait_until("the end of it", || browser.text_of("#pending").is_empty());
}
