//! `chaintap demo-node`: a provider at every path, and the routes by which a test steers and questions the chain.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::Uri;
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde::Deserialize;

use super::provider::{Faults, Provider};
use crate::demo::server::{Server, response};
use crate::demo::traffic::Payment;
use crate::demo::{Node, Shape, watched};

/// The chain's shape, and where it is served.
#[derive(clap::Args)]
pub struct NodeArgs {
    /// The height of the head
    #[arg(long, default_value_t = 200)]
    blocks: u64,
    /// Transactions in each block; 200 make it the size of a mainnet block
    #[arg(long, default_value_t = 6)]
    txs: usize,
    /// How far the finalized block lies below the head
    #[arg(long, default_value_t = 10)]
    finality: u64,
    /// The share of recipients that are watched
    #[arg(long, default_value_t = 0.2)]
    watched_share: f64,
    /// Give the blocks the true state root of so many accounts, which /accounts.csv lists
    #[arg(long, default_value_t = 0)]
    accounts: u64,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[arg(long, default_value_t = 0)]
    port: u16,
}

/// The provider of a path is made at its first use, and has limits of its own.
pub struct Providers {
    node: Arc<Node>,
    by_path: Mutex<BTreeMap<String, Arc<Provider>>>,
}

impl Providers {
    fn at(&self, path: &str) -> Arc<Provider> {
        let new = || Provider::new(self.node.clone(), Faults::parse(path), fastrand::u64(..));
        self.by_path.lock().entry(path.to_owned()).or_insert_with(new).clone()
    }
}

/// Serves `/watched.csv`, `/truth` and `/control`, and at every other path JSON-RPC with the [`Faults`] that it names.
pub async fn serve_for_tests(args: NodeArgs) -> std::io::Result<Server<Providers>> {
    let NodeArgs { blocks, txs, finality, watched_share, accounts, seed, port } = args;
    let node = Node::new(Shape { blocks, txs, finality, watched_share, seed });
    if accounts > 0 {
        node.prove(accounts);
    }
    let listed: String = super::state::accounts(accounts).map(|address| format!("{address:#x}\n")).collect();
    let routes = Router::new()
        .route("/watched.csv", get(watch_file))
        .route("/accounts.csv", get(listed))
        .route("/truth", get(truth))
        .route("/control", post(control))
        .fallback(call);
    Server::start(routes, Providers { node, by_path: Mutex::default() }, port).await
}

async fn call(State(providers): State<Arc<Providers>>, uri: Uri, body: Bytes) -> Response {
    response(providers.at(uri.path()).respond(&body).await)
}

async fn watch_file() -> String {
    watched().iter().fold("address,label\n".to_owned(), |csv, (address, label)| format!("{csv}{address},{label}\n"))
}

#[derive(Deserialize)]
struct Range {
    from: u64,
    to: u64,
    #[serde(default)]
    all: bool,
}

async fn truth(State(providers): State<Arc<Providers>>, Query(range): Query<Range>) -> Json<Vec<Payment>> {
    Json(providers.node.truth(range.from..=range.to, !range.all))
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
async fn control(State(providers): State<Arc<Providers>>, Json(control): Json<Control>) -> Json<u64> {
    let node = &providers.node;
    node.reorg(control.reorg);
    node.mine(control.mine);
    control.poison.into_iter().for_each(|heights| node.poison(heights));
    control.down.iter().for_each(|(path, is_down)| providers.at(path).faults.lock().is_down = *is_down);
    Json(node.head())
}
