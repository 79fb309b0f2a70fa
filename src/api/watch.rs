//! The watch list, and rescans.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Query, State};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::reply::{Problem, Reply, page_size};
use crate::model::{MAX_HEIGHT, Role};
use crate::runtime::Runtime;
use crate::store::{HandOut, HandedOut, Removed, Store, Watched, WatchedBranch};
use crate::watch::{Entries, Gap, Row};

const MAX_ADDRESSES: usize = 100_000;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Page {
    /// The `next` of the page before.
    after: Option<String>,
    /// 100 by default. A page holds at most 1,000.
    limit: Option<u64>,
}

#[derive(Serialize, ToSchema)]
pub struct WatchList {
    addresses: Vec<Watched>,
    /// Null on the last page.
    next: Option<String>,
}

/// A page of the watch list.
#[utoipa::path(get, path = "/v1/watch", params(Page), responses(
    (status = 200, body = WatchList),
    (status = "default", body = Problem),
))]
pub async fn list(State(store): State<Store>, page: Result<Query<Page>, QueryRejection>) -> Reply<WatchList> {
    let Page { after, limit } = page?.0;
    let limit = page_size(limit)?;
    let addresses = store.watched(after.as_deref().unwrap_or_default(), limit).await?;
    let next = addresses.last().filter(|_| addresses.len() as u64 == limit).map(|last| last.cursor.clone());
    Ok(Json(WatchList { addresses, next }))
}

#[derive(Serialize, ToSchema)]
pub struct Wallets {
    branches: Vec<WatchedBranch>,
    /// Null on the last page.
    next: Option<String>,
}

/// A page of the wallets, with a line for each branch on each chain. Their addresses are in the watch list.
#[utoipa::path(get, path = "/v1/watch/wallets", params(Page), responses(
    (status = 200, body = Wallets),
    (status = "default", body = Problem),
))]
pub async fn wallets(State(store): State<Store>, page: Result<Query<Page>, QueryRejection>) -> Reply<Wallets> {
    let Page { after, limit } = page?.0;
    let limit = page_size(limit)?;
    let branches = store.branches(after.as_deref().unwrap_or_default(), limit).await?;
    let next = branches.last().filter(|_| branches.len() as u64 == limit).map(|last| last.cursor.clone());
    Ok(Json(Wallets { branches, next }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Next {
    /// The descriptor, the key or the wallet's label. Without it, the only wallet for deposits.
    #[serde(alias = "descriptor", alias = "address")]
    wallet: Option<String>,
    /// Comes with each of the address's events, such as an invoice's number.
    label: Option<String>,
    /// Needed if the wallet is on chains that spell its addresses differently.
    chain: Option<String>,
}

/// Hands out a wallet's next unused address. It is watched from the reply on, and no worker gives it again.
#[utoipa::path(post, path = "/v1/watch/next", request_body = Next, responses(
    (status = 200, body = HandedOut),
    (status = "default", body = Problem),
))]
pub async fn next(State(store): State<Store>, next: Result<Json<Next>, JsonRejection>) -> Reply<HandedOut> {
    let Next { wallet, label, chain } = next?.0;
    Ok(Json(store.hand_out(HandOut { chain, wallet, label }).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "expected an address, or an object with address, label, memo, gap and \
                 role (deposit, payout or treasury)")]
enum Listed {
    Plain(String),
    Labelled {
        address: String,
        label: Option<String>,
        memo: Option<String>,
        role: Option<Role>,
        #[schema(value_type = Option<u64>)]
        gap: Option<Gap>,
    },
}

/// One address, or up to 100,000 in `addresses`. If any is wrong, nothing changes.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Change {
    /// An address, an output descriptor or an extended public key.
    #[serde(alias = "descriptor", alias = "wallet")]
    address: Option<String>,
    label: Option<String>,
    memo: Option<String>,
    /// Without it an address keeps the role that it has, or is a `deposit` address.
    role: Option<Role>,
    /// How many unused addresses to watch of a wallet. Without it, a wallet keeps its gap, or has 20.
    #[schema(value_type = Option<u64>)]
    gap: Option<Gap>,
    #[serde(default)]
    addresses: Vec<Listed>,
    /// Without it, every chain on which the address is one.
    chain: Option<String>,
    /// When adding: also report what they received and sent from this block on.
    since: Option<u64>,
    /// When adding: they have never been paid, so `--seed-coins` need not search for them.
    #[serde(default)]
    unused: bool,
}

