use std::sync::Arc;
use std::time::Duration;

use alloy_primitives::U256;

use super::bench::{Bench, LEASE, at, pay, scan};
use crate::backlog::commit::Conflict;
use crate::backlog::{JobSpec, Member};
use crate::chain::address_spellings;
use crate::error::BadInput;
use crate::model::{BlockHash, Failure, Holding, Identity, JobId, Memo, Message, Transfer};
use crate::runtime::Runtime;
use crate::status::{IncidentKind, Report};
use crate::store::sql::values;
use crate::store::*;
use crate::store::{EventQuery, NoticeQuery, StrayCursor};
use crate::watch::{Entries, Row};

fn refusal<T>(outcome: anyhow::Result<T>) -> BadInput {
    outcome.err().expect("it is refused").downcast().unwrap()
}

pub async fn events_and_coverage_commit_together_and_once(b: Bench) {
    b.start(12, false).await;
    let (spans, moved) =
        (b.claim(12).await, [at(2, [pay("t", "ours")]), at(10, [pay("u", "ours"), pay("v", "theirs")])]);
    for (index, outcome) in [(2, Outcome::Committed), (0, Outcome::Committed), (2, Outcome::Fenced)] {
        assert_eq!(b.commit(b.work(&spans[index], &moved)).await, outcome);
    }
    let status = b.status().await;
    assert_eq!((status.covered, status.checkpoint, status.workers[0].blocks), (vec![[1, 4], [9, 12]], Some(4), 8));
    b.commit(b.work(&spans[1], &moved)).await;
    assert_eq!(b.store.rescan(None, 2..=3).await.unwrap(), 2);
    assert_eq!(b.read_next(&moved).await, 2..=3);
    assert_eq!(b.status().await.covered, [[1, 12]]);
    assert_eq!(b.story().await, ["deposit.confirmed u 10a", "deposit.confirmed t 2a"]);
    assert_eq!(b.events().await[0].amount, U256::MAX.to_string());
    assert_eq!(b.rows().await, ["2a", "10a", "10a"].map(|hash| (hash.to_owned(), U256::MAX.to_string())));
}

pub async fn a_failed_block_becomes_a_span_of_its_own_and_heals(b: Bench) {
    b.start(4, false).await;
    b.commit(b.failing(&b.claim(4).await[0], Failure::new(2..=2, "bad"))).await;
    let status = b.status().await;
    assert_eq!((status.covered, status.checkpoint), (vec![[1, 1], [3, 4]], Some(1)));
    assert_eq!(status.failed.iter().map(|f| (f.block, f.attempts, &*f.error)).collect::<Vec<_>>(), [(2, 1, "bad")]);
    assert_eq!(b.read_next(&[]).await, 2..=2);
    let status = b.status().await;
    assert_eq!((status.checkpoint, status.failed.len(), status.incidents[0].kind), (Some(4), 0, IncidentKind::Healed));
}

