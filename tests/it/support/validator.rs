//! A Solana node whose slots each test fills. Its transactions are truly signed, and their bytes are written by no code
//! of the product's.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use bitcoin::base58;
use ed25519_zebra::SigningKey;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{serve, text};

/// A program by its address, or any other account by a name from which its keys follow.
pub type Account = &'static str;

pub const SYSTEM: Account = "11111111111111111111111111111111";
pub const TOKEN: Account = "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA";
pub const MEMO: Account = "MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr";
pub const MAINNET: &str = "5eykt4UsFv8P8NJdTREpY1vzqKqZKvdpKuc147dw2N9d";
pub const FEE: u64 = 5000;
/// What each account holds at the start of a block.
const LAMPORTS: i128 = 1 << 63;

static SERIAL: AtomicU64 = AtomicU64::new(0);

fn unique_hash() -> [u8; 32] {
    Sha256::digest(SERIAL.fetch_add(1, SeqCst).to_le_bytes()).into()
}

pub fn private_key(account: Account) -> SigningKey {
    SigningKey::from_bytes(&Sha256::digest(account).into())
}

pub fn key(account: Account) -> [u8; 32] {
    let program = base58::decode(account).ok().and_then(|bytes| bytes.try_into().ok());
    program.unwrap_or_else(|| private_key(account).verification_key().into())
}

pub fn address(account: Account) -> String {
    base58::encode(&key(account))
}

pub fn counted(count: usize, items: &[u8]) -> Vec<u8> {
    let count = if count < 128 { vec![count as u8] } else { vec![count as u8 | 128, (count >> 7) as u8] };
    [&count, items].concat()
}

/// A token account's owner, mint and amount.
pub type Holding = Option<(Account, Account, u64)>;

#[derive(Clone)]
struct Instruction {
    program: Account,
    accounts: Vec<Account>,
    data: Vec<u8>,
}

/// A transaction with what comes of it. Its instructions and its effects are given apart, as a node gives them.
#[derive(Clone)]
pub struct Tx {
    signers: Vec<Account>,
    recent_blockhash: [u8; 32],
    version: Value,
    /// Every key after the signers, but for those of a lookup table.
    others: Vec<Account>,
    loaded: Vec<Account>,
    instructions: Vec<Instruction>,
    inner: Vec<Instruction>,
    gains: Vec<(Account, i128)>,
    tokens: Vec<(Account, [Holding; 2])>,
    error: Value,
    fee: u64,
}

impl Tx {
    /// The first pays the fee.
    pub fn signed_by(signers: &[Account]) -> Self {
        Self {
            signers: signers.to_vec(),
            recent_blockhash: unique_hash(),
            version: json!("legacy"),
            others: Vec::new(),
            loaded: Vec::new(),
            instructions: Vec::new(),
            inner: Vec::new(),
            gains: Vec::new(),
            tokens: Vec::new(),
            error: Value::Null,
            fee: FEE,
        }
    }

    pub fn sol(from: Account, to: Account, lamports: u64) -> Self {
        Self::signed_by(&[from]).transfers(from, to, lamports)
    }

    fn keys(&self) -> Vec<Account> {
        [&self.signers[..], &self.others, &self.loaded].concat()
    }

    fn naming(mut self, accounts: &[Account]) -> Self {
        for account in accounts {
            if !self.keys().contains(account) {
                self.others.push(account);
            }
        }
        self
    }

    /// By an instruction of the System program.
    pub fn transfers(self, from: Account, to: Account, lamports: u64) -> Self {
        self.calls(SYSTEM, &[from, to], &[&[2, 0, 0, 0], &lamports.to_le_bytes()[..]].concat())
            .moves(from, to, lamports)
    }

    /// With no instruction to show it.
    pub fn moves(mut self, from: Account, to: Account, lamports: u64) -> Self {
        self.gains.extend([(from, -i128::from(lamports)), (to, lamports.into())]);
        self.naming(&[from, to])
    }

    pub fn token_account(mut self, account: Account, before: Holding, after: Holding) -> Self {
        self.tokens.push((account, [before, after]));
        self.naming(&[account, TOKEN])
    }

    pub fn calls(mut self, program: Account, accounts: &[Account], data: &[u8]) -> Self {
        self.instructions.push(Instruction { program, accounts: accounts.to_vec(), data: data.to_vec() });
        self.naming(accounts).naming(&[program])
    }

    pub fn memo(self, memo: &str) -> Self {
        self.calls(MEMO, &[], memo.as_bytes())
    }

    pub fn calls_inside(mut self, program: Account, accounts: &[Account], data: &[u8]) -> Self {
        self.inner.push(Instruction { program, accounts: accounts.to_vec(), data: data.to_vec() });
        self.naming(accounts).naming(&[program])
    }

    /// It becomes of version 0. The last of them is read-only.
    pub fn looks_up(mut self, accounts: &[Account]) -> Self {
        self.others.retain(|account| !accounts.contains(account));
        Self { loaded: accounts.to_vec(), version: json!(0), ..self }
    }

