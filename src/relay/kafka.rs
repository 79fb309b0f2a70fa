//! A Kafka topic, keyed by the watched address so that one address's events stay in order.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use rdkafka::{ClientConfig, ClientContext};

use super::{Destination, Undelivered};
use crate::error::bad_input;
use crate::model::Message;
use crate::redact::Secrets;

/// What delivery in order and without loss depends on, under each of its names.
const FIXED: [(&str, &str); 3] = [("enable.idempotence", "true"), ("acks", "all"), ("request.required.acks", "all")];

/// An event counts as delivered once all in-sync replicas have it.
pub struct Kafka {
    config: ClientConfig,
    /// It is replaced after a fatal error, which ends an idempotent producer for good.
    producer: Mutex<FutureProducer<Logger>>,
    topic: String,
    timeout: Duration,
    log: Logger,
}

/// A delivery only times out. Why it did, such as a refused login or certificate, librdkafka says here.
#[derive(Clone)]
struct Logger {
    secrets: Secrets,
    /// Since the last delivery.
    last_error: Arc<Mutex<Option<String>>>,
}

impl Logger {
    fn note(&self, error: &str) {
        let error = self.secrets.scrub(error);
        if self.last_error.lock().replace(error.clone()).is_none() {
            tracing::warn!("Kafka: {error}");
        } else {
            tracing::debug!("Kafka: {error}");
        }
    }
}

impl ClientContext for Logger {
    fn log(&self, level: RDKafkaLogLevel, _facility: &str, message: &str) {
        match level {
            RDKafkaLogLevel::Notice | RDKafkaLogLevel::Info | RDKafkaLogLevel::Debug => {
                tracing::debug!("Kafka: {}", self.secrets.scrub(message))
            }
            RDKafkaLogLevel::Warning => tracing::warn!("Kafka: {}", self.secrets.scrub(message)),
            _ => self.note(message),
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        // This one follows each of the others, and would hide its cause.
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            self.note(reason);
        }
    }
}

impl Kafka {
    /// `target` is `BROKERS/TOPIC`, and `options` are librdkafka's, as `name=value`. No broker need be up yet.
    pub fn new(target: &str, options: &[String], timeout: Duration) -> Result<Self> {
        let parts = target.split_once('/').filter(|(brokers, topic)| !brokers.is_empty() && is_topic(topic));
        let (brokers, topic) = parts.ok_or_else(|| bad_input!("Kafka is named as HOST:PORT[,HOST:PORT…]/TOPIC"))?;
        let mut config = ClientConfig::new();
        let mut secrets = Secrets::default();
        config.set("bootstrap.servers", brokers).set("message.timeout.ms", timeout.as_millis().to_string());
        // The Java client's partitioner, so that other producers agree on where a key goes.
        config.set("partitioner", "murmur2_random").set("client.id", "chaintap");
        for option in options {
            let (name, value) = option.split_once('=').ok_or_else(|| bad_input!("a Kafka option is name=value"))?;
            if FIXED.iter().any(|(fixed, _)| *fixed == name.trim()) {
                return Err(bad_input!("the Kafka option {name} cannot be changed, since delivery depends on it"));
            }
            if ["password", "secret", "key.pem", "jaas"].iter().any(|word| name.contains(word)) {
                secrets.add(value);
            }
            config.set(name.trim(), value);
        }
        config.extend(FIXED.map(|(name, value)| (name.to_owned(), value.to_owned())));
        config.set_log_level(RDKafkaLogLevel::Info);
        let log = Logger { secrets, last_error: Arc::default() };
        let producer = config.create_with_context(log.clone()).map_err(|error| match error {
            KafkaError::ClientConfig(_, cause, ..) => bad_input!("Kafka: {}", log.secrets.scrub(&cause)),
            error => bad_input!("Kafka: {}", log.secrets.scrub(&error.to_string())),
        })?;
        Ok(Self { config, producer: Mutex::new(producer), topic: topic.to_owned(), timeout, log })
    }

    /// The scrubbed error with the client's last complaint. It also replaces a producer that has died.
    fn describe(&self, error: impl ToString) -> String {
        let mut producer = self.producer.lock();
        if producer.client().fatal_error().is_some()
            && let Ok(fresh) = self.config.create_with_context(self.log.clone())
        {
            *producer = fresh;
        }
        let cause = self.log.last_error.lock().as_ref().map(|cause| format!("; the client last said: {cause}"));
        self.log.secrets.scrub(&error.to_string()) + &cause.unwrap_or_default()
    }
}

fn is_topic(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

#[async_trait]
impl Destination for Kafka {
    fn batch_size(&self) -> usize {
        500
    }

    async fn send(&self, events: &[&Message]) -> Result<(), Undelivered> {
        let producer = self.producer.lock().clone();
        let mut pending = Vec::new();
        let mut not_queued = None;
        for event in events {
            let headers = OwnedHeaders::new().insert(Header { key: "event-id", value: Some(&event.id) });
            let record = FutureRecord::to(&self.topic).key(&event.address).payload(&event.json).headers(headers);
            match producer.send_result(record) {
                Ok(delivery) => pending.push(delivery),
                Err((error, _)) => {
                    not_queued = Some(self.describe(error));
                    break;
                }
            }
        }
        let queued = pending.len();
        for (sent, delivery) in futures::future::join_all(pending).await.into_iter().enumerate() {
            let cause = match delivery {
                Ok(Ok(_)) => continue,
                Ok(Err((error, _))) => self.describe(error),
                Err(cancelled) => self.describe(cancelled),
            };
            return Err(Undelivered { sent, refusal: cause.into() });
        }
        if let Some(cause) = not_queued {
            return Err(Undelivered { sent: queued, refusal: cause.into() });
        }
        if !events.is_empty() {
            *self.log.last_error.lock() = None;
        }
        Ok(())
    }

    async fn probe(&self) -> Result<String, String> {
        let producer = self.producer.lock().clone();
        let topic = self.topic.clone();
        let timeout = self.timeout;
        let fetch = move || {
            let metadata =
                producer.client().fetch_metadata(Some(&topic), timeout).map_err(|error| error.to_string())?;
            match metadata.topics().first().map(|found| (found.error(), found.partitions().len())) {
                Some((None, partitions)) => Ok(format!("the topic {topic} has {partitions} partitions")),
                _ => Err(format!("the brokers answer, but not for the topic {topic}; create it or allow access")),
            }
        };
        let outcome = tokio::task::spawn_blocking(fetch).await.map_err(|error| error.to_string())?;
        outcome.map_err(|error| self.describe(error))
    }
}
