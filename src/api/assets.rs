//! How amounts are written for people.

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;

use super::reply::{Problem, Reply};
use crate::model::Denomination;
use crate::store::Store;

#[derive(Serialize, ToSchema)]
pub struct KnownAsset {
    chain: String,
    /// As in events.
    asset: String,
    symbol: Option<String>,
    /// An amount is so many digits of a whole unit.
    decimals: Option<u8>,
}

#[derive(Serialize, ToSchema)]
pub struct KnownAssets {
    assets: Vec<KnownAsset>,
}

/// Each chain's coin, and every token that is listed or has been. No other has a symbol, since it could claim any.
#[utoipa::path(get, path = "/v1/assets", responses(
    (status = 200, body = KnownAssets),
    (status = "default", body = Problem),
))]
pub async fn assets(State(store): State<Store>) -> Reply<KnownAssets> {
    let known = |((chain, asset), Denomination { symbol, decimals })| KnownAsset { chain, asset, symbol, decimals };
    Ok(Json(KnownAssets { assets: store.denominations().await?.into_iter().map(known).collect() }))
}
