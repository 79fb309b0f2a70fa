//! What a family of EVM networks adds to Ethereum's rules, and how its blocks give that away.

use alloy_primitives::{Address, keccak256};

use super::check;
use super::dialects::{ALL, ETHEREUM};
use super::header::HeaderForm;
use super::layout::{Layout, Parts};
use super::rlp::Rlp;
use super::wire;
use crate::chain::Check;

/// Ethereum's own transaction types go up to this one.
pub const LAST_COMMON_TYPE: u8 = 4;

/// One set of rules. Its name identifies it, in a store too.
pub struct Dialect {
    pub name: &'static str,
    /// It has this one's transaction types too.
    pub base: Option<&'static Dialect>,
    pub types: &'static [Layout],
    /// Tells one of its own transactions. Three dialects share a type's number, so the hash has the last word.
    pub sign: Option<fn(&wire::Transaction) -> bool>,
    pub header: HeaderForm,
    pub withdrawals: Withdrawals,
    pub unsigned: Unsigned,
    pub provable: Provable,
    /// The contracts whose logs are not those of a plain token.
    pub contracts: &'static [(Address, Contract)],
    /// Those that hold the coin and give a token for it, at the same address on every such network.
    pub wrapped_coins: &'static [Address],
    /// Its tracer shows the system's own payments as frames of the type `INVALID`.
    pub pays_in_invalid_frames: bool,
    /// Its early receipts name a fee for layer 1 that is already part of their gas.
    pub prices_l1_in_gas: bool,
    /// What a scan does not cover, to be said at start.
    pub caution: Option<&'static str>,
}

/// What the withdrawals of a block pay.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Withdrawals {
    InCoin,
    /// The token's transfer is logged when it is claimed.
    InToken,
    /// There are none, and the header's field for them holds a storage root.
    None,
}

/// The legacy transactions that nobody has signed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unsigned {
    None,
    /// Before Bedrock, messages from layer 1.
    Messages,
    /// Before PIP-74, a state sync ends some blocks. It is in neither root, and some nodes give only its receipt.
    StateSync,
    /// System transactions open some blocks, at a gas price of 0. They are in neither root, and some nodes hide them.
    System,
}

/// What follows from a node's replies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Provable {
    Everything,
    /// Each transaction's hash and sender, but not that it is in the block or what came of it.
    Transactions,
    Nothing,
}

/// How the logs of a system contract are to be read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contract {
    /// Repeats native transfers, which therefore do not count. Only its log of a state sync's deposit is news.
    Mirror,
    /// Its logs are the only source of native transfers.
    Ledger,
    /// Moves the coin itself, in transfers that no transaction's value and no trace shows.
    Coin,
    /// Logs `AddedReceiver` for coins that the block mints at its end.
    Minter,
    /// A token that a deposit from layer 1 mints with no `Transfer`.
    BridgedToken,
}

impl Provable {
    /// Those that even an honest node would fail, and that are therefore left out.
    pub fn impossible_checks(self) -> &'static [Check] {
        match self {
            Self::Everything => &[],
            Self::Transactions => &[check::HEADER, check::RECEIPTS, check::WITHDRAWALS],
            Self::Nothing => check::ALL,
        }
    }
}

impl PartialEq for Dialect {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Dialect {
    /// `name` must be in lower case.
    pub fn named(name: &str) -> Option<&'static Self> {
        ALL.iter().copied().find(|dialect| dialect.name == name)
    }

    /// Its own goes before its base's. `None` for a type that neither knows.
    pub fn layout(&self, kind: u8) -> Option<&'static Layout> {
        self.types.iter().find(|layout| layout.kind == kind).or_else(|| self.base?.layout(kind))
    }

    /// `None` for an ordinary contract. Those of its base do not count.
    pub fn contract(&self, address: Address) -> Option<Contract> {
        self.contracts.iter().find(|(known, _)| *known == address).map(|(_, contract)| *contract)
    }

    /// Whether native transfers come only from logs, so that values and traces must not count as well.
    pub fn has_ledger(&self) -> bool {
        self.contracts.iter().any(|(_, contract)| *contract == Contract::Ledger)
    }

    /// Whether blocks that were read under `earlier` keep the ids of their transfers under this one.
    pub fn may_follow(&self, earlier: &Self) -> bool {
        // Such a one only leaves out checks, which must be possible to turn on again.
        let earlier = if earlier.provable == Provable::Transactions { &ETHEREUM } else { earlier };
        self == earlier || (!self.has_ledger() && self.base.is_some_and(|base| base.may_follow(earlier)))
    }

    /// Whether a scan that is told nothing reads its blocks under this dialect too.
    pub fn is_found_from_blocks(&self) -> bool {
        *self == ETHEREUM || self.sign.is_some() || (self.header != HeaderForm::Ethereum && self.contracts.is_empty())
    }

    /// `None` if the header is of Ethereum's form, as those of most dialects are.
    pub fn shown_by_header<T>(block: &wire::Block<T>) -> Option<&'static Self> {
        let form = Some(HeaderForm::of(block)).filter(|form| *form != HeaderForm::Ethereum)?;
        ALL.iter().copied().find(|dialect| dialect.header == form)
    }

    /// The dialect that a block must have, if any. Only its hash and its roots then prove that.
    pub fn shown_by(block: &wire::Block<wire::Transaction>, presumed: &Self, chain_id: u64) -> Option<&'static Self> {
        let is_uncommon = |tx: &&wire::Transaction| tx.r#type.count().is_ok_and(|kind| kind > LAST_COMMON_TYPE.into());
        let uncommon: Vec<_> = block.transactions.iter().flat_map(|list| list.iter()).filter(is_uncommon).collect();
        let candidates = ALL.iter().copied().filter(|d| d.sign.is_some_and(|sign| uncommon.iter().any(|tx| sign(tx))));
        let fit = |dialect: &&Self| {
            (uncommon.iter().filter(|tx| dialect.gives_hash_of(tx, chain_id)).count(), *dialect == presumed)
        };
        // Of those that fit alike, the first is the plainest.
        Self::shown_by_header(block).or_else(|| candidates.rev().max_by_key(fit))
    }

    fn gives_hash_of(&self, tx: &wire::Transaction, chain_id: u64) -> bool {
        let hash = || {
            let (mut input, mut rlp) = (Vec::new(), Rlp::default());
            tx.input.append_to(&mut input).ok()?;
            let layout = self.layout(tx.r#type.count().ok()?.try_into().ok()?)?;
            layout.encode(tx, Parts { input: &input, chain_id }, &mut rlp).ok()?;
            Some(keccak256(rlp.bytes))
        };
        hash().is_some_and(|hash| Some(hash) == tx.hash.if_fixed())
    }
}
