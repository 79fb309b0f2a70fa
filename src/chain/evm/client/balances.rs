//! Balances at a block: the coin's by a proof where a node gives one, and a token's by its `balanceOf`.

use std::collections::BTreeMap;

use alloy_primitives::{Address, B256, U256};
use async_trait::async_trait;
use serde_json::json;
use serde_json::value::RawValue;

use super::heads::{WireHeader, header_at};
use super::{Client, quantity};
use crate::chain::batches::Calls;
use crate::chain::evm::account::AccountProof;
use crate::chain::evm::check;
use crate::chain::evm::header::{Header, block_hash};
use crate::chain::evm::hex::Hex;
use crate::chain::{Account, Answers, Balance, DatedBalances, from_any, jsonrpc, malformed};
use crate::model::{BlockHash, Height, NATIVE};
use crate::pool::{EndpointId, Fault, FaultKind, Needs, Reply, Route};

const BALANCE_OF: &str = "0x70a08231";
/// How nodes say that they no longer have a block's state, or cannot prove it.
const STATE_IS_GONE: [&str; 9] = [
    "historical state",
    "state available",
    "state is not available",
    "state not available",
    "pruning",
    "proof window",
    "too old",
    "only for the 'latest'",
    "required data unavailable",
];

fn parsed<'a, T: serde::Deserialize<'a>>(result: Result<&'a RawValue, Fault>) -> Result<T, Fault> {
    let classed = |fault: Fault| match fault.message.to_lowercase() {
        text if STATE_IS_GONE.iter().any(|phrase| text.contains(phrase)) => Fault { kind: FaultKind::Absent, ..fault },
        text if text.contains("revert") => FaultKind::Unprovable.because(format!("its balanceOf fails: {fault}")),
        _ => fault,
    };
    serde_json::from_str(result.map_err(classed)?.get()).map_err(malformed)
}

/// What a call of `balanceOf` has returned. Where there is no contract, that is nothing.
fn returned(returned: Hex) -> Result<Balance, Fault> {
    let word = match returned.digits()? {
        [] => return Ok(Balance { is_void: true, ..Balance::unproved(U256::ZERO) }),
        digits => digits.get(..64).ok_or_else(|| FaultKind::Unprovable.because("its balanceOf gives no number"))?,
    };
    Hex::Digits(word).amount().map(Balance::unproved)
}

#[async_trait]
impl DatedBalances for Client {
    async fn at(&self, height: Height, held: Option<&BlockHash>, accounts: Vec<Account>) -> Answers<Balance> {
        let mut by_asset: BTreeMap<&str, Vec<(usize, Address)>> = BTreeMap::new();
        for (index, account) in accounts.iter().enumerate() {
            by_asset.entry(&account.asset).or_default().push((index, Address::from_slice(&account.address.key)));
        }
        let mut answers = Vec::new();
        for (asset, owners) in by_asset {
            let (indices, owners): (Vec<_>, Vec<_>) = owners.into_iter().unzip();
            let balances = match asset {
                NATIVE => self.coins(height, held, owners).await,
                token => self.tokens(height, token, &owners).await,
            };
            answers.extend(indices.into_iter().zip(balances));
        }
        answers.sort_by_key(|(index, _)| *index);
        answers.into_iter().map(|(_, balance)| balance).collect()
    }
}

impl Client {
    fn many(
        &self,
        endpoint: EndpointId,
        route: Route,
        method: &'static str,
        params: Vec<serde_json::Value>,
    ) -> Calls<'_> {
        Calls { pool: &self.pool, endpoint, route, method, params }
    }

    /// A node's word takes the place of a proof that none gives, but never of one that is false.
    async fn coins(&self, height: Height, held: Option<&BlockHash>, owners: Vec<Address>) -> Answers<Balance> {
        let state_root = match self.state_root(height, held).await {
            Ok(state_root) => state_root,
            Err(fault) => return vec![Err(fault); owners.len()],
        };
        let Some(state_root) = state_root else { return self.unproved_coins(height, &owners).await };
        let mut balances = self.proved_coins(height, state_root, &owners).await;
        let lacks_proof = |index: &usize| balances[*index].as_ref().is_err_and(|fault| fault.kind != FaultKind::False);
        let lacking: Vec<_> = (0..owners.len()).filter(lacks_proof).collect();
        let words = self.unproved_coins(height, &lacking.iter().map(|index| owners[*index]).collect::<Vec<_>>()).await;
        lacking.into_iter().zip(words).for_each(|(index, word)| balances[index] = word);
        balances
    }

    /// That of the block which the store holds. `None` where no account can be proved against it.
    async fn state_root(&self, height: Height, held: Option<&BlockHash>) -> Result<Option<B256>, Fault> {
        // A genesis block is written by hand, and need not have the true root.
        let is_provable = height > 0 && self.rules.checks.include(check::HEADER) && self.rules.has_plain_state();
        let Some(held) = held.filter(|_| is_provable).cloned() else { return Ok(None) };
        let rules = self.rules.clone();
        let check = move |reply: &Reply| {
            let header = Header::verified(&jsonrpc::filled::<WireHeader>(reply)?, &rules)?;
            match block_hash(header.hash) == held {
                true => Ok(header.state_root.filter(|root| !root.is_zero())),
                false => {
                    Err(FaultKind::False.because(format!("its block {height} is not {held}, which the store holds")))
                }
            }
        };
        from_any(&self.pool, Needs::Head(height), &[()], |_, route, _| {
            let call = self.pool.call(route, header_at(&quantity(height)), check.clone());
            async { vec![call.await.map(|answer| answer.value)] }
        })
        .await
        .remove(0)
    }

    async fn proved_coins(&self, height: Height, state_root: B256, owners: &[Address]) -> Answers<Balance> {
        let ask = |endpoint, route: Route, owners: Vec<Address>| {
            let params = owners.iter().map(|owner| json!([format!("{owner:#x}"), [], quantity(height)])).collect();
            self.many(endpoint, route.attempts(3), "eth_getProof", params).make(
                move |index, result: Result<&RawValue, _>| {
                    let amount = parsed::<AccountProof>(result)?.balance(owners[index], state_root)?;
                    Ok(Balance { verified: true, ..Balance::unproved(amount) })
                },
            )
        };
        from_any(&self.pool, Needs::Head(height), owners, ask).await
    }

    async fn unproved_coins(&self, height: Height, owners: &[Address]) -> Answers<Balance> {
        let ask = |endpoint, route, owners: Vec<Address>| {
            let params = owners.iter().map(|owner| json!([format!("{owner:#x}"), quantity(height)])).collect();
            self.many(endpoint, route, "eth_getBalance", params)
                .make(|_, result: Result<&RawValue, _>| parsed::<Hex>(result)?.amount().map(Balance::unproved))
        };
        from_any(&self.pool, Needs::Head(height), owners, ask).await
    }

    async fn tokens(&self, height: Height, token: &str, owners: &[Address]) -> Answers<Balance> {
        let ask = |endpoint, route, owners: Vec<Address>| {
            let call = |owner: &Address| json!({ "to": token, "data": format!("{BALANCE_OF}{:x}", owner.into_word()) });
            let params = owners.iter().map(|owner| json!([call(owner), quantity(height)])).collect();
            self.many(endpoint, route, "eth_call", params)
                .make(|_, result: Result<&RawValue, _>| returned(parsed(result)?))
        };
        from_any(&self.pool, Needs::Head(height), owners, ask).await
    }
}
