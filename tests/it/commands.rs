//! Commands that could mislead: each says what it did, and what it did not.

use crate::support::{Node, Place, json_lines};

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
