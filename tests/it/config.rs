//! `run` and `doctor`.

use serde_json::{Value, json};

use crate::delivery::receiver;
use crate::support::{Node, Place, free_port, json_lines, wait_for, wait_until};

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
    place.fails("rewind --to 15", 2, "--chain");
    place.run("rewind --to 15 --chain a");
    place.wait_for_checkpoint(20);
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
