//! The HTTP API.

use serde_json::{Value, json};

use crate::support::{Node, Place, get, header_of, post, request, serve, text, try_request, wait_until};

#[test]
fn events_come_by_cursor_by_search_and_as_a_stream() {
    let place = Place::new();
    let node = Node::start(&place, 50);
    let scan =
        place.start(&format!("scan --rpc {} --from 1 --to 1000 --watch watch.csv --listen 127.0.0.1:0", node.url));
    place.wait_for_checkpoint(40);
    let (api, events) = (scan.api(), place.events());
    let page = |query: &str| get(&format!("{api}/v1/events?{query}"))["events"].clone();
    assert_eq!(page("after=3&limit=4"), json!(events[3..7]));
    assert_eq!(page("newest_first=true&limit=1"), json!([events.last()]));
    let sample = events.iter().find(|event| event["tx_hash"].is_string()).unwrap();
    for field in ["address", "tx_hash"] {
        let found: Vec<_> = events.iter().filter(|event| event[field] == sample[field]).collect();
        assert_eq!(page(&format!("{field}={}", text(&sample[field]).to_uppercase())), json!(found));
    }
    let hash = text(&sample["tx_hash"]);
    let found = page(&format!("tx_hash={hash}"));
    assert_eq!(found[0], *sample);
    assert_eq!(page(&format!("tx_hash={}", &hash[2..])), found);
    node.control(json!({ "mine": 20 }));
    let (id, end) = (events.len().to_string(), format!("id: {}\n", events.len() + 3));
    let (_, stream) =
        try_request("GET", &format!("{api}/v1/events/stream"), &[("last-event-id", &id)], &Value::Null, Some(&end))
            .unwrap();
    assert_eq!(header_of(&format!("{api}/v1/events/stream"), "x-accel-buffering").as_deref(), Some("no"));
    let first = stream.lines().find_map(|line| line.strip_prefix("data: ")).unwrap();
    assert_eq!(serde_json::from_str::<Value>(first).unwrap(), place.events()[events.len()]);

    for (method, path, status, cause) in [
        ("GET", "/v1/events?after=x", 400, "after"),
        ("GET", "/v1/events?limit=0", 400, "limit"),
        ("GET", "/v1/events?address=0x12", 400, "40 hex digits"),
        ("GET", "/v2", 404, "no such route"),
        ("PUT", "/v1/watch", 405, "method"),
        ("POST", "/v1/watch", 415, "Content-Type"),
    ] {
        let (got, body) = request(method, &format!("{api}{path}"), &[], &Value::Null);
        assert!(got == status && text(&body["error"]).contains(cause), "{path}: {got} {body}");
    }
}

#[test]
fn the_watch_list_and_rescans_work_over_http() {
    let place = Place::new();
    let node = Node::start(&place, 50);
    let scan = place.start(&format!("scan --rpc {} --from 1 --to 1000 --listen 0", node.url));
    place.wait_for_checkpoint(40);
    let (api, file) = (scan.api(), std::fs::read_to_string(place.path("watch.csv")).unwrap());
    let addresses: Vec<_> =
        file.lines().skip(1).map(|line| json!({ "address": line[..42], "label": line[43..] })).collect();
    let url = format!("{api}/v1/watch");
    let (status, refusal) = request("POST", &url, &[], &json!({ "addresses": [addresses[0], "0x12"] }));
    assert!(status == 400 && text(&refusal["error"]).starts_with("address 2"));
    assert_eq!(post(&url, &json!({ "addresses": addresses })), json!({ "added": 42 }));
    assert_eq!(post(&format!("{api}/v1/rescan"), &json!({ "from": 1, "to": 99 })), json!({ "queued": 40 }));
    wait_until("the rescan", || get(&format!("{api}/v1/status"))["chains"][0]["backlog"] == 0);
    node.assert_reported(&place.events(), 1, 40, false);
    assert_eq!(request("DELETE", &url, &[], &addresses[0]).1, json!({ "removed": 1 }));
    assert_eq!(
        request("DELETE", &format!("{url}?address={}", text(&addresses[1]["address"])), &[], &Value::Null).1,
        json!({ "removed": 1 })
    );
    let rest = get(&format!("{url}?after={}", text(&get(&format!("{url}?limit=30"))["next"])));
    assert_eq!((rest["addresses"].as_array().unwrap().len(), &rest["next"]), (10, &Value::Null));
}

