//! The failures that a user can mend, each with its facts. `config/advice.rs` says what to do about them.

use std::path::PathBuf;

use crate::model::{Height, Heights, Identity, JobId, MAX_HEIGHT, describe};

/// A wrong call or a wrong input, which trying again cannot mend. A command ends on it with status 2.
#[derive(Debug, thiserror::Error)]
pub enum BadInput {
    /// Text that a user wrote cannot be read: a file, a URL, an address or a secret. The parser says why.
    #[error("{0}")]
    Malformed(String),

    #[error("the endpoints serve different chains: {endpoint} has {served}, but {other} has {other_served}")]
    EndpointsDiffer { endpoint: String, served: Identity, other: String, other_served: Identity },
    /// The family says why it cannot read this chain with these settings.
    #[error("{cause}")]
    UnfitChain { cause: String },
    #[error("too few endpoints offer traces: {way_out} ({})", .causes.join("; "))]
    NoTraces { way_out: String, causes: Vec<String> },
    #[error("the node does not say which block is finalized{}", in_brackets(.cause))]
    NoFinality { cause: Option<String> },
    #[error("{chain} has no dataset {name:?}; it has {}", .offered.join(", "))]
    UnknownDataset { chain: String, name: String, offered: Vec<&'static str> },
    #[error("the contracts of {chain} have no ABI of Solidity's")]
    NothingToDecode { chain: String },
    #[error(
        "the store's table {table} holds another event, `{event}`; use a store of its own, or run `DROP TABLE \
         {table}; DELETE FROM datasets WHERE name = '{table}'` and rescan"
    )]
    TableDiffers { table: String, event: String },
    #[error("that time may lie among the blocks below {first}, which no endpoint gives")]
    TimeNotHeld { first: Height },
    #[error("the chain has not passed that time yet: its latest block is {head}")]
    TimeNotReached { head: Height },
    #[error("no block lies in that range")]
    NoBlockInRange,
    #[error("{chain} has no coins to seed")]
    NothingToSeed { chain: String },
    #[error("the mempool of {chain} cannot be followed")]
    NoMempool { chain: String },
    #[error("seeding needs {lacking} ({cause})")]
    CannotSeed { lacking: &'static str, cause: String },
    #[error("a new scan starts at the final block {first}")]
    NewScanStartsAboveEnd { first: Height, last: Height },
    #[error("the scan's first block is {first}")]
    ScanStartsAboveEnd { first: Height, last: Height },

    #[error("wrong chain: the store holds {name} as {stored}, but the node serves {served}")]
    WrongChain { name: String, stored: Identity, served: Identity },
    #[error("wrong chain: the store holds {stored_name} ({stored}), but the node serves {served}")]
    UnnamedSecondChain { stored_name: String, stored: Identity, name: String, served: Identity },
    #[error("the store holds this chain as {stored_name}; a second name would report every deposit twice")]
    SecondName { stored_name: String },
    #[error("the store has read {chain} {stored}, and transfer ids differ {wanted}; keep to that, or use a new store")]
    IdSchemeDiffers { chain: String, stored: String, wanted: &'static str },
    #[error("worker {worker} runs {job} with other settings: {}", .differences.join("; "))]
    SettingsDiffer { worker: String, job: JobId, differences: Vec<String> },
    #[error("the chain {chain} is listed twice")]
    ChainListedTwice { chain: String },

    #[error("there is no store at {place}")]
    NoStore { place: String },
    #[error("it is a copy that is not finished; wait for `chaintap store copy`, or run that again")]
    UnfinishedCopy,
    #[error("worker {worker} is running on the source, so the copy would lack what it commits")]
    SourceInUse { worker: String },
    #[error("it already holds data, in its table {table}; copy to a new file or schema")]
    TargetHoldsData { table: String },
    #[error("the last event is {last_seq}, so that seq is not of this store; nothing was pruned")]
    PrunePastTheEnd { last_seq: u64 },
    #[error(
        "events of block {highest} have been pruned, so a rewind cannot revert them; go no lower than that block, and \
         debit by hand what has left the chain below it"
    )]
    RewindIntoPruned { highest: Height },
    #[error(
        "worker {worker} runs {}; start it without that {} first, or take that out of its config and send it SIGHUP",
        .job.name(),
        if .job.is_scan() { "chain" } else { "relay" }
    )]
    StillRunning { job: JobId, worker: String },
    #[error("this database belongs to another program")]
    ForeignDatabase,
    #[error("the store has no chain yet; run a scan first")]
    NoChain,
    #[error("the store has {}; name the chain", .known.join(", "))]
    ChainNotNamed { known: Vec<String> },
    #[error("the store has no chain {name:?} (it has: {}); scan it first, or name no chain", .known.join(", "))]
    UnknownChain { name: String, known: Vec<String> },
    #[error("the scan of {chain} holds no block yet")]
    NoCheckpoint { chain: String },
    #[error("block {at} lies above the checkpoint, which is {checkpoint}")]
    AboveCheckpoint { at: Height, checkpoint: Height },
    #[error("the store has not scanned {served}, which the node serves")]
    UnscannedChain { served: Identity },
    #[error("from must not lie above to, nor to above {MAX_HEIGHT}")]
    ImpossibleRange,
    #[error("cannot skip {}: only what is final and not yet held can be skipped", describe(.heights))]
    NothingToSkip { heights: Heights },
    #[error("an address that is unused has no past; leave out one of unused and since")]
    UnusedHasNoPast,
    #[error("no such wallet is watched; add a descriptor or an extended public key first")]
    NoWallet,
    #[error("several wallets could be meant; name one, by its descriptor, its key or a label of its own")]
    WalletNotNamed,
    #[error("the wallet has no further address")]
    WalletExhausted,
    #[error("two wallets share some of their addresses, as multi and sortedmulti do; remove the wrong one first")]
    WalletsOverlap,

    #[error("two relays have the same name; give each a name of its own")]
    RelaysShareName,
    #[error(
        "relay {relay} is for the chain {chain:?}, but the store has only {}; mend the name, and it delivers from \
         where it stood",
        .known.join(", ")
    )]
    RelayOfUnknownChain { relay: String, chain: String, known: Vec<String> },
    #[error("the store has no relay named {relay}")]
    UnknownRelay { relay: String },
    #[error("the events up to {through} have been pruned, and only later ones can be replayed")]
    ReplayOfPruned { through: u64 },
    #[error("{relay} has not delivered event {next} yet, and a replay passes over nothing")]
    ReplayAhead { relay: String, next: u64 },
    #[error("{relay} has delivered every event")]
    NoEventToSkip { relay: String },
    #[error("{relay} stands at event {next}, and only that one can be skipped")]
    NotTheNextEvent { relay: String, next: u64 },

    #[error("an export cannot write to that kind of URL")]
    UnknownDestination,
    #[error("another export writes to {}", .folder.display())]
    FolderInUse { folder: PathBuf },
    #[error("the folder {difference}")]
    FolderDiffers { difference: String },
}

