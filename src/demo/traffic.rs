//! Made-up transactions, each with the payments that it really makes.

use std::sync::LazyLock;

use alloy_primitives::{Address, B256, Bloom, Bytes, Log, U256, address, keccak256};
use alloy_rlp::Encodable;
use bitcoin::secp256k1::{All, Message, Secp256k1, SecretKey};
use fastrand::Rng;

pub const CHAIN_ID: u64 = 1337;
/// The chain's one ERC-20 contract.
pub const TOKEN: Address = address!("70ce000000000000000000000000000000000020");
pub const NFT: Address = address!("70ce000000000000000000000000000000000721");
const PAYOUT: Address = address!("9a10000000000000000000000000000000000001");
pub const GAS: u64 = 200_000;
pub const GAS_USED: u64 = 50_000;
pub const FEE: u64 = 1_000_000_000;
const WATCHED_SENDERS: usize = 2;
const CUSTOMERS: u64 = 40;

static CURVE: LazyLock<Secp256k1<All>> = LazyLock::new(Secp256k1::new);
static SENDERS: LazyLock<Vec<(SecretKey, Address)>> = LazyLock::new(|| {
    let account = |number: u8| {
        let key = SecretKey::from_slice(&keccak256([number]).0).expect("a hash is a valid key");
        (key, Address::from_raw_public_key(&key.public_key(&CURVE).serialize_uncompressed()[1..]))
    };
    (0..200).map(account).collect()
});

/// The first few are the customers'.
pub fn account(number: u64) -> Address {
    Address::from_word(keccak256(number.to_be_bytes()))
}

/// The addresses of the made-up exchange, with their labels.
pub fn watched() -> Vec<(String, String)> {
    let wallets =
        SENDERS[..WATCHED_SENDERS].iter().zip(1..).map(|((_, address), n)| (*address, format!("hot wallet {n}")));
    let customers = (0..CUSTOMERS).map(|number| (account(number), format!("customer {number}")));
    wallets.chain(customers).map(|(address, label)| (format!("{address:#x}"), label)).collect()
}

/// What really moved, or failed to, in the fields of an event.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "test-node", derive(serde::Serialize))]
pub struct Payment {
    pub block_number: u64,
    pub tx_hash: Option<String>,
    pub kind: String,
    pub asset: String,
    pub from: Option<String>,
    pub to: Option<String>,
    pub amount: String,
    pub failed: bool,
}

/// A payment by the contract that a transaction calls.
#[derive(Clone)]
pub struct Call {
    pub to: Address,
    pub value: U256,
    pub reverted: bool,
}

/// A signed EIP-1559 transaction, with what came of it.
#[derive(Clone)]
pub struct Transaction {
    pub hash: B256,
    pub from: Address,
    pub to: Address,
    pub nonce: u64,
    pub value: U256,
    pub input: Bytes,
    /// The parity, r and s.
    pub signature: (u8, U256, U256),
    pub succeeded: bool,
    pub logs: Vec<Log>,
    pub bloom: Bloom,
    pub calls: Vec<Call>,
    /// The kind, the asset, the recipient and the amount of each token transfer.
    tokens: Vec<(&'static str, Address, Address, U256)>,
}

/// The RLP list of these items.
pub fn list(items: &[&dyn Encodable]) -> Vec<u8> {
    let mut out = Vec::new();
    alloy_rlp::encode_list::<_, dyn Encodable>(items, &mut out);
    out
}

/// `watched_share` of the recipients are watched. The others are a few busy addresses and many rare ones.
pub fn recipient(rng: &mut Rng, watched_share: f64) -> Address {
    match rng.f64() {
        roll if roll < watched_share / 8.0 => SENDERS[rng.usize(..WATCHED_SENDERS)].1,
        roll if roll < watched_share => account(rng.u64(..CUSTOMERS)),
        _ if rng.bool() => account(CUSTOMERS + rng.u64(..500)),
        _ => account(rng.u64(CUSTOMERS..)),
    }
}

impl Transaction {
    /// A payment, a payout by a contract, a token transfer or a swap. It depends on `rng` and the share alone.
    pub fn random(rng: &mut Rng, watched_share: f64) -> Self {
        let is_ours = rng.f64() < watched_share / 3.0;
        let (key, from) =
            SENDERS[if is_ours { rng.usize(..WATCHED_SENDERS) } else { rng.usize(WATCHED_SENDERS..SENDERS.len()) }];
        let amount = |rng: &mut Rng| U256::from(rng.u64(1..5000)) * U256::from(1_000_000_000_000_000_u64);
        let mut tx = Self {
            hash: B256::ZERO,
            from,
            to: recipient(rng, watched_share),
            nonce: rng.u64(..1 << 40),
            value: U256::ZERO,
            input: Bytes::new(),
            signature: Default::default(),
            succeeded: true,
            logs: Vec::new(),
            bloom: Bloom::ZERO,
            calls: Vec::new(),
            tokens: Vec::new(),
        };
        match rng.u8(..20) {
            0..5 => tx.value = amount(rng),
            5 => (tx.value, tx.succeeded) = (amount(rng), false),
            6 | 7 => {
                let call = |reverted| Call { to: recipient(rng, watched_share), value: amount(rng), reverted };
                (tx.to, tx.calls) = (PAYOUT, [true, false].map(call).into());
            }
            8 => tx.transfer_token("erc721", NFT, recipient(rng, watched_share), U256::from(rng.u32(..))),
            9..14 => tx.transfer_token("erc20", TOKEN, recipient(rng, watched_share), amount(rng)),
            _ => tx.swap(rng, watched_share),
        }
        let digest = Message::from_digest(keccak256(tx.encode(false)).0);
        let (parity, compact) = CURVE.sign_ecdsa_recoverable(&digest, &key).serialize_compact();
        tx.signature =
            (parity.to_i32() as u8, U256::from_be_slice(&compact[..32]), U256::from_be_slice(&compact[32..]));
        (tx.hash, tx.bloom) = (keccak256(tx.encode(true)), alloy_primitives::logs_bloom(&tx.logs));
        tx
    }

