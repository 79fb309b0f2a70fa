//! The commands and their flags. The flags of a chain, a relay and a process are in `config`.

mod books;
mod events;
mod operate;
mod scan;

use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueEnum};

pub use self::books::{ExplainArgs, NodeChoice, ReconcileArgs};
pub use self::events::{EventFormat, EventsArgs, NoticesArgs};
pub use self::operate::{Adding, ChainCommand, RelayCommand, StoreCommand, Target, WatchCommand};
pub use self::scan::{DemoArgs, DoctorArgs, ExportArgs, ScanArgs};
use crate::config::advice::Given;
use crate::config::{DEFAULT_CONFIG, StoreChoice, height};
use crate::model::Height;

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
    /// Scan many chains in one process, as a config file says; SIGHUP has it read again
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
    /// Say whether all is well, and show progress, failed blocks, workers and relays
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
    /// Retire a chain that is no longer scanned
    Chain {
        #[command(flatten)]
        store: StoreChoice,
        #[command(subcommand)]
        command: ChainCommand,
    },
    /// Copy the store, or drop its oldest events
    Store {
        #[command(flatten)]
        store: StoreChoice,
        #[command(subcommand)]
        command: StoreCommand,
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