/// The nodes cannot be scanned now, but may be later.
#[derive(Debug, thiserror::Error)]
pub enum NodesNotReady {
    #[error("no endpoint can be used: {}", .causes.join("; "))]
    NoEndpoint { causes: Vec<String> },
    #[error("the quorum needs {needed} endpoints, but only {usable} can be used: {}", .causes.join("; "))]
    BelowQuorum { needed: usize, usable: usize, causes: Vec<String> },
    #[error("too few endpoints answer for their head: {}", .causes.join("; "))]
    NoHead { causes: Vec<String> },
    /// Their final height may be years old.
    #[error("the nodes are still syncing, at block {head}, so a new scan cannot start at their final block")]
    Syncing { head: Height },
}

/// A command has ended before all that it was asked for was done.
#[derive(Debug, thiserror::Error)]
pub enum Unfinished {
    #[error("halted: {reason}")]
    Halted { reason: String },
    #[error("stopped before the last block")]
    Stopped,
    #[error("the books differ from the chain in {count} of their balances")]
    BooksDiffer { count: u64 },
    #[error("relay {relay} has stopped at {cause}")]
    RelayStopped { relay: String, cause: String },
}

fn in_brackets(cause: &Option<String>) -> String {
    cause.as_ref().map_or(String::new(), |cause| format!(" ({cause})"))
}

/// Makes an [`anyhow::Error`] that holds a [`BadInput::Malformed`].
macro_rules! bad_input {
    ($($message:tt)*) => { anyhow::Error::new($crate::error::BadInput::Malformed(format!($($message)*))) };
}
pub(crate) use bad_input;
