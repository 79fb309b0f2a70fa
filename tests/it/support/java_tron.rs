//! A Tron node with true ids and roots, whose blocks a test writes. Its protobuf shares no code with the product's.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{serve, text};

pub type Account = [u8; 21];

pub const USDT: Account = alloy_primitives::hex!("41a614f803b6fd780986a42c78ec9c7f77e6ded13c");
pub const TRANSFER: &str = "ddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef";
/// The blocks between the head and the solid one.
pub const FINALITY: u64 = 2;

pub const fn account(filler: u8) -> Account {
    let mut bytes = [filler; 21];
    bytes[0] = 0x41;
    bytes
}

pub fn base58(account: Account) -> String {
    bitcoin::base58::encode_check(&account)
}

pub fn word(bytes: &[u8]) -> String {
    format!("{:0>64}", const_hex::encode(bytes))
}

fn varint(number: u64) -> Vec<u8> {
    if number < 128 { vec![number as u8] } else { [vec![number as u8 | 128], varint(number >> 7)].concat() }
}

pub fn number(field: u64, value: u64) -> Vec<u8> {
    if value == 0 { Vec::new() } else { [varint(field << 3), varint(value)].concat() }
}

pub fn bytes(field: u64, value: &[u8]) -> Vec<u8> {
    [varint(field << 3 | 2), varint(value.len() as u64), value.to_vec()].concat()
}

fn root(leaves: &[[u8; 32]]) -> [u8; 32] {
    match leaves {
        [] => [0; 32],
        [only] => *only,
        _ => {
            let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
            Sha256::digest([root(left), root(right)].concat()).into()
        }
    }
}

