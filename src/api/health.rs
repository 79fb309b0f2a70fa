//! Status, and the verdict on it.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use super::reply::{Problem, Reply};
use crate::status::{Diagnosis, NOT_STARTED, Status, Verdict};
use crate::store::Store;

/// The verdict, and the progress, failed blocks, workers, endpoints and relays of every chain.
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
    /// That of `/v1/status`.
    verdict: Verdict,
    /// The most pressing problem of each chain and relay that has one.
    problems: Vec<String>,
    /// Every problem, with its cause and the next step.
    details: Vec<Diagnosis>,
    /// What needs attention. Their causes may name addresses and files, and so are only in `/v1/status`.
    warnings: Vec<String>,
}

/// Fails while anything keeps deposits from being reported or delivered. It needs no token.
#[utoipa::path(get, path = "/healthz", security(()), responses(
    (status = 200, body = Health),
    (status = 503, body = Health),
))]
pub async fn health(State(store): State<Store>) -> (StatusCode, Json<Health>) {
    let health = store.status().await.map_or_else(Health::without_store, Health::of);
    (if health.healthy { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, Json(health))
}

fn headline(found: &Diagnosis) -> String {
    format!("{}: {}", found.subject, found.problem)
}

impl Health {
    fn of(Status { verdict, problems: details, warnings, .. }: Status) -> Self {
        let (unstarted, mut pressing): (Vec<_>, Vec<_>) =
            details.iter().partition(|found| found.problem == NOT_STARTED);
        pressing.dedup_by_key(|found| found.subject.clone());
        let mut problems: Vec<_> = pressing.into_iter().map(headline).collect();
        if !unstarted.is_empty() {
            problems.push(format!("{} of the chains have not started", unstarted.len()));
        }
        let warnings = warnings.iter().map(headline).collect();
        Self { healthy: verdict != Verdict::Failing, verdict, problems, details, warnings }
    }

    fn without_store(error: anyhow::Error) -> Self {
        let problem = "the store does not answer";
        let details = vec![Diagnosis::new("store", problem, format!("{error:#}"), "check the database and its disk")];
        let problems = vec![problem.to_owned()];
        Self { healthy: false, verdict: Verdict::Failing, problems, details, warnings: Vec::new() }
    }
}
