//! Solidity's events: reads their declarations from files, and turns the rows of `logs` into a dataset for each.

mod decoder;
mod event;
mod file;
mod fit;
mod names;
#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;

pub use self::decoder::{Decoder, UNDECODED};
use self::event::Event;
pub use self::values::Addresses;
use crate::error::bad_input;

/// Each is an open file for every partition that is being written.
const MOST_EVENTS: usize = 500;

/// The events of some files, by the names of their datasets. There is at least one, and no log could be of two.
pub struct Abi {
    events: BTreeMap<String, Event>,
}

impl Abi {
    /// The first fault refuses them all, and the error names its file and line.
    pub fn from_files(paths: &[PathBuf]) -> Result<Self> {
        let mut events = Vec::new();
        for path in paths {
            let before = events.len();
            let declared = file::read(path, &mut |event| add(&mut events, event))?;
            if declared == 0 {
                return Err(bad_input!("{}: it declares no event that a log's first topic names", path.display()));
            } else if events.len() == before {
                tracing::warn!("{}: the files before it declare all of its events", path.display());
            }
        }
        let mut named = BTreeMap::new();
        for (name, event) in names::of_datasets(&events).into_iter().zip(events) {
            if named.keys().any(|other: &String| other.eq_ignore_ascii_case(&name)) {
                return Err(bad_input!("two events would have the dataset {name}; leave one of them out"));
            }
            named.insert(name, event);
        }
        Ok(Self { events: named })
    }

    /// By dataset. They are the same however the files are laid out, and whatever else those hold.
    pub fn declarations(&self) -> BTreeMap<String, String> {
        self.events.iter().map(|(name, event)| (name.clone(), event.declaration())).collect()
    }
}

#[cfg(fuzzing)]
impl Abi {
    /// Decodes a log of each event with this data, which must neither panic nor take much memory.
    pub fn decode_anything(self, data: &[u8]) {
        use crate::dataset::{Batch, Cell, Dataset, Type};

        let dataset =
            Dataset::define("logs", &["topic0", "topic1", "topic2", "topic3", "data"].map(|name| (name, Type::Bytes)));
        let (mut logs, zero) = (Batch::new(dataset, 0), [0; 32]);
        for (selector, topics) in self.events.values().map(Event::key) {
            let topic = |position| Cell::from((position < topics).then_some(&zero));
            logs.push(&[(&selector).into(), topic(1), topic(2), topic(3), data.into()]);
        }
        Decoder::new(self.into(), dataset, Addresses::Ethereum).decode(&logs);
    }
}

/// An event that is declared again, as by a second contract, keeps the names of its first arguments.
fn add(events: &mut Vec<Event>, event: Event) -> Result<(), String> {
    match events.iter().find(|earlier| earlier.key() == event.key()) {
        Some(earlier) if earlier.indexed().eq(event.indexed()) => Ok(()),
        Some(_) => Err(format!(
            "{} is declared before with other arguments indexed, and a log does not say which it is; keep one",
            event.name()
        )),
        None if events.len() == MOST_EVENTS => Err(format!("there are more than {MOST_EVENTS} events")),
        None => {
            events.push(event);
            Ok(())
        }
    }
}
