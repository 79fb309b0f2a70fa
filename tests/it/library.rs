//! The Rust facade, used as a program outside the crate would.

use std::collections::BTreeSet;
use std::future::pending;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use chaintap::{Cursor, DemoChain, Entry, ErrorKind, Event, Scan, Settings, Store};
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::crediting::credited;
use crate::support::{Node, Place, Process, free_port, text};

pub fn scan_of(store: &str, url: &str, keys: &str) -> Scan {
    Scan::new(&Settings::from_toml(&format!("store = '{store}'\n[[chain]]\nrpc = '{url}'\n{keys}")).unwrap()).unwrap()
}

fn store_in(place: &Place) -> String {
    place.path("chaintap.db").display().to_string()
}

async fn all(store: &Store) -> Vec<Event> {
    store.events(Cursor::START).try_collect().await.unwrap()
}

fn as_json(events: &[Event]) -> Vec<Value> {
    events.iter().map(|event| json!(event)).collect()
}

/// The helpers that call the node have a runtime of their own.
fn aside<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join().unwrap())
}

/// It runs on one thread, with Tokio's usual stack.
pub async fn follows_a_chain_from_a_cursor(place: &Place, store: &str) {
    let node = aside(|| Node::start(place, 60));
    let scan = Arc::new(scan_of(store, &format!("{}/errors=0.1/lies=0.1", node.url), "from = 1\ntraces = true"));
    let store = scan.store().await.unwrap();
    let watched = std::fs::read_to_string(place.path("watch.csv")).unwrap();
    let addresses: Vec<_> = watched.lines().filter_map(|line| line.get(..42)).collect();
    assert_eq!(store.watch_list().add(addresses.clone()).await.unwrap(), addresses.len() as u64);

    let (stop, stopped) = tokio::sync::oneshot::channel();
    let running = tokio::spawn(async move { scan.run(async { stopped.await.unwrap() }).await });
    let early: Vec<_> = store.follow(Cursor::START).take(5).try_collect().await.unwrap();
    let mut later = store.follow(Cursor::after(&early[4]));
    let mut read = early;
    aside(|| node.control(json!({ "mine": 40 })));
    while place.status()["checkpoint"] != 90 && !running.is_finished() {
        sleep(Duration::from_millis(50)).await;
    }
    stop.send(()).unwrap();
    running.await.unwrap().unwrap();

    let stored = all(&store).await;
    read.extend(later.by_ref().take(stored.len() - 5).try_collect::<Vec<_>>().await.unwrap());
    assert_eq!(as_json(&read), place.events());
    aside(|| node.assert_reported(&as_json(&read), 1, 90, true));
    assert_eq!(place.status()["workers"][0]["state"], "stopped");
}

