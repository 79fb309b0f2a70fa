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
    pub stall_minutes: u64,
    /// `None` where the `finalized` tag says what is final.
    pub confirmations: Option<u64>,
    pub dialect: Dialect,
    /// The first block whose receipts hold a status rather than a state root.
    pub byzantium: u64,
    /// A contract that repeats native transfers as token logs, which therefore do not count.
    pub native_mirror: Option<Address>,
    /// A contract whose logs are the only source of native transfers.
    pub native_ledger: Option<Address>,
    /// The contracts that hold its coin and give a token for it.
    pub wrapped_coins: &'static [Address],
}

const fn chain(name: &'static str, native_symbol: &'static str, block_millis: u64, dialect: Dialect) -> Profile {
    let stall_minutes = match dialect {
        Dialect::Polygon | Dialect::Avalanche => 5,
        Dialect::Gnosis => 15,
        Dialect::Ethereum => 30,
        // A rollup's blocks become final in batches, once these are final on layer 1.
        Dialect::Optimism | Dialect::Arbitrum => 120,
    };
    let (confirmations, byzantium, native_mirror, native_ledger) = (None, 0, None, None);
    Profile {
        name,
        native_symbol,
        block_millis,
        stall_minutes,
        confirmations,
        dialect,
        byzantium,
        native_mirror,
        native_ledger,
        wrapped_coins: &[],
    }
}

const POLYGON_COIN: Option<Address> = Some(address!("0000000000000000000000000000000000001010"));
const ZKSYNC_COIN: Option<Address> = Some(address!("000000000000000000000000000000000000800a"));

const fn zksync(name: &'static str) -> Profile {
    Profile { native_ledger: ZKSYNC_COIN, stall_minutes: 360, ..chain(name, "ETH", 1000, Dialect::Ethereum) }
}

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
        (56,       Profile { stall_minutes: 5, ..chain("bsc", "BNB", 750, Ethereum) }),
        (97,       Profile { stall_minutes: 5, ..chain("bsc-testnet", "BNB", 750, Ethereum) }),
        (43114,    Profile { confirmations: Some(1), ..chain("avalanche", "AVAX", 2000, Avalanche) }),
        (43113,    Profile { confirmations: Some(1), ..chain("avalanche-fuji", "AVAX", 2000, Avalanche) }),
        (100,      chain("gnosis", "xDAI", 5000, Gnosis)),
        (10200,    chain("gnosis-chiado", "xDAI", 5000, Gnosis)),
        (324,      zksync("zksync")),
        (300,      zksync("zksync-sepolia")),
    ]
};

/// By chain id.
const WRAPPED_COINS: &[(&[u64], &[Address])] = &[
    (&[1], &[address!("c02aaa39b223fe8d0a0e5c4f27ead9083c756cc2")]),
    (&[5], &[address!("b4fbf271143f4fbf7b91a5ded31805e42b2208d6")]),
    (
        &[11155111],
        &[address!("fff9976782d46cc05630d1f6ebab18b2324d6b14"), address!("7b79995e5f793a07bc00c21412e50ecae098e7f9")],
    ),
    (&[10, 420, 11155420, 8453, 84531, 84532], &[address!("4200000000000000000000000000000000000006")]),
    (&[42161], &[address!("82af49447d8a07e3bd95bd0d56f35241523fbab1")]),
    (&[42170], &[address!("722e8bdd2ce80a4422e880164f2079488e115365")]),
    (&[421614], &[address!("980b62da83eff3d4576c647993b0c1d7faf17c73")]),
    (&[137], &[address!("0d500b1d8e8ef31e21c99d1db9a6444d3adf1270")]),
    (&[80002], &[address!("360ad4f9a9a8efe9a8dcb5f461c4cc1047e1dcf9")]),
    (&[56], &[address!("bb4cdb9cbd36b01bd1cbaebf2de08d9173bc095c")]),
    (&[97], &[address!("ae13d989dac2f0debff460ac112a837c89baa7cd")]),
    (&[43114], &[address!("b31f66aa3c1e785363f0875a1b74e27b85fd66c7")]),
    (&[43113], &[address!("d00ae08403b9bbb9124bb305c09058e32c39a48c")]),
    (&[100], &[address!("e91d153e0b41518a2ce8dd3d7944fa863463a97d")]),
    (&[10200], &[address!("18c8a7ec7897177e4529065a7e7b0878358b3bff")]),
    (&[324], &[address!("5aea5775959fbc2557cc8789bc1bf90a239d9a91")]),
    (&[17000], &[address!("94373a4919b3240d86ea41593d5eba789fef3848")]),
    (&[3], &[address!("c778417e063141139fce010982780140aa0cd5ab")]),
];

impl Profile {
    pub fn built_in(id: &str) -> Option<Self> {
        let (id, profile) = PROFILES.iter().find(|(known, _)| id.parse() == Ok(*known))?;
        let wrapped_coins = WRAPPED_COINS.iter().find(|(ids, _)| ids.contains(id)).map_or(&[][..], |(_, coins)| coins);
        Some(Self { wrapped_coins, ..*profile })
    }

    /// An unknown chain gets Ethereum's rules.
    pub fn of(id: &str) -> Self {
        Self::built_in(id).unwrap_or(Self { stall_minutes: 60, ..chain("", "native", 1000, Dialect::Ethereum) })
    }
}
