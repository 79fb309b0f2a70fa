//! The few programs whose instructions are ever read.

use super::key::Key;

pub const SYSTEM: Key = Key::known("11111111111111111111111111111111");
pub const TOKEN: Key = Key::known("TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA");
pub const TOKEN_2022: Key = Key::known("TokenzQdBNbLqP5VEhdkAS6EPFLC1PHnBqCXEpPxuEb");

/// An instruction's data is the memo.
pub const MEMOS: [Key; 3] = [
    Key::known("Memo1UhkJRfHyvLMcVucJwxXeuD728EqVDDwQDxFMNo"),
    Key::known("MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr"),
    Key::known("Memo4c2pN8afCj432Lb7RMVKi9PbQnnW7ewFFaV3oAH"),
];

/// They check signatures, which are paid for like a transaction's own. The first byte of the data counts them.
pub const PRECOMPILES: [Key; 3] = [
    Key::known("Ed25519SigVerify111111111111111111111111111"),
    Key::known("KeccakSecp256k11111111111111111111111111111"),
    Key::known("Secp256r1SigVerify1111111111111111111111111"),
];