#[tokio::test]
async fn a_scan_inside_a_program_reports_what_the_command_line_does() {
    let place = Place::new();
    follows_a_chain_from_a_cursor(&place, &store_in(&place)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_watch_list_changes_and_a_dropped_run_goes_on() {
    let (place, chain) = (Place::new(), DemoChain::start(200).await.unwrap());
    let scan = scan_of(&store_in(&place), &format!("{}/latency=20", chain.url()), "from = 1\nto = 200\nname = 'demo'");
    let store = scan.store().await.unwrap();
    let addresses = chain.addresses();
    let (first, others) = addresses.split_at(20);
    store.watch_list().add(first.to_vec()).await.unwrap();
    let mut events = store.follow(Cursor::START);
    tokio::select! {
        end = scan.run(pending()) => end.unwrap(),
        event = events.next() => assert_eq!(event.unwrap().unwrap().seq, 1),
    }
    scan.run(pending()).await.unwrap();
    let before = all(&store).await.len();
    store.watch_list().of_chain("demo").add_since(1, others.to_vec()).await.unwrap();
    scan.run(pending()).await.unwrap();

    let whole = Place::new();
    let at_once = scan_of(&store_in(&whole), chain.url(), "from = 1\nto = 200\nname = 'demo'");
    at_once.store().await.unwrap().watch_list().add(addresses.clone()).await.unwrap();
    at_once.run(pending()).await.unwrap();
    let ids = |place: &Place| {
        let mut ids: Vec<_> = place.events().iter().map(|event| text(&event["id"]).to_owned()).collect();
        ids.sort();
        ids
    };
    assert!(before < ids(&place).len() && ids(&place) == ids(&whole));

    place.run("rewind --to 100");
    scan.run(pending()).await.unwrap();
    let (events, mut credits) = (all(&store).await, BTreeSet::new());
    for event in &events {
        assert!(!event.should_credit() || credits.insert(&event.transfer_id), "{event:?} is credited twice");
        assert!(!event.undoes_credit() || credits.remove(&event.transfer_id));
    }
    assert!(events.iter().any(Event::undoes_credit));
    assert_eq!(credits.len(), credited(&whole.events()).len());

    let elsewhere = Store::open(&store_in(&place)).await.unwrap();
    assert_eq!(elsewhere.watch_list().remove(addresses.clone()).await.unwrap(), addresses.len() as u64);
    assert_eq!(place.run("watch list").lines().count(), 1);
}

#[tokio::test]
async fn each_failure_has_its_kind_and_names_keys_but_no_secret() {
    let (place, chain) = (Place::new(), DemoChain::start(30).await.unwrap());
    let wrong = Settings::from_toml("[[chain]]\nfrom = 'https://node.example/SECRET'").unwrap_err();
    assert!(wrong.kind() == ErrorKind::BadInput && wrong.to_string().starts_with("the settings, line 2"));
    let settings = Settings::from_toml("[[chain]]\nrpc = 'http://127.0.0.1:1/SECRET'\nfrom = 2\nto = 1").unwrap();
    let backwards = Scan::new(&settings).unwrap_err();
    assert_eq!(backwards.to_string(), "`from = 2` lies above `to = 1`");
    assert!(!format!("{wrong:?} {settings:?} {backwards:?}").contains("SECRET"));
    assert_eq!(Store::open(&store_in(&place)).await.unwrap_err().kind(), ErrorKind::BadInput);

    let scan = scan_of(&store_in(&place), chain.url(), "from = 1\nto = 30");
    assert_eq!(scan.run(async {}).await.unwrap_err().kind(), ErrorKind::Stopped);
    let store = scan.store().await.unwrap();
    let mistyped = store.watch_list().add([chain.addresses().remove(0), Entry::new("0x12")]).await.unwrap_err();
    assert!(mistyped.kind() == ErrorKind::BadInput && mistyped.to_string().starts_with("address 2"));
    assert_eq!(place.run("watch list").lines().count(), 1);

    store.watch_list().add(chain.addresses()).await.unwrap();
    scan.run(pending()).await.unwrap();
    for cursor in [Cursor::new(1, "evt_of_another_store"), Cursor::new(9999, "")] {
        let mut events = store.follow(cursor);
        assert_eq!(events.next().await.unwrap().unwrap_err().kind(), ErrorKind::StrayCursor);
        assert!(events.next().await.is_none());
    }
}

#[tokio::test]
async fn the_apis_connections_end_with_the_run() {
    let (place, chain, port) = (Place::new(), DemoChain::start(5).await.unwrap(), free_port());
    let settings = format!("listen = '{port}'\nstore = '{}'\n[[chain]]\nrpc = '{}'", store_in(&place), chain.url());
    let scan = Scan::new(&Settings::from_toml(&settings).unwrap()).unwrap();
    let mut connections = Vec::new();
    let connecting = async {
        while TcpStream::connect(("127.0.0.1", port)).await.is_err() {
            sleep(Duration::from_millis(20)).await;
        }
        for path in ["/v1/status", "/v1/events/stream"] {
            let mut connection = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
            connection.write_all(format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").as_bytes()).await.unwrap();
            let mut status = [0; 12];
            connection.read_exact(&mut status).await.unwrap();
            assert_eq!(&status, b"HTTP/1.1 200");
            connections.push(connection);
        }
    };
    scan.run(connecting).await.unwrap();
    for mut connection in connections {
        timeout(Duration::from_secs(90), connection.read_to_end(&mut Vec::new())).await.unwrap().unwrap();
    }
}

#[test]
fn the_example_credits_deposits_and_logs_nothing() {
    let program = std::path::Path::new(env!("CARGO_BIN_EXE_chaintap")).with_file_name("examples/credit");
    let mut example = Process::start(Command::new(program).env_clear());
    assert_eq!(example.exit_code(), Some(0));
    assert_eq!((example.stdout().matches(" to customer ").count(), example.log()), (20, String::new()));
}
