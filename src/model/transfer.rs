//! Movements of value, in the same terms for every family.

use alloy_primitives::U256;

use super::{Height, Memo, Role};

/// The asset name of a chain's own coin.
pub const NATIVE: &str = "native";

/// An address that its family has read, so that two are the same exactly if their keys are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// What is matched: an account's bytes, or an output script.
    pub key: Vec<u8>,
    /// The canonical spelling.
    pub text: String,
}

/// How value has moved. A family adds its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind(&'static str);

impl Kind {
    /// The chain's own coin, sent by a transaction.
    pub const NATIVE: Self = Self("native");
    /// Sent by a contract, which only a trace shows.
    pub const INTERNAL: Self = Self("internal");
    /// Paid by the protocol, in no transaction.
    pub const STAKE: Self = Self("stake");

    /// Back ends match on the name, so it never changes.
    pub const fn new(name: &'static str) -> Self {
        Self(name)
    }

    /// As events and rows spell it.
    pub fn name(self) -> &'static str {
        self.0
    }
}

/// An address whose balance has moved against that of a transfer's one end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counterparty {
    pub address: Address,
    /// Whose money it held, if it is an account that is kept for another address.
    pub owner: Option<Address>,
}

/// One movement of one asset, whether or not it concerns a watched address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub tx_hash: Option<String>,
    /// Its place inside the transaction, which says nothing of the block.
    pub place: String,
    pub kind: Kind,
    pub asset: String,
    /// Set where the number of decimals is part of an asset's identity.
    pub decimals: Option<u8>,
    pub from: Option<Address>,
    pub to: Option<Address>,
    /// Where only each address's net change is known, a transfer has one end, and these stand for the other. They
    /// get no event by it.
    pub counterparties: Vec<Counterparty>,
    /// Who signed its transaction, where the chain names them.
    pub signers: Vec<Address>,
    /// Where it has no one sender, the roles of our addresses that it draws on.
    pub funded_by: Vec<Role>,
    pub amount: U256,
    pub token_id: Option<U256>,
    pub memo: Memo,
    pub verified: bool,
    /// The transaction failed, so nothing moved.
    pub failed: bool,
    /// It is an account's own funds changing their form: one half of a swap, or stake that comes back.
    pub is_conversion: bool,
    /// The funds cannot be moved before the head is this high, and are not confirmed until then.
    pub locked_until: Option<Height>,
    /// Only a trace shows it.
    pub is_traced: bool,
    /// What the whole transaction cost its payer, in the chain's own coin. It is set only for events.
    pub tx_fee: Option<U256>,
    pub nonce: Option<u64>,
    /// The log that tells of it, by the number that the chain's nodes give that.
    pub log_index: Option<u64>,
}

impl Transfer {
    /// A proved transfer of the chain's own coin, whose ends are still to be filled in.
    pub fn native(tx_hash: Option<String>, place: String, amount: U256) -> Self {
        Self {
            tx_hash,
            place,
            kind: Kind::NATIVE,
            asset: NATIVE.to_owned(),
            decimals: None,
            from: None,
            to: None,
            counterparties: Vec::new(),
            signers: Vec::new(),
            amount,
            token_id: None,
            memo: Memo::Unsupported,
            verified: true,
            failed: false,
            is_conversion: false,
            locked_until: None,
            funded_by: Vec::new(),
            is_traced: false,
            tx_fee: None,
            nonce: None,
            log_index: None,
        }
    }

    /// Its counterparties, and the owners of those that have one.
    pub fn other_side(&self) -> impl Iterator<Item = &Address> {
        self.counterparties.iter().flat_map(|party| std::iter::once(&party.address).chain(&party.owner))
    }

    /// Every address whose role may bear on its events.
    pub fn parties(&self) -> impl Iterator<Item = &Address> {
        self.from.iter().chain(&self.to).chain(&self.signers).chain(self.other_side())
    }

    /// The same if its transaction is mined again in another block.
    pub fn id(&self, chain: &str) -> String {
        match &self.tx_hash {
            Some(tx_hash) => format!("{chain}:{tx_hash}:{}", self.place),
            None => format!("{chain}:{}", self.place),
        }
    }
}

/// Names a holding among those of its chain, in the family's own way.
pub type HoldingId = Vec<u8>;

/// Something of a watched address that one block creates and later ones refer to. No reorg can make it untrue, so it is
/// never taken back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holding {
    pub id: HoldingId,
    pub owner: Address,
    pub amount: u64,
    /// False if its owner and amount are the node's word, as those of a seeded one are.
    pub verified: bool,
}
