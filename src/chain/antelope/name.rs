//! Account and action names: up to twelve letters of 5 bits and one of 4, in 64 bits.

use crate::model::Address;

const LETTERS: &[u8; 32] = b".12345abcdefghijklmnopqrstuvwxyz";

/// Any 64 bits are a name, and sort as its text does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(try_from = "&str")]
pub struct Name(pub u64);

impl Name {
    /// `None` for a letter that names lack, or for one too many. Dots at the end make no difference.
    pub const fn parse(text: &str) -> Option<Self> {
        let (letters, mut value, mut index) = (text.as_bytes(), 0, 0);
        while index < letters.len() {
            let code = match letters[index] {
                b'.' => 0,
                digit @ b'1'..=b'5' => digit - b'0',
                letter @ b'a'..=b'z' => letter - b'a' + 6,
                _ => return None,
            } as u64;
            value |= match index {
                0..12 => code << (59 - 5 * index),
                12 if code < 16 => code,
                _ => return None,
            };
            index += 1;
        }
        Some(Self(value))
    }

    /// The bytes under which an account is watched.
    pub fn key(self) -> [u8; 8] {
        self.0.to_be_bytes()
    }

    /// The account, spelled as nodes spell it.
    pub fn address(self) -> Address {
        Address { key: self.key().to_vec(), text: self.to_string() }
    }
}

impl TryFrom<&str> for Name {
    type Error = &'static str;

    fn try_from(text: &str) -> Result<Self, Self::Error> {
        Self::parse(text).ok_or("an invalid name")
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let codes = (0..12).map(|index| (self.0 >> (59 - 5 * index)) & 31).chain([self.0 & 15]);
        f.write_str(codes.map(|code| char::from(LETTERS[code as usize])).collect::<String>().trim_end_matches('.'))
    }
}
