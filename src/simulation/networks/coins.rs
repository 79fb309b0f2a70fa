//! A chain of coins on Bitcoin's regtest. No input shows its owner, so only the coins of earlier blocks tell change.

use std::sync::{Arc, LazyLock};

use bitcoin::absolute::LockTime;
use bitcoin::bip32::{ChildNumber, Xpriv, Xpub};
use bitcoin::consensus::encode::serialize_hex;
use bitcoin::hashes::Hash;
use bitcoin::secp256k1::Secp256k1;
use bitcoin::transaction::Version;
use bitcoin::{Address, Amount, OutPoint, ScriptBuf, Transaction, TxIn, TxOut, Txid, WPubkeyHash};
use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::json;

use super::flaky::{Answer, Call, Flaky, NO_SUCH_METHOD, POISONED, Serves};
use super::{Endpoint, FINALITY, Network, PAID_OF_WALLET, Truth, native, wallet_positions};
use crate::chain::Options;
use crate::demo::Faults;
use crate::model::{BlockHash, Hashes, Height};

const REGTEST: bitcoin::Network = bitcoin::Network::Regtest;
const OURS: u8 = 16;
/// The one after ours is a stranger, and the rest are the wallet's.
const OWNERS: u8 = OURS + 1 + PAID_OF_WALLET as u8;
const MATURITY: u64 = 100;

/// An output, with its owner by number.
#[derive(Clone, Copy, PartialEq)]
struct Coin {
    place: OutPoint,
    owner: u8,
    amount: u64,
}

#[derive(Clone)]
struct Tx {
    raw: Transaction,
    /// Those of its inputs that are coins of this chain. Any other comes from before its first block.
    spends: Vec<Coin>,
    creates: Vec<Coin>,
}

#[derive(Clone)]
struct Block {
    raw: bitcoin::Block,
    /// The coinbase is first.
    txs: Vec<Tx>,
    /// The exchange's coins after it, but for coinbases.
    unspent: Vec<Coin>,
}

struct State {
    blocks: Vec<Block>,
    orphans: Vec<Block>,
    poisoned: Vec<Height>,
    rng: Rng,
}

pub struct Coins {
    state: Mutex<State>,
    /// By owner.
    addresses: Vec<String>,
}

static WALLET_KEY: LazyLock<Xpub> =
    LazyLock::new(|| Xpub::from_priv(&Secp256k1::new(), &Xpriv::new_master(REGTEST, &[1; 32]).unwrap()));
static SCRIPTS: LazyLock<Vec<ScriptBuf>> = LazyLock::new(|| {
    let derived = wallet_positions().map(|position| {
        let path = [0, position as u32].map(ChildNumber::from);
        WALLET_KEY.derive_pub(&Secp256k1::new(), &path).unwrap().to_pub().wpubkey_hash()
    });
    let plain = (0..=OURS).map(|owner| WPubkeyHash::from_byte_array([owner; 20]));
    plain.chain(derived).map(|hash| ScriptBuf::new_p2wpkh(&hash)).collect()
});

fn script(owner: u8) -> ScriptBuf {
    SCRIPTS[usize::from(owner)].clone()
}

impl State {
    fn transaction(&mut self, input: OutPoint, spends: Vec<Coin>, payees: &[u8]) -> Tx {
        let amounts: Vec<_> = payees.iter().map(|_| self.rng.u64(1..1 << 40)).collect();
        let output =
            |(owner, amount): (&u8, &u64)| TxOut { value: Amount::from_sat(*amount), script_pubkey: script(*owner) };
        let raw = Transaction {
            version: Version::TWO,
            lock_time: LockTime::ZERO,
            input: vec![TxIn { previous_output: input, ..TxIn::default() }],
            output: payees.iter().zip(&amounts).map(output).collect(),
        };
        let txid = raw.compute_txid();
        let coin = |index: usize| Coin {
            place: OutPoint::new(txid, index as u32),
            owner: payees[index],
            amount: amounts[index],
        };
        Tx { creates: (0..payees.len()).map(coin).collect(), raw, spends }
    }

    /// A stranger pays someone, or the exchange does and keeps the change, or it sweeps a coin to the treasury.
    fn random_transaction(&mut self, unspent: &[Coin]) -> Tx {
        let payee = self.rng.u8(..OWNERS);
        match self.rng.choice(unspent).filter(|_| self.rng.bool()) {
            Some(coin) if self.rng.u8(..4) == 0 => self.transaction(coin.place, vec![*coin], &[1]),
            Some(coin) => self.transaction(coin.place, vec![*coin], &[payee, coin.owner]),
            None => {
                let unknown = OutPoint::new(Txid::hash(&self.rng.u64(..).to_le_bytes()), 0);
                self.transaction(unknown, Vec::new(), &[payee, OURS])
            }
        }
    }

    /// Mines one block, with one of the `waiting` transactions if that can still be mined.
    fn add(&mut self, waiting: Option<Tx>) {
        let parent = self.blocks.last().unwrap();
        let (mut header, mut unspent) = (parent.raw.header, parent.unspent.clone());
        let miner = if self.rng.u8(..4) == 0 { self.rng.u8(..OURS) } else { OURS };
        let mut txs = vec![self.transaction(OutPoint::null(), Vec::new(), &[miner])];
        let waiting = waiting.filter(|tx| tx.spends.iter().all(|coin| unspent.contains(coin)));
        for tx in [waiting, None].into_iter().take(self.rng.usize(1..=2)) {
            let tx = tx.unwrap_or_else(|| self.random_transaction(&unspent));
            unspent.retain(|coin| !tx.spends.contains(coin));
            unspent.extend(tx.creates.iter().filter(|coin| coin.owner != OURS));
            txs.push(tx);
        }
        header.prev_blockhash = header.block_hash();
        let mut raw = bitcoin::Block { header, txdata: txs.iter().map(|tx| tx.raw.clone()).collect() };
        raw.header.merkle_root = raw.compute_merkle_root().unwrap();
        while raw.header.validate_pow(raw.header.target()).is_err() {
            raw.header.nonce += 1;
        }
        self.blocks.push(Block { raw, txs, unspent });
    }
}

