//! What the watch file and the assets file hold in vain is named.

use crate::support::{Node, Place};

const A: &str = "0x00000000000000000000000000000000000000aa";
const B: &str = "0x00000000000000000000000000000000000000bb";

#[test]
fn a_file_as_another_program_writes_it_watches_its_addresses_and_says_what_it_leaves_out() {
    for (content, listed, warning) in [
        (format!("Name,ETH Address\nalice,{A}\nbob,{B}"), vec![A, B], None),
        (format!("HolderAddress,Balance\n{A},12\n{B},345"), vec![A, B], Some("not used: \"Balance\"")),
        (format!("address,chain\n{A},base"), vec![A], Some("not used: \"chain\"")),
        (format!("address,Sweep To\n{A},{B}"), vec![A], Some("\"Sweep To\" could be meant too")),
        (format!("{A},payout"), vec![A], Some("\"payout\" sets no role")),
        ("address,label\n".to_owned(), vec![], Some("no rows")),
        (String::new(), vec![], Some("no rows")),
    ] {
        let place = Place::new();
        place.write("list.csv", &content);
        let log = place.log_of("watch import list.csv");
        assert!(warning.map_or(!log.contains("WARN"), |warning| log.contains(warning)), "{content}: {log}");
        let list = place.run("watch list");
        assert_eq!(list.lines().skip(1).map(|line| line.split(',').next().unwrap()).collect::<Vec<_>>(), listed);
    }
}

#[test]
fn a_key_or_a_second_address_in_a_row_is_refused() {
    let (place, key) = (Place::new(), "4c".repeat(32));
    place.write("list.csv", format!("{A},0x{key}"));
    assert!(!place.fails("watch import list.csv", 2, "private key").contains(&key[..12]));
    place.write("list.csv", format!("{A}\n{B},0x{:040x}", 0xcc));
    place.fails("watch import list.csv", 2, "several columns hold addresses");
}

#[test]
fn an_unused_column_of_the_assets_file_is_named() {
    let place = Place::new();
    let node = Node::start(&place, 20);
    place.write("assets.csv", format!("Token,Contract Address,Minimum Deposit\nUSDC,{A},5"));
    let log = place.log_of(&format!("scan --rpc {} --to 10 --assets assets.csv", node.url));
    assert!(log.contains("assets.csv: these columns are not used: \"Token\", \"Minimum Deposit\""), "{log}");
}
