//! `chaintap events`.

use std::io::Write;
use std::num::NonZeroU64;
use std::time::Duration;

use anyhow::Result;

use super::args::{EventFormat, EventsArgs};
use super::operate::existing;
use crate::model::Event;
use crate::statement::{self, Filter};
use crate::store::{EventQuery, Store};

const PAGE: u64 = 5000;

/// Prints a line for each event.
pub async fn events(args: EventsArgs) -> Result<()> {
    let EventsArgs { after, follow, format, newest_first, chain, address, tx, asset, from_time, to_time, .. } = args;
    let r#type = (!args.types.is_empty()).then(|| args.types.join(","));
    let filter = Filter { chain, address, tx_hash: tx, asset, r#type, from_time, to_time };
    let mut store = existing(&args.store).await?;
    if follow {
        store = store.with_patience(Duration::MAX);
    }
    let after_id = args.after_id.filter(|id| !id.is_empty());
    let mut query = EventQuery { after, after_id, newest_first, ..filter.query(&store).await? };
    if let EventFormat::Csv = format {
        std::io::stdout().write_all(statement::heading().as_bytes())?;
    }

    let mut left = args.limit.map_or(u64::MAX, NonZeroU64::get);
    while left > 0 {
        query.limit = left.min(PAGE);
        let events = store.events(query.clone()).await?;
        if let Some(last) = events.last() {
            let lines = lines(&events, format, &store).await?;
            std::io::stdout().write_all(&lines)?;
            query.continue_after(last);
        }
        left -= events.len() as u64;
        match (events.len() as u64) < query.limit {
            true if follow => store.news().await,
            true => break,
            false => {}
        }
    }
    Ok(())
}

async fn lines(events: &[Event], format: EventFormat, store: &Store) -> Result<Vec<u8>> {
    match format {
        EventFormat::Json => Ok(events.iter().map(|event| event.to_json() + "\n").collect::<String>().into()),
        EventFormat::Csv => statement::rows(events, &store.denominations().await?),
    }
}
