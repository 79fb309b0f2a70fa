//! Present balances, which are those of a node's head.

use alloy_primitives::U256;
use async_trait::async_trait;
use serde_json::json;

use super::client::{Client, info, request};
use super::wire;
use crate::chain::list::List;
use crate::chain::{Account, Answers, PresentBalance, PresentBalances, between_looks, from_any, malformed};
use crate::model::BlockId;
use crate::pool::{Fault, Needs, Reply, Route};

/// Reads `["1.0000 EOS"]`, which has as many decimals as the token. An account that never held any has `[]`.
fn amount(reply: &Reply, symbol: &str) -> Result<U256, Fault> {
    let quantities: List<&str> = wire::parse(reply)?;
    let mut own = quantities.iter().filter_map(|quantity| quantity.strip_suffix(symbol)?.strip_suffix(' '));
    let Some(number) = own.next() else { return Ok(U256::ZERO) };
    number.replacen('.', "", 1).parse::<u64>().map(U256::from).map_err(malformed)
}

#[async_trait]
impl PresentBalances for Client {
    async fn now(&self, accounts: Vec<Account>) -> Answers<PresentBalance> {
        let ask = |_, route, accounts| {
            between_looks(accounts, move || self.head_block(route), move |account| self.balance(account, route))
        };
        from_any(&self.pool, Needs::Head(0), &accounts, ask).await
    }
}

impl Client {
    async fn head_block(&self, route: Route) -> Result<BlockId, Fault> {
        let chain_head = info(&self.pool, route).await?.chain_head;
        Ok(BlockId {
            height: chain_head.head,
            hash: chain_head.head_hash.ok_or_else(|| malformed("it names no head"))?,
        })
    }

    async fn balance(&self, Account { address, asset }: Account, route: Route) -> Result<U256, Fault> {
        let (contract, symbol) = asset.split_once(':').unwrap_or_default();
        let call = json!({ "code": contract, "account": address.text, "symbol": symbol });
        let symbol = symbol.to_owned();
        let check = move |reply: &Reply| amount(reply, &symbol);
        Ok(self.pool.call(route, request("/v1/chain/get_currency_balance", call), check).await?.value)
    }
}
