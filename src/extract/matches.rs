//! What in a block concerns the watch list. It is worked out once, and again only if the list has changed.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::chain::{Body, Movements, Select};
use crate::pool::{Fault, FaultKind};
use crate::watch::{AddressFilter, WatchVersion};

/// By default it has no copy of the block, and matches nothing.
#[derive(Default)]
pub struct Matches {
    /// One from each endpoint that had to agree.
    copies: Vec<Box<dyn Body>>,
    /// What all of the copies gave at one version of the list.
    cache: Mutex<Option<Matched>>,
}

/// It holds for exactly this version.
struct Matched {
    version: WatchVersion,
    movements: Arc<Movements>,
}

impl Matches {
    /// Matches at once, so that a commit seldom has to.
    pub(super) fn new(body: Box<dyn Body>, filter: &AddressFilter) -> Result<Self, Fault> {
        let matches = Self { copies: vec![body], cache: Mutex::default() };
        matches.movements(filter)?;
        Ok(matches)
    }

    /// What concerns the watch list as it is now. It fails if the copies differ in that.
    pub fn movements(&self, filter: &AddressFilter) -> Result<Arc<Movements>, Fault> {
        let (snapshot, mut cache) = (filter.snapshot(), self.cache.lock());
        if let Some(matched) = cache.as_ref().filter(|matched| matched.version == snapshot.version) {
            return Ok(matched.movements.clone());
        }
        let movements = Arc::new(self.agreed(Select::Watched(&snapshot))?);
        *cache = Some(Matched { version: snapshot.version, movements: movements.clone() });
        Ok(movements)
    }

    fn agreed(&self, select: Select) -> Result<Movements, Fault> {
        let Some((first, others)) = self.copies.split_first() else { return Ok(Movements::default()) };
        let movements = first.movements(select)?;
        for other in others {
            if !movements.agrees_with(&other.movements(select)?) {
                return Err(FaultKind::Unknown.because("the endpoints disagree on a transfer that no root covers"));
            }
        }
        Ok(movements)
    }

    /// Takes in the copies of another endpoint, which agreed with these when both were last matched.
    pub fn join(&mut self, other: Self) {
        let version = |cache: &Option<Matched>| cache.as_ref().map(|matched| matched.version);
        if version(self.cache.get_mut()) != version(&other.cache.lock()) {
            *self.cache.get_mut() = None;
        }
        self.copies.extend(other.copies);
    }

    /// The memory that its copies take.
    pub(super) fn bytes(&self) -> usize {
        self.copies.iter().map(|copy| copy.bytes()).sum()
    }
}