impl Coins {
    pub fn new(blocks: u64, rng: Rng) -> Self {
        let genesis = Block { raw: bitcoin::constants::genesis_block(REGTEST), txs: Vec::new(), unspent: Vec::new() };
        let state = Mutex::new(State { blocks: vec![genesis], orphans: Vec::new(), poisoned: Vec::new(), rng });
        let addresses = (0..OWNERS).map(|owner| Address::from_script(&script(owner), REGTEST).unwrap().to_string());
        let coins = Self { state, addresses: addresses.collect() };
        coins.mine(blocks);
        coins
    }

    fn truth_of(&self, tx: &Tx, height: Height) -> Vec<Truth> {
        let address = |coin: &Coin| &*self.addresses[usize::from(coin.owner)];
        let owners = |coins: &[Coin]| coins.iter().map(|coin| address(coin).to_owned()).collect::<Vec<_>>();
        let (hash, funders, payees) = (tx.creates[0].place.txid.to_string(), owners(&tx.spends), owners(&tx.creates));
        let unlocks_at = if tx.raw.is_coinbase() { height + MATURITY } else { 0 };
        let spent = tx.spends.iter().map(|coin| native(height, &hash, Some(address(coin)), None, coin.amount));
        let paid = tx.creates.iter().map(|coin| native(height, &hash, None, Some(address(coin)), coin.amount));
        let truth =
            |payment| Truth { payment, signer: None, funders: funders.clone(), payees: payees.clone(), unlocks_at };
        spent.chain(paid).map(truth).collect()
    }
}

impl Serves for Coins {
    fn answer(&self, call: &Call) -> Answer {
        let state = self.state.lock();
        let served = &state.blocks[..state.blocks.len() - call.behind as usize];
        let hash_of = |block: &Block| block.raw.block_hash().to_string();
        match call.method {
            "getblockchaininfo" => {
                Ok(json!({ "blocks": served.len() - 1, "bestblockhash": served.last().map(hash_of) }))
            }
            "getblockhash" => match call.argument.as_u64().unwrap() {
                height if state.poisoned.contains(&height) => POISONED,
                height => served.get(height as usize).map(|block| json!(hash_of(block))).ok_or((-8, "out of range")),
            },
            "getblock" | "getblockheader" => {
                let hash: bitcoin::BlockHash = call.argument.as_str().unwrap().parse().unwrap();
                // A block's child has its hash at hand, which saves hashing every header.
                let with_child =
                    served.windows(2).find(|pair| pair[1].raw.header.prev_blockhash == hash).map(|pair| &pair[0]);
                let others =
                    || served.last().into_iter().chain(&state.orphans).find(|block| block.raw.block_hash() == hash);
                let Some(block) = with_child.or_else(others).filter(|_| !call.is_lost) else {
                    return Err((-5, "block not found"));
                };
                let mut raw = block.raw.clone();
                if call.is_lie {
                    raw.txdata.last_mut().unwrap().output[0].script_pubkey = script(2);
                }
                Ok(json!(if call.method == "getblock" { serialize_hex(&raw) } else { serialize_hex(&raw.header) }))
            }
            _ => NO_SUCH_METHOD,
        }
    }
}

impl Network for Coins {
    fn options(&self) -> Options {
        Options { confirmations: Some(FINALITY + 1), ..Options::default() }
    }

    fn addresses(&self) -> Vec<String> {
        self.addresses[..usize::from(OURS)].to_vec()
    }

    fn wallet(&self) -> Option<(String, Vec<String>)> {
        Some((format!("wpkh({}/0/*)", *WALLET_KEY), self.addresses[usize::from(OURS) + 1..].to_vec()))
    }

    fn endpoint(self: Arc<Self>, faults: Faults, seed: u64) -> Arc<dyn Endpoint> {
        Arc::new(Flaky::new(self, faults, seed))
    }

    fn mine(&self, blocks: u64) {
        (0..blocks).for_each(|_| self.state.lock().add(None));
    }

    fn reorg(&self, depth: u64) {
        let mut state = self.state.lock();
        let kept = state.blocks.len() - depth as usize;
        let orphans = state.blocks.split_off(kept);
        let mut waiting: Vec<_> = orphans.iter().flat_map(|block| block.txs[1..].to_vec()).collect();
        state.rng.shuffle(&mut waiting);
        (0..depth).for_each(|_| state.add(waiting.pop()));
        state.orphans.extend(orphans);
    }

    fn poison(&self, heights: &[Height]) {
        self.state.lock().poisoned = heights.to_vec();
    }

    fn hashes(&self) -> Hashes {
        (0..)
            .zip(self.state.lock().blocks.iter().map(|block| BlockHash::new(block.raw.block_hash().to_string())))
            .collect()
    }

    fn head(&self) -> Height {
        self.state.lock().blocks.len() as u64 - 1
    }

    fn truth(&self) -> Vec<Truth> {
        let mut truth = Vec::new();
        for (height, block) in (0..).zip(&self.state.lock().blocks) {
            truth.extend(block.txs.iter().flat_map(|tx| self.truth_of(tx, height)));
        }
        truth
    }
}
