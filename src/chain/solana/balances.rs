//! Present balances, each with the finalized slot that the node has read it at.

use alloy_primitives::U256;
use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};

use super::reply::Commitment;
use crate::chain::jsonrpc::{self, request};
use crate::chain::list::List;
use crate::chain::{Account, Answers, PresentBalance, checked_height, malformed};
use crate::model::NATIVE;
use crate::pool::{Fault, FaultKind, Pool, Reply, Route};

/// Some providers take no more keys in one call.
const KEYS_A_CALL: usize = 100;
const CALLS_AT_ONCE: usize = 16;

/// A result with the slot that it is of.
#[derive(Deserialize)]
struct AtSlot<T> {
    context: Context,
    value: T,
}

#[derive(Deserialize)]
struct Context {
    slot: u64,
}

impl Context {
    fn dated(&self, amount: U256) -> Result<PresentBalance, Fault> {
        let slot = checked_height(self.slot)?;
        Ok(PresentBalance { amount, heights: slot..=slot, hash: None })
    }
}

#[derive(Deserialize)]
struct Lamports {
    lamports: u64,
}

/// Null stands for an account that holds nothing.
fn lamports(reply: &Reply, count: usize) -> Result<Vec<PresentBalance>, Fault> {
    let AtSlot { context, value } = jsonrpc::result::<AtSlot<List<Option<Lamports>>>>(reply)?;
    if value.len() != count {
        return Err(malformed(format_args!("{} accounts for {count} keys", value.len())));
    }
    value.iter().map(|held| context.dated(U256::from(held.as_ref().map_or(0, |held| held.lamports)))).collect()
}

/// The sum of an owner's accounts of one mint.
fn tokens(reply: &Reply) -> Result<PresentBalance, Fault> {
    let AtSlot { context, value } = jsonrpc::result::<AtSlot<List<Value>>>(reply)?;
    let amount =
        |held: &Value| held.pointer("/account/data/parsed/info/tokenAmount/amount")?.as_str()?.parse::<u64>().ok();
    let sum: Option<U256> = value.iter().map(|held| amount(held).map(U256::from)).sum();
    context.dated(sum.ok_or_else(|| malformed("a token account without its amount"))?)
}

/// From the route's one endpoint.
pub async fn balances(pool: &Pool, route: Route, accounts: Vec<Account>) -> Answers<PresentBalance> {
    let (coins, others): (Vec<_>, Vec<_>) = accounts.iter().cloned().partition(|account| account.asset == NATIVE);
    let groups: Vec<_> = coins.chunks(KEYS_A_CALL).map(<[Account]>::to_vec).collect();
    let coins = stream::iter(groups).map(|group| of_sol(pool, route, group)).buffered(CALLS_AT_ONCE);
    let mut coins = coins.concat().await.into_iter();
    let others = stream::iter(others).map(|account| of_token(pool, route, account)).buffered(CALLS_AT_ONCE);
    let mut others = others.collect::<Vec<_>>().await.into_iter();
    accounts.iter().filter_map(|account| if account.asset == NATIVE { coins.next() } else { others.next() }).collect()
}

async fn of_sol(pool: &Pool, route: Route, accounts: Vec<Account>) -> Answers<PresentBalance> {
    let (keys, count): (Vec<_>, _) = (accounts.iter().map(|account| &account.address.text).collect(), accounts.len());
    let no_data = json!({ "offset": 0, "length": 0 });
    let config = json!({ "commitment": Commitment::Finalized, "encoding": "base64", "dataSlice": no_data });
    let call = request("getMultipleAccounts", json!([keys, config]));
    match pool.call(route.with_substitute(), call, move |reply| lamports(reply, count)).await {
        Ok(answer) => answer.value.into_iter().map(Ok).collect(),
        // Free plans take only a few keys, and refuse more in words of their own.
        Err(fault) if !matches!(fault.kind, FaultKind::Unreachable | FaultKind::TimedOut) => {
            futures::future::join_all(keys.into_iter().map(|key| of_one_key(pool, route, key))).await
        }
        Err(fault) => vec![Err(fault); count],
    }
}

async fn of_one_key(pool: &Pool, route: Route, key: &str) -> Result<PresentBalance, Fault> {
    let check = |reply: &Reply| {
        let AtSlot { context, value } = jsonrpc::result::<AtSlot<u64>>(reply)?;
        context.dated(U256::from(value))
    };
    let call = request("getBalance", json!([key, { "commitment": Commitment::Finalized }]));
    Ok(pool.call(route, call, check).await?.value)
}

async fn of_token(pool: &Pool, route: Route, Account { address, asset }: Account) -> Result<PresentBalance, Fault> {
    let config = json!({ "commitment": Commitment::Finalized, "encoding": "jsonParsed" });
    let call = request("getTokenAccountsByOwner", json!([address.text, { "mint": asset }, config]));
    Ok(pool.call(route, call, tokens).await?.value)
}
