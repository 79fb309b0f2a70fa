//! What the rest of chaintap asks of a chain. Each family is one folder that alone knows its calls and encodings.

mod antelope;
mod bitcoin;
mod block;
#[cfg(test)]
mod corpus;
mod discover;
mod evm;
mod jsonrpc;
mod list;
mod reader;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use clap::ValueEnum;
use serde::Deserialize;

pub use self::block::{Block, Body, Extraction, Fetched, Proof, Select};
pub use self::discover::{discover, identify};
pub use self::evm::dialect_names;
use crate::dataset::Dataset;
use crate::mention::Setting;
use crate::model::{Address, ChainHead, Coin, Header, Height, Heights, Identity};
use crate::pool::{EndpointId, Fault, FaultKind, Pool, Route};
use crate::watch::{AddressFormat, Assets};

/// Each family's parsers on arbitrary bytes, which must neither panic nor take much memory.
#[cfg(any(test, fuzzing))]
pub const PARSERS: [fn(&[u8]); 3] = [evm::read_anything, bitcoin::read_anything, antelope::read_anything];

/// In the order in which an unknown node is tried.
static FAMILIES: &[&dyn Family] = &[&evm::Evm, &bitcoin::Bitcoin, &antelope::Antelope];

#[async_trait]
pub trait Family: Sync {
    fn name(&self) -> &'static str;

    /// Asks one endpoint for its chain. A node of another family gives [`FaultKind::Unsupported`].
    async fn identify(&self, pool: &Pool, endpoint: EndpointId) -> Result<Identity, Fault>;

    /// The name of the chain with this id, unless the user gives another.
    fn chain_name(&self, id: &str) -> String;

    fn open(&self, id: &str, pool: Arc<Pool>, options: Options) -> Result<Arc<dyn Chain>, String>;

    /// Reads an address of the chain with this id, or of any chain of the family.
    fn address(&self, id: Option<&str>, text: &str) -> Result<Address, String>;

    /// Whether `text` was most likely meant as an address of this family, so that its error is the one to show.
    fn resembles_address(&self, text: &str) -> bool;

    /// Makes an asset's name from a row of the assets file.
    fn asset(&self, contract: &str, symbol: &str) -> Result<String, String>;
}

#[async_trait]
pub trait Chain: Send + Sync {
    fn params(&self) -> &ChainParams;

    /// Asks one endpoint for its head, and for its final block if that takes no further call.
    async fn chain_head(&self, endpoint: EndpointId) -> Result<ChainHead, Fault>;

    /// The same from a message of the subscription, if that proves as much as a call would.
    fn head_in_notice(&self, _notice: &[u8]) -> Option<ChainHead> {
        None
    }

    /// Adds the final block, where that takes a call of its own.
    async fn with_finality(&self, _endpoint: EndpointId, chain_head: ChainHead) -> ChainHead {
        chain_head
    }

    async fn header(&self, height: Height, route: Route) -> Result<Header, Fault>;

    /// Fetches and verifies the block at a height.
    async fn block(&self, height: Height, route: Route) -> Result<Fetched, Fault>;

    /// What it has met on the way that leaves transfers unproved.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// Why an endpoint will never give traces. `None` if it may, since one failure must not keep a scan from starting.
    async fn why_no_traces(&self, _endpoint: EndpointId) -> Option<String> {
        None
    }

    /// Tries on one endpoint what the family's nodes differ in.
    async fn examine(&self, _endpoint: EndpointId, _chain_head: &ChainHead) -> Vec<Finding> {
        Vec::new()
    }

    /// The outputs of these addresses, from a node that is in sync and no lower than this. Only some chains have any.
    async fn unspent_coins(&self, _owners: &[Address], least_height: Height) -> Result<Unspent, Fault> {
        Ok(Unspent { coins: Vec::new(), height: least_height })
    }

    /// Whether an input can spend this address's coin without showing whose it was.
    fn may_spend_unseen(&self, _owner: &Address) -> bool {
        false
    }

    /// The outputs of these addresses that these blocks spend. `None` if the nodes cannot tell.
    async fn spent_coins(&self, _owners: &[Address], _heights: Heights) -> Result<Option<Vec<Coin>>, Fault> {
        Ok(Some(Vec::new()))
    }
}

/// The coins that were unspent at a height.
pub struct Unspent {
    pub coins: Vec<Coin>,
    pub height: Height,
}

