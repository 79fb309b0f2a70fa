//! Notices by page.

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::reply::{Problem, Reply, page_size};
use crate::model::Notice;
use crate::statement::Filter;
use crate::store::{EventQuery, NoticeQuery, Store};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Search {
    /// Only notices with a higher `seq`. One above the last notice's is answered 409.
    after: Option<u64>,
    /// The `id` of the notice `after`. If that has another, as it may after a restore, the answer is 409.
    after_id: Option<String>,
    /// 100 by default. A page holds at most 1,000.
    limit: Option<u64>,
    /// Only notices of this chain.
    chain: Option<String>,
    /// Only notices of this watched address.
    address: Option<String>,
    /// Only notices of this transaction.
    #[serde(alias = "tx")]
    tx_hash: Option<String>,
    /// Only these types, with commas between them, such as `deposit.pending`.
    r#type: Option<String>,
    /// Only the `deposit.pending` of payments that are neither mined nor dropped.
    pending: Option<bool>,
    /// Gives the latest notices, the newest first.
    newest_first: Option<bool>,
    /// Only notices with a lower `seq`, which with `newest_first` gives the next page.
    before: Option<u64>,
}

#[derive(Serialize, ToSchema)]
pub struct Notices {
    #[schema(value_type = Vec<Notice>)]
    notices: Vec<Box<RawValue>>,
}

/// A page of the last week's notices. They are hints, and never a reason to credit.
#[utoipa::path(get, path = "/v1/notices", params(Search), responses(
    (status = 200, body = Notices),
    (status = 409, description = "The cursor is not of this log.", body = Problem),
    (status = "default", body = Problem),
))]
pub async fn notices(State(store): State<Store>, search: Result<Query<Search>, QueryRejection>) -> Reply<Notices> {
    let Search { after, after_id, limit, chain, address, tx_hash, r#type, pending, newest_first, before } = search?.0;
    let search = EventQuery {
        after,
        after_id: after_id.filter(|id| !id.is_empty()),
        before,
        limit: page_size(limit)?,
        newest_first: newest_first == Some(true),
        ..Filter { chain, address, tx_hash, r#type, ..Filter::default() }.notice_query(&store).await?
    };
    let notices = store.notices(NoticeQuery { search, is_for_pending: pending == Some(true) }).await?;
    let notices = notices.into_iter().map(|notice| RawValue::from_string(notice.json)).collect::<Result<_, _>>();
    Ok(Json(Notices { notices: notices.map_err(anyhow::Error::from)? }))
}
