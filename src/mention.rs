//! The settings and commands that a warning, a fault or a diagnosis may point to.
//!
//! The engine knows what they mean, but not how a user writes them. The front end installs that once, as it does the
//! logger, so a message names a flag to one user and a config key to another.

use std::fmt::{self, Display, Formatter};
use std::sync::OnceLock;

use crate::model::{Height, Heights};

/// Displays as the user would write it.
#[derive(Clone, Debug)]
pub enum Setting {
    Rpc,
    From(Option<Height>),
    To(Height),
    Watch,
    Gap,
    Assets,
    Contract,
    Abi,
    Hex,
    Name(String),
    Dialect,
    Traces,
    NoTraces,
    SeedCoins,
    Confirmations,
    Quorum,
    SkipCheck(&'static str),
    NoVerify,
    MaxReplyMb,
    Worker,
    WebhookUnsigned,
    PartitionSize,
    ReconcileEvery,
    Mempool,
    NotifyAt,
}

/// An operator's command. It displays as a line to run, with a placeholder for what is not known.
#[derive(Clone, Debug)]
pub enum Command {
    Rewind { chain: String, to: Option<Height> },
    Rescan { chain: String, heights: Heights },
    Skip { chain: String, heights: Heights },
    Watch { chain: String, address: String, since: Height },
    Widen { chain: String, gap: u64 },
    Accept { chain: String, address: String, asset: String },
    Replay { relay: String, from: u64 },
}

/// How the front end writes settings and commands.
pub trait Spelling: Send + Sync {
    fn setting(&self, setting: &Setting) -> String;

    /// The verb that asks for a setting.
    fn verb(&self) -> &'static str;

    fn command(&self, command: &Command) -> String;
}

static SPELLING: OnceLock<Box<dyn Spelling>> = OnceLock::new();

/// The first call holds for the whole process. Until then, a mention shows the name of its variant.
pub fn install(spelling: impl Spelling + 'static) {
    SPELLING.get_or_init(|| Box::new(spelling));
}

impl Setting {
    /// The words that ask the user to give this setting.
    pub fn give(&self) -> String {
        format!("{} {self}", SPELLING.get().map_or("give", |spelling| spelling.verb()))
    }
}

impl Display for Setting {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match SPELLING.get() {
            Some(spelling) => f.write_str(&spelling.setting(self)),
            None => write!(f, "{self:?}"),
        }
    }
}

impl Display for Command {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match SPELLING.get() {
            Some(spelling) => f.write_str(&spelling.command(self)),
            None => write!(f, "{self:?}"),
        }
    }
}
