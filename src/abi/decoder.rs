//! Turns a block's rows of `logs` into those of each event, and of the logs that do not fit theirs.

use std::collections::BTreeMap;
use std::sync::{Arc, Once};

use alloy_dyn_abi::DecodedEvent;
use alloy_primitives::B256;

use super::event::{Event, Key};
use super::values::{Addresses, Plain, Value, column_type};
use super::{Abi, fit, names};
use crate::dataset::{Batch, Cell, Dataset, Type};

/// The dataset of logs whose first topic is an event's, but which do not fit it.
pub const UNDECODED: &str = "undecoded_logs";

/// Decodes the logs of one family.
pub struct Decoder {
    abi: Arc<Abi>,
    addresses: Addresses,
    /// How many columns of `logs` stand before its four topics and its data. Every event's dataset begins with them.
    leading: usize,
    /// In the order of the events.
    targets: Vec<Target>,
    /// Where each event's target is.
    by_key: BTreeMap<Key, usize>,
    undecoded: &'static Dataset,
}

/// Where one event's logs go.
struct Target {
    dataset: &'static Dataset,
    first_misfit: Once,
}

/// What one row of `logs` holds.
struct Log<'a> {
    topics: Vec<[u8; 32]>,
    data: &'a [u8],
}

impl<'a> Log<'a> {
    /// `cells` are those from the first topic on.
    fn of(cells: &[Cell<'a>]) -> Option<Self> {
        let [topics @ .., Cell::Bytes(data)] = cells else { return None };
        let topic = |cell: &Cell| match *cell {
            // A family keeps them as bytes or as hex.
            Cell::Bytes(bytes) => bytes.try_into().or_else(|_| const_hex::decode_to_array(bytes)).ok(),
            _ => None,
        };
        Some(Self { topics: topics.iter().map_while(topic).collect(), data })
    }
}

impl Decoder {
    /// `logs` is the family's dataset of that name.
    pub fn new(abi: Arc<Abi>, logs: &'static Dataset, addresses: Addresses) -> Self {
        let leading = logs.columns.iter().take_while(|(name, _)| *name != "topic0").count();
        let (ours, _): (Vec<_>, Vec<_>) = logs.columns[..leading].iter().copied().unzip();
        let target = |(name, event): (&String, &Event)| {
            let names = names::of_arguments(event, &ours);
            let types = event.arguments().map(|(argument, kind)| column_type(argument, kind, addresses));
            let arguments = names.iter().map(String::as_str).zip(types);
            let columns: Vec<_> = logs.columns[..leading].iter().copied().chain(arguments).collect();
            Target { dataset: Dataset::define(name, &columns), first_misfit: Once::new() }
        };
        let with_reason = [logs.columns, &[("event", Type::Text), ("reason", Type::Text)]].concat();
        Self {
            targets: abi.events.iter().map(target).collect(),
            by_key: abi.events.values().map(Event::key).zip(0..).collect(),
            undecoded: Dataset::define(UNDECODED, &with_reason),
            abi,
            addresses,
            leading,
        }
    }

    /// One for each event, and then that of the logs which do not fit.
    pub fn datasets(&self) -> impl Iterator<Item = &'static Dataset> {
        self.targets.iter().map(|target| target.dataset).chain([self.undecoded])
    }

    /// One batch for each of its datasets. A log whose first topic is no event's is in none.
    pub fn decode(&self, logs: &Batch) -> Vec<Batch> {
        let events: Vec<_> = self.abi.events.values().collect();
        let mut batches: Vec<_> = self.targets.iter().map(|target| Batch::new(target.dataset, 0)).collect();
        let mut undecoded = Batch::new(self.undecoded, 0);
        for row in 0..logs.rows() {
            let cells: Vec<_> = logs.row(row).map(|(_, cell)| cell).collect();
            let (ours, rest) = cells.split_at(self.leading);
            let Some((log, index)) = Log::of(rest).and_then(|log| self.event_of(&log).map(|index| (log, index))) else {
                continue;
            };
            match self.arguments(events[index], &self.targets[index], &log) {
                Ok(decoded) => {
                    let values = self.in_order(events[index], &decoded);
                    batches[index]
                        .push(&ours.iter().copied().chain(values.iter().map(Plain::cell)).collect::<Vec<_>>());
                }
                Err(reason) => {
                    let name = self.targets[index].dataset.name;
                    self.targets[index].first_misfit.call_once(|| {
                        tracing::warn!("a log does not fit {name}: {reason}; such logs go to {UNDECODED}");
                    });
                    undecoded.push(&[&cells[..], &[name.into(), (&reason).into()]].concat());
                }
            }
        }
        batches.push(undecoded);
        batches
    }

    /// The one with the log's first topic and its number of topics, or else any with that first topic.
    fn event_of(&self, log: &Log) -> Option<usize> {
        let selector = B256::from(*log.topics.first()?);
        let any = || self.by_key.range((selector, 0)..=(selector, usize::MAX)).next().map(|(_, index)| index);
        self.by_key.get(&(selector, log.topics.len())).or_else(any).copied()
    }

    /// Fails with the reason for which the log does not fit.
    fn arguments(&self, event: &Event, target: &Target, Log { topics, data }: &Log) -> Result<DecodedEvent, String> {
        let (found, declared) = (topics.len() - 1, event.decoder.indexed().len());
        if found != declared {
            return Err(format!("it has {found} indexed arguments, but the event has {declared}"));
        }
        fit::check(event, &topics[1..], data, self.addresses)
            .map_err(|(position, misfit)| format!("{} {misfit}", target.dataset.columns[self.leading + position].0))?;
        event.decoder.decode_log_parts(topics.iter().map(B256::from), data).map_err(|error| error.to_string())
    }

    /// The library gives the indexed arguments apart from the others.
    fn in_order<'a>(&self, event: &'a Event, decoded: &'a DecodedEvent) -> Vec<Plain<'a>> {
        let (mut indexed, mut others) = (decoded.indexed.iter(), decoded.body.iter());
        let values = event.arguments().filter_map(|(argument, _)| {
            let value = if argument.indexed { indexed.next() } else { others.next() }?;
            Some(Value { value, components: &argument.components, addresses: self.addresses }.plain())
        });
        values.collect()
    }
}
