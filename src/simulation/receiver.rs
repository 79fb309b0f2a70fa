//! A back end that takes events from a relay.

use std::time::Duration;

use async_trait::async_trait;
use fastrand::Rng;
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::model::{Event, Message};
use crate::relay::{Destination, Undelivered};

/// How a receiver behaves.
#[derive(Clone, Copy)]
pub enum Mood {
    /// It refuses this share of events, before or after it has taken them.
    Refuses(f64),
    /// No send ever ends.
    Hangs,
}

pub struct Receiver {
    /// In the order in which they came, with every repeat.
    pub received: Mutex<Vec<Event>>,
    pub mood: Mutex<Mood>,
    rng: Mutex<Rng>,
}

impl Receiver {
    /// It takes every event until its mood is changed.
    pub fn new(rng: Rng) -> Self {
        Self { received: Mutex::default(), mood: Mutex::new(Mood::Refuses(0.0)), rng: Mutex::new(rng) }
    }
}

#[async_trait]
impl Destination for Receiver {
    fn batch_size(&self) -> usize {
        3
    }

    async fn send(&self, events: &[&Message]) -> Result<(), Undelivered> {
        sleep(Duration::from_millis(2)).await;
        let mood = *self.mood.lock();
        let Mood::Refuses(share) = mood else { return std::future::pending().await };
        let mut rng = self.rng.lock();
        for (sent, event) in events.iter().enumerate() {
            let refuses = rng.f64() < share;
            if !refuses || rng.bool() {
                self.received.lock().push(serde_json::from_str(&event.json).unwrap());
            }
            if refuses {
                return Err(Undelivered { sent, refusal: "a simulated failure".to_owned().into() });
            }
        }
        Ok(())
    }

    async fn probe(&self) -> Result<String, String> {
        Ok(String::new())
    }
}
