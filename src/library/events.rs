//! The log of events as a stream.

use std::fmt::{self, Debug, Formatter};
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use super::Error;
use crate::model::Event;
use crate::store::{AtTheEnd, EventQuery, Store};

/// A reader's place in the log. Keep it in the same transaction as what you do for an event.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cursor {
    /// That of the last event that was read, or 0.
    pub seq: u64,
    /// The same event's id, by which a store that was restored or rebuilt is noticed.
    pub id: Option<String>,
}

impl Cursor {
    /// Before the first event. A store that has been pruned refuses it.
    pub const START: Self = Self { seq: 0, id: None };

    /// Just after the event with this `seq` and this id.
    pub fn new(seq: u64, id: impl Into<String>) -> Self {
        Self { seq, id: Some(id.into()).filter(|id| !id.is_empty()) }
    }

    /// Just after this event.
    pub fn after(event: &Event) -> Self {
        Self::new(event.seq, &event.id)
    }
}

/// Events in the order of their `seq`, with none left out. It holds one page at a time, and a slow reader delays no scan.
#[must_use = "it reads nothing until it is asked for an event"]
pub struct Events(BoxStream<'static, Result<Event, Error>>);

impl Events {
    /// It reads nothing yet.
    pub(super) fn new(store: &Store, Cursor { seq, id }: Cursor, at_the_end: AtTheEnd) -> Self {
        let query = EventQuery { after: Some(seq), after_id: id, ..EventQuery::default() };
        Self(store.stream(query, at_the_end).map_err(Error::new).fuse().boxed())
    }

    /// The next event, for a caller without the traits of `futures`. Dropping this future loses none.
    pub async fn next(&mut self) -> Option<Result<Event, Error>> {
        self.0.next().await
    }
}

impl Stream for Events {
    type Item = Result<Event, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context)
    }
}

impl Debug for Events {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}
