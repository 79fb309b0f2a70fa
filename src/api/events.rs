//! Events by page and as a stream.

use std::convert::Infallible;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{self, KeepAlive, Sse};
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::reply::{Problem, Reply, page_size};
use crate::chain::{address_spellings, tx_hash_spellings};
use crate::model::{Event, Identity};
use crate::store::{EventQuery, Store};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Search {
    /// Only events with a higher `seq`. One above the last event's is answered 409.
    after: Option<u64>,
    /// The `id` of the event `after`. If that has another, as it may after a restore, the answer is 409.
    after_id: Option<String>,
    /// 100 by default. A page holds at most 1,000.
    limit: Option<u64>,
    /// Only events of this watched address.
    address: Option<String>,
    /// Only events of this transaction, with or without `0x`.
    #[serde(alias = "tx")]
    tx_hash: Option<String>,
    /// Gives the latest events, the newest first. The stream ignores it.
    newest_first: Option<bool>,
}

impl Search {
    async fn query(self, store: &Store) -> Result<EventQuery, Problem> {
        let mut address = Vec::new();
        if let Some(text) = &self.address {
            let spellings = address_spellings(&identities(store).await?, text.trim());
            address = spellings.map_err(|cause| Problem::bad_request(format!("address is not valid: {cause}")))?;
        }
        let mut tx_hash = Vec::new();
        if let Some(text) = &self.tx_hash {
            let spellings = tx_hash_spellings(&identities(store).await?, text.trim());
            tx_hash = spellings.map_err(|cause| Problem::bad_request(format!("tx_hash is {cause}")))?;
        }
        Ok(EventQuery {
            after: self.after.unwrap_or(0),
            after_id: self.after_id.filter(|id| !id.is_empty()),
            limit: page_size(self.limit)?,
            address,
            tx_hash,
            newest_first: self.newest_first == Some(true),
        })
    }
}

async fn identities(store: &Store) -> Result<Vec<Identity>, Problem> {
    Ok(store.chains().await?.into_iter().map(|stored| stored.identity).collect())
}

/// The next page that is not empty. `None` if the store fails or refuses the cursor.
async fn wait_for_events(store: &Store, query: &EventQuery) -> Option<Vec<Event>> {
    loop {
        let news = store.news();
        let events = store.events(query.clone()).await.ok()?;
        if !events.is_empty() {
            return Some(events);
        }
        news.await;
    }
}

#[derive(Serialize, ToSchema)]
pub struct Events {
    events: Vec<Event>,
}

/// A page of events. Pass the last one's `seq` as `after`, and its `id` as `after_id`, to get the next.
#[utoipa::path(get, path = "/v1/events", params(Search), responses(
    (status = 200, body = Events),
    (status = 409, description = "The cursor is not of this log.", body = Problem),
    (status = "default", body = Problem),
))]
pub async fn events(State(store): State<Store>, search: Result<Query<Search>, QueryRejection>) -> Reply<Events> {
    Ok(Json(Events { events: store.events(search?.0.query(&store).await?).await? }))
}

/// Server-sent events, each with its `seq` as id. `Last-Event-ID` takes the place of `after`.
#[utoipa::path(get, path = "/v1/events/stream", params(Search), responses(
    (status = 200, content_type = "text/event-stream", body = String),
    (status = 409, description = "The cursor is not of this log.", body = Problem),
    (status = "default", body = Problem),
))]
pub async fn stream(
    State(store): State<Store>,
    headers: HeaderMap,
    search: Result<Query<Search>, QueryRejection>,
) -> Result<impl IntoResponse, Problem> {
    let mut query = EventQuery { newest_first: false, limit: 1000, ..search?.0.query(&store).await? };
    if let Some(id) = headers.get("last-event-id") {
        let seq = id.to_str().ok().and_then(|text| text.trim().parse().ok());
        query.after = seq.ok_or_else(|| Problem::bad_request("Last-Event-ID is not the seq of an event"))?;
        query.after_id = None;
    }
    // Once the stream has begun, it is too late for a status.
    store.events(EventQuery { limit: 0, ..query.clone() }).await?;
    // If the store fails or is restored, the stream ends, and the client comes back with its last id.
    let pages = stream::unfold((store, query), async |(store, mut query)| {
        let events = wait_for_events(&store, &query).await?;
        query.continue_after(events.last()?);
        Some((stream::iter(events), (store, query)))
    });
    let events = pages.flatten().map(|event| sse::Event::default().id(event.seq.to_string()).data(event.to_json()));
    // nginx would otherwise hold events back until its buffer is full.
    Ok(([("x-accel-buffering", "no")], Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default())))
}