pub async fn the_failed_block_that_has_waited_longest_is_retried_first(b: Bench) {
    b.start(8, false).await;
    for span in b.claim(8).await.iter().rev() {
        b.commit(b.failing(span, Failure::new(*span.heights.end()..=*span.heights.end(), "bad"))).await;
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    tokio::time::sleep(LEASE).await;
    assert_eq!([b.read_next(&[]).await, b.read_next(&[]).await], [8..=8, 4..=4]);
}

pub async fn missing_history_is_one_range_until_it_is_skipped(b: Bench) {
    b.start(100, false).await;
    for span in b.claim(8).await {
        b.commit(b.failing(&span, Failure { heights: 1..=96, error: "pruned".to_owned(), missing_history: true }))
            .await;
    }
    assert_eq!(b.status().await.failed.iter().map(|f| (f.block, f.last_block)).collect::<Vec<_>>(), [(1, 96)]);
    assert_eq!(b.store.skip(None, 1..=96).await.unwrap(), 96);
    assert_eq!(b.read_next(&[]).await, 97..=100);
    let status = b.status().await;
    assert_eq!((status.skipped, status.covered, status.checkpoint), (vec![[1, 96]], vec![[97, 100]], Some(100)));
    assert!(matches!(refusal(b.store.skip(None, 98..=98).await), BadInput::NothingToSkip { .. }));
    b.store.rescan(None, 96..=96).await.unwrap();
    assert_eq!((b.read_next(&[]).await, b.status().await.skipped), (96..=96, vec![[1, 95]]));
}

pub async fn a_plan_past_every_head_is_taken_back(b: Bench) {
    b.start(1_000_000, false).await;
    b.read_next(&[]).await;
    b.plan(8).await;
    assert_eq!(b.status().await.backlog, 999_996, "the worker has said that it can read further");
    b.store.leave(&b.member("w"), &Report::default()).await.unwrap();
    b.plan(8).await;
    let status = b.status().await;
    assert_eq!(
        (status.waiting, status.head, b.store.tip(&scan()).await.unwrap().first_unplanned),
        (vec![[5, 8]], Some(13), 9)
    );
}

pub async fn stale_work_passes_to_another_and_the_old_token_is_refused(b: Bench) {
    b.start(4, false).await;
    let old = b.claim(4).await.remove(0);
    b.store.join(&b.member("other"), None).await.unwrap();
    // The first worker keeps sending heartbeats, but makes no progress.
    let new = loop {
        b.claim(0).await;
        match b.claim_as(b.member("other"), 4).await.pop() {
            Some(span) => break span,
            None => tokio::time::sleep(LEASE / 20).await,
        }
    };
    assert!(new.heights == old.heights && new.fence.token > old.fence.token);
    assert_eq!(b.commit(b.work(&old, &[])).await, Outcome::Fenced);
    b.store.leave(&b.member("other"), &Report::default()).await.unwrap();
    assert_eq!(b.commit(b.work(&new, &[])).await, Outcome::Fenced);
    assert_eq!((b.read_next(&[]).await, b.status().await.reassignments), (1..=4, 1));
}

pub async fn a_namesake_takes_the_work_back_at_once_and_then_both_share_it(b: Bench) {
    b.start(12, false).await;
    b.read_next(&[]).await;
    let (old, namesake) = (b.claim(4).await.remove(0), b.member(b.store.worker_id("w").as_str()));
    b.store.join(&namesake, None).await.unwrap();
    assert_eq!(b.claim_as(namesake, 4).await[0].heights, old.heights);
    assert_eq!(b.status().await.workers.iter().map(|w| (&*w.name, w.blocks)).collect::<Vec<_>>(), [("w", 4)]);
    assert_eq!(b.commit(b.work(&old, &[])).await, Outcome::Fenced);
    assert_eq!((b.read_next(&[]).await, b.status().await.workers.len()), (9..=12, 2));
}

pub async fn workers_with_other_settings_and_other_chains_are_refused(b: Bench) {
    b.start(4, false).await;
    let with =
        |name, traces: &str| Member { settings: [("traces".to_owned(), traces.to_owned())].into(), ..b.member(name) };
    b.store.join(&with("w", "on"), None).await.unwrap();
    let refusal = b.store.join(&with("x", "off"), None).await.unwrap_err().to_string();
    assert!(refusal.contains("traces is on there, but off here"), "{refusal}");
    b.store.leave(&b.member("w"), &Report::default()).await.unwrap();
    b.store.join(&with("x", "off"), None).await.unwrap();

    let named = |name: &str, id, is_named| JobSpec { id: JobId::scan(name), is_named, ..b.job(id, false) };
    for (job, cause) in [
        (named("c", "2", true), "wrong chain"),
        (named("d", "2", false), "wrong chain"),
        (named("d", "1", true), "twice"),
        (JobSpec { id_scheme: "other", ..named("c", "1", true) }, "transfer ids differ"),
    ] {
        assert!(b.store.open_job(job).await.unwrap_err().to_string().contains(cause), "{cause}");
    }
    b.store.open_job(named("d", "2", true)).await.unwrap();
}

pub async fn a_reorg_takes_back_events_and_rows(b: Bench) {
    b.start(0, false).await;
    let fence = b.lead(b.member("w")).await;
    let tip = |slots, undo_from| Work { slots, of: WorkOf::Tip { fence, undo_from, open_from: 0 } };
    b.commit(tip(b.blocks(1..=3, ["a", "x"], &[at(2, [pay("t", "ours")]), at(3, [pay("u", "ours")])]), None)).await;
    let again = [at(1, [pay("u", "ours")])];
    for _lost_reply in 0..2 {
        assert_eq!(b.commit(tip(b.blocks(1..=2, ["a", "a"], &again), Some(1))).await, Outcome::Committed);
    }
    assert_eq!(b.rows().await.iter().map(|(hash, _)| hash).collect::<Vec<_>>(), ["1a"]);
    b.plan(2).await;
    b.commit(b.work(&b.claim(2).await[0], &again)).await;
    let story = ["seen t 2x", "seen u 3x", "reverted u 3x", "reverted t 2x", "seen u 1a", "confirmed u 1a"];
    assert_eq!(b.story().await, story.map(|step| format!("deposit.{step}")));
    assert_eq!((b.rows().await.len(), b.store.tip(&scan()).await.unwrap().hashes.len()), (1, 0));
}

pub async fn a_block_that_does_not_link_is_refused_until_a_rewind(b: Bench) {
    b.start(8, false).await;
    b.read_next(&[at(2, [pay("t", "ours")]), at(4, [pay("u", "ours")])]).await;
    let span = b.claim(4).await.remove(0);
    let forked = Work { slots: b.blocks(5..=8, ["b", "b"], &[]), ..b.work(&span, &[]) };
    assert_eq!(b.commit(forked).await, Outcome::Conflict(Conflict { height: 4, held: BlockHash::new("4a") }));
    b.store
        .halt(&scan(), crate::backlog::Halt { cause: "too deep".to_owned(), last_common_block: None })
        .await
        .unwrap();
    assert_eq!(b.commit(b.work(&span, &[])).await, Outcome::Fenced);
    assert_eq!(b.store.rewind(None, 3).await.unwrap().reverted, 1);
    assert_eq!((b.status().await.covered, b.status().await.halted, b.rows().await.len()), (vec![[1, 3]], None, 1));
    b.plan(7).await;
    let span = b.claim(4).await.remove(0);
    b.commit(Work { slots: b.blocks(4..=7, ["a", "b"], &[at(6, [pay("u", "ours")])]), ..b.work(&span, &[]) }).await;
    let story = ["confirmed t 2a", "confirmed u 4a", "reverted u 4a", "confirmed u 6b"];
    assert_eq!(b.story().await, story.map(|step| format!("deposit.{step}")));
}

pub async fn a_change_of_the_list_reaches_blocks_that_were_already_matched(b: Bench) {
    b.start(8, false).await;
    let moved = [at(1, [pay("t", "late"), pay("u", "ours")]), at(5, [pay("v", "late"), pay("w", "ours")])];
    b.read_next(&moved).await;
    let matched = b.work(&b.claim(4).await[0], &moved);
    b.watch([["late", "", ""]], Some(1)).await;
    assert_eq!(b.store.unwatch(None, b.entries([["ours", "", ""], ["never", "", ""]])).await.unwrap().removed, 1);
    b.commit(matched).await;
    assert_eq!(b.read_next(&moved).await, 1..=4);
    assert_eq!(b.story().await, ["u 1a", "v 5a", "t 1a"].map(|step| format!("deposit.confirmed {step}")));
}

pub async fn history_reports_only_the_addresses_and_memos_that_it_was_asked_for(b: Bench) {
    b.watch([["early", "", ""]], Some(3)).await;
    b.store.open_job(JobSpec { first: 9, ..b.job("1", false) }).await.unwrap();
    b.start(8, false).await;
    b.watch([["shared", "", "1"]], None).await;
    b.watch([["shared", "", "2"]], Some(1)).await;
    let paid = |height: u64| {
        let to = |to: &str, memo: &str| Transfer {
            memo: Memo::Given(memo.into()),
            ..pay(&format!("{to}{memo}:{height}"), to)
        };
        let without_memo = Transfer { memo: Memo::LeftOut, ..to("shared", "") };
        at(height, [to("early", ""), to("ours", ""), to("shared", "1"), to("shared", "2"), without_memo])
    };
    b.store.rescan(None, 7..=7).await.unwrap();
    while b.status().await.backlog > 0 {
        b.read_next(&[2, 3, 7].map(paid)).await;
    }
    let mut reported: Vec<_> = b.events().await.into_iter().filter_map(|event| event.tx_hash).collect();
    reported.sort();
    assert_eq!(reported.join(" "), "early:3 early:7 ours:7 shared1:7 shared2:2 shared2:3 shared2:7 shared:7");
    assert_eq!((b.status().await.covered, b.status().await.first_block), (vec![[7, 7]], 9));
}

pub async fn memos_pick_labels_and_the_list_pages(b: Bench) {
    b.start(4, false).await;
    let list = [["shared", "alice", "1"], ["shared", "bob'; --", "2"], ["shared", "house", ""]];
    assert_eq!((b.watch(list, None).await, b.watch(list, None).await), (3, 0));
    b.store.unwatch(None, b.entries([["shared", "", "1"]])).await.unwrap();
    let with_memo =
        |memo: &str| Transfer { memo: Memo::Given(memo.into()), ..pay(&format!("t{}", memo.len()), "shared") };
    b.read_next(&[
        at(1, [with_memo("2")]),
        at(2, [with_memo("2\0")]),
        at(3, [Transfer { place: "1".to_owned(), ..with_memo("1") }]),
    ])
    .await;
    assert_eq!(
        b.events().await.into_iter().map(|e| e.label).collect::<Vec<_>>(),
        [Some("bob'; --".to_owned()), None, None]
    );
    let first = b.store.watched("", 2).await.unwrap();
    let pages = [first.clone(), b.store.watched(&first[1].cursor, 2).await.unwrap()].concat();
    let listed: Vec<_> = pages.iter().map(|entry| (&*entry.address, entry.memo.as_deref())).collect();
    assert_eq!(listed, [("ours", None), ("shared", None), ("shared", Some("2"))]);
}

pub async fn a_deposit_that_lacks_its_memo_is_no_customers(b: Bench) {
    b.start(4, false).await;
    b.watch([["shared", "alice", "1"]], None).await;
    b.read_next(&[at(1, [Transfer { memo: Memo::LeftOut, ..pay("t", "shared") }])]).await;
    assert_eq!(b.events().await.into_iter().map(|e| (e.label, e.memo)).collect::<Vec<_>>(), [(None, None)]);
}

pub async fn blocks_with_state_are_confirmed_in_order_and_once_unlocked(b: Bench) {
    b.start(8, true).await;
    let (mut funding, mut change) = (at(2, [pay("funding", "ours")]), at(6, [pay("change", "ours")]));
    let owner = pay("", "ours").to.unwrap();
    funding.1.creates.push(Holding { id: vec![1], owner, amount: 5, verified: true });
    change.1.refers_to.push(vec![1]);
    let moved = [funding, change, at(7, [Transfer { locked_until: Some(20), ..pay("mined", "ours") }])];
    let spans = b.claim(8).await;
    assert_eq!(b.commit(b.work(&spans[1], &moved)).await, Outcome::TooEarly);
    b.commit(b.failing(&spans[0], Failure::new(2..=2, "bad"))).await;
    b.commit(b.work(&spans[1], &moved)).await;
    assert_eq!(b.story().await, ["deposit.seen change 6a", "deposit.seen mined 7a"]);
    while b.status().await.checkpoint < Some(8) {
        b.read_next(&moved).await;
    }
    b.plan(14).await;
    let settled = ["deposit.confirmed funding 2a", "withdrawal.confirmed change 6a"];
    let change = ["deposit.reverted change 6a", "deposit.confirmed change 6a"];
    assert_eq!(b.story().await[2..], [settled, change].concat());
    let verdicts: Vec<_> = b.events().await[2..].iter().map(|event| (event.own_funds, event.creditable)).collect();
    assert_eq!(verdicts, [(false, true), (false, false), (false, true), (true, false)]);
    b.plan(15).await;
    assert_eq!(b.story().await[6..], ["deposit.confirmed mined 7a"]);
}

pub async fn a_relay_moves_its_cursor_only_under_its_token(b: Bench) {
    b.start(4, false).await;
    b.read_next(&[at(1, [pay("t", "ours"), pay("u", "ours"), pay("v", "ours")])]).await;
    let member = Member { job: b.store.open_relay("r").await.unwrap(), ..b.member("w") };
    b.store.join(&member, None).await.unwrap();
    let fence = b.lead(member).await;
    assert_eq!(b.store.scratch_copy().await.unwrap().status().await.unwrap().chains.len(), 1);
    let next = async || b.store.take("r", 1).await.unwrap()[0].seq;
    assert_eq!((next().await, next().await), (1, 1));
    let events = b.store.take("r", 9).await.unwrap();
    let from_before_a_restore = Message { id: "another".to_owned(), ..events[1].clone() };
    assert!(!b.store.commit_take("r", fence, Some(&from_before_a_restore), None).await.unwrap());
    assert!(b.store.commit_take("r", fence, Some(&events[0]), None).await.unwrap());
    assert!(matches!(refusal(b.store.skip_event("r".to_owned(), 3).await), BadInput::NotTheNextEvent { next: 2, .. }));
    assert!(matches!(refusal(b.store.replay("r".to_owned(), 3).await), BadInput::ReplayAhead { next: 2, .. }));
    b.store.skip_event("r".to_owned(), 2).await.unwrap();
    assert_eq!(next().await, 3);
    b.store.replay("r".to_owned(), 1).await.unwrap();
    assert!(!b.store.commit_take("r", fence, Some(&events[2]), None).await.unwrap());
    assert_eq!((next().await, b.store.status().await.unwrap().relays[0].incidents.len()), (1, 2));
}

pub async fn a_store_from_a_newer_version_is_refused(b: Bench) {
    b.store.write(|tx| tx.execute("UPDATE chaintap_format SET version = 99", &[])).await.unwrap();
    let refusal = Store::open(&b.location, Duration::from_secs(5), Runtime::real()).await.err().unwrap();
    assert!(format!("{refusal:#}").contains("newer chaintap"));
    assert_eq!(b.store.read(|tx| tx.one::<u64>("SELECT version FROM chaintap_format", &[])).await.unwrap(), 99);
}

pub async fn one_key_is_watched_on_each_coin_that_it_was_added_for(b: Bench) {
    let [bitcoin, litecoin] =
        ["bc1qw508d6qejxtdg4y5r3zarvary0c5xw7kv8f3t4", "ltc1qw508d6qejxtdg4y5r3zarvary0c5xw7kgmn4n9"];
    assert_eq!(b.watch([[bitcoin, "", ""], [litecoin, "", ""]], None).await, 2);
    b.store.unwatch(None, b.entries([[bitcoin, "", ""]])).await.unwrap();
    assert_eq!(
        b.store.watched("", 9).await.unwrap().iter().map(|entry| &entry.address).collect::<Vec<_>>(),
        [litecoin]
    );
}

pub async fn an_address_that_two_coins_take_stays_one_of_both(b: Bench) {
    let [shared, litecoins] = ["3J98t1WpEZ73CNmQviecrnyiWrnqRhWNLy", "MQMHBtvnBfxTzt3K2bdxgSE7qZPHSXWsGM"];
    let open = async |name: &str| {
        let identity = Identity { family: "bitcoin".to_owned(), id: name.to_owned(), genesis: None };
        b.store.open_job(JobSpec { id: JobId::scan(name), is_named: true, identity, ..b.job("", true) }).await.unwrap();
    };
    let entries = async |address, label| {
        let format = b.store.formats(None).await.unwrap();
        Arc::new(Entries::from_list([Row { address, label, ..Row::default() }], format).unwrap())
    };
    let label_on = async |chain: &'static str| {
        let format = b.store.formats(Some(chain)).await.unwrap();
        let found = b
            .store
            .read(move |tx| matching::watchers(tx, chain, &format.address, &[&pay("t", shared)], std::iter::empty()));
        found.await.unwrap().into_values().find(|watcher| !watcher.removed).and_then(|watcher| watcher.label)
    };
    open("litecoin").await;
    b.store.watch(None, entries(shared, "both").await, None).await.unwrap();
    let chains: Vec<_> = b.store.chains().await.unwrap().into_iter().map(|stored| stored.identity).collect();
    assert_eq!(address_spellings(&chains, shared).unwrap(), [shared, litecoins]);
    open("bitcoin").await;
    assert_eq!([label_on("bitcoin").await.unwrap(), label_on("litecoin").await.unwrap()], ["both", "both"]);

    b.store.watch(None, entries(litecoins, "own").await, None).await.unwrap();
    assert_eq!([label_on("bitcoin").await.unwrap(), label_on("litecoin").await.unwrap()], ["both", "own"]);
    b.store.unwatch(None, entries(litecoins, "").await).await.unwrap();
    assert_eq!(label_on("bitcoin").await.unwrap(), "both");
}

