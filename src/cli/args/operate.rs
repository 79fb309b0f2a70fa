//! The flags of the commands that change a store: its chains, its watch list, its relays and its size.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use crate::config::{StoreChoice, height};
use crate::model::{Height, Role};
use crate::watch::Gap;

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
    /// Forget a relay that is no longer run; one of that name would start again at the oldest event
    Remove {
        /// The relay: webhook, kafka, or its name in the config file
        name: String,
    },
}

#[derive(Subcommand)]
pub enum ChainCommand {
    /// Take a chain out of health and metrics; its events stay, and a scan of it goes on where it stopped
    Retire {
        /// The chain, as `chaintap status` names it
        name: String,
    },
}

#[derive(Subcommand)]
pub enum StoreCommand {
    /// Copy all of the store to a new one, on SQLite or PostgreSQL, and compare the two
    Copy {
        /// A SQLite file or a postgres:// URL that holds nothing yet
        #[arg(long, value_name = "STORE")]
        to: String,
        /// Copy it as of one moment while scans go on, for a backup
        #[arg(long)]
        live: bool,
    },
    /// Drop old events that every relay has delivered; they are never reported again
    Prune {
        /// The first event to keep. Your own readers must have passed those before it
        #[arg(long, value_name = "SEQ")]
        before: u64,
    },
}
