//! The commands and their flags. The flags of a chain, a relay and a process are in `config`.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, Parser, Subcommand, ValueEnum};

use super::advice::Given;
use crate::config::{ChainSettings, Config, DEFAULT_CONFIG, RelaySettings, StoreChoice, height};
use crate::error::bad_input;
use crate::files::Format;
use crate::model::{Height, Role};
use crate::store::Location;
use crate::watch::Gap;

/// Reports every deposit and withdrawal on EVM, Bitcoin-family, Antelope, Tron and Solana chains exactly once.
#[derive(Parser)]
#[command(version, after_help = "Start with `chaintap demo`, which needs no node.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    /// The form of the log on standard error
    #[arg(long, global = true, env = "CHAINTAP_LOG_FORMAT", hide_env_values = true, default_value = "text")]
    #[arg(value_name = "FORMAT", help_heading = "Logging")]
    pub log_format: LogFormat,

    /// error, warn, info or debug
    #[arg(long, global = true, env = "CHAINTAP_LOG_LEVEL", hide_env_values = true, default_value = "info")]
    #[arg(value_name = "LEVEL", help_heading = "Logging")]
    pub log_level: tracing::Level,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Subcommand)]
pub enum Command {
    /// Scan a built-in chain whose nodes are slow, fail and lie
    Demo(DemoArgs),
    /// Scan one chain for the deposits and withdrawals of the watched addresses
    Scan(ScanArgs),
    /// Write a chain's final blocks to Parquet, JSON Lines or CSV files
    Export(ExportArgs),
    /// Scan many chains in one process, as a config file says
    Run {
        #[arg(long, value_name = "FILE", default_value = DEFAULT_CONFIG)]
        config: PathBuf,
    },
    /// Print events as JSON lines, or as CSV for a spreadsheet
    Events(EventsArgs),
    /// Print the last week's notices of pending and shallow deposits as JSON lines; they are no reason to credit
    Notices(NoticesArgs),
    /// Compare the books of the watched addresses with the chain's balances
    Reconcile(ReconcileArgs),
    /// Say what became of a transaction, and why
    Explain(ExplainArgs),
    /// Show progress, failed blocks, workers and relays
    Status {
        #[command(flatten)]
        store: StoreChoice,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Change or print the watch list, also while a scan runs
    Watch {
        #[command(flatten)]
        target: Target,
        #[command(subcommand)]
        command: WatchCommand,
    },
    /// Queue blocks to be read again, by the running or the next scan; nothing is reported twice
    Rescan {
        #[command(flatten)]
        target: Target,
        /// The first block
        #[arg(long, value_name = "N", value_parser = height)]
        from: Height,
        /// The last block
        #[arg(long, value_name = "M", value_parser = height)]
        to: Height,
    },
    /// Revert everything above a block, confirmed deposits too, and end a halt
    Rewind {
        #[command(flatten)]
        target: Target,
        /// The last block to keep
        #[arg(long, value_name = "N", value_parser = height)]
        to: Height,
    },
    /// Pass over blocks that cannot be read; their deposits are not reported
    Skip {
        #[command(flatten)]
        target: Target,
        /// The block, or the first of several
        #[arg(value_parser = height)]
        block: Height,
        /// The last block to skip
        #[arg(long, value_name = "M", value_parser = height)]
        to: Option<Height>,
    },
    /// Move a relay's cursor, or forget the relay
    Relay {
        #[command(flatten)]
        store: StoreChoice,
        #[command(subcommand)]
        command: RelayCommand,
    },
    /// Try each endpoint and destination, and say what to change
    Doctor(DoctorArgs),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Serve the demo's chain on loopback, for the tests and the benchmark
    #[cfg(feature = "test-node")]
    #[command(hide = true)]
    DemoNode(crate::demo::NodeArgs),
}

impl Command {
    /// Where this command takes a chain's settings from, or where the scan that it looks at has.
    pub fn settings_given(&self) -> Given {
        let is_in_file = match self {
            Self::Run { .. } => true,
            Self::Scan(args) => args.store.config.is_some() && args.chain.rpc.is_empty(),
            Self::Doctor(args) => args.scan.store.config.is_some() || args.scan.chain.rpc.is_empty(),
            Self::Reconcile(ReconcileArgs { nodes, .. }) | Self::Explain(ExplainArgs { nodes, .. }) => {
                nodes.chain.rpc.is_empty()
            }
            Self::Status { store, .. } => store.config.is_some(),
            _ => false,
        };
        if is_in_file { Given::InFile } else { Given::AsFlags }
    }
}

#[derive(Args)]
#[command(mut_arg("store", |arg| arg.help("Keep the events here [default: in memory]")))]
pub struct DemoArgs {
    #[command(flatten)]
    pub store: StoreChoice,
    /// How many blocks to scan
    #[arg(long, value_name = "N", default_value_t = 300, value_parser = clap::value_parser!(u64).range(1..=100_000))]
    pub blocks: u64,
    /// Keep mining, with reorgs and a node that dies now and then, and serve the status page
    #[arg(long)]
    pub follow: bool,
    /// Where to serve the status page [default with --follow: a free port on loopback]
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<String>,
}

#[derive(Args)]
#[command(mut_arg("config", |arg| arg.help("Use this file's store; without --rpc, all its settings, as `run` does")))]
pub struct ScanArgs {
    #[command(flatten)]
    pub chain: ChainSettings,
    #[command(flatten, next_help_heading = "Process")]
    pub store: StoreChoice,
    #[command(flatten)]
    pub process: Config,
    #[command(flatten)]
    pub relays: RelaySettings,
}

impl ScanArgs {
    /// Those of the file or those of the flags, never a mix, and the store that goes with them.
    pub fn settings(self) -> Result<(Config, Location)> {
        match self.store.config.clone().filter(|_| self.chain.rpc.is_empty()) {
            Some(_) if self.has_settings() => Err(bad_input!(
                "with --config and no --rpc, every setting comes from the file; put the other flags there"
            )),
            Some(path) => self.settings_in(&path),
            None => self.settings_by_flags(),
        }
    }

