//! `run` and `doctor`.

use serde_json::{Value, json};

use crate::delivery::receiver;
use crate::support::{Node, Place, free_port, json_lines, serve, wait_for, wait_until};

#[test]
fn one_halted_chain_or_dead_relay_stops_no_other() {
    let mut place = Place::new();
    let first = Node::start(&place, 30);
    let second = place.start("demo-node --blocks 30 --seed 2");
    let second_url = wait_for("the node", || second.stdout().strip_suffix('\n').map(str::to_owned));
    let (hook, received) = receiver(&mut place, |_, _| 200);
    place.env.insert("SECOND", second_url.clone());
    let chains = format!(
        "[[chain]]\nname = 'a'\nrpc = '{}'\nfrom = 1\n[[chain]]\nname = 'b'\nrpc = ['${{SECOND}}/key']\nfrom = 1",
        first.url
    );
    let relays = format!(
        "[[relay]]\nname = 'dead'\nwebhook = 'http://127.0.0.1:{}'\n[[relay]]\nwebhook = '{hook}'\nchains = ['b']",
        free_port()
    );
    place.write("chaintap.toml", format!("\u{feff}lease-timeout = '3s'\n{chains}\n{relays}\n").replace('\n', "\r\n"));
    place.run("watch import watch.csv");
    let run = place.start("run --log-format json");
    place.wait_for_checkpoint(20);
    first.control(json!({ "reorg": 15 }));
    wait_until("the halt", || place.status()["halted"].is_string());
    crate::support::post(&format!("{second_url}/control"), &json!({ "mine": 20 }));
    wait_until("the other chain", || {
        received.lock().unwrap().iter().any(|event: &Value| event["block_number"].as_u64() > Some(40))
    });
    assert!(received.lock().unwrap().iter().all(|event| event["chain"] == "b"));
    place.fails("rewind --to 15", 2, "name the chain with --chain");
    place.run("rewind --to 15 --chain a");
    place.wait_for_checkpoint(20);
    assert!(place.status()["halted"].is_null());
    assert!(json_lines(&run.log()).iter().any(|line| line["level"] == "ERROR" && line["span"]["chain"] == "a"));
}

#[test]
fn a_mistake_in_the_file_is_named_with_its_place_and_without_its_secrets() {
    let place = Place::new();
    for (content, cause) in [
        ("[[chain]]\nrpc = 'http://n/SECRET'\n  confirmatons = 3", "line 3, column 3: unknown field `confirmatons`"),
        ("[[chain]]\nfrom = 'SECRET'", "line 2, column 8"),
        ("[[chain]]\nrpc = http://n/SECRET", "line 2"),
        ("[[chain]]\nrpc = 'http://n/SECRET${UNSET}'", "UNSET is not set"),
        ("[[chain]]\nrpc = 'http://n/SECRET'\nwatch = ''", "is empty; name a file"),
        ("store = 'x.db'", "no [[chain]]"),
    ] {
        place.write("chaintap.toml", content);
        assert!(!place.fails("run", 2, cause).contains("SECRET"));
    }
}

#[test]
fn the_doctor_says_what_a_node_offers_and_what_to_change() {
    let place = Place::new();
    let node = Node::start(&place, 100);
    let report = place.run(&format!("doctor --rpc {} --out out", node.url));
    assert!(
        report.contains("block 90 is final") && report.contains("pass --traces") && report.contains("No problems"),
        "{report}"
    );
    let mut doctor = place.start(&format!("doctor --rpc {}/old=1/untagged=1/pruned=37 --from 5 --traces", node.url));
    assert_eq!(doctor.exit_code(), Some(1));
    for advice in
        ["pass --confirmations", "one call a transaction", "leave out --traces", "37, above the first block 5"]
    {
        assert!(doctor.stdout().contains(advice), "{advice} in {}", doctor.stdout());
    }
}

#[test]
fn the_doctor_refuses_what_run_refuses_and_changes_nothing() {
    let place = Place::new();
    let node = Node::start(&place, 30);
    let chain = format!("[[chain]]\nrpc = '{}'\n", node.url);
    let relay = format!("[[relay]]\nwebhook = '{}'\nwebhook-unsigned = true\n", serve(|_, _, _| (200, String::new())));
    place.write("bad.csv", "0x12\n");
    place.run(&format!("scan --rpc {} --from 5 --to 6 --name first", node.url));
    let before = place.whole_status()["chains"].clone();
    assert_eq!(before[0]["covered"], json!([[5, 6]]));
    let cases = [
        (format!("{chain}watch = 'missing.csv'"), "missing.csv"),
        (format!("{chain}watch = 'bad.csv'"), "bad.csv, line 1"),
        (format!("{chain}assets = 'bad.csv'"), "bad.csv, line 1"),
        (format!("{chain}datasets = 'block'"), "has no dataset"),
        (format!("{chain}seed-coins = true"), "no coins to seed"),
        (format!("{chain}name = 'second'"), "a second name"),
        (format!("{chain}to = 3"), "above `to = 3`"),
        (format!("{chain}{chain}"), "listed twice"),
        (format!("{chain}{relay}{relay}"), "the same name"),
        (format!("{chain}{relay}chains = 'frist'"), "\"frist\""),
        (format!("lease-timeout = '1ms'\n{chain}"), "lease timeout"),
        (format!("worker = 'a b'\n{chain}"), "the name of the worker"),
        (format!("listen = '0.0.0.0:0'\n{chain}"), "CHAINTAP_API_TOKEN"),
    ];
    for (content, cause) in &cases {
        place.write("chaintap.toml", content);
        let mut doctor = place.start("doctor --config chaintap.toml");
        assert_eq!(doctor.exit_code(), Some(2), "{content}");
        assert!((doctor.stdout() + &doctor.log()).contains(cause), "{content}: {}", doctor.stdout());
    }
    assert_eq!(place.whole_status()["chains"], before);
    for (content, cause) in &cases {
        place.write("chaintap.toml", content);
        place.fails("run", 2, cause);
    }

    let good = format!("listen = '{}'\n{chain}watch = 'watch.csv'\n", free_port());
    place.write("chaintap.toml", &good);
    let _run = place.start("run");
    place.wait_for_checkpoint(20);
    assert!(place.run("doctor").contains("No problems"));
    place.write("chaintap.toml", format!("{good}confirmations = 3"));
    let mut doctor = place.start("doctor");
    assert_eq!(doctor.exit_code(), Some(2));
    assert!(doctor.stdout().contains("with other settings: finality"));
}

#[test]
fn the_manuals_example_keeps_its_store_where_the_systemd_unit_may_write() {
    let read = |name| std::fs::read_to_string(crate::format::fixture(name)).unwrap();
    let (manual, unit) = (read("../docs/configuration.md"), read("../deploy/chaintap.service"));
    let setting = |name: &str| unit.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    let example: toml::Table = manual.split_once("```toml").unwrap().1.split_once("```").unwrap().0.parse().unwrap();
    let store = example["store"].as_str().unwrap();
    assert_eq!(store, setting("Environment=CHAINTAP_STORE="));
    assert!(store.starts_with(&format!("/var/lib/{}/", setting("StateDirectory="))));
}
