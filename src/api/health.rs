//! Status, and the verdict on it.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::Serialize;
use utoipa::ToSchema;

use super::reply::{Problem, Reply};
use crate::signal::Signal;
use crate::status::{Diagnosis, Status};
use crate::store::Store;

/// This process's chains that have not opened yet, and so may be missing from the store. By its place in the config,
/// each has the reason why it has not.
pub type Starting = Arc<Signal<BTreeMap<usize, String>>>;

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
    /// The most pressing problem of each chain and relay that has one.
    problems: Vec<String>,
    /// Every problem, with its cause and the next step.
    details: Vec<Diagnosis>,
}

/// Fails while anything keeps deposits from being reported or delivered. It needs no token.
#[utoipa::path(get, path = "/healthz", security(()), responses(
    (status = 200, body = Health),
    (status = 503, body = Health),
))]
pub async fn health(
    State(store): State<Store>,
    Extension(starting): Extension<Starting>,
) -> (StatusCode, Json<Health>) {
    let health = Health::of(store.status().await, starting.get());
    (if health.healthy { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, Json(health))
}

impl Health {
    fn of(status: anyhow::Result<Status>, starting: BTreeMap<usize, String>) -> Self {
        let (mut problems, mut details) = (Vec::new(), Vec::new());
        match status {
            Ok(Status { chains, relays, .. }) => {
                let of_chains = chains.into_iter().map(|chain| chain.details);
                for found in of_chains.chain(relays.into_iter().map(|relay| relay.details)) {
                    problems.extend(found.first().map(|first| format!("{}: {}", first.subject, first.problem)));
                    details.extend(found);
                }
            }
            Err(error) => {
                let problem = "the store does not answer";
                problems.push(problem.to_owned());
                details.push(Diagnosis::new("store", problem, format!("{error:#}"), "check the database and its disk"));
            }
        }
        if !starting.is_empty() {
            problems.push(format!("{} of the chains have not started", starting.len()));
        }
        for (index, cause) in starting {
            let subject = format!("chain {} of the config", index + 1);
            details.push(Diagnosis::new(
                &subject,
                "it has not started",
                cause,
                "check its nodes with `chaintap doctor`",
            ));
        }
        Self { healthy: problems.is_empty(), problems, details }
    }
}
