//! The EVM networks that are built in, as data.

use alloy_primitives::{Address, address};

use super::dialect::Dialect;
use super::dialects::*;

/// How a network tells which blocks are final, unless the user counts confirmations.
#[derive(Clone, Copy)]
pub enum Finality {
    /// The `finalized` tag says what is final, and may stand still for so many minutes.
    Tag(u64),
    /// Every block is final as it comes.
    AtOnce,
}

/// What follows from a chain id alone.
#[derive(Clone, Copy)]
pub struct Profile {
    pub name: &'static str,
    pub native_symbol: &'static str,
    pub block_millis: u64,
    pub finality: Finality,
    /// `None` leaves it to the blocks.
    pub dialect: Option<&'static Dialect>,
    /// The first block whose receipts hold a status rather than a state root.
    pub byzantium: u64,
    /// The contracts that hold its coin and give a token for it, beside its dialect's.
    pub wrapped_coins: &'static [Address],
    /// A height may have no block.
    pub has_null_rounds: bool,
    /// Its accounts have other fields than Ethereum's, so their proofs cannot be checked.
    pub has_own_state: bool,
}

const QUICK: Finality = Finality::Tag(5);
const BY_EPOCH: Finality = Finality::Tag(30);
/// A rollup's blocks become final in batches, once these are final on layer 1.
const BY_BATCH: Finality = Finality::Tag(120);
const BY_PROOF: Finality = Finality::Tag(360);
const UNKNOWN: Finality = Finality::Tag(60);

/// A network together with its test networks, or others that differ from it only by id and name.
struct Network {
    /// By chain id.
    names: &'static [(u64, &'static str)],
    native_symbol: &'static str,
    block_millis: u64,
    finality: Finality,
    dialect: &'static Dialect,
}

/// Keeps a network to one line of the table.
const fn row(
    names: &'static [(u64, &'static str)],
    native_symbol: &'static str,
    block_millis: u64,
    finality: Finality,
    dialect: &'static Dialect,
) -> Network {
    Network { names, native_symbol, block_millis, finality, dialect }
}

#[rustfmt::skip]
static NETWORKS: &[Network] = &[
    row(&[(1, "ethereum"), (11155111, "sepolia"), (560048, "hoodi")],   "ETH",  12_000, BY_EPOCH, &ETHEREUM),
    row(&[(3, "ropsten"), (5, "goerli"), (17000, "holesky")],           "ETH",  12_000, BY_EPOCH, &ETHEREUM),
    row(&[(56, "bsc"), (97, "bsc-testnet")],                            "BNB",  450,    QUICK,    &ETHEREUM),
    row(&[(59144, "linea"), (59141, "linea-sepolia")],                  "ETH",  2000,   Finality::Tag(1440), &ETHEREUM),
    row(&[(146, "sonic")],                                              "S",    1000,   QUICK,    &ETHEREUM),
    row(&[(9745, "plasma")],                                            "XPL",  1000,   QUICK,    &ETHEREUM),
    row(&[(10, "optimism"), (11155420, "optimism-sepolia")],            "ETH",  2000,   BY_BATCH, &OP),
    row(&[(8453, "base"), (84532, "base-sepolia")],                     "ETH",  2000,   BY_BATCH, &OP),
    row(&[(420, "optimism-goerli"), (84531, "base-goerli")],            "ETH",  2000,   BY_BATCH, &OP),
    row(&[(130, "unichain"), (1301, "unichain-sepolia")],               "ETH",  1000,   BY_BATCH, &OP),
    row(&[(480, "worldchain"), (4801, "worldchain-sepolia")],           "ETH",  2000,   BY_BATCH, &OP),
    row(&[(57073, "ink"), (763373, "ink-sepolia")],                     "ETH",  1000,   BY_BATCH, &OP),
    row(&[(1868, "soneium"), (81457, "blast")],                         "ETH",  2000,   BY_BATCH, &OP),
    row(&[(204, "opbnb")],                                              "BNB",  250,    BY_BATCH, &OP),
    row(&[(5000, "mantle"), (5003, "mantle-sepolia")],                  "MNT",  2000,   BY_BATCH, &MANTLE),
    row(&[(42220, "celo"), (11142220, "celo-sepolia")],                 "CELO", 1000,   BY_BATCH, &CELO),
    row(&[(42161, "arbitrum"), (421614, "arbitrum-sepolia")],           "ETH",  250,    BY_BATCH, &ARBITRUM),
    row(&[(42170, "arbitrum-nova")],                                    "ETH",  250,    BY_BATCH, &ARBITRUM),
    row(&[(534352, "scroll"), (534351, "scroll-sepolia")],              "ETH",  1000,   BY_PROOF, &SCROLL),
    row(&[(80094, "berachain"), (80069, "berachain-bepolia")],          "BERA", 2000,   QUICK,    &BERACHAIN),
    row(&[(137, "polygon"), (80002, "polygon-amoy")],                   "POL",  2000,   QUICK,    &POLYGON),
    row(&[(43114, "avalanche"), (43113, "avalanche-fuji")],             "AVAX", 2000,   QUICK,    &AVALANCHE),
    row(&[(100, "gnosis"), (10200, "gnosis-chiado")],                   "xDAI", 5000,   Finality::Tag(15), &GNOSIS),
    row(&[(999, "hyperevm"), (998, "hyperevm-testnet")],                "HYPE", 1000,   Finality::AtOnce, &HYPEREVM),
    row(&[(25, "cronos"), (338, "cronos-testnet")],                     "CRO",  1000,   Finality::AtOnce, &CRONOS),
    row(&[(8217, "kaia"), (1001, "kaia-kairos")],                       "KAIA", 1000,   Finality::AtOnce, &KAIA),
    row(&[(324, "zksync"), (300, "zksync-sepolia")],                    "ETH",  1000,   BY_PROOF, &ZKSYNC),
];

