//! The forms in which people have an ABI: a JSON list, an artifact that holds one, or signatures one a line.
//!
//! No message quotes a line, since a file that was named by mistake may hold secrets.

use std::path::Path;

use alloy_json_abi::EventParam;
use anyhow::Result;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::event::Event;
use crate::error::bad_input;
use crate::redact::without_values;
use crate::textfile;

/// An artifact may hold its whole syntax tree.
const MOST_MEGABYTES: u64 = 32;
const MOST_BYTES_OF_AN_EVENT: usize = 64 << 10;
const OTHER_ITEMS: [&str; 6] = ["function", "constructor", "error", "fallback", "receive", "struct"];
const NO_SIGNATURE: &str =
    "this is no event's signature, which is one line of plain types such as `Paid(address indexed to, uint256 amount)`";

/// As Foundry, Hardhat and Truffle write it.
#[derive(Deserialize)]
struct Artifact<'a> {
    /// Tron's nodes call it `entrys`.
    #[serde(borrow, alias = "entrys")]
    abi: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(expecting = "an item of an ABI")]
struct Item {
    /// Early compilers left it out for functions.
    r#type: Option<String>,
}

#[derive(Deserialize)]
struct EventItem {
    name: String,
    #[serde(default)]
    inputs: Vec<EventParam>,
    #[serde(default)]
    anonymous: bool,
}

/// Takes one event, or says why not.
type Add<'a> = &'a mut dyn FnMut(Event) -> Result<(), String>;

/// One file while it is read. Every `part` is a slice of its text, which so tells its line.
struct Reader<'a> {
    path: &'a Path,
    text: &'a str,
    add: Add<'a>,
    added: usize,
}

/// Hands over each event but the anonymous ones, and returns how many.
pub fn read(path: &Path, add: Add) -> Result<usize> {
    let text = textfile::read(path, "an ABI", MOST_MEGABYTES)?;
    let mut reader = Reader { path, text: &text, add, added: 0 };
    match text.trim_start().chars().next() {
        Some('[') => reader.list(&text)?,
        Some('{') => reader.list(reader.parse::<Artifact>(&text)?.abi.get())?,
        _ => reader.lines()?,
    }
    Ok(reader.added)
}

impl<'a> Reader<'a> {
    fn fault(&self, part: &str, cause: impl std::fmt::Display) -> anyhow::Error {
        let place = textfile::place(self.text, part.as_ptr().addr() - self.text.as_ptr().addr());
        bad_input!("{}, {place}: {cause}", self.path.display())
    }

    fn parse<T: Deserialize<'a>>(&self, part: &'a str) -> Result<T> {
        serde_json::from_str(part).map_err(|error| {
            let lines_before = part.split_inclusive('\n').take(error.line().saturating_sub(1));
            let offset = lines_before.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
            let message = error.to_string();
            let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
            self.fault(&part[part.floor_char_boundary(offset)..], without_values(cause))
        })
    }

    /// Its items are objects, or signatures as ethers and viem take them.
    fn list(&mut self, list: &'a str) -> Result<()> {
        for item in self.parse::<Vec<&RawValue>>(list)?.into_iter().map(RawValue::get) {
            if item.starts_with('"') {
                self.signature(item, &self.parse::<String>(item)?)?;
            } else if self.parse::<Item>(item)?.r#type.is_some_and(|kind| kind.eq_ignore_ascii_case("event")) {
                self.check_size(item)?;
                let EventItem { name, inputs, anonymous } = self.parse(item)?;
                self.take(item, alloy_json_abi::Event { name, inputs, anonymous })?;
            }
        }
        Ok(())
    }

    fn lines(&mut self) -> Result<()> {
        for line in self.text.split(['\n', '\r']) {
            let comment = ["//", "#"].iter().filter_map(|mark| line.find(mark)).min();
            self.signature(line, &line[..comment.unwrap_or(line.len())])?;
        }
        Ok(())
    }

    fn signature(&mut self, part: &str, text: &str) -> Result<()> {
        let text = text.trim().trim_end_matches([';', ',']).trim_matches(['"', '\'']);
        let first_word = text.split([' ', '\t', '(']).next().unwrap_or_default();
        if text.is_empty() || OTHER_ITEMS.contains(&first_word) {
            return Ok(());
        }
        self.check_size(part)?;
        let spaced = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let tight = spaced.replace(" ,", ",").replace(" )", ")").replace(" [", "[");
        // The library would take `Library.Struct` for an enum.
        match alloy_json_abi::Event::parse(&tight).ok().filter(|_| !tight.contains('.')) {
            Some(declared) => self.take(part, declared),
            None => Err(self.fault(part, NO_SIGNATURE)),
        }
    }

    fn check_size(&self, part: &str) -> Result<()> {
        let too_long = || self.fault(part, format!("an event takes at most {} kB", MOST_BYTES_OF_AN_EVENT >> 10));
        if part.len() > MOST_BYTES_OF_AN_EVENT { Err(too_long()) } else { Ok(()) }
    }

    fn take(&mut self, part: &str, declared: alloy_json_abi::Event) -> Result<()> {
        if declared.anonymous {
            let (path, name) = (self.path.display(), crate::redact::excerpt(&declared.name));
            tracing::warn!("{path}: {name} is anonymous, so its logs cannot be told from others and are not decoded");
            return Ok(());
        }
        self.added += 1;
        Event::new(declared).and_then(&mut self.add).map_err(|cause| self.fault(part, cause))
    }
}
