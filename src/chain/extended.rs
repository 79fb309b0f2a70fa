//! Extended public keys (BIP 32), in every spelling that wallets give them (SLIP 132).

use bitcoin::base58;
use bitcoin::bip32::{ChildNumber, Xpub};
use bitcoin::secp256k1::PublicKey;
use miniscript::DescriptorPublicKey;
use miniscript::descriptor::{DescriptorXKey, Wildcard};

use super::NoWallet;
use super::curve::tweaked;
use crate::model::Address;
use crate::watch::{Branch, Wallet, is_descriptor, masked};

const XPUB_VERSION: [u8; 4] = [0x04, 0x88, 0xb2, 0x1e];
const KEY_BYTES: usize = 78;
/// That of `m/44'/60'/0'`.
const ACCOUNT_DEPTH: u8 = 3;

/// What a key's prefix says of the scripts that it is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scripts {
    Unsaid,
    NestedSegwit,
    Segwit,
    Multisig,
}

/// The first four letters of a key, and what they say.
pub struct Prefix {
    pub letters: &'static str,
    pub is_for_tests: bool,
    /// The symbol of the one coin that uses it. Bitcoin's prefixes are used by the others too.
    pub coin: Option<&'static str>,
    pub scripts: Scripts,
}

const fn prefix(letters: &'static str, is_for_tests: bool, coin: Option<&'static str>, scripts: Scripts) -> Prefix {
    Prefix { letters, is_for_tests, coin, scripts }
}

static PREFIXES: [Prefix; 15] = [
    prefix("xpub", false, None, Scripts::Unsaid),
    prefix("ypub", false, None, Scripts::NestedSegwit),
    prefix("zpub", false, None, Scripts::Segwit),
    prefix("Ypub", false, None, Scripts::Multisig),
    prefix("Zpub", false, None, Scripts::Multisig),
    prefix("tpub", true, None, Scripts::Unsaid),
    prefix("upub", true, None, Scripts::NestedSegwit),
    prefix("vpub", true, None, Scripts::Segwit),
    prefix("Upub", true, None, Scripts::Multisig),
    prefix("Vpub", true, None, Scripts::Multisig),
    prefix("Ltub", false, Some("LTC"), Scripts::Unsaid),
    prefix("Mtub", false, Some("LTC"), Scripts::NestedSegwit),
    prefix("ttub", true, Some("LTC"), Scripts::Unsaid),
    prefix("dgub", false, Some("DOGE"), Scripts::Unsaid),
    prefix("tgub", true, Some("DOGE"), Scripts::Unsaid),
];

impl Prefix {
    /// The network that it is for, in words.
    pub fn network(&self) -> String {
        let kind = if self.is_for_tests { "a testnet or regtest" } else { "a mainnet" };
        format!("{kind}{}", self.coin.map_or(String::new(), |coin| format!(" of {coin}")))
    }
}

/// The text with each extended key spelt as BIP 32 has it, and the prefixes that they had.
pub fn with_plain_keys(text: &str) -> Result<(String, Vec<&'static Prefix>), String> {
    let (mut plain, mut prefixes) = (text.to_owned(), Vec::new());
    for word in text.split(|letter: char| !letter.is_ascii_alphanumeric()) {
        let Some(prefix) = PREFIXES.iter().find(|prefix| word.starts_with(prefix.letters)) else { continue };
        let bytes = base58::decode_check(word).ok().filter(|bytes| bytes.len() == KEY_BYTES);
        let mistyped = || format!("the {}'s checksum or length is wrong; copy it again, whole", prefix.letters);
        let respelt = [&XPUB_VERSION, &bytes.ok_or_else(mistyped)?[XPUB_VERSION.len()..]].concat();
        if !["xpub", "tpub"].contains(&prefix.letters) {
            plain = plain.replace(word, &base58::encode_check(&respelt));
        }
        prefixes.push(prefix);
    }
    Ok((plain, prefixes))
}

