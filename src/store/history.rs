//! The past of addresses that were added late. Blocks that are read for it report those addresses and no others.

use std::collections::BTreeMap;

use anyhow::Result;
use rangemap::RangeInclusiveSet;

use super::jobs::{self, Lock};
use super::sql::{Tx, from_row, values};
use super::{backlog, coverage};
use crate::backlog::{JobState, Purpose};
use crate::model::{Direction, Height, JobId, MAX_HEIGHT};
use crate::settle::Claim;
use crate::watch::{AddressFormat, Entries};

/// Stands for the chain while the store has none.
const NO_CHAIN: &str = "";

/// One address whose past is asked for.
struct Request {
    key: Vec<u8>,
    /// Empty for all of the address.
    memo: String,
    address: String,
    since: Height,
}

from_row!(Request: key, memo, address, since);

fn record(tx: &mut Tx, chain: &str, requests: impl Iterator<Item = Request>) -> Result<()> {
    let mut rows = requests.map(|r| values![chain, r.key, r.memo, r.address, r.since].into());
    let earliest = "ON CONFLICT (chain, key, memo, address) DO UPDATE SET since = excluded.since \
        WHERE excluded.since < history.since";
    tx.insert("history", "chain, key, memo, address, since", &mut rows, earliest).map(drop)
}

/// Queues the planned blocks from `first` on. Those that are in the backlog already report every address anyway.
pub fn queue(tx: &mut Tx, job: &JobState, first: Height) -> Result<()> {
    queue_except(tx, job, first, &RangeInclusiveSet::new())
}

/// The same where no operator has asked, so that a block which one has given up does not hold up the scan again.
pub fn queue_unskipped(tx: &mut Tx, job: &JobState, first: Height) -> Result<()> {
    let skipped = coverage::skipped(tx, &job.id)?;
    queue_except(tx, job, first, &skipped)
}

fn queue_except(tx: &mut Tx, job: &JobState, first: Height, except: &RangeInclusiveSet<Height>) -> Result<()> {
    let statement = "SELECT id FROM backlog WHERE job = $1 AND purpose = 'history' LIMIT 1";
    if tx.first::<i64>(statement, &values![job.id])?.is_none() {
        // The earlier requests have been met.
        tx.execute("DELETE FROM history WHERE chain = $1", &values![job.id])?;
    }
    let Some(planned) = job.planned(&(first..=MAX_HEIGHT)) else { return Ok(()) };
    except.gaps(&planned).try_for_each(|heights| backlog::require(tx, &job.id, Purpose::History, &heights))
}

/// Asks for the past of these addresses on a chain, or with `None` on the first to be scanned that they belong to.
pub fn request(tx: &mut Tx, chain: Option<&str>, entries: &Entries, since: Height) -> Result<()> {
    if let Some(chain) = chain {
        let job = jobs::lock(tx, &JobId::scan(chain), Lock::Exclusive)?;
        queue(tx, &job, since)?;
    }
    let requests = entries.iter().map(|entry| Request {
        key: entry.address.key,
        memo: entry.memo.unwrap_or_default(),
        address: entry.address.text,
        since,
    });
    record(tx, chain.unwrap_or(NO_CHAIN), requests)
}

/// Gives a chain the requests for its addresses that were made before the store had any chain.
pub fn adopt(tx: &mut Tx, chain: &str, format: &AddressFormat) -> Result<()> {
    let statement = "SELECT key, memo, address, since FROM history WHERE chain = $1";
    let waiting: Vec<Request> = tx.all(statement, &values![NO_CHAIN])?;
    let (ours, others): (Vec<_>, Vec<_>) = waiting.into_iter().partition(|request| format(&request.address).is_ok());
    let Some(since) = ours.iter().map(|request| request.since).min() else { return Ok(()) };
    let job = jobs::lock(tx, &JobId::scan(chain), Lock::Exclusive)?;
    queue(tx, &job, since)?;
    tx.execute("DELETE FROM history WHERE chain = $1", &values![NO_CHAIN])?;
    record(tx, NO_CHAIN, others.into_iter())?;
    record(tx, chain, ours.into_iter())
}

/// Drops the claims that nobody has asked for. A wallet asks for the past of each address as it is derived.
pub fn keep_requested(tx: &mut Tx, chain: &str, blocks: &mut [Vec<Claim>]) -> Result<()> {
    let mut requested_since = BTreeMap::new();
    for subject in blocks.iter().flatten().map(subject) {
        requested_since.insert(subject, None);
    }
    for ((key, memo), since) in &mut requested_since {
        let earliest = "SELECT MIN(since) FROM history WHERE chain = $1 AND key = $2";
        *since = match memo {
            Some(memo) => tx.one(&format!("{earliest} AND memo IN ('', $3)"), &values![chain, key, memo])?,
            None => tx.one::<Option<Height>>(earliest, &values![chain, key])?,
        };
    }
    for claims in blocks {
        claims.retain(|claim| {
            let mut firsts = requested_since[&subject(claim)].into_iter().chain(claim.wallet_since);
            firsts.any(|since| since <= claim.event.block_number)
        });
    }
    Ok(())
}

/// The address's key, and on a chain with memos the one that a request may be for. A withdrawal is no customer's.
fn subject(Claim { key, event, takes_memo, .. }: &Claim) -> (Vec<u8>, Option<String>) {
    let is_deposit = event.r#type.direction == Direction::Deposit;
    let memo = event.memo.clone().filter(|_| is_deposit).unwrap_or_default();
    (key.clone(), takes_memo.then_some(memo))
}
