//! A node calls a slot skipped both when it is empty and when it has lost the block. Only a link tells them apart.

use super::*;
use crate::support::pause;
use crate::support::validator::rpc_error;

/// A deposit in each of these slots, of as many lamports as its number. All are final.
fn paid_in(slots: &[u64]) -> Validator {
    let node = Validator::with(&[]);
    for slot in slots {
        node.fill(*slot, &[Tx::sol(STRANGER, CUSTOMER, *slot)]).finalize();
    }
    node
}

/// It gives this reply for one slot.
fn url_with(node: &Validator, wrong_slot: u64, wrong: Value) -> String {
    node.url_where(move |slot, reply| {
        if slot == wrong_slot {
            *reply = wrong.clone();
        }
    })
}

fn skipped() -> Value {
    rpc_error(-32007, "Slot 4 was skipped, or missing due to ledger jump to recent snapshot")
}

/// Scans these slots until one has failed and been tried again. Returns those that have failed and the checkpoint.
fn stuck(url: &str, first: u64, last: u64) -> (Vec<u64>, Value) {
    let place = place();
    let scan = place.start(&format!("scan --rpc {url} --from {first} --to {last} --watch watch.csv"));
    wait_until("a second attempt", || place.status()["failed"][0]["attempts"].as_u64() > Some(1));
    assert!(!scan.log().contains("done:"));
    let status = place.status();
    let failed = status["failed"].as_array().unwrap().iter();
    let slots = failed.flat_map(|failed| failed["block"].as_u64().unwrap()..=failed["last_block"].as_u64().unwrap());
    (slots.collect(), status["checkpoint"].clone())
}

#[test]
fn empty_slots_are_held_at_either_end_of_a_range_and_all_through_one() {
    let url = paid_in(&[4, 5, 9, 30]).url();
    for (first, last, amounts) in [(2, 7, "4 5"), (6, 8, ""), (10, 30, "30")] {
        let place = place();
        place.run(&format!("scan --rpc {url} --from {first} --to {last} --watch watch.csv"));
        assert_eq!(told(&place.events(), "amount").join(" "), amounts);
        assert_eq!(place.status()["covered"], json!([[first, last]]));
    }
}

#[test]
fn a_block_that_a_node_has_lost_fails_however_it_says_so_and_comes_from_another() {
    let node = paid_in(&[3, 4, 5, 6]);
    let neighbours = [3, 5].map(|slot| json!({ "result": node.block(slot) }));
    let denials = [
        skipped(),
        rpc_error(-32009, "Slot 4 was skipped, or missing in long-term storage"),
        rpc_error(-32004, "Block not available for slot 4"),
        json!({ "result": null }),
    ];
    std::thread::scope(|scope| {
        for wrong in denials.into_iter().chain(neighbours) {
            let (lossy, whole) = (url_with(&node, 4, wrong), node.url());
            scope.spawn(move || {
                let (failed, checkpoint) = stuck(&lossy, 1, 6);
                assert!(failed.last() == Some(&4) && checkpoint == failed[0] - 1, "{failed:?} {checkpoint}");
                let place = place();
                place.run(&format!("{} --rpc {whole}", scan_to(6, &lossy)));
                assert_eq!(sorted(told(&place.events(), "block_number amount")), ["3 3", "4 4", "5 5", "6 6"]);
            });
        }
    });
}

#[test]
fn a_lost_block_is_no_empty_slot_at_the_first_or_the_last_of_a_range() {
    let lossy = url_with(&paid_in(&[3, 4, 5]), 4, skipped());
    assert_eq!(stuck(&lossy, 1, 4), (vec![4], json!(3)));
    assert_eq!(stuck(&lossy, 4, 5), (vec![4], Value::Null));
}

#[test]
fn a_block_that_is_served_for_an_empty_slot_is_not_held_there() {
    let node = paid_in(&[3, 5]);
    assert_eq!(stuck(&url_with(&node, 4, json!({ "result": node.block(5) })), 1, 4).0, [4]);
}

#[test]
fn a_link_that_passes_over_a_block_is_shown_up_by_the_heights() {
    let node = paid_in(&[3, 4, 5]);
    let mut relinked = node.block(5);
    (relinked["parentSlot"], relinked["previousBlockhash"]) = (json!(3), node.block(3)["blockhash"].clone());
    node.orphan(4).edit(5, |block| *block = relinked);
    assert_eq!(stuck(&node.url(), 1, 5), (vec![4, 5], json!(3)));
}

#[test]
fn a_slot_is_not_empty_until_the_block_above_it_is_final() {
    let (place, node) = (place(), paid_in(&[2]));
    node.fill(5, &[Tx::sol(STRANGER, CUSTOMER, 5)]);
    let mut scan = place.start(&scan_to(4, &node.url()));
    place.wait_for_checkpoint(2);
    pause(1000);
    assert_eq!(place.status()["checkpoint"], 2);
    node.fill(4, &[Tx::sol(STRANGER, CUSTOMER, 4)]).fill(6, &[]).finalize();
    assert_eq!(scan.exit_code(), Some(0));
    assert_eq!(told(&place.events(), "type amount").last().unwrap(), "deposit.confirmed 4");
}

#[test]
fn a_count_of_confirmations_counts_slots_that_the_node_has_not_finalized() {
    let (place, node) = (place(), Validator::with(&[]));
    node.fill(3, &[Tx::sol(STRANGER, CUSTOMER, 3)]).fill(6, &[]).fill(9, &[]);
    place.run(&format!("{} --confirmations 4", scan_to(5, &node.url())));
    assert_eq!(told(&place.events(), "type amount"), ["deposit.confirmed 3"]);
}

#[test]
fn a_long_gap_is_not_walked_slot_by_slot_whether_it_is_empty_or_a_hole() {
    let node = paid_in(&[2, 900_000, 900_001]);
    let url = node.url_where(|slot, reply| {
        if (100..900_000).contains(&slot) {
            *reply = rpc_error(-32603, "asked for too much");
        }
    });
    place().run(&scan_to(5, &url));
    node.orphan(900_000);
    assert_eq!(stuck(&url, 1, 5), (vec![3, 4, 5], json!(2)));
}
