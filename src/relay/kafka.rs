//! A Kafka topic, keyed by the watched address so that one address's events stay in order.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};

use super::{Destination, Refusal};
use crate::error::bad_input;
use crate::model::Event;
use crate::redact::Secrets;

/// What delivery in order and without loss depends on, under each of its names.
const FIXED: [(&str, &str); 3] = [("enable.idempotence", "true"), ("acks", "all"), ("request.required.acks", "all")];

pub struct Kafka {
    config: ClientConfig,
    /// It is replaced after a fatal error, which ends an idempotent producer for good.
    producer: parking_lot::Mutex<FutureProducer>,
    topic: String,
    timeout: Duration,
    secrets: Secrets,
}

impl Kafka {
    /// `options` are librdkafka's, as `name=value`.
    pub fn new(target: &str, options: &[String], timeout: Duration) -> Result<Self> {
        let parts = target.split_once('/').filter(|(brokers, topic)| !brokers.is_empty() && is_topic(topic));
        let (brokers, topic) = parts.ok_or_else(|| bad_input!("Kafka is named as HOST:PORT[,HOST:PORT…]/TOPIC"))?;
        let (mut config, mut secrets) = (ClientConfig::new(), Secrets::default());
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
        let producer = config.create().map_err(|error| match error {
            KafkaError::ClientConfig(_, cause, ..) => bad_input!("Kafka: {}", secrets.scrub(&cause)),
            error => bad_input!("Kafka: {}", secrets.scrub(&error.to_string())),
        })?;
        Ok(Self { config, producer: parking_lot::Mutex::new(producer), topic: topic.to_owned(), timeout, secrets })
    }

    fn describe(&self, error: impl ToString) -> String {
        let mut producer = self.producer.lock();
        if producer.client().fatal_error().is_some()
            && let Ok(fresh) = self.config.create()
        {
            *producer = fresh;
        }
        self.secrets.scrub(&error.to_string())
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

    async fn send(&self, events: &[&Event]) -> Result<(), (usize, Refusal)> {
        let producer = self.producer.lock().clone();
        let (mut pending, mut refusal) = (Vec::new(), None);
        for event in events {
            let headers = OwnedHeaders::new().insert(Header { key: "event-id", value: Some(&event.id) });
            let body = event.to_json();
            match producer
                .send_result(FutureRecord::to(&self.topic).key(&event.address).payload(&body).headers(headers))
            {
                Ok(delivery) => pending.push(delivery),
                Err((error, _)) => {
                    refusal = Some((pending.len(), self.describe(error).into()));
                    break;
                }
            }
        }
        for (sent, delivery) in futures::future::join_all(pending).await.into_iter().enumerate() {
            delivery
                .map_err(|error| (sent, self.describe(error).into()))?
                .map_err(|(error, _)| (sent, self.describe(error).into()))?;
        }
        refusal.map_or(Ok(()), Err)
    }

    async fn probe(&self) -> Result<String, String> {
        let (producer, topic, timeout) = (self.producer.lock().clone(), self.topic.clone(), self.timeout);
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
