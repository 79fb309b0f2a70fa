//! Notices of how deep the deposits of the tip lie.

use anyhow::Result;

use super::append;
use crate::model::{Event, Height, Notice};
use crate::store::settlements;
use crate::store::sql::{Tx, list, values};

/// Tells once of each of these depths that a deposit in the tip has reached, and returns how many notices that makes.
///
/// A deposit's next event sets its count back. Funds that are locked get none, since they cannot be released.
pub fn notice(tx: &mut Tx, chain: &str, open_from: Height, depths: &[u64]) -> Result<u64> {
    let statement = "SELECT MAX(block_number) FROM hashes WHERE chain = $1 AND block_number >= $2";
    let Some(top) = tx.one::<Option<Height>>(statement, &values![chain, open_from])? else { return Ok(0) };
    let mut notices = Vec::new();
    for depth in depths {
        let Some(highest) = (top + 1).checked_sub(*depth) else { break };
        let condition = "s.chain = $1 AND s.state = 'seen' AND s.block_number BETWEEN $2 AND $3 \
            AND s.direction = 'deposit' AND s.depth < $4 AND s.matures_at IS NULL ORDER BY s.block_number, s.seq";
        let seen = settlements::select(tx, condition, &values![chain, open_from, highest, depth])?;
        let deposits: Vec<Event> = seen.into_iter().filter_map(|stored| stored.event).collect();
        let any = tx.syntax().any;
        let statement =
            format!("UPDATE settlements SET depth = $2 WHERE transfer_id = {any}($1) AND direction = 'deposit'");
        tx.execute(&statement, &values![list(deposits.iter().map(|deposit| &deposit.transfer_id)), depth])?;
        notices.extend(deposits.into_iter().map(|deposit| Notice::depth(deposit, *depth)));
    }
    Ok(append(tx, notices)?.count() as u64)
}
