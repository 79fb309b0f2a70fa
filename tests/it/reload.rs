//! SIGHUP.

use serde_json::{Value, json};

use crate::books::follow;
use crate::delivery::{assert_delivered_in_order, receiver};
use crate::selection::{TOKEN, TRANSFER};
use crate::support::{Node, Place, Process, free_port, get, json_lines, request, text, wait_for, wait_until};

fn is_listed(paid: &Value) -> bool {
    paid["kind"] == "native" || paid["kind"] == "stake" || paid["asset"] == TOKEN
}

fn of_chain(place: &Place, chain: &str) -> Vec<Value> {
    json_lines(&place.run(&format!("events --chain {chain}")))
}

#[track_caller]
fn wait_for_checkpoints(place: &Place, checkpoints: &[u64]) {
    wait_until("the checkpoints", || {
        let status = place.whole_status();
        status["chains"].as_array().into_iter().flatten().map(|chain| &chain["checkpoint"]).eq(checkpoints)
    });
}

#[track_caller]
fn assert_reloads(process: &Process) {
    let outcome = process.reload();
    assert!(outcome.contains("reloaded"), "{outcome}");
}

/// So many workers scan, each with its own file. Only the first one's is edited.
pub fn assert_an_asset_is_listed_from_one_block(place: &Place, workers: usize) {
    let node = Node::start(place, 40);
    let start = |number| {
        place.write(&format!("assets{number}.csv"), "native\n");
        let flags = format!("--assets assets{number}.csv --worker w{number} --lease-timeout 10m");
        let worker = place.start(&format!("scan --rpc {} --from 1 --watch watch.csv {flags}", node.url));
        worker.wait_for_log("scanning");
        worker
    };
    // The last is the first to start, and so has the tip.
    let mut workers: Vec<_> = (0..workers).rev().map(start).collect();
    workers.reverse();
    place.wait_for_checkpoint(30);
    place.write("assets0.csv", format!("contract,symbol\nnative,\n{TOKEN},USDC\n"));
    assert_reloads(&workers[0]);
    let change = format!("(listed: USDC {TOKEN}); this holds from block 31 on");
    workers[0].wait_for_log(&change);
    // No lease runs out in this test, so work that had been left behind would never be done.
    node.control(json!({ "mine": 60 }));
    workers.iter().for_each(|worker| worker.wait_for_log(&change));
    place.wait_for_checkpoint(90);
    let is_late_token = |paid: &Value| paid["asset"] != TOKEN || paid["block_number"].as_u64() > Some(30);
    node.assert_reported_of(&place.events(), 1, 90, |paid| {
        is_listed(paid) && is_late_token(paid) || paid["failed"] == true
    });

    if let Some(follower) = workers.get(1) {
        wait_until("the warning", || place.run("status").contains("worker w1 goes by another list than"));
        // Its own file is as it was, and takes nothing back.
        assert_reloads(follower);
        place.fails(&format!("scan --rpc {} --assets assets1.csv", node.url), 2, "assets is 2 listed");
    }
    let log = workers[0].log();
    follow(place, &json!(log[log.find(&change).unwrap()..]), "");
    wait_until("the rescan", || place.status()["backlog"] == 0);
    node.assert_reported_of(&place.events(), 1, 90, |paid| is_listed(paid) || paid["failed"] == true);
    assert_eq!(place.status()["reassignments"], 0);
    assert!(log.contains("deposits that are already seen stay as creditable"));

    // Saving a file is what makes it count, even as it was.
    let last = workers.len() - 1;
    place.write(&format!("assets{last}.csv"), "native\n");
    assert_reloads(&workers[last]);
    workers
        .iter()
        .for_each(|worker| worker.wait_for_log(&format!("(unlisted: USDC {TOKEN}); this holds from block 91")));
}

#[test]
fn an_asset_is_reported_from_the_next_block_and_the_log_names_the_rescan() {
    assert_an_asset_is_listed_from_one_block(&Place::new(), 1);
}

#[test]
fn other_workers_take_it_up_at_the_same_commit() {
    assert_an_asset_is_listed_from_one_block(&Place::new(), 2);
}

#[test]
fn health_holds_and_nothing_is_lost_or_doubled_through_a_storm_of_reloads() {
    let place = Place::new();
    let node = Node::start(&place, 300);
    let config = |round| {
        let rpc = format!("{}/latency=5/round={round}", node.url);
        place.write("chaintap.toml", format!("listen = '0'\n[[chain]]\nrpc = '{rpc}'\nfrom = 1\nwatch = 'watch.csv'"));
    };
    config(0);
    let run = place.start("run");
    place.wait_for_checkpoint(1);
    let (health, mut head) = (format!("{}/healthz", run.api()), 0);
    std::thread::scope(|scope| {
        let storm = scope.spawn(|| {
            for round in 1..=12 {
                config(round);
                head = node.control(json!({ "reorg": round % 4, "mine": 3 }));
                assert_reloads(&run);
            }
        });
        while !storm.is_finished() {
            get(&health);
        }
    });
    place.wait_for_checkpoint(head - 10);
    node.assert_reported(&place.events(), 1, head - 10, false);
}

