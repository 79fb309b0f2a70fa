//! Wallets export private keys beside their addresses. None may be stored or echoed.

use std::sync::LazyLock;

use bitcoin::base58;
use bitcoin::hashes::{Hash, hash160};
use bitcoin::secp256k1::{Secp256k1, SecretKey, SignOnly};

use crate::model::Address;

pub const REFUSAL: &str = "this holds a private key or a seed phrase, which chaintap never needs; take it out";
/// No private key is written in fewer characters.
const SHORTEST_KEY: usize = 49;
/// Twelve words of three letters, and the spaces between them.
const SHORTEST_PHRASE: usize = 47;
const FEWEST_SEED_WORDS: usize = 12;
const KEY_PAIR_BYTES: usize = 64;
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

/// Solana's wallets write a private key followed by its public one, which tells it from a signature.
fn is_key_pair(bytes: &[u8]) -> bool {
    let ([private, public], []) = bytes.as_chunks() else { return false };
    ed25519_public_key(private) == *public
}

fn ed25519_public_key(private: &[u8; 32]) -> [u8; 32] {
    ed25519_zebra::SigningKey::from_bytes(private).verification_key().into()
}

/// A wallet import format, an extended private key, Antelope's, or Solana's.
fn is_encoded_key(word: &str) -> bool {
    let is_private = |bytes: Vec<u8>| matches!(bytes.len(), 33 | 34) || (bytes.len() == 78 && bytes[45] == 0);
    let is_base58_key = || {
        base58::decode_check(word).is_ok_and(is_private) || base58::decode(word).is_ok_and(|bytes| is_key_pair(&bytes))
    };
    word.starts_with("PVT_") || (word.len() < 120 && is_base58_key())
}

/// Solana's command line saves a pair as a list of its bytes.
fn holds_key_file(text: &str) -> bool {
    let bytes = |list: &str| list.split(',').map(|byte| byte.trim().parse()).collect::<Result<Vec<u8>, _>>();
    text.len() > 2 * KEY_PAIR_BYTES
        && text.split(['[', ']']).any(|list| bytes(list).is_ok_and(|bytes| is_key_pair(&bytes)))
}

/// Whether a row holds such a list, whose commas have cut it into cells.
pub fn is_spread_over(cells: &[&str]) -> bool {
    cells.len() >= KEY_PAIR_BYTES && holds_key_file(&cells.join(","))
}

/// Whether twelve words of BIP 39 follow one another, in any case, and with numbers, commas or lines between them.
pub fn holds_seed_words(text: &str) -> bool {
    let is_listed = |word: &str| bip39::Language::English.find_word(&word.to_ascii_lowercase()).is_some();
    let words = text.split(is_separator).filter(|word| !word.bytes().all(|byte| byte.is_ascii_digit()));
    let mut runs = words.scan(0, |run, word| {
        *run = if is_listed(word) { *run + 1 } else { 0 };
        Some(*run)
    });
    text.len() >= SHORTEST_PHRASE && runs.any(|run| run == FEWEST_SEED_WORDS)
}

/// The phrases of some wallets are of other words than BIP 39's.
fn is_seed_phrase(text: &str) -> bool {
    let is_listed = |word: &str| (3..=8).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_lowercase());
    let has_its_shape = text.len() >= SHORTEST_PHRASE
        && text.split_whitespace().all(is_listed)
        && [12, 15, 18, 21, 24].contains(&text.split_whitespace().count());
    has_its_shape || holds_seed_words(text)
}

/// Whether the text is a seed phrase, or holds a key in an encoding that is used for nothing else.
pub fn is_secret(text: &str) -> bool {
    is_seed_phrase(text) || holds_key_file(text) || long_words(text).any(is_encoded_key)
}

/// 64 hex digits are a private key as well as a hash or a customer's id.
pub fn may_be_secret(text: &str) -> bool {
    hex_keys(text).next().is_some() || is_secret(text)
}

fn unlocks_on_secp256k1(private: &[u8; 32], address: &Address) -> bool {
    let Ok(key) = SecretKey::from_slice(private) else { return false };
    let public = key.public_key(&CURVE);
    let account = alloy_primitives::Address::from_raw_public_key(&public.serialize_uncompressed()[1..]);
    let key_hash = hash160::Hash::hash(&public.serialize()).to_byte_array();
    address.key.windows(20).any(|part| account == part || part == key_hash)
}

/// Whether the text holds the address's own private key in hex.
pub fn unlocks(text: &str, address: &Address) -> bool {
    // Working out a public key is slow, and a label of 64 hex digits may stand on every row.
    let unlocks_on_ed25519 = |private: &[u8; 32]| address.key.len() == 32 && address.key == ed25519_public_key(private);
    hex_keys(text).any(|private| unlocks_on_secp256k1(&private, address) || unlocks_on_ed25519(&private))
}

/// A text as a message may show it. A long word is left out, since it could be a mistyped key.
pub fn masked(text: &str) -> String {
    if is_seed_phrase(text) || holds_key_file(text) {
        return "…".to_owned();
    }
    long_words(text).fold(text.to_owned(), |text, word| text.replace(word, "…"))
}

/// The start of a cell, masked and in quotes.
pub fn quoted(cell: &str) -> String {
    format!("{:?}", masked(cell).chars().take(LONGEST_QUOTE).collect::<String>())
}
