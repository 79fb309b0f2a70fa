//! The flags of the commands that read a chain, and whether their settings come from those or from a file.

use std::num::NonZeroU32;
use std::path::Path;

use anyhow::Result;
use clap::Args;

use crate::config::{ChainSettings, Config, DEFAULT_CONFIG, RelaySettings, StoreChoice};
use crate::error::bad_input;
use crate::files::Format;
use crate::model::Moment;
use crate::store::Location;

#[derive(Args)]
#[command(mut_arg("store", |arg| arg.help("Keep the events here [default: in memory]")))]
pub struct DemoArgs {
    #[command(flatten)]
    pub store: StoreChoice,
    /// How many blocks to scan
    #[arg(long, value_name = "N", default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub blocks: u32,
    /// Keep mining, with reorgs and a node that dies now and then, and serve the status page
    #[arg(long)]
    pub follow: bool,
    /// Where to serve the status page [default with --follow: a free port on loopback]
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<String>,
}

#[derive(Clone, Args)]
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
    pub fn settings(mut self) -> Result<(Config, Location)> {
        self.chain = self.chain.with_secrets()?;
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
        let relays = self.relays.with_secrets()?.split();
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
#[command(mut_arg("from", |arg| arg.required_unless_present("from_time").help("The first block")))]
#[command(mut_arg("datasets", |arg| arg.help("Such as blocks,transactions,logs,transfers [default: all]")))]
#[command(mut_arg("store", |arg| arg.help("Share the partitions with other workers through this store")))]
pub struct ExportArgs {
    /// A folder, or s3://BUCKET/PREFIX with the AWS_… variables set
    #[arg(long, value_name = "DIR")]
    pub out: String,
    /// The files' format
    #[arg(long, default_value = "parquet")]
    pub format: Format,
    /// Parquet: write every hash, address and other bytes as 0x… text, so that all datasets join
    #[arg(long)]
    pub hex: bool,
    /// Start at the first block of this time, such as 2026-01-31 or 2026-01-31T14:00. It is UTC
    #[arg(long, value_name = "TIME", conflicts_with = "from")]
    pub from_time: Option<Moment>,
    /// End with the last block of this time. A day counts to its end
    #[arg(long, value_name = "TIME", conflicts_with = "to")]
    pub to_time: Option<Moment>,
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
    pub fn settings(mut self) -> Result<(Config, Location)> {
        self.scan.chain = self.scan.chain.with_secrets()?;
        let default = || self.scan.chain.rpc.is_empty().then(|| DEFAULT_CONFIG.into());
        let Some(path) = self.scan.store.config.clone().or_else(default) else { return self.scan.settings_by_flags() };
        if self.scan.has_settings() {
            tracing::warn!("every setting comes from {}, so the other flags do nothing", path.display());
        }
        self.scan.settings_in(&path)
    }
}