pub async fn notices_expire_and_cursors_among_them_go_on(b: Bench) {
    b.start(0, false).await;
    let fence = b.lead(b.member("w")).await;
    let slots = b.blocks(1..=3, ["a", "a"], &[at(1, [pay("t", "ours")]), at(3, [pay("u", "ours")])]);
    b.commit(Work { slots, of: WorkOf::Tip { fence, undo_from: None, open_from: 1 } }).await;
    b.store.open_relay("r:notices").await.unwrap();
    let read = async |after, after_id| {
        let search = EventQuery { after: Some(after), after_id, limit: 9, ..EventQuery::default() };
        b.store.notices(NoticeQuery { search, is_for_pending: false }).await
    };
    let first = read(0, None).await.unwrap().remove(0);
    assert!(read(1, Some("another".to_owned())).await.unwrap_err().is::<StrayCursor>());

    let age = |days: i64, seq: u64| {
        b.store.write(move |tx| {
            tx.execute("UPDATE notices SET at = at - $1 WHERE seq = $2", &values![days * 86_400_000 + 9, seq])
        })
    };
    assert_eq!([age(7, 1).await.unwrap(), age(6, 2).await.unwrap()], [1, 1]);
    b.store.expire_notices().await.unwrap();
    let left = read(1, Some(first.id)).await.unwrap();
    assert_eq!(left.iter().map(|notice| notice.seq).collect::<Vec<_>>(), [2, 3]);
    assert_eq!((read(0, None).await.unwrap(), b.store.take("r:notices", 9).await.unwrap()), (left.clone(), left));
    let status = b.store.status().await.unwrap();
    assert_eq!((status.relays[0].behind, status.last_seq), (2, 2));
}
