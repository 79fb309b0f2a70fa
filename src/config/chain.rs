//! The settings of one chain: the flags of `scan` and `export`, and a `[[chain]]` of the file.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Deserialize;

use super::{Interval, Time, check_height, checked_name, fill_from_secret, height, one_or_many, one_or_many_counts};
use crate::abi::Abi;
use crate::chain::{Check, Checks, Options, dialect_names};
use crate::engine::ChainSetup;
use crate::error::bad_input;
use crate::extract::RowSpec;
use crate::job::{OnHalt, ScanSpec, SourceSpec};
use crate::mention::Setting;
use crate::model::{Fingerprint, Height};
use crate::pool::{self, Caps, EndpointOptions};
use crate::watch::{Edition, Gap};

const DEFAULT_REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
const DEFAULT_MAX_REPLY_MB: u32 = 256;

#[derive(Clone, Default, PartialEq, Hash, Args, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ChainSettings {
    /// A node: http(s):// or ws(s)://. Repeat it for failover and speed
    #[arg(long, value_name = "URL", env = "CHAINTAP_RPC", hide_env_values = true, value_delimiter = ',')]
    #[serde(deserialize_with = "one_or_many")]
    pub rpc: Vec<String>,

    /// The first block [default: resume, or start at the final height]
    #[arg(long, value_name = "N", value_parser = height)]
    pub from: Option<Height>,

    /// End once every block up to this one is final and held [default: follow the chain]
    #[arg(long, value_name = "N", value_parser = height)]
    pub to: Option<Height>,

    /// Add these addresses and wallets to the watch list: one a line, or CSV with label, memo and role columns
    #[arg(long, value_name = "FILE")]
    pub watch: Option<PathBuf>,

    /// How many unused addresses to watch of each wallet in that file [default: 20]
    #[arg(long, value_name = "N")]
    pub gap: Option<Gap>,

    /// The tokens to report and credit: CSV with contract, symbol, decimals and minimum columns
    #[arg(long, value_name = "FILE")]
    pub assets: Option<PathBuf>,

    /// Datasets to keep: blocks, transactions, logs, transfers, and what the chain's family adds
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    #[serde(deserialize_with = "one_or_many")]
    pub datasets: Vec<String>,

    /// Keep in the datasets only these contracts' logs, and the transfers of their tokens
    #[arg(long, value_name = "ADDRESS", num_args = 1.., value_delimiter = ',')]
    #[serde(deserialize_with = "one_or_many")]
    pub contract: Vec<String>,

    /// Decode logs into a dataset for each event: a JSON ABI, a Foundry or Hardhat artifact, or signatures one a line
    #[arg(long, value_name = "FILE", num_args = 1..)]
    #[serde(deserialize_with = "one_or_many")]
    pub abi: Vec<PathBuf>,

    /// The chain's name in events and ids [default: found from the node]
    #[arg(long, value_name = "CHAIN")]
    pub name: Option<String>,

    /// An EVM chain's rules [default: found from its id, or else from its blocks]
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(dialect_names()), ignore_case = true)]
    pub dialect: Option<String>,

    /// Read traces, to see internal transfers [default on Antelope]
    #[arg(long, num_args = 0, default_missing_value = "true", conflicts_with = "no_traces")]
    pub traces: Option<bool>,

    /// Read no traces [default on EVM chains and Tron]
    #[arg(long)]
    pub no_traces: bool,

    /// Bitcoin family: ask the node for the coins that watched addresses already hold
    #[arg(long)]
    pub seed_coins: bool,

    /// Bitcoin family: write a notice when a payment enters the mempool, and when it is replaced or evicted
    #[arg(long, help_heading = "Notices")]
    pub mempool: bool,

    /// Write a notice when a deposit that is not final reaches each of these confirmations, such as 1,3
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = "Notices")]
    #[serde(deserialize_with = "one_or_many_counts")]
    pub notify_at: Vec<NonZeroU32>,

    /// Count a block as final when it has N confirmations, itself included [default: the chain's own rule]
    #[arg(long, value_name = "N", help_heading = "Trust")]
    pub confirmations: Option<NonZeroU64>,

    /// Fail health once the head moves but the final height has not for this long [default: the chain's own]
    #[arg(long, value_name = "TIME", help_heading = "Trust")]
    pub stall_after: Option<Time>,

    /// Compare the books with the chain's balances this often while scanning, such as 24h
    #[arg(long, value_name = "TIME", help_heading = "Trust")]
    pub reconcile_every: Option<Interval>,

    /// Confirm nothing until N endpoints agree on its block [default: 1]
    #[arg(long, value_name = "N", help_heading = "Trust")]
    pub quorum: Option<NonZeroU32>,

    /// Turn off a check that cannot hold on this chain; events then say verified: false
    #[arg(long, value_name = "CHECK", value_delimiter = ',', value_parser = check_parser(), help_heading = "Trust")]
    pub skip_check: Vec<Check>,

    /// Turn off every check
    #[arg(long, help_heading = "Trust")]
    pub no_verify: bool,

    /// Send this with every call, as 'Name: value'
    #[arg(long, env = "CHAINTAP_RPC_HEADER", hide_env_values = true, help_heading = "Endpoints")]
    #[serde(deserialize_with = "one_or_many")]
    pub header: Vec<String>,

    /// Log in with a Bitcoin node's cookie file
    #[arg(long, value_name = "FILE", help_heading = "Endpoints")]
    pub cookie: Option<PathBuf>,

    /// The most calls at once to each endpoint [default: learnt]
    #[arg(long, value_name = "N", help_heading = "Endpoints")]
    pub max_concurrency: Option<NonZeroU32>,

    /// The most calls a second to each endpoint
    #[arg(long, value_name = "N", help_heading = "Endpoints")]
    pub max_rate: Option<NonZeroU32>,

    /// The least time between two looks at an endpoint's head [default: when a block is due]
    #[arg(long, value_name = "TIME", help_heading = "Endpoints")]
    pub poll_interval: Option<Time>,

    /// How long one call may take [default: 20s]
    #[arg(long, value_name = "TIME", help_heading = "Endpoints")]
    pub request_timeout: Option<Time>,

    /// The largest reply to accept [default: 256]
    #[arg(long, value_name = "MB", help_heading = "Endpoints")]
    pub max_reply_mb: Option<NonZeroU32>,
}

