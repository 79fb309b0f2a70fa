//! A store, as far as a back end needs it.

use std::fmt::{self, Debug, Formatter};
use std::time::Duration;

use super::{Cursor, Error, Events, WatchList, speak_of_keys};
use crate::store::{self, AtTheEnd, Location};

/// The watch list and the log of events. Clones share their connections.
#[derive(Clone)]
pub struct Store(pub(crate) store::Store);

impl Store {
    /// Opens the store of a scan that runs elsewhere: a SQLite file that is there, or a `postgres://` URL.
    /// For a scan's own, see [`Scan::store`](crate::Scan::store).
    pub async fn open(name: &str) -> Result<Self, Error> {
        speak_of_keys();
        let location = Location::parse(name).and_then(Location::existing).map_err(Error::new)?;
        store::Store::open_to_operate(&location).await.map(Self).map_err(Error::new)
    }

    /// The addresses and wallets that are watched, on every chain that they belong to.
    pub fn watch_list(&self) -> WatchList {
        WatchList::new(self.0.clone())
    }

    /// The events after a cursor, and then each new one as it is committed. It waits for a database that is away, and
    /// ends only after an error.
    pub fn follow(&self, cursor: Cursor) -> Events {
        Events::new(&self.0.with_patience(Duration::MAX), cursor, AtTheEnd::Wait)
    }

    /// The events after a cursor. It ends with the last one that is there.
    pub fn events(&self, cursor: Cursor) -> Events {
        Events::new(&self.0, cursor, AtTheEnd::Stop)
    }
}

impl Debug for Store {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").finish_non_exhaustive()
    }
}
