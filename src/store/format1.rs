//! Format 1: its tables, and what the upgrade works out for the events that are already there.

use std::collections::BTreeMap;

use anyhow::Result;

use super::datasets::{self, ColumnType};
use super::events::last_seq;
use super::sql::{Syntax, Tx, list, values};
use crate::model::NATIVE;

/// Events in one statement, which PostgreSQL must end before it is taken to be gone.
const BATCH: usize = 100_000;

/// The columns of its datasets that were not text.
const COLUMN_TYPES: [(ColumnType, &str); 5] = [
    (ColumnType::Time, "timestamp"),
    (ColumnType::Flag, "is_coinbase reverted success verified"),
    (ColumnType::Bytes, "data extra_data input output script"),
    (
        ColumnType::Amount,
        "amount amount_gwei base_fee_per_gas effective_gas_price gas_price max_fee_per_gas max_priority_fee_per_gas \
         output_value token_id value",
    ),
    (
        ColumnType::Integer,
        "action_index bits block_number cpu_usage_us cumulative_gas_used gas gas_limit gas_used global_sequence \
         input_count input_index lock_time log_index net_usage_words nonce output_count output_index schedule_version \
         sequence size spent_output_index transaction_count transaction_index transaction_type validator_index version \
         withdrawal_index",
    ),
];

/// The released script cannot be edited, so it keeps two habits that no other statement has: its one pair of bare braces
/// is an empty JSON object, and `BIGINT` stands for the database's integer.
pub fn script(Syntax { serial, integer, bytes, amount, clustered, .. }: &Syntax) -> String {
    let script = format!(
        include_str!("migrations/1.sql"),
        "{}",
        serial = serial,
        bytes = bytes,
        amount = amount,
        clustered = clustered
    );
    script.replace("BIGINT", integer)
}

/// Format 1 did not record the types of its datasets' columns, but each name had only one.
pub fn record_column_types(tx: &mut Tx) -> Result<()> {
    for table in tx.all::<String>("SELECT name FROM datasets", &[])? {
        for column in tx.columns(&table)? {
            let listed = COLUMN_TYPES.iter().find(|(_, names)| names.split(' ').any(|name| name == column));
            datasets::record_type(tx, &table, &column, listed.map_or(ColumnType::Text, |(kind, _)| *kind))?;
        }
    }
    Ok(())
}

/// Format 1 had no roles, so a deposit is a customer's unless it says `own_funds` or its token was not listed.
pub fn mark_creditable(tx: &mut Tx) -> Result<()> {
    let (last, any) = (last_seq(tx)?, tx.syntax().any);
    let batches = || (0..last).step_by(BATCH).map(|after| (after, after + BATCH as u64));
    let mut latest_events = BTreeMap::<String, BTreeMap<String, u64>>::new();
    for (after, through) in batches() {
        let statement = "SELECT chain, asset, MAX(seq) FROM events WHERE seq > $1 AND seq <= $2 GROUP BY chain, asset";
        for (chain, asset, seq) in tx.all(statement, &values![after, through])? {
            latest_events.entry(chain).or_default().insert(asset, seq);
        }
    }
    for (chain, latest_events) in latest_events {
        let accepted = accepted_assets(latest_events, list_length(tx, &chain)?);
        for (after, through) in batches() {
            tx.execute(
                &format!("UPDATE events SET creditable = TRUE WHERE seq > $1 AND seq <= $2 AND chain = $3 AND asset = {any}($4) \
                 AND type LIKE 'deposit.%' AND NOT own_funds"),
                &values![after, through, chain, list(&accepted)],
            )?;
        }
    }
    Ok(())
}

/// How many assets the chain's latest worker had listed. Of the list itself the store has only a digest.
fn list_length(tx: &mut Tx, chain: &str) -> Result<usize> {
    let statement = "SELECT settings FROM workers WHERE job = $1 ORDER BY beat_at DESC LIMIT 1";
    let settings = tx.first::<String>(statement, &values![chain])?.unwrap_or_default();
    let settings: BTreeMap<String, String> = serde_json::from_str(&settings).unwrap_or_default();
    let count = settings.get("assets").and_then(|summary| summary.split_once(" listed")?.0.parse().ok());
    Ok(count.unwrap_or(0))
}

/// Only listed tokens are reported, so those of a list are the ones that were reported last.
fn accepted_assets(mut latest_events: BTreeMap<String, u64>, list_length: usize) -> Vec<String> {
    latest_events.remove(NATIVE);
    let mut tokens: Vec<_> = latest_events.into_iter().collect();
    tokens.sort_by_key(|(_, seq)| std::cmp::Reverse(*seq));
    tokens.into_iter().take(list_length).map(|(token, _)| token).chain([NATIVE.to_owned()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_from_before_the_list_are_not_accepted() {
        let latest = || [("spam", 3), (NATIVE, 9), ("usdc", 8)].map(|(asset, seq)| (asset.to_owned(), seq)).into();
        assert_eq!(accepted_assets(latest(), 1), ["usdc", NATIVE]);
        assert_eq!(accepted_assets(latest(), 0), [NATIVE]);
    }
}
