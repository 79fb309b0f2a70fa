//! Runs the binary in a folder of its own, and waits for what it should do.

mod bitcoind;
mod geth;
mod http;
pub mod java_tron;
mod keys;
mod lotus;
mod node;
mod nodeos;
pub mod validator;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

pub use self::bitcoind::{Bitcoind, STRANGER, TAPROOT};
pub use self::geth::{Geth, Tx};
pub use self::http::{
    free_port, front, get, header_of, post, provider, proxy, request, serve, serve_json_rpc, try_request,
};
pub use self::keys::Keys;
pub use self::lotus::Lotus;
pub use self::node::Node;
pub use self::nodeos::{Action, Nodeos};

/// Far above what anything takes, even on a busy machine. No test measures speed.
pub const PATIENCE: Duration = Duration::from_secs(90);

#[track_caller]
pub fn wait_for<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = found() {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "waited in vain for {what}");
        pause(40);
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

pub fn pause(millis: u64) {
    std::thread::sleep(Duration::from_millis(millis));
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The line that scans from block 1 for the addresses of `watch.csv`.
pub fn scan_to(last: u64, url: &str) -> String {
    format!("scan --rpc {url} --from 1 --to {last} --watch watch.csv")
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run these tests with .ci/servers"))
}

/// It is killed when it is dropped, and its log is shown if the test has failed.
pub struct Process {
    child: Child,
    output: tempfile::TempDir,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let output = tempfile::tempdir().unwrap();
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| File::create(output.path().join(name)).unwrap());
        let child = command.stdin(Stdio::null()).stdout(stdout).stderr(stderr).spawn();
        Self {
            child: child.unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program())),
            output,
        }
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(self.output.path().join("stdout")).unwrap()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.output.path().join("stderr")).unwrap()
    }

    #[track_caller]
    pub fn wait_for_log(&self, phrase: &str) {
        wait_until(phrase, || self.log().contains(phrase));
    }

    /// The address at which it serves the API.
    pub fn api(&self) -> String {
        wait_for("the API", || Some(self.log().split_once("API are at ")?.1.split_once("/\n")?.0.to_owned()))
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sends SIGHUP, and returns the line that says what has come of it.
    #[track_caller]
    pub fn reload(&self) -> String {
        let start = self.log().len();
        self.signal(Signal::HUP);
        let is_outcome = |line: &&str| line.contains("reloaded: ") || line.contains("the reload has changed nothing");
        wait_for("the reload", || self.log()[start..].lines().find(is_outcome).map(str::to_owned))
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        wait_for("the process to end", || self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}

/// A folder, and the environment of the commands that run in it.
pub struct Place {
    folder: tempfile::TempDir,
    pub env: BTreeMap<&'static str, String>,
}

impl Place {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), env: BTreeMap::new() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// `line` holds the arguments, with spaces between them.
    pub fn start(&self, line: &str) -> Process {
        let mut command = Command::new(env!("CARGO_BIN_EXE_chaintap"));
        Process::start(command.args(line.split_whitespace()).current_dir(&self.folder).env_clear().envs(&self.env))
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        let mut process = self.start(line);
        assert_eq!(process.exit_code(), Some(0), "{line}");
        process.stdout()
    }

    /// Runs a command that succeeds.
    #[track_caller]
    pub fn log_of(&self, line: &str) -> String {
        self.fails(line, 0, "")
    }

    /// Returns the log, which must name the cause.
    #[track_caller]
    pub fn fails(&self, line: &str, code: i32, cause: &str) -> String {
        let mut process = self.start(line);
        assert_eq!(process.exit_code(), Some(code), "{line}");
        assert!(process.log().contains(cause), "{line} does not say {cause:?}");
        process.log()
    }

    /// Checks on the way that `seq` has no holes.
    pub fn events(&self) -> Vec<Value> {
        let events = json_lines(&self.run("events"));
        assert!(events.iter().zip(1..).all(|(event, seq)| event["seq"] == seq));
        events
    }

    /// The same for notices.
    pub fn notices(&self) -> Vec<Value> {
        let notices = json_lines(&self.run("notices"));
        assert!(notices.iter().zip(1..).all(|(notice, seq)| notice["seq"] == seq));
        notices
    }

    /// Null before there is a store.
    pub fn whole_status(&self) -> Value {
        let mut process = self.start("status --json");
        process.exit_code();
        serde_json::from_str(&process.stdout()).unwrap_or_default()
    }

    /// The first chain's status, or null before the scan has begun.
    pub fn status(&self) -> Value {
        self.whole_status()["chains"][0].clone()
    }

    /// Returns the whole status.
    #[track_caller]
    pub fn wait_for_verdict(&self, verdict: &str) -> Value {
        wait_for(&format!("the verdict {verdict}"), || {
            Some(self.whole_status()).filter(|now| now["verdict"] == verdict)
        })
    }

    /// Returns the error of the first block that fails.
    #[track_caller]
    pub fn wait_for_failure(&self) -> String {
        wait_for("a failed block", || self.status()["failed"][0]["error"].as_str().map(str::to_owned))
    }

    /// Why a scan refuses its block, which must leave no event and hold nothing.
    #[track_caller]
    pub fn refusal(&self, line: &str) -> String {
        let _scan = self.start(line);
        let error = self.wait_for_failure();
        assert!(self.events().is_empty() && self.status()["covered"] == serde_json::json!([]), "{error}");
        error
    }

    #[track_caller]
    pub fn wait_for_checkpoint(&self, height: u64) {
        wait_until(&format!("the checkpoint {height}"), || self.status()["checkpoint"].as_u64() >= Some(height));
    }

    /// The rows of a dataset that was exported to `out` as JSON Lines.
    pub fn rows(&self, dataset: &str) -> Vec<Value> {
        let read =
            |name: &String| json_lines(&fs::read_to_string(self.path(&format!("out/{dataset}/{name}"))).unwrap());
        self.files(&format!("out/{dataset}")).iter().flat_map(read).collect()
    }

    pub fn files(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

/// Each event or row as these of its fields, with spaces between them, and with `names` in place of the addresses that
/// have one. The field `place` is the end of `transfer_id`.
pub fn lines(events: &[Value], fields: &str, names: &[(String, &str)]) -> Vec<String> {
    let spelt = |event: &Value, field: &str| match &event[field] {
        _ if field == "place" => text(&event["transfer_id"]).splitn(3, ':').last().unwrap().to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let line = |event| fields.split(' ').map(|field| spelt(event, field)).collect::<Vec<_>>().join(" ");
    events
        .iter()
        .map(|event| names.iter().fold(line(event), |line, (address, name)| line.replace(address, name)))
        .collect()
}

/// The stages that each deposit and withdrawal has gone through.
pub fn stories(events: &[Value]) -> BTreeMap<String, Vec<&str>> {
    let mut stories: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for event in events {
        let (direction, stage) = text(&event["type"]).split_once('.').unwrap();
        stories.entry(format!("{direction} {}", text(&event["transfer_id"]))).or_default().push(stage);
    }
    stories
}
