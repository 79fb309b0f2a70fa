//! The networks of the Bitcoin family, as data, and their addresses.

use bitcoin::bech32::{Fe32, Hrp, segwit};
use bitcoin::{Script, base58};

use crate::model::{Address, Height};

/// Whose rules a network follows for the encoding of its blocks and for their proof of work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    Bitcoin,
    /// Blocks may end in MWEB data.
    Litecoin,
    /// Headers may carry an AuxPoW.
    Dogecoin,
}

/// One chain of the family. Its name is its id in a store, and so never changes.
#[derive(Clone, Copy)]
pub struct Network {
    pub name: &'static str,
    /// The start of the genesis hash.
    genesis: &'static str,
    pub flavour: Flavour,
    prefixes: Prefixes,
    /// From here on, a block that commits to witnesses has them.
    pub segwit_from: Height,
    /// The easiest target, in the form of `bits`.
    pub easiest: u32,
    /// `None` on a test network, where a block may fall to the easiest target.
    pub difficulty: Option<Difficulty>,
    /// Blocks at which other coins with the same genesis have parted from it.
    pub checkpoints: &'static [(Height, &'static str)],
}

/// How a network's addresses start.
#[derive(Clone, Copy)]
struct Prefixes {
    key_hash: u8,
    /// The first is the canonical one.
    script_hash: &'static [u8],
    /// Empty without segwit.
    bech32: &'static str,
}

/// No rule of the chain, but ours: the easiest target is cheap to mine, and a block may be read without its parent.
#[derive(Clone, Copy)]
pub struct Difficulty {
    /// Heights with their `bits`, from recorded blocks and from the checkpoints of Electrum-LTC and libdogecoin.
    pub anchors: &'static [(Height, u32)],
    /// A later block may have so many times less work. The deepest falls that are known are of four times.
    pub slack: u64,
}

const REGTEST_EASIEST: u32 = 0x207f_ffff;

const BITCOIN: Network = Network {
    name: "bitcoin",
    genesis: "000000000019d668",
    flavour: Flavour::Bitcoin,
    prefixes: Prefixes { key_hash: 0, script_hash: &[5], bech32: "bc" },
    segwit_from: 481_824,
    easiest: 0x1d00_ffff,
    // The last also refuses eCash, which parts there at a 50,000th of the work.
    difficulty: Some(Difficulty {
        anchors: &[(227_836, 0x1a02_816e), (413_567, 0x1805_8436), (702_861, 0x170e_d0eb), (973_728, 0x1701_e5ac)],
        slack: 64,
    }),
    // Bitcoin Cash, and the nodes of BIP 110.
    checkpoints: &[
        (478_559, "00000000000000000019f112ec0a9982926f1258cdcc558dd7c3b7e5dc7fa148"),
        (961_632, "00000000000000000000d1e01392faa65ceeaed307f0a3159144b84146ff24ba"),
    ],
};

const LITECOIN: Network = Network {
    name: "litecoin",
    genesis: "12a765e31ffd4059",
    flavour: Flavour::Litecoin,
    prefixes: Prefixes { key_hash: 48, script_hash: &[50, 5], bech32: "ltc" },
    segwit_from: 1_201_536,
    easiest: 0x1e0f_ffff,
    difficulty: Some(Difficulty {
        anchors: &[(878_439, 0x1b01_4e77), (2_644_351, 0x1a00_8113), (3_086_496, 0x192d_b3eb)],
        slack: 64,
    }),
    checkpoints: &[],
};

const DOGECOIN: Network = Network {
    name: "dogecoin",
    genesis: "1a91e3dace36e2be",
    flavour: Flavour::Dogecoin,
    prefixes: Prefixes { key_hash: 30, script_hash: &[22], bech32: "" },
    segwit_from: Height::MAX,
    easiest: 0x1e0f_ffff,
    // Its target moves with every block, so an hour's outage of its miners could ease it by 64 times.
    difficulty: Some(Difficulty {
        anchors: &[(748_634, 0x1b03_7579), (3_000_000, 0x1a07_da10), (5_050_000, 0x1a01_9541)],
        slack: 256,
    }),
    checkpoints: &[],
};

const BITCOIN_TESTNET: Prefixes = Prefixes { key_hash: 111, script_hash: &[196], bech32: "tb" };
const BITCOIN_REGTEST: Prefixes = Prefixes { bech32: "bcrt", ..BITCOIN_TESTNET };
const LITECOIN_TESTNET: Prefixes = Prefixes { key_hash: 111, script_hash: &[58, 196], bech32: "tltc" };
const LITECOIN_REGTEST: Prefixes = Prefixes { bech32: "rltc", ..LITECOIN_TESTNET };
const DOGECOIN_TESTNET: Prefixes = Prefixes { key_hash: 113, script_hash: &[196], bech32: "" };
const DOGECOIN_REGTEST: Prefixes = Prefixes { key_hash: 111, ..DOGECOIN_TESTNET };

impl Network {
    /// A test network of this one.
    const fn test(
        self,
        name: &'static str,
        genesis: &'static str,
        prefixes: Prefixes,
        segwit_from: Height,
        easiest: u32,
    ) -> Self {
        Self { name, genesis, prefixes, segwit_from, easiest, difficulty: None, checkpoints: &[], ..self }
    }
}

