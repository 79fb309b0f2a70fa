//! What is known of a node's mempool. It makes no call: listings and transactions go in, and what to fetch comes out.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::super::block::{CoinId, Hash};
use super::super::network::Network;
use super::super::parsed::Parsed;
use crate::chain::Select;
use crate::pool::Fault;
use crate::watch::AddressFilter;

/// Nodes behind one URL list different transactions, so one that has gone is not forgotten at once.
const REMEMBERED_FOR: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const MOST_DOUBLINGS: u32 = 8;
const FAILURES_TO_TELL: u32 = 4;
/// Strangers' transactions are kept, without witnesses, for addresses that are added later. Past this they are not.
const MOST_KEPT_BYTES: usize = 32 << 20;
/// More than nodes allow a transaction to have.
const MOST_ANCESTORS: usize = 100;

/// What has come of asking for a transaction.
enum State {
    Wanted,
    Failed {
        failures: u32,
        next_try: Instant,
    },
    /// Its bytes without witnesses, if there was room for them.
    Fetched(Option<Box<[u8]>>),
}

struct Entry {
    listed_at: Instant,
    state: State,
}

/// Every transaction that is listed, or was until a moment ago.
pub struct Contents {
    network: &'static Network,
    entries: HashMap<Hash, Entry>,
    listed_at: Instant,
    /// The newest is last, and is fetched first, so that no new payment waits for a full mempool to be read.
    wanted: Vec<Hash>,
    kept_bytes: usize,
    /// Those that may pay a watched address, whole.
    paying: BTreeMap<Hash, Parsed>,
    /// The number of addresses that all of them have been held against.
    matched_addresses: usize,
    awaited_coins: HashMap<CoinId, Vec<Hash>>,
    /// By an awaited transaction, one that spends a coin of its.
    rivals: BTreeMap<Hash, Hash>,
    trouble: Option<(Hash, Fault)>,
}

impl Contents {
    /// Of an empty mempool.
    pub fn new(network: &'static Network) -> Self {
        let (entries, wanted, paying, awaited_coins, rivals) = Default::default();
        let (listed_at, kept_bytes, matched_addresses) = (Instant::now(), 0, 0);
        Self {
            network,
            entries,
            listed_at,
            wanted,
            kept_bytes,
            paying,
            matched_addresses,
            awaited_coins,
            rivals,
            trouble: None,
        }
    }

    /// From now on, a transaction that spends one of their coins is noted as their rival.
    pub fn await_only(&mut self, awaited: &BTreeMap<Hash, Vec<CoinId>>) {
        self.rivals.retain(|id, _| awaited.contains_key(id));
        self.awaited_coins.clear();
        for (id, coins) in awaited {
            coins.iter().for_each(|coin| self.awaited_coins.entry(*coin).or_default().push(*id));
        }
    }

    /// Takes in all that the node has now. `now` is later with each listing.
    pub fn list(&mut self, ids: &[Hash], now: Instant) {
        self.listed_at = now;
        for id in ids {
            let entry = self.entries.entry(*id).or_insert_with(|| {
                self.wanted.push(*id);
                Entry { listed_at: now, state: State::Wanted }
            });
            entry.listed_at = now;
            if let State::Failed { next_try, .. } = &mut entry.state
                && *next_try <= now
            {
                *next_try = now + REMEMBERED_FOR;
                self.wanted.push(*id);
            }
        }
        self.entries.retain(|_, Entry { listed_at, state }| match state {
            _ if *listed_at == now => true,
            State::Fetched(_) if now - *listed_at < REMEMBERED_FOR => true,
            State::Fetched(Some(bytes)) => {
                self.kept_bytes -= bytes.len();
                false
            }
            _ => false,
        });
        self.wanted.retain(|id| self.entries.contains_key(id));
        self.paying.retain(|id, _| self.entries.contains_key(id));
    }

    /// Whether the latest listing has it.
    pub fn is_listed(&self, id: &Hash) -> bool {
        self.entries.get(id).is_some_and(|entry| entry.listed_at == self.listed_at)
    }

    /// The next ones to fetch. They stay wanted until [`Self::fetched`] has had them.
    pub fn wanted(&self, most: usize) -> Vec<Hash> {
        self.wanted.iter().rev().take(most).copied().collect()
    }

