//! A descriptor or an extended public key, which stands for a row of addresses without end.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::secrets;
use crate::model::Address;

const DESCRIPTOR_NAMES: [&str; 12] =
    ["pk", "pkh", "wpkh", "sh", "wsh", "tr", "rawtr", "multi", "sortedmulti", "combo", "addr", "raw"];
/// What follows the first letter of `xpub`, `Ltub` and `dgub`.
const KEY_PREFIX_ENDS: [&str; 3] = ["pub", "tub", "gub"];
/// An extended key has 111 characters, and no address has over 90.
const SHORTEST_KEY: usize = 91;
/// Room for a multisig of some fifty keys.
const MAX_BYTES: usize = 8192;

/// Reads a wallet of some chain, or says why the text is none.
pub type WalletFormat = Arc<dyn Fn(&str) -> Result<Wallet, String> + Send + Sync>;

/// The same for a branch however it is written, and on every chain.
pub type BranchId = Vec<u8>;

/// It has one branch, or one for receiving and one for change.
pub struct Wallet {
    pub branches: Vec<Branch>,
    /// Why it may not be what its user means.
    pub caution: Option<String>,
}

/// The addresses of one path.
pub struct Branch {
    pub id: BranchId,
    pub is_change: bool,
    /// The steps between the key and the position, each with its slash. `None` if it is one address, which
    /// is then watched as any other.
    pub path: Option<String>,
    derive: Box<dyn Fn(u32) -> Option<Address> + Send + Sync>,
}

impl Branch {
    /// `first` is the first address's public key, or its script with what tells apart descriptors that share that.
    pub fn new(
        first: &[u8],
        path: Option<String>,
        derive: impl Fn(u32) -> Option<Address> + Send + Sync + 'static,
    ) -> Self {
        Self { id: Sha256::digest(first)[..16].to_vec(), is_change: false, path, derive: Box::new(derive) }
    }

    /// `None` past its last.
    pub fn address(&self, position: u64) -> Option<Address> {
        (self.derive)(position.try_into().ok().filter(|position| *position == 0 || self.path.is_some())?)
    }

    /// As events spell it, such as `0/17`.
    pub fn derivation(&self, position: u64) -> Option<String> {
        self.path.as_ref().map(|path| format!("{path}{position}"))
    }
}

/// Refuses, without quoting it, a text that no family should be given to read as a wallet.
pub fn check_wallet_text(text: &str) -> Result<(), String> {
    if text.len() > MAX_BYTES {
        return Err(format!("a descriptor has {MAX_BYTES} bytes at most"));
    }
    if secrets::is_secret(text) { Err(secrets::REFUSAL.to_owned()) } else { Ok(()) }
}

/// Whether the text opens as an output descriptor does.
pub fn is_descriptor(text: &str) -> bool {
    text.split_once('(').is_some_and(|(name, _)| DESCRIPTOR_NAMES.contains(&name))
}

/// Whether the text was meant as a descriptor or an extended public key, with or without its origin.
pub fn resembles_wallet(text: &str) -> bool {
    let key = text.strip_prefix('[').and_then(|rest| rest.split_once(']')).map_or(text, |(_, key)| key);
    is_descriptor(text)
        || (key.len() >= SHORTEST_KEY && key.get(1..4).is_some_and(|end| KEY_PREFIX_ENDS.contains(&end)))
}

/// Whether a wallet's text stops within brackets, as it does where a comma or a semicolon in it has cut it.
pub(super) fn is_cut_short(text: &str) -> bool {
    resembles_wallet(text) && text.matches(['(', '<']).count() > text.matches([')', '>']).count()
}

/// Whether a cell holds a wallet and nothing after it, as it does if its file's delimiter has been found.
pub(super) fn is_one_wallet(cell: &str) -> bool {
    cell.len() <= MAX_BYTES
        && resembles_wallet(cell)
        && cell.match_indices([',', ';', '\t']).all(|(at, _)| is_cut_short(&cell[..at]))
}
