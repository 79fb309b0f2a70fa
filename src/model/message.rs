//! What a relay delivers: an event or a notice.

use std::fmt::{self, Display, Formatter};
use std::str::FromStr;

use serde::Deserialize;

use super::{Event, EventType, NoticeType};

/// Ends the name of the part of a relay that delivers notices. No name that a user gives has a colon.
const NOTICES_SUFFIX: &str = ":notices";

/// Each has a `seq` of its own, and each relay's cursor is in one of them. It displays as what it holds one of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Log {
    #[strum(serialize = "event")]
    Events,
    #[strum(serialize = "notice")]
    Notices,
}

impl Log {
    /// The one that the relay with this name delivers.
    pub fn of_relay(name: &str) -> Self {
        if name.ends_with(NOTICES_SUFFIX) { Self::Notices } else { Self::Events }
    }

    /// The name under which a user's relay delivers it.
    pub fn relay_name(self, given: &str) -> String {
        format!("{given}{}", if self == Self::Notices { NOTICES_SUFFIX } else { "" })
    }
}

/// The type of an event or of a notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub enum MessageType {
    Event(EventType),
    Notice(NoticeType),
}

impl MessageType {
    /// Where messages of this type are written.
    pub fn log(self) -> Log {
        match self {
            Self::Event(_) => Log::Events,
            Self::Notice(_) => Log::Notices,
        }
    }
}

impl Display for MessageType {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Event(kind) => String::from(*kind).fmt(f),
            Self::Notice(kind) => kind.fmt(f),
        }
    }
}

impl FromStr for MessageType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(Self::Notice).or_else(|_| text.parse().map(Self::Event))
    }
}

impl TryFrom<String> for MessageType {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// One entry of a log, with what a relay filters and keys it by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub seq: u64,
    pub id: String,
    pub r#type: MessageType,
    pub chain: String,
    pub address: String,
    pub json: String,
}

impl From<Event> for Message {
    fn from(event: Event) -> Self {
        let (json, Event { seq, id, r#type, chain, address, .. }) = (event.to_json(), event);
        Self { seq, id, r#type: MessageType::Event(r#type), chain, address, json }
    }
}