#[test]
fn a_token_guards_all_but_health_and_the_shell_and_without_one_only_this_machine_may_ask() {
    let mut place = Place::new();
    let node = Node::start(&place, 20);
    let command = format!("scan --rpc {} --listen", node.url);
    let status_of = |url: String, headers: &[(&str, &str)]| request("GET", &url, headers, &Value::Null).0;
    place.fails(&format!("{command} 0.0.0.0:0"), 2, "CHAINTAP_API_TOKEN");
    let open = place.start(&format!("{command} 0"));
    let api = open.api();
    for (header, status) in [
        (("origin", &*api), 200),
        (("origin", "http://elsewhere.test"), 403),
        (("host", "elsewhere.test"), 403),
        (("origin", "null"), 403),
    ] {
        assert_eq!(status_of(format!("{api}/v1/status"), &[header]), status, "{header:?}");
    }
    place.env.insert("CHAINTAP_API_TOKEN", "sesame".to_owned());
    let guarded = place.start(&format!("{command} 0"));
    let api = guarded.api();
    for path in ["/v1/events", "/v1/status", "/v1/watch", "/metrics", "/openapi.json"] {
        let statuses = ["", "Bearer sesam", "Bearer sesame"]
            .map(|token| status_of(format!("{api}{path}"), &[("authorization", token)]));
        assert_eq!(statuses, [401, 401, 200], "{path}");
    }
    wait_until("health", || status_of(format!("{api}/healthz"), &[]) == 200);
    assert_eq!(status_of(format!("{api}/"), &[]), 200);
}

#[test]
fn health_and_metrics_tell_of_trouble_and_show_no_key() {
    let mut place = Place::new();
    let node = Node::start(&place, 30);
    place.env.insert("CHAINTAP_LOG_LEVEL", "debug".to_owned());
    let echoing = serve(|path, headers, _| (500, format!("{path} {headers:?}")));
    let nodes = format!(
        "--rpc {}/PATHKEY1 --rpc {}/PATHKEY2?k=QUERYKEY#header=X-Key:HEADERKEY",
        node.url,
        echoing.replace("//", "//me:LOGINKEY@")
    );
    let scan = place.start(&format!(
        "scan {nodes} --from 1 --watch watch.csv --listen 0 --webhook {echoing}/HOOKKEY --webhook-unsigned"
    ));
    place.wait_for_checkpoint(20);
    // Some gauges of the books exist only after a run.
    crate::books::reconciled(&place, &format!("--rpc {} --accept", node.url), 0);
    let api = scan.api();
    let health = || request("GET", &format!("{api}/healthz"), &[], &Value::Null);
    wait_until("health", || health().0 == 200);
    node.control(json!({ "down": { "/PATHKEY1": true } }));
    wait_until("the outage", || {
        let (status, body) = health();
        (status, json!([body["healthy"], body["problems"]])) == (503, json!([false, ["evm-1337: no endpoint answers"]]))
    });
    node.control(json!({ "down": { "/PATHKEY1": false }, "reorg": 15 }));
    wait_until("the halt", || health().1["problems"][0] == "evm-1337: halted");

    let metrics = get(&format!("{api}/metrics"));
    for line in [
        "chaintap_halted{chain=\"evm-1337\"} 1",
        "chaintap_checkpoint{chain=\"evm-1337\"} 20",
        "chaintap_relay_failing{relay=\"webhook\"} 1",
    ] {
        assert!(text(&metrics).contains(line), "{line} in {metrics}");
    }
    let rules = include_str!("../../deploy/alerts.yml");
    let words = rules.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    let names: Vec<_> = words.filter(|word| word.starts_with("chaintap_")).collect();
    assert!(!names.is_empty());
    for name in names {
        assert!(
            text(&metrics).contains(&format!("# TYPE {} ", name.trim_end_matches("_total"))),
            "the alert rules use {name}"
        );
    }
    let stored = ["chaintap.db", "chaintap.db-wal"]
        .map(|name| String::from_utf8_lossy(&std::fs::read(place.path(name)).unwrap()).into_owned());
    let everything =
        [metrics.to_string(), get(&format!("{api}/v1/status")).to_string(), scan.log(), stored.concat()].concat();
    assert!(everything.contains("***"));
    for key in ["PATHKEY", "QUERYKEY", "HEADERKEY", "LOGINKEY", "HOOKKEY"] {
        assert!(!everything.contains(key), "{key}");
    }
}
