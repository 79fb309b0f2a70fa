//! Calls and subscriptions over WebSocket.
//!
//! A socket carries one call at a time, as in HTTP/1.1. So a reply needs no routing, even an error without an id, and
//! closing the socket cancels the call.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use futures::{SinkExt, StreamExt};
use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::error::CapacityError;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, connect_async_with_config};
use url::Url;

use super::budget::{Budget, Share};
use super::http::{install_tls, retry_after, too_large};
use super::transport::{CONNECT_TIMEOUT, IDLE_TIMEOUT};
use super::{Fault, FaultKind, Reply, Request, Transport};

/// A subscription this quiet may be dead. Making a new one is cheap, and polling covers the gap.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
const RESUBSCRIBE_AFTER: Duration = Duration::from_secs(2);
/// A message is read whole or not at all, and its socket keeps the memory. So the sockets that are kept take none
/// above this size, and a larger reply gets a share of the budget and a socket of its own.
const ORDINARY_BYTES: usize = 3 << 20;

/// Encrypted or not, as the URL's scheme says.
type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

/// A socket between two calls. It takes no message above [`ORDINARY_BYTES`].
struct IdleSocket {
    socket: Socket,
    since: Instant,
}

/// The transport for `ws://` and `wss://`. It takes only calls without a path.
pub struct WebSocket {
    url: Url,
    headers: HeaderMap,
    max_reply_bytes: usize,
    idle: Mutex<Vec<IdleSocket>>,
    budget: Budget,
    /// The size of each method's latest reply, which saves most calls for large ones from being made twice.
    sizes: Mutex<BTreeMap<&'static str, usize>>,
}

impl WebSocket {
    /// Connects only when the first call is made.
    pub fn new(url: Url, headers: HeaderMap, max_reply_bytes: usize) -> Self {
        install_tls();
        Self {
            url,
            headers,
            max_reply_bytes,
            idle: Mutex::default(),
            budget: Budget::default(),
            sizes: Mutex::default(),
        }
    }

    async fn connect(&self, limit: usize) -> Result<Socket, Error> {
        let mut request = self.url.as_str().into_client_request()?;
        request.headers_mut().extend(self.headers.clone());
        let cap = Some(limit.min(self.max_reply_bytes));
        let config = WebSocketConfig::default().max_message_size(cap).max_frame_size(cap);
        let connected = timeout(CONNECT_TIMEOUT, connect_async_with_config(request, Some(config), true)).await;
        let (socket, _handshake) = connected.map_err(std::io::Error::from)??;
        Ok(socket)
    }

    fn reuse(&self) -> Option<Socket> {
        let mut idle = self.idle.lock();
        idle.retain(|idle| idle.since.elapsed() < IDLE_TIMEOUT);
        idle.pop().map(|idle| idle.socket)
    }

    async fn exchange(&self, message: &str, limit: usize) -> Result<(Socket, Vec<u8>), Error> {
        let idle = if limit == ORDINARY_BYTES { self.reuse() } else { None };
        let mut socket = match idle {
            Some(socket) => socket,
            None => self.connect(limit).await?,
        };
        socket.send(Message::text(message)).await?;
        let body = receive(&mut socket).await?;
        Ok((socket, body))
    }

    async fn call(&self, request: &Request) -> Result<Reply, Error> {
        let mut expected = self.sizes.lock().get(request.method).copied().unwrap_or(0);
        loop {
            let mut limit = ORDINARY_BYTES;
            let mut share = Share::default();
            if expected > ORDINARY_BYTES {
                limit = expected + expected / 2;
                self.budget.grow(&mut share, limit).await;
            }
            match self.exchange(&String::from_utf8_lossy(&request.body), limit).await {
                Ok((socket, body)) => {
                    self.sizes.lock().insert(request.method, body.len());
                    if limit == ORDINARY_BYTES {
                        self.idle.lock().push(IdleSocket { socket, since: Instant::now() });
                    }
                    return Ok(Reply { _share: share, ..Reply::new(200, body) });
                }
                Err(Error::Capacity(CapacityError::MessageTooLong { size, .. })) if size <= self.max_reply_bytes => {
                    expected = size.max(limit + limit / 2);
                }
                Err(error) => return Err(error),
            }
        }
    }
}

async fn receive(socket: &mut Socket) -> Result<Vec<u8>, Error> {
    loop {
        let message = socket.next().await.ok_or(Error::ConnectionClosed)??;
        if message.is_text() || message.is_binary() {
            return Ok(message.into_data().into());
        }
    }
}

#[async_trait]
impl Transport for WebSocket {
    async fn send(&self, request: &Request) -> Result<Reply, Fault> {
        if !request.path.is_empty() {
            return Err(FaultKind::Unsupported.because("this call needs an HTTP endpoint"));
        }
        match self.call(request).await {
            Ok(reply) => Ok(reply),
            Err(Error::Http(refusal)) => Ok(Reply {
                retry_after: retry_after(refusal.headers()),
                ..Reply::new(refusal.status().as_u16(), refusal.into_body().unwrap_or_default())
            }),
            Err(Error::Capacity(_)) => Err(too_large(self.max_reply_bytes)),
            Err(error) => {
                // What closed one socket has most likely closed them all.
                self.idle.lock().clear();
                Err(FaultKind::Unreachable.because(error))
            }
        }
    }

    async fn subscribe(&self, subscription: &str, notice: &(dyn Fn(Vec<u8>) + Send + Sync)) {
        loop {
            if let Ok(Ok((mut socket, _))) = timeout(LONGEST_SILENCE, self.exchange(subscription, ORDINARY_BYTES)).await
            {
                while let Ok(Ok(message)) = timeout(LONGEST_SILENCE, receive(&mut socket)).await {
                    notice(message);
                }
            }
            tokio::time::sleep(RESUBSCRIBE_AFTER).await;
        }
    }
}
