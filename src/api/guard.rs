//! Who may ask: the holder of a token, or without one, only programs and pages of this machine.

use std::net::{IpAddr, SocketAddr};

use anyhow::Result;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tokio::sync::watch;

use super::page;
use super::reply::Problem;
use super::tokens::{Right, TOKEN_VARIABLE, Tokens};
use crate::error::bad_input;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    frame-ancestors 'none'; base-uri 'none'; form-action 'none'";

/// Decides who is answered. The health check and the page's shell need no token. Clones share their tokens.
#[derive(Clone)]
pub struct Guard {
    address: SocketAddr,
    tokens: watch::Sender<Tokens>,
}

/// Without a token, it refuses any address but loopback.
fn tokens_for(address: SocketAddr) -> Result<Tokens> {
    match Tokens::read()? {
        tokens if tokens.is_empty() && !address.ip().is_loopback() => {
            Err(bad_input!("to listen on {address}, set {TOKEN_VARIABLE}; without a token only loopback may be bound"))
        }
        tokens => Ok(tokens),
    }
}

impl Guard {
    /// It reads the tokens.
    pub fn new(address: SocketAddr) -> Result<Self> {
        Ok(Self { address, tokens: watch::Sender::new(tokens_for(address)?) })
    }

    /// The tokens as their files have them now, which do not count yet.
    pub fn read_again(&self) -> Result<Tokens> {
        tokens_for(self.address)
    }

    /// From now on, only these count.
    pub fn replace(&self, tokens: Tokens) {
        self.tokens.send_replace(tokens);
    }

    /// Returns once the request with these headers would no longer be admitted, for a reply that goes on for long.
    pub async fn until_withdrawn(self, headers: HeaderMap) {
        let is_withdrawn = |tokens: &Tokens| !tokens.is_empty() && right_of(&headers, tokens).is_none();
        drop(self.tokens.subscribe().wait_for(is_withdrawn).await);
    }

    fn check(&self, request: &Request) -> Result<(), Problem> {
        let (path, headers, tokens) = (request.uri().path(), request.headers(), self.tokens.borrow());
        let is_open = path == "/healthz" || page::is_shell(path);
        match right_of(headers, &tokens) {
            _ if tokens.is_empty() => check_local(headers, is_open),
            _ if is_open => Ok(()),
            None => Err(Problem::new(StatusCode::UNAUTHORIZED, "send the token as Authorization: Bearer TOKEN")),
            Some(Right::Read) if !request.method().is_safe() => {
                Err(Problem::new(StatusCode::FORBIDDEN, "this token may only read"))
            }
            Some(_) => Ok(()),
        }
    }
}

/// A value that is not text is still there, and matches no host or origin.
fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("?"))
}

/// The bearer's token is taken as bytes, since it need not be ASCII.
fn right_of(headers: &HeaderMap, tokens: &Tokens) -> Option<Right> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.as_bytes().split_at_checked("bearer ".len())?;
    tokens.right_of(token.trim_ascii()).filter(|_| scheme.eq_ignore_ascii_case(b"bearer "))
}

/// A page from elsewhere can point its own host's name at loopback, or just send a request there.
fn check_local(headers: &HeaderMap, is_open: bool) -> Result<(), Problem> {
    let host = header_text(headers, "host").unwrap_or_default();
    if !is_loopback(host) {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            "without a token, Host must be localhost or a loopback address",
        ));
    }
    let has_other_origin =
        header_text(headers, "origin").is_some_and(|origin| origin.strip_prefix("http://") != Some(host));
    let is_from_other_site = matches!(header_text(headers, "sec-fetch-site"), Some("cross-site" | "same-site"));
    if has_other_origin || (is_from_other_site && !is_open) {
        return Err(Problem::new(StatusCode::FORBIDDEN, "without a token, pages of another origin are refused"));
    }
    Ok(())
}

fn is_loopback(host: &str) -> bool {
    let Ok(authority) = host.parse::<axum::http::uri::Authority>() else { return false };
    let address = authority.host().trim_matches(['[', ']']).parse::<IpAddr>();
    authority.host().eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

/// Middleware that runs a request only if the guard allows it. Refusals get the security headers too.
pub async fn admit(State(guard): State<Guard>, request: Request, next: Next) -> Response {
    let mut response = match guard.check(&request) {
        Ok(()) => next.run(request).await,
        Err(problem) => problem.into_response(),
    };
    let challenge = (response.status() == StatusCode::UNAUTHORIZED).then_some((header::WWW_AUTHENTICATE, "Bearer"));
    let fixed = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in fixed.into_iter().chain(challenge) {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
