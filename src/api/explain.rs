//! What became of a transaction. Unlike the other routes, it asks the nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use axum::http::StatusCode;
use axum::{Extension, Json};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::Semaphore;
use utoipa::IntoParams;

use super::reply::{Problem, Reply};
use crate::books::{self, Books, Explanation, Status};
use crate::chain::pasted_tx_hash;
use crate::model::MAX_HEIGHT;

/// Each holds a whole block of every chain, and takes calls from the scan.
const AT_ONCE: usize = 4;

/// The chains of this process, by the number of their job.
pub struct Desk {
    /// `None` for one that has not started.
    chains: Mutex<BTreeMap<u64, Option<Books>>>,
    turns: Semaphore,
}

impl Default for Desk {
    fn default() -> Self {
        Self { chains: Mutex::default(), turns: Semaphore::new(AT_ONCE) }
    }
}

impl Desk {
    /// From now on, transactions are looked for in these books, or with `None` said to be perhaps on this chain.
    pub fn set(&self, job: u64, books: Option<Books>) {
        self.chains.lock().insert(job, books);
    }

    /// The process no longer has that chain.
    pub fn remove(&self, job: u64) {
        self.chains.lock().remove(&job);
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Question {
    /// In any spelling, or an explorer's link.
    #[serde(alias = "tx")]
    tx_hash: String,
    /// Look only on this chain.
    chain: Option<String>,
    /// The block that has it, for a node that keeps no index of transactions.
    block: Option<u64>,
}

/// Says for each transfer of a transaction what chaintap did, why, and how to mend it. It looks on each chain that this
/// process scans.
#[utoipa::path(get, path = "/v1/explain", params(Question), responses(
    (status = 200, body = Explanation),
    (status = 503, description = "It was not found, and a chain could not be asked.", body = Problem),
    (status = "default", body = Problem),
))]
pub async fn explain(
    Extension(desk): Extension<Arc<Desk>>,
    question: Result<Query<Question>, QueryRejection>,
) -> Reply<Explanation> {
    let Question { tx_hash, chain, block } = question?.0;
    let hash = &pasted_tx_hash(&tx_hash).map_err(Problem::bad_request)?;
    let listed = desk.chains.lock().clone();
    let (has_all, mut chains) = (listed.values().all(Option::is_some), Vec::from_iter(listed.into_values().flatten()));
    chains.retain(|books| chain.as_ref().is_none_or(|wanted| *wanted == books.chain));
    chains.iter_mut().for_each(|books| books.store = books.store.with_patience(super::PATIENCE));
    let not_started = || Problem::new(StatusCode::SERVICE_UNAVAILABLE, "a chain has not started yet; see /healthz");
    if chains.is_empty() {
        return Err(if has_all { Problem::bad_request("this process scans no such chain") } else { not_started() });
    }

    let _turn = desk.turns.acquire().await.map_err(anyhow::Error::from)?;
    let explanation = books::explain(&chains, hash, block.map(|block| block.min(MAX_HEIGHT))).await?;
    match explanation.unanswered() {
        Some(cause) => Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, cause)),
        None if explanation.status == Status::Unknown && chain.is_none() && !has_all => Err(not_started()),
        None => Ok(Json(explanation)),
    }
}
