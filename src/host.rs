//! The machine that this process runs on, and the other processes there.

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

/// A process, as a worker's row names it.
pub struct ProcessId {
    /// Where its id means something. Containers can share a host's name but not its process ids.
    pub space: String,
    pub pid: i64,
}

/// What can be seen of a process from here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    ThisProcess,
    Running,
    Gone,
    /// It runs where this process cannot look.
    Unknown,
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The host's name and the process's id.
pub fn default_worker_name() -> String {
    format!("{}-{}", host_name(), std::process::id())
}

impl ProcessId {
    /// That of this process.
    pub fn own() -> Self {
        let namespace = std::fs::read_link("/proc/self/ns/pid").unwrap_or_default();
        Self { space: format!("{} {}", host_name(), namespace.display()), pid: std::process::id().into() }
    }

    /// Asks the operating system, and sends the process no signal.
    pub fn liveness(&self) -> Liveness {
        let own = Self::own();
        let pid = self.pid.try_into().ok().and_then(Pid::from_raw);
        let Some(pid) = pid.filter(|_| self.space == own.space) else { return Liveness::Unknown };
        // A process that was killed answers to its id until its parent has waited for it.
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid)).unwrap_or_default();
        if self.pid == own.pid {
            Liveness::ThisProcess
        } else if test_kill_process(pid) == Err(Errno::SRCH) || status.contains("State:\tZ") {
            Liveness::Gone
        } else {
            Liveness::Running
        }
    }
}
