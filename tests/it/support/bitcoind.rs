//! A Bitcoin regtest node whose blocks a test writes. The same calls always give the same chain.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use bitcoin::consensus::encode::serialize_hex;
use bitcoin::hashes::Hash;
use bitcoin::{Address, Amount, Block, Network, OutPoint, ScriptBuf, Transaction, TxIn, TxOut, Txid, WPubkeyHash};
use serde_json::{Value, json};

use super::{serve_json_rpc, text};

/// Stands for an address that no test watches.
pub const STRANGER: u8 = 255;
/// The one owner whose address is a taproot one.
pub const TAPROOT: u8 = 200;

#[derive(Default)]
struct State {
    blocks: Vec<Block>,
    mempool: Vec<Transaction>,
    poisoned: Vec<u64>,
    coins_made_up: u64,
    /// Every call so far, as its method and its first argument.
    calls: Vec<(String, Value)>,
}

pub struct Bitcoind {
    pub url: String,
    state: Arc<Mutex<State>>,
}

fn script(owner: u8) -> ScriptBuf {
    match owner {
        TAPROOT => [&[0x51, 32][..], &[owner; 32]].concat().into(),
        _ => ScriptBuf::new_p2wpkh(&WPubkeyHash::from_byte_array([owner; 20])),
    }
}

/// The outputs are owners with their amounts.
fn transaction(inputs: Vec<TxIn>, outputs: &[(u8, u64)]) -> Transaction {
    let output =
        |(owner, amount): &(u8, u64)| TxOut { value: Amount::from_sat(*amount), script_pubkey: script(*owner) };
    Transaction {
        version: bitcoin::transaction::Version::TWO,
        lock_time: bitcoin::absolute::LockTime::ZERO,
        input: inputs,
        output: outputs.iter().map(output).collect(),
    }
}

impl Bitcoind {
    pub fn start() -> Self {
        let blocks = vec![bitcoin::constants::genesis_block(Network::Regtest)];
        let state = Arc::new(Mutex::new(State { blocks, ..State::default() }));
        let shared = state.clone();
        Self { url: serve_json_rpc(move |method, params| shared.lock().unwrap().answer(method, params)), state }
    }

    pub fn address(owner: u8) -> String {
        Address::from_script(&script(owner), Network::Regtest).unwrap().to_string()
    }

    /// A stranger's payment.
    pub fn pay(&self, outputs: &[(u8, u64)]) -> Transaction {
        let mut state = self.state.lock().unwrap();
        state.coins_made_up += 1;
        let previous_output = OutPoint::new(Txid::hash(&state.coins_made_up.to_le_bytes()), 0);
        transaction(vec![TxIn { previous_output, ..TxIn::default() }], outputs)
    }

    /// The same transaction, with its outputs going to these addresses in turn.
    pub fn to(mut tx: Transaction, addresses: &[&str]) -> Transaction {
        for (output, address) in tx.output.iter_mut().zip(addresses) {
            output.script_pubkey = address.parse::<Address<_>>().unwrap().assume_checked().script_pubkey();
        }
        tx
    }

    /// Spends the first output of each of these transactions.
    pub fn spend(funding: &[&Transaction], outputs: &[(u8, u64)]) -> Transaction {
        let input =
            |tx: &&Transaction| TxIn { previous_output: OutPoint::new(tx.compute_txid(), 0), ..TxIn::default() };
        transaction(funding.iter().map(input).collect(), outputs)
    }

    /// Gives each input the witness of a taproot coin: a signature, and no key.
    pub fn by_taproot(mut tx: Transaction) -> Transaction {
        tx.input.iter_mut().for_each(|input| input.witness.push([1; 64]));
        tx
    }

    /// Returns the new block's height.
    pub fn mine(&self, transactions: &[&Transaction]) -> u64 {
        let blocks = &mut self.state.lock().unwrap().blocks;
        let script_sig = ScriptBuf::builder().push_int(blocks.len() as i64).push_int(0).into_script();
        let coinbase = transaction(vec![TxIn { script_sig, ..TxIn::default() }], &[(STRANGER, 50)]);
        let txdata = [&coinbase].iter().chain(transactions).map(|tx| (*tx).clone()).collect();
        let mut block = Block { header: blocks.last().unwrap().header, txdata };
        if transactions.iter().any(|tx| !tx.input[0].witness.is_empty()) {
            let commitment = Block::compute_witness_commitment(&block.witness_root().unwrap(), &[0; 32]);
            let script_pubkey = [&[0x6a, 0x24, 0xaa, 0x21, 0xa9, 0xed][..], &commitment[..]].concat().into();
            block.txdata[0].output.push(TxOut { value: Amount::ZERO, script_pubkey });
            block.txdata[0].input[0].witness.push([0; 32]);
        }
        block.header.prev_blockhash = block.block_hash();
        block.header.merkle_root = block.compute_merkle_root().unwrap();
        block.header.time += 600;
        while block.header.validate_pow(block.header.target()).is_err() {
            block.header.nonce += 1;
        }
        blocks.push(block);
        blocks.len() as u64 - 1
    }

    /// Mining takes nothing out of it.
    pub fn set_mempool(&self, transactions: &[&Transaction]) {
        self.state.lock().unwrap().mempool = transactions.iter().copied().cloned().collect();
    }

