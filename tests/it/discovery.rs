//! Finding out which family a node is of.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::{Action, Bitcoind, Nodeos, Place, provider, serve, text, try_request};

#[test]
fn each_family_that_a_node_is_not_of_costs_one_call() {
    let node = Nodeos::start();
    while node.mine(&Action::transfer("alice", "bob", 1, ""), &[]) < 6 {}
    // Nodes turn a foreign call away as they like, and not always in words that say so.
    for status in [404, 400, 500] {
        let foreign_calls = Arc::new(Mutex::new(Vec::new()));
        let (noted, nodeos) = (foreign_calls.clone(), node.url.clone());
        let url = serve(move |path, _, body| {
            let call: Value = serde_json::from_slice(body).unwrap();
            if !path.starts_with("/v1/") {
                noted.lock().unwrap().push(format!("{path}{}", text(&call["method"])));
                return (status, String::new());
            }
            tokio::task::block_in_place(|| try_request("POST", &format!("{nodeos}{path}"), &[], &call, None).unwrap())
        });
        Place::new().run(&format!("scan --rpc {url} --from 2 --to 3"));
        assert_eq!(*foreign_calls.lock().unwrap(), ["/eth_chainId", "/getblockhash"], "HTTP {status}");
    }
}

#[test]
fn a_flaky_node_is_found_even_where_other_families_calls_are_refused() {
    let node = Bitcoind::start();
    node.mine(&[]);
    for status in [502, 404] {
        let own_calls = AtomicU64::new(0);
        let url = provider(&node.url, move |call| match text(&call["method"]).starts_with("get") {
            true => (own_calls.fetch_add(1, SeqCst) < 3).then(|| (status, json!("try later"))),
            false => Some((403, json!("Forbidden"))),
        });
        Place::new().run(&format!("scan --rpc {url} --from 1 --to 1 --confirmations 1"));
    }
}