    fn transfer_token(&mut self, kind: &'static str, token: Address, to: Address, number: U256) {
        let mut topics = vec![keccak256("Transfer(address,address,uint256)"), self.from.into_word(), to.into_word()];
        let (word, is_nft) = (B256::from(number), kind == "erc721");
        topics.extend(is_nft.then_some(word));
        self.logs.push(Log::new_unchecked(token, topics, if is_nft { Bytes::new() } else { word.into() }));
        self.tokens.push((kind, token, to, if is_nft { U256::ONE } else { number }));
        (self.to, self.input) = (token, [&[0xa9, 0x05, 0x9c, 0xbb][..], &to.into_word().0, &word.0].concat().into());
    }

    /// The bulk of a real block: long input, and several logs of which some are transfers.
    fn swap(&mut self, rng: &mut Rng, watched_share: f64) {
        let words = |rng: &mut Rng, most| -> Bytes {
            (0..rng.usize(1..most)).flat_map(|_| U256::from(rng.u64(..) >> rng.u8(..64)).to_be_bytes::<32>()).collect()
        };
        for _ in 0..rng.u8(2..6) {
            self.transfer_token("erc20", TOKEN, recipient(rng, watched_share / 4.0), U256::from(rng.u64(1..)));
            let topics = vec![keccak256([rng.u8(..8)]), self.from.into_word()];
            self.logs.push(Log::new_unchecked(account(CUSTOMERS + rng.u64(..100)), topics, words(rng, 6)));
        }
        (self.to, self.input) = (account(CUSTOMERS + rng.u64(..10)), words(rng, 60));
    }

    /// The bytes that its hash covers or, if not `is_signed`, those that its signature covers.
    pub fn encode(&self, is_signed: bool) -> Vec<u8> {
        let (no_access_list, (parity, r, s)) = (Vec::<u64>::new(), &self.signature);
        let fields: [&dyn Encodable; 12] = [
            &CHAIN_ID,
            &self.nonce,
            &FEE,
            &FEE,
            &GAS,
            &self.to,
            &self.value,
            &self.input,
            &no_access_list,
            parity,
            r,
            s,
        ];
        [vec![2], list(&fields[..if is_signed { 12 } else { 9 }])].concat()
    }

    /// Its own value, even if it failed, then its token transfers and the calls that were not reverted.
    pub fn payments(&self, block_number: u64) -> Vec<Payment> {
        let payment = |kind: &str, asset: Option<Address>, from: Address, to: Address, amount: U256| Payment {
            block_number,
            tx_hash: Some(self.hash.to_string()),
            kind: kind.to_owned(),
            asset: asset.map_or("native".to_owned(), |token| format!("{token:#x}")),
            from: Some(format!("{from:#x}")),
            to: Some(format!("{to:#x}")),
            amount: amount.to_string(),
            failed: !self.succeeded,
        };
        let own = (!self.value.is_zero()).then(|| payment("native", None, self.from, self.to, self.value));
        let tokens =
            self.tokens.iter().map(|(kind, token, to, amount)| payment(kind, Some(*token), self.from, *to, *amount));
        let calls = self.calls.iter().filter(|call| !call.reverted);
        own.into_iter()
            .chain(tokens)
            .chain(calls.map(|call| payment("internal", None, self.to, call.to, call.value)))
            .collect()
    }
}
