//! Who may ask: the holder of the token, or without one, only programs and pages of this machine.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use anyhow::Result;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use super::page;
use super::reply::Problem;
use crate::error::bad_input;

const TOKEN_VARIABLE: &str = "CHAINTAP_API_TOKEN";
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    frame-ancestors 'none'; base-uri 'none'; form-action 'none'";

/// Decides who is answered. The health check and the page's shell need no token.
#[derive(Clone)]
pub struct Guard {
    token: Option<Arc<str>>,
}

impl Guard {
    /// Reads the token from the environment. Without one, it refuses any address but loopback.
    pub fn new(address: SocketAddr) -> Result<Self> {
        let variable = std::env::var(TOKEN_VARIABLE).unwrap_or_default();
        let token = Some(variable.trim()).filter(|token| !token.is_empty()).map(Arc::from);
        if token.is_none() && !address.ip().is_loopback() {
            return Err(bad_input!(
                "to listen on {address}, set {TOKEN_VARIABLE}; without a token only loopback may be bound"
            ));
        }
        Ok(Self { token })
    }

    fn check(&self, path: &str, headers: &HeaderMap) -> Result<(), Problem> {
        let is_open = path == "/healthz" || page::is_shell(path);
        match &self.token {
            Some(token) if is_open || bears_token(headers, token) => Ok(()),
            Some(_) => Err(Problem::new(StatusCode::UNAUTHORIZED, "send the token as Authorization: Bearer TOKEN")),
            None => check_local(headers, is_open),
        }
    }
}

/// A value that is not text is still there, and matches no host or origin.
fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("?"))
}

fn bears_token(headers: &HeaderMap, token: &str) -> bool {
    let Some((scheme, given)) = header_text(headers, "authorization").and_then(|value| value.split_once(' ')) else {
        return false;
    };
    scheme.eq_ignore_ascii_case("bearer") && given.trim().as_bytes().ct_eq(token.as_bytes()).into()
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
    let mut response = match guard.check(request.uri().path(), request.headers()) {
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