    /// The first argument of each call of a method so far.
    pub fn calls(&self, method: &str) -> Vec<Value> {
        let calls = &self.state.lock().unwrap().calls;
        calls.iter().filter(|(name, _)| name == method).map(|(_, argument)| argument.clone()).collect()
    }

    /// Makes these blocks, and no others, fail.
    pub fn poison(&self, heights: &[u64]) {
        self.state.lock().unwrap().poisoned = heights.to_vec();
    }

    /// The type, the block, the address and the amount of what these owners received and spent up to a height.
    pub fn truth(&self, owners: &[u8], last: u64) -> Vec<Value> {
        let (mut coins, mut truth) = (BTreeMap::new(), Vec::new());
        for (height, block) in (0..=last).zip(&self.state.lock().unwrap().blocks) {
            let fact =
                |kind, owner, amount: Amount| json!([kind, height, Self::address(owner), amount.to_sat().to_string()]);
            for tx in &block.txdata {
                let spent = tx.input.iter().filter_map(|input| coins.get(&input.previous_output));
                truth.extend(spent.map(|(owner, amount)| fact("withdrawal.confirmed", *owner, *amount)));
                for (index, output) in (0..).zip(&tx.output) {
                    if let Some(owner) = owners.iter().find(|owner| script(**owner) == output.script_pubkey) {
                        coins.insert(OutPoint::new(tx.compute_txid(), index), (*owner, output.value));
                        truth.push(fact("deposit.confirmed", *owner, output.value));
                    }
                }
            }
        }
        truth
    }
}

impl State {
    fn answer(&mut self, method: &str, params: &Value) -> Result<Value, (i64, &'static str)> {
        self.calls.push((method.to_owned(), params[0].clone()));
        let named = || {
            let height = self.blocks.iter().position(|block| block.block_hash().to_string() == text(&params[0]));
            height.ok_or((-5, "Block not found"))
        };
        match method {
            "getblockchaininfo" => {
                let best = self.blocks.last().unwrap().block_hash().to_string();
                Ok(json!({ "blocks": self.blocks.len() - 1, "bestblockhash": best }))
            }
            "getblockhash" => match self.blocks.get(params[0].as_u64().unwrap() as usize) {
                Some(block) => Ok(json!(block.block_hash().to_string())),
                None => Err((-8, "Block height out of range")),
            },
            "getblockheader" => Ok(json!(serialize_hex(&self.blocks[named()?].header))),
            "getblock" if self.poisoned.contains(&(named()? as u64)) => Err((-1, "internal error")),
            "getblock" if params[1] == 3 => Ok(self.with_prevouts(&self.blocks[named()?])),
            "getblock" => Ok(json!(serialize_hex(&self.blocks[named()?]))),
            "getrawmempool" => Ok(self.mempool.iter().map(|tx| tx.compute_txid().to_string()).collect()),
            "getrawtransaction" if params[1].is_null() => {
                let found = self.mempool.iter().find(|tx| tx.compute_txid().to_string() == text(&params[0]));
                found.map(|tx| json!(serialize_hex(tx))).ok_or((-5, "No such mempool transaction"))
            }
            "scantxoutset" => {
                Ok(json!({ "success": true, "height": self.blocks.len() - 1, "unspents": self.unspent(&params[1]) }))
            }
            _ => Err((-32601, "Method not found")),
        }
    }

    fn with_prevouts(&self, block: &Block) -> Value {
        let input = |TxIn { previous_output: OutPoint { txid, vout }, .. }: &TxIn| {
            let funding = self.blocks.iter().flat_map(|block| &block.txdata).find(|tx| tx.compute_txid() == *txid);
            let made_up = TxOut { value: Amount::ONE_BTC, script_pubkey: script(STRANGER) };
            let TxOut { value, script_pubkey } = funding.map_or(&made_up, |tx| &tx.output[*vout as usize]);
            let prevout = json!({ "value": value.to_btc(), "scriptPubKey": { "hex": script_pubkey.to_hex_string() } });
            json!({ "txid": txid.to_string(), "vout": vout, "prevout": prevout })
        };
        let inputs = |tx: &Transaction| json!({ "vin": tx.input.iter().map(input).collect::<Vec<_>>() });
        json!({ "tx": block.txdata[1..].iter().map(inputs).collect::<Vec<_>>() })
    }

    fn unspent(&self, descriptors: &Value) -> Vec<Value> {
        let transactions = || self.blocks.iter().flat_map(|block| &block.txdata);
        let is_spent = |coin| transactions().flat_map(|tx| &tx.input).any(|input| input.previous_output == coin);
        let mut found = Vec::new();
        let dated =
            self.blocks.iter().enumerate().flat_map(|(height, block)| block.txdata.iter().map(move |tx| (height, tx)));
        for (height, txid, outputs) in dated.map(|(height, tx)| (height, tx.compute_txid(), &tx.output)) {
            for (vout, TxOut { value, script_pubkey }) in (0..).zip(outputs) {
                let script = script_pubkey.to_hex_string();
                if descriptors.to_string().contains(&script) && !is_spent(OutPoint::new(txid, vout)) {
                    let (txid, amount) = (txid.to_string(), value.to_btc());
                    found.push(json!({
                        "txid": txid, "vout": vout, "scriptPubKey": script, "amount": amount, "height": height,
                    }));
                }
            }
        }
        found
    }
}
