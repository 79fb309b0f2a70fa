//! The seam between the pool and the network.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use url::Url;

use super::Fault;
use super::budget::Share;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Below the 30 s after which Bitcoin Core, the quickest of the nodes, closes an idle connection.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(25);

/// One call or one batch, already encoded. A clone shares the body.
#[derive(Clone)]
pub struct Request {
    /// The call's name as the provider bills it.
    pub name: &'static str,
    /// What latency and support are tracked by: its name, or one for a form of it that a node may lack.
    pub method: &'static str,
    /// Added to the endpoint's URL, where `/..` takes a step back; empty for JSON-RPC.
    pub path: &'static str,
    pub body: Bytes,
    /// The number of calls in a batch, since providers count those.
    pub calls: u32,
    /// How many request timeouts this call may take.
    pub timeout_factor: u32,
    /// Tells an error from the start of a reply that has status 200, so that the rest need not be read.
    pub opens_as_error: fn(&[u8]) -> bool,
}

impl Request {
    /// One call of an API that names each by its path.
    pub fn at_path(path: &'static str, body: impl Into<Bytes>, opens_as_error: fn(&[u8]) -> bool) -> Self {
        Self { name: path, method: path, path, body: body.into(), calls: 1, timeout_factor: 1, opens_as_error }
    }
}

/// What came back, unchecked and with any status. It holds a share of the memory budget until it is dropped.
pub struct Reply {
    pub status: u16,
    pub retry_after: Option<Duration>,
    /// Of a long error, only the start.
    pub body: Vec<u8>,
    pub(super) _share: Share,
}

impl Reply {
    /// A reply that counts against no memory budget.
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, retry_after: None, body: body.into(), _share: Share::default() }
    }

    /// A reply with status 200.
    #[cfg(any(test, fuzzing))]
    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self::new(200, body)
    }
}

/// Carries requests to one endpoint. Retries and the timeout of a request are the pool's.
#[async_trait]
pub trait Transport: Send + Sync {
    /// Dropping the future cancels the request.
    async fn send(&self, request: &Request) -> Result<Reply, Fault>;

    /// What a request's path is added to, if it takes one. It may hold secrets.
    fn url(&self) -> Option<&Url> {
        None
    }

    /// Sends `subscription` and calls `notice` with each message, for ever. It returns if the transport has no push.
    async fn subscribe(&self, _subscription: &str, _notice: &(dyn Fn(Vec<u8>) + Send + Sync)) {}
}
