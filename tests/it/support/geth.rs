//! An EVM node whose blocks a test writes, with true hashes, roots and signatures. All of its blocks are final.

use std::sync::{Arc, Mutex};

use alloy_primitives::{Address, B64, B256, Bloom, Bytes, Log, U256, keccak256};
use alloy_rlp::Encodable;
use alloy_trie::root::ordered_trie_root_with_encoder;
use bitcoin::secp256k1::{Message, Secp256k1, SecretKey};
use serde_json::{Value, json};

use super::{serve_json_rpc, text};

const GAS: u64 = 21_000;

fn list(items: &[&dyn Encodable]) -> Vec<u8> {
    let mut bytes = Vec::new();
    alloy_rlp::encode_list::<_, dyn Encodable>(items, &mut bytes);
    bytes
}

fn root(items: &[Vec<u8>]) -> B256 {
    ordered_trie_root_with_encoder(items, |bytes, out| out.extend_from_slice(bytes))
}

fn hex(number: u64) -> String {
    format!("{number:#x}")
}

#[derive(Clone, Default)]
pub struct Tx {
    kind: u8,
    json: Value,
    raw: Vec<u8>,
    has_failed: bool,
    logs: Vec<Log>,
    /// Its receipt ends with a field that no reply shows.
    has_odd_receipt: bool,
}

impl Tx {
    /// A stranger's, to the address that ends in this byte.
    pub fn payment(to: u8, value: u64) -> Self {
        Self::payment_to(Address::with_last_byte(to), value)
    }

    pub fn payment_to(to: Address, value: u64) -> Self {
        let (curve, key) = (Secp256k1::new(), SecretKey::from_slice(&[7; 32]).unwrap());
        let digest = keccak256(list(&[&0_u8, &1_u8, &GAS, &to, &value, &Bytes::new()]));
        let (parity, signature) =
            curve.sign_ecdsa_recoverable(&Message::from_digest(digest.0), &key).serialize_compact();
        let (v, [r, s]) = (27 + parity.to_i32() as u64, [&signature[..32], &signature[32..]].map(U256::from_be_slice));
        let from = Address::from_raw_public_key(&key.public_key(&curve).serialize_uncompressed()[1..]);
        let json = json!({
            "from": from.to_string(), "to": to.to_string(), "value": hex(value), "gasPrice": "0x1", "gas": hex(GAS),
            "v": hex(v), "r": format!("{r:#x}"), "s": format!("{s:#x}"),
        });
        Self { json, raw: list(&[&0_u8, &1_u8, &GAS, &to, &value, &Bytes::new(), &v, &r, &s]), ..Self::default() }
    }

    /// The same payment, under a type that no network has.
    pub fn of_type(self, kind: u8, has_odd_receipt: bool) -> Self {
        Self { kind, raw: [&[kind], &self.raw[..]].concat(), has_odd_receipt, ..self }
    }

    pub fn failed(self) -> Self {
        Self { has_failed: true, ..self }
    }

    /// `indexed` are addresses, by their last bytes.
    pub fn logging(mut self, contract: &str, signature: &str, indexed: &[u8], amount: u64) -> Self {
        let topics = [keccak256(signature)].into_iter().chain(indexed.iter().copied().map(B256::with_last_byte));
        let data = U256::from(amount).to_be_bytes_vec().into();
        self.logs.push(Log::new_unchecked(contract.parse().unwrap(), topics.collect(), data));
        self
    }

    fn receipt(&self, hash: B256, position: u64) -> (Value, Vec<u8>) {
        let log = |log: &Log| {
            let topics: Vec<_> = log.topics().iter().map(B256::to_string).collect();
            json!({ "address": log.address.to_string(), "topics": topics, "data": log.data.data.to_string() })
        };
        let (succeeded, total, bloom) = (!self.has_failed, GAS * (position + 1), Bloom::from_iter(&self.logs));
        let json = json!({
            "transactionHash": hash.to_string(), "status": hex(succeeded.into()), "cumulativeGasUsed": hex(total),
            "gasUsed": hex(GAS), "logs": self.logs.iter().map(log).collect::<Vec<_>>(),
        });
        let fields: [&dyn Encodable; 5] = [&succeeded, &total, &bloom, &self.logs, &7_u8];
        let kind = Vec::from_iter((self.kind > 0).then_some(self.kind));
        (json, [kind, list(&fields[..if self.has_odd_receipt { 5 } else { 4 }])].concat())
    }
}

struct Block {
    json: Value,
    raw: Vec<Vec<u8>>,
    receipts: Vec<Value>,
    encoded_receipts: Vec<Vec<u8>>,
    settled: Option<u64>,
}

#[derive(Clone)]
pub struct Geth {
    chain_id: u64,
    blocks: Arc<Mutex<Vec<Block>>>,
}

impl Geth {
    /// Its first block will be block 0.
    pub fn new(chain_id: u64) -> Self {
        Self { chain_id, blocks: Arc::default() }
    }