fn check_parser() -> impl TypedValueParser<Value = Check> {
    PossibleValuesParser::new(Check::all().into_iter().map(Check::name)).try_map(Check::try_from)
}

impl ChainSettings {
    /// For flags, whose variables may be in files.
    pub fn with_secrets(mut self) -> Result<Self> {
        fill_from_secret(&mut self.rpc, "CHAINTAP_RPC", &[','])?;
        fill_from_secret(&mut self.header, "CHAINTAP_RPC_HEADER", &[])?;
        Ok(self)
    }

    fn check_range(&self) -> Result<()> {
        check_height(self.from.max(self.to))?;
        match self.from.zip(self.to) {
            Some((from, to)) if from > to => {
                Err(bad_input!("{} lies above {}", Setting::From(Some(from)), Setting::To(to)))
            }
            _ => Ok(()),
        }
    }

    fn options(&self) -> Options {
        Options {
            confirmations: self.confirmations.map(NonZeroU64::get),
            traces: if self.no_traces { Some(false) } else { self.traces },
            checks: if self.no_verify { Checks::none() } else { Checks::default().without(&self.skip_check) },
            dialect: self.dialect.clone(),
            ..Options::default()
        }
    }

    /// Checks the settings that a scan and an export share. It makes no call.
    pub fn source(&self) -> Result<SourceSpec> {
        if self.rpc.is_empty() {
            return Err(bad_input!("no node is given; {}", Setting::Rpc.give()));
        }
        self.check_range()?;
        let endpoints = EndpointOptions {
            caps: Caps { concurrency: self.max_concurrency, rate: self.max_rate },
            headers: self.header.clone(),
            cookie: self.cookie.clone(),
            max_reply_bytes: (self.max_reply_mb.map_or(DEFAULT_MAX_REPLY_MB, NonZeroU32::get) as usize) << 20,
        };
        let (nodes, quorum) = (pool::nodes(&self.rpc, &endpoints)?, self.quorum.map_or(1, NonZeroU32::get) as usize);
        if quorum > nodes.len() {
            return Err(bad_input!(
                "a quorum of {quorum} needs as many different endpoints, but there are {}",
                nodes.len()
            ));
        }
        Ok(SourceSpec {
            nodes,
            request_timeout: self.request_timeout.map_or(DEFAULT_REQUEST_TIMEOUT, |time| time.0),
            poll_interval: self.poll_interval.map_or(Duration::ZERO, |time| time.0),
            quorum,
            options: self.options(),
            assets: self.assets.clone(),
            name: self.name.as_deref().map(|name| checked_name("a chain", name)).transpose()?,
            shares_store: false,
            from: self.from,
            to: self.to,
        })
    }

