//! What an operator does to a world, and remembers having done.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use rangemap::RangeInclusiveSet;

use super::networks::{GAP, Kind};
use super::receiver::Receiver;
use super::world::World;
use crate::chain::formats;
use crate::model::{Height, Heights, Log, Role};
use crate::store::Store;
use crate::watch::{Entries, Gap, Row};

/// So many addresses are kept back, to be added late.
const SPARE: usize = 4;
/// So many of the first are never removed.
const KEPT: usize = 6;

/// What the store has been told. A restore takes it back with the store.
#[derive(Clone, Default)]
pub struct Records {
    /// Every transfer of these must be reported.
    pub watched: BTreeMap<String, Role>,
    /// Those of these may have been, up to some point.
    pub removed: BTreeSet<String>,
    /// These were added late, so a transfer with one may have been judged without it.
    pub late: BTreeSet<String>,
    /// What lies at these heights need not be reported.
    pub given_up: RangeInclusiveSet<Height>,
    pub rewinds: Vec<Rewind>,
    /// Some blocks were to be read more than once, or not at all.
    pub has_interfered: bool,
    /// The first relay had delivered so many events when this store came from a backup.
    pub restored_cursor: u64,
    /// Those of the wallet's addresses that the chain may pay, in their order, once it is watched.
    pub wallet: Vec<String>,
    removable: Vec<String>,
    spare: Vec<String>,
}

#[derive(Clone)]
pub struct Rewind {
    pub to: Height,
    /// Its own events are among these.
    pub seqs: RangeInclusive<u64>,
}

pub struct Backup {
    store: Store,
    records: Records,
}

fn entries(address: &str, role: Role) -> Arc<Entries> {
    Arc::new(Entries::from_list([Row { address, role: Some(role), ..Row::default() }], formats(&[])).unwrap())
}

impl Records {
    /// Watches most of a network's addresses, each in its role.
    pub async fn begin(store: &Store, mut addresses: Vec<String>) -> Self {
        let spare = addresses.split_off(addresses.len() - SPARE);
        let roles = [Role::Payout, Role::Treasury].into_iter().chain(std::iter::repeat(Role::Deposit));
        let watched: BTreeMap<_, _> = addresses.iter().cloned().zip(roles).collect();
        for (address, role) in &watched {
            store.watch(None, entries(address, *role), None).await.unwrap();
        }
        Self { watched, removable: addresses.split_off(KEPT), spare, ..Self::default() }
    }
}

impl World {
    /// Gives one command, at random. Those that need a scan wait until one has begun.
    pub async fn operate(&mut self) {
        let Some(status) = self.status().await else { return };
        let height = self.rng.u64(1..=self.network.finalized());
        match self.rng.u8(..9) {
            0 => self.watch_late().await,
            1 if self.records.wallet.is_empty() && self.kind != Kind::Accounts => self.watch_wallet().await,
            1 => self.watch_late().await,
            2 => self.unwatch().await,
            3 => {
                let last = height + self.rng.u64(..20);
                self.rescan(height..=last).await;
            }
            4 => self.rewind(height).await,
            // A coin that is skipped is lost to every later block too.
            5 | 6 if self.kind != Kind::Coins => {
                self.skip(status.failed.first().map_or(height..=height, |failed| failed.block..=failed.last_block))
                    .await
            }
            _ => match self.backup.take() {
                Some(backup) => self.restore(backup).await,
                None => self.back_up().await,
            },
        }
    }

    async fn watch_late(&mut self) {
        let Some(address) = self.records.spare.pop() else { return };
        self.store.watch(None, entries(&address, Role::Deposit), Some(1)).await.unwrap();
        self.records.watched.insert(address.clone(), Role::Deposit);
        self.records.late.insert(address);
        self.records.has_interfered = true;
    }

    /// With all of its past, if the scan has begun.
    pub async fn watch_wallet(&mut self) {
        let Some((address, paid)) = &self.network.wallet() else { return };
        let entries = Entries::from_list([Row { address, gap: Some(Gap(GAP)), ..Row::default() }], formats(&[]));
        let since = self.status().await.map(|_| 1);
        self.store.watch(None, Arc::new(entries.unwrap()), since).await.unwrap();
        self.records.watched.extend(paid.iter().map(|address| (address.clone(), Role::Deposit)));
        self.records.late.extend(paid.iter().cloned());
        self.records.wallet.clone_from(paid);
        self.records.has_interfered = true;
    }

    async fn unwatch(&mut self) {
        let Some(address) = self.records.removable.pop() else { return };
        self.store.unwatch(None, entries(&address, Role::Deposit)).await.unwrap();
        self.records.watched.remove(&address);
        self.records.removed.insert(address);
    }

    /// It also makes good what was skipped there.
    pub async fn rescan(&mut self, heights: Heights) {
        self.store.rescan(None, heights.clone()).await.unwrap();
        self.records.given_up.remove(heights);
        self.records.has_interfered = true;
    }

    pub async fn rewind(&mut self, to: Height) {
        let before = self.store.last_seq(Log::Events).await.unwrap();
        self.store.rewind(None, to).await.unwrap();
        self.records.rewinds.push(Rewind { to, seqs: before + 1..=self.store.last_seq(Log::Events).await.unwrap() });
        self.records.given_up.remove(to + 1..=Height::MAX - 1);
        self.records.has_interfered = true;
    }

    /// The store refuses if none of them is in the backlog.
    pub async fn skip(&mut self, heights: Heights) {
        if self.store.skip(None, heights.clone()).await.is_ok() {
            self.records.given_up.insert(heights);
            self.records.has_interfered = true;
        }
    }

    pub async fn back_up(&mut self) {
        self.backup = Some(Backup { store: self.store.backup().await.unwrap(), records: self.records.clone() });
    }

    /// The machine is lost, with all that happened since the backup. The back end keeps what it has received.
    pub async fn restore(&mut self, Backup { store, records }: Backup) {
        self.kill_all();
        let restored_cursor = store.status().await.unwrap().relays.first().map_or(0, |relay| relay.cursor);
        let lost_rewinds = self.records.rewinds[records.rewinds.len()..].iter().map(|rewind| rewind.to);
        self.lost_rewinds.extend(lost_rewinds);
        self.records = Records { restored_cursor, ..records };
        self.store = store;
        let next_receiver = Arc::new(Receiver::new(self.rng.fork()));
        self.earlier_receivers.push(std::mem::replace(&mut self.receivers[0], next_receiver));
    }
}
