//! Status, and the verdict on it.

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::Serialize;
use utoipa::ToSchema;

use super::reply::{Problem, Reply};
use crate::store::{Status, Store};

/// How many of this process's chains have not opened yet, and so may be missing from the store.
pub type Starting = std::sync::Arc<crate::signal::Signal<usize>>;

/// Progress, failed blocks, workers, endpoints and relays of every chain.
#[utoipa::path(get, path = "/v1/status", responses(
    (status = 200, body = Status),
    (status = "default", body = Problem),
))]
pub async fn status(State(store): State<Store>) -> Reply<Status> {
    Ok(Json(store.status().await?))
}

#[derive(Serialize, ToSchema)]
pub struct Health {
    healthy: bool,
    problems: Vec<String>,
}

/// Fails if a chain's head is stale, its scan is stuck, or it has halted. It needs no token.
#[utoipa::path(get, path = "/healthz", security(()), responses(
    (status = 200, body = Health),
    (status = 503, body = Health),
))]
pub async fn health(
    State(store): State<Store>,
    Extension(starting): Extension<Starting>,
) -> (StatusCode, Json<Health>) {
    let mut problems: Vec<_> = match store.status().await {
        Ok(status) => status.chains.iter().filter_map(|c| Some(format!("{}: {}", c.chain, c.problem?))).collect(),
        Err(_) => vec!["the store does not answer".to_owned()],
    };
    problems.extend((starting.get() > 0).then(|| format!("{} of the chains have not started", starting.get())));
    let status = if problems.is_empty() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, Json(Health { healthy: problems.is_empty(), problems }))
}