    pub fn of_version_1(self) -> Self {
        Self { version: json!(1), ..self }
    }

    /// It keeps its signature, and loses its effects.
    pub fn fails(mut self, error: Value) -> Self {
        self.tokens.iter_mut().for_each(|(_, [before, after])| *after = *before);
        Self { error, gains: Vec::new(), ..self }
    }

    pub fn pays(self, fee: u64) -> Self {
        Self { fee, ..self }
    }

    fn position(&self, account: Account) -> u8 {
        self.keys().iter().position(|other| *other == account).unwrap() as u8
    }

    fn positions(&self, accounts: &[Account]) -> Vec<u8> {
        accounts.iter().map(|account| self.position(account)).collect()
    }

    fn message(&self) -> Vec<u8> {
        let header = [self.signers.len() as u8, 0, 0];
        let keys: Vec<_> = self.signers.iter().chain(&self.others).flat_map(|account| key(account)).collect();
        let counts = [self.instructions.len(), keys.len() / 32];
        let (mut heads, mut payloads, mut whole) = (Vec::new(), Vec::new(), Vec::new());
        for Instruction { program, accounts, data } in &self.instructions {
            let (program, accounts) = (self.position(program), self.positions(accounts));
            heads.extend([[program, accounts.len() as u8], (data.len() as u16).to_le_bytes()].concat());
            payloads.extend([&accounts[..], data].concat());
            whole.extend([vec![program], counted(accounts.len(), &accounts), counted(data.len(), data)].concat());
        }
        let legacy =
            [&header[..], &counted(counts[1], &keys), &self.recent_blockhash, &counted(counts[0], &whole)].concat();
        match self.version.as_u64() {
            None => legacy,
            Some(0) => {
                let writable = vec![7; self.loaded.len() - 1];
                [&[0x80], &legacy[..], &[1], &key("table"), &counted(writable.len(), &writable), &[1, 9]].concat()
            }
            Some(_) => {
                let (mask, config, counts) = ([0b111, 0, 0, 0], [0; 12], counts.map(|count| count as u8));
                [&[0x81], &header[..], &mask, &self.recent_blockhash, &counts, &keys, &config, &heads, &payloads]
                    .concat()
            }
        }
    }

    fn signatures(&self) -> Vec<u8> {
        self.signers.iter().flat_map(|signer| private_key(signer).sign(&self.message()).to_bytes()).collect()
    }

    pub fn signature(&self) -> String {
        base58::encode(&self.signatures()[..64])
    }

    fn bytes(&self) -> Vec<u8> {
        match self.version == 1 {
            true => [self.message(), self.signatures()].concat(),
            false => [counted(self.signers.len(), &self.signatures()), self.message()].concat(),
        }
    }

    fn token_balances(&self, side: usize) -> Vec<Value> {
        let listed = |(account, sides): &(Account, [Holding; 2])| {
            let (owner, mint, amount) = sides[side]?;
            Some(json!({
                "accountIndex": self.position(account), "mint": address(mint), "owner": address(owner),
                "uiTokenAmount": { "amount": amount.to_string(), "decimals": 6, "uiAmount": 1.5, "uiAmountString": "1.5" },
            }))
        };
        self.tokens.iter().filter_map(listed).collect()
    }

    /// As a block lists it. `gained` is what each account has in the transactions before.
    fn run(&self, gained: &mut BTreeMap<Account, i128>) -> Value {
        let balances = |gained: &BTreeMap<_, _>| -> Vec<u64> {
            self.keys()
                .iter()
                .map(|account| (LAMPORTS + gained.get(account).unwrap_or(&0)).try_into().unwrap())
                .collect()
        };
        let before = balances(gained);
        for (account, gain) in self.gains.iter().chain([&(self.signers[0], -i128::from(self.fee))]) {
            *gained.entry(account).or_default() += gain;
        }
        let inner = self.inner.iter().map(|Instruction { program, accounts, data }| {
            json!({ "programIdIndex": self.position(program), "accounts": self.positions(accounts), "data": base58::encode(data) })
        });
        let loaded: Vec<_> = self.loaded.iter().map(|account| address(account)).collect();
        let (writable, readonly) = loaded.split_at(loaded.len().saturating_sub(1));
        let meta = json!({
            "err": self.error, "fee": self.fee, "computeUnitsConsumed": 150, "rewards": [],
            "preBalances": before, "postBalances": balances(gained),
            "preTokenBalances": self.token_balances(0), "postTokenBalances": self.token_balances(1),
            "loadedAddresses": { "writable": writable, "readonly": readonly },
            "innerInstructions": [{ "index": 0, "instructions": inner.collect::<Value>() }],
            "logMessages": ["Program log: Transfer 1000000 to \"customer\""],
        });
        json!({ "transaction": [BASE64_STANDARD.encode(self.bytes()), "base64"], "meta": meta, "version": self.version })
    }
}

#[derive(Default)]
struct Ledger {
    blocks: BTreeMap<u64, Value>,
    finalized: u64,
}

