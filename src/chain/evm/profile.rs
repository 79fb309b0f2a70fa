//! The EVM chains that are built in, as data.

use alloy_primitives::{Address, address};

/// Whose transaction types and header a chain has, beside Ethereum's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Ethereum,
    Optimism,
    Arbitrum,
    Polygon,
    Avalanche,
    Gnosis,
}

#[derive(Clone, Copy, Debug)]
pub struct Profile {
    pub name: &'static str,
    pub native_symbol: &'static str,
    pub block_millis: u64,
    /// `None` where the `finalized` tag says what is final.
    pub confirmations: Option<u64>,
    pub dialect: Dialect,
    /// The first block whose receipts hold a status rather than a state root.
    pub byzantium: u64,
    /// A contract that repeats native transfers as token logs, which therefore do not count.
    pub native_mirror: Option<Address>,
    /// A contract whose logs are the only source of native transfers.
    pub native_ledger: Option<Address>,
}

const fn chain(name: &'static str, native_symbol: &'static str, block_millis: u64, dialect: Dialect) -> Profile {
    let (confirmations, byzantium, native_mirror, native_ledger) = (None, 0, None, None);
    Profile { name, native_symbol, block_millis, confirmations, dialect, byzantium, native_mirror, native_ledger }
}

const POLYGON_COIN: Option<Address> = Some(address!("0000000000000000000000000000000000001010"));
const ZKSYNC_COIN: Option<Address> = Some(address!("000000000000000000000000000000000000800a"));

#[rustfmt::skip]
const PROFILES: &[(u64, Profile)] = {
    use Dialect::*;
    &[
        (1,        Profile { byzantium: 4_370_000, ..chain("ethereum", "ETH", 12_000, Ethereum) }),
        (3,        Profile { byzantium: 1_700_000, ..chain("ropsten", "ETH", 12_000, Ethereum) }),
        (5,        chain("goerli", "ETH", 12_000, Ethereum)),
        (17000,    chain("holesky", "ETH", 12_000, Ethereum)),
        (560048,   chain("hoodi", "ETH", 12_000, Ethereum)),
        (11155111, chain("sepolia", "ETH", 12_000, Ethereum)),
        (10,       chain("optimism", "ETH", 2000, Optimism)),
        (420,      chain("optimism-goerli", "ETH", 2000, Optimism)),
        (11155420, chain("optimism-sepolia", "ETH", 2000, Optimism)),
        (8453,     chain("base", "ETH", 2000, Optimism)),
        (84531,    chain("base-goerli", "ETH", 2000, Optimism)),
        (84532,    chain("base-sepolia", "ETH", 2000, Optimism)),
        (42161,    chain("arbitrum", "ETH", 250, Arbitrum)),
        (42170,    chain("arbitrum-nova", "ETH", 250, Arbitrum)),
        (421614,   chain("arbitrum-sepolia", "ETH", 250, Arbitrum)),
        (137,      Profile { native_mirror: POLYGON_COIN, ..chain("polygon", "POL", 2000, Polygon) }),
        (80002,    Profile { native_mirror: POLYGON_COIN, ..chain("polygon-amoy", "POL", 2000, Polygon) }),
        (56,       chain("bsc", "BNB", 750, Ethereum)),
        (97,       chain("bsc-testnet", "BNB", 750, Ethereum)),
        (43114,    Profile { confirmations: Some(1), ..chain("avalanche", "AVAX", 2000, Avalanche) }),
        (43113,    Profile { confirmations: Some(1), ..chain("avalanche-fuji", "AVAX", 2000, Avalanche) }),
        (100,      chain("gnosis", "xDAI", 5000, Gnosis)),
        (10200,    chain("gnosis-chiado", "xDAI", 5000, Gnosis)),
        (324,      Profile { native_ledger: ZKSYNC_COIN, ..chain("zksync", "ETH", 1000, Ethereum) }),
        (300,      Profile { native_ledger: ZKSYNC_COIN, ..chain("zksync-sepolia", "ETH", 1000, Ethereum) }),
    ]
};

impl Profile {
    pub fn built_in(id: &str) -> Option<Self> {
        PROFILES.iter().find(|(known, _)| id.parse() == Ok(*known)).map(|(_, profile)| *profile)
    }

    /// An unknown chain gets Ethereum's rules.
    pub fn of(id: &str) -> Self {
        Self::built_in(id).unwrap_or(chain("", "native", 1000, Dialect::Ethereum))
    }
}