/// A transaction with its info. No two are alike.
#[derive(Clone)]
pub struct Tx {
    raw: Vec<u8>,
    /// The name and the code of its `contractRet`.
    result: Option<(&'static str, u64)>,
    hides_field: bool,
    pub info: Value,
}

impl Tx {
    pub fn new(r#type: u64, fields: &[Vec<u8>]) -> Self {
        static EXPIRATION: AtomicU64 = AtomicU64::new(1);
        let contract = [number(1, r#type), bytes(2, &bytes(2, &fields.concat()))].concat();
        let raw = [number(8, EXPIRATION.fetch_add(1, SeqCst)), bytes(11, &contract)].concat();
        let info = json!({ "fee": 1_100_000, "log": [], "internal_transactions": [] });
        Self { raw, result: Some(("SUCCESS", 1)), hides_field: false, info }
    }

    /// The same in every run, where others differ by when they expire.
    pub fn without_expiry(mut self) -> Self {
        let varint = self.raw[1..].iter().take_while(|byte| **byte >= 0x80).count() + 1;
        self.raw.drain(..=varint);
        self
    }

    pub fn trx(from: Account, to: Account, amount: u64) -> Self {
        Self::new(1, &[bytes(1, &from), bytes(2, &to), number(3, amount)])
    }

    pub fn trc10(from: Account, to: Account, token: &str, amount: u64) -> Self {
        Self::new(2, &[bytes(1, token.as_bytes()), bytes(2, &from), bytes(3, &to), number(4, amount)])
    }

    /// `more` are further fields, such as the value.
    pub fn call(from: Account, contract: Account, more: &[Vec<u8>]) -> Self {
        Self::new(31, &[bytes(1, &from), bytes(2, &contract), more.concat()])
    }

    /// A call of `transfer` that logs nothing. As many wallets do, it leaves the prefix in the padding.
    pub fn unlogged(token: Account, from: Account, to: Account, amount: u64) -> Self {
        let data = const_hex::decode(format!("a9059cbb{}{}", word(&to), word(&amount.to_be_bytes()))).unwrap();
        Self::call(from, token, &[bytes(4, &data)])
    }

    pub fn trc20(token: Account, from: Account, to: Account, amount: u64) -> Self {
        Self::unlogged(token, from, to, amount).logs_transfer(token, from, to, amount)
    }

    pub fn logs(mut self, emitter: &[u8], topics: &[&str], data: &str) -> Self {
        let log = json!({ "address": const_hex::encode(emitter), "topics": topics, "data": data });
        self.info["log"].as_array_mut().unwrap().push(log);
        self
    }

    pub fn logs_transfer(self, token: Account, from: Account, to: Account, amount: u64) -> Self {
        self.logs(&token[1..], &[TRANSFER, &word(&from[1..]), &word(&to[1..])], &word(&amount.to_be_bytes()))
    }

    pub fn internal(mut self, note: &str, from: Account, to: Account, values: Value) -> Self {
        self.info["internal_transactions"].as_array_mut().unwrap().push(json!({
            "caller_address": const_hex::encode(from), "transferTo_address": const_hex::encode(to),
            "callValueInfo": values, "note": const_hex::encode(note),
        }));
        self
    }

    pub fn memo(mut self, memo: &[u8]) -> Self {
        self.raw.extend(bytes(10, memo));
        self
    }

    pub fn result(self, result: Option<(&'static str, u64)>) -> Self {
        Self { result, ..self }
    }

    /// Its `ret` gets a field that is hashed but not printed.
    pub fn hiding_a_field(self) -> Self {
        Self { hides_field: true, ..self }
    }

    pub fn id(&self) -> String {
        const_hex::encode(Sha256::digest(&self.raw))
    }

    /// As a block lists it. Its `raw_data` is false, since nothing may be read from there.
    pub fn json(&self) -> Value {
        let ret: Vec<_> = self.result.iter().map(|(name, _)| json!({ "contractRet": name })).collect();
        json!({
            "txID": self.id(), "raw_data_hex": const_hex::encode(&self.raw), "signature": ["11".repeat(65)], "ret": ret,
            "raw_data": { "contract": [{ "type": "TransferContract", "parameter": { "value": { "amount": 999 } } }] },
        })
    }

    pub fn info_in(&self, header: &Value) -> Value {
        let mut info = self.info.clone();
        (info["id"], info["receipt"]) = (json!(self.id()), json!({ "result": self.result.map_or("DEFAULT", |r| r.0) }));
        (info["blockNumber"], info["blockTimeStamp"]) = (header["number"].clone(), header["timestamp"].clone());
        info
    }

    fn leaf(&self) -> [u8; 32] {
        let hidden = if self.hides_field { bytes(1002, b"hidden") } else { Vec::new() };
        let ret = self.result.map(|(_, code)| bytes(5, &[number(3, code), hidden].concat()));
        Sha256::digest([bytes(1, &self.raw), bytes(2, &[0x11; 65]), ret.unwrap_or_default()].concat()).into()
    }
}

/// The replies for one height.
#[derive(Clone)]
pub struct Block {
    pub json: Value,
    pub infos: Value,
}

impl Block {
    pub fn height(&self) -> u64 {
        self.json["block_header"]["raw_data"]["number"].as_u64().unwrap_or(0)
    }

    fn new(height: u64, millis: u64, parent: &str, txs: &[Tx]) -> Self {
        let root = root(&txs.iter().map(Tx::leaf).collect::<Vec<_>>());
        let linked = bytes(3, &const_hex::decode(parent).unwrap());
        let encoded = [number(1, millis), bytes(2, &root), linked, number(7, height), bytes(9, &account(27))].concat();
        let header = json!({
            "timestamp": millis, "txTrieRoot": const_hex::encode(root), "parentHash": parent, "number": height,
            "witness_address": const_hex::encode(account(27)),
        });
        let id = format!("{height:016x}{}", const_hex::encode(&Sha256::digest(encoded)[8..]));
        let infos = txs.iter().map(|tx| tx.info_in(&header)).collect();
        let mut json = json!({ "blockID": id, "block_header": { "raw_data": header } });
        if !txs.is_empty() {
            json["transactions"] = txs.iter().map(Tx::json).collect();
        }
        Self { json, infos }
    }
}

/// A reply's status and body. A body that is a string is sent as plain text.
pub type Reply = (u16, Value);

/// Its blocks are in order, but may have gaps, as a pruned node's do.
#[derive(Clone)]
pub struct JavaTron {
    blocks: Arc<Mutex<Vec<Block>>>,
    slots: Arc<AtomicU64>,
    calls: Arc<Mutex<Vec<String>>>,
}

impl JavaTron {
    pub fn new() -> Self {
        Self::holding(vec![Block::new(0, 0, &"0".repeat(64), &[])])
    }

    pub fn holding(blocks: Vec<Block>) -> Self {
        Self { blocks: Arc::new(Mutex::new(blocks)), slots: Arc::default(), calls: Arc::default() }
    }

    /// One whose block 1 has these transactions, and is final.
    pub fn with(txs: &[Tx]) -> Self {
        let node = Self::new();
        node.mine(txs);
        node.finalize();
        node
    }

    /// Returns the block's height.
    pub fn mine(&self, txs: &[Tx]) -> u64 {
        let mut blocks = self.blocks.lock().unwrap();
        let (parent, millis) = (&blocks[blocks.len() - 1], 1_750_000_002_000 + 3000 * self.slots.fetch_add(1, SeqCst));
        let block = Block::new(parent.height() + 1, millis, text(&parent.json["blockID"]), txs);
        blocks.push(block);
        blocks[blocks.len() - 1].height()
    }

    /// Mines empty blocks until the head is solid.
    pub fn finalize(&self) {
        for _ in 0..FINALITY {
            self.mine(&[]);
        }
    }

    pub fn orphan_head(&self) {
        self.blocks.lock().unwrap().pop();
    }

    pub fn network_id(&self) -> String {
        text(&self.blocks.lock().unwrap()[0].json["blockID"]).to_owned()
    }

    /// How often its endpoints have been called at paths with this end.
    pub fn calls(&self, end: &str) -> usize {
        self.calls.lock().unwrap().iter().filter(|path| path.ends_with(end)).count()
    }

    pub fn url(&self) -> String {
        self.endpoint(|_, _, _| {})
    }

    /// The URL of a new endpoint. `tamper` is given each call's path and body with the reply, which it may change.
    pub fn endpoint(&self, tamper: impl Fn(&str, &Value, &mut Reply) + Send + Sync + 'static) -> String {
        let node = self.clone();
        serve(move |path, _, body| {
            let call = serde_json::from_slice(body).unwrap();
            let mut reply = node.answer(path, &call);
            tamper(path, &call, &mut reply);
            (reply.0, reply.1.as_str().map_or_else(|| reply.1.to_string(), str::to_owned))
        })
    }

    pub fn answer(&self, path: &str, call: &Value) -> Reply {
        self.calls.lock().unwrap().push(path.to_owned());
        let blocks = self.blocks.lock().unwrap();
        let head = &blocks[blocks.len() - 1];
        let solid = blocks.iter().rfind(|block| block.height() + FINALITY <= head.height()).unwrap_or(&blocks[0]);
        let (top, method) = match path.rsplit_once('/').unwrap() {
            ("/wallet", method) => (head, method),
            ("/walletsolidity", method) => (solid, method),
            _ => return (404, json!("<html>Not Found</html>")),
        };
        let at = |height: u64| blocks.iter().find(|block| block.height() == height && height <= top.height());
        let argument = |name: &str| call[name].as_u64().unwrap();
        let named = |block: &Block| format!("Num:{},ID:{}", block.height(), text(&block.json["blockID"]));
        let header =
            |block: &Block| json!({ "blockID": block.json["blockID"], "block_header": block.json["block_header"] });
        let reply = match method {
            "getnowblock" => Some(top.json.clone()),
            "getblock" => text(&call["id_or_num"]).parse().map_or(Some(top), at).map(header),
            "getblockbynum" => at(argument("num")).map(|block| block.json.clone()),
            "getblockbylimitnext" => {
                let found: Vec<_> =
                    (argument("startNum")..argument("endNum")).filter_map(at).map(|b| &b.json).collect();
                Some(json!({ "block": found }))
            }
            "gettransactioninfobyblocknum" => Some(at(argument("num")).map_or(json!([]), |block| block.infos.clone())),
            "getnodeinfo" => Some(json!({ "block": named(head), "solidityBlock": named(solid) })),
            _ => return (404, json!("<html>Not Found</html>")),
        };
        (200, reply.unwrap_or(json!({})))
    }
}
