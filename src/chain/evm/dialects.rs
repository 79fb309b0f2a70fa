//! Each dialect's rules, as data.

use alloy_primitives::address;

use super::dialect::{Contract, Dialect, Provable, Unsigned, Withdrawals};
use super::header::HeaderForm;
use super::layout::Field::*;
use super::layout::Role::*;
use super::layout::{Encoding, Layout, ReceiptTail};

pub const ALL: &[&Dialect] = &[
    &ETHEREUM, &OP, &MANTLE, &CELO, &ARBITRUM, &SCROLL, &BERACHAIN, &POLYGON, &AVALANCHE, &GNOSIS, &HYPEREVM, &CRONOS,
    &KAIA, &ZKSYNC,
];

#[rustfmt::skip]
pub const ETHEREUM: Dialect = Dialect {
    name: "ethereum",
    base: None,
    types: &[
        Layout::list(0, Signed, &[Nonce, GasPrice, Gas, To, Value, Input, V, R, S]),
        Layout::list(1, Signed, &[ChainId, Nonce, GasPrice, Gas, To, Value, Input, AccessList, YParity, R, S]),
        Layout::list(2, Signed, &[
            ChainId, Nonce, MaxPriorityFeePerGas, MaxFeePerGas, Gas, To, Value, Input, AccessList, YParity, R, S,
        ]),
        Layout::list(3, Signed, &[
            ChainId, Nonce, MaxPriorityFeePerGas, MaxFeePerGas, Gas, To, Value, Input, AccessList,
            MaxFeePerBlobGas, BlobVersionedHashes, YParity, R, S,
        ]),
        Layout::list(4, Signed, &[
            ChainId, Nonce, MaxPriorityFeePerGas, MaxFeePerGas, Gas, To, Value, Input, AccessList,
            AuthorizationList, YParity, R, S,
        ]),
    ],
    sign: None,
    header: HeaderForm::Ethereum,
    withdrawals: Withdrawals::InCoin,
    unsigned: Unsigned::None,
    provable: Provable::Everything,
    contracts: &[],
    wrapped_coins: &[],
    pays_in_invalid_frames: false,
    prices_l1_in_gas: false,
    caution: None,
};

/// Ethereum's rules, with nothing added yet.
const PLAIN: Dialect = Dialect { base: Some(&ETHEREUM), types: &[], ..ETHEREUM };

pub const OP: Dialect = Dialect {
    name: "op",
    types: &[
        Layout::list(0x7e, Stated, &[SourceHash, From, To, Mint, Value, Gas, IsSystemTx, Input])
            .with_receipt(ReceiptTail::DepositNonceAndVersion),
        // From Lagoon on, it ends a block and lists refunds of gas.
        Layout::new(0x7d, Bookkeeping, Encoding::Input),
    ],
    sign: Some(|tx| tx.source_hash.is_present()),
    withdrawals: Withdrawals::None,
    unsigned: Unsigned::Messages,
    wrapped_coins: &[address!("4200000000000000000000000000000000000006")],
    ..PLAIN
};

/// For a fork of the OP Stack with a coin of its own.
const OP_STACK: Dialect = Dialect { base: Some(&OP), wrapped_coins: &[], ..OP };

#[rustfmt::skip]
pub const MANTLE: Dialect = Dialect {
    name: "mantle",
    types: &[
        Layout::list(0x7e, Stated, &[SourceHash, From, To, Mint, Value, Gas, IsSystemTx, EthValue, Input, EthTxValue]),
    ],
    contracts: &[(address!("deaddeaddeaddeaddeaddeaddeaddeaddead1111"), Contract::BridgedToken)],
    prices_l1_in_gas: true,
    ..OP_STACK
};

#[rustfmt::skip]
pub const CELO: Dialect = Dialect {
    name: "celo",
    types: &[
        Layout::list(0x7b, Signed, &[
            ChainId, Nonce, MaxPriorityFeePerGas, MaxFeePerGas, Gas, To, Value, Input, AccessList, FeeCurrency,
            YParity, R, S,
        ]).with_receipt(ReceiptTail::BaseFee),
    ],
    contracts: &[(address!("471ece3750da237f93b8e339c536989b8978a438"), Contract::Coin)],
    ..OP_STACK
};