/// Whether a key, with or without its origin, is followed by a path.
pub fn has_path(key: &str) -> bool {
    key.rsplit(']').next().is_some_and(|rest| rest.contains('/'))
}

/// Only its public key and its chain code are the child's. `None` for a hardened step.
fn child(parent: &Xpub, step: ChildNumber) -> Option<Xpub> {
    let (tweak, chain_code) = parent.ckd_pub_tweak(step).ok()?;
    Some(Xpub { public_key: tweaked(&parent.public_key, tweak.into())?, chain_code, ..*parent })
}

/// A key with the fixed steps of its path already taken, so that each child costs one step more.
pub struct Parent {
    key: Xpub,
    /// Those steps, each with its slash. `None` unless the path ends in `*`.
    pub path: Option<String>,
}

impl Parent {
    /// It fails if a step is hardened.
    pub fn of(DescriptorXKey { xkey, derivation_path, wildcard, .. }: &DescriptorXKey<Xpub>) -> Result<Self, String> {
        let key = derivation_path.into_iter().try_fold(*xkey, |key, step| child(&key, *step));
        let key = key.filter(|_| *wildcard != Wildcard::Hardened);
        let key =
            key.ok_or("a hardened step after the key would need the private key; export the account's own key")?;
        let steps = derivation_path.into_iter().map(|step| format!("{step}/"));
        Ok(Self { key, path: (*wildcard == Wildcard::Unhardened).then(|| steps.collect()) })
    }

    /// Without a `*`, the key itself stands at every position.
    pub fn child(&self, position: u32) -> Option<PublicKey> {
        if self.path.is_none() {
            return Some(self.key.public_key);
        }
        Some(child(&self.key, ChildNumber::from_normal_idx(position).ok()?)?.public_key)
    }
}

/// The wallet of an account's `xpub` on a chain whose addresses are made of the last 20 bytes of a key's Keccak hash.
pub fn account_wallet(text: &str, spell: fn(alloy_primitives::Address) -> Address) -> Result<Wallet, NoWallet> {
    let foreign = |what| NoWallet::Foreign(format!("{what} the Bitcoin family; this chain takes an account's xpub"));
    if is_descriptor(text) {
        return Err(foreign("a descriptor is for".to_owned()));
    }
    let (plain, prefixes) = with_plain_keys(text)?;
    if let Some(other) = prefixes.iter().find(|prefix| prefix.letters != "xpub") {
        return Err(foreign(format!("a {} is for {} in", other.letters, other.network())));
    }
    Ok(wallet_below(plain, spell)?)
}

fn wallet_below(key: String, spell: fn(alloy_primitives::Address) -> Address) -> Result<Wallet, String> {
    let is_bare = !has_path(&key);
    let key = match (key + if is_bare { "/0/*" } else { "" }).parse() {
        Ok(DescriptorPublicKey::XPub(key)) => key,
        Ok(_) => return Err("an account has one branch here, such as xpub…/0/*".to_owned()),
        Err(error) => return Err(masked(&error.to_string())),
    };
    let depth = key.xkey.depth;
    let caution = (is_bare && depth != ACCOUNT_DEPTH).then(|| {
        format!(
            "an xpub lies at depth {depth}, but an account's at {ACCOUNT_DEPTH}; 0/0, 0/1, … below it are watched, \
             so compare the first with your wallet's, and write /* after a key that ends in 0 already"
        )
    });
    let parent = Parent::of(&key)?;
    let first = parent.child(0).ok_or("the key has no first child")?.serialize();
    let account = |key: PublicKey| alloy_primitives::Address::from_raw_public_key(&key.serialize_uncompressed()[1..]);
    let branch =
        Branch::new(&first, parent.path.clone(), move |position| Some(spell(account(parent.child(position)?))));
    Ok(Wallet { branches: vec![branch], caution })
}
