//! Keys and signatures, both of which people write in Base58 with no checksum.

use std::collections::hash_map::Entry;
use std::fmt::{self, Display, Formatter};

use five8::{BASE58_ENCODED_32_MAX_LEN, BASE58_ENCODED_64_MAX_LEN, DecodeError};
use foldhash::HashMap;

use crate::chain::malformed;
use crate::model::Address;
use crate::pool::Fault;

/// Of real keys, fewer than one in a billion has so many letters that are all of one case.
const LETTERS_THAT_SHOW_CASE: usize = 28;

/// The address of a wallet, a token account, a mint or a program. A block's hash has the same form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(pub [u8; 32]);

impl Key {
    /// For a constant. A mistake does not compile.
    pub const fn known(text: &str) -> Self {
        Self(five8_const::decode_32_const(text))
    }

    fn decode(text: &[u8]) -> Result<Self, DecodeError> {
        let mut bytes = [0; 32];
        five8::decode_32(text, &mut bytes).map(|()| Self(bytes))
    }

    /// As a node writes it.
    pub fn from_reply(text: &[u8]) -> Result<Self, Fault> {
        Self::decode(text).map_err(|_| malformed("a key or a hash is not 32 bytes in Base58"))
    }

    /// As a person writes it. With its capitals changed it may well be another key, which nobody would ever pay.
    pub fn parse(text: &str) -> Result<Self, String> {
        let [small, capital] =
            [u8::is_ascii_lowercase, u8::is_ascii_uppercase].map(|case| text.bytes().filter(case).count());
        let mistake = match Self::decode(text.as_bytes()) {
            _ if small.min(capital) == 0 && small.max(capital) >= LETTERS_THAT_SHOW_CASE => {
                "its capitals have been changed, and in a Solana address they count"
            }
            Ok(key) => return Ok(key),
            Err(DecodeError::InvalidChar(_)) => {
                "a Solana address has only letters and digits, and none of 0, O, I and l"
            }
            Err(_) => "a Solana address is 32 bytes in Base58, which is most often 43 or 44 letters and digits",
        };
        Err(mistake.to_owned())
    }

    /// Whether the text was most likely meant as one. Hex and Bech32 of that length have only one case.
    pub fn resembles(text: &str) -> bool {
        let has = |case: fn(&u8) -> bool| text.as_bytes().iter().any(case);
        let has_both_cases = has(u8::is_ascii_lowercase) && has(u8::is_ascii_uppercase);
        (40..=46).contains(&text.len()) && has_both_cases && !text.starts_with("0x")
    }

    /// As the engine holds it.
    pub fn address(self) -> Address {
        Address { key: self.0.to_vec(), text: self.to_string() }
    }
}

impl Display for Key {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut digits = [0; BASE58_ENCODED_32_MAX_LEN];
        let length = five8::encode_32(&self.0, &mut digits);
        write_digits(f, &digits[..length.into()])
    }
}

/// The keys that one reply has spelt so far. It spells most of them many times, and a look is quicker than decoding.
#[derive(Default)]
pub struct KnownKeys<'a>(HashMap<&'a [u8], Key>);

impl<'a> KnownKeys<'a> {
    /// As [`Key::from_reply`].
    pub fn read(&mut self, text: &'a [u8]) -> Result<Key, Fault> {
        Ok(match self.0.entry(text) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => *new.insert(Key::from_reply(text)?),
        })
    }
}

/// A transaction is known by its first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signature(pub [u8; 64]);

impl Signature {
    /// It fails with what the text is not.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut bytes = [0; 64];
        five8::decode_64(text, &mut bytes).map(|()| Self(bytes)).map_err(|_| "no signature in Base58".to_owned())
    }
}

impl Display for Signature {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut digits = [0; BASE58_ENCODED_64_MAX_LEN];
        let length = five8::encode_64(&self.0, &mut digits);
        write_digits(f, &digits[..length.into()])
    }
}

fn write_digits(f: &mut Formatter<'_>, digits: &[u8]) -> fmt::Result {
    f.write_str(str::from_utf8(digits).expect("the digits are ASCII"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const USDC: &str = "EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v";

    #[test]
    fn well_known_keys_are_read_and_spelt_alike() {
        for text in [USDC, &"1".repeat(32), "1nc1nerator11111111111111111111111111111111"] {
            assert_eq!(Key::parse(text).unwrap().to_string(), text);
        }
    }

    #[test]
    fn a_mistake_is_named() {
        let lowered = "9WzDXwbBmkg8ZTbNMqUxvQRAyrZzDsGYdVL9zYtAWWM".replace('L', "k").to_lowercase();
        assert!(Key::decode(lowered.as_bytes()).is_ok());
        for (text, cause) in [
            (&*lowered, "capitals"),
            (&USDC.to_uppercase(), "capitals"),
            (&USDC.replace('1', "l"), "none of 0"),
            (&USDC[3..], "32 bytes"),
            (&format!("{USDC}a"), "32 bytes"),
            ("", "32 bytes"),
        ] {
            assert!(Key::parse(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
