//! The demo node over HTTP on loopback. A URL's path sets its mishaps, so one server plays many providers.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use fastrand::Rng;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::Node;
use super::mishaps::{Mishaps, refused};
use crate::pool::{Fault, Reply};

/// Serves on loopback until it is dropped.
pub struct Server<S> {
    pub url: String,
    state: Arc<S>,
    _task: AbortOnDropHandle<std::io::Result<()>>,
}

impl<S: Send + Sync + 'static> Server<S> {
    /// Port 0 picks a free one.
    pub(super) async fn start(routes: Router<Arc<S>>, state: S, port: u16) -> std::io::Result<Self> {
        let (listener, state) = (TcpListener::bind(("127.0.0.1", port)).await?, Arc::new(state));
        let url = format!("http://{}", listener.local_addr()?);
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        let task = tokio::spawn(axum::serve(listener, routes.with_state(state.clone())).into_future());
        Ok(Self { url, state, _task: AbortOnDropHandle::new(task) })
    }
}

/// A fault becomes a connection that breaks.
pub fn response(outcome: Result<Reply, Fault>) -> Response {
    match outcome {
        Ok(reply) => {
            let status = StatusCode::from_u16(reply.status).unwrap_or_default();
            (status, [(header::CONTENT_TYPE, "application/json")], reply.body).into_response()
        }
        Err(fault) => Body::from_stream(futures::stream::iter([Err::<Bytes, _>(fault)])).into_response(),
    }
}

/// One endpoint of the node at every path.
pub struct Endpoints {
    node: Arc<Node>,
    is_down: Mutex<BTreeMap<String, bool>>,
}

impl Server<Endpoints> {
    /// While the endpoint at a path is down, each of its connections breaks.
    pub fn set_down(&self, path: &str, is_down: bool) {
        self.state.is_down.lock().insert(path.to_owned(), is_down);
    }
}

/// Serves the node's JSON-RPC at every path, with the [`Mishaps`] that the path names.
pub async fn serve(node: Arc<Node>, port: u16) -> std::io::Result<Server<Endpoints>> {
    Server::start(Router::new().fallback(call), Endpoints { node, is_down: Mutex::default() }, port).await
}

async fn call(State(endpoints): State<Arc<Endpoints>>, uri: Uri, body: Bytes) -> Response {
    if endpoints.is_down.lock().get(uri.path()) == Some(&true) {
        return response(Err(refused()));
    }
    let (mishaps, mut rng) = (Mishaps::parse(uri.path()), Rng::new());
    sleep(mishaps.delay(&mut rng)).await;
    let request = serde_json::from_slice(&body).unwrap_or_default();
    response(mishaps.reply(&mut rng, &request, |query, tamper| endpoints.node.answer(query, tamper)))
}