pub fn rpc_error(code: i64, message: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "error": { "code": code, "message": message } })
}

impl Ledger {
    fn slot(&self, config: &Value) -> u64 {
        if config["commitment"] == "confirmed" { *self.blocks.keys().last().unwrap() } else { self.finalized }
    }

    fn block(&self, slot: u64, config: &Value) -> Value {
        let mut block = match self.blocks.get(&slot) {
            Some(block) if slot <= self.slot(config) => block.clone(),
            _ if slot > self.finalized => return rpc_error(-32004, &format!("Block not available for slot {slot}")),
            _ if slot < *self.blocks.keys().next().unwrap() => return rpc_error(-32001, "Block cleaned up"),
            _ => return rpc_error(-32007, "Slot was skipped, or missing due to ledger jump to recent snapshot"),
        };
        if config["transactionDetails"] == "none" {
            block.as_object_mut().unwrap().retain(|field, _| field != "transactions" && field != "rewards");
        } else if config["maxSupportedTransactionVersion"] != 1 || config["encoding"] != "base64" {
            return rpc_error(-32602, "Invalid params");
        }
        json!({ "result": block })
    }
}

#[derive(Clone)]
pub struct Validator {
    pub genesis: String,
    ledger: Arc<Mutex<Ledger>>,
}

impl Validator {
    /// It has only this block, which is final.
    pub fn holding(slot: u64, block: Value) -> Self {
        let ledger = Ledger { blocks: [(slot, block)].into(), finalized: slot };
        Self { genesis: address("genesis"), ledger: Arc::new(Mutex::new(ledger)) }
    }

    /// Slot 1 has these transactions, and is final.
    pub fn with(txs: &[Tx]) -> Self {
        let hash = address("slot 0");
        let first = json!({
            "blockhash": hash, "previousBlockhash": SYSTEM, "parentSlot": 0, "blockHeight": 0, "blockTime": null,
            "transactions": [], "rewards": [],
        });
        let node = Self::holding(0, first);
        node.fill(1, txs).finalize();
        node
    }

    /// Puts a block on the latest one below this slot. All others above that leave the chain.
    pub fn fill(&self, slot: u64, txs: &[Tx]) -> &Self {
        let blocks = &mut self.ledger.lock().unwrap().blocks;
        blocks.split_off(&slot);
        let ((parent_slot, parent), mut gained) = (blocks.last_key_value().unwrap(), BTreeMap::new());
        let block = json!({
            "blockhash": base58::encode(&unique_hash()), "previousBlockhash": parent["blockhash"],
            "parentSlot": parent_slot, "blockHeight": blocks.len(), "blockTime": 1_790_000_000 + slot,
            "transactions": txs.iter().map(|tx| tx.run(&mut gained)).collect::<Value>(), "rewards": [],
        });
        blocks.insert(slot, block);
        self
    }

    /// A block that is then put above it makes that slot empty, and one that is there already makes it a hole.
    pub fn orphan(&self, slot: u64) -> &Self {
        self.ledger.lock().unwrap().blocks.remove(&slot);
        self
    }

    pub fn edit(&self, slot: u64, edit: impl FnOnce(&mut Value)) -> &Self {
        edit(self.ledger.lock().unwrap().blocks.get_mut(&slot).unwrap());
        self
    }

    pub fn block(&self, slot: u64) -> Value {
        self.ledger.lock().unwrap().blocks[&slot].clone()
    }

    /// Up to the head.
    pub fn finalize(&self) -> &Self {
        let mut ledger = self.ledger.lock().unwrap();
        ledger.finalized = *ledger.blocks.keys().last().unwrap();
        self
    }

    pub fn url(&self) -> String {
        self.url_where(|_, _| {})
    }

    /// `tamper` is given the slot and the whole reply of each `getBlock`.
    pub fn url_where(&self, tamper: impl Fn(u64, &mut Value) + Send + Sync + 'static) -> String {
        let node = self.clone();
        serve(move |_, headers, body| {
            assert!(headers["accept-encoding"].to_str().unwrap().contains("gzip"));
            let (call, ledger): (Value, _) = (serde_json::from_slice(body).unwrap(), node.ledger.lock().unwrap());
            let reply = match (text(&call["method"]), &call["params"]) {
                ("", _) => rpc_error(-32600, "Invalid request"),
                ("getGenesisHash", _) => json!({ "result": node.genesis }),
                ("getSlot", params) => json!({ "result": ledger.slot(&params[0]) }),
                ("getBlocksWithLimit", params) => {
                    let held = ledger.blocks.range(params[0].as_u64().unwrap()..).map(|(slot, _)| *slot);
                    json!({ "result": held.take(params[1].as_u64().unwrap() as usize).collect::<Value>() })
                }
                ("getBlock", params) => {
                    let slot = params[0].as_u64().unwrap();
                    let mut reply = ledger.block(slot, &params[1]);
                    tamper(slot, &mut reply);
                    reply
                }
                _ => rpc_error(-32601, "Method not found"),
            };
            (200, reply.to_string())
        })
    }
}