    /// How many are wanted.
    pub fn unfetched(&self) -> usize {
        self.wanted.len()
    }

    /// Takes in what came of asking for a transaction. `None` is one that pays no address.
    pub fn fetched(&mut self, id: Hash, outcome: Result<Option<Parsed>, Fault>, filter: &AddressFilter) {
        let Some(index) = self.wanted.iter().rposition(|wanted| *wanted == id) else { return };
        self.wanted.remove(index);
        let state = match outcome {
            Ok(transaction) => {
                State::Fetched(transaction.and_then(|transaction| self.take_in(id, transaction, filter)))
            }
            Err(fault) => self.failed(id, fault),
        };
        self.entries.entry(id).and_modify(|entry| entry.state = state);
    }

    fn failed(&mut self, id: Hash, fault: Fault) -> State {
        let failures = match self.entries.get(&id) {
            Some(Entry { state: State::Failed { failures, .. }, .. }) => failures + 1,
            _ => 1,
        };
        if failures >= FAILURES_TO_TELL {
            self.trouble = Some((id, fault));
        }
        State::Failed { failures, next_try: Instant::now() + FIRST_RETRY * (1 << (failures - 1).min(MOST_DOUBLINGS)) }
    }

    /// Returns the bytes to keep.
    fn take_in(&mut self, id: Hash, transaction: Parsed, filter: &AddressFilter) -> Option<Box<[u8]>> {
        for input in &transaction.transactions.inputs {
            let awaited = self.awaited_coins.get(&input.spends).into_iter().flatten();
            self.rivals.extend(awaited.filter(|awaited| **awaited != id).map(|awaited| (*awaited, id)));
        }
        let kept =
            Some(transaction.without_witnesses()).filter(|bytes| self.kept_bytes + bytes.len() <= MOST_KEPT_BYTES);
        self.kept_bytes += kept.as_ref().map_or(0, |bytes| bytes.len());
        if transaction.pays(Select::Watched(&filter.snapshot())) {
            self.paying.insert(id, transaction);
        }
        kept
    }

    fn kept(&self, id: &Hash) -> Option<Parsed> {
        let State::Fetched(Some(bytes)) = &self.entries.get(id)?.state else { return None };
        Parsed::unmined(bytes.to_vec(), self.network).ok().flatten()
    }

    /// Looks through what is kept, if addresses have been added.
    pub fn match_again(&mut self, filter: &AddressFilter) {
        let addresses = filter.snapshot().len();
        if std::mem::replace(&mut self.matched_addresses, addresses) != addresses {
            let others = self.entries.keys().filter(|id| !self.paying.contains_key(*id));
            let kept = others.filter_map(|id| Some((*id, self.kept(id)?)));
            let found: Vec<_> = kept.filter(|(_, tx)| tx.pays(Select::Watched(&filter.snapshot()))).collect();
            self.paying.extend(found);
        }
    }

    /// Those in the latest listing that may pay a watched address.
    pub fn paying(&self) -> impl Iterator<Item = (&Hash, &Parsed)> {
        self.paying.iter().filter(|(id, _)| self.is_listed(id))
    }

    /// Whether it or an unmined ancestor allows its replacement (BIP 125). An ancestor that is not known may.
    pub fn is_replaceable(&self, transaction: &Parsed) -> bool {
        let (mut unseen, mut seen) = (Vec::from_iter(transaction.parents()), BTreeSet::new());
        while let Some(id) = unseen.pop() {
            if self.is_listed(&id) && seen.insert(id) {
                match self.kept(&id).filter(|ancestor| !ancestor.signals_replacement()) {
                    Some(ancestor) if seen.len() < MOST_ANCESTORS => unseen.extend(ancestor.parents()),
                    _ => return true,
                }
            }
        }
        transaction.signals_replacement()
    }

    /// The transaction that has been seen to spend one of an awaited one's coins.
    pub fn rival(&self, id: &Hash) -> Option<&Hash> {
        self.rivals.get(id)
    }

    /// Why a transaction that is still listed keeps failing.
    pub fn trouble(&self) -> Option<Fault> {
        let (id, fault) = self.trouble.as_ref()?;
        matches!(self.entries.get(id)?.state, State::Failed { .. }).then(|| fault.clone())
    }
}
