//! The settings: one model that flags and the config file both fill.

pub mod advice;
mod chain;
mod file;
mod relay;
mod store;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use serde::{Deserialize, Deserializer};

pub use self::chain::ChainSettings;
pub use self::relay::RelaySettings;
pub use self::store::{DEFAULT_CONFIG, StoreChoice};
use crate::engine::Setup;
use crate::error::{BadInput, bad_input};
use crate::job::OnHalt;
use crate::mention::Setting;
use crate::model::{Height, MAX_HEIGHT, MessageType, NoticeType};
use crate::store::Location;
use crate::{host, secret};

const DEFAULT_LEASE_TIMEOUT: Duration = Duration::from_secs(5);

/// Everything that one process does.
#[derive(Clone, Default, PartialEq, Args, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    /// As a flag, it is part of [`StoreChoice`].
    #[arg(skip)]
    pub store: Option<String>,

    /// Serve the API, metrics and status page here; any address but loopback needs CHAINTAP_API_TOKEN
    #[arg(long, value_name = "ADDR", help_heading = "Process")]
    pub listen: Option<String>,

    /// This process's name in a cluster [default: host and process id]
    #[arg(long, value_name = "NAME", help_heading = "Process")]
    pub worker: Option<String>,

    /// How long work may go without progress before it passes to another worker [default: 5s]
    #[arg(long, value_name = "TIME", help_heading = "Process")]
    pub lease_timeout: Option<Time>,

    #[arg(skip)]
    #[serde(rename = "chain")]
    pub chains: Vec<ChainSettings>,

    #[arg(skip)]
    #[serde(rename = "relay")]
    pub relays: Vec<RelaySettings>,
}

impl Config {
    /// Checks all that can be without a node or a store.
    pub fn setup(&self) -> Result<Setup> {
        let is_alone = self.chains.len() == 1;
        // A process that has other chains or a status page has reason to stay.
        let on_halt = if is_alone && self.listen.is_none() { OnHalt::End } else { OnHalt::WaitForOperator };
        let chains = self.chains.iter().map(|chain| chain.setup(on_halt, !is_alone)).collect::<Result<_>>()?;
        let relays = self.relays.iter().map(RelaySettings::relays).collect::<Result<Vec<_>>>()?.concat();
        self.warn_of_idle_types();
        if relays.iter().map(|relay| &relay.name).collect::<BTreeSet<_>>().len() < relays.len() {
            return Err(BadInput::RelaysShareName.into());
        }
        Ok(Setup {
            chains,
            relays,
            worker: self.worker()?,
            lease_timeout: self.lease_timeout()?,
            listen: self.listen()?,
        })
    }

    fn warn_of_idle_types(&self) {
        for kind in self.relays.iter().flat_map(|relay| &relay.types) {
            let (setting, is_set): (_, fn(&ChainSettings) -> bool) = match kind {
                MessageType::Event(_) => continue,
                MessageType::Notice(NoticeType::Depth) => (Setting::NotifyAt, |chain| !chain.notify_at.is_empty()),
                MessageType::Notice(_) => (Setting::Mempool, |chain| chain.mempool),
            };
            if !self.chains.iter().any(is_set) {
                tracing::warn!("a relay takes {kind}, which no chain of this process gives without {setting}");
            }
        }
    }

    /// The file's store, or else the default one.
    pub fn location(&self) -> Result<Location> {
        store::or_default(self.store.as_deref())
    }

    /// A name that is safe in ids, labels and logs.
    pub fn worker(&self) -> Result<String> {
        self.worker.as_deref().map_or_else(|| Ok(host::default_worker_name()), |name| checked_name("the worker", name))
    }

    /// It is half a second at least.
    pub fn lease_timeout(&self) -> Result<Duration> {
        match self.lease_timeout.map_or(DEFAULT_LEASE_TIMEOUT, |time| time.0) {
            time if time < Duration::from_millis(500) => Err(bad_input!("the lease timeout must be 500ms at least")),
            time => Ok(time),
        }
    }

    /// A bare port, or `localhost`, means loopback. `:PORT` means every address.
    fn listen(&self) -> Result<Option<SocketAddr>> {
        let parse = |text: &str| match text.split_once(':') {
            None => format!("127.0.0.1:{text}").parse(),
            Some(("localhost", port)) => format!("127.0.0.1:{port}").parse(),
            Some(("", port)) => format!("0.0.0.0:{port}").parse(),
            Some(_) => text.parse(),
        };
        let address = self.listen.as_deref().map(parse).transpose();
        address.map_err(|_| bad_input!("the address to listen on should look like 127.0.0.1:8080"))
    }
}

/// Gives a flag that has no values those of its variable's file: one a line, or with these marks between them.
fn fill_from_secret(values: &mut Vec<String>, variable: &str, marks: &[char]) -> Result<()> {
    if values.is_empty() {
        let text = secret::variable(variable)?.unwrap_or_default();
        let parts = text.split(['\n', '\r']).flat_map(|line| line.split(marks)).map(str::trim);
        values.extend(parts.filter(|part| !part.is_empty()).map(str::to_owned));
    }
    Ok(())
}

/// A name goes into ids, labels of metrics and log lines.
fn checked_name(what: &str, name: &str) -> Result<String> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if !is_plain || !(1..=64).contains(&name.len()) {
        return Err(bad_input!("the name of {what} takes 1 to 64 letters, digits, dots, - and _"));
    }
    Ok(name.to_owned())
}

/// A length of time such as `500ms` or `5s`, from a millisecond to so many hours.
#[derive(Clone, Copy, Debug, PartialEq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Time<const HOURS: u64 = 24>(pub Duration);

/// The time between two runs, of up to a month.
pub type Interval = Time<744>;

impl<const HOURS: u64> std::str::FromStr for Time<HOURS> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let time = humantime::parse_duration(text.trim()).map_err(|_| "a time has a unit, as in 500ms, 5s or 2m")?;
        let is_sane = (Duration::from_millis(1)..=Duration::from_hours(HOURS)).contains(&time);
        is_sane.then_some(Self(time)).ok_or_else(|| format!("a time must lie between 1ms and {HOURS}h"))
    }
}

impl<const HOURS: u64> TryFrom<String> for Time<HOURS> {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// Reads a block's number, with or without separators.
pub fn height(text: &str) -> Result<Height, String> {
    let height = text.replace('_', "").parse().ok().filter(|height| *height < MAX_HEIGHT);
    height.ok_or_else(|| format!("a block is a whole number from 0 to {}", MAX_HEIGHT - 1))
}

/// For a block's number that has not come through [`height`].
pub fn check_height(height: Option<Height>) -> Result<()> {
    if height >= Some(MAX_HEIGHT) { Err(bad_input!("a block's number must be below {MAX_HEIGHT}")) } else { Ok(()) }
}

/// Lets the file give one value where a list is meant.
#[derive(Deserialize)]
#[serde(untagged)]
enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

impl<'de, T: Deserialize<'de>> OneOrMany<T> {
    fn read<D: Deserializer<'de>>(deserializer: D, expected: &str) -> Result<Vec<T>, D::Error> {
        Ok(match Self::deserialize(deserializer).map_err(|_| serde::de::Error::custom(expected))? {
            Self::One(value) => vec![value],
            Self::Many(values) => values,
        })
    }
}

fn one_or_many<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    OneOrMany::read(deserializer, "expected a text in quotes, or a list of them")
}

fn one_or_many_counts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<NonZeroU32>, D::Error> {
    OneOrMany::read(deserializer, "expected a number from 1, or a list such as [1, 3]")
}
