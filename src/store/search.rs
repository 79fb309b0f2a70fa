//! Searches of the event log. Each goes by one index, which is chosen here, since a planner knows no rare value.

use std::ops::RangeInclusive;

use anyhow::Result;
use futures::{Stream, StreamExt, TryStreamExt, stream};

use super::events::{SELECTED, check_cursor, id_of, last_seq};
use super::sql::{ToValue, Tx, list, values};
use super::{Store, prune};
use crate::model::{Event, Log};

/// The events in one zone of the index `events_by_time`.
const ZONE: u64 = 16_384;
const EVENTS_A_PAGE: u64 = 1000;

type Seqs = RangeInclusive<u64>;

/// Which events to read. A filter lists the values that pass, as events spell them. An empty one lets all pass.
#[derive(Clone, Default)]
pub struct EventQuery {
    /// A reader's cursor. Without one, the search starts at the oldest entry that there is.
    pub after: Option<u64>,
    /// The id that the reader knows the event `after` by.
    pub after_id: Option<String>,
    pub before: Option<u64>,
    pub limit: u64,
    pub newest_first: bool,
    pub tx_hash: Vec<String>,
    pub address: Vec<String>,
    pub asset: Vec<String>,
    pub r#type: Vec<String>,
    pub chain: Vec<String>,
    /// Of their blocks, in Unix seconds.
    pub times: Option<RangeInclusive<i64>>,
}

impl EventQuery {
    /// Moves on to the next page. In the log's own order, a restore between two pages is then noticed.
    pub fn continue_after(&mut self, seq: u64, id: &str) {
        match self.newest_first {
            true => self.before = Some(seq),
            false => (self.after, self.after_id) = (Some(seq), Some(id.to_owned())),
        }
    }

    /// An id without a `seq` is of no entry.
    pub(super) fn check_cursor(&self, tx: &mut Tx, log: Log) -> Result<()> {
        match (self.after, self.after_id.as_deref()) {
            (None, None) => Ok(()),
            (after, id) => check_cursor(tx, log, after.unwrap_or(0), id),
        }
    }