    pub fn address(last_byte: u8) -> String {
        format!("{:#x}", Address::with_last_byte(last_byte))
    }

    pub fn mine(&self, transactions: &[Tx]) {
        self.mine_settling(transactions, None);
    }

    /// With `settled`, the header is Avalanche's, and holds the receipts root of the blocks that it settles.
    pub fn mine_settling(&self, transactions: &[Tx], settled: Option<u64>) {
        let mut blocks = self.blocks.lock().unwrap();
        let (number, raw) = (blocks.len() as u64, transactions.iter().map(|tx| tx.raw.clone()).collect::<Vec<_>>());
        let (receipts, encoded_receipts): (Vec<_>, Vec<_>) =
            transactions.iter().zip(0..).map(|(tx, position)| tx.receipt(keccak256(&tx.raw), position)).unzip();
        let receipts_root = settled.map_or(root(&encoded_receipts), |last| {
            let first = blocks.last().and_then(|parent| parent.settled).map_or(0, |settled| settled as usize + 1);
            let settling = blocks.iter().take(last as usize + 1).skip(first);
            root(&settling.flat_map(|block| block.encoded_receipts.clone()).collect::<Vec<_>>())
        });
        let parent: B256 = blocks.last().map_or(B256::ZERO, |parent| text(&parent.json["hash"]).parse().unwrap());
        let (zero, none, transactions_root) = (B256::ZERO, Bytes::new(), root(&raw));
        #[rustfmt::skip]
        let mut header: Vec<&dyn Encodable> = vec![
            &parent, &zero, &Address::ZERO, &zero, &transactions_root, &receipts_root, &Bloom::ZERO, &0_u8, &number,
            &0_u8, &0_u8, &number, &none, &zero, &B64::ZERO,
        ];
        let mut json = json!({
            "parentHash": parent.to_string(), "sha3Uncles": zero.to_string(), "miner": Self::address(0),
            "stateRoot": zero.to_string(), "transactionsRoot": transactions_root.to_string(),
            "receiptsRoot": receipts_root.to_string(), "logsBloom": Bloom::ZERO.to_string(), "number": hex(number),
            "timestamp": hex(number), "mixHash": zero.to_string(), "nonce": B64::ZERO.to_string(),
        });
        if let Some(settled) = &settled {
            header.push(&zero);
            header.extend([&0_u8 as &dyn Encodable; 10].into_iter().chain([settled as _, &1_u8 as _]));
            json["extDataHash"] = json!(zero.to_string());
            (json["settledHeight"], json["settledGasUnix"]) = (json!(hex(*settled)), json!("0x1"));
        }
        json["hash"] = json!(keccak256(list(&header)).to_string());
        let listed = transactions.iter().map(|tx| {
            let mut json = tx.json.clone();
            (json["hash"], json["type"]) = (json!(keccak256(&tx.raw).to_string()), json!(hex(tx.kind.into())));
            json
        });
        json["transactions"] = listed.collect();
        blocks.push(Block { json, raw, receipts, encoded_receipts, settled });
    }

    /// Gives the last block the receipt of a state sync, as Polygon had them before PIP-74, and does not list it.
    pub fn add_state_sync(&self, logs_of: &Tx) {
        let mut blocks = self.blocks.lock().unwrap();
        let number = blocks.len() as u64 - 1;
        let block = blocks.last_mut().unwrap();
        let hash: B256 = text(&block.json["hash"]).parse().unwrap();
        let hash = keccak256([&b"matic-bor-receipt-"[..], &number.to_be_bytes(), &hash.0].concat());
        block.receipts.push(logs_of.receipt(hash, 0).0);
    }

    /// Returns the URL of an endpoint that has no call with `lacking` in its name.
    pub fn serve(&self, lacking: &'static str) -> String {
        let node = self.clone();
        serve_json_rpc(move |method, params| {
            node.answer(method, params).filter(|_| !method.contains(lacking)).ok_or((-32601, "method not found"))
        })
    }

    fn answer(&self, method: &str, params: &Value) -> Option<Value> {
        let (blocks, which) = (self.blocks.lock().unwrap(), &params[0]);
        let is_meant = |block: &&Block| [&block.json["number"], &block.json["hash"]].contains(&which);
        let block = if text(which).starts_with("0x") { blocks.iter().find(is_meant) } else { blocks.last() };
        let mut receipts = blocks.iter().flat_map(|block| &block.receipts);
        Some(match method {
            "eth_chainId" => json!(hex(self.chain_id)),
            "eth_getBlockByNumber" => json!(block.map(|block| &block.json)),
            "eth_getBlockReceipts" => json!(block.map(|block| &block.receipts)),
            "eth_getTransactionReceipt" => json!(receipts.find(|receipt| receipt["transactionHash"] == *which)),
            "eth_getRawTransactionByHash" => {
                let raw = blocks.iter().flat_map(|block| &block.raw).find(|raw| keccak256(raw).to_string() == *which);
                json!(raw.map(const_hex::encode_prefixed))
            }
            _ => return None,
        })
    }
}