    fn has_settings(&self) -> bool {
        self.chain != ChainSettings::default()
            || self.process != Config::default()
            || self.relays != RelaySettings::default()
    }

    fn settings_in(self, path: &Path) -> Result<(Config, Location)> {
        let config = Config::from_file(path)?;
        let location = self.store.store.as_deref().map_or_else(|| config.location(), Location::parse)?;
        Ok((config, location))
    }

    fn settings_by_flags(self) -> Result<(Config, Location)> {
        let is_filtered = !self.relays.types.is_empty() || !self.relays.chains.is_empty();
        let relays = self.relays.split();
        if is_filtered && relays.is_empty() {
            tracing::warn!("--types and --chains do nothing without --webhook or --kafka");
        }
        Ok((Config { chains: vec![self.chain], relays, ..self.process }, self.store.for_scan()?))
    }
}

fn hide_if_only_for_scans(arg: clap::Arg) -> clap::Arg {
    let is_only_for_scans =
        ["watch", "gap", "mempool", "notify_at", "assets", "seed_coins", "stall_after", "reconcile_every", "listen"]
            .contains(&arg.get_id().as_str());
    if is_only_for_scans { arg.hide(true) } else { arg }
}

#[derive(Args)]
#[command(mut_args(hide_if_only_for_scans))]
#[command(mut_arg("from", |arg| arg.required(true).help("The first block")))]
#[command(mut_arg("datasets", |arg| arg.help("Such as blocks,transactions,logs,transfers [default: all]")))]
#[command(mut_arg("store", |arg| arg.help("Share the partitions with other workers through this store")))]
pub struct ExportArgs {
    /// A folder, or s3://BUCKET/PREFIX with the AWS_… variables set
    #[arg(long, value_name = "DIR")]
    pub out: String,
    /// The files' format
    #[arg(long, default_value = "parquet")]
    pub format: Format,
    /// Blocks in each file; files start at multiples of it
    #[arg(long, value_name = "N", default_value = "1000")]
    pub partition_size: NonZeroU32,
    #[command(flatten)]
    pub chain: ChainSettings,
    #[command(flatten, next_help_heading = "Process")]
    pub store: StoreChoice,
    #[command(flatten)]
    pub process: Config,
}

#[derive(Args)]
#[command(mut_arg("config", |arg| arg.help("Try what this file names [default without --rpc: chaintap.toml]")))]
pub struct DoctorArgs {
    /// Try this export folder or bucket too
    #[arg(long, value_name = "DIR")]
    pub out: Option<String>,
    #[command(flatten)]
    pub scan: ScanArgs,
}

impl DoctorArgs {
    /// As a scan takes them, but that without a node it reads the usual file.
    pub fn settings(self) -> Result<(Config, Location)> {
        let default = || self.scan.chain.rpc.is_empty().then(|| DEFAULT_CONFIG.into());
        let Some(path) = self.scan.store.config.clone().or_else(default) else { return self.scan.settings_by_flags() };
        if self.scan.has_settings() {
            tracing::warn!("every setting comes from {}, so the other flags do nothing", path.display());
        }
        self.scan.settings_in(&path)
    }
}

/// A scan's own flags are taken, so that its line can be copied, but only those that reach and check a node are shown.
fn hide_unless_for_nodes(arg: clap::Arg) -> clap::Arg {
    let is_for_nodes =
        ["rpc", "dialect", "skip_check", "no_verify", "store", "config"].contains(&arg.get_id().as_str());
    if is_for_nodes || arg.get_help_heading() == Some("Endpoints") { arg } else { arg.hide(true) }
}

#[derive(Clone, Args)]
#[command(mut_args(hide_unless_for_nodes))]
#[command(mut_arg("config", |arg| {
    arg.help("Use this file's store; without --rpc, its chains too [default: chaintap.toml]")
}))]
pub struct NodeChoice {
    #[command(flatten)]
    pub chain: ChainSettings,

