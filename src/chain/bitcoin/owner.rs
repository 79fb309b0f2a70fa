//! Whose coin an input spends, as far as the input itself tells. It names no address, but it shows a key or a script.

use bitcoin::hashes::Hash;
use bitcoin::{PubkeyHash, Script, ScriptBuf, ScriptHash, WPubkeyHash, WScriptHash};

const KEY_BYTES: [usize; 2] = [33, 65];
/// With the byte for the type of hash, or without.
const SCHNORR_SIGNATURE_BYTES: [usize; 2] = [64, 65];
const ANNEX_MARK: u8 = 0x50;

/// What an input offers for its coin. No signature in it has been checked.
pub struct Unlocking<'a> {
    pub script: &'a [u8],
    pub witness_items: usize,
    pub last_witness_item: &'a [u8],
}

impl Unlocking<'_> {
    /// The scripts that it could unlock. Whoever names one of ours without its key only keeps their own payment from
    /// being credited.
    pub fn locks(&self) -> Vec<ScriptBuf> {
        let last_push = Script::from_bytes(self.script).instructions().map_while(Result::ok).last();
        match (last_push.as_ref().and_then(|last| last.push_bytes()), self.last_witness_item) {
            (Some(pushed), _) => {
                let pushed = pushed.as_bytes();
                let mut locks = Vec::new();
                if KEY_BYTES.contains(&pushed.len()) {
                    locks.push(ScriptBuf::new_p2pkh(&PubkeyHash::hash(pushed)));
                }
                locks.push(ScriptBuf::new_p2sh(&ScriptHash::hash(pushed)));
                locks
            }
            (None, []) => Vec::new(),
            (None, item) => {
                vec![ScriptBuf::new_p2wpkh(&WPubkeyHash::hash(item)), ScriptBuf::new_p2wsh(&WScriptHash::hash(item))]
            }
        }
    }

    /// Whether it may spend a taproot output, whose key it need not show.
    pub fn hides_its_owner(&self) -> bool {
        let (first, length) = (self.last_witness_item.first().copied(), self.last_witness_item.len());
        let is_control_block = first.is_some_and(|byte| byte & 0xfe == 0xc0) && length % 32 == 1;
        self.script.is_empty()
            && match self.witness_items {
                0 => false,
                1 => SCHNORR_SIGNATURE_BYTES.contains(&length),
                _ => is_control_block || first == Some(ANNEX_MARK),
            }
    }
}