#[rustfmt::skip]
pub const ARBITRUM: Dialect = Dialect {
    name: "arbitrum",
    types: &[
        Layout::list(0x64, Bridged, &[ChainId, RequestId, From, To, Value]),
        Layout::list(0x65, Stated, &[ChainId, From, Nonce, MaxFeePerGas, Gas, To, Value, Input]),
        Layout::list(0x66, Stated, &[ChainId, RequestId, From, MaxFeePerGas, Gas, To, Value, Input]),
        Layout::list(0x68, Bridged, &[
            ChainId, Nonce, From, MaxFeePerGas, Gas, To, Value, Input, TicketId, RefundTo, MaxRefund,
            SubmissionFeeRefund,
        ]),
        Layout::list(0x69, Ticket, &[
            ChainId, RequestId, From, L1BaseFee, DepositValue, MaxFeePerGas, Gas, RetryTo, RetryValue, Beneficiary,
            MaxSubmissionFee, RefundTo, RetryData,
        ]),
        Layout::list(0x6a, Bookkeeping, &[ChainId, Input]),
    ],
    // It opens every block.
    sign: Some(|tx| tx.r#type.count().is_ok_and(|kind| kind == 0x6a)),
    pays_in_invalid_frames: true,
    ..PLAIN
};

pub const SCROLL: Dialect = Dialect {
    name: "scroll",
    types: &[Layout::list(0x7e, Stated, &[QueueIndex, Gas, To, Value, Input, Sender])],
    sign: Some(|tx| tx.queue_index.is_present()),
    ..PLAIN
};

pub const BERACHAIN: Dialect = Dialect {
    name: "berachain",
    types: &[Layout::list(0x7e, Bookkeeping, &[ChainId, From, To, Nonce, Gas, GasPrice, Input])],
    header: HeaderForm::Berachain,
    ..PLAIN
};

pub const POLYGON: Dialect = Dialect {
    name: "polygon",
    types: &[Layout::new(0x7f, StateSync, Encoding::Opaque)],
    unsigned: Unsigned::StateSync,
    contracts: &[(address!("0000000000000000000000000000000000001010"), Contract::Mirror)],
    ..PLAIN
};

pub const AVALANCHE: Dialect = Dialect { name: "avalanche", header: HeaderForm::Avalanche, ..PLAIN };

pub const GNOSIS: Dialect = Dialect {
    name: "gnosis",
    header: HeaderForm::Aura,
    withdrawals: Withdrawals::InToken,
    // The second is Chiado's.
    contracts: &[
        (address!("481c034c6d9441db23ea48de68bcae812c5d39ba"), Contract::Minter),
        (address!("2000000000000000000000000000000000000001"), Contract::Minter),
    ],
    ..PLAIN
};

pub const HYPEREVM: Dialect = Dialect {
    name: "hyperevm",
    unsigned: Unsigned::System,
    caution: Some(
        "deposits from HyperCore are the node's word, and a node that hides system transactions hides them; \
         check each endpoint with `chaintap doctor`",
    ),
    ..PLAIN
};

const UNPROVABLE: Dialect = Dialect { provable: Provable::Transactions, ..PLAIN };

/// Its hash and its roots are CometBFT's.
pub const CRONOS: Dialect = Dialect { name: "cronos", ..UNPROVABLE };

/// Its nodes show its own types as legacy transactions, whose fields then do not give their hash.
pub const KAIA: Dialect = Dialect { name: "kaia", types: &[Layout::new(0, Unproved, Encoding::Opaque)], ..UNPROVABLE };

pub const ZKSYNC: Dialect = Dialect {
    name: "zksync",
    provable: Provable::Nothing,
    contracts: &[(address!("000000000000000000000000000000000000800a"), Contract::Ledger)],
    ..UNPROVABLE
};
