//! A ledger that credits each deposit once, whether it reads events by cursor or is sent them, and also when
//! chaintap's store is restored or rebuilt.
//!
//!     cargo run --example ledger -- cursor http://127.0.0.1:8080 ledger.db
//!     CHAINTAP_WEBHOOK_SECRET=whsec_… cargo run --example ledger -- webhook 127.0.0.1:9000 ledger.db
//!
//! Assets may follow, such as `native`, if it is to keep accounts in those alone.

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
    id: String,
    r#type: String,
    transfer_id: String,
    chain: String,
    block_hash: String,
    asset: String,
    amount: String,
    label: Option<String>,
    creditable: bool,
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
                 (transfer_id TEXT PRIMARY KEY, block_hash TEXT, customer TEXT, chain TEXT, asset TEXT, amount TEXT);
             CREATE TABLE IF NOT EXISTS applied (id TEXT PRIMARY KEY);
             CREATE TABLE IF NOT EXISTS cursor AS SELECT 0 AS seq, '' AS id",
        )?;
        Ok(Self { db, assets: assets.to_vec() })
    }

    /// As a query.
    fn cursor(&self) -> Result<String> {
        let (seq, id): (Option<i64>, String) =
            self.db.query_row("SELECT seq, id FROM cursor", [], |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(seq.map_or(String::new(), |seq| format!("&after={seq}&after_id={id}")))
    }

    /// With no cursor at all, since 0 is refused once the log has been pruned.
    fn start_over(&self) -> Result<()> {
        Ok(self.db.execute_batch("UPDATE cursor SET seq = NULL")?)
    }

    /// The credit and the event's id commit together, so an event that comes twice counts once. Its `seq` would not
    /// do for that, since a restored store numbers events anew.
    fn apply(&mut self, event: Event) -> Result<()> {
        let Event { seq, id, r#type, transfer_id, chain, block_hash, asset, amount, label, creditable } = event;
        let tx = self.db.transaction()?;
        tx.execute("UPDATE cursor SET seq = ?, id = ?", (seq, &id))?;
        let is_new = tx.execute("INSERT OR IGNORE INTO applied VALUES (?)", [&id])? == 1;
        let is_booked = is_new && creditable && (self.assets.is_empty() || self.assets.contains(&asset));
        match r#type.as_str() {
            "deposit.confirmed" if is_booked => {
                let credit = (transfer_id, block_hash, label, chain, asset, amount);
                tx.execute("INSERT OR IGNORE INTO credits VALUES (?, ?, ?, ?, ?, ?)", credit)?
            }
            // This finds a credit only after an operator's rewind.
            "deposit.reverted" if is_booked => {
                tx.execute("DELETE FROM credits WHERE transfer_id = ? AND block_hash = ?", [transfer_id, block_hash])?
            }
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
        let url = format!("{api}/v1/events?limit=1000{}", ledger.cursor()?);
        let reply = client.get(url).bearer_auth(&token).send().await?;
        if reply.status() == StatusCode::CONFLICT {
            ledger.start_over()?;
            continue;
        }
        let Page { events } = serde_json::from_slice(&reply.error_for_status()?.bytes().await?)?;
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
        _ => bail!("usage: ledger cursor API_URL FILE [ASSET…] | ledger webhook ADDRESS FILE [ASSET…]"),
    }
}
