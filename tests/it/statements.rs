//! Searches of the log, and events as CSV.

use serde_json::{Value, json};

use crate::support::{Node, Place, get, json_lines, request, scan_to, text};

const TOKEN: &str = "0x70ce000000000000000000000000000000000020";

#[test]
fn the_command_and_the_api_filter_alike() {
    let place = Place::new();
    let node = Node::start(&place, 80);
    place.write("assets.csv", format!("contract,symbol,decimals\n{TOKEN},USDX,6\n"));
    let scan = place.start(&format!("{} --assets assets.csv --listen 0", scan_to(99, &node.url)));
    place.wait_for_checkpoint(70);
    let (api, events) = (scan.api(), place.events());
    let sample = events.iter().find(|event| event["asset"] == TOKEN).unwrap();
    let (address, tx) = (text(&sample["address"]).to_uppercase(), &text(&sample["tx_hash"])[2..]);
    let time = |event: &Value| event["timestamp"].as_i64().unwrap() - 1_767_225_600;

    type Passes<'a> = &'a dyn Fn(&Value) -> bool;
    let cases: [(&[(&str, &str)], Passes); 9] = [
        (&[("chain", "evm-1337")], &|_| true),
        (&[("address", &address)], &|event| event["address"] == sample["address"]),
        (&[("tx", tx)], &|event| event["tx_hash"] == sample["tx_hash"]),
        (&[("asset", &TOKEN.to_uppercase())], &|event| event["asset"] == TOKEN),
        (&[("asset", "usdx"), ("type", "deposit")], &|e| e["asset"] == TOKEN && e["type"] == "deposit.confirmed"),
        (&[("type", "withdrawal.failed,withdrawal.confirmed")], &|e| text(&e["type"]).starts_with("withdrawal")),
        (&[("from-time", "2026-01-01T00:00:30Z"), ("to-time", "1767225650")], &|e| (30..=50).contains(&time(e))),
        (&[("to-time", "2026-01-01"), ("asset", "Native")], &|event| event["asset"] == "native"),
        (&[("from-time", "2026-01-01T00:01")], &|event| time(event) >= 60),
    ];
    for (filters, passes) in cases {
        let mut expected: Vec<_> = events.iter().filter(|event| passes(event)).cloned().collect();
        let flags: String = filters.iter().map(|(name, value)| format!(" --{name} {value}")).collect();
        let query: String =
            filters.iter().map(|(name, value)| format!("&{}={value}", name.replace('-', "_"))).collect();
        assert!(!expected.is_empty(), "{flags}");
        assert_eq!(json_lines(&place.run(&format!("events{flags}"))), expected, "{flags}");
        assert_eq!(get(&format!("{api}/v1/events?limit=1000{query}"))["events"], json!(expected), "{query}");
        expected.reverse();
        assert_eq!(json_lines(&place.run(&format!("events --newest-first{flags}"))), expected, "{flags}");
        let older = get(&format!("{api}/v1/events?limit=1000&newest_first=true&before={}{query}", expected[0]["seq"]));
        assert_eq!(older["events"], json!(expected[1..]), "{query}");
    }
    assert_eq!(json_lines(&place.run("events --limit 2 --follow")), events[..2]);

    for (name, value, cause) in [
        ("chain", "evm", "it has: evm-1337"),
        ("asset", "USDY", "symbol of a listed token"),
        ("type", "deposit.failed", "is no event type"),
        ("from-time", "01/02/2026", "2026-12-31"),
        ("to-time", "1767225600000", "not milliseconds"),
    ] {
        place.fails(&format!("events --{name} {value}"), 2, cause);
        let (status, reply) =
            request("GET", &format!("{api}/v1/events?{}={value}", name.replace('-', "_")), &[], &Value::Null);
        assert!(status == 400 && text(&reply["error"]).contains(cause), "{reply}");
    }
    place.fails("events --from-time 2026-01-02 --to-time 2026-01-01", 2, "lies after");
}

#[test]
fn csv_has_whole_units_and_no_formula() {
    let place = Place::new();
    let node = Node::start(&place, 60);
    let watched = std::fs::read_to_string(place.path("watch.csv")).unwrap();
    let labelled: String = watched.lines().skip(1).map(|line| format!("{},=1+1\n", &line[..42])).collect();
    place.write("watch.csv", format!("address,label\n{labelled}"));
    place.write("assets.csv", format!("contract,symbol,decimals\n{TOKEN},@USDX,6\nnative,ETH,\n"));
    place.run(&format!("{} --assets assets.csv", scan_to(40, &node.url)));
    // A token that has left the list keeps its symbol.
    place.write("assets.csv", "contract,symbol\nnative,ETH\n");
    place.run(&format!("{} --assets assets.csv", scan_to(50, &node.url)));

    let (events, sheet) = (place.events(), place.run("events --format csv"));
    let rows: Vec<std::collections::BTreeMap<String, String>> =
        csv::Reader::from_reader(sheet.as_bytes()).deserialize().map(Result::unwrap).collect();
    assert!(rows.len() == events.len() && events.iter().any(|event| event["asset"] == TOKEN));
    for (row, event) in rows.iter().zip(&events) {
        let (symbol, decimals) = if event["asset"] == TOKEN { ("'@USDX", 6) } else { ("ETH", 18) };
        let units = alloy_primitives::utils::parse_units(&row["units"], decimals).unwrap().to_string();
        assert_eq!([&row["symbol"], &row["label"], &row["amount"]], [symbol, "'=1+1", text(&event["amount"])]);
        assert_eq!(units, row["amount"]);
        assert_eq!(row["time"], format!("2026-01-01T00:00:{:02}Z", event["block_number"].as_u64().unwrap()));
        assert!(event.as_object().unwrap().keys().all(|field| row.contains_key(field)));
    }
    assert_eq!(place.run("events --format csv --from-time 2027-01-01").lines().count(), 1);
}
