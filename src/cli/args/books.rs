//! The flags of `reconcile` and `explain`.

use clap::Args;

use crate::config::{ChainSettings, StoreChoice, height};
use crate::model::Height;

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