#[rustfmt::skip]
pub static NETWORKS: &[Network] = &[
    BITCOIN,
    BITCOIN.test("bitcoin-testnet3",  "000000000933ea01", BITCOIN_TESTNET,  834_624,     BITCOIN.easiest),
    BITCOIN.test("bitcoin-testnet4",  "00000000da84f2ba", BITCOIN_TESTNET,  1,           BITCOIN.easiest),
    BITCOIN.test("bitcoin-signet",    "00000008819873e9", BITCOIN_TESTNET,  1,           0x1e03_77ae),
    BITCOIN.test("bitcoin-regtest",   "0f9188f13cb7b2c7", BITCOIN_REGTEST,  0,           REGTEST_EASIEST),
    LITECOIN,
    LITECOIN.test("litecoin-testnet", "4966625a4b2851d9", LITECOIN_TESTNET, 6048,        LITECOIN.easiest),
    LITECOIN.test("litecoin-regtest", "530827f38f93b43e", LITECOIN_REGTEST, 0,           REGTEST_EASIEST),
    DOGECOIN,
    DOGECOIN.test("dogecoin-testnet", "bb0a78264637406b", DOGECOIN_TESTNET, Height::MAX, DOGECOIN.easiest),
    DOGECOIN.test("dogecoin-regtest", "3d2160a3b5dc4a9d", DOGECOIN_REGTEST, Height::MAX, REGTEST_EASIEST),
];

/// A flavour's currency and pace.
pub struct Coin {
    pub symbol: &'static str,
    /// The time between blocks that the difficulty aims at.
    pub block_seconds: u64,
    /// So many make a block final, unless the user gives another number.
    pub confirmations: u64,
}

impl Flavour {
    /// The same on its test networks.
    pub fn coin(self) -> Coin {
        match self {
            Self::Bitcoin => Coin { symbol: "BTC", block_seconds: 600, confirmations: 6 },
            // 13 blocks were dropped in April 2026.
            Self::Litecoin => Coin { symbol: "LTC", block_seconds: 150, confirmations: 24 },
            Self::Dogecoin => Coin { symbol: "DOGE", block_seconds: 60, confirmations: 40 },
        }
    }
}

impl Network {
    /// `hash` is in lower case, as nodes show it. A fork has the genesis of the network that it left.
    pub fn with_genesis(hash: &str) -> Option<&'static Self> {
        NETWORKS.iter().find(|network| hash.starts_with(network.genesis))
    }

    /// `None` for the ids that `identify` gives to forks and to unknown networks.
    pub fn named(name: &str) -> Option<&'static Self> {
        NETWORKS.iter().find(|network| network.name == name)
    }

    /// Whether its blocks are mined on demand, with next to no work.
    pub fn is_regtest(&self) -> bool {
        self.easiest == REGTEST_EASIEST
    }

    /// Whether its coins are meant to have no worth.
    pub fn is_for_tests(&self) -> bool {
        self.difficulty.is_none()
    }

    /// Whether it knows witness programs.
    pub fn has_segwit(&self) -> bool {
        !self.prefixes.bech32.is_empty()
    }

    /// The head from which a wallet spends the coinbase of this block.
    pub fn coinbase_matures_at(&self, height: Height) -> Height {
        match self.flavour {
            Flavour::Dogecoin if self.is_regtest() => height + 60,
            Flavour::Dogecoin if height < 145_000 => height + 30,
            Flavour::Dogecoin => height + 240,
            Flavour::Bitcoin | Flavour::Litecoin => height + 100,
        }
    }

    /// The script that an address stands for.
    pub fn script(&self, text: &str) -> Result<Vec<u8>, String> {
        let other_network = || format!("it is not an address of {}", self.name);
        if let Ok(payload) = base58::decode_check(text) {
            return match payload.split_first() {
                Some((prefix, hash)) if hash.len() == 20 && *prefix == self.prefixes.key_hash => {
                    Ok([&[0x76, 0xa9, 20], hash, &[0x88, 0xac]].concat())
                }
                Some((prefix, hash)) if hash.len() == 20 && self.prefixes.script_hash.contains(prefix) => {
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
        if prefix.to_lowercase() != self.prefixes.bech32 {
            return Err(other_network());
        }
        let opcode = if version == Fe32::Q { 0 } else { 0x50 + version.to_u8() };
        Ok([&[opcode, program.len() as u8][..], &program].concat())
    }

    /// `None` for a script that has no address, such as a bare key or a bare multisig.
    pub fn address(&self, bytes: &[u8]) -> Option<Address> {
        let script = Script::from_bytes(bytes);
        let text = if script.is_p2pkh() {
            base58::encode_check(&[&[self.prefixes.key_hash], &bytes[3..23]].concat())
        } else if script.is_p2sh() {
            base58::encode_check(&[&self.prefixes.script_hash[..1], &bytes[2..22]].concat())
        } else {
            let version = Fe32::try_from(script.witness_version()?.to_num()).ok()?;
            segwit::encode(Hrp::parse(self.prefixes.bech32).ok()?, version, &bytes[2..]).ok()?
        };
        Some(Address { key: bytes.to_vec(), text })
    }
}
