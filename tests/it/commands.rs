//! Commands that could mislead: each says what it did, and what it did not.

use serde_json::{Value, json};

use crate::support::{Node, Place, json_lines, post, request, wait_until};

const ADDRESS: &str = "0x5aaeb6053f3e94c9b9a09f33669435e7ef1beaed";

#[test]
fn every_command_finds_the_store_of_a_config_file() {
    let mut place = Place::new();
    let node = Node::start(&place, 40);
    std::fs::create_dir(place.path("etc")).unwrap();
    let chain = "[[chain]]\nrpc = '${NODE}'\nfrom = 1\nto = 20";
    place.write("etc/live.toml", format!("store = 'live.db'\n{chain}"));
    let with_config = |line: &str| format!("{line} --config etc/live.toml");

    assert!(place.log_of(&with_config("watch import watch.csv")).contains("created a new store at etc/live.db"));
    place.env.insert("NODE", node.url.clone());
    place.env.insert("CHAINTAP_STORE", "elsewhere.db".to_owned());
    place.fails(&with_config("scan --to 25"), 2, "every setting comes from the file");
    assert!(!place.log_of(&with_config("scan")).contains("new store"));
    place.env.remove("NODE");
    place.run(&with_config(&format!("scan --rpc {} --to 25", node.url)));
    place.run(&with_config(&format!("export --rpc {} --from 1 --to 2 --out out", node.url)));
    node.assert_reported(&json_lines(&place.run(&with_config("events"))), 1, 25, false);
    for line in ["status", "watch list", "rescan --from 1 --to 2", "rewind --to 20"] {
        place.run(&with_config(line));
    }
    place.fails(&with_config("skip 99"), 2, "cannot skip");
    place.fails(&with_config("relay remove none"), 2, "no relay named");
    place.fails(&with_config("demo"), 2, "holds a real chain");
    assert_eq!(place.files("."), ["etc", "out", "watch.csv"]);
}

#[test]
fn beside_a_config_file_an_address_goes_to_its_store_or_a_warning_says_where() {
    let place = Place::new();
    place.write("chaintap.toml", "store = 'live.db'\n[[chain]]\nrpc = '${UNSET}'");
    place.run(&format!("watch add {ADDRESS}"));
    assert!(place.run("watch list --store live.db").contains(ADDRESS));
    assert!(!place.path("chaintap.db").exists());

    place.run(&format!("watch add {ADDRESS} --store chaintap.db"));
    assert!(place.log_of("watch list").contains("using the store chaintap.db, but chaintap.toml has live.db"));
    place.write("chaintap.toml", "store = './chaintap.db'");
    assert_eq!(place.log_of("watch list"), "");
    place.write("chaintap.toml", "not toml");
    assert_eq!(place.log_of("watch list"), "");
}

#[test]
fn an_edit_of_a_list_that_the_running_scan_does_not_heed_is_named() {
    let place = Place::new();
    let node = Node::start(&place, 30);
    place.write("assets.csv", "native\n");
    let scan =
        place.start(&format!("scan --rpc {} --from 1 --watch watch.csv --assets assets.csv --listen 0", node.url));
    place.wait_for_checkpoint(20);
    assert_eq!(place.log_of("rescan --from 1 --to 20"), "");

    place.write("assets.csv", format!("native\n{ADDRESS}\n"));
    let log = place.log_of("rescan --from 1 --to 20");
    assert!(log.contains("assets.csv has now") && log.contains("SIGHUP or restart the scan"), "{log}");
    let reply = post(&format!("{}/v1/rescan", scan.api()), &json!({ "from": 1, "to": 20 }));
    assert!(reply["warnings"][0].to_string().contains("restart the scan"));
    scan.wait_for_log("assets.csv was edited");
    wait_until("the warning", || place.run("status").contains("the assets file was edited"));
    place.write("assets.csv", "native\n");
    wait_until("the warning to go", || place.status()["warnings"] == json!([]));

    place.write("watch.csv", ADDRESS);
    scan.wait_for_log("watch.csv was edited");
}

#[test]
fn an_address_that_the_watch_file_brings_back_is_named_when_it_is_removed_and_when_it_returns() {
    let place = Place::new();
    let node = Node::start(&place, 30);
    let [listed, also_listed, added] = [1, 2, 3].map(|number| format!("0x{number:040x}"));
    place.write("watch.csv", format!("{listed}\n{also_listed}\n"));
    let scan = format!("scan --rpc {} --watch watch.csv --listen 0", node.url);
    let running = place.start(&scan);
    running.wait_for_log("scanning");
    place.run(&format!("watch add {added}"));
    assert_eq!(place.log_of(&format!("watch remove {added}")), "");
    assert!(place.log_of(&format!("watch remove {listed}")).contains("watch.csv lists; remove it there too"));
    let (_, reply) = request("DELETE", &format!("{}/v1/watch?address={also_listed}", running.api()), &[], &Value::Null);
    assert!(reply["warnings"][0].to_string().contains("watch.csv"));
    drop(running);

    place.write("watch.csv", &listed);
    let log = place.log_of(&format!("{scan} --to 20"));
    assert!(log.contains(&format!(
        "1 addresses that had been removed are watched again, since watch.csv lists them: {listed}"
    )));
}
