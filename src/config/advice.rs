//! The one place that knows how a user writes a setting, and that turns an error into advice.

use crate::dataset::EVENT_PREFIX;
use crate::error::{BadInput, NodesNotReady, Unfinished};
use crate::mention::{Command, Setting, Spelling};

/// Where the user has given the settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Given {
    AsFlags,
    InFile,
}

/// What follows a setting's name.
enum Value {
    Nothing,
    On,
    Number(String),
    Text(String),
    List(&'static str),
}

fn name_and_value(setting: &Setting) -> (&'static str, Value) {
    match setting {
        Setting::Rpc => ("rpc", Value::Text("URL".to_owned())),
        Setting::From(height) => ("from", height.map_or(Value::Nothing, |height| Value::Number(height.to_string()))),
        Setting::To(height) => ("to", Value::Number(height.to_string())),
        Setting::Watch => ("watch", Value::Text("FILE".to_owned())),
        Setting::Gap => ("gap", Value::Nothing),
        Setting::Assets => ("assets", Value::Nothing),
        Setting::Contract => ("contract", Value::Nothing),
        Setting::Abi => ("abi", Value::Nothing),
        Setting::Hex => ("hex", Value::Nothing),
        Setting::Name(name) => ("name", Value::Text(name.clone())),
        Setting::Dialect => ("dialect", Value::Nothing),
        Setting::Traces => ("traces", Value::On),
        Setting::NoTraces => ("no-traces", Value::On),
        Setting::SeedCoins => ("seed-coins", Value::On),
        Setting::Confirmations => ("confirmations", Value::Number("N".to_owned())),
        Setting::Quorum => ("quorum", Value::Nothing),
        Setting::SkipCheck(check) => ("skip-check", Value::List(check)),
        Setting::NoVerify => ("no-verify", Value::On),
        Setting::MaxReplyMb => ("max-reply-mb", Value::Nothing),
        Setting::Worker => ("worker", Value::Nothing),
        Setting::WebhookUnsigned => ("webhook-unsigned", Value::On),
        Setting::ReconcileEvery => ("reconcile-every", Value::Nothing),
        Setting::Mempool => ("mempool", Value::On),
        Setting::NotifyAt => ("notify-at", Value::Nothing),
        Setting::PartitionSize => ("partition-size", Value::Nothing),
    }
}

impl Spelling for Given {
    fn setting(&self, setting: &Setting) -> String {
        let (name, value) = name_and_value(setting);
        match (self, value) {
            (Self::AsFlags, Value::Nothing | Value::On) => format!("--{name}"),
            (Self::AsFlags, Value::Number(value) | Value::Text(value)) => format!("--{name} {value}"),
            (Self::AsFlags, Value::List(item)) => format!("--{name} {item}"),
            (Self::InFile, Value::Nothing) => format!("`{name}`"),
            (Self::InFile, Value::On) => format!("`{name} = true`"),
            (Self::InFile, Value::Number(number)) => format!("`{name} = {number}`"),
            (Self::InFile, Value::Text(text)) => format!("`{name} = \"{text}\"`"),
            (Self::InFile, Value::List(item)) => format!("`{name} = [\"{item}\"]`"),
        }
    }

    fn verb(&self) -> &'static str {
        match self {
            Self::AsFlags => "pass",
            Self::InFile => "set",
        }
    }

    fn command(&self, command: &Command) -> String {
        match command {
            Command::Rewind { chain, to } => {
                let to = to.map_or("N".to_owned(), |height| height.to_string());
                format!("`chaintap rewind --to {to} --chain {chain}`")
            }
            Command::Rescan { chain, heights } => {
                format!("`chaintap rescan --chain {chain} --from {} --to {}`", heights.start(), heights.end())
            }
            Command::Skip { chain, heights } => match heights.clone().into_inner() {
                (first, last) if first == last => format!("`chaintap skip {first} --chain {chain}`"),
                (first, last) => format!("`chaintap skip {first} --to {last} --chain {chain}`"),
            },
            Command::Watch { chain, address, since } => {
                format!("`chaintap watch add {address} --chain {chain} --since {since}`")
            }
            Command::Widen { chain, gap } => format!("`chaintap watch add WALLET --chain {chain} --gap {gap}`"),
            Command::Accept { chain, address, asset } => {
                format!("`chaintap reconcile --chain {chain} --address {address} --asset {asset} --accept`")
            }
            Command::Replay { relay, from } => format!("`chaintap relay replay {relay} --from {from}`"),
        }
    }
}

