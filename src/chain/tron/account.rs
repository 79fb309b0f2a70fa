//! Accounts. Blocks, logs and people each write one in a way of their own.

use std::fmt::{self, Display, Formatter};

use alloy_primitives::{U256, keccak256};
use bitcoin::base58;
use sha2::{Digest, Sha256};

use super::{Hash, Word};
use crate::model::Address;

const PREFIX: u8 = 0x41;
const BASE58_DIGITS: &[u8; 58] = b"123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";
const BASE58_LENGTH: usize = 34;
const HEX_LENGTH: usize = 42;

/// The prefix and 20 bytes. It displays as Base58Check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Account([u8; 21]);

impl Account {
    /// From the 20 bytes that contracts know it by, which may themselves begin with the prefix.
    pub const fn of_contract(bytes: [u8; 20]) -> Self {
        let mut whole = [PREFIX; 21];
        whole.split_at_mut(1).1.copy_from_slice(&bytes);
        Self(whole)
    }

    /// As a block has it. `None` for anything else, such as the sentence that stands for block 0's producer.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok().filter(|bytes: &[u8; 21]| bytes[0] == PREFIX).map(Self)
    }

    /// Like the virtual machine, this ignores the padding, where many wallets leave the prefix.
    pub fn from_word(word: &Word) -> Self {
        Self::of_contract(*word.last_chunk().expect("a word has 32 bytes"))
    }

    /// The contract that this account creates with a transaction.
    pub fn creation(self, tx_id: &Hash) -> Self {
        Self::from_word(&keccak256([&tx_id[..], &self.0].concat()))
    }

    /// Reads Base58Check, or the same bytes in hex.
    pub fn parse(text: &str) -> Result<Self, String> {
        let is_hex = text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let bytes = match text.len() {
            HEX_LENGTH if is_hex => const_hex::decode(text).map_err(|error| error.to_string())?,
            BASE58_LENGTH => base58::decode_check(text).map_err(|error| base58_mistake(text, &error))?,
            _ => Vec::new(),
        };
        Self::from_bytes(&bytes)
            .ok_or_else(|| "a Tron address is T and 33 letters and digits, or 41 and 40 hex digits".to_owned())
    }

    /// Whether the text was most likely meant as one, though it may be a character or two off.
    pub fn resembles(text: &str) -> bool {
        let is_about = |length: usize| text.len().abs_diff(length) <= 2;
        (text.starts_with(['T', 't']) && is_about(BASE58_LENGTH)) || (text.starts_with("41") && is_about(HEX_LENGTH))
    }

    /// What the watch list matches. The prefix keeps it apart from the EVM account of the same private key.
    pub fn key(&self) -> &[u8] {
        &self.0
    }

    /// As the engine holds it.
    pub fn address(self) -> Address {
        Address { key: self.0.to_vec(), text: self.to_string() }
    }
}

fn base58_mistake(text: &str, error: &base58::Error) -> String {
    match error {
        _ if text == text.to_lowercase() || text == text.to_uppercase() => {
            "its capitals have been changed, and in a Tron address they count".to_owned()
        }
        base58::Error::IncorrectChecksum(_) => "its checksum is wrong, which points to a typing mistake".to_owned(),
        _ => "a Tron address has only letters and digits, and none of 0, O, I and l".to_owned(),
    }
}

impl Display for Account {
    /// Ten digits at a time, since the library's way of one byte at a time took a third of an export.
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let checksum = Sha256::digest(Sha256::digest(self.0));
        let mut rest = U256::from_be_slice(&self.0) << 32_usize | U256::from_be_slice(&checksum[..4]);
        let mut text = [0; BASE58_LENGTH];
        for ten_digits in text.rchunks_mut(10) {
            let (above, low) = rest.div_rem(U256::from(58_u64.pow(10)));
            let mut low: u64 = low.to();
            for digit in ten_digits.iter_mut().rev() {
                (*digit, low) = (BASE58_DIGITS[(low % 58) as usize], low / 58);
            }
            rest = above;
        }
        f.write_str(str::from_utf8(&text).expect("the digits are ASCII"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const USDT: &str = "TR7NHqjeKQxGTCi8q8ZY4pL8otSzgjLj6t";
    const USDT_HEX: &str = "41a614f803b6fd780986a42c78ec9c7f77e6ded13c";

    #[test]
    fn both_spellings_are_one_account() {
        for text in [USDT, USDT_HEX, &USDT_HEX.to_uppercase()] {
            assert_eq!(Account::parse(text).unwrap().to_string(), USDT);
        }
    }

    #[test]
    fn it_is_spelt_as_the_library_spells_it() {
        let mut rng = fastrand::Rng::with_seed(1);
        let random = (0..1000).map(|_| std::array::from_fn(|_| rng.u8(..)));
        for account in random.chain([[0; 20], [0xff; 20]]).map(Account::of_contract) {
            assert_eq!(account.to_string(), base58::encode_check(account.key()));
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, cause) in [
            (&*USDT.replace('7', "8"), "checksum"),
            (&USDT.to_lowercase(), "capitals"),
            (&USDT.replace('o', "0"), "none of 0"),
            (&USDT[1..], "T and 33"),
            (&USDT_HEX.replacen("41", "0x", 1), "41 and 40"),
            (&USDT_HEX.replacen("41", "42", 1), "41 and 40"),
            ("1BvBMSEYstWetqTFn5Au4m4GFg7xJaNVN2", "T and 33"),
        ] {
            assert!(Account::parse(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