#[test]
fn endpoints_addresses_chains_and_relays_come_and_go_while_the_rest_runs_on() {
    let mut place = Place::new();
    let (a, b) = (Node::start(&place, 30), Node::of_seed(&place, 30, 2));
    let (hook, received) = receiver(&mut place, |_, _| 200);
    let chain =
        |name, rpc: &str, watch| format!("[[chain]]\nname = '{name}'\nrpc = '{rpc}'\nfrom = 1\nwatch = '{watch}'\n");
    let configure = |parts: &[&str]| place.write("chaintap.toml", format!("listen = '0'\n{}", parts.concat()));
    let (first, relay) =
        (chain("a", &format!("{}/old", a.url), "late.csv"), format!("[[relay]]\nwebhook = '{hook}'\n"));
    place.write("late.csv", "");
    configure(&[&first]);
    let run = place.start("run");
    wait_for_checkpoints(&place, &[20]);

    let second = chain("b", &b.url, "watch.csv");
    configure(&[&second, &first, &relay]);
    place.write("late.csv", place.read("watch.csv"));
    assert_reloads(&run);
    a.control(json!({ "mine": 10 }));
    wait_for_checkpoints(&place, &[30, 20]);
    assert_eq!(run.log().matches("scanning a").count(), 1);

    let first = chain("a", &format!("{}/new", a.url), "late.csv");
    configure(&[&first, &second, &relay]);
    assert_reloads(&run);
    a.control(json!({ "down": { "/old": true }, "mine": 10 }));
    wait_for_checkpoints(&place, &[40, 20]);
    assert_eq!(run.log().matches("scanning b").count(), 1);
    a.assert_reported(&of_chain(&place, "a"), 21, 40, false);
    b.assert_reported(&of_chain(&place, "b"), 1, 20, false);

    configure(&[&first, &relay]);
    assert_reloads(&run);
    place.run("chain retire b");
    a.control(json!({ "mine": 10 }));
    wait_for_checkpoints(&place, &[50, 20]);
    wait_until("the delivery", || place.run("status").contains(" 0 behind"));
    configure(&[&first]);
    assert_reloads(&run);
    place.run("relay remove webhook");
    place.wait_for_verdict("well");
    let received = received.lock().unwrap();
    assert_delivered_in_order(&received, &place.events()[..received.len()]);
}

#[test]
fn a_file_that_does_not_load_changes_nothing_and_says_why() {
    let place = Place::new();
    let (node, other) = (Node::start(&place, 30), Node::of_seed(&place, 30, 2));
    let good = format!("[[chain]]\nrpc = '{}'\nfrom = 1\nwatch = 'watch.csv'\nassets = 'assets.csv'\n", node.url);
    let [watch, assets] = [place.read("watch.csv"), format!("{TOKEN}\n")];
    let restore = || {
        [("chaintap.toml", &good), ("watch.csv", &watch), ("assets.csv", &assets)]
            .map(|(file, text)| place.write(file, text))
    };
    restore();
    let run = place.start("run");
    place.wait_for_checkpoint(20);
    let (listed, stranger) = (place.run("watch list"), format!("0x{:040x}", 7));
    let relay = "[[relay]]\nwebhook = 'http://127.0.0.1:1'\nwebhook-unsigned = true\n";
    for (file, content, cause) in [
        ("chaintap.toml", format!("{good}confirmatons = 3"), "line 6, column 1: unknown field"),
        ("chaintap.toml", String::new(), "there is no [[chain]]"),
        ("chaintap.toml", format!("{good}datasets = 'block'"), "has no dataset"),
        ("chaintap.toml", format!("{good}{good}"), "listed twice"),
        ("chaintap.toml", format!("{good}{relay}chains = 'frist'"), "\"frist\""),
        ("chaintap.toml", good.replace(&node.url, &other.url), "wrong chain"),
        ("chaintap.toml", good.replace(&node.url, &format!("http://127.0.0.1:{}/KEY123", free_port())), "no endpoint"),
        ("assets.csv", "0x12\n".to_owned(), "assets.csv, line 1"),
        ("assets.csv", String::new(), "it lists no contract"),
        ("watch.csv", format!("{watch}{stranger}\n0x12\n"), "watch.csv, line 45"),
    ] {
        restore();
        // A good edit of another file comes to nothing either.
        place.write("watch.csv", format!("{watch}{stranger}\n"));
        place.write(file, content);
        let outcome = run.reload();
        assert!(
            outcome.contains("changed nothing") && outcome.contains(cause) && !outcome.contains("KEY123"),
            "{outcome}"
        );
        wait_until("the warning", || place.run("status").contains(cause));
    }
    assert_eq!((place.run("watch list"), run.log().matches("scanning").count()), (listed, 1));
    node.control(json!({ "mine": 10 }));
    place.wait_for_checkpoint(30);

    restore();
    place.write("chaintap.toml", format!("lease-timeout = '9s'\n{good}"));
    assert_reloads(&run);
    wait_until("the warning", || place.run("status").contains("a reload cannot change `lease-timeout`"));
    restore();
    assert_reloads(&run);
    place.wait_for_verdict("well");
}

