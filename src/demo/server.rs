//! The demo node over HTTP on loopback. A URL's path sets its faults, so one server plays many providers.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::{Query, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::faults::{Faults, Provider};
use super::{Node, watched};

pub struct Server {
    pub url: String,
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<std::io::Result<()>>,
}

struct Shared {
    node: Arc<Node>,
    providers: Mutex<BTreeMap<String, Arc<Provider>>>,
}

impl Shared {
    fn provider(&self, path: &str) -> Arc<Provider> {
        let new = || Provider::new(self.node.clone(), Faults::parse(path), fastrand::u64(..));
        self.providers.lock().entry(path.to_owned()).or_insert_with(new).clone()
    }

    fn set_down(&self, path: &str, is_down: bool) {
        self.provider(path).faults.lock().is_down = is_down;
    }
}

impl Server {
    pub fn set_down(&self, path: &str, is_down: bool) {
        self.shared.set_down(path, is_down);
    }
}

pub async fn serve(node: Arc<Node>, port: u16) -> std::io::Result<Server> {
    let listener = TcpListener::bind(("127.0.0.1", port)).await?;
    let (url, shared) =
        (format!("http://{}", listener.local_addr()?), Arc::new(Shared { node, providers: Mutex::default() }));
    let watch_file = || async {
        watched().iter().fold("address,label\n".to_owned(), |csv, (a, label)| format!("{csv}{a},{label}\n"))
    };
    let routes = Router::new().route("/watched.csv", get(watch_file)).route("/truth", get(truth));
    let routes = routes.route("/control", post(control)).fallback(call).with_state(shared.clone());
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    Ok(Server { url, shared, _task: AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future())) })
}

async fn call(State(shared): State<Arc<Shared>>, uri: Uri, body: Bytes) -> Response {
    match shared.provider(uri.path()).respond(&body).await {
        Ok(reply) => {
            let status = StatusCode::from_u16(reply.status).unwrap_or_default();
            (status, [(header::CONTENT_TYPE, "application/json")], reply.body).into_response()
        }
        Err(fault) => Body::from_stream(futures::stream::iter([Err::<Bytes, _>(fault)])).into_response(),
    }
}

#[derive(Deserialize)]
struct Range {
    from: u64,
    to: u64,
    #[serde(default)]
    all: bool,
}

async fn truth(State(shared): State<Arc<Shared>>, Query(range): Query<Range>) -> Response {
    Json(shared.node.truth(range.from..=range.to, !range.all)).into_response()
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Control {
    reorg: u64,
    mine: u64,
    poison: Option<Vec<u64>>,
    /// Whether the endpoint at each path is down.
    down: BTreeMap<String, bool>,
}

/// Answers with the head.
async fn control(State(shared): State<Arc<Shared>>, Json(control): Json<Control>) -> Json<u64> {
    shared.node.reorg(control.reorg);
    shared.node.mine(control.mine);
    control.poison.into_iter().for_each(|heights| shared.node.poison(heights));
    control.down.iter().for_each(|(path, is_down)| shared.set_down(path, *is_down));
    Json(shared.node.head())
}

#[cfg(feature = "test-node")]
#[derive(clap::Args)]
pub struct NodeArgs {
    #[command(flatten)]
    shape: super::Shape,
    #[arg(long, default_value_t = 0)]
    port: u16,
}

#[cfg(feature = "test-node")]
pub async fn serve_for_tests(args: NodeArgs) -> std::io::Result<Server> {
    serve(Node::new(args.shape), args.port).await
}