    /// Whether any is set that says what to scan or to keep, rather than how to reach and check a node.
    pub fn has_scan_settings(&self) -> bool {
        let has_range = self.from.is_some() || self.to.is_some();
        let has_lists = self.watch.is_some() || self.assets.is_some();
        let has_rows = !self.datasets.is_empty() || !self.contract.is_empty() || !self.abi.is_empty();
        let has_times = self.stall_after.is_some() || self.reconcile_every.is_some();
        has_range
            || has_lists
            || has_rows
            || has_times
            || self.has_wallet_settings()
            || self.traces.is_some()
            || self.no_traces
            || self.seed_coins
    }

    /// Whether any is set that is about wallets or notices.
    pub fn has_wallet_settings(&self) -> bool {
        self.gap.is_some() || self.mempool || !self.notify_at.is_empty()
    }

    /// The files that it names.
    pub(super) fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        [&mut self.watch, &mut self.assets, &mut self.cookie].into_iter().flatten().chain(&mut self.abi)
    }

    /// It reads the ABI, so that a fault in that is found before any call.
    pub fn rows(&self) -> Result<RowSpec> {
        let items = |lists: &[String]| -> Vec<String> {
            lists.iter().flat_map(|list| list.split(',')).map(|item| item.trim().to_owned()).collect()
        };
        Ok(RowSpec {
            datasets: items(&self.datasets).iter().map(|name| name.to_ascii_lowercase()).collect(),
            contracts: items(&self.contract),
            abi: (!self.abi.is_empty()).then(|| Abi::from_files(&self.abi).map(Arc::new)).transpose()?,
        })
    }

    /// `shares_store` says that the process scans other chains too.
    pub(super) fn setup(&self, on_halt: OnHalt, shares_store: bool) -> Result<ChainSetup> {
        let as_saved = |path: &Path| Some((Edition::of(path)?, path.metadata().ok()?.modified().ok()));
        let abis: Vec<_> = self.abi.iter().map(|path| Edition::of(path)).collect();
        Ok(ChainSetup {
            fingerprint: Fingerprint::of((self, on_halt, abis)),
            assets_file: Fingerprint::of(self.assets.as_deref().and_then(as_saved)),
            source: SourceSpec { shares_store, ..self.source()? },
            scan: self.scan(on_halt)?,
        })
    }

    /// The part that an export has no use for.
    fn scan(&self, on_halt: OnHalt) -> Result<ScanSpec> {
        Ok(ScanSpec {
            watch: self.watch.clone(),
            gap: self.gap,
            rows: self.rows()?,
            seeds: self.seed_coins,
            stall_after: self.stall_after.map(|time| time.0),
            reconcile_every: self.reconcile_every.map(|interval| interval.0),
            mempool: self.mempool,
            notify_at: self.notify_at.iter().map(|count| count.get().into()).collect(),
            on_halt,
        })
    }
}