/// An error with its causes, and then what to do about it.
pub fn explain(error: &anyhow::Error) -> String {
    let advice = if let Some(mistake) = error.downcast_ref() {
        on_mistake(mistake)
    } else if let Some(NodesNotReady::Syncing { .. }) = error.downcast_ref() {
        Some(format!("; wait, or {}", Setting::From(None).give()))
    } else {
        error.downcast_ref().and_then(on_unfinished).map(str::to_owned)
    };
    format!("{error:#}{}", advice.unwrap_or_default())
}

fn on_unfinished(end: &Unfinished) -> Option<&'static str> {
    match end {
        // The reason is stored, and has its own advice.
        Unfinished::Halted { .. } | Unfinished::BooksDiffer { .. } => None,
        Unfinished::Stopped => Some("; run the same command to go on"),
        Unfinished::RelayStopped { .. } => Some("; mend the receiver, and run the same command to go on"),
    }
}

/// The rest of the sentence. `None` where the error says all that there is to say.
fn on_mistake(mistake: &BadInput) -> Option<String> {
    let from = Setting::From(None);
    Some(match mistake {
        BadInput::NoFinality { .. } => format!("; {} to count N blocks as final", Setting::Confirmations.give()),
        BadInput::UnknownDataset { name, .. } if name == "traces" => format!(" (traces needs {})", Setting::Traces),
        BadInput::UnknownDataset { name, offered, .. }
            if name.starts_with(EVENT_PREFIX) && !offered.iter().any(|name| name.starts_with(EVENT_PREFIX)) =>
        {
            format!(" (an event's dataset needs {})", Setting::Abi)
        }
        BadInput::NothingToDecode { .. } => format!("; {} is for EVM chains and Tron", Setting::Abi),
        BadInput::TimeNotHeld { first } => format!("; add one that does, or {}", Setting::From(Some(*first)).give()),
        BadInput::TimeNotReached { .. } => {
            "; give an earlier time or a block, or no end to follow the chain".to_owned()
        }
        BadInput::NothingToSeed { .. } => format!("; {} is for the Bitcoin family", Setting::SeedCoins),
        BadInput::NoMempool { .. } => {
            format!("; {} is for the Bitcoin family, and {} for every chain", Setting::Mempool, Setting::NotifyAt)
        }
        BadInput::CannotSeed { .. } => format!(
            "; in place of {}, scan with {from} at a block before the addresses were first paid, or add them with --since",
            Setting::SeedCoins
        ),
        BadInput::NewScanStartsAboveEnd { last, .. } | BadInput::ScanStartsAboveEnd { last, .. } => {
            format!(", above {}; {} to go further back", Setting::To(*last), from.give())
        }
        BadInput::UnnamedSecondChain { name, .. } => {
            format!("; to keep both in one store, {}", Setting::Name(name.clone()).give())
        }
        BadInput::ChainListedTwice { .. } => "; give one [[chain]] all its endpoints".to_owned(),
        BadInput::NoStore { .. } => "; name it with --store or --config, or run a scan first".to_owned(),
        BadInput::ChainNotNamed { .. } => " with --chain".to_owned(),
        BadInput::NoWallet | BadInput::WalletNotNamed => "; `chaintap watch list` shows the wallets".to_owned(),
        BadInput::UnknownRelay { .. } => "; `chaintap status` lists them".to_owned(),
        BadInput::SourceInUse { .. } => "; stop it first, or for a backup pass --live".to_owned(),
        BadInput::UnknownDestination => "; --out is a folder or s3://BUCKET/PREFIX".to_owned(),
        BadInput::FolderInUse { .. } => "; to share the work, give both one --store".to_owned(),
        BadInput::FolderDiffers { .. } => "; use another --out".to_owned(),
        _ => return None,
    })
}
