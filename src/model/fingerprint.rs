//! Tells whether settings are still the same, without knowing what they are.

use std::hash::{DefaultHasher, Hash, Hasher};

/// It means nothing outside the process that took it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Fingerprint(u64);

impl Fingerprint {
    /// Equal values give equal ones.
    pub fn of(value: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        value.hash(&mut hasher);
        Self(hasher.finish())
    }
}
