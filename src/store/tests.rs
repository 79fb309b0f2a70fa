//! One suite for both stores. The PostgreSQL half needs `CHAINTAP_TEST_POSTGRES`, which `.ci/servers` sets.

mod bench;
mod cases;
mod search;

use std::time::Duration;

use self::bench::Bench;
use super::{Location, Store};
use crate::runtime::Runtime;

macro_rules! on_both_stores {
    ($($file:ident: [$($case:ident),* $(,)?])*) => {
        mod on_sqlite {
            $($(#[tokio::test(flavor = "multi_thread")]
            async fn $case() {
                let folder = tempfile::tempdir().unwrap();
                let location = super::Location::File(folder.path().join("store.db"));
                super::$file::$case(super::Bench::new(location).await).await;
            })*)*
        }

        mod on_postgres {
            $($(#[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs PostgreSQL"]
            async fn $case() {
                super::$file::$case(super::Bench::new(super::new_schema()).await).await;
            })*)*
        }
    };
}

on_both_stores!(
    cases: [
        events_and_coverage_commit_together_and_once,
        a_failed_block_becomes_a_span_of_its_own_and_heals,
        the_failed_block_that_has_waited_longest_is_retried_first,
        missing_history_is_one_range_until_it_is_skipped,
        a_plan_past_every_head_is_taken_back,
        stale_work_passes_to_another_and_the_old_token_is_refused,
        a_namesake_takes_the_work_back_at_once_and_then_both_share_it,
        workers_with_other_settings_and_other_chains_are_refused,
        a_reorg_takes_back_events_and_rows,
        a_block_that_does_not_link_is_refused_until_a_rewind,
        a_change_of_the_list_reaches_blocks_that_were_already_matched,
        history_reports_only_the_addresses_and_memos_that_it_was_asked_for,
        memos_pick_labels_and_the_list_pages,
        a_deposit_that_lacks_its_memo_is_no_customers,
        one_key_is_watched_on_each_coin_that_it_was_added_for,
        an_address_that_two_coins_take_stays_one_of_both,
        blocks_with_state_are_confirmed_in_order_and_once_unlocked,
        a_relay_moves_its_cursor_only_under_its_token,
        notices_expire_and_cursors_among_them_go_on,
        a_store_from_a_newer_version_is_refused,
    ]
    search: [every_search_finds_what_a_walk_of_the_log_does]
);

fn new_schema() -> Location {
    let url = std::env::var("CHAINTAP_TEST_POSTGRES").expect("CHAINTAP_TEST_POSTGRES names a server");
    Location::Postgres(format!("{url}?schema=test_{}", fastrand::u64(..)))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn workers_that_start_at_once_migrate_once() {
    let location = new_schema();
    let opening = (0..6).map(|_| Store::open(&location, Duration::from_secs(5), Runtime::real()));
    let stores = futures::future::try_join_all(opening).await.unwrap();
    assert_eq!(stores[0].read(|tx| tx.one::<u64>("SELECT COUNT(*) FROM chaintap_format", &[])).await.unwrap(), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_worker_frozen_in_a_transaction_loses_its_locks_and_its_commit() {
    let store = Store::open(&new_schema(), Duration::from_secs(1), Runtime::real()).await.unwrap();
    let (has_locked, thaw) =
        (std::sync::Arc::new(tokio::sync::Notify::new()), std::sync::Arc::new(std::sync::Barrier::new(2)));
    let add = |tx: &mut super::sql::Tx, amount: i64| {
        tx.execute("UPDATE counters SET value = value + $1 WHERE name = 'seq'", &super::sql::values![amount])
    };
    let (locked, thawed, impatient) = (has_locked.clone(), thaw.clone(), store.with_patience(Duration::ZERO));
    let frozen = impatient.write(move |tx| {
        add(tx, 100)?;
        locked.notify_one();
        Ok(thawed.wait())
    });
    let other = async {
        has_locked.notified().await;
        let added = store.write(move |tx| add(tx, 1)).await;
        thaw.wait();
        added
    };
    let (frozen, other) = tokio::join!(frozen, other);
    assert!(Store::may_pass(&frozen.unwrap_err()) && other.is_ok());
    assert_eq!(store.last_seq(crate::model::Log::Events).await.unwrap(), 1);
}
