//! A wallet's keys, derived without chaintap's help.

use bitcoin::bip32::{ChildNumber, Xpriv, Xpub};
use bitcoin::secp256k1::Secp256k1;
use bitcoin::{Address, Network, NetworkKind};

/// The account `m/84'/0'/0'` of a seed.
pub struct Keys {
    pub private: Xpriv,
    pub public: Xpub,
}

impl Keys {
    pub fn new(seed: u8, network: NetworkKind) -> Self {
        let path = [84, 0, 0].map(|index| ChildNumber::Hardened { index });
        let private = Xpriv::new_master(network, &[seed; 32]).unwrap().derive_priv(&Secp256k1::new(), &path).unwrap();
        Self { private, public: Xpub::from_priv(&Secp256k1::new(), &private) }
    }

    pub fn for_regtest(seed: u8) -> Self {
        Self::new(seed, NetworkKind::Test)
    }

    pub fn descriptor(&self) -> String {
        format!("wpkh({}/<0;1>/*)", self.public)
    }

    fn child(&self, branch: u32, position: u32) -> Xpub {
        self.public.derive_pub(&Secp256k1::new(), &[branch, position].map(ChildNumber::from)).unwrap()
    }

    /// On Bitcoin's regtest.
    pub fn address(&self, branch: u32, position: u32) -> String {
        Address::p2wpkh(&self.child(branch, position).to_pub(), Network::Regtest).to_string()
    }

    /// On an EVM chain.
    pub fn account(&self, position: u32) -> alloy_primitives::Address {
        alloy_primitives::Address::from_raw_public_key(
            &self.child(0, position).public_key.serialize_uncompressed()[1..],
        )
    }
}
