//! The unit and the manual's config, with their folders and addresses moved into a test's own.

use std::process::Command;

use crate::delivery::{SECRET, receiver};
use crate::format::fixture;
use crate::support::{Bitcoind, Node, Place, Process, wait_until};

#[test]
#[ignore = "needs systemd-analyze"]
fn the_unit_is_valid_and_its_commands_run_with_the_manuals_config() {
    let mut place = Place::new();
    let (evm, bitcoin) = (Node::start(&place, 30), Bitcoind::start());
    while bitcoin.mine(&[]) < 8 {}
    let (hook, received) = receiver(&mut place, |_, _| 200);
    let folder = place.path("").display().to_string();
    let moved = |file: &str| {
        let text = std::fs::read_to_string(fixture(file)).unwrap();
        let text = ["/etc/chaintap/", "/var/lib/chaintap/", "/var/lib/bitcoind/"]
            .iter()
            .fold(text, |text, path| text.replace(path, &folder));
        let text = text.replace("/usr/local/bin/chaintap", env!("CARGO_BIN_EXE_chaintap"));
        text.replace("127.0.0.1:8080", "127.0.0.1:0").replace("http://127.0.0.1:8332", &bitcoin.url)
    };
    let (unit, manual) = (moved("../deploy/chaintap.service"), moved("../docs/configuration.md"));
    place.write("chaintap.service", &unit);
    let verified = Command::new("systemd-analyze").arg("verify").arg(place.path("chaintap.service")).output().unwrap();
    // It only warns of a key that it does not know.
    let remarks = String::from_utf8_lossy(&verified.stderr);
    assert!(verified.status.success() && !remarks.contains("chaintap.service"), "{remarks}");

    place.write("chaintap.toml", manual.split_once("```toml").unwrap().1.split_once("```").unwrap().0);
    place.write("addresses.csv", place.read("watch.csv"));
    place.write(".cookie", "user:password");
    let spare = format!("{}/spare", evm.url);
    for (name, secret) in
        [("ETHEREUM_NODE", &*evm.url), ("ETHEREUM_SPARE", &spare), ("LEDGER_URL", &hook), ("LEDGER_SECRET", SECRET)]
    {
        place.write(name, secret);
    }
    let command = |key: &str, pid: u32| {
        let line = unit.lines().find_map(|line| line.strip_prefix(key)).unwrap().replace("$MAINPID", &pid.to_string());
        let mut command = Command::new(line.split(' ').next().unwrap());
        command.args(line.split(' ').skip(1)).current_dir("/").env_clear().env("CREDENTIALS_DIRECTORY", &folder);
        command
    };
    let service = Process::start(&mut command("ExecStart=", 0));
    wait_until("both chains", || place.whole_status()["chains"][1].is_object());
    place.wait_for_verdict("well");
    evm.control(serde_json::json!({ "mine": 20 }));
    wait_until("a deposit", || !received.lock().unwrap().is_empty());
    super::output(&mut command("ExecReload=", service.id()));
    service.wait_for_log("reloaded");
}
