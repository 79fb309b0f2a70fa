//! Recovers a transaction's sender, which no root covers, from its signature.

use std::sync::LazyLock;

use alloy_primitives::{Address, U256, keccak256};
use alloy_rlp::{Decodable, Encodable, Header, PayloadView};
use bitcoin::secp256k1::ecdsa::{RecoverableSignature, RecoveryId};
use bitcoin::secp256k1::{Message, Secp256k1, VerifyOnly};

use super::rlp::Rlp;

static CURVE: LazyLock<Secp256k1<VerifyOnly>> = LazyLock::new(Secp256k1::verification_only);

/// Takes a signed transaction in its consensus encoding.
pub fn recover(encoded: &[u8]) -> Option<Address> {
    let (kind, mut list) = encoded.split_at(usize::from(*encoded.first()? < 0x80));
    let PayloadView::List(items) = Header::decode_raw(&mut list).ok()? else { return None };
    let (signed, signature) = items.split_last_chunk::<3>()?;
    let [v, r, s] = signature.map(|mut item| U256::decode(&mut item).ok());
    let mut rlp = Rlp { bytes: [kind, &signed.concat()].concat() };
    let parity = match (kind, u128::try_from(v?).ok()?) {
        ([_], parity @ (0 | 1)) => parity,
        ([], v @ (27 | 28)) => v - 27,
        // EIP-155 signs the chain id too.
        ([], v @ 35..) => {
            ((v - 35) / 2).encode(&mut rlp.bytes);
            rlp.string(&[]).string(&[]);
            (v - 35) % 2
        }
        _ => return None,
    };
    rlp.close_list(kind.len());
    let compact = [r?.to_be_bytes::<32>(), s?.to_be_bytes::<32>()].concat();
    let signature = RecoverableSignature::from_compact(&compact, RecoveryId::from_i32(parity as i32).ok()?).ok()?;
    let key = CURVE.recover_ecdsa(&Message::from_digest(keccak256(rlp.bytes).0), &signature).ok()?;
    Some(Address::from_raw_public_key(&key.serialize_uncompressed()[1..]))
}
