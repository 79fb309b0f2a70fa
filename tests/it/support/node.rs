//! The demo chain's node, and its word on what really happened.

use serde_json::Value;

use super::{Place, Process, get, post, text, wait_for};

pub struct Node {
    pub url: String,
    _process: Process,
}

/// What an event and a true payment have in common.
fn fact(kind: &str, of: &Value) -> String {
    ["block_number", "tx_hash", "kind", "asset", "from", "to", "amount"]
        .iter()
        .fold(kind.to_owned(), |line, field| format!("{line} {}", of[field]))
}

impl Node {
    /// The last 10 blocks are not final. It writes its watched addresses to `watch.csv`.
    pub fn start(place: &Place, blocks: u64) -> Self {
        Self::of_seed(place, blocks, 1)
    }

    /// Each seed gives another chain, with the same watched addresses.
    pub fn of_seed(place: &Place, blocks: u64, seed: u64) -> Self {
        let _process = place.start(&format!("demo-node --blocks {blocks} --txs 4 --seed {seed}"));
        let url = wait_for("the node", || _process.stdout().strip_suffix('\n').map(str::to_owned));
        place.write("watch.csv", text(&get(&format!("{url}/watched.csv"))));
        Self { url, _process }
    }

    /// Returns the head.
    pub fn control(&self, order: Value) -> u64 {
        post(&format!("{}/control", self.url), &order).as_u64().unwrap()
    }

    pub fn payments(&self, first: u64, last: u64) -> Vec<Value> {
        serde_json::from_value(get(&format!("{}/truth?from={first}&to={last}&all=true", self.url))).unwrap()
    }

    /// Checks that what stands confirmed or failed is exactly what happened to the watched addresses in these blocks.
    #[track_caller]
    pub fn assert_reported(&self, events: &[Value], first: u64, last: u64, with_internal: bool) {
        self.assert_reported_of(events, first, last, |paid| with_internal || paid["kind"] != "internal");
    }

    /// The same, of the payments that `is_covered` picks.
    #[track_caller]
    pub fn assert_reported_of(&self, events: &[Value], first: u64, last: u64, is_covered: impl Fn(&Value) -> bool) {
        let watched = get(&format!("{}/watched.csv", self.url));
        let is_ours = |end: &Value| end.as_str().is_some_and(|address| text(&watched).contains(address));
        let mut truth = Vec::new();
        for paid in self.payments(first, last).iter().filter(|paid| is_covered(paid)) {
            let has_failed = paid["failed"] == true;
            truth.extend(
                is_ours(&paid["from"])
                    .then(|| fact(if has_failed { "withdrawal.failed" } else { "withdrawal.confirmed" }, paid)),
            );
            truth.extend((is_ours(&paid["to"]) && !has_failed).then(|| fact("deposit.confirmed", paid)));
        }
        let is_settled =
            |event: &&Value| ["confirmed", "failed"].iter().any(|stage| text(&event["type"]).ends_with(stage));
        let mut reported: Vec<_> =
            events.iter().filter(is_settled).map(|event| fact(text(&event["type"]), event)).collect();
        truth.sort();
        reported.sort();
        assert!(!truth.is_empty());
        assert_eq!(reported, truth);
    }
}