impl Change {
    /// The list and then the single address. What a listed one leaves out, it takes from the change as a whole.
    fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let shared = Row {
            address: "",
            label: self.label.as_deref().unwrap_or_default(),
            memo: self.memo.as_deref().unwrap_or_default(),
            role: self.role,
            gap: self.gap,
        };
        let listed = self.addresses.iter().map(move |listed| match listed {
            Listed::Plain(address) => Row { address, ..shared },
            Listed::Labelled { address, label, memo, role, gap } => Row {
                address,
                label: label.as_deref().unwrap_or(shared.label),
                memo: memo.as_deref().unwrap_or(shared.memo),
                role: role.or(shared.role),
                gap: gap.or(shared.gap),
            },
        });
        listed.chain(self.address.as_deref().map(|address| Row { address, ..shared }))
    }

    async fn entries(self, store: &Store) -> Result<Arc<Entries>, Problem> {
        if !(1..=MAX_ADDRESSES).contains(&(self.addresses.len() + self.address.iter().len())) {
            return Err(Problem::bad_request(format!("give an address, or 1 to {MAX_ADDRESSES} in addresses")));
        }
        let format = store.formats(self.chain.as_deref()).await?;
        let read = move || {
            let mut entries = Entries::from_list(self.rows(), format)?;
            entries.are_unused = self.unused;
            anyhow::Ok(entries)
        };
        Ok(Arc::new(Runtime::real().compute(read).await?))
    }
}

#[derive(Serialize, ToSchema)]
pub struct Added {
    /// How many are new or changed.
    added: u64,
}

/// Watches addresses, in every block that is committed after the reply.
#[utoipa::path(post, path = "/v1/watch", request_body = Change, responses(
    (status = 200, body = Added),
    (status = "default", body = Problem),
))]
pub async fn add(State(store): State<Store>, change: Result<Json<Change>, JsonRejection>) -> Reply<Added> {
    let change = change?.0;
    let chain = change.chain.clone();
    let since = change.since.map(|since| since.min(MAX_HEIGHT));
    Ok(Json(Added { added: store.watch(chain, change.entries(&store).await?, since).await? }))
}

/// Stops watching addresses. One address may be given in the query instead: `?address=…`.
#[utoipa::path(delete, path = "/v1/watch", request_body = Option<Change>, responses(
    (status = 200, body = Removed),
    (status = "default", body = Problem),
))]
pub async fn remove(
    State(store): State<Store>,
    query: Result<Query<Change>, QueryRejection>,
    body: Result<Json<Change>, JsonRejection>,
) -> Reply<Removed> {
    let query = query?.0;
    let change = if query.address.is_some() {
        query
    } else {
        let body = body?.0;
        Change { chain: body.chain.or(query.chain), memo: body.memo.or(query.memo), ..body }
    };
    Ok(Json(store.unwatch(change.chain.clone(), change.entries(&store).await?).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rescan {
    from: u64,
    to: u64,
    /// Needed if the store holds several.
    chain: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Queued {
    /// How many of the blocks had been read or skipped.
    queued: u64,
    /// Why the rescan may not find what it is meant to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    warnings: Vec<String>,
}

/// Queues blocks to be read again. Nothing is reported twice.
#[utoipa::path(post, path = "/v1/rescan", request_body = Rescan, responses(
    (status = 200, body = Queued),
    (status = "default", body = Problem),
))]
pub async fn rescan(State(store): State<Store>, rescan: Result<Json<Rescan>, JsonRejection>) -> Reply<Queued> {
    let Rescan { from, to, chain } = rescan?.0;
    let warnings = store.warnings(chain.as_deref()).await?.iter().map(ToString::to_string).collect();
    Ok(Json(Queued { queued: store.rescan(chain, from..=to).await?, warnings }))
}
