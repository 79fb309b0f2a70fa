//! The HTTP API, the metrics and the status page. All but `explain` are views of the store.

mod assets;
mod events;
mod explain;
mod guard;
mod health;
mod metrics;
mod notices;
mod page;
mod reply;
mod tokens;
mod watch;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::routing::get;
use axum::serve::ListenerExt;
use axum::{Extension, Json, Router, middleware};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use self::explain::Desk;
pub use self::guard::Guard;
use self::reply::{MAX_BODY_BYTES, Problem};
pub use self::tokens::Tokens;
use crate::store::Store;

/// A request gets an answer soon, even while the database is away.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(OpenApi)]
#[openapi(
    info(title = "chaintap", version = "1", description = "Events by cursor, the watch list, and status."),
    security(("token" = [])),
)]
struct Document;

/// A bound address, and who may use it.
pub struct Api {
    listener: TcpListener,
    pub guard: Guard,
}

impl Api {
    /// It refuses any address but loopback unless a token is set.
    pub async fn bind(address: SocketAddr) -> Result<Self> {
        let guard = Guard::new(address)?;
        let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        Ok(Self { listener, guard })
    }

    /// Returns only if it fails. Dropping it closes its connections, once their requests are answered.
    pub async fn serve(self, store: Store, desk: Arc<Desk>) -> anyhow::Error {
        if let Ok(address) = self.listener.local_addr() {
            tracing::info!("the status page and the API are at http://{address}/");
        }
        let listener = self.listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        let closing = CancellationToken::new();
        let _close = closing.clone().drop_guard();
        let routes = router(store.with_patience(PATIENCE), self.guard);
        let routes = routes.layer(Extension(desk)).layer(Extension(closing.clone()));
        let served = axum::serve(listener, routes).with_graceful_shutdown(closing.cancelled_owned()).await;
        served.err().map_or_else(|| anyhow::anyhow!("the API has stopped"), Into::into)
    }
}

fn router(store: Store, guard: Guard) -> Router {
    let (routes, mut document) = OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(events::events))
        .routes(routes!(events::stream))
        .routes(routes!(notices::notices))
        .routes(routes!(explain::explain))
        .routes(routes!(assets::assets))
        .routes(routes!(watch::list, watch::add, watch::remove))
        .routes(routes!(watch::next))
        .routes(routes!(watch::wallets))
        .routes(routes!(watch::rescan))
        .routes(routes!(health::status))
        .routes(routes!(health::health))
        .routes(routes!(metrics::metrics))
        .split_for_parts();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    routes
        .route("/openapi.json", get(Json(document)))
        .merge(page::routes())
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "there is no such route; see /openapi.json"))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "the route has no such method")
        })
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(Extension(guard.clone()))
        .layer(middleware::from_fn_with_state(guard, guard::admit))
        .with_state(store)
}
