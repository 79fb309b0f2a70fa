//! Why a call failed, in the classes that decide what happens next.

use std::time::Duration;

use super::EndpointId;
use super::budget::SMALL_REPLY_BYTES;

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

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
    /// How long the node asked to be left alone.
    pub retry_after: Option<Duration>,
    /// Set once the fault has been counted against an endpoint and its message scrubbed.
    pub endpoint: Option<EndpointId>,
}

impl FaultKind {
    pub fn because(self, message: impl ToString) -> Fault {
        // A parser's message may quote all that it was given.
        let message = message.to_string();
        Fault {
            kind: self,
            message: message[..message.floor_char_boundary(SMALL_REPLY_BYTES)].to_owned(),
            retry_after: None,
            endpoint: None,
        }
    }
}
