//! What the rest of chaintap asks of a chain. Each family is one folder that alone knows its calls and encodings.

mod antelope;
mod balances;
mod batches;
mod bitcoin;
mod block;
mod check;
#[cfg(test)]
mod corpus;
mod curve;
mod discover;
mod evm;
mod extended;
mod fill;
mod json;
mod jsonrpc;
mod list;
mod lookup;
mod mempool;
mod reader;
mod solana;
#[cfg(test)]
pub mod sparse;
mod spelling;
mod state;
mod traces;
mod tron;
mod warnings;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

pub use self::balances::{
    Account, Answers, Balance, Balances, DatedBalances, PresentBalance, PresentBalances, Unspent, UnspentHoldings,
};
use self::balances::{between_looks, from_any};
pub use self::block::{Body, Bundle, Fetched, Lookup, Movements, Proof, Select};
pub use self::check::{Check, Checks};
pub use self::discover::{discover, identify, refuse_guise};
pub use self::lookup::{Fate, Whereabouts};
pub use self::mempool::{Departure, Look, Mempool, Spend, Unmined};
use self::spelling::{NoWallet, hex_hash};
pub use self::spelling::{
    address_format, address_spellings, asset_spellings, formats, pasted_tx_hash, portable_formats, tx_hash_spellings,
};
pub use self::state::{Dependent, Past, Seed, Seeder};
use self::traces::{Tracer, traces_finding};
use self::warnings::Warnings;
use crate::abi;
use crate::dataset::Dataset;
use crate::mention::Setting;
use crate::model::{Address, ChainHead, Denomination, Header, Height, Identity, Warning};
use crate::pool::{EndpointId, Fault, FaultKind, Pool, Route};
use crate::watch::{Assets, Wallet};

/// In the order in which an unknown node is tried.
static FAMILIES: &[&dyn Family] = &[
    &evm::Evm,
    &bitcoin::Bitcoin,
    &antelope::Antelope,
    &tron::Tron,
    &solana::Solana,
    #[cfg(test)]
    &sparse::Sparse,
];

/// Chains whose nodes take the same calls. What is here needs no node of its own.
#[async_trait]
pub trait Family: Sync {
    /// It is stored with each chain, and so never changes.
    fn name(&self) -> &'static str;

    /// The proofs that its blocks undergo.
    fn checks(&self) -> &'static [Check];

    /// The names of its sets of rules, if its chains differ in those.
    fn dialects(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// Asks one endpoint for its chain. A node of another family gives [`FaultKind::Unsupported`].
    ///
    /// Its first call is made once, as `jsonrpc::introduce` does, since every other family waits for it. The caller retries.
    async fn identify(&self, pool: &Pool, endpoint: EndpointId) -> Result<Identity, Fault>;

    /// Fails, with what to use instead, if a node that has passed for another family's is one of its own.
    async fn refuse_guise(&self, _pool: &Pool, _endpoint: EndpointId, _passed_for: &Identity) -> Result<(), String> {
        Ok(())
    }

    /// The name of the chain with this id, unless the user gives another.
    fn chain_name(&self, id: &str) -> String;

    /// The own coin of the chain with this id. `None` where that is a token like any other.
    fn coin(&self, id: &str) -> Option<Denomination>;

    /// Makes no call. It fails with the reason if the chain cannot be read with these options.
    fn open(&self, id: &str, pool: Arc<Pool>, options: Options) -> Result<Arc<dyn Chain>, String>;

    /// Reads an address of the chain with this id, or of any chain of the family.
    fn address(&self, id: Option<&str>, text: &str) -> Result<Address, String>;

    /// Reads a descriptor or an extended public key in the same way.
    fn wallet(&self, _id: Option<&str>, _text: &str) -> Result<Wallet, NoWallet> {
        Err(NoWallet::Foreign("this chain has no extended keys; list its addresses".to_owned()))
    }

    /// Whether `text` was most likely meant as an address of this family, so that its error is the one to show.
    fn resembles_address(&self, text: &str) -> bool;

    /// Reads a transaction's hash as people paste it, and spells it as events do. It fails with what the text is not.
    fn tx_hash(&self, text: &str) -> Result<String, String>;

    /// Makes an asset's name from a row of the assets file.
    fn asset(&self, contract: &str, symbol: &str) -> Result<String, String>;

    /// `None` unless its contracts' logs are of Solidity's ABI. Its dataset `logs` then ends in four topics and the data.
    fn abi_addresses(&self) -> Option<abi::Addresses> {
        None
    }

    /// Runs its parsers on arbitrary bytes, which must neither panic nor take much memory.
    #[cfg(any(test, fuzzing))]
    fn read_anything(&self, data: &[u8]);
}

/// One chain, read through a pool of endpoints. A family overrides only those of the provided methods that it needs.
#[async_trait]
pub trait Chain: Send + Sync {
    /// They do not change while it is open.
    fn params(&self) -> &ChainParams;

    /// Asks one endpoint for its head, and for its final block if that takes no further call.
    async fn chain_head(&self, endpoint: EndpointId) -> Result<ChainHead, Fault>;

    /// Fetches the header at a height, and verifies it as far as it can be by itself.
    async fn header(&self, height: Height, route: Route) -> Result<Lookup<Header>, Fault>;

    /// Fetches and verifies the block at a height.
    async fn block(&self, height: Height, route: Route) -> Result<Lookup<Fetched>, Fault>;

    /// `Some` if it saves calls to know that all these heights, which are in order, are about to be asked for.
    fn bundle(&self, _heights: &[Height]) -> Option<Box<dyn Bundle + '_>> {
        None
    }

