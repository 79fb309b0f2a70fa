//! Where events and notices can be sent. Each kind of destination is one file.

#[cfg(feature = "kafka")]
mod kafka;
mod webhook;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

#[cfg(feature = "kafka")]
pub use self::kafka::Kafka;
pub use self::webhook::Webhook;
use crate::error::BadInput;
use crate::model::{Fingerprint, Message, MessageType};

/// Why an event was not delivered.
pub struct Refusal {
    pub cause: String,
    pub retry: Retry,
}

/// When the refused event may be sent again.
#[derive(Clone, Copy)]
pub enum Retry {
    /// No sooner than this, and later if it keeps failing.
    After(Duration),
    /// The receiver wants no more events, so the relay waits for an operator.
    Never,
}

/// Where a send has stopped.
pub struct Undelivered {
    /// So many of its events were acknowledged.
    pub sent: usize,
    /// Why the next was not.
    pub refusal: Refusal,
}

impl From<String> for Refusal {
    fn from(cause: String) -> Self {
        Self { cause, retry: Retry::After(Duration::ZERO) }
    }
}

/// Takes events at least once: one that was not acknowledged may have arrived, and is sent again.
#[async_trait]
pub trait Destination: Send + Sync {
    /// The most events that one [`Self::send`] should be given.
    fn batch_size(&self) -> usize;

    /// Sends events in order. None is acknowledged after one that is not.
    async fn send(&self, events: &[&Message]) -> Result<(), Undelivered>;

    /// Tries the destination without sending an event, and says what it found.
    async fn probe(&self) -> Result<String, String>;
}

/// A destination, and which events of the log it gets.
#[derive(Clone)]
pub struct Relay {
    /// Its cursor is kept under this name, so a new address goes on where the old one stopped.
    pub name: String,
    pub filter: EventFilter,
    pub destination: Arc<dyn Destination>,
    /// Of its settings. A reload leaves it running if they are the same.
    pub fingerprint: Fingerprint,
}

impl Relay {
    /// A misspelt chain would let the cursor pass every event, and mending the name would not bring them back.
    pub fn check_chains(&self, known: &[String]) -> Result<()> {
        match self.filter.chains.iter().find(|chain| !known.contains(chain)) {
            Some(unknown) => Err(BadInput::RelayOfUnknownChain {
                relay: self.name.clone(),
                chain: unknown.clone(),
                known: known.to_vec(),
            }
            .into()),
            None => Ok(()),
        }
    }
}

/// An empty list admits everything.
#[derive(Clone, Default)]
pub struct EventFilter {
    pub types: Vec<MessageType>,
    pub chains: Vec<String>,
}

impl EventFilter {
    /// An event must pass both lists.
    pub fn admits(&self, event: &Message) -> bool {
        (self.types.is_empty() || self.types.contains(&event.r#type))
            && (self.chains.is_empty() || self.chains.contains(&event.chain))
    }
}

impl std::fmt::Display for EventFilter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut names: Vec<_> = self.types.iter().map(ToString::to_string).chain(self.chains.clone()).collect();
        names.sort();
        f.write_str(&if names.is_empty() { "none".to_owned() } else { names.join(",") })
    }
}