/// By chain id.
const BYZANTIUM: [(u64, u64); 2] = [(1, 4_370_000), (3, 1_700_000)];

/// By chain id.
const WRAPPED_COINS: &[(u64, &[Address])] = &[
    (1, &[address!("c02aaa39b223fe8d0a0e5c4f27ead9083c756cc2")]),
    (3, &[address!("c778417e063141139fce010982780140aa0cd5ab")]),
    (5, &[address!("b4fbf271143f4fbf7b91a5ded31805e42b2208d6")]),
    (17000, &[address!("94373a4919b3240d86ea41593d5eba789fef3848")]),
    (
        11155111,
        &[address!("fff9976782d46cc05630d1f6ebab18b2324d6b14"), address!("7b79995e5f793a07bc00c21412e50ecae098e7f9")],
    ),
    (42161, &[address!("82af49447d8a07e3bd95bd0d56f35241523fbab1")]),
    (42170, &[address!("722e8bdd2ce80a4422e880164f2079488e115365")]),
    (421614, &[address!("980b62da83eff3d4576c647993b0c1d7faf17c73")]),
    (137, &[address!("0d500b1d8e8ef31e21c99d1db9a6444d3adf1270")]),
    (80002, &[address!("360ad4f9a9a8efe9a8dcb5f461c4cc1047e1dcf9")]),
    (56, &[address!("bb4cdb9cbd36b01bd1cbaebf2de08d9173bc095c")]),
    (97, &[address!("ae13d989dac2f0debff460ac112a837c89baa7cd")]),
    (43114, &[address!("b31f66aa3c1e785363f0875a1b74e27b85fd66c7")]),
    (43113, &[address!("d00ae08403b9bbb9124bb305c09058e32c39a48c")]),
    (100, &[address!("e91d153e0b41518a2ce8dd3d7944fa863463a97d")]),
    (10200, &[address!("18c8a7ec7897177e4529065a7e7b0878358b3bff")]),
    (324, &[address!("5aea5775959fbc2557cc8789bc1bf90a239d9a91")]),
    (5000, &[address!("78c1b0c915c4faa5fffa6cabf0219da63d7f4cb8")]),
    (534352, &[address!("5300000000000000000000000000000000000004")]),
    (59144, &[address!("e5d7c2a44ffddf6b295a15c148167daaaf5cf34f")]),
    (146, &[address!("039e2fb66102314ce7b64ce5ce3e5183bc94ad38")]),
    (80094, &[address!("6969696969696969696969696969696969696969")]),
    (999, &[address!("5555555555555555555555555555555555555555")]),
    (25, &[address!("5c7f8a570d578ed84e63fdfa7b1ee72deae1ae23")]),
];

/// Filecoin, its Calibration network, and a local one.
const WITH_NULL_ROUNDS: [u64; 3] = [314, 314_159, 31_415_926];

const BLAST: u64 = 81457;

fn entry<T: Copy>(table: &[(u64, T)], id: u64) -> Option<T> {
    table.iter().find(|(known, _)| *known == id).map(|(_, value)| *value)
}

impl Profile {
    /// A chain that is not built in has no name and no dialect.
    pub fn of(id: u64) -> Self {
        let unknown = Self {
            name: "",
            native_symbol: "native",
            block_millis: 1000,
            finality: UNKNOWN,
            dialect: None,
            byzantium: entry(&BYZANTIUM, id).unwrap_or(0),
            wrapped_coins: entry(WRAPPED_COINS, id).unwrap_or_default(),
            has_own_state: id == BLAST,
            has_null_rounds: WITH_NULL_ROUNDS.contains(&id),
        };
        for &Network { names, native_symbol, block_millis, finality, dialect } in NETWORKS {
            if let Some(name) = entry(names, id) {
                return Self { name, native_symbol, block_millis, finality, dialect: Some(dialect), ..unknown };
            }
        }
        unknown
    }
}
