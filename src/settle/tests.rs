use alloy_primitives::U256;

use super::*;
use crate::model::{Address, Movements, Transfer};
use crate::watch::Assets;

const FINAL: Finality = Finality::Final { head: 50 };

fn address(name: &str) -> Option<Address> {
    Some(Address { key: name.into(), text: name.to_owned() })
}

fn pay(tx: &str, from: &str, to: &str, amount: u64) -> Transfer {
    Transfer {
        from: address(from),
        to: address(to),
        ..Transfer::native(Some(tx.to_owned()), "value".to_owned(), U256::from(amount))
    }
}

fn watchers() -> Watchers {
    let memos = Some([(b"7".to_vec(), Some("alice".to_owned()))].into());
    [
        ("ours".into(), Watcher::default()),
        ("hot".into(), Watcher::default()),
        ("old".into(), Watcher { removed: true, ..Watcher::default() }),
        ("shared".into(), Watcher { label: Some("house".to_owned()), memos, removed: false }),
    ]
    .into()
}

/// Applies a block whose hash is its height and a letter, such as `5a`, and describes the events that it causes.
fn apply(ledger: &mut Ledger, hash: &str, finality: Finality, transfers: &[Transfer]) -> Vec<String> {
    let header =
        Header { height: hash[..1].parse().unwrap(), hash: hash.to_owned(), parent: String::new(), timestamp: 0 };
    let (movements, before) = (Movements { transfers: transfers.to_vec(), spenders: Vec::new() }, ledger.events.len());
    ledger.apply(&header, finality, claims("c", &header, (&movements, &[]), &watchers(), &Assets::default()));
    ledger.events[before..].iter().map(|e| format!("{} {}", String::from(e.r#type), e.block_hash)).collect()
}

#[test]
fn a_transfer_is_seen_then_confirmed_once() {
    let (mut ledger, paid) = (Ledger::default(), [pay("t", "them", "ours", 5)]);
    assert_eq!(apply(&mut ledger, "5a", Finality::Open, &paid), ["deposit.seen 5a"]);
    assert_eq!(apply(&mut ledger, "5a", Finality::Open, &paid), [""; 0]);
    assert_eq!(apply(&mut ledger, "5a", FINAL, &paid), ["deposit.confirmed 5a"]);
    assert_eq!(apply(&mut ledger, "5a", FINAL, &paid), [""; 0]);
}

#[test]
fn a_transfer_found_in_another_block_is_reverted_first() {
    let (mut ledger, paid) = (Ledger::default(), [pay("t", "them", "ours", 5)]);
    apply(&mut ledger, "5a", Finality::Open, &paid);
    assert_eq!(apply(&mut ledger, "4b", FINAL, &paid), ["deposit.reverted 5a", "deposit.confirmed 4b"]);
    assert_eq!(apply(&mut ledger, "5b", FINAL, &[]), [""; 0]);
}

#[test]
fn a_final_block_settles_all_that_is_seen_at_its_height() {
    let mut ledger = Ledger::default();
    apply(&mut ledger, "5a", Finality::Open, &[pay("t", "them", "ours", 5)]);
    assert_eq!(apply(&mut ledger, "5b", FINAL, &[]), ["deposit.reverted 5a"]);
    let unproved = Transfer { verified: false, ..pay("v", "them", "ours", 5) };
    apply(&mut ledger, "6b", Finality::Open, &[pay("u", "them", "ours", 5), unproved]);
    assert_eq!(apply(&mut ledger, "6b", FINAL, &[]), ["deposit.confirmed 6b", "deposit.reverted 6b"]);
}

#[test]
fn an_unproved_amount_that_changes_is_taken_back() {
    let (mut ledger, unproved) =
        (Ledger::default(), |amount| [Transfer { verified: false, ..pay("t", "them", "ours", amount) }]);
    apply(&mut ledger, "5a", Finality::Open, &unproved(900));
    assert_eq!(apply(&mut ledger, "5a", FINAL, &unproved(9)), ["deposit.reverted 5a", "deposit.confirmed 5a"]);
    assert_eq!(ledger.events[2].amount, "9");
}

#[test]
fn a_failure_is_a_withdrawal_only_and_only_when_final() {
    let (mut ledger, failed) = (Ledger::default(), [Transfer { failed: true, ..pay("t", "hot", "ours", 0) }]);
    assert_eq!(apply(&mut ledger, "5a", Finality::Open, &failed), [""; 0]);
    assert_eq!(apply(&mut ledger, "5a", FINAL, &failed), ["withdrawal.failed 5a"]);
}

#[test]
fn own_funds_zero_amounts_and_removed_addresses() {
    let mut ledger = Ledger::default();
    let transfers = [
        pay("t", "hot", "ours", 5),
        pay("u", "them", "ours", 0),
        pay("v", "them", "old", 5),
        pay("w", "old", "ours", 5),
    ];
    assert_eq!(
        apply(&mut ledger, "5a", FINAL, &transfers),
        ["withdrawal.confirmed 5a", "deposit.confirmed 5a", "deposit.confirmed 5a"]
    );
    assert_eq!(ledger.events.iter().map(|event| event.own_funds).collect::<Vec<_>>(), [true, true, false]);
}

#[test]
fn a_memo_picks_the_label_by_its_bytes() {
    let mut ledger = Ledger::default();
    let with_memo = |(tx, memo): (&str, &[u8])| Transfer { memo: Some(memo.to_vec()), ..pay(tx, "them", "shared", 1) };
    apply(&mut ledger, "5a", FINAL, &[("t", &b"7"[..]), ("u", b"7\xff"), ("v", b"")].map(with_memo));
    let found: Vec<_> =
        ledger.events.iter().map(|event| (event.label.as_deref(), event.memo.as_deref().unwrap())).collect();
    assert_eq!(found, [(Some("alice"), "7"), (None, "7\u{fffd}"), (None, "")]);
}

#[test]
fn an_immature_output_stays_seen_in_a_final_block() {
    let (mut ledger, mined) = (Ledger::default(), [Transfer { matures_at: Some(51), ..pay("t", "", "ours", 5) }]);
    assert_eq!(apply(&mut ledger, "5a", Finality::Open, &mined), ["deposit.seen 5a"]);
    assert_eq!(apply(&mut ledger, "5a", FINAL, &mined), [""; 0]);
    assert_eq!(ledger.changes().map(|(settlement, _)| settlement.state).collect::<Vec<_>>(), [State::Maturing]);
}
