//! Movements of value, in the same terms for every family.

use std::collections::BTreeSet;

use alloy_primitives::U256;

use super::Height;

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

/// How value has moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Native,
    Internal,
    Erc20,
    Erc721,
    Erc1155,
    Stake,
    Token,
}

impl Kind {
    /// As events and rows spell it.
    pub fn name(self) -> &'static str {
        self.into()
    }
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
    /// Who signed its transaction. A chain that spends outputs names nobody: there the owners of the inputs did.
    pub signers: Vec<Address>,
    pub amount: U256,
    pub token_id: Option<U256>,
    pub memo: Option<Vec<u8>>,
    pub verified: bool,
    /// The transaction failed, so nothing moved.
    pub failed: bool,
    /// It is an account's own funds changing their form: one half of a swap, or stake that comes back.
    pub is_conversion: bool,
    /// The head from which the funds can be spent.
    pub matures_at: Option<Height>,
    /// The output that this transfer creates, on a chain that spends outputs.
    pub coin: Option<CoinId>,
}

impl Transfer {
    /// A proved transfer of the chain's own coin, whose ends are still to be filled in.
    pub fn native(tx_hash: Option<String>, place: String, amount: U256) -> Self {
        Self {
            tx_hash,
            place,
            kind: Kind::Native,
            asset: NATIVE.to_owned(),
            decimals: None,
            from: None,
            to: None,
            signers: Vec::new(),
            amount,
            token_id: None,
            memo: None,
            verified: true,
            failed: false,
            is_conversion: false,
            matures_at: None,
            coin: None,
        }
    }

    /// The same if its transaction is mined again in another block.
    pub fn id(&self, chain: &str) -> String {
        match &self.tx_hash {
            Some(tx_hash) => format!("{chain}:{tx_hash}:{}", self.place),
            None => format!("{chain}:{}", self.place),
        }
    }

    /// The memo as text that every database takes. Labels are picked by its bytes, never by this.
    pub fn memo_text(&self) -> Option<String> {
        self.memo.as_ref().map(|bytes| String::from_utf8_lossy(bytes).replace('\0', "\u{fffd}"))
    }
}

/// A transaction id followed by an output's index.
pub type CoinId = [u8; 36];

/// An output paid to a watched address. It is a fact about its transaction, so no reorg can make it untrue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Coin {
    pub id: CoinId,
    pub owner: Address,
    pub amount: u64,
    /// False if its owner and amount are the node's word, as those of a seeded coin are.
    pub verified: bool,
}

/// A transaction's inputs, which name no amount, and not always an address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spender {
    pub tx_hash: String,
    pub inputs: Vec<CoinId>,
    /// The owners that its inputs show, less those that cannot be watched. This and the next field are set only if the
    /// transaction pays one of ours.
    pub signers: Vec<Address>,
    pub hides_an_owner: bool,
    /// How many of its outputs carry value.
    pub payees: usize,
    pub verified: bool,
}

/// What in a block may concern the watched addresses.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Movements {
    pub transfers: Vec<Transfer>,
    pub spenders: Vec<Spender>,
}

impl Movements {
    pub fn paid_by_hidden_owners(&self) -> impl Iterator<Item = &Address> {
        let hiding: BTreeSet<_> = self.spenders.iter().filter(|tx| tx.hides_an_owner).map(|tx| &tx.tx_hash).collect();
        let is_paid_by_one = move |paid: &&Transfer| paid.tx_hash.as_ref().is_some_and(|hash| hiding.contains(hash));
        self.transfers.iter().filter(is_paid_by_one).filter_map(|paid| paid.to.as_ref())
    }
}
