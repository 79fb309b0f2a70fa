//! The settings of relays: the flags of `scan`, and a `[[relay]]` of the file.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use serde::{Deserialize, Deserializer};

use super::{Time, checked_name, fill_from_secret, one_or_many};
use crate::error::bad_input;
use crate::mention::Setting;
use crate::model::{Fingerprint, Log, MessageType};
use crate::relay::{Destination, EventFilter, Relay, Webhook};
use crate::secret;

const SECRET_VARIABLE: &str = "CHAINTAP_WEBHOOK_SECRET";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone, Default, PartialEq, Hash, Args, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[command(next_help_heading = "Delivery")]
pub struct RelaySettings {
    /// Post each event here, signed with CHAINTAP_WEBHOOK_SECRET
    #[arg(long, value_name = "URL", env = "CHAINTAP_WEBHOOK", hide_env_values = true)]
    pub webhook: Option<String>,

    /// Allow a webhook without a secret
    #[arg(long, alias = "unsigned-webhook")]
    pub webhook_unsigned: bool,

    /// Produce each event to this topic
    #[arg(long, value_name = "BROKERS/TOPIC")]
    pub kafka: Option<String>,

    /// A setting of librdkafka, such as security.protocol=SASL_SSL; in the variable, one a line
    #[arg(
        long,
        value_name = "NAME=VALUE",
        env = "CHAINTAP_KAFKA_OPTIONS",
        hide_env_values = true,
        value_delimiter = '\n'
    )]
    #[serde(deserialize_with = "one_or_many")]
    pub kafka_option: Vec<String>,

    /// Deliver only these types, such as deposit.confirmed; notices come only if their types are named
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub types: Vec<MessageType>,

    /// Deliver only the events of these chains
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    #[serde(deserialize_with = "one_or_many")]
    pub chains: Vec<String>,

    /// How long one delivery may take [default: 15s]
    #[arg(long, value_name = "TIME")]
    pub delivery_timeout: Option<Time>,

    /// By default its kind.
    #[arg(skip)]
    pub name: Option<String>,

    /// Not a flag, since other users can see a command line.
    #[arg(skip)]
    #[serde(deserialize_with = "some_of_one_or_many")]
    pub secret: Option<Vec<String>>,
}

fn some_of_one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    one_or_many(deserializer).map(Some)
}

/// A line break alone parts none: `openssl rand -base64 64` prints one, and two halves would sign in vain.
fn secrets_in(text: &str) -> impl Iterator<Item = &str> {
    text.split([' ', ',']).flat_map(|word| word.split("\nwhsec_")).map(str::trim).filter(|secret| !secret.is_empty())
}

impl RelaySettings {
    /// For flags, whose variables may be in files.
    pub fn with_secrets(mut self) -> Result<Self> {
        if self.webhook.is_none() {
            self.webhook = secret::variable("CHAINTAP_WEBHOOK")?;
        }
        fill_from_secret(&mut self.kafka_option, "CHAINTAP_KAFKA_OPTIONS", &[])?;
        Ok(self)
    }

    /// The flags can name a webhook and a topic at once, which are two relays.
    pub fn split(self) -> Vec<Self> {
        let parts = [Self { kafka: None, ..self.clone() }, Self { webhook: None, ..self }];
        parts.into_iter().filter(|part| part.webhook.is_some() || part.kafka.is_some()).collect()
    }

    /// One for each log whose types it takes, so that neither waits for the other. It fails unless exactly one
    /// destination is named. No event is sent yet.
    pub fn relays(&self) -> Result<Vec<Relay>> {
        let timeout = self.delivery_timeout.map_or(DEFAULT_TIMEOUT, |time| time.0);
        let secrets = self.secrets()?;
        let fingerprint = Fingerprint::of((self, &secrets));
        let (kind, destination) = match (&self.webhook, &self.kafka) {
            (Some(url), None) => ("webhook", self.webhook(url, &secrets, timeout)?),
            (None, Some(target)) => ("kafka", self.kafka(target, timeout)?),
            _ => return Err(bad_input!("a relay has either a webhook or a kafka")),
        };
        let name = checked_name("a relay", self.name.as_deref().unwrap_or(kind))?;
        let relay_of = |log: Log| {
            let types: Vec<_> = self.types.iter().copied().filter(|kind| kind.log() == log).collect();
            let is_wanted = !types.is_empty() || (self.types.is_empty() && log == Log::Events);
            let filter = EventFilter { types, chains: self.chains.clone() };
            is_wanted.then(|| Relay {
                name: log.relay_name(&name),
                filter,
                destination: destination.clone(),
                fingerprint,
            })
        };
        Ok([Log::Events, Log::Notices].into_iter().filter_map(relay_of).collect())
    }

    /// A webhook's own, or else those of the environment.
    fn secrets(&self) -> Result<Vec<String>> {
        match (&self.webhook, &self.secret) {
            (Some(_), None) => Ok(secret::variable(SECRET_VARIABLE)?.into_iter().collect()),
            (_, own) => Ok(own.clone().unwrap_or_default()),
        }
    }

    fn webhook(&self, url: &str, texts: &[String], timeout: Duration) -> Result<Arc<dyn Destination>> {
        let secrets: Vec<_> = texts.iter().flat_map(|text| secrets_in(text)).collect();
        if secrets.is_empty() && !self.webhook_unsigned {
            return Err(bad_input!(
                "anyone could forge an unsigned deposit: set {SECRET_VARIABLE} to whsec_ and then base64 \
                 (`openssl rand -base64 32`), or {}",
                Setting::WebhookUnsigned.give()
            ));
        }
        Ok(Arc::new(Webhook::new(url, &secrets, timeout)?))
    }

    #[cfg(feature = "kafka")]
    fn kafka(&self, target: &str, timeout: Duration) -> Result<Arc<dyn Destination>> {
        Ok(Arc::new(crate::relay::Kafka::new(target, &self.kafka_option, timeout)?))
    }

    #[cfg(not(feature = "kafka"))]
    fn kafka(&self, _target: &str, _timeout: Duration) -> Result<Arc<dyn Destination>> {
        Err(bad_input!("this build has no Kafka; build chaintap with --features kafka"))
    }
}
