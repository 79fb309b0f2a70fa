//! Heights and ranges of them.

/// A block's number. On a chain with sparse heights it is a slot's, which may have no block.
pub type Height = u64;
/// It is empty if its start lies above its end.
pub type Heights = std::ops::RangeInclusive<Height>;

/// Heights above this are refused wherever they enter, so that they fit every database, JSON reader and sum.
pub const MAX_HEIGHT: Height = (1 << 53) - 1;

/// How many heights a range holds.
pub fn count(heights: &Heights) -> u64 {
    (heights.end() + 1).saturating_sub(*heights.start())
}

/// The heights that both hold, which may be none.
pub fn overlap(a: &Heights, b: &Heights) -> Heights {
    *a.start().max(b.start())..=*a.end().min(b.end())
}

/// `block 7` or `blocks 7 to 9`.
pub fn describe(heights: &Heights) -> String {
    match (heights.start(), heights.end()) {
        (first, last) if first == last => format!("block {first}"),
        (first, last) => format!("blocks {first} to {last}"),
    }
}
