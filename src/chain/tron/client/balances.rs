//! Present balances. They are those of the solid block, or on a port that lacks its calls those of the head.

use alloy_primitives::U256;
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::Client;
use super::calls::{ACCOUNT, CONSTANT_CALL, Call, HEADER, request};
use crate::chain::list::List;
use crate::chain::tron::account::Account;
use crate::chain::tron::reply;
use crate::chain::tron::wire::Hex;
use crate::chain::{self, Answers, PresentBalance, PresentBalances, between_looks, from_any, malformed};
use crate::model::NATIVE;
use crate::pool::{EndpointId, Fault, FaultKind, Needs, Reply, Route};

/// Picks one of a call's two paths.
type Path = fn(Call) -> &'static str;

/// The reply of `getaccount`.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Held<'a> {
    balance: u64,
    #[serde(rename = "assetV2")]
    tokens: List<HeldToken<'a>>,
}

#[derive(Deserialize)]
struct HeldToken<'a> {
    key: &'a str,
    #[serde(default)]
    value: u64,
}

/// The reply of `triggerconstantcontract`.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Returned<'a> {
    result: CallResult,
    constant_result: List<Hex<'a>>,
}

/// It says `true` of a call that has reverted too, but then has a message.
#[derive(Default, Deserialize)]
#[serde(default)]
struct CallResult {
    message: Option<String>,
}

/// Of TRX or of a TRC-10 token.
fn held(reply: &Reply, asset: &str) -> Result<U256, Fault> {
    let held = reply::parse_optional::<Held>(reply)?.unwrap_or_default();
    let token = || held.tokens.iter().find(|token| token.key == asset).map_or(0, |token| token.value);
    Ok(U256::from(if asset == NATIVE { held.balance } else { token() }))
}

fn returned(reply: &Reply) -> Result<U256, Fault> {
    let Returned { result, constant_result } = reply::parse(reply)?;
    if let Some(message) = result.message {
        let text = const_hex::decode(&message).map_or(message, |bytes| String::from_utf8_lossy(&bytes).into_owned());
        let cure = if text.contains("support constant") { "; on the node, set vm.supportConstant = true" } else { "" };
        return Err(FaultKind::Unprovable.because(format!("its balanceOf fails: {text}{cure}")));
    }
    let bytes = constant_result.first().map(|hex| hex.bytes()).transpose()?.unwrap_or_default();
    bytes.first_chunk::<32>().map(|word| U256::from_be_bytes(*word)).ok_or_else(|| malformed("it holds no balance"))
}

#[async_trait]
impl PresentBalances for Client {
    async fn now(&self, accounts: Vec<chain::Account>) -> Answers<PresentBalance> {
        from_any(&self.pool, Needs::Head(0), &accounts, |endpoint, route, accounts| {
            self.balances(endpoint, route, accounts)
        })
        .await
    }
}

impl Client {
    async fn balances(
        &self,
        endpoint: EndpointId,
        route: Route,
        accounts: Vec<chain::Account>,
    ) -> Answers<PresentBalance> {
        let path: Path = match self.latest_header(endpoint, HEADER.solid).await {
            Err(fault) if fault.kind == FaultKind::Unsupported => |call| call.full,
            _ => |call| call.solid,
        };
        let latest = || self.latest_header(endpoint, path(HEADER));
        between_looks(accounts, latest, |account| self.balance(account, path, route)).await
    }

    async fn balance(&self, account: chain::Account, path: Path, route: Route) -> Result<U256, Fault> {
        let (owner, asset) = (const_hex::encode(&account.address.key), account.asset);
        let answer = match Account::parse(&asset) {
            Ok(token) => {
                let call = json!({
                    "owner_address": owner, "contract_address": const_hex::encode(token.key()),
                    "function_selector": "balanceOf(address)", "parameter": format!("{:0>64}", &owner[2..]),
                });
                self.pool.call(route, request(path(CONSTANT_CALL), &call), returned).await
            }
            Err(_) => {
                let request = request(path(ACCOUNT), &json!({ "address": owner }));
                self.pool.call(route, request, move |reply| held(reply, &asset)).await
            }
        };
        Ok(answer?.value)
    }
}
