//! Events by page and as a stream.

use std::convert::Infallible;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::{Extension, Json};
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use utoipa::{IntoParams, ToSchema};

use super::Guard;
use super::reply::{Problem, Reply, page_size};
use crate::model::Event;
use crate::statement::Filter;
use crate::store::{AtTheEnd, EventPage, EventQuery, Store};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Search {
    /// Only events with a higher `seq`. One above the last event's is answered 409, and one among pruned events 410.
    after: Option<u64>,
    /// The `id` of the event `after`. If that has another, as it may after a restore, the answer is 409.
    after_id: Option<String>,
    /// 100 by default. A page holds at most 1,000.
    limit: Option<u64>,
    /// Only events of this chain.
    chain: Option<String>,
    /// Only events of this watched address.
    address: Option<String>,
    /// Only events of this transaction, with or without `0x`.
    #[serde(alias = "tx")]
    tx_hash: Option<String>,
    /// Only events of this asset: `native`, a token's contract, or the symbol of a listed one.
    asset: Option<String>,
    /// Only these types, with commas between them, such as `deposit.confirmed`. `deposit` stands for all of its types.
    r#type: Option<String>,
    /// Only blocks of this time or later: RFC 3339, a day, or Unix seconds. It is UTC unless it names an offset.
    from_time: Option<String>,
    /// Only blocks of this time or earlier. A day counts to its end.
    to_time: Option<String>,
    /// Gives the latest events, the newest first. The stream ignores it.
    newest_first: Option<bool>,
    /// Only events with a lower `seq`, which with `newest_first` gives the next page. The stream ignores it.
    before: Option<u64>,
}

impl Search {
    async fn query(self, store: &Store) -> Result<EventQuery, Problem> {
        let Self { chain, address, tx_hash, asset, r#type, from_time, to_time, .. } = self;
        let filter = Filter { chain, address, tx_hash, asset, r#type, from_time, to_time };
        Ok(EventQuery {
            after: self.after,
            after_id: self.after_id.filter(|id| !id.is_empty()),
            before: self.before,
            limit: page_size(self.limit)?,
            newest_first: self.newest_first == Some(true),
            ..filter.query(store).await?
        })
    }
}

#[derive(Serialize, ToSchema)]
pub struct Events {
    events: Vec<Event>,
    /// Only without `after`, and in a pruned log: the events up to this `seq` were not there to be found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pruned: Option<u64>,
}

/// A page of events. Pass the last one's `seq` as `after`, and its `id` as `after_id`, to get the next.
#[utoipa::path(get, path = "/v1/events", params(Search), responses(
    (status = 200, body = Events),
    (status = 409, description = "The cursor is not of this log.", body = Problem),
    (status = 410, description = "Events after the cursor have been pruned.", body = Problem),
    (status = "default", body = Problem),
))]
pub async fn events(State(store): State<Store>, search: Result<Query<Search>, QueryRejection>) -> Reply<Events> {
    let EventPage { events, pruned, .. } = store.event_page(search?.0.query(&store).await?).await?;
    Ok(Json(Events { events, pruned }))
}

/// Server-sent events, each with its `seq` as id. `Last-Event-ID` takes the place of `after`.
#[utoipa::path(get, path = "/v1/events/stream", params(Search), responses(
    (status = 200, content_type = "text/event-stream", body = String),
    (status = 409, description = "The cursor is not of this log.", body = Problem),
    (status = 410, description = "Events after the cursor have been pruned.", body = Problem),
    (status = "default", body = Problem),
))]
pub async fn stream(
    State(store): State<Store>,
    Extension(closing): Extension<CancellationToken>,
    Extension(guard): Extension<Guard>,
    headers: HeaderMap,
    search: Result<Query<Search>, QueryRejection>,
) -> Result<impl IntoResponse, Problem> {
    let mut query = EventQuery { newest_first: false, before: None, ..search?.0.query(&store).await? };
    if let Some(id) = headers.get("last-event-id") {
        let seq = id.to_str().ok().and_then(|text| text.trim().parse().ok());
        query.after = Some(seq.ok_or_else(|| Problem::bad_request("Last-Event-ID is not the seq of an event"))?);
        query.after_id = None;
    }
    // Once the stream has begun, it is too late for a status.
    store.events(EventQuery { limit: 0, ..query.clone() }).await?;
    // If the store fails or is restored, the stream ends, and the client comes back with its last id.
    let events = store.stream(query, AtTheEnd::Wait).filter_map(async |event| event.ok());
    let events = events.take_until(closing.cancelled_owned()).take_until(guard.until_withdrawn(headers));
    let events = events.map(|event| sse::Event::default().id(event.seq.to_string()).data(event.to_json()));
    // nginx would otherwise hold events back until its buffer is full.
    Ok(([("x-accel-buffering", "no")], Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default())))
}
