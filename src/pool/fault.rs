//! Why a call failed, in the classes that decide what happens next.

use std::fmt::Display;
use std::io::{Cursor, Write};
use std::time::Duration;

use super::budget::SMALL_REPLY_BYTES;
use super::{EndpointId, Suspension};

/// Decides whether a call is retried, and what is held against its endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// No connection, or one that broke.
    Unreachable,
    TimedOut,
    /// Slow down.
    Throttled,
    /// A refused key or a spent quota, which quick retries cannot mend.
    Refused,
    /// The node is starting.
    WarmingUp,
    /// Ask for less.
    TooLarge,
    /// The node does not offer this call.
    Unsupported,
    /// The node does not have the data, yet or any more.
    Absent,
    /// The reply contradicts the block's own hashes.
    False,
    /// The reply may be true, but a check cannot be made on it.
    Unprovable,
    Unknown,
}

/// Why a call failed. Its message may hold secrets until `endpoint` is set.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
    /// How long the node asked to be left alone.
    pub retry_after: Option<Duration>,
    /// Set if that wait is a penalty, which the same rate of calls would earn again.
    pub suspension: Option<Suspension>,
    /// Set once the fault has been counted against an endpoint and its message scrubbed.
    pub endpoint: Option<EndpointId>,
}

impl FaultKind {
    /// Whether the same call may well be answered a moment later.
    pub fn may_pass(self) -> bool {
        matches!(self, Self::Unreachable | Self::TimedOut | Self::Throttled | Self::WarmingUp | Self::Unknown)
    }

    /// A fault that counts against no endpoint yet. A long message is cut.
    pub fn because(self, message: impl Display) -> Fault {
        Fault { kind: self, message: start_of(message), retry_after: None, suspension: None, endpoint: None }
    }
}

/// A parser's message may quote all that it was given, so it is cut while it is written.
fn start_of(message: impl Display) -> String {
    let mut room = Cursor::new(vec![0; SMALL_REPLY_BYTES].into_boxed_slice());
    // It fails when the room is full.
    let _ = write!(room, "{message}");
    String::from_utf8_lossy(&room.get_ref()[..room.position() as usize]).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_message_is_cut_even_within_a_letter() {
        assert_eq!(FaultKind::Unknown.because("no such block").message, "no such block");
        let cut = FaultKind::Unknown.because("€".repeat(SMALL_REPLY_BYTES)).message;
        assert_eq!(cut, "€".repeat(SMALL_REPLY_BYTES / 3) + "\u{fffd}");
    }
}
