//! Tells the jobs of a store apart.

use std::fmt::{self, Display, Formatter};

/// It displays as the store and the status name it. No part of it holds a slash.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobId {
    /// By its chain's name.
    Scan(String),
    /// `folder` is the id in the folder's manifest.
    Export {
        chain: String,
        folder: String,
    },
    Relay(String),
}

impl JobId {
    /// The scan of the chain with this name.
    pub fn scan(chain: &str) -> Self {
        Self::Scan(chain.to_owned())
    }

    /// The relay with this name.
    pub fn relay(name: &str) -> Self {
        Self::Relay(name.to_owned())
    }

    /// Reads what it displays as.
    pub fn parse(text: &str) -> Self {
        let export = text.strip_prefix("export/").and_then(|rest| rest.split_once('/'));
        match (export, text.strip_prefix("relay/")) {
            (Some((chain, folder)), _) => Self::Export { chain: chain.to_owned(), folder: folder.to_owned() },
            (None, Some(name)) => Self::relay(name),
            (None, None) => Self::scan(text),
        }
    }

    /// The name of its chain, or of its relay.
    pub fn name(&self) -> &str {
        let (Self::Scan(name) | Self::Export { chain: name, .. } | Self::Relay(name)) = self;
        name
    }

    /// Only a scan makes events and follows the tip.
    pub fn is_scan(&self) -> bool {
        matches!(self, Self::Scan(_))
    }
}

impl Display for JobId {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scan(chain) => f.write_str(chain),
            Self::Export { chain, folder } => write!(f, "export/{chain}/{folder}"),
            Self::Relay(name) => write!(f, "relay/{name}"),
        }
    }
}
