//! Reconciles a chain at intervals while it is scanned. The worker that follows its tip does that.

use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use crate::books::{Books, LONGEST_BRIDGE, Request};
use crate::model::{JobId, MAX_HEIGHT};

const LONGEST_NAP: Duration = Duration::from_secs(30);
const CATCH_UP_PACE: Duration = Duration::from_secs(2);
/// A run that could compare nothing is made again this soon, whatever the interval.
const RETRY: Duration = Duration::from_mins(10);

/// Returns only if the store fails. The time of the last run is in the store, so a restart brings no run forward.
pub async fn keep_reconciling(books: &Books, every: Duration) -> Result<()> {
    loop {
        let wait = until_due(books, every).await?;
        if !wait.is_zero() {
            sleep(wait.min(LONGEST_NAP)).await;
            continue;
        }
        match books.reconcile(&Request::default(), &mut |_, _| Ok(())).await {
            Ok(tally) if tally.differing + tally.unknown == 0 => tracing::info!("reconciled {tally}"),
            Ok(tally) => tracing::warn!("reconciled {tally}; see `chaintap status`"),
            // Whatever has gone wrong, it must not stop the scan.
            Err(error) => {
                tracing::warn!("cannot reconcile: {error:#}");
                books.store.note_reconciliation(&books.chain, 0, 0, Some(format!("{error:#}"))).await?;
            }
        }
    }
}

async fn until_due(books: &Books, every: Duration) -> Result<Duration> {
    let wait = books.store.last_reconciliation(&books.chain).await?.map_or(Duration::ZERO, |(age, run)| {
        let has_failed = run.error.is_some() && run.unknown == run.balances;
        if has_failed { every.min(RETRY) } else { every }.saturating_sub(Duration::from_millis(age))
    });
    if !wait.is_zero() {
        return Ok(wait);
    }
    // A pruned node has no state as old as the checkpoint of a scan that is far behind.
    let progress = books.store.progress(&JobId::scan(&books.chain), 0..=MAX_HEIGHT).await?;
    let has_caught_up = progress.checkpoint.is_some() && progress.left < LONGEST_BRIDGE;
    Ok(if has_caught_up { Duration::ZERO } else { CATCH_UP_PACE.min(every) })
}
