use serde_json::{Value, json};

use super::health::{of_chain, of_relay};
use super::*;

const NOW: i64 = 1_000_000;

/// One that is up and in sync, but for these fields.
fn endpoint(changes: Value) -> EndpointStatus {
    let mut fields = serde_json::to_value(EndpointStatus { head: Some(9), ..EndpointStatus::default() }).unwrap();
    fields.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    serde_json::from_value(fields).unwrap()
}

fn served_by(endpoints: Vec<EndpointStatus>) -> ChainStatus {
    let worker = WorkerStatus {
        name: "w".to_owned(),
        state: WorkerState::Live,
        blocks: 0,
        last_beat: NOW,
        follows_tip: true,
        spans: Vec::new(),
        report: Report { endpoints, ..Report::default() },
    };
    ChainStatus {
        chain: "c".to_owned(),
        workers: vec![worker],
        block_millis: 1000,
        stall_after_millis: 300_000,
        ..ChainStatus::default()
    }
}

#[test]
fn a_chain_has_each_problem_only_past_its_limit_and_a_root_cause_alone() {
    let well = || served_by(vec![endpoint(json!({}))]);
    let ago = |millis: i64| Some(NOW - millis);
    let failed = |attempts| vec![FailedBlocks { block: 5, last_block: 5, attempts, error: String::new() }];
    let untagged = |millis| endpoint(json!({ "finality_failure": { "millis": millis, "error": "" } }));
    let syncing = || endpoint(json!({ "syncing": true }));
    let table: [(ChainStatus, &[&str]); 18] = [
        (well(), &[]),
        (
            ChainStatus {
                halt: Some(Halt { cause: String::new(), last_common_block: None }),
                failed: failed(9),
                ..well()
            },
            &["halted"],
        ),
        (ChainStatus { workers: Vec::new(), failed: failed(9), ..well() }, &["no worker is running"]),
        (served_by(vec![endpoint(json!({ "head": null }))]), &["no endpoint answers"]),
        (ChainStatus { head_moved_at: ago(61_000), ..served_by(vec![syncing()]) }, &["the nodes are syncing"]),
        (served_by(vec![syncing(), endpoint(json!({}))]), &[]),
        (ChainStatus { head_moved_at: ago(60_000), ..well() }, &[]),
        (ChainStatus { head_moved_at: ago(61_000), ..well() }, &["the head is stale"]),
        (ChainStatus { head_moved_at: ago(61_000), block_millis: 12_000, ..well() }, &[]),
        (ChainStatus { progressed_at: ago(121_000), ..well() }, &[]),
        (ChainStatus { progressed_at: ago(120_000), backlog: 1, ..well() }, &[]),
        (ChainStatus { failed: failed(8), ..well() }, &[]),
        (
            ChainStatus { progressed_at: ago(121_000), backlog: 1, failed: failed(9), ..well() },
            &["the scan is stuck", "a block keeps failing"],
        ),
        (ChainStatus { unfinalized_since: ago(300_000), ..well() }, &[]),
        (ChainStatus { unfinalized_since: ago(301_000), ..well() }, &["finality has stalled"]),
        (served_by(vec![untagged(60_000)]), &[]),
        (served_by(vec![untagged(61_000)]), &["finality has stalled"]),
        (served_by(vec![untagged(61_000), endpoint(json!({}))]), &[]),
    ];
    for (chain, expected) in table {
        let problems: Vec<_> = of_chain(&chain, NOW).iter().map(|found| found.problem).collect();
        assert_eq!(problems, expected, "{chain:?}");
    }
}

