//! Errors as JSON that names the cause, and the limits on what a request may ask.

use axum::Json;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::BadInput;
use crate::redact::long_excerpt;
use crate::store::{Store, StrayCursor};

pub const MAX_BODY_BYTES: usize = 16 << 20;
const DEFAULT_PAGE: u64 = 100;
const MAX_PAGE: u64 = 1000;

/// A handler's answer.
pub type Reply<T> = Result<Json<T>, Problem>;

#[derive(Serialize, ToSchema)]
pub struct Problem {
    #[serde(skip)]
    status: StatusCode,
    /// The cause.
    error: String,
}

impl Problem {
    /// A long cause is cut, since it may quote the request.
    pub fn new(status: StatusCode, error: impl ToString) -> Self {
        Self { status, error: long_excerpt(&error.to_string()) }
    }

    /// The request itself is wrong.
    pub fn bad_request(error: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        let status = match () {
            () if error.is::<BadInput>() => StatusCode::BAD_REQUEST,
            () if matches!(error.downcast_ref(), Some(StrayCursor::Pruned { .. })) => StatusCode::GONE,
            () if error.is::<StrayCursor>() => StatusCode::CONFLICT,
            () if Store::may_pass(&error) => StatusCode::SERVICE_UNAVAILABLE,
            () => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, format!("{error:#}"))
    }
}

impl From<QueryRejection> for Problem {
    fn from(rejection: QueryRejection) -> Self {
        Self::bad_request(rejection.body_text())
    }
}

impl From<JsonRejection> for Problem {
    fn from(rejection: JsonRejection) -> Self {
        match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                Self::new(status, format!("a body is at most {} MB", MAX_BODY_BYTES >> 20))
            }
            status @ StatusCode::UNSUPPORTED_MEDIA_TYPE => Self::new(status, rejection.body_text()),
            _ => Self::bad_request(rejection.body_text()),
        }
    }
}

/// A larger limit gives a full page, since a reader goes on from its cursor anyway.
pub fn page_size(limit: Option<u64>) -> Result<u64, Problem> {
    match limit.unwrap_or(DEFAULT_PAGE) {
        0 => Err(Problem::bad_request(format!("limit is a number from 1 to {MAX_PAGE}"))),
        limit => Ok(limit.min(MAX_PAGE)),
    }
}