    #[command(flatten)]
    pub store: StoreChoice,
}

#[derive(Args)]
#[command(after_help = "The status is 0 if all balances agree, 3 if any differs, and 1 if the node cannot say.")]
pub struct ReconcileArgs {
    #[command(flatten)]
    pub nodes: NodeChoice,

    /// Compare at this block [default: the checkpoint]
    #[arg(long, value_name = "N", value_parser = height)]
    pub at: Option<Height>,

    /// Only this watched address. Repeat it for more
    #[arg(long)]
    pub address: Vec<String>,

    /// Only this asset: native, or a listed token's contract or symbol
    #[arg(long)]
    pub asset: Option<String>,

    /// Only this chain
    #[arg(long)]
    pub chain: Option<String>,

    /// Take the chain's balance as the new opening one wherever the books do not agree
    #[arg(long, conflicts_with = "at")]
    pub accept: bool,

    /// Print a JSON line for each balance
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct ExplainArgs {
    #[command(flatten)]
    pub nodes: NodeChoice,

    /// The transaction's hash in any spelling, or an explorer's link to it
    pub tx: String,

    /// The block that has it, for a node that keeps no index of transactions
    #[arg(long, value_name = "N", value_parser = height)]
    pub block: Option<Height>,

    /// Look only on this chain
    #[arg(long)]
    pub chain: Option<String>,

    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct EventsArgs {
    #[command(flatten)]
    pub store: StoreChoice,
    /// Start after the event with this seq
    #[arg(long, value_name = "SEQ", default_value_t = 0)]
    pub after: u64,
    /// Fail unless that event has this id, as it may not after a restore
    #[arg(long, value_name = "ID", requires = "after")]
    pub after_id: Option<String>,
    /// Keep printing new events
    #[arg(long)]
    pub follow: bool,

    /// CSV also has the symbol, the amount in whole units and the time in UTC
    #[arg(long, default_value = "json", ignore_case = true)]
    pub format: EventFormat,

    /// Start with the latest event
    #[arg(long, conflicts_with = "follow")]
    pub newest_first: bool,

    /// Print no more than so many
    #[arg(long, value_name = "N")]
    pub limit: Option<NonZeroU64>,

    /// Only this chain
    #[arg(long, alias = "name", help_heading = "Filters")]
    pub chain: Option<String>,

    /// Only this watched address
    #[arg(long, help_heading = "Filters")]
    pub address: Option<String>,

    /// Only this transaction
    #[arg(long, value_name = "HASH", alias = "tx-hash", help_heading = "Filters")]
    pub tx: Option<String>,

    /// Only this asset: native, a token's contract, or the symbol of a listed one
    #[arg(long, help_heading = "Filters")]
    pub asset: Option<String>,

    /// Only these types, such as deposit.confirmed; deposit stands for all of its types
    #[arg(long = "type", value_name = "LIST", help_heading = "Filters")]
    pub types: Vec<String>,

    /// Only blocks of this time or later: 2026-12-01, 2026-12-01T10:00 or Unix seconds; UTC unless it has an offset
    #[arg(long, value_name = "TIME", help_heading = "Filters")]
    pub from_time: Option<String>,

    /// Only blocks of this time or earlier; a day counts to its end
    #[arg(long, value_name = "TIME", help_heading = "Filters")]
    pub to_time: Option<String>,
}

#[derive(Args)]
pub struct NoticesArgs {
    #[command(flatten)]
    pub store: StoreChoice,
    /// Start after the notice with this seq
    #[arg(long, value_name = "SEQ", default_value_t = 0)]
    pub after: u64,
    /// Fail unless that notice has this id, as it may not after a restore
    #[arg(long, value_name = "ID", requires = "after")]
    pub after_id: Option<String>,
    /// Keep printing new notices
    #[arg(long)]
    pub follow: bool,
    /// Print no more than so many
    #[arg(long, value_name = "N")]
    pub limit: Option<NonZeroU64>,

    /// Only payments that are neither mined nor dropped
    #[arg(long, help_heading = "Filters")]
    pub pending: bool,
    /// Only this chain
    #[arg(long, alias = "name", help_heading = "Filters")]
    pub chain: Option<String>,
    /// Only this watched address
    #[arg(long, help_heading = "Filters")]
    pub address: Option<String>,
    /// Only this transaction
    #[arg(long, value_name = "HASH", alias = "tx-hash", help_heading = "Filters")]
    pub tx: Option<String>,
    /// Only these types: deposit.pending, deposit.dropped, deposit.depth
    #[arg(long = "type", value_name = "LIST", help_heading = "Filters")]
    pub types: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum EventFormat {
    #[value(alias = "jsonl")]
    Json,
    Csv,
}

#[derive(Args)]
pub struct Target {
    #[command(flatten)]
    pub store: StoreChoice,
    /// The chain's name, in a store that holds several
    #[arg(long, global = true, alias = "name")]
    pub chain: Option<String>,
}

#[derive(Args)]
pub struct Adding {
    /// How many unused addresses to watch of each wallet [default: what it has, or 20]
    #[arg(long, value_name = "N")]
    pub gap: Option<Gap>,
    /// Also report what they received and sent from this block on
    #[arg(long, value_name = "N", value_parser = height)]
    pub since: Option<Height>,
    /// They have never been paid, so their books open with nothing and --seed-coins need not search
    #[arg(long)]
    pub unused: bool,
}

#[derive(Subcommand)]
pub enum WatchCommand {
    /// Watch these addresses or wallets
    Add {
        /// An address, an output descriptor in quotes, or an extended public key
        #[arg(required = true, value_name = "ADDRESS")]
        addresses: Vec<String>,
        /// Comes with each of their events
        #[arg(long)]
        label: Option<String>,
        /// Antelope, Tron and Solana: the label is for deposits with this memo
        #[arg(long)]
        memo: Option<String>,
        /// What they are for [default: the role that they have, or deposit]
        #[arg(long, ignore_case = true)]
        role: Option<Role>,
        #[command(flatten)]
        adding: Adding,
    },
    /// Watch the addresses and wallets in a file
    Import {
        /// One address a line, or CSV with label, memo and role columns
        file: PathBuf,
        /// For the rows that name no role
        #[arg(long, ignore_case = true)]
        role: Option<Role>,
        #[command(flatten)]
        adding: Adding,
    },
    /// Print a wallet's next unused address, which is never handed out again
    Next {
        /// The descriptor, the key or the wallet's label [default: the only wallet for deposits]
        wallet: Option<String>,
        /// Comes with each of the address's events, such as an invoice's number
        #[arg(long)]
        label: Option<String>,
        /// Print one JSON object, with the derivation
        #[arg(long)]
        json: bool,
    },
    /// Stop watching these addresses or wallets; what has been seen of them is still settled
    Remove {
        #[arg(required = true, value_name = "ADDRESS")]
        addresses: Vec<String>,
        /// Remove only this memo
        #[arg(long)]
        memo: Option<String>,
    },
    /// Print the list as CSV
    List,
}

#[derive(Subcommand)]
pub enum RelayCommand {
    /// Deliver again from an event on
    Replay {
        /// The relay: webhook, kafka, or its name in the config file
        name: String,
        /// The first event to deliver again
        #[arg(long, value_name = "SEQ")]
        from: u64,
    },
    /// Pass over the event at which a relay is stuck
    Skip {
        /// The relay: webhook, kafka, or its name in the config file
        name: String,
        /// The event, as `chaintap status` shows it
        seq: u64,
    },
    /// Forget a relay that is no longer run; one of that name would start again at the first event
    Remove {
        /// The relay: webhook, kafka, or its name in the config file
        name: String,
    },
}
