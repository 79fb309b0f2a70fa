//! Wallets export private keys beside their addresses. None may be stored or echoed.

use std::sync::LazyLock;

use bitcoin::hashes::{Hash, hash160};
use bitcoin::secp256k1::{Secp256k1, SecretKey, SignOnly};

use crate::model::Address;

pub const REFUSAL: &str = "this holds a private key or a seed phrase, which chaintap never needs; take it out";
/// No private key is written in fewer characters.
const SHORTEST_KEY: usize = 49;
/// Twelve words of three letters, and the spaces between them.
const SHORTEST_PHRASE: usize = 47;
const LONGEST_QUOTE: usize = 100;

static CURVE: LazyLock<Secp256k1<SignOnly>> = LazyLock::new(Secp256k1::signing_only);

fn is_separator(c: char) -> bool {
    !c.is_ascii_alphanumeric() && c != '_'
}

fn long_words(text: &str) -> impl Iterator<Item = &str> {
    // Nearly every label is too short to need splitting.
    let text = if text.len() < SHORTEST_KEY { "" } else { text };
    text.split(is_separator).filter(|word| word.len() >= SHORTEST_KEY)
}

fn hex_keys(text: &str) -> impl Iterator<Item = [u8; 32]> {
    long_words(text).filter_map(|word| const_hex::decode_to_array(word).ok())
}

/// A wallet import format, an extended private key, or Antelope's.
fn is_encoded_key(word: &str) -> bool {
    let is_private = |bytes: Vec<u8>| matches!(bytes.len(), 33 | 34) || (bytes.len() == 78 && bytes[45] == 0);
    word.starts_with("PVT_") || (word.len() < 120 && bitcoin::base58::decode_check(word).is_ok_and(is_private))
}

fn is_seed_phrase(text: &str) -> bool {
    let is_listed = |word: &str| (3..=8).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_lowercase());
    text.len() >= SHORTEST_PHRASE
        && text.split_whitespace().all(is_listed)
        && [12, 15, 18, 21, 24].contains(&text.split_whitespace().count())
}

/// Whether the text is a seed phrase, or holds a key in an encoding that is used for nothing else.
pub fn is_secret(text: &str) -> bool {
    is_seed_phrase(text) || long_words(text).any(is_encoded_key)
}

/// 64 hex digits are a private key as well as a hash or a customer's id.
pub fn may_be_secret(text: &str) -> bool {
    hex_keys(text).next().is_some() || is_secret(text)
}

/// Whether the text holds the address's own private key in hex.
pub fn unlocks(text: &str, address: &Address) -> bool {
    hex_keys(text).filter_map(|bytes| SecretKey::from_slice(&bytes).ok()).any(|key| {
        let public = key.public_key(&CURVE);
        let account = alloy_primitives::Address::from_raw_public_key(&public.serialize_uncompressed()[1..]);
        let key_hash = hash160::Hash::hash(&public.serialize()).to_byte_array();
        address.key.windows(20).any(|part| account == part || part == key_hash)
    })
}

/// A cell as a message may show it. A long word is left out, since it could be a mistyped key.
pub fn quoted(cell: &str) -> String {
    if is_seed_phrase(cell) {
        return "\"…\"".to_owned();
    }
    let masked = long_words(cell).fold(cell.to_owned(), |text, word| text.replace(word, "…"));
    format!("{:?}", masked.chars().take(LONGEST_QUOTE).collect::<String>())
}
