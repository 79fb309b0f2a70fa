//! The warnings of one chain. Each is logged once, however many blocks give cause for it.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::model::Warning;

/// `Subject` tells one warning from another, and must have few values.
pub struct Warnings<Subject>(Mutex<BTreeMap<Subject, Warning>>);

impl<Subject> Default for Warnings<Subject> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Subject: Ord> Warnings<Subject> {
    /// Logs and keeps a warning, unless its subject has had one.
    pub fn raise(&self, subject: Subject, warning: impl FnOnce() -> Warning) {
        self.0.lock().entry(subject).or_insert_with(|| {
            let warning = warning();
            tracing::warn!("{}; {}", warning.cause, warning.next_step);
            warning
        });
    }

    /// In the order of their subjects.
    pub fn all(&self) -> Vec<Warning> {
        self.0.lock().values().cloned().collect()
    }
}
