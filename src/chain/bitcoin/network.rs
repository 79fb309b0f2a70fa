//! The networks of the Bitcoin family, as data, and their addresses.

use bitcoin::bech32::{Fe32, Hrp, segwit};
use bitcoin::{Script, base58};

use crate::model::{Address, Height};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    Bitcoin,
    /// Blocks may end in MWEB data.
    Litecoin,
    /// Headers may carry an AuxPoW.
    Dogecoin,
}

#[derive(Debug)]
pub struct Network {
    pub name: &'static str,
    /// The start of the genesis hash.
    genesis: &'static str,
    pub flavour: Flavour,
    key_hash: u8,
    /// The first is the canonical one.
    script_hash: &'static [u8],
    /// Empty without segwit.
    bech32: &'static str,
}

const fn network(
    name: &'static str,
    genesis: &'static str,
    flavour: Flavour,
    (key_hash, script_hash, bech32): (u8, &'static [u8], &'static str),
) -> Network {
    Network { name, genesis, flavour, key_hash, script_hash, bech32 }
}

#[rustfmt::skip]
pub static NETWORKS: &[Network] = {
    use Flavour::*;
    &[
        network("bitcoin",          "000000000019d668", Bitcoin,  (0, &[5], "bc")),
        network("bitcoin-testnet3", "000000000933ea01", Bitcoin,  (111, &[196], "tb")),
        network("bitcoin-testnet4", "00000000da84f2ba", Bitcoin,  (111, &[196], "tb")),
        network("bitcoin-signet",   "00000008819873e9", Bitcoin,  (111, &[196], "tb")),
        network("bitcoin-regtest",  "0f9188f13cb7b2c7", Bitcoin,  (111, &[196], "bcrt")),
        network("litecoin",         "12a765e31ffd4059", Litecoin, (48, &[50, 5], "ltc")),
        network("litecoin-testnet", "4966625a4b2851d9", Litecoin, (111, &[58, 196], "tltc")),
        network("litecoin-regtest", "530827f38f93b43e", Litecoin, (111, &[58, 196], "rltc")),
        network("dogecoin",         "1a91e3dace36e2be", Dogecoin, (30, &[22], "")),
        network("dogecoin-testnet", "bb0a78264637406b", Dogecoin, (113, &[196], "")),
    ]
};

impl Flavour {
    /// The symbol, the seconds between blocks, and the confirmations that make a block final by default.
    pub fn coin(self) -> (&'static str, u64, u64) {
        match self {
            Self::Bitcoin => ("BTC", 600, 6),
            Self::Litecoin => ("LTC", 150, 12),
            Self::Dogecoin => ("DOGE", 60, 40),
        }
    }

    /// The head from which a wallet spends the coinbase of this block.
    pub fn coinbase_matures_at(self, height: Height) -> Height {
        match self {
            Self::Dogecoin if height < 145_000 => height + 30,
            Self::Dogecoin => height + 240,
            Self::Bitcoin | Self::Litecoin => height + 100,
        }
    }
}

impl Network {
    pub fn with_genesis(hash: &str) -> Option<&'static Self> {
        NETWORKS.iter().find(|network| hash.starts_with(network.genesis))
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        NETWORKS.iter().find(|network| network.name == name)
    }

    /// The script that an address stands for.
    pub fn script(&self, text: &str) -> Result<Vec<u8>, String> {
        let other_network = || format!("it is not an address of {}", self.name);
        if let Ok(payload) = base58::decode_check(text) {
            return match payload.split_first() {
                Some((prefix, hash)) if hash.len() == 20 && *prefix == self.key_hash => {
                    Ok([&[0x76, 0xa9, 20], hash, &[0x88, 0xac]].concat())
                }
                Some((prefix, hash)) if hash.len() == 20 && self.script_hash.contains(prefix) => {
                    Ok([&[0xa9, 20], hash, &[0x87]].concat())
                }
                _ => Err(other_network()),
            };
        }
        if text.to_ascii_lowercase().contains("mweb1") {
            return Err("payments to an MWEB address are confidential, so they cannot be seen".to_owned());
        }
        let (prefix, version, program) = segwit::decode(text).map_err(|_| {
            "its checksum or length is wrong; look for a typing mistake or a changed capital".to_owned()
        })?;
        if prefix.to_lowercase() != self.bech32 {
            return Err(other_network());
        }
        let opcode = if version == Fe32::Q { 0 } else { 0x50 + version.to_u8() };
        Ok([&[opcode, program.len() as u8][..], &program].concat())
    }

    /// `None` for a script that has no address, such as a bare key or a bare multisig.
    pub fn address(&self, bytes: &[u8]) -> Option<Address> {
        let script = Script::from_bytes(bytes);
        let text = if script.is_p2pkh() {
            base58::encode_check(&[&[self.key_hash], &bytes[3..23]].concat())
        } else if script.is_p2sh() {
            base58::encode_check(&[&self.script_hash[..1], &bytes[2..22]].concat())
        } else {
            let version = Fe32::try_from(script.witness_version()?.to_num()).ok()?;
            segwit::encode(Hrp::parse(self.bech32).ok()?, version, &bytes[2..]).ok()?
        };
        Some(Address { key: bytes.to_vec(), text })
    }
}
