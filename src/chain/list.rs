//! JSON lists whose memory is bounded.
//!
//! `{}` takes two bytes in a reply and hundreds in memory. So all lists of one reply share a budget in proportion to
//! its size, and a limit on how deep they nest.

use std::cell::Cell;
use std::marker::PhantomData;

use serde::de::{Deserialize, Deserializer, Error, SeqAccess, Visitor};

/// The EVM stops at 1,024 nested calls, and a few lists lie around and inside them.
pub const MAX_DEPTH: usize = 1100;
const LEAST_DEPTH: usize = 16;
/// A call in a trace takes more. So a small reply, which is parsed on any thread, needs little stack.
const REPLY_BYTES_A_LEVEL: usize = 64;
const BYTES_PER_REPLY_BYTE: usize = 8;

thread_local! {
    static BUDGET: Cell<usize> = const { Cell::new(0) };
    static LEVELS_LEFT: Cell<usize> = const { Cell::new(LEAST_DEPTH) };
}

/// Gives the lists that are parsed next on this thread the budget of a reply of this size.
pub fn allow_for(reply_bytes: usize) {
    BUDGET.set(reply_bytes.saturating_mul(BYTES_PER_REPLY_BYTE).saturating_add(1 << 16));
    LEVELS_LEFT.set((LEAST_DEPTH + reply_bytes / REPLY_BYTES_A_LEVEL).min(MAX_DEPTH));
}

/// Takes an item's memory from that budget.
pub fn charge(bytes: usize) -> Result<(), &'static str> {
    BUDGET.set(BUDGET.get().checked_sub(bytes).ok_or("too many list items for a reply of this size")?);
    Ok(())
}

/// `null` reads as an empty list.
pub struct List<T>(pub Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> std::ops::Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let levels = LEVELS_LEFT.get();
        LEVELS_LEFT.set(levels.checked_sub(1).ok_or_else(|| Error::custom("lists nest more than any trace's do"))?);
        let list = deserializer.deserialize_any(ListVisitor(PhantomData));
        LEVELS_LEFT.set(levels);
        list
    }
}

/// Charges each item to the budget before it keeps it.
struct ListVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ListVisitor<T> {
    type Value = List<T>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_unit<E: Error>(self) -> Result<List<T>, E> {
        Ok(List::default())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<List<T>, A::Error> {
        let mut list = Vec::new();
        while let Some(item) = items.next_element()? {
            charge(size_of::<T>()).map_err(Error::custom)?;
            list.push(item);
        }
        Ok(List(list))
    }
}
