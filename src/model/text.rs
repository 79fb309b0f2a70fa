//! Text from a chain or a node, which may be any bytes.

/// As every database takes it: what is not UTF-8 is replaced, and so is NUL, which PostgreSQL refuses.
pub fn storable_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace('\0', "\u{fffd}")
}