/// A topic, and what was found or what is wrong and how to mend it.
pub type Finding = (&'static str, Result<String, String>);

/// What the scanner and the store need to know of a chain as it was opened.
pub struct ChainParams {
    pub native_symbol: &'static str,
    pub block_time: Duration,
    /// Looks at the head that come sooner than this gain nothing.
    pub least_poll: Duration,
    /// Well above the longest that the final height stands still while all is well.
    pub stall_after: Duration,
    /// `None` where the chain itself says what is final.
    pub confirmations: Option<u64>,
    /// Whether traces are read. If so, a node must offer them, or this is the way out.
    pub traces: Option<String>,
    /// Events depend on earlier blocks, so none is confirmed above a gap.
    pub confirms_in_order: bool,
    /// Some transfers are the node's word, so a quorum compares whole blocks rather than hashes.
    pub has_unproved_transfers: bool,
    /// Set where a scan that is not told would read the blocks under other rules.
    pub dialect: Option<&'static str>,
    /// Transfer ids of two schemes cannot be told apart, so a store keeps to one.
    pub id_scheme: &'static str,
    /// The message that asks a WebSocket for notices of new blocks.
    pub subscription: Option<&'static str>,
    pub assets: Assets,
    pub datasets: Vec<&'static Dataset>,
    /// What a scan does not cover, to be said at start.
    pub cautions: Vec<String>,
}

impl ChainParams {
    /// What to say of an endpoint that has traced a block, or has failed to for this cause.
    fn traces_finding(&self, failure: Option<String>) -> Finding {
        let verdict = match (failure, &self.traces) {
            (None, Some(_)) => Ok("offered and read".to_owned()),
            (None, None) => Ok(format!("offered; {} to see internal transfers", Setting::Traces.give())),
            (Some(cause), Some(way_out)) => Err(format!("not offered ({cause}); {way_out}")),
            (Some(cause), None) => Ok(format!("not offered, so internal transfers cannot be seen ({cause})")),
        };
        ("traces", verdict)
    }
}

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

/// One of the proofs that a block undergoes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Deserialize, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Check {
    Header,
    Transactions,
    Receipts,
    Withdrawals,
    Senders,
    // The Bitcoin family's.
    Work,
    Difficulty,
    Witnesses,
}

impl Check {
    pub fn name(self) -> &'static str {
        self.into()
    }

    fn fault(self, kind: FaultKind, what: impl std::fmt::Display) -> Fault {
        let check = self.name();
        kind.because(format!(
            "{what} (the {check} check; try another node first. If all fail it, {} or {} \
             takes a node's word, so a false reply could invent or hide a deposit)",
            Setting::SkipCheck(check),
            Setting::NoVerify
        ))
    }

    fn failed(self, what: impl std::fmt::Display) -> Fault {
        self.fault(FaultKind::False, what)
    }

    fn impossible(self, why: impl std::fmt::Display) -> Fault {
        self.fault(FaultKind::Unprovable, why)
    }
}

/// All checks are made but those that the user has turned off.
#[derive(Clone, Debug, Default)]
pub struct Checks {
    pub skipped: BTreeSet<Check>,
}

impl Checks {
    pub fn none() -> Self {
        Self { skipped: Check::value_variants().iter().copied().collect() }
    }

    fn include(&self, check: Check) -> bool {
        !self.skipped.contains(&check)
    }

    pub fn are_complete(&self) -> bool {
        self.skipped.is_empty()
    }
}

pub fn family(name: &str) -> Option<&'static dyn Family> {
    FAMILIES.iter().copied().find(|family| family.name() == name)
}

/// Reads the addresses of any of these chains, or of any chain at all if none is given.
pub fn address_format(chains: &[Identity]) -> AddressFormat {
    let mut readers: Vec<_> = chains.iter().filter_map(|c| Some((family(&c.family)?, Some(c.id.clone())))).collect();
    if readers.is_empty() {
        readers.extend(FAMILIES.iter().map(|family| (*family, None)));
    }
    Arc::new(move |text| {
        let mut cause = None;
        for (family, id) in &readers {
            match family.address(id.as_deref(), text) {
                Ok(address) => return Ok(address),
                Err(error) if cause.is_none() || family.resembles_address(text) => cause = Some(error),
                Err(_) => {}
            }
        }
        Err(cause.unwrap_or_default())
    })
}

/// As [`address_format`], for an address that chains which come later are to watch too.
///
/// Litecoin takes Bitcoin's `3…` and spells it `M…`, which Bitcoin would no longer take.
pub fn portable_address_format(chains: &[Identity]) -> AddressFormat {
    let (of_these, of_any) = (address_format(chains), address_format(&[]));
    Arc::new(move |text| match of_these(text)? {
        address if address.text.eq_ignore_ascii_case(text) => Ok(address),
        respelt => Ok(of_any(text).ok().filter(|address| address.key == respelt.key).unwrap_or(respelt)),
    })
}

/// The ways in which the events of these chains spell an address.
pub fn spellings(chains: &[Identity], text: &str) -> Result<Vec<String>, String> {
    let portable = portable_address_format(chains)(text)?.text;
    let own = chains.chunks(1).filter_map(|chain| address_format(chain)(&portable).ok());
    let distinct: BTreeSet<_> = own.map(|own| own.text).chain([portable.clone()]).collect();
    Ok(distinct.into_iter().collect())
}

/// The last block with this many confirmations, counting itself.
pub fn confirmed_height(head: Height, confirmations: u64) -> Option<Height> {
    head.checked_sub(confirmations.saturating_sub(1))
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
