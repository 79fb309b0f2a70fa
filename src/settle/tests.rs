use alloy_primitives::U256;

use super::*;
use crate::model::sketch::link;
use crate::model::{Address, BlockHash, Header, Memo, Role, Transfer};
use crate::watch::{Asset, Assets};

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
        ("hot".into(), Watcher { role: Role::Payout, ..Watcher::default() }),
        ("gas".into(), Watcher { role: Role::Treasury, ..Watcher::default() }),
        ("old".into(), Watcher { removed: true, ..Watcher::default() }),
        ("shared".into(), Watcher { label: Some("house".to_owned()), memos, ..Watcher::default() }),
    ]
    .into()
}

/// The header of a block whose hash is its height and a letter, such as `5a`.
fn header(hash: &str) -> Header {
    Header::dense(hash[..1].parse().unwrap(), BlockHash::new(hash), BlockHash::new(""), 0)
}

fn claims_in(hash: &str, transfers: &[Transfer], assets: &Assets) -> Vec<Claim> {
    Claimant { chain: "c", watchers: &watchers(), assets }.claims(&header(hash), transfers)
}

/// Applies a block, and describes the events that it causes.
fn apply(ledger: &mut Ledger, hash: &str, finality: Finality, transfers: &[Transfer]) -> Vec<String> {
    let before = ledger.events.len();
    ledger.apply(&link(hash, ""), finality, claims_in(hash, transfers, &Assets::default()));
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
fn a_height_that_is_empty_after_all_reverts_what_was_seen_there() {
    let mut ledger = Ledger::default();
    apply(&mut ledger, "5a", Finality::Open, &[pay("t", "them", "ours", 5)]);
    ledger.apply(&Link { height: 5, ..link("4a", "") }, FINAL, Vec::new());
    assert_eq!(
        ledger.events.iter().map(|event| event.r#type.stage).collect::<Vec<_>>(),
        [Stage::Seen, Stage::Reverted]
    );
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
    let with_memo =
        |(tx, memo): (&str, &[u8])| Transfer { memo: Memo::Given(memo.to_vec()), ..pay(tx, "them", "shared", 1) };
    apply(&mut ledger, "5a", FINAL, &[("t", &b"7"[..]), ("u", b"7\xff"), ("v", b"")].map(with_memo));
    let found: Vec<_> =
        ledger.events.iter().map(|event| (event.label.as_deref(), event.memo.as_deref().unwrap())).collect();
    assert_eq!(found, [(Some("alice"), "7"), (None, "7\u{fffd}"), (None, "")]);
}

#[test]
fn a_locked_transfer_stays_seen_in_a_final_block() {
    let (mut ledger, mined) = (Ledger::default(), [Transfer { locked_until: Some(51), ..pay("t", "", "ours", 5) }]);
    assert_eq!(apply(&mut ledger, "5a", Finality::Open, &mined), ["deposit.seen 5a"]);
    assert_eq!(apply(&mut ledger, "5a", FINAL, &mined), [""; 0]);
    assert_eq!(ledger.changes().map(|(settlement, _)| settlement.state).collect::<Vec<_>>(), [State::Locked]);
}

/// Whether the deposit that a transfer makes is creditable, and whether it is own funds.
fn verdict(transfer: Transfer, assets: &Assets) -> (bool, bool) {
    let claims = claims_in("5a", &[transfer], assets);
    let (deposit, withdrawals) = claims.split_last().unwrap();
    assert!(deposit.event.r#type.direction == Direction::Deposit && withdrawals.iter().all(|w| !w.event.creditable));
    (deposit.event.creditable, deposit.event.own_funds)
}

#[test]
fn only_a_customers_money_is_creditable() {
    for (from, signer, to, expected) in [
        ("them", "them", "ours", (true, false)),
        ("hot", "hot", "ours", (true, true)),
        ("contract", "hot", "ours", (true, false)),
        ("old", "old", "ours", (true, false)),
        ("gas", "gas", "ours", (false, true)),
        ("contract", "gas", "ours", (false, false)),
        ("hot", "gas", "ours", (false, true)),
        ("shared", "them", "ours", (false, true)),
        ("contract", "ours", "ours", (false, true)),
        ("them", "them", "hot", (false, false)),
        ("them", "them", "gas", (false, false)),
    ] {
        let transfer = Transfer { signers: address(signer).into_iter().collect(), ..pay("t", from, to, 5) };
        assert_eq!(verdict(transfer, &Assets::default()), expected, "{from} pays {to}, signed by {signer}");
    }
    let conversion = Transfer { is_conversion: true, ..pay("t", "contract", "ours", 5) };
    assert_eq!(verdict(conversion, &Assets::default()), (false, true));
}

#[test]
fn a_transfer_without_a_sender_goes_by_the_roles_that_fund_it() {
    for (funded_by, expected) in [
        (vec![], (true, false)),
        (vec![Role::Payout], (true, true)),
        (vec![Role::Payout, Role::Deposit], (false, true)),
        (vec![Role::Treasury], (false, true)),
    ] {
        let output = Transfer { from: None, funded_by: funded_by.clone(), ..pay("t", "", "ours", 5) };
        assert_eq!(verdict(output, &Assets::default()), expected, "{funded_by:?}");
    }
}

#[test]
fn a_token_is_creditable_only_if_listed_and_a_minimum_hides_only_deposits() {
    let token = |from, amount| Transfer { asset: "usdc".to_owned(), ..pay("t", from, "ours", amount) };
    let listed = Assets::only([("usdc".to_owned(), Asset { minimum: U256::from(10), ..Asset::default() })]);
    assert_eq!([&Assets::default(), &listed].map(|assets| verdict(token("them", 10), assets).0), [false, true]);
    let dust = claims_in("5a", &[token("hot", 9)], &listed);
    assert_eq!(dust.iter().map(|claim| claim.event.r#type.direction).collect::<Vec<_>>(), [Direction::Withdrawal]);
}

#[test]
fn creditable_stays_as_it_was_seen() {
    let (mut ledger, paid) = (Ledger::default(), [pay("t", "them", "ours", 5)]);
    apply(&mut ledger, "5a", Finality::Open, &paid);
    let mut under_another_role = claims_in("5a", &paid, &Assets::default());
    (under_another_role[0].event.role, under_another_role[0].event.creditable) = (Role::Treasury, false);
    ledger.apply(&link("5a", ""), FINAL, under_another_role);
    assert_eq!(ledger.events.iter().map(|e| (e.role, e.creditable)).collect::<Vec<_>>(), [(Role::Deposit, true); 2]);
}

#[test]
fn an_id_counts_how_often_its_event_has_occurred_and_nothing_else() {
    let (mut wavering, mut direct, paid) = (Ledger::default(), Ledger::default(), [pay("t", "them", "ours", 5)]);
    for _ in 0..3 {
        apply(&mut wavering, "5a", Finality::Open, &paid);
        wavering.undo(5);
    }
    apply(&mut wavering, "5a", FINAL, &paid);
    apply(&mut direct, "5a", FINAL, &paid);
    assert_eq!(wavering.events.iter().map(|event| &event.id).collect::<BTreeSet<_>>().len(), 7);
    assert_eq!(wavering.events[6].id, direct.events[0].id);
    // Back ends keep ids, so the way in which they are made must never change.
    assert_eq!(direct.events[0].id, "evt_8511b6fe75291f31b5ba83013383cd0a");
}