#[test]
fn a_watch_file_that_is_as_it_was_takes_back_no_later_change() {
    let place = Place::new();
    let node = Node::start(&place, 30);
    let scan = place.start(&format!("scan --rpc {} --from 1 --watch watch.csv", node.url));
    place.wait_for_checkpoint(20);
    let address = place.read("watch.csv").lines().nth(1).unwrap()[..42].to_owned();
    place.run(&format!("watch remove {address}"));
    assert_reloads(&scan);
    assert!(!place.run("watch list").contains(&address));
}

#[test]
fn a_new_chain_that_would_mix_two_events_in_one_table_is_refused_beforehand() {
    let place = Place::new();
    let (a, b) = (Node::start(&place, 30), Node::of_seed(&place, 30, 2));
    place.write("a.abi", TRANSFER);
    place.write("b.abi", "event Transfer(uint256 amount)");
    let chain = |name, node: &Node| {
        format!("[[chain]]\nname = '{name}'\nrpc = '{}'\nabi = '{name}.abi'\ndatasets = 'event_Transfer'\n", node.url)
    };
    place.write("chaintap.toml", chain("a", &a));
    let run = place.start("run");
    place.wait_for_checkpoint(20);
    place.write("chaintap.toml", chain("a", &a) + &chain("b", &b));
    let outcome = run.reload();
    assert!(outcome.contains("changed nothing") && outcome.contains("holds another event"), "{outcome}");
    assert_eq!(place.whole_status()["chains"].as_array().unwrap().len(), 1);
}

#[test]
fn a_new_chain_whose_nodes_are_away_fails_every_view_of_health_until_it_starts() {
    let place = Place::new();
    let (a, b) = (Node::start(&place, 30), Node::of_seed(&place, 30, 2));
    b.control(json!({ "down": { "/b": true } }));
    let first = format!("listen = '0'\n[[chain]]\nrpc = '{}'\n", a.url);
    place.write("chaintap.toml", &first);
    let run = place.start("run");
    place.wait_for_verdict("well");
    place.write("chaintap.toml", format!("{first}[[chain]]\nrpc = '{}/b'\nname = 'b'\n", b.url));
    assert_reloads(&run);
    let failure = |status: Value| {
        Some(status["problems"][0].clone()).filter(|found| text(&found["cause"]).contains("no endpoint"))
    };
    let problem = wait_for("the cause", || failure(place.whole_status()));
    let (code, health) = request("GET", &format!("{}/healthz", run.api()), &[], &Value::Null);
    assert_eq!(
        json!([code, health["verdict"], health["details"][0]["subject"]]),
        json!([503, "failing", problem["subject"]])
    );
    assert!(place.run("status").starts_with("Failing\n  PROBLEM     b: it has not started"));
    b.control(json!({ "down": { "/b": false } }));
    place.wait_for_verdict("well");
    assert!(place.run("status").starts_with("All well\n"));
}

#[test]
fn a_relay_that_waits_for_a_chain_outlasts_reloads_that_mend_its_url() {
    let mut place = Place::new();
    let (a, b) = (Node::start(&place, 30), Node::of_seed(&place, 30, 2));
    let (hook, received) = receiver(&mut place, |_, _| 200);
    b.control(json!({ "down": { "/slip": true, "/another": true } }));
    let configure = |path| {
        let second = format!("[[chain]]\nname = 'b'\nrpc = '{}/{path}'\nfrom = 1\nwatch = 'watch.csv'\n", b.url);
        let relay = format!("[[relay]]\nwebhook = '{hook}'\nchains = ['b']\n");
        place.write("chaintap.toml", format!("listen = '0'\n[[chain]]\nrpc = '{}'\n{second}{relay}", a.url));
    };
    configure("slip");
    let run = place.start("run");
    wait_until("the outage", || run.log().contains("trying again"));
    for path in ["another", "right"] {
        configure(path);
        assert_reloads(&run);
    }
    wait_until("a delivery", || !received.lock().unwrap().is_empty());
    place.wait_for_verdict("well");
}
