//! One event a request, by the Standard Webhooks specification.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use reqwest::header::CONTENT_TYPE;
use url::Url;

use super::Destination;
use crate::error::bad_input;
use crate::model::Event;
use crate::pool::http_client;
use crate::redact::{Secrets, host_of, with_causes};

const MOST_REPLY_BYTES: usize = 64 << 10;

pub struct Webhook {
    client: reqwest::Client,
    url: Url,
    signer: Option<standardwebhooks::Webhook>,
    secrets: Secrets,
}

impl Webhook {
    pub fn new(url: &str, secret: Option<&str>, timeout: Duration) -> Result<Self> {
        let url = Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| bad_input!("a webhook is an http:// or https:// URL"))?;
        let signer = |secret: &str| {
            standardwebhooks::Webhook::new(secret).ok().filter(|_| secret != "whsec_").ok_or_else(|| {
                bad_input!("a webhook's secret is whsec_ and then base64, such as `openssl rand -base64 32` prints")
            })
        };
        let client = http_client().timeout(timeout);
        let client = if url.scheme() == "http" { client.tls_certs_only([]) } else { client };
        Ok(Self { client: client.build()?, signer: secret.map(signer).transpose()?, secrets: Secrets::of(&url), url })
    }

    fn describe(&self, error: reqwest::Error) -> String {
        self.secrets.scrub(&with_causes(&error.without_url()))
    }

    async fn post(&self, event: &Event) -> Result<(), String> {
        let (body, now) = (event.to_json(), jiff::Timestamp::now().as_second());
        let mut request = self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json");
        request = request.header("webhook-id", &event.id).header("webhook-timestamp", now);
        if let Some(signer) = &self.signer {
            let signature = signer.sign(&event.id, now, body.as_bytes()).map_err(|error| error.to_string())?;
            request = request.header("webhook-signature", signature);
        }
        let mut response = request.body(body).send().await.map_err(|error| self.describe(error))?;
        let status = response.status();
        // The connection is kept only if the reply has been read.
        let mut read = 0;
        while let (true, Ok(Some(chunk))) = (read < MOST_REPLY_BYTES, response.chunk().await) {
            read += chunk.len();
        }
        match status {
            _ if status.is_success() => Ok(()),
            _ if status.is_redirection() => {
                Err(format!("the receiver answered {status}, and redirects are not followed"))
            }
            _ => Err(format!("the receiver answered {status}")),
        }
    }
}

#[async_trait]
impl Destination for Webhook {
    fn batch_size(&self) -> usize {
        1
    }

    async fn send(&self, events: &[&Event]) -> Result<(), (usize, String)> {
        for (sent, event) in events.iter().enumerate() {
            self.post(event).await.map_err(|error| (sent, error))?;
        }
        Ok(())
    }

    async fn probe(&self) -> Result<String, String> {
        let status = self.client.head(self.url.clone()).send().await.map_err(|error| self.describe(error))?.status();
        if status.is_redirection() {
            return Err(format!("{} redirects, which is not followed; give the final URL", host_of(&self.url)));
        }
        let signing = if self.signer.is_some() { "signed" } else { "not signed" };
        Ok(format!("{} answers ({status} to HEAD); events are {signing}", host_of(&self.url)))
    }
}
