//! `chaintap events` and `chaintap notices`.

use std::io::Write;
use std::num::NonZeroU64;
use std::sync::Once;
use std::time::Duration;

use anyhow::Result;

use super::args::{EventFormat, EventsArgs, NoticesArgs};
use super::operate::existing;
use crate::config::StoreChoice;
use crate::model::Message;
use crate::statement::{self, Filter};
use crate::store::{EventPage, EventQuery, NoticeQuery, Store};

const PAGE: u64 = 5000;

/// Prints a line for each event.
pub async fn events(args: EventsArgs) -> Result<()> {
    let EventsArgs { after, follow, format, newest_first, chain, address, tx, asset, from_time, to_time, .. } = args;
    let filter = Filter { chain, address, tx_hash: tx, asset, r#type: joined(&args.types), from_time, to_time };
    let reader = Reader::open(&args.store, follow, args.limit).await?;
    let query = EventQuery { after, after_id: args.after_id, newest_first, ..filter.query(&reader.store).await? };
    if let EventFormat::Csv = format {
        std::io::stdout().write_all(statement::heading().as_bytes())?;
    }
    let told_of_pruning = Once::new();
    let read = async |query| {
        let EventPage { events, cursor: last, pruned } = reader.store.event_page(query).await?;
        if let Some(through) = pruned {
            told_of_pruning
                .call_once(|| tracing::warn!("the events up to {through} have been pruned, and are not listed"));
        }
        let lines = match format {
            EventFormat::Json => events.iter().map(|event| event.to_json() + "\n").collect::<String>().into(),
            EventFormat::Csv => statement::rows(&events, &reader.store.denominations().await?)?,
        };
        Ok(Page { count: events.len() as u64, last, lines })
    };
    reader.print(query, read).await
}

/// Prints a line for each notice.
pub async fn notices(args: NoticesArgs) -> Result<()> {
    let NoticesArgs { after, after_id, follow, limit, pending, chain, address, tx, .. } = args;
    let filter = Filter { chain, address, tx_hash: tx, r#type: joined(&args.types), ..Filter::default() };
    let reader = Reader::open(&args.store, follow, limit).await?;
    let query = EventQuery { after, after_id, ..filter.notice_query(&reader.store).await? };
    let read = async |search| {
        let notices = reader.store.notices(NoticeQuery { search, is_for_pending: pending }).await?;
        let last = notices.last().map(|Message { seq, id, .. }| (*seq, id.clone()));
        let lines = notices.iter().flat_map(|notice| [&*notice.json, "\n"]).collect::<String>().into();
        Ok(Page { count: notices.len() as u64, last, lines })
    };
    reader.print(query, read).await
}

fn joined(types: &[String]) -> Option<String> {
    (!types.is_empty()).then(|| types.join(","))
}

/// Some entries of a log, as they are printed.
struct Page {
    count: u64,
    /// The `seq` and the id from which the next page goes on.
    last: Option<(u64, String)>,
    lines: Vec<u8>,
}

/// Goes through a log page by page.
struct Reader {
    store: Store,
    follows: bool,
    limit: u64,
}

impl Reader {
    async fn open(store: &StoreChoice, follows: bool, limit: Option<NonZeroU64>) -> Result<Self> {
        let store = existing(store).await?;
        let store = if follows { store.with_patience(Duration::MAX) } else { store };
        Ok(Self { store, follows, limit: limit.map_or(u64::MAX, NonZeroU64::get) })
    }

    async fn print(&self, mut query: EventQuery, read: impl AsyncFn(EventQuery) -> Result<Page>) -> Result<()> {
        query.after_id.take_if(|id| id.is_empty());
        let mut left = self.limit;
        while left > 0 {
            query.limit = left.min(PAGE);
            let Page { count, last, lines } = read(query.clone()).await?;
            std::io::stdout().write_all(&lines)?;
            if let Some((seq, id)) = last {
                query.continue_after(seq, &id);
            }
            left -= count;
            match count < query.limit {
                true if self.follows => self.store.news().await,
                true => break,
                false => {}
            }
        }
        Ok(())
    }
}
