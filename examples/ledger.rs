//! A ledger that credits each deposit once, whether it reads events by cursor or is sent them.
//!
//!     cargo run --example ledger -- cursor http://127.0.0.1:8080 ledger.db native
//!     CHAINTAP_WEBHOOK_SECRET=whsec_… cargo run --example ledger -- webhook 127.0.0.1:9000 ledger.db native
//!
//! The assets that it lists come last.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use rusqlite::Connection;
use serde::Deserialize;

#[derive(Deserialize)]
struct Event {
    seq: i64,
    r#type: String,
    transfer_id: String,
    chain: String,
    asset: String,
    amount: String,
    label: Option<String>,
    own_funds: bool,
}

struct Ledger {
    db: Connection,
    assets: Vec<String>,
}

impl Ledger {
    fn open(path: &str, assets: &[String]) -> Result<Self> {
        let db = Connection::open(path)?;
        db.execute_batch(
            "CREATE TABLE IF NOT EXISTS credits
                 (transfer_id TEXT PRIMARY KEY, customer TEXT, chain TEXT, asset TEXT, amount TEXT);
             CREATE TABLE IF NOT EXISTS cursor AS SELECT 0 AS seq",
        )?;
        Ok(Self { db, assets: assets.to_vec() })
    }

    fn cursor(&self) -> Result<i64> {
        Ok(self.db.query_row("SELECT seq FROM cursor", [], |row| row.get(0))?)
    }

    /// The credit and the cursor commit together, so an event that comes twice counts once.
    fn apply(&mut self, event: Event) -> Result<()> {
        let tx = self.db.transaction()?;
        if tx.execute("UPDATE cursor SET seq = ?1 WHERE seq < ?1", [event.seq])? == 0 {
            return Ok(());
        }
        match event.r#type.as_str() {
            // Anyone can make a token, and a sweep between our own addresses is nobody's deposit.
            "deposit.confirmed" if self.assets.contains(&event.asset) && !event.own_funds => {
                let credit = (event.transfer_id, event.label, event.chain, event.asset, event.amount);
                tx.execute("INSERT INTO credits VALUES (?, ?, ?, ?, ?)", credit)?
            }
            // This finds a credit only after an operator's rewind.
            "deposit.reverted" => tx.execute("DELETE FROM credits WHERE transfer_id = ?", [event.transfer_id])?,
            _ => 0,
        };
        Ok(tx.commit()?)
    }
}

async fn pull(mut ledger: Ledger, api: &str) -> Result<()> {
    #[derive(Deserialize)]
    struct Page {
        events: Vec<Event>,
    }
    #[allow(deprecated, reason = "it is the TLS provider that chaintap is built with")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let (client, token) = (reqwest::Client::new(), std::env::var("CHAINTAP_API_TOKEN").unwrap_or_default());
    loop {
        let request = client.get(format!("{api}/v1/events?after={}&limit=1000", ledger.cursor()?)).bearer_auth(&token);
        let Page { events } = serde_json::from_slice(&request.send().await?.error_for_status()?.bytes().await?)?;
        if events.is_empty() {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        events.into_iter().try_for_each(|event| ledger.apply(event))?;
    }
}

async fn listen(ledger: Ledger, address: &str) -> Result<()> {
    let secret = std::env::var("CHAINTAP_WEBHOOK_SECRET").context("CHAINTAP_WEBHOOK_SECRET")?;
    let shared = Arc::new((standardwebhooks::Webhook::new(&secret)?, Mutex::new(ledger)));
    let receive = move |headers: HeaderMap, body: Bytes| {
        let (verifier, ledger) = &*shared;
        let apply = || ledger.lock().expect("no panic holds it").apply(serde_json::from_slice(&body)?);
        // Any answer but 2xx makes chaintap send the event again.
        std::future::ready(match verifier.verify(&body, &headers) {
            Ok(()) => apply().map_or(StatusCode::INTERNAL_SERVER_ERROR, |()| StatusCode::NO_CONTENT),
            Err(_) => StatusCode::UNAUTHORIZED,
        })
    };
    let routes = axum::Router::new().route("/", axum::routing::post(receive));
    Ok(axum::serve(tokio::net::TcpListener::bind(address).await?, routes).await?)
}

#[tokio::main]
async fn main() -> Result<()> {
    match &std::env::args().collect::<Vec<_>>()[1..] {
        [way, api, file, assets @ ..] if way == "cursor" => pull(Ledger::open(file, assets)?, api).await,
        [way, address, file, assets @ ..] if way == "webhook" => listen(Ledger::open(file, assets)?, address).await,
        _ => bail!("usage: ledger cursor API_URL FILE ASSET… | ledger webhook ADDRESS FILE ASSET…"),
    }
}
