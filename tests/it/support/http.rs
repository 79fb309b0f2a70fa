//! HTTP on loopback, for tests that do not want to be async.

use std::sync::{Arc, LazyLock};

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::AppendHeaders;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

#[allow(deprecated, reason = "the client wants a TLS provider, even for plain HTTP")]
static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
    // A scan inside a test may have done so already.
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0).build().unwrap()
});

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// The status, and the body up to its end or to the first `until`. `None` if nothing listens.
pub fn try_request(
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: &Value,
    until: Option<&str>,
) -> Option<(u16, String)> {
    let mut request = CLIENT.request(method.parse().unwrap(), url).timeout(super::PATIENCE);
    if !body.is_null() {
        request = request.header("content-type", "application/json").body(body.to_string());
    }
    request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    RUNTIME.block_on(async {
        let (mut response, mut body) = (request.send().await.ok()?, Vec::new());
        while until.is_none_or(|end| !String::from_utf8_lossy(&body).contains(end))
            && let Some(chunk) = response.chunk().await.ok()?
        {
            body.extend(chunk);
        }
        Some((response.status().as_u16(), String::from_utf8_lossy(&body).into_owned()))
    })
}

pub fn header_of(url: &str, name: &str) -> Option<String> {
    let response = RUNTIME.block_on(async { CLIENT.get(url).send().await }).unwrap();
    Some(response.headers().get(name)?.to_str().unwrap().to_owned())
}

/// A body that is no JSON comes back as a string.
pub fn request(method: &str, url: &str, headers: &[(&str, &str)], body: &Value) -> (u16, Value) {
    let (status, body) = try_request(method, url, headers, body, None).unwrap();
    (status, serde_json::from_str(&body).unwrap_or(Value::String(body)))
}

#[track_caller]
pub fn post(url: &str, body: &Value) -> Value {
    let (status, reply) = request(if body.is_null() { "GET" } else { "POST" }, url, &[], body);
    assert_eq!(status, 200, "{reply}");
    reply
}

#[track_caller]
pub fn get(url: &str) -> Value {
    post(url, &Value::Null)
}

/// Answers every request from its path, headers and body, until the tests end. Returns the URL.
///
/// A 503 asks for three seconds of rest.
pub fn serve(answer: impl Fn(&str, &HeaderMap, &[u8]) -> (u16, String) + Send + Sync + 'static) -> String {
    let answer = Arc::new(answer);
    let handler = move |uri: Uri, headers: HeaderMap, body: Bytes| {
        let (status, text) = answer(uri.path(), &headers, &body);
        // Those that a redirect and a bucket need.
        let mut headers = vec![("location", "/elsewhere"), ("etag", "1")];
        headers.extend((status == 503).then_some(("retry-after", "3")));
        std::future::ready((StatusCode::from_u16(status).unwrap(), AppendHeaders(headers), text))
    };
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    RUNTIME.spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
    url
}

/// Stands before a node. `tamper` is given each call with the node's reply, which it may change.
pub fn proxy(node: &str, tamper: impl Fn(&Value, &mut Value) + Send + Sync + 'static) -> String {
    let node = node.to_owned();
    serve(move |_, _, body| {
        let call: Value = serde_json::from_slice(body).unwrap();
        let forwarded = tokio::task::block_in_place(|| try_request("POST", &node, &[], &call, None));
        let Some((status, reply)) = forwarded else { return (502, String::new()) };
        let mut reply = serde_json::from_str(&reply).unwrap();
        tamper(&call, &mut reply);
        (status, reply.to_string())
    })
}

/// As [`proxy`], but `answer` is given each call of a batch, and may answer a single one in the node's place.
pub fn provider(node: &str, answer: impl Fn(&Value) -> Option<(u16, Value)> + Send + Sync + 'static) -> String {
    let node = node.to_owned();
    serve(move |_, _, body| {
        let calls: Value = serde_json::from_slice(body).unwrap();
        calls.as_array().into_iter().flatten().for_each(|call| drop(answer(call)));
        let own =
            calls.is_object().then(|| answer(&calls)).flatten().map(|(status, reply)| (status, reply.to_string()));
        let forward = || tokio::task::block_in_place(|| try_request("POST", &node, &[], &calls, None));
        own.or_else(forward).unwrap_or((502, String::new()))
    })
}

/// Stands before a node of any family. `answer` is given each request's path and body, and may reply in its place.
pub fn front(node: &str, answer: impl Fn(&str, &Value) -> Option<Value> + Send + Sync + 'static) -> String {
    let node = node.to_owned();
    serve(move |path, _, body| {
        let call: Value = serde_json::from_slice(body).unwrap();
        let forward =
            || tokio::task::block_in_place(|| try_request("POST", &format!("{node}{path}"), &[], &call, None));
        answer(path, &call).map(|reply| (200, reply.to_string())).or_else(forward).unwrap_or((502, String::new()))
    })
}

/// `answer` gives a call's result, or an error's code and message.
pub fn serve_json_rpc(
    answer: impl Fn(&str, &Value) -> Result<Value, (i64, &'static str)> + Send + Sync + 'static,
) -> String {
    serve(move |path, _, body| {
        let reply = |call: &Value| match answer(super::text(&call["method"]), &call["params"]) {
            Ok(result) => (200, json!({ "id": call["id"], "result": result })),
            Err((code, message)) => (500, json!({ "id": call["id"], "error": { "code": code, "message": message } })),
        };
        let (status, reply) = match serde_json::from_slice(body).unwrap() {
            _ if path != "/" => return (404, String::new()),
            Value::Array(batch) => (200, batch.iter().map(|call| reply(call).1).collect()),
            call => reply(&call),
        };
        (status, reply.to_string())
    })
}
