//! Tests on real servers. `.ci/servers` installs them and starts those that are shared. A missing one fails its test.

mod analysis;
mod anvil;
mod books;
mod browser;
#[cfg(feature = "kafka")]
mod kafka;
mod libpq;
mod litecoin;
mod postgres;
mod s3;
mod shop;
mod systemd;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::post;

#[track_caller]
fn rpc(url: &str, method: &str, params: Value) -> Value {
    let mut reply = post(url, &json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }));
    assert!(reply["error"].is_null(), "{method}: {reply}");
    reply["result"].take()
}

#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
