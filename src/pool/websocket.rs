//! Calls and subscriptions over WebSocket.
//!
//! A socket carries one call at a time, as in HTTP/1.1. So a reply needs no routing, even an error without an id, and
//! closing the socket cancels the call.

use std::time::Duration;

use async_trait::async_trait;
use futures::{SinkExt, StreamExt};
use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, connect_async_with_config};
use url::Url;

use super::http::{install_tls, retry_after, too_large};
use super::transport::{CONNECT_TIMEOUT, IDLE_TIMEOUT};
use super::{Fault, FaultKind, Reply, Request, Transport};

/// A subscription this quiet may be dead. Making a new one is cheap, and polling covers the gap.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
const RESUBSCRIBE_AFTER: Duration = Duration::from_secs(2);

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

pub struct WebSocket {
    url: Url,
    headers: HeaderMap,
    max_reply_bytes: usize,
    idle: Mutex<Vec<(Socket, Instant)>>,
}

impl WebSocket {
    pub fn new(url: Url, headers: HeaderMap, max_reply_bytes: usize) -> Self {
        install_tls();
        Self { url, headers, max_reply_bytes, idle: Mutex::default() }
    }

    async fn connect(&self) -> Result<Socket, Error> {
        let mut request = self.url.as_str().into_client_request()?;
        request.headers_mut().extend(self.headers.clone());
        let cap = Some(self.max_reply_bytes);
        let config = WebSocketConfig::default().max_message_size(cap).max_frame_size(cap);
        let connected = timeout(CONNECT_TIMEOUT, connect_async_with_config(request, Some(config), true)).await;
        Ok(connected.map_err(std::io::Error::from)??.0)
    }

    fn reuse(&self) -> Option<Socket> {
        let mut idle = self.idle.lock();
        idle.retain(|(_, since)| since.elapsed() < IDLE_TIMEOUT);
        idle.pop().map(|(socket, _)| socket)
    }

    async fn exchange(&self, message: &str) -> Result<(Socket, Vec<u8>), Error> {
        let mut socket = match self.reuse() {
            Some(socket) => socket,
            None => self.connect().await?,
        };
        socket.send(Message::text(message)).await?;
        let body = receive(&mut socket).await?;
        Ok((socket, body))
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
        match self.exchange(&String::from_utf8_lossy(&request.body)).await {
            Ok((socket, body)) => {
                self.idle.lock().push((socket, Instant::now()));
                Ok(Reply { status: 200, retry_after: None, body })
            }
            Err(Error::Http(refusal)) => Ok(Reply {
                status: refusal.status().as_u16(),
                retry_after: retry_after(refusal.headers()),
                body: refusal.into_body().unwrap_or_default(),
            }),
            Err(Error::Capacity(_)) => Err(too_large(self.max_reply_bytes)),
            Err(error) => {
                // What closed one socket has most likely closed them all.
                self.idle.lock().clear();
                Err(FaultKind::Unreachable.because(error))
            }
        }
    }

    async fn subscribe(&self, subscription: &str, notice: &(dyn Fn() + Send + Sync)) {
        loop {
            if let Ok(Ok((mut socket, _))) = timeout(LONGEST_SILENCE, self.exchange(subscription)).await {
                while let Ok(Ok(_)) = timeout(LONGEST_SILENCE, receive(&mut socket)).await {
                    notice();
                }
            }
            tokio::time::sleep(RESUBSCRIBE_AFTER).await;
        }
    }
}