#[test]
fn a_relay_ails_when_its_oldest_event_has_waited_long_and_it_fails_or_stands_still() {
    for (waited, still, error, assignee, advice) in [
        (None, NOW, None, None, None),
        (Some(59_000), NOW, Some("503"), Some("w"), None),
        (Some(NOW), 10, None, Some("w"), None),
        (Some(61_000), 10, Some("503"), Some("w"), Some("relay skip r 8")),
        (Some(61_000), 61_000, None, Some("w"), Some("check the receiver")),
        (Some(61_000), 61_000, Some("503"), None, Some("relay remove r")),
    ] {
        let relay = RelayStatus {
            name: "r".to_owned(),
            cursor: 7,
            waiting_since: waited.map(|waited| NOW - waited),
            moved_at: NOW - still,
            error: error.map(str::to_owned),
            assignee: assignee.map(str::to_owned),
            ..RelayStatus::default()
        };
        let step = of_relay(&relay, &[], NOW).map(|found| found.next_step);
        assert_eq!(step.is_some(), advice.is_some(), "{relay:?}");
        assert!(step.zip(advice).is_none_or(|(step, advice)| step.contains(advice)), "{relay:?}");
    }
}

#[test]
fn the_verdict_is_the_worst_that_any_chain_relay_or_process_has() {
    let well = || served_by(vec![endpoint(json!({}))]);
    let deserted = || ChainStatus { workers: Vec::new(), ..well() };
    let of = |chain| Status { chains: vec![chain], ..Status::default() };
    let failed = |attempts| vec![FailedBlocks { block: 5, last_block: 5, attempts, error: String::new() }];
    let with_relay = |assignee: Option<&str>, error: Option<&str>, behind| {
        let (assignee, error) = (assignee.map(str::to_owned), error.map(str::to_owned));
        Status { relays: vec![RelayStatus { assignee, error, behind, ..RelayStatus::default() }], ..of(well()) }
    };
    let with_report = |chain, report| Status { processes: vec![("p".to_owned(), report)], ..of(chain) };
    let starting = |chains, name: Option<&str>, failure: Option<&str>| {
        let unstarted = Unstarted { position: 1, name: name.map(str::to_owned), failure: failure.map(str::to_owned) };
        ProcessReport { chains, unstarted: [(0, unstarted)].into(), ..ProcessReport::default() }
    };
    let refused = ProcessReport { refusal: Some(String::new()), ..ProcessReport::default() };
    let (ok, warning, failing) = (Verdict::Well, Verdict::Warning, Verdict::Failing);
    for (status, verdict, found) in [
        (of(well()), ok, ""),
        (of(deserted()), failing, "no worker is running"),
        (of(ChainStatus { retired: true, failed: failed(9), ..deserted() }), ok, ""),
        (Status { exports: vec![deserted()], ..of(well()) }, ok, ""),
        (of(ChainStatus { failed: failed(1), ..well() }), warning, "a block has failed"),
        (of(ChainStatus { failed: failed(9), ..well() }), failing, "a block keeps failing"),
        (of(served_by(vec![endpoint(json!({})), endpoint(json!({ "head": null }))])), warning, "an endpoint is down"),
        (of(served_by(vec![endpoint(json!({ "state": "set aside" }))])), warning, "an endpoint is set aside"),
        (of(served_by(vec![endpoint(json!({ "head": null }))])), failing, "no endpoint answers"),
        (with_relay(Some("w"), None, 9), ok, ""),
        (with_relay(None, None, 0), ok, ""),
        (with_relay(None, None, 1), warning, "events are waiting"),
        (with_relay(Some("w"), Some("503"), 1), warning, "events are waiting"),
        (with_report(well(), refused), warning, "a reload was refused"),
        (with_report(well(), starting(2, None, None)), failing, NOT_STARTED),
        (with_report(well(), starting(1, None, Some("refused"))), failing, NOT_STARTED),
        (with_report(deserted(), starting(1, Some("c"), Some("refused"))), failing, NOT_STARTED),
        // Another worker has it.
        (with_report(well(), starting(1, None, None)), warning, NOT_STARTED),
        (with_report(well(), starting(1, Some("c"), Some("refused"))), warning, NOT_STARTED),
    ] {
        let status = Status { now: NOW, ..status }.diagnosed();
        let all: Vec<_> = status.problems.iter().chain(&status.warnings).map(|found| found.problem).collect();
        assert_eq!((status.verdict, &*all.join(", ")), (verdict, found), "{status:?}");
    }
}
