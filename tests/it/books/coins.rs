//! The Bitcoin family, where coins go astray in ways that a real node is slow to show.

use super::{follow, reconciled, unsettled};
use crate::support::{Bitcoind, Place, STRANGER, text};

fn watching(place: Place) -> Place {
    place.write("watch.csv", [1, 2].map(|owner| Bitcoind::address(owner) + "\n").concat());
    place
}

#[test]
fn a_coin_from_before_the_scan_differs_once_it_is_spent_unless_it_was_seeded() {
    assert_old_coins_are_accounted_for([Place::new(), Place::new()]);
}

/// On any two stores.
pub fn assert_old_coins_are_accounted_for(places: [Place; 2]) {
    let node = Bitcoind::start();
    let [first, second, third] = [7000, 800, 90].map(|amount| node.pay(&[(1, amount)]));
    node.mine(&[&first, &second, &third]);
    node.mine(&[&node.pay(&[(2, 5)])]);
    let ([blind, seeded], rpc) = (places.map(watching), format!("--rpc {}", node.url));
    let scan = |last| {
        for (place, flag) in [(&blind, ""), (&seeded, "--seed-coins")] {
            place.run(&format!("scan {rpc} --confirmations 1 --from 2 --to {last} --watch watch.csv {flag}"));
        }
    };
    scan(2);
    assert_eq!(reconciled(&blind, &rpc, 0)[0]["actual"], "7890");

    // One is spent below the checkpoint, and one above it.
    scan(node.mine(&[&Bitcoind::spend(&[&first], &[(2, 6000), (STRANGER, 900)])]));
    node.mine(&[&Bitcoind::spend(&[&second], &[(2, 700)])]);
    let agreed = reconciled(&seeded, &rpc, 0);
    assert_eq!([&agreed[0]["actual"], &agreed[1]["actual"]], ["890", "6005"]);
    let fees: Vec<_> = seeded.events().iter().map(|event| event["tx_fee"].to_string()).collect();
    assert_eq!(fees, ["null", "\"100\"", "null"]);

    let found = reconciled(&blind, &rpc, 3);
    assert_eq!(unsettled(&found, "difference first_difference"), ["-7800 null"]);
    assert!(text(&found[0]["advice"]).contains("--seed-coins"));
    // A rewind loses neither the opening nor the difference.
    blind.run("rewind --to 2");
    scan(3);
    reconciled(&blind, &rpc, 3);
    follow(&blind, &found[0]["advice"], &rpc);
    scan(4);
    for place in [&blind, &seeded] {
        assert_eq!(reconciled(place, &rpc, 0)[0]["actual"], "90");
    }
}

#[test]
fn a_deposit_in_a_skipped_block_is_found_on_the_first_run() {
    let (place, node) = (watching(Place::new()), Bitcoind::start());
    for amount in 1..=4 {
        node.mine(&[&node.pay(&[(1, amount)])]);
    }
    node.poison(&[3]);
    let mut scan = place.start(&format!("scan --rpc {} --confirmations 1 --from 1 --to 4 --watch watch.csv", node.url));
    place.wait_for_failure();
    place.run("skip 3");
    assert_eq!(scan.exit_code(), Some(0));
    let found = reconciled(&place, &format!("--rpc {}", node.url), 3);
    assert_eq!(unsettled(&found, "expected actual first_difference cause"), ["7 10 3 the scan has skipped block 3"]);
}
