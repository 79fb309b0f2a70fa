//! Calls over HTTP, on the client library's keep-alive connections.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use reqwest::header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use url::Url;

use super::budget::{Budget, SMALL_REPLY_BYTES, Share};
use super::transport::CONNECT_TIMEOUT;
use super::{Fault, FaultKind, Reply, Request, Transport};
use crate::mention::Setting;
use crate::redact::with_causes;

/// A reply that waits for memory leaves its window full. The connection's must be too wide for such replies to fill.
const STREAM_WINDOW_BYTES: u32 = 2 << 20;
const CONNECTION_WINDOW_BYTES: u32 = i32::MAX as u32;
/// The first chunk may be this long, and would be copied again if the buffer grew after it.
const RESERVED_AT_ONCE: usize = 1 << 20;

/// The transport for `http://` and `https://`. Its faults never quote the URL.
pub struct Http {
    client: reqwest::Client,
    url: Url,
    cookie: Option<PathBuf>,
    max_reply_bytes: usize,
    budget: Budget,
}

/// A client that follows no redirect, since one would carry keys or signed events to another host.
pub fn http_client() -> reqwest::ClientBuilder {
    install_tls();
    reqwest::Client::builder()
        .user_agent(concat!("chaintap/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
}

/// The one set of ciphers for every TLS connection that rustls makes here.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds quickly with a C compiler alone")]
pub fn tls_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Must come before a library builds a TLS client. It may be called any number of times.
pub fn install_tls() {
    // It fails only if it has been done before.
    let _ = tls_provider().install_default();
}

/// The wait that a `Retry-After` header asks for, in seconds or as a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok(),
    }
}

impl Http {
    /// Connects only when the first call is made. It fails if no client can be built, as without certificates.
    pub fn new(
        url: Url,
        headers: HeaderMap,
        cookie: Option<PathBuf>,
        max_reply_bytes: usize,
        idle_timeout: Duration,
    ) -> Result<Self, String> {
        let builder = http_client()
            .default_headers(headers)
            .pool_idle_timeout(idle_timeout)
            .http2_initial_stream_window_size(STREAM_WINDOW_BYTES)
            .http2_initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .http2_keep_alive_interval(Duration::from_secs(10))
            .http2_keep_alive_timeout(Duration::from_secs(10));
        // Loading the system's certificates is slow and can fail, and plain HTTP needs none.
        let builder = if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder };
        let client = builder.build().map_err(|error| with_causes(&error))?;
        Ok(Self { client, url, cookie, max_reply_bytes, budget: Budget::default() })
    }

    async fn read(&self, mut response: reqwest::Response, request: &Request) -> Result<Reply, Fault> {
        let announced = response.content_length().map_or(0, |length| usize::try_from(length).unwrap_or(usize::MAX));
        let status = response.status().as_u16();
        let retry_after = retry_after(response.headers());
        let mut body = Vec::with_capacity(announced.min(RESERVED_AT_ONCE));
        let mut share = Share::default();
        while body.len() <= SMALL_REPLY_BYTES
            && let Some(chunk) = response.chunk().await.map_err(broken)?
        {
            body.extend_from_slice(&chunk);
        }
        if body.len() > SMALL_REPLY_BYTES && (status != 200 || (request.opens_as_error)(&body)) {
            return Ok(Reply { retry_after, ..Reply::new(status, &body[..SMALL_REPLY_BYTES]) });
        }
        loop {
            let size = announced.max(body.len());
            if size > self.max_reply_bytes {
                return Err(too_large(self.max_reply_bytes));
            }
            self.budget.grow(&mut share, size).await;
            body.reserve_exact(size - body.len());
            match response.chunk().await.map_err(broken)? {
                Some(chunk) => body.extend_from_slice(&chunk),
                None => return Ok(Reply { status, retry_after, body, _share: share }),
            }
        }
    }
}

/// The credentials for HTTP's basic authentication.
struct Login {
    user: String,
    password: String,
}

/// A node draws a new cookie at every start, so the file is read for every call.
async fn read_cookie(path: &Path) -> Result<Login, Fault> {
    let unusable = |cause: String| FaultKind::Unreachable.because(format!("cookie file {}: {cause}", path.display()));
    let text = tokio::fs::read_to_string(path).await.map_err(|error| unusable(error.to_string()))?;
    let (user, password) = text.trim().split_once(':').ok_or_else(|| unusable("not user:password".to_owned()))?;
    Ok(Login { user: user.to_owned(), password: password.to_owned() })
}

#[async_trait]
impl Transport for Http {
    async fn send(&self, request: &Request) -> Result<Reply, Fault> {
        let mut url = self.url.clone();
        if !request.path.is_empty() {
            url.set_path(&format!("{}{}", self.url.path().trim_end_matches('/'), request.path));
        }
        let mut post = self.client.post(url).header(CONTENT_TYPE, "application/json").body(request.body.clone());
        if let Some(path) = &self.cookie {
            let Login { user, password } = read_cookie(path).await?;
            post = post.basic_auth(user, Some(password));
        }
        self.read(post.send().await.map_err(broken)?, request).await
    }

    fn url(&self) -> Option<&Url> {
        Some(&self.url)
    }
}

fn broken(error: reqwest::Error) -> Fault {
    FaultKind::Unreachable.because(with_causes(&error.without_url()))
}

/// The fault for a reply above `limit` bytes, which names the setting that raises it.
pub(super) fn too_large(limit: usize) -> Fault {
    FaultKind::TooLarge.because(format!("the reply is larger than {} MB; see {}", limit >> 20, Setting::MaxReplyMb))
}
