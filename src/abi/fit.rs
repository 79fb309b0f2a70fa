//! Whether a log fits its event. Anyone can emit any log, and the library would cut a value that is too wide, and
//! follow offsets that all point at the same bytes until a small log fills the memory.

use std::iter::repeat_n;

use alloy_dyn_abi::DynSolType;
use alloy_primitives::U256;

use super::event::Event;
use super::values::Addresses;

const WORD: usize = 32;
/// An encoding in which nothing overlaps has each word read once.
const READINGS_A_WORD: usize = 4;
const MOST_VALUES: usize = 1 << 20;

/// What is wrong with one argument. Each ends a sentence that begins with its name.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Misfit {
    #[error("runs past the end of the data")]
    PastTheEnd,
    #[error("has a value that is no {0}")]
    OutOfRange(DynSolType),
    #[error("has text that is not UTF-8")]
    NotText,
    #[error("would take far more memory than its log")]
    TooLarge,
}

/// How many values the library builds for a type before it reads any.
pub fn footprint(kind: &DynSolType) -> usize {
    let inside = match kind {
        DynSolType::Array(item) => footprint(item),
        DynSolType::FixedArray(item, length) => footprint(item).saturating_mul(*length),
        DynSolType::Tuple(parts) => parts.iter().map(footprint).fold(0, usize::saturating_add),
        _ => 0,
    };
    inside.saturating_add(1)
}

/// Whether it lies in one word, and so in a topic as it is. Of any other type a topic holds the hash.
pub fn is_word(kind: &DynSolType) -> bool {
    !matches!(kind, DynSolType::Tuple(_) | DynSolType::FixedArray(..)) && !kind.is_dynamic()
}

/// Fails with the position of the first argument that does not fit. `topics` are one for each that is indexed.
/// Bytes after the last argument are no fault, as they are none to Solidity.
pub fn check(event: &Event, topics: &[[u8; WORD]], data: &[u8], addresses: Addresses) -> Result<(), (usize, Misfit)> {
    let mut walk = Walk { words: Budget(data.len() / WORD * READINGS_A_WORD), values: Budget(MOST_VALUES), addresses };
    let (mut topics, mut head) = (topics.as_flattened(), data);
    for (position, (argument, kind)) in event.arguments().enumerate() {
        let outcome = match argument.indexed {
            true => word(&mut topics).and_then(|topic| walk.padding(kind, topic)),
            false => walk.element(kind, data, &mut head),
        };
        outcome.map_err(|misfit| (position, misfit))?;
    }
    Ok(())
}

fn word<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8; WORD], Misfit> {
    let (word, after) = rest.split_first_chunk().ok_or(Misfit::PastTheEnd)?;
    *rest = after;
    Ok(word)
}

/// A length or an offset, neither of which can be above the length of what it lies in.
fn size(rest: &mut &[u8], most: usize) -> Result<usize, Misfit> {
    let size = U256::from_be_bytes(*word(rest)?).try_into().ok();
    size.filter(|size| *size <= most).ok_or(Misfit::PastTheEnd)
}

/// How many more of something a log may take.
struct Budget(usize);

impl Budget {
    fn spend(&mut self, count: usize) -> Result<(), Misfit> {
        self.0 = self.0.checked_sub(count).ok_or(Misfit::TooLarge)?;
        Ok(())
    }
}

/// Goes through the data as the library will, and keeps nothing.
struct Walk {
    /// Those that are read, which bound the size of the row.
    words: Budget,
    /// Those that the library builds for arrays, even inside ones that turn out to be empty.
    values: Budget,
    addresses: Addresses,
}

impl Walk {
    /// One part of a sequence. In `head` stands its value, or that value's offset from the start of `sequence`.
    fn element(&mut self, kind: &DynSolType, sequence: &[u8], head: &mut &[u8]) -> Result<(), Misfit> {
        match kind.is_dynamic() {
            true => self.value(kind, &mut &sequence[size(head, sequence.len())?..]),
            false => self.value(kind, head),
        }
    }

    fn sequence<'t>(
        &mut self,
        parts: impl IntoIterator<Item = &'t DynSolType>,
        rest: &mut &[u8],
    ) -> Result<(), Misfit> {
        let sequence = *rest;
        parts.into_iter().try_for_each(|kind| self.element(kind, sequence, rest))
    }

    fn value(&mut self, kind: &DynSolType, rest: &mut &[u8]) -> Result<(), Misfit> {
        match kind {
            DynSolType::Tuple(parts) => self.sequence(parts, rest),
            DynSolType::FixedArray(item, length) => self.sequence(repeat_n(&**item, *length), rest),
            DynSolType::Array(item) => {
                let length = size(rest, rest.len() / WORD)?;
                self.words.spend(1)?;
                self.values.spend(length.saturating_mul(footprint(item)))?;
                self.sequence(repeat_n(&**item, length), rest)
            }
            DynSolType::Bytes | DynSolType::String => {
                let length = size(rest, rest.len().saturating_sub(WORD))?;
                self.words.spend(1 + length / WORD)?;
                let is_broken_text = *kind == DynSolType::String && str::from_utf8(&rest[..length]).is_err();
                if is_broken_text { Err(Misfit::NotText) } else { Ok(()) }
            }
            _ => self.padding(kind, word(rest)?).and_then(|()| self.words.spend(1)),
        }
    }

    fn padding(&self, kind: &DynSolType, word: &[u8; WORD]) -> Result<(), Misfit> {
        let is_all = |padding: &[u8], filler| padding.iter().all(|byte| *byte == filler);
        let fits = match *kind {
            DynSolType::Bool => is_all(&word[..31], 0) && word[31] <= 1,
            DynSolType::Uint(bits) => is_all(&word[..WORD - bits / 8], 0),
            DynSolType::Int(bits) => {
                let (padding, number) = word.split_at(WORD - bits / 8);
                is_all(padding, if number[0] < 0x80 { 0 } else { 0xff })
            }
            DynSolType::Address => matches!(self.addresses, Addresses::Own(_)) || is_all(&word[..12], 0),
            DynSolType::FixedBytes(length) => is_all(&word[length..], 0),
            DynSolType::Function => is_all(&word[24..], 0),
            _ => true,
        };
        if fits { Ok(()) } else { Err(Misfit::OutOfRange(kind.clone())) }
    }
}
