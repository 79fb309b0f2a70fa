//! The watch list as a chain sees it: a fingerprint for each address.
//!
//! It only grows, and it may rarely pass an address that is not watched. The store makes the exact match when a block
//! commits, so labels need no memory here.

use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::quality::FixedState;
use parking_lot::{RwLock, RwLockReadGuard};

/// Grows with each change of the stored watch list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct WatchVersion(pub i64);

/// The filter at one version of the list.
#[derive(Default)]
pub struct Snapshot {
    /// The version of the stored list that has been taken in whole.
    pub version: WatchVersion,
    fingerprints: HashSet<u64>,
}

impl Snapshot {
    /// Whether no address has ever been taken in, so that nothing can match.
    pub fn is_empty(&self) -> bool {
        self.fingerprints.is_empty()
    }

    /// It grows exactly when more can match.
    pub fn len(&self) -> usize {
        self.fingerprints.len()
    }

    /// Never false for a key that was taken in, and rarely true for another.
    pub fn may_hold(&self, key: &[u8]) -> bool {
        self.fingerprints.contains(&fingerprint(key))
    }
}

fn fingerprint(key: &[u8]) -> u64 {
    FixedState::default().hash_one(key)
}

/// One chain's filter, which many readers share. It starts empty, at the default version.
#[derive(Default)]
pub struct AddressFilter(RwLock<Snapshot>);

impl AddressFilter {
    /// The filter cannot be extended while this is held, so its version stays true.
    pub fn snapshot(&self) -> RwLockReadGuard<'_, Snapshot> {
        self.0.read()
    }

    /// Takes in the keys that `load` passes to its argument, which bring the filter up to `version`.
    pub fn extend<E>(
        &self,
        version: WatchVersion,
        load: impl FnOnce(&mut dyn FnMut(&[u8])) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut added = Vec::new();
        load(&mut |key| added.push(fingerprint(key)))?;
        let mut snapshot = self.0.write();
        snapshot.fingerprints.extend(added);
        snapshot.version = snapshot.version.max(version);
        Ok(())
    }
}