    /// Those that are set, each with its column. The one that is likely to leave the fewest events comes first.
    pub(super) fn filters(&self) -> impl Iterator<Item = (&'static str, &Vec<String>)> {
        let Self { tx_hash, address, asset, r#type, chain, .. } = self;
        let all = [("tx_hash", tx_hash), ("address", address), ("asset", asset), ("type", r#type), ("chain", chain)];
        all.into_iter().filter(|(_, values)| !values.is_empty())
    }
}

/// It does not check the cursor.
pub fn select(tx: &mut Tx, query: &EventQuery) -> Result<Vec<Event>> {
    let seqs = query.after.unwrap_or(0).saturating_add(1)..=query.before.unwrap_or(u64::MAX).saturating_sub(1);
    let Some(times) = query.times.as_ref().filter(|_| query.tx_hash.is_empty()) else {
        return select_among(tx, query, &seqs, query.limit);
    };
    let mut zones: Vec<_> = (seqs.start() / ZONE..=last_seq(tx)?.min(*seqs.end()) / ZONE).collect();
    if query.newest_first {
        zones.reverse();
    }
    let mut events = Vec::new();
    for zone in zones {
        let room = query.limit - events.len() as u64;
        if room == 0 {
            break;
        }
        if let Some(timely) = timely_part(tx, zone, times)? {
            events.extend(select_among(tx, query, &crate::model::overlap(&timely, &seqs), room)?);
        }
    }
    Ok(events)
}

/// From the first event of a zone that has one of these times to the last.
fn timely_part(tx: &mut Tx, zone: u64, times: &RangeInclusive<i64>) -> Result<Option<Seqs>> {
    // With a bare `seq`, PostgreSQL would walk the whole log in its order.
    let statement = format!(
        "SELECT MIN(seq + 0), MAX(seq + 0) FROM events WHERE seq / {ZONE} = $1 AND timestamp BETWEEN $2 AND $3"
    );
    let (first, last): (Option<u64>, Option<u64>) = tx.one(&statement, &values![zone, times.start(), times.end()])?;
    Ok(first.zip(last).map(|(first, last)| first..=last))
}

fn select_among(tx: &mut Tx, query: &EventQuery, seqs: &Seqs, limit: u64) -> Result<Vec<Event>> {
    let times = query.times.clone().unwrap_or(i64::MIN..=i64::MAX);
    let mut params = Vec::from(values![seqs.start(), seqs.end(), times.start(), times.end(), limit]);
    let mut conditions = "e.seq BETWEEN $1 AND $2 AND e.timestamp + 0 BETWEEN $3 AND $4".to_owned();
    let mut filters = query.filters();
    let indexed = filters.next();
    for (column, values) in filters {
        let marks: Vec<_> = (params.len() + 1..).take(values.len()).map(|number| format!("${number}")).collect();
        params.extend(values.iter().map(ToValue::to_value));
        // An expression, so that its index is not used.
        conditions += &format!(" AND e.{column} || '' IN ({})", marks.join(", "));
    }

    let (search, order) = (
        format!("SELECT {SELECTED} FROM events e WHERE {conditions}"),
        if query.newest_first { "DESC" } else { "ASC" },
    );
    let Some((column, values)) = indexed else {
        return tx.all(&format!("{search} ORDER BY e.seq {order} LIMIT $5"), &params);
    };
    // To PostgreSQL a list is no constant, so only the column's index gives this order.
    let (any, mark) = (tx.syntax().any, params.len() + 1);
    let statement =
        format!("{search} AND e.{column} = {any}(${mark}) ORDER BY e.{column} {order}, e.seq {order} LIMIT $5");
    let mut events: Vec<Event> = Vec::new();
    for value in values {
        events.extend(tx.all(&statement, &[&params[..], &[list([value])]].concat())?);
    }
    events.sort_by_key(|event| if query.newest_first { u64::MAX - event.seq } else { event.seq });
    events.dedup_by_key(|event| event.seq);
    events.truncate(limit.try_into().unwrap_or(usize::MAX));
    Ok(events)
}

/// The answer to one query.
pub struct EventPage {
    pub events: Vec<Event>,
    /// The `seq` and the id from which the next page goes on, if it has moved.
    pub cursor: Option<(u64, String)>,
    /// For a query without a cursor, which is not refused: the events up to this one were not there to be found.
    pub pruned: Option<u64>,
}

fn page(tx: &mut Tx, query: &EventQuery) -> Result<EventPage> {
    query.check_cursor(tx, Log::Events)?;
    // From its sixth run on, PostgreSQL plans a statement without its values, and would sort the whole log.
    if let Some(statement) = tx.syntax().avoid_sorting {
        tx.execute(statement, &[])?;
    }
    let events = select(tx, query)?;
    // A reader of a rare address moves past the others' events too, or a prune of those would end it.
    let has_read_all = (events.len() as u64) < query.limit && !query.newest_first && query.before.is_none();
    let cursor = if has_read_all {
        let last = last_seq(tx)?;
        id_of(tx, Log::Events, last)?.map(|id| (last, id))
    } else {
        None
    };
    let cursor = cursor.or_else(|| events.last().map(|event| (event.seq, event.id.clone())));
    let pruned = if query.after.is_none() { Some(prune::through(tx)?).filter(|through| *through > 0) } else { None };
    Ok(EventPage { events, cursor, pruned })
}

/// What a stream does once it has given the last event that there is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AtTheEnd {
    Stop,
    Wait,
}

impl Store {
    /// The events of a query, whatever its limit, read page by page. It ends after an error.
    pub fn stream(&self, query: EventQuery, at_the_end: AtTheEnd) -> impl Stream<Item = Result<Event>> + use<> {
        let next_page = move |(store, mut query): (Self, EventQuery)| async move {
            loop {
                let news = store.news();
                let EventPage { events, cursor, .. } = store.event_page(query.clone()).await?;
                cursor.iter().for_each(|(seq, id)| query.continue_after(*seq, id));
                if !events.is_empty() {
                    return anyhow::Ok(Some((stream::iter(events).map(Ok), (store.clone(), query))));
                }
                match at_the_end {
                    AtTheEnd::Stop => return Ok(None),
                    AtTheEnd::Wait => news.await,
                }
            }
        };
        stream::try_unfold((self.clone(), EventQuery { limit: EVENTS_A_PAGE, ..query }), next_page).try_flatten()
    }

    /// It fails with [`StrayCursor`](super::StrayCursor) if the cursor is not of this log.
    pub async fn event_page(&self, query: EventQuery) -> Result<EventPage> {
        self.read(move |tx| page(tx, &query)).await
    }

    /// The events of that page.
    pub async fn events(&self, query: EventQuery) -> Result<Vec<Event>> {
        Ok(self.event_page(query).await?.events)
    }
}
