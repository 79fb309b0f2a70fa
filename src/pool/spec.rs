//! An endpoint as the user wrote it: a URL with its credentials and caps.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::http::Http;
use super::transport::IDLE_TIMEOUT;
use super::websocket::WebSocket;
use super::{Caps, Node, Transport};
use crate::error::bad_input;
use crate::redact::{Secrets, host_of};

/// Each call in flight needs a socket of its own, and providers allow few.
const MOST_WEBSOCKETS: u32 = 16;

/// What applies to every endpoint. The part of a URL after `#` sets the same for that endpoint alone.
#[derive(Clone, Default)]
pub struct EndpointOptions {
    pub caps: Caps,
    pub headers: Vec<String>,
    pub cookie: Option<PathBuf>,
    pub max_reply_bytes: usize,
}

impl EndpointOptions {
    fn set(&mut self, name: &str, value: &str) -> Result<(), &'static str> {
        match name {
            "header" => self.headers.push(value.to_owned()),
            "cookie" => self.cookie = Some(value.into()),
            "max-rate" => self.caps.rate = Some(value.parse().map_err(|_| "max-rate takes a whole number above 0")?),
            "max-concurrency" => {
                self.caps.concurrency = Some(value.parse().map_err(|_| "max-concurrency takes a whole number above 0")?)
            }
            _ => return Err("after # come header=, cookie=, max-rate= or max-concurrency=; write a # in a key as %23"),
        }
        Ok(())
    }
}

/// Parses the endpoints. A URL that is given twice counts once, so that it cannot vote twice.
pub fn nodes(urls: &[String], options: &EndpointOptions) -> Result<Vec<Node>> {
    let mut seen = Vec::new();
    let mut nodes = Vec::new();
    for (number, text) in (1..).zip(urls) {
        let wrong = |cause: &str| bad_input!("endpoint {number}: {cause}");
        let mut url = Url::parse(text.trim())
            .map_err(|error| wrong(&format!("not a URL ({error}); it should look like https://host/path")))?;
        let mut options = options.clone();
        for option in url.fragment().unwrap_or_default().split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            options.set(name, &percent_decode_str(value).decode_utf8_lossy()).map_err(wrong)?;
        }
        url.set_fragment(None);
        if !seen.contains(&url) {
            seen.push(url.clone());
            nodes.push(node(number, url, options).map_err(|cause| wrong(&cause))?);
        }
    }
    Ok(nodes)
}

/// Takes the user and the password out of a URL, and gives the header that says the same.
fn take_login(url: &mut Url) -> Option<String> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let encoded = BASE64_STANDARD.encode(percent_decode_str(&login).collect::<Vec<_>>());
    let _ = url.set_username("");
    let _ = url.set_password(None);
    Some(format!("{AUTHORIZATION}: Basic {encoded}"))
}

/// Of two with one name the later wins. The last word of each value is added to `secrets`.
fn parse_headers(lines: &[String], secrets: &mut Secrets) -> Result<HeaderMap, &'static str> {
    const SHAPE: &str = "a header should look like 'Name: value'";
    let mut headers = HeaderMap::new();
    for line in lines {
        let (name, text) = line.split_once(':').ok_or(SHAPE)?;
        let mut value = HeaderValue::from_str(text.trim()).map_err(|_| SHAPE)?;
        value.set_sensitive(true);
        headers.insert(HeaderName::try_from(name.trim()).map_err(|_| SHAPE)?, value);
        secrets.add(text.split_whitespace().last().unwrap_or_default());
    }
    Ok(headers)
}

fn node(number: usize, mut url: Url, mut options: EndpointOptions) -> Result<Node, String> {
    let mut secrets = Secrets::of(&url);
    if let Some(login) = take_login(&mut url) {
        options.headers.insert(0, login);
    }
    let headers = parse_headers(&options.headers, &mut secrets)?;
    let label = format!("#{number} {}", host_of(&url));
    let transport: Arc<dyn Transport> = match url.scheme() {
        "http" | "https" => Arc::new(Http::new(url, headers, options.cookie, options.max_reply_bytes, IDLE_TIMEOUT)?),
        "ws" | "wss" => {
            options.caps.concurrency = options.caps.concurrency.or(MOST_WEBSOCKETS.try_into().ok());
            Arc::new(WebSocket::new(url, headers, options.max_reply_bytes))
        }
        _ => return Err("the URL must start with http://, https://, ws:// or wss://".to_owned()),
    };
    Ok(Node { label, secrets, caps: options.caps, transport })
}
