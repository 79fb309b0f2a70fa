//! One event a request, by the Standard Webhooks specification.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::StatusCode;
use reqwest::header::CONTENT_TYPE;
use url::Url;

use super::{Destination, Refusal, Retry, Undelivered};
use crate::error::bad_input;
use crate::model::Message;
use crate::pool::{http_client, retry_after};
use crate::redact::{Secrets, host_of, with_causes};

const MOST_REPLY_BYTES: usize = 64 << 10;
/// Deposits wait for it, so a receiver that asks for more is tried again anyway.
const LONGEST_RETRY_AFTER: Duration = Duration::from_mins(10);
/// What the specification asks of a secret.
const SECRET_BYTES: std::ops::RangeInclusive<usize> = 24..=64;

/// Any 2xx acknowledges an event, and 410 stops the relay. Redirects are not followed.
pub struct Webhook {
    client: reqwest::Client,
    url: Url,
    /// More than one while a secret is being replaced.
    signers: Vec<standardwebhooks::Webhook>,
    secrets: Secrets,
}

fn signer(secret: &str) -> Result<standardwebhooks::Webhook> {
    let wrong = || bad_input!("a webhook's secret is whsec_ and then base64, such as `openssl rand -base64 32` prints");
    let key = BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret));
    let key = key.ok().filter(|key| !key.is_empty()).ok_or_else(wrong)?;
    if !SECRET_BYTES.contains(&key.len()) {
        tracing::warn!(
            "a webhook's secret should have 24 to 64 bytes, and a short one can be guessed; this has {}. To replace it, \
             give the new one beside it until the receiver has changed over",
            key.len()
        );
    }
    standardwebhooks::Webhook::from_bytes(key).map_err(|_| wrong())
}

impl Webhook {
    /// Signs with every secret, or with none not at all. `timeout` covers one whole request.
    pub fn new(url: &str, secrets: &[&str], timeout: Duration) -> Result<Self> {
        let url = Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| bad_input!("a webhook is an http:// or https:// URL"))?;
        let signers = secrets.iter().copied().map(signer).collect::<Result<_>>()?;
        let client = http_client().timeout(timeout);
        let client = if url.scheme() == "http" { client.tls_certs_only([]) } else { client };
        Ok(Self { client: client.build()?, signers, secrets: Secrets::of(&url), url })
    }

    fn describe(&self, error: reqwest::Error) -> String {
        self.secrets.scrub(&with_causes(&error.without_url()))
    }

    async fn post(&self, event: &Message) -> Result<(), Refusal> {
        let body = event.json.clone();
        let now = jiff::Timestamp::now().as_second();
        let mut request = self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json");
        request = request.header("webhook-id", &event.id).header("webhook-timestamp", now);
        let signatures = self.signers.iter().map(|signer| signer.sign(&event.id, now, body.as_bytes()));
        let signatures = signatures.collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?;
        if !signatures.is_empty() {
            request = request.header("webhook-signature", signatures.join(" "));
        }
        let mut response = request.body(body).send().await.map_err(|error| self.describe(error))?;
        // The connection is kept only if the reply has been read.
        let mut read = 0;
        while read < MOST_REPLY_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            read += chunk.len();
        }
        if response.status().is_success() { Ok(()) } else { Err(refusal_in(&response)) }
    }
}

fn refusal_in(response: &reqwest::Response) -> Refusal {
    let status = response.status();
    let wait = retry_after(response.headers()).unwrap_or_default().min(LONGEST_RETRY_AFTER);
    let retry = if status == StatusCode::GONE { Retry::Never } else { Retry::After(wait) };
    let remark = match wait.as_secs() {
        _ if status.is_redirection() => ", and redirects are not followed".to_owned(),
        0 => String::new(),
        seconds => format!(", and is left alone for {seconds} s as it asks"),
    };
    Refusal { cause: format!("the receiver answered {status}{remark}"), retry }
}

#[async_trait]
impl Destination for Webhook {
    fn batch_size(&self) -> usize {
        1
    }

    async fn send(&self, events: &[&Message]) -> Result<(), Undelivered> {
        for (sent, event) in events.iter().enumerate() {
            self.post(event).await.map_err(|refusal| Undelivered { sent, refusal })?;
        }
        Ok(())
    }

    async fn probe(&self) -> Result<String, String> {
        let status = self.client.head(self.url.clone()).send().await.map_err(|error| self.describe(error))?.status();
        if status.is_redirection() {
            return Err(format!("{} redirects, which is not followed; give the final URL", host_of(&self.url)));
        }
        let signing = if self.signers.is_empty() { "not signed" } else { "signed" };
        Ok(format!("{} answers ({status} to HEAD); events are {signing}", host_of(&self.url)))
    }
}