    /// Where to look for a block above a height that an endpoint calls empty. It is a hint, and proves nothing.
    async fn next_height(&self, height: Height, _route: Route) -> Option<Height> {
        Some(height + 1)
    }

    /// Within how many blocks a later one may have an earlier time.
    fn time_disorder(&self) -> u64 {
        0
    }

    /// Adds the final block, where that takes a call of its own.
    async fn with_finality(&self, _endpoint: EndpointId, chain_head: ChainHead) -> ChainHead {
        chain_head
    }

    /// The message that asks a WebSocket for notices of new blocks.
    fn subscription(&self) -> Option<&'static str> {
        None
    }

    /// The head that a message of the subscription tells of, if that proves as much as a call would.
    fn head_in_notice(&self, _notice: &[u8]) -> Option<ChainHead> {
        None
    }

    /// `Some` if traces are read, which enough endpoints must then offer.
    fn tracer(&self) -> Option<&dyn Tracer> {
        None
    }

    /// `Some` if it carries state from block to block. Its blocks are then confirmed in order.
    fn seeder(&self) -> Option<&dyn Seeder> {
        None
    }

    /// A new follower of its nodes' mempools. `None` if the family has none.
    fn mempool(&self) -> Option<Box<dyn Mempool>> {
        None
    }

    /// `None` if its nodes tell none.
    fn balances(&self) -> Option<Balances<'_>> {
        None
    }

    /// Asks the route's one endpoint where a transaction is. `tx_hash` is spelt as in events.
    async fn whereabouts(&self, _tx_hash: &str, _route: Route) -> Result<Whereabouts, Fault> {
        Ok(Whereabouts::Unindexed("its nodes find no transaction by its hash"))
    }

    /// The family's own settings on which all workers must agree, each with its value.
    fn settings(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// What it has met on the way that leaves transfers unproved, or may hide some.
    fn warnings(&self) -> Vec<Warning> {
        Vec::new()
    }

    /// Tries on one endpoint what the family's nodes differ in.
    async fn examine(&self, _endpoint: EndpointId, _chain_head: &ChainHead) -> Vec<Finding> {
        Vec::new()
    }
}

/// A topic, and what was found or what is wrong and how to mend it.
pub type Finding = (&'static str, Result<String, String>);

/// What the engine needs to know of every chain. What only some families have is a method of [`Chain`].
pub struct ChainParams {
    pub block_time: Duration,
    /// The protocol gives each block a slot of exactly that length, so its next one is known to be due no sooner.
    pub has_fixed_slots: bool,
    /// Looks at the head that come sooner than this gain nothing.
    pub least_poll: Duration,
    /// Well above the longest that the final height stands still while all is well.
    pub stall_after: Duration,
    /// The memory that a busy block takes once it is decoded. It is reserved for each until real ones have been seen.
    pub typical_block_bytes: usize,
    /// `None` where the chain itself says what is final.
    pub confirmations: Option<u64>,
    /// Some transfers are the node's word, so a quorum compares whole blocks rather than hashes.
    pub has_unproved_transfers: bool,
    /// Transfer ids of two schemes cannot be told apart, so a store keeps to one. The store holds this text.
    pub id_scheme: &'static str,
    pub assets: Assets,
    pub datasets: Vec<&'static Dataset>,
    /// What can change a balance though no block shows it, not even with traces.
    pub unseen: Unseen,
    /// What a scan does not cover, to be said at start.
    pub cautions: Vec<String>,
}

/// Each ends the sentence "The likely cause is", for a difference in the books that nothing else explains.
pub struct Unseen {
    pub coin: &'static str,
    pub token: &'static str,
}

/// How the user wants a chain read.
#[derive(Clone, Default)]
pub struct Options {
    pub confirmations: Option<u64>,
    /// `None` leaves it to the family.
    pub traces: Option<bool>,
    pub checks: Checks,
    /// The one that the user has named, and the one in which the store's blocks were read.
    pub dialect: Option<String>,
    pub recorded_dialect: Option<String>,
    /// No single node's word is taken, not even on which transactions are none of ours.
    pub has_quorum: bool,
    pub assets: Assets,
}

impl Options {
    /// For a family whose chains all have the same rules.
    fn refuse_dialect(&self) -> Result<(), String> {
        self.dialect.as_ref().map_or(Ok(()), |_| Err(format!("{} is for EVM chains; leave it out", Setting::Dialect)))
    }
}

/// The family that a store or an identity names.
pub fn family(name: &str) -> Option<&'static dyn Family> {
    FAMILIES.iter().copied().find(|family| family.name() == name)
}

/// The dialects of every family.
pub fn dialect_names() -> Vec<&'static str> {
    FAMILIES.iter().flat_map(|family| family.dialects()).collect()
}

/// The last block with this many confirmations, counting itself.
pub fn confirmed_height(head: Height, confirmations: u64) -> Option<Height> {
    head.checked_sub(confirmations.saturating_sub(1))
}

/// For a chain on which every token is reported until some are listed.
fn unlisted_tokens_caution(assets: &Assets) -> Option<String> {
    assets.reports_all().then(|| {
        format!(
            "every token is reported, but none is creditable, since anyone can make a token; list yours with {}",
            Setting::Assets
        )
    })
}

fn malformed(what: impl std::fmt::Display) -> Fault {
    FaultKind::Unknown.because(format_args!("malformed reply: {what}"))
}

fn checked_height(height: u64) -> Result<Height, Fault> {
    (height <= crate::model::MAX_HEIGHT).then_some(height).ok_or_else(|| malformed(format!("block number {height}")))
}

fn expect_height(wanted: Height, got: Height) -> Result<(), Fault> {
    (wanted == got).then_some(()).ok_or_else(|| FaultKind::False.because(format!("sent block {got} for {wanted}")))
}
