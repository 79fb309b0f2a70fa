//! Tokens that may only read, several at once, and secrets from files.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::delivery::{SECRET, assert_delivered_in_order, receiver};
use crate::support::{Node, PATIENCE, Place, request};

fn status_of(method: &str, url: &str, token: &str) -> u16 {
    request(method, url, &[("authorization", &format!("Bearer {token}"))], &Value::Null).0
}

#[test]
fn a_read_token_gets_403_on_every_write_that_the_api_has() {
    let mut place = Place::new();
    let node = Node::start(&place, 20);
    place.env.insert("CHAINTAP_API_TOKEN", "writer-one writer-two".to_owned());
    place.env.insert("CHAINTAP_API_READ_TOKEN", "reader-one,reader-two".to_owned());
    let scan = place.start(&format!("scan --rpc {} --listen 0", node.url));
    place.wait_for_checkpoint(10);
    let api = scan.api();
    let document =
        request("GET", &format!("{api}/openapi.json"), &[("authorization", "Bearer reader-one")], &Value::Null).1;
    let mut writes = 0;
    for (path, methods) in document["paths"].as_object().unwrap().iter().filter(|(path, _)| !path.ends_with("stream")) {
        for method in methods.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            let is_refused =
                |token| [401, 403].into_iter().find(|code| status_of(&method, &format!("{api}{path}"), token) == *code);
            let for_readers = (method != "GET").then_some(403);
            let refusals = ["writer-one", "writer-two", "reader-one", "reader-two"].map(is_refused);
            assert_eq!(refusals, [None, None, for_readers, for_readers], "{method} {path}");
            writes += for_readers.iter().count();
        }
    }
    assert_eq!((writes, status_of("GET", &format!("{api}/v1/status"), "reader")), (4, 401));
}

#[test]
fn a_token_in_a_file_is_replaced_without_a_stop_and_never_by_none() {
    let mut place = Place::new();
    let node = Node::start(&place, 20);
    place.write("tokens", "old\n");
    place.env.insert("CHAINTAP_API_READ_TOKEN_FILE", "tokens".to_owned());
    let scan = place.start(&format!("scan --rpc {} --listen 0", node.url));
    let url = format!("{}/v1/status", scan.api());
    let statuses = || ["old", "new", ""].map(|token| status_of("GET", &url, token));
    assert_eq!(statuses(), [200, 401, 401]);
    for (content, outcome, expected) in [
        ("\u{feff}old\r\nnew\r\n", "reloaded", [200, 200, 401]),
        ("new", "reloaded", [401, 200, 401]),
        ("\n", "CHAINTAP_API_READ_TOKEN_FILE names is empty", [401, 200, 401]),
    ] {
        place.write("tokens", content);
        assert!(scan.reload().contains(outcome));
        assert_eq!(statuses(), expected, "{content}");
    }
}

#[test]
fn a_stream_ends_when_its_token_is_withdrawn_and_no_other_does() {
    let mut place = Place::new();
    let node = Node::start(&place, 0);
    place.write("tokens", "leaked\nkept\n");
    place.env.insert("CHAINTAP_API_READ_TOKEN_FILE", "tokens".to_owned());
    let scan = place.start(&format!("scan --rpc {} --watch watch.csv --listen 0", node.url));
    let streams = ["leaked", "kept"].map(|token| {
        let mut connection = TcpStream::connect(scan.api().trim_start_matches("http://")).unwrap();
        connection.set_read_timeout(Some(PATIENCE)).unwrap();
        write!(connection, "GET /v1/events/stream HTTP/1.0\r\nAuthorization: Bearer {token}\r\n\r\n").unwrap();
        let mut lines = BufReader::new(connection).lines().map(Result::unwrap);
        assert_eq!(lines.next().unwrap(), "HTTP/1.0 200 OK");
        lines
    });
    place.wait_for_verdict("well");
    place.write("tokens", "kept\n");
    assert!(scan.reload().contains("reloaded"));
    node.control(json!({ "mine": 40 }));
    assert_eq!(streams.map(|mut lines| lines.any(|line| line.starts_with("data: "))), [false, true]);
}

#[test]
fn every_secret_can_come_from_a_file_or_a_credential() {
    let mut place = Place::new();
    let node = Node::start(&place, 30);
    let (hook, received) = receiver(&mut place, |_, _| 200);
    place.env.clear();
    std::fs::create_dir(place.path("credentials")).unwrap();
    place.env.insert("CREDENTIALS_DIRECTORY", "credentials".to_owned());
    for (variable, file, secret) in
        [("CHAINTAP_RPC_FILE", "rpc", &*node.url), ("CHAINTAP_STORE_FILE", "store", "secret.db")]
    {
        place.write(file, format!("{secret}\n"));
        place.env.insert(variable, file.to_owned());
    }
    for (name, secret) in [("CHAINTAP_WEBHOOK", &*hook), ("CHAINTAP_WEBHOOK_SECRET", SECRET), ("NODE", &node.url)] {
        place.write(&format!("credentials/{name}"), format!("{secret}\n"));
    }
    place.run("scan --from 1 --to 10 --watch watch.csv");
    assert_delivered_in_order(&received.lock().unwrap(), &place.events());
    place.write("chaintap.toml", "[[chain]]\nrpc = '${NODE}'\nto = 20");
    place.run("run");
    assert_eq!((place.status()["covered"].clone(), place.path("secret.db").exists()), (json!([[1, 20]]), true));

    // The secret itself may have been put where its file belongs.
    place.env.insert("CHAINTAP_RPC_FILE", "http://node.test/APIKEY".to_owned());
    assert!(!place.fails("scan", 2, "the file that CHAINTAP_RPC_FILE names").contains("APIKEY"));
}
